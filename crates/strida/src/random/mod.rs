//! Random numbers from explicit keys.
//!
//! There is no hidden state: a draw depends only on its [`Key`] and its arguments, and never on the number of threads.
//! For different values, split the key.
//!
//! ```
//! use strida::prelude::*;
//! use strida::random::{self, Key};
//!
//! let [first, second] = Key::new(7)?.split()?;
//! let weights = random::normal(&first, [300, 100], DType::F32)?;
//! let keep = random::bernoulli(&second, 0.9, weights.shape())?;
//! assert!((keep.select(&weights, 0.0).square().mean(..).item::<f32>()? - 0.9).abs() < 0.03);
//! # Ok::<(), strida::Error>(())
//! ```

mod choice;
mod key;

use std::ops::{Bound, Range, RangeBounds};

use strida_core::op::random::{Distribution, Random};
use strida_core::op::{Op, Real};
use strida_core::{Constant, DType, Kind, Operand, PerAxis, Result, error};

pub use self::choice::{categorical, permutation, shuffle};
pub use self::key::Key;
use crate::{Arg, AsArg, Tensor};

/// Random123's Threefry-2x32 with 20 rounds, the function behind every draw.
///
/// The keys and the counters are both `u32` or both `i32`. Their shapes broadcast, and end in an axis of two words.
pub fn threefry(keys: &Tensor, counters: &Tensor) -> Result<Tensor> {
    Tensor::apply(&Op::Random(&Random::Threefry), &[keys, counters])
}

/// Integers of `dtype`, with every bit random.
pub fn bits(key: &Key, shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
    draw(key, Distribution::Bits, None, shape.as_ref(), dtype)
}

/// Floats that are spread evenly over `range`, whose bounds are first rounded to `dtype`.
///
/// The upper bound is never drawn, unless it equals the lower.
pub fn uniform(key: &Key, shape: impl AsRef<[usize]>, range: Range<f64>, dtype: DType) -> Result<Tensor> {
    draw(key, Distribution::Uniform { low: Real(range.start), high: Real(range.end) }, None, shape.as_ref(), dtype)
}

/// Normal values with a mean of zero and a variance of one, of which each part of a complex number has half.
pub fn normal(key: &Key, shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
    draw(key, Distribution::Normal, None, shape.as_ref(), dtype)
}

/// Integers that are spread evenly over `range`, such as `0..10` or `1..=6`. An open end is that of `dtype`.
pub fn integers(key: &Key, shape: impl AsRef<[usize]>, range: impl RangeBounds<i128>, dtype: DType) -> Result<Tensor> {
    let (lowest, highest) = dtype.integer_range().unwrap_or_default();
    let included = |bound: Bound<&i128>, inwards: i128, open: i128| match bound {
        Bound::Included(&bound) => bound,
        Bound::Excluded(&bound) => bound.saturating_add(inwards),
        Bound::Unbounded => open,
    };
    let (low, last) = (included(range.start_bound(), 1, lowest), included(range.end_bound(), -1, highest));
    draw(key, Distribution::Integers { low, last }, None, shape.as_ref(), dtype)
}

/// Bools that are true with the chance `p`: a number from 0 to 1, or a tensor of floats that broadcasts to `shape`.
///
/// A tensor's values are not checked: below 0 or NaN is never, and above 1 is always.
pub fn bernoulli(key: &Key, p: impl AsArg, shape: impl AsRef<[usize]>) -> Result<Tensor> {
    flip(key, p.as_arg()?, shape.as_ref())
}

fn flip(key: &Key, p: Arg<'_>, shape: &[usize]) -> Result<Tensor> {
    const NAME: &str = "bernoulli";
    let with = |chances| draw(key, Distribution::Bernoulli, Some(chances), shape, DType::Bool);
    match p {
        Arg::Scalar(p) if p.kind() != Kind::Complex && (0.0..=1.0).contains(&p.to_f64()) => {
            with(Operand::constant(&Constant::of(p.to_f64())))
        }
        Arg::Scalar(p) => Err(error!(Value, NAME, "expected a chance from 0 to 1, not {p}")),
        Arg::Tensor(p) if p.dtype.kind() == Kind::Float => {
            let spread = || {
                let chances = p.stop_gradient().converted(p.dtype.compute(), NAME)?.broadcast_to(shape)?;
                let distinct = chances.unbroadcast();
                if distinct.len() == 1 { Ok(distinct) } else { chances.contiguous() }
            };
            let chances = spread().map_err(|error| error.during(NAME).with([p.spec()]))?;
            draw(&key.beside(p)?, Distribution::Bernoulli, Some(chances.operand()?), shape, DType::Bool)
        }
        Arg::Tensor(p) => Err(error!(DType, NAME, "expected chances of a real float dtype").with([p.spec()])),
    }
}

fn draw(
    key: &Key,
    distribution: Distribution,
    parameter: Option<Operand<'_>>,
    shape: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    let (op, words) = (Random::Draw { distribution, shape: PerAxis::from_slice(shape), dtype }, key.words().operand()?);
    let operands = [words, parameter.unwrap_or(words)];
    strida_core::apply(key.words().context(), &Op::Random(&op), &operands[..1 + usize::from(parameter.is_some())])
}
