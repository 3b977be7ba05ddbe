"""What a step's result must be. An array stands for its own bits, the payload and sign of NaN aside."""

import math
from typing import Any, NamedTuple

import numpy as np

from differential.dtypes import EPSILON, HALVES, INEXACT, LARGEST, LIMITS, NAMES, SMALLEST, cast, wide, working


class Mismatch(AssertionError):
    """A result is not what it must be."""


class Equal(NamedTuple):
    """These values, with zeros of either sign."""

    values: Any


class Near(NamedTuple):
    """Within `ulps * abs(values) + scale` epsilons of the dtype that is worked in, and then rounded to `dtype`."""

    values: Any
    dtype: str
    ulps: Any = 0.5
    scale: Any = 0.0
    # The elements about which nothing is promised, such as sums that overflow in one order and not in another.
    free: Any = False
    # Whether exact zeros have the right sign, and infinite complex numbers the right parts.
    strict: bool = False


def roundings(count):
    """The epsilons that a sum of `count` terms may be out by, for each unit of their magnitudes."""
    return min(count / 2, 6 + math.log2(count + 1)) + 0.5


def magnitude(values):
    """The absolute values of those that are finite, and zero for the others."""
    sizes = np.abs(values)
    return np.where(sizes < np.inf, sizes, 0)


def summed(total, sizes, dtype, count, extra=0):
    """A sum of `count` terms whose magnitudes add up to `sizes`."""
    return Near(total, dtype, scale=sizes * (roundings(count) + extra), free=sizes > LARGEST[dtype] / 2)


def require(condition, message):
    if not condition:
        raise Mismatch(message)


def _parts(values):
    return np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values


def _report(right, got, wanted):
    if not right.all():
        at = tuple(map(int, np.argwhere(~right)[0]))
        raise Mismatch(f"{got[at]!r} is not {wanted[at]!r} at {at}; {np.sum(~right)} of {right.size} differ")


def _require_type(got, dtype, shape):
    if NAMES[got.dtype] != dtype or got.shape != shape:
        raise Mismatch(f"{got.dtype}{list(got.shape)} is not {dtype}{list(shape)}")


def identical(got, wanted, signed=True, flushes=False):
    _require_type(got, dtype := NAMES[wanted.dtype], wanted.shape)
    if got.tobytes() == wanted.tobytes():
        return
    if dtype not in INEXACT:
        # Bools can differ in their bytes alone.
        return _report(np.asarray(got.view(f"u{got.itemsize}") == wanted.view(f"u{got.itemsize}")), got, wanted)
    got, wanted = _parts(working(got)), _parts(working(wanted))
    right = got == wanted
    if signed:
        right &= np.signbit(got) == np.signbit(wanted)
    if flushes:
        right |= (got == 0) & (abs(wanted) <= SMALLEST[dtype])
    _report(np.asarray(right | (np.isnan(got) & np.isnan(wanted))), got, wanted)


def _near(got, expected, flushes):
    wanted, dtype = np.asarray(expected.values), expected.dtype
    _require_type(got, dtype, wanted.shape)
    got, size, epsilon = wide(got), np.abs(wanted), EPSILON[dtype]
    error = np.abs(got - wanted)
    # Below the normal range, a rounding is as large as at its edge.
    allowed = epsilon * (expected.ulps * (size + SMALLEST[dtype]) + expected.scale) + flushes * SMALLEST[dtype]
    if dtype in HALVES:
        allowed += (size + allowed + float(LIMITS[dtype].smallest_normal)) * (float(LIMITS[dtype].eps) / 2)
    right = (error <= allowed) & (error < np.inf)
    if expected.strict and got.dtype.kind == "f":
        right &= (wanted != 0) | (np.signbit(got) == np.signbit(wanted))
    if right.all():
        return
    top, got_parts, wanted_parts = float(LIMITS[dtype].max), _parts(got), _parts(wanted.astype(got.dtype))
    if got.dtype.kind == "c":
        # Beside NaN, C99 mostly leaves the sign of the other part open.
        got_parts = np.where(np.isnan(wanted)[..., None], np.copysign(got_parts, wanted_parts), got_parts)
    # An infinity stands for anything from the largest number on.
    gap = np.abs(np.clip(got_parts, -top, top) - np.clip(wanted_parts, -top, top))
    alike = (got_parts == wanted_parts) | (np.isnan(got_parts) & np.isnan(wanted_parts))
    if got.dtype.kind == "c":
        finite = np.isfinite(wanted_parts)
        own = epsilon * np.asarray(expected.ulps)[..., None] * (np.abs(wanted_parts) + SMALLEST[dtype])
        slack = np.where(finite.all(-1, keepdims=True), np.asarray(allowed)[..., None], own)
        right |= (alike | (finite & (gap <= slack))).all(-1)
        right |= (not expected.strict) & ~np.isfinite(wanted) & ~np.isfinite(got)
    else:
        right |= (alike & (wanted != 0)) | (np.isinf(got) & np.isfinite(wanted) & (gap <= allowed))
    _report(np.asarray(right | expected.free), got, wanted)


def check(got, expected, flushes):
    """`flushes` lets a subnormal result be zero."""
    if type(expected) is Near:
        _near(got, expected, flushes)
    elif type(expected) is Equal:
        identical(got, np.asarray(expected.values), False, flushes)
    else:
        identical(got, np.asarray(expected), True, flushes)


def rounded(values, dtype):
    """A result that is exact in the dtype that is worked in, as it is stored."""
    return cast(values, dtype) if dtype in HALVES else values
