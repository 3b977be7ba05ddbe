//! Sorting, selecting, searching and counting.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Context, DType, Distinct, Interpolation, Side, Sort, Top, Unique};

use crate::arguments::{Integers, choose, count};
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::{ArrayLike, home_of, integers, operand, operand_for};
use crate::tuple::{NamedTuple, array};
use crate::{add_functions, reduce};

/// The elements in order along `axis`. NaN is the largest value, and complex numbers go by their real part first.
///
/// With `stable`, the two zeros keep their order, as do NaNs. With no `axis`, `x` is flattened first.
#[pyfunction(signature = (x, /, axis=Some(-1), *, descending=false, stable=true))]
#[pyo3(text_signature = "(x, /, axis=-1, *, descending=False, stable=True)")]
pub(crate) fn sort(
    py: Python<'_>,
    x: ArrayLike<'_>,
    axis: Option<isize>,
    descending: bool,
    stable: bool,
) -> Result<Py<Array>> {
    let x = x.along(axis)?;
    Array::compute(py, Work::reading(&x), || x.sort(Sort { axis: axis.unwrap_or(0), descending, stable }))
}

/// The `int64` indices that sort `x` along `axis`. Equal elements keep their order, whatever `stable` says.
///
/// With no `axis`, `x` is flattened first.
#[pyfunction(signature = (x, /, axis=Some(-1), *, descending=false, stable=true))]
#[pyo3(text_signature = "(x, /, axis=-1, *, descending=False, stable=True)")]
pub(crate) fn argsort(
    py: Python<'_>,
    x: ArrayLike<'_>,
    axis: Option<isize>,
    descending: bool,
    stable: bool,
) -> Result<Py<Array>> {
    let x = x.along(axis)?;
    Array::compute(py, Work::reading(&x), || x.argsort(Sort { axis: axis.unwrap_or(0), descending, stable }))
}

/// The `k` "largest" or "smallest" elements along `axis`, the most extreme first, and their `int64` indices.
///
/// NaN is the largest value, and ties go to the lower index. With no `axis`, `x` is flattened first.
#[pyfunction(signature = (x, k, /, *, axis=Some(-1), mode="largest"))]
#[pyo3(text_signature = "(x, k, /, *, axis=-1, mode='largest')")]
fn top_k(
    py: Python<'_>,
    x: ArrayLike<'_>,
    k: isize,
    axis: Option<isize>,
    mode: &str,
) -> Result<(Py<Array>, Py<Array>)> {
    let top = choose("top_k", "mode", mode, [("largest", Top::Largest), ("smallest", Top::Smallest)])?;
    let (x, k) = (x.along(axis)?, count("top_k", "k", k)?);
    let (values, indices) = Work::reading(&x).run(py, || x.top_k(k, axis.unwrap_or(0), top))?;
    Ok((array(py, values)?, array(py, indices)?))
}

/// The `int64` index at which each of `x2` would go in the ascending vector `x1` to keep it sorted.
///
/// `side` is "left" to go before equal elements, or "right". With a `sorter`, it is `x1[sorter]` that ascends.
#[pyfunction(signature = (x1, x2, /, side="left", sorter=None))]
pub(crate) fn searchsorted(
    py: Python<'_>,
    x1: ArrayLike<'_>,
    x2: &Bound<'_, PyAny>,
    side: &str,
    sorter: Option<ArrayLike<'_>>,
) -> Result<Py<Array>> {
    let side = choose("searchsorted", "side", side, [("left", Side::Left), ("right", Side::Right)])?;
    let mut slot = None;
    let values = operand_for(x2, &mut slot, &x1.read(), x1.dtype())?;
    let (sorted, sorter) = (x1.read(), sorter.map(|sorter| sorter.read()));
    let work = Work::combining([values]).max(Work::reading(&sorted));
    Array::compute(py, work, || sorted.searchsorted(values, side, sorter.as_ref()))
}

/// Whether each element of `x1` equals any element of `x2`, or with `invert` none. NaN equals nothing.
#[pyfunction(signature = (x1, x2, /, *, invert=false))]
fn isin(x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>, invert: bool) -> Result<Py<Array>> {
    let ([first, second], home) = (&mut [None, None], || home_of(&[x1, x2]));
    let (elements, set) = (operand(x1, first, home, || true)?, operand(x2, second, home, || true)?);
    Array::compute(x1.py(), Work::combining([elements]).max(Work::combining([set])), || {
        let found = strida::isin(elements, set)?;
        if invert { found.logical_not() } else { Ok(found) }
    })
}

/// How often each number from zero to the largest is in the integer vector `x`, in at least `minlength` bins.
///
/// The counts are `int64`. With `weights`, a bin has the `float64` sum of its elements' weights.
#[pyfunction(signature = (x, /, weights=None, minlength=0))]
fn bincount(
    py: Python<'_>,
    x: &Bound<'_, PyAny>,
    weights: Option<ArrayLike<'_>>,
    minlength: isize,
) -> Result<Py<Array>> {
    let (x, weights) = (
        integers(x, &weights.as_ref().map_or_else(Context::current, |weights| weights.home()))?,
        weights.map(|weights| weights.read()),
    );
    let min_len = count("bincount", "minlength", minlength)?;
    Array::compute(py, Work::reading(&x).max(Work(min_len)), || x.bincount(weights.as_ref(), min_len))
}

