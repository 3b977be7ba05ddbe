//! The typed leaves, and the table through which untyped code calls them.

#![expect(clippy::needless_range_loop, reason = "indices name registers, and compile much faster than iterators")]

mod dots;
mod gate;
mod indexed;
mod lanes;
mod leg;
mod outer;
mod pack;
mod softmax;
mod tiny;

use std::ops::Neg;

use half::{bf16, f16};
use strida_element::DType;
use strida_simd::{Simd, SimdBase, dispatch};
use strida_threads::pieces;

pub(crate) use self::dots::{DOT_ROWS, Dots, lane_at};
pub(crate) use self::gate::{GateKernels, PLACES, Sweep};
pub(crate) use self::leg::{End, Leg};
pub(crate) use self::outer::Strip;
pub(crate) use self::softmax::{Running, Scores, Softmax};
pub(crate) use self::tiny::{Stack, TINY};
use self::tiny::{StackKernels, stack_kernels};
use self::{
    dots::dots,
    indexed::indexed,
    lanes::Lane,
    leg::leg,
    outer::strip,
    pack::{Convert, pack},
};
use crate::block::Block;
use crate::layout::{Matrix, Panels};

/// Copies rows by columns elements; see [`pack`].
pub(crate) type Pack = unsafe fn(usize, usize, Matrix, Panels);

/// Everything that depends on a dtype.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernels {
    /// Bytes in an element of the type that sums are kept in.
    pub(crate) size: usize,
    /// The outer-product kernel for each number of rows, from 1.
    strips: &'static [unsafe fn(&Strip)],
    /// The same, for steps along k that a table gives.
    pub(crate) indexed: &'static [unsafe fn(&Block<'_>)],
    /// The same, for a panel that was packed beforehand. Only real floats have it.
    pub(crate) legs: &'static [unsafe fn(&Leg)],
    /// The dot-product kernel for each number of columns, from 1.
    dots: &'static [unsafe fn(&Dots)],
    /// For a dtype that is converted, the same three for a large operand that is not converted first.
    narrow_strips: &'static [unsafe fn(&Strip)],
    pub(crate) narrow_legs: &'static [unsafe fn(&Leg)],
    narrow_dots: &'static [unsafe fn(&Dots)],
    pub(crate) stacks: Option<&'static StackKernels>,
    pub(crate) gate: Option<GateKernels>,
    /// From the dtype to the type of sums.
    pub(crate) pack: Pack,
    /// From the type of sums to the dtype.
    pub(crate) unpack: Pack,
    /// From the type of sums to itself.
    pub(crate) copy: Pack,
    /// From the dtype to itself.
    pub(crate) rearrange: Pack,
    /// Adds some bytes of sums to others.
    pub(crate) add: unsafe fn(to: *mut u8, from: *const u8, bytes: usize),
}

/// `Bits` is any type of the same size, so that such types share their copying code.
const fn float<T: Lane + Neg<Output = T>, Bits: Copy + Default>() -> Kernels {
    Kernels {
        size: size_of::<T>(),
        strips: &[
            strip::<T, T, 1, 1>,
            strip::<T, T, 1, 2>,
            strip::<T, T, 1, 3>,
            strip::<T, T, 1, 4>,
            strip::<T, T, 1, 5>,
            strip::<T, T, 1, 6>,
        ],
        indexed: &[
            indexed::<T, 1, 1>,
            indexed::<T, 1, 2>,
            indexed::<T, 1, 3>,
            indexed::<T, 1, 4>,
            indexed::<T, 1, 5>,
            indexed::<T, 1, 6>,
        ],
        legs: &[leg::<T, T, 1>, leg::<T, T, 2>, leg::<T, T, 3>, leg::<T, T, 4>, leg::<T, T, 5>, leg::<T, T, 6>],
        narrow_strips: &[],
        narrow_legs: &[],
        narrow_dots: &[],
        stacks: Some(const { &stack_kernels::<T>() }),
        gate: Some(GateKernels::of::<T, 1>()),
        dots: &[dots::<T, T, 1, 1>, dots::<T, T, 1, 2>, dots::<T, T, 1, 3>],
        pack: pack::<Bits, Bits>,
        unpack: pack::<Bits, Bits>,
        copy: pack::<Bits, Bits>,
        rearrange: pack::<Bits, Bits>,
        add: add::<T>,
    }
}

