//! Shared mutable memory.

use std::ffi::c_void;
use std::ops::Deref;

use strida::{BinaryOp, Buffer, Context, DType, Export, Lease, Tensor};
use strida_core::error;
use strida_threads::sync::Mutex;

use super::context::or_default;
use super::index::Selectors;
use crate::boundary::invalid;

section! {
    "Buffers": "A write to a buffer is seen through all its views. To compute with one, read it, which copies nothing.",

    queries {
        /// The type of the elements.
        fn buffer_dtype(buffer: &Lockable) -> DType { buffer.dtype() }

        /// The number of axes.
        fn buffer_rank(buffer: &Lockable) -> usize { buffer.layout().rank() }

        /// The length of each axis. The array lives as long as `buffer`.
        fn buffer_shape(buffer: &Lockable) -> &'static [usize] { buffer.shape() }

        /// The distance between neighbours along each axis. The array lives as long as `buffer`.
        fn buffer_strides(buffer: &Lockable) -> &'static [isize] { buffer.layout().strides() }

        /// The position in `strida_buffer_base` of the element at index zero.
        fn buffer_offset(buffer: &Lockable) -> usize { buffer.layout().offset() }

        /// The bytes in all the elements.
        fn buffer_byte_size(buffer: &Lockable) -> usize { buffer.byte_len() }

        /// The address of the pinned buffer's element at index zero.
        fn pin_data(pin: &Export) -> *mut c_void { pin.as_ptr().cast() }

        /// Whether the memory may be written. It may not if it was borrowed for reading.
        fn pin_is_writable(pin: &Export) -> bool { pin.is_writable() }
    }

    functions {
        /// A buffer that starts with the values of `x`, which its writes do not reach.
        fn buffer_new(x: Tensor) -> (out: Lockable) { Buffer::new(x).map(Lockable::from) }

        /// The values now. Later writes do not change them, unless the memory is pinned or the caller's.
        fn buffer_read(buffer: &Lockable) -> (out: Tensor) { buffer.read() }

        /// Writes `value`, cast and broadcast, over the elements that `selectors` pick: with none, over all. A value
        /// that overlaps them is read first.
        fn buffer_write(buffer: &Lockable, selectors + count: Selectors, value: &Tensor) {
            match selectors.are_basic() {
                true => selectors.with_basic(|indices| buffer.slice(indices)?.write(value)),
                false => buffer.write_at(selectors.to_list()?, value),
            }
        }

        /// Replaces each element with `op` of it and `value`, as C's `+=` does.
        fn buffer_update(buffer: &Lockable, op: BinaryOp, value: &Tensor) { buffer.update(op, value) }

        /// Locks the buffer, with all its views, and gives its bytes to read and write, in the order in which they lie.
        ///
        /// The lock belongs to this handle and to no thread. Until it is unlocked, every other use of the memory waits,
        /// so the holder must make none. The elements must be adjacent, on the host, and neither pinned nor the
        /// caller's.
        fn buffer_lock(buffer: &Lockable) -> (data: *mut c_void, size: usize) {
            let context = buffer.context();
            let mut lease = buffer.acquire()?.detach();
            let bytes = (lease.as_mut_ptr().cast(), lease.len());
            *buffer.lease.lock() = Some((lease, context?));
            Ok(bytes)
        }

        /// Ends the lock that was taken through this handle, from any thread. Releasing its last reference does too.
        fn buffer_unlock(buffer: &Lockable) {
            let lease = buffer.lease.lock().take();
            lease.map(drop).ok_or_else(|| invalid("buffer", "is not locked"))
        }

        /// Keeps the memory on the host in place, with no lock, until the pin is released.
        ///
        /// Meanwhile the caller may use it between calls, and a tensor that is read from the buffer shares it: each
        /// operation sees the values at the time of its call.
        fn buffer_pin(buffer: &Lockable) -> (pin: Export) {
            // SAFETY: the header passes the conditions on.
            unsafe { buffer.export() }
        }

        /// Lets go of the memory now, whoever else has a reference or a view. Any later read or write is an error.
        /// Tensors that were read keep their values, and handles must still be released. It is an error while
        /// this handle has the lock, and waits while another has.
        fn buffer_discard(buffer: &Lockable) {
            let is_locked = buffer.lease.lock().is_some();
            if is_locked { Err(invalid("buffer", "is locked; unlock it first")) } else { buffer.free() }
        }

        /// The context that holds the memory. It waits for a lock only if that is another handle's.
        fn buffer_context(buffer: &Lockable) -> (out: Context) {
            let known = buffer.lease.lock().as_ref().map(|(_, context)| context.clone());
            known.map_or_else(|| buffer.context(), Ok)
        }

        /// A new buffer in `context`, with the values that this one has now.
        fn buffer_to_context(buffer: &Lockable, context: Option<&Context>) -> (out: Lockable) {
            buffer.to_context(&or_default(context)).map(Lockable::from)
        }

        /// Copies the values into `target`, which has the same dtype and shape, and may be on any device.
        fn buffer_copy_to(buffer: &Lockable, target: &Lockable) { buffer.copy_to(target) }

        /// Like `strida_to_bytes`, in row-major order.
        fn buffer_to_bytes(buffer: &Lockable, data + size: &mut [u8]) { buffer.copy_to_bytes(data) }

        /// The view of all the memory, as a vector.
        fn buffer_base(buffer: &Lockable) -> (out: Lockable) { buffer.base().map(Lockable::from) }

        /// The view that `strida_slice` would give.
        fn buffer_slice(buffer: &Lockable, selectors + count: Selectors) -> (out: Lockable) {
            selectors.with_basic(|indices| buffer.slice(indices)).map(Lockable::from)
        }

        /// The view that `strida_reshape` would give in row-major order. One that would take a copy is an error.
        fn buffer_reshape(buffer: &Lockable, shape + rank: &[isize]) -> (out: Lockable) {
            let refusal = || error!(Shape, "reshape", "strides cannot express {shape:?} over {:?}", buffer.layout());
            buffer.reshape(shape)?.map(Lockable::from).ok_or_else(refusal)
        }

        /// The view that `strida_permute` would give.
        fn buffer_permute(buffer: &Lockable, axes + rank: &[isize]) -> (out: Lockable) {
            buffer.view(|layout| layout.permute(axes)).map(Lockable::from)
        }

        /// The view that `strida_flip` would give.
        fn buffer_flip(buffer: &Lockable, axes + axis_count: &[isize]) -> (out: Lockable) {
            buffer.view(|layout| layout.flip(axes)).map(Lockable::from)
        }

        /// The view that `strida_broadcast_to` would give. One that repeats elements cannot be written.
        fn buffer_broadcast_to(buffer: &Lockable, shape + rank: &[usize]) -> (out: Lockable) {
            buffer.view(|layout| layout.broadcast_to(shape)).map(Lockable::from)
        }

        /// The view that `strida_as_strided` would give.
        fn buffer_as_strided(
            buffer: &Lockable, shape + rank: &[usize], strides + stride_count: &[isize], offset: isize,
        ) -> (out: Lockable) {
            buffer.as_strided(shape, strides, offset).map(Lockable::from)
        }
    }
}

/// A buffer, and the lock that was taken through its handle, with the context, which the lock hides.
pub(crate) struct Lockable {
    buffer: Buffer,
    lease: Mutex<Option<(Lease, Context)>>,
}

impl From<Buffer> for Lockable {
    fn from(buffer: Buffer) -> Lockable {
        Lockable { buffer, lease: Mutex::new(None) }
    }
}

impl Deref for Lockable {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}
