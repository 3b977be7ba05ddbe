//! Joining, padding, repeating, diagonals and triangles, against their definitions by coordinates.

use fastrand::Rng;
use strida::prelude::*;
use strida::{ErrorKind, Padding, Pieces};

use crate::draw::{self, fusing_from, pick, with_threads};
use crate::grid::{Grid, assert_grid};
use crate::naive::cast;

/// Calls `check` on views of every dtype with at least `rank` axes, a few of them large and a few empty.
fn for_views(count: u64, rank: usize, large: usize, check: impl Fn(&mut Rng, &Tensor, u64)) {
    let contexts = [with_threads(3), with_threads(1), fusing_from(0, 2)];
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let (mut shape, dtype) =
            (draw::shape(&mut rng, if seed % 10 == 0 { large } else { 200 }), pick(&mut rng, &DType::ALL));
        shape.resize(shape.len().max(rank), 2);
        let x = draw::view(&mut rng, &shape, dtype, &contexts[seed as usize % 3]);
        check(&mut rng, &if seed % 23 == 1 && x.rank() > 0 { x.slice(s![..0]).unwrap() } else { x }, seed);
    }
}

fn with(at: &[usize], axis: usize, index: usize) -> Vec<usize> {
    [&at[..axis], &[index], &at[axis + 1..]].concat()
}

fn without(at: &[usize], axis: usize) -> Vec<usize> {
    [&at[..axis], &at[axis + 1..]].concat()
}

/// A view of `shape` that is like `x`.
fn another(rng: &mut Rng, shape: &[usize], x: &Tensor) -> Tensor {
    if shape.contains(&0) {
        Tensor::zeros(shape, x.dtype()).unwrap()
    } else {
        draw::view(rng, shape, x.dtype(), x.context())
    }
}

#[test]
fn concat_and_stack_keep_their_parts_in_order() {
    for_views(400, 1, 60_000, |rng, x, seed| {
        let (axis, others) = (rng.usize(..x.rank()), if x.len() < 100 { pick(rng, &[0, 2, 80]) } else { 2 });
        let mut parts = vec![x.clone()];
        for _ in 0..others {
            let shape = with(x.shape(), axis, rng.usize(..=x.shape()[axis].min(4)));
            parts.insert(rng.usize(..=parts.len()), another(rng, &shape, x));
        }
        let grids: Vec<_> = parts.iter().map(Grid::of).collect();
        let sources: Vec<_> =
            (0..parts.len()).flat_map(|part| (0..parts[part].shape()[axis]).map(move |index| (part, index))).collect();
        assert_grid(strida::concat(&parts, axis as isize), &with(x.shape(), axis, sources.len()), seed, |at| {
            let (part, index) = sources[at[axis]];
            grids[part].at(&with(at, axis, index))
        });

        let (axis, pair) = (rng.usize(..=x.rank()), [x.clone(), another(rng, x.shape(), x)]);
        let (grids, shape) = (pair.each_ref().map(Grid::of), [&x.shape()[..axis], &[2], &x.shape()[axis..]].concat());
        assert_grid(strida::stack(&pair, axis as isize), &shape, seed, |at| grids[at[axis]].at(&without(at, axis)));
    });
}

#[test]
fn pad_spreads_and_then_adds_or_crops_edges() {
    for_views(600, 0, 50_000, |rng, x, seed| {
        let (mut paddings, mut shape) = (Vec::new(), Vec::new());
        for &len in x.shape() {
            let interior = pick(rng, &[0, 0, 0, 0, 1, if x.len() < 300 { 3 } else { 0 }]);
            let spread = (len + len.saturating_sub(1) * interior) as isize;
            let low = pick(rng, &[0, 0, 1, 2, -1, -3]);
            let high = pick(rng, &[0, 0, 1, 2, -1, -2]).max(-spread - low);
            paddings.push(Padding { low, high, interior });
            shape.push((spread + low + high) as usize);
        }
        let (data, fill) = (Grid::of(x), cast(1.into(), x.dtype()));
        assert_grid(x.pad(&paddings, fill), &shape, seed, |at| {
            let source = |axis: usize| {
                let (place, step) =
                    (usize::try_from(at[axis] as isize - paddings[axis].low).ok()?, paddings[axis].interior + 1);
                Some(place / step).filter(|&index| place % step == 0 && index < x.shape()[axis])
            };
            (0..at.len()).map(source).collect::<Option<Vec<_>>>().map_or(fill, |source| data.at(&source))
        });
    });
}

#[test]
fn extreme_paddings_are_exact_or_refused() {
    let x = Tensor::new([1, 2, 3]).unwrap();
    let pad = |low, high, interior| x.pad(&[Padding { low, high, interior }], Tensor::new(9).unwrap()).to_vec::<i32>();
    assert_eq!(pad(isize::MAX, isize::MIN, 0).unwrap(), [9, 9]);
    assert_eq!(pad(-(1 << 61), -(1 << 61), 1 << 61).unwrap(), [9, 2, 9]);
    for refused in [pad(-2, -2, 0), pad(isize::MAX, 0, 0), pad(0, 0, usize::MAX)] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Shape);
    }
    assert_eq!(pad(0, 1 << 50, 0).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(x.pad(&[], 0).unwrap_err().to_string(), "pad: expected a padding for each axis, not 0: i32[3]");
}

