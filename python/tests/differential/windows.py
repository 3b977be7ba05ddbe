"""Convolution and pooling, from the position of each element of each window."""

import math
from typing import NamedTuple

import numpy as np
from reference import DTYPES, FLOATS

import strida as sd
from differential import draw
from differential.dtypes import FLOATING, INEXACT, NUMBERS, ORDERED, RANGES, cast, wide, working
from differential.expect import Equal, Near, magnitude, rounded, summed
from differential.products import multilinear
from differential.program import step

# From about this many channels, single precision may take Winograd's method.
WINOGRAD_CHANNELS = 8


class Windows(NamedTuple):
    image: tuple
    kernel: tuple
    counts: tuple
    options: dict
    # By element of the kernel and by window: the place in the flattened image, or one past its end for padding.
    places: np.ndarray
    # Likewise, whether it lies within the padding, and not in what `ceil_mode` adds.
    padded: np.ndarray

    def unfold(self, x, fill=0):
        flat = x.reshape(*x.shape[:2], math.prod(self.image))
        return np.concatenate([flat, np.full((*x.shape[:2], 1), fill, x.dtype)], -1)[..., self.places]

    def fold(self, columns):
        flat = np.zeros((*columns.shape[:2], math.prod(self.image) + 1), columns.dtype)
        for tap, places in enumerate(self.places):
            flat[..., places] += columns[:, :, tap]
        return flat[..., :-1].reshape(*columns.shape[:2], *self.image)


