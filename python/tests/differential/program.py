"""A program while it is drawn: Strida's arrays, and beside each a NumPy mirror that has the same aliases."""

import math
import random
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from reference import DTYPES

import strida as sd
from differential import draw
from differential.dtypes import INEXACT, NAMES, REAL, SMALLEST, promote, working
from differential.expect import Mismatch, check, identical

# The elements in a program's arrays, and how often each is chosen. Compiled code fuses from 1,024, plain code from
# 16,384, and threads start somewhat above that.
SIZES = {6: 200, 17: 220, 33: 150, 64: 130, 130: 100, 260: 60, 1024: 75, 2100: 15, 4100: 8, 16_384: 22, 19_000: 12}
SIZES |= {33_000: 2, 70_000: 1.5, 270_000: 0.3, 1_100_000: 0.03}
_SIZES = list(SIZES), list(accumulate(SIZES.values()))
FAVOURED = [*DTYPES, *["float32"] * 5, *["float64"] * 3]
FLAVOURS = [draw.PLAIN] * 4 + [draw.WHOLE, draw.WHOLE, draw.SPRINKLED, draw.WILD]
ANY_RANK = range(9)
# The magnitudes between which no formula overflows or underflows.
TAME = 2.0**-20, 2.0**12

# Each kind of step, as often as its weight; and those among them that deferral joins or has to keep apart.
STEPS, FUSING = [], []


def step(weight, fusing=0):
    def register(function):
        STEPS.extend([function] * weight)
        FUSING.extend([function] * fusing)
        return function

    return register


class Value:
    __slots__ = ("dtype", "mirror", "rank", "shape", "slot")

    def __init__(self, slot, mirror):
        self.slot, self.mirror = slot, mirror
        self.dtype, self.shape, self.rank = NAMES[mirror.dtype], mirror.shape, mirror.ndim

    def __repr__(self):
        return f"v{self.slot}"


class Source(NamedTuple):
    """An array that the program starts with."""

    slot: int
    base: Any
    view: draw.View
    # Whether its memory is NumPy's.
    shared: bool

    def make(self, device, base):
        return sd.asarray(base.copy()) if self.shared else sd.asarray(base, copy=True, device=device)


class Call(NamedTuple):
    function: Any
    arguments: tuple
    options: dict
    operands: list
    results: list

    def run(self, slots):
        options = {name: resolve(option, slots) for name, option in self.options.items()}
        results = self.function(*resolve(self.arguments, slots), **options)
        return () if results is None else (results,) if type(results) is sd.Array else results

    def __repr__(self):
        arguments = [*map(repr, self.arguments), *(f"{name}={option!r}" for name, option in self.options.items())]
        return "".join(f"v{slot}, " for slot in self.results) + f"= {self.function.__name__}({', '.join(arguments)})"


def resolve(argument, slots):
    """`argument`, with the array in its slot for each value."""
    kind = type(argument)
    if kind is Value:
        return slots[argument.slot]
    return kind([resolve(item, slots) for item in argument]) if kind is tuple or kind is list else argument


def _values(arguments, found):
    for argument in arguments:
        if type(argument) is Value:
            found.append(argument.slot)
        elif type(argument) in (tuple, list):
            _values(argument, found)
    return found


def read(array):
    """A copy with the same order of axes, which leaves no export behind."""
    return np.asarray(array).copy("K")


def is_tame(values):
    sizes = np.abs(working(values).astype("complex128" if values.dtype.kind == "c" else "float64"))
    return bool(((sizes < TAME[1]) & ((sizes > TAME[0]) | (sizes == 0))).all())


def _has_subnormals(values):
    if (dtype := NAMES[values.dtype]) not in INEXACT:
        return False
    sizes = np.abs([working(values).real, working(values).imag])
    return ((sizes > 0) & (sizes < SMALLEST[REAL[dtype]])).any()


