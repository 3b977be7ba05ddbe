"""Evaluation, memory, long runs, threads and processes."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import assert_same, draw

import strida as sd

pytestmark = pytest.mark.cpu_only

# The fewest elements that are surely deferred, so that long runs are quick.
DEFERRED = 16_384


def run_python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode().strip()


def growth_since_now():
    sd.release_memory()
    before = sd.memory_use()["live"]
    return lambda measure: sd.memory_use()[measure] - before


def test_eval_returns_its_argument_with_the_values_in_memory():
    x = sd.ones(1_000_000)
    for pack in (lambda y: y), (lambda y: (x, y)), (lambda y: [y, x]):
        growth = growth_since_now()
        pending = pack(x + 1)
        assert growth("live") == 0
        assert sd.eval(pending) is pending
        assert growth("live") >= x.nbytes
        del pending


def test_a_reduction_never_stores_its_operand():
    a = sd.arange(2000.0)
    growth = growth_since_now()
    assert sd.sum((a[:, None] - a) ** 2) == 2000**2 * (2000**2 - 1) / 6
    assert growth("peak") < 2000 * a.nbytes // 8


def test_released_memory_leaves_the_pool():
    sd.ones(1_000_000)
    assert sd.memory_use()["pooled"] > 0
    sd.release_memory()
    assert sd.memory_use()["pooled"] == 0


@pytest.mark.parametrize("ending", ["read", "drop"])
def test_a_long_chain_is_flat_in_memory_and_stack(ending):
    x = sd.zeros(DEFERRED, dtype=sd.float32)
    limit, growth = 8 * x.nbytes, growth_since_now()
    for _ in range(200_000):
        x = x + 1
    if ending == "read":
        assert sd.all(x == 200_000)
    del x
    assert growth("peak") < limit


def test_a_long_run_of_in_place_steps_is_flat_in_memory():
    x = sd.zeros(DEFERRED, dtype=sd.float32)
    growth = growth_since_now()
    for _ in range(20_000):
        x += 1
    assert sd.all(x == 20_000)
    assert growth("peak") < 8 * x.nbytes


def test_a_new_shape_at_every_step_is_flat_in_memory():
    growth = growth_since_now()
    for size in range(100_000, 103_000):
        assert sd.eval(sd.ones(size, dtype=sd.float32) + 1)[-1] == 2
    assert growth("peak") + sd.memory_use()["pooled"] < 16 << 20


def test_threads_share_arrays_pending_or_not():
    values = draw("float64", (200, 200))
    x = sd.asarray(values, copy=True)
    pending, rows = sd.sin(x) + 1, sd.zeros((8, 200 * 200))

    def work(row):
        for _ in range(20):
            rows[row] += 1
            sd.eval(pending * row)
        return (pending @ x).sum().item()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {(pending @ x).sum().item()}
    assert_same(rows, np.full(rows.shape, 20.0))


def test_a_reader_never_sees_half_a_write():
    x = sd.zeros(100_000)

    def write():
        for step in range(200):
            x[...] = sd.asarray(np.full(x.size, step, "float64"))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done():
            assert sd.var(x) == 0
        writer.result()


def test_only_large_work_lets_other_threads_run():
    small, large, go, ran = sd.ones((8, 8)), sd.ones((300, 300)), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(5000):
            small[0] = sd.eval(sd.sum(sd.sin(small @ small) + small))
        assert not ran
        assert any(large @ large is not None and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threaded_work_finishes_in_a_forked_child():
    code = """
import os, signal, warnings, strida as sd
warnings.simplefilter("ignore", DeprecationWarning)
x = sd.ones((500, 500))
work = lambda: (sd.sum(x @ x + x).item(), sd.fft.rfft(x.reshape(-1))[0].item())
expected, pending = work(), x * 2
if (child := os.fork()) == 0:
    signal.alarm(30)
    os._exit(0 if work() == expected and sd.all(pending == 2) else 1)
print(os.waitpid(child, 0)[1], work() == expected)
"""
    assert run_python(code, STRIDA_NUM_THREADS="4") == "0 True"


def test_the_instruction_set_can_be_narrowed():
    assert sd.instruction_set() in ("avx512", "avx2", "neon", "portable")
    assert run_python("import strida; print(strida.instruction_set())", STRIDA_ISA="portable") == "portable"


def test_numpy_is_not_needed():
    code = """
import sys
sys.modules["numpy"] = None
import strida as sd
x = sd.asarray([[1, 2], bytearray(2)])
print((x @ x + [1, 1]).tolist(), x == object())
"""
    assert run_python(code) == "[[2, 3], [1, 1]] False"
