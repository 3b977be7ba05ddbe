"""The module `strida.nn`, against its formulas in double precision."""

import numpy as np
import pytest
from reference import FLOATS, assert_close, assert_same, draw, strided, widen

import strida as sd
from strida import nn


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(dtype, axis, shape):
    x = draw(dtype, shape)
    assert_close(nn.softmax(strided(x), axis=axis), softmax(widen(x), axis), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_layer_norm(dtype, shape):
    x, weight, bias = draw(dtype, shape), draw(dtype, shape[1:], 1), draw(dtype, shape[1:], 2)

    def normal(axis, eps):
        return (widen(x) - widen(x).mean(axis, keepdims=True)) / np.sqrt(widen(x).var(axis, keepdims=True) + eps)

    expected = normal(-1, 1e-5) * widen(weight) + widen(bias)
    assert_close(nn.layer_norm(strided(x), sd.asarray(weight), sd.asarray(bias)), expected, dtype, scale=4)
    assert_close(nn.layer_norm(strided(x), eps=0.5, axis=0), normal(0, 0.5), dtype, scale=1)


def test_attention_with_each_option():
    q, k, v = draw("float32", (2, 5, 8), 1, -1, 1), draw("float32", (2, 9, 8), 2, -1, 1), draw("float32", (9, 3), 3)
    scores, mask, bias = widen(q) @ widen(k).mT, draw("bool", (5, 9)) | np.eye(5, 9, dtype=bool), draw("float32", (9,))
    for options, expected in [
        ({}, scores / 8**0.5),
        ({"scale": 1.0, "causal": True}, np.where(np.tri(5, 9, 4), scores, -np.inf)),
        ({"scale": 1.0, "mask": sd.asarray(mask)}, np.where(mask, scores, -np.inf)),
        ({"scale": 1.0, "mask": sd.asarray(bias)}, scores + bias),
    ]:
        assert_close(nn.attention(*map(sd.asarray, (q, k, v)), **options), softmax(expected) @ v, "float32", scale=4)


def test_activations_are_the_package_s():
    x = sd.asarray([-1.0, 0.5])
    assert (nn.relu, nn.sigmoid, nn.tanh) == (sd.relu, sd.sigmoid, sd.tanh)
    assert_same(nn.gelu(x), sd.gelu(x))
    assert_same(nn.gelu(x, approximate="tanh"), sd.gelu_tanh(x))
    with pytest.raises(ValueError, match="approximate"):
        nn.gelu(x, approximate="erf")
