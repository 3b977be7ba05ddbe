"""NumPy's own names, against NumPy. Each case runs as Strida's function, and as NumPy's on Strida's arrays."""

import signal
import warnings
from collections import deque
from itertools import repeat

import numpy as np
import pytest
from reference import FLOATS, assert_close, assert_same, draw, exports, strided, widen

import strida as sd

# `a` and `b` are matrices, `n` is one with NaN, `i` holds integers, `z` complex numbers, and `v` and `w` are vectors.
CASES = """
dot(a, b.T); dot(a, v); dot(v, w); dot(a, 2.5); dot(i, i.T); dot(a[None], stack([b.T, a.T])); dot(a[None], b.T)
inner(a, b); inner(v, 2.0); vdot(z, z * 2j + a); outer(a[:3], v); kron(a[:2], b[:3, :2]); trace(a, 1)
trace(i[None], 0, 2, 1); isclose(a, a + 1e-5 * b); isclose(n, n); isclose(n, n, equal_nan=True); isclose(i, 1)
isclose(z, z + 1e-5); isclose(a / 0.0, b / 0.0); isclose(a, b, 0.5, 0.25); isclose(2.0, a, 0.5, 0.0)
allclose(a, a + 1e-9); allclose(a, b); array_equal(a, a); array_equal(a, b); array_equal(n, n)
array_equal(n, n, equal_nan=True); array_equal(v, v[None]); round(a); round(a, 2); round(a * 100, -1); round(z, 1)
round(i * 37, -1); round(i, 2); around(n, 1); deg2rad(i); rad2deg(a); nansum(n); nansum(n, 0); nansum(i, 1)
nanprod(n / 2, 0); nancumsum(n, 1); nancumprod(n[:3] / 2, 0); nancumsum(n[:4]); nanmin(n); nanmin(n, 1)
nanmax(n, 0, keepdims=True); nanmax(i); nanargmin(n); nanargmax(n[2:], 1); nanargmin(i, 0); nanmean(n); nanmean(n, 1)
nanmean(i, 0); nanmean(n + z, 0); nanvar(n, 1); nanvar(n, 0, ddof=1); nanstd(n + z, 1); nanstd(n, (0, 1), keepdims=True)
nanvar(n[2:, :3], 1, ddof=2); nanvar(i); nanmean(n[:0], 0); nanmedian(n); nanmedian(n, 1); nanmedian(i, 0)
nanquantile(n, [0, 0.3, 1], 0); nanpercentile(n, 37, 1, keepdims=True); nanquantile(n, 0.4, 1, method="lower")
nanquantile(n, 0.4, 1, method="higher"); nanquantile(n, 0.5, 0, method="nearest")
nanquantile(n, 0.4, 0, method="midpoint"); percentile(a, [10, 95], 1); percentile(i, 30); nan_to_num(n / 0.0)
nan_to_num(n / 0.0, nan=7, posinf=1, neginf=-1); nan_to_num(n + z); nan_to_num(i); fmin(n, n[::-1]); fmax(n, 0.5)
fmax(0.5, n); fmin(i, 0); fmin(a, float("nan")); histogram(a); histogram(i, 4); histogram(n, 5, (-2, 3))
histogram(a, [-3.0, 0.0, 0.0, 0.5, 4.0]); histogram(i, [0, 1, 4]); histogram(a, 3, weights=b)
histogram(i, 3, weights=i); histogram(a, 6, density=True); histogram(v[:0]); histogram(v * 0); ptp(a, 0); ptp(i)
average(a); average(a, 1, v); average(a, None, abs(b), True); average(i, 0, returned=True); average(a, (1, 0), abs(b.T))
cov(a[:4]); cov(v); cov(v, w); cov(a[:, :3], b[:, :2], False, True); cov(z[:3], ddof=2); corrcoef(a[:4]); corrcoef(v, w)
corrcoef(z[:, :3], rowvar=False); corrcoef(v); vstack([v, a]); hstack([a, i]); hstack((v, 1.0)); dstack([a, b])
dstack([v, w]); column_stack([v, a.T]); append(a, v); append(a, b, 1); concatenate([a, b], 1); stack([a, b], 2)
array_split(a, 3, 1); array_split(v[:2], 4); array_split(v, [1, 3]); atleast_1d(v[0]); atleast_2d(v, a); atleast_3d(v)
atleast_3d(a); atleast_3d(v[0]); transpose(a); transpose(a[None], (2, 0, 1)); swapaxes(a, 0, 1); ravel(a); flipud(a)
fliplr(a); flip(a, 1); squeeze(a[None, :, :1]); copy(a); roll(a, 2, 0); tril(a, -1); diag(v); diag(v, 2); diag(v, -1)
diag(a, 1); diag(i > 0, -2); flatnonzero(i); argwhere(i > 1); where(i > 0); nonzero(i); shape(a); ndim(a); size(a)
size(a, 1); take(a, [2, 0], 1); repeat(a, 2, 0); sort(a, 0); argsort(a, 0); sum(a, 0); amax(a, 1); amin(a)
mean(i, 0, dtype="float64"); var(a, 0, ddof=1); std(a, ddof=1); argmax(a, 0); arcsin(a / 4); arctan2(a, b)
power(abs(a), b); absolute(z); conjugate(z); mod(i, 3); true_divide(i, 2); invert(i); left_shift(i, 2)
right_shift(i, 1); zeros_like(a, "int8"); full_like(a, 2, "int16")
"""

