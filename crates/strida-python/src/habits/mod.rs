//! The functions, methods and spellings that NumPy has beyond the standard.

mod approximate;
mod method;
mod nan;
mod product;
mod shape;
mod statistics;

use pyo3::prelude::*;
use strida::Tensor;

use crate::convert;
use crate::error::Result;
use crate::operand::home_of;

/// NumPy's name for something that the package has already, and the name that it has there.
const ALIASES: [(&str, &str); 26] = [
    ("absolute", "abs"),
    ("amax", "max"),
    ("amin", "min"),
    ("arccos", "acos"),
    ("arccosh", "acosh"),
    ("arcsin", "asin"),
    ("arcsinh", "asinh"),
    ("arctan", "atan"),
    ("arctan2", "atan2"),
    ("arctanh", "atanh"),
    ("around", "round"),
    ("asanyarray", "asarray"),
    ("bitwise_not", "bitwise_invert"),
    ("bool_", "bool"),
    ("concatenate", "concat"),
    ("conjugate", "conj"),
    ("double", "float64"),
    ("intp", "int64"),
    ("invert", "bitwise_invert"),
    ("left_shift", "bitwise_left_shift"),
    ("mod", "remainder"),
    ("ndarray", "Array"),
    ("power", "pow"),
    ("right_shift", "bitwise_right_shift"),
    ("single", "float32"),
    ("true_divide", "divide"),
];

/// The values of two operands. One that is not an array is put on the other's device.
fn pair(x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<(Tensor, Tensor)> {
    let read = |object| convert::tensor_in(|| home_of(&[x, y]), object, None);
    Ok((read(x)?, read(y)?))
}

/// Adds the functions to a `module` that has those of the standard already.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let families = [approximate::register, nan::register, product::register, shape::register, statistics::register];
    families.iter().try_for_each(|register| register(module))?;
    ALIASES.iter().try_for_each(|(alias, name)| module.add(*alias, module.getattr(*name)?))
}
