//! What the earlier pieces of a line hand on to the next.
//!
//! A float sum hands on its last result and that result's rounding error, so error does not pile up over the pieces.

use std::ops::{Add, Sub};

use strida_simd::{Simd, SimdBase, dispatch, load, store};

use crate::reduce::{Combine, Extreme, Sum, Vector};
use crate::vector::Lane;

/// A fold of single lanes whose elements may be combined in groups.
pub(super) trait Regroup: Combine<Element = <Self as Combine>::Lane> {
    /// The value that changes no other, nor the sign of a zero.
    const NEUTRAL: Self::Lane;
    /// Whether the grouping shows in the result.
    const ROUNDS: bool = Self::Lane::FLOAT && !Self::IDEMPOTENT;
}

macro_rules! regroup {
    (sum: $($T:ty = $zero:expr),*; extremes: $($U:ty = $lowest:ident ..= $highest:ident),*) => {
        $(impl Regroup for Sum<$T> {
            const NEUTRAL: $T = $zero;
        })*
        $(impl<const MAX: bool> Regroup for Extreme<$U, MAX> {
            const NEUTRAL: $U = if MAX { <$U>::$lowest } else { <$U>::$highest };
        })*
    };
}
regroup! {
    sum: u32 = 0, u64 = 0, f32 = -0.0, f64 = -0.0;
    extremes: i32 = MIN..=MAX, i64 = MIN..=MAX, u32 = MIN..=MAX, u64 = MIN..=MAX,
        f32 = NEG_INFINITY..=INFINITY, f64 = NEG_INFINITY..=INFINITY
}

/// A float sum, or a vector of them, with the amount by which rounding has made it too large.
#[derive(Clone, Copy)]
pub(super) struct Compensated<T> {
    pub(super) sum: T,
    pub(super) excess: T,
}

impl<T: Add<Output = T> + Sub<Output = T>> Compensated<T> {
    /// The sum with `x` added.
    #[inline(always)]
    pub(super) fn plus(self, x: T) -> T {
        self.sum + (x - self.excess)
    }
}

impl<T: Lane> Compensated<T> {
    /// [`plus`](Self::plus) with its exact error, by Knuth's two-sum. A sum that is not finite has none.
    #[inline(always)]
    pub(super) fn advance(self, x: T) -> Self {
        let (term, sum) = (x - self.excess, self.plus(x));
        let added = sum - self.sum;
        let excess = ((sum - added) - self.sum) + (added - term);
        Compensated { sum, excess: if (excess * T::default()).is_nan() { T::default() } else { excess } }
    }
}

/// The fold of a row's earlier pieces. It means something only to the kernels that made it.
#[derive(Clone, Copy, Debug)]
pub struct Carry([u64; 2]);

impl Carry {
    /// A fold that does not round has its value as the sum, and no excess.
    #[inline(always)]
    fn new<T: Lane>(value: Compensated<T>) -> Carry {
        let mut words = [0; 2];
        // SAFETY: two lanes fit two words.
        unsafe { words.as_mut_ptr().cast::<Compensated<T>>().write(value) };
        Carry(words)
    }

    #[inline(always)]
    fn get<T: Lane>(self) -> Compensated<T> {
        // SAFETY: two lanes fit two words, and any bits are a lane.
        unsafe { self.0.as_ptr().cast::<Compensated<T>>().read() }
    }
}

pub(super) fn start<C: Regroup>() -> Carry {
    Carry::new(Compensated { sum: C::NEUTRAL, excess: Default::default() })
}

pub(super) unsafe fn advance<C: Regroup>(carry: Carry, total: *const u8) -> Carry {
    // SAFETY: the caller vouches for `total`.
    let (carry, total) = (carry.get(), unsafe { total.cast::<C::Lane>().read() });
    Carry::new(if C::ROUNDS { carry.advance(total) } else { Compensated { sum: C::scalar(carry.sum, total), ..carry } })
}

pub(super) unsafe fn offset<C: Regroup>(out: *mut u8, piece: *const u8, len: usize, carry: Carry) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => offset_each::<_, C>(simd, out.cast(), piece.cast(), len, carry.get())) }
}

#[inline(always)]
unsafe fn offset_each<S: Simd, C: Regroup>(
    simd: S,
    out: *mut C::Lane,
    piece: *const C::Lane,
    len: usize,
    carry: Compensated<C::Lane>,
) {
    let lanes = Vector::<S, C>::LEN;
    let wide = Compensated { sum: Vector::<S, C>::splat(simd, carry.sum), excess: SimdBase::splat(simd, carry.excess) };
    // SAFETY: the whole vectors and the rest make up the piece, and each is read before it is written.
    unsafe {
        for at in (0..len / lanes).map(|vector| vector * lanes) {
            let x = load(simd, piece.add(at));
            store(out.add(at), if C::ROUNDS { wide.plus(x) } else { C::vector(wide.sum, x) });
        }
        for at in len / lanes * lanes..len {
            let x = piece.add(at).read();
            out.add(at).write(if C::ROUNDS { carry.plus(x) } else { C::scalar(carry.sum, x) });
        }
    }
}
