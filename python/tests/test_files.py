"""Loading safetensors files."""

import json

import numpy as np
import pytest
from reference import DTYPES, assert_same, draw
from safetensors.numpy import save_file

import strida as sd

pytestmark = pytest.mark.parametrize("mmap", [False, True])


def write(path, header, data, misalignment=0):
    text = json.dumps(header).encode()
    text += b" " * ((misalignment - len(text)) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_every_dtype_loads_beside_metadata_and_empty_tensors(path, mmap):
    saved = {dtype: draw(dtype, (3, 5)) for dtype in DTYPES if dtype != "complex128"}
    saved |= {"empty": np.zeros((0, 2), "float32"), "no axes": np.array(7)}
    save_file(saved, path, metadata={"format": "np"})
    loaded = sd.load(str(path), mmap=mmap)
    assert loaded.keys() == saved.keys()
    for name, values in saved.items():
        assert_same(loaded[name], values)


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
