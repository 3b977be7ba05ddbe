//! A case that was drawn at random, in ndarray. Ranks are static, temporaries are written over, and large arrays go in
//! parallel. A chain takes a pass for each step, since one closure for it would have to be known when this is compiled.

use ndarray::linalg::general_mat_mul;
use ndarray::prelude::*;
use ndarray::{CowArray, NdFloat, RemoveAxis, Slice, Zip};

use crate::case::{Argument, Case, Step, View};
use crate::drawn;
use crate::input::Input;
use crate::job::Job;

/// The fewest elements, or multiplications in a stack of products, that are shared among threads.
const PARALLEL: usize = 1 << 17;

pub fn job(case: &Case) -> Job {
    match (case.is_single, case.operands[0].0.len()) {
        (true, 1) => typed::<f32, Ix1>(case),
        (true, 2) => typed::<f32, Ix2>(case),
        (true, _) => typed::<f32, Ix3>(case),
        (false, 1) => typed::<f64, Ix1>(case),
        (false, 2) => typed::<f64, Ix2>(case),
        (false, _) => typed::<f64, Ix3>(case),
    }
}

fn typed<A: NdFloat + Into<f64>, D: RemoveAxis + 'static>(case: &Case) -> Job {
    let load = |(input, view): (Input, &View)| {
        let stored = super::ndarray::load::<A>(&input);
        let viewed = match view {
            View::Whole => stored,
            View::Permute(order) => stored.permuted_axes(&order[..]),
            View::Crop => stored.slice_axis_move(Axis(input.shape.len() - 1), Slice::new(1, Some(-2), 1)),
        };
        viewed.into_dimensionality().unwrap()
    };
    let steps = case.steps.clone();
    let program = move |operands: &Vec<Array<A, D>>| {
        steps.iter().fold(operands[0].view().into(), |x, &step| CowArray::from(apply(step, x, operands))).into_owned()
    };
    Job::new(drawn::inputs(case).map(load).collect(), program, |result| vec![result.into_iter().map(A::into).collect()])
}

#[inline]
fn apply<A: NdFloat, D: RemoveAxis>(step: Step, x: CowArray<A, D>, operands: &[Array<A, D>]) -> Array<A, D> {
    match step {
        Step::Square => map(x, |x| x * x),
        Step::Sqrt => map(x, A::sqrt),
        Step::Exp => map(x, A::exp),
        Step::Sin => map(x, A::sin),
        Step::Tanh => map(x, A::tanh),
        Step::Add(y) => binary(x, y, operands, A::add),
        Step::Subtract(y) => binary(x, y, operands, A::sub),
        Step::Multiply(y) => binary(x, y, operands, A::mul),
        Step::Divide(y) => binary(x, y, operands, A::div),
        Step::Sum(None) => {
            let mut shape = x.raw_dim();
            shape.as_array_view_mut().fill(1);
            Array::from_elem(shape, x.sum())
        }
        Step::Sum(Some(axis)) => reduce(&x, Axis(axis), |lane| lane.sum(), |axis| x.sum_axis(axis)),
        Step::Max(axis) => {
            let (least, larger) = (A::neg_infinity(), |a: A, b: &A| a.max(*b));
            reduce(
                &x,
                Axis(axis),
                |lane| lane.fold(least, larger),
                |axis| x.fold_axis(axis, least, |a, b| larger(*a, b)),
            )
        }
        Step::Matmul => matmul(x.view(), operands[1].view()),
        Step::Flatten => update(Array::zeros(x.raw_dim()), &x, |_, x| x),
        Step::Softmax | Step::Svd => unreachable!("it is never drawn"),
        Step::Eval => x.into_owned(),
    }
}

fn map<A: NdFloat, D: Dimension>(mut x: CowArray<A, D>, f: impl Fn(A) -> A + Send + Sync) -> Array<A, D> {
    match (x.is_view(), x.len() < PARALLEL) {
        (true, true) => return Zip::from(&x).map_collect(|&x| f(x)),
        (true, false) => return Zip::from(&x).par_map_collect(|&x| f(x)),
        (false, true) => x.mapv_inplace(f),
        (false, false) => x.par_mapv_inplace(f),
    }
    x.into_owned()
}

fn binary<A: NdFloat, D: Dimension>(
    x: CowArray<A, D>,
    y: Argument,
    operands: &[Array<A, D>],
    f: impl Fn(A, A) -> A + Send + Sync,
) -> Array<A, D> {
    match y {
        Argument::Number(y) => {
            let y = A::from(y).unwrap();
            map(x, move |x| f(x, y))
        }
        Argument::Operand(y) if x.is_owned() => update(x.into_owned(), &operands[y], f),
        Argument::Operand(y) => {
            let (pairs, f) = (Zip::from(&x).and_broadcast(&operands[y]), |x: &A, y: &A| f(*x, *y));
            if x.len() < PARALLEL { pairs.map_collect(f) } else { pairs.par_map_collect(f) }
        }
    }
}

fn update<A: NdFloat, D: Dimension>(
    mut x: Array<A, D>,
    y: &ArrayRef<A, D>,
    f: impl Fn(A, A) -> A + Send + Sync,
) -> Array<A, D> {
    let (is_small, f) = (x.len() < PARALLEL, |x: &mut A, y: &A| *x = f(*x, *y));
    let pairs = Zip::from(&mut x).and_broadcast(y);
    if is_small {
        pairs.for_each(f)
    } else {
        pairs.par_for_each(f)
    }
    x
}

/// Folds each lane if its elements are adjacent, and otherwise the slices across `axis`.
fn reduce<A: NdFloat, D: RemoveAxis>(
    x: &ArrayRef<A, D>,
    axis: Axis,
    lane: impl Fn(ArrayView1<A>) -> A + Send + Sync,
    slices: impl Fn(Axis) -> Array<A, D::Smaller>,
) -> Array<A, D> {
    let result = match (x.stride_of(axis), x.len() < PARALLEL) {
        (1, true) => Zip::from(x.lanes(axis)).map_collect(lane),
        (1, false) => Zip::from(x.lanes(axis)).par_map_collect(lane),
        _ => slices(axis),
    };
    result.insert_axis(axis).into_dimensionality().unwrap()
}

fn matmul<A: NdFloat, D: Dimension>(x: ArrayView<A, D>, y: ArrayView<A, D>) -> Array<A, D> {
    if x.ndim() == 2 {
        let [x, y] = [x.view(), y.view()].map(|matrix| matrix.into_dimensionality::<Ix2>().unwrap());
        let product = if y.ncols() == 1 { x.dot(&y.column(0)).insert_axis(Axis(1)) } else { x.dot(&y) };
        return product.into_dimensionality().unwrap();
    }
    let [x, y] = [x.view(), y.view()].map(|stack| stack.into_dimensionality::<Ix3>().unwrap());
    let ((batch, rows, _), (_, _, columns)) = (x.dim(), y.dim());
    let mut products = Array3::zeros((batch, rows, columns));
    let stacks = Zip::from(products.outer_iter_mut()).and(x.outer_iter()).and(y.outer_iter());
    let multiply = |mut c: ArrayViewMut2<A>, a: ArrayView2<A>, b: ArrayView2<A>| {
        general_mat_mul(A::one(), &a, &b, A::zero(), &mut c)
    };
    if x.len() * columns < PARALLEL {
        stacks.for_each(multiply)
    } else {
        stacks.par_for_each(multiply)
    }
    products.into_dimensionality().unwrap()
}
