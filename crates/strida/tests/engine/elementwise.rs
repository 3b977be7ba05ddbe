//! The whole table on every dtype, promotion, and the values that other libraries get wrong.

use fastrand::Rng;
use strida::prelude::*;
use strida::{BinaryOp, Element, ErrorKind, Kind, Scalar, UnaryOp, bf16, c128, f16, with_dtype};

use crate::draw;
use crate::naive::{self, assert_matches, elements, identical, spread};

/// Moderate values that are not zero, and for integers the two extremes.
fn ordinary(rng: &mut Rng, len: usize, dtype: DType) -> Tensor {
    let mut real = || (0.1 + 3.0 * rng.f64()) * if rng.bool() { 1.0 } else { -1.0 };
    let mut draw = |index| match (dtype.integer_range(), index) {
        (Some((low, _)), 0) if low < 0 => Scalar::Integer(low),
        (Some((_, high)), 1) => Scalar::Integer(high),
        (Some((0, 1)), _) => (real() > 0.0).into(),
        (Some(_), _) => Scalar::Integer((real() * 20.0) as i128),
        (None, _) => c128::new(real(), real()).into(),
    };
    with_dtype!(dtype, T => Tensor::from_vec((0..len).map(|index| T::from_scalar(draw(index))).collect(), [len]))
        .unwrap()
}

/// A length that is deferred, and fills several blocks and part of a vector.
fn long() -> usize {
    strida::Context::current().fusion_threshold().max(8192) + 109
}

#[test]
fn every_unary_operation_matches_the_reference_on_every_dtype() {
    let mut rng = Rng::with_seed(1);
    for (&op, dtype) in UnaryOp::ALL.iter().flat_map(|op| DType::ALL.map(|dtype| (op, dtype))) {
        for len in [37, long()] {
            let x = ordinary(&mut rng, len, dtype);
            let Some(operand) = op.domain().admit(dtype) else {
                assert_eq!(x.unary(op).unwrap_err().kind(), ErrorKind::DType);
                continue;
            };
            let inputs = spread(&x, &[len], operand);
            let expected = inputs.iter().map(|&x| naive::unary(op, x));
            assert_matches(&x.unary(op).unwrap(), expected, |index| format!("{op:?} of {dtype} {}", inputs[index]));
        }
    }
}

#[test]
fn every_binary_operation_matches_the_reference_on_every_dtype() {
    let mut rng = Rng::with_seed(2);
    for (&op, dtype) in BinaryOp::ALL.iter().flat_map(|op| DType::ALL.map(|dtype| (op, dtype))) {
        for len in [37, long()] {
            let (x, mut y) = (ordinary(&mut rng, len, dtype), ordinary(&mut rng, len, dtype));
            let Some(operand) = op.domain().admit(dtype) else {
                assert_eq!(strida::binary(op, &x, &y).unwrap_err().kind(), ErrorKind::DType);
                continue;
            };
            if op == BinaryOp::Pow && dtype.kind() == Kind::Integer {
                y = y.maximum(0).unwrap();
            }
            let y = y.flip([0]).contiguous().unwrap();
            let pairs: Vec<_> = spread(&x, &[len], operand).into_iter().zip(spread(&y, &[len], operand)).collect();
            let expected = pairs.iter().map(|&(x, y)| naive::binary(op, x, y, operand));
            assert_matches(&strida::binary(op, &x, &y).unwrap(), expected, |index| {
                format!("{op:?} of {dtype} {:?}", pairs[index])
            });
        }
    }
}

