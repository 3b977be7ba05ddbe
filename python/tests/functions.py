"""The elementwise functions, the dtypes that each takes, and formulas for those that NumPy lacks."""

import math

import numpy as np
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS
from scipy import special

# The dtype that each operand dtype is computed in. One that is missing is refused.
ANY = {name: name for name in DTYPES}
NUMBER = {name: name for name in DTYPES[1:]}
ORDERED = {name: name for name in DTYPES if name not in COMPLEX}
REAL = {name: name for name in INTEGERS + FLOATS}
INEXACT = {name: name if name in FLOATS + COMPLEX else "float64" for name in DTYPES}
FLOAT = {name: INEXACT[name] for name in ORDERED}
INTEGER = {name: name for name in INTEGERS}
BITS = {"bool": "bool", **INTEGER}
TRUTH = dict.fromkeys(DTYPES, "bool")


def gated(x, gate):
    """The product, which tends to zero at minus infinity."""
    return np.where(x == -np.inf, -0.0, x * gate)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normal_share(x):
    """The share of a standard normal distribution that lies below `x`, with its digits far into the tail."""
    tail = special.erfcx(abs(x).astype("float64") / math.sqrt(2)) * np.exp(-x * x / 2) / 2
    return np.where(x < 0, tail, 1 - tail)


def trunc_divide(x, y):
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


NOT_IN_NUMPY = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": lambda x: special.erf(x.astype("float64")),
    "sigmoid": sigmoid,
    "silu": lambda x: gated(x, sigmoid(x)),
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: gated(x, normal_share(x)),
    "gelu_tanh": lambda x: gated(x, sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "trunc_divide": trunc_divide,
    "complex": lambda x, y: x + 1j * y,
}


def table(*rows):
    return {name: domain for domain, names in rows for name in names.split()}


UNARY = table(
    (ANY, "abs isnan isinf isfinite conj real imag"),
    (NUMBER, "negative positive sign square round"),
    (REAL, "relu floor ceil trunc signbit"),
    (INEXACT, "reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p angle"),
    (INEXACT, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    (FLOAT, "erf sigmoid silu gelu gelu_tanh"),
    (BITS, "bitwise_invert"),
    (TRUTH, "logical_not"),
)
BINARY = table(
    (ANY, "add multiply equal not_equal"),
    (NUMBER, "subtract pow"),
    (ORDERED, "maximum minimum less less_equal greater greater_equal"),
    (REAL, "floor_divide remainder trunc_divide fmod"),
    (INEXACT, "divide"),
    (FLOAT, "atan2 hypot copysign nextafter logaddexp complex"),
    (INTEGER, "bitwise_left_shift bitwise_right_shift"),
    (BITS, "bitwise_and bitwise_or bitwise_xor"),
    (TRUTH, "logical_and logical_or logical_xor"),
)
