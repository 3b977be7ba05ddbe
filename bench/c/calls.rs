//! The cases of `calls.c`, from Rust. Each line has a name, and the nanoseconds of a call in the best batch.

use std::hint::black_box;
use std::time::Instant;

use strida::prelude::*;
use strida::{Result, TensorType};

const BATCHES: usize = 15;
const SMALL_CALLS: u32 = 20_000;
const LARGE_CALLS: u32 = 5;

fn report<T>(name: &str, calls: u32, mut call: impl FnMut() -> Result<T>) -> Result<()> {
    let mut best = f64::INFINITY;
    for _ in 0..BATCHES {
        let start = Instant::now();
        for _ in 0..calls {
            black_box(call()?);
        }
        best = best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(calls));
    }
    println!("{name}\t{best:.1}");
    Ok(())
}

fn main() -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32);
    let (vector, matrix, long, square) = (ones(&[16])?, ones(&[8, 8])?, ones(&[1 << 22])?, ones(&[512, 512])?);
    let kernel = strida::prepare([&vector, &vector].map(TensorType::of), |[x, y]| x + y)?;
    let (mut output, values) = (ones(&[16])?, [0f32; 16]);

    report("add, 16", SMALL_CALLS, || black_box(&vector).add(&vector))?;
    report("multiply by a scalar, 16", SMALL_CALLS, || black_box(&vector).multiply(2.0))?;
    report("exp, 16", SMALL_CALLS, || black_box(&vector).exp())?;
    report("sum of an axis, 8 x 8", SMALL_CALLS, || black_box(&matrix).sum(1))?;
    report("matmul, 8 x 8", SMALL_CALLS, || black_box(&matrix).matmul(&matrix))?;
    report("reshape", SMALL_CALLS, || black_box(&vector).reshape([4, 4]))?;
    report("slice", SMALL_CALLS, || black_box(&matrix).slice(s![2, 1..5]))?;
    report("copy in, 16", SMALL_CALLS, || Tensor::from_slice(black_box(&values), [16]))?;
    report("prepared add into a tensor, 16", SMALL_CALLS, || kernel.run_into(&[&vector, &vector], &mut output))?;
    report("prepared add, 16", SMALL_CALLS, || kernel.run(&[&vector, &vector]))?;
    report("assign a slice, 16", SMALL_CALLS, || output.slice_assign(s![0..16], &vector))?;
    report("add, 4M", LARGE_CALLS, || long.add(&long)?.eval())?;
    report("sum, 4M", LARGE_CALLS, || long.sum(..))?;
    report("matmul, 512 x 512", LARGE_CALLS, || square.matmul(&square))
}