#[test]
fn dtypes_promote_as_the_standard_says() {
    use DType::*;
    let cases = [(I8, U8, I16), (I32, U16, I32), (I16, U32, I64), (U8, U64, U64), (Bool, I8, I8), (I64, F16, F16)];
    let floats =
        [(F16, BF16, F32), (BF16, F32, F32), (F64, C64, C128), (F16, C64, C64), (I64, C64, C64), (F32, F64, F64)];
    let ones = |dtype| Tensor::ones([2], dtype).unwrap();
    for (a, b, result) in cases.into_iter().chain(floats) {
        assert_eq!([ones(a) + ones(b), ones(b) + ones(a)].map(|sum| sum.unwrap().dtype()), [result; 2]);
    }
    assert_eq!((ones(I64) + ones(U64)).unwrap_err().kind(), ErrorKind::DType);

    let with_scalars = [
        ones(U8) + 1,
        ones(F16) * 2.5,
        ones(I8) * 2.5,
        ones(F32) + c128::I,
        ones(Bool) + 1,
        ones(I32) / 2,
        2 - ones(F32),
    ];
    assert_eq!(with_scalars.map(|result| result.unwrap().dtype()), [U8, F16, F64, C64, I64, F64, F32]);
}

#[test]
fn an_integer_that_does_not_fit_is_refused_in_arithmetic_and_compared_by_value() {
    let x = Tensor::new([0u8, 255]).unwrap();
    assert_eq!((&x + 256).unwrap_err().to_string(), "add: the integer 256 does not fit u8: u8[2]");
    assert_eq!((&x - -1).unwrap_err().kind(), ErrorKind::Overflow);
    let answers = [
        x.less(256),
        x.greater(-1),
        x.not_equal(511),
        strida::binary(BinaryOp::Greater, 300, &x),
        x.equal(-1),
        x.less_equal(-1),
    ];
    assert_eq!(answers.map(|answer| answer.sum(..).item::<i64>().unwrap()), [2, 2, 2, 2, 0, 0]);
    assert_eq!(x.clamp(-5, 1000).to_vec::<u8>().unwrap(), [0, 255]);
}

/// Asserts that `op` maps `input` to `expected`, both alone and repeated far enough to be deferred.
#[track_caller]
fn assert_maps<A: Element, B: Element>(input: &[A], op: impl Fn(&Tensor) -> strida::Result<Tensor>, expected: &[B]) {
    for repeats in [1, long()] {
        let result = op(&Tensor::from_vec(input.repeat(repeats), [input.len() * repeats]).unwrap()).unwrap();
        assert_eq!(result.dtype(), B::DTYPE);
        for (got, &expected) in elements(&result).into_iter().zip(expected.iter().cycle()) {
            assert!(identical(got, expected.into()), "{got} is not {expected:?}");
        }
    }
}

#[test]
fn integer_faults_wrap_or_shift_out() {
    assert_maps(&[i64::MIN], |x| x.fmod(-1), &[0i64]);
    assert_maps(&[i64::MIN], |x| x.remainder(-1), &[0i64]);
    assert_maps(&[i64::MIN], |x| x.trunc_divide(-1), &[i64::MIN]);
    assert_maps(&[i64::MIN], |x| x.floor_divide(-1), &[i64::MIN]);
    assert_maps(&[-128i8], Tensor::abs, &[-128i8]);
    assert_maps(&[1i64, -8], |x| x << 70, &[0i64, 0]);
    assert_maps(&[1i64, -8], |x| x >> 70, &[0i64, -1]);
    assert_maps(&[1i32, -8], |x| x >> -1, &[0, -1]);
}

#[test]
fn both_pairs_of_integer_division_are_there() {
    assert_maps(&[-7], |x| x.trunc_divide(2), &[-3]);
    assert_maps(&[-7], |x| x % 2, &[-1]);
    assert_maps(&[-7], |x| x.floor_divide(2), &[-4]);
    assert_maps(&[-7], |x| x.remainder(2), &[1]);
}

#[test]
fn wide_integers_never_pass_through_a_float() {
    assert_maps(&[(1i64 << 53) + 1], |x| x + 0, &[(1i64 << 53) + 1]);
    assert_maps(&[3i64], |x| x.pow(39), &[3i64.pow(39)]);
    assert_maps(&[u64::MAX], |x| x.equal(u64::MAX - 1), &[false]);
}

