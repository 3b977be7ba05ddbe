"""Elementwise steps, in place or not, and casts."""

import operator

import numpy as np
from functions import BINARY, NOT_IN_NUMPY, UNARY
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS

import strida as sd
from differential import draw
from differential.dtypes import (
    EPSILON,
    INEXACT,
    KIND,
    LARGEST,
    ORDERED,
    RANGES,
    REAL,
    cast,
    complex_of,
    double,
    promote,
    wide,
    with_number,
    working,
)
from differential.expect import Equal, Near, magnitude, rounded
from differential.program import Value, step

DIVISIONS = {"floor_divide", "remainder", "trunc_divide", "fmod"}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
TESTS = COMPARISONS | {name for name in UNARY | BINARY if name.startswith(("is", "logical", "signbit"))}
# Those that round no more than once, for complex numbers too; and those that do so for real ones.
EXACT = TESTS | {"negative", "positive", "conj", "real", "imag", "round", "add", "subtract"}
EXACT_IF_REAL = {"abs", "square", "floor", "ceil", "trunc", "multiply", "copysign", "fmod", "remainder"}
ROUNDED_ON_CPU = {"divide", "reciprocal", "sqrt"}
WITHIN_TWO = {"exp", "log", "sin", "cos", "tanh"}
# C99 leaves it to each library what these make of complex infinities.
UNSPECIFIED = {"multiply", "square", "divide", "reciprocal", "pow", "rsqrt", "sign", "exp2", "expm1"}

