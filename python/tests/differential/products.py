"""Matrix products and other contractions."""

import math
from functools import partial, reduce

import numpy as np
from reference import COMPLEX, FLOATS

import strida as sd
from differential import draw
from differential.dtypes import INEXACT, LARGEST, NUMBERS, SMALLEST, cast, double, promote
from differential.expect import Near, check, magnitude, require
from differential.program import ANY_RANK, Value, step

# How far a value may lie from its code, as a share of the largest in its block.
QUANTIZED_STEPS = {"int8": 1 / 254, "int4": 1 / 14, "int4_full": 1 / 15, "int2": 1 / 2, "e4m3": 1 / 28, "e2m1": 1 / 6}


def multilinear(formula, operands, depth):
    """What `formula` gives, if each result is a sum of `depth` products of an element of each operand."""
    dtype = reduce(promote, (operand.dtype for operand in operands))
    values = [cast(operand.mirror, dtype) for operand in operands]
    if dtype not in INEXACT:
        return np.asarray(formula(*values)).astype(dtype)
    values = [double(value) for value in values]
    sizes = formula(*(magnitude(value.real) + magnitude(value.imag) for value in values))
    # Products are summed in long runs, whose roundings add up like a random walk unless the terms are all alike.
    roundings = min(depth, 16 + depth / 8) + 2 * len(operands)
    free = ~(sizes < LARGEST[dtype] / 4)
    result = formula(*values)
    if dtype in COMPLEX:
        free = free | ~np.isfinite(result)
    return Near(result, dtype, scale=sizes * roundings + depth * SMALLEST[dtype], free=free)


@step(6, fusing=3)
def matmul(p):
    x = p.operand(NUMBERS, ANY_RANK[1:])
    flipped = p.chance(0.3)
    depth = x.shape[-2 if flipped and x.rank > 1 else -1]
    most = min(4 * p.size // max(depth, 1), 4 * p.size * depth // max(x.mirror.size, 1), 600)
    side = draw.length(p.rng, max(most, 2)) * p.chance(0.98)
    batch = p.narrowed(x.shape[:-2]) if p.chance(0.6) else ()
    shape = (depth,) if p.chance(0.15) else (*batch, side, depth) if flipped else (*batch, depth, side)
    y = p.shaped(shape, p.beside(x.dtype, NUMBERS))
    operands = (y, x) if flipped else (x, y)
    p.compute(multilinear(np.matmul, operands, depth), sd.matmul, *operands)


def labelled(p, count):
    """Labels for `count` operands, and their lengths."""
    sizes = dict(zip("abcdef", p.shape(p.rng.randint(1, 6), p.size * p.pick(1, 4)), strict=False))
    return ["".join(p.rng.sample(list(sizes), p.rng.randint(0, len(sizes)))) for _ in range(count)], sizes


def factors(p, terms, sizes):
    dtype = p.pick_dtype(NUMBERS)
    # With more than one step, the order decides what an infinity meets.
    return [p.shaped(tuple(sizes[label] for label in term), dtype, tame=True) for term in terms]


@step(4)
def einsum(p):
    terms, sizes = labelled(p, p.pick(1, 2, 2, 2, 3, 4))
    if terms[0] and sizes[terms[0][0]] < 6 and p.chance(0.15):
        terms[0] += terms[0][0]
    labels = sorted(set("".join(terms)))
    kept = p.rng.sample(labels, p.rng.randint(0, len(labels)))
    if len(terms) > 1 or len(kept) < len(labels):
        spec, operands = f"{','.join(terms)}->{''.join(kept)}", factors(p, terms, sizes)
        depth = math.prod(sizes[label] for label in labels if label not in kept)
        p.compute(multilinear(partial(np.einsum, spec), operands, depth), sd.einsum, spec, *operands)


@step(2)
def dot_general(p):
    (left, right), sizes = labelled(p, 2)
    common = [label for label in left if label in right]
    p.rng.shuffle(common)
    cut = p.rng.randint(0, len(common)) if p.chance(0.6) else 0
    batch, inner = common[:cut], common[cut:]
    spec = f"{left},{right}->{''.join(batch + [label for label in left + right if label not in common])}"
    operands = factors(p, (left, right), sizes)
    expected = multilinear(partial(np.einsum, spec), operands, math.prod(sizes[label] for label in inner))
    axes = [[[term.index(label) for label in group] for term in (left, right)] for group in (inner, batch)]
    p.compute(expected, *((sd.dot_general, *operands, axes) if batch else (sd.tensordot, *operands, axes[0])))


def quantized_product(x, weights, flipped, **scheme):
    """The product with quantised weights, and the values that they stand for."""
    packed = sd.quantize(weights, **scheme)
    return packed.mT @ x.mT if flipped else x @ packed, packed.dequantize()


@step(2)
def quantized(p):
    x, flipped = p.operand(FLOATS[:3], ANY_RANK[2:], tame=True, filled=True), p.chance(0.3)
    depth, format = x.shape[-1], p.rng.choice(list(QUANTIZED_STEPS))
    most = min(4 * p.size // depth, 4 * p.size * depth // x.mirror.size)
    weights = p.new((depth, draw.length(p.rng, most + 1)), "float32", tame=True)

    def verify(got, values):
        step = QUANTIZED_STEPS[format] * abs(weights.mirror).max()
        require((abs(values - weights.mirror) <= step * 1.001).all(), "a code is not the nearest")
        check(got.mT if flipped else got, multilinear(np.matmul, (x, Value(None, values)), depth), p.on_gpu)

    block = p.pick(None, (32, 1), (1, 32), (16,), (-1, 1), (p.rng.randint(1, 9), p.rng.randint(1, 9)))
    p.compute(verify, quantized_product, x, weights, flipped, format=format, block=block)


@step(1)
def vecdot(p):
    x = p.operand(NUMBERS, ANY_RANK[1:])
    y, axis = p.shaped(x.shape, p.beside(x.dtype, NUMBERS)), -p.rng.randint(1, x.rank)
    p.compute(multilinear(partial(np.vecdot, axis=axis), (x, y), x.shape[axis]), sd.vecdot, x, y, axis=axis)
