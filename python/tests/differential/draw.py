"""Seeded shapes, values and views."""

import math
from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import numpy as np
from reference import COMPLEX, INTEGERS

import strida as sd
from differential.dtypes import LIMITS, RANGES, REAL

# Nearly every width, tile and block in the kernels is a power of two, or three times one. These are the others.
_LIMITS = [9, 10, 11, 36, 80, 127, 144, 160, 640, 1080, 2600, 3000]
_LIMITS += [factor << power for power in range(1, 20) for factor in (1, 3)]
LENGTHS = sorted({limit + offset for limit in _LIMITS for offset in (-1, 0, 1)})
RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)
STRIDES = (1, 1, 1, 2, 3, -1, -1, -2)
# Values are cut from a cycle of this length, a prime so that rows do not repeat.
PERIOD = 40_009
# Values of a few units; whole ones, with ties; a sprinkling of extremes; and many extremes, over the whole range.
PLAIN, WHOLE, SPRINKLED, WILD = range(4)


def length(rng, most):
    """At most `most`, and often beside a limit."""
    if rng.random() < 0.25:
        return 1 + int(rng.random() * most)
    return LENGTHS[int(rng.random() * bisect_right(LENGTHS, most))]


def shape(rng, size, rank):
    """A shape with just over or just under `size` elements."""
    lengths = []
    for _ in range(rank - 1):
        lengths.append(length(rng, max(1, int(size if rng.random() < 0.5 else size**0.5))))
        size /= lengths[-1]
    if rank:
        lengths.append(max(1, math.ceil(size) - (rng.random() < 0.4)))
    rng.shuffle(lengths)
    return tuple(lengths)


def axis(rng, rank):
    return rng.randrange(-rank, rank)


def axes(rng, rank):
    """What a reduction takes."""
    style = rng.random()
    if style < 0.15 or not rank:
        return None
    return axis(rng, rank) if style < 0.6 else tuple(rng.sample(range(rank), rng.randint(0, rank)))


def span(rng, size):
    """A slice of an axis, which may be empty or reach beyond it."""
    ends = [None if rng.random() < 0.6 else rng.randint(-size - 1, size + 1) for _ in range(2)]
    return slice(*ends, rng.choice(STRIDES))


def _reals(generator, dtype, flavour, subnormals):
    if flavour == WHOLE:
        return generator.integers(-3, 4, PERIOD) * generator.choice([-1.0, 1.0], PERIOD)
    values = generator.uniform(-4, 4, PERIOD)
    if flavour == PLAIN:
        return values
    limits = LIMITS[dtype]
    least = limits.smallest_subnormal if subnormals else limits.smallest_normal
    extremes = [np.nan, np.inf, 0, 0.5, 1, 2.5, 100, *map(float, (least, limits.smallest_normal, limits.max))]
    extremes = generator.choice(extremes, PERIOD) * generator.choice([-1, 1], PERIOD)
    scattered = np.sign(values) * 2 ** generator.uniform(math.log2(least), math.log2(limits.max), PERIOD)
    chance = generator.random(PERIOD) / (0.4 if flavour == WILD else 0.01)
    return np.select([chance < 0.5, chance < 0.75, chance < 1], [extremes, scattered, values**5], values)


@cache
def _cycle(dtype, flavour, subnormals):
    generator = np.random.default_rng(flavour)
    if dtype == "bool":
        return generator.random(PERIOD) < (0.5, 0.5, 0.01, 0.97)[flavour]
    if dtype in INTEGERS:
        low, high = RANGES[dtype]
        reach = 3 if flavour == WHOLE else 70
        values = generator.integers(max(low, -reach), reach, PERIOD, dtype, endpoint=True)
        extremes = generator.choice(np.array([low, low + 1, high, high - 1, high // 2 + 1], dtype), PERIOD)
        scattered = generator.integers(low, high, PERIOD, dtype, endpoint=True)
        chance = generator.random(PERIOD) - (0, 0, 0.01, 0.6)[flavour]
        return np.where(chance < 0, np.where(generator.random(PERIOD) < 0.3, extremes, scattered), values)
    parts = [_reals(generator, REAL[dtype], flavour, subnormals) for _ in range(1 + (dtype in COMPLEX))]
    return np.stack(parts, 1).astype(REAL[dtype]).view(dtype).ravel()


def values(rng, shape, dtype, flavour=PLAIN, subnormals=True):
    cycle, count = _cycle(dtype, flavour, subnormals), math.prod(shape)
    start = int(rng.random() * PERIOD)
    if start + count > PERIOD:
        return np.resize(np.roll(cycle, -start), shape)
    return cycle[start : start + count].reshape(shape).copy()


def integers(rng, shape, low, high):
    """From `low` up to `high`, which is left out."""
    return np.asarray((values(rng, shape, "float64") + 4) / 8 * (high - low)).astype("int64") + low


class View(NamedTuple):
    """How an operand lies in the memory behind it."""

    stored: tuple
    key: tuple | None = None
    order: tuple | None = None
    broadcast: tuple | None = None

    def of(self, base):
        if self.key:
            base = base[self.key]
        if self.order:
            base = base.transpose(self.order)
        if self.broadcast:
            base = (np if isinstance(base, np.ndarray) else sd).broadcast_to(base, self.broadcast)
        return base


def view(rng, shape, may_repeat):
    """A view of `shape` that may permute, step, reverse, start at an offset and repeat."""
    if rng.random() < 0.45:
        return View(shape)
    if not shape:
        return View((3,), (1, ...))
    order = list(range(len(shape)))
    if rng.random() < 0.5:
        rng.shuffle(order)
    repeats, cuts = may_repeat and rng.random() < 0.2, rng.choice((0, 1, 1.5)) / len(shape)
    stored, key = [], []
    for own in order:
        size = 1 if repeats and rng.random() < 0.5 else shape[own]
        step, margin = (rng.choice(STRIDES), rng.randrange(3)) if rng.random() < cuts else (1, 0)
        stored.append(size * abs(step) + margin)
        key.append(slice(margin if step > 0 else -1 - margin, None, step))
    return View(tuple(stored), tuple(key), tuple(map(order.index, range(len(shape)))), shape if repeats else None)
