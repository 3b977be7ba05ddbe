//! Elementwise functions: one for each row of the engine's table, with the row's documentation, and `where` and `clip`.

use pyo3::prelude::*;
use strida::{Arg, BinaryOp, DType, Kind, Scalar, UnaryOp};
use strida_core::op::Yield;

use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::operand::{ArrayLike, home_of, is_inexact, operand};
use crate::{add_functions, gather};

macro_rules! unary_functions {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        $(
            $(#[$doc])*
            #[pyfunction(signature = (x, /))]
            fn $name(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
                x.unary(py, UnaryOp::$variant)
            }
        )*

        fn register_unary(module: &Bound<'_, PyModule>) -> PyResult<()> {
            add_functions!(module; $($name),*);
            Ok(())
        }
    };
}

macro_rules! binary_functions {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        $(
            $(#[$doc])*
            #[pyfunction(signature = (x, y, /))]
            fn $name(x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<Py<Array>> {
                binary(BinaryOp::$variant, x, y)
            }
        )*

        fn register_binary(module: &Bound<'_, PyModule>) -> PyResult<()> {
            add_functions!(module; $($name),*);
            Ok(())
        }
    };
}

strida_core::unary_table!(unary_functions);
strida_core::binary_table!(binary_functions);

impl Array {
    /// Applies any operation of one operand.
    pub(crate) fn unary(&self, py: Python<'_>, op: UnaryOp) -> Result<Py<Array>> {
        self.map(py, |x| x.unary(op))
    }
}

/// Applies any operation of two operands, either of which may be a plain number.
pub(crate) fn binary(op: BinaryOp, x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<Py<Array>> {
    // An integer too large for any dtype compares as its rounding does.
    let rounds =
        |other| op.yields() == Yield::Bool || op.domain().admit(DType::I64) == Some(DType::F64) || is_inexact(other);
    let (mut x_slot, mut y_slot) = (None, None);
    let (left, right) = (
        operand(x, &mut x_slot, || home_of(&[y]), || rounds(y))?,
        operand(y, &mut y_slot, || home_of(&[x]), || rounds(x))?,
    );
    Array::compute(x.py(), Work::combining([left, right]), move || strida::binary(op, left, right))
}

/// `x` where `condition`, which holds bools, is true, and `y` elsewhere. Without those two, it is `nonzero`.
#[pyfunction(name = "where", signature = (condition, x=None, y=None, /))]
fn select<'py>(
    condition: &Bound<'py, PyAny>,
    x: Option<&Bound<'py, PyAny>>,
    y: Option<&Bound<'py, PyAny>>,
) -> Result<Py<PyAny>> {
    let (x, y) = match (x, y) {
        (Some(x), Some(y)) => (x, y),
        (None, None) => return Ok(gather::nonzero(condition.py(), condition.extract()?)?.into_any().unbind()),
        _ => refuse!(DType, "where", "expected both `x` and `y`, or neither"),
    };
    let [first, second, third] = &mut [None, None, None];
    let home = || home_of(&[condition, x, y]);
    let test = operand(condition, first, home, || false)?;
    let (on_true, on_false) = (operand(x, second, home, || is_inexact(y))?, operand(y, third, home, || is_inexact(x))?);
    let work = Work::combining([test, on_true, on_false]);
    Array::compute(condition.py(), work, || strida::select(test, on_true, on_false)).map(Py::into_any)
}

/// Limits each element to lie from `min` to `max`. NaN in any operand gives NaN, and `max` wins if it is below `min`.
#[pyfunction(signature = (x, /, min=None, max=None))]
fn clip(
    py: Python<'_>,
    x: ArrayLike<'_>,
    min: Option<&Bound<'_, PyAny>>,
    max: Option<&Bound<'_, PyAny>>,
) -> Result<Py<Array>> {
    x.clip(py, min, max)
}

#[pymethods]
impl Array {
    /// See `strida.clip`.
    #[pyo3(signature = (min=None, max=None))]
    fn clip(
        &self,
        py: Python<'_>,
        min: Option<&Bound<'_, PyAny>>,
        max: Option<&Bound<'_, PyAny>>,
    ) -> Result<Py<Array>> {
        let (lowest, highest) = match self.dtype().integer_range() {
            Some(_) if self.dtype() == DType::Bool => (false.into(), true.into()),
            Some((lowest, highest)) => (Scalar::Integer(lowest), Scalar::Integer(highest)),
            None => (f64::NEG_INFINITY.into(), f64::INFINITY.into()),
        };
        let ([low_slot, high_slot], becomes_float) = (&mut [None, None], || self.dtype().kind() >= Kind::Float);
        let low =
            min.map_or(Ok(Arg::Scalar(lowest)), |bound| operand(bound, low_slot, || self.home(), becomes_float))?;
        let high =
            max.map_or(Ok(Arg::Scalar(highest)), |bound| operand(bound, high_slot, || self.home(), becomes_float))?;
        let x = self.read();
        let work = Work::combining([Arg::Tensor(&x), low, high]);
        Array::compute(py, work, || x.clamp(low, high).map_err(|error| error.during("clip")))
    }

    /// The real part, as a new array.
    #[getter]
    fn real(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Real)
    }

    /// The imaginary part, as a new array.
    #[getter]
    fn imag(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Imag)
    }

    /// The complex conjugate.
    fn conj(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Conj)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; clip, select);
    register_unary(module)?;
    register_binary(module)
}
