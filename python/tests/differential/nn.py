"""Softmax, norms, losses, rotary embeddings, attention and random draws."""

import math

import numpy as np
from reference import FLOATS, INTEGERS

import strida as sd
from differential import draw
from differential.dtypes import EPSILON, LARGEST, SMALLEST, double, wide
from differential.expect import Near, magnitude, roundings
from differential.indexing import places
from differential.program import ANY_RANK, step


def shifted(values, axis):
    """The values less their largest, the sum of the exponentials of those, and the largest."""
    top = values.max(axis, keepdims=True, initial=-np.inf)
    return values - top, np.exp(values - top).sum(axis, keepdims=True), top


@step(4, fusing=1)
def softmax(p):
    name, x = p.pick("softmax", "log_softmax", "logsumexp"), p.operand(FLOATS, ANY_RANK[1:])
    axis = draw.axis(p.rng, x.rank)
    lowered, total, top = shifted(wide(x.mirror), axis)
    # The subtraction rounds, and the exponential magnifies that.
    ulps = roundings(x.shape[axis]) + 8
    if name == "softmax":
        expected = Near(np.exp(lowered) / total, x.dtype, ulps + np.minimum(magnitude(lowered), 1000))
    elif name == "log_softmax":
        expected = Near(lowered - np.log(total), x.dtype, 4, ulps)
    else:
        wanted = np.where(np.isinf(top), top, top + np.log(total)).squeeze(axis)
        expected = Near(wanted, x.dtype, 2, ulps + 4 * math.log(x.shape[axis] + 1))
    p.compute(expected, getattr(sd.nn, name), x, axis)


@step(4, fusing=1)
def norm(p):
    name = p.pick("layer_norm", "layer_norm", "rms_norm", "batch_norm")
    x = p.operand(FLOATS, ANY_RANK[1:], tame=True, filled=True)
    axis, eps, values = p.rng.randrange(x.rank), p.pick(1e-5, 0.25), wide(x.mirror)
    over = tuple(own for own in range(x.rank) if (own == axis) != (name == "batch_norm"))
    count = math.prod(x.shape[own] for own in over)
    centred = values if name == "rms_norm" else values - values.mean(over, keepdims=True)
    spread = np.sqrt((centred**2).mean(over, keepdims=True) + eps)
    wanted = centred / spread
    drift = abs(values).mean(over, keepdims=True) / spread * roundings(count) * (name != "rms_norm")
    scale = drift + abs(wanted) * (roundings(count) + 6 + drift**2 * EPSILON[x.dtype])
    options = {"eps": eps, "axis": axis}
    for option in ("weight", "bias")[: 1 if name == "rms_norm" else 2]:
        if p.chance(0.6):
            options[option] = p.shaped((x.shape[axis],), x.dtype, tame=True)
            line = wide(options[option].mirror).reshape([-1] + [1] * (x.rank - axis - 1))
            wanted, scale = (wanted * line, scale * abs(line)) if option == "weight" else (wanted + line, scale)
    p.compute(Near(wanted, x.dtype, 1, scale), getattr(sd.nn, name), x, **options)


@step(2)
def loss(p):
    x, reduction = p.operand(FLOATS, ANY_RANK[1:], tame=True, filled=True), p.pick("mean", "sum", "none")
    values, axis, options = wide(x.mirror), min(1, x.rank - 1), {"reduction": reduction}
    lowered, total, top = shifted(values, axis)
    surprise, function = np.log(total) - lowered, sd.nn.cross_entropy
    slack = roundings(x.shape[axis]) + 8 + 2 * abs(top) + 2 * surprise
    match p.rng.randrange(3):
        case 0:
            y, function = p.shaped(x.shape, x.dtype, tame=True), sd.nn.mse
            losses = (values - wide(y.mirror)) ** 2
            slack, count = 2 * losses, losses.size
        case 1:
            y = p.given(abs(draw.values(p.rng, x.shape, x.dtype, p.pick(draw.PLAIN, draw.WHOLE))))
            losses = (wide(y.mirror) * surprise).sum(axis)
            slack, count = (wide(y.mirror) * slack).sum(axis) + losses * roundings(x.shape[axis]), losses.size
        case _:
            y = places(p, x.shape[:axis] + x.shape[axis + 1 :], x.shape[axis])
            classes = np.expand_dims(y.mirror.astype("int64"), axis)
            options["ignore_index"] = p.pick(None, 0, 1)
            counted = classes != options["ignore_index"]
            losses, slack = ((np.take_along_axis(v, classes, axis) * counted).squeeze(axis) for v in (surprise, slack))
            count = counted.sum()
    if reduction != "none":
        divisor = count if reduction == "mean" else 1
        losses, slack = losses.sum() / divisor, (slack.sum() + losses.sum() * roundings(losses.size)) / divisor
    p.compute(Near(losses, x.dtype, 3, slack), function, x, y, **options)


