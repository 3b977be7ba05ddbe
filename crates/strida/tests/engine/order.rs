//! Sorting, selecting, searching and counting, against the standard library's stable sort.

use std::cmp::Ordering;

use fastrand::Rng;
use strida::prelude::*;
use strida::{Context, ErrorKind, Interpolation, Kind, Scalar, Side, Sort, Top, Unique, c64};

use crate::draw::{self, pick, with_threads};
use crate::naive::elements;

fn compare(a: Scalar, b: Scalar) -> Ordering {
    let reals = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    match (a, b) {
        (Scalar::Integer(a), Scalar::Integer(b)) => a.cmp(&b),
        (Scalar::Complex(a), Scalar::Complex(b)) => {
            let nans = |z: strida::c128| (z.re.is_nan(), z.im.is_nan());
            nans(a).cmp(&nans(b)).then(reals(a.re, b.re)).then(reals(a.im, b.im))
        }
        _ => reals(a.to_f64(), b.to_f64()),
    }
}

/// The bytes of the rows along `axis`, one row after another.
fn bytes(x: &Tensor, axis: isize) -> Vec<u8> {
    x.move_axes([axis], [-1]).contiguous().to_cpu().unwrap().as_bytes().unwrap().to_vec()
}

/// Checks `sort`, `argsort` and `top_k` of `x`, down to the bits of the values.
fn check_orders(x: &Tensor, axis: isize, descending: bool, k: usize, what: &str) {
    let (len, size) = (x.shape()[axis as usize], x.dtype().size());
    let (scalars, given) = (elements(&x.move_axes([axis], [-1]).unwrap()), bytes(x, axis));
    let orders: Vec<Vec<usize>> = scalars
        .chunks(len)
        .map(|row| {
            let mut order: Vec<_> = (0..len).collect();
            order.sort_by(|&a, &b| if descending { compare(row[b], row[a]) } else { compare(row[a], row[b]) });
            order
        })
        .collect();
    let first = |k: usize| {
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        for (order, row) in orders.iter().zip(given.chunks(len * size)) {
            for &position in &order[..k] {
                values.extend_from_slice(&row[position * size..][..size]);
                positions.extend((position as i64).to_ne_bytes());
            }
        }
        (values, positions)
    };
    let what = format!("{what}: {}{:?} along {axis}", x.dtype(), x.shape());
    let (options, (values, positions)) = (Sort { axis, descending, stable: true }, first(len));
    assert!(bytes(&x.sort(options).unwrap(), axis) == values, "sort, {what}");
    assert!(bytes(&x.argsort(options).unwrap(), axis) == positions, "argsort, {what}");
    let (values, positions) = x.top_k(k, axis, if descending { Top::Largest } else { Top::Smallest }).unwrap();
    assert!((bytes(&values, axis), bytes(&positions, axis)) == first(k), "top {k}, {what}");
}

/// A vector whose bits follow `pattern`. Between them they take every path: ties, shared leading bits, runs, NaNs.
fn patterned(rng: &mut Rng, pattern: usize, len: usize, dtype: DType, context: &Context) -> Tensor {
    let (size, parts) = (dtype.real().size(), dtype.size() / dtype.real().size());
    let few = [0, 1 << (8 * size - 1), u64::MAX, u64::MAX >> (65 - 8 * size), rng.u64(..), rng.u64(..)];
    let bits = |at: usize| match pattern {
        0 => rng.u64(..),
        1 => pick(rng, &few),
        2 => pick(rng, &few) ^ rng.u64(..) >> pick(rng, &[40, 56, 62]),
        3 => at as u64,
        4 => (len * parts - at) as u64,
        5 => at.min(len * parts - at) as u64 / 3,
        6 => rng.u64(..700) << (4 * size - 4),
        _ => few[4],
    };
    let limit = if dtype == DType::Bool { 1 } else { u64::MAX };
    let data: Vec<u8> =
        (0..len * parts).map(bits).flat_map(|bits| (bits & limit).to_le_bytes().into_iter().take(size)).collect();
    Tensor::from_bytes(&data, dtype, [len]).unwrap().to_context(context).unwrap()
}

