"""Linear algebra against NumPy. The engine's tests hold the hard matrices; these hold the arguments and results."""

import math

import numpy as np
import pytest
from reference import COMPLEX, assert_same, draw, strided, widen

import strida as sd
from strida import linalg as la

DTYPES = ["float32", "float64", *COMPLEX]
SQUARES = [(1, 1), (4, 4), (3, 7, 3, 3), (2, 40, 40)]
SHAPES = [*SQUARES, (6, 3), (3, 6), (20, 5, 2), (2, 25, 70), (200, 30)]
MATRIX_ORDERS = ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]

every_dtype = pytest.mark.parametrize("dtype", DTYPES)
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)
every_square = pytest.mark.parametrize("shape", SQUARES, ids=str)


def adjoint(a):
    return np.conj(np.asarray(a).mT)


def conditioned(dtype, shape, seed=0):
    """Matrices whose singular values are from 1 to 2."""
    u, s, vh = np.linalg.svd(draw(dtype, shape, seed), full_matrices=False)
    return ((u * (1 + s / s[..., :1])[..., None, :]) @ vh).astype(dtype)


def ours(a):
    return strided(a) if a.ndim == 2 else sd.asarray(a)


def assert_like(got, expected, roundings=300):
    """`got` has the dtype and shape of `expected`, and its values to so many roundings of the largest."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    error = roundings * np.finfo(got.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=error)


def test_the_standard_s_extension_is_complete():
    assert set(np.linalg.__all__) - set(vars(la)) == {"multi_dot", "tensorinv", "tensorsolve"}
    assert (la.matmul, la.tensordot, la.vecdot) == (sd.matmul, sd.tensordot, sd.vecdot)


@every_dtype
@every_square
@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky", "eigvalsh"])
def test_functions_of_square_matrices_match_numpy(name, dtype, shape):
    a = conditioned(dtype, shape)
    a = a @ adjoint(a) if name == "cholesky" else a
    if name == "eigvalsh":
        a = a + adjoint(a)
    got, expected = getattr(la, name)(ours(a)), getattr(np.linalg, name)(a)
    if name == "slogdet":
        assert_like(got.sign, expected.sign)
        got, expected = got.logabsdet, expected.logabsdet
    assert_like(got, expected)


@every_dtype
@every_shape
def test_factors_have_numpy_s_shapes_and_multiply_back(dtype, shape):
    a, k = draw(dtype, shape), min(shape[-2:])
    for mode in ["reduced", "complete"]:
        found = la.qr(ours(a), mode=mode)
        assert [x.shape for x in found] == [x.shape for x in np.linalg.qr(a, mode)]
        assert_like(found.Q @ found.R, a)
    assert_like(abs(la.qr(a, "r")), abs(np.linalg.qr(a, "r")))
    for options in [{}, {"full_matrices": False}]:
        found = la.svd(ours(a), **options)
        assert [x.shape for x in found] == [x.shape for x in np.linalg.svd(a, **options)]
        assert_like(found.U[..., :k] * found.S[..., None, :] @ found.Vh[..., :k, :], a)
    assert_like(la.svdvals(a), np.linalg.svdvals(a))
    assert_same(la.svd(a, compute_uv=False), la.svdvals(a))
    found = la.lu(ours(a))
    assert_like(found.L @ found.U, np.asarray(found.P) @ a)
    assert_like(found.parity, np.linalg.det(found.P))


@every_dtype
@every_square
def test_eigenvectors_are_columns_and_triangles_are_named_as_in_numpy(dtype, shape):
    a = draw(dtype, shape)
    found = la.eig(ours(a))
    assert found.eigenvalues.dtype.name == np.result_type(dtype, "complex64").name
    assert_like(found.eigenvectors * found.eigenvalues[..., None, :], a @ np.asarray(found.eigenvectors))
    assert_like(sd.sort(abs(la.eigvals(a))), np.sort(abs(np.linalg.eigvals(a))))
    for triangle in "LU":
        assert_like(la.eigh(ours(a), UPLO=triangle).eigenvalues, np.linalg.eigvalsh(a, triangle))
        assert_like(la.eigvalsh(a, triangle), np.linalg.eigvalsh(a, triangle))
    definite = conditioned(dtype, shape) @ adjoint(conditioned(dtype, shape))
    assert_like(la.cholesky(np.triu(definite), upper=True), np.linalg.cholesky(definite, upper=True))


@every_dtype
@pytest.mark.parametrize("sides", [(5,), (5, 1), (3, 5, 5), (2, 1, 5, 7)], ids=str)
def test_solve_takes_a_vector_or_a_batch_of_matrices(dtype, sides):
    for shape in [(5, 5), (3, 5, 5)]:
        a, b = conditioned(dtype, shape), draw(dtype, sides, 1)
        assert_like(la.solve(ours(a), b), np.linalg.solve(a, b))


@pytest.mark.parametrize("trans", "NTC")
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_solve_triangular_solves_the_system_that_its_options_describe(trans, lower, unit):
    a, b = draw("complex128", (4, 4)) / 4 + 3 * np.eye(4), draw("float64", (4,))
    meant = np.tril(a) if lower else np.triu(a)
    if unit:
        np.fill_diagonal(meant, 1)
    meant = {"N": meant, "T": meant.T, "C": adjoint(meant)}[trans]
    options = {"lower": lower, "trans": trans, "unit_diagonal": unit}
    assert_like(la.solve_triangular(a, b, **options), np.linalg.solve(meant, b))
    assert_like(la.solve_triangular(a, b, left=False, **options), np.linalg.solve(meant.T, b))


@every_dtype
@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (5, 5), (300, 40)], ids=str)
@pytest.mark.parametrize("deficient", [False, True])
def test_least_squares_match_numpy(dtype, shape, deficient):
    a = conditioned(dtype, shape)
    if deficient:
        a[:, -1], a[-1] = a[:, 0], 0
    for b in [draw(dtype, shape[:1]), draw(dtype, (shape[0], 30))]:
        x, _, rank, s = np.linalg.lstsq(a, b, 1e-5)
        found = la.lstsq(ours(a), b, rcond=1e-5)
        assert_like(found.solution, x)
        assert_like(found.singular_values, s)
        assert found.rank == rank
        np.testing.assert_allclose(found.residuals, (abs(b - a @ x) ** 2).sum(0).reshape(-1), rtol=1e-4, atol=1e-7)
    assert_like(la.pinv(a, rtol=1e-5), np.linalg.pinv(a, rtol=1e-5))
    assert la.matrix_rank(a) == la.lstsq(a, b, -1).rank == np.linalg.matrix_rank(a)


def test_tolerances_may_differ_along_the_batch():
    a, rtol = np.diag([1, 0.1, 0.01]) * np.ones((2, 3, 1, 1)), [0.5, 0.05, 0.005]
    assert_same(la.matrix_rank(a, rtol=rtol), np.linalg.matrix_rank(a, rtol=np.array(rtol)))
    assert_like(la.pinv(a, rtol=sd.asarray(rtol)), np.linalg.pinv(a, rtol=np.array(rtol)))


@every_dtype
@pytest.mark.parametrize("keepdims", [False, True])
def test_norms_match_numpy(dtype, keepdims):
    x = draw(dtype, (4, 3, 5))
    for order in [None, 0, 1, -1, 2, 2.5, math.inf, -math.inf]:
        assert_like(la.norm(x, order, 1, keepdims), np.linalg.norm(x, order, 1, keepdims), 8)
        assert_like(la.norm(x[0, 0], order), np.linalg.norm(x[0, 0], order), 8)
        for axis in [None, -1, (2, 0)]:
            options = {"axis": axis, "keepdims": keepdims} | ({} if order is None else {"ord": order})
            assert_like(la.vector_norm(x, **options), np.linalg.vector_norm(x, **options), 8)
    assert_like(la.norm(x, keepdims=keepdims), np.linalg.norm(x, keepdims=keepdims), 8)
    for order in MATRIX_ORDERS:
        options = {"ord": order, "keepdims": keepdims}
        assert_like(la.matrix_norm(x, **options), np.linalg.matrix_norm(x, **options), 30)
        assert_like(la.norm(x, axis=(2, 0), **options), np.linalg.norm(x, axis=(2, 0), **options), 30)
        assert_like(la.norm(x[0], **options), np.linalg.norm(x[0], **options), 30)


@every_dtype
@every_square
def test_condition_numbers_match_numpy(dtype, shape):
    a = conditioned(dtype, shape)
    for order in [None, *MATRIX_ORDERS]:
        assert_like(la.cond(ours(a), order), np.linalg.cond(a, order).real)


@every_dtype
@every_square
def test_powers_and_exponentials_match_their_definitions(dtype, shape):
    a = conditioned(dtype, shape)
    for n in [0, 1, 2, 7, -1, -6]:
        assert_like(la.matrix_power(ours(a), n), np.linalg.matrix_power(a, n))
    series = sum(np.linalg.matrix_power(widen(a), k) / float(math.factorial(k)) for k in range(40))
    assert_like(la.expm(ours(a)), series.astype(dtype), 30)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "complex128"])
def test_products_keep_their_dtype(dtype):
    a, b = (np.round(draw(dtype, shape, seed)) for seed, shape in enumerate([(3, 3), (5, 3)]))
    assert_same(la.matrix_power(ours(a), 5), np.linalg.matrix_power(a, 5))
    for x, y in [(a, b), (a[0], b), (a, b[0]), (a[0], b[1]), (a[0, 0], b), (a[:0], b)]:
        assert_same(la.kron(x, y), np.kron(x, y))
    assert_same(la.kron(np.stack([a, a.T]), b), [np.kron(a, b), np.kron(a.T, b)])
    assert_same(la.outer(a[0], b[:, 0]), np.outer(a[0], b[:, 0]))
    assert_same(la.cross(a[:, None], b), np.cross(a[:, None], b))
    assert_same(la.cross(b.T, a[:, :1], axis=-2), np.cross(b.T, a[:, :1], axis=-2))
    for offset in [0, 1, -3, 9]:
        assert_same(la.diagonal(b[None], offset=offset), np.linalg.diagonal(b[None], offset=offset))
        assert_same(la.trace(b[None], offset=offset), np.linalg.trace(b[None], offset=offset))
    assert_same(la.trace(a, dtype=dtype), np.linalg.trace(a, dtype=dtype))


def test_results_are_arrays_of_their_own():
    a = sd.eye(3)
    for result in [la.matrix_power(a, 1), la.matrix_power(a, 0), la.kron(a, 1.0)]:
        result[0, 0] = 5
    assert_same(a, np.eye(3))


def test_splits_match_numpy_on_the_matrix_of_their_axes():
    x = draw("complex128", (2, 3, 4, 5))
    q, r = la.qr_split(x, (3, 1))
    assert_like(sd.einsum("dbk,kac->abcd", q, r), x)
    s = np.linalg.svdvals(x.transpose(3, 1, 0, 2).reshape(15, 8))
    found = la.svd_split(x, [-1, 1], max_rank=3)
    assert (found.U.shape, found.Vh.shape) == ((5, 3, 3), (3, 2, 4))
    assert_like(found.S, s[:3])
    assert_like(found.discarded, (s[3:] ** 2).sum() / (s**2).sum())
    assert la.svd_split(x, [-1, 1], cutoff=1.01 * found.discarded).S.shape == (3,)
    assert la.svd_split(x, 0).S.shape == (2,)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: la.inv([[[1]], [[0]]]), la.LinAlgError, r"inv: the matrix at \[1\] is singular: i64\[2, 1, 1\]"),
        (lambda: la.solve_triangular([[0]], [1]), la.LinAlgError, "solve_triangular: the matrix is singular"),
        (lambda: la.cholesky([[-1]]), ValueError, "cholesky: the matrix is not positive definite"),
        (lambda: la.svd([[math.inf]], compute_uv=False), la.LinAlgError, "svd: the matrix holds NaN or an infinity"),
        (lambda: la.qr([[1]], "raw"), ValueError, "qr: expected `mode` to be one of"),
        (lambda: la.eigh([[1]], "X"), ValueError, "eigh: expected `UPLO` to be one of"),
        (lambda: la.norm([1], "fro"), ValueError, "norm: expected the order of a vector's norm to be a number"),
        (lambda: la.norm([[1]], 3), ValueError, "norm: expected `ord` to be"),
        (lambda: la.norm([[[1]]], 1), ValueError, "norm: expected one axis or two, not 3"),
        (lambda: la.norm([[1]], axis=(0, 0)), sd.AxisError, "norm: "),
        (lambda: la.pinv([[1]], rtol=1j), TypeError, "pinv: expected `rtol` to be real"),
        (lambda: la.outer([[1]], [1]), ValueError, "outer: expected one axis each"),
        (lambda: la.svd_split([[1]], 0, max_rank=-1), ValueError, "svd_split: expected `max_rank` not to be negative"),
    ],
)
def test_errors_name_the_function_that_was_called(call, kind, message):
    with pytest.raises(kind, match=f"^{message}"):
        call()
