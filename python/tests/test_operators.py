"""Python's operators, and the promotion of arrays and plain numbers."""

import itertools
import math
import operator

import numpy as np
import pytest
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS, SIGNED, assert_same, draw, strided

import strida as sd

ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "eq", "ne", "gt", "ge"]


@pytest.mark.parametrize("name", [*ARITHMETIC, "truediv", *COMPARISONS])
def test_operator_matches_numpy_from_either_side(name, shape):
    apply = getattr(operator, f"__{name}__")
    x, y = draw("int64", shape, 1, low=-9, high=9), draw("int64", shape, 2, low=1, high=5)
    assert_same(apply(strided(x), strided(y)), apply(x, y))
    assert_same(apply(strided(x), 3), apply(x, 3))
    assert_same(apply(-7, strided(y)), apply(-7, y))


@pytest.mark.parametrize("name", ARITHMETIC)
def test_in_place_operator_writes_through_a_view(name, shape):
    apply = getattr(operator, f"__i{name}__")
    x, y = draw("int32", shape, 1), draw("int64", shape[:1], 2, low=1)
    ours = sd.asarray(x, copy=True)
    view = ours.T[1:]
    assert apply(view, sd.asarray(y)) is view
    apply(x.T[1:], y)
    assert_same(ours, x)


def test_unary_operators_and_divmod_match_numpy():
    x = draw("int16", (4, 5))
    for apply in operator.neg, operator.pos, operator.abs, operator.invert:
        assert_same(apply(strided(x)), apply(x))
    for ours, theirs in [(divmod(strided(x), -3), divmod(x, -3)), (divmod(7, strided(x | 1)), divmod(7, x | 1))]:
        assert_same(ours[0], theirs[0])
        assert_same(ours[1], theirs[1])


def test_in_place_operators_change_neither_kind_nor_shape():
    x = sd.arange(3)
    for apply, other, error in [
        (operator.iadd, 0.5, TypeError),
        (operator.itruediv, 2, TypeError),
        (operator.iadd, sd.ones((2, 3), dtype=sd.int64), ValueError),
        (operator.iadd, sd.ones((1, 3), dtype=sd.int64), ValueError),
        (operator.imatmul, x, ValueError),
        (operator.ifloordiv, sd.asarray([1, 0, 1]), ZeroDivisionError),
    ]:
        with pytest.raises(error):
            apply(x, other)
        assert x.tolist() == [0, 1, 2]


def test_strangers_get_their_turn():
    class Stranger:
        def __radd__(self, other):
            return "reflected"

    x = sd.ones(2)
    assert x + Stranger() == "reflected"
    assert x.__add__("text") is NotImplemented
    assert x.__eq__(None) is NotImplemented
    for attempt in lambda: x * None, lambda: x < object(), lambda: pow(x, 2, 3), lambda: x @ {}:
        with pytest.raises(TypeError):
            attempt()
    x += Stranger()
    assert x == "reflected"


@pytest.mark.parametrize(
    "number", [np.float64(2), np.float32(2), np.int64(2), np.uint8(2), np.dtype("bfloat16").type(2)]
)
def test_numpy_scalars_are_plain_numbers(number):
    x = sd.ones(2, dtype=sd.float16)
    assert_same(x * number, np.full(2, 2, "float16"))
    assert_same(number * x, np.full(2, 2, "float16"))
    assert_same(number > x, [True, True])


def test_numpy_s_array_on_either_side_gives_strida_s():
    x, a = sd.ones(2), np.ones(2)
    assert_same(x + a, [2.0, 2.0])
    assert_same(x * [2, 3], [2.0, 3.0])
    assert_same(a + x, [2.0, 2.0])
    before = a
    a += x
    assert a is before


def promoted(a, b):
    if {a, b} == {"float16", "bfloat16"}:
        return "float32"
    low, high = sorted((a, b), key=DTYPES.index)
    if low == high or (high in FLOATS + COMPLEX and low in ["bool", "bfloat16", *INTEGERS]):
        return high
    return None if high == "uint64" and low in SIGNED else np.result_type(a, b).name


def test_arrays_promote_by_the_table():
    for a, b in itertools.product(DTYPES, repeat=2):
        x, y = sd.ones(1, dtype=a), sd.ones((), dtype=b)
        if (expected := promoted(a, b)) is None:
            for combine in sd.add, sd.result_type:
                with pytest.raises(TypeError):
                    combine(x, y)
        else:
            assert (x + y).dtype is sd.result_type(x, y.dtype) is getattr(sd, expected)


def test_result_type_does_not_depend_on_order():
    assert {sd.result_type(*order) for order in itertools.permutations([sd.int8, sd.uint64, sd.float32])} == {
        sd.float32
    }


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
def test_plain_numbers_are_weak(dtype):
    for number in True, 1, 1.0, 1j:
        expected = getattr(sd, np.result_type(dtype, number).name)
        assert (sd.ones(1, dtype=dtype) * number).dtype is sd.result_type(dtype, number) is expected


def test_an_integer_must_fit_except_in_a_comparison():
    x = sd.asarray([0, 255], dtype=sd.uint8)
    for number in -1, 256, 2**64, 2**200, -(2**200):
        with pytest.raises(OverflowError):
            x + number
        assert (x < number).tolist() == [number > 0] * 2


def test_a_huge_integer_rounds_where_the_result_is_a_float():
    huge = math.factorial(50)
    assert (sd.ones(1) * huge).item() == float(huge)
    assert (sd.asarray([1]) / huge).item() == 1 / float(huge)
    with pytest.raises(OverflowError):
        sd.ones(1) * 10**400


def test_integers_never_pass_through_a_float():
    assert (sd.asarray(2**53 + 1) + 0).item() == 2**53 + 1
    assert (sd.asarray(3) ** 39).item() == 3**39
    assert (sd.asarray(2**64 - 1, dtype=sd.uint64) - 1).item() == 2**64 - 2
