"""Sorting, searching, counting, distinct values and quantiles, against NumPy."""

import numpy as np
import pytest
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS, assert_close, assert_same, draw, strided, widen

import strida as sd


def with_ties(dtype, shape, nans=True):
    values = draw(dtype, shape)
    if dtype in FLOATS + COMPLEX:
        values = np.round(widen(values)).astype(dtype)
        values.flat[3::11] = np.nan if nans else 1
    return values


def stable_order(values, axis, descending=False):
    if not descending:
        return np.argsort(widen(values), axis=axis, stable=True)
    return values.shape[axis] - 1 - np.flip(stable_order(np.flip(values, axis), axis), axis)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_and_top_k_follow_the_stable_order(dtype, shape, descending):
    values = with_ties(dtype, shape)
    x = strided(values)
    for axis in (0, -1):
        order = stable_order(values, axis, descending)
        ordered = np.take_along_axis(values, order, axis)
        assert_same(sd.argsort(x, axis=axis, descending=descending), order)
        assert_same(sd.sort(x, axis=axis, descending=descending), ordered)
        assert_same(sd.sort(x, axis=axis, descending=descending, stable=False), ordered)
        top = sd.top_k(x, 3, axis=axis, mode="largest" if descending else "smallest")
        for got, expected in zip(top, (ordered, order), strict=True):
            assert_same(got, np.take(expected, range(3), axis))


def test_no_axis_flattens():
    values = draw("float32", (4, 5))
    assert_same(sd.sort(values, axis=None), np.sort(values, axis=None))
    assert_same(sd.argsort(values, axis=None), np.argsort(values, axis=None))
    assert_same(sd.top_k(values, 1, axis=None)[1], [values.argmax()])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_matches_numpy(dtype, shape, side):
    row, values = with_ties(dtype, (50,)), with_ties(dtype, shape)
    sorter = stable_order(row, 0)
    expected = np.searchsorted(widen(row[sorter]), widen(values), side)
    assert_same(sd.searchsorted(row[sorter], strided(values), side=side), expected)
    assert_same(sd.searchsorted(row, values, side=side, sorter=sorter), expected)


@pytest.mark.parametrize("value", [2, 2.5, 300, -1, True, [0, 9], np.float32(3)])
def test_searchsorted_compares_a_number_by_its_true_value(value):
    row = np.array([0, 2, 2, 3, 255], np.uint8)
    assert_same(sd.searchsorted(row, value), np.searchsorted(row.astype(float), value))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_bincount_matches_numpy(dtype):
    values, weights = draw(dtype, 999, low=0, high=20), draw("float32", 999)
    assert_same(sd.bincount(values), np.bincount(values.astype(int)))
    assert_same(sd.bincount(values, weights, 30), np.bincount(values.astype(int), weights, 30))
    assert_same(sd.bincount([], minlength=2), [0, 0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_standard_s_unique_functions_match_numpy(dtype, shape):
    values = with_ties(dtype, shape)
    x, expected = strided(values), np.unique_all(widen(values))._asdict()
    expected["values"] = expected["values"].astype(dtype)
    assert_same(sd.unique_values(x), expected["values"])
    for name in ("unique_all", "unique_counts", "unique_inverse"):
        found = getattr(sd, name)(x)
        assert found._fields == getattr(np, name)([0])._fields
        for field, got in found._asdict().items():
            assert_same(got, expected[field])


@pytest.mark.parametrize("shape", [(40, 2), (3, 30, 2), (1, 4), (0, 3), (3, 0)])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_unique_takes_numpy_s_options(shape, axis):
    values = draw("int16", shape, low=0, high=1)
    assert_same(sd.unique(values, axis=axis), np.unique(values, axis=axis))
    found = sd.unique(values, True, True, True, axis)
    for got, expected in zip(found, np.unique(values, True, True, True, axis), strict=True):
        assert_same(got, expected)


def test_unique_joins_the_zeros_and_may_join_the_nans():
    values = [np.nan, 0.0, -0.0, -np.nan, 1.0]
    distinct, counts = sd.unique(values, return_counts=True)
    assert_same(distinct, [0.0, 1.0, np.nan])
    assert_same(counts, [2, 1, 2])
    assert not np.signbit(np.asarray(distinct)[0])
    assert_same(sd.unique(values, equal_nan=False), [0.0, 1.0, np.nan, np.nan])
    assert_same(sd.unique_inverse(7).inverse_indices, 0)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_quantiles_match_numpy(dtype, method):
    values = draw(dtype, (6, 11, 35))
    if dtype in FLOATS:
        values[2, 3, 4] = np.nan
    result = "float64" if dtype in INTEGERS and method in ("linear", "midpoint") else dtype
    for q, axis, keepdims in [(0.3, None, False), ([0, 0.25, 1], (2, 0), True), ([[0.5], [0.95]], 1, False)]:
        got = sd.quantile(values, q, axis, method=method, keepdims=keepdims)
        expected = np.quantile(values.astype(float), q, axis, method=method, keepdims=keepdims)
        assert_close(got, expected, result, scale=4)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "float64", "complex128"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_medians_equal_numpy_s(dtype, axis):
    values = draw(dtype, (150, 151))
    assert_same(sd.median(strided(values), axis), np.median(values, axis))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sd.sort(1.0), sd.AxisError, "sort: axis -1 is out of range for rank 0"),
        (lambda: sd.top_k([1, 2], -1), ValueError, "top_k: expected `k` not to be negative"),
        (lambda: sd.top_k([1, 2], 3), ValueError, "top_k: expected k to be at most 2"),
        (lambda: sd.searchsorted([1], 1, side="up"), ValueError, "searchsorted: expected `side` to be one of"),
        (lambda: sd.searchsorted([1, 2], 1, sorter=[0]), ValueError, "searchsorted: expected the sorter"),
        (lambda: sd.bincount([1.5]), TypeError, "bincount: expected integers"),
        (lambda: sd.bincount([2**50]), MemoryError, "bincount: the system refused"),
        (lambda: sd.quantile([1], 1.5), ValueError, "quantile: expected q to be from 0 to 1"),
        (lambda: sd.unique([1], axis=1), sd.AxisError, "unique: axis 1 is out of range"),
    ],
)
def test_bad_arguments_name_the_function(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_an_integer_beyond_the_dtype_goes_at_an_end(dtype):
    x = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    assert sd.searchsorted(x, np.iinfo(dtype).min - 1, side="right").item() == 0
    assert sd.searchsorted(x, np.iinfo(dtype).max + 1).item() == 3
