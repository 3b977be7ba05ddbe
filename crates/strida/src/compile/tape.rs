//! A function as a list of steps over numbered values.
//!
//! A *value* is what one storage holds between two writes, so it never changes. Steps see it through layouts.

use std::sync::Arc;

use strida_core::op::{HasSpec, Op, OwnedOp};
use strida_core::{Constant, DType, Layout, Operand, Result, Spec, Storage};

use crate::Tensor;

/// A value's place in [`Tape::values`].
pub(super) type Id = usize;

#[derive(Default)]
pub(super) struct Tape {
    pub(super) values: Vec<Value>,
    pub(super) steps: Vec<Step>,
    /// What the function returns.
    pub(super) outputs: Vec<View>,
}

pub(super) struct Value {
    pub(super) origin: Origin,
    pub(super) bytes: usize,
}

#[derive(Clone)]
pub(super) enum Origin {
    /// The input with this index, from its lowest element to its highest.
    Input(usize),
    /// Storage that the function found or made while it was traced. It changes only if it is volatile.
    Constant(Storage),
    Step,
}

#[derive(Clone)]
pub(super) struct View {
    pub(super) value: Id,
    pub(super) dtype: DType,
    pub(super) layout: Layout,
}

#[derive(Clone)]
pub(super) enum Read {
    View(View),
    Scalar(Constant),
}

pub(super) struct Write {
    /// Of the new value.
    pub(super) view: View,
    /// The value that its storage held before. It shows wherever `view` does not.
    pub(super) over: Option<Id>,
}

/// Eager code that looks at its operands' values. See [`Tensor::with_values`].
pub(super) type Function = dyn Fn(&[Tensor]) -> Result<Tensor> + Send + Sync;

#[derive(Clone)]
pub(super) enum Action {
    Apply(Arc<OwnedOp>),
    /// Ends the run if the one bool that it reads is true, since the rest was traced for when it is false.
    Assume,
    Call(Arc<Function>),
}

pub(super) struct Step {
    pub(super) action: Action,
    pub(super) reads: Vec<Read>,
    pub(super) writes: Vec<Write>,
}

impl From<Op<'_>> for Action {
    fn from(op: Op<'_>) -> Action {
        Action::Apply(Arc::new(op.into()))
    }
}

impl Tape {
    pub(super) fn add_value(&mut self, origin: Origin, bytes: usize) -> Id {
        self.values.push(Value { origin, bytes });
        self.values.len() - 1
    }

    /// Whether `view` shows each element of its value once.
    pub(super) fn is_covered_by(&self, view: &View) -> bool {
        view.layout.is_packed() && view.layout.len() * view.dtype.size() == self.values[view.value].bytes
    }

    /// How often each value is read, written over or returned.
    pub(super) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        let outputs = self.outputs.iter().map(|view| view.value);
        self.steps.iter().flat_map(Step::uses).chain(outputs).for_each(|value| uses[value] += 1);
        uses
    }
}

impl Step {
    pub(super) fn op(&self) -> Option<Op<'_>> {
        if let Action::Apply(op) = &self.action { Some(op.get()) } else { None }
    }

    /// The values that it reads or writes over.
    pub(super) fn uses(&self) -> impl Iterator<Item = Id> {
        let read = self.reads.iter().filter_map(Read::view).map(|view| view.value);
        read.chain(self.writes.iter().filter_map(|write| write.over))
    }

    pub(super) fn input_specs(&self) -> Vec<Spec<'_>> {
        self.reads.iter().map(Read::spec).collect()
    }

    pub(super) fn output_specs(&self) -> Vec<Spec<'_>> {
        self.writes.iter().map(Write::spec).collect()
    }
}

impl Read {
    pub(super) fn view(&self) -> Option<&View> {
        if let Read::View(view) = self { Some(view) } else { None }
    }
}

impl HasSpec for View {
    fn spec(&self) -> Spec<'_> {
        Spec { dtype: self.dtype, layout: &self.layout }
    }
}

impl HasSpec for Read {
    fn spec(&self) -> Spec<'_> {
        match self {
            Read::View(view) => view.spec(),
            Read::Scalar(constant) => Operand::constant(constant).spec(),
        }
    }
}

impl HasSpec for Write {
    fn spec(&self) -> Spec<'_> {
        self.view.spec()
    }
}
