//! Shared mutable memory: a locked cell, and a layout into what it holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use strida_core::layout::{Index, resolve_shape};
use strida_core::op::{ElementOp, Op};
use strida_core::{Access, DType, Error, ErrorKind, Layout, Pin, Result, Spec, Storage, error};

use crate::arg::{Held, Term};
use crate::assign::Writer;
use crate::index::Selection;
use crate::tensor::Data;
use crate::{Arg, AsArg, BinaryOp, Selector, Tensor, binary};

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

    /// Writes `value` over the elements that `selectors` pick, as [`Tensor::index_assign`] does.
    pub fn write_at(&self, selectors: impl AsRef<[Selector]>, value: impl AsArg) -> Result<()> {
        if let [Selector::Tensor(mask)] = selectors.as_ref()
            && let Arg::Scalar(_) = value.as_arg()?
            && mask.dtype == DType::Bool
            && mask.layout.same_shape(&self.layout)
            && !self.lock().data.is_volatile()
        {
            // One vectorised pass rewrites every element, which no one else can tell in memory that is not shared.
            let (term, mask) = (Held::for_target(value.as_arg()?, self.spec())?, mask.eval()?);
            return self.modify(term, |writer, value| {
                let inputs = [mask.operand()?, value.operand()?, writer.operand(self.spec())];
                writer.update(self.spec(), &Op::Element(ElementOp::Select), &inputs)
            });
        }
        let mut selection = Selection::new(self.spec(), selectors.as_ref())?;
        selection.own_indices()?;
        let (target, term) =
            (self.view(|_| Ok(selection.layout.clone()))?, selection.value(self.dtype, value.as_arg()?)?);
        drop(value);
        let written = target.modify(term, |writer, value| selection.indexing.assign(writer, target.spec(), value));
        written.map_err(|error| error.with([self.spec()]))
    }

    /// The compound assignment `x op= value`, by the rule of [`write_back`](Self::write_back). A value that overlaps
    /// the elements is read first.
    pub fn update(&self, op: BinaryOp, value: impl AsArg) -> Result<()> {
        let operand = value.as_arg()?;
        if self.updates_in_place(op, operand) {
            let term = operand.to_held(self.dtype, op.name())?;
            drop(value);
            let step = Op::Element(ElementOp::Binary(op));
            return self.modify(term, |writer, value| {
                writer.update(self.spec(), &step, &[writer.operand(self.spec()), value.operand()?])
            });
        }
        let result = binary(op, self.read(), value)?;
        self.write_back(op.name(), result)
    }

    /// Writes the `result` of `operation` on this buffer. It may narrow to the buffer's dtype, but may differ from it in
    /// neither kind nor shape.
    pub fn write_back(&self, operation: &'static str, result: Tensor) -> Result<()> {
        let refused = |kind| {
            Error::new(kind, operation, "the result cannot be written in place")
                .with_joined(" into ", [result.spec(), self.spec()])
        };
        if result.dtype.kind() > self.dtype.kind() {
            return Err(refused(ErrorKind::DType));
        }
        if !result.layout.same_shape(&self.layout) {
            return Err(refused(ErrorKind::Shape));
        }
        self.write(result)
    }

    /// Whether an update is one plain step that is best run now. A large one of the whole buffer is better deferred,
    /// since it then fuses with its neighbours, and still runs in place.
    fn updates_in_place(&self, op: BinaryOp, value: Arg<'_>) -> bool {
        use BinaryOp::{Add, BitwiseAnd, BitwiseOr, BitwiseXor, Divide, Multiply, Subtract};
        let keeps_shape_and_dtype = match value {
            Arg::Tensor(tensor) => tensor.dtype == self.dtype && tensor.layout.broadcasts_to(self.layout.shape()),
            Arg::Scalar(scalar) => scalar.promote(self.dtype) == self.dtype,
        };
        let data = &self.lock().data;
        let defers = self.layout.len() >= data.context().fusion_threshold()
            && data.is_covered_by(self.dtype, &self.layout)
            && !data.is_volatile();
        matches!(op, Add | Subtract | Multiply | Divide | BitwiseAnd | BitwiseOr | BitwiseXor)
            && op.domain().admit(self.dtype) == Some(self.dtype)
            && keeps_shape_and_dtype
            && !defers
    }

    fn assign(&self, value: Held) -> Result<()> {
        if let Some(tensor) = value.tensor().filter(|tensor| tensor.layout == self.layout && !self.layout.may_overlap())
        {
            let mut cell = self.lock();
            // Python ends `x[i] += y` by assigning the view to itself.
            if cell.data.stored().is_some_and(|storage| tensor.data.stored() == Some(storage)) {
                return Ok(());
            }
            // A value that replaces everything, such as `x + 1` for `x`, is taken as it is, and may stay pending.
            if tensor.is_whole()
                && !tensor.is_borrowed()
                && tensor.data.size() == cell.data.size()
                && tensor.context() == cell.data.context()
                && !cell.data.stored().is_some_and(Storage::is_shared_mutably)
            {
                *cell = Cell { data: tensor.data.clone(), version: cell.version + 1 };
                return Ok(());
            }
        }
        self.modify(value, |writer, value| writer.write(self.spec(), value))
    }

    /// Calls `change` with the right to write the elements, and with a `value` that does not overlap them.
    fn modify(&self, value: Held, change: impl FnOnce(Writer<'_>, Term<'_>) -> Result<()>) -> Result<()> {
        if self.layout.may_overlap() {
            return Err(error!(Value, "assign", "the view repeats elements, so it cannot be written; copy it first")
                .with([self.spec()]));
        }
        let mut cell = self.lock();
        let value = cell.data.prepare_write(self.spec(), value)?;
        cell.writing(self.dtype, Some(&value), |writer| change(writer, value.term()))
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
        let mut pin = None;
        if matches!(cell.data.storage()?.access(), Access::Owned | Access::Shared) {
            cell.data.settle();
            cell.data.finish_readers(None)?;
            // SAFETY: the storage is the cell's alone, or its holders know already that it may change.
            pin = Some(cell.writing(self.dtype, None, |writer| Ok(unsafe { writer.storage.pin() }))?);
        }
        let storage = cell.data.storage()?;
        if storage.as_bytes().is_none() {
            return Err(error!(Device, "export", "the buffer is on {}, not the host", storage.context().device()));
        }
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
    /// Calls `change` with the right to write. The storage is copied first if it is read-only, or a snapshot shows it.
    fn writing<T>(
        &mut self,
        dtype: DType,
        value: Option<&Held>,
        change: impl FnOnce(Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        self.version += 1;
        if let Some(writer) = self.data.sole_writer(value).or_else(|| self.data.shared_writer()) {
            return change(writer);
        }
        let layout = Layout::contiguous("assign", &[self.data.size() / dtype.size()])?;
        self.data = Tensor { dtype, layout, data: self.data.clone() }.copy()?.data;
        change(self.data.sole_writer(value).expect("a copy has one owner"))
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
