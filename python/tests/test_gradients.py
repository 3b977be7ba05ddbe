"""The transforms as Python calls them. The engine's tests check each rule against finite differences."""

import gc
import json
import runpy
import weakref
from collections import OrderedDict, deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import pytorch_gradients

import strida as sd

RECORDED = json.loads(pytorch_gradients.RECORD.read_text())


def listed(tree):
    if isinstance(tree, dict):
        return {key: listed(value) for key, value in tree.items()}
    return (
        [listed(item) for item in tree] if isinstance(tree, tuple | list) else tree if tree is None else tree.tolist()
    )


@pytest.mark.parametrize("name", pytorch_gradients.CASES)
def test_gradients_are_pytorchs(name):
    arguments = pytorch_gradients.arguments(name)
    gradient = sd.grad(lambda *args: pytorch_gradients.loss(sd, name, *args), argnums=range(len(arguments)))
    for function in (gradient, sd.compile(gradient)):
        ours = pytorch_gradients.flat(each.to_cpu() for each in function(*map(sd.asarray, arguments)))
        np.testing.assert_allclose(ours, RECORDED[name], rtol=1e-10, atol=1e-11)


def test_a_gradient_nests_as_its_argument_does():
    class Layer(NamedTuple):
        w: sd.Array
        b: float

    weights = {"layers": [Layer(sd.asarray([1.0, 2.0]), 0.5), None], "unused": np.ones(2, np.float32)}

    def loss(x, weights, *, scale):
        return scale * sd.sum(weights["layers"][0].w * x + weights["layers"][0].b)

    value, (ours, theirs) = sd.value_and_grad(loss, argnums=(-1, 0))(sd.asarray([3.0, 4.0]), weights, scale=2)
    assert listed([value, ours, theirs]) == [24, {"layers": [[[6, 8], 4], None], "unused": [0, 0]}, [2, 4]]
    assert isinstance(ours["layers"][0], Layer)
    assert ours["unused"].dtype == sd.float32
    assert sd.grad(loss).__name__ == "loss"


def test_auxiliary_results_may_be_anything_and_come_out_plain():
    def function(x):
        return sd.sum(x * x), {"twice": 2 * x, "note": print}

    x = sd.asarray([1.0, 2.0])
    gradient, aux = sd.grad(function, has_aux=True)(x)
    (value, _), _ = sd.value_and_grad(function, has_aux=True)(x)
    assert listed([gradient, value]) == [[2, 4], 5]
    assert np.asarray(aux["twice"].to_cpu()).tolist() == [2, 4]
    assert sd.vjp(function, x, has_aux=True)[2]["note"] is sd.jvp(function, [x], [x], has_aux=True)[2]["note"] is print


def test_jvp_and_vjp_take_and_give_nests():
    def function(pair, y):
        return {"product": pair[0] * y, "rest": (pair[1] + y, y > 0)}

    result, pullback = sd.vjp(function, (2.0, 3.0), 5.0)
    assert listed(result) == {"product": 10, "rest": [8, True]}
    assert listed(pullback({"rest": (10, None), "product": 1.0})) == [[5, 10], 12]
    assert listed(pullback({"product": 1.0, "rest": None})) == [[5, 0], 2]
    assert listed(sd.jvp(function, ((2.0, 3.0), 5.0), ((1.0, None), 0.5))[1]) == {"product": 6, "rest": [0.5, False]}


def test_derivatives_nest_and_branch():
    def piecewise(x):
        return x**3 if x > 0 and float(x) < 10 else -4 * x

    assert listed([sd.grad(piecewise)(2.0), sd.grad(sd.grad(piecewise))(2.0), sd.grad(piecewise)(-1.0)]) == [12, 12, -4]
    assert sd.jvp(sd.grad(piecewise), (2.0,), (0.5,))[1] == 6
    assert sd.grad(lambda x: x * sd.stop_gradient({"x": x})["x"])(3.0) == 3


def test_writes_inside_the_function_are_differentiated_and_stay_there(shape):
    def function(x):
        out = sd.zeros_like(x)
        view = out[1:]
        view += x[:-1] ** 2
        out[0] = x[-1]
        out[:0].fill(x.sum())
        out[out > 100] = 0
        x *= 3
        return sd.sum(out + x)

    x = sd.full(shape, 2.0)
    expected = np.full(shape, 7.0)
    expected[-1] = 4
    for gradient in (sd.grad(function), sd.compile(sd.grad(function))):
        assert gradient(x).tolist() == expected.tolist()
    assert sd.all(x == 2)


def test_elements_lists_and_numpys_functions_keep_the_derivative():
    def function(x):
        parts = sd.asarray([x[0] * x[1], sum(x), 1.0]) + sd.full(3, x[2]) + x[[1, 1, 0]]
        return np.sum(np.square(x)) + parts.sum()

    assert sd.grad(function)(sd.asarray([1.0, 2.0, 3.0])).tolist() == [6, 8, 10]


