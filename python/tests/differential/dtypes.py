"""Strida's rules for dtypes, written again for NumPy's arrays. A dtype is its name."""

from functools import cache

import ml_dtypes
import numpy as np
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS, SIGNED

HALVES = FLOATS[:2]
INEXACT = FLOATS + COMPLEX
NUMBERS = DTYPES[1:]
ORDERED = DTYPES[:-2]

NAMES = {np.dtype(name): name for name in DTYPES}
KIND = {"bool": 0} | dict.fromkeys(INTEGERS, 1) | dict.fromkeys(FLOATS, 2) | dict.fromkeys(COMPLEX, 3)
LIMITS = {name: ml_dtypes.finfo(name) for name in INEXACT}
RANGES = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS}
# What arithmetic is done in.
WORKING = {name: "float32" if name in HALVES else name for name in DTYPES}
EPSILON = {name: float(LIMITS[WORKING[name]].eps) for name in INEXACT}
LARGEST = {name: float(LIMITS[WORKING[name]].max) for name in INEXACT}
SMALLEST = {name: float(LIMITS[WORKING[name]].smallest_normal) for name in INEXACT}
REAL = {name: name for name in DTYPES} | {"complex64": "float32", "complex128": "float64"}
FLOATING = {name: name if name in INEXACT else "float64" for name in DTYPES}
TOTAL = {name: name if name in INEXACT else "int64" if name in ("bool", *SIGNED) else "uint64" for name in DTYPES}
_WIDER = dict.fromkeys(DTYPES, "longdouble") | dict.fromkeys(FLOATS[:3], "float64")
_WIDER |= {"complex64": "complex128", "complex128": "clongdouble"}


def complex_of(dtype):
    return "complex128" if REAL[FLOATING[dtype]] == "float64" else "complex64"


@cache
def promote(a, b):
    """The dtype that two meet in, or `None`."""
    if KIND[a] > KIND[b]:
        a, b = b, a
    if a == b or (KIND[a] < KIND[b] and a not in FLOATS):
        return b
    common = np.promote_types(WORKING[a], WORKING[b]).name
    return common if KIND[common] == KIND[b] else None


def with_number(dtype, number):
    """The dtype that an array and a plain number meet in."""
    own = {bool: "bool", int: "int64", float: "float64", complex: complex_of(dtype)}[type(number)]
    return own if KIND[own] > KIND[dtype] else dtype


def cast(values, dtype):
    """Rounds once, and saturates from floats to integers."""
    values = np.asarray(values)
    source = NAMES.get(values.dtype, "float64")
    if source == dtype and values.dtype in NAMES:
        return values
    if source in HALVES:
        values = values.astype("float32")
    if source in FLOATS and dtype in INTEGERS:
        low, high = RANGES[dtype]
        values = values.astype("float64")
        inside = np.where((values > low) & (values < high + 1), values, 0).astype(dtype)
        return np.where(values <= low, low, np.where(values >= high + 1, high, inside))
    if dtype == "bfloat16" and values.dtype != np.float32:
        # The way there is through `float32`, where rounding to odd keeps the second rounding right.
        exact = values.astype("longdouble")
        near = exact.astype("float32")
        bits = near.view("uint32") - (abs(near) > abs(exact)) | (near != exact)
        values = np.asarray(bits).view("float32")
    return values.astype(dtype)


def working(values):
    return values.astype("float32") if NAMES[values.dtype] in HALVES else values


def wide(values):
    """With more precision than Strida computes in."""
    return values.astype(_WIDER[NAMES[values.dtype]])


def double(values):
    """In the precision of BLAS and LAPACK."""
    return values.astype("complex128" if values.dtype.kind == "c" else "float64")
