"""Views, copies, joins and padding."""

import math
import operator

import numpy as np

import strida as sd
from differential import draw
from differential.dtypes import NUMBERS, cast, promote, working
from differential.expect import rounded
from differential.program import ANY_RANK, step


def basic_key(p, shape):
    """Integers, slices, new axes and an ellipsis."""
    key = [
        p.rng.randrange(-size, size) if size and p.chance(0.2) else draw.span(p.rng, size if p.chance(0.4) else 0)
        for size in shape
    ]
    key = [slice(None) if p.chance(0.4) else item for item in key]
    start = p.rng.randint(0, len(key))
    key[start : p.rng.randint(start, len(key))] = [...]
    if len(shape) < 6 and p.chance(0.15):
        key.insert(p.rng.randint(0, len(key)), None)
    return tuple(key)


@step(4, fusing=3)
def sliced(p):
    x = p.operand()
    key = basic_key(p, x.shape)
    p.alias(x.mirror[key], operator.getitem, x, key)


@step(4, fusing=4)
def rearranged(p):
    x = p.operand(ranks=ANY_RANK[1:])
    a, order = x.mirror, tuple(p.rng.sample(range(x.rank), x.rank))
    match p.rng.randrange(7):
        case 0 | 1 | 2:
            p.alias(a.transpose(order), sd.permute_dims, x, order)
        case 3 | 4:
            p.alias(np.flip(a, order[:2]), sd.flip, x, order[:2])
        case 5:
            p.alias(np.moveaxis(a, order[0], -1), sd.moveaxis, x, order[0], -1)
        case _ if 1 in x.shape:
            p.alias(a.squeeze(), sd.squeeze, x)
        case _:
            p.alias(np.expand_dims(a, order[0]), sd.expand_dims, x, order[0])