const PATTERNS: usize = 8;

#[test]
fn any_axis_of_any_view_sorts_stably() {
    let context = with_threads(3);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (shape, dtype) = (draw::shape(rng, if seed % 8 == 0 { 40_000 } else { 2000 }), pick(rng, &DType::ALL));
        if let Some(axis) = rng.choice(0..shape.len()) {
            let k = rng.usize(..=shape[axis]) >> rng.usize(..6);
            check_orders(
                &draw::view(rng, &shape, dtype, &context),
                axis as isize,
                rng.bool(),
                k,
                &format!("seed {seed}"),
            );
        }
    }
}

#[test]
fn every_short_length_sorts() {
    let (rng, context) = (&mut Rng::with_seed(1), with_threads(1));
    for len in 1..300 {
        for dtype in [DType::F32, DType::I64, pick(rng, &DType::ALL)] {
            let x = patterned(rng, len % 3, 3 * len, dtype, &context).reshape([3, len]).unwrap();
            check_orders(&x, 1, rng.bool(), rng.usize(..=len.min(40)), "short");
        }
    }
}

#[test]
fn long_rows_of_every_pattern_sort_on_any_number_of_threads() {
    let (rng, contexts) = (&mut Rng::with_seed(2), [1, 2, 5].map(with_threads));
    for (pattern, dtype) in (0..PATTERNS).flat_map(|pattern| DType::ALL.map(|dtype| (pattern, dtype))) {
        let (len, context) = (rng.usize(8200..24_000), &contexts[rng.usize(..3)]);
        let x = patterned(rng, pattern, len, dtype, context);
        check_orders(&x, 0, rng.bool(), pick(rng, &[1, 7, 100, 1300, len]), &format!("pattern {pattern}"));
    }
    for dtype in [DType::U8, DType::F16, DType::I16, DType::F32] {
        check_orders(&patterned(rng, 0, 140_001, dtype, &contexts[1]), 0, rng.bool(), 9000, "longest");
    }
}

#[test]
fn top_k_takes_repeats_of_the_extreme_values_once_each() {
    for (len, k) in [(100, 4), (3000, 40)] {
        for value in [i32::MIN, i32::MAX] {
            let mut x = Tensor::full([len], value, DType::I32).unwrap();
            x.slice_assign(s![1], 0).unwrap();
            [false, true].into_iter().for_each(|descending| check_orders(&x, 0, descending, k, "extreme"));
        }
    }
}

#[test]
fn nan_is_largest_and_an_unstable_sort_keeps_every_bit() {
    let x = Tensor::new([2.0, -f32::NAN, f32::NEG_INFINITY, 0.0, f32::NAN, -0.0, 1.0]).unwrap();
    let sorted = x.sort(Sort { stable: false, ..Sort::default() }).to_vec::<f32>().unwrap();
    assert_eq!(sorted[..5], [f32::NEG_INFINITY, 0.0, 0.0, 1.0, 2.0]);
    assert!(sorted[1].to_bits() != sorted[2].to_bits() && sorted[5].to_bits() ^ sorted[6].to_bits() == 1 << 31);

    let nan = f32::NAN;
    let z = Tensor::new([(nan, nan), (nan, 0.0), (0.0, nan), (9.0, 1.0), (9.0, 0.0)].map(|(re, im)| c64::new(re, im)));
    assert_eq!(z.unwrap().argsort(0).to_vec::<i64>().unwrap(), [4, 3, 2, 1, 0]);
}

