//! Tensors over memory that another library owns.

#![expect(unsafe_code, reason = "only the caller can vouch for a raw pointer")]

use std::any::Any;

use strida_core::{Access, DType, Layout, Result, Storage};
use strida_threads::fork::Foreign;

use crate::{Context, Tensor};

impl Tensor {
    /// Views foreign memory, whose element at index zero is at `first`. Dropping `release` hands the memory back, which
    /// happens, on any thread, when no tensor needs it any longer.
    ///
    /// `strides` are in elements. A write to the tensor goes to a copy, unless `access` is [`Access::Owned`];
    /// [`Buffer::adopt`](crate::Buffer::adopt) gives writes that reach [`Access::Shared`] memory. Elements that are not
    /// aligned for `dtype` are copied at once. The tensor is on the CPU, even if the current context is not.
    ///
    /// # Safety
    ///
    /// The bytes from the lowest element to the highest, those between elements too, are initialised, stay valid until
    /// `release` is dropped, and are used only as `access` says. Their owner, or a buffer that adopts them, writes them
    /// only while no operation runs on them and no slice of them is borrowed. An operation sees the values at the time
    /// of its call.
    ///
    /// ```
    /// use strida::{Access, prelude::*};
    ///
    /// let values = vec![1.0f32, 2.0, 3.0];
    /// let last = values.as_ptr().wrapping_add(2).cast();
    /// // SAFETY: the vector is the release handle, and nothing else can reach it.
    /// let reversed = unsafe { Tensor::from_foreign(last, DType::F32, &[3], &[-1], Access::Frozen, values) }?;
    /// assert_eq!(reversed.to_vec::<f32>()?, [3.0, 2.0, 1.0]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub unsafe fn from_foreign(
        first: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        access: Access,
        release: impl Any + Send + Sync,
    ) -> Result<Tensor> {
        const NAME: &str = "from_foreign";
        let layout = Layout::spanning(NAME, shape, strides)?;
        if layout.is_empty() {
            return Tensor::zeroed(NAME, &Context::host(), shape, dtype);
        }
        if first.is_null() {
            return Err(strida_core::error!(Value, NAME, "the pointer is null"));
        }
        let (before, size) = (layout.offset() * dtype.size(), layout.end() * dtype.size());
        let lowest = first.wrapping_sub(before);
        if first.addr() <= before || lowest.addr().checked_add(size).is_none() {
            return Err(strida_core::error!(Value, NAME, "the strides {strides:?} leave the address space"));
        }
        // SAFETY: these are the bytes that the caller vouches for.
        let storage = unsafe { Storage::from_raw(&Context::host(), lowest, size, access, Foreign::new(release)) }?;
        Tensor::aligned(NAME, dtype, layout, storage)
    }
}
