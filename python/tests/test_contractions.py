"""Contractions agree with NumPy's, in each of its notations."""

import numpy as np
import pytest

import strida as sd

RNG = np.random.default_rng(0)


def integers(*shape):
    return RNG.integers(-9, 10, shape)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 5)]),
        ("ii", [(4, 4)]),
        ("iij->ji", [(3, 3, 2)]),
        ("cBa", [(2, 3, 4)]),
        ("i,j", [(3,), (4,)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("a...,a...", [(3, 1, 4), (3, 2, 1)]),
        (" ab , asc , bsd -> cd ", [(5, 6), (5, 2, 7), (6, 2, 8)]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
        (",i", [(), (3,)]),
    ],
)
def test_einsum_matches_numpy(subscripts, shapes):
    operands = [integers(*shape) for shape in shapes]
    expected = np.einsum(subscripts, *operands)
    np.testing.assert_array_equal(np.asarray(sd.einsum(subscripts, *operands)), expected, strict=True)


def test_labels_may_be_integers_between_the_operands():
    a, b = integers(2, 3, 4), integers(4, 5)
    np.testing.assert_array_equal(sd.einsum(a, [..., 900], b, (900, -7)), a @ b)
    np.testing.assert_array_equal(sd.einsum(a, [5, 1, 2], b, [2, 3], [3, 5]), np.einsum("ijk,kl->li", a, b))


def test_orders_pass_to_and_from_numpy():
    arguments = "ij,jk,kl,l", integers(9, 9), integers(9, 9), integers(9, 9), integers(9)
    order, cost = sd.einsum_path(*arguments)
    assert order == ["einsum_path", (2, 3), (1, 2), (0, 1)]
    assert cost == "243 multiplications; the largest result has 9 elements"
    expected = np.einsum(*arguments, optimize=order)
    for optimize in True, "greedy", np.einsum_path(*arguments)[0], [(0, 1, 2), (0, 1)]:
        np.testing.assert_array_equal(sd.einsum(*arguments, optimize=optimize), expected)
    assert sd.einsum_path(*arguments, optimize=[(0, 1)] * 3)[0][1:] == [(0, 1)] * 3


def test_a_diagonal_writes_through():
    x = sd.zeros((2, 2))
    sd.einsum("ii->i", x)[:] = 1
    assert x.tolist() == [[1, 0], [0, 1]]


def test_a_sum_over_one_element_is_an_array_of_its_own():
    x = sd.ones((2, 1))
    sd.einsum("ij->i", x)[:] = 0
    sd.einsum("ij->ji", x)[0, 0] = 2
    assert x.tolist() == [[2], [1]]


def test_the_paired_products_match_numpy():
    a, b = integers(2, 3, 4), integers(3, 4, 2)
    np.testing.assert_array_equal(sd.tensordot(a, b), np.tensordot(a, b))
    for axes in 0, (0, 2), ([-1, 0], [1, 2]), [(), ()]:
        np.testing.assert_array_equal(sd.tensordot(a, b, axes), np.tensordot(a, b, axes))
    np.testing.assert_array_equal(sd.dot_general(a, b, (((2,), (1,)), ((0,), (2,)))), np.einsum("bik,jkb->bij", a, b))
    z = a + 1j * integers(2, 3, 4)
    np.testing.assert_array_equal(sd.vecdot(z, z[0], axis=-2), np.vecdot(z, z[0], axis=-2))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "at position 1", lambda: sd.einsum("i$", [1])),
        (ValueError, "expected subscripts and operands", sd.einsum),
        (ValueError, "expected an order", lambda: sd.einsum("i,i", [1], [1], optimize=[(0, -1)])),
        (TypeError, "expected a label", lambda: sd.einsum([1], ["i"])),
        (TypeError, "expected a list of labels", lambda: sd.einsum([1], 0)),
        (sd.AxisError, "cannot pair 2 axes", lambda: sd.tensordot([1], [1])),
        (ValueError, "dot_general: axis 0 on the left", lambda: sd.dot_general([1], [1, 2], ((0, 0), ((), ())))),
    ],
)
def test_bad_arguments_are_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()
