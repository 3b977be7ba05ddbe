//! Copies a block from any strides into dense rows, converting it on the way.
//!
//! This is the only code that reads an operand which the micro-kernels cannot, and the only code that writes a result
//! which they cannot. They borrow its conversions for an operand that is used too few times to repay packing.

use std::mem::transmute_copy;
#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute};

use half::{bf16, f16};
use strida_simd::fearless_simd::u32x4;
use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, prefetch};
use strida_threads::pieces;

use super::lanes::{Lane, load_first};
use crate::layout::{Matrix, Panels};

/// Elements that are converted at once.
const GROUP: usize = 8;
/// Columns that are transposed at once.
const QUAD: usize = 4;
/// How many rows ahead to prefetch. More hide a longer wait for memory, and overshoot a block by more.
const ROWS_AHEAD: isize = 4;

/// A type that packing can turn into `To`.
pub(crate) trait Convert<To: Copy + Default>: Copy + Default {
    fn convert(self) -> To;

    #[inline(always)]
    fn convert_group<S: Simd>(group: [Self; GROUP]) -> [To; GROUP] {
        convert_each(group)
    }
}

#[inline(always)]
fn convert_each<From: Convert<To>, To: Copy + Default>(group: [From; GROUP]) -> [To; GROUP] {
    let mut converted = [To::default(); GROUP];
    for lane in 0..GROUP {
        converted[lane] = group[lane].convert();
    }
    converted
}

impl<T: Copy + Default> Convert<T> for T {
    #[inline(always)]
    fn convert(self) -> T {
        self
    }

    #[inline(always)]
    fn convert_group<S: Simd>(group: [T; GROUP]) -> [T; GROUP] {
        group
    }
}

macro_rules! convert {
    ($from:ty => $to:ty, |$value:ident| $scalar:expr $(, avx2: $vector:expr)?) => {
        impl Convert<$to> for $from {
            #[inline(always)]
            fn convert(self) -> $to {
                let $value = self;
                $scalar
            }

            $(#[cfg(target_arch = "x86_64")]
            #[inline(always)]
            #[expect(clippy::missing_transmute_annotations, reason = "the signature has the types")]
            fn convert_group<S: Simd>(group: [$from; GROUP]) -> [$to; GROUP] {
                // SAFETY: every level with vectors of 32 bytes or more has AVX2 and F16C, and any bits are a valid number.
                if S::u8s::LEN >= 32 { unsafe { transmute($vector(transmute(group))) } } else { convert_each(group) }
            })?
        }
    };
}

/// Left to itself, the compiler takes eight bytes apart with shifts.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn widen_bytes(bytes: [i8; GROUP]) -> __m256i {
    // SAFETY: the caller vouches for AVX2, and the load takes eight bytes.
    unsafe { _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes.as_ptr().cast())) }
}

/// Left to itself, the compiler rounds each value apart, with a branch.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn round_to_bf16(values: __m256) -> __m128i {
    // SAFETY: the caller vouches for AVX2.
    unsafe {
        let bits = _mm256_castps_si256(values);
        let high = _mm256_srli_epi32::<16>(bits);
        let half = _mm256_add_epi32(_mm256_and_si256(high, _mm256_set1_epi32(1)), _mm256_set1_epi32(0x7fff));
        let rounded = _mm256_srli_epi32::<16>(_mm256_add_epi32(bits, half));
        let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(values, values));
        let words = _mm256_blendv_epi8(rounded, _mm256_or_si256(high, _mm256_set1_epi32(0x40)), is_nan);
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words))
    }
}

convert!(u8 => u32, |x| x.into(), avx2: widen_bytes);
convert!(u16 => u32, |x| x.into());
convert!(u32 => u8, |x| x as u8);
convert!(u32 => u16, |x| x as u16);
convert!(bf16 => f32, |x| f32::from_bits(u32::from(x.to_bits()) << 16));
convert!(f32 => bf16, |x| bf16::from_f32(x), avx2: round_to_bf16);
convert!(f16 => f32, |x| x.to_f32(), avx2: _mm256_cvtph_ps);
convert!(f32 => f16, |x| f16::from_f32(x), avx2: _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>);

/// Reads a vector, or only its first `count` lanes, and converts it.
///
/// # Safety
///
/// `from` is valid for those lanes.
#[inline(always)]
pub(crate) unsafe fn load_as<S: Simd, From: Convert<T>, T: Lane>(
    simd: S,
    from: *const From,
    count: Option<usize>,
) -> T::Vector<S> {
    /// The lanes of the widest vector that anything is converted to.
    const MOST: usize = 2 * GROUP;
    let lanes = T::Vector::<S>::LEN;
    // SAFETY: only the caller's lanes are read, and a type of `T`'s size is `T`.
    unsafe {
        if const { size_of::<From>() == size_of::<T>() } {
            return if let Some(count) = count {
                load_first(simd, from.cast(), count)
            } else {
                load(simd, from.cast())
            };
        }
        let (mut narrow, mut wide) = ([[From::default(); GROUP]; MOST / GROUP], [[T::default(); GROUP]; MOST / GROUP]);
        narrow.as_mut_ptr().cast::<From>().copy_from_nonoverlapping(from, count.unwrap_or(lanes));
        for group in 0..lanes / GROUP {
            wide[group] = From::convert_group::<S>(narrow[group]);
        }
        for lane in 0..lanes % GROUP {
            wide[0][lane] = narrow[0][lane].convert();
        }
        load(simd, wide.as_ptr().cast())
    }
}

