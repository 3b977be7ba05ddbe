//! The Rust side of `calls.exs`: times the case that each line of input names, and prints its microseconds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use strida::Result;
use strida::linalg::Extent;
use strida::prelude::*;
use strida::random::{self, Key};

const ROUND: Duration = Duration::from_millis(100);

fn main() -> Result<()> {
    let random = |seed, shape: &[usize]| random::uniform(&Key::new(seed)?, shape, 0.0..1.0, DType::F32);
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let (name, lengths) = line.split_once(' ').expect("a case and its shape");
        let shape: Vec<usize> = lengths.split(' ').map(|len| len.parse().expect("a length")).collect();
        let (a, b) = (random(0, &shape)?, random(1, &shape)?);
        let case: fn(&Tensor, &Tensor) -> Result<Tensor> = match name {
            "add" => |a, b| a + b,
            "add_eval" => |a, b| (a + b).eval(),
            "chain" => |a, b| (a * b).exp().add(1.0).tanh().multiply(a).eval(),
            "sum" => |a, _| a.sum(..),
            "softmax" => |a, _| nn::softmax(a, -1),
            "matmul" => |a, b| a.matmul(b),
            "svd" => |a, _| linalg::svd(a, Extent::Thin).map(|svd| svd.s),
            _ => panic!("no case is named {name}"),
        };
        let mut count = 1;
        let elapsed = loop {
            let start = Instant::now();
            for _ in 0..count {
                black_box(case(&a, &b)?);
            }
            match start.elapsed() {
                elapsed if elapsed >= ROUND => break elapsed,
                _ => count *= 2,
            }
        };
        println!("{:.6}", elapsed.as_secs_f64() * 1e6 / f64::from(count));
    }
    Ok(())
}
