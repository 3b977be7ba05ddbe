"""Running reductions against NumPy."""

import numpy as np
import pytest
from reference import COMPLEX, DTYPES, FLOATS, assert_close, assert_same, draw, strided, widen

import strida as sd

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UFUNCS)
def test_scans_match_numpy(name, dtype, shape):
    scan, values = getattr(sd, f"cumulative_{name}"), draw(dtype, shape, low=-1, high=1)
    if dtype in COMPLEX and name in ("min", "max"):
        with pytest.raises(TypeError, match=f"cumulative_{name}: expected a real dtype"):
            scan(values, axis=0)
        return
    for x in (sd.asarray(values), strided(values)):
        for axis, reverse in [(0, False), (-1, False), (0, True), (1, True)]:
            flipped = (axis,) if reverse else ()
            expected = np.flip(UFUNCS[name].accumulate(np.flip(widen(values), flipped), axis), flipped)
            result = dtype if dtype in FLOATS + COMPLEX else expected.dtype.name
            assert_close(scan(x, axis=axis, reverse=reverse), expected, result, scale=8.0 if name == "sum" else 1.0)


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_the_standard_s_options(name):
    ours, theirs, values = getattr(sd, name), getattr(np, name), draw("int8", (3, 9))
    for options in [{"include_initial": True}, {"dtype": "int8"}, {"dtype": "float64", "include_initial": True}]:
        assert_same(ours(values, axis=1, **options), theirs(values, axis=1, **options))
        for vector in (values[0], values[0, :0], values[0, 0]):
            assert_same(ours(np.asarray(vector), **options), theirs(vector, **options))
    with pytest.raises(ValueError, match=f"{name}: expected an axis"):
        ours(values)
    with pytest.raises(sd.AxisError):
        ours(values, axis=2)


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_numpy_s_spellings_flatten(name):
    values = draw("int32", (4, 5), low=1)
    for arguments in [(), (0,), (None, "int16")]:
        expected = getattr(np, name)(values, *arguments)
        assert_same(getattr(sd, name)(strided(values), *arguments), expected)
        assert_same(getattr(strided(values), name)(*arguments), expected)


def test_a_scan_reads_a_pending_expression():
    x = sd.arange(100_000)
    assert_same(sd.cumulative_sum(x % 3 == 0), np.cumsum(np.arange(100_000) % 3 == 0))
