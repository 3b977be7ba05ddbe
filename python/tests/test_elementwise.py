"""Every elementwise function on every dtype, against NumPy in double precision."""

import inspect

import numpy as np
import pytest
from functions import BINARY, NOT_IN_NUMPY, UNARY
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS, assert_close, assert_same, draw, strided, widen

import strida as sd

# Formulas that cancel, here or in the reference, so that their error is relative to the size of their terms.
CANCELLING = {"logaddexp": 1, "gelu": 1, "gelu_tanh": 1}
CANCELLING_IF_COMPLEX = {"log1p": 1, "expm1": 1}


def result_dtype(expected, computed):
    match expected.dtype.kind:
        case "b":
            return "bool"
        case "f" if computed in COMPLEX:
            return np.finfo(computed).dtype.name
        case "c" if computed in FLOATS:
            return "complex128" if computed == "float64" else "complex64"
        case _:
            return computed


def check(name, domain, dtype, *operands):
    function, arrays = getattr(sd, name), map(strided, operands)
    if dtype not in domain:
        with pytest.raises(TypeError, match=name):
            function(*arrays)
        return
    converted = [operand.astype(domain[dtype]) for operand in operands]
    reference = NOT_IN_NUMPY.get(name) or getattr(np, name)
    if name == "nextafter":
        return assert_same(function(*arrays), reference(*converted))
    expected = reference(*map(widen, converted))
    if name == "trunc_divide" and dtype in FLOATS:
        expected = np.trunc(np.divide(*converted, dtype="float64" if dtype == "float64" else "float32"))
    scale = CANCELLING.get(name, CANCELLING_IF_COMPLEX.get(name, 0) * (dtype in COMPLEX))
    if name == "pow" and dtype in COMPLEX:
        # The exponential magnifies the rounding of its argument.
        conditioning = np.abs(expected) * (1 + np.abs(converted[1] * np.log(converted[0])))
        error = np.abs(np.asarray(function(*arrays)) - expected)
        assert np.all(error <= 4 * np.finfo(dtype).eps * conditioning)
        return
    assert_close(function(*arrays), expected, result_dtype(expected, domain[dtype]), scale)


@pytest.mark.parametrize("name", UNARY)
def test_unary_function_matches_numpy(name, shape):
    for dtype in DTYPES:
        x = draw(dtype, shape)
        if dtype in FLOATS:
            x[0, :5] = [np.nan, np.inf, -np.inf, 0.0, -0.0]
        check(name, UNARY[name], dtype, x)


@pytest.mark.parametrize("name", BINARY)
def test_binary_function_matches_numpy(name, shape):
    for dtype in DTYPES:
        x, y = draw(dtype, shape, 1), draw(dtype, shape, 2)
        if dtype in INTEGERS and name in ("floor_divide", "remainder", "trunc_divide", "fmod"):
            y[y == 0] = 3
        if dtype in INTEGERS and name == "pow":
            y = abs(y)
        check(name, BINARY[name], dtype, x, y)


def test_the_tables_here_leave_no_function_out():
    def taking(signature):
        functions = {name: getattr(sd, name) for name in sd.__all__ if inspect.isbuiltin(getattr(sd, name))}
        return {function.__name__ for function in functions.values() if function.__text_signature__ == signature}

    others = {"contiguous", "dequantize", "eval", "matrix_transpose", "nonzero", "scheme", "stop_gradient"}
    others |= {f"unique_{part}" for part in ("all", "counts", "inverse", "values")}
    others |= {"argwhere", "copy", "deg2rad", "flatnonzero", "fliplr", "flipud", "ndim", "rad2deg", "ravel", "shape"}
    assert taking("(x, /)") - others | taking("(x, /, decimals=0)") == UNARY.keys()
    assert taking("(x, y, /)") - {"fmax", "fmin", "matmul"} == BINARY.keys()


def test_where_broadcasts_arrays_and_numbers(shape):
    mask, x, row = draw("bool", shape), draw("float32", shape), draw("float32", shape[1:])
    assert_same(sd.where(strided(mask), strided(x), sd.asarray(row)), np.where(mask, x, row))
    assert_same(sd.where(strided(mask), 0.5, strided(x)), np.where(mask, 0.5, x))
    with pytest.raises(TypeError):
        sd.where(strided(x), 1, 2)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float64"])
@pytest.mark.parametrize("bounds", [(1, 3), (1, None), (None, 2), (None, None), (3, 1), (-1000, 1000)])
def test_clip_takes_either_bound_or_none(dtype, bounds, shape):
    x = draw(dtype, shape)
    assert_same(sd.clip(strided(x), *bounds), np.clip(x, *bounds))


def test_clip_takes_arrays_as_bounds_and_keeps_nan():
    x, low = np.array([[np.nan, -3, 3]]), np.array([[-1.0], [np.nan]])
    assert_same(sd.asarray(x).clip(sd.asarray(low), 2), np.clip(x, low, 2))


@pytest.mark.parametrize("source", DTYPES)
def test_casts_match_numpy(source, shape):
    x = draw(source, shape, low=0, high=100)
    for target in DTYPES:
        if source in COMPLEX and target in INTEGERS + FLOATS:
            with pytest.raises(TypeError, match="real"):
                sd.astype(strided(x), getattr(sd, target))
        else:
            assert_close(sd.astype(strided(x), getattr(sd, target)), widen(x), target)


def test_casts_to_integers_saturate():
    assert sd.asarray([300, -1, sd.nan, sd.inf], dtype=sd.float32).astype(sd.uint8).tolist() == [255, 0, 0, 255]


def test_a_deferred_chain_has_the_bits_of_its_steps():
    def program(finish):
        x, y = (sd.asarray(draw("float32", (50_000,), seed), copy=True) for seed in (1, 2))
        return finish(finish(sd.tanh(finish(finish(x * y) + 0.1))) / finish(finish(y**2) + 1))

    assert_same(program(lambda x: x), program(sd.eval))
