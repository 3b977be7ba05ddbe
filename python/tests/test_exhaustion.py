"""Running out of memory raises `MemoryError`, however small the allocation that fails, and leaves Strida usable."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.cpu_only, pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")]


def output_of(code):
    command = [sys.executable, "-c", "from exhaustion import *\n" + code]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, timeout=300, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_work_that_outgrows_memory_is_refused():
    code = """
for room in (5 << 20, 30 << 20):
    for name, work in GREEDY.items():
        assert with_room(room, work) is MemoryError, name
        assert sd.grad(lambda x: (x * x).sum())(SMALL).tolist() == [2, 2, 2], name
"""
    output_of(code)


def test_a_random_program_is_right_or_refused():
    assert 50 < int(output_of("print(sum(map(is_refused, range(300))))")) < 250
