//! A fused program as WGSL statements.

use std::hash::{Hash, Hasher};

use strida_core::op::{ElementOp, Program, Step, Value};
use strida_core::{DType, Layout};

use super::{Slot, each, element};

/// The steps of a program. Unlike the program, they hash without the layouts of its results, and so without any size.
#[derive(Clone, Copy)]
pub(crate) struct Steps<'a>(pub(crate) &'a Program);

impl Hash for Steps<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.steps().hash(state);
        self.0.results().len().hash(state);
        self.0.results().iter().for_each(|(value, _)| value.hash(state));
    }
}

impl Steps<'_> {
    /// Statements that compute the bits of every value from those of the inputs, which are `x0`, `x1` and so on.
    pub(crate) fn statements(self, slots: &[Slot]) -> String {
        let program = self.0;
        // A constant has been checked on the host.
        let is_constant =
            |value: Value| matches!(program.steps()[value.index()].0, Step::Input(input) if slots[input].is_constant());
        each(program.steps().iter().enumerate(), |(place, (step, _))| match step {
            Step::Input(input) => format!("let v{place} = x{input};"),
            Step::Apply(op, operands) => {
                let names: Vec<_> = operands.iter().map(|&value| name(value)).collect();
                let (names, last) =
                    (names.iter().map(String::as_str).collect::<Vec<_>>(), operands[operands.len() - 1]);
                let check = match *op {
                    ElementOp::Binary(op) if !is_constant(last) => element::check(op, program.dtype(last), names[1]),
                    _ => None,
                };
                format!(
                    "{}let v{place} = {};",
                    check.unwrap_or_default(),
                    element::apply(*op, program.dtype(last), &names)
                )
            }
        })
    }

    /// The name of the bits of each result.
    pub(crate) fn results(self) -> impl Iterator<Item = String> {
        self.0.results().iter().map(|&(value, _)| name(value))
    }
}

fn name(value: Value) -> String {
    format!("v{}", value.index())
}

/// The program with inputs of `dtypes`, whose one result `build` makes from them.
pub(crate) fn build(
    dtypes: impl IntoIterator<Item = DType>,
    build: impl FnOnce(&mut Program, &[Value]) -> strida_core::Result<Value>,
) -> Program {
    let mut program = Program::default();
    let inputs: Vec<_> = dtypes.into_iter().map(|dtype| program.input(dtype)).collect();
    let result = build(&mut program, &inputs).expect("a kernel's own steps are well typed");
    program.output(result, Layout::SCALAR);
    program
}

/// The program that converts its input. Where that changes nothing it has no step, so that all such are one shader.
pub(crate) fn conversion(from: DType, to: DType) -> Program {
    build([from], |program, inputs| if from == to { Ok(inputs[0]) } else { program.apply(ElementOp::Cast(to), inputs) })
}
