//! What argument reductions share: rounding to an integer, and building powers of two from it.

use crate::lanes::{Lanes, Mask, two_to};

/// `log(2)` as a part so short that its product with any exponent is exact, and the rest.
#[inline(always)]
pub(super) const fn ln_2_parts<V: Lanes>() -> (f64, f64) {
    if V::SINGLE { (0.693145751953125, 1.4286068e-6) } else { (0.6931471805601177, -1.7239444525614835e-13) }
}

/// A small integer in each lane.
#[derive(Clone, Copy)]
pub(super) struct Integer<V> {
    pub(super) value: V,
    /// A number whose lowest bits are the integer plus an offset, in two's complement.
    pub(super) bits: V,
}

impl<V: Lanes> Integer<V> {
    /// Adding this to a number of less than a third of its size rounds away the fraction.
    const ROUNDER: f64 = 1.5 * two_to(V::MANTISSA as i32);

    /// The integer nearest to `x * factor`, with `offset` added in its `bits`.
    #[inline(always)]
    pub(super) fn nearest(x: V, factor: f64, offset: f64) -> Self {
        let bits = if factor == 1.0 { x + (Self::ROUNDER + offset) } else { x.mul_add(factor, Self::ROUNDER + offset) };
        Self { value: bits - (Self::ROUNDER + offset), bits }
    }

    /// The integer plus its offset, in the exponent's field. With the bias as the offset, that is `2^value`.
    #[inline(always)]
    pub(super) fn exponent(self) -> V {
        self.bits.shift_left(V::MANTISSA)
    }

    /// `x - value * log(2)`.
    #[inline(always)]
    pub(super) fn reduce(self, x: V) -> V {
        let (high, low) = ln_2_parts::<V>();
        self.value.mul_add(-low, self.value.mul_add(-high, x))
    }

    /// `p * 2^value`, for a `p` from `sqrt(1/2)` to `sqrt(2)` and no offset. Where `value` is too large to have been
    /// rounded, `p` does not matter.
    #[inline(always)]
    pub(super) fn scale(self, p: V) -> V {
        let size = self.value.abs();
        if !(!size.le(V::BIAS - 2.0)).any_rarely() {
            return p.add_bits(self.exponent());
        }
        // Two factors reach the subnormal numbers and infinity, and only the second one rounds.
        let first = Self::nearest(self.value, 0.5, V::BIAS);
        let second = Self::nearest(self.value - first.value, 1.0, V::BIAS);
        let beyond = size.gt(V::BIAS + f64::from(V::MANTISSA) + 2.0);
        let product = p.unless(beyond, 0.0) * first.exponent() * second.exponent();
        product.unless(beyond, p.splat(0.0).unless(self.value.gt(0.0), f64::INFINITY))
    }
}
