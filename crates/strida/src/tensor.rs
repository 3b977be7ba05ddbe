//! The tensor type, and its way to the backend.

use std::sync::Arc;

use smallvec::SmallVec;
use strida_core::op::Op;
use strida_core::{Access, Array, DType, Layout, Operand, Result, Spec, Storage, trace};

use crate::Context;
use crate::arg::Term;
use crate::compile::gather;
use crate::defer::Node;
use crate::grad::{self, Tracked};

/// An array of any dtype and rank: a strided view of shared storage.
///
/// A tensor is a value. Cloning or viewing one copies no elements, and a write to one is never seen through another.
///
/// ```
/// use strida::prelude::*;
///
/// let mut x = Tensor::arange(0, 6, 1, DType::I32)?.reshape([2, 3])?;
/// let before = x.clone();
/// x.slice_assign(s![.., 0], -1)?;
///
/// assert_eq!(x.to_string(), "[[-1  1  2]\n [-1  4  5]]");
/// assert_eq!(before.sum(..)?.item::<i64>()?, 15);
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) data: Data,
}

/// What a layout points into.
#[derive(Clone)]
pub(crate) enum Data {
    Stored(Storage),
    /// The result of a deferred operation, which may have run since.
    Deferred(Arc<Node>),
    /// Other data, whose derivative is or was being taken. Until that is over it has no storage to give, so a use that
    /// has no rule is an error.
    Tracked(Arc<Tracked>),
}

impl Data {
    /// The storage, if the values have been computed.
    #[inline]
    pub(crate) fn stored(&self) -> Option<&Storage> {
        match self {
            Data::Stored(storage) => Some(storage),
            Data::Deferred(node) => node.value(),
            Data::Tracked(_) => None,
        }
    }

    /// The deferred operation, if it has yet to run.
    #[inline]
    pub(crate) fn pending(&self) -> Option<&Arc<Node>> {
        match self {
            Data::Deferred(node) if node.value().is_none() => Some(node),
            _ => None,
        }
    }

    /// The storage, once any deferred operation has run.
    #[inline(always)]
    pub(crate) fn storage(&self) -> Result<&Storage> {
        match self {
            Data::Stored(storage) => Ok(storage),
            _ => self.evaluate(),
        }
    }

    #[inline(never)]
    fn evaluate(&self) -> Result<&Storage> {
        match self {
            Data::Deferred(node) => node.evaluate(),
            _ => self.released()?.storage(),
        }
    }

    /// Whether both are one storage, with one derivative.
    pub(crate) fn is_same(&self, other: &Data) -> bool {
        match (self, other) {
            (Data::Tracked(ours), Data::Tracked(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => self.stored().is_some_and(|storage| other.stored() == Some(storage)),
        }
    }

    /// All the storage, as a vector of `dtype`.
    pub(crate) fn whole(&self, dtype: DType) -> Result<Tensor> {
        Ok(Tensor { dtype, layout: Layout::contiguous("read", &[self.size() / dtype.size()])?, data: self.clone() })
    }

    /// Lets go of a deferred operation that has run, and of a derivative that has been taken, so that the storage's
    /// handles count its holders.
    #[inline]
    pub(crate) fn settle(&mut self) {
        if !matches!(self, Data::Stored(_)) {
            let data = self.unwrapped();
            if let Some(settled) = data.stored().cloned().map(Data::Stored) {
                *self = settled;
            } else if !std::ptr::eq(data, self) {
                *self = data.clone();
            }
        }
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        match self {
            Data::Stored(storage) => Context::wrapping(storage.context().home()),
            Data::Deferred(node) => Context::wrapping(node.context()),
            Data::Tracked(tracked) => tracked.context(),
        }
    }

    /// The trace that records the operations on these values, if one does.
    #[inline]
    pub(crate) fn recorder(&self) -> Option<strida_core::Context> {
        self.untracked().stored().and_then(trace::recorder)
    }

    /// The bytes that the storage has, or will have.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        match self {
            Data::Stored(storage) => storage.size(),
            Data::Deferred(node) => node.size(),
            Data::Tracked(tracked) => tracked.size(),
        }
    }

    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.untracked().stored().is_some_and(|storage| !storage.as_ptr().is_null())
    }

    #[inline]
    pub(crate) fn is_volatile(&self) -> bool {
        self.stored().is_some_and(Storage::is_volatile)
    }

    /// Whether `layout` shows each element of `dtype` in the storage exactly once.
    #[inline(always)]
    pub(crate) fn is_covered_by(&self, dtype: DType, layout: &Layout) -> bool {
        layout.len() * dtype.size() == self.size() && layout.is_packed()
    }
}

