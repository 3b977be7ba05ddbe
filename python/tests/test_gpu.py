"""Devices. The tests that are marked need an adapter, and `scripts/test gpu` runs them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import strida as sd

gpu = pytest.mark.gpu


def output_of(code, **environment):
    command = [sys.executable, "-c", "import strida as sd\n" + code]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=120, text=True)
    return result.returncode, result.stdout.strip(), result.stderr.strip().rpartition("\n")[2]


def test_without_an_adapter_asking_for_one_is_an_error():
    none = {"WGPU_BACKEND": "noop"}
    cause = "no adapter was found: a Vulkan, Metal or DirectX 12 driver is needed"
    assert output_of("print(sd.devices(), sd.adapters())", **none)[:2] == (0, "['cpu'] {}")
    code, _, error = output_of("sd.ones(1, device='cpu').to_gpu()", **none)
    assert (code, error) == (1, f"ValueError: gpu: {cause}")
    code, printed, error = output_of("print(sd.ones(1, device='cpu') + 1); sd.ones(1)", STRIDA_DEVICE="gpu", **none)
    assert (code, printed, error) == (1, "[2.]", f'ValueError: ones: STRIDA_DEVICE is "gpu", but {cause}: f64[1]')


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_no_driver_is_loaded_until_a_gpu_is_asked_for():
    code = "sd.eval(sd.ones((300, 300)).to_cpu() @ sd.ones(300)); print('vulkan' in open('/proc/self/maps').read())"
    assert output_of(code, STRIDA_DEVICE="")[:2] == (0, "False")


@gpu
def test_arrays_are_made_on_a_device_and_move_between_them(tmp_path):
    sd.save(tmp_path / "x.npy", np.ones(2))
    sd.save(tmp_path / "x.npz", {"x": sd.ones(2, device="gpu")})
    on_cpu, on_gpu = (sd.ones(2, device=device) for device in ("cpu", "gpu"))
    made = [
        sd.asarray([1, 1], device="gpu"),
        sd.asarray(np.ones(2), device="gpu:0"),
        sd.asarray(on_cpu, dtype=sd.int8, device="gpu"),
        sd.from_dlpack(np.ones(2), device="gpu"),
        sd.astype(on_cpu, sd.float16, device="gpu"),
        sd.full(2, 1, device="gpu"),
        sd.full(2, on_gpu[0]),
        sd.linspace(1, on_gpu[0], 2),
        sd.arange(0, 2, on_gpu[0]) * 0 + 1,
        sd.ones_like(on_gpu),
        sd.ones_like(on_cpu, device="gpu"),
        sd.eye(2, device="gpu").sum(axis=0),
        sd.arange(2, device="gpu") * 0 + 1,
        sd.load(tmp_path / "x.npy", mmap=True, device="gpu"),
        sd.load(tmp_path / "x.npz", device="gpu")["x"],
        on_cpu.to_gpu(),
    ]
    assert [(x.device, x.to_cpu().device, x.tolist()) for x in made] == [("gpu", "cpu", [1, 1])] * len(made)
    assert on_gpu.to_device("gpu") is on_gpu
    assert sd.zeros_like(on_cpu).device == "cpu"
    assert repr(on_gpu) == "Array([1., 1.], dtype=float64, device='gpu')"
    with pytest.raises(ValueError, match="needs a copy to be on gpu"):
        sd.asarray(on_cpu, device="gpu", copy=False)


@gpu
def test_lists_numpy_arrays_and_keys_follow_the_array_that_they_meet():
    def work(x):
        x[[0, 2]] = np.array([[5.0], [7.0]])
        x += [1, 0, 1]
        y = sd.where([True, False, True], np.ones(3) @ x, sd.take(x, [1, 0, 1], axis=1)).clip([0, 1, 2], None)
        return sd.nn.dropout(sd.index_add(y, np.array([0, 0]), [1.0, 2.0, 3.0]), 0.5, sd.random.key(1, device="cpu"))

    on_cpu, on_gpu = (work(sd.arange(9.0, device=device).reshape((3, 3))) for device in ("cpu", "gpu"))
    assert (on_cpu.device, on_gpu.device, on_gpu.tolist()) == ("cpu", "gpu", on_cpu.tolist())
    with pytest.raises(ValueError, match="add: the operands are on gpu and on cpu"):
        on_gpu + on_cpu


@gpu
def test_other_libraries_get_a_copy_when_they_ask_for_one():
    x = sd.arange(4.0, device="gpu")[::-1]
    copies = [np.asarray(x), np.from_dlpack(x, device="cpu")]
    x[0] = 9
    assert [copy.tolist() for copy in copies] == [[3, 2, 1, 0]] * 2
    assert x.__dlpack_device__() == (15, 0)
    with pytest.raises(BufferError, match="call `to_cpu` first"):
        np.from_dlpack(x)
    with pytest.raises(ValueError, match="the array is on gpu"):
        np.asarray(x, copy=False)


@gpu
def test_eval_waits_and_raises_what_the_values_depend_on():
    x = sd.arange(3, device="gpu")
    for late, kind in (x[[3]], IndexError), (6 // x, ZeroDivisionError), (x ** (x - 1), ValueError):
        for read in sd.eval, np.asarray, str, sd.Array.tolist:
            with pytest.raises(kind):
                read(late + 1)
    assert x.tolist() == [0, 1, 2]


@gpu
def test_a_compiled_function_runs_on_the_device_of_its_arguments():
    step = sd.compile(lambda x, w: sd.nn.softmax(sd.tanh(x @ w + 1) * [1.0, 2.0, 3.0]))
    x, w = np.arange(12.0, dtype=np.float32).reshape(3, 4) / 9, np.ones((4, 3), np.float32)
    results = [step(sd.asarray(x, device=device), sd.asarray(w, device=device)) for device in ("cpu", "gpu") * 2]
    assert [result.device for result in results] == ["cpu", "gpu"] * 2
    np.testing.assert_allclose(results[3], results[0], rtol=1e-5)


@gpu
@pytest.mark.parametrize("dtype", [sd.float16, sd.bfloat16, sd.float32, sd.float64])
def test_a_fused_step_that_is_always_zero_multiplies_like_any_other(dtype):
    def work(x):
        z = x.astype(sd.complex128)
        return [str(y.tolist()) for y in (x * x.imag, x.imag * x, z * z)]

    x = sd.asarray([-2, sd.inf, sd.nan], dtype=dtype, device="cpu")
    assert work(x.to_gpu()) == work(x)


@gpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_child_is_told_that_it_cannot_use_the_gpu():
    code = """
import os
x = sd.eval(sd.ones(3, device="gpu"))
if os.fork() == 0:
    try:
        print(sd.ones(2, device="cpu").sum(), flush=True)
        x.tolist()
    except ValueError as error:
        print(error, flush=True)
    del x
    os._exit(0)
assert os.wait()[1] == 0
print(x.sum())
"""
    code, printed, _ = output_of(code)
    assert (code, printed.splitlines()[::2]) == (0, ["2.0", "3.0"])
    assert "cannot be used after `fork`" in printed


@gpu
def test_a_process_can_end_with_work_in_flight():
    code = "x = sd.ones((700, 700), dtype=sd.float32, device='gpu')\nfor _ in range(3): x = sd.nn.softmax(x @ x)"
    assert output_of(code)[0] == 0


@gpu
def test_lists_of_classes_and_positions_go_to_the_arrays_device():
    x = sd.arange(8, dtype=sd.float32, device="cpu").reshape((2, 4))
    for function in sd.nn.cross_entropy, sd.nn.rope:
        np.testing.assert_allclose(np.asarray(function(x.to_gpu(), [0, 1])), np.asarray(function(x, [0, 1])), rtol=1e-5)
