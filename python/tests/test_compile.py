"""`compile` gives what plain code gives, to the bit, and `profile` shows what ran."""

import functools
import gc
import sys
import threading
import types
import typing
import weakref

import numpy as np
import pytest

import strida as sd


def draw(*shape, seed=0, dtype=np.float32):
    return sd.asarray(np.random.default_rng(seed).standard_normal(shape).astype(dtype), copy=True)


def assert_same(got, expected):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()


def counted(function):
    """The compiled function, and a list with an entry for each time that the Python code ran."""
    runs = []

    def wrapper(*args, **kwargs):
        runs.append(None)
        return function(*args, **kwargs)

    return sd.compile(wrapper), runs


def block(x, w):
    heads = sd.permute_dims(sd.reshape(sd.nn.layer_norm(x) @ w, (len(x), 4, -1)), (1, 0, 2))
    mixed = sd.reshape(sd.permute_dims(sd.nn.attention(heads, heads, heads, causal=True), (1, 0, 2)), x.shape)
    return x + sd.nn.gelu(mixed @ w.T + 1) @ w


def stencil(x, w):
    y = sd.zeros_like(x)
    y[1:-1] = x[2:] - x[:-2]
    y[0] += w[0]
    y[y < 0] = 0
    y[x[:, 0] > 1] = 2
    y[1:, x[0] > 1] = sd.max(w)
    y[..., x[1] > 1, None] = 3
    y[sd.argmax(x[:3], axis=1) % len(x)] = w[1]
    y[1:] = y[:-1]
    return y / sd.max(y)


def solver(x, w):
    a = w @ w.T + sd.eye(len(w), dtype=w.dtype)
    return sd.linalg.vector_norm(sd.linalg.solve(a, x.T), axis=0) + sd.abs(sd.fft.rfft(x)[:, 1])


@pytest.mark.parametrize("function", [block, stencil, solver])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "width"), [(3, 8), (37, 64), (200, 128)])
def test_results_have_the_plain_bits(function, dtype, rows, width):
    w = draw(width, width, dtype=dtype)
    passed, captured = sd.compile(function), sd.compile(lambda x: function(x, w))
    for seed in range(3):
        x = draw(width, rows, seed=seed, dtype=dtype).T if seed == 2 else draw(rows, width, seed=seed, dtype=dtype)
        assert_same(passed(x, w), function(x, w))
        assert_same(captured(x), function(x, w))


def test_arguments_and_results_nest():
    class Pair(typing.NamedTuple):
        low: object
        high: object

    def function(bounds, table, *, name):
        return {name: [bounds.low + table["x"][0], None], "pair": Pair(bounds.high * table["scale"], 1.5)}

    compiled, runs = counted(function)
    for value in (1, 2):
        bounds = Pair(sd.asarray(value), np.array([value, 0]))
        result = compiled(bounds, {"x": [sd.asarray(10)], "scale": 3}, name="sum")
        assert (int(result["sum"][0]), result["sum"][1]) == (10 + value, None)
        assert (result["pair"].low.tolist(), result["pair"].high) == ([3 * value, 0], 1.5)
    assert len(runs) == 1


def test_plain_values_that_differ_get_their_own_traces():
    compiled, runs = counted(lambda x, y: x * y)
    x = sd.asarray([1], dtype=sd.int8)
    for y in [1, 1.0, True, 0.0, -0.0, 1j, np.float32(0), np.float32(-0.0), float("nan")] * 2:
        assert_same(compiled(x, y), x * y)
    assert len(runs) == 9


def test_a_value_that_always_changes_ends_the_tracing():
    traced = []
    compiled = sd.compile(lambda x, rate: (traced.append("traced" in repr(x)), x * rate)[1])
    assert [float(compiled(sd.asarray(2.0), step / 4)) for step in range(1000)] == [step / 2 for step in range(1000)]
    assert 64 <= sum(traced) < 70


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "use",
    [bool, float, int, np.asarray, np.from_dlpack, sd.Array.tolist, sd.nonzero, lambda x: x[x > 0]],
)
def test_reading_a_traced_array_is_a_clear_error(use):
    with pytest.raises(TypeError, match="values are traced"):
        sd.compile(lambda x: use(x))(sd.ones(()) if use in (float, int) else sd.ones(1))


