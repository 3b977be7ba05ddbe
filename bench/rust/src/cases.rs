//! The cases, written once for Strida, candle and Burn. A case's inputs have one rank, so a vector may be a column.

use crate::array::Reduce::{ArgMax, ArgMin, Max, Sum, SumAll, Var};
use crate::array::Unary::{Cos, Exp, Recip, Sin, Sqrt, Square, Tanh, Transpose};
use crate::array::{Array, Operand, Tensor};
use crate::input::{Input, Precision};
use crate::job::Job;

const K: usize = 1 << 10;
const M: usize = 1 << 20;

pub struct Case {
    /// `family/case`
    pub name: &'static str,
    pub inputs: Vec<Input>,
    pub prepare: Box<dyn Fn() -> Job>,
}

/// Every case, as the library of `T` runs it.
pub fn all<T: Tensor>() -> Vec<Case> {
    let case = |name, inputs, program| Case::new::<T, 1, 1>(name, inputs, program);
    let pair = |name, inputs, program| Case::new::<T, 2, 1>(name, inputs, program);
    let matmul = |name, a, b| pair(name, [a, b], |[a, b]| [a.matmul(b)]);
    let single = |shape: &[usize]| Input::new(Precision::F32, shape);
    let double = |shape: &[usize]| Input::new(Precision::F64, shape);
    vec![
        pair("small/add_16", each(double(&[16])), |[a, b]| [a + b]),
        case("small/sum_100", [double(&[100])], |[a]| [a.reduce(SumAll)]),
        matmul("small/matmul_8", double(&[8, 8]), double(&[8, 8])),
        Case::new("small/oscillator_64", each(double(&[64])), oscillator::<T>),
        pair("map/add_64k", each(single(&[64 * K])), |[a, b]| [a + b]),
        pair("map/add_16m", each(single(&[16 * M])), |[a, b]| [a + b]),
        case("map/exp_1m", [single(&[M])], |[a]| [a.map(Exp)]),
        case("map/sin_f64_1m", [double(&[M]).within(-20.0..20.0)], |[a]| [a.map(Sin)]),
        pair("map/broadcast_rgb", [single(&[1080, 1920, 3]), single(&[1, 1, 3])], |[a, b]| [a * b]),
        Case::new("fused/adam_4m", each(single(&[4 * M]).within(0.1..1.0)), adam::<T>),
        case("fused/gelu_tanh_1m", [single(&[M]).within(-3.0..3.0)], gelu_tanh),
        Case::new("fused/haversine_1m", each(double(&[M])), haversine::<T>),
        case("fused/stencil_1k", [double(&[K, K])], stencil),
        pair("fused/squared_error_4m", each(single(&[4 * M])), |[a, b]| [(a - b).map(Square).reduce(SumAll)]),
        case("reduce/sum_16m", [single(&[16 * M]).within(0.0..1.0)], |[a]| [a.reduce(SumAll)]),
        case("reduce/sum_axis0", [single(&[2 * K, K])], |[a]| [a.reduce(Sum(0))]),
        case("reduce/max_short_rows", [single(&[256 * K, 10])], |[a]| [a.reduce(Max(1))]),
        case("reduce/argmax_rows", [single(&[2 * K, K])], |[a]| [a.reduce(ArgMax(1))]),
        case("reduce/var_rows", [single(&[K, 56 * 56])], |[a]| [a.reduce(Var(1))]),
        matmul("matmul/f32_128", single(&[128, 128]), single(&[128, 128])),
        matmul("matmul/f32_2k", single(&[2 * K, 2 * K]), single(&[2 * K, 2 * K])),
        matmul("matmul/f64_1k", double(&[K, K]), double(&[K, K])),
        matmul("matmul/f32_8x768x3072", single(&[8, 768]), single(&[768, 3072])),
        matmul("matmul/f32_gemv_2k", single(&[2 * K, 2 * K]), single(&[2 * K, 1])),
        matmul("matmul/f64_batched_4x4", double(&[50_000, 4, 4]), double(&[50_000, 4, 4])),
        pair("program/nbody_1k", [double(&[K, 1, 3]), double(&[1, K, 1]).within(1.0..2.0)], nbody),
        pair("program/nearest_centre", [double(&[20_000, 1, 16]), double(&[1, 32, 16])], nearest_centre),
        Case::new(
            "program/logistic_gradient",
            [single(&[100_000, 50]), single(&[100_000, 1]).within(0.0..1.0), single(&[50, 1])],
            logistic_gradient::<T>,
        ),
        pair("program/conjugate_gradient", [double(&[256, 256]).definite(), double(&[256, 1])], conjugate_gradient),
    ]
}

