"""Gathers, scatters and assignments."""

import math
import operator

import numpy as np
from reference import COMPLEX, DTYPES, INTEGERS

import strida as sd
from differential import draw
from differential.dtypes import INEXACT, KIND, LARGEST, RANGES, cast, wide, working
from differential.expect import Equal, Near, magnitude, rounded
from differential.movement import basic_key
from differential.program import ANY_RANK, step

COMBINE = {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}


def indices(p, shape, low, high):
    """A source of integers from `low` up to `high`, in any dtype that holds them."""
    dtype = p.rng.choice(INTEGERS) if p.chance(0.4) else "int64"
    low = max(low, RANGES[dtype][0], 0 if p.chance(0.5) else low)
    return p.given(draw.integers(p.rng, shape, low, min(high, RANGES[dtype][1] + 1)).astype(dtype))


def places(p, shape, size):
    """Indices into an axis of `size`."""
    return indices(p, shape, -size, size)


def few(p, run):
    """A shape for indices that each move `run` elements."""
    return p.shape(p.pick(0, 1, 1, 1, 2), draw.length(p.rng, max(2 * p.size // max(run, 1), 2)))


def mirrored(key):
    return tuple(getattr(item, "mirror", item) for item in key)


def advanced_key(p, x):
    """A key with arrays of indices or a mask, and perhaps slices, integers and new axes among them."""
    key = [draw.span(p.rng, size) if p.chance(0.3) else slice(None) for size in x.shape]
    if p.chance(0.3):
        start = p.rng.randrange(x.rank)
        stop = p.rng.randint(start + 1, x.rank)
        key[start:stop] = [p.shaped(x.shape[start:stop], "bool")]
        p.compiles = False
    else:
        axes = p.rng.sample(range(x.rank), min(x.rank, p.pick(1, 1, 2, 3)))
        shape = few(p, x.mirror.size // math.prod(x.shape[axis] for axis in axes))
        for axis in axes:
            size = x.shape[axis]
            is_number = axis != axes[0] and p.chance(0.2)
            key[axis] = p.rng.randrange(-size, size) if is_number else places(p, p.narrowed(shape), size)
    if p.chance(0.1):
        key.insert(p.rng.randint(0, len(key)), None)
    return tuple(key)


@step(4, fusing=1)
def picked(p):
    x = p.operand(ranks=ANY_RANK[1:7], filled=True)
    key = advanced_key(p, x)
    p.compute(np.array(x.mirror[mirrored(key)]), operator.getitem, x, key)


def assigned(p, x, shape):
    """A value that can be assigned to a part of `x` with this shape."""
    return p.partner(shape, x.dtype, [dtype for dtype in DTYPES if KIND[dtype] <= KIND[x.dtype]])


@step(4, fusing=4)
def assign(p):
    x = p.target()
    key = basic_key(p, x.shape)
    expected = x.mirror.copy()
    if x.rank and x.shape[0] > 1 and p.chance(0.25):
        # The same memory, one place on.
        key, other = (slice(1, None), slice(None, -1))[:: p.pick(1, -1)]
        value = p.alias(x.mirror[other], operator.getitem, x, other)
    else:
        value = assigned(p, x, expected[key].shape)
    expected[key] = cast(value.mirror, x.dtype)
    is_plain = not value.rank and value.dtype == x.dtype and p.chance(0.5)
    p.write(expected, operator.setitem, x, key, value.mirror.item() if is_plain else value)


@step(2)
def element(p):
    x = p.target(ranks=ANY_RANK[1:])
    if not x.mirror.size:
        return
    key = tuple(p.rng.randrange(-size, size) for size in x.shape)
    if p.chance(0.5):
        return p.compute(x.mirror[key], operator.getitem, x, key[0] if x.rank == 1 else key)
    expected, value = x.mirror.copy(), draw.values(p.rng, (), x.dtype, p.flavour, not p.on_gpu)
    expected[key] = value
    p.write(expected, operator.setitem, x, key[0] if x.rank == 1 else key, value.item())


def fill_through_numpy(x, value):
    np.asarray(x)[...] = value


@step(1, fusing=1)
def exported(p):
    """A write that Strida does not see."""
    if not p.on_gpu:
        x, p.compiles = p.target(), False
        value = draw.values(p.rng, (), x.dtype)
        p.write(np.full(x.shape, value), fill_through_numpy, x, value.item())


def scattered(p, x, positions, updates, combine="set"):
    """`x` after `updates` at `positions`, which count its elements in row-major order, one after another."""
    updates = np.broadcast_to(cast(updates, x.dtype), positions.shape).ravel()
    result, positions = x.mirror.flatten(), positions.ravel()
    if combine == "set":
        result[positions] = updates
        return result.reshape(x.shape)

    def applied(change, ufunc=COMBINE[combine]):
        values = np.array(change(result))
        ufunc.at(values, positions, change(updates))
        return values.reshape(x.shape)

    if combine in ("max", "min"):
        return Equal(rounded(applied(working), x.dtype))
    if x.dtype not in INEXACT or not (p.on_gpu or (x.dtype in COMPLEX and combine == "multiply")):
        return rounded(applied(working), x.dtype)
    p.repeats &= not p.on_gpu
    count = applied(lambda values: np.ones(values.shape), np.add)
    if combine == "add":
        sizes = applied(lambda values: magnitude(wide(values).real) + magnitude(wide(values).imag))
        return Near(applied(wide), x.dtype, scale=sizes * count, free=sizes > LARGEST[x.dtype] / 2)
    logs = applied(lambda values: abs(np.log(np.where(values == 0, 1, abs(wide(values))))), np.add)
    return Near(applied(wide), x.dtype, 1.5 * count, free=~(logs < math.log(LARGEST[x.dtype]) - 3))


def numbered(x):
    return np.arange(x.mirror.size).reshape(x.shape)


def combiner(p, x):
    return p.pick("set", "add", "add", "multiply", *(() if x.dtype in COMPLEX else ("max", "min")))


@step(3, fusing=2)
def assign_at(p):
    x = p.target(ranks=ANY_RANK[1:7])
    if x.mirror.size:
        key = advanced_key(p, x)
        positions = np.asarray(numbered(x)[mirrored(key)])
        value = assigned(p, x, positions.shape)
        p.write(scattered(p, x, positions, value.mirror), operator.setitem, x, key, value)


@step(3)
def take(p):
    x = p.operand(ranks=ANY_RANK[1:7], filled=True)
    axis = p.rng.randrange(x.rank)
    size = x.shape[axis]
    if p.chance(0.05):
        stray = draw.integers(p.rng, (draw.length(p.rng, 200),), 0, size)
        stray[p.rng.randrange(stray.size)] = p.pick(size, -size - 1, 2**32, -(2**63))
        return p.refuse(IndexError, sd.take, x, p.given(stray), axis)
    at = places(p, few(p, x.mirror.size // size), size)
    if at.rank != 1 or p.chance(0.5):
        return p.compute(np.take(x.mirror, at.mirror.astype("int64"), axis), sd.take, x, at, axis)
    positions = np.take(numbered(x), at.mirror.astype("int64"), axis)
    updates = p.shaped(positions.shape, x.dtype)
    p.compute(scattered(p, x, positions, updates.mirror, "add"), sd.index_add, x, at, updates, axis=axis)


@step(3)
def along(p):
    x = p.operand(ranks=ANY_RANK[1:], filled=True)
    axis, broadcasts = p.rng.randrange(x.rank), p.chance(0.3)
    shape = [size if p.chance(0.7) else 1 if broadcasts else p.rng.randint(0, size) for size in x.shape]
    shape[axis] = draw.length(p.rng, 2 * x.shape[axis])
    at = places(p, tuple(shape), x.shape[axis])
    chosen = at.mirror.astype("int64")
    if broadcasts:
        return p.compute(np.take_along_axis(x.mirror, chosen, axis), sd.take_along_axis, x, at, axis)
    corner = tuple(slice(None if own == axis else size) for own, size in enumerate(shape))
    positions = np.take_along_axis(numbered(x)[corner], chosen, axis)
    if p.chance(0.3):
        return p.compute(x.mirror.ravel()[positions], sd.gather_along, x, at, axis=axis)
    updates, combine = p.shaped(at.shape, x.dtype), combiner(p, x)
    expected = scattered(p, x, positions, updates.mirror, combine)
    p.compute(expected, sd.scatter_along, x, at, updates, axis=axis, combine=combine)


@step(3)
def configured(p):
    """StableHLO's gather or scatter. The reference puts the axes of the indices before those of the window."""
    x, rng = p.operand(ranks=ANY_RANK[1:5], filled=True), p.rng
    roles = [p.pick("window", "window", "dropped", "dropped", "batch") for _ in x.shape]
    window, dropped, batch = ([a for a in range(x.rank) if roles[a] == r] for r in ("window", "dropped", "batch"))
    sizes = [p.pick(size, rng.randint(1, size)) if axis in window else 1 for axis, size in enumerate(x.shape)]
    mapped = rng.sample(window + dropped, rng.randint(min(1, x.rank - len(batch)), x.rank - len(batch)))
    batches = [x.shape[axis] for axis in batch]
    points = [*batches, *few(p, math.prod(sizes) * math.prod(batches))]
    vector = rng.randint(0, len(points))
    at = indices(p, (*points[:vector], len(mapped), *points[vector:]), -2, max(x.shape[a] for a in mapped or [0]) + 2)
    starts, gathers = np.moveaxis(at.mirror, vector, 0).astype("int64"), p.chance(0.5)
    shape = (*points, *(sizes[axis] for axis in window))
    if len(shape) not in ANY_RANK:
        return
    grid, coordinates = np.indices(shape, sparse=True), []
    for axis, size in enumerate(x.shape):
        place = np.zeros(shape, "int64")
        if axis in mapped:
            start = starts[mapped.index(axis), ...].reshape(points + [1] * len(window))
            place += np.clip(start, 0, size - sizes[axis]) if gathers else start
        if axis not in dropped:
            place += grid[batch.index(axis) if axis in batch else len(points) + window.index(axis)]
        coordinates.append(place)
    spots = sorted(rng.sample(range(len(shape)), len(window)))
    last, paired = range(len(points), len(shape)), [axis + (axis >= vector) for axis in range(len(batch))]
    if gathers:
        options = {"offset_dims": spots, "collapsed_slice_dims": dropped, "start_index_map": mapped}
        options |= {"slice_sizes": sizes, "operand_batching_dims": batch, "start_indices_batching_dims": paired}
        expected = np.moveaxis(np.asarray(x.mirror[tuple(coordinates)]), last, spots)
        return p.compute(expected, sd.gather, x, at, index_vector_dim=vector, **options)
    updates, combine = p.shaped(np.moveaxis(coordinates[0], last, spots).shape, x.dtype), combiner(p, x)
    inside = np.all([(place >= 0) & (place < size) for place, size in zip(coordinates, x.shape, strict=True)], 0)
    positions = np.ravel_multi_index([place[inside] for place in coordinates], x.shape)
    expected = scattered(p, x, positions, np.moveaxis(updates.mirror, spots, last)[inside], combine)
    options = {"update_window_dims": spots, "inserted_window_dims": dropped, "scatter_dims_to_operand_dims": mapped}
    options |= {"input_batching_dims": batch, "scatter_indices_batching_dims": paired, "combine": combine}
    p.compute(expected, sd.scatter, x, at, updates, index_vector_dim=vector, **options)


@step(1)
def dynamic(p):
    x = p.operand(ranks=ANY_RANK[1:])
    sizes = tuple(p.pick(size, p.rng.randint(0, size)) for size in x.shape)
    at = indices(p, (x.rank,), -2, max(x.shape) + 2)
    starts = np.clip(at.mirror.astype("int64"), 0, np.subtract(x.shape, sizes))
    key = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
    if p.chance(0.5):
        return p.compute(x.mirror[key], sd.dynamic_slice, x, at, sizes)
    update, expected = p.shaped(sizes, x.dtype), x.mirror.copy()
    expected[key] = update.mirror
    p.compute(expected, sd.dynamic_update_slice, x, update, at)


@step(1)
def masked(p):
    x, p.compiles = p.operand(ranks=ANY_RANK[1:]), False
    if p.chance(0.5):
        return p.compute(list(np.nonzero(working(x.mirror))), sd.nonzero, x)
    axis = draw.axis(p.rng, x.rank)
    mask = p.shaped((x.shape[axis],), "bool")
    p.compute(np.compress(mask.mirror, x.mirror, axis), sd.compress, mask, x, axis)
