//! Determinants, from the pivots of an LU factorisation.

use strida_core::op::Op;
use strida_core::op::linalg::Linalg;
use strida_core::{DType, Kind, Result, s};

use super::call::call;
use super::range::{Scaled, times_power_of_two};
use super::{diagonal, peek};
use crate::{Precision, Scan, Tensor, TensorResult};

/// An exponent of two that takes any number near 1 out of the range of `f64`, while a third of it stays within.
const FAR_EXPONENT: f64 = 2000.0;

/// A determinant as `sign * exp(log_abs)`.
#[derive(Clone, Debug)]
pub struct LogDet {
    /// 1, −1 or a complex number of modulus 1; or 0 for a singular matrix.
    pub sign: Tensor,
    /// The natural logarithm of the absolute value, which is −∞ for a singular matrix.
    pub log_abs: Tensor,
}

/// The determinant. It overflows or underflows only if its own value is out of range.
pub fn det(a: &Tensor) -> Result<Tensor> {
    call("det", [a], |[a]| {
        if a.is_tracked() || a.context().overrides(&Op::Linalg(Linalg::Determinant), &[a.spec()]) {
            return a.linalg(Linalg::Determinant);
        }
        let (pivots, parity) = pivots(a)?;
        // Adding zero turns −0 into 0.
        product(&pivots, &parity).add(0.0)
    })
}

/// The determinant's sign and logarithm, which stay in range when it does not.
pub fn slogdet(a: &Tensor) -> Result<LogDet> {
    let [sign, log_abs] = call("slogdet", [a], |[a]| {
        let [sign, log_abs] = sign_and_logarithm(a)?;
        if peek::is_within(&log_abs, f64::NEG_INFINITY, f64::MAX)? {
            return Ok([sign, log_abs]);
        }
        // Elimination may have overflowed.
        let scaled = Scaled::matrices(a)?;
        let Some(exponent) = scaled.exponent() else { return Ok([sign, log_abs]) };
        let ([other_sign, other], holds) = (sign_and_logarithm(&scaled.unit)?, log_abs.less(f64::INFINITY)?);
        let other = other + exponent.squeeze([-2, -1])? * (a.side()? as f64 * std::f64::consts::LN_2);
        Ok([holds.select(sign, other_sign)?, holds.select(log_abs, other)?])
    })?;
    Ok(LogDet { sign, log_abs })
}

fn sign_and_logarithm(a: &Tensor) -> Result<[Tensor; 2]> {
    let (pivots, parity) = pivots(a)?;
    Ok([pivots.sign().prod(-1).multiply(parity).add(0.0)?, pivots.abs().log().sum(-1)?])
}

/// The diagonal of U, and the parity of the rows' order.
fn pivots(a: &Tensor) -> Result<(Tensor, Tensor)> {
    a.side()?;
    let [factors, _, parity] = a.factors(Linalg::Lu)?;
    Ok((diagonal(&factors, 0).contiguous()?, parity))
}

/// `sign` times the product along the last axis, whether or not its partial products are in range.
fn product(factors: &Tensor, sign: &Tensor) -> Result<Tensor> {
    let plain = factors.prod(-1).multiply(sign)?;
    // No product of factors that are this near to 1, or are zero, loses anything.
    let low = Precision::of(factors.dtype).tiny.powf(1.0 / factors.shape()[factors.rank() - 1] as f64);
    let sizes = factors.equal(0.0).select(1.0, factors.abs())?;
    // Large matrices often miss this shortcut, so a trace does not count on it.
    if sizes.is_empty() || (!sizes.is_traced() && peek::is_within(&sizes, low, 1.0 / low)?) {
        return Ok(plain);
    }
    let is_plain = sizes.clamp(low, 1.0 / low).equal(&sizes).all(-1)?;
    let wide = factors.cast(if factors.dtype.kind() == Kind::Complex { DType::C128 } else { DType::F64 })?;
    is_plain.select(plain, rescaled_product(&wide, sign).cast(factors.dtype))
}

/// The same for double-precision `factors`, with a power of two taken out of each so that every partial product is
/// near 1, and put back at the end. Neither step rounds.
fn rescaled_product(factors: &Tensor, sign: &Tensor) -> Result<Tensor> {
    let (logarithms, n) = (factors.abs().log2()?, factors.shape()[factors.rank() - 1]);
    let from_zero = Scan { include_initial: true, ..Scan::from(-1) };
    let exponents = logarithms.isfinite().select(&logarithms, 0.0).cumulative_sum(from_zero).round()?;
    let near_one = times_power_of_two(factors, &(exponents.narrow(-1, 0, n) - exponents.narrow(-1, 1, n))?)?;
    let exponent = exponents.slice(s![Ellipsis, -1]).clamp(-FAR_EXPONENT, FAR_EXPONENT)?;
    times_power_of_two(&near_one.cumulative_prod(-1).slice(s![Ellipsis, -1]).multiply(sign)?, &exponent)
}
