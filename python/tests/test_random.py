"""The arguments, defaults and errors of `strida.random`. The Rust tests follow each stream to the bit."""

import numpy as np
import pytest
from reference import COMPLEX, FLOATS, INTEGERS, assert_same, strided, widen

import strida as sd
from strida import random

KEY = random.key(42)
COUNT = 100_000


def values(x):
    return widen(np.asarray(x))


def test_threefry_of_zeros_is_the_published_block():
    for dtype in ("uint32", "int32"):
        blocks = random.threefry(np.zeros(2, dtype), strided(np.zeros((3, 2), dtype)))
        assert_same(blocks, np.array([[0x6B200159, 0x99BA4EFE]] * 3).astype(dtype))


def test_keys_are_arrays_that_split_and_fold():
    assert_same(random.key(2**32 + 5), np.array([1, 5], "uint32"))
    assert random.key(-1).tolist() == random.key(np.uint64(2**64 - 1)).tolist() == [2**32 - 1] * 2
    first, second = random.split(KEY)
    assert (first.tolist(), second.tolist()) == ([1832780943, 270669613], [64467757, 2916123636])
    assert_same(random.fold_in(KEY, 5), np.asarray(random.split(KEY, (2, 3))[1, 2]))
    assert_same(random.normal(np.asarray(second), 5), np.asarray(random.normal(second, (5,))))
    assert random.uniform(first).item() != random.uniform(second).item()


def test_the_defaults():
    draws = [random.bits(KEY), random.uniform(KEY), random.normal(KEY), random.integers(KEY, (), 5)]
    draws += [random.bernoulli(KEY), random.categorical(KEY, [0.0, 1.0])]
    assert [x.dtype.name for x in draws] == ["uint32", "float64", "float64", "int64", "bool", "int64"]
    assert all(x.shape == () for x in draws)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_values_fill_their_range_and_never_reach_its_end(dtype):
    for bounds in [{}, {"minval": -3, "maxval": 5}]:
        low, high = bounds.values() or (0, 1)
        x = random.uniform(KEY, (COUNT,), dtype=dtype, **bounds)
        fractions = (values(x) - low) / (high - low)
        assert x.dtype.name == dtype
        assert 0 <= fractions.min() < 0.001
        assert 0.99 < fractions.max() < 1
        assert abs(fractions.mean() - 0.5) < 0.004


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_normal_values_have_a_variance_of_one(dtype):
    x = random.normal(KEY, (COUNT,), dtype)
    assert x.dtype.name == dtype
    assert abs(values(x).mean()) < 0.015
    assert abs(values(x).var() - 1) < 0.02


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_both_ends_of_a_dtype(dtype):
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert set(random.integers(KEY, 99, highest - 1, highest, dtype, endpoint=True).tolist()) == {highest - 1, highest}
    assert set(random.randint(KEY, 99, lowest, lowest + 2, dtype).tolist()) == {lowest, lowest + 1}
    assert set(random.integers(KEY, 99, 3, dtype=dtype).tolist()) == {0, 1, 2}
    assert_same(random.integers(KEY, 99, lowest, highest + 1, dtype), np.asarray(random.bits(KEY, 99, dtype)))


def test_a_chance_may_be_a_number_or_an_array():
    chances = np.array([0, 0.25, 1], "float32")
    assert random.bernoulli(KEY, chances).shape == (3,)
    np.testing.assert_allclose(values(random.bernoulli(KEY, chances, (COUNT, 3))).mean(0), chances, rtol=0.02)
    assert_same(random.bernoulli(KEY, 0.25, 999), np.asarray(random.bernoulli(KEY, sd.full(999, 0.25))))


def test_categories_follow_their_logits():
    chances = np.array([[0.5, 0.0, 0.5], [0.0, 0.1, 0.9]])
    draws = values(random.categorical(KEY, np.log(chances).T, axis=0, shape=(COUNT, 2)))
    np.testing.assert_allclose([np.bincount(column) / COUNT for column in draws.T], chances, rtol=0.04)


def test_a_permutation_is_of_a_count_or_of_slices():
    order, x = values(random.permutation(KEY, 50)), np.arange(100).reshape(2, 50)
    assert sorted(order) == list(range(50)) != list(order)
    assert_same(random.permutation(KEY, x, axis=1), x[:, order])
    assert_same(random.permutation(KEY, strided(x.T)), x.T[order])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (OverflowError, "key: .* does not fit", lambda: random.key(2**64)),
        (TypeError, "normal: expected a key", lambda: random.normal(7, 3)),
        (ValueError, r"split: expected a key.*u32\[2, 2\]", lambda: random.split(random.split(KEY))),
        (TypeError, "uniform: expected a real float", lambda: random.uniform(KEY, 3, "int32")),
        (ValueError, "uniform: expected bounds in order", lambda: random.uniform(KEY, 3, minval=2)),
        (ValueError, "integers: there are no integers", lambda: random.integers(KEY, 3, 0)),
        (OverflowError, "integers: .* fit u8", lambda: random.integers(KEY, 3, 0, 257, "uint8")),
        (ValueError, "bernoulli: expected a chance", lambda: random.bernoulli(KEY, -0.1)),
        (ValueError, "categorical: ", lambda: random.categorical(KEY, sd.zeros((2, 3)), shape=(3,))),
        (sd.AxisError, "permutation: axis 1", lambda: random.permutation(KEY, [1, 2], axis=1)),
        (ValueError, "not negative", lambda: random.permutation(KEY, -1)),
    ],
)
def test_bad_arguments_are_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()
