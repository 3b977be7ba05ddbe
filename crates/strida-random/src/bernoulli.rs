//! Coin flips, at one byte of the stream each.
//!
//! An element is whether a fraction is below its chance. The fraction's top byte decides that 255 times in 256.

use std::mem::MaybeUninit;

use strida_element::DType;
use strida_math::Operand;
use strida_simd::{Simd, dispatch};

use crate::Part;
use crate::stream::BATCH_BYTES;
use crate::ties::Ties;

/// Bools that are true with their `chances`, which are `f32` or `f64` as `dtype` says. NaN counts as zero.
///
/// # Safety
///
/// See [`Part`]. `chances` is valid for as many elements, or for one if it repeats.
pub unsafe fn bernoulli(part: Part, chances: Operand, dtype: DType) {
    // SAFETY: the contracts are the same.
    unsafe {
        if dtype == DType::F32 {
            dispatch!(simd => flips::<_, f32>(simd, part, chances));
        } else {
            dispatch!(simd => flips::<_, f64>(simd, part, chances));
        }
    }
}

/// `f32` or `f64`.
trait Chance: Copy + Into<f64> {
    /// The byte below which a flip is true, and above which it is false.
    fn top_byte(self) -> u8;
}

macro_rules! chances {
    ($($F:ty),*) => {$(
        impl Chance for $F {
            /// It is `(self * 256.0) as u8`, in a form that vectorises.
            #[inline(always)]
            fn top_byte(self) -> u8 {
                let raised = if self > 0.0 { self * 256.0 } else { 0.0 };
                // SAFETY: the value is from 0 to 255.
                unsafe { if raised < 255.0 { raised } else { 255.0 }.to_int_unchecked::<i32>() as u8 }
            }
        }
    )*};
}
chances!(f32, f64);

#[inline(always)]
unsafe fn flips<S: Simd, F: Chance>(simd: S, part: Part, Operand { ptr, repeats }: Operand) {
    // SAFETY: every index is that of an element of the part.
    let chance = |index: usize| unsafe { ptr.cast::<F>().add(if repeats { 0 } else { index }).read() };
    let (mut tops, mut ties) = ([chance(0).top_byte(); BATCH_BYTES], Ties::new());
    // SAFETY: the contracts are the same.
    unsafe {
        part.in_batches(
            #[inline(always)]
            |at, bytes: &[u8], out: &mut [MaybeUninit<bool>]| {
                if !repeats {
                    for (index, top) in tops[..out.len()].iter_mut().enumerate() {
                        *top = ptr.cast::<F>().add(at + index).read().top_byte();
                    }
                }
                for (((slot, flag), byte), top) in out.iter_mut().zip(&mut ties.flags).zip(bytes).zip(&tops) {
                    slot.write(byte < top);
                    *flag = Ties::flag(byte == top);
                }
                ties.settle(simd, part.key, part.first + at, out.len(), |place, rest| {
                    let left = chance(at + place).into() * 256.0 - f64::from(tops[place]);
                    out[place].write((rest >> 11) as f64 * (f64::EPSILON / 2.0) < left);
                });
            },
        );
    }
}
