"""NumPy's everyday functions, which Strida composes of other operations."""

import math
import warnings
from functools import partial

import numpy as np
from reference import FLOATS

import strida as sd
from differential import draw
from differential.dtypes import FLOATING, INEXACT, NUMBERS, ORDERED, TOTAL, cast, wide, working
from differential.expect import Equal, Near, magnitude, rounded, roundings
from differential.products import multilinear
from differential.program import ANY_RANK, step
from differential.reductions import product, reduced, running, total


def with_gaps(p):
    """Moderate floats, with NaN among them."""
    x = p.operand(FLOATS, ANY_RANK[1:], tame=True, filled=True)
    gaps = draw.values(p.rng, x.shape, "float32") < p.pick(-3.9, -2, 3)
    return p.given(np.where(gaps, np.array(np.nan, x.dtype), x.mirror))


@step(2)
def fold_without_nan(p):
    name, x = p.pick("sum", "prod", "mean", "var", "std", "min", "max", "median"), with_gaps(p)
    (options, count), values = reduced(p, x), wide(x.mirror)
    add, largest = partial(np.sum, **options), np.max(magnitude(values), **options)
    with warnings.catch_warnings(action="ignore"):
        wanted = getattr(np, f"nan{name}")(values, **options)
    if name == "sum":
        expected = total(add, np.nan_to_num(working(x.mirror)), x.dtype, count)
    elif name == "prod":
        expected = product(partial(np.prod, **options), add, np.nan_to_num(working(x.mirror), nan=1), x.dtype, count)
    elif name in ("min", "max"):
        expected = Equal(cast(wanted, x.dtype))
    else:
        expected = Near(wanted, x.dtype, 3, (largest**2 if name == "var" else largest) * (roundings(count) + 3))
    p.compute(expected, getattr(sd, f"nan{name}"), x, **options)


@step(1)
def position_without_nan(p):
    name, x = p.pick("nanargmin", "nanargmax", "nancumsum"), with_gaps(p)
    values, axis = working(x.mirror), draw.axis(p.rng, x.rank)
    if name == "nancumsum":
        add = partial(running, np.add, axis, False, None)
        p.compute(total(add, np.nan_to_num(values), x.dtype, x.shape[axis]), sd.nancumsum, x, axis)
    elif np.isnan(values).all(axis).any():
        p.refuse(ValueError, getattr(sd, name), x, axis)
    else:
        p.compute(getattr(np, name)(values, axis), getattr(sd, name), x, axis)


@step(1)
def pairwise_without_nan(p):
    x = p.operand(FLOATS[2:])
    if p.chance(0.3):
        return p.compute(np.nan_to_num(x.mirror), sd.nan_to_num, x)
    name, y = p.pick("fmin", "fmax"), p.partner(x.shape, x.dtype, FLOATS[2:])
    p.compute(Equal(getattr(np, name)(x.mirror, y.mirror)), getattr(sd, name), x, y)


@step(1)
def statistic(p):
    x = p.operand(ORDERED[1:], ANY_RANK[1:], tame=True, filled=True)
    (options, count), dtype = reduced(p, x), FLOATING[x.dtype]
    values = wide(x.mirror)
    if x.rank == 2 and x.shape[1] > 1 and p.fits((len(values),) * 2):
        centred = values - values.mean(1, keepdims=True)
        sizes = (abs(centred) + abs(values).mean(1, keepdims=True) / 64) / math.sqrt(x.shape[1] - 1)
        scale = (sizes @ sizes.T).squeeze() * (20 + x.shape[1] / 8)
        p.compute(Near((centred @ centred.T).squeeze() / (x.shape[1] - 1), dtype, 3, scale), sd.cov, x)
    elif p.chance(0.5):
        p.compute(Equal(rounded(np.ptp(working(x.mirror), **options), x.dtype)), sd.ptp, x, **options)
    else:
        weights = p.given(draw.integers(p.rng, x.shape, 1, 9).astype(x.dtype))
        wanted, scale = (np.sum(v * wide(weights.mirror), **options) for v in (values, abs(values)))
        mass = np.sum(wide(weights.mirror), **options)
        expected = Near(wanted / mass, dtype, 3, scale / mass * (roundings(count) + 1))
        p.compute(expected, sd.average, x, weights=weights, **options)


@step(2)
def plain_product(p):
    name, dtype = p.pick("dot", "inner", "vdot", "outer", "kron"), p.pick_dtype(NUMBERS)
    size = math.isqrt(p.size) + 1
    left, right = (list(p.shape(p.rng.randint(1, 3), size)) for _ in range(2))
    if name == "vdot":
        right = left
    elif name in ("dot", "inner"):
        right[-2 if name == "dot" and len(right) > 1 else -1] = left[-1]
    operands = [p.shaped(tuple(shape), dtype) for shape in (left, right)]
    depth = math.prod(left) if name == "vdot" else left[-1] if name in ("dot", "inner") else 1
    p.compute(multilinear(getattr(np, name), operands, depth), getattr(sd, name), *operands)


@step(1)
def trace(p):
    x = p.operand(ranks=ANY_RANK[2:])
    arguments, dtype = (p.rng.randint(-2, 2), *p.rng.sample(range(x.rank), 2)), TOTAL[x.dtype]
    lines = cast(x.mirror, dtype).diagonal(*arguments)
    p.compute(total(partial(np.sum, axis=-1), lines, dtype, lines.shape[-1]), sd.trace, x, *arguments)


@step(1)
def angles(p):
    name, x = p.pick("deg2rad", "rad2deg"), p.operand(ORDERED)
    dtype = FLOATING[x.dtype]
    p.compute(Near(getattr(np, name)(wide(cast(x.mirror, dtype))), dtype, 1), getattr(sd, name), x)


@step(1)
def grid(p):
    if p.chance(0.5):
        dtype = p.pick_dtype()
        lines = [p.shaped((size,), dtype) for size in p.shape(p.rng.randint(1, 3))]
        order = p.pick("xy", "ij")
        expected = list(np.meshgrid(*(line.mirror for line in lines), indexing=order))
        return p.compute(expected, sd.meshgrid, *lines, indexing=order)
    arguments = p.rng.uniform(-9, 9), p.rng.uniform(-9, 9), *p.shape(1)
    dtype, endpoint = p.pick_dtype(INEXACT), p.chance(0.5)
    expected = Near(np.linspace(*arguments, endpoint), dtype, scale=36 * (dtype in ("float64", "complex128")) + 1e-7)
    p.compute(expected, sd.linspace, *arguments, dtype=dtype, endpoint=endpoint, device=p.device)
