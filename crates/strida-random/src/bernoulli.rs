//! Coin flips, at one byte of the stream each.
//!
//! Element `i` is whether a fraction of 61 bits is below its chance. The fraction's top byte is byte `i` of the stream,
//! which decides 255 times in 256. Otherwise the rest is computed: the top of block `2^63 + i`, which no draw reaches.

use std::mem::MaybeUninit;

use strida_element::DType;
use strida_math::Operand;
use strida_simd::{Simd, SimdBase, SimdMask, dispatch};

use crate::Part;
use crate::stream::BATCH_BYTES;
use crate::threefry::encrypt;

/// Undecided elements that are gathered before they are settled together, and the most that a vector can add.
const TIES: usize = 64;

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
    let (mut tops, mut ties) = ([chance(0).top_byte(); BATCH_BYTES], [0; 2 * TIES]);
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
                for ((slot, byte), top) in out.iter_mut().zip(bytes).zip(&tops) {
                    slot.write(byte < top);
                }
                let mut next = 0;
                while next < out.len() {
                    let count = find_ties(simd, bytes, &tops, &mut next, &mut ties);
                    for found in (0..count).step_by(S::u32s::LEN) {
                        let rests = rests(simd, part.key, part.first + at, &ties[found..][..S::u32s::LEN]);
                        for (lane, &tie) in ties[found..count].iter().take(S::u32s::LEN).enumerate() {
                            let (tie, rest) =
                                (tie as usize, u64::from(rests[1][lane]) << 32 | u64::from(rests[0][lane]));
                            if let Some(slot) = out.get_mut(tie) {
                                slot.write(is_below(rest, chance(at + tie).into() * 256.0 - f64::from(tops[tie])));
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Lists the places from `next` on where `bytes` and `tops` are equal, until there are enough, and gives their count.
#[inline(always)]
fn find_ties<S: Simd>(simd: S, bytes: &[u8], tops: &[u8], next: &mut usize, ties: &mut [u32; 2 * TIES]) -> usize {
    let (lanes, mut count) = (S::u8s::LEN, 0);
    for (bytes, tops) in bytes[*next..].chunks_exact(lanes).zip(tops[*next..].chunks_exact(lanes)) {
        let mut equal = S::u8s::from_slice(simd, bytes).simd_eq(S::u8s::from_slice(simd, tops)).to_bitmask();
        // Writing one place whether or not there is any leaves only a branch that is rarely taken.
        loop {
            ties[count % (2 * TIES)] = *next as u32 + equal.trailing_zeros();
            count += usize::from(equal != 0);
            equal &= equal.wrapping_sub(1);
            if equal == 0 {
                break;
            }
        }
        *next += lanes;
        if count >= TIES {
            break;
        }
    }
    count
}

/// The low and high words of the rest of the fractions at `places` in the batch that starts at element `first`.
#[inline(always)]
fn rests<S: Simd>(simd: S, key: [u32; 2], first: usize, places: &[u32]) -> [S::u32s; 2] {
    let number = 1 << 63 | first as u64;
    let mut words = [[S::u32s::splat(simd, (number >> 32) as u32), S::u32s::from_slice(simd, places) + number as u32]];
    encrypt::<S>([S::u32s::splat(simd, key[0]), S::u32s::splat(simd, key[1])], &mut words);
    words[0]
}

/// Whether the top 53 bits of `word`, read as a fraction, are below `limit`.
#[inline(always)]
fn is_below(word: u64, limit: f64) -> bool {
    (word >> 11) as f64 * (f64::EPSILON / 2.0) < limit
}