CHEAP_UNARY = ["negative", "abs", "square", "sqrt", "relu"]
CHEAP_BINARY = ["add", "add", "subtract", "multiply", "multiply", "divide", "maximum", "minimum", "less"]
OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"}
OPERATORS |= {"remainder": "mod", "pow": "pow", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
OPERATORS |= {"bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift"}
TAKEN = {name: list(domain) for name, domain in (UNARY | BINARY).items()}


def complex_from(real, imaginary):
    return np.stack([real, imaginary], -1).view(complex_of(real.dtype.name))[..., 0]


def log1p(x):
    """NumPy's is `log(1 + x)` for complex numbers, which cancels."""
    if x.dtype.kind != "c":
        return np.log1p(x)
    small = np.log1p(x.real * (2 + x.real) + x.imag**2) / 2 + 1j * np.arctan2(x.imag, 1 + x.real)
    return np.where(abs(x) < 0.5, small, np.log(x - -1))


def power(x, y):
    """NumPy's `pow` takes a square root for a half, and in extended precision mistakes huge powers of -inf."""
    values = np.float_power(x, y)
    return values if x.dtype.kind == "c" else np.where(np.isinf(x), np.float_power(double(x), double(y)), values)


FORMULAS = NOT_IN_NUMPY | {"log1p": log1p, "pow": power}


def quotient(name, dtype, x, y):
    """The whole part of the exact quotient, which the rounded one may lie beyond."""
    x, y = wide(x), wide(y)
    whole = x // y if name == "floor_divide" else np.copysign(abs(x) // abs(y), x / y)
    return Near(np.where(np.isinf(x) | np.isinf(y), x / y, whole), dtype, ulps=1, strict=True)


def approximately(name, dtype, operands, on_gpu):
    x, y = wide(operands[0]), wide(operands[-1])
    values = (FORMULAS.get(name) or getattr(np, name))(*(x, y)[: len(operands)])
    ulps, scale, free = (2 if name in WITHIN_TWO else 4) + on_gpu, 0.0, False
    if name in ("gelu", "gelu_tanh", "erf") and (dtype == "float64" or (on_gpu and name == "gelu_tanh")):
        # The formula itself has double precision. The tail of `gelu_tanh` magnifies the rounding of its constants.
        ulps = ulps + 3 + np.clip(-x, 0, 40) ** 3 * (name == "gelu_tanh")
    if name == "logaddexp":
        # Small results have an absolute bound: the terms may cancel, and the exponential magnifies the gap's rounding.
        gap = magnitude(x - y)
        scale = np.minimum(magnitude(np.maximum(x, y)), 1) * ulps + gap * np.exp(-gap)
    if dtype in COMPLEX:
        ulps = 4 + 2 * on_gpu
        if name in UNSPECIFIED:
            free = ~(np.isfinite(x) & np.isfinite(y) & (abs(values) < LARGEST[dtype] / 2))
        if name in ("multiply", "square"):
            scale = abs(x) * abs(y)
        if name == "pow":
            ulps = ulps * (1 + magnitude(y * np.log(x)))
            free = free | (x == 0) | (ulps > 1e5)
        if name == "exp2":
            # The formula rounds its product with the logarithm of two.
            ulps = ulps + magnitude(x) * (np.finfo(x.dtype).eps / EPSILON[dtype])
    return Near(values, dtype if values.dtype.kind == "c" else REAL[dtype], ulps, scale, free, strict=True)


def reference(name, dtype, operands, on_gpu):
    """What `name` gives in `dtype`."""
    operands = [cast(operand, dtype) for operand in operands]
    if name == "nextafter":
        return np.where(operands[0] == operands[1], operands[1], np.nextafter(*operands))
    operands = [working(operand) for operand in operands]
    if name == "complex":
        return complex_from(*np.broadcast_arrays(*operands))
    formula = NOT_IN_NUMPY.get(name) or getattr(np, name)
    if dtype not in INEXACT or name in TESTS:
        return cast(formula(*operands), "bool" if name in TESTS else dtype)
    if name in ("maximum", "minimum", "relu") or (name == "sign" and dtype in FLOATS):
        return Equal(rounded(formula(*operands), dtype))
    if name in ("floor_divide", "trunc_divide"):
        return quotient(name, dtype, *operands)
    if name in EXACT or (dtype in FLOATS and (name in EXACT_IF_REAL or (name in ROUNDED_ON_CPU and not on_gpu))):
        return rounded(formula(*operands), dtype)
    return approximately(name, dtype, operands, on_gpu)


def number(p, dtype):
    """A plain number, usually of the kind of `dtype`."""
    kind = KIND[dtype] if p.chance(0.8) else p.rng.randrange(4)
    if kind == 1:
        low, high = RANGES.get(dtype, (-1000, 1000))
        return max(low, p.pick(0, 1, 2, 2, 3, 7, 64, -1, -2, -5, low, high))
    if kind == 2:
        return p.pick(0.0, -0.0, 0.5, 1.0, 2.0, 3.0, -1.0, -0.5, 0.1, -2.7, 1e4, np.inf, np.nan)
    return p.chance(0.5) if kind == 0 else p.pick(1j, 2 + 0j, -0.3 + 1.5j)


def second(p, x, dtypes=DTYPES):
    """A value or a number to go with `x`, its elements, and the dtype that they meet in."""
    if p.chance(0.3):
        y = number(p, x.dtype)
        dtype = with_number(x.dtype, y)
        return y, cast(np.array(y), dtype), dtype
    y = x if p.chance(0.08) else p.partner(x.shape, x.dtype, dtypes)
    return y, y.mirror, promote(x.dtype, y.dtype)


@step(8, fusing=10)
def unary(p):
    name = p.rng.choice(CHEAP_UNARY if p.chance(0.3) else list(UNARY))
    x = p.operand(TAKEN[name])
    p.compute(reference(name, UNARY[name][x.dtype], [x.mirror], p.on_gpu), getattr(sd, name), x)


def fault(name, dtype, a, b):
    """Where the second operand is one that integers cannot take, and the error."""
    if dtype in INTEGERS and a.size and b.size and (name in DIVISIONS or name == "pow"):
        bad = b < 0 if name == "pow" else b == 0
        if bad.any():
            return bad, ValueError if name == "pow" else ZeroDivisionError
    return None, None


@step(12, fusing=22)
def binary(p):
    name = p.rng.choice(CHEAP_BINARY if p.chance(0.5) else list(BINARY))
    function, x = getattr(sd, name), p.operand(TAKEN[name])
    y, b, common = second(p, x, TAKEN[name])
    a = x.mirror
    if p.chance(0.4):
        x, y, a, b = y, x, b, a
    if common not in BINARY[name]:
        return p.refuse(TypeError, function, x, y)
    dtype = BINARY[name][common]
    if 0 in a.shape + b.shape and dtype in INTEGERS and (name in DIVISIONS or name == "pow"):
        y, b = 1, np.array(1)
        if type(x) is not Value or x.dtype != dtype:
            return
    bad, error = fault(name, dtype, a, b)
    if error:
        if type(y) is not Value or p.chance(0.1):
            return p.refuse(error, function, x, y)
        y = p.given(b := np.where(bad, np.ones((), b.dtype), b))
    p.compute(reference(name, dtype, [a, b], p.on_gpu), function, x, y)


IN_PLACE = {name: getattr(operator, f"i{short}") for name, short in OPERATORS.items()}


def in_place(x, name, y):
    IN_PLACE[name](x, y)


@step(5, fusing=5)
def update(p):
    name = p.rng.choice(CHEAP_BINARY[:6] if p.chance(0.6) else list(OPERATORS))
    x = p.target([dtype for dtype in TAKEN[name] if BINARY[name][dtype] == dtype])
    if x.rank and p.chance(0.25):
        # Another view of the same memory.
        square = x.shape == x.shape[::-1]
        y = p.alias(x.mirror.T, sd.transpose, x) if square else p.alias(np.flip(x.mirror), sd.flip, x)
        b, common = y.mirror, x.dtype
    else:
        y, b, common = second(p, x)
    if BINARY[name].get(common) != x.dtype or not x.mirror.size:
        return
    _, error = fault(name, x.dtype, x.mirror, b)
    if error:
        return p.refuse(error, in_place, x, name, y)
    p.write(reference(name, x.dtype, [x.mirror, b], p.on_gpu), in_place, x, name, y)


@step(1)
def compare_with_any_integer(p):
    name, x = p.rng.choice(sorted(COMPARISONS)), p.operand(INTEGERS)
    y = p.pick(-1, 1) * 2 ** p.pick(7, 8, 15, 16, 31, 32, 63, 64) + p.rng.randint(-1, 1)
    p.compute(getattr(np, name)(x.mirror, y), getattr(sd, name), x, y)


@step(3, fusing=3)
def astype(p):
    x, dtype = p.operand(), p.rng.choice(DTYPES)
    if x.dtype in COMPLEX and dtype in INTEGERS + FLOATS:
        return p.refuse(TypeError, sd.astype, x, dtype)
    p.compute(cast(x.mirror, dtype), sd.astype, x, dtype)


@step(2, fusing=3)
def where(p):
    x = p.operand()
    condition, (y, b, dtype) = p.partner(x.shape, "bool", ["bool"]), second(p, x)
    p.compute(np.where(condition.mirror, cast(x.mirror, dtype), cast(b, dtype)), sd.where, condition, x, y)


@step(1, fusing=1)
def clip(p):
    x = p.operand(ORDERED[1:])
    bounds = [None if p.chance(0.2) else p.partner(x.shape, x.dtype, [x.dtype]) for _ in range(2)]
    values = working(x.mirror)
    for bound, limit in zip(bounds, (np.maximum, np.minimum), strict=True):
        values = values if bound is None else limit(values, working(bound.mirror))
    p.compute(Equal(rounded(values, x.dtype)), sd.clip, x, *bounds)


@step(1, fusing=1)
def create(p):
    x, style = p.operand(), p.rng.randrange(3)
    if style == 0:
        fill = draw.values(p.rng, (), x.dtype).item()
        p.compute(np.full(x.shape, fill, x.dtype), sd.full_like, x, fill)
    elif style == 1:
        (rows, columns), k = p.shape(2), p.rng.randint(-3, 3)
        p.compute(np.eye(rows, columns, k, x.dtype), sd.eye, rows, columns, k, dtype=x.dtype, device=p.device)
    else:
        start, stride, dtype = p.rng.randint(-9, 9), p.pick(1, 1, 3, -2), p.pick("int32", "int64", *FLOATS)
        ends = start, start + stride * p.shape(1)[0], stride
        p.compute(cast(np.arange(*ends), dtype), sd.arange, *ends, dtype=dtype, device=p.device)
