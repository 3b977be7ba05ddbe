//! The loop that turns a function of vectors into a [`Kernel`](crate::Kernel).
//!
//! The bulk of a run goes through several registers at a time, and the rest through one register, the last of which may
//! be partly filled. All do the same arithmetic, so a result does not depend on its position.

use std::mem::MaybeUninit;

use strida_simd::Simd;

use crate::Operand;
use crate::lanes::{Lanes, has_fma};
use crate::partial;

/// Several elements of an operand or a result, in registers.
pub(crate) trait Group: Copy {
    /// Registers that hold the elements as memory does.
    type Stored: Copy;

    /// Elements in the group.
    const LEN: usize;
    /// Bytes in an element.
    const SIZE: usize = size_of::<Self::Stored>() / Self::LEN;

    fn from_stored(stored: Self::Stored) -> Self;
    fn to_stored(self) -> Self::Stored;
}

impl<V: Lanes> Group for V {
    type Stored = V;

    const LEN: usize = V::LEN;

    #[inline(always)]
    fn from_stored(stored: V) -> V {
        stored
    }

    #[inline(always)]
    fn to_stored(self) -> V {
        self
    }
}

/// A function of `ARITY` groups, whose result has as many elements as each of them.
pub(crate) trait Function<G, const ARITY: usize> {
    fn apply(operands: [G; ARITY]) -> impl Group;
}

/// The elements of an operand that are still to be read.
#[derive(Clone, Copy)]
struct Source {
    next: *const u8,
    /// Bytes from one element to the next: zero if the operand repeats.
    step: usize,
}

impl Source {
    /// A repeating operand is spread over `spread`, which then stands in for it.
    ///
    /// # Safety
    ///
    /// `operand` holds elements of `G`, and `spread` is valid for a group of them.
    #[inline(always)]
    unsafe fn new<G: Group>(operand: Operand, spread: *mut G::Stored) -> Self {
        if !operand.repeats {
            return Self { next: operand.ptr, step: G::SIZE };
        }
        for i in 0..G::LEN {
            // SAFETY: the caller vouches for both.
            unsafe { spread.cast::<u8>().add(i * G::SIZE).copy_from_nonoverlapping(operand.ptr, G::SIZE) };
        }
        Self { next: spread.cast(), step: 0 }
    }

    /// Takes `count` elements, which are at most a group.
    ///
    /// # Safety
    ///
    /// That many are left, and `G` is made of `S`'s registers.
    #[inline(always)]
    unsafe fn take<S: Simd, G: Group>(&mut self, count: usize) -> G {
        // SAFETY: the caller's promise is the same.
        unsafe {
            let from = self.next;
            self.next = from.add(count * self.step);
            G::from_stored(if count == G::LEN {
                from.cast::<G::Stored>().read_unaligned()
            } else {
                partial::read::<S, _>(from, count * G::SIZE)
            })
        }
    }
}

/// Writes the first `count` elements of `result`, and returns their end.
///
/// # Safety
///
/// `to` is valid for them, and `R` is made of `S`'s registers.
#[inline(always)]
unsafe fn put<S: Simd, R: Group>(to: *mut u8, result: R, count: usize) -> *mut u8 {
    let stored = result.to_stored();
    // SAFETY: the caller's promise is the same.
    unsafe {
        if count == R::LEN {
            to.cast::<R::Stored>().write_unaligned(stored);
        } else {
            partial::write::<S, _>(to, stored, count * R::SIZE);
        }
        to.add(count * R::SIZE)
    }
}

/// Computes `count` elements, which are at most a group, and returns their end.
///
/// # Safety
///
/// As for [`Source::take`] and [`put`].
#[inline(always)]
unsafe fn step<S: Simd, F: Function<G, ARITY>, G: Group, const ARITY: usize>(
    out: *mut u8,
    sources: &mut [Source; ARITY],
    count: usize,
) -> *mut u8 {
    // SAFETY: the caller's promise is the same.
    unsafe {
        let mut operands = [sources[0].take::<S, G>(count); ARITY];
        for i in 1..ARITY {
            operands[i] = sources[i].take::<S, G>(count);
        }
        put::<S, _>(out, F::apply(operands), count)
    }
}

/// Applies `F` to `Wide` groups for as long as they fit, and then to `Narrow` ones. The portable level has only the
/// latter, to save build time.
///
/// # Safety
///
/// As for a [`Kernel`](crate::Kernel) with `ARITY` operands. Both groups have its elements, in `S`'s registers.
#[inline(always)]
pub(crate) unsafe fn map<S, F, Wide, Narrow, const ARITY: usize>(
    _: S,
    mut out: *mut u8,
    operands: *const Operand,
    mut len: usize,
) where
    S: Simd,
    F: Function<Wide, ARITY> + Function<Narrow, ARITY>,
    Wide: Group,
    Narrow: Group,
{
    if len == 0 {
        return;
    }
    let mut spreads = MaybeUninit::<[Wide::Stored; ARITY]>::uninit();
    let spreads = spreads.as_mut_ptr().cast::<Wide::Stored>();
    let mut sources = [Source { next: std::ptr::null(), step: 0 }; ARITY];
    // SAFETY: `len` counts the elements that are left, and the token proves that the registers exist.
    unsafe {
        for (i, source) in sources.iter_mut().enumerate() {
            *source = Source::new::<Wide>(*operands.add(i), spreads.add(i));
        }
        if const { has_fma::<S>() && Wide::LEN > Narrow::LEN } {
            while len >= Wide::LEN {
                out = step::<S, F, Wide, ARITY>(out, &mut sources, Wide::LEN);
                len -= Wide::LEN;
            }
        }
        while len > 0 {
            let count = len.min(Narrow::LEN);
            out = step::<S, F, Narrow, ARITY>(out, &mut sources, count);
            len -= count;
        }
    }
}
