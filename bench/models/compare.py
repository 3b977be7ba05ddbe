"""Times three real models in Strida, PyTorch and ONNX Runtime, which take turns, and checks that their results agree.

Needs cargo and the packages in requirements.txt. The first run downloads the models.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import ArrayLike, NDArray

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_ONNX = "Xenova/all-MiniLM-L6-v2"
DECODER = "distilbert/distilgpt2"
CLASSIFIER = "timm/resnet18.a1_in1k"
TOLERANCE = 1e-4
# Seconds between turns, so that one engine's threads have stopped spinning before the next is timed.
REST = 0.1

Integers = NDArray[np.int64]
Floats = NDArray[np.float32]
# The seconds that each call took, and the result.
Turn = tuple[list[float], ArrayLike]


def timed(count: int, call: Callable[[], ArrayLike]) -> Turn:
    """Times `count` calls, and gives the last one's result."""
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return seconds, result


class Strida:
    """The example `timed` of strida-models, in a process of its own. It reads the clock itself."""

    def __init__(self, worker: Path | None) -> None:
        manifest = Path(__file__).parents[2] / "crates/strida-models/Cargo.toml"
        cargo = ["cargo", "run", "--release", "--manifest-path", str(manifest), "--example", "timed"]
        command = [str(worker)] if worker else cargo
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def embed(self, tokens: Integers, mask: Integers, repeats: int, *, compiled: bool) -> Turn:
        visible = mask.astype(bool).tolist()
        return self.ask("embed", tokens=tokens.tolist(), mask=visible, repeats=repeats, compiled=compiled)

    def decode(self, prompt: Integers, steps: int) -> Turn:
        return self.ask("decode", prompt=prompt.tolist(), steps=steps)

    def classify(self, image: Floats, batch: int, repeats: int) -> Turn:
        return self.ask("classify", image=image.ravel().tolist(), batch=batch, repeats=repeats)

    def ask(self, kind: str, **fields: object) -> Turn:
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps({kind: fields}), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or sys.exit("Strida's process ended without an answer"))
        return answer["seconds"], answer["values"]


class PyTorch:
    """Eager transformers, in inference mode and with fused attention."""

    def __init__(self) -> None:
        options = {"attn_implementation": "sdpa", "dtype": torch.float32}
        self.encoder = transformers.AutoModel.from_pretrained(ENCODER, add_pooling_layer=False, **options)
        self.decoder = transformers.AutoModelForCausalLM.from_pretrained(DECODER, **options)

    def embed(self, tokens: Integers, mask: Integers, repeats: int) -> Turn:
        ids, weights = torch.from_numpy(tokens), torch.from_numpy(mask)

        def call() -> ArrayLike:
            states = self.encoder(input_ids=ids, attention_mask=weights).last_hidden_state
            return np.asarray(torch.nn.functional.normalize((states * weights[..., None]).sum(1)))

        with torch.inference_mode():
            return timed(repeats, call)

    def decode(self, prompt: Integers, steps: int) -> Turn:
        cache = transformers.DynamicCache(config=self.decoder.config)
        unread, chosen = torch.from_numpy(prompt)[None], []

        def step() -> ArrayLike:
            nonlocal unread
            unread = self.decoder(input_ids=unread, cache=cache, logits_to_keep=1).logits.argmax(-1)
            chosen.append(int(unread))
            return chosen

        with torch.inference_mode():
            step()
            chosen.clear()
            return timed(steps, step)


class Timm:
    """The eager classifier, in inference mode, with its weights and images in `memory_format`."""

    def __init__(self, memory_format: torch.memory_format) -> None:
        self.memory_format = memory_format
        self.model = timm.create_model(f"hf_hub:{CLASSIFIER}", pretrained=True).eval().to(memory_format=memory_format)

    def classify(self, image: Floats, batch: int, repeats: int) -> Turn:
        images = torch.from_numpy(np.stack([image] * batch)).contiguous(memory_format=self.memory_format)
        with torch.inference_mode():
            return timed(repeats, lambda: np.asarray(self.model(images)))