impl Tensor {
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

    /// The lengths of exactly `N` axes, for `let [rows, columns] = x.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| strida_core::error!(Shape, "dims", "expected {N} axes").with([self.spec()]))
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The shape, strides and offset.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The context that holds the tensor, and runs the operations that it is the first operand of.
    #[inline]
    pub fn context(&self) -> &Context {
        self.data.context()
    }

    /// Whether the memory is someone else's, such as a mapped file. The first write then copies it.
    pub fn is_borrowed(&self) -> bool {
        self.data.stored().is_some_and(|storage| storage.access() != Access::Owned)
    }

    /// Whether this tensor is the only owner of its memory. A write then happens in place, unless there are gaps between
    /// the elements, which the first write closes.
    pub fn can_mut(&self) -> bool {
        let is_sole = match &self.data {
            Data::Stored(storage) => storage.can_mut(),
            Data::Deferred(node) => Arc::strong_count(node) == 1 && node.value().is_none_or(Storage::can_mut),
            Data::Tracked(_) => false,
        };
        is_sole && !self.layout.may_overlap()
    }

    /// Whether the values have yet to be computed. Only the time and memory that a later call takes depend on this.
    pub fn is_pending(&self) -> bool {
        self.data.untracked().pending().is_some()
    }

    /// Whether the values have been computed and are on the host, so that reading them waits for nothing.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.data.is_ready()
    }

    /// Whether the tensor stands for values that a [compiled](crate::compile) or prepared function will be given. Such
    /// a tensor has a dtype and a layout, and cannot be read.
    pub fn is_traced(&self) -> bool {
        self.data.recorder().is_some()
    }

    /// Computes the values now, if they are pending. No result ever depends on this; a benchmark's honesty does.
    ///
    /// A GPU is only given the work. [`wait`](Self::wait) also waits for it.
    #[inline]
    pub fn eval(&self) -> Result<Tensor> {
        let storage = self.data.untracked().storage()?;
        let data = if self.is_tracked() { self.data.clone() } else { Data::Stored(storage.clone()) };
        Ok(Tensor { dtype: self.dtype, layout: self.layout.clone(), data })
    }

    #[inline]
    pub(crate) fn spec(&self) -> Spec<'_> {
        Spec { dtype: self.dtype, layout: &self.layout }
    }

    /// The tensor as an input, computed if need be.
    #[inline(always)]
    pub(crate) fn operand(&self) -> Result<Operand<'_>> {
        Ok(Operand::stored(self.spec(), self.data.storage()?))
    }

    /// Runs `op` on `inputs`, of which there is at least one, in the first one's context.
    #[inline]
    pub(crate) fn apply(op: &Op<'_>, inputs: &[&Tensor]) -> Result<Tensor> {
        Tensor::apply_terms(op, inputs.iter().map(|input| Term::Tensor(input)))
    }

    /// Like [`apply`](Self::apply), for inputs of which all but the first may be constants.
    #[inline(always)]
    pub(crate) fn apply_terms<'a>(op: &Op<'_>, inputs: impl Iterator<Item = Term<'a>> + Clone) -> Result<Tensor> {
        let mut operands = SmallVec::<[_; 4]>::new();
        for input in inputs.clone() {
            if input.is_tracked() {
                return grad::apply_one(op, &inputs.collect::<Vec<_>>());
            }
            operands.push(input.operand()?);
        }
        let first = inputs.filter_map(Term::tensor).next().expect("there is a tensor");
        strida_core::apply(first.context(), op, &operands)
    }

    /// Like [`apply`](Self::apply), for an operation with `N` results.
    pub(crate) fn apply_all<const N: usize>(op: &Op<'_>, inputs: &[&Tensor]) -> Result<[Tensor; N]> {
        if inputs.iter().any(|input| input.is_tracked()) {
            return gather(grad::apply(op, &inputs.iter().map(|input| Term::Tensor(input)).collect::<Vec<_>>())?);
        }
        let operands = inputs.iter().map(|input| input.operand()).collect::<Result<SmallVec<[_; 4]>>>()?;
        strida_core::apply_all(inputs[0].context(), op, &operands)
    }
}

impl From<Array> for Tensor {
    #[inline(always)]
    fn from(Array { dtype, layout, storage }: Array) -> Tensor {
        // Anyone can build an array, and a prepared kernel trusts a tensor's layout to suit its storage.
        Operand::stored(Spec { dtype, layout: &layout }, &storage);
        Tensor { dtype, layout, data: Data::Stored(storage) }
    }
}
