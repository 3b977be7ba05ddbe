"""Bad input raises the exception that NumPy's users catch, and leaves the process alive."""

import itertools

import numpy as np
import pytest

import strida as sd


def containing_itself(*before):
    items = list(before)
    items.append(items)
    return items


def doubled(leaf, times):
    for _ in range(times):
        leaf = [leaf, leaf]
    return leaf


REFUSED = {
    ValueError: [
        "x + sd.ones(2)",
        "x @ x",
        "x.reshape(4)",
        "x.reshape(-1, -1)",
        "x[::0]",
        "x.item()",
        "x.__delitem__(0)",
        "x.to_device('gpu:999')",
        "x.__array_namespace__(api_version='1999.01')",
        "sd.zeros(-1)",
        "sd.zeros((2**40, 2**40))",
        "sd.zeros((1,) * 65)",
        "sd.zeros(itertools.repeat(1))",
        "sd.zeros(1, device='tpu')",
        "sd.eye(-1)",
        "sd.arange(0, 1, 0)",
        "sd.arange(sd.inf)",
        "sd.arange(2**100)",
        "sd.arange(3) ** -1",
        "sd.concat([])",
        "sd.squeeze(x, 0)",
        "sd.moveaxis(x, (0, 1), 0)",
        "sd.broadcast_to(x, (3, 3))",
        "sd.as_strided(x, (7,), (1,))",
        "sd.as_strided(x, (2,), (1,), -1)",
        "sd.result_type()",
        "sd.asarray([[1, 2], [3]])",
        "sd.asarray([1, [2]])",
        "sd.asarray([[1], 2])",
        "sd.asarray([x, x[0]])",
        "sd.asarray(containing_itself())",
        "sd.asarray(containing_itself(1))",
        "sd.asarray(containing_itself(x))",
        "sd.asarray(doubled(0, 63))",
    ],
    sd.AxisError: ["x.sum(2)", "sd.max(x, axis=(0, -2))", "sd.expand_dims(x, 4)", "x[0].mT", "sd.nn.softmax(x, -3)"],
    IndexError: ["x[2]", "x[0, 0, 0]", "x[..., ...]", "x[10**30]", "x[1.0]", "x['a']", "x[[0.5]]", "sd.take(x, [6])"],
    TypeError: [
        "~x",
        "x[0.5:]",
        "x.sum(0.5)",
        "sd.Array()",
        "sd.zeros(2.5)",
        "sd.zeros(1, dtype='float128')",
        "sd.full(1, 'a')",
        "sd.sin(None)",
        "sd.eval([x, 1])",
        "sd.take(x, x)",
        "sd.concat(itertools.repeat(x))",
        "sd.asarray('text')",
        "sd.asarray([1, None])",
        "sd.asarray([1j], dtype=sd.float32)",
        "sd.asarray(np.array(['a']))",
        "sd.asarray(np.array([None]))",
        "sd.asarray(np.datetime64('2020'))",
        "sd.asarray(np.zeros(1, 'i4,i4'))",
        "sd.asarray(np.zeros(1, 'float8_e5m2'))",
    ],
    OverflowError: ["sd.asarray(2**63)", "sd.asarray([10**50])", "sd.full(1, -1, dtype=sd.uint8)", "sd.zeros(2**70)"],
    ZeroDivisionError: ["sd.arange(3) // 0", "1 % sd.arange(100_000)"],
    MemoryError: [
        "sd.ones(2**50, dtype=sd.uint8)",
        "sd.eval(sd.broadcast_to(x, (2**48, 2, 3)) + 1)",
        "sd.broadcast_to(x, (2**48, 2, 3)).tolist()",
        "sd.zeros((2**50, 0)).tolist()",
        "sd.asarray(range(2**50))",
        "sd.asarray(doubled([], 50))",
    ],
}


@pytest.mark.cpu_only
@pytest.mark.parametrize(("error", "code"), [(error, code) for error, codes in REFUSED.items() for code in codes])
def test_bad_input_is_refused(error, code):
    names = {"sd": sd, "np": np, "itertools": itertools, "containing_itself": containing_itself, "doubled": doubled}
    with pytest.raises(error) as caught:
        eval(code, {**names, "x": sd.ones((2, 3))})
    assert caught.type is error


def test_an_axis_error_is_caught_as_either_of_its_bases():
    assert issubclass(sd.AxisError, ValueError)
    assert issubclass(sd.AxisError, IndexError)


def test_a_message_names_the_operation_and_the_operands():
    with pytest.raises(ValueError, match=r"^matmul: inner sizes differ: f32\[3, 4\] @ f32\[5, 6\]$"):
        sd.ones((3, 4), dtype=sd.float32) @ sd.ones((5, 6), dtype=sd.float32)


def test_a_sequence_that_lies_about_its_length_is_refused():
    class Boastful(list):
        def __len__(self):
            return 3

    with pytest.raises(ValueError, match="asarray"):
        sd.asarray(Boastful([1]))


def test_a_sequence_that_is_too_long_for_memory_is_refused():
    x, endless = sd.ones(3), range(2**60)
    for call in (sd.split, sd.array_split, lambda x, order: sd.einsum("i,i", x, x, optimize=order)):
        with pytest.raises(MemoryError):
            call(x, endless)
    with pytest.raises(ValueError, match="pad"):
        sd.pad(x, endless)
    with pytest.raises(ValueError, match="gather"):
        sd.gather(x, [0], offset_dims=endless, collapsed_slice_dims=[0], start_index_map=[0], slice_sizes=[1])
    with pytest.raises(ValueError, match="at most 64"):
        sd.roll(x, [1] * 100, [0] * 100)
    with pytest.raises(TypeError, match="Several"):
        sd.grad(sd.sum, argnums=endless)