def windows(p, size, ceil_mode=False):
    """Windows over an image of about `size` elements."""
    rank, is_plain = p.pick(1, 2, 2, 2, 3), p.chance(0.4)
    image, side = p.shape(rank, max(size, 1), empty=0), p.pick(1, 2, 3, 3, 3, 5 if rank < 3 else 2)
    kernel, counts, options = [], [], {"stride": [], "dilation": [], "padding": []}
    places, inside, padded = 0, True, True
    for axis, length in enumerate(image):
        taps = side if is_plain else p.rng.randint(1, 8 // rank + 1)
        stride, dilation = (1, 1) if is_plain else (p.pick(1, 1, 2, 2, 3, 7), p.pick(1, 1, 1, 2, 3))
        reach = (taps - 1) * dilation + 1
        low = p.pick(0, reach // 2, p.rng.randint(0, reach))
        high = max(p.pick(low, low, p.rng.randint(0, reach)), reach - length - low)
        count = (length + low + high - reach) // stride + 1
        count += ceil_mode and (length + low + high - reach) % stride > 0 and count * stride < length + low
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = taps, count
        at = np.add.outer(np.arange(taps) * dilation, np.arange(count) * stride).reshape(shape) - low
        places, inside, padded = places * length + at, inside & (at >= 0) & (at < length), padded & (at < length + high)
        kernel.append(taps)
        counts.append(count)
        for name, value in zip(options, (stride, dilation, (low, high)), strict=True):
            options[name].append(value)
    flat = math.prod(kernel), math.prod(counts)
    places = np.where(inside, places, math.prod(image)).reshape(flat)
    return Windows(image, tuple(kernel), tuple(counts), options, places, padded.reshape(flat))


@step(5)
def convolve(p):
    dtype, batch, transposed = p.pick_dtype(NUMBERS), p.pick(1, 1, 2, 3) * p.chance(0.98), p.chance(0.3)
    most = min(math.isqrt(p.size) // 2 + 1, 70)
    groups, inputs, outputs = p.pick(1, 1, 1, 2, 3), draw.length(p.rng, most), draw.length(p.rng, most)
    if p.chance(0.2):
        groups, inputs, outputs = inputs, 1, p.pick(1, 1, 2)
    w = windows(p, p.size // (max(batch, 1) * groups * max(inputs, outputs)))
    taps, count = w.places.shape
    options = w.options | {"groups": groups}
    weight = p.new((groups * outputs, inputs, *w.kernel), dtype, tame=True)

    def forward(x, weight):
        columns = w.unfold(x).reshape(batch, groups, inputs * taps, count)
        return (weight.reshape(groups, outputs, -1) @ columns).reshape(batch, groups * outputs, *w.counts)

    def backward(x, weight):
        columns = weight.reshape(groups, outputs, -1).mT @ x.reshape(batch, groups, outputs, count)
        return w.fold(columns.reshape(batch, groups * inputs, taps, count))

    if transposed:
        x = p.new((batch, groups * outputs, *w.counts), dtype)
        options["output_padding"] = [
            (length + sum(padding) - (size - 1) * dilation - 1) % stride
            for length, size, stride, dilation, padding in zip(w.image, w.kernel, *w.options.values(), strict=True)
        ]
    else:
        x = p.new((batch, groups * inputs, *w.image), dtype)
    formula, channels = (backward, inputs) if transposed else (forward, outputs)
    expected = multilinear(formula, (x, weight), taps * (outputs if transposed else inputs))
    if dtype in FLOATS[:3] and min(inputs, outputs) >= WINOGRAD_CHANNELS and expected.values.size:
        # Its error is that of the largest sum in a tile, whose inputs are within a factor of 256.
        expected = expected._replace(scale=np.minimum(expected.scale.max(), 256 * expected.scale))
    if p.chance(0.4):
        options["bias"] = p.new((groups * channels,), dtype, tame=True)
        bias = options["bias"].mirror.reshape([-1] + [1] * len(w.image))
        if dtype in INEXACT:
            bias = wide(bias)
            expected = expected._replace(values=expected.values + bias, scale=expected.scale + abs(bias) * (taps + 16))
        else:
            expected = expected + bias
    p.compute(expected, sd.nn.conv_transpose if transposed else sd.nn.conv, x, weight, **options)


def image(p, dtypes, ceil_mode=False):
    leading = p.pick(1, 1, 2), draw.length(p.rng, min(p.size // 4 + 1, 70))
    w = windows(p, p.size // math.prod(leading), ceil_mode)
    return w, leading, p.pick_dtype(dtypes)


@step(3)
def pool(p):
    averages, ceil_mode = p.chance(0.5), p.chance(0.3)
    w, leading, dtype = image(p, DTYPES if averages else ORDERED, ceil_mode)
    x, shape, options = p.new(leading + w.image, dtype), leading + w.counts, w.options | {"ceil_mode": ceil_mode}
    if not averages:
        lowest = RANGES[dtype][0] if dtype in RANGES else False if dtype == "bool" else -np.inf
        largest = w.unfold(working(x.mirror), lowest).max(2).reshape(shape)
        return p.compute(Equal(rounded(largest, dtype)), sd.nn.max_pool, x, w.kernel, **options)
    options["count_include_pad"] = p.chance(0.5)
    counts = (w.padded if options["count_include_pad"] else w.places < math.prod(w.image)).sum(0).reshape(w.counts)
    values = wide(cast(x.mirror, FLOATING[dtype]))
    total, sizes = (
        w.unfold(v).sum(2).reshape(shape) for v in (values, magnitude(values.real) + magnitude(values.imag))
    )
    total = summed(total, sizes, FLOATING[dtype], len(w.places))
    expected = Near(total.values / counts, total.dtype, 3, total.scale / counts, total.free)
    p.compute(expected, sd.nn.avg_pool, x, w.kernel, **options)


@step(2)
def columns(p):
    folds = p.chance(0.5)
    w, (batch, channels), dtype = image(p, NUMBERS if folds else DTYPES)
    taps, count = w.places.shape
    if not folds:
        x = p.new((batch, channels, *w.image), dtype)
        return p.compute(w.unfold(x.mirror).reshape(batch, -1, count), sd.nn.unfold, x, w.kernel, **w.options)
    x = p.new((batch, channels * taps, count), dtype)
    expected = multilinear(lambda x: w.fold(x.reshape(batch, channels, taps, count)), [x], taps)
    p.compute(expected, sd.nn.fold, x, w.image, w.kernel, **w.options)
