//! Writing into storage. A write happens in place only when nothing else can see the old values change.

#![expect(unsafe_code, reason = "the backend writes through shared handles, and this module shows that none is in use")]

use std::ops::Range;

use strida_core::layout::Index;
use strida_core::op::{ElementOp, HasSpec, Op};
use strida_core::{Access, Array, Context, Layout, Operand, Output, Pin, Result, Spec, Storage, apply_into, error};

use crate::arg::{Held, Term};
use crate::compile::Recorder;
use crate::tensor::Data;
use crate::{Arg, AsArg, Tensor, defer, grad};

const NAME: &str = "assign";

impl Tensor {
    /// Writes `value`, cast and broadcast, over the elements that `indices` select.
    ///
    /// Nothing else is copied when this tensor is the only owner of its memory, and has no gaps in it (see
    /// [`can_mut`](Self::can_mut)). Otherwise it first gets memory of its own, and its clones and views keep their values.
    ///
    /// ```
    /// use strida::prelude::*;
    ///
    /// let mut cache = Tensor::zeros([4, 2], DType::F32)?;
    /// cache.slice_assign(s![1], Tensor::new([5.0f32, 6.0])?)?;
    /// cache.slice_assign(s![2..], cache.slice(s![..2]))?;
    /// assert_eq!(cache.to_vec::<f32>()?, [0.0, 0.0, 5.0, 6.0, 0.0, 0.0, 5.0, 6.0]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn slice_assign(&mut self, indices: impl AsRef<[Index]>, value: impl AsArg) -> Result<()> {
        let target = self.layout.slice(indices.as_ref()).map_err(|error| error.with([self.spec()]))?;
        let term = Held::for_target(value.as_arg()?, Spec { dtype: self.dtype, layout: &target })?;
        // A view of this tensor that was passed by value must not count as another owner.
        drop(value);
        self.assign(indices.as_ref(), target, term)
    }

    fn assign(&mut self, indices: &[Index], mut target: Layout, value: Held) -> Result<()> {
        if self.is_tracked() || value.term().is_tracked() {
            if !self.is_whole() {
                *self = self.copy_for_writing()?;
                target = self.layout.slice(indices)?;
            }
            return grad::overwrite(&mut self.data, Spec { dtype: self.dtype, layout: &target }, value);
        }
        let value = self.data.prepare_write(Spec { dtype: self.dtype, layout: &target }, value)?;
        if !self.layout.is_packed() || self.data.sole_writer(Some(&value)).is_none() {
            *self = self.copy_for_writing()?;
            target = self.layout.slice(indices)?;
        }
        value.tensor().into_iter().try_for_each(|value| self.data.join_trace(value))?;
        let writer = self.data.sole_writer(Some(&value)).expect("a copy has one owner");
        writer.write(Spec { dtype: self.dtype, layout: &target }, value.term())
    }

    /// A copy to write instead of this tensor. It is arranged as a write in place would leave it, since the order of
    /// later sums must not depend on who else held the memory.
    pub(crate) fn copy_for_writing(&self) -> Result<Tensor> {
        match self.layout.is_packed() {
            true => Tensor::copy_of(NAME, self.context(), Term::Tensor(self), self.layout.starting_at(0)),
            false => self.copy(),
        }
    }

    /// A new tensor with `layout`, which is packed, that holds `value` broadcast to it.
    pub(crate) fn copy_of(
        operation: &'static str,
        context: &Context,
        value: Term<'_>,
        layout: Layout,
    ) -> Result<Tensor> {
        if let Some(tracked) = value.tensor().filter(|tensor| tensor.is_tracked()) {
            return grad::copy(tracked, &|x| Tensor::copy_of(operation, context, Term::Tensor(x), layout.clone()));
        }
        let trace = value.tensor().and_then(|tensor| tensor.data.recorder());
        let (context, dtype) = (trace.as_ref().unwrap_or(context), value.spec().dtype);
        let spec = Spec { dtype, layout: &layout };
        // SAFETY: nothing else has seen the storage, and the packed layout covers all of it.
        let storage = unsafe {
            let storage = context.allocate(context, layout.len() * dtype.size());
            let storage = storage.map_err(|error| error.during(operation).with([spec]))?;
            copy_into(Output::new(spec, &storage), value)?;
            storage
        };
        Ok(Array { dtype, layout, storage }.into())
    }
}

impl Held {
    /// `value` with the dtype of `target`, checked to broadcast to its shape.
    pub(crate) fn for_target(value: Arg<'_>, target: Spec<'_>) -> Result<Held> {
        let Arg::Tensor(tensor) = value else { return value.to_held(target.dtype, NAME) };
        // As in NumPy, leading axes of one element may be beyond the target's rank.
        let view = match tensor.rank().saturating_sub(target.layout.rank()) {
            0 => Some(tensor.clone()),
            extra => tensor.squeeze((0..extra as isize).collect::<Vec<_>>()).ok(),
        };
        let view = view.filter(|view| view.layout.broadcasts_to(target.layout.shape())).ok_or_else(|| {
            error!(Shape, NAME, "the value does not broadcast to the target")
                .with_joined(" into ", [tensor.spec(), target])
        })?;
        let converted = view.into_dtype(target.dtype).map_err(|error| error.during(NAME))?;
        Ok(Held::Tensor(converted))
    }
}

