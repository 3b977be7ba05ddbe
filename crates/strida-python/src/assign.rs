//! Writing to arrays. A snapshot is handed to the engine by value, so that it does not count as another owner.

use pyo3::prelude::*;
use strida::{Arg, AsArg, BinaryOp, Kind, Selector};

use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::operand;
use crate::{convert, number};

impl Array {
    /// Writes `value`, cast and broadcast, over the elements that `selectors` pick, or else over all.
    pub(crate) fn assign(&self, selectors: Option<&[Selector]>, value: &Bound<'_, PyAny>) -> Result<()> {
        fn write(array: &Array, selectors: Option<&[Selector]>, value: impl AsArg) -> strida::Result<()> {
            if let Some(selectors) = selectors { array.write_at(selectors, value) } else { array.write(value) }
        }
        if !value.is_exact_instance_of::<Array>()
            && let Some(number) = number::plain(value, || self.dtype().kind() >= Kind::Float)?
        {
            return self.change(value.py(), number, |number| write(self, selectors, number));
        }
        self.change(value.py(), convert::tensor_in(|| self.home(), value, Some(self.dtype()))?, |value| {
            write(self, selectors, value)
        })
    }

    /// The in-place operator `op`.
    pub(crate) fn update(&self, op: BinaryOp, other: &Bound<'_, PyAny>) -> Result<()> {
        let (py, mut slot) = (other.py(), None);
        match operand(other, &mut slot, || self.home(), || self.dtype().kind() >= Kind::Float)? {
            Arg::Scalar(number) => self.change(py, number, |number| self.0.update(op, number)),
            Arg::Tensor(_) => {
                self.change(py, slot.expect("the slot holds the operand"), |value| self.0.update(op, value))
            }
        }
    }

    /// Writes the `result` of an in-place operator that is not elementwise.
    pub(crate) fn write_back(&self, py: Python<'_>, operation: &'static str, result: Py<Array>) -> Result<()> {
        let value = result.get().read();
        result.drop_ref(py);
        self.change(py, value, |value| self.0.write_back(operation, value))
    }

    fn change<T: AsArg + Send>(
        &self,
        py: Python<'_>,
        value: T,
        write: impl FnOnce(T) -> strida::Result<()> + Send,
    ) -> Result<()> {
        let work = Work::combining([Arg::Tensor(&self.read()), value.as_arg()?]);
        Ok(work.run(py, || write(value))?)
    }
}
