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


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_softmax_and_logsumexp(dtype, shape):
    x = draw(dtype, shape)
    assert_close(nn.log_softmax(strided(x), 0), np.log(softmax(widen(x), 0)), dtype, scale=1)
    for options in [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}]:
        assert_close(nn.logsumexp(strided(x), **options), np.log(np.exp(widen(x)).sum(**options)), dtype, scale=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rms_norm(dtype, shape):
    x, weight = draw(dtype, shape), draw(dtype, shape[:1], 1)
    expected = widen(x) / np.sqrt((widen(x) ** 2).mean(0) + 0.5) * widen(weight)[:, None]
    assert_close(nn.rms_norm(strided(x), sd.asarray(weight), eps=0.5, axis=0), expected, dtype)


def test_batch_norm_with_its_own_statistics_or_given_ones():
    x, weight, bias = draw("float32", (4, 3, 5)), draw("float32", (3,), 1), draw("float32", (3,), 2)
    mean, var = nn.batch_statistics(x)
    assert_close(mean, widen(x).mean((0, 2)), "float32", scale=1)
    assert_close(var, widen(x).var((0, 2)), "float32")
    normal = (widen(x) - widen(x).mean((0, 2), keepdims=True)) / np.sqrt(widen(x).var((0, 2), keepdims=True) + 1e-5)
    assert_close(nn.batch_norm(x), normal, "float32", scale=1)
    assert_close(
        nn.batch_norm(x, mean, var, weight, bias), normal * weight[:, None] + bias[:, None], "float32", scale=4
    )
    with pytest.raises(ValueError, match="both `mean` and `var`"):
        nn.batch_norm(x, mean)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_keeps_what_bernoulli_does(dtype, shape):
    x, key = draw(dtype, shape), sd.random.key(5)
    stays = np.asarray(sd.random.bernoulli(key, 0.7, shape))
    assert_close(nn.dropout(strided(x), 0.3, key), np.where(stays, widen(x) / 0.7, 0), dtype)


def test_rope_is_a_complex_product():
    x, positions = draw("float32", (2, 5, 10)), np.array([3, 0, 70, 2**24 + 1, 9])
    turns = np.exp(1j * (positions[:, None] + 7) * 100.0 ** (-np.arange(4) / 4))
    pairs = widen(x)[..., :8].copy().view("complex128") * turns
    got = nn.rope(x, positions, offset=7, base=100, interleaved=True, width=8)
    assert_close(got, np.concat([pairs.view("float64"), x[..., 8:]], -1), "float32", scale=4)

    pairs = (widen(x)[..., :5] + 1j * x[..., 5:]) * np.exp(1j * np.outer(np.arange(5), 1e4 ** (-np.arange(5) / 5)))
    assert_close(nn.rope(x), np.concat([pairs.real, pairs.imag], -1), "float32", scale=4)


def test_losses_with_each_reduction():
    logits, classes, chances = draw("float32", (6, 4)), np.array([0, 3, 1, 1, 2, 0]), draw("float32", (6, 4), 1, 0, 1)
    logs = np.log(softmax(widen(logits)))
    for reduction, reduce in [("mean", np.mean), ("sum", np.sum), ("none", np.asarray)]:
        for got, losses in [
            (nn.cross_entropy(logits, classes, reduction=reduction), -logs[range(6), classes]),
            (nn.cross_entropy(logits, chances, reduction=reduction), -(logs * chances).sum(1)),
            (nn.mse(logits, chances, reduction=reduction), (widen(logits) - chances) ** 2),
        ]:
            assert_close(got, reduce(losses), "float32", scale=1)
    assert_close(
        nn.cross_entropy(logits, classes, ignore_index=1), -logs[range(6), classes][classes != 1].mean(), "float32"
    )
    with pytest.raises(IndexError, match="cross_entropy" if sd.ones(()).device == "cpu" else "out of range"):
        sd.eval(nn.cross_entropy(logits, classes + 1))
    with pytest.raises(ValueError, match="reduction"):
        nn.mse(logits, chances, reduction="max")


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention_with_grouped_heads(dtype):
    q, k, v = draw(dtype, (6, 2, 8), 1, -1, 1), draw(dtype, (2, 9, 8), 2, -1, 1), draw(dtype, (2, 9, 3), 3)
    expected = softmax(widen(q) @ widen(k).repeat(3, 0).mT / 8**0.5) @ widen(v).repeat(3, 0)
    assert_close(nn.attention(*map(sd.asarray, (q, k, v))), expected, dtype, scale=4)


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
    assert (nn.relu, nn.sigmoid, nn.silu, nn.tanh) == (sd.relu, sd.sigmoid, sd.silu, sd.tanh)
    assert_same(nn.gelu(x), sd.gelu(x))
    assert_same(nn.gelu(x, approximate="tanh"), sd.gelu_tanh(x))
    with pytest.raises(ValueError, match="approximate"):
        nn.gelu(x, approximate="erf")