impl Data {
    /// Writes `value` over `target`, in storage that nothing else holds and that is arranged as this is.
    pub(crate) fn write(&mut self, target: Spec<'_>, value: Held) -> Result<()> {
        value.tensor().into_iter().try_for_each(|value| self.join_trace(value))?;
        let value = self.prepare_write(target, value)?;
        if self.sole_writer(Some(&value)).is_none() {
            *self = self.whole(target.dtype)?.copy()?.data;
        }
        self.sole_writer(Some(&value)).expect("a copy has one owner").write(target, value.term())
    }

    /// Makes way for a write of `value` over `target`: runs the deferred work that reads this storage, and gives
    /// `value` back in a form that does not overlap the target.
    pub(crate) fn prepare_write(&mut self, target: Spec<'_>, mut value: Held) -> Result<Held> {
        self.storage()?;
        self.settle();
        let storage = self.storage()?;
        if let Some(tensor) = value.tensor().filter(|_| !storage.can_mut()) {
            // Evaluating the value first runs it as one fused pass, and not reader by reader.
            let stored = tensor.eval()?;
            let overlaps = overlap((stored.data.storage()?, stored.spec()), (storage, target));
            value = Held::Tensor(if overlaps { stored.unbroadcast().copy()? } else { stored });
        }
        self.finish_readers(Some(&value))?;
        Ok(value)
    }

    /// Makes this data part of any trace of `operand`, since a write from that is about to be recorded.
    #[inline]
    pub(crate) fn join_trace(&mut self, operand: &Tensor) -> Result<()> {
        if let Some(trace) = operand.data.recorder() {
            *self = Data::Stored(Recorder::of(&trace).adopt(&trace, self.storage()?)?);
        }
        Ok(())
    }

    /// Runs the deferred work that stands between this handle and a [`sole_writer`](Self::sole_writer).
    pub(crate) fn finish_readers(&self, value: Option<&Held>) -> Result<()> {
        if self.sole_writer(value).is_some() { Ok(()) } else { self.storage()?.finish_readers() }
    }

    /// The right to write, if nothing holds the storage but this handle and perhaps the `value` to be written.
    pub(crate) fn sole_writer(&self, value: Option<&Held>) -> Option<Writer<'_>> {
        let Data::Stored(storage) = self else { return None };
        let shares = matches!(value.and_then(Held::tensor), Some(Tensor { data: Data::Stored(theirs), .. }) if theirs == storage);
        let is_sole = storage.access() == Access::Owned && storage.handles() == 1 + usize::from(shares);
        is_sole.then_some(Writer { storage, _pin: None })
    }

    /// The right to write, if the storage's other holders expect it to change.
    pub(crate) fn shared_writer(&self) -> Option<Writer<'_>> {
        let storage = self.stored()?;
        storage.pin_if_shared().map(|pin| Writer { storage, _pin: Some(pin) })
    }
}

/// Storage that may be written now. Its handle is not cloned meanwhile, being borrowed mutably or behind a lock.
///
/// A target does not overlap itself, and a value has been through [`Data::prepare_write`].
pub(crate) struct Writer<'a> {
    pub(crate) storage: &'a Storage,
    _pin: Option<Pin>,
}

impl Writer<'_> {
    /// Writes `value` over `target`.
    pub(crate) fn write(self, target: Spec<'_>, value: Term<'_>) -> Result<()> {
        // SAFETY: no other handle exists, or those who share the memory have promised not to use it meanwhile.
        unsafe { copy_into(Output::new(target, self.storage), value) }
    }

    /// The elements of `target`, as an input of [`update`](Self::update).
    pub(crate) fn operand<'a>(&'a self, target: Spec<'a>) -> Operand<'a> {
        Operand::stored(target, self.storage)
    }

    /// Writes `op`, an elementwise step or a scatter, over `target`. That is one of the `inputs`, and overlaps no other.
    pub(crate) fn update(&self, target: Spec<'_>, op: &Op<'_>, inputs: &[Operand<'_>]) -> Result<()> {
        // SAFETY: as for `write`; and the one input that overlaps the output has exactly its positions.
        unsafe { apply_into(self.storage.context(), op, inputs, &[Output::new(target, self.storage)]) }
    }
}

/// Whether two views may share bytes. Different storages do when they are imports of one foreign array.
fn overlap(a: (&Storage, Spec<'_>), b: (&Storage, Spec<'_>)) -> bool {
    let bytes = |(storage, spec): (&Storage, Spec<'_>)| {
        let Range { start, end } = spec.byte_range();
        [start, end].map(|byte| storage.as_ptr().addr() + byte)
    };
    let ([a_start, a_end], [b_start, b_end]) = (bytes(a), bytes(b));
    (a.0 == b.0 || !a.0.as_ptr().is_null()) && a_start < b_end && b_start < a_end
}

/// Computes `value` straight into `output`.
///
/// # Safety
///
/// Nothing else uses the output meanwhile, and `value` does not overlap it.
pub(crate) unsafe fn copy_into(output: Output<'_>, value: Term<'_>) -> Result<()> {
    let (context, copy) = (output.storage().context(), Op::Element(ElementOp::Cast(output.spec().dtype)));
    // SAFETY: the caller's conditions are passed on.
    let run = |op: &Op<'_>, inputs: &[Operand<'_>]| unsafe { apply_into(context, op, inputs, &[output]) };
    match value.tensor() {
        Some(tensor) if tensor.layout.same_shape(output.spec().layout) => {
            defer::absorb(tensor, |producer, inputs| run(&producer.map_or(copy, Op::Fused), inputs))
        }
        _ => run(&copy, &[value.operand()?]),
    }
}
