//! Random numbers, as data. A key is an operand, so one plan serves every key.

use super::{Inferred, Real, Rule, operands, wrong_count};
use crate::layout::broadcast_shapes;
use crate::{Constant, DType, Kind, Layout, PerAxis, Result, Spec, error};

/// Random numbers.
#[derive(Clone, Debug, Hash)]
pub enum Random {
    /// Threefry-2x32 with 20 rounds, of keys and counters whose shapes broadcast and end in two 32-bit words.
    Threefry,
    /// Values in row-major order from the stream of the first operand, which is a `u32[2]` key.
    #[expect(missing_docs, reason = "they describe the result")]
    Draw { distribution: Distribution, shape: PerAxis<usize>, dtype: DType },
}

/// What a draw's values are.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Distribution {
    /// Any values of an integer dtype.
    Bits,
    /// Integers from `low` to `last`, both included.
    Integers { low: i128, last: i128 },
    /// Floats from `low` up to `high`, which is excluded. See [`uniform_bounds`].
    Uniform { low: Real, high: Real },
    /// Floats or complex numbers with a mean of zero and a variance of one.
    Normal,
    /// Bools that are true with the chances in a second operand, of `f32` or `f64`. That has one element, or is
    /// contiguous with the draw's shape.
    Bernoulli,
}

impl Rule for Random {
    fn name(&self) -> &'static str {
        let Random::Draw { distribution, .. } = self else { return "threefry" };
        match distribution {
            Distribution::Bits => "bits",
            Distribution::Integers { .. } => "integers",
            Distribution::Uniform { .. } => "uniform",
            Distribution::Normal => "normal",
            Distribution::Bernoulli => "bernoulli",
        }
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let name = self.name();
        let &Random::Draw { distribution, ref shape, dtype } = self else { return threefry(operands(name, inputs)?) };
        let (key, parameters) = inputs.split_first().ok_or_else(|| wrong_count(name, 0))?;
        check_key(name, *key)?;
        let expect =
            |holds, what| if holds { Ok(()) } else { Err(error!(DType, name, "expected {what}, not {dtype}")) };
        match (distribution, parameters) {
            (Distribution::Bits, []) => expect(dtype.kind() == Kind::Integer, "an integer dtype")?,
            (Distribution::Integers { low, last }, []) => {
                expect(dtype.kind() == Kind::Integer, "an integer dtype")?;
                if low > last {
                    return Err(error!(Value, name, "there are no integers from {low} to {last}"));
                } else if !(dtype.holds(low) && dtype.holds(last)) {
                    return Err(error!(Overflow, name, "the integers from {low} to {last} do not all fit {dtype}"));
                }
            }
            (Distribution::Uniform { low, high }, []) => {
                expect(dtype.kind() == Kind::Float, "a real float dtype")?;
                uniform_bounds(low.0, high.0, dtype)?;
            }
            (Distribution::Normal, []) => expect(dtype.kind() >= Kind::Float, "a float or complex dtype")?,
            (Distribution::Bernoulli, [Spec { dtype: chances, layout }]) => {
                expect(dtype == DType::Bool, "bools")?;
                if !matches!(chances, DType::F32 | DType::F64) {
                    return Err(error!(DType, name, "expected chances of f32 or f64"));
                } else if layout.len() != 1 && !(layout.is_contiguous() && layout.shape() == &shape[..]) {
                    return Err(error!(Shape, name, "expected one chance, or contiguous ones of the shape {shape:?}"));
                }
            }
            _ => return Err(wrong_count(name, inputs.len())),
        }
        Ok(Inferred { dtype, layout: Layout::contiguous(name, shape)? })
    }
}

/// Refuses anything but a `u32[2]` as the key of `operation`.
#[inline]
pub fn check_key(operation: &'static str, key: Spec<'_>) -> Result<()> {
    match (key.dtype, key.layout.shape()) {
        (DType::U32, [2]) => Ok(()),
        (DType::U32, _) => Err(error!(Shape, operation, "expected a key, which is u32[2]")),
        _ => Err(error!(DType, operation, "expected a key, which is u32[2]")),
    }
}

fn threefry(operands @ [keys, counters]: [Spec<'_>; 2]) -> Result<Inferred> {
    const NAME: &str = "threefry";
    if keys.dtype != counters.dtype || !matches!(keys.dtype, DType::U32 | DType::I32) {
        return Err(error!(DType, NAME, "expected keys and counters that are both u32 or both i32"));
    }
    let shapes = operands.map(|operand| operand.layout.shape());
    match broadcast_shapes(shapes.into_iter()).filter(|_| shapes.iter().all(|shape| shape.last() == Some(&2))) {
        Some(shape) => Ok(Inferred { dtype: keys.dtype, layout: Layout::contiguous(NAME, &shape)? }),
        None => Err(error!(Shape, NAME, "expected shapes that broadcast together and end in 2")),
    }
}

/// The bounds of a uniform draw, rounded to the float `dtype`, and between them the highest value that it may give:
/// the one below `high`, unless the bounds are equal.
pub fn uniform_bounds(low: f64, high: f64, dtype: DType) -> Result<[f64; 3]> {
    const NAME: &str = "uniform";
    let (lower, upper) = (Constant::new(NAME, low.into(), dtype)?, Constant::new(NAME, high.into(), dtype)?);
    let (start, end) = (lower.value().to_f64(), upper.value().to_f64());
    let widest = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    if !(low <= high && end - start <= widest) {
        return Err(error!(
            Value,
            NAME, "expected bounds in order, a finite way apart in {dtype}, not {low:?} and {high:?}"
        ));
    }
    // The bits of a float count up with its magnitude.
    let bits = upper.bytes().iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let below = if end > 0.0 { bits - 1 } else { (bits | 1 << (8 * dtype.size() - 1)) + 1 };
    Ok([start, Constant::from_bytes(dtype, &below.to_le_bytes()).value().to_f64().max(start), end])
}
