//! Reductions over random axes of random views, and their accuracy.

use fastrand::Rng;
use strida::prelude::*;
use strida::{ErrorKind, bf16, f16};

use crate::draw::{self, pick, with_threads};
use crate::naive::{Reduction, elements, identical};

#[test]
fn every_reduction_matches_the_reference_with_any_number_of_threads() {
    let (serial, threaded) = (with_threads(1), with_threads(3));
    for seed in 0..1200 {
        let draw = |context| {
            let mut rng = Rng::with_seed(seed);
            let (shape, dtype) =
                (draw::shape(&mut rng, if seed % 4 == 0 { 150_000 } else { 6000 }), pick(&mut rng, &DType::ALL));
            let axes: Vec<_> = (0..shape.len() as isize).filter(|_| rng.bool()).collect();
            (draw::view(&mut rng, &shape, dtype, context), axes, pick(&mut rng, &Reduction::ALL))
        };
        let (x, axes, reduction) = draw(&threaded);
        let result = reduction.run(&x, axes[..].into());
        if !reduction.takes(x.dtype()) {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::DType);
            continue;
        }
        let (result, alone) = (result.unwrap(), reduction.run(&draw(&serial).0, axes[..].into()).unwrap());
        reduction.check(&x, &axes, &result, &format!("seed {seed}"));
        assert!(elements(&result).into_iter().zip(elements(&alone)).all(|(a, b)| identical(a, b)), "seed {seed}");
    }
}

#[test]
fn results_have_the_dtypes_and_shapes_of_the_standard() {
    let x = Tensor::ones([2, 3, 4], DType::U8).unwrap();
    let describe = |result: strida::Result<Tensor>| result.map(|x| (x.dtype(), x.shape().to_vec())).unwrap();
    assert_eq!(describe(x.sum([0, -1])), (DType::U64, vec![3]));
    assert_eq!(describe(x.sum([])), (DType::U64, vec![2, 3, 4]));
    assert_eq!(describe(x.prod_as(keepdims(..), DType::I8)), (DType::I8, vec![1, 1, 1]));
    assert_eq!(describe(x.mean(1)), (DType::F64, vec![2, 4]));
    assert_eq!(describe(x.cast(DType::BF16).std(.., 1.0)), (DType::BF16, vec![]));
    assert_eq!(describe(x.cast(DType::C64).var(0, 0.0)), (DType::F32, vec![3, 4]));
    assert_eq!(describe(x.cast(DType::F16).max(keepdims(2))), (DType::F16, vec![2, 3, 1]));
}

#[test]
fn products_multiply_along_any_axis() {
    let x = Tensor::arange(1, 3001, 1, DType::I64).bitwise_or(1).reshape([60, 50]).unwrap();
    for axis in [0, 1] {
        let rows = x.swap_axes(axis, 1).to_vec::<i64>().unwrap();
        let expected: Vec<_> =
            rows.chunks(x.shape()[axis as usize]).map(|row| row.iter().fold(1i64, |a, &b| a.wrapping_mul(b))).collect();
        assert_eq!(x.prod(axis).to_vec::<i64>().unwrap(), expected);
    }
    assert_eq!(Tensor::full([3], 100, DType::I8).sum_as(.., DType::I8).item::<i8>().unwrap(), 44);
    assert_eq!(Tensor::new([0.5f32, 3.0, -4.0]).prod(..).item::<f32>().unwrap(), -6.0);
}

/// A cropped operand cuts the rows at other places than a stored one, and a broadcast one is gathered.
#[test]
fn few_neighbouring_results_are_right_wherever_their_rows_are_cut() -> strida::Result<()> {
    for [stack, rows, cols, width] in
        [[1, 301, 97, 3], [3, 67, 41, 17], [1, 1, 2721, 12], [5, 9, 19, 100], [1, 2, 65, 128]]
    {
        let len = stack * rows * (cols + 1) * width;
        let x = Tensor::arange(0, len, 1, DType::I64).reshape([stack, rows, cols + 1, width]).slice(s![.., .., 1..])?;
        let mut expected = vec![0; stack * width];
        for (at, value) in x.iter::<i64>()?.enumerate() {
            expected[at / (rows * cols * width) * width + at % width] += value;
        }
        assert_eq!(x.sum([1, 2]).to_vec::<i64>()?, expected);
        let x = x.to_context(&draw::fusing_from(0, 2))?;
        let terms = || x.cast(DType::F32).sin().multiply(x.slice(s![.., .., .., ..1]).cast(DType::F32));
        assert_eq!(terms().sum([1, 2]).to_vec::<f32>()?, terms().eval().sum([1, 2]).to_vec::<f32>()?);
    }
    Ok(())
}

