"""Standardises a tall matrix and forms its Gram matrix, on two Dask workers whose chunks are Strida's arrays."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import strida as sd


def read_block(number: int, shape: tuple[int, int], dtype: str, convert: Callable[[Any], Any]) -> Any:
    """Stands in for reading a file. Each column has its own mean and scale, and shares noise with the first."""
    noise = np.random.default_rng(number).random(shape, np.dtype(dtype))
    return convert((noise + noise[:, :1]) * np.arange(1, shape[1] + 1, dtype=dtype))


def tall_matrix(blocks: int, shape: tuple[int, int], dtype: str, convert: Callable[[Any], Any] = sd.array) -> Any:
    """`blocks` of `shape`, one below another. `meta` tells Dask what kind of array the chunks are."""
    return da.map_blocks(
        lambda block_id: read_block(block_id[0], shape, dtype, convert),
        chunks=((shape[0],) * blocks, (shape[1],)),
        meta=convert(np.empty((0, 0), dtype)),
    )


def gram(x: Any) -> Any:
    """Nothing here knows whose arrays it works on."""
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return z.T @ z


def main() -> None:
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster):
        x = tall_matrix(8, (20_000, 4), "float32")
        print(repr(sd.round(gram(x).compute() / len(x), 1)))


if __name__ == "__main__":
    main()
