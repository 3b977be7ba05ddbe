"""Dtypes stand in for NumPy's."""

import numpy as np
import pytest
from reference import DTYPES, assert_same

import strida as sd


@pytest.mark.parametrize("name", DTYPES)
def test_numpy_takes_a_dtype_for_its_own(name):
    ours, theirs = getattr(sd, name), np.dtype(name)
    assert np.dtype(ours) is theirs
    assert np.zeros(2, ours).dtype == theirs
    assert [ours == theirs, theirs == ours, ours != theirs, theirs != ours] == [True, True, False, False]
    assert {theirs: 1}[ours] == {ours: 1}[theirs]
    for attribute in ["name", "itemsize", "char", "str", "type", "isnative", "hasobject", "names"]:
        assert getattr(ours, attribute) == getattr(theirs, attribute), attribute
    assert ours.kind == ("f" if name == "bfloat16" else theirs.kind)
    assert_same(ours([1, 0]), np.array([1, 0], theirs))


@pytest.mark.parametrize(
    "spelling", ["float32", "f4", "<i2", "|u1", "d", "?", "b", "b1", "c8", "double", float, bool, np.uint8, np.longlong]
)
def test_a_dtype_equals_what_names_it_and_nothing_else(spelling):
    expected = np.dtype(spelling).name
    assert [name for name in DTYPES if getattr(sd, name) == spelling] == [expected]
    assert sd.zeros(1, dtype=spelling).dtype is getattr(sd, expected)


@pytest.mark.parametrize("other", [None, 4, "", "text", ">f8", np.dtype(">f8"), np.dtype("U1"), object, sd.zeros(1)])
def test_no_dtype_equals_a_stranger(other):
    assert all(getattr(sd, name) != other for name in DTYPES)
