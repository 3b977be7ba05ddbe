//! A tensor's type, layout and elements.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use strida::{Buffer, DType, Order, Result, Scalar, Tensor};

use crate::boundary::{Char, Shared, intern};

section! {
    "Reading": "Work on large tensors is put off, so that it can be fused. Reading elements does it, and so can fail.",

    queries {
        /// The type of the elements.
        fn tensor_dtype(x: &Tensor) -> DType { x.dtype() }

        /// The number of axes.
        fn tensor_rank(x: &Tensor) -> usize { x.rank() }

        /// The length of each axis. The array lives as long as `x`.
        fn tensor_shape(x: &Tensor) -> &'static [usize] { x.shape() }

        /// The distance between neighbours along each axis. The array lives as long as `x`.
        fn tensor_strides(x: &Tensor) -> &'static [isize] { x.layout().strides() }

        /// How many elements into its storage the element at index zero lies.
        fn tensor_offset(x: &Tensor) -> usize { x.layout().offset() }

        /// The number of elements.
        fn tensor_length(x: &Tensor) -> usize { x.len() }

        /// The bytes in all the elements.
        fn tensor_byte_size(x: &Tensor) -> usize { x.len() * x.dtype().size() }

        /// The name of the device that holds `x`. The string is static.
        fn tensor_device(x: &Tensor) -> &'static CStr { intern(x.context().device()) }

        /// Whether the elements are adjacent, in row-major order.
        fn tensor_is_contiguous(x: &Tensor) -> bool { x.layout().is_contiguous() }

        /// Whether the memory is someone else's, such as the caller's or a mapped file's. A write then copies it.
        fn tensor_is_borrowed(x: &Tensor) -> bool { x.is_borrowed() }

        /// Whether this is the only reference to the only tensor over its memory, so that a write happens in place.
        fn tensor_can_mut(x: Shared<Tensor>) -> bool { Arc::strong_count(&x.0) == 1 && x.0.can_mut() }

        /// Frees a string that `strida_to_string` gave.
        fn string_free(string: *mut Char) -> () {
            if !string.is_null() {
                // SAFETY: it was a `CString`, and the caller gives it up.
                drop(unsafe { CString::from_raw(string.cast()) });
            }
        }
    }

    functions {
        /// The address of the element at index zero, from which the strides lead to the others; or NULL if there is
        /// none. The memory is for reading, and lives as long as `x`. A tensor that is not on the host is an error.
        fn tensor_data(x: &Tensor) -> (data: *const c_void) { address(x) }

        /// Copies the elements in `order`, from any device. `size` is exactly their bytes, and `data` is not their own
        /// memory.
        fn to_bytes(x: &Tensor, order: Order, data + size: &mut [u8]) {
            copy_out(if order == Order::RowMajor { x.clone() } else { x.transpose() }, data)
        }

        /// The only element, exactly.
        fn to_scalar(x: &Tensor) -> (out: Scalar) { x.to_scalar() }

        /// The elements as text, abridged if they are many. Free it with `strida_string_free`.
        fn to_string(x: &Tensor) -> (out: String) { Ok(x.wait()?.to_string()) }

        /// Does now the work that has been put off for `tensors`, in one pass where it can. No result depends on this.
        fn eval(tensors + count: &[&Tensor]) { strida::eval(tensors) }
    }
}

/// Where the element of `x` at index zero is on the host, for as long as `x` lives.
pub(super) fn address(x: &Tensor) -> Result<*const c_void> {
    if x.is_empty() {
        return Ok(ptr::null());
    }
    Ok(x.eval()?.as_strided([], [], 0)?.as_bytes()?.as_ptr().cast())
}

/// Fills `bytes` with the elements of `x`, in row-major order.
pub(super) fn copy_out(x: Tensor, bytes: &mut [u8]) -> Result<()> {
    Buffer::adopt(x).copy_to_bytes(bytes).map_err(|error| error.during("to_bytes"))
}
