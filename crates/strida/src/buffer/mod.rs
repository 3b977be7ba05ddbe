//! Shared mutable memory: a locked cell, and a layout into what it holds.

mod bytes;
pub(crate) mod cell;
mod element;

use std::borrow::Cow;
use std::sync::Arc;

use strida_core::layout::{Index, resolve_shape};
use strida_core::op::{ElementOp, Op};
use strida_core::{DType, Error, ErrorKind, Kind, Layout, Result, Spec, Storage, error, trace};

pub use self::bytes::{Export, Guard, Lease};
use self::cell::{Cell, Locked};
use crate::arg::{Held, Term};
use crate::assign::Writer;
use crate::compile::Recorder;
use crate::index::{Selection, only_mask, spread_mask};
use crate::view::signed;
use crate::{Arg, AsArg, BinaryOp, Context, Length, Selector, Tensor, Update, binary, grad};

/// A view of shared mutable memory. A write through one buffer is seen through its clones and its views.
///
/// Reading gives a [`Tensor`]: a snapshot, taken in constant time, that later writes do not change. Python's arrays
/// are buffers.
///
/// ```
/// use strida::{Buffer, prelude::*};
///
/// let matrix = Buffer::new(Tensor::new([[1, 2], [3, 4]])?)?;
/// let (column, before) = (matrix.slice(s![.., 0])?, matrix.read()?);
/// column.write(0)?;
///
/// assert_eq!(matrix.read().to_vec::<i32>()?, [0, 2, 0, 4]);
/// assert_eq!(before.to_vec::<i32>()?, [1, 2, 3, 4]);
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone)]
pub struct Buffer {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) cell: Arc<Cell>,
}

impl Buffer {
    /// A buffer that starts with the values of `tensor`, and shares its writes with nothing else.
    ///
    /// A tensor that shows all of its storage is copied only when one of the two is written.
    #[inline(always)]
    pub fn new(tensor: Tensor) -> Result<Buffer> {
        if tensor.is_whole() { Ok(Buffer::adopt(tensor)) } else { tensor.copy().map(Buffer::adopt) }
    }

    /// A buffer over the very memory and layout of `tensor`. If that is [`Access::Shared`](crate::Access::Shared), writes reach its owner.
    #[inline(always)]
    pub fn adopt(Tensor { dtype, layout, data }: Tensor) -> Buffer {
        let cell = Cell::new(data);
        if let Some(trace) = trace::active() {
            Recorder::of(&trace).note_new(&cell);
        }
        Buffer { dtype, layout, cell }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The shape, strides and offset.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The bytes in all the elements.
    pub fn byte_len(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    /// The context that holds the memory.
    pub fn context(&self) -> Result<Context> {
        Ok(self.cell.lock("context")?.data().context().clone())
    }

    /// A number that this buffer shares with its clones and views, and with no other buffer that is alive.
    pub fn memory_id(&self) -> usize {
        Arc::as_ptr(&self.cell).addr()
    }

    /// A count that every write through any view raises, as does handing the memory out for writing.
    pub fn version(&self) -> u64 {
        self.cell.version()
    }

    /// Whether the values have yet to be computed. See [`Tensor::is_pending`].
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.cell.lock("is_pending").is_ok_and(|mut cell| cell.data().untracked().pending().is_some())
    }

    /// Whether the values have been computed and are on the host. See [`Tensor::is_ready`].
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.cell.lock("is_ready").is_ok_and(|mut cell| cell.data().is_ready())
    }

    /// The values now, as a tensor. Nothing is copied until the buffer is next written.
    #[inline(always)]
    pub fn read(&self) -> Result<Tensor> {
        let data = self.cell()?.snapshot()?;
        Ok(Tensor { dtype: self.dtype, layout: self.layout.clone(), data })
    }

    /// A new buffer in `context`, with the values that this one has now.
    pub fn to_context(&self, context: &Context) -> Result<Buffer> {
        Buffer::new(self.read()?.to_context(context)?)
    }

