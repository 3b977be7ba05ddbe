"""NumPy's functions and ufuncs on Strida's arrays: what Strida computes, what NumPy does, and whose the result is."""

from collections import deque

import numpy as np
import pytest
from reference import assert_same, draw, exports
from test_habits import assert_agrees, listed

import strida as sd

# `a` and `b` are square matrices, `i` holds integers, and `h` is always NumPy's.
COMPUTED_BY_STRIDA = """
sin(a); h + a; h @ a; h < a; float64(2) * a; fabs(i); rint(a); radians(a); divmod(i, 3); vecdot(a, b); add(a, [1.0])
add(i, i, dtype="float64"); divide(i, 2, dtype="float32"); add(a, b, where=True); add(a, b, out=b * 0)
add.outer(a[0], b); add.reduce(a); multiply.reduce(a, 1, keepdims=True); maximum.reduce(a, None)
logical_or.reduce(i > 3); add.accumulate(a, 1); sum(a, 0, float64, None, True); sum(a=a, axis=1, out=b[0] * 0)
mean(a, None, None); var(a, 0, None, None, 1); prod(i[0]); cumsum(a, 1); cumulative_sum(a, axis=0, include_initial=True)
median(a, 0, overwrite_input=True); quantile(a, 0.3, 1); clip(a, -1, 1); clip(a, a_min=None, a_max=b); clip(a, max=0)
where(i, a, h); concatenate([h, a], None); stack((a, h), axis=1); reshape(a, (-1,)); reshape(a, shape=(2, 8), order="C")
moveaxis(a, 0, 1); expand_dims(a, 1); broadcast_to(a, (2, 4, 4)); tile(a, (1, 2)); split(a, 2, 1); diagonal(a, 1)
triu(a); sort(a, None); argsort(i, kind="stable"); searchsorted(sort(a[0]), b); unique(i, return_counts=True)
bincount(abs(i[0]), minlength=6); take_along_axis(a, argsort(b), 1); compress(a[0] > 0, b, 1); diff(a, axis=0)
isin(i, [1, 2]); count_nonzero(i, 0); meshgrid(a[0], b[0]); broadcast_arrays(a, b[0]); real(a * 1j)
einsum("ij,kj->ik", a, b); einsum("ii", i, dtype=float); tensordot(a, b, (0, 1)); astype(a, int32)
nan_to_num(a, True, 1.0); iscomplexobj(a); result_type(a, i); can_cast(a, "float32"); ones_like(a, shape=(2, 1))
full_like(i, 2.5); full_like(a, fill_value=b[0]); zeros_like(a, order="F"); asarray([1, 2], like=a)
array([], ndmin=2, dtype="int8", like=a); arange(1, 7, 2, like=a); zeros(3, like=a); full((2,), 7, like=a)
eye(2, 3, 1, like=a); linalg.norm(a); linalg.norm(a, 1, 0); linalg.solve(a, b); linalg.inv(a); linalg.det(a)
linalg.slogdet(a); linalg.pinv(a); linalg.cholesky(a @ a.T); linalg.eigvalsh(a + a.T); linalg.svd(a, compute_uv=False)
linalg.matrix_power(a, 2); abs(linalg.qr(a)[1]); linalg.matrix_rank(a); linalg.vector_norm(a, axis=0); fft.fft(a, 6, 0)
fft.rfftn(a); fft.fftshift(a); kron(a.reshape(2, 2, 4), b.reshape(2, 4, 2)); kron(i.reshape(2, 1, 2, 4), a[:, :, None])
"""

COMPUTED_BY_NUMPY = """
cbrt(a); modf(a); gcd(i, 6); subtract.reduce(a); add.reduceat(a, [0, 2]); add(i, i.astype("uint64"))
less(a, b, dtype=bool); add(a, b, out=a * 0, where=i > 0); add(a[0], 1, out=b * 0); sum(a, where=i > 0)
max(a, initial=9); reshape(a, -1, order="F"); take(a, [99], mode="clip"); pad(a, 1, "edge"); convolve(a[0], h[0])
gradient(a); interp(a, [0, 1], [2, 3]); histogram(a, "auto"); tril(a[0])
"""


def run(case, convert):
    a, b, i = (convert(x) for x in (draw("float64", (4, 4)), draw("float64", (4, 4), seed=1), draw("int64", (4, 4))))
    return eval(case, {}, vars(np) | {"a": a, "b": b, "i": i, "h": draw("float64", (4, 4), seed=2)})


@pytest.mark.parametrize(
    ("case", "is_converted"),
    [(case, False) for case in listed(COMPUTED_BY_STRIDA)] + [(case, True) for case in listed(COMPUTED_BY_NUMPY)],
)
def test_the_result_is_numpy_s_answer_in_strida_s_arrays(case, is_converted):
    with exports() as seen:
        got = run(case, sd.array)
    assert bool(seen) == is_converted
    assert_agrees(got, run(case, np.array))


