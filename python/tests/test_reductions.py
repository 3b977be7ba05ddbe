"""Reductions and matrix products."""

import numpy as np
import pytest
from reference import COMPLEX, DTYPES, FLOATS, UNSIGNED, assert_close, assert_same, draw, strided, widen

import strida as sd

AXES = [None, 0, -1, (1, 0), ()]


def result_dtype(name, dtype):
    inexact = dtype if dtype in FLOATS + COMPLEX else "float64"
    match name:
        case "sum" | "prod":
            return dtype if dtype == inexact else "uint64" if dtype in UNSIGNED else "int64"
        case "mean":
            return inexact
        case "var" | "std":
            return np.finfo(dtype).dtype.name if dtype in COMPLEX else inexact
        case "any" | "all":
            return "bool"
        case "argmin" | "argmax":
            return "int64"
        case _:
            return dtype


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin", "argmax"])
def test_reduction_matches_numpy(name, dtype, shape):
    x = draw(dtype, shape, low=0, high=3)
    if name == "prod" and dtype in FLOATS + COMPLEX:
        # Powers of two, signs and quarter turns multiply without rounding.
        x = np.random.default_rng(0).choice([1, -1, 1j if dtype in COMPLEX else 1], shape).astype(dtype)
        x[1, 2], x[3, 4] = 4, 0.5
    if dtype in COMPLEX and name.endswith(("min", "max")):
        with pytest.raises(TypeError):
            getattr(sd, name)(strided(x))
        return
    for axis in AXES[:3] if name.startswith("arg") else AXES:
        # NumPy sums pairwise only along the axis that is contiguous.
        expected = getattr(np, name)(widen(x).copy("F" if axis == 0 else "C"), axis=axis, keepdims=True)
        assert_close(getattr(strided(x), name)(axis, keepdims=True), expected, result_dtype(name, dtype))
        pending = sd.where(True, strided(x), strided(x))
        assert_close(getattr(sd, name)(pending, axis=axis), expected.squeeze(axis), result_dtype(name, dtype))


def test_options_of_reductions():
    x = draw("int8", (40, 50), low=0, high=100)
    assert_same(sd.sum(strided(x), dtype=sd.int8), x.sum(dtype="int8"))
    assert_close(strided(x[:3]).prod(0, dtype=sd.float32), x[:3].prod(0), "float32")
    assert_close(sd.var(strided(x), axis=0, correction=1), x.var(0, ddof=1), "float64")
    assert_close(sd.std(strided(x), correction=1.5), x.std(ddof=1.5), "float64")


def test_reductions_of_nothing():
    nothing = sd.zeros((0, 2))
    assert [getattr(nothing, name)().item() for name in ("sum", "prod", "any", "all")] == [0, 1, False, True]
    assert sd.isnan(nothing.mean())
    with pytest.raises(ValueError, match="max"):
        nothing.max()


def test_nan_propagates_and_is_found_first():
    x = sd.asarray([1, sd.nan, 3, sd.nan])
    assert sd.isnan(x.max())
    assert (int(x.argmax()), int(x.argmin())) == (1, 1)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((3,), (3, 4)), ((5, 3), (3,)), ((8, 8), (8, 8)), ((2, 1, 4, 3), (5, 3, 2)), ((2, 0), (0, 3))],
)
def test_matmul_follows_numpy_in_shapes(dtype, left, right):
    a, b = draw(dtype, left, 1), draw(dtype, right, 2)
    assert_close(sd.matmul(sd.asarray(a), sd.asarray(b)), widen(a) @ widen(b), dtype, scale=16)


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64", "complex64"])
def test_large_matmul_reads_views(dtype):
    a, b = draw(dtype, (131, 70), 1), draw(dtype, (70, 149), 2)
    assert_close(strided(a) @ strided(b), widen(a) @ widen(b), dtype, scale=100)


def test_matmul_operator_promotes_reflects_and_writes_in_place():
    x = sd.asarray([[1, 2], [3, 4]], dtype=sd.float32)
    assert_same([1, 1] @ x, np.float32([4, 6]))
    row = x[0]
    x @= x
    assert row.tolist() == [7, 10]
