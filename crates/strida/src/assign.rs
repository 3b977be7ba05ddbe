//! Writing into storage. A write happens in place only when nothing else can see the old values change.

#![expect(unsafe_code, reason = "the backend writes through shared handles, and this module shows that none is in use")]

use strida_core::layout::Index;
use strida_core::op::{ElementOp, HasSpec, Op};
use strida_core::{
    Access, Array, Context, DType, Layout, Operand, Output, PerAxis, Result, Spec, Storage, apply_into, error,
};

use crate::arg::{Held, Term};
use crate::tensor::Data;
use crate::{Arg, AsArg, Tensor, defer};

const NAME: &str = "assign";

impl Tensor {
    /// Writes `value`, cast and broadcast, over the elements that `indices` select.
    ///
    /// Nothing else is copied when this tensor is the only owner of its memory (see [`can_mut`](Self::can_mut)).
    /// Otherwise it first gets memory of its own, so that its clones and views keep their values.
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
        let value = self.data.prepare_write(value)?;
        if !self.can_mut() {
            *self = self.copy()?;
            target = self.layout.slice(indices)?;
        }
        self.data.write(self.dtype, &target, value.term())
    }

    /// A new tensor with `layout`, which is packed, that holds `value` broadcast to it.
    pub(crate) fn copy_of(
        operation: &'static str,
        context: &Context,
        value: Term<'_>,
        layout: Layout,
    ) -> Result<Tensor> {
        let dtype = value.spec().dtype;
        let spec = Spec { dtype, layout: &layout };
        // SAFETY: nothing else has seen the storage, and the packed layout covers all of it.
        let storage = unsafe {
            let storage = context.allocate(context, layout.len() * dtype.size());
            storage.and_then(|storage| copy_into(Output::new(spec, &storage), value).map(|()| storage))
        };
        let storage = storage.map_err(|error| error.during(operation).with([spec]))?;
        Ok(Array { dtype, layout, storage }.into())
    }
}

impl Held {
    /// `value` with the dtype of `target`, checked to broadcast to its shape.
    pub(crate) fn for_target(value: Arg<'_>, target: Spec<'_>) -> Result<Held> {
        let Arg::Tensor(tensor) = value else { return value.to_held(target.dtype, NAME) };
        // As in NumPy, leading axes of one element may be beyond the target's rank.
        let extra = tensor.rank().saturating_sub(target.layout.rank());
        let layout = tensor.layout.squeeze(&(0..extra as isize).collect::<PerAxis<_>>()).ok();
        let layout = layout.filter(|layout| layout.broadcasts_to(target.layout.shape())).ok_or_else(|| {
            error!(Shape, NAME, "the value does not broadcast to the target")
                .with_joined(" into ", [tensor.spec(), target])
        })?;
        let converted = tensor.view(layout).into_dtype(target.dtype).map_err(|error| error.during(NAME))?;
        Ok(Held::Tensor(converted))
    }
}

impl Data {
    /// Runs whatever deferred work stands between this handle and sole ownership of its storage.
    pub(crate) fn claim(&mut self) -> Result<&Storage> {
        self.storage()?;
        self.settle();
        let storage = self.storage()?;
        if storage.access() == Access::Owned && storage.handles() > 1 {
            storage.finish_readers()?;
        }
        Ok(storage)
    }

    /// Like [`claim`](Self::claim), and gives `value` back in a form that does not read this storage.
    pub(crate) fn prepare_write(&mut self, mut value: Held) -> Result<Held> {
        self.storage()?;
        self.settle();
        let storage = self.storage()?;
        if let Some(tensor) = value.tensor().filter(|_| !storage.can_mut()) {
            // Evaluating the value first runs it as one fused pass, and not reader by reader.
            let stored = tensor.eval()?;
            let apart = if overlap(stored.data.storage()?, storage) { stored.unbroadcast().copy()? } else { stored };
            value = Held::Tensor(apart);
        }
        self.claim()?;
        Ok(value)
    }

    /// Writes `value` over `target`, which does not overlap itself.
    ///
    /// The storage is this handle's alone, or is shared mutably and held by a locked buffer; and `value` does not
    /// read it.
    pub(crate) fn write(&mut self, dtype: DType, target: &Layout, value: Term<'_>) -> Result<()> {
        let storage = self.storage()?;
        assert!(storage.can_mut() || storage.is_shared_mutably(), "a write would be seen through another tensor");
        // SAFETY: no other handle exists, or those who share the memory have promised not to use it meanwhile.
        unsafe { copy_into(Output::new(Spec { dtype, layout: target }, storage), value) }
            .map_err(|error| error.during(NAME))
    }
}

/// Whether two storages share any bytes, as two imports of one foreign array do.
fn overlap(a: &Storage, b: &Storage) -> bool {
    let (a_start, b_start) = (a.as_ptr().addr(), b.as_ptr().addr());
    a == b || (a_start != 0 && a_start < b_start + b.size() && b_start < a_start + a.size())
}

/// Computes `value` straight into `output`.
///
/// # Safety
///
/// Nothing else uses the output meanwhile, and `value` does not read it.
unsafe fn copy_into(output: Output<'_>, value: Term<'_>) -> Result<()> {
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
