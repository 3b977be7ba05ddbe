"""The Array API's inspection functions, grids, differences and membership, and where it differs from NumPy."""

import ml_dtypes
import numpy as np
import pytest
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS, SIGNED, UNSIGNED, assert_close, assert_same, draw, strided

import strida as sd

KINDS = {
    "bool": ["bool"],
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": COMPLEX,
    "numeric": INTEGERS + FLOATS + COMPLEX,
}
STANDARD = [name for name in DTYPES if name not in ("float16", "bfloat16")]


@pytest.mark.parametrize("name", FLOATS + COMPLEX)
def test_finfo_gives_python_floats_that_match_numpy(name):
    expected = ml_dtypes.finfo(name)
    for got in sd.finfo(getattr(sd, name)), sd.finfo(sd.zeros((), dtype=name)):
        assert (got.bits, got.dtype.name) == (expected.bits, expected.dtype.name)
        for field in "eps", "max", "min", "smallest_normal", "tiny":
            assert type(getattr(got, field)) is float
            assert getattr(got, field) == float(getattr(expected, field))


@pytest.mark.parametrize("name", INTEGERS)
def test_iinfo_matches_numpy(name):
    got, expected = sd.iinfo(sd.zeros(2, dtype=name)), np.iinfo(name)
    assert (got.bits, got.min, got.max, got.dtype.name) == (expected.bits, expected.min, expected.max, name)


@pytest.mark.parametrize(("function", "dtype"), [(sd.finfo, sd.int32), (sd.iinfo, sd.float32), (sd.iinfo, sd.bool)])
def test_the_limits_of_another_kind_are_refused(function, dtype):
    with pytest.raises(ValueError, match=dtype.name):
        function(dtype)


def test_kinds_hold_their_dtypes():
    info = sd.__array_namespace_info__()
    for kind, names in KINDS.items():
        assert [name for name in DTYPES if sd.isdtype(getattr(sd, name), kind)] == names
        assert info.dtypes(kind=kind) == {name: getattr(sd, name) for name in names if name in STANDARD}
    assert list(info.dtypes(device="cpu")) == STANDARD
    assert list(info.dtypes(kind=("complex floating", "bool"))) == ["bool", *COMPLEX]
    assert [name for name in DTYPES if sd.isdtype(getattr(sd, name), (sd.int8, "bool"))] == ["bool", "int8"]
    with pytest.raises(ValueError, match="integral"):
        sd.isdtype(sd.bool, ("bool", "integer"))


def test_can_cast_is_numpy_s_within_a_kind_and_follows_promotion_across_them():
    for names in INTEGERS, ["float32", "float64", *COMPLEX]:
        assert all(sd.can_cast(a, b) == np.can_cast(a, b) for a in names for b in names)
    assert sd.can_cast(sd.asarray([1]), sd.float32)
    assert not sd.can_cast(sd.float16, sd.int64)
    assert not sd.can_cast(sd.float16, sd.bfloat16)


def test_the_namespace_describes_itself():
    info, x = sd.__array_namespace_info__(), sd.asarray(1.0)
    assert x.__array_namespace__(api_version=sd.__array_api_version__) is sd
    assert info.capabilities() == {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}
    assert (info.default_device(), info.devices()) == (x.device, tuple(sd.devices()))
    made = {"real floating": x, "complex floating": x * 1j, "integral": sd.asarray(1), "indexing": sd.argmax(x)}
    assert info.default_dtypes() == {kind: array.dtype for kind, array in made.items()}
    with pytest.raises(ValueError, match="tape"):
        info.dtypes(device="tape")


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize("num", [0, 1, 2, 7, 40_001])
def test_linspace_matches_numpy(num, endpoint):
    for start, stop, dtype in (
        (0.1, -7, None),
        (2, 2, None),
        (-3, 9.5, "float32"),
        (1j, 3 - 2j, None),
        (1, 2, "complex64"),
    ):
        got = sd.linspace(start, stop, num, endpoint=endpoint, dtype=dtype)
        expected = np.linspace(start, stop, num, endpoint=endpoint, dtype=dtype)
        assert_close(got, expected, expected.dtype.name, scale=1)
        assert_same(got[:1], expected[:1])
        if endpoint:
            assert_same(got[-1:], expected[-1:])


def test_linspace_rounds_integers_down_and_refuses_what_it_cannot_make():
    assert_same(sd.linspace(-3, 3, 5, dtype=sd.int8), np.linspace(-3, 3, 5, dtype="int8"))
    with pytest.raises(TypeError, match="complex"):
        sd.linspace(0, 1j, 3, dtype=sd.float64)
    with pytest.raises(ValueError, match="num"):
        sd.linspace(0, 1, -1)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("count", range(4))
def test_meshgrid_gives_arrays_of_their_own(count, indexing):
    vectors = [draw(dtype, (2 + i,)) for i, dtype in enumerate(["int8", "float32", "complex64"][:count])]
    arrays = [sd.asarray(vector, copy=True) for vector in vectors]
    grid = sd.meshgrid(*arrays, indexing=indexing)
    assert type(grid) is tuple
    for got, expected in zip(grid, np.meshgrid(*vectors, indexing=indexing), strict=True):
        assert_same(got, expected)
        got[...] = 9
    for array, vector in zip(arrays, vectors, strict=True):
        assert_same(array, vector)


