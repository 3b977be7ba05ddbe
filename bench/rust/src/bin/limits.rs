//! Measures what the machine can do, with loops written for that alone, and how near Strida's largest work comes.

use std::hint::black_box;
use std::time::Instant;

use strida::prelude::*;
use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, fence_streams, load, stream};

/// The `f32` elements of each operand of a streaming pass, which are far more than any cache holds.
const STREAMED: usize = 1 << 26;
const SIDE: usize = 4096;
const TURNS: usize = 20_000_000;
/// Independent sums, enough to hide the latency of a multiply-add and few enough for sixteen registers.
const CHAINS: usize = 12;
const ROUNDS: usize = 9;

/// Gives the operations done.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut sums = black_box([factor; CHAINS]);
    for _ in 0..TURNS {
        for sum in &mut sums {
            *sum = factor.mul_add(factor, *sum);
        }
    }
    black_box(sums);
    2 * TURNS * CHAINS * S::f32s::LEN
}

/// Gives the bytes read.
#[inline(always)]
fn read<S: Simd>(simd: S, x: &[f32]) -> usize {
    let mut sums = [S::f32s::splat(simd, 0.0); 4];
    for vectors in x.chunks_exact(4 * S::f32s::LEN) {
        for (sum, vector) in sums.iter_mut().zip(vectors.chunks_exact(S::f32s::LEN)) {
            *sum += S::f32s::from_slice(simd, vector);
        }
    }
    black_box(sums);
    size_of_val(x)
}

/// Gives the bytes read and written.
#[inline(always)]
fn add<S: Simd>(simd: S, x: &[f32], y: &[f32], out: &mut [f32]) -> usize {
    assert!(x.len() == out.len() && y.len() == out.len() && out.as_ptr().addr().is_multiple_of(64));
    for at in (0..out.len() / S::f32s::LEN).map(|vector| vector * S::f32s::LEN) {
        // SAFETY: each slice has a whole vector there, that of `out` is aligned, and the fence follows.
        unsafe {
            let sum = load::<S, S::f32s>(simd, x.as_ptr().add(at)) + load::<S, S::f32s>(simd, y.as_ptr().add(at));
            stream(out.as_mut_ptr().add(at), sum);
        }
    }
    fence_streams();
    3 * size_of_val(out)
}

/// Does `work` on each of `shares` in a thread of its own, and adds up what they give.
fn together<T: Send>(shares: impl Iterator<Item = T>, work: impl Fn(T) -> usize + Sync) -> usize {
    std::thread::scope(|scope| {
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| work(share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no loop panics")).sum()
    })
}

/// Prints the best rate of each side, in billions a second. Each gives the amount that it has done, and they take turns.
fn compare(name: &str, mut limit: impl FnMut() -> usize, mut own: impl FnMut() -> usize) {
    let rate = |work: &mut dyn FnMut() -> usize| {
        let start = Instant::now();
        work() as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    let best = |[first, second]: [f64; 2], _| [first.max(rate(&mut limit)), second.max(rate(&mut own))];
    let [limit, own] = (0..ROUNDS).fold([0.0; 2], best);
    println!("{limit:8.1}{own:8.1}{:7.0}%  {name}", 100.0 * own / limit);
}

fn main() -> strida::Result<()> {
    let threads = strida::Context::current().threads();
    let done = |result: strida::Result<Tensor>, amount| result.eval().map(|_| amount).expect("there is memory");
    let ramp = |len: usize, dtype| Tensor::arange(0, len, 1, dtype).sin().eval();
    println!("   limit  strida");

    for dtype in [DType::F32, DType::F64] {
        let a = ramp(SIDE * SIDE, dtype).reshape([SIDE, SIDE])?;
        let peak = || together(0..threads, |_| dispatch!(simd => multiply_add(simd))) * size_of::<f32>() / dtype.size();
        compare(&format!("GFLOP/s in a {dtype} product of side {SIDE}"), peak, || done(a.matmul(&a), 2 * SIDE.pow(3)));
    }

    // The loops use Strida's memory too, so both sides have the same pages.
    let [x, y, out] = [ramp(STREAMED, DType::F32)?, ramp(STREAMED, DType::F32)?, ramp(STREAMED, DType::F32)?];
    let out = strida::Buffer::new(out)?;
    let mut out = out.acquire()?;
    let (xs, ys, outs) = (x.as_slice::<f32>()?, y.as_slice::<f32>()?, out.elements::<f32>()?);
    let share = STREAMED.div_ceil(threads).next_multiple_of(64);
    let reading = || together(xs.chunks(share), |x| dispatch!(simd => read(simd, x)));
    compare("GB/s in a sum", reading, || done(x.sum(..), size_of_val(xs)));
    let adding = || {
        let shares = xs.chunks(share).zip(ys.chunks(share)).zip(outs.chunks_mut(share));
        together(shares, |((x, y), out)| dispatch!(simd => add(simd, x, y, out)))
    };
    compare("GB/s in an addition", adding, || done(&x + &y, 3 * size_of_val(xs)));
    Ok(())
}
