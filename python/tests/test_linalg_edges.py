"""Matrices that break other libraries. The Rust sweeps of these run only on the CPU, and these run on every device."""

import numpy as np
import pytest
from reference import draw

import strida as sd
from strida import linalg


def assert_near(got, expected, scale=1.0):
    np.testing.assert_allclose(np.asarray(got) / scale, expected, rtol=0, atol=1e-13)


def test_a_matrix_with_no_elements_has_empty_factors_and_a_determinant_of_one():
    x = sd.zeros((0, 0))
    assert [factor.shape for factor in (*linalg.svd(x), linalg.cholesky(x))] == [(0, 0), (0,), (0, 0), (0, 0)]
    assert linalg.det(x) == 1


def test_svd_refuses_an_infinity_and_gives_zeros_orthonormal_vectors():
    with pytest.raises(linalg.LinAlgError, match="infinity"):
        sd.eval(linalg.svd(sd.asarray([[1, sd.inf], [2, 3]])))
    u, s, vh = linalg.svd(sd.zeros((3, 3)))
    assert_near(sd.stack([u.T @ u, vh @ vh.T]), [np.eye(3)] * 2)
    assert s.tolist() == [0, 0, 0]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_does_not_matter(scale):
    a = draw("float64", (5, 4))
    x = sd.asarray(a * scale)
    (u, s, vh), (q, r) = linalg.svd(x, full_matrices=False), linalg.qr(x)
    assert_near(s, np.linalg.svdvals(a), scale)
    assert_near(sd.stack([u * s @ vh, q @ r]), [a, a], scale)
    assert_near(linalg.norm(x), np.linalg.norm(a), scale)


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_a_singular_matrix_has_finite_factors_and_no_determinant(fill):
    x = sd.full((3, 3), fill)
    p, lower, upper, _ = linalg.lu(x)
    assert (lower @ upper).tolist() == (p @ x).tolist()
    assert [value.item() for value in (linalg.det(x), *linalg.slogdet(x))] == [0, 0, -np.inf]


def test_the_eigenvalues_of_a_cyclic_shift_are_the_roots_of_unity():
    values = np.asarray(linalg.eig(sd.roll(sd.eye(4), 1, 0)).eigenvalues)
    assert_near(abs(values[:, None] - [1, 1j, -1, -1j]).min(0), 0)


@pytest.mark.parametrize("order", ["C", "F"])
def test_eigh_does_not_conjugate(order):
    rows = sd.asarray([[2, 1j], [-1j, 2]])
    x = rows if order == "C" else sd.contiguous(rows.T).T
    values, vectors = linalg.eigh(x)
    assert_near(values, [1, 3])
    assert_near(x @ vectors, np.asarray(vectors * values))
