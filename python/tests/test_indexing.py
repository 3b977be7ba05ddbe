"""Indexing by arrays, and the functions that move elements, against NumPy."""

import numpy as np
import pytest
from reference import DTYPES, assert_same, draw, strided

import strida as sd


def random_key(rng, shape):
    """A NumPy index for `shape`, which may be one that NumPy refuses."""
    key, axis, listed = [], 0, tuple(rng.integers(0, 4, rng.integers(3)))
    while axis < len(shape) and rng.random() < 0.9:
        length = shape[axis]
        match rng.integers(8):
            case 0:
                entry, axes = int(rng.integers(-length, length)), 1
            case 1:
                entry, axes = slice(rng.integers(-3, 3), None, rng.choice([1, 2, -1])), 1
            case 2:
                entry, axes = [None, True, False][rng.choice(3, p=[0.8, 0.15, 0.05])], 0
            case 3 if not any(entry is ... for entry in key):
                entry, axes = ..., rng.integers(len(shape) - axis + 1)
            case 4:
                axes = rng.integers(1, 3)
                entry = rng.random(shape[axis : axis + axes]) < 0.5
            case _:
                entry, axes = np.asarray(rng.integers(-length, length, [rng.choice([1, n]) for n in listed])), 1
        key.append(entry)
        axis += axes
    return tuple(key)


def test_reading_and_writing_by_any_key_follows_numpy():
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(3000):
        base = draw("int32", tuple(rng.integers(1, 5, rng.integers(1, 5))), high=99)
        order = rng.permutation(base.ndim).tolist()
        ours, theirs = sd.asarray(base, copy=True).transpose(order)[::-1], base.transpose(order)[::-1]
        key = random_key(rng, theirs.shape)
        try:
            expected = theirs[key]
        except IndexError:
            with pytest.raises(IndexError):
                sd.eval(ours[key])
            continue
        accepted += 1
        assert_same(ours[key], expected)
        value = -np.arange(expected.size, dtype="int32").reshape(expected.shape) if rng.random() < 0.7 else 7
        ours[key] = value
        # NumPy leaves open which duplicate remains, so each element is written in turn.
        places = np.arange(theirs.size).reshape(theirs.shape)[key]
        for place, element in zip(places.flat, np.broadcast_to(value, places.shape).flat, strict=True):
            theirs.flat[place] = element
        assert_same(ours, theirs)
    assert accepted > 2000


@pytest.mark.parametrize("dtype", DTYPES)
def test_masks_pick_from_views(dtype, shape):
    x, mask = draw(dtype, shape), draw("bool", shape, seed=1)
    assert_same(strided(x)[strided(mask)], x[mask])
    assert_same(sd.asarray(x)[mask], x[mask])
    assert_same(sd.compress(mask[0], strided(x), axis=1), np.compress(mask[0], x, axis=1))
    for got, expected in zip(sd.nonzero(strided(x)), np.nonzero(x), strict=True):
        assert_same(got, expected)
    ours = strided(x)
    ours[mask], x[mask] = 1, 1
    assert_same(ours, x)


def test_keys_may_be_lists_and_arrays_of_either_library():
    x = sd.arange(5)
    assert x[[3, -1]].tolist() == x[np.array([3, 4], "uint8")].tolist() == x[sd.asarray([3, 4])].tolist() == [3, 4]
    assert x[[]].shape == sd.take(x, []).shape == (0,)
    x[[0, 0, 1]] += 10
    x[x > 10] = -1
    assert x.tolist() == [10, -1, 2, 3, 4]


def test_an_array_with_no_axes_indexes_with_a_copy_and_a_numpy_integer_with_a_view():
    x = sd.zeros((2, 2), dtype=sd.int8)
    x[np.array(0)][...] = x[sd.asarray(0)][...] = x[np.int64(1)][...] = 1
    assert x.tolist() == [[0, 0], [1, 1]]


@pytest.mark.cpu_only
def test_a_write_by_index_goes_through_to_shared_memory_and_reads_first():
    shared = np.array([1, 2, 0] * 400)
    x = sd.asarray(shared)
    x[x] = x
    x[sd.arange(1200)[::-1]] = x
    assert shared.tolist() == ([0, 1, 2] + [1, 2, 0] * 399)[::-1]


@pytest.mark.cpu_only
def test_functions_along_an_axis(shape):
    x, indices = draw("float32", shape), draw("int16", shape, seed=1, low=0)
    assert_same(sd.take_along_axis(strided(x), indices[:1]), np.take_along_axis(x, indices[:1], -1))
    assert_same(sd.gather_along(x, indices[:2, :3], axis=0), np.take_along_axis(x[:, :3], indices[:2, :3], 0))
    rows = np.arange(shape[0])[:, None]
    for combine, ufunc in {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}.items():
        expected = x.copy()
        ufunc.at(expected, (rows, indices), x)
        assert_same(sd.scatter_along(x, indices, strided(x), axis=1, combine=combine), expected)
    expected = x.copy()
    np.add.at(expected, indices[:, 0], x)
    assert_same(sd.index_add(x, indices[:, 0], x), expected)


