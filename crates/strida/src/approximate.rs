//! Comparing within a tolerance, and rounding to decimal places.

use strida_core::{Kind, Result};

use crate::arg::blame;
use crate::{Arg, AsArg, Tensor, TensorResult, select};

/// How far `x` may lie from `y` and still be close: `absolute + relative * |y|`. The default is NumPy's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Closeness {
    /// The part that scales with the second operand.
    pub relative: f64,
    /// The part that matters near zero.
    pub absolute: f64,
    /// Whether NaN is close to NaN.
    pub equal_nan: bool,
}

impl Default for Closeness {
    fn default() -> Closeness {
        Closeness { relative: 1e-5, absolute: 1e-8, equal_nan: false }
    }
}

/// # Comparing and rounding
///
/// ```
/// use strida::{Closeness, prelude::*};
///
/// let x = Tensor::new([0.1 + 0.2, 1250.0])?;
/// assert_eq!(x.isclose(0.3, Closeness::default()).to_vec::<bool>()?, [true, false]);
/// assert!(x.round_to(1)?.array_equal(&Tensor::new([0.3, 1250.0])?, false)?);
/// assert_eq!(x.round_to(-2).to_vec::<f64>()?, [0.0, 1200.0]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// Whether each element is close to `y`. An infinity is close only to itself.
    pub fn isclose(&self, y: impl AsArg, closeness: Closeness) -> Result<Tensor> {
        const NAME: &str = "isclose";
        let (Closeness { relative, absolute, equal_nan }, other) = (closeness, y.as_arg()?);
        let compare = || {
            let dtype = Arg::Tensor(self).promote(other, NAME)?.inexact();
            let y = match other {
                Arg::Tensor(y) => y.cast(dtype.compute())?,
                Arg::Scalar(y) => Tensor::filled(NAME, self.context(), &[], y, dtype).cast(dtype.compute())?,
            };
            let x = self.cast(dtype.compute())?;
            let is_near = x.subtract(&y).abs().less_equal(y.abs().multiply(relative).add(absolute));
            let is_close = is_near.logical_and(y.isfinite()).logical_or(x.equal(&y));
            if equal_nan { is_close.logical_or(x.isnan().logical_and(y.isnan())) } else { is_close }
        };
        compare().map_err(|error| blame(error.during(NAME), &[Arg::Tensor(self), other]))
    }

    /// Whether every element [is close](Self::isclose) to `y`.
    pub fn allclose(&self, y: impl AsArg, closeness: Closeness) -> Result<bool> {
        self.isclose(y, closeness).all(..).item().map_err(|error| error.during("allclose"))
    }

    /// Whether `y` has the same shape and equal elements. With `equal_nan`, NaN equals NaN.
    pub fn array_equal(&self, y: &Tensor, equal_nan: bool) -> Result<bool> {
        if self.shape() != y.shape() {
            return Ok(false);
        }
        let mut same = self.equal(y);
        if equal_nan {
            same = same.logical_or(self.not_equal(self).logical_and(y.not_equal(y)));
        }
        same.all(..).item().map_err(|error| error.during("array_equal"))
    }

    /// Rounds to `decimals` places after the point, or before it if that is negative. Halves go to the even neighbour.
    ///
    /// It scales, rounds and scales back, so a value within a rounding of a half may go either way. Integers go through
    /// `f64` when `decimals` is negative.
    pub fn round_to(&self, decimals: i32) -> Result<Tensor> {
        match self.dtype.kind() {
            _ if decimals == 0 => return self.round(),
            Kind::Bool | Kind::Integer if decimals > 0 => return self.round(),
            Kind::Complex => return self.by_parts(|part| part.round_to(decimals)),
            _ => {}
        }
        let (x, scale) = (self.widened()?, 10f64.powf(decimals.unsigned_abs().into()));
        let rounded = if decimals > 0 {
            // What is too large to scale has no digits left to round.
            let scaled = x.multiply(scale)?;
            select(scaled.isfinite(), scaled.round().divide(scale), &x)
        } else {
            // The scale itself may overflow, and must then not turn a zero into NaN.
            let units = x.divide(scale).round()?;
            select(units.equal(0), &units, units.multiply(scale))
        };
        rounded.cast(self.dtype)
    }

    /// The complex tensor that has `change` of each part of this one.
    pub(crate) fn by_parts(&self, change: impl Fn(Tensor) -> Result<Tensor>) -> Result<Tensor> {
        change(self.real()?).complex(change(self.imag()?))
    }
}