fn oscillator<T: Tensor>([x, v]: &[Array<T>; 2]) -> [Array<T>; 2] {
    let (mut x, mut v) = (x.clone(), v.clone());
    for _ in 0..10 {
        v = v - (&x).map(Sin) * 0.01;
        x = x + &v * 0.01;
    }
    [x, v]
}

fn adam<T: Tensor>([p, g, m, v]: &[Array<T>; 4]) -> [Array<T>; 3] {
    let m = m * 0.9 + g * 0.1;
    let v = v * 0.999 + g * 0.001 * g;
    [p - &m * 1e-3 / ((&v).map(Sqrt) + 1e-8), m, v]
}

fn gelu_tanh<T: Tensor>([x]: &[Array<T>; 1]) -> [Array<T>; 1] {
    [x * 0.5 * (((x * x * x * 0.044715 + x) * 0.79788456).map(Tanh) + 1.0)]
}

/// Half the chord between two points on a sphere. It stops short of the angle because candle has no arcsine.
fn haversine<T: Tensor>([lat1, lon1, lat2, lon2]: &[Array<T>; 4]) -> [Array<T>; 1] {
    let haversine = |angle: Array<T>| (angle * 0.5).map(Sin).map(Square);
    [(haversine(lat2 - lat1) + lat1.map(Cos) * lat2.map(Cos) * haversine(lon2 - lon1)).map(Sqrt)]
}

fn stencil<T: Tensor>([u]: &[Array<T>; 1]) -> [Array<T>; 1] {
    let at = |row, column| u.window(row..row + K - 2, column..column + K - 2);
    [(at(2, 1) + at(0, 1) + at(1, 2) + at(1, 0) - at(1, 1) * 4.0) * 0.2 + at(1, 1)]
}

fn nbody<T: Tensor>([position, mass]: &[Array<T>; 2]) -> [Array<T>; 1] {
    let d = position.map(Transpose) - position;
    let r2 = (&d * &d).reduce(Sum(2)) + 0.01;
    [(d * (mass / ((&r2).map(Sqrt) * r2))).reduce(Sum(1))]
}

fn nearest_centre<T: Tensor>([points, centres]: &[Array<T>; 2]) -> [Array<T>; 1] {
    [(points - centres).map(Square).reduce(Sum(2)).reduce(ArgMin(1))]
}

fn logistic_gradient<T: Tensor>([x, y, w]: &[Array<T>; 3]) -> [Array<T>; 1] {
    let p = ((x.matmul(w) * -1.0).map(Exp) + 1.0).map(Recip);
    [(p - y).map(Transpose).matmul(x) / 100_000.0]
}

fn conjugate_gradient<T: Tensor>([a, b]: &[Array<T>; 2]) -> [Array<T>; 1] {
    let (mut x, mut r, mut p) = (b * 0.0, b.clone(), b.clone());
    let mut rr = (&r * &r).reduce(SumAll);
    for _ in 0..10 {
        let ap = a.matmul(&p);
        let step = &rr / (&p * &ap).reduce(SumAll);
        (x, r) = (x + &p * &step, r - ap * step);
        let next = (&r * &r).reduce(SumAll);
        p = p * (&next / rr) + &r;
        rr = next;
    }
    [x]
}

/// Inputs that are alike in all but their seeds.
fn each<const N: usize>(input: Input) -> [Input; N] {
    std::array::from_fn(|_| input.clone())
}

impl Case {
    fn new<T: Tensor, const N: usize, const R: usize>(
        name: &'static str,
        inputs: [Input; N],
        program: fn(&[Array<T>; N]) -> [Array<T>; R],
    ) -> Case {
        let inputs: [Input; N] = std::array::from_fn(|index| inputs[index].clone().seeded(index as u64));
        let forced = move |arrays: &[Array<T>; N]| {
            let results = program(arrays);
            T::force(results.each_ref().map(|result| &result.0));
            results
        };
        let read = |results: [Array<T>; R]| results.iter().map(|result| result.0.values()).collect();
        Case {
            name,
            inputs: inputs.to_vec(),
            prepare: Box::new(move || Job::new(inputs.each_ref().map(|input| Array(T::load(input))), forced, read)),
        }
    }
}
