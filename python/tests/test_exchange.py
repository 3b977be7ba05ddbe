"""Memory shared through DLPack, the buffer protocol and `__array__`."""

import ctypes
import threading
import weakref

import numpy as np
import pytest
from reference import DTYPES, LARGE, assert_same, draw, strided

import strida as sd

pytestmark = pytest.mark.cpu_only

LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "negative strides": lambda x: x[::-1, ::-2],
    "offset": lambda x: x[1:, 2:],
    "no axes": lambda x: x[1, 2, ...],
}
IMPORTS = [sd.asarray, sd.from_dlpack]
EXPORTS = [np.asarray, np.from_dlpack]


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Versioned(ctypes.Structure):
    """The specification's DLManagedTensorVersioned."""

    _fields_ = (
        *[("major", ctypes.c_uint32), ("minor", ctypes.c_uint32)],
        *[("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p), ("flags", ctypes.c_uint64)],
        *[("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32)],
        *[("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)],
        *[("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64))],
        ("byte_offset", ctypes.c_uint64),
    )


class Edited:
    """A producer whose capsule is another array's, with some fields changed."""

    def __init__(self, array, copy=None, **changes):
        self.capsule = array.__dlpack__(max_version=(1, 0), copy=copy)
        signature = ctypes.PYFUNCTYPE(ctypes.POINTER(Versioned), ctypes.py_object, ctypes.c_char_p)
        self.fields = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(self.capsule, b"dltensor_versioned")[0]
        for name, value in changes.items():
            setattr(self.fields, name, value)

    def __dlpack__(self, **options):
        return self.capsule


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("convert", IMPORTS)
def test_an_import_shares_memory_both_ways(convert, layout):
    theirs = LAYOUTS[layout](draw("float32", (4, 6)))
    ours = convert(theirs, copy=False)
    assert_same(ours, theirs)
    theirs += 1
    assert_same(ours, theirs)
    ours[...] = 7
    ours *= 2
    assert np.all(theirs == 14)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("convert", EXPORTS)
def test_an_export_shares_memory_both_ways(convert, layout, shape):
    values = draw("float32", shape)
    ours = LAYOUTS[layout](sd.asarray(values) * 2)
    theirs = convert(ours, copy=False)
    np.testing.assert_array_equal(theirs, LAYOUTS[layout](values * 2), strict=True)
    ours += 1
    assert_same(ours.copy(), theirs)
    theirs[...] = 7
    assert sd.all(ours == 7)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [(3, 4), (0, 4)])
def test_every_dtype_makes_the_round_trip(dtype, size):
    values = draw(dtype, size)
    ours = strided(values)
    assert_same(ours, values)
    assert_same(sd.asarray(Edited(ours)), values)
    assert_same(sd.from_dlpack(Legacy(ours)), values)
    if dtype != "bfloat16":
        assert_same(sd.from_dlpack(values), np.from_dlpack(ours))


def test_a_capsule_follows_the_specification():
    x = sd.zeros((2, 3), dtype=sd.bfloat16).T
    shared, copied, repeated = Edited(x), Edited(x, copy=True), Edited(sd.broadcast_to(x, (2, 3, 2)))
    fields = shared.fields
    assert (fields.major, fields.device_type, fields.device_id) == (1, *x.__dlpack_device__()) == (1, 1, 0)
    assert (fields.code, fields.bits, fields.lanes) == (4, 16, 1)
    assert (fields.ndim, fields.shape[:2], fields.strides[:2]) == (2, [3, 2], [1, 3])
    assert [producer.fields.flags for producer in (shared, repeated, copied)] == [0, 1, 2]
    assert copied.fields.data != fields.data
    assert '"dltensor"' in repr(x.__dlpack__())
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)


def test_a_byte_offset_is_applied():
    theirs = np.arange(6, dtype="int32")
    ours = sd.from_dlpack(Edited(theirs[:4], byte_offset=8), copy=False)
    theirs[2] = -1
    assert ours.tolist() == [-1, 3, 4, 5]


@pytest.mark.parametrize(
    "changes", [{"device_type": 2}, {"lanes": 4}, {"code": 3}, {"bits": 24}, {"major": 2}, {"ndim": -1}]
)
def test_a_capsule_that_cannot_be_used_is_refused_and_released(changes):
    theirs = np.ones(3)
    alive, producer = weakref.ref(theirs), Edited(theirs, **changes)
    with pytest.raises(BufferError):
        sd.from_dlpack(producer)
    del theirs, producer
    assert alive() is None


@pytest.mark.parametrize("changes", [{"byte_offset": 2**64 - 8}, {"data": 2**64 - 8}, {"data": 8}])
def test_elements_outside_the_address_space_are_refused(changes):
    with pytest.raises((BufferError, ValueError), match="address space"):
        sd.from_dlpack(Edited(np.ones(3)[:: -1 if changes == {"data": 8} else 1], **changes))


class Remote:
    """A producer whose array is on a CUDA device."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, max_version=None, dl_device=None, copy=None):
        if dl_device is None:
            return Edited(np.ones(3), device_type=2).capsule
        if copy is False:
            raise BufferError("it would take a copy")
        return np.arange(3.0).__dlpack__(max_version=max_version, dl_device=dl_device)


def test_a_producer_is_asked_to_copy_to_the_host_only_if_a_device_is_given():
    assert sd.from_dlpack(Remote(), device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="not the host"):
        sd.from_dlpack(Remote())
    with pytest.raises(BufferError, match="would take a copy"):
        sd.from_dlpack(Remote(), device="cpu", copy=False)


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x.__dlpack__(max_version=(1, 0))])
def test_a_deleter_that_runs_python_code_leaves_an_exception_in_flight_alone(hold):
    calls = []
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
    producer = Edited(np.ones(3), deleter=ctypes.cast(deleter, ctypes.c_void_p))
    with pytest.raises(ZeroDivisionError):
        _ = [hold(sd.from_dlpack(producer)), 1 // len(calls)]
    assert len(calls) == 1


def test_a_capsule_is_consumed_once():
    producer = Edited(np.ones(3))
    sd.from_dlpack(producer)
    with pytest.raises(BufferError, match="consumed"):
        sd.from_dlpack(producer)


@pytest.mark.parametrize("convert", IMPORTS)
def test_read_only_memory_is_shared_until_it_is_written(convert):
    base = np.arange(4.0)
    frozen = base[:]
    frozen.flags.writeable = False
    ours = convert(frozen, copy=False)
    base[0] = 9
    assert ours[0] == 9
    for back in (export(ours) for export in EXPORTS):
        assert np.shares_memory(back, base)
        assert not back.flags.writeable
    assert not np.shares_memory(np.from_dlpack(Legacy(ours)), base)
    with pytest.raises(BufferError):
        ours.__dlpack__(copy=False)
    ours[1] = -1
    assert (ours.tolist(), base.tolist()) == ([9, -1, 2, 3], [9, 1, 2, 3])


def test_a_legacy_capsule_is_shared_but_never_written():
    theirs = np.zeros(2)
    ours = sd.from_dlpack(Legacy(theirs))
    theirs[0] = 1
    ours[1] = 2
    assert (ours.tolist(), theirs.tolist()) == ([1, 2], [1, 0])


def test_a_legacy_capsule_gets_a_copy_of_a_view_that_repeats_elements():
    repeated = sd.broadcast_to(sd.zeros(1), (3,))
    assert not np.shares_memory(np.from_dlpack(Legacy(repeated)), np.asarray(repeated))


def test_copies_share_nothing():
    theirs, ours = np.zeros(3), sd.zeros(3)
    for convert in IMPORTS:
        convert(theirs, copy=True)[0] = 1
    for convert in EXPORTS:
        convert(ours, copy=True)[0] = 1
    np.array(ours)[0] = 1
    assert ours.tolist() == theirs.tolist() == [0, 0, 0]
    assert np.asarray(ours, dtype="int8").dtype == "int8"


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float32", "complex64", "complex128"])
def test_any_numpy_layout_and_byte_order_is_read(dtype):
    values = draw(dtype, (4, 6))
    records = np.zeros(values.shape, [("pad", "u1"), ("value", dtype)])
    records["value"] = values
    unaligned = np.frombuffer(b"\0" + values.tobytes(), dtype, offset=1).reshape(values.shape)
    swapped = values.astype(values.dtype.newbyteorder())
    for theirs in records["value"], unaligned, swapped, np.asfortranarray(values), np.broadcast_to(values[0], (4, 6)):
        for layout in [*LAYOUTS.values(), lambda x: x[:0]]:
            assert_same(sd.asarray(layout(theirs)), layout(theirs).astype(dtype))


@pytest.mark.parametrize("size", [(1,) * 63 + (2,), (0,) * 64])
def test_swapped_bytes_are_read_at_the_highest_rank(size):
    ours = sd.asarray(np.full(size, 258, ">i4"))
    assert (ours.shape, ours.reshape(-1).tolist()) == (size, [258] * ours.size)


@pytest.mark.parametrize("convert", IMPORTS)
def test_the_producer_lives_as_long_as_any_view(convert):
    theirs = np.arange(5.0)
    alive, view = weakref.ref(theirs), convert(theirs)[1:]
    del theirs
    assert view.tolist() == [1, 2, 3, 4]
    assert alive() is not None
    del view
    assert alive() is None


@pytest.mark.parametrize("convert", EXPORTS)
def test_an_export_outlives_its_array_and_then_frees_it(convert):
    before = sd.memory_use()["live"]
    theirs = convert(sd.full(1_000_000, 3))
    sd.zeros(1_000_000)
    assert np.all(theirs == 3)
    del theirs
    assert sd.memory_use()["live"] == before


def test_the_deleter_may_run_on_a_thread_without_the_gil():
    theirs = np.ones(3)
    alive, producer = weakref.ref(theirs), Edited(sd.from_dlpack(theirs))
    del theirs
    rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
    rename(producer.capsule, b"used_dltensor_versioned")
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(producer.fields.deleter)
    consumer = threading.Thread(target=deleter, args=(ctypes.addressof(producer.fields),))
    consumer.start()
    consumer.join()
    sd.devices()
    assert alive() is None


def test_a_finaliser_may_use_the_array_whose_write_set_it_off():
    theirs, seen = np.zeros(3), []
    theirs.flags.writeable = False
    ours = sd.asarray(theirs)
    weakref.finalize(theirs, lambda: seen.append(ours.tolist()))
    del theirs
    ours[0] = 1
    assert seen == [[1, 0, 0]]


@pytest.mark.parametrize("direction", ["import", "export"])
def test_shared_memory_is_read_at_the_call_and_never_later(direction):
    values, other = draw("float64", LARGE), sd.ones((3, *LARGE))
    ours = sd.asarray(values.copy(), copy=direction == "export")
    earlier = ours * 2
    theirs = np.asarray(ours)
    results = earlier, ours + 1, ours * other, ours[0] + other, ours.astype(sd.float64), +ours, ours**1, ours.real
    stored = sd.zeros(LARGE)
    stored[...] = ours
    theirs[...] = np.nan
    repeated = np.broadcast_to(values, other.shape)
    expected = values * 2, values + 1, repeated, values[0] + np.ones(other.shape), *[values] * 5
    for got, wanted in zip([*results, stored], expected, strict=True):
        assert_same(got, wanted)
