//! The cases again, as ndarray's users write them, since the shared form would hide its strengths: ranks are static,
//! a large elementwise formula is one closure in a parallel `Zip`, and lanes are folded in parallel.

use ndarray::linalg::general_mat_mul;
use ndarray::prelude::*;
use ndarray::{NdFloat, Zip};

use crate::cases::Case;
use crate::input::{Input, Precision};
use crate::job::Job;

pub fn job(case: &Case) -> Job {
    let inputs = &case.inputs[..];
    let is_single = inputs[0].precision == Precision::F32;
    match case.name {
        "small/add_16" => run(inputs, |[a, b]: &[Array1<f64>; 2]| [a + b]),
        "small/sum_100" => run(inputs, |[a]: &[Array1<f64>; 1]| [[a.sum()]]),
        "small/oscillator_64" => run(inputs, oscillator),
        "map/add_64k" => run(inputs, |[a, b]: &[Array1<f32>; 2]| [a + b]),
        "map/add_16m" => run(inputs, |[a, b]: &[Array1<f32>; 2]| [Zip::from(a).and(b).par_map_collect(|a, b| a + b)]),
        "map/exp_1m" => run(inputs, |[a]: &[Array1<f32>; 1]| [Zip::from(a).par_map_collect(|a| a.exp())]),
        "map/sin_f64_1m" => run(inputs, |[a]: &[Array1<f64>; 1]| [Zip::from(a).par_map_collect(|a| a.sin())]),
        "map/broadcast_rgb" => {
            run(inputs, |[a, b]: &[Array3<f32>; 2]| [Zip::from(a).and_broadcast(b).par_map_collect(|a, b| a * b)])
        }
        "fused/adam_4m" => run(inputs, adam),
        "fused/gelu_tanh_1m" => run(inputs, gelu_tanh),
        "fused/haversine_1m" => run(inputs, haversine),
        "fused/stencil_1k" => run(inputs, stencil),
        "fused/squared_error_4m" => run(inputs, |[a, b]: &[Array1<f32>; 2]| {
            [[Zip::from(a).and(b).par_map_collect(|a, b| (a - b).powi(2)).sum()]]
        }),
        "reduce/sum_16m" => run(inputs, |[a]: &[Array1<f32>; 1]| [[a.sum()]]),
        "reduce/sum_axis0" => run(inputs, |[a]: &[Array2<f32>; 1]| [a.sum_axis(Axis(0))]),
        "reduce/max_short_rows" => by_row(inputs, |row| row.fold(f32::NEG_INFINITY, |best, &x| best.max(x))),
        "reduce/argmax_rows" => by_row(inputs, |row| first_best(row, f32::gt) as f32),
        "reduce/var_rows" => by_row(inputs, |row| (&row - row.mean().unwrap()).pow2().sum() / (row.len() - 1) as f32),
        "matmul/f32_gemv_2k" => run(inputs, |[a, x]: &[Array2<f32>; 2]| [a.dot(&x.column(0))]),
        "matmul/f64_batched_4x4" => run(inputs, batched_matmul),
        name if name.contains("matmul") && is_single => run(inputs, |[a, b]: &[Array2<f32>; 2]| [a.dot(b)]),
        name if name.contains("matmul") => run(inputs, |[a, b]: &[Array2<f64>; 2]| [a.dot(b)]),
        "program/nbody_1k" => run(inputs, nbody),
        "program/nearest_centre" => run(inputs, nearest_centre),
        "program/logistic_gradient" => run(inputs, logistic_gradient),
        "program/conjugate_gradient" => run(inputs, conjugate_gradient),
        name => panic!("{name} has not been written for ndarray"),
    }
}

fn oscillator([x, v]: &[Array1<f64>; 2]) -> [Array1<f64>; 2] {
    let (mut x, mut v) = (x.clone(), v.clone());
    for _ in 0..10 {
        v -= &(x.sin() * 0.01);
        x += &(&v * 0.01);
    }
    [x, v]
}

fn adam([p, g, m, v]: &[Array1<f32>; 4]) -> [Array1<f32>; 3] {
    let m = Zip::from(m).and(g).par_map_collect(|m, g| m * 0.9 + g * 0.1);
    let v = Zip::from(v).and(g).par_map_collect(|v, g| v * 0.999 + g * 0.001 * g);
    [Zip::from(p).and(&m).and(&v).par_map_collect(|p, m, v| p - m * 1e-3 / (v.sqrt() + 1e-8)), m, v]
}