def test_compile_goes_inside_and_outside():
    scale = sd.asarray(2.0)

    def loss(x):
        return sd.sum(sd.compile(lambda y: y * x)(x * scale))

    outside = sd.compile(sd.grad(loss))
    for value in (2.0, 3.0, 4.0):
        scale[...] = value
        assert outside(sd.ones(2)).tolist() == sd.grad(loss)(sd.ones(2)).tolist() == [2 * value] * 2
    scale = sd.asarray(5.0)
    assert outside(sd.ones(2)).tolist() == [10, 10]


def test_state_that_the_function_updates_is_plain_afterwards():
    running = sd.zeros(2)

    def loss(x):
        running[...] = 0.5 * running + x
        return sd.sum(x * x)

    for function in (sd.grad(loss), sd.compile(sd.grad(loss))):
        running[...] = 0
        for _ in range(3):
            function(sd.asarray([4.0, 8.0]))
        assert np.asarray(running.to_cpu()).tolist() == [7, 14]


@pytest.mark.cpu_only
def test_numpys_memory_is_read_at_the_call():
    data, x = np.array([2.0, 3.0]), np.array([1.0, 1.0])
    _, pullback = sd.vjp(lambda x: x * x * sd.asarray(data), x)
    data[:] = x[:] = 0
    assert listed(pullback(sd.ones(2))) == [[4, 6]]
    with pytest.raises(TypeError, match="another library shares the memory"):
        sd.grad(lambda x: sd.asarray(data).__setitem__(0, x))(1.0)


@pytest.mark.cpu_only
def test_a_custom_vjp_may_call_other_libraries():
    def cube_root(name, x, scale=1.0):
        return np.cbrt(np.asarray(x)) * float(scale)

    def forward(name, x, scale):
        return cube_root(name, x, scale), (x, scale)

    def backward(name, residuals, cotangent):
        assert name == "fixed"
        return cotangent * residuals[1] / (3 * residuals[0] ** (2 / 3)), None

    function = sd.custom_vjp(cube_root, nondiff_argnums=(0,))
    function.defvjp(forward, backward)
    assert function("fixed", 8.0) == 2
    assert sd.grad(lambda x: function("fixed", x=x, scale=6.0))(8.0).item() == pytest.approx(0.5)
    assert sd.jvp(lambda x: function("fixed", x, 6.0), (8.0,), (2.0,))[1].item() == pytest.approx(1)


def test_a_custom_jvp_serves_every_order_and_follows_what_it_captures():
    factor = sd.asarray(2.0)

    @sd.custom_jvp
    def function(x):
        return x

    @function.defjvp
    def _(primals, tangents):
        return function(*primals), factor * function(*primals) * tangents[0]

    assert listed([sd.grad(function)(3.0), sd.grad(sd.grad(function))(3.0)]) == [6, 12]
    compiled = sd.compile(sd.grad(function))
    assert compiled(sd.asarray(3.0)) == 6
    factor = sd.asarray(5.0)
    assert compiled(sd.asarray(3.0)) == 15


def test_a_checkpoint_runs_again():
    calls = []

    @sd.checkpoint
    def block(weights, x, power):
        calls.append(power)
        return {"y": (weights["w"] * x) ** power}

    assert sd.grad(lambda w: block({"w": w}, sd.asarray(2.0), 3)["y"])(1.0) == 24
    assert calls == [3, 3]


def test_a_checkpoint_takes_any_object_and_gives_plain_values_back():
    class Layer:
        @sd.checkpoint
        def forward(self, x, activation):
            return activation(x), 3

    def loss(x):
        y, count = Layer().forward(x, sd.square)
        assert type(count) is int
        return y

    assert sd.grad(loss)(4.0) == 8


@pytest.mark.parametrize("cache", [lambda: sd.zeros(1), lambda: [sd.zeros(())]])
def test_a_write_to_an_argument_that_would_be_lost_is_refused(cache):
    def store(x, cache):
        cache[0] = x
        return x

    custom = sd.custom_vjp(store)
    custom.defvjp(lambda *args: (store(*args), None), lambda _, cotangent: (cotangent, None))
    for function in (sd.checkpoint(store), custom):
        with pytest.raises(TypeError, match="writes to an argument"):
            sd.grad(function)(1.0, cache())


def test_a_compiled_function_follows_the_pullback_or_the_quantised_array_that_it_names():
    pull, look_up = sd.compile(lambda v: pullback(v)[0]), sd.compile(lambda v: v * table.dequantize())
    for value in (1.0, 2.0, 4.0):
        pullback, table = sd.vjp(sd.square, value)[1], sd.quantize(sd.full(1, 127 * value, sd.float32), "int8")
        assert listed([pull(sd.ones(())), look_up(sd.ones(1))]) == [2 * value, [127 * value]]


def test_a_warm_compiled_function_is_differentiated_through_any_capture():
    queue = deque([sd.ones(())])
    compiled = sd.compile(lambda y: y * queue[0])
    assert compiled(sd.ones(())) == 1
    assert sd.grad(lambda x: queue.appendleft(x) or compiled(sd.ones(())))(2.0) == 1


