//! Scaling by powers of two, each lane by its own, which is exact.

use crate::Refusal;
use crate::lanes::{Mask, Real, Width};
use crate::matrix::Line;
use crate::number::Number;
use crate::program::{Refused, refuse};

/// The room that [`normalize`] leaves between the largest element and the largest number that can be squared. A norm
/// may be this many times an element.
const HEADROOM: f64 = 4096.0;

/// Multiplies a matrix so small that its rounding errors would be subnormal by a square number that ends that. Gives
/// each lane's factor, unless they are all 1. The first element nearly always settles it.
#[inline(always)]
pub(crate) fn lift<W: Width, T: Number<W>>(elements: Line<T>) -> Option<Real<W>> {
    let mut tiny = Mask::splat(true);
    for x in elements.cells() {
        tiny = tiny & x.get().size().below(Real::splat(W::MIN_POSITIVE / W::EPSILON));
        if !tiny.any() {
            return None;
        }
    }
    let factor = tiny.select(Real::splat(1.0 / (W::EPSILON * W::EPSILON)), Real::one());
    elements.scale(factor);
    Some(factor)
}

/// Makes a matrix as large as it can be with no square overflowing, which leaves the most range for its small elements.
/// Gives the factor that undoes that, or refuses a matrix that is not finite.
#[inline(always)]
pub(crate) fn normalize<W: Width, T: Number<W>>(elements: Line<T>) -> Result<Real<W>, Refused> {
    let (mut peak, mut finite) = (Real::zero(), Mask::splat(true));
    for x in elements.cells() {
        (peak, finite) = (peak.max(x.get().peak()), finite & x.get().is_finite());
    }
    refuse(!finite, Refusal::NotFinite)?;
    let (undo, factor) = (peak * Real::splat(W::MIN_ROOT * HEADROOM)).binade();
    elements.scale(factor);
    Ok(undo)
}