/// Copies `rows` by `columns` elements.
///
/// # Safety
///
/// Both matrices are valid for that size, and nothing else uses `to`.
pub(crate) unsafe fn pack<From: Convert<To>, To: Copy + Default>(
    rows: usize,
    columns: usize,
    from: Matrix,
    to: Panels,
) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe {
        // The dense cases repeat the last call with a stride that the compiler knows.
        let size = size_of::<From>() as isize;
        if from.across == size {
            by_rows::<_, From, To>(simd, rows, columns, Matrix { across: size, ..from }, to);
        } else if from.down == size && rows >= GROUP {
            by_columns::<_, From, To>(simd, rows, columns, Matrix { down: size, ..from }, to);
        } else if from.down.abs() < from.across.abs() && rows >= GROUP {
            by_columns::<_, From, To>(simd, rows, columns, from, to);
        } else {
            by_rows::<_, From, To>(simd, rows, columns, from, to);
        }
    })
}

/// Reads and converts a group whose elements are `step` bytes apart.
#[inline(always)]
unsafe fn read_group<S: Simd, From: Convert<To>, To: Copy + Default>(from: *const From, step: isize) -> [To; GROUP] {
    let mut group = [From::default(); GROUP];
    for lane in 0..GROUP {
        // SAFETY: the caller vouches for the group.
        group[lane] = unsafe { from.byte_offset(lane as isize * step).read_unaligned() };
    }
    From::convert_group::<S>(group)
}

#[inline(always)]
unsafe fn by_rows<S: Simd, From: Convert<To>, To: Copy + Default>(
    _: S,
    rows: usize,
    columns: usize,
    from: Matrix,
    to: Panels,
) {
    // A whole cache line at a time, except for the types whose groups are larger than that.
    let run = (CACHE_LINE / size_of::<To>()).max(GROUP);
    let ahead = ROWS_AHEAD * from.down;
    for row in 0..rows {
        let (mut source, mut panel, mut left) = (from.at::<From>(row, 0), to.first.at::<To>(row, 0), columns);
        while left > 0 {
            let (count, mut done) = (left.min(to.width), 0);
            for length in [run, GROUP] {
                while done + length <= count {
                    prefetch(source.wrapping_byte_offset(ahead));
                    for _ in 0..length / GROUP {
                        // SAFETY: `count` elements remain in this row of the source and of the panel.
                        unsafe {
                            let group = read_group::<S, From, To>(source, from.across);
                            panel.add(done).cast::<[To; GROUP]>().write_unaligned(group);
                        }
                        (source, done) = (source.wrapping_byte_offset(GROUP as isize * from.across), done + GROUP);
                    }
                }
            }
            for column in done..count.min(done + GROUP - 1) {
                // SAFETY: as above.
                unsafe { panel.add(column).write_unaligned(source.read_unaligned().convert()) };
                source = source.wrapping_byte_offset(from.across);
            }
            (panel, left) = (panel.wrapping_byte_offset(to.step), left - count);
        }
    }
}

/// Reads down the columns, which have at least a group of rows, and transposes in registers.
#[inline(always)]
unsafe fn by_columns<S: Simd, From: Convert<To>, To: Copy + Default>(
    simd: S,
    rows: usize,
    columns: usize,
    from: Matrix,
    to: Panels,
) {
    let mut panel = to.first;
    for columns in pieces(0..columns, to.width) {
        for quad in pieces(0..columns.len(), QUAD) {
            let (source, target) =
                (from.from(0, columns.start + quad.start), panel.start.wrapping_add(quad.start * size_of::<To>()));
            let target = Matrix::new(target, [panel.down, size_of::<To>() as isize]);
            // SAFETY: the columns lie within one panel. The last group of rows overlaps the one before, to stay inside.
            unsafe {
                if quad.len() < QUAD {
                    for column in 0..quad.len() {
                        for row in 0..rows {
                            let element = source.at::<From>(row, column).read_unaligned();
                            target.at::<To>(row, column).write_unaligned(element.convert());
                        }
                    }
                    continue;
                }
                for group in 0..rows.div_ceil(GROUP) {
                    let row = (group * GROUP).min(rows - GROUP);
                    let mut block = [[To::default(); GROUP]; QUAD];
                    for column in 0..QUAD {
                        prefetch(source.at::<From>(row, column).wrapping_byte_offset(2 * ROWS_AHEAD * from.across));
                        block[column] = read_group::<S, From, To>(source.at(row, column), from.down);
                    }
                    write_transposed(simd, block, target.from(row, 0));
                }
            }
        }
        panel = panel.shifted(to.step);
    }
}

#[inline(always)]
unsafe fn write_transposed<S: Simd, T: Copy>(simd: S, block: [[T; GROUP]; QUAD], to: Matrix) {
    // SAFETY: the caller vouches for a group of rows of four elements. Words are only made of elements of their size.
    unsafe {
        if const { size_of::<T>() == 4 } {
            let words: [[[u32; QUAD]; 2]; QUAD] = transmute_copy(&block);
            for half in 0..2 {
                let (ac_low, ac_high) = u32x4::load_array(simd, words[0][half]).interleave(words[2][half]);
                let (bd_low, bd_high) = u32x4::load_array(simd, words[1][half]).interleave(words[3][half]);
                let ((r0, r1), (r2, r3)) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
                for (row, vector) in [r0, r1, r2, r3].iter().enumerate() {
                    to.at::<[u32; QUAD]>(QUAD * half + row, 0).write_unaligned(vector.to_array());
                }
            }
        } else {
            let [a, b, c, d] = block;
            for row in 0..GROUP {
                to.at::<[T; QUAD]>(row, 0).write_unaligned([a[row], b[row], c[row], d[row]]);
            }
        }
    }
}