#[test]
fn searches_find_both_sides_of_equal_elements() {
    let context = with_threads(2);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (dtype, len, shape) =
            (pick(rng, &DType::ALL), rng.usize(..2000) >> rng.usize(..11), draw::shape(rng, 3000));
        let (x, values) =
            (patterned(rng, seed as usize % 3, len, dtype, &context), draw::view(rng, &shape, dtype, &context));
        let values = if rng.bool() { values } else { x.clone() };
        let sorted = x.sort(Sort { descending: true, ..Sort::default() }).flip([0]).unwrap();
        let (row, sorter) = (elements(&sorted), x.argsort(0).unwrap());
        for (side, before) in [(Side::Left, Ordering::is_lt as fn(_) -> _), (Side::Right, Ordering::is_le)] {
            let place = |value| row.partition_point(|&element| before(compare(element, value))) as i64;
            let expected: Vec<_> = elements(&values).into_iter().map(place).collect();
            assert_eq!(sorted.searchsorted(&values, side, None).to_vec::<i64>().unwrap(), expected, "seed {seed}");
            assert_eq!(x.searchsorted(&values, side, Some(&sorter)).to_vec::<i64>().unwrap(), expected, "seed {seed}");
        }
    }
}

#[test]
fn bins_count_and_add_the_same_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(3);
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.kind() == Kind::Integer) {
        let len = pick(rng, &[50, 70_001]);
        let (bins, weights): (Vec<_>, Vec<_>) = (0..len).map(|_| (rng.i64(3..100), rng.f64())).unzip();
        let (mut counts, mut sums) = (vec![0; 120], vec![0.0; 120]);
        for (&bin, weight) in bins.iter().zip(&weights) {
            counts[bin as usize] += 1;
            sums[bin as usize] += weight;
        }
        let largest = *bins.iter().max().unwrap() as usize;
        let (x, weights) =
            (Tensor::from_vec(bins, [len]).cast(dtype).unwrap(), Tensor::from_vec(weights, [len]).unwrap());
        assert_eq!(x.flip([0]).unwrap().bincount(None, 2).to_vec::<i64>().unwrap(), counts[..=largest]);
        let [alone, shared] = [1, 3].map(|threads| {
            x.to_context(&with_threads(threads)).unwrap().bincount(Some(&weights), 120).to_vec::<f64>().unwrap()
        });
        assert_eq!(alone, shared);
        assert!(alone.iter().zip(sums).all(|(got, sum)| (got - sum).abs() <= 1e-13 * sum));
    }
}

#[test]
fn quantiles_pick_what_a_sort_would() {
    let (rng, contexts) = (&mut Rng::with_seed(4), [1, 3].map(with_threads));
    for round in 0..200 {
        let dtype = pick(rng, &DType::ALL[..9]);
        let (rows, len) = (pick(rng, &[1, 2, 5]), 1 + (rng.usize(..40_000) >> rng.usize(..14)));
        let x = patterned(rng, round % PATTERNS, rows * len, dtype, &contexts[round / PATTERNS % 2])
            .reshape([len, rows])
            .unwrap();
        let q: Vec<_> = (0..pick(rng, &[1, 3, 50])).map(|_| rng.f64()).chain([0.0, 1.0]).skip(round % 3).collect();
        let ranks: Vec<_> = q.iter().map(|q| (q * (len - 1) as f64).ceil() as i64).collect();
        let expected = x.sort(0).take(&Tensor::from_slice(&ranks, [q.len()]).unwrap(), 0).unwrap();
        let got = x.quantile(Tensor::from_slice(&q, [q.len()]).unwrap(), 0, Interpolation::Higher).unwrap();
        assert_eq!(bytes(&got, 0), bytes(&expected, 0), "round {round}");
    }
}

#[test]
fn quantiles_survive_extreme_values_and_propagate_nan() {
    let (huge, inf) = (f64::MAX, f64::INFINITY);
    let x =
        Tensor::new([[huge, huge], [-huge, huge], [inf, inf], [1.0, inf], [5e-324, 5e-324], [-f64::NAN, 1.0]]).unwrap();
    let medians = x.median(1).to_vec::<f64>().unwrap();
    assert_eq!(medians[..5], [huge, 0.0, inf, inf, 5e-324]);
    let least = x.quantile(0, 1, Interpolation::Linear).to_vec::<f64>().unwrap();
    assert_eq!(least[..5], [huge, -huge, inf, 1.0, 5e-324]);
    assert!(medians[5].is_nan() && least[5].is_nan());
}

