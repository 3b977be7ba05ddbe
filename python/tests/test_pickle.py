"""Pickling, the buffer protocol, and the size that an array reports."""

import hashlib
import io
import pickle
import sys

import numpy as np
import pytest
from reference import DTYPES, assert_same, draw, strided

import strida as sd

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def address(buffer):
    return np.frombuffer(buffer, "uint8").ctypes.data


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_view_survives_any_protocol(dtype, protocol):
    values = draw(dtype, (4, 6))
    x = strided(values)
    cube = sd.permute_dims(sd.array(values).reshape(2, 3, 4), (1, 2, 0))
    for original in [x, x[:0], x[1, 2], cube, sd.broadcast_to(x[0], (3, 6))]:
        loaded = pickle.loads(pickle.dumps(original, protocol))
        assert_same(loaded, np.asarray(original))
        assert loaded.device == original.device
        loaded[...] = True
    assert_same(x, values)


def test_deferred_values_are_computed_and_the_order_of_axes_is_kept():
    x = sd.ones((300, 200)).T + 1
    loaded = pickle.loads(pickle.dumps(x))
    assert loaded.strides == (1, 200)
    assert np.asarray(loaded).flags.writeable
    assert_same(loaded, np.full((200, 300), 2.0))


@pytest.mark.cpu_only
def test_out_of_band_buffers_are_not_copied_and_never_change():
    x, buffers = sd.arange(6000.0).reshape(60, 100).T, []
    first = np.asarray(x).ctypes.data
    header = pickle.dumps(x, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(header, buffers=buffers)
    assert len(header) < 200
    assert [address(buffer) for buffer in buffers] == [first] == [np.asarray(loaded).ctypes.data]
    x[0, 0], loaded[0, 0] = 7, 8
    assert [x[0, 0], loaded[0, 0], pickle.loads(header, buffers=buffers)[0, 0]] == [7, 8, 0]


def test_a_buffer_may_be_unaligned_but_not_of_another_size():
    buffers = []
    header = pickle.dumps(sd.arange(3.0), 5, buffer_callback=buffers.append)
    shifted = memoryview(b"?" + bytes(buffers[0]))[1:]
    assert_same(pickle.loads(header, buffers=[shifted]), [0.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="23 bytes"):
        pickle.loads(header, buffers=[shifted[1:]])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("options", [{}, {"format": "int4", "block": (1, 32), "scale_type": "f16"}, {"block": (2, -1)}])
def test_a_quantised_array_survives(options, protocol):
    whole = sd.quantize(draw("float32", (6, 64)), **options)
    for original in (whole, whole.T):
        loaded = pickle.loads(pickle.dumps(original, protocol))
        assert (loaded.scheme, loaded.device) == (original.scheme, original.device)
        assert_same(loaded.dequantize(), np.asarray(original.dequantize()))


def test_a_named_tuple_of_results_survives():
    result = sd.linalg.qr(sd.eye(2))
    loaded = pickle.loads(pickle.dumps(result))
    assert type(loaded) is type(result)
    assert_same(loaded.R, np.asarray(result.R))


def test_the_size_counts_the_elements_once():
    x, header = sd.ones((100, 400), sd.float32), sys.getsizeof(sd.ones(0))
    views = [x, x + 1, x[:10], sd.broadcast_to(x, (3, 100, 400))]
    assert [sys.getsizeof(view) - header for view in views] == [160_000, 160_000, 16_000, 160_000]
    assert 40_000 < sys.getsizeof(sd.quantize(x)) < 41_000


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
def test_a_memoryview_shares_any_view(dtype):
    values = draw(dtype, (3, 5))
    x = strided(values)
    view = memoryview(x)
    assert (view.format, view.shape, view.tobytes()) == (memoryview(values).format, (3, 5), values.tobytes())
    np.asarray(view)[1] = values[1] = 1
    assert_same(x, values)
    assert memoryview(x[1, 1]).shape == ()
    assert memoryview(x[:0]).nbytes == 0
    del x
    assert view.tobytes() == values.tobytes()


@pytest.mark.cpu_only
def test_a_borrower_gets_only_what_it_can_use():
    x = sd.zeros((2, 2), sd.uint8)
    assert io.BytesIO(b"abcd").readinto(x) == 4
    assert hashlib.sha256(x).digest() == hashlib.sha256(b"abcd").digest()
    assert memoryview(sd.broadcast_to(x, (2, 2, 2))).readonly
    with pytest.raises(BufferError, match="adjacent"):
        hashlib.sha256(x.T)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(sd.ones(1, sd.bfloat16))
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(b"ab").readinto(sd.asarray(b"cd"))


@pytest.mark.gpu
def test_a_gpu_s_memory_is_not_lent():
    with pytest.raises(BufferError, match="to_cpu"):
        memoryview(sd.ones(1, device="gpu"))
