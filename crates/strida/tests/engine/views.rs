//! Views, and the operations that move elements.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Index, Order};

use crate::draw::{self, pick, with_threads};
use crate::naive::{elements, identical};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::I64).reshape(shape).unwrap()
}

fn listed(tensor: strida::Result<Tensor>) -> Vec<i64> {
    tensor.to_vec().unwrap()
}

#[track_caller]
fn assert_same(got: &Tensor, expected: Vec<strida::Scalar>, seed: u64) {
    assert_eq!(got.len(), expected.len(), "seed {seed}");
    assert!(elements(got).into_iter().zip(expected).all(|(a, b)| identical(a, b)), "seed {seed}");
}

#[test]
fn ranges_mean_what_pythons_do() {
    let x = counting(&[5]);
    let cases: [([Index; 1], &[i64]); 11] = [
        (s![1..3], &[1, 2]),
        (s![-2..], &[3, 4]),
        (s![..=-1], &[0, 1, 2, 3, 4]),
        (s![1..=2], &[1, 2]),
        (s![..;-2], &[4, 2, 0]),
        (s![3..0;-1], &[3, 2, 1]),
        (s![-100..100;3], &[0, 3]),
        (s![100..-100;-3], &[4, 1]),
        (s![3..1], &[]),
        (s![..;isize::MIN], &[4]),
        (s![isize::MIN..isize::MAX;isize::MAX], &[0]),
    ];
    for (indices, expected) in cases {
        assert_eq!(listed(x.slice(indices)), expected, "{indices:?}");
    }
}

#[test]
fn positions_new_axes_and_ellipses_combine() {
    let x = counting(&[2, 3, 4]);
    let view = x.slice(s![NewAxis, -1, Ellipsis, NewAxis, 2]).unwrap();
    assert_eq!((view.shape(), listed(Ok(view.clone()))), (&[1, 3, 1][..], vec![14, 18, 22]));
    assert_eq!(listed(counting(&[3, 4]).slice(s![1.., ..;-2]).sum(0)), [18, 14]);
}

#[test]
fn axes_reorder_reverse_and_repeat() {
    let x = counting(&[2, 3]);
    assert_eq!(listed(x.permute([-1, 0])), [0, 3, 1, 4, 2, 5]);
    assert_eq!(listed(x.flip([1])), [2, 1, 0, 5, 4, 3]);
    assert_eq!(listed(x.broadcast_in_dim([3, 2, 2], [2, 0])), [0, 3, 0, 3, 1, 4, 1, 4, 2, 5, 2, 5]);
    assert_eq!(x.unsqueeze(-1).unsqueeze(0).squeeze([-1]).unwrap().shape(), [1, 2, 3]);
    assert_eq!(listed(x.slice(s![1]).unwrap().as_strided([2, 2], [-1, 2], -1)), [2, 4, 1, 3]);
}

#[test]
fn column_major_data_keeps_its_order() {
    let x = Tensor::from_vec_in((0..6i64).collect(), [2, 3], Order::ColumnMajor).unwrap();
    assert_eq!(listed(Ok(x.clone())), [0, 2, 4, 1, 3, 5]);
    assert_eq!(x.to_vec_in::<i64>(Order::ColumnMajor).unwrap(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(listed(x.reshape_in([3, 2], Order::ColumnMajor)), [0, 3, 1, 4, 2, 5]);

    for rows in [2, 5000] {
        let x = counting(&[3, rows]).transpose();
        let strides = |result: strida::Result<Tensor>| result.unwrap().layout().strides().to_vec();
        for result in [&x + &x, &x * counting(&[3]), x.copy(), nn::softmax(&x, 0), nn::softmax(&x, 1)] {
            assert_eq!(strides(result), [1, rows as isize]);
        }
        assert_eq!(strides(&x + counting(&[rows, 3])), [3, 1]);
    }
}

#[test]
fn reshaping_is_a_view_where_strides_allow() {
    let x = counting(&[4, 6, 2]).slice(s![.., .., 1]).unwrap();
    assert_eq!(x.reshape([2, 2, 3, 2]).unwrap().layout().strides(), [24, 12, 4, 2]);
    assert_eq!(x.reshape([-1]).unwrap().layout().strides(), [2]);
    assert_eq!(x.transpose().reshape([-1]).unwrap().layout().strides(), [1]);
}

#[test]
fn reshaping_and_copying_any_view_keeps_its_elements() {
    let context = with_threads(3);
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let (mut shape, dtype) =
            (draw::shape(&mut rng, if seed % 4 == 0 { 100_000 } else { 2000 }), pick(&mut rng, &DType::ALL));
        let x = draw::view(&mut rng, &shape, dtype, &context);
        rng.shuffle(&mut shape);
        for result in [x.reshape(&shape), x.contiguous(), x.copy(), x.to_context(&strida::Context::default())] {
            assert_same(&result.unwrap(), elements(&x), seed);
        }
    }
}

#[test]
fn transposes_that_alias_or_outgrow_the_cache_keep_their_elements() {
    let context = with_threads(3);
    for (dtype, [rows, columns]) in [
        (DType::U8, [300, 1024]),
        (DType::U16, [515, 512]),
        (DType::F32, [77, 256]),
        (DType::C128, [70, 64]),
        (DType::F32, [2051, 2048]),
        (DType::C128, [1031, 1033]),
    ] {
        let size = dtype.size();
        let bytes: Vec<u8> = (0..rows * columns * size).map(|place| (place % 251) as u8).collect();
        let x = Tensor::from_bytes(&bytes, dtype, [rows, columns]).unwrap().to_context(&context).unwrap();
        let turned = x.flip([0]).unwrap().transpose().contiguous().to_cpu().unwrap();
        strida::with_dtype!(dtype, T => {
            let turned: &[u8] = bytemuck::cast_slice(turned.as_slice::<T>().unwrap());
            for (place, element) in turned.chunks(size).enumerate() {
                assert!(*element == bytes[((rows - 1 - place % rows) * columns + place / rows) * size..][..size]);
            }
        });
    }
}

#[test]
fn sixty_four_axes_work() {
    let mut shape = [1; 64];
    (shape[0], shape[63]) = (2, 3);
    let x = counting(&shape);
    assert_eq!(listed((&x + x.transpose().transpose()).sum([-1, 5])), [6, 24]);
    assert!(x.unsqueeze(0).is_err() && x.slice(s![NewAxis]).is_err());
}

#[test]
fn slicing_past_the_end_of_many_long_strides_does_not_overflow() {
    let x = Tensor::new(1).unwrap().as_strided([1; 64], [1 << 58; 64], 0).unwrap();
    assert_eq!(x.slice([strida::Index::from(1..); 64]).unwrap().shape(), [0; 64]);
}
