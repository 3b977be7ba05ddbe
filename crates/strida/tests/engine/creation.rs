//! New tensors.

use strida::prelude::*;
use strida::{ErrorKind, Scalar};

use crate::naive::{cast, elements};

#[test]
fn constant_tensors_hold_their_value_in_every_dtype_even_in_reused_memory() {
    for (dtype, len) in DType::ALL.into_iter().flat_map(|dtype| [0, 5, 50_000, 300_000].map(|len| (dtype, len))) {
        let holds = |x: strida::Result<Tensor>, value: i32| {
            assert_eq!(elements(&x.unwrap()), vec![cast(value.into(), dtype); len])
        };
        holds(Tensor::ones([len], dtype), 1);
        holds(Tensor::zeros([len], dtype), 0);
        holds(Tensor::full([len], 7, dtype), 7);
        holds(Tensor::empty([len], dtype), 0);
    }
}

#[test]
fn ranges_count_exactly() {
    assert_eq!(Tensor::arange(5, -4, -3, DType::I8).to_vec::<i8>().unwrap(), [5, 2, -1]);
    assert_eq!(
        Tensor::arange(u64::MAX - 2, u64::MAX, 1, DType::U64).to_vec::<u64>().unwrap(),
        [u64::MAX - 2, u64::MAX - 1]
    );
    assert_eq!(Tensor::arange(0, 256, 1, DType::U8).max(..).item::<u8>().unwrap(), 255);
    assert_eq!(Tensor::arange(0, 1, 0.3, DType::F64).to_vec::<f64>().unwrap(), [0.0, 0.3, 0.6, 3.0 * 0.3]);
    assert!(
        Tensor::arange(3, 0, 1, DType::I64).unwrap().is_empty()
            && Tensor::arange(3.0, 0, 1, DType::F32).unwrap().is_empty()
    );
    let long = Tensor::arange(0, 100_000, 1, DType::F32).unwrap();
    assert!(long.iter::<f32>().unwrap().enumerate().all(|(index, value)| value == index as f32));

    let kind = |range: strida::Result<Tensor>| range.unwrap_err().kind();
    assert_eq!(kind(Tensor::arange(0, 257, 1, DType::U8)), ErrorKind::Overflow);
    assert_eq!(kind(Tensor::arange(0, 1, 0, DType::I64)), ErrorKind::Value);
    assert_eq!(kind(Tensor::arange(0, f64::NAN, 1, DType::F64)), ErrorKind::Value);
    assert_eq!(kind(Tensor::arange(0, 1e300, 1, DType::F64)), ErrorKind::Shape);
}

#[test]
fn the_identity_has_ones_on_any_diagonal() {
    let eye = |shape, shift| Tensor::shifted_eye(shape, shift, DType::U8).to_vec::<u8>().unwrap();
    assert_eq!(eye([2, 3], 1), [0, 1, 0, 0, 0, 1]);
    assert_eq!(eye([3, 2], -2), [0, 0, 0, 0, 1, 0]);
    assert_eq!([eye([2, 2], isize::MIN), eye([2, 2], 2)], [[0; 4]; 2]);
    assert!(eye([0, 3], 0).is_empty());
}

#[test]
fn literals_vectors_and_bytes_keep_their_values() {
    let scalar = Tensor::new(2.5f32).unwrap();
    assert_eq!((scalar.rank(), scalar.to_scalar().unwrap()), (0, Scalar::Float(2.5)));
    assert_eq!(Tensor::new([[[0u8; 0]; 3]; 2]).unwrap().dims().unwrap(), [2, 3, 0]);
    assert_eq!(Tensor::from_bytes(&[0, 1, 0, 2, 1][1..], DType::U16, [2]).to_vec::<u16>().unwrap(), [1, 258]);
}

#[test]
fn a_vector_is_taken_over_without_a_copy() {
    let values = vec![1.0, 2.0];
    let address = values.as_ptr();
    assert_eq!(Tensor::from_vec(values, [2, 1]).unwrap().as_slice::<f64>().unwrap().as_ptr(), address);
}
