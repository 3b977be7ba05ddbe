"""Times the job of python/examples/dask_gram.py on NumPy's chunks and Strida's, too many for one worker to hold."""

import argparse
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, wait

import strida as sd

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "python/examples/dask_gram.py"))
CHUNKS = {"numpy": np.asarray, "strida": sd.array}


def reference(blocks: int, shape: tuple[int, int], dtype: str) -> Any:
    """The answer in double precision, from NumPy alone, a block at a time."""
    total, products, count = np.zeros(shape[1]), np.zeros((shape[1], shape[1])), blocks * shape[0]
    for number in range(blocks):
        block = EXAMPLE["read_block"](number, shape, dtype, np.float64)
        total += block.sum(axis=0)
        products += block.T @ block
    centred = products - np.outer(total, total) / count
    deviation = np.sqrt(np.diag(centred) / count)
    return centred / np.outer(deviation, deviation)


def measure(name: str, arguments: argparse.Namespace) -> tuple[list[float], Any, float]:
    """The seconds that each run takes on a new cluster, the answer, and the bytes that a run reads back from disk."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": arguments.memory_limit}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=40, **options) as cluster,
        Client(cluster) as client,
    ):
        shape = (arguments.rows, arguments.columns)
        x = EXAMPLE["tall_matrix"](arguments.blocks, shape, arguments.dtype, CHUNKS[name]).persist()
        wait(x)
        seconds = []
        for _ in range(arguments.runs):
            start = time.perf_counter()
            answer = EXAMPLE["gram"](x).compute()
            seconds.append(time.perf_counter() - start)
        read = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics["disk-read", "bytes"])
    return seconds, answer, sum(read.values()) / arguments.runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chunks", nargs="*", default=list(CHUNKS), help="numpy, strida or both")
    parser.add_argument("--blocks", type=int, default=40)
    parser.add_argument("--rows", type=int, default=32_768, help="in each block")
    parser.add_argument("--columns", type=int, default=128)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float64")
    parser.add_argument("--memory-limit", default="1GB", help="of each worker")
    parser.add_argument("--runs", type=int, default=3, help="on each cluster")
    arguments = parser.parse_args()

    shape = (arguments.rows, arguments.columns)
    size = arguments.blocks * arguments.rows * arguments.columns * np.dtype(arguments.dtype).itemsize
    print(f"{size / 1e9:.2f} GB of {arguments.dtype} on two workers of {arguments.memory_limit}")
    expected = reference(arguments.blocks, shape, arguments.dtype)
    for name in arguments.chunks:
        seconds, answer, read = measure(name, arguments)
        error = np.max(np.abs(np.asarray(answer) / expected - 1))
        print(
            f"{name:7} median {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}),"
            f" {read / 1e9:.2f} GB read from disk, relative error {error:.0e}, result from {type(answer).__module__}"
        )


if __name__ == "__main__":
    main()