def test_other_mistakes_are_clear_errors():
    x, loop = sd.ones(2), []
    loop.append(loop)
    with pytest.raises(TypeError, match="expected a function"):
        sd.compile(3)
    with pytest.raises(TypeError, match=r"hashable values .* not set"):
        sd.compile(lambda x, y: x)(x, {1})
    with pytest.raises(TypeError, match=r"expected a result .* not object"):
        sd.compile(lambda x: object())(x)
    with pytest.raises(ValueError, match="nested more than"):
        sd.compile(lambda x: x)(loop)
    with pytest.raises(ValueError, match="4194304 items or more"):
        sd.compile(len)(functools.reduce(lambda shared, _: [shared, shared], range(40), []))
    with pytest.raises(ValueError, match="matmul: inner sizes differ"):
        sd.compile(lambda x: x @ sd.ones(3))(x)
    with pytest.raises(sd.linalg.LinAlgError, match=r"solve: the matrix is singular: f64\[2, 2\], f64\[2\]"):
        sd.compile(lambda x: sd.linalg.solve(sd.ones((2, 2)), x))(x)


@pytest.mark.cpu_only
def test_a_captured_array_is_read_afresh():
    model = {"own": draw(64, 64), "numpy": np.ones(64, np.float32)}
    model["shared"] = sd.asarray(model["numpy"])

    def function(x):
        return x @ (model["own"] * 2) + model["numpy"] + sd.exp(model["shared"])

    (compiled, runs), x = counted(function), draw(32, 64)
    for step in range(5):
        assert_same(compiled(x), function(x))
        model["own"][step] += 1
        model["numpy"][step] = step
    assert len(runs) == 2
    np.asarray(model["own"])[...] = 3
    assert_same(compiled(x), function(x))
    model["own"] = draw(64, 64, seed=1)
    assert_same(compiled(x), function(x))


OFFSET = 0


def test_a_variable_that_is_bound_anew_is_read_afresh(monkeypatch):
    compiled, history = sd.compile(lambda x: x * scale + OFFSET), []
    for step in range(3):
        scale = sd.asarray(step)
        history.append(scale)
        assert int(compiled(sd.asarray(5))) == 5 * step
    monkeypatch.setitem(globals(), "OFFSET", 7)
    assert int(compiled(sd.asarray(5))) == 17


@pytest.mark.parametrize("make", [lambda x: sd.asarray(x, copy=True), sd.asarray])
@pytest.mark.parametrize("size", [4, 40_000])
@pytest.mark.parametrize("extra", [1, 200])
def test_writes_reach_arguments_and_captured_arrays(make, size, extra):
    def run(wrap):
        state, a, b = (make(np.arange(size, dtype=np.float32) * scale) for scale in (1, 2, 3))

        def step(x, y):
            before = x.copy()
            x[...] = y
            y[...] = before
            x += 1
            state[::2] += x[0]
            return functools.reduce(sd.add, [y] * extra, state)

        step, results = wrap(step), []
        for arguments in [(a, b), (a, b), (b[::-1], a), (a, a), (a, a[::-1]), (state, b), (a, b)]:
            results.append(step(*arguments))
        return [*results, state, a, b]

    for got, expected in zip(run(sd.compile), run(lambda step: step), strict=True):
        assert_same(got, expected)


def test_results_share_memory_as_plain_ones_do():
    def run(wrap):
        table, x = sd.zeros(3), sd.zeros(8)[4:]

        def function(x):
            y = x + 1
            return x[::-2], table[1:], sd.zeros(2), y[1:], y, x + 1

        function, seen = wrap(function), []
        for _ in range(3):
            results = function(x)
            for index, result in enumerate(results):
                result += 10**index
            seen.append([array.tolist() for array in (x, table, *results)])
        return seen

    assert run(sd.compile) == run(lambda function: function)


def in_place(state, x):
    if not state:
        state["total"] = sd.zeros(2)
    state["total"] += x
    return state["total"] * 1


def rebinding(state, x):
    state["total"] = state.get("total", 0) + x
    return state["total"] * 1


def remembering(state, x):
    previous, state["previous"] = state.get("previous", x), x
    return x - previous


def drawing(state, x):
    state["key"], key = sd.random.split(state.get("key", sd.random.key(0)))
    return x + sd.random.normal(key, (2,))


