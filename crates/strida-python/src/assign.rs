//! Writing to arrays. A snapshot is handed to the engine by value, so that it does not count as another owner.

use pyo3::prelude::*;
use strida::{Arg, AsArg, Kind, Tensor};

use crate::array::Array;
use crate::dtype::name_of;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::{convert, number};

impl Array {
    /// Writes `value`, cast and broadcast, over every element.
    pub(crate) fn assign(&self, value: &Bound<'_, PyAny>) -> Result<()> {
        if !value.is_exact_instance_of::<Array>()
            && let Some(number) = number::plain(value, || self.dtype().kind() >= Kind::Float)?
        {
            return self.store(value.py(), number);
        }
        self.store(value.py(), convert::tensor_of(value, Some(self.dtype()), 0)?)
    }

    /// Writes the `result` of an in-place operator, which may narrow but may change neither kind nor shape.
    pub(crate) fn update(&self, py: Python<'_>, operation: &'static str, result: Py<Array>) -> Result<()> {
        let value = result.get().read();
        result.drop_ref(py);
        if value.dtype().kind() > self.dtype().kind() {
            let (from, to) = (name_of(value.dtype()), name_of(self.dtype()));
            refuse!(DType, operation, "a result of {from} cannot be written in place to {to}");
        }
        if !value.layout().same_shape(self.layout()) {
            let (from, to) = (value.shape(), self.layout().shape());
            refuse!(Shape, operation, "a result of shape {from:?} cannot be written in place to {to:?}");
        }
        self.store(py, value)
    }

    fn store(&self, py: Python<'_>, value: impl AsArg + Send) -> Result<()> {
        // Handing foreign memory back runs Python code, which must wait until the buffer is unlocked.
        let (work, _borrowed) = {
            let target = self.read();
            let operands = [Arg::Tensor(&target), value.as_arg()?];
            (Work::combining(operands), operands.map(borrowed))
        };
        Ok(work.run(py, || self.write(value))?)
    }
}

/// Another handle to the memory of `operand`, if that is someone else's.
fn borrowed(operand: Arg<'_>) -> Option<Tensor> {
    match operand {
        Arg::Tensor(tensor) if tensor.is_borrowed() => Some(tensor.clone()),
        _ => None,
    }
}