def test_a_step_that_a_write_displaces_is_released_after_the_array_is_unlocked():
    def loss(x):
        def double(x):
            return 2 * x

        y = sd.checkpoint(double)(x)
        weakref.finalize(double, lambda: seen.append(y.device))
        del double
        y[...] = 3 * x
        return y

    seen = []
    assert (sd.grad(loss)(1.0), len(seen)) == (3, 1)


def test_a_cycle_through_a_pullback_is_collected():
    class Layer:
        def forward(self, x):
            return x * x

    layer = Layer()
    layer.pullback, alive = sd.vjp(sd.checkpoint(layer.forward), 3.0)[1], weakref.ref(layer)
    gc.collect()
    assert layer.pullback(1.0) == (6,)
    del layer
    gc.collect()
    assert alive() is None


def test_exceptions_pass_through_whole():
    def fail(*_):
        raise LookupError("mine")

    function = sd.custom_vjp(sd.sin)
    function.defvjp(lambda x: (x, None), fail)
    for loss in (fail, function, sd.grad(function)):
        with pytest.raises(LookupError, match="mine"):
            sd.grad(loss)(1.0)
    assert sd.grad(sd.sin)(0.0) == 1


def test_nothing_outlives_the_call():
    class Residuals:
        pass

    def forward(x):
        residuals = Residuals()
        alive.append(weakref.ref(residuals))
        return x, residuals

    function, alive, kept = sd.custom_vjp(sd.positive), [], []
    function.defvjp(forward, lambda _, cotangent: (cotangent,))
    sd.grad(lambda x: kept.append(function(x)) or function(x))(1.0)
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sd.grad(sd.exp)(sd.ones(3)), ValueError, r"expected a loss with no axes.*f64\[3\]"),
        (lambda: sd.grad(lambda x: x * 1j)(1.0), TypeError, "real float dtype"),
        (lambda: sd.grad(lambda x: float(x) ** 2)(1.0), TypeError, "Strida's arrays, not float"),
        (lambda: sd.grad(sd.sin)(1), TypeError, "argument 0 is int64"),
        (
            lambda: sd.grad(sd.add, 1)(0, {"a": [1.0, None, sd.arange(2)]}),
            TypeError,
            r"argument 1\['a'\]\[2\] is int64",
        ),
        (lambda: sd.grad(len)([OrderedDict(w=sd.ones(2))]), TypeError, r"argument 0\[0\] is OrderedDict"),
        (lambda: sd.grad(sd.sin, 1)(1.0), TypeError, "no argument 1"),
        (lambda: sd.grad(sd.add, (0, -2))(1.0, 2.0), ValueError, "named twice"),
        (lambda: sd.grad(sd.sin, has_aux=True)(1.0), TypeError, "to return a pair"),
        (lambda: sd.grad(sd.custom_jvp(sd.sin))(1.0), TypeError, "custom_jvp: .* not been given its rule"),
        (lambda: sd.jvp(sd.sin, (1.0,), (1.0, 2.0)), TypeError, "a tangent for each of 1"),
        (lambda: sd.jvp(sd.sin, (sd.ones(2),), (sd.ones(3),)), ValueError, r"tangent 0 to be f64\[2\]"),
        (lambda: sd.vjp(lambda x: {"y": x}, 1.0)[1]({"z": 1.0}), TypeError, "does not nest"),
        (lambda: sd.vjp(lambda x: np.array(x.tolist()), 1.0), TypeError, "another library's array"),
        (lambda: sd.grad(lambda x: np.asarray(x.to_cpu()))(1.0), TypeError, "being differentiated"),
        (lambda: sd.grad(lambda x: sd.arange(0, 5, x).sum())(1.0), TypeError, "being differentiated"),
        (lambda: sd.grad(lambda x: sd.nn.attention(*[sd.eye(2)] * 3, scale=x).sum())(1.0), TypeError, "being diff"),
        (lambda: sd.grad(lambda x: sd.var(sd.ones(3), ddof=x))(1.0), TypeError, "being differentiated"),
        (lambda: sd.grad(lambda x: sd.linalg.norm(sd.ones(3), x))(1.0), TypeError, "being differentiated"),
        (lambda: sd.grad(lambda x: sd.histogram(sd.ones(3), range=(0, x)))(1.0), TypeError, "being differentiated"),
        (lambda: sd.grad(np.sinc)(1.0), TypeError, "sinc is left to NumPy.* no derivative"),
        (lambda: sd.grad(lambda x: sd.quantize(x, "int8"))(sd.ones(2)), TypeError, "quantize: .* no derivative"),
    ],
)
def test_what_cannot_be_differentiated_is_an_error_that_names_it(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.gpu
def test_cotangents_follow_their_values_between_devices():
    gradient = sd.grad(lambda x: sd.sum((x.to_device("gpu") ** 2).to_cpu()))(sd.asarray([1.0, 2.0], device="cpu"))
    assert (gradient.device, gradient.tolist()) == ("cpu", [2, 4])


@pytest.mark.cpu_only
def test_the_example_learns_to_read_digits():
    assert runpy.run_path(str(Path(__file__).parents[1] / "examples/digits.py"))["main"]() > 0.97