def counting(state, x):
    state["steps"] += 1
    return x / state["steps"]


def swapping(state, x):
    state["back"][...] = functools.reduce(sd.maximum, [x] * 30, state["front"] + 1)
    state["front"], state["back"] = state["back"], state["front"]
    return state["front"] * 1


def measuring(state, x):
    """The norm of zeros is one that a replay gives up on."""
    state["steps"] += 1
    state["total"] = state.get("total", 0) + x * state["steps"]
    return state["total"] + sd.linalg.vector_norm(x * 0)


def scratching(state, x):
    scratch = sd.asarray(np.zeros(2))
    for _ in range(30):
        scratch += x
    return scratch * 1


@pytest.mark.parametrize("step", [in_place, rebinding, remembering, drawing, counting, swapping, measuring, scratching])
@pytest.mark.parametrize("is_argument", [False, True])
def test_state_that_a_function_keeps_for_itself_moves_on(step, is_argument):
    def run(wrap):
        states = {counting: {"steps": 0}, measuring: {"steps": 0}, swapping: {"front": draw(2), "back": draw(2)}}
        state = states.get(step, {})
        function = functools.partial(wrap(step), state) if is_argument else wrap(functools.partial(step, state))
        return [function(draw(2, seed=seed)).tolist() for seed in range(80)]

    assert run(sd.compile) == run(lambda function: function)


def test_a_call_that_fails_while_it_is_traced_leaves_no_traced_array_behind():
    model = types.SimpleNamespace(last=sd.zeros(2), history=[])

    @sd.compile
    def step(x, y):
        model.last = model.last + x
        model.history.append(x)
        return x @ y

    with pytest.raises(ValueError, match="inner sizes differ"):
        step(sd.ones(2), sd.ones(3))
    assert (model.last.tolist(), model.history) == ([0, 0], [])
    step(sd.ones(2), sd.ones(2))
    assert [array.tolist() for array in (model.last, *model.history)] == [[1, 1], [1, 1]]


@pytest.mark.parametrize("convert", [sd.asarray, lambda array: array])
def test_a_numpy_array_that_is_refilled_is_read_with_each_filling(convert):
    def function(x):
        scratch = np.zeros(2)
        for value in range(3):
            scratch[:] = value
            x = x + convert(scratch)
        return x

    compiled = sd.compile(function)
    assert [compiled(sd.ones(2)).tolist() for _ in range(2)] == [[4, 4]] * 2


def test_looking_for_state_runs_none_of_the_users_code():
    class Touchy:
        def __getattribute__(self, name):
            raise AssertionError(name)

    touchy, gone = Touchy(), weakref.proxy(Touchy())
    assert sd.compile(lambda x: x + 1 if x.ndim else (touchy.size, gone.size))(sd.zeros(1)).tolist() == [1]


def test_a_table_that_is_built_once_does_not_stop_replays():
    tables = {}

    def function(x):
        if not tables:
            tables["squares"] = sd.arange(3) ** 2
        return x + tables["squares"]

    compiled, runs = counted(function)
    assert [compiled(sd.asarray(step)).tolist() for step in range(5)][-1] == [4, 5, 8]
    assert len(runs) == 2


def test_arrays_and_settings_that_are_replaced_anywhere_are_read_afresh():
    class Base:
        offset = 0

        @staticmethod
        def finish(x):
            return settings.finish(sd.sum(x, axis=settings.axes))

    class Layer(Base):
        def __init__(self, weight):
            self.weight, self.notes = weight, []

        def __call__(self, x):
            return super().finish(x.reshape(1, -1) * self.weight * (2 if settings.double else 1)) + self.offset

    settings, flat = types.SimpleNamespace(double=False, axes=(0,), finish=sd.abs), sd.arange(4.0)
    model = {"layers": [Layer(flat[:2]), Layer(np.ones(2))]}

    def function(x):
        return functools.reduce(lambda x, layer: layer(x), model["layers"], x)

    (compiled, runs), x, layers = counted(sd.compile(function)), sd.ones(2), model["layers"]
    changes = [
        lambda: setattr(layers[0], "weight", flat[2:]),
        lambda: setattr(layers[1], "weight", np.full(2, 5.0)),
        lambda: setattr(settings, "double", True),
        lambda: setattr(settings, "finish", sd.negative),
        lambda: setattr(settings, "axes", (0, 1)),
        lambda: setattr(layers[1], "offset", 3),
        lambda: layers.append(Layer(flat[::2])),
        lambda: layers[0].notes.append(flat),
    ]
    for change in changes:
        assert_same(compiled(x), function(x))
        change()
    assert_same(compiled(x), function(x))
    # NumPy's arrays are on the CPU, and a function that works on two devices runs at every call.
    assert len(runs) == len(changes) + (x.device != "cpu")