const fn complex<T: Lane + Neg<Output = T>, Bits: Copy + Default>() -> Kernels {
    Kernels {
        size: 2 * size_of::<T>(),
        strips: &[strip::<T, T, 2, 2>, strip::<T, T, 2, 4>, strip::<T, T, 2, 6>],
        indexed: &[indexed::<T, 2, 2>, indexed::<T, 2, 4>, indexed::<T, 2, 6>],
        legs: &[],
        dots: &[dots::<T, T, 2, 2>],
        stacks: None,
        gate: Some(GateKernels::of::<T, 2>()),
        ..float::<T, Bits>()
    }
}

/// Integer products need registers for intermediate values, so their tiles are smaller.
const fn integer<T: Lane>() -> Kernels {
    Kernels {
        size: size_of::<T>(),
        strips: &[strip::<T, T, 1, 1>, strip::<T, T, 1, 2>, strip::<T, T, 1, 3>, strip::<T, T, 1, 4>],
        indexed: &[indexed::<T, 1, 1>, indexed::<T, 1, 2>, indexed::<T, 1, 3>, indexed::<T, 1, 4>],
        dots: &[dots::<T, T, 1, 1>],
        legs: &[],
        narrow_strips: &[],
        narrow_legs: &[],
        narrow_dots: &[],
        stacks: Some(const { &stack_kernels::<T>() }),
        gate: None,
        pack: pack::<T, T>,
        unpack: pack::<T, T>,
        copy: pack::<T, T>,
        rearrange: pack::<T, T>,
        add: add::<T>,
    }
}

/// `wide`'s arithmetic, for the dtype `N` that is converted to its `T`. `Bits` is as for [`float`].
const fn widened<N: Convert<T>, T: Lane + Convert<N>, Bits: Copy + Default>(wide: Kernels) -> Kernels {
    Kernels {
        narrow_strips: &[strip::<N, T, 1, 1>, strip::<N, T, 1, 2>],
        narrow_dots: &[dots::<N, T, 1, 1>],
        pack: pack::<N, T>,
        unpack: pack::<T, N>,
        rearrange: pack::<Bits, Bits>,
        stacks: None,
        gate: None,
        ..wide
    }
}

/// A half float, which has legs for up to four rows. With more, converting a leg once costs less.
const fn half<N: Convert<f32>>() -> Kernels
where
    f32: Convert<N>,
{
    Kernels {
        narrow_legs: &[leg::<N, f32, 1>, leg::<N, f32, 2>, leg::<N, f32, 3>, leg::<N, f32, 4>],
        ..widened::<N, f32, u16>(float::<f32, u32>())
    }
}

