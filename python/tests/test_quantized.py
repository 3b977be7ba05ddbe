"""Quantised arrays against NumPy. The engine's own tests cover the formats and the kernels."""

import copy

import numpy as np
import pytest

import strida as sd

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((40, 64), dtype=np.float32)


@pytest.mark.parametrize(("format", "low", "high"), [("int8", -127, 127), ("int4_full", -8, 7), ("int2", -1, 1)])
def test_blocks_are_scaled_by_their_largest_magnitude(format, low, high):
    q = sd.quantize(WEIGHTS, format, block=16)
    blocks = WEIGHTS.reshape(40, 4, 16)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / np.float32((high - low) / 2)
    np.testing.assert_array_equal(q.scales, scales[..., 0])
    np.testing.assert_array_equal(sd.dequantize(q), (np.rint(blocks / scales).clip(low, high) * scales).reshape(40, 64))


def test_e5m2_is_the_high_byte_of_float16():
    codes = np.arange(256, dtype=np.uint8)
    q = sd.QuantizedArray.from_parts(codes, 1.0, 256, "e5m2")
    np.testing.assert_array_equal(q.dequantize(), (codes.astype(np.uint16) << 8).view(np.float16))


def test_the_attributes_describe_it_and_rebuild_it():
    q = sd.quantize(WEIGHTS, "e2m1", block=(-1, 16), scale_type="ue8m0").T
    assert (q.shape, q.ndim, q.size, q.nbytes, q.packed_axis) == ((64, 40), 2, 2560, 1280 + 16, 0)
    assert sd.scheme(q) == q.scheme == {"format": "e2m1", "block": (16, -1), "scale_type": "ue8m0"}
    again = sd.QuantizedArray.from_parts(q.codes, q.scales, q.shape, **q.scheme, packed_axis=q.packed_axis)
    np.testing.assert_array_equal(again.dequantize(), q.dequantize())
    np.testing.assert_array_equal(sd.quantize(WEIGHTS.T, **q.scheme, scales=q.scales).dequantize(), q.dequantize())
    assert sd.quantize(np.ones((2, 3, 4))).mT.shape == (2, 4, 3)


@pytest.mark.cpu_only
def test_writes_to_its_parts_never_reach_it():
    codes, scales = np.ones(4, np.uint8), np.ones((), np.float32)
    q = sd.QuantizedArray.from_parts(codes, sd.asarray(scales, copy=False), 4)
    codes[:], scales[()], q.codes[:], q.scales[()] = 2, 2, 3, 3
    np.asarray(q.codes)[:] = 4
    assert q.dequantize().tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("rows", [1, 5, 50])
@pytest.mark.parametrize("block", [None, 32, (8, 1), 5])
def test_products_take_it_on_either_side(rows, block):
    q, x = sd.quantize(WEIGHTS, "int4", block=block), RNG.standard_normal((rows, 40), dtype=np.float32)
    expected = x.astype(np.float64) @ np.asarray(q.dequantize())
    for product in x @ q, sd.asarray(x) @ q, sd.matmul(x, q), (q.T @ x.T).T, sd.matmul(q.T, x.T).T:
        assert product.dtype == sd.float32
        np.testing.assert_allclose(product, expected, atol=2e-5)


def test_take_gives_dequantised_slices():
    q, indices = sd.quantize(WEIGHTS, "int4", block=(3, 32)), [[0, -1], [7, 7]]
    for axis in 0, 1:
        np.testing.assert_array_equal(sd.take(q, indices, axis=axis), np.take(q.dequantize(), indices, axis=axis))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: sd.quantize(WEIGHTS, "int3"), ValueError, "expected one of the formats"),
        (lambda q: sd.quantize(WEIGHTS, scale_type="f8"), ValueError, "expected one of the scale types"),
        (lambda q: sd.quantize(WEIGHTS, block=-2), ValueError, "lengths above 0, or -1"),
        (lambda q: sd.quantize([1, 2]), TypeError, "expected a real float dtype"),
        (lambda q: q @ q.T, TypeError, "unsupported operand"),
        (lambda q: sd.matmul(q, q.T), TypeError, "only one factor may be quantised"),
        (lambda q: sd.take(q, [0]), ValueError, "expected an axis"),
        (lambda q: sd.take(q, [40], axis=0), IndexError, "index 40 is out of range"),
        (lambda q: sd.dequantize(WEIGHTS), TypeError, "QuantizedArray"),
        (lambda q: sd.exp(q), TypeError, "QuantizedArray"),
    ],
)
def test_misuse_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(sd.quantize(WEIGHTS))


def test_weights_can_be_copied_and_load_in_order(tmp_path):
    weights = copy.deepcopy({"z": sd.ones(2), "a": sd.quantize(sd.ones(4), "int8")})
    sd.save(tmp_path / "weights.safetensors", weights)
    assert list(sd.load(tmp_path / "weights.safetensors")) == ["a", "z"]