def test_broadcasting_gives_views_of_one_shape():
    column = sd.asarray([[1], [2]])
    wide, tall = sd.broadcast_arrays(column, sd.asarray([0.5, 1.5, 2.5]))
    column[1, 0] = 7
    assert (wide.tolist(), tall.tolist()) == ([[1, 1, 1], [7, 7, 7]], [[0.5, 1.5, 2.5]] * 2)
    assert sd.broadcast_shapes((3, 1, 1), (), (0, 4), 1) == (3, 0, 4)
    assert sd.broadcast_arrays() == sd.broadcast_shapes() == ()
    with pytest.raises(ValueError, match=r"\[2, 3\], \[2\]"):
        sd.broadcast_arrays(wide, column[:, 0])


def test_expand_dims_takes_several_places_in_the_result():
    x = draw("int16", (2, 3))
    for axes in (), (3, 0), (-1, 1, -5):
        assert_same(sd.expand_dims(strided(x), axes), np.expand_dims(x, axes))
    for axes in (0, -4), (0, 4):
        with pytest.raises(IndexError):
            sd.expand_dims(strided(x), axes)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "complex128"])
def test_diff_matches_numpy(dtype, shape):
    x, edge = draw(dtype, shape), draw(dtype, (2, shape[1]), 1)
    for n, axis in (0, 0), (1, -1), (3, 0), (200, 1):
        assert_same(sd.diff(strided(x), n=n, axis=axis), np.diff(x, n, axis))
    got = sd.diff(strided(x), axis=0, n=2, prepend=strided(edge), append=True)
    assert_same(got, np.diff(x, 2, 0, prepend=edge, append=np.ones((), dtype)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_count_nonzero_matches_numpy(dtype, shape):
    x = draw(dtype, shape) * draw("bool", shape, 1).astype(dtype)
    for axis, keepdims in (None, False), (0, True), ((1, 0), True), (-1, False):
        got = sd.count_nonzero(strided(x), axis=axis, keepdims=keepdims)
        assert_same(got, np.count_nonzero(x != 0, axis=axis, keepdims=keepdims))


@pytest.mark.parametrize("members", [0, 1, 16, 17, 300])
@pytest.mark.parametrize(("own", "other"), [("int64", "int64"), ("int8", "uint16"), ("float32", "int16")])
def test_isin_matches_numpy(own, other, members, shape):
    x, chosen = draw("int8", shape, 1, -100, 100).astype(own), draw(other, (members, 1), 2, -90, 300)
    assert_same(sd.isin(strided(x), sd.asarray(chosen)), np.isin(x, chosen))
    assert_same(sd.isin(strided(x), sd.asarray(chosen), invert=True), ~np.isin(x, chosen))


def test_isin_takes_numbers_at_their_true_value():
    x = sd.asarray([1, 44, 255], dtype=sd.uint8)
    assert [sd.isin(number, x).tolist() for number in (44, 300, -1, 10**50)] == [True, False, False, False]
    assert [sd.isin(x, number).tolist() for number in (44, 300)] == [[False, True, False], [False] * 3]


def test_eye_takes_any_diagonal():
    assert not sd.any(sd.eye(2, k=2**63) + sd.eye(2, k=-(10**30)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_that_lie_close_together_are_counted_and_looked_up(dtype):
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.max], dtype)
    for first in limits.min, 3, limits.max - 120:
        x = draw(dtype, (200, 150), low=0, high=40) * 3 + first
        for got, expected in zip(sd.unique_all(strided(x)), np.unique_all(x), strict=True):
            assert_same(got, expected)
        chosen, x[0, :2] = x[1, :30].copy(), ends
        assert_same(sd.isin(strided(x), sd.asarray(chosen)), np.isin(x, chosen))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floor_division_with_an_infinity_is_the_plain_quotient(dtype):
    x, y = ([np.inf, -np.inf, 3, -3, 0, np.inf] * 2, [2, 2, np.inf, np.inf, np.inf, np.inf])
    x, y = np.array(x, dtype), np.array(y + [-value for value in y], dtype)
    got = sd.asarray(x) // sd.asarray(y)
    assert_same(got, x / y)
    assert_same(sd.signbit(got) & (got == 0), np.signbit(x / y) & (x / y == 0))


@pytest.mark.parametrize("lengths", [(0,), (0, 3), (2, 0), (2, 3, 0)])
def test_a_mask_may_be_empty_along_any_axis(lengths):
    x, mask = sd.ones((2, 3, 4)), sd.zeros(lengths, dtype=sd.bool)
    assert x[mask].shape == (0, *x.shape[len(lengths) :])
    x[mask] = 5
    x[mask] = x[mask]
    assert sd.all(x == 1)

    def overwritten(x, mask):
        y = x.copy()
        y[mask] = 5
        return y

    compiled = sd.compile(overwritten)
    assert all(sd.all(compiled(x, mask) == 1) for _ in range(2))
    misfit = sd.zeros((0, 4), dtype=sd.bool)
    with pytest.raises(IndexError):
        x[misfit]
    with pytest.raises(IndexError):
        x[misfit] = 5
