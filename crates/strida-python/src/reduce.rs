//! Reductions. Each is a function and a method, with the standard's parameters and the commonest of NumPy's.

use pyo3::prelude::*;
use strida::{Axes, Tensor};

use crate::add_functions;
use crate::arguments::Integers;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::operand::ArrayLike;

/// A row is a reduction's documentation, its name, its options, and how it reduces `x` over `axes`.
///
/// Each becomes a function, which `register_reductions` adds to the module.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $name:ident($($(#[$how:meta])* $option:ident: $type:ty = $default:tt),*) |$x:ident, $axes:ident| $reduce:expr;
    )*) => {
        $(
            $(#[$doc])*
            #[pyfunction(signature = (x, /, axis=None, *, $($option=$default,)* keepdims=false))]
            fn $name(
                py: Python<'_>,
                x: ArrayLike<'_>,
                axis: Option<Integers>,
                $($(#[$how])* $option: $type,)*
                keepdims: bool,
            ) -> Result<Py<Array>> {
                let $axes = axes(axis, keepdims);
                x.reduce(py, |$x| $reduce)
            }
        )*

        fn register_reductions(module: &Bound<'_, PyModule>) -> PyResult<()> {
            add_functions!(module; $($name),*);
            Ok(())
        }
    };
}
pub(crate) use reductions;

/// [`reductions`] that are methods too.
macro_rules! reductions_and_methods {
    ($(
        $(#[$doc:meta])*
        $name:ident($($(#[$how:meta])* $option:ident: $type:ty = $default:tt),*) |$x:ident, $axes:ident| $reduce:expr;
    )*) => {
        reductions!($($(#[$doc])* $name($($(#[$how])* $option: $type = $default),*) |$x, $axes| $reduce;)*);

        #[pymethods]
        impl Array {$(
            $(#[$doc])*
            #[pyo3(signature = (axis=None, *, $($option=$default,)* keepdims=false))]
            pub(crate) fn $name(
                slf: &Bound<'_, Self>,
                py: Python<'_>,
                axis: Option<Integers>,
                $($(#[$how])* $option: $type,)*
                keepdims: bool,
            ) -> Result<Py<Array>> {
                let $axes = axes(axis, keepdims);
                ArrayLike(slf.clone()).reduce(py, |$x| $reduce)
            }
        )*}
    };
}

reductions_and_methods! {
    /// The sum, which is zero for no elements. Integers and bools widen to 64 bits, unless `dtype` is given.
    sum(dtype: Option<DTypeLike> = None) |x, axes| match dtype {
        Some(dtype) => x.sum_as(axes, dtype.0),
        None => x.sum(axes),
    };
    /// The product, which is one for no elements. Integers and bools widen to 64 bits, unless `dtype` is given.
    prod(dtype: Option<DTypeLike> = None) |x, axes| match dtype {
        Some(dtype) => x.prod_as(axes, dtype.0),
        None => x.prod(axes),
    };
    /// The smallest element, or NaN if there is one. No elements are an error.
    min() |x, axes| x.min(axes);
    /// The largest element, or NaN if there is one. No elements are an error.
    max() |x, axes| x.max(axes);
    /// The position of the first smallest element or the first NaN, in row-major order among the reduced axes.
    argmin() |x, axes| x.argmin(axes);
    /// The position of the first largest element or the first NaN, in row-major order among the reduced axes.
    argmax() |x, axes| x.argmax(axes);
    /// Whether any element is true or non-zero.
    any() |x, axes| x.any(axes);
    /// Whether every element is true or non-zero.
    all() |x, axes| x.all(axes);
    /// The mean, which is NaN for no elements. Integers and bools give `float64`.
    mean(dtype: Option<DTypeLike> = None) |x, axes| in_dtype("mean", x, dtype, |x| x.mean(axes));
    /// The sum of squared distances from the mean, over the count less `correction`: 0 for a population, 1 for a sample.
    ///
    /// `ddof` is NumPy's name for `correction`.
    var(
        dtype: Option<DTypeLike> = None,
        #[pyo3(from_py_with = crate::number::setting)] correction: f64 = 0.0,
        #[pyo3(from_py_with = crate::number::setting)] ddof: f64 = 0.0
    ) |x, axes| {
        in_dtype("var", x, dtype, |x| x.var(axes, correction_of("var", correction, ddof)?))
    };
    /// The square root of the variance. `correction` is 0 for a population and 1 for a sample.
    ///
    /// `ddof` is NumPy's name for `correction`.
    std(
        dtype: Option<DTypeLike> = None,
        #[pyo3(from_py_with = crate::number::setting)] correction: f64 = 0.0,
        #[pyo3(from_py_with = crate::number::setting)] ddof: f64 = 0.0
    ) |x, axes| {
        in_dtype("std", x, dtype, |x| x.std(axes, correction_of("std", correction, ddof)?))
    };
}

/// How many elements are true or non-zero, as `int64`.
#[pyfunction(signature = (x, /, *, axis=None, keepdims=false))]
fn count_nonzero(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>, keepdims: bool) -> Result<Py<Array>> {
    x.map(py, |x| x.count_nonzero(axes(axis, keepdims)))
}

#[inline]
pub(crate) fn axes(axis: Option<Integers>, keepdims: bool) -> Axes {
    let axes = axis.map_or(Axes::from(..), |list| Axes::from(&*list));
    if keepdims { strida::keepdims(axes) } else { axes }
}

/// What `reduce` makes of `x`. With a `dtype`, the elements are cast to that, and so is the result.
#[inline]
pub(crate) fn in_dtype(
    operation: &'static str,
    x: &Tensor,
    dtype: Option<DTypeLike>,
    reduce: impl FnOnce(&Tensor) -> strida::Result<Tensor>,
) -> strida::Result<Tensor> {
    let Some(DTypeLike(dtype)) = dtype else { return reduce(x) };
    reduce(&x.cast(dtype).map_err(|error| error.during(operation))?)?.cast(dtype)
}

/// The correction to a variance's count, which has two names.
pub(crate) fn correction_of(operation: &'static str, correction: f64, ddof: f64) -> strida::Result<f64> {
    if correction != 0.0 && ddof != 0.0 {
        return Err(strida_core::error!(Value, operation, "expected `correction` or `ddof`, not both"));
    }
    Ok(correction + ddof)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; count_nonzero);
    register_reductions(module)
}