class Program:
    def __init__(self, seed, device, size=None):
        self.rng = rng = random.Random(seed)
        self.device, self.on_gpu = device, device != "cpu"
        self.size = size or rng.choices(_SIZES[0], cum_weights=_SIZES[1])[0]
        self.dtype, self.flavour = rng.choice(FAVOURED), rng.choice(FLAVOURS)
        self.sources, self.calls = [], []
        # By slot: Strida's arrays, and their mirrors.
        self.arrays, self.mirrors = [], []
        # The values that later steps may pick, and the whole memory behind each source with its mirror.
        self.held, self.bases = [], []
        self.writes, self.compiles, self.repeats = False, True, True

    def draw_steps(self):
        rng = self.rng
        fuses = self.chance(0.6 if self.size >= 1024 else 0.2)
        # One expression holds at most 64 operations.
        count = rng.randint(60, 150) if fuses and self.chance(0.002) else rng.randint(1 + fuses, 7 if fuses else 3)
        while len(self.calls) < count:
            rng.choice(FUSING if fuses and self.chance(0.92) else STEPS)(self)
        if self.chance(0.15):
            self._overwrite()
        if self.writes:
            for base, mirror in self.bases:
                identical(np.asarray(base), mirror)

    def _overwrite(self):
        """Shows whether a result of the last step shares memory with an operand."""
        slots = self.calls[-1].operands + self.calls[-1].results
        if slots and (mirror := self.mirrors[slot := self.rng.choice(slots)]).flags.writeable:
            self.write(np.zeros_like(mirror), sd.Array.fill, Value(slot, mirror), False)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[int(self.rng.random() * len(choices))]

    def pick_dtype(self, dtypes=DTYPES):
        return self.dtype if self.dtype in dtypes and self.chance(0.85) else self.rng.choice(dtypes)

    def shape(self, rank, size=None, empty=0.03):
        shape = draw.shape(self.rng, size or self.size, rank)
        if rank and self.chance(empty):
            axis = self.rng.randrange(rank)
            return (*shape[:axis], 0, *shape[axis + 1 :])
        return shape

    def fits(self, shape):
        """Whether a result of this shape keeps the program near its size."""
        return math.prod(max(length, 1) for length in shape) <= 4 * self.size + 64 and len(shape) in ANY_RANK

    def _hold(self, array, mirror):
        self.arrays.append(array)
        self.mirrors.append(mirror)
        return Value(len(self.arrays) - 1, mirror)

    def _source(self, base, view):
        source = Source(len(self.arrays), base, view, not self.on_gpu and self.chance(0.05))
        self.sources.append(source)
        array, mirror = source.make(self.device, base), base.copy()
        self.bases.append((array, mirror))
        return self._hold(view.of(array), view.of(mirror))

    def new(self, shape, dtype, tame=False):
        """A source of random values."""
        view = draw.view(self.rng, tuple(shape), may_repeat=True)
        flavour = self.flavour if self.chance(0.8) else self.rng.choice(FLAVOURS)
        flavour = draw.PLAIN if tame and flavour > draw.WHOLE else flavour
        self.held.insert(0, self._source(draw.values(self.rng, view.stored, dtype, flavour, not self.on_gpu), view))
        return self.held[0]

    def given(self, values):
        """A source of these values."""
        view = draw.view(self.rng, values.shape, may_repeat=False)
        base = np.ones(view.stored, values.dtype)
        view.of(base)[...] = values
        return self._source(base, view)

    def operand(self, dtypes=DTYPES, ranks=ANY_RANK, tame=False, filled=False):
        """One of the latest values that suits, or else a new one. `filled` asks for at least one element."""
        for value in reversed(self.held):
            suits = value.dtype in dtypes and value.rank in ranks and not (filled and 0 in value.shape)
            if suits and self.chance(0.7) and (not tame or is_tame(value.mirror)):
                return value
        rank = self.rng.choice(draw.RANKS)
        rank = rank if rank in ranks else self.rng.choice(ranks[:3])
        return self.new(self.shape(rank, empty=0 if filled else 0.03), self.pick_dtype(dtypes), tame)

    def shaped(self, shape, dtype, tame=False):
        """A value of just this shape and dtype."""
        for value in self.held:
            suits = value.shape == shape and value.dtype == dtype
            if suits and self.chance(0.5) and (not tame or is_tame(value.mirror)):
                return value
        return self.new(shape, dtype, tame)

    def beside(self, dtype, dtypes=DTYPES):
        """A dtype that promotes with `dtype`, and is usually the same."""
        other = dtype if dtype in dtypes and self.chance(0.8) else self.rng.choice(dtypes)
        return other if promote(dtype, other) else dtype

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.65):
            return shape
        return tuple(1 if self.chance(0.4) else length for length in shape[self.rng.randint(0, len(shape)) // 2 :])

    def partner(self, shape, dtype, dtypes=DTYPES):
        """A value that broadcasts to `shape`, and promotes with `dtype`."""
        for value in self.held:
            suits = value.rank <= len(shape) and value.dtype in dtypes and promote(dtype, value.dtype)
            lengths = zip(value.shape[::-1], shape[::-1], strict=False)
            if suits and self.chance(0.4) and all(own in (1, length) for own, length in lengths):
                return value
        return self.new(self.narrowed(shape), self.beside(dtype, dtypes))

    def _call(self, function, arguments, options):
        call = Call(function, arguments, options, _values(options.values(), _values(arguments, [])), [])
        self.calls.append(call)
        return call, call.run(self.arrays)

    def _keep(self, call, arrays, mirrors):
        values = [self._hold(array, mirror) for array, mirror in zip(arrays, mirrors, strict=True)]
        call.results.extend(value.slot for value in values)
        self.held.extend(value for value in values if self.fits(value.shape))
        return values[0] if values else None

    def _check(self, call, got, expected):
        try:
            check(got, expected, self.on_gpu)
        except Mismatch:
            # A GPU may take a subnormal operand for zero.
            if not (self.on_gpu and any(_has_subnormals(self.mirrors[slot]) for slot in call.operands)):
                raise

    def compute(self, expected, function, /, *arguments, **options):
        """A step with results of their own. `expected` is one, a list of several, or a function that checks them."""
        call, arrays = self._call(function, arguments, options)
        results = [read(array) for array in arrays]
        first = self._keep(call, arrays, results)
        if callable(expected):
            expected(*results)
        else:
            for got, wanted in zip(results, expected if type(expected) is list else [expected], strict=True):
                self._check(call, got, wanted)
        return first

    def alias(self, mirrors, function, /, *arguments, **options):
        """A step whose results share memory just where `mirrors` do."""
        call, arrays = self._call(function, arguments, options)
        mirrors = mirrors if type(mirrors) is list else [mirrors]
        for array, mirror in zip(arrays, mirrors, strict=True):
            identical(np.asarray(array), mirror)
        return self._keep(call, arrays, mirrors)

    def write(self, expected, function, target, /, *arguments, **options):
        """A step after which `target` is as `expected`, its aliases show that, and nothing else has changed."""
        self.writes = True
        call, _ = self._call(function, (target, *arguments), options)
        got = read(self.arrays[target.slot])
        self._check(call, got, expected)
        target.mirror[...] = got
        for array, mirror in zip(self.arrays, self.mirrors, strict=True):
            identical(np.asarray(array), mirror)

    def target(self, dtypes=DTYPES, ranks=ANY_RANK):
        """An operand that can be written."""
        while not (value := self.operand(dtypes, ranks)).mirror.flags.writeable:
            self.held.remove(value)
        return value

    def refuse(self, error, function, /, *arguments, **options):
        """A step that raises `error`, no later than a read, and changes nothing. Other runs leave it out."""
        try:
            for array in self._call(function, arguments, options)[1]:
                read(array)
        except error:
            for slot in self.calls.pop().operands:
                identical(np.asarray(self.arrays[slot]), self.mirrors[slot])
        else:
            raise Mismatch(f"there was no {error.__name__}")

    def __str__(self):
        lines = [f"v{slot} = {base.dtype}{view}{', shared' * shared}" for slot, base, view, shared in self.sources]
        return "\n".join([*lines, *map(repr, self.calls)])
