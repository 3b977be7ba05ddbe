//! Shared mutable memory: a locked cell, and a layout into what it holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use strida_core::layout::{Index, resolve_shape};
use strida_core::{Access, DType, Layout, Pin, Result, Spec, Storage, error};

use crate::arg::Held;
use crate::tensor::Data;
use crate::{AsArg, Tensor};

/// A view of shared mutable memory. A write through one buffer is seen through its clones and its views.
///
/// Reading gives a [`Tensor`]: a snapshot, taken in constant time, that later writes do not change. Python's arrays
/// are buffers.
///
/// ```
/// use strida::{Buffer, prelude::*};
///
/// let matrix = Buffer::new(Tensor::new([[1, 2], [3, 4]])?)?;
/// let (column, before) = (matrix.slice(s![.., 0])?, matrix.read());
/// column.write(0)?;
///
/// assert_eq!(matrix.read().to_vec::<i32>()?, [0, 2, 0, 4]);
/// assert_eq!(before.to_vec::<i32>()?, [1, 2, 3, 4]);
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone)]
pub struct Buffer {
    dtype: DType,
    layout: Layout,
    cell: Arc<Mutex<Cell>>,
}

/// The storage may be exchanged for another, but always of the same size and arrangement, so every layout stays valid.
struct Cell {
    data: Data,
    version: u64,
}

impl Buffer {
    /// A buffer that starts with the values of `tensor`, and shares its writes with nothing else.
    ///
    /// A tensor that shows all of its storage is copied only when one of the two is written.
    #[inline(always)]
    pub fn new(tensor: Tensor) -> Result<Buffer> {
        if tensor.is_whole() { Ok(Buffer::adopt(tensor)) } else { tensor.copy().map(Buffer::adopt) }
    }

    /// A buffer over the very memory and layout of `tensor`. If that is [`Access::Shared`], writes reach its owner.
    #[inline(always)]
    pub fn adopt(Tensor { dtype, layout, data }: Tensor) -> Buffer {
        Buffer { dtype, layout, cell: Arc::new(Mutex::new(Cell { data, version: 0 })) }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape, strides and offset.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// A count that every write through any view raises, as does handing the memory out for writing.
    pub fn version(&self) -> u64 {
        self.lock().version
    }

    /// Whether the values have yet to be computed. See [`Tensor::is_pending`].
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.lock().data.pending().is_some()
    }

    /// The values now.
    #[inline(always)]
    pub fn read(&self) -> Tensor {
        let mut cell = self.lock();
        cell.data.settle();
        Tensor { dtype: self.dtype, layout: self.layout.clone(), data: cell.data.clone() }
    }

    /// Writes `value`, cast and broadcast, over every element. A value that overlaps them is read first.
    pub fn write(&self, value: impl AsArg) -> Result<()> {
        let term = Held::for_target(value.as_arg()?, self.spec())?;
        // A snapshot of this buffer that was passed by value must not count as another owner.
        drop(value);
        self.assign(term)
    }

    fn assign(&self, value: Held) -> Result<()> {
        if self.layout.may_overlap() {
            return Err(error!(Value, "assign", "the view repeats elements, so it cannot be written; copy it first")
                .with([self.spec()]));
        }
        let mut cell = self.lock();
        cell.version += 1;
        // A value that replaces everything, such as `x + 1` for `x`, is taken as it is, and may stay pending.
        if let Some(tensor) = value.tensor()
            && tensor.layout == self.layout
            && tensor.is_whole()
            && tensor.data.size() == cell.data.size()
            && tensor.context() == cell.data.context()
            && !cell.data.stored().is_some_and(Storage::is_shared_mutably)
        {
            cell.data = tensor.data.clone();
            return Ok(());
        }
        let value = cell.data.prepare_write(value)?;
        cell.unshare(self.dtype)?;
        cell.data.write(self.dtype, &self.layout, value.term())
    }

    /// The view with the layout that `change` makes from this one, by any of [`Layout`]'s methods.
    #[inline(always)]
    pub fn view(&self, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Buffer> {
        let layout = change(&self.layout).map_err(|error| error.with([self.spec()]))?;
        if layout.end() > self.layout.end() && layout.end() > self.capacity() {
            return Err(error!(Shape, "view", "{layout:?} leaves its storage").with([self.spec()]));
        }
        Ok(Buffer { dtype: self.dtype, layout, cell: Arc::clone(&self.cell) })
    }

    /// The view that `indices` select.
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Buffer> {
        self.view(|layout| layout.slice(indices.as_ref()))
    }

    /// The view of `shape`, in which one length may be −1; or `None` if strides cannot express it.
    pub fn reshape(&self, shape: &[isize]) -> Result<Option<Buffer>> {
        let shape = resolve_shape(shape, self.layout.len()).map_err(|error| error.with([self.spec()]))?;
        self.layout.reshape(&shape).map(|layout| self.view(|_| Ok(layout))).transpose()
    }

    /// The view that [`Tensor::as_strided`] would give.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: isize) -> Result<Buffer> {
        self.view(|layout| layout.as_strided(shape, strides, offset, self.capacity()))
    }

    /// Gives the buffer memory that it may write, by copying any that it has only borrowed for reading.
    pub fn make_writable(&self) -> Result<()> {
        self.lock().unshare(self.dtype)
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
        let mut cell = self.lock();
        let writable = matches!(cell.data.storage()?.access(), Access::Owned | Access::Shared);
        if writable {
            cell.unshare(self.dtype)?;
            cell.version += 1;
        }
        let storage = cell.data.storage()?;
        if storage.as_bytes().is_none() {
            return Err(error!(Device, "export", "the buffer is on {}, not the host", storage.context().device()));
        }
        // SAFETY: the storage is the cell's alone, or its holders know already that it may change.
        let pin = writable.then(|| unsafe { storage.pin() });
        Ok(Export { storage: storage.clone(), offset: self.layout.offset() * self.dtype.size(), pin })
    }

    fn spec(&self) -> Spec<'_> {
        Spec { dtype: self.dtype, layout: &self.layout }
    }

    /// The number of elements in the storage.
    fn capacity(&self) -> usize {
        self.lock().data.size() / self.dtype.size()
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Cell> {
        self.cell.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cell {
    /// Makes the storage writable in place, by copying all of it if it is read-only or a snapshot still shows it.
    fn unshare(&mut self, dtype: DType) -> Result<()> {
        let storage = self.data.claim()?;
        if !storage.can_mut() && !storage.is_shared_mutably() {
            let layout = Layout::contiguous("assign", &[storage.size() / dtype.size()])?;
            self.data = Tensor { dtype, layout, data: self.data.clone() }.copy()?.data;
        }
        Ok(())
    }
}

impl Tensor {
    /// Whether the tensor shows each element of its storage once, and nothing outside can change them.
    #[inline(always)]
    fn is_whole(&self) -> bool {
        self.data.is_covered_by(self.dtype, &self.layout) && !self.data.is_volatile()
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Buffer").field(&self.read()).finish()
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