fn gelu_tanh([x]: &[Array1<f32>; 1]) -> [Array1<f32>; 1] {
    [Zip::from(x).par_map_collect(|x| x * 0.5 * (((x * x * x * 0.044715 + x) * 0.7978846).tanh() + 1.0))]
}

fn haversine([lat1, lon1, lat2, lon2]: &[Array1<f64>; 4]) -> [Array1<f64>; 1] {
    let haversine = |angle: f64| (angle * 0.5).sin().powi(2);
    [Zip::from(lat1).and(lon1).and(lat2).and(lon2).par_map_collect(|lat1, lon1, lat2, lon2| {
        (haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1)).sqrt()
    })]
}

fn stencil([u]: &[Array2<f64>; 1]) -> [Array2<f64>; 1] {
    let size = u.nrows() - 2;
    let at = |row: usize, column: usize| u.slice(s![row..row + size, column..column + size]);
    let cross = Zip::from(at(1, 1)).and(at(2, 1)).and(at(0, 1)).and(at(1, 2)).and(at(1, 0));
    [cross.par_map_collect(|centre, a, b, c, d| (a + b + c + d - centre * 4.0) * 0.2 + centre)]
}

fn batched_matmul([a, b]: &[Array3<f64>; 2]) -> [Array3<f64>; 1] {
    let mut c = Array3::zeros(a.raw_dim());
    let stacks = Zip::from(c.outer_iter_mut()).and(a.outer_iter()).and(b.outer_iter());
    stacks.par_for_each(|mut c, a, b| general_mat_mul(1.0, &a, &b, 0.0, &mut c));
    [c]
}

fn nbody([position, mass]: &[Array3<f64>; 2]) -> [Array2<f64>; 1] {
    let d = &position.view().permuted_axes([1, 0, 2]) - position;
    let r2 = d.pow2().sum_axis(Axis(2)).insert_axis(Axis(2)) + 0.01;
    [(d * (mass / (r2.sqrt() * r2))).sum_axis(Axis(1))]
}

fn nearest_centre([points, centres]: &[Array3<f64>; 2]) -> [Array1<f64>; 1] {
    let distances = (points - centres).mapv_into(|d| d * d).sum_axis(Axis(2));
    [distances.map_axis(Axis(1), |row| first_best(row, f64::lt) as f64)]
}

fn logistic_gradient([x, y, w]: &[Array2<f32>; 3]) -> [Array2<f32>; 1] {
    let p = x.dot(&w.column(0)).mapv_into(|z| 1.0 / (1.0 + (-z).exp()));
    [(p - y.column(0)).insert_axis(Axis(0)).dot(x) / x.nrows() as f32]
}

fn conjugate_gradient([a, b]: &[Array2<f64>; 2]) -> [Array1<f64>; 1] {
    let (mut x, mut r, mut p) = (Array1::zeros(b.len()), b.column(0).to_owned(), b.column(0).to_owned());
    let mut rr = r.dot(&r);
    for _ in 0..10 {
        let ap = a.dot(&p);
        let step = rr / p.dot(&ap);
        x.scaled_add(step, &p);
        r.scaled_add(-step, &ap);
        let next = r.dot(&r);
        p = p * (next / rr) + &r;
        rr = next;
    }
    [x]
}

/// The position of the first element that no other beats.
fn first_best<A: Copy>(row: ArrayView1<A>, beats: impl Fn(&A, &A) -> bool) -> usize {
    row.iter().enumerate().fold((0, row[0]), |best, (place, x)| if beats(x, &best.1) { (place, *x) } else { best }).0
}

fn by_row(inputs: &[Input], fold: impl Fn(ArrayView1<f32>) -> f32 + Send + Sync + 'static) -> Job {
    run(inputs, move |[a]: &[Array2<f32>; 1]| [Zip::from(a.rows()).par_map_collect(&fold)])
}

pub fn load<A: NdFloat>(input: &Input) -> ArrayD<A> {
    ArrayD::from_shape_vec(&input.shape[..], input.values()).unwrap().mapv(|value| A::from(value).unwrap())
}

fn run<A, D, O, const N: usize, const R: usize>(
    inputs: &[Input],
    program: impl Fn(&[Array<A, D>; N]) -> [O; R] + 'static,
) -> Job
where
    A: NdFloat + Into<f64>,
    D: Dimension + 'static,
    O: IntoIterator<Item = A>,
{
    let arrays = std::array::from_fn(|index| load(&inputs[index]).into_dimensionality().unwrap());
    Job::new(arrays, program, |results| results.map(|result| result.into_iter().map(A::into).collect()).to_vec())
}
