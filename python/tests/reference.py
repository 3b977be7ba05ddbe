"""Inputs that both libraries see alike, and the comparison of Strida's results with NumPy's."""

import sys
from contextlib import contextmanager

import ml_dtypes
import numpy as np

import strida as sd

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]

# Elementwise operations run at once on the first, and are deferred on the second.
SMALL, LARGE = (5, 7), (131, 137)


def draw(dtype, shape, seed=0, low=-4, high=4):
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype in INTEGERS:
        return rng.integers(max(low, np.iinfo(dtype).min), high, shape, endpoint=True).astype(dtype)
    values = rng.uniform(low, high, shape)
    return np.asarray(values + 1j * rng.uniform(low, high, shape) if dtype in COMPLEX else values).astype(dtype)


def strided(values):
    """A Strida array with `values`, as a transposed view with an offset, gaps and a negative stride."""
    rows, columns = values.shape
    base = np.zeros((2 * columns + 1, rows + 1), values.dtype)
    base[1::2, :0:-1] = values.T
    return sd.asarray(base, copy=True)[1::2, :0:-1].T


def widen(values):
    """Floats and complex numbers in double precision."""
    name = values.dtype.name
    return values.astype("float64" if name in FLOATS else "complex128" if name in COMPLEX else name)


def assert_same(got, expected):
    expected = np.asarray(expected)
    assert isinstance(got, sd.Array)
    assert (got.dtype.name, got.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_array_equal(widen(np.asarray(got)), widen(expected))


def assert_close(got, expected, dtype, scale=0.0):
    """`got` has `dtype`, and is `expected` to a few roundings of its own size plus `scale`."""
    if dtype not in FLOATS + COMPLEX:
        return assert_same(got, np.asarray(expected).astype(dtype))
    assert (got.dtype.name, got.shape) == (dtype, np.shape(expected))
    limits = ml_dtypes.finfo(dtype)
    tolerance = float(limits.eps) * (1 if limits.bits == 16 else 8)
    rounded = widen(np.asarray(expected).astype(dtype))
    slack = tolerance * scale + float(limits.smallest_subnormal)
    np.testing.assert_allclose(widen(np.asarray(got)), rounded, rtol=tolerance, atol=slack)


_listeners = []
sys.addaudithook(lambda event, details: event == "strida.export" and [seen.append(details) for seen in _listeners])


@contextmanager
def exports():
    """A list that gets the shape and dtype of each array that is handed to another library, on any thread."""
    _listeners.append(seen := [])
    try:
        yield seen
    finally:
        _listeners.pop()
