//! Operations that move elements without changing them.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use strida::{Arg, Padding, Tensor, TensorResult};

use crate::add_functions;
use crate::arguments::{AxisList, Integers, Shape, check_room_for};
use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::operand::{ArrayLike, integers, operand_for};

/// The same values, adjacent and in row-major order. If they are so already, the result is `x`.
#[pyfunction(signature = (x, /))]
pub(crate) fn contiguous<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, Array>> {
    if x.layout().is_contiguous() { Ok(x.0) } else { Ok(x.map(py, Tensor::contiguous)?.into_bound(py)) }
}

/// Joins arrays along `axis`. If that is None, they are flattened first.
#[pyfunction(signature = (arrays, /, axis=Some(0)), text_signature = "(arrays, /, axis=0)")]
fn concat(arrays: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<Py<Array>> {
    let parts = parts("concat", arrays, axis)?;
    Array::compute(arrays.py(), Work::reading_all(&parts), || strida::concat(&parts, axis.unwrap_or(0)))
}

/// Joins arrays of one shape along a new axis, which is `axis` of the result.
#[pyfunction(signature = (arrays, /, axis=0))]
fn stack(arrays: &Bound<'_, PyAny>, axis: isize) -> Result<Py<Array>> {
    let parts = parts("stack", arrays, Some(axis))?;
    Array::compute(arrays.py(), Work::reading_all(&parts), || strida::stack(&parts, axis))
}

pub(crate) fn parts(operation: &'static str, arrays: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<Vec<Tensor>> {
    if !arrays.is_instance_of::<PyTuple>() && !arrays.is_instance_of::<PyList>() {
        refuse!(DType, operation, "expected a tuple or list of arrays, not {}", type_name(arrays));
    }
    check_room_for(operation, arrays.len()?)?;
    let mut parts = Vec::with_capacity(arrays.len()?);
    for part in arrays.try_iter()? {
        parts.push(part?.extract::<ArrayLike<'_>>()?.along(axis)?);
    }
    Ok(parts)
}

/// Puts `value` around and between the elements.
///
/// Each axis has a `(low, high)` or a `(low, high, interior)`: how many go before the first element, after the last, and
/// between each two. A negative `low` or `high` removes that many.
#[pyfunction(signature = (x, paddings, /, value=None), text_signature = "(x, paddings, /, value=0)")]
fn pad(
    py: Python<'_>,
    x: ArrayLike<'_>,
    paddings: AxisList<Integers>,
    value: Option<&Bound<'_, PyAny>>,
) -> Result<Py<Array>> {
    let padding = |amounts: &Integers| match **amounts {
        [low, high] => Ok(Padding { low, high, interior: 0 }),
        [low, high, interior] if interior >= 0 => Ok(Padding { low, high, interior: interior as usize }),
        _ => refuse!(
            Value,
            "pad",
            "expected (low, high) or (low, high, interior) with no negative interior, not {:?}",
            &**amounts
        ),
    };
    let (x, paddings, mut slot) =
        (x.read(), paddings.items("pad")?.iter().map(padding).collect::<Result<Vec<_>>>()?, None);
    let value = value.map_or(Ok(Arg::Scalar(false.into())), |value| operand_for(value, &mut slot, &x, x.dtype()))?;
    let shape: Vec<_> = paddings.iter().zip(x.shape()).filter_map(|(padding, &len)| padding.padded(len)).collect();
    Array::compute(py, Work::filling(&shape).max(Work::reading(&x)), || x.pad(&paddings, value))
}

/// The whole array `repetitions[i]` times along axis `i`. The last axes are aligned, and what is missing is one.
#[pyfunction(signature = (x, repetitions, /))]
fn tile(py: Python<'_>, x: ArrayLike<'_>, repetitions: Shape) -> Result<Py<Array>> {
    let x = x.read();
    Array::compute(py, Work::reading(&x).times(Work::filling(&repetitions)), || x.tile(&*repetitions))
}

/// Each slice along `axis` several times over. With no `axis`, `x` is flattened first.
///
/// `repeats` is an integer, or a vector with one for each slice.
#[pyfunction(signature = (x, repeats, /, axis=None))]
pub(crate) fn repeat(
    py: Python<'_>,
    x: ArrayLike<'_>,
    repeats: &Bound<'_, PyAny>,
    axis: Option<isize>,
) -> Result<Py<Array>> {
    let (x, counts) = (x.along(axis)?, integers(repeats, &x.home())?);
    let work = repeats.extract().map_or(Work::UNBOUNDED, |count| Work::reading(&x).times(Work(count)));
    Array::compute(py, work, || x.repeat(&counts, axis.unwrap_or(0)))
}

/// Moves the elements `shift` places along each `axis`. Those that pass the end come back at the start.
///
/// With no `axis`, they move in row-major order.
#[pyfunction(signature = (x, /, shift, axis=None))]
fn roll(py: Python<'_>, x: ArrayLike<'_>, shift: Integers, axis: Option<Integers>) -> Result<Py<Array>> {
    x.map(py, |x| match (&*shift, axis) {
        (_, None) => x.reshape([-1]).roll(&*shift, vec![0; shift.len()]).reshape(x.shape()),
        (&[shift], Some(axes)) => x.roll(vec![shift; axes.len()], &*axes),
        (shifts, Some(axes)) => x.roll(shifts, &*axes),
    })
}

/// Zeroes what is above diagonal `k` of the last two axes.
#[pyfunction(signature = (x, /, k=0))]
fn tril(py: Python<'_>, x: ArrayLike<'_>, k: isize) -> Result<Py<Array>> {
    x.map(py, |x| x.tril(k))
}

/// Zeroes what is below diagonal `k` of the last two axes.
#[pyfunction(signature = (x, /, k=0))]
fn triu(py: Python<'_>, x: ArrayLike<'_>, k: isize) -> Result<Py<Array>> {
    x.map(py, |x| x.triu(k))
}

/// Inserts an axis as long as `axis_a`, which becomes `axis_b` of the result. An element is zero unless its indices on
/// the two are equal.
#[pyfunction(signature = (x, /, axis_a=-1, axis_b=-1), text_signature = "(x, /, axis_a=-1, axis_b=-1)")]
fn embed_diagonal(py: Python<'_>, x: ArrayLike<'_>, axis_a: isize, axis_b: isize) -> Result<Py<Array>> {
    let x = x.read();
    Array::compute(py, Work::reading(&x).times(Work(x.len())), || x.embed_diagonal(axis_a, axis_b))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; concat, contiguous, embed_diagonal, pad, repeat, roll, stack, tile, tril, triu);
    Ok(())
}
