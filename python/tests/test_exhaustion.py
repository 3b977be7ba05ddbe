"""Running out of memory raises `MemoryError`, however small the allocation that fails, and leaves Strida usable."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.cpu_only, pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")]


def output_of(code, is_quiet=True):
    command = [sys.executable, "-c", "from exhaustion import *\n" + code]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, timeout=300, text=True)
    assert result.returncode == 0, result.stderr
    assert not (is_quiet and result.stderr)
    return result.stdout


def test_work_that_outgrows_memory_is_refused():
    code = """
for room in (5 << 20, 30 << 20):
    for name, work in GREEDY.items():
        assert with_room(room, work) is MemoryError, name
        assert sd.grad(lambda x: (x * x).sum())(SMALL).tolist() == [2, 2, 2], name
"""
    output_of(code)


@pytest.mark.parametrize("name", ["many.safetensors", "many.npz", "many.bpk"])
def test_a_file_of_many_arrays_is_whole_or_refused(tmp_path, name):
    code = f"""
path, arrays = {str(tmp_path / name)!r}, dict.fromkeys(map(str, range(20_000)), SMALL)
for work in (lambda: sd.save(path, arrays), lambda: len(sd.load(path))):
    room = next(room for room in count(0, 3 << 20) if (result := with_room(room, work)) is not MemoryError)
    print(room > 0, result)
"""
    assert output_of(code) == "True None\nTrue 20000\n"


def test_what_fits_is_not_refused(tmp_path):
    code = f"""
import zipfile
folder = Path({str(tmp_path)!r})
sd.save(folder / "notes.safetensors", {{"x": SMALL}}, metadata={{"notes": "word, " * 500_000}})
sd.save(folder / "comment.npz", {{"x": SMALL}})
with zipfile.ZipFile(folder / "comment.npz", "a") as archive:
    archive.comment = b"~" * 30
for path in folder.iterdir():
    assert with_room(30 << 20, lambda: sd.load(path)["x"].tolist()) == [1, 1, 1]
assert with_room(30 << 20, lambda: len(sd.zeros(2_000_000, dtype=sd.uint8).tolist())) == 2_000_000
"""
    output_of(code)


def test_the_pool_is_emptied_before_anything_is_refused():
    code = """
for work in (lambda: sd.stack(MANY[:20_000]), lambda: sd.asarray(range(1_000_000)), LARGE[:500_000].tolist):
    sd.eval([LARGE + 1, LARGE + 2])
    assert sd.memory_use()["pooled"] > 100 << 20 and with_room(1 << 20, work) is not MemoryError
"""
    output_of(code)


def test_a_wrapper_that_python_has_no_room_for_is_dropped_half_made():
    pytest.importorskip("_testcapi")
    code = """
import _testcapi
dicts = []
for wrap in (sd.compile, sd.grad, sd.checkpoint):
    wrap(len)
    for first in range(6):
        # Python reuses the memory of dicts, so these take what it has.
        dicts += [{} for _ in range(200)]
        _testcapi.set_nomemory(first, first + 1)
        try:
            wrap(len)
        except BaseException:
            print("refused")
        _testcapi.remove_mem_hooks()
"""
    assert "refused" in output_of(code, is_quiet=False)


def test_a_random_program_is_right_or_refused():
    assert 50 < int(output_of("print(sum(map(is_refused, range(300))))")) < 250