#[test]
fn nothing_reduces_to_the_identity_or_an_error() {
    let x = Tensor::zeros([2, 0], DType::F32).unwrap();
    assert_eq!(x.sum(1).to_vec::<f32>().unwrap(), [0.0; 2]);
    assert_eq!(x.prod(..).item::<f32>().unwrap(), 1.0);
    assert_eq!([x.any(..), x.all(..)].map(|answer| answer.item::<bool>().unwrap()), [false, true]);
    assert!(x.mean(..).item::<f32>().unwrap().is_nan() && x.var(.., 0.0).item::<f32>().unwrap().is_nan());
    assert_eq!(x.max(0).unwrap().shape(), [0]);
    assert_eq!(x.max(1).unwrap_err().to_string(), "max: there are no elements to reduce: f32[2, 0]");
    assert_eq!(x.argmin(..).unwrap_err().kind(), ErrorKind::Value);
}

#[test]
fn nan_wins_at_any_position() {
    for len in [3, 67, 2100] {
        for position in (0..len).step_by(1 + len / 70).chain([len - 1]) {
            let mut x = Tensor::arange(0, len, 1, DType::F32).unwrap();
            x.slice_assign(s![position], f32::NAN).unwrap();
            x.slice_assign(s![-1], f32::NAN).unwrap();
            let columns = x.unsqueeze(1).broadcast_to([len, 20]).contiguous().unwrap();
            for x in [x, columns] {
                assert!([x.max(0), x.min(0)].iter().all(|extreme| extreme.clone().isnan().all(..).item().unwrap()));
                assert!(
                    [x.argmax(0), x.argmin(0)].iter().all(|place| place
                        .clone()
                        .equal(position)
                        .all(..)
                        .item()
                        .unwrap())
                );
            }
        }
    }
}

#[test]
fn half_precision_accumulates_in_single() {
    assert_eq!(Tensor::ones([4096], DType::F16).sum(..).item::<f16>().unwrap().to_f32(), 4096.0);
    assert_eq!(Tensor::ones([4096], DType::BF16).sum(..).item::<bf16>().unwrap().to_f32(), 4096.0);
    assert_eq!(Tensor::full([100_000], 10, DType::F16).mean(..).item::<f16>().unwrap().to_f32(), 10.0);
}

#[test]
fn error_stays_small_along_every_axis() {
    assert_eq!(Tensor::ones([20_000_000, 2], DType::F32).mean(0).to_vec::<f32>().unwrap(), [1.0, 1.0]);
    for (shape, axis) in [([1, 4_000_000], 1), ([100_000, 40], 0), ([1_000_000, 3], 0)] {
        let means = Tensor::full(shape, 0.1, DType::F32).mean(axis).to_vec::<f32>().unwrap();
        assert!(means.iter().all(|mean| (mean / 0.1 - 1.0).abs() < 1e-6), "{shape:?}: {}", means[0]);
    }
}

#[test]
fn variance_does_not_cancel() {
    let x = Tensor::new([10_000.0f32, 10_001.0, 10_002.0]).unwrap();
    assert_eq!(x.var(.., 0.0).item::<f32>().unwrap(), 2.0 / 3.0);
    assert_eq!(x.std(.., 1.0).item::<f32>().unwrap(), 1.0);
    assert!(x.var(.., 3.0).item::<f32>().unwrap().is_nan());
}

#[test]
fn positions_past_two_to_the_31_are_right() {
    let len = (1usize << 31) + 5;
    let mut x = Tensor::zeros([len], DType::U8).unwrap();
    x.slice_assign(s![-3..], Tensor::new([1u8, 9, 2])).unwrap();
    assert_eq!(x.sum(..).item::<u64>().unwrap(), 12);
    assert_eq!(x.argmax(..).item::<i64>().unwrap(), len as i64 - 2);
    assert_eq!(x.slice(s![1usize << 31..]).to_vec::<u8>().unwrap(), [0, 0, 1, 9, 2]);
    assert_eq!(x.cast(DType::I8).slice(s![-2]).item::<i8>().unwrap(), 9);
}
