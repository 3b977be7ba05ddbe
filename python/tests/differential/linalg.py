"""Decompositions and solves, by their residuals and the forms of their factors, and what is made of them."""

import math

import numpy as np
from reference import COMPLEX

import strida as sd
from differential import draw
from differential.dtypes import EPSILON, FLOATING, INEXACT, LARGEST, REAL, SMALLEST, cast, double, wide
from differential.expect import Near, require, roundings
from differential.program import is_tame, step
from differential.reductions import reduced

DTYPES = INEXACT[2:]
# The multiple of (n + 2) epsilons that a residual may reach.
RESIDUAL = 4
# The longest side of a square matrix, which is past the largest block and keeps LAPACK quick.
MAX_SIDE = 200


def matrices(p, square):
    """A batch of matrices: many small ones, or a few large ones."""
    for value in reversed(p.held):
        suits = value.dtype in DTYPES and value.rank > 1 and min(value.shape[-2:]) <= MAX_SIDE
        if suits and (value.shape[-1] == value.shape[-2] or not square) and p.chance(0.7) and is_tame(value.mirror):
            return value
    side = min(math.isqrt(p.size) + 1, MAX_SIDE)
    side = p.pick(side, draw.length(p.rng, side)) * p.chance(0.98)
    other = side if square else draw.length(p.rng, max(p.size // max(side, 1), 1))
    count = min(p.size // max(side * other, 1), 300) + 1
    shape = (*p.shape(p.pick(0, 0, 1, 1, 2), count), *(side, other)[:: p.pick(1, -1)])
    return p.new(shape, p.pick_dtype(DTYPES), tame=True)


def size(a):
    return np.sqrt(np.sum(abs(a) ** 2, (-2, -1)))


def adjoint(a):
    return a.conj().mT


def checker(x, dtypes, verify):
    """Checks the results' dtypes, and gives them to `verify` in double precision, after a test for residuals."""
    allowed = RESIDUAL * (max(x.shape[-2:]) + 2) * EPSILON[x.dtype]

    def small(residual, scale):
        excess = size(residual) / (allowed * scale + SMALLEST[x.dtype])
        require((excess <= 1).all(), f"a residual is {np.max(excess, initial=0)} times the tolerance")

    def check(*results):
        require([result.dtype for result in results] == dtypes, f"{[result.dtype for result in results]}")
        verify(small, *map(double, results))

    return check


def orthonormal(small, q):
    small(adjoint(q) @ q - np.eye(q.shape[-1]), 1 + math.sqrt(q.shape[-1]) / 2)


def zeros(part):
    require(not part.any(), "a factor is not triangular")


def is_regular(a, dtype):
    """Whether rounding cannot make a matrix singular."""
    if not a.size:
        return True
    values = np.linalg.svdvals(a)
    return (values[..., -1] > values[..., 0] * EPSILON[dtype] * 100 * a.shape[-1]).all()


@step(1)
def lu(p):
    x = matrices(p, square=False)
    a = double(x.mirror)

    def verify(small, permutation, lower, upper, parity):
        small(permutation @ a - lower @ upper, size(abs(lower) @ abs(upper)))
        zeros(np.triu(lower) - np.eye(*lower.shape[-2:]))
        zeros(np.tril(upper, -1))
        require((abs(lower) <= 1.5).all(), "a pivot is not the largest")
        require((np.linalg.det(permutation) == parity).all(), "the parity is wrong")

    if x.shape[-2] <= MAX_SIDE:
        p.compute(checker(x, [x.dtype] * 4, verify), sd.linalg.lu, x)


@step(1)
def qr(p):
    x = matrices(p, square=False)
    a, mode = double(x.mirror), p.pick("reduced", "complete" if x.shape[-2] <= MAX_SIDE else "reduced", "r")

    def verify(small, *factors):
        *q, r = factors
        zeros(np.tril(r, -1))
        require(r.shape[-2] == (a.shape[-2] if mode == "complete" else min(a.shape[-2:])), "R has the wrong shape")
        if q:
            small(q[0] @ r - a, size(a))
            orthonormal(small, q[0])
        elif a.shape[-1] <= MAX_SIDE:
            small(adjoint(r) @ r - adjoint(a) @ a, size(a) ** 2)

    p.compute(checker(x, [x.dtype] * (1 if mode == "r" else 2), verify), sd.linalg.qr, x, mode)


@step(1)
def svd(p):
    x = matrices(p, square=False)
    a, k, real = double(x.mirror), min(x.shape[-2:]), REAL[x.dtype]

    def verify_values(small, s):
        small((s - np.linalg.svdvals(a))[..., None], size(a))

    def verify(small, u, s, vh):
        require((np.diff(s) <= 0).all() and (s >= 0).all(), "the values do not descend to zero")
        small(u[..., :k] * s[..., None, :] @ vh[..., :k, :] - a, size(a))
        orthonormal(small, u)
        orthonormal(small, adjoint(vh))

    if p.chance(0.3):
        return p.compute(checker(x, [real], verify_values), sd.linalg.svdvals, x)
    full = max(x.shape[-2:]) <= MAX_SIDE and p.chance(0.5)
    p.compute(checker(x, [x.dtype, real, x.dtype], verify), sd.linalg.svd, x, full)


@step(1)
def eigh(p):
    x, triangle = matrices(p, square=True), p.pick("L", "U")
    a = double(x.mirror)
    half = np.tril(a, -1) if triangle == "L" else np.triu(a, 1)
    a = half + adjoint(half) + a.real * np.eye(a.shape[-1])

    def verify_values(small, values):
        small((values - np.linalg.eigvalsh(a))[..., None], size(a))

    def verify(small, values, vectors):
        require((np.diff(values) >= 0).all(), "the values do not ascend")
        small(a @ vectors - vectors * values[..., None, :], size(a))
        orthonormal(small, vectors)

    if p.chance(0.3):
        return p.compute(checker(x, [REAL[x.dtype]], verify_values), sd.linalg.eigvalsh, x, triangle)
    p.compute(checker(x, [REAL[x.dtype], x.dtype], verify), sd.linalg.eigh, x, triangle)


@step(1)
def eig(p):
    x = matrices(p, square=True)
    a = double(x.mirror)

    def verify(small, values, vectors):
        small(a @ vectors - vectors * values[..., None, :], size(a) * size(vectors))
        small(np.sum(abs(vectors) ** 2, -2, keepdims=True) - 1, size(vectors))
        small((values.sum(-1) - np.trace(a, 0, -2, -1))[..., None, None], size(a))

    p.compute(checker(x, [COMPLEX[REAL[x.dtype] == "float64"]] * 2, verify), sd.linalg.eig, x)


@step(1)
def cholesky(p):
    root, upper = matrices(p, square=True), p.chance(0.5)
    a = cast(double(root.mirror) @ adjoint(double(root.mirror)), root.dtype)
    a = a + np.eye(a.shape[-1], dtype=a.dtype) * (1 + abs(a).max(initial=0) / 64)
    a = np.tril(a, -1) + adjoint(np.tril(a, -1)) + a.real * np.eye(a.shape[-1], dtype=a.dtype)
    # The other triangle is not to be read.
    unread = np.tri(a.shape[-1], k=-1, dtype=bool)
    x = p.given(np.where(unread if upper else unread.T, np.nan, a))

    def verify(small, factor):
        lower = adjoint(factor) if upper else factor
        zeros(np.triu(lower, 1))
        small(lower @ adjoint(lower) - a, size(double(a)))

    p.compute(checker(x, [x.dtype], verify), sd.linalg.cholesky, x, upper=upper)


def right_sides(p, x, transposed=False):
    count = draw.length(p.rng, max(2 * p.size // max(math.prod(x.shape[:-1]), 1), 1))
    return p.shaped((*p.narrowed(x.shape[:-2]), *(x.shape[-2], count)[:: -1 if transposed else 1]), x.dtype, tame=True)


@step(2)
def solve(p):
    x = matrices(p, square=True)
    a = double(x.mirror)
    if not is_regular(a, x.dtype):
        return
    y = right_sides(p, x) if p.chance(0.7) else None
    b = np.eye(a.shape[-1]) if y is None else double(y.mirror)
    check = checker(x, [x.dtype], lambda small, solution: small(a @ solution - b, size(a) * size(solution)))
    p.compute(check, *((sd.linalg.inv, x) if y is None else (sd.linalg.solve, x, y)))


@step(1)
def solve_triangular(p):
    x = matrices(p, square=True)
    lower, unit, left, trans = p.chance(0.5), p.chance(0.3), p.chance(0.6), p.pick("N", "T", "C")
    # With a large diagonal and small elements beside it, solutions do not grow with the side.
    identity = np.eye(x.shape[-1])
    x = p.given(cast(double(x.mirror) / (abs(x.mirror).max(initial=1) * max(x.shape[-1], 1)) + 2 * identity, x.dtype))
    a = np.tril(double(x.mirror)) if lower else np.triu(double(x.mirror))
    a = np.where(identity, 1, a) if unit else a
    a = {"N": a, "T": a.mT, "C": adjoint(a)}[trans]
    y = right_sides(p, x, transposed=not left)

    def verify(small, solution):
        small((a @ solution if left else solution @ a) - y.mirror, size(a) * size(solution))

    options = {"lower": lower, "trans": trans, "unit_diagonal": unit, "left": left}
    p.compute(checker(x, [x.dtype], verify), sd.linalg.solve_triangular, x, y, **options)


@step(2)
def conditioned(p):
    """Functions whose error grows with the condition number."""
    name = p.pick("det", "slogdet", "pinv", "lstsq", "matrix_rank")
    x = matrices(p, square="det" in name)
    a = double(x.mirror)
    if not a.size or not is_regular(a, x.dtype):
        return
    values = np.linalg.svdvals(a)
    growth = RESIDUAL * (max(x.shape[-2:]) + 2) * values[..., 0] / values[..., -1]
    if name == "det":
        sign, logarithm = np.linalg.slogdet(a)
        expected = Near(sign * np.exp(logarithm.astype("longdouble")), x.dtype, growth + abs(logarithm))
    elif name == "slogdet":
        sign, logarithm = np.linalg.slogdet(a)
        expected = [Near(sign, x.dtype, growth), Near(logarithm, REAL[x.dtype], a.shape[-1], growth)]
    elif name == "matrix_rank":
        expected = np.full(x.shape[:-2], min(x.shape[-2:]))
    elif name == "pinv":
        expected = Near(np.linalg.pinv(a), x.dtype, scale=(growth / values[..., -1])[..., None, None])
    else:
        y = right_sides(p, x)
        if not p.fits((x.shape[-1], y.shape[-1])):
            return
        b = double(y.mirror)
        scale = growth * values[..., 0] / values[..., -1] ** 2 * size(b)
        return p.compute(Near(np.linalg.pinv(a) @ b, x.dtype, scale=scale[..., None, None]), least_squares, x, y)
    p.compute(expected, getattr(sd.linalg, name), x)


def least_squares(a, b):
    return sd.linalg.lstsq(a, b).solution


def exponential(a):
    """By Taylor's series for a sixteenth of `a`, whose norm is at most five."""
    identity = result = np.eye(a.shape[-1])
    for degree in range(16, 0, -1):
        result = identity + a @ result / (16 * degree)
    return np.linalg.matrix_power(result, 16)


@step(1)
def power(p):
    x, n = matrices(p, square=True), p.rng.randrange(5)
    a = double(x.mirror)
    if p.chance(0.5):
        scale = np.linalg.matrix_power(abs(a), n) * (a.shape[-1] + 2) * n
        return p.compute(Near(np.linalg.matrix_power(a, n), x.dtype, scale=scale), sd.linalg.matrix_power, x, n)
    if 0 < a.size * a.shape[-1] <= 100_000:
        x = p.given(cast(a * (p.pick(0.01, 1, 5) / max(size(a).max(), 1)), x.dtype))
        wanted = exponential(wide(x.mirror))
        scale = RESIDUAL * (a.shape[-1] + 20) * size(wanted)[..., None, None]
        p.compute(Near(wanted, x.dtype, scale=scale), sd.linalg.expm, x)


@step(1)
def matrix_norm(p):
    x, order = matrices(p, square=False), p.pick("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    if (a := double(x.mirror)).size:
        spread = size(a) * RESIDUAL * (max(a.shape[-2:]) + 2) * (order in ("nuc", 2, -2))
        expected = Near(np.linalg.matrix_norm(a, ord=order), REAL[x.dtype], 2 * roundings(a.size) + 2, spread)
        p.compute(expected, sd.linalg.matrix_norm, x, ord=order)


@step(2)
def vector_norm(p):
    x, order = p.operand(filled=True), p.pick(2, 2, 2, 1, 3, 0, np.inf, -np.inf)
    (options, count), dtype = reduced(p, x), FLOATING[x.dtype]
    values = wide(cast(x.mirror, dtype))
    sizes = np.abs(values)
    if order in (np.inf, -np.inf):
        wanted = (np.max if order > 0 else np.min)(sizes, **options)
    else:
        wanted = (
            np.sum(sizes**order, **options) ** (1 / np.longdouble(order)) if order else np.sum(sizes != 0, **options)
        )
    free = np.any(np.isnan(values) & np.isinf(values), **options) | (wanted > LARGEST[dtype] / 2)
    expected = Near(wanted, REAL[dtype], roundings(count) + 6, free=free)
    p.compute(expected, sd.linalg.vector_norm, x, ord=order, **options)
