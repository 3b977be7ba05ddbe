//! Tensors and buffers over the caller's memory.

use std::ffi::c_void;

use strida::{Access, Buffer, Context, DType, Layout, Result, Tensor};
use strida_core::error;

use super::buffer::Lockable;
use super::context::{UserData, within};
use crate::boundary::Param;

section! {
    "Borrowing": "`data` is the address of the element at index zero. `strides` has `rank` entries, of any sign, or is
        NULL for row-major order. The memory stays valid until `release` is called, which may be long after the handle
        is released: views share it, and so does work that has been put off.",

    enums {
        /// Who may write borrowed memory.
        Access as access with access {
            /// The caller may, between calls. Each operation sees the values at the time of its call. Views go on
            /// showing the memory, as do `strida_contiguous` and a change of context or device that copies nothing.
            READ_ONLY => Access::ReadOnly,
            /// Nobody does, which lets Strida put work on it off, and so fuse more.
            FROZEN => Access::Frozen,
            /// Strida may, and the caller no longer uses it.
            OWNED => Access::Owned,
        }
    }

    functions {
        /// A tensor over the caller's memory. The elements are copied at once if they are not aligned for `dtype`, or
        /// if `context` is a GPU's.
        fn borrow(
            context: Option<&Context>, data: *const c_void, dtype: DType, shape + rank: &[usize],
            strides: *const i64, access: Access, user_data + release: UserData,
        ) -> (out: Tensor) {
            // SAFETY: the header asks this of the caller.
            as_tensor(context, || unsafe { over(data, dtype, shape, strides, access, user_data) })
        }

        /// A buffer whose writes reach the caller's memory, which is aligned for `dtype`. The caller may read and write
        /// it between calls, so it needs no lock, and cannot have one.
        fn buffer_borrow(
            context: Option<&Context>, data: *mut c_void, dtype: DType, shape + rank: &[usize], strides: *const i64,
            user_data + release: UserData,
        ) -> (out: Lockable) {
            // SAFETY: as above.
            as_buffer(context, || unsafe { over(data, dtype, shape, strides, Access::Shared, user_data) })
        }
    }
}

/// # Safety
///
/// `strides` is null or as long as `shape`, and the conditions of [`Tensor::from_foreign`] hold.
unsafe fn over(
    data: *const c_void,
    dtype: DType,
    shape: &[usize],
    strides: *const i64,
    access: Access,
    user_data: UserData,
) -> Result<Tensor> {
    const NAME: &str = "borrow";
    let row_major;
    let strides = if strides.is_null() {
        row_major = Layout::contiguous(NAME, shape)?;
        row_major.strides()
    } else {
        // SAFETY: the caller's condition.
        unsafe { Param::from_c(strides, shape.len() as i64, "strides") }?
    };
    // SAFETY: as above.
    let tensor = unsafe { Tensor::from_foreign(data.cast(), dtype, shape, strides, access, user_data) };
    tensor.map_err(|error| error.during(NAME))
}

/// `result`, or a copy if it shows borrowed memory, to which the caller's later writes would otherwise reach it.
#[inline]
pub(super) fn detached(result: Tensor) -> Result<Tensor> {
    if result.is_borrowed() { result.copy() } else { Ok(result) }
}

/// What `import` gives, which is on the host, in `context`.
pub(super) fn as_tensor(context: Option<&Context>, import: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    within(context, || import()?.to_context(&Context::current()))
}

/// A buffer over what `import` gives, unless that takes a copy, so that writes would be lost.
pub(super) fn as_buffer(context: Option<&Context>, import: impl FnOnce() -> Result<Tensor>) -> Result<Lockable> {
    let tensor = within(context, import)?;
    if context.is_some_and(|context| !context.is_host()) || !(tensor.is_borrowed() || tensor.is_empty()) {
        return Err(error!(Value, "", "writes cannot reach the memory: expected aligned elements and a CPU context"));
    }
    Ok(Buffer::adopt(tensor).into())
}