impl Kernels {
    pub(crate) fn of(dtype: DType) -> &'static Kernels {
        use DType::*;
        match dtype {
            Bool => panic!("a matrix product needs a numeric dtype"),
            I8 | U8 => const { &widened::<u8, u32, u8>(integer::<u32>()) },
            I16 | U16 => const { &widened::<u16, u32, u16>(integer::<u32>()) },
            I32 | U32 => const { &integer::<u32>() },
            I64 | U64 => const { &integer::<u64>() },
            F16 => const { &half::<f16>() },
            BF16 => const { &half::<bf16>() },
            F32 => const { &float::<f32, u32>() },
            F64 => const { &float::<f64, u64>() },
            C64 => const { &complex::<f32, u64>() },
            C128 => const { &complex::<f64, [u64; 2]>() },
        }
    }

    /// The kernels for a plan that reads its large operand as it is stored.
    pub(crate) fn narrow(&self) -> Kernels {
        Kernels { strips: self.narrow_strips, dots: self.narrow_dots, ..*self }
    }

    /// Elements in a vector, and columns in a panel.
    #[inline]
    pub(crate) fn widths(&self) -> (usize, usize) {
        #[inline(always)]
        fn vectors<S: Simd>(_: S) -> (usize, usize) {
            (S::u8s::LEN, outer::panel_vectors::<S>())
        }
        let (bytes, per_panel) = dispatch!(simd => vectors(simd));
        let lanes = bytes >> self.size.trailing_zeros();
        (lanes, lanes * per_panel)
    }

    /// The most rows in a strip.
    pub(crate) fn strip_rows(&self) -> usize {
        self.strips.len()
    }

    /// Computes `rows` rows, of which `strip` describes the first. Each strip prefetches `ahead_step` bytes further on
    /// for each row before it.
    ///
    /// # Safety
    ///
    /// The matrices are valid for the sizes, and nothing else uses that part of `c`.
    #[inline]
    pub(crate) unsafe fn outer(&self, mut rows: usize, mut strip: Strip, ahead_step: isize) {
        let most = self.strip_rows();
        while rows > 0 {
            // A short strip has too few sums to hide their latency, so the last two share their rows evenly.
            let count = if rows > most && rows < 2 * most { rows.div_ceil(2) } else { rows.min(most) };
            // SAFETY: these rows are among the caller's.
            unsafe { self.strips[count - 1](&strip) };
            (strip.a, strip.c) = (strip.a.from(count, 0), strip.c.from(count, 0));
            strip.ahead = strip.ahead.shifted(count as isize * ahead_step);
            rows -= count;
        }
    }

    /// The same, but the panels of each strip share the prefetching of the next strip of `a`, by rows.
    ///
    /// # Safety
    ///
    /// As for [`Kernels::outer`].
    #[inline]
    pub(crate) unsafe fn outer_reading_ahead(&self, rows: usize, strip: Strip) {
        let Strip { a, b, columns, .. } = strip;
        let rows_each = self.strip_rows().div_ceil(columns.div_ceil(b.width)) as isize;
        let ahead = Matrix::new(a.at(self.strip_rows(), 0), [rows_each * a.down, rows_each * a.across]);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.outer(rows, Strip { ahead, ..strip }, a.down) }
    }

    /// Computes `columns` columns, of which `dots` describes the first.
    ///
    /// # Safety
    ///
    /// The matrices are valid for the sizes, and nothing else uses that part of `c`.
    #[inline]
    pub(crate) unsafe fn dots(&self, columns: usize, dots: Dots) {
        // When columns take several passes, each tile of rows has them all while it is in the cache.
        let at_once = if columns <= self.dots.len() { dots.rows } else { DOT_ROWS };
        for rows in pieces(0..dots.rows, at_once) {
            for columns in pieces(0..columns, if columns == 4 { 2.min(self.dots.len()) } else { self.dots.len() }) {
                let (a, b) = (dots.a.from(rows.start, 0), dots.b.from(0, columns.start));
                let part = Dots { rows: rows.len(), a, b, c: dots.c.from(rows.start, columns.start), ..dots };
                // SAFETY: this part is within the caller's.
                unsafe { self.dots[columns.len() - 1](&part) };
            }
        }
    }
}

unsafe fn add<T: Lane>(to: *mut u8, from: *const u8, bytes: usize) {
    let len = bytes / size_of::<T>();
    // SAFETY: the caller vouches for two distinct ranges of sums.
    let (to, from) = unsafe {
        (std::slice::from_raw_parts_mut(to.cast::<T>(), len), std::slice::from_raw_parts(from.cast::<T>(), len))
    };
    to.iter_mut().zip(from).for_each(|(to, from)| *to = to.plus(*from));
}
