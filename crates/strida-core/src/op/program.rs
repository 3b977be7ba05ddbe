//! A fused elementwise program: steps in the order they run, each reading inputs and earlier steps.

use smallvec::SmallVec;

use super::{ElementOp, Inferred, Rule};
use crate::{DType, Layout, Result, Spec, error};

/// A step's place in its program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

impl Value {
    /// The index into [`Program::steps`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How a value is made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The operation's input with this index.
    Input(usize),
    /// An operation on earlier values.
    Apply(ElementOp, SmallVec<[Value; 3]>),
}

/// Well-typed elementwise steps over one shape, which the inputs broadcast to.
#[derive(Clone, Debug, Default, Hash)]
pub struct Program {
    steps: Vec<(Step, DType)>,
    results: SmallVec<[(Value, Layout); 1]>,
    inputs: usize,
}

impl Program {
    /// An empty program with room for `steps` steps.
    pub fn with_capacity(steps: usize) -> Program {
        Program { steps: Vec::with_capacity(steps), ..Program::default() }
    }

    /// Adds the next input.
    pub fn input(&mut self, dtype: DType) -> Value {
        self.inputs += 1;
        self.push(Step::Input(self.inputs - 1), dtype)
    }

    /// Adds `op` on `operands`, or finds the step that already computes it.
    pub fn apply(&mut self, op: ElementOp, operands: &[Value]) -> Result<Value> {
        let dtype = super::element::result_dtype(op, operands, |&value| self.dtype(value))?;
        let step = Step::Apply(op, SmallVec::from_slice(operands));
        let earliest = operands.iter().max().map_or(0, |value| value.index());
        let known = (earliest..self.steps.len()).find(|&index| self.steps[index].0 == step);
        Ok(known.map_or_else(|| self.push(step, dtype), |index| Value(index as u32)))
    }

    /// Makes `value` the next result, with `layout`, which must be packed from position zero.
    pub fn output(&mut self, value: Value, layout: Layout) {
        self.results.push((value, layout));
    }

    fn push(&mut self, step: Step, dtype: DType) -> Value {
        self.steps.push((step, dtype));
        Value(self.steps.len() as u32 - 1)
    }

    /// Each step, with its dtype.
    pub fn steps(&self) -> &[(Step, DType)] {
        &self.steps
    }

    /// The name of each operation.
    pub(super) fn operations(&self) -> impl Iterator<Item = &'static str> {
        self.steps.iter().filter_map(|(step, _)| if let Step::Apply(op, _) = step { Some(op.name()) } else { None })
    }

    /// Each result, with its layout.
    pub fn results(&self) -> &[(Value, Layout)] {
        &self.results
    }

    /// The dtype of `value`.
    pub fn dtype(&self, value: Value) -> DType {
        self.steps[value.index()].1
    }

    /// Whether a step after `after` reads `value`.
    pub fn reads_after(&self, value: Value, after: Value) -> bool {
        self.steps[after.index() + 1..]
            .iter()
            .any(|(step, _)| matches!(step, Step::Apply(_, args) if args.contains(&value)))
    }

    /// Whether result number `result` is computed from input number `input`.
    pub fn depends_on(&self, result: usize, input: usize) -> bool {
        let mut is_reached = SmallVec::<[bool; 64]>::new();
        for (step, _) in &self.steps {
            is_reached.push(match step {
                Step::Input(index) => *index == input,
                Step::Apply(_, operands) => operands.iter().any(|operand| is_reached[operand.index()]),
            });
        }
        is_reached[self.results[result].0.index()]
    }

    /// Checks `inputs`, and describes result number `result`.
    pub(super) fn result(&self, inputs: &[Spec<'_>], result: usize) -> Result<Spec<'_>> {
        let (value, layout) = &self.results[result];
        let suits = |(step, dtype): &(Step, DType)| match *step {
            Step::Input(index) => inputs[index].dtype == *dtype && inputs[index].layout.broadcasts_to(layout.shape()),
            Step::Apply(..) => true,
        };
        let packed = layout.is_packed() && layout.end() == layout.len() && layout.same_shape(&self.results[0].1);
        if !(packed && inputs.len() == self.inputs && self.steps.iter().all(suits)) {
            return Err(error!(Shape, self.name(), "the operands are not those that the fused program was built for"));
        }
        Ok(Spec { dtype: self.dtype(*value), layout })
    }
}

impl Rule for Program {
    /// The name of the last operation.
    fn name(&self) -> &'static str {
        self.operations().last().unwrap_or("copy")
    }

    fn results(&self) -> usize {
        self.results.len()
    }

    fn infer(&self, inputs: &[Spec<'_>], result: usize) -> Result<Inferred> {
        self.result(inputs, result).map(|spec| Inferred { dtype: spec.dtype, layout: spec.layout.clone() })
    }
}
