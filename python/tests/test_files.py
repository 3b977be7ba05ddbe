"""Files, exchanged with NumPy and the safetensors package."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from reference import DTYPES, LARGE, assert_same, draw, strided
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import strida as sd

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != "bfloat16"]


@pytest.fixture(params=[False, True], ids=["load", "map"])
def mmap(request):
    return request.param


def write(path, header, data, misalignment=0):
    text = json.dumps(header).encode()
    text += b" " * ((misalignment - len(text)) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def assert_all_same(got, expected):
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        assert_same(got[name], values)


def views(dtypes):
    """Strida's views of each dtype, by name."""
    made = {}
    for dtype in dtypes:
        x = sd.asarray(draw(dtype, (5, 7)), copy=True)
        forms = [x, x.T, strided(draw(dtype, (5, 7))), sd.broadcast_to(x[1], (3, 7)), x[2, 3], x[:0]]
        made |= {f"{dtype}/{index}": form for index, form in enumerate(forms)}
    return made | {"pending é": (sd.asarray(draw("int32", LARGE), copy=True) + 1).T}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_every_dtype_loads_beside_metadata_and_empty_tensors(path, mmap):
    saved = {dtype: draw(dtype, (3, 5)) for dtype in DTYPES if dtype != "complex128"}
    saved |= {"empty": np.zeros((0, 2), "float32"), "no axes": np.array(7)}
    save_file(saved, path, metadata={"format": "np"})
    loaded = sd.load(str(path), mmap=mmap)
    assert_all_same(loaded, saved)
    assert sd.load_metadata(path) == {"format": "np"}


@pytest.mark.cpu_only
@pytest.mark.parametrize("misalignment", [0, 1])
def test_mapped_data_is_copied_only_when_unaligned(path, mmap, misalignment):
    values = np.arange(100_000, dtype="float32")
    write(path, {"x": entry("F32", [values.size], 0, values.nbytes)}, values.tobytes(), misalignment)
    before = sd.memory_use()["live"]
    x = sd.load(path, mmap)["x"]
    assert (sd.memory_use()["live"] == before) == (mmap and not misalignment)
    assert_same(x, values)


def test_a_write_never_reaches_the_file(path, mmap):
    save_file({"x": np.zeros(3)}, path)
    x = sd.load(path, mmap)["x"]
    view = x[1:]
    x[1] = 5
    assert (view.tolist(), sd.load(path)["x"].tolist()) == ([5, 0], [0, 0, 0])


@pytest.mark.parametrize(
    ("header", "size", "cause"),
    [
        ({"x": entry("U8", [8], 0, 8)}, 5, "truncated"),
        ({"x": entry("U8", [4], 0, 4), "y": entry("U8", [4], 2, 6)}, 6, "offset"),
        ({"x": entry("F32", [3], 0, 8)}, 8, "shape"),
        ({"x": entry("F8_E4M3", [2], 0, 2)}, 2, "unsupported dtype"),
        ([], 0, "header"),
    ],
)
def test_a_damaged_file_is_an_error_that_names_the_cause(path, mmap, header, size, cause):
    with pytest.raises(ValueError, match=cause):
        sd.load(write(path, header, bytes(size)), mmap)


def test_a_wrong_path_is_the_usual_exception(path, mmap):
    with pytest.raises(FileNotFoundError, match=path.name):
        sd.load(path, mmap)
    with pytest.raises(ValueError, match=r"\.safetensors"):
        sd.load(path.with_suffix(".txt"), mmap)


def test_safetensors_reads_what_is_saved_from_any_view(path):
    saved = views(dtype for dtype in DTYPES if dtype != "complex128")
    sd.save(path, saved, metadata={"format": "np"})
    assert_all_same(saved, load_file(path))
    assert safe_open(path, "np").metadata() == {"format": "np"}


def test_a_quantised_array_is_two_plain_ones_to_other_readers(path, mmap):
    q = sd.quantize(draw("float32", (6, 32)), "int4", block=-1, scale_type="f16")
    sd.save(path, {"w": q})
    assert_all_same({"w": q.codes, "w_scales": q.scales.astype("float16")}, load_file(path))
    loaded = sd.load(path, mmap)["w"]
    assert loaded.scheme == q.scheme
    assert_same(loaded.dequantize(), q.dequantize())


def test_burnpack_holds_arrays_quantised_arrays_and_metadata(tmp_path, mmap):
    saved = views(dtype for dtype in DTYPES if "complex" not in dtype)
    q = sd.quantize(draw("float32", (6, 32)), "int4", block=16)
    sd.save(path := tmp_path / "model.bpk", saved | {"q": q}, metadata={"step": "3"})
    loaded = sd.load(path, mmap)
    assert_same(loaded.pop("q").dequantize(), q.dequantize())
    assert_all_same(loaded, saved)
    assert sd.load_metadata(path) == {"step": "3"}


def test_shards_load_through_their_index(tmp_path, mmap):
    saved = {name: draw("float32", (4, 3), seed) for seed, name in enumerate("abc")}
    for name, values in saved.items():
        save_file({name: values}, tmp_path / f"{name}.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": {name: f"{name}.safetensors" for name in saved}}))
    assert_all_same(sd.load(index, mmap), saved)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_npy_loads_in_any_order_and_version(tmp_path, mmap, dtype):
    for index, shape in enumerate([(), (0, 3), (5,), (3, 4, 5), (301, 257)]):
        values = np.asarray(draw(dtype, shape))
        for form, (order, byte_order) in enumerate(["C<", "F<", "C>", "F>"]):
            path = tmp_path / f"{index}-{form}.npy"
            with path.open("wb") as file:
                stored = values.astype(values.dtype.newbyteorder(byte_order), order=order)
                np.lib.format.write_array(file, stored, version=((index + form) % 3 + 1, 0))
            assert_same(sd.load(path, mmap), values)


