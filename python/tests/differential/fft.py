"""Fourier transforms."""

import math

import numpy as np
from reference import DTYPES

import strida as sd
from differential import draw
from differential.dtypes import EPSILON, ORDERED, REAL, complex_of, double
from differential.expect import require
from differential.program import ANY_RANK, step


@step(5)
def transform(p):
    name = p.pick("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn")
    x = p.operand(ORDERED if name.startswith(("r", "ih")) else DTYPES, ANY_RANK[1:], tame=True, filled=True)
    axes = p.rng.sample(range(x.rank), p.rng.randint(1, min(x.rank, 3)) if name.endswith("n") else 1)
    lengths = [x.shape[axis] if p.chance(0.7) else p.rng.randint(1, x.shape[axis] * 3 // 2 + 1) for axis in axes]
    gives_reals = name.startswith(("ir", "h"))
    if gives_reals and p.chance(0.7):
        lengths[-1] = max(1, 2 * x.shape[axes[-1]] - p.pick(1, 2))
    arguments = (lengths, axes) if name.endswith("n") else (lengths[0], axes[0])
    norm = p.pick("backward", "ortho", "forward")
    values = double(x.mirror)
    wanted = getattr(np.fft, name)(values, *arguments, norm)
    dtype = REAL[complex_of(x.dtype)] if gives_reals else complex_of(x.dtype)
    count = math.prod(lengths)
    gain = 1 if norm == "ortho" else count ** (0.5 if (norm == "backward") != name.startswith("i") else -0.5)

    def check(got):
        require((got.dtype, got.shape) == (dtype, wanted.shape), f"{got.dtype}{got.shape}")
        error, size = (np.sqrt(np.sum(abs(part) ** 2, tuple(axes))) for part in (got - wanted, values))
        # NumPy's own error is as large in double precision, and bins that are left out double a real signal's energy.
        allowed = (2 + math.log2(count) / 4) * (EPSILON[dtype] + EPSILON["float64"]) * size * gain * 2**gives_reals
        require((error <= allowed).all(), f"{np.max(error / allowed)} times the tolerance")

    p.compute(check, getattr(sd.fft, name), x, *arguments, norm)


@step(1)
def shift(p):
    name, x = p.pick("fftshift", "ifftshift"), p.operand(ranks=ANY_RANK[1:])
    axes = None if p.chance(0.5) else draw.axis(p.rng, x.rank)
    p.compute(getattr(np.fft, name)(x.mirror, axes), getattr(sd.fft, name), x, axes)
