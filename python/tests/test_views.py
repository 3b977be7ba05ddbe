"""Views, indexing, data movement, and writes: who sees them, and who does not."""

import itertools

import numpy as np
import pytest
from reference import assert_same, draw, strided

import strida as sd

VIEWS = {
    "reshape": lambda xp, x: xp.reshape(x, (4, -1)),
    "reshape method": lambda xp, x: x.reshape(6, 4)[1:].reshape((-1,)),
    "ravel": lambda xp, x: x.ravel(),
    "permute_dims": lambda xp, x: xp.permute_dims(x, (2, 0, -2)),
    "transpose": lambda xp, x: x.transpose(1, 0, 2).transpose().swapaxes(0, 1),
    "matrix_transpose": lambda xp, x: xp.matrix_transpose(x).T.mT,
    "moveaxis": lambda xp, x: xp.moveaxis(xp.moveaxis(x, 0, -1), (0, 2), (1, 0)),
    "flip": lambda xp, x: xp.flip(xp.flip(x), axis=1),
    "squeeze": lambda xp, x: xp.squeeze(x[:1, :, 2:3], axis=(0, -1)),
    "expand_dims": lambda xp, x: xp.expand_dims(x, axis=-2),
    "integers": lambda xp, x: x[-1, np.int8(1)],
    "slices": lambda xp, x: x[::-1, 1:, ::-2],
    "ellipsis": lambda xp, x: x[None, ..., 1, None],
    "one element": lambda xp, x: x[1, 2, 3, ...],
    "everything": lambda xp, x: x[()],
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("width", [4, 4000])
def test_view_matches_numpy_and_writes_through_both_ways(name, width):
    theirs = np.arange(6 * width).reshape(2, 3, width) + 1
    ours = sd.arange(6 * width).reshape(2, 3, width) + 1
    if name == "reshape method":
        theirs, ours = theirs[..., :4].copy(), ours[..., :4].copy()
    view, expected = VIEWS[name](sd, ours), VIEWS[name](np, theirs)
    assert_same(view, expected)
    view *= -1
    expected *= -1
    assert_same(ours, theirs)
    ours += 7
    theirs += 7
    assert_same(view, expected)


def test_every_slice_matches_python_s():
    values, bounds = list(range(5)), [None, -(10**30), -6, -5, -1, 0, 2, 5, 10**30]
    for start, stop, step in itertools.product(bounds, bounds, [None, 2, -1, -3, 10**30, -(10**30)]):
        assert sd.asarray(values)[start:stop:step].tolist() == values[start:stop:step]


def test_one_element_is_a_value():
    x = sd.arange(3)
    x[0], x[2] = x[2], x[0]
    x[1] += 10
    assert x.tolist() == [2, 11, 0]


def test_assignment_casts_and_broadcasts():
    x = sd.zeros((3, 2), dtype=sd.int8)
    x[0], x[1], x[2, :] = 2.9, [3, 4], np.array([[5.5]])
    assert x.tolist() == [[2, 2], [3, 4], [5, 5]]
    for value, error in (300, OverflowError), ([1, 300], OverflowError), (1j, TypeError), ([1, 2, 3], ValueError):
        with pytest.raises(error):
            x[0] = value
    assert x[0].tolist() == [2, 2]


def test_reshape_copies_when_it_must_or_is_asked():
    x = sd.arange(6).reshape(2, 3)
    for duplicate in x.T.reshape(6), sd.reshape(x, (6,), copy=True), x.flatten(), sd.contiguous(x.T):
        duplicate[0] = 9
    assert x[0, 0] == 0
    assert sd.contiguous(x) is x
    assert sd.contiguous(x.T).strides == (2, 1)
    with pytest.raises(ValueError, match="copy"):
        sd.reshape(x.T, (6,), copy=False)


def test_views_that_repeat_elements_follow_their_base_and_refuse_writes():
    x = sd.arange(3)
    views = sd.broadcast_to(x, (2, 3)), sd.broadcast_in_dim(x, (3, 2), (0,)), sd.as_strided(x[1:], (2, 2), (1, 1), -1)
    x[1] = 7
    assert [view.tolist() for view in views] == [[[0, 7, 2]] * 2, [[0, 0], [7, 7], [2, 2]], [[0, 7], [7, 2]]]
    for view in views:
        with pytest.raises(ValueError, match="repeats"):
            view[...] = 0


def test_take_and_concat_read_views(shape):
    x, indices = draw("float32", shape), draw("int16", (3, 4))
    for axis in 0, -1, None:
        assert_same(sd.take(strided(x), strided(indices), axis=axis), np.take(x, indices, axis=axis))
        assert_same(sd.concat([strided(x), strided(x) * 2], axis=axis), np.concat([x, x * 2], axis=axis))
    assert_same(sd.concat((sd.ones(1, dtype=sd.int8), sd.ones(1, dtype=sd.uint8))), np.int16([1, 1]))


def test_adding_its_own_transpose_reads_the_old_values():
    a = sd.asarray([[1, 2], [3, 4]])
    a += a.T
    assert a.tolist() == [[2, 5], [5, 8]]


def test_shifting_onto_itself_reads_the_old_values():
    x = sd.asarray([1, 2, 3])
    x[1:] = x[:-1]
    assert x.tolist() == [1, 1, 2]


@pytest.mark.cpu_only
@pytest.mark.parametrize("shared", [False, True])
def test_large_overlapping_writes_read_the_old_values(shared):
    theirs = draw("float64", (300, 300))
    ours = sd.asarray(theirs.copy(), copy=not shared)
    for a in ours, theirs:
        a += a.T
        a[1:] = a[:-1]
        a[:, ::-1] = a * 2
        a[:-1] -= a[1:]
    assert_same(ours, theirs)


@pytest.mark.parametrize("key", [0, slice(None), slice(None, None, -2)])
def test_a_pending_result_never_sees_a_later_write(key):
    x = sd.arange(1_000_000)
    y = x + 1
    x[key] = -5
    assert_same(y, np.arange(1, 1_000_001))
    assert x[key].max() == -5


def test_a_write_to_an_array_s_only_owner_copies_nothing():
    x = sd.zeros((1000, 1000))
    sd.release_memory()
    before = sd.memory_use()["live"]
    x[1] = x[0]
    x[2] += 1
    x[3, 4] = 2
    assert sd.memory_use()["peak"] < before + x.nbytes // 2
