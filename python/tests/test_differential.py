"""A quick share of the random programs, and faults planted to show that they would be found."""

from collections import Counter

import numpy as np
import pytest
from differential import run
from differential.expect import Mismatch

import strida as sd

DEVICE = sd.empty(0).device
# Each program makes a software driver compile shaders of its own.
SLOWNESS = 1 if DEVICE == "cpu" else 60
LARGE = 19_000


def search(count, size=None):
    tally = Counter()
    for seed in range(count):
        run(seed, DEVICE, tally, size)
    return tally


@pytest.mark.parametrize(("count", "size"), [(4000, None), (300, LARGE)])
def test_programs_agree_with_numpy_and_give_the_same_bits_however_they_run(count, size):
    tally = search(count // SLOWNESS, size)
    assert tally["replayed"] > 0


def slightly_off(real):
    return lambda x: (y := real(x)) + y * (4 * sd.finfo(y.dtype).eps)


def dropping_the_last(real):
    return lambda x, **options: real(x[:-1] if x.ndim == 1 and x.size > 64 else x, **options)


def copying(real):
    return lambda x, axes: real(x, axes).copy()


def aliasing(real):
    return lambda x: x


def stale(real):
    def compile(function):
        results = []
        return lambda arguments: (results.append(function(arguments)), results[0])[1]

    return compile


def changing_what_was_pending(real):
    def evaluate(arrays):
        for x in arrays if type(arrays) is list else ():
            if x.dtype == np.float32 and x.shape == (x.size,) and x.strides == (1,):
                x[...] = sd.nextafter(x, sd.inf)
        return real(arrays)

    return evaluate


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("exp", slightly_off),
        ("sum", dropping_the_last),
        ("permute_dims", copying),
        ("array", aliasing),
        ("compile", stale),
        ("eval", changing_what_was_pending),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, name, fault):
    monkeypatch.setattr(sd, name, fault(getattr(sd, name)))
    with pytest.raises(Mismatch):
        search(4000)