/// The values that the fractions `q`, from 0 to 1, of the elements lie below. The axes of `q` come first.
///
/// Between two elements, `method` is "linear", "lower", "higher", "nearest" or "midpoint". Any NaN gives NaN.
#[pyfunction(signature = (x, q, /, axis=None, *, method="linear", keepdims=false))]
fn quantile(
    py: Python<'_>,
    x: ArrayLike<'_>,
    q: &Bound<'_, PyAny>,
    axis: Option<Integers>,
    method: &str,
    keepdims: bool,
) -> Result<Py<Array>> {
    let (method, mut slot) = (interpolation("quantile", method)?, None);
    let q = operand_for(q, &mut slot, &x.read(), DType::F64)?;
    x.map(py, |x| x.quantile(q, reduce::axes(axis, keepdims), method))
}

/// The interpolation that a `method` argument names.
pub(crate) fn interpolation(operation: &'static str, method: &str) -> Result<Interpolation> {
    use Interpolation::{Higher, Linear, Lower, Midpoint, Nearest};
    let methods =
        [("linear", Linear), ("lower", Lower), ("higher", Higher), ("nearest", Nearest), ("midpoint", Midpoint)];
    choose(operation, "method", method, methods)
}

/// The middle element, or the mean of the middle two. Any NaN gives NaN, and integers and bools give `float64`.
#[pyfunction(signature = (x, /, axis=None, *, keepdims=false))]
fn median(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>, keepdims: bool) -> Result<Py<Array>> {
    x.map(py, |x| x.median(reduce::axes(axis, keepdims)))
}

/// The distinct elements of `x`, ascending, or its distinct slices along `axis`, as in NumPy.
///
/// Each `return_` option adds an `int64` array, and makes the result a tuple: where each value first occurs, which
/// value each element is, and how often each occurs. With `equal_nan`, all NaNs are one value.
#[pyfunction(signature = (x, /, return_index=false, return_inverse=false, return_counts=false, axis=None, *, equal_nan=true))]
fn unique<'py>(
    x: ArrayLike<'py>,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: Option<isize>,
    equal_nan: bool,
) -> Result<Bound<'py, PyAny>> {
    let options = Unique { axis, equal_nan, indices: return_index, inverse: return_inverse, counts: return_counts };
    let found = distinct(&x, options)?;
    Ok(if found.len() == 1 { found.get_item(0)? } else { found.into_any() })
}

/// The distinct elements of `x`, ascending. Each NaN is distinct.
#[pyfunction(signature = (x, /))]
fn unique_values(x: ArrayLike<'_>) -> Result<Bound<'_, PyAny>> {
    unique(x, false, false, false, None, false)
}

/// The named tuple `(values, counts)`: what `unique_values` gives, and how often each occurs.
#[pyfunction(signature = (x, /))]
fn unique_counts(x: ArrayLike<'_>) -> Result<Bound<'_, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("UniqueCountsResult", "values counts");
    RESULT.of(distinct(&x, Unique { counts: true, ..Unique::default() })?)
}

/// The named tuple `(values, inverse_indices)`: what `unique_values` gives, and which of them each element is.
#[pyfunction(signature = (x, /))]
fn unique_inverse(x: ArrayLike<'_>) -> Result<Bound<'_, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("UniqueInverseResult", "values inverse_indices");
    let found = distinct(&x, Unique { inverse: true, ..Unique::default() })?;
    RESULT.of(found)
}

/// The named tuple `(values, indices, inverse_indices, counts)`, where `indices` are the first in flattened `x`.
#[pyfunction(signature = (x, /))]
fn unique_all(x: ArrayLike<'_>) -> Result<Bound<'_, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("UniqueAllResult", "values indices inverse_indices counts");
    let found = distinct(&x, Unique { indices: true, inverse: true, counts: true, ..Unique::default() })?;
    RESULT.of(found)
}

/// The values, and then whatever else `options` ask for.
fn distinct<'py>(x: &ArrayLike<'py>, options: Unique) -> Result<Bound<'py, PyTuple>> {
    let (py, x) = (x.0.py(), x.read());
    let Distinct { values, indices, inverse, counts } = Work::reading(&x).run(py, || x.unique(options))?;
    let arrays = [Some(values), indices, inverse, counts].into_iter().flatten().map(|tensor| array(py, tensor));
    Ok(PyTuple::new(py, arrays.collect::<Result<Vec<_>>>()?)?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; argsort, bincount, isin, median, quantile, searchsorted, sort, top_k);
    add_functions!(module; unique, unique_all, unique_counts, unique_inverse, unique_values);
    Ok(())
}
