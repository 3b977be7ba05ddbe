//! Each number type's native vector, and unaligned access to it through raw pointers.

use strida_simd::{Simd, SimdBase, dispatch, fearless_simd::SimdElement};

/// Bytes in the widest vector of any instruction set.
pub(crate) const MAX_WIDTH: usize = 64;

/// A number that vectors hold.
pub(crate) trait Lane: SimdElement + 'static {
    /// The vector that fills one of `S`'s registers.
    type Vector<S: Simd>: SimdBase<S, Element = Self, ByteVector = S::u8s>;
    /// Whether the type has NaN.
    const FLOAT: bool;
    /// The numbers from 0, as far as the most lanes in a vector.
    const COUNTS: &[Self; MAX_WIDTH + 1];

    /// The count that this is one of [`COUNTS`](Self::COUNTS) for.
    unsafe fn to_count(self) -> i32;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! lanes {
    ($float:literal, |$x:ident| $to_count:expr; $($T:ident $vector:ident),*) => {$(
        impl Lane for $T {
            type Vector<S: Simd> = S::$vector;
            const FLOAT: bool = $float;
            const COUNTS: &[Self; MAX_WIDTH + 1] = &{
                let (mut counts, mut count) = ([0 as $T; MAX_WIDTH + 1], 0);
                while count < counts.len() {
                    counts[count] = count as $T;
                    count += 1;
                }
                counts
            };

            #[inline(always)]
            unsafe fn to_count(self) -> i32 {
                let $x = self;
                $to_count
            }
        }
    )*};
}
lanes!(false, |x| x as i32; i8 i8s, i16 i16s, i32 i32s, i64 i64s, u8 u8s, u16 u16s, u32 u32s, u64 u64s);
lanes!(true, |x| {
    // SAFETY: a count is a small whole number.
    unsafe { x.to_int_unchecked() }
}; f32 f32s, f64 f64s);

/// Bytes in one of `S`'s registers.
#[inline(always)]
pub(crate) const fn width<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// Bytes in a register of the instruction set that kernels run at.
#[inline(always)]
pub(crate) fn current_width() -> usize {
    dispatch!(simd => width(simd))
}

/// The 16-byte vector of `T`.
pub(crate) type Narrow<S, T> = <<T as Lane>::Vector<S> as SimdBase<S>>::Block;

/// The starts of steps of `step` that cover `0..len`, the last overlapping its neighbour. `len` is at least `step`.
#[inline(always)]
pub(crate) fn cover(len: usize, step: usize) -> Cover {
    Cover { at: 0, len, step }
}

/// The iterator that [`cover`] gives.
pub(crate) struct Cover {
    at: usize,
    len: usize,
    step: usize,
}

impl Iterator for Cover {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.at >= self.len {
            return None;
        }
        let start = self.at.min(self.len - self.step);
        self.at += self.step;
        Some(start)
    }
}

/// Uninitialised bytes on the stack, aligned to a cache line.
#[repr(C, align(64))]
pub(crate) struct Scratch<const BYTES: usize>(std::mem::MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Scratch<BYTES> {
    #[inline(always)]
    pub(crate) const fn new() -> Self {
        Self(std::mem::MaybeUninit::uninit())
    }

    #[inline(always)]
    pub(crate) const fn ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}
