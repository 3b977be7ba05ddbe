//! [`Lanes`] for two vectors side by side.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use super::{Lanes, Mask, Splat};

/// Two vectors, or two masks, that act as one of twice the length.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pair<V>(pub(crate) V, pub(crate) V);

macro_rules! operators {
    (one: $($unary:ident $u:ident),*; two: $($binary:ident $b:ident),*; constant: $($constant:ident $c:ident),*) => {
        $(impl<V: $unary<Output = V>> $unary for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $u(self) -> Self {
                Pair(self.0.$u(), self.1.$u())
            }
        })*
        $(impl<V: $binary<Output = V>> $binary for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $b(self, other: Self) -> Self {
                Pair(self.0.$b(other.0), self.1.$b(other.1))
            }
        })*
        $(impl<V: Lanes> $constant<f64> for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $c(self, other: f64) -> Self {
                self.$c(self.splat(other))
            }
        })*
    };
}

operators! {
    one: Neg neg, Not not;
    two: Add add, Sub sub, Mul mul, Div div, BitAnd bitand, BitOr bitor, BitXor bitxor;
    constant: Add add, Sub sub, Mul mul
}

impl<M: Mask> Mask for Pair<M> {
    #[inline(always)]
    fn any(self) -> bool {
        (self.0 | self.1).any()
    }
}

/// Methods that apply to each half of `self` and of their arguments.
macro_rules! halves {
    ($($method:ident($($argument:ident),*) -> $result:ty;)*) => {
        $(#[inline(always)]
        fn $method(self, $($argument: impl Splat<Self>),*) -> $result {
            $(let $argument = $argument.like(self);)*
            Pair(self.0.$method($($argument.0),*), self.1.$method($($argument.1),*))
        })*
    };
}

impl<V: Lanes> Lanes for Pair<V> {
    type Mask = Pair<V::Mask>;
    type Wide = Pair<V::Wide>;

    const SINGLE: bool = V::SINGLE;
    const REGISTER: usize = V::REGISTER;
    const LEN: usize = 2 * V::LEN;

    halves! {
        widen() -> Self::Wide;
        in_step() -> Self;
        abs() -> Self;
        sqrt() -> Self;
        trunc() -> Self;
        mul_add(a, b) -> Self;
        fused(a, b) -> Self;
        at_least(bound) -> Self;
        at_most(bound) -> Self;
        lt(other) -> Self::Mask;
        le(other) -> Self::Mask;
        eq(other) -> Self::Mask;
        is_negative() -> Self::Mask;
    }

    #[inline(always)]
    fn splat_pair(self, first: f64, second: f64) -> Self {
        let half = self.0.splat_pair(first, second);
        Pair(half, half)
    }

    #[inline(always)]
    fn pick(self, first: usize, second: usize) -> Self {
        Pair(self.0.pick(first, second), self.1.pick(first, second))
    }

    #[inline(always)]
    fn unzip(self, next: Self) -> (Self, Self) {
        let (low, high) = (self.0.unzip(self.1), next.0.unzip(next.1));
        (Pair(low.0, high.0), Pair(low.1, high.1))
    }

    #[inline(always)]
    fn zip(self, odd: Self) -> (Self, Self) {
        let (low, high) = (self.0.zip(odd.0), self.1.zip(odd.1));
        (Pair(low.0, low.1), Pair(high.0, high.1))
    }

    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        let half = self.0.splat(value);
        Pair(half, half)
    }

    #[inline(always)]
    fn splat_bits(self, bits: u64) -> Self {
        let half = self.0.splat_bits(bits);
        Pair(half, half)
    }

    #[inline(always)]
    fn narrow(wide: Self::Wide) -> Self {
        Pair(V::narrow(wide.0), V::narrow(wide.1))
    }

    #[inline(always)]
    fn unless(self, mask: Self::Mask, other: impl Splat<Self>) -> Self {
        let other = other.like(self);
        Pair(self.0.unless(mask.0, other.0), self.1.unless(mask.1, other.1))
    }

    #[inline(always)]
    fn add_bits(self, other: Self) -> Self {
        Pair(self.0.add_bits(other.0), self.1.add_bits(other.1))
    }

    #[inline(always)]
    fn shift_left(self, count: u32) -> Self {
        Pair(self.0.shift_left(count), self.1.shift_left(count))
    }

    #[inline(always)]
    fn shift_right(self, count: u32) -> Self {
        Pair(self.0.shift_right(count), self.1.shift_right(count))
    }
}
