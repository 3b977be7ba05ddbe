"""Time Strida on a GPU beside PyTorch on CUDA, in one run, and say whether it meets its three targets.

Fused chains should take half the time of eager PyTorch. Large elementwise passes and reductions should move bytes at
80% of the rate of PyTorch's copy. An f32 product should reach 60% of the speed of cuBLAS without TF32.

Each call is waited for, on both sides, and each result is compared with PyTorch's.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import strida

Array = Any  # an array of either library
SAMPLES = 15
CHAIN, BANDWIDTH, MATMUL = 2.0, 0.8, 0.6


@dataclass
class Case:
    name: str
    run: Callable[..., Array]  # (xp, x, y) -> an array, in either namespace
    target: float
    streams: int = 0  # arrays of the operands' size that it must read or write, if the target is a bandwidth


def polynomial(xp: Any, x: Array, y: Array) -> Array:
    return xp.sum(xp.sqrt((xp.tanh(x * y + 0.5) - x) ** 2 + 1) * y + 2)


def gelu(xp: Any, x: Array, y: Array) -> Array:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def normalise(xp: Any, x: Array, y: Array) -> Array:
    return xp.exp((x - y[0]) / (xp.abs(y[:, :1]) + 1)) * 0.1 + 0.2


CASES = [
    Case("chain/ten_and_a_sum", polynomial, CHAIN),
    Case("chain/gelu", gelu, CHAIN),
    Case("chain/broadcast", normalise, CHAIN),
    Case("pass/scale", lambda xp, x, y: x * 2, BANDWIDTH, 2),
    Case("pass/add", lambda xp, x, y: x + y, BANDWIDTH, 3),
    Case("pass/exp", lambda xp, x, y: xp.exp(x), BANDWIDTH, 2),
    Case("pass/add_row", lambda xp, x, y: x + y[0], BANDWIDTH, 2),
    Case("reduce/sum", lambda xp, x, y: xp.sum(x * x), BANDWIDTH, 1),
    Case("reduce/rows", lambda xp, x, y: xp.sum(x, axis=1), BANDWIDTH, 1),
    Case("reduce/columns", lambda xp, x, y: xp.sum(x, axis=0), BANDWIDTH, 1),
    Case("reduce/max", lambda xp, x, y: xp.max(x), BANDWIDTH, 1),
    Case("matmul/quarter", lambda xp, x, y: corner(x, 4) @ corner(y, 4), MATMUL),
    Case("matmul/half", lambda xp, x, y: corner(x, 2) @ corner(y, 2), MATMUL),
    Case("matmul/transposed", lambda xp, x, y: corner(x, 4) @ corner(y, 4).T, MATMUL),
]


def corner(x: Array, fraction: int) -> Array:
    return x[: len(x) // fraction, : len(x) // fraction]


def seconds(call: Callable[[], object]) -> float:
    """The median time of `call`, once it has compiled what it needs."""
    samples = []
    for _ in range(3 + SAMPLES):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[3:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=16384, help="the rows and columns of each operand")
    parser.add_argument("--peer", default="cuda", help="PyTorch's device")
    args = parser.parse_args()

    def finished(result: Array) -> Array:
        if result.is_cuda:
            torch.cuda.synchronize()
        return result

    torch.backends.cuda.matmul.allow_tf32 = False
    keys = strida.random.split(strida.random.key(0, device="gpu"))
    ours = [strida.random.normal(key, (args.side, args.side), strida.float32) for key in keys]
    theirs = [torch.from_numpy(np.asarray(x)).to(args.peer) for x in ours]
    stream = seconds(lambda: finished(theirs[0].clone())) / 2
    print(f"{strida.adapters()['gpu']}; PyTorch on {args.peer} copies at {ours[0].nbytes / stream / 1e9:.0f} GB/s")
    print(f"{'microseconds':22}{'strida':>12}{'torch':>12}{'figure':>9}{'target':>9}")

    def judge(case: Case) -> bool:
        def own() -> Array:
            return strida.eval(case.run(strida, *ours))

        def peer() -> Array:
            return finished(case.run(torch, *theirs))

        got, expected = torch.from_numpy(np.asarray(own())).to(args.peer), peer()
        is_right = bool((got - expected).abs().max() <= 1e-4 * expected.abs().max())
        times = seconds(own), seconds(peer)
        figure = (case.streams * stream if case.streams else times[1]) / times[0]
        verdict = "WRONG" if not is_right else "met" if figure >= case.target else "short"
        print(f"{case.name:22}{times[0] * 1e6:12.0f}{times[1] * 1e6:12.0f}{figure:9.2f}{case.target:9.2f}  {verdict}")
        return verdict == "met"

    return int(not all(list(map(judge, CASES))))


if __name__ == "__main__":
    sys.exit(main())
