//! Prepares kernels, and times what a framework pays for them: to prepare one, and to run a small one.

use std::hint::black_box;
use std::time::Instant;

use strida::prelude::*;
use strida::{Result, TensorType};

/// The nanoseconds that `call` takes, in the best of several batches of `count`.
fn nanoseconds<T>(count: u32, mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    (0..20).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        (0..count).try_for_each(|_| call().map(|result| drop(black_box(result))))?;
        Ok(best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(count)))
    })
}

fn report(name: &str, operands: [&Tensor; 2], operation: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<()> {
    let prepare = || strida::prepare(operands.map(TensorType::of), move |[a, b]| operation(&a, &b));
    let kernel = prepare()?;
    let mut output = kernel.run(&operands)?;
    let times = [
        nanoseconds(100, prepare)?,
        nanoseconds(10_000, || operation(black_box(operands[0]), operands[1]))?,
        nanoseconds(10_000, || kernel.run(black_box(&operands)))?,
        nanoseconds(10_000, || kernel.run_into(black_box(&operands), &mut output))?,
    ];
    println!("{name:20}{}", times.map(|time| format!("{time:10.1}")).concat());
    Ok(())
}

fn main() -> Result<()> {
    let (vector, matrix) = (Tensor::ones([16], DType::F32)?, Tensor::ones([16, 16], DType::F32)?);
    println!("{:20}{:>10}{:>10}{:>10}{:>10}", "nanoseconds", "prepare", "eager", "run", "run_into");
    report("a + b, 16", [&vector, &vector], |a, b| a + b)?;
    report("a + b, 16 x 16 + 16", [&matrix, &vector], |a, b| a + b)?;
    report("sum(a * b), 16", [&vector, &vector], |a, b| (a * b).sum(..))?;
    report("tanh(a @ b), 16 x 16", [&matrix, &matrix], |a, b| a.matmul(b).tanh())
}
