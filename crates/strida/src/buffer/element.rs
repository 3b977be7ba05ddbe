//! One element at a time, for interpreters, whose loops would otherwise pay for a whole operation at every step.
//!
//! These are shortcuts. Each declines unless the values are computed, on the host and outside any trace, and never fails:
//! the general way then gives the result or the error.

#![expect(unsafe_code, reason = "an element is read or written in place, under its cell's lock")]

use std::cell::RefCell;
use std::sync::Arc;

use strida_core::{Constant, Layout, Scalar, Storage, profile, trace};

use super::Buffer;
use super::cell::{Cell, Locked};
use crate::Selector;
use crate::index::few::{self, Places};
use crate::tensor::Data;

/// The most cells that a thread keeps. A loop over elements has only a few alive at once.
const MAX_SPARES: usize = 8;

thread_local! {
    /// Cells of one element that nothing else holds.
    static SPARES: RefCell<Vec<Arc<Cell>>> = const { RefCell::new(Vec::new()) };
}

impl Buffer {
    /// The element at `index`, which has a place for each axis, if it can be read at once.
    #[inline]
    pub fn peek(&self, index: &[isize]) -> Option<Scalar> {
        let (mut cell, start) = self.locate(index)?;
        let bytes = cell.data().stored()?.as_bytes()?;
        Some(Constant::from_bytes(self.dtype, &bytes[start..]).value())
    }

    /// A new buffer with no axes that holds the element at `index`, if it can be read at once.
    #[inline(always)]
    pub fn pluck(&self, index: &[isize]) -> Option<Buffer> {
        self.plucked(index).map(|cell| Buffer { dtype: self.dtype, layout: Layout::SCALAR, cell })
    }

    fn plucked(&self, index: &[isize]) -> Option<Arc<Cell>> {
        let ((mut cell, start), size) = (self.locate(index)?, self.dtype.size());
        let source = cell.data().stored()?;
        let (context, bytes) = (source.context(), &source.as_bytes()?[start..start + size]);
        let fill = |storage: &mut Storage| {
            let suits = storage.size() == size && storage.context() == context;
            // SAFETY: the storage is on the host, has that many bytes, and has no other handle.
            suits.then(|| unsafe { storage.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), size) })
        };
        if let Ok(Some(mut spare)) = SPARES.try_with(|spares| spares.borrow_mut().pop())
            && Cell::sole_storage(&mut spare).and_then(fill).is_some()
        {
            return Some(spare);
        }
        // SAFETY: the storage is filled before it is shown.
        let mut storage = unsafe { context.allocate(context, size) }.ok()?;
        fill(&mut storage).map(|()| Cell::new(Data::Stored(storage)))
    }

    /// Writes `value` over the element at `index`, if that can be done at once, and says whether it was.
    #[inline]
    pub fn poke(&self, index: &[isize], value: Scalar) -> bool {
        self.poke_from(index, [0], value).is_some()
    }

    /// Like [`poke`](Self::poke), for the few elements of a vector that `selectors` pick.
    pub(super) fn poke_few(&self, selectors: &[Selector], value: Scalar) -> Option<()> {
        let mut places = Places::new();
        few::find(self.shape(), selectors, &mut places)?;
        let step = self.layout.strides()[0] * self.dtype.size() as isize;
        self.poke_from(&[0], places.iter().map(|&place| place as isize * step), value)
    }

    /// Writes `value` at each of the `distances`, in bytes, from the element at `index`.
    #[inline(always)]
    fn poke_from(&self, index: &[isize], distances: impl IntoIterator<Item = isize>, value: Scalar) -> Option<()> {
        let value = Constant::new("assign", value, self.dtype).ok().filter(|_| !self.layout.may_overlap())?;
        let ((mut cell, first), bytes) = (self.locate(index)?, value.bytes());
        cell.writing_in_place(|writer| {
            for start in distances.into_iter().map(|distance| first.wrapping_add_signed(distance)) {
                assert!(start + bytes.len() <= writer.storage.size(), "a layout lies within its storage");
                // SAFETY: the storage is on the host and may be written.
                unsafe { writer.storage.as_ptr().add(start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
            }
        })
    }

    /// Drops the buffer. If it is the only holder of one element, this thread keeps that for [`pluck`](Self::pluck), and
    /// with it the context.
    #[inline(always)]
    pub fn recycle(self) {
        if self.layout.rank() == 0 {
            keep(self.cell, self.dtype.size());
        }
    }

    /// The locked cell, and the byte in its storage at which the element at `index` starts.
    #[inline(always)]
    fn locate(&self, index: &[isize]) -> Option<(Locked<'_>, usize)> {
        if index.len() != self.layout.rank() || trace::active().is_some() || profile::is_recording() {
            return None;
        }
        let mut position = self.layout.offset();
        for ((&place, &len), &stride) in index.iter().zip(self.layout.shape()).zip(self.layout.strides()) {
            position = position.wrapping_add_signed(few::within(place as i64, len)? as isize * stride);
        }
        let mut cell = self.cell.lock("index").ok()?;
        cell.data().settle();
        cell.data().is_ready().then_some((cell, position * self.dtype.size()))
    }
}

fn keep(mut cell: Arc<Cell>, size: usize) {
    if Cell::sole_storage(&mut cell).is_some_and(|storage| storage.size() == size && !storage.as_ptr().is_null()) {
        // A thread that is ending keeps nothing.
        _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < MAX_SPARES {
                spares.push(cell);
            }
        });
    }
}
