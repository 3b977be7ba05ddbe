"""Cases drawn at random: operations, dtypes, sizes, layouts and short programs. `run --seed N` times a draw.

Most cases are named by their own code, so that a slow one can be profiled by hand.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import cases
from case import Case, Draw, between, eigh_digest, normal, positive_definite, qr_digest, svd_digest

Shape = tuple[int, ...]

FLOATS = ("float32",) * 5 + ("float64",) * 4
INTEGERS = ("int64", "int32", "int16", "uint8")
COMPLEX = ("complex64", "complex128")
# Each is well conditioned on numbers from 0.1 to 0.9.
UNARY = ("abs", "negative", "square", "sqrt", "exp", "log", "log1p", "expm1", "sin", "cos", "tan", "tanh", "asin")
REDUCTIONS = ("sum", "sum", "mean", "max", "min", "argmax", "var", "std")
DIGESTS: dict[str, Callable[..., object]] = {"eigh": eigh_digest, "svd": svd_digest, "qr": qr_digest}


@dataclass
class Operand:
    """An array as it is stored, and the code for the view of it that a case takes, with `{}` for its name."""

    draw: Draw
    dtype: str
    shape: Shape
    view: str = "{}"


def case(family: str, code: str, *operands: Operand) -> Case:
    """The case that runs `code`, in which `x`, `y` and `z` are the views of the `operands`."""
    named = dict(zip("xyz", operands, strict=False))
    views = "".join(f"{name} = {own.view.format(name)}; " for name, own in named.items() if own.view != "{}")
    types = " ".join(f"{name}:{own.dtype}{list(own.shape)}".replace(" ", "") for name, own in named.items())
    scope: dict[str, Callable[..., object]] = {}
    exec(f"def run(xp, ops, {', '.join(named)}): {views}return {code}", {}, scope)
    return Case(f"{family}/{views}{code}  {types}", scope["run"], tuple(operand.draw for operand in operands))


def stored(dtype: str, shape: Shape, view: str = "{}") -> Operand:
    if dtype in COMPLEX:
        return Operand(normal(dtype, *shape, scale=0.5), dtype, shape, view)
    low, high = (1, 100) if dtype in INTEGERS else (0.1, 0.9)
    return Operand(between(low, high, dtype, *shape), dtype, shape, view)


class Sweep(Random):
    def __init__(self, seed: int, largest: float) -> None:
        super().__init__(seed)
        self.largest = largest

    def size(self, least: float, most: float) -> int:
        """Each decade is as likely as any other. A third are powers of two, and the rest are mostly odd sizes."""
        size = math.exp(self.uniform(math.log(least), math.log(max(least, min(most, self.largest)))))
        return int(2 ** round(math.log2(size))) if self.random() < 1 / 3 else round(size)

    def shape(self, most: float = math.inf, least_rank: int = 1) -> Shape:
        left, lengths = self.size(1, most), []
        for _ in range(max(least_rank, self.choice((1, 2, 2, 2, 3, 4))) - 1):
            lengths.append(self.size(2, left / 2))
            left = max(2, left // lengths[-1])
        return tuple(self.sample([*lengths, left], len(lengths) + 1))

    def disorder(self, rank: int) -> Shape:
        order = tuple(self.sample(range(rank), rank))
        return order[::-1] if order == tuple(range(rank)) else order

    def operand(self, dtype: str, shape: Shape, may_broadcast: bool = False) -> Operand:
        match self.choice(("dense",) * 6 + ("permuted", "cropped", "stepped") + ("broadcast",) * 4 * may_broadcast):
            case "broadcast":
                return stored(dtype, tuple(self.choice((length, 1)) for length in shape))
            case "permuted" if len(shape) > 1:
                order = self.disorder(len(shape))
                own = tuple(shape[order.index(axis)] for axis in range(len(shape)))
                return stored(dtype, own, f"xp.permute_dims({{}}, {order})")
            case "cropped":
                return stored(dtype, (*shape[:-1], shape[-1] + 3), "{}[..., 1:-2]")
            case "stepped":
                return stored(dtype, (*shape[:-1], shape[-1] * 2), "{}[..., ::2]")
        return stored(dtype, shape)

    def axis(self, shape: Shape) -> int | None:
        return self.choice((None, *range(len(shape)), len(shape) - 1))

    def map(self) -> Case:
        shape, dtype = self.shape(), self.choice((*FLOATS * 2, "float16", "float16", *INTEGERS, *COMPLEX))
        sign, target = self.choice("+-*" if dtype in INTEGERS else "+-*/"), self.choice((*FLOATS, "int32", "int32"))
        choices = [f"xp.{self.choice(UNARY[:3] if dtype in INTEGERS else UNARY)}(x)", f"x {sign} y"] * 2 + [
            f"x {sign} 3"
        ]
        if dtype not in COMPLEX:
            choices += [f"xp.astype(x, xp.{target})"] * (target != dtype)
            choices += [self.choice(("xp.maximum(x, y)", "x < y", "x == y"))]
        code = self.choice(choices)
        others = [self.operand(dtype, shape, may_broadcast=True)] * bool(re.search(r"\by\b", code))
        return case("map", code, self.operand(dtype, shape), *others)

    def formula(self, names: str, depth: int) -> str:
        """A positive, well-conditioned function of the variables in `names`."""
        if depth == 0:
            return self.choice(names)
        a, b = self.formula(names, depth - 1), self.formula(names, self.randrange(depth))
        costly = (f"xp.exp(-{a})", f"xp.tanh({a})", f"xp.log1p({a})", f"xp.sqrt({a})", f"({a} / (1 + {b}))")
        cheap = (f"({a} + {b})", f"({a} * {b})", f"(0.5 * {a} + {b})", f"({a} ** 2)", f"(1.5 * {a})")
        choosing = (f"xp.maximum({a}, {b})", f"xp.where(x > 0.5, {a}, {b})", f"(xp.abs({a} - {b}) + 1)")
        return self.choice(costly + cheap * 2 + choosing)

    def fused(self) -> Case:
        shape, dtype, names = self.shape(), self.choice(FLOATS), "xyz"[: self.randint(1, 3)]
        code = f"x * {self.formula(names, self.randint(2, 3))}"
        if self.random() < 0.3:
            code = f"xp.{self.choice(REDUCTIONS[:4])}({code}, axis={self.axis(shape)})"
        return case("fused", code, *(self.operand(dtype, shape, may_broadcast=name != "x") for name in names))

    def reduce(self) -> Case:
        shape, dtype = self.shape(), self.choice(FLOATS * 2 + INTEGERS[:3])
        name = self.choice(("sum", "max", "argmax") if dtype in INTEGERS else (*REDUCTIONS, "cumulative_sum"))
        axis = self.randrange(len(shape)) if name == "cumulative_sum" else self.axis(shape)
        return case("reduce", f"xp.{name}(x, axis={axis})", self.operand(dtype, shape))

    def move(self) -> Case:
        name = self.choice(("dense", "dense", "concat", "take", "sort", "argsort", "roll"))
        shape = self.shape(3e6 if "sort" in name else math.inf, least_rank=1 + (name == "dense"))
        dtype, axis = self.choice(FLOATS + INTEGERS), self.randrange(len(shape))
        x, y = self.operand(dtype, shape), self.operand(dtype, shape)
        match name:
            case "dense":
                return case("move", f"ops.dense(xp.permute_dims(x, {self.disorder(len(shape))}))", stored(dtype, shape))
            case "concat":
                return case("move", f"xp.concat((x, y), axis={axis})", x, y)
            case "take":
                count = self.size(1, shape[axis] * 2)
                indices = Operand(between(0, shape[axis], "int64", count), "int64", (count,))
                return case("move", f"xp.take(x, y, axis={axis})", x, indices)
            case "roll":
                return case("move", f"xp.roll(x, 1, axis={axis})", x)
        return case("move", f"xp.{name}(x, axis={axis}, stable={name == 'argsort'})", x)

    def matmul(self) -> Case:
        dtype, batch = self.choice(FLOATS * 2 + COMPLEX), (self.size(2, 10_000),) * (self.random() < 0.3)
        room = self.largest / math.prod(batch)
        m, k, n = (self.size(1, min(3000, (room * 100) ** (1 / 3), room**0.5)) for _ in range(3))
        x, y = self.operand(dtype, (*batch, m, k)), self.operand(dtype, (*batch * self.randrange(2), k, n))
        return case("matmul", "x @ y", x, y)

    def contract(self) -> Case:
        labels = "abcdef"[: self.randint(3, 6)]
        lengths = {label: self.size(2, 1.5 * min(self.largest * 30, 3e8) ** (1 / len(labels))) for label in labels}
        # One label is summed, one is free on each side, and the rest may be any of those, or a batch.
        roles = dict(zip(labels, ["xy", "xr", "yr", *self.choices(("xy", "xr", "yr", "xyr"), k=3)], strict=False))
        x, y, result = (
            "".join(own for own in self.sample(labels, len(labels)) if side in roles[own]) for side in "xyr"
        )
        dtype = self.choice(FLOATS + COMPLEX)
        operands = (self.operand(dtype, tuple(lengths[label] for label in own)) for own in (x, y))
        return case("contract", f"ops.einsum('{x},{y}->{result}', x, y)", *operands)

    def linalg(self) -> Case:
        is_stack, dtype = self.random() < 0.35, self.choice(("float64", "float64", "float32", "complex128"))
        n = self.size(2, 24 if is_stack else 700)
        shape, family = (self.size(10, 300_000 / n**2),) * is_stack + (n, n), "batched" if is_stack else "linalg"
        name, x = (
            self.choice(("cholesky", "inv", "solve", *DIGESTS)),
            Operand(positive_definite(dtype, *shape), dtype, shape),
        )
        if name == "solve":
            return case(family, "xp.linalg.solve(x, y)", x, stored(dtype, (*shape[:-1], self.size(1, n))))
        drawn = case(family, f"{'tuple' * (name in DIGESTS)}(xp.linalg.{name}(x))", x)
        drawn.digest = DIGESTS.get(name)
        return drawn

    def fft(self) -> Case:
        name = self.choice(("fft", "rfft", "fft2"))
        dtype, shape = self.choice(FLOATS if name == "rfft" else COMPLEX), self.shape(4e6, 1 + (name == "fft2"))
        return case("fft", f"ops.{name}(x)", self.operand(dtype, shape))

    def nn(self) -> Case:
        name = self.choice(("softmax", "layer_norm", "gelu", "attention", "conv", "conv", "max_pool"))
        side, channels, stride = self.size(7, 128), self.size(3, 256), self.choice((1, 1, 2))
        image = stored("float32", (self.size(1, 2e6 / side**2 / channels), channels, side, side))
        match name:
            case "attention":
                heads = (self.size(1, 4), self.size(1, 12), self.size(4, 1000), self.choice((32, 64, 80, 128)))
                return case("nn", "ops.attention(x, y, z)", *[stored("float32", heads)] * 3)
            case "conv":
                size, groups = self.choice((1, 3, 3, 5)), channels if self.random() < 0.2 else 1
                weight = (self.size(8, 256) if groups == 1 else channels, channels // groups, size, size)
                return case("nn", f"ops.conv(x, y, stride={stride}, groups={groups})", image, stored("float32", weight))
            case "max_pool":
                return case("nn", f"ops.max_pool(x, {1 + stride}, 2)", image)
        shape, dtype = self.shape(least_rank=2), self.choice(FLOATS)
        if name == "layer_norm":
            return case("nn", "ops.layer_norm(x, y, z)", self.operand(dtype, shape), *[stored(dtype, shape[-1:])] * 2)
        return case("nn", f"ops.{name}(x)", self.operand(dtype, shape))

    def train(self) -> Case:
        batch, name = self.size(8, 256), self.choice(("perceptron", "convolutional", "block"))
        sizes = {
            "perceptron": (batch, *(self.size(16, 1024) for _ in range(self.randint(2, 4))), 10),
            "convolutional": (
                batch // 2,
                4 * self.size(2, 10),
                self.choice((1, 3)),
                self.size(8, 48),
                self.size(8, 96),
            ),
            "block": (self.size(1, 8), self.size(16, 256), 64 * self.size(1, 6)),
        }[name]
        drawn: Case = getattr(cases, name)(f"{name}{sizes}", *sizes)
        # A rounding error can put a unit on the other side of a corner.
        drawn.tolerance = 1e-2
        return drawn


FAMILIES: Sequence[Callable[[Sweep], Case]] = (
    *(Sweep.map, Sweep.fused, Sweep.reduce, Sweep.move) * 3,
    *(Sweep.matmul, Sweep.nn, Sweep.linalg) * 2,
    *(Sweep.contract, Sweep.fft, Sweep.train),
)


def draw(seed: int, count: int, largest: float) -> list[Case]:
    """`count` cases, whose operands have up to about `largest` elements."""
    sweep = Sweep(seed, largest)
    drawn = {case.name: case for case in (FAMILIES[number % len(FAMILIES)](sweep) for number in range(count))}
    return sorted(drawn.values(), key=lambda case: case.name.split("/")[0])
