"""Sorting, searching and counting."""

import numpy as np
from reference import FLOATS, INTEGERS

import strida as sd
from differential import draw
from differential.dtypes import FLOATING, ORDERED, TOTAL, cast, double, promote, wide, working
from differential.expect import Equal, Near, rounded, summed
from differential.program import ANY_RANK, step
from differential.reductions import reduced


def ranking(values, axis, descending):
    """The stable order."""
    values = working(values)
    if not descending:
        return np.argsort(values, axis, kind="stable")
    return values.shape[axis] - 1 - np.flip(np.argsort(np.flip(values, axis), axis, kind="stable"), axis)


@step(4)
def sort(p):
    style = p.rng.randrange(5)
    x = p.target(ranks=ANY_RANK[1:]) if style == 0 else p.operand(ranks=ANY_RANK[1:])
    options = {"axis": draw.axis(p.rng, x.rank), "descending": p.chance(0.4)}
    order = ranking(x.mirror, **options)
    values = np.take_along_axis(x.mirror, order, options["axis"])
    if style == 0:
        p.write(values, sd.Array.sort, x, **options)
    elif style < 3:
        p.compute(order, sd.argsort, x, **options)
    else:
        p.compute(values if style == 3 else Equal(values), sd.sort, x, **options, stable=style == 3)


@step(2)
def top_k(p):
    x, largest = p.operand(ORDERED, ANY_RANK[1:], filled=True), p.chance(0.5)
    axis = draw.axis(p.rng, x.rank)
    k = draw.length(p.rng, x.shape[axis]) - p.chance(0.1)
    order = np.take(ranking(x.mirror, axis, largest), range(k), axis)
    expected = [np.take_along_axis(x.mirror, order, axis), order]
    p.compute(expected, sd.top_k, x, k, axis=axis, mode="largest" if largest else "smallest")


@step(2)
def search(p):
    x = p.operand(ORDERED)
    others = p.new(p.shape(1, draw.length(p.rng, p.size)), p.beside(x.dtype, ORDERED))
    dtype = promote(x.dtype, others.dtype)
    a, b = (working(cast(value.mirror, dtype)) for value in (x, others))
    if p.chance(0.4):
        return p.compute(np.isin(a, b), sd.isin, x, others)
    side, order = p.pick("left", "right"), ranking(others.mirror, 0, False)
    arguments = (others, x, side, p.given(order)) if p.chance(0.3) else (p.given(others.mirror[order]), x, side)
    p.compute(np.searchsorted(b[order], a, side), sd.searchsorted, *arguments)


@step(2)
def unique(p):
    x, p.compiles = p.operand(ORDERED), False
    _, first, inverse, counts = np.unique(working(x.mirror), True, True, True, equal_nan=False)
    values = x.mirror.ravel()[first]
    match p.rng.randrange(3):
        case 0:
            p.compute([values, first, inverse.reshape(x.shape), counts], sd.unique_all, x)
        case 1:
            p.compute([values, counts], sd.unique_counts, x)
        case _:
            p.compute(values, sd.unique_values, x)


@step(1)
def unique_slices(p):
    x, p.compiles = p.operand(INTEGERS, ANY_RANK[1:], filled=True), False
    axis = draw.axis(p.rng, x.rank)
    if x.mirror.size <= 16 * x.shape[axis]:
        p.compute(list(np.unique(x.mirror, True, True, True, axis)), sd.unique, x, True, True, True, axis)


@step(1)
def bincount(p):
    shape, least, p.compiles = p.shape(1), p.pick(0, 0, 9), False
    bins = draw.integers(p.rng, shape, 0, draw.length(p.rng, 2 * p.size))
    x = p.given(np.abs(bins.astype(p.rng.choice(INTEGERS)) // 2))
    bins = x.mirror.astype("int64")
    if p.chance(0.5):
        return p.compute(np.bincount(bins, minlength=least), sd.bincount, x, minlength=least)
    weights = p.shaped(shape, p.pick_dtype(ORDERED), tame=True)
    sums, sizes = (np.bincount(bins, w, least) for w in (double(weights.mirror), abs(double(weights.mirror))))
    p.compute(summed(sums, sizes, "float64", bins.size, extra=bins.size), sd.bincount, x, weights, least)


@step(1)
def histogram(p):
    x, p.compiles = p.operand(FLOATS[2:] + INTEGERS, tame=True), False
    edges = p.given(np.sort(draw.values(p.rng, (p.rng.randint(2, 40),), x.dtype, p.pick(draw.PLAIN, draw.WHOLE))))
    weights = p.shaped(x.shape, p.rng.choice(INTEGERS)) if p.chance(0.4) else None
    counts, _ = np.histogram(x.mirror, edges.mirror, weights=weights and cast(weights.mirror, TOTAL[weights.dtype]))
    p.compute([counts, edges.mirror], sd.histogram, x, edges, weights=weights)


@step(2)
def quantile(p):
    method = p.pick("linear", "linear", "midpoint", "lower", "higher", "nearest")
    blends = method in ("linear", "midpoint")
    x = p.operand(ORDERED[1:], tame=blends, filled=True)
    # These fractions are exact, so no rounding decides between two neighbours.
    q, (options, _) = p.pick(0.5, 0.5, 0.0, 1.0, 0.25, [0.875, 0.125, 0.5]), reduced(p, x)
    if blends:
        values = wide(x.mirror)
        expected = np.quantile(values, q, method=method, **options)
        expected = Near(expected, FLOATING[x.dtype], scale=2 * abs(values).max(**options))
    else:
        expected = Equal(rounded(np.quantile(working(x.mirror), q, method=method, **options), x.dtype))
    if blends and q == 0.5:
        return p.compute(expected, sd.median, x, **options)
    p.compute(expected, sd.quantile, x, q, method=method, **options)