@pytest.mark.cpu_only
def test_a_mapped_npy_file_is_not_copied_even_in_fortran_order(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((300, 200), order="F"))
    before = sd.memory_use()["live"]
    x = sd.load(path, mmap=True)
    assert (sd.memory_use()["live"], x.strides) == (before, (1, 300))


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_loads_as_numpy_writes_it(tmp_path, mmap, savez, monkeypatch):
    saved = {name: np.asarray(x) for name, x in views(NUMPY_DTYPES).items()} | {"zeros": np.zeros(3_000_000, "uint16")}
    big = draw("complex64", (9, 2))
    savez(tmp_path / "plain.npz", big.astype(">c8"), **saved)
    savez(tmp_path / "empty.npz")
    # A stream that cannot seek gets each member's sizes after its data.
    stream = io.BytesIO()
    savez(type("Pipe", (), {"read": None, "write": stream.write, "flush": stream.flush})(), big, **saved)
    (tmp_path / "streamed.npz").write_bytes(stream.getvalue())
    # With this limit, a small archive has the Zip64 directory of a huge one.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    savez(tmp_path / "zip64.npz", big, **saved)
    assert b"PK\x06\x06" in (tmp_path / "zip64.npz").read_bytes()

    assert sd.load(tmp_path / "empty.npz", mmap) == {}
    for name in ["plain", "streamed", "zip64"]:
        assert_all_same(sd.load(tmp_path / f"{name}.npz", mmap), saved | {"arr_0": big})


def test_numpy_reads_what_is_saved_from_any_view(tmp_path):
    saved = views(NUMPY_DTYPES)
    for compress in [False, True]:
        for contents in [saved, {}]:
            sd.save(tmp_path / "x.npz", contents, compress=compress)
            with np.load(tmp_path / "x.npz") as file:
                assert_all_same(contents, dict(file))
                assert all((member.compress_type == zipfile.ZIP_DEFLATED) == compress for member in file.zip.filelist)
    for x in saved.values():
        sd.save(tmp_path / "x.npy", x)
        assert_same(x, np.load(tmp_path / "x.npy"))


def test_anything_that_asarray_takes_is_saved(tmp_path):
    sd.save(tmp_path / "x.npz", {"list": [1, 2], "numpy": np.eye(2)[::-1], "number": 1.5})
    assert_all_same(sd.load(tmp_path / "x.npz"), {"list": [1, 2], "numpy": np.eye(2)[::-1], "number": 1.5})


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([{}, 1], object), "object array"),
        (np.zeros(2, [("é", "f4"), ("b", "i2", (3,))]), "structured array"),
        (np.array(["text"]), "unsupported dtype <U4"),
        (np.zeros(2, "datetime64[s]"), r"unsupported dtype <M8\[s\]"),
    ],
)
def test_an_array_that_is_not_of_numbers_is_an_error(tmp_path, mmap, values, cause):
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "x.npz", member=values)
    for name, place in [("x.npy", "x.npy"), ("x.npz", "x.npz: `member.npy`")]:
        with pytest.raises(ValueError, match=f"{place}: .*{cause}"):
            sd.load(tmp_path / name, mmap)


def test_a_name_that_appears_twice_is_an_error(tmp_path, mmap):
    np.save(member := io.BytesIO(), 1)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as file:
        file.writestr("a.npy", member.getvalue())
        with pytest.warns(UserWarning, match="Duplicate"):
            file.writestr("a.npy", member.getvalue())
    with pytest.raises(ValueError, match="appears twice"):
        sd.load(tmp_path / "x.npz", mmap)


@pytest.mark.parametrize(
    ("name", "data", "options", "error", "cause"),
    [
        ("x.npy", sd.ones(2, dtype=sd.bfloat16), {}, TypeError, "no bf16"),
        ("x.safetensors", {"a": 1j}, {}, TypeError, "no complex128"),
        ("x.npy", {"a": 1}, {}, ValueError, "one array"),
        ("x.npy", 1, {"compress": True}, ValueError, "compression"),
        ("x.npz", sd.ones(2), {}, TypeError, "expected a dict"),
        ("x.npz", {1: 1}, {}, TypeError, "str"),
        ("x.npz", {}, {"metadata": {"a": "b"}}, ValueError, "no metadata"),
        ("x.txt", {}, {}, ValueError, "expected a name that ends in"),
        ("missing/x.npy", 1, {}, FileNotFoundError, "missing"),
    ],
)
def test_a_bad_save_is_an_error_and_makes_no_file(tmp_path, name, data, options, error, cause):
    with pytest.raises(error, match=cause):
        sd.save(tmp_path / name, data, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="the limit on a file's size is Unix's")
@pytest.mark.parametrize(("name", "compress"), [("x.safetensors", False), ("x.npz", False), ("x.npz", True)])
def test_a_save_that_runs_out_of_room_leaves_the_old_file_whole(tmp_path, name, compress):
    sd.save(path := tmp_path / name, {"old": [1, 2]})
    script = f"""
import resource, strida as sd
# A software driver keeps its memory in a file, which the limit would cut short.
new = sd.sin(sd.arange(1e5, device="cpu"))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    sd.save({str(path)!r}, {{"new": new}}, compress={compress})
except OSError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ("File too large" in run.stdout, run.stderr) == (True, "")
    assert (list(tmp_path.iterdir()), sd.load(path)["old"].tolist()) == ([path], [1, 2])