@step(3, fusing=2)
def reshaped(p):
    x = p.operand()
    shape = list(x.shape)
    at = p.rng.randrange(x.rank or 1)
    match p.rng.randrange(3):
        case 0:
            p.rng.shuffle(shape)
        case 1:
            shape[at : at + 2] = [math.prod(shape[at : at + 2])]
        case _ if shape and x.rank < 6:
            factor = math.gcd(shape[at], p.pick(2, 3, 4, 30))
            shape[at : at + 1] = [factor, shape[at] // factor][:: p.pick(1, -1)]
    p.alias(x.mirror.reshape(shape), sd.reshape, x, tuple(shape))


@step(1, fusing=1)
def broadcast(p):
    x = p.operand()
    shape = (p.rng.randint(1, 3),) * p.chance(0.6) + tuple(p.pick(2, 5) if size == 1 else size for size in x.shape)
    if p.fits(shape):
        p.alias(np.broadcast_to(x.mirror, shape), sd.broadcast_to, x, shape)


@step(1)
def diagonal(p):
    x = p.operand(ranks=ANY_RANK[2:])
    arguments = p.rng.randint(-2, 2), *p.rng.sample(range(x.rank), 2)
    mirror = x.mirror.diagonal(*arguments)
    mirror.flags.writeable = x.mirror.flags.writeable
    p.alias(mirror, sd.diagonal, x, *arguments)


@step(1)
def strided(p):
    """Windows that may overlap, over memory that is packed."""
    x = p.given(draw.values(p.rng, (p.size,), p.pick_dtype()))
    x = p.compute(x.mirror, sd.copy, x)
    shape = p.shape(p.rng.randint(1, 3), p.size // 3)
    strides = [p.rng.randint(-3, 3) for _ in shape]
    reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
    offset = p.rng.randrange(2) - sum(min(reach, 0) for reach in reaches)
    if offset + sum(max(reach, 0) for reach in reaches) < p.size:
        in_bytes = [stride * x.mirror.itemsize for stride in strides]
        mirror = np.ndarray(shape, x.dtype, x.mirror.view("uint8"), offset * x.mirror.itemsize, in_bytes)
        mirror.flags.writeable = False
        p.alias(mirror, sd.as_strided, x, shape, strides, offset)


@step(1)
def split(p):
    x = p.operand(ranks=ANY_RANK[1:])
    axis = draw.axis(p.rng, x.rank)
    cuts = sorted(p.rng.randint(0, x.shape[axis]) for _ in range(p.rng.randint(1, 2)))
    p.alias(np.split(x.mirror, cuts, axis), sd.split, x, cuts, axis)


@step(1, fusing=1)
def copied(p):
    x = p.operand()
    p.compute(x.mirror, p.pick(sd.copy, sd.array), x)


@step(1, fusing=1)
def evaluated(p):
    x = p.operand()
    p.alias(x.mirror, sd.eval, x)


@step(3, fusing=1)
def joined(p):
    stacks = p.chance(0.4)
    x = p.operand(ranks=ANY_RANK[:6] if stacks else ANY_RANK[1:])
    axis, parts, dtype = p.rng.randrange(x.rank + stacks), [x], x.dtype
    for _ in range(p.pick(0, 1, 1, 2, 3)):
        shape = list(x.shape)
        if not stacks and p.chance(0.6):
            shape[axis] = p.rng.randint(0, shape[axis] + 1)
        # Promotion is not associative across kinds, so only one part differs.
        parts.append(p.shaped(tuple(shape), p.beside(dtype) if len(parts) == 1 else dtype))
        dtype = promote(dtype, parts[-1].dtype)
    p.rng.shuffle(parts)
    expected = (np.stack if stacks else np.concatenate)([cast(part.mirror, dtype) for part in parts], axis)
    p.compute(expected, sd.stack if stacks else sd.concat, parts, axis=axis)


@step(2)
def padded(p):
    x = p.operand()
    amounts = [(0, 0, 0) if p.chance(0.4) else (*p.rng.choices(range(-2, 5), k=2), p.pick(0, 0, 1, 2)) for _ in x.shape]
    whole, inside, kept = [], [], []
    for size, (low, high, interior) in zip(x.shape, amounts, strict=True):
        spread = size + max(size - 1, 0) * interior
        if low + spread + high < 0:
            return
        whole.append(max(low, 0) + spread + max(high, 0))
        inside.append(slice(max(low, 0), max(low, 0) + spread, interior + 1))
        kept.append(slice(max(-low, 0), max(-low, 0) + low + spread + high))
    if p.fits(whole):
        fill = p.shaped((), x.dtype)
        expected = np.full(whole, fill.mirror)
        expected[tuple(inside)] = x.mirror
        p.compute(expected[tuple(kept)], sd.pad, x, amounts, fill if p.chance(0.5) else fill.mirror.item())


@step(3)
def repeated(p):
    x = p.operand(ranks=ANY_RANK[1:])
    a, axis = x.mirror, p.pick(None, *[draw.axis(p.rng, x.rank)] * 3)
    match p.rng.randrange(4):
        case 0:
            counts = tuple(p.pick(1, 1, 2, 3, 0) for _ in range(p.rng.randint(1, 2)))
            p.compute(np.tile(a, counts), sd.tile, x, counts)
        case 1:
            count = p.rng.randrange(5)
            p.compute(np.repeat(a, count, axis), sd.repeat, x, count, axis)
        case 2:
            counts = p.given(draw.integers(p.rng, (a.size if axis is None else x.shape[axis],), 0, 4))
            p.compiles = False
            p.compute(np.repeat(a, counts.mirror, axis), sd.repeat, x, counts, axis)
        case _:
            shift = p.rng.randint(-p.size, p.size)
            if axis is not None and p.chance(0.4):
                shift, axis = (shift, 1), (axis, draw.axis(p.rng, x.rank))
            p.compute(np.roll(a, shift, axis), sd.roll, x, shift, axis)


@step(1)
def triangle(p):
    name, x = p.pick("tril", "triu"), p.operand(ranks=ANY_RANK[2:])
    k = p.rng.randint(-x.shape[-2] - 1, x.shape[-1] + 1)
    p.compute(getattr(np, name)(x.mirror, k), getattr(sd, name), x, k)


@step(1)
def embedded(p):
    x = p.new(p.shape(p.rng.randint(1, 3), math.isqrt(p.size) + 1), p.pick_dtype())
    own, new = p.rng.randrange(x.rank), p.rng.randint(0, x.rank)
    lines = np.moveaxis(x.mirror, own, -1)
    squares = np.where(np.eye(x.shape[own], dtype=bool), lines[..., None], np.zeros((), x.dtype))
    p.compute(np.moveaxis(np.moveaxis(squares, -2, own), -1, new), sd.embed_diagonal, x, own, new)


@step(1)
def difference(p):
    x = p.operand(NUMBERS, ANY_RANK[1:])
    expected, count, axis = x.mirror, p.pick(1, 1, 2), draw.axis(p.rng, x.rank)
    for _ in range(count):
        expected = rounded(np.diff(working(expected), 1, axis), x.dtype)
    p.compute(expected, sd.diff, x, count, axis)