def test_arrays_may_come_in_any_container():
    assert_same(np.concatenate(deque([sd.ones(1), sd.zeros(1)])), [1.0, 0.0])


def test_results_are_written_where_they_are_asked_for():
    x, theirs = sd.zeros((2, 2)), np.zeros((2, 2))
    assert np.add(x, 1, out=x) is x
    assert np.cbrt(x * 8, out=x) is x
    assert np.add(x, 1, out=theirs) is theirs
    assert np.sum(x, 0, out=(row := theirs[0])) is row
    np.fill_diagonal(x, 5)
    np.add.at(x, ([0, 0], [1, 1]), 1)
    np.copyto(dst=x[1, :1], src=-1)
    assert_same(x, [[5.0, 4.0], [-1.0, 5.0]])
    assert theirs.tolist() == [[4, 4], [3, 3]]


def test_numpy_s_writes_to_read_only_memory_go_to_a_copy():
    x = sd.asarray(data := b"ab")
    np.put(x, 0, 0)
    assert (x.tolist(), list(data)) == ([0, 98], [97, 98])


def test_errors_are_those_that_numpy_s_users_catch():
    x = sd.ones(2)
    with pytest.raises(TypeError, match="cast"):
        np.add(x, 0.5, out=sd.zeros(2, int))
    with pytest.raises(TypeError, match="dtype"):
        np.empty_like(x, dtype=[("field", "f4")])
    for ufunc in np.fabs, np.deg2rad, np.degrees:
        with pytest.raises(TypeError, match="not supported"):
            ufunc(x * 1j)
    with pytest.raises(ValueError, match="dimension"):
        np.concatenate([x, x[None]])
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(sd.zeros((2, 2)))
    with pytest.raises(np.exceptions.AxisError):
        np.sum(x, 1)


def test_a_result_that_strida_cannot_hold_stays_numpy_s():
    x = sd.asarray([1.0, 2.0])
    assert (np.ma.array([1.0, 1.0], mask=[True, False]) + x).mask.tolist() == [True, False]
    assert np.add(x, np.ma.array([1.0, 1.0], mask=[True, False])).mask.tolist() == [True, False]
    assert np.where(x > 1, "yes", "no").tolist() == ["no", "yes"]
    assert np.array2string(x) == "[1. 2.]"
    np.testing.assert_allclose(x, [1, 2])
    np.testing.assert_array_equal(x, x)


def test_another_kind_of_array_gets_its_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    assert np.add(sd.ones(1), Other()) == "ufunc"
    assert np.concatenate([sd.ones(1), Other()]) == "function"


@pytest.mark.gpu
def test_numpy_s_operands_join_an_array_on_its_device():
    x, theirs = sd.ones(2, device="gpu"), np.ones(2)
    results = [theirs + x, np.concatenate([theirs, x]), np.cbrt(x), np.zeros(1, like=x), np.ones_like(x)]
    assert {result.device for result in results} == {"gpu"}


@pytest.mark.parametrize(
    "program",
    [
        lambda a: np.sum(a([[6e4, 1], [6e4, 1]], "f2"), axis=0, out=a([0, 0], "f8")),
        lambda a: np.cumprod(a([2**40, 2**40], "i8"), out=a([0, 0], "f8")),
        lambda a: a([200, 100], "u1") * np.int64(2),
        lambda a: np.int16(300) - a([200, 100], "u1"),
        lambda a: np.maximum(a([200, 100], "u1"), np.int64(300)),
        lambda a: np.diff(a([5, 2], "u1"), prepend=0),
        lambda a: np.add.outer(a([100], "i1"), 100),
        lambda a: np.linalg.pinv(a([[1, 0], [0, 2**-24]], "f4")),
        lambda a: (a([1, 2], "f8") + np.ma.array([1.0, 2], mask=[0, 1])).sum(),
        lambda a: (a([1, 2], "f8") == np.ma.array([1.0, 2], mask=[0, 1])).sum(),
    ],
)
def test_nothing_is_narrowed_or_unmasked_that_numpy_would_keep(program):
    ours, theirs = program(lambda values, dtype: sd.asarray(np.array(values, dtype))), program(np.array)
    assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_an_operator_in_place_writes_whatever_subclass_it_is_given():
    x = alias = sd.zeros(2)
    x += np.ones(2).view(np.recarray)
    assert x is alias
    assert x.tolist() == [1, 1]


def test_numpy_can_write_an_out_that_began_as_read_only_memory():
    x = sd.asarray(np.frombuffer(np.array([8.0]).tobytes()))
    assert np.cbrt(x, out=x).tolist() == x.tolist() == [2]


def test_ravel_writes_through_only_where_numpys_does():
    for part in np.s_[:, 0], np.s_[::-1, ::-1], np.s_[1:]:
        ours, theirs = sd.zeros((2, 2)), np.zeros((2, 2))
        for x in ours, theirs:
            np.ravel(x[part])[0] = 1
        assert ours.tolist() == theirs.tolist()
