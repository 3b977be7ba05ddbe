//! The two ways in which an operation may depend on values and still be traced.

use std::sync::Arc;

use strida_core::{Array, Context, DType, Layout, Output, Result, Spec};

use super::Recorder;
use super::tape::Action;
use crate::Tensor;

impl Tensor {
    /// Whether any element is true, as it seldom is. A trace assumes that none is, and checks that at each run. A run
    /// that finds otherwise is given up, for the function itself.
    pub(crate) fn any_unusual(&self) -> Result<bool> {
        let any = self.any(..)?;
        match any.data.recorder() {
            Some(trace) => Recorder::of(&trace).record(&trace, Action::Assume, &[any.operand()?], &[]).map(|()| false),
            None => any.item(),
        }
    }

    /// The row-major result of `function`, which has `dtype` and `shape` whatever it finds in its `operands`. A trace
    /// records the function itself, and calls it at each run.
    pub(crate) fn with_values<const N: usize>(
        operands: [&Tensor; N],
        dtype: DType,
        shape: &[usize],
        function: impl Fn([&Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let Some(trace) = operands.iter().find_map(|tensor| tensor.data.recorder()) else {
            return function(operands)?.contiguous();
        };
        let call = move |operands: &[Tensor]| function(std::array::from_fn(|place| &operands[place]));
        let layout = Layout::contiguous("compile", shape)?;
        record_call(&trace, Action::Call(Arc::new(call)), &operands, Spec { dtype, layout: &layout })
    }
}

/// Records `action`, whose one result is `spec`, in `context`.
#[expect(unsafe_code, reason = "a recorder's storage has no bytes to leave uninitialised")]
pub(super) fn record_call(context: &Context, action: Action, operands: &[&Tensor], spec: Spec<'_>) -> Result<Tensor> {
    let (recorder, inputs) = (Recorder::of(context), operands.iter().map(|tensor| tensor.operand()));
    // SAFETY: the context is a recorder's.
    let storage = unsafe { context.allocate(context, spec.layout.len() * spec.dtype.size()) }?;
    recorder.record(context, action, &inputs.collect::<Result<Vec<_>>>()?, &[Output::new(spec, &storage)])?;
    Ok(Array { dtype: spec.dtype, layout: spec.layout.clone(), storage }.into())
}