def test_stablehlo_functions_take_its_field_names():
    x = sd.arange(12).reshape(3, 4)
    rows = sd.gather(x, [[2], [7]], offset_dims=[1], collapsed_slice_dims=[0], start_index_map=[0], slice_sizes=[1, 2])
    assert rows.tolist() == [[8, 9], [8, 9]]
    fields = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    assert sd.scatter(x, [[0], [7]], rows, **fields, combine="add")[:, 1].tolist() == [10, 5, 9]
    assert sd.dynamic_slice(x, (x[0, 1], 9), (1, 2)).tolist() == [[6, 7]]
    assert sd.dynamic_update_slice(x, [[-1]], [-5, 1])[0].tolist() == [0, -1, 2, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.stack([x, x * 2], axis=1),
        lambda xp, x: xp.tile(x, (2, 1, 3)),
        lambda xp, x: xp.repeat(x, 2),
        lambda xp, x: xp.repeat(x, np.arange(x.shape[1]) % 3, axis=1),
        lambda xp, x: xp.roll(x, 3),
        lambda xp, x: xp.roll(x, -2, axis=(0, 1)),
        lambda xp, x: xp.roll(x, (1, 200), axis=(1, 0)),
        lambda xp, x: xp.tril(x, k=1),
        lambda xp, x: xp.triu(x, k=-2),
        lambda xp, x: xp.diagonal(x[None], -1, 2, 1),
        lambda xp, x: xp.pad(x, [(1, 2), (0, 3)]),
        lambda xp, x: xp.concat(xp.split(x, [2, -1], axis=1)[::-1], axis=1),
        lambda xp, x: xp.split(x[:4], 2)[1],
        lambda xp, x: xp.unstack(x, axis=1)[3],
    ],
)
def test_shape_functions_follow_numpy(call, shape):
    x = draw("int16", shape)
    assert_same(call(sd, strided(x)), call(np, x))


def test_pieces_and_diagonals_write_through():
    x = sd.zeros((2, 2), dtype=sd.int8)
    sd.extract_diagonal(x)[:] = 1
    sd.split(x, 2)[1][:] += 2
    assert x.tolist() == [[1, 0], [2, 3]]
    assert sd.embed_diagonal(x[1]).tolist() == [[2, 0], [0, 3]]
    assert sd.pad(x[1], [(-1, 1, 2)], value=7).tolist() == [7, 7, 3, 7]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[:, [3]], IndexError, "index 3 is out of range for axis 1"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "do not broadcast"),
        (lambda x: x[[True]], IndexError, r"a mask of the shape \[2\]"),
        (lambda x: x.__setitem__([0, 1], [1, 2]), ValueError, "does not broadcast"),
        (lambda x: sd.index_add(x, [0], 0.5), TypeError, "higher kind"),
        (lambda x: sd.scatter_along(x, x, x, axis=0, combine="mean"), ValueError, "mean"),
        (lambda x: sd.pad(x, [(0, 0, -1), (0, 0)]), ValueError, "interior"),
        (lambda x: sd.pad(x, [(1, 1), (0, 0)], sd.nan), TypeError, "higher kind"),
        (lambda x: sd.stack([x, x.T]), ValueError, "one shape"),
        (lambda x: sd.split(x, 2, axis=1), ValueError, "equal pieces"),
        (lambda x: sd.nonzero(x[0, 0]), ValueError, "at least one axis"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        sd.eval(call(sd.zeros((2, 3), dtype=sd.int32)))


def test_an_element_keeps_its_value_whatever_is_read_or_written_later():
    x, y = sd.arange(6.0), sd.arange(6, dtype=sd.int8)
    kept, views, later = list(x), [x[i][...] for i in range(6)], x[::-1] * 2
    for i, (a, b) in enumerate(zip(x, y, strict=True)):
        x[i], y[sd.asarray(i)] = a + 10, -b
    assert [float(v) for v in kept] == [float(v) for v in views] == [0, 1, 2, 3, 4, 5]
    assert later.tolist() == [10, 8, 6, 4, 2, 0]
    assert (x.tolist(), y.tolist()) == ([10, 11, 12, 13, 14, 15], [0, -1, -2, -3, -4, -5])


def test_writing_an_element_first_computes_what_still_reads_the_old_one():
    x = sd.eval(sd.zeros(1 << 20))
    y = x + 1
    x[3] = 5
    assert (float(y[3]), float(x[3])) == (1, 5)


@pytest.mark.parametrize("count", [0, 3, 128, 129])
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex128"])
def test_few_and_many_elements_of_a_strided_vector_are_picked_and_set_alike(count, dtype):
    rng = np.random.default_rng(count)
    for length, key in (50, rng.integers(-50, 50, count)), (count, rng.random(count) < 0.5):
        expected = rng.integers(0, 3, 2 * length).astype(dtype)
        x = sd.asarray(expected, copy=True)
        assert x[::-2][sd.asarray(key)].tolist() == expected[::-2][key].tolist()
        x[::-2][sd.asarray(key)] = expected[::-2][key] = 7
        assert x.tolist() == expected.tolist()
