//! Times cases from Rust and from another language, in turns, and checks that the results agree.
//!
//! `beside [--seed N [--count N] [--largest ELEMENTS]] -- COMMAND...` draws the cases, or without options reads them.
//! `COMMAND` is sent a line for each turn: its least seconds, and then the case. It answers as [`turn`] does.

mod case;
mod sweep;

use std::error::Error;
use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use strida::linalg::Extent;
use strida::prelude::*;
use strida::random::{self, Key};

use crate::case::{Argument, Case, ELEMENTS, Step, View};

/// The turns that each side takes at a case. Its time is the best of them.
const ROUNDS: usize = 3;
/// The least seconds in a turn. The cases that are drawn are many, and so get less.
const FIXED_TURN: f64 = 0.1;
const DRAWN_TURN: f64 = 0.025;
/// How far digests may differ. A large decomposition's bits depend on the number of threads.
const TOLERANCE: f64 = 1e-5;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let parts: Vec<_> = arguments.splitn(2, |argument| argument == "--").collect();
    let [options, [program, rest @ ..]] = parts[..] else { return Err("expected `--` and a command".into()) };
    let (lines, seconds) = match options {
        [] => (io::stdin().lines().collect::<Result<_, _>>()?, FIXED_TURN),
        _ => (sweep::draw(options), DRAWN_TURN),
    };
    if lines.is_empty() {
        return Err("there are no cases".into());
    }

    let mut other = Command::new(program).args(rest).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut requests = other.stdin.take().expect("a pipe");
    let mut answers = BufReader::new(other.stdout.take().expect("a pipe")).lines();
    let (mut ratios, mut outcome) = (Vec::new(), ExitCode::SUCCESS);
    println!("{:>13}{:>13}{:>8}  case", "Rust, µs", "binding, µs", "ratio");
    for line in lines {
        let (mut ours, mut theirs) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..ROUNDS {
            let (our_time, our_digest) = turn(&Case::parse(&line), seconds)?;
            writeln!(requests, "{seconds} {line}")?;
            let answer = answers.next().ok_or(format!("{program} ended at `{line}`"))??;
            let (time, digest) = answer.split_once(' ').ok_or(format!("{program} answered `{answer}`"))?;
            let agree = (digest.parse::<f64>()? - our_digest).abs() <= TOLERANCE * our_digest.abs();
            if !agree {
                eprintln!("{line}: the results differ, with digests of {our_digest} and {digest}");
                outcome = ExitCode::FAILURE;
            }
            (ours, theirs) = (ours.min(our_time), theirs.min(time.parse()?));
        }
        println!("{:13.3}{:13.3}{:8.2}  {line}", 1e6 * ours, 1e6 * theirs, theirs / ours);
        ratios.push((line, theirs / ours));
    }
    drop(requests);
    other.wait()?;
    sweep::summarise("binding / Rust", &ratios);
    Ok(outcome)
}

/// The mean time of a run, over a loop that lasts `seconds`, and a digest of the result that depends on its order.
fn turn(case: &Case, seconds: f64) -> strida::Result<(f64, f64)> {
    let dtype = if case.is_single { DType::F32 } else { DType::F64 };
    let load = |((shape, view), seed): (&(Vec<usize>, View), u64)| {
        let stored = random::uniform(&Key::new(seed)?, shape, ELEMENTS, dtype).eval()?;
        match view {
            View::Whole => Ok(stored),
            View::Permute(order) => stored.permute(order.iter().map(|&axis| axis as isize).collect::<Vec<_>>()),
            View::Crop => stored.slice(s![Ellipsis, 1..-2]),
        }
    };
    let operands = case.operands.iter().zip(0..).map(load).collect::<strida::Result<Vec<_>>>()?;
    let run = || {
        let first = apply(case.steps[0], black_box(&operands[0]), &operands)?;
        case.steps[1..].iter().try_fold(first, |x, &step| apply(step, &x, &operands))
    };
    let digest = digest(&run()?)?;
    let mut count = 1;
    loop {
        let start = Instant::now();
        for _ in 0..count {
            black_box(run()?);
        }
        match start.elapsed().as_secs_f64() {
            elapsed if elapsed >= seconds => return Ok((elapsed / f64::from(count), digest)),
            _ => count *= 2,
        }
    }
}

fn digest(result: &Tensor) -> strida::Result<f64> {
    let weights = random::uniform(&Key::new(2)?, result.shape(), -1.0..1.0, DType::F64)?;
    (result * weights).sum(..).item()
}

#[inline]
fn apply(step: Step, x: &Tensor, operands: &[Tensor]) -> strida::Result<Tensor> {
    use Argument::{Number, Operand};
    match step {
        Step::Square => x.square(),
        Step::Sqrt => x.sqrt(),
        Step::Exp => x.exp(),
        Step::Sin => x.sin(),
        Step::Tanh => x.tanh(),
        Step::Add(Operand(y)) => x + &operands[y],
        Step::Add(Number(y)) => x + y,
        Step::Subtract(Operand(y)) => x - &operands[y],
        Step::Subtract(Number(y)) => x - y,
        Step::Multiply(Operand(y)) => x * &operands[y],
        Step::Multiply(Number(y)) => x * y,
        Step::Divide(Operand(y)) => x / &operands[y],
        Step::Divide(Number(y)) => x / y,
        Step::Sum(None) => x.sum(..),
        Step::Sum(Some(axis)) => x.sum(axis as isize),
        Step::Max(axis) => x.max(axis as isize),
        Step::Matmul => x.matmul(&operands[1]),
        Step::Flatten => x.reshape([-1]),
        Step::Softmax => nn::softmax(x, -1),
        Step::Svd => linalg::svd(x, Extent::Thin).map(|svd| svd.s),
        Step::Eval => x.eval(),
    }
}