#[test]
fn tile_repeat_and_roll_rearrange_indices() {
    for_views(300, 1, 10_000, |rng, x, seed| {
        let (data, axis) = (Grid::of(x), rng.usize(..x.rank()));
        let len = x.shape()[axis];

        let counts: Vec<_> = (0..rng.usize(..=3)).map(|_| pick(rng, &[1, 1, 2, 2, 3, 0])).collect();
        let rank = counts.len().max(x.rank());
        let [all, lengths] = [&counts[..], x.shape()].map(|list| [&vec![1; rank - list.len()], list].concat());
        let shape: Vec<_> = all.iter().zip(&lengths).map(|(count, len)| count * len).collect();
        assert_grid(x.tile(&counts), &shape, seed, |at| {
            data.at(&at.iter().zip(&lengths).map(|(index, len)| index % len).skip(rank - x.rank()).collect::<Vec<_>>())
        });

        let count = rng.usize(..4);
        assert_grid(x.repeat(count, axis as isize), &with(x.shape(), axis, len * count), seed, |at| {
            data.at(&with(at, axis, at[axis] / count))
        });
        let counts: Vec<u8> = (0..len).map(|_| rng.u8(..3)).collect();
        let sources: Vec<_> = (0..len).flat_map(|index| vec![index; counts[index].into()]).collect();
        let repeated = x.repeat(Tensor::from_vec(counts, [len]), axis as isize);
        assert_grid(repeated, &with(x.shape(), axis, sources.len()), seed, |at| {
            data.at(&with(at, axis, sources[at[axis]]))
        });

        let (shifts, axes) = ([rng.isize(-9..9), pick(rng, &[isize::MIN, 1, 700])], [axis, rng.usize(..x.rank())]);
        assert_grid(x.roll(shifts, axes.map(|axis| axis as isize)), x.shape(), seed, |at| {
            let back = |at: Vec<usize>, (&shift, axis): (&isize, usize)| {
                with(&at, axis, (at[axis] as i128 - shift as i128).rem_euclid(x.shape()[axis] as i128) as usize)
            };
            data.at(&shifts.iter().zip(axes).fold(at.to_vec(), back))
        });
    });
}

#[test]
fn triangles_and_diagonals_keep_the_elements_that_they_name() {
    for_views(300, 2, 30_000, |rng, x, seed| {
        let (data, zero, rank) = (Grid::of(x), cast(0.into(), x.dtype()), x.rank());
        let k = pick(rng, &[0, 0, 1, -1, 5, -40, isize::MIN, isize::MAX]);
        let number = |at: &[usize]| at[rank - 1] as isize - at[rank - 2] as isize;
        assert_grid(x.tril(k), x.shape(), seed, |at| if number(at) <= k { data.at(at) } else { zero });
        assert_grid(x.triu(k), x.shape(), seed, |at| if number(at) >= k { data.at(at) } else { zero });

        let a = rng.usize(..rank);
        let b = (a + rng.usize(1..rank)) % rank;
        let (low, high) = (a.min(b), a.max(b));
        let shape = without(&with(x.shape(), low, x.shape()[a].min(x.shape()[b])), high);
        assert_grid(x.extract_diagonal(a as isize, b as isize), &shape, seed, |at| {
            data.at(&[&at[..high], &[at[low]], &at[high..]].concat())
        });

        if x.len() * x.shape()[a] < 100_000 {
            let new = rng.usize(..=rank);
            let shape = [&x.shape()[..new], &[x.shape()[a]], &x.shape()[new..]].concat();
            assert_grid(x.embed_diagonal(a as isize, new as isize), &shape, seed, |at| {
                if without(at, new)[a] == at[new] { data.at(&without(at, new)) } else { zero }
            });
        }
    });
}

#[test]
fn an_axis_splits_evenly_by_sizes_or_at_positions() {
    let x = Tensor::arange(0, 6, 1, DType::I32).unwrap();
    let listed = |parts: Vec<Tensor>| parts.iter().map(|part| part.to_vec::<i32>().unwrap()).collect::<Vec<_>>();
    let split = |pieces| x.split(pieces, -1).map(listed);
    assert_eq!(split(Pieces::Equal(2)).unwrap(), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(split(Pieces::Sizes(&[1, 0, 5])).unwrap(), [vec![0], vec![], vec![1, 2, 3, 4, 5]]);
    assert_eq!(split(Pieces::At(&[4, -3, 9])).unwrap(), [vec![0, 1, 2, 3], vec![], vec![3, 4, 5], vec![]]);
    assert_eq!(listed(x.reshape([2, 3]).unstack(1).unwrap()), [[0, 3], [1, 4], [2, 5]]);
    for refused in [Pieces::Equal(0), Pieces::Equal(4), Pieces::Sizes(&[usize::MAX, 7])] {
        assert_eq!(split(refused).unwrap_err().kind(), ErrorKind::Shape);
    }
    assert_eq!(x.slice(s![..0]).split(Pieces::Equal(1 << 50), 0).unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn counts_that_are_negative_or_too_large_are_refused() {
    let x = Tensor::new([1, 2]).unwrap();
    assert_eq!(x.repeat(-1, 0).unwrap_err().to_string(), "repeat: expected counts that are not negative: i32[2]");
    assert_eq!(x.repeat(1.0, 0).unwrap_err().kind(), ErrorKind::DType);
    for refused in [
        x.repeat(Tensor::new([u64::MAX, 2]), 0),
        x.repeat(i64::MAX, 0),
        x.tile([usize::MAX]),
        x.repeat(Tensor::new([1, 1, 1]), 0),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Shape);
    }
}

#[test]
fn column_major_data_stays_column_major() {
    let x = Tensor::zeros([5, 4], DType::F32).unwrap().transpose();
    let two = Tensor::new([1, 0]).unwrap();
    for result in
        [x.take(&two, 0), x.take(&two, 1), x.pad(&[(1, 1).into(); 2], 0), x.roll([1], [0]), x.index_add(&two, 1, 1)]
    {
        assert_eq!(result.unwrap().layout().strides()[0], 1);
    }
}