    /// Copies the values into `target`, which has this dtype and shape and may be in any context.
    pub fn copy_to(&self, target: &Buffer) -> Result<()> {
        if target.dtype != self.dtype || target.shape() != self.shape() {
            let kind = if target.dtype == self.dtype { ErrorKind::Shape } else { ErrorKind::DType };
            let problem = Error::new(kind, "copy_to", "expected a target of the same dtype and shape");
            return Err(problem.with_joined(" into ", [self.spec(), target.spec()]));
        }
        let (values, theirs) = (self.read()?, target.context()?);
        target.write(if values.context().device() == theirs.device() { values } else { values.to_context(&theirs)? })
    }

    /// Copies the elements, in row-major order, to fill `bytes`.
    pub fn copy_to_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        const NAME: &str = "copy_to_bytes";
        let size = self.byte_len();
        if bytes.len() != size {
            return Err(error!(Shape, NAME, "expected room for {size} bytes, not {}", bytes.len()).with([self.spec()]));
        }
        let values = self.read()?.contiguous()?;
        let storage = values.readable(NAME)?;
        storage.context().download(storage, values.layout.offset() * self.dtype.size(), bytes)
    }

    /// Lets go of the memory now. Any later read or write of this buffer, its clones or its views is an error, and so is a second
    /// `free`. Tensors that were read from it keep their values, and the memory stays until they are gone.
    pub fn free(&self) -> Result<()> {
        if !Arc::ptr_eq(&*self.cell()?, &self.cell) {
            return Err(error!(Trace, "free", "a traced function cannot free memory that it did not make"));
        }
        self.cell.lock("free").map(|cell| drop(cell.free()))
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
        if matches!(value.as_arg()?, Arg::Scalar(number) if self.poke_few(selectors.as_ref(), number).is_some()) {
            return Ok(());
        }
        if let Some((target, mask)) = self.masked(selectors.as_ref(), value.as_arg()?)? {
            let term = Held::for_target(value.as_arg()?, Spec { dtype: self.dtype, layout: &Layout::SCALAR })?;
            return target.write_where(&mask, term);
        }
        let mut selection = Selection::new(self.spec(), selectors.as_ref())?;
        selection.own_indices()?;
        let (target, term) =
            (self.view(|_| Ok(selection.layout.clone()))?, selection.value(self.dtype, value.as_arg()?)?);
        drop(value);
        let indexing = &selection.indexing;
        if self.tracks_with(term.term())? {
            return target.write(indexing.scatter(&target.read()?, term.arg(), Update::default()));
        }
        let written = target.modify(term, &indexing.indices, |writer, value| {
            indexing.update(writer, target.spec(), value, crate::Combine::Set)
        });
        written.map_err(|error| error.with([self.spec()]))
    }

    /// Writes `value` wherever `mask`, which is computed, is true, in one pass over every element. Both broadcast.
    pub(crate) fn write_where(&self, mask: &Tensor, value: Held) -> Result<()> {
        if self.tracks_with(value.term())? {
            return self.write(mask.select(value.arg(), self.read()));
        }
        self.modify(value, std::slice::from_ref(mask), |writer, value| {
            let inputs = [mask.operand()?, value.operand()?, writer.operand(self.spec())];
            writer.update(self.spec(), &Op::Element(ElementOp::Select), &inputs)
        })
    }

    /// A view and a mask that broadcasts to it, if one `value` is to be written wherever that is true, and a pass over
    /// the whole view is the way to do it. That is quicker for a mask of every element, and a trace has no other way.
    fn masked(&self, selectors: &[Selector], value: Arg<'_>) -> Result<Option<(Buffer, Tensor)>> {
        let (is_number, is_one) = match value {
            Arg::Scalar(_) => (true, true),
            Arg::Tensor(value) => (false, value.len() == 1),
        };
        let Some(mask) = only_mask(selectors).filter(|mask| {
            (is_one && mask.is_traced()) || (is_number && selectors.len() == 1 && mask.layout.same_shape(&self.layout))
        }) else {
            return Ok(None);
        };
        // The pass rewrites every element, which no one else can tell in memory that is not shared.
        if self.cell()?.lock("assign")?.data().is_volatile() {
            return Ok(None);
        }
        let (layout, mask) = spread_mask(self.spec(), selectors, mask)?;
        Ok(Some((self.view(|_| Ok(layout))?, mask.eval()?)))
    }

    /// The compound assignment `x op= value`, by the rule of [`write_back`](Self::write_back). A value that overlaps
    /// the elements is read first.
    pub fn update(&self, op: BinaryOp, value: impl AsArg) -> Result<()> {
        let operand = value.as_arg()?;
        if self.updates_in_place(op, operand)? {
            let term = operand.to_held(self.dtype, op.name())?;
            drop(value);
            let step = Op::Element(ElementOp::Binary(op));
            return self.modify(term, &[], |writer, value| {
                writer.update(self.spec(), &step, &[writer.operand(self.spec()), value.operand()?])
            });
        }
        let result = binary(op, self.read(), value)?;
        // A device that finds a zero divisor only later would find it after the old values had gone.
        if op.fault().is_some() && result.dtype.kind() == Kind::Integer && result.context().finds_faults(result.dtype) {
            result.wait()?;
        }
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
    fn updates_in_place(&self, op: BinaryOp, value: Arg<'_>) -> Result<bool> {
        use BinaryOp::{Add, BitwiseAnd, BitwiseOr, BitwiseXor, Divide, Multiply, Subtract};
        let keeps_shape_and_dtype = match value {
            Arg::Tensor(tensor) if tensor.is_tracked() => false,
            Arg::Tensor(tensor) => tensor.dtype == self.dtype && tensor.layout.broadcasts_to(self.layout.shape()),
            Arg::Scalar(scalar) => scalar.promote(self.dtype) == self.dtype,
        };
        let cell = self.cell()?;
        let mut cell = cell.lock(op.name())?;
        let data = cell.data();
        let defers = self.layout.len() >= data.context().fusion_threshold()
            && data.is_covered_by(self.dtype, &self.layout)
            && !data.is_volatile();
        Ok(matches!(op, Add | Subtract | Multiply | Divide | BitwiseAnd | BitwiseOr | BitwiseXor)
            && op.domain().admit(self.dtype) == Some(self.dtype)
            && keeps_shape_and_dtype
            && !defers
            && !data.is_tracked())
    }

    pub(crate) fn assign(&self, value: Held) -> Result<()> {
        value.tensor().into_iter().try_for_each(Tensor::check_trace)?;
        if let Some(tensor) = value.tensor().filter(|tensor| tensor.layout == self.layout && !self.layout.may_overlap())
        {
            let cell = self.cell()?;
            let mut cell = cell.lock("assign")?;
            let data = cell.data();
            // Python ends `x[i] += y` by assigning the view to itself.
            if data.is_same(&tensor.data) {
                return Ok(());
            }
            // A value that replaces everything, such as `x + 1` for `x`, is taken as it is, and may stay pending.
            if tensor.is_whole()
                && !tensor.is_borrowed()
                && tensor.data.size() == data.size()
                && tensor.context() == data.context()
                && !data.stored().is_some_and(Storage::is_shared_mutably)
            {
                cell.replace(tensor.data.clone());
                return Ok(());
            }
        }
        let cell = self.cell_to_write()?;
        let mut cell = cell.lock("assign")?;
        if cell.data().is_tracked() || value.term().is_tracked() {
            return cell.changing(|data| grad::overwrite(data, self.spec(), value));
        }
        self.modify_locked(cell, value, &[], |writer, value| writer.write(self.spec(), value))
    }

    /// Whether a write of `value` would have a derivative, and so cannot be a step that runs in place.
    fn tracks_with(&self, value: Term<'_>) -> Result<bool> {
        Ok(value.is_tracked() || self.cell()?.lock("assign")?.data().is_tracked())
    }

    /// Calls `change` with the right to write the elements, and with a `value` that does not overlap them. It also reads
    /// the `others`.
    pub(crate) fn modify(
        &self,
        value: Held,
        others: &[Tensor],
        change: impl FnOnce(Writer<'_>, Term<'_>) -> Result<()>,
    ) -> Result<()> {
        self.modify_locked(self.cell_to_write()?.lock("assign")?, value, others, change)
    }

    fn cell_to_write(&self) -> Result<Cow<'_, Arc<Cell>>> {
        if self.layout.may_overlap() {
            return Err(error!(Value, "assign", "the view repeats elements, so it cannot be written; copy it first")
                .with([self.spec()]));
        }
        self.cell()
    }

    fn modify_locked(
        &self,
        mut cell: Locked<'_>,
        value: Held,
        others: &[Tensor],
        change: impl FnOnce(Writer<'_>, Term<'_>) -> Result<()>,
    ) -> Result<()> {
        for operand in value.tensor().into_iter().chain(others) {
            operand.check_trace()?;
            cell.data().join_trace(operand)?;
        }
        let value = cell.data().prepare_write(self.spec(), value)?;
        cell.writing(self.dtype, Some(&value), |writer| change(writer, value.term()))
    }

    /// The view with the layout that `change` makes from this one, by any of [`Layout`]'s methods.
    #[inline(always)]
    pub fn view(&self, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Buffer> {
        let layout = change(&self.layout).map_err(|error| error.with([self.spec()]))?;
        if layout.end() > self.layout.end() && layout.end() > self.capacity()? {
            return Err(error!(Shape, "view", "{layout:?} leaves its storage").with([self.spec()]));
        }
        Ok(Buffer { dtype: self.dtype, layout, cell: Arc::clone(&self.cell) })
    }

    /// The view of all the memory, as a vector. A layout's positions are indices into it.
    pub fn base(&self) -> Result<Buffer> {
        self.view(|_| Layout::contiguous("base", &[self.capacity()?]))
    }

    /// The view that `indices` select.
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Buffer> {
        self.view(|layout| layout.slice(indices.as_ref()))
    }

    /// The view of `shape`, in which one length may be −1; or `None` if strides cannot express it.
    pub fn reshape<L: Length>(&self, shape: impl AsRef<[L]>) -> Result<Option<Buffer>> {
        let shape =
            resolve_shape(&signed(shape.as_ref()), self.layout.len()).map_err(|error| error.with([self.spec()]))?;
        self.layout.reshape(&shape).map(|layout| self.view(|_| Ok(layout))).transpose()
    }

    /// The view that [`Tensor::as_strided`] would give.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: isize) -> Result<Buffer> {
        self.view(|layout| layout.as_strided(shape, strides, offset, self.capacity()?))
    }

    pub(crate) fn spec(&self) -> Spec<'_> {
        Spec { dtype: self.dtype, layout: &self.layout }
    }

    /// The number of elements in the storage.
    fn capacity(&self) -> Result<usize> {
        Ok(self.cell.lock("view")?.data().size() / self.dtype.size())
    }

    /// The cell, or what stands in for it while this thread traces a function.
    #[inline(always)]
    fn cell(&self) -> Result<Cow<'_, Arc<Cell>>> {
        match trace::active() {
            None => Ok(Cow::Borrowed(&self.cell)),
            Some(trace) => Recorder::of(&trace).stand_in(&trace, &self.cell, self.dtype).map(Cow::Owned),
        }
    }
}

impl Tensor {
    /// Refuses to let a buffer's values be lost to a trace other than this thread's, which would have a stand-in for it.
    #[inline]
    fn check_trace(&self) -> Result<()> {
        if self.data.recorder().is_some_and(|trace| Some(trace) != trace::active()) {
            return Err(error!(
                Trace,
                "assign", "a traced tensor has no values outside its function's own thread and call"
            ));
        }
        Ok(())
    }

    /// Whether the tensor shows each element of its storage once, and nothing outside can change them.
    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        self.data.is_covered_by(self.dtype, &self.layout) && !self.data.is_volatile()
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.read() {
            Ok(values) => f.debug_tuple("Buffer").field(&values).finish(),
            Err(error) => write!(f, "Buffer(<{error}>, {})", self.spec()),
        }
    }
}