@step(1)
def rope(p):
    x = p.operand(FLOATS, ANY_RANK[2:], tame=True, filled=True)
    half = p.pick(x.shape[-1] // 2, p.rng.randint(0, x.shape[-1] // 2))
    options = {"offset": p.pick(0, 0, 7, 3000), "interleaved": p.chance(0.5), "width": 2 * half}
    positions = np.arange(x.shape[-2])
    if p.chance(0.3):
        options["positions"] = p.given(positions := draw.integers(p.rng, p.narrowed(x.shape[:-1]), 0, 500))
    angles = (positions[..., None] + options["offset"]) * 10000.0 ** (-np.arange(half) / max(half, 1))
    pair = np.s_[: 2 * half : 2, 1 : 2 * half : 2] if options["interleaved"] else np.s_[:half, half : 2 * half]
    wanted, scale = double(x.mirror), np.zeros(x.shape)
    turned = (wanted[..., pair[0]] + 1j * wanted[..., pair[1]]) * np.exp(1j * angles)
    for part, values in zip(pair, (turned.real, turned.imag), strict=True):
        wanted[..., part] = values
        scale[..., part] = abs(turned) * (4 + 8 * angles * EPSILON["float64"] / EPSILON[x.dtype])
    p.compute(Near(wanted, x.dtype, scale=scale), sd.nn.rope, x, **options)


@step(3)
def attention(p):
    dtype, groups, share = p.pick_dtype(FLOATS), p.pick(1, 1, 2), p.pick(1, 1, 3)
    depth, width = (draw.length(p.rng, min(math.isqrt(p.size) + 2, 130)) for _ in range(2))
    keys = draw.length(p.rng, 2 * p.size // max(depth, width) + 2) * p.chance(0.98)
    queries = draw.length(p.rng, 2 * p.size // max(keys, depth, width) + 2)
    batch = p.pick((), (), (1,), (2,))
    q = p.new((*batch, groups * share, queries, depth), dtype, tame=True)
    k, v = (p.new((*batch, groups, keys, last), dtype, tame=True) for last in (depth, width))
    options = {"causal": p.chance(0.4), "scale": p.pick(None, None, 0.125)}
    factor = options["scale"] or depth**-0.5
    all_keys, all_values = (np.repeat(double(x.mirror), share, -3) for x in (k, v))
    scores = double(q.mirror) @ all_keys.mT * factor
    slack = abs(double(q.mirror)) @ abs(all_keys).mT * factor * (roundings(depth) + 4)
    if p.chance(0.5):
        shape = p.narrowed(scores.shape)
        mask = options["mask"] = p.new(shape, "bool") if p.chance(0.6) else p.new(shape, dtype, tame=True)
        scores = np.where(mask.mirror, scores, -np.inf) if mask.dtype == "bool" else scores + double(mask.mirror)
    if options["causal"]:
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    lowered, total, _ = shifted(scores, -1)
    weights = np.nan_to_num(np.exp(lowered) / total)
    scale = weights @ abs(all_values) * (2 * slack.max(-1, keepdims=True, initial=0) + 24 + keys / 8)
    p.compute(Near(weights @ all_values, dtype, scale=scale + SMALLEST[dtype]), sd.nn.attention, q, k, v, **options)


@step(1, fusing=1)
def drawn(p):
    """A draw depends on nothing but its key, and a larger one starts with its values."""
    name, shape, key = p.pick("uniform", "bits", "integers"), p.shape(p.rng.randrange(4)), p.rng.randrange(2**32)
    dtype = p.pick_dtype(FLOATS if name == "uniform" else INTEGERS)
    function, options = (
        getattr(sd.random, name),
        {"dtype": dtype} | ({"low": 3, "high": 100} if name == "integers" else {}),
    )
    key, count = sd.random.key(key, device="cpu"), math.prod(shape)
    expected = np.asarray(function(key, count + p.rng.randrange(300), **options))[:count].reshape(shape)
    p.compute(expected, function, p.given(np.array(key)), shape, **options)


@step(1)
def dropout(p):
    x, chance, seed = p.operand(FLOATS), p.pick(0.0, 0.25, 0.5), p.rng.randrange(1000)
    key = sd.random.key(seed, device="cpu")
    kept = np.asarray(sd.random.bernoulli(key, 1 - chance, x.shape))
    wanted = np.where(kept, wide(x.mirror) / (1 - chance), 0)
    expected = Near(wanted, x.dtype, 1 + 2 * p.on_gpu, free=abs(wanted) > LARGEST[x.dtype])
    p.compute(expected, sd.nn.dropout, x, chance, p.given(np.array(key)))
