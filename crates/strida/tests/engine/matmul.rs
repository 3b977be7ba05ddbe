//! Matrix products and the composites, on views.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Element, Kind, Scalar, c128, f16};

use crate::draw::{self, pick, with_threads};
use crate::naive::{self, cast, complex, elements, identical, spread, within};

#[test]
fn products_of_any_views_match_the_triple_loop_with_any_number_of_threads() {
    let (serial, threaded) = (with_threads(1), with_threads(3));
    for seed in 0..400 {
        let draw = |context| {
            let mut rng = Rng::with_seed(seed);
            let lengths: &[usize] = if seed % 8 == 0 { &[1, 33, 70, 130] } else { &[1, 2, 3, 4, 9, 17] };
            let ([m, k, n], dtype) = ([(); 3].map(|()| pick(&mut rng, lengths)), pick(&mut rng, &DType::ALL[1..]));
            let batches: [&[usize]; 2] =
                pick(&mut rng, &[[&[][..], &[]], [&[3], &[]], [&[], &[2]], [&[2, 1], &[3]], [&[5], &[5]]]);
            let a = draw::view(&mut rng, &[batches[0], &[m, k]].concat(), dtype, context);
            (a, draw::view(&mut rng, &[batches[1], &[k, n]].concat(), dtype, context), [m, k, n])
        };
        let ((a, b, [m, k, n]), (serial_a, serial_b, _)) = (draw(&threaded), draw(&serial));
        let (product, dtype) = (a.matmul(&b).unwrap(), a.dtype());
        let batch = &product.shape()[..product.rank() - 2];
        let (left, right) =
            (spread(&a, &[batch, &[m, k]].concat(), dtype), spread(&b, &[batch, &[k, n]].concat(), dtype));
        for (index, (got, alone)) in
            elements(&product).into_iter().zip(elements(&serial_a.matmul(&serial_b).unwrap())).enumerate()
        {
            let pairs =
                (0..k).map(|inner| (left[index / n * k + inner], right[(index / (m * n) * k + inner) * n + index % n]));
            let (sum, size) = if dtype.kind() == Kind::Integer {
                (
                    pairs
                        .fold(0i64, |sum, (a, b)| {
                            sum.wrapping_add(i64::from_scalar(a).wrapping_mul(i64::from_scalar(b)))
                        })
                        .into(),
                    0.0,
                )
            } else {
                let terms: Vec<c128> = pairs.map(|(a, b)| complex(a) * complex(b)).collect();
                (Scalar::from(terms.iter().sum::<c128>()), terms.iter().map(|term| term.norm()).sum::<f64>())
            };
            let error = size * (naive::epsilon(dtype) + 8.0 * naive::epsilon(dtype.compute()))
                + 1e-7 * f64::from(size < 1e-3 && size > 0.0);
            let fits = if size < 1e30 {
                got == cast(sum, dtype) || within(got, cast(sum, dtype), error)
            } else {
                size.is_finite() || !complex(got).is_finite()
            };
            assert!(fits && identical(got, alone), "seed {seed}: element {index} is {got} and {alone}, not {sum}");
        }
    }
}

#[test]
fn vectors_lose_their_axis() {
    let (matrix, vector) = (Tensor::new([[[1, 2], [3, 4]]]).unwrap(), Tensor::new([1, 10]).unwrap());
    let describe = |product: Tensor| (product.shape().to_vec(), product.to_vec::<i32>().unwrap());
    assert_eq!(describe(matrix.matmul(&vector).unwrap()), (vec![1, 2], vec![21, 43]));
    assert_eq!(describe(vector.matmul(&matrix).unwrap()), (vec![1, 2], vec![31, 42]));
    assert_eq!(describe(vector.matmul(&vector).unwrap()), (vec![], vec![101]));
}

#[test]
fn broadcast_empty_mixed_and_wide_operands_multiply() {
    let rows = Tensor::new([1, 2, 3]).broadcast_to([2, 3]).unwrap();
    assert_eq!(rows.matmul(&Tensor::ones([3, 1], DType::F32).unwrap()).to_vec::<f32>().unwrap(), [6.0, 6.0]);
    let nothing = Tensor::zeros([2, 0], DType::F64).matmul(&Tensor::zeros([0, 3], DType::F64).unwrap());
    assert_eq!(nothing.to_vec::<f64>().unwrap(), [0.0; 6]);
    let wide = Tensor::new([[(1i64 << 53) + 1, 3i64.pow(39)]]).matmul(&Tensor::ones([2], DType::I64).unwrap());
    assert_eq!(wide.item::<i64>().unwrap(), (1 << 53) + 1 + 3i64.pow(39));
}

#[test]
fn softmax_is_stable_along_any_axis() {
    let x = Tensor::new([[1000.0f32, 1000.0, f32::NEG_INFINITY], [f32::NEG_INFINITY; 3]]).unwrap();
    for rows in [nn::softmax(&x, 1), nn::softmax(&x.transpose().contiguous().unwrap(), 0).swap_axes(0, 1)] {
        let rows = rows.to_vec::<f32>().unwrap();
        assert!(rows[..3] == [0.5, 0.5, 0.0] && rows[3..].iter().all(|value| value.is_nan()));
    }
    assert!(nn::softmax(&Tensor::zeros([3, 0], DType::F32).unwrap(), 1).unwrap().is_empty());
}

#[test]
fn layer_norm_of_large_half_precision_values_is_finite() {
    let x = Tensor::new([998.0f32, 1002.0]).cast(DType::F16).unwrap();
    assert_eq!(nn::layer_norm(&x, nn::LayerNorm::default()).to_vec::<f16>().unwrap(), [f16::NEG_ONE, f16::ONE]);
}

#[test]
fn attention_survives_masked_tiles_and_rows() {
    let (q, k) = (Tensor::ones([2, 8], DType::F32).unwrap(), Tensor::ones([1000, 8], DType::F32).unwrap());
    let places = Tensor::arange(0, 1000, 1, DType::F32).unwrap();
    let mask = places.greater_equal(Tensor::new([[998], [1000]])).unwrap();
    let options = nn::Attention { mask: Some(&mask), ..Default::default() };
    assert_eq!(nn::attention(&q, &k, &places.unsqueeze(1).unwrap(), options).to_vec::<f32>().unwrap(), [998.5, 0.0]);
}
