//! A user's functions of scalars.

use std::sync::Arc;

use fastrand::Rng;
use strida::ErrorKind;
use strida::prelude::*;

use crate::draw::{self, with_threads};
use crate::naive::assert_identical;

#[test]
fn a_function_meets_each_element_of_any_views() {
    let (mut rng, context) = (Rng::with_seed(5), with_threads(3));
    for round in 0..200 {
        let shape = draw::shape(&mut rng, 40_000);
        let (x, y) =
            (draw::view(&mut rng, &shape, DType::I16, &context), draw::partner(&mut rng, &shape, DType::F64, &context));
        let what = format!("round {round}");
        assert_identical(&x.map_elements(|x: i16| x < 3).unwrap(), &x.less(3).unwrap(), &what);
        assert_identical(&x.zip_elements(&y, |x: i16, y: f64| f64::from(x) * y).unwrap(), &(&x * &y).unwrap(), &what);
    }
}

#[test]
fn a_function_sees_only_valid_bools_and_its_own_types() {
    let flags = Tensor::from_bytes(&[0, 1, 7], DType::Bool, [3]).unwrap();
    assert_eq!(flags.map_elements(|flag: bool| u8::from(flag)).to_vec::<u8>().unwrap(), [0, 1, 1]);
    let error = flags.map_elements(f64::sqrt).unwrap_err();
    assert_eq!(error.to_string(), "map_elements: the function takes f64; cast the operands first: bool[3]");
    let other = Tensor::ones([2], DType::Bool).unwrap();
    assert_eq!(flags.zip_elements(&other, |x: bool, y: bool| x & y).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn a_function_is_dropped_with_the_call_and_its_panic_reaches_the_caller() {
    let (context, token) = (with_threads(3), Arc::new(2));
    let (x, held) = (context.scope(|| Tensor::arange(0, 100_000, 1, DType::I32)).unwrap(), Arc::clone(&token));
    let doubled = x.map_elements(move |x: i32| x * *held).unwrap();
    assert_eq!((Arc::strong_count(&token), doubled.is_pending()), (1, false));

    let failing = |x: i32| if x == 99_999 { std::panic::resume_unwind(Box::new(())) } else { x };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| x.map_elements(failing))).is_err());
    assert_eq!(doubled.max(..).item::<i32>().unwrap(), 199_998);
}
