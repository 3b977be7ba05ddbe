//! The way between an operand and a row kernel, which wants dense vectors of `f32` or `f64`.
//!
//! A tile is copied if its elements lie otherwise, and cast if they are half precision. Each step has its own buffer.

use std::ops::Range;

use strida_core::DType;
use strida_core::op::ElementOp;
use strida_kernels::{Kernel, Operand, element};

use crate::copy::{Edge, copy_box};
use crate::task::Scratch;

pub(super) struct Stage {
    size: usize,
    /// Where in a seat the tile lies with the operand's dtype, if it is copied.
    copy: Option<Range<usize>>,
    /// The cast, if there is one, and where in a seat the tile lies with the kernel's dtype.
    cast: Option<(Kernel, usize)>,
}

impl Stage {
    /// The way from an operand of `dtype`, for tiles of up to `capacity` elements.
    pub(super) fn input(dtype: DType, copies: bool, capacity: usize, scratch: &mut Scratch) -> Stage {
        Stage::new(dtype, [dtype, dtype.compute()], copies, capacity, scratch)
    }

    /// The way to such an operand.
    pub(super) fn output(dtype: DType, copies: bool, capacity: usize, scratch: &mut Scratch) -> Stage {
        Stage::new(dtype, [dtype.compute(), dtype], copies, capacity, scratch)
    }

    fn new(dtype: DType, [from, to]: [DType; 2], copies: bool, capacity: usize, scratch: &mut Scratch) -> Stage {
        let copy = copies.then(|| scratch.reserve(capacity * dtype.size())..scratch.bytes);
        let cast = (from != to).then(|| {
            let kernel = element(ElementOp::Cast(to), from).expect("floats cast to each other");
            (kernel, scratch.reserve(capacity * dtype.compute().size()))
        });
        Stage { size: dtype.size(), copy, cast }
    }

    /// Whether the kernel meets the operand where it lies.
    pub(super) fn is_direct(&self) -> bool {
        self.copy.is_none() && self.cast.is_none()
    }

    /// Gives values to the padding of the tiles that will be loaded.
    ///
    /// # Safety
    ///
    /// `seat` has the parts that were reserved, and is this thread's.
    pub(super) unsafe fn clear(&self, seat: *mut u8) {
        if let Some(buffer) = &self.copy {
            // SAFETY: the caller vouches for the seat.
            unsafe { seat.add(buffer.start).write_bytes(0, buffer.len()) };
        }
    }

    /// Makes the tile at `start` ready for a kernel, and gives its address. It has `len` elements with its padding, and
    /// `edges` gives the strides from it to a copy.
    ///
    /// # Safety
    ///
    /// As for [`clear`](Self::clear). The tile is valid and within the capacity, and dense if it is only cast.
    #[inline]
    pub(super) unsafe fn load(
        &self,
        start: *mut u8,
        len: usize,
        edges: impl FnOnce() -> [Edge; 3],
        seat: *mut u8,
    ) -> *mut u8 {
        let (narrow, wide) = (self.narrow(start, seat), self.place(start, seat));
        // SAFETY: the caller vouches for the tile and the buffers.
        unsafe {
            if self.copy.is_some() {
                copy_box(self.size, start, narrow, edges().into_iter());
            }
            if let Some((widen, _)) = self.cast {
                widen(wide, &Operand { ptr: narrow, repeats: false }, len);
            }
        }
        wide
    }

    /// Brings what a kernel wrote at its [`place`](Self::place) to the tile at `start`.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load), and nothing else uses the tile.
    #[inline]
    pub(super) unsafe fn store(&self, start: *mut u8, len: usize, edges: impl FnOnce() -> [Edge; 3], seat: *mut u8) {
        let (narrow, wide) = (self.narrow(start, seat), self.place(start, seat));
        // SAFETY: the caller vouches for the tile and the buffers.
        unsafe {
            if let Some((round, _)) = self.cast {
                round(narrow, &Operand { ptr: wide, repeats: false }, len);
            }
            if self.copy.is_some() {
                let back = edges().into_iter().map(|Edge { len, from, to }| Edge { len, from: to, to: from });
                copy_box(self.size, narrow, start, back);
            }
        }
    }

    /// Where a kernel meets the tile at `start`.
    #[inline]
    pub(super) fn place(&self, start: *mut u8, seat: *mut u8) -> *mut u8 {
        self.cast.map_or(self.narrow(start, seat), |(_, buffer)| seat.wrapping_add(buffer))
    }

    /// Where that tile is dense, with the operand's dtype.
    #[inline]
    fn narrow(&self, start: *mut u8, seat: *mut u8) -> *mut u8 {
        self.copy.as_ref().map_or(start, |buffer| seat.wrapping_add(buffer.start))
    }
}
