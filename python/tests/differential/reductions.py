"""Reductions and scans."""

import math
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from reference import COMPLEX, DTYPES, FLOATS

import strida as sd
from differential import draw
from differential.dtypes import (
    EPSILON,
    FLOATING,
    INEXACT,
    KIND,
    LARGEST,
    NUMBERS,
    ORDERED,
    RANGES,
    REAL,
    SMALLEST,
    TOTAL,
    cast,
    wide,
    working,
)
from differential.expect import Equal, Near, magnitude, rounded, roundings, summed
from differential.program import ANY_RANK, step


def reduced(p, x):
    """Options for reducing `x`, and how many elements go into each result."""
    axes = draw.axes(p.rng, x.rank)
    count = math.prod(x.shape if axes is None else [x.shape[axis] for axis in normalize_axis_tuple(axes, x.rank)])
    return {"axis": axes, "keepdims": p.chance(0.4)}, count


def total(add, values, dtype, count):
    """What `add`, a sum or a running sum, gives in `dtype`."""
    if dtype not in INEXACT:
        return add(values, dtype=dtype)
    values = wide(values)
    return summed(add(values), add(magnitude(values.real) + magnitude(values.imag)), dtype, count)


def product(multiply, add, values, dtype, count):
    """What `multiply` gives in `dtype`, where no order of the factors leaves its range. `add` sums the same ones."""
    if dtype not in INEXACT:
        return multiply(values, dtype=dtype)
    values = wide(values)
    sizes = magnitude(values)
    logs = np.log(np.where(sizes > 0, sizes, 1).astype("float64"))
    free = (add(np.maximum(logs, 0)) > math.log(LARGEST[dtype]) - 1) | (
        add(np.minimum(logs, 0)) < math.log(SMALLEST[dtype]) + 1
    )
    if dtype in COMPLEX:
        free = free | (add(~np.isfinite(values)) > 0)
    return Near(multiply(values), dtype, ulps=count * (1.5 if dtype in COMPLEX else 0.5) + 0.5, free=free)


def accumulated(p, x):
    """The elements of `x` as a sum or a product takes them, their dtype, and the option that asks for it."""
    asked = p.rng.choice([dtype for dtype in NUMBERS if KIND[dtype] >= KIND[x.dtype]]) if p.chance(0.15) else None
    dtype = asked or TOTAL[x.dtype]
    return cast(x.mirror, dtype), dtype, {"dtype": asked}


@step(4, fusing=4)
def sum_or_product(p):
    x = p.operand()
    (options, count), (values, dtype, asked) = reduced(p, x), accumulated(p, x)
    add = partial(np.sum, **options)
    if p.chance(0.75):
        return p.compute(total(add, values, dtype, count), sd.sum, x, **options, **asked)
    p.compute(product(partial(np.prod, **options), add, values, dtype, count), sd.prod, x, **options, **asked)


def mean_and_variance(values, dtype, count, options, correction=0):
    """Those of `values`, which are wide."""
    sizes = np.sum(magnitude(values.real) + magnitude(values.imag), **options)
    centre = np.sum(values, axis=options["axis"], keepdims=True) / count
    drift = sizes / np.maximum(count, 1) * (roundings(np.max(count, initial=0)) + 1)
    mean = Near(centre.reshape(sizes.shape), dtype, 1, drift, sizes > LARGEST[dtype] / 2)
    squares = np.sum(np.abs(values - centre) ** 2, **options)
    variance = squares / (count - correction) if count > correction else squares * np.nan
    # The second pass centres on a mean that may be out by `drift`.
    scale = 2 * drift**2 * EPSILON[dtype] * count / max(count - correction, 1) + SMALLEST[dtype]
    free = mean.free | (squares + count * scale * EPSILON[dtype] > LARGEST[dtype] / 2)
    return mean, Near(variance, REAL[dtype], roundings(count) + 4, scale, free)


@step(3, fusing=2)
def moment(p):
    x = p.operand()
    (options, count), dtype, correction = reduced(p, x), FLOATING[x.dtype], p.pick(0, 0, 1)
    mean, variance = mean_and_variance(wide(cast(x.mirror, dtype)), dtype, count, options, correction)
    if p.chance(0.4):
        return p.compute(mean, sd.mean, x, **options)
    if p.chance(0.5):
        return p.compute(variance, sd.var, x, **options, correction=correction)
    root = np.sqrt(variance.values)
    scale = variance.scale / np.maximum(root, np.sqrt(variance.scale * EPSILON[dtype]))
    if p.on_gpu:
        scale = scale + math.sqrt(SMALLEST[dtype]) / EPSILON[dtype]
    p.compute(variance._replace(values=root, scale=scale), sd.std, x, **options, correction=correction)


@step(4, fusing=3)
def extreme(p):
    name, x = p.pick("min", "max", "argmin", "argmax"), p.operand(ORDERED)
    options, count = reduced(p, x)
    if name.startswith("arg") and type(options["axis"]) is tuple:
        options["axis"], count = None, x.mirror.size
    if count == 0:
        return p.refuse(ValueError, getattr(sd, name), x, **options) if x.rank == 1 else None
    values = getattr(np, name)(working(x.mirror), **options)
    p.compute(values if name.startswith("arg") else Equal(rounded(values, x.dtype)), getattr(sd, name), x, **options)


@step(1, fusing=1)
def truth(p):
    name, x = p.pick("any", "all", "count_nonzero"), p.operand(DTYPES)
    options, _ = reduced(p, x)
    p.compute(getattr(np, name)(working(x.mirror) != 0, **options), getattr(sd, name), x, **options)


def running(ufunc, axis, reverse, initial, values, dtype=None):
    """A scan, which starts with `initial` unless that is `None`."""
    values = np.flip(values, axis) if reverse else values
    values = ufunc.accumulate(values, axis, dtype)
    if initial is not None:
        shape = list(values.shape)
        shape[axis] = 1
        values = np.concatenate([np.full(shape, initial, values.dtype), values], axis)
    return np.flip(values, axis) if reverse else values


@step(5, fusing=1)
def scan(p):
    name = p.pick("sum", "sum", "prod", "min", "max")
    x = p.operand(ORDERED if name in ("min", "max") else DTYPES, ANY_RANK[1:])
    axis, reverse, starts = draw.axis(p.rng, x.rank), p.chance(0.3), p.chance(0.2)
    options = {"axis": axis, "reverse": reverse, "include_initial": starts}

    def by(ufunc, initial):
        return partial(running, ufunc, axis, reverse, initial if starts else None)

    if name in ("min", "max"):
        low, high = RANGES.get(x.dtype, (False, True) if x.dtype == "bool" else (-np.inf, np.inf))
        scanned = by(np.minimum, high) if name == "min" else by(np.maximum, low)
        expected = Equal(rounded(scanned(working(x.mirror)), x.dtype))
    else:
        values, dtype, asked = accumulated(p, x)
        options |= asked
        if name == "sum":
            expected = total(by(np.add, 0), values, dtype, x.shape[axis])
        elif dtype in FLOATS and not p.on_gpu:
            expected = rounded(by(np.multiply, 1)(working(values)), dtype)
        else:
            expected = product(by(np.multiply, 1), by(np.add, 0), values, dtype, x.shape[axis])
    p.compute(expected, getattr(sd, f"cumulative_{name}"), x, **options)