METHODS = """
a.round(1); a.argsort(0); a.dot(v); a.take([1, 0], 0); a.repeat(2, 1); i.nonzero(); a.trace(); a.diagonal(1)
z.conjugate(); a[:1].squeeze(); a.var(0, ddof=1); a.tobytes(); (v * 0).searchsorted(w, "right"); round(a[0, 0], 2)
round(a[0, 0])
"""


def listed(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def operands(shape):
    a, b = draw("float64", shape), draw("float64", shape, seed=1)
    n = np.where(draw("bool", shape, seed=2), a, np.nan)
    n[1], n[2:, 0] = np.nan, 1.5
    return {"a": a, "b": b, "n": n, "i": draw("int64", shape), "z": draw("complex128", shape)}


def run(case, names, matrices):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return eval(case, {}, names | matrices | {"v": matrices["a"][0], "w": matrices["b"][1]})


def assert_agrees(got, expected):
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_agrees(*pair)
    elif isinstance(got, sd.Array):
        assert_close(got, expected, expected.dtype.name, scale=64)
    else:
        assert not isinstance(expected, np.ndarray)
        assert got == expected


@pytest.mark.parametrize("case", listed(CASES))
def test_a_function_agrees_with_numpy_s_and_takes_its_place(case, shape):
    theirs = operands(shape)
    ours, expected = {name: strided(x) for name, x in theirs.items()}, run(case, vars(np), theirs)
    for package in (sd, np):
        with exports() as seen:
            got = run(case, vars(package), ours)
        assert not seen
        assert_agrees(got, expected)


@pytest.mark.parametrize("case", listed(METHODS))
def test_a_method_agrees_with_numpy_s(case, shape):
    theirs = operands(shape)
    assert_agrees(run(case, {}, {name: strided(x) for name, x in theirs.items()}), run(case, {}, theirs))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmedian"])
def test_narrow_floats_keep_their_dtype_and_lose_no_accuracy(name, dtype):
    values = draw(dtype, (3, 3000), low=1, high=2)
    values[:, ::7] = np.nan
    assert_close(getattr(sd, name)(sd.asarray(values), 1), getattr(np, name)(widen(values), 1), dtype)


def test_an_infinity_is_not_mistaken_for_nan():
    x = sd.asarray([sd.nan, sd.inf, sd.inf])
    assert (sd.nanargmin(x).item(), sd.nanmin(x).item(), sd.nanmedian(x).item()) == (1, sd.inf, sd.inf)


def test_rounding_survives_a_scale_that_overflows():
    x = sd.asarray([1e300, -2.5, 0.0])
    assert_same(sd.round(x, 20), [1e300, -2.5, 0.0])
    assert_same(sd.round(x, 400), [1e300, -2.5, 0.0])
    assert_same(sd.round(x, -400), [0.0, 0.0, 0.0])


def test_array_copies_and_the_views_write_through():
    x = sd.zeros(3, sd.int8)
    sd.array(x).fill(9)
    assert sd.array(x, copy=None) is x
    assert sd.array([1], float, ndmin=3).shape == (1, 1, 1)
    sd.atleast_3d(x)[0, 0] = 3
    sd.array_split(x, 2)[1].fill(2)
    sd.transpose(x)[1] = 1
    x[:2].sort()
    assert_same(x, np.array([1, 3, 2], "int8"))
    assert sd.ascontiguousarray(sd.ones((2, 3)).T).strides == (2, 1)
    assert_same(sd.identity(2, int), np.identity(2, int))


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("dot(a, a)", ValueError),
        ("nanargmax(n, 1)", ValueError),
        ("nanmin(a[:0])", ValueError),
        ("nansum(n, 2)", sd.AxisError),
        ("nansum(n, dtype=int)", TypeError),
        ("nanquantile(n, 1.5)", ValueError),
        ("percentile(a, 101)", ValueError),
        ("var(a, correction=1, ddof=1)", ValueError),
        ("histogram(n)", ValueError),
        ("histogram(z)", TypeError),
        ("histogram(a, 0)", ValueError),
        ("histogram(a, -1)", ValueError),
        ("histogram(a, 2**62)", ValueError),
        ("histogram(a, [2, 1])", ValueError),
        ("histogram(a, 2, (1, 0))", ValueError),
        ("histogram(a, weights=v)", ValueError),
        ("average(a, 0, v)", ValueError),
        ("average(a, 5, v)", sd.AxisError),
        ("average(v[0], 0, v)", sd.AxisError),
        ("average(v, 0, v * 0)", ZeroDivisionError),
        ("cov(a[None])", ValueError),
        ("vstack([])", ValueError),
        ("diag(a[None])", ValueError),
        ("diag(v, -2**63)", ValueError),
        ("array_split(v, 0)", ValueError),
        ("array(v, ndmin=65)", ValueError),
        ("where(a > 0, a)", TypeError),
        ("a.fill(v)", TypeError),
        ("v.__round__()", TypeError),
    ],
)
def test_bad_arguments_are_refused(case, error):
    with pytest.raises(error):
        run(case, vars(sd), {name: sd.asarray(x) for name, x in operands((5, 7)).items()})


def test_a_signal_ends_a_loop_that_is_not_python_code():
    x, remaining = sd.ones((200, 200), sd.float32), repeat(None, 20_000)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            deque(zip(map(sd.matmul, repeat(x), repeat(x)), remaining, strict=False), maxlen=0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert list(remaining)


def test_an_array_that_fills_another_gives_it_its_dtype():
    assert [sd.full(2, sd.ones((), dtype)).dtype for dtype in (sd.int8, sd.float32)] == [sd.int8, sd.float32]


@pytest.mark.parametrize("name", ["deg2rad", "rad2deg"])
def test_angles_in_half_precision_are_rounded_once(name):
    x = draw("float16", (500,))
    assert_same(getattr(sd, name)(sd.asarray(x)), getattr(np, name)(x.astype("float32")).astype("float16"))


def test_a_covariance_of_like_terms_is_within_half_a_rounding_of_each():
    variances = np.diagonal(np.asarray(sd.cov(48 * sd.eye(129))))
    assert np.abs(variances / (48**2 / 129) - 1).max() <= 129 / 2 * 2.0**-52