#[test]
fn zero_divisors_and_negative_exponents_are_errors() {
    for len in [3, 20_000] {
        let x = Tensor::arange(0, len, 1, DType::I32).unwrap();
        let divisor = (&x - (len - 1)).unwrap();
        for result in [x.floor_divide(&divisor), x.remainder(&divisor), x.trunc_divide(0), &x % &divisor] {
            assert_eq!(draw::refusal(result).kind(), ErrorKind::ZeroDivision);
        }
        for result in [x.pow(&divisor), x.pow(-1)] {
            assert_eq!(draw::refusal(result).kind(), ErrorKind::Value);
        }
    }
}

#[test]
fn casts_saturate_and_survive_fusion() {
    assert_maps(&[300.0, -1.0, f32::NAN, f32::INFINITY], |x| x.cast(DType::U8), &[255u8, 0, 0, 255]);
    assert_maps(&[1.7f32, -2.5], |x| x.cast(DType::I32).cast(DType::F32), &[1.0f32, -2.0]);
    assert_maps(&[300, -1], |x| x.cast(DType::U8), &[44u8, 255]);
}

#[test]
fn nan_propagates() {
    let x = [f32::NAN, -1.0, 2.0];
    assert_maps(&x, Tensor::relu, &[f32::NAN, 0.0, 2.0]);
    assert_maps(&x, |x| x.clamp(0, 1), &[f32::NAN, 0.0, 1.0]);
    assert_maps(&x, |x| x.minimum(f32::NAN), &[f32::NAN; 3]);
}

#[test]
fn half_precision_rounds_once_for_each_operation() {
    assert_maps(&[f16::from_f32(2048.0)], |x| (x + 1).add(1), &[f16::from_f32(2048.0)]);
    assert_maps(&[bf16::from_f32(12.0)], Tensor::gelu, &[bf16::from_f32(12.0)]);
    let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    assert_maps(&[f16::ZERO], |x| x + just_over_a_tie, &[f16::from_f32(1.0 + 2f32.powi(-10))]);
}

#[test]
fn math_is_accurate_at_the_ends_of_its_range() {
    let sine = Tensor::new(1e22).sin().item::<f64>().unwrap();
    assert!((sine - -0.852_200_849_767_188_8).abs() <= f64::EPSILON);
    if !draw::on_gpu() {
        assert_maps(&[-100.0f32], Tensor::exp, &[3.8e-44f32]);
    }
    assert_maps(&[c128::new(-4.0, -0.0)], Tensor::sqrt, &[c128::new(0.0, -2.0)]);
    assert_maps(&[c128::new(1e300, 1e300)], |x| x / x, &[c128::ONE]);
    let modulus = Tensor::new(c128::new(3e200, 4e200)).abs().item::<f64>().unwrap();
    assert!((5e200f64.next_down()..=5e200f64.next_up()).contains(&modulus));
}

#[test]
fn constant_powers_keep_their_special_values() {
    let x = [-0.0, f64::NEG_INFINITY, -4.0, 4.0, f64::NAN];
    for exponent in [0.0, 0.5, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0] {
        assert_maps(&x, |x| x.pow(exponent), &x.map(|x| libm::pow(x, exponent)));
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let x = Tensor::from_bytes(&[0, 2, 255], DType::Bool, [3]).unwrap();
    assert_eq!(x.to_vec::<bool>().unwrap(), [false, true, true]);
    assert_eq!(x.iter::<bool>().unwrap().collect::<Vec<_>>(), [false, true, true]);
    assert_eq!(x.sum(..).item::<i64>().unwrap(), 2);
    assert_eq!(x.argmax(..).item::<i64>().unwrap(), 1);
    assert_eq!(x.to_cpu().unwrap().as_slice::<bool>().unwrap_err().kind(), ErrorKind::Value);
}
