//! Times Strida beside ndarray, candle and Burn's Flex backend, which take turns, and checks that all four agree.
//!
//! `cargo run --release --manifest-path bench/rust/Cargo.toml -- [PATTERN]` runs the cases whose names contain `PATTERN`.

mod array;
mod cases;
mod input;
mod job;
mod library;

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use crate::input::Precision;
use crate::job::Job;

/// The turns that each library takes at a case. Its time is the best of their medians.
const ROUNDS: usize = 3;
/// The wait between turns, so that one library's threads have stopped spinning before the next is timed.
const REST: Duration = Duration::from_millis(5);

fn main() -> ExitCode {
    let pattern = std::env::args().nth(1).unwrap_or_default();
    let heading = library::NAMES.map(|name| format!("{name:>13}")).concat();
    println!("{:28}{heading}  best peer / Strida", "microseconds");

    let (mut ratios, mut outcome) = (Vec::new(), ExitCode::SUCCESS);
    let cases = cases::all::<strida::Tensor>();
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.name.contains(&pattern)) {
        let jobs = library::jobs(index);
        for (peer, name) in jobs.iter().zip(library::NAMES).skip(1) {
            if !agree(&jobs[0], peer, case.inputs[0].precision) {
                eprintln!("{}: the results of Strida and {name} differ", case.name);
                outcome = ExitCode::FAILURE;
            }
        }
        let times = measure(&jobs);
        let ratio = times[1..].iter().copied().fold(f64::INFINITY, f64::min) / times[0];
        println!("{:28}{}{ratio:20.2}", case.name, times.map(|time| format!("{:13.3}", 1e6 * time)).concat());
        ratios.push((case.name.split('/').next().unwrap_or_default(), ratio));
    }
    if ratios.is_empty() {
        eprintln!("no case's name contains `{pattern}`");
        return ExitCode::FAILURE;
    }

    println!("\ngeometric mean of best peer / Strida");
    for family in ratios.chunk_by(|a, b| a.0 == b.0) {
        println!("{:10}{:6.2}", family[0].0, geometric_mean(family));
    }
    println!("{:10}{:6.2}", "overall", geometric_mean(&ratios));
    outcome
}

/// Whether each element is close to Strida's, on the scale of that result's largest element.
fn agree(ours: &Job, theirs: &Job, precision: Precision) -> bool {
    let tolerance = if precision == Precision::F32 { 1e-4 } else { 1e-10 };
    ours.results.iter().zip(&theirs.results).all(|(ours, theirs)| {
        let bound = tolerance * ours.iter().fold(0.0, |largest, value| value.abs().max(largest));
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= bound)
    })
}

fn measure<const N: usize>(jobs: &[Job; N]) -> [f64; N] {
    let mut best = [f64::INFINITY; N];
    for _ in 0..ROUNDS {
        for (best, job) in best.iter_mut().zip(jobs) {
            thread::sleep(REST);
            *best = best.min(job.turn());
        }
    }
    best
}

fn geometric_mean(ratios: &[(&str, f64)]) -> f64 {
    (ratios.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
