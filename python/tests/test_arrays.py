"""Making arrays, and reading them as Python values and text."""

import array
import copy
import ctypes
import gc
import operator
import pickle
import sys

import numpy as np
import pytest
from reference import DTYPES, assert_same, draw, strided, widen

import strida as sd


@pytest.mark.parametrize(
    "value",
    [
        *(True, 3, 2.5, 1j, [], [[], []], range(4), (1, 2.5), [[True, 2], (3, 4)], [1, 2j], [range(2), range(2)]),
        *(np.float32(1.5), np.int8(-3), np.True_, np.complex64(1j), np.dtype("bfloat16").type(2)),
        *([np.float32(1), np.float32(2)], [np.arange(2), [0.5, 1]], [[1, 2], np.arange(2)], [[np.int64(1), 2.5]]),
        *(array.array("h", [1, -2]), bytearray(b"ab"), memoryview(b"abcd")[::-2], ((ctypes.c_float * 2) * 3)()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_asarray_agrees_with_numpy(value):
    assert_same(sd.asarray(value), np.asarray(value))


def test_asarray_stacks_its_own_arrays():
    x = sd.arange(3, dtype=sd.float32)
    assert_same(sd.asarray([x, x + 1]), np.float32([[0, 1, 2], [1, 2, 3]]))
    assert_same(sd.asarray([x[2], 7], dtype=sd.int8), np.int8([2, 7]))


def test_asarray_copies_only_when_it_must_or_is_asked():
    x = sd.ones(3)
    assert sd.asarray(x) is sd.asarray(x, dtype=sd.float64, copy=False) is sd.astype(x, sd.float64, copy=False) is x
    for duplicate in sd.asarray(x, copy=True), x.astype(sd.float64), x.copy(), copy.copy(x), copy.deepcopy(x), +x:
        duplicate[0] = 5
    assert x.tolist() == [1, 1, 1]
    for value, dtype in (x, sd.float32), ([1], None), (1, None), (np.ones(2, ">f4"), None):
        with pytest.raises(ValueError, match="copy"):
            sd.asarray(value, dtype=dtype, copy=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_constant_arrays(dtype):
    like, options = sd.ones((3, 2), dtype=dtype).T, {"dtype": getattr(sd, dtype), "device": "cpu"}
    for name in "zeros", "ones":
        assert_same(getattr(sd, name)((2, 3), **options), getattr(np, name)((2, 3), dtype))
        assert_same(getattr(sd, f"{name}_like")(like), getattr(np, name)((2, 3), dtype))
    assert_same(sd.full(4, 1, **options), np.ones(4, dtype))
    assert_same(sd.full_like(like, True), np.ones((2, 3), dtype))
    assert_same(sd.eye(3, 4, k=-1, **options), np.eye(3, 4, -1, dtype))
    assert (sd.empty([2, 0], **options).shape, sd.empty_like(like).dtype.name) == ((2, 0), dtype)


@pytest.mark.parametrize("bounds", [(5,), (2, 9), (9, 2, -3), (3, 3), (0, 1, 0.25), (2.5,), (2**62, 2**62 + 3)])
def test_arange(bounds):
    assert_same(sd.arange(*bounds), np.arange(*bounds))


def test_default_dtypes():
    assert [sd.full((), value).dtype for value in (True, 1, 1.0, 1j)] == [sd.bool, sd.int64, sd.float64, sd.complex128]
    assert sd.zeros(1).dtype is sd.eye(2).dtype is sd.float64


def test_dtypes_are_singletons_with_several_spellings():
    for name in DTYPES:
        dtype = getattr(sd, name)
        assert (str(dtype), repr(dtype), dtype.itemsize) == (name, f"strida.{name}", np.dtype(name).itemsize)
        assert pickle.loads(pickle.dumps(dtype)) is copy.deepcopy(dtype) is dtype
        assert {sd.zeros(1, dtype=given).dtype for given in (name, np.dtype(name), np.dtype(name).type)} == {dtype}
    assert [sd.result_type(kind) for kind in (bool, int, float, complex)] == [
        sd.bool,
        sd.int64,
        sd.float64,
        sd.complex128,
    ]


def test_arrays_are_freed_without_the_garbage_collector():
    references = sys.getrefcount(sd.Array)
    arrays = [sd.ones(2)[1:] + 1 for _ in range(100)]
    assert not any(map(gc.is_tracked, arrays))
    del arrays
    remaining = sys.getrefcount(sd.Array)
    assert remaining == references


def test_attributes():
    x = sd.zeros((2, 3, 4), dtype=sd.int16)[:, ::-1]
    assert (x.shape, x.strides, x.ndim, x.size, x.itemsize, x.nbytes) == ((2, 3, 4), (12, -4, 1), 3, 24, 2, 48)
    assert (len(x), x.T.shape, x.mT.shape) == (2, (4, 3, 2), (2, 4, 3))
    assert sd.devices()[0] == "cpu"
    assert x.device in sd.devices()
    assert x.to_device(x.device) is x
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is sd
    z = sd.asarray([1 + 2j])
    assert (z.real.item(), z.imag.item(), z.conj().item()) == (1, 2, 1 - 2j)
    assert (sd.e, sd.pi, sd.inf, sd.newaxis) == (np.e, np.pi, np.inf, None)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tolist_and_iteration_give_the_elements(dtype):
    x = draw(dtype, (3, 4))
    expected = widen(x).tolist()
    assert repr(strided(x).tolist()) == repr([[item.item() for item in row] for row in strided(x)]) == repr(expected)


def test_one_element_converts_to_python_numbers():
    x = sd.asarray(-2.75)
    assert (bool(x), int(x), float(x), complex(x), x.tolist(), f"{x:.1f}") == (True, -2, -2.75, -2.75, -2.75, "-2.8")
    assert "abc"[sd.asarray(1, dtype=sd.uint8)] == "b"
    assert not sd.zeros((1, 1))
    assert 2 in sd.arange(3)
    assert 3 not in sd.arange(3)
    for convert, value, error in [
        (bool, [1, 2], ValueError),
        (bool, [], ValueError),
        (int, sd.nan, ValueError),
        (float, [1.0], TypeError),
        (float, 1j, TypeError),
        (operator.index, 1.0, TypeError),
        (len, 1, TypeError),
        (iter, 1, TypeError),
        (hash, 1, TypeError),
    ]:
        with pytest.raises(error):
            convert(sd.asarray(value))


@pytest.mark.parametrize(
    "value",
    [[True, False], [[1, -20], [300, 4]], [0.5, np.nan, 2], [], np.arange(2000), np.float32(0.1), 6.0, 1 / 3, 1e30],
)
def test_str_is_numpy_s(value):
    assert str(sd.asarray(value)) == f"{sd.asarray(value)}" == str(np.asarray(value))


@pytest.mark.cpu_only
def test_repr_shows_the_dtype_and_any_hidden_shape():
    assert repr(sd.eye(2, dtype=sd.bool)) == "Array([[ True, False],\n       [False,  True]], dtype=bool)"
    assert repr(sd.asarray(1.5)) == "Array(1.5, dtype=float64)"
    assert repr(sd.zeros((0, 3))) == "Array([], shape=(0, 3), dtype=float64)"
    assert repr(sd.zeros(2000, dtype=sd.int8)) == "Array([0, 0, 0, ..., 0, 0, 0], shape=(2000,), dtype=int8)"
