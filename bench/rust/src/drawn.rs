//! A case that was drawn at random, as Strida, candle and Burn run it.

use std::borrow::Cow;

use crate::array::{Binary, Reduce, Tensor, Unary};
use crate::case::{Argument, Case, ELEMENTS, Step, View};
use crate::input::{Input, Precision};
use crate::job::Job;

/// Each operand as it is stored, and the view that is taken of it.
pub fn inputs(case: &Case) -> impl Iterator<Item = (Input, &View)> {
    let precision = if case.is_single { Precision::F32 } else { Precision::F64 };
    let input = move |shape, seed| Input::new(precision, shape).within(ELEMENTS).seeded(seed);
    case.operands.iter().zip(0..).map(move |((shape, view), seed)| (input(shape, seed), view))
}

pub fn job<T: Tensor>(case: &Case) -> Job {
    let load = |(input, view): (Input, &View)| match (view, input.shape.len() - 1) {
        (View::Whole, _) => T::load(&input),
        (View::Permute(order), _) => T::load(&input).permuted(order),
        (View::Crop, last) => T::load(&input).narrowed(last, 1..input.shape[last] - 2),
    };
    let steps = case.steps.clone();
    let program = move |operands: &Vec<T>| {
        steps.iter().fold(Cow::Borrowed(&operands[0]), |x, &step| Cow::Owned(apply(step, x, operands))).into_owned()
    };
    Job::new(inputs(case).map(load).collect(), program, |result| vec![result.values()])
}

#[inline]
fn apply<T: Tensor>(step: Step, x: Cow<T>, operands: &[T]) -> T {
    let binary = |op, x, y| match y {
        Argument::Operand(y) => T::binary(op, x, Cow::Borrowed(&operands[y])),
        Argument::Number(y) => T::scalar(op, x, y),
    };
    match step {
        Step::Square => T::unary(Unary::Square, x),
        Step::Sqrt => T::unary(Unary::Sqrt, x),
        Step::Exp => T::unary(Unary::Exp, x),
        Step::Sin => T::unary(Unary::Sin, x),
        Step::Tanh => T::unary(Unary::Tanh, x),
        Step::Add(y) => binary(Binary::Add, x, y),
        Step::Subtract(y) => binary(Binary::Sub, x, y),
        Step::Multiply(y) => binary(Binary::Mul, x, y),
        Step::Divide(y) => binary(Binary::Div, x, y),
        Step::Sum(axis) => T::reduce(axis.map_or(Reduce::SumAll, Reduce::Sum), x),
        Step::Max(axis) => T::reduce(Reduce::Max(axis), x),
        Step::Matmul => x.product(&operands[1]),
        Step::Flatten => T::unary(Unary::Flatten, x),
        Step::Softmax | Step::Svd => unreachable!("it is never drawn"),
        Step::Eval => {
            T::force([&*x]);
            x.into_owned()
        }
    }
}