class OnnxRuntime:
    """The exported encoder, with every graph optimisation."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        path = hf_hub_download(ENCODER_ONNX, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed(self, tokens: Integers, mask: Integers, repeats: int) -> Turn:
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        weights = mask[:, None, :].astype(np.float32)

        def call() -> ArrayLike:
            total = (weights @ self.session.run(None, feed)[0])[:, 0]
            return np.asarray(total / np.linalg.norm(total, axis=-1, keepdims=True))

        return timed(repeats, call)


@dataclass
class Case:
    name: str
    # One turn of each engine that has this model.
    turns: dict[str, Callable[[], Turn]]


def cases(worker: Path | None) -> list[Case]:
    strida, pytorch, onnx = Strida(worker), PyTorch(), OnnxRuntime()
    random = np.random.default_rng(0)

    def embed(name: str, lengths: list[int], repeats: int, *, compiled: bool) -> Case:
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        tokens = random.integers(1000, 30_000, mask.shape) * mask
        encoders: dict[str, Callable[[Integers, Integers, int], Turn]] = {
            "Strida": partial(strida.embed, compiled=compiled),
            "PyTorch": pytorch.embed,
            "ONNX Runtime": onnx.embed,
        }
        title = f"MiniLM, {name}, {'compiled' if compiled else 'plain'}"
        return Case(title, {engine: partial(run, tokens, mask, repeats) for engine, run in encoders.items()})

    planar, interleaved = Timm(torch.contiguous_format), Timm(torch.channels_last)

    def classify(batch: int, repeats: int) -> Case:
        image = random.standard_normal((3, 224, 224), np.float32)
        classifiers = {"Strida": strida.classify, "PyTorch": planar.classify, "channels last": interleaved.classify}
        turns = {engine: partial(run, image, batch, repeats) for engine, run in classifiers.items()}
        return Case(f"ResNet-18, batch of {batch}", dict(turns))

    prompt = random.integers(0, 50_000, 16)
    decoders = {"Strida": strida.decode, "PyTorch": pytorch.decode}
    batches = [("1 x 16", [16], 20), ("8 x 128", [128] * 8, 5), ("4 x 50 padded", [50, 3, 17, 41], 5)]
    return [
        *(embed(*batch, compiled=compiled) for batch in batches for compiled in (False, True)),
        Case("distilgpt2, per token", {engine: partial(run, prompt, 16) for engine, run in decoders.items()}),
        classify(1, repeats=10),
        classify(8, repeats=3),
    ]


def measure(case: Case, rounds: int) -> tuple[dict[str, float], float]:
    """Each engine's best median time, and the largest difference between Strida's result and PyTorch's."""
    best = dict.fromkeys(case.turns, float("inf"))
    results = {}
    for _ in range(rounds):
        for engine, turn in case.turns.items():
            time.sleep(REST)
            seconds, result = turn()
            best[engine] = min(best[engine], statistics.median(seconds))
            results[engine] = np.ravel(result)
    return best, float(np.abs(results["Strida"] - results["PyTorch"]).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose names contain this")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes (default: 3)")
    parser.add_argument("--worker", type=Path, help="the example `timed`, already built (default: run cargo)")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    chosen = [case for case in cases(arguments.worker) if arguments.pattern in case.name]
    print(f"Milliseconds on {torch.get_num_threads()} threads, with Strida's speed-up in brackets")
    agree = True
    for case in chosen:
        best, difference = measure(case, arguments.rounds)
        ours = best.pop("Strida")
        peers = "".join(f"  {engine} {1e3 * theirs:7.2f} ({theirs / ours:.2f}x)" for engine, theirs in best.items())
        print(f"{case.name:33}Strida {1e3 * ours:7.2f}{peers:58}  largest difference {difference:.1e}", flush=True)
        agree &= difference <= TOLERANCE
    if not agree:
        sys.exit(f"Strida's results differ from PyTorch's by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
