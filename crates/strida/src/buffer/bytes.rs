//! Handing out a buffer's bytes: to safe code under a lock, and to other libraries by address.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use strida_core::{Access, DType, Element, Pin, Result, Storage, error};

use super::Buffer;
use super::cell::{Cell, Locked};
use crate::tensor::Data;

impl Buffer {
    /// Locks the buffer, with all its views, and gives the bytes of its elements to read and write.
    ///
    /// Until the guard is dropped, any use of the buffer waits if it is on another thread, and is an error on this one.
    /// The elements must be adjacent, in any order of the axes, and the memory must not be shared with another library.
    /// Tensors that were read earlier keep their values.
    ///
    /// ```
    /// use strida::{Buffer, prelude::*};
    ///
    /// let buffer = Buffer::new(Tensor::zeros([2], DType::U16)?)?;
    /// let mut bytes = buffer.acquire()?;
    /// bytes[..2].copy_from_slice(&7u16.to_ne_bytes());
    /// bytes.elements::<u16>()?[1] = 9;
    /// assert!(buffer.read().is_err());
    /// bytes.release();
    /// assert_eq!(buffer.read().to_vec::<u16>()?, [7, 9]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn acquire(&self) -> Result<Guard> {
        const NAME: &str = "acquire";
        if !self.layout.is_packed() {
            return Err(error!(Shape, NAME, "the elements are not adjacent; acquire a copy").with([self.spec()]));
        }
        let mut cell = self.lock_on_host(NAME)?;
        if cell.data().storage()?.is_shared_mutably() {
            return Err(error!(Value, NAME, "another library may write the memory; acquire a copy").with([self.spec()]));
        }
        cell.data().finish_readers(None)?;
        cell.writing(self.dtype, None, |_| Ok(()))?;
        let Data::Stored(storage) = cell.lend() else { unreachable!("data that may be written is stored") };
        let (cell, storage) = (Arc::clone(&self.cell), Some(storage));
        Ok(Guard {
            cell,
            storage,
            dtype: self.dtype,
            bytes: self.spec().byte_range(),
            _stays_on_its_thread: PhantomData,
        })
    }

    /// Hands out the address of the elements, which stay there, and stay this buffer's, while the export lives.
    ///
    /// Borrowed read-only memory is handed out as it is, for reading only, until the buffer is next written.
    ///
    /// # Safety
    ///
    /// While a writable export lives, a tensor from [`read`](Self::read) shares the memory and is no snapshot: each
    /// operation on it sees the values at the time of its call. No write, through the export or the buffer, may happen
    /// while an operation runs on such a tensor or a slice of one is borrowed.
    #[expect(unsafe_code, reason = "only the caller can vouch for what is done with a raw pointer")]
    pub unsafe fn export(&self) -> Result<Export> {
        let (mut cell, mut pin) = (self.lock_on_host("export")?, None);
        if matches!(cell.data().storage()?.access(), Access::Owned | Access::Shared) {
            cell.data().finish_readers(None)?;
            // SAFETY: the storage is the cell's alone, or its holders know already that it may change.
            pin = Some(cell.writing(self.dtype, None, |writer| Ok(unsafe { writer.storage.pin() }))?);
        }
        Ok(Export { storage: cell.data().storage()?.clone(), offset: self.layout.offset() * self.dtype.size(), pin })
    }

    /// The cell, with its values computed and in the host's memory.
    fn lock_on_host(&self, operation: &'static str) -> Result<Locked<'_>> {
        if !Arc::ptr_eq(&*self.cell()?, &self.cell) {
            let problem = error!(Trace, operation, "a traced function cannot hand out memory that it did not make");
            return Err(problem.with([self.spec()]));
        }
        let mut cell = self.cell.lock(operation)?;
        cell.whole(self.dtype)?.view(self.layout.clone()).host_bytes(operation)?;
        cell.data().settle();
        Ok(cell)
    }
}

/// The bytes of a buffer's elements, in the order in which they lie. See [`Buffer::acquire`].
pub struct Guard {
    cell: Arc<Cell>,
    /// Its only handle, until the drop.
    storage: Option<Storage>,
    dtype: DType,
    bytes: Range<usize>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Guard {
    /// The bytes as elements, whose type must be the buffer's.
    pub fn elements<T: Element>(&mut self) -> Result<&mut [T]> {
        if T::DTYPE != self.dtype {
            return Err(error!(DType, "elements", "the buffer holds {}, not {}", self.dtype, T::DTYPE));
        }
        bytemuck::checked::try_cast_slice_mut(self)
            .map_err(|_| error!(Value, "elements", "a bool is stored as a byte above 1"))
    }

    /// Unlocks the buffer, as dropping the guard does.
    pub fn release(self) {}

    /// Frees the lock from this thread, for a holder that moves between threads. A use of the buffer then waits
    /// wherever it is made, and so never ends if the holder makes it.
    pub fn detach(self) -> Lease {
        self.cell.detach();
        Lease(self)
    }
}

impl Deref for Guard {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage.as_ref().and_then(Storage::as_bytes).expect("the storage is on the host")[self.bytes.clone()]
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes = self.storage.as_mut().and_then(Storage::as_mut_bytes);
        &mut bytes.expect("the storage is on the host, and has no other owner")[self.bytes.clone()]
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.cell.restore(Data::Stored(self.storage.take().expect("a guard is dropped once")));
    }
}

/// A [`Guard`] that any thread may hold and drop. See [`Guard::detach`].
pub struct Lease(Guard);

// SAFETY: a guard stays on its thread only because its cell names that thread, which this one's no longer does.
#[expect(unsafe_code, reason = "it lifts a marker")]
unsafe impl Send for Lease {}

impl Deref for Lease {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Keeps a buffer's memory alive and in place for another library. See [`Buffer::export`].
pub struct Export {
    storage: Storage,
    /// In bytes.
    offset: usize,
    pin: Option<Pin>,
}

impl Export {
    /// The address of the element at index zero. The buffer's layout gives the others.
    pub fn as_ptr(&self) -> *mut u8 {
        self.storage.as_ptr().wrapping_add(self.offset)
    }

    /// Whether the elements may be written.
    pub fn is_writable(&self) -> bool {
        self.pin.is_some()
    }
}