def test_a_count_of_traces_does_not_cause_more():
    count = 0

    @sd.compile
    def function(x):
        nonlocal count
        count += 1
        return x + 1

    for size in [1, 2, 1, 2, 1]:
        function(sd.ones(size))
    assert count == 2


def test_a_compiled_method_keeps_its_name_and_can_be_collected():
    class Layer:
        def __init__(self, scale):
            self.scale = sd.asarray(scale)
            self.bound = sd.compile(self.forward)

        @sd.compile
        def forward(self, x):
            """Scales."""
            return x * self.scale

    assert [int(Layer(scale).bound(sd.asarray(3))) for scale in (1, 2)] == [3, 6]
    assert int(Layer(4).forward(sd.asarray(3))) == 12
    assert (Layer.forward.__name__, Layer.forward.__doc__) == ("forward", "Scales.")
    layer = Layer(5)
    layer.forward(sd.asarray(3))
    seen = weakref.ref(layer)
    del layer
    gc.collect()
    assert seen() is None
    seen = weakref.ref(Layer)
    del Layer
    gc.collect()
    assert seen() is None


def test_threads_share_a_compiled_function():
    w = draw(128, 128)
    compiled, agreements = sd.compile(lambda x: block(x, w)), []

    def work(seed):
        x = draw(100 + seed % 2, 128, seed=seed)
        agreements.extend(bool(sd.all(compiled(x) == block(x, w))) for _ in range(10))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert agreements == [True] * 40


@pytest.mark.parametrize("wrap", [sd.compile, lambda function: function])
def test_a_profile_shows_the_fused_kernels(wrap):
    x, function = draw(1000, 100), wrap(lambda x: sd.sum(sd.exp(x) * x, axis=1))
    with sd.profile() as profile:
        function(x)
        function(x)
        with pytest.raises(ValueError, match="has not ended"):
            _ = profile.entries
    function(x)
    [entry] = profile.entries
    assert entry[:3] == (("exp", "multiply", "sum"), "f32[1000, 100] -> f32[1000]", 2)
    assert (entry.bytes, entry.dispatches, entry.through_host) == (808_000, 0 if x.device == "cpu" else 2, False)
    assert entry.seconds > 0
    assert str(profile).endswith("exp > multiply > sum: f32[1000, 100] -> f32[1000]")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="a local variable adds no reference")
def test_a_reduction_stores_a_costly_operand_that_has_a_name():
    x = draw(1000, 100)
    with sd.profile() as profile:
        named = sd.exp(x)
        sd.eval(named / named.sum(axis=1, keepdims=True))
    assert [entry.operations for entry in profile.entries] == [("exp",), ("sum",), ("divide",)]
    table = sd.exp(x[:, :1] - x[:, 0])
    with sd.profile() as profile:
        table.sum(axis=1)
    assert len(profile.entries) == 1, "a table that is far larger than its operands is not stored"


@pytest.mark.cpu_only
def test_memory_that_a_write_displaces_is_released_after_the_array_is_unlocked():
    source, seen = np.ones(4), []
    source.flags.writeable = False
    x = sd.asarray(source)
    weakref.finalize(source, lambda: seen.append(x.device))
    del source
    sd.compile(lambda y: y.__setitem__(0, 2))(x)
    assert (x.tolist(), seen) == ([2, 1, 1, 1], ["cpu"])


@pytest.mark.parametrize("wrap", [sd.compile, sd.grad, sd.checkpoint, sd.custom_vjp])
def test_wrappers_survive_collections_and_any_depth(wrap):
    function, thresholds = sd.sin, gc.get_threshold()
    gc.set_threshold(1, 10**6, 10**6)
    try:
        for _ in range(20_000):
            function = wrap(function)
    finally:
        gc.set_threshold(*thresholds)
    with pytest.raises(RecursionError):
        function(sd.zeros(()))
