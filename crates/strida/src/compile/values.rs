//! The two ways in which an operation may depend on values and still be traced.

use std::sync::Arc;

use strida_core::{Array, Context, DType, Kind, Layout, Output, Result, Spec};

use super::Recorder;
use super::tape::{Action, Function};
use crate::{Tensor, vjp, with_pullback};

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
        let call = move |operands: &[Tensor]| function(std::array::from_fn(|place| &operands[place]));
        with_values(operands.map(Tensor::clone).into(), dtype, shape, Arc::new(call))
    }
}

fn with_values(operands: Vec<Tensor>, dtype: DType, shape: &[usize], function: Arc<Function>) -> Result<Tensor> {
    let Some(trace) = operands.iter().find_map(|tensor| tensor.data.recorder()) else {
        return function(&operands)?.contiguous();
    };
    let record = |operands: Vec<Tensor>| {
        let (action, layout) = (Action::Call(Arc::clone(&function)), Layout::contiguous("compile", shape)?);
        record_call(&trace, action, &operands.iter().collect::<Vec<_>>(), Spec { dtype, layout: &layout })
    };
    // The pullback looks at the values too, so each operand's is another such function.
    with_pullback(operands, record, |operands| {
        let (result, function) = (with_values(operands.clone(), dtype, shape, function.clone())?, function.clone());
        let pull = move |cotangent: Tensor| {
            let (all, places) = ([&operands[..], &[cotangent]].concat(), operands.iter().enumerate());
            let cotangent_of = |(place, operand): (usize, &Tensor)| match operand.dtype.kind() {
                Kind::Bool | Kind::Integer => Ok(operand.clone()),
                _ => with_values(all.clone(), operand.dtype, operand.shape(), pullback(function.clone(), place)),
            };
            places.map(cotangent_of).collect()
        };
        Ok((result, pull))
    })
}

/// The cotangent of the operand at `place`, from the operands of `function` and then the cotangent of its result.
fn pullback(function: Arc<Function>, place: usize) -> Arc<Function> {
    Arc::new(move |all: &[Tensor]| {
        let (cotangent, operands) = all.split_last().expect("there is a cotangent");
        let of_one = |one: Tensor| function(&[&operands[..place], &[one], &operands[place + 1..]].concat());
        vjp(of_one, operands[place].clone())?.1.call(cotangent.clone())?.contiguous()
    })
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
