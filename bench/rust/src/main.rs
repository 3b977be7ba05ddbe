//! Times Strida beside ndarray, candle and Burn's Flex backend, which take turns, and checks that all four agree.
//!
//! `cargo run --release --manifest-path bench/rust/Cargo.toml -- [PATTERN]` runs the cases whose names contain `PATTERN`.
//! `--seed N [--count N] [--largest ELEMENTS]` in its place draws the cases at random.

mod array;
#[path = "../../lines/case.rs"]
mod case;
mod cases;
mod drawn;
mod input;
mod job;
mod library;
#[path = "../../lines/sweep.rs"]
mod sweep;

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use crate::input::Precision;
use crate::job::Job;

/// The turns that each library takes at a case. Its time is the best of their medians.
const ROUNDS: usize = 3;
/// The wait between turns, so that one library's threads have stopped spinning before the next is timed.
const REST: Duration = Duration::from_millis(5);
/// How much further a sum in `f32` may be off for each of its terms, since peers add some of them one after another.
const DRIFT: f64 = 1e-8;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let pattern = arguments.first().map_or("", String::as_str);
    let lines = pattern.starts_with("--").then(|| sweep::draw(&arguments));
    let heading = library::NAMES.map(|name| format!("{name:>13}")).concat();
    println!("{heading}{:>8}  microseconds, and best peer / Strida", "ratio");

    let (mut ratios, mut outcome) = (Vec::new(), ExitCode::SUCCESS);
    let mut compare = |name: &str, jobs: [Job; 4], tolerance| {
        for (peer, peer_name) in jobs.iter().zip(library::NAMES).skip(1) {
            if !agree(&jobs[0], peer, tolerance) {
                eprintln!("{name}: the results of Strida and {peer_name} differ");
                outcome = ExitCode::FAILURE;
            }
        }
        let times = measure(&jobs);
        let ratio = times[1..].iter().copied().fold(f64::INFINITY, f64::min) / times[0];
        println!("{}{ratio:8.2}  {name}", times.map(|time| format!("{:13.3}", 1e6 * time)).concat());
        ratios.push((name.to_owned(), ratio));
    };
    if let Some(lines) = lines {
        for line in lines {
            let case = case::Case::parse(&line);
            let jobs = library::drawn_jobs(&case);
            let terms = case.operands[0].0.iter().product::<usize>() / jobs[0].results[0].len();
            compare(&line, jobs, tolerance(case.is_single) + if case.is_single { DRIFT * terms as f64 } else { 0.0 });
        }
    } else {
        let cases = cases::all::<strida::Tensor>();
        for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.name.contains(pattern)) {
            compare(case.name, library::jobs(index), tolerance(case.inputs[0].precision == Precision::F32));
        }
    }
    if ratios.is_empty() {
        eprintln!("no case's name contains `{pattern}`");
        return ExitCode::FAILURE;
    }
    sweep::summarise("best peer / Strida", &ratios);
    outcome
}

fn tolerance(is_single: bool) -> f64 {
    if is_single { 1e-4 } else { 1e-10 }
}

/// Whether each element is close to Strida's, on the scale of that result's largest element.
fn agree(ours: &Job, theirs: &Job, tolerance: f64) -> bool {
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