#[test]
fn distinct_values_rebuild_their_operand() {
    let context = with_threads(2);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (shape, dtype) = (draw::shape(rng, if seed % 10 == 0 { 40_000 } else { 500 }), pick(rng, &DType::ALL));
        let x = draw::view(rng, &shape, dtype, &context);
        let found = x.unique(Unique { indices: true, inverse: true, counts: true, ..Unique::default() }).unwrap();
        let (values, inverse) = (elements(&found.values), found.inverse.unwrap());
        assert_eq!(inverse.shape(), shape);

        let (given, mut firsts, mut counts) = (elements(&x), vec![-1; values.len()], vec![0; values.len()]);
        for (at, which) in inverse.iter::<i64>().unwrap().map(|which| which as usize).enumerate() {
            assert!(compare(values[which], given[at]).is_eq(), "seed {seed}");
            firsts[which] = if counts[which] == 0 { at as i64 } else { firsts[which] };
            counts[which] += 1;
        }
        assert!(values.is_sorted_by(|&a, &b| compare(a, b).is_le() && a != b), "seed {seed}");
        assert_eq!(found.indices.unwrap().to_vec::<i64>().unwrap(), firsts, "seed {seed}");
        assert_eq!(found.counts.unwrap().to_vec::<i64>().unwrap(), counts, "seed {seed}");
        assert_eq!(bytes(&x.unique(Unique::default()).unwrap().values, 0), bytes(&found.values, 0), "seed {seed}");
    }
}

#[test]
fn empty_operands_give_empty_results() {
    let x = Tensor::zeros([3, 0], DType::F32).unwrap();
    assert_eq!((x.sort(0).unwrap().shape(), x.argsort(1).unwrap().shape()), (&[3, 0][..], &[3, 0][..]));
    assert_eq!(x.top_k(2, 0, Top::Largest).unwrap().1.shape(), [2, 0]);
    assert_eq!(x.median(0).unwrap().shape(), [0]);
    assert!(x.median(1).to_vec::<f32>().unwrap().iter().all(|median| median.is_nan()));
    assert_eq!(Tensor::zeros([0], DType::I8).unwrap().bincount(None, 2).to_vec::<i64>().unwrap(), [0, 0]);
}

#[test]
fn bad_arguments_are_errors_that_name_the_operation() {
    let (x, row) = (Tensor::zeros([2, 3], DType::F32).unwrap(), Tensor::new([4, -1, 2]).unwrap());
    let vast = Tensor::new([1.0]).broadcast_to([1 << 58]).unwrap();
    let refusals = [
        (x.sort(2), ErrorKind::Axis, "sort: axis 2 is out of range for rank 2: f32[2, 3]"),
        (x.top_k(4, 1, Top::Largest).map(|pair| pair.0), ErrorKind::Value, "top_k: expected k to be at most 3, not 4"),
        (x.searchsorted(&row, Side::Left, None), ErrorKind::Shape, "searchsorted: expected the sorted operand to have"),
        (row.searchsorted(&x, Side::Left, Some(&row)), ErrorKind::Index, "searchsorted: index 4 is out of range"),
        (row.bincount(None, 0), ErrorKind::Value, "bincount: an element is negative: i32[3]"),
        (x.bincount(None, 0), ErrorKind::DType, "bincount: expected integers"),
        (
            row.abs().unwrap().bincount(Some(&x), 0),
            ErrorKind::Shape,
            "bincount: expected one axis, and as many weights",
        ),
        (Tensor::new([u64::MAX]).unwrap().bincount(None, 0), ErrorKind::Shape, "bincount: the shape"),
        (x.quantile(f64::NAN, 0, Interpolation::Linear), ErrorKind::Value, "quantile: expected q to be from 0 to 1"),
        (vast.argsort(0), ErrorKind::Memory, "argsort: the system refused"),
        (vast.top_k(1, 0, Top::Largest).map(|pair| pair.0), ErrorKind::Memory, "top_k: the system refused"),
        (vast.median(0), ErrorKind::Memory, "median: the system refused"),
    ];
    for (result, kind, message) in refusals {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().starts_with(message), "{error}");
    }
}
