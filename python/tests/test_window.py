"""Convolution, pooling, `unfold` and `fold`, against NumPy's sliding windows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import strida as sd

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 9, 11))
W = RANDOM.standard_normal((6, 2, 3, 2))
OPTIONS = {"stride": (2, 1), "padding": [(1, 2), 1], "dilation": (1, 2)}


def windows(fill):
    """`X` as [batch, channels, rows, columns, 3, 2], with `OPTIONS`."""
    padded = np.pad(X, [(0, 0), (0, 0), (1, 2), (1, 1)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::2, :, :, ::2]


def check(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=1e-12, strict=True)


def test_conv_takes_groups_and_a_bias():
    bias = np.arange(6.0)
    sums = np.einsum("ngchwij,gocij->ngohw", windows(0).reshape(2, 2, 2, 5, 11, 3, 2), W.reshape(2, 3, 2, 3, 2))
    check(sd.nn.conv(X, W, bias, groups=2, **OPTIONS), sums.reshape(2, 6, 5, 11) + bias[:, None, None])


def test_pooling_reduces_each_window():
    check(sd.nn.max_pool(X, (3, 2), **OPTIONS), windows(-np.inf).max((4, 5)))
    check(sd.nn.avg_pool(X, (3, 2), **OPTIONS), windows(0).mean((4, 5)))
    check(sd.nn.avg_pool(X, (3, 2), count_include_pad=False, **OPTIONS), np.nanmean(windows(np.nan), (4, 5)))
    assert sd.nn.max_pool(X, 2).shape == (2, 4, 4, 5)
    assert sd.nn.max_pool(X, 2, ceil_mode=True).shape == (2, 4, 5, 6)


def test_unfold_orders_rows_by_channel_and_then_by_tap():
    check(sd.nn.unfold(X, (3, 2), **OPTIONS), windows(0).transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 55))


def test_fold_and_conv_transpose_are_adjoints():
    columns, features = RANDOM.standard_normal((2, 24, 55)), RANDOM.standard_normal((2, 6, 5, 11))
    folded = sd.nn.fold(columns, (9, 11), (3, 2), **OPTIONS)
    check(np.vdot(folded, X), np.vdot(columns, sd.nn.unfold(X, (3, 2), **OPTIONS)))
    spread = sd.nn.conv_transpose(features, W, groups=2, output_padding=(1, 0), **OPTIONS)
    check(np.vdot(spread, X), np.vdot(features, sd.nn.conv(X, W, groups=2, **OPTIONS)))


@pytest.mark.parametrize(
    ("padding", "shape"), [("valid", (7, 10)), ("same", (9, 11)), (2, (11, 14)), ((0, 1), (7, 12)), ([(0, 1)], (8, 11))]
)
def test_padding_has_several_spellings(padding, shape):
    assert sd.nn.conv(X, W, padding=padding, groups=2).shape[2:] == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "full"}, "padding: expected"),
        ({"padding": [(1, 2, 3)]}, "a pair"),
        ({"padding": -1}, "not negative"),
        ({"stride": 0}, "conv: .* at least 1"),
        ({"stride": (1, 1, 1)}, "each of 2 spatial axes"),
        ({"padding": 2**62}, "too large"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sd.nn.conv(X, W, groups=2, **options)
