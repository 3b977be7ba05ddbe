"""Fourier transforms, against NumPy's."""

import numpy as np
import pytest
from reference import COMPLEX, DTYPES, assert_close, assert_same, draw, strided, widen

import strida as sd

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = [name + suffix for name in ONE_AXIS[:4] for suffix in "n2"]


def takes_real(name):
    return name.startswith(("rfft", "ihfft"))


def signal_for(name, shape, single=False):
    real, full = ("float32", "complex64") if single else ("float64", "complex128")
    return draw(real if takes_real(name) else full, shape)


def assert_like_numpy(name, x, values, **options):
    """The result has the precision of `values`, and an error of a few roundings in the Euclidean norm."""
    got, expected = getattr(sd.fft, name)(x, **options), getattr(np.fft, name)(widen(values), **options)
    single = values.dtype.name in ("float16", "bfloat16", "float32", "complex64")
    dtype = {"float64": "float32", "complex128": "complex64"}[expected.dtype.name] if single else expected.dtype.name
    assert (got.dtype.name, got.shape) == (dtype, expected.shape)
    assert np.linalg.norm(np.asarray(got) - expected) <= 8 * np.finfo(dtype).eps * np.linalg.norm(expected), options


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_along_either_axis_of_a_view(name, dtype):
    values = draw(dtype, (18, 35))
    if takes_real(name) and dtype in COMPLEX:
        with pytest.raises(TypeError, match=f"{name}: expected real values"):
            getattr(sd.fft, name)(values)
        return
    for axis in (0, -1):
        for n in (None, 1, 9, 40):
            assert_like_numpy(name, strided(values), values, n=n, axis=axis)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("n", [1, 5, 6144, 10_007, 20_014, 3**10, 1 << 17])
def test_short_long_and_prime_lengths(name, single, n):
    values = signal_for(name, n, single)
    assert_like_numpy(name, values, values, n=n)


@pytest.mark.parametrize("name", ONE_AXIS + MANY_AXES)
@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
def test_each_scaling(name, norm):
    values = signal_for(name, (3, 20, 12))
    assert_like_numpy(name, values, values, norm=norm)


def test_no_scaling_leaves_a_round_trip_multiplied_by_the_length():
    x = sd.asarray([1.0, 2.0, 3.0, 4.0])
    assert sd.fft.irfft(sd.fft.rfft(x, norm="none"), norm="none").tolist() == [4, 8, 12, 16]


@pytest.mark.parametrize("name", MANY_AXES)
@pytest.mark.parametrize(
    ("s", "axes"), [(None, (2, 0)), ((7, 20), (0, 1)), ((24, 5), (-1, 1)), ((-1, 33), (1, 2)), ((3, 4, 21), (1, 2, 0))]
)
def test_axes_in_any_order_are_cropped_and_padded(name, s, axes):
    values = signal_for(name, (6, 17, 18), single=True)
    assert_like_numpy(name, values, values, s=s, axes=axes)


def test_lengths_without_axes_are_those_of_the_last_axes():
    values = draw("float64", (3, 4, 5))
    assert_same(sd.fft.fftn(values, (2, 8)), np.asarray(sd.fft.fftn(values, (2, 8), (1, 2))))


@pytest.mark.parametrize("n", [1, 2, 7, 10])
def test_frequencies(n):
    for name in ("fftfreq", "rfftfreq"):
        assert_close(getattr(sd.fft, name)(n), getattr(np.fft, name)(n), "float64")
        assert_close(getattr(sd.fft, name)(n, d=0.1, dtype=sd.float32), getattr(np.fft, name)(n, 0.1), "float32")


@pytest.mark.parametrize("axes", [None, 0, -1, (2, 0), ()])
def test_shifts(axes):
    values = draw("int32", (5, 4, 3))
    for name in ("fftshift", "ifftshift"):
        assert_same(getattr(sd.fft, name)(values, axes=axes), getattr(np.fft, name)(values, axes))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sd.fft.fft(x, n=0), ValueError, "at least one along axis 1"),
        (lambda x: sd.fft.fft(x, n=-3), ValueError, "`n` not to be negative"),
        (lambda x: sd.fft.ifft(x, axis=2), sd.AxisError, "ifft: axis 2 is out of range"),
        (lambda x: sd.fft.fft(x, norm="unit"), ValueError, "`norm` to be one of"),
        (lambda x: sd.fft.fftn(x, axes=(0, -2)), sd.AxisError, "repeated"),
        (lambda x: sd.fft.fftn(x, s=(2, -2)), ValueError, "`s` not to be negative"),
        (lambda x: sd.fft.fft2(x, s=(2,)), ValueError, "one length for each of 2 axes"),
        (lambda x: sd.fft.fft2(x[0]), sd.AxisError, "axis -2 is out of range"),
        (lambda x: sd.fft.fft(x, n=1 << 46), MemoryError, "fft: the system refused"),
        (lambda x: sd.fft.fftfreq(4, dtype=sd.int32), TypeError, "real floating dtype"),
        (lambda x: sd.fft.rfftfreq(0), ValueError, "not zero"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(sd.ones((2, 3)))


@pytest.mark.cpu_only
@pytest.mark.parametrize("length", [61, 97, 127])
def test_the_mean_of_a_constant_line_does_not_drift_at_a_prime_length(length):
    levels = np.random.default_rng(0).uniform(1, 2, 500).astype(np.complex64)
    sums = np.asarray(sd.fft.fft(sd.asarray(np.tile(levels, (length, 1))), axis=0)[0])
    exact = levels.astype(np.complex128) * length
    assert np.max(np.abs(sums - exact) / np.abs(exact)) < (2 + np.log2(length) / 4) * np.finfo(np.float32).eps
