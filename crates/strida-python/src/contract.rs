//! Contractions.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyList, PyString, PyTuple};
use strida::{Arg, DotAxes, Einsum, Label, Tensor};

use crate::arguments::{Integers, List};
use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::matmul::MULTIPLY_ADDS_PER_ELEMENT;
use crate::operand::ArrayLike;
use crate::{add_functions, object};

/// What NumPy puts before the steps of an order.
const ORDER_TAG: &str = "einsum_path";

/// The work of any contraction of `operands` is at most that of all their elements meeting.
fn work(operands: &[&Tensor]) -> Work {
    let meetings = operands.iter().fold(Work(1), |work, operand| work.times(Work::reading(operand)));
    Work(meetings.0 / MULTIPLY_ADDS_PER_ELEMENT / MULTIPLY_ADDS_PER_ELEMENT)
        .max(Work::reading_all(operands.iter().copied()))
}

/// StableHLO's general product: `dimension_numbers` is `((a_contract, b_contract), (a_batch, b_batch))`.
///
/// The result has the batch axes, then the other axes of `a`, then those of `b`.
#[pyfunction(signature = (a, b, /, dimension_numbers))]
fn dot_general(
    py: Python<'_>,
    a: ArrayLike<'_>,
    b: ArrayLike<'_>,
    dimension_numbers: [[Integers; 2]; 2],
) -> Result<Py<Array>> {
    let (a, b) = (a.read(), b.read());
    let [contract, batch] = dimension_numbers.each_ref().map(|[left, right]| [&**left, &**right]);
    Array::compute(py, work(&[&a, &b]), || a.dot_general(&b, DotAxes { contract, batch }))
}

/// Sums the products over pairs of axes. The result has the other axes of `x1`, and then those of `x2`.
///
/// `axes` is a list of axes for each operand, or a count that pairs the last ones of `x1` with the first ones of `x2`.
#[pyfunction(signature = (x1, x2, /, axes=None), text_signature = "(x1, x2, /, axes=2)")]
fn tensordot(
    py: Python<'_>,
    x1: ArrayLike<'_>,
    x2: ArrayLike<'_>,
    axes: Option<&Bound<'_, PyAny>>,
) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    let [left, right]: [Integers; 2] = match axes {
        Some(lists) if lists.len().is_ok() => lists.extract()?,
        _ => match axes.map_or(Ok(2), |count| count.extract::<isize>())? {
            count if (0..=a.rank().min(b.rank()) as isize).contains(&count) => {
                [Integers((-count..0).collect()), Integers((0..count).collect())]
            }
            count => refuse!(Axis, "tensordot", "cannot pair {count} axes of {:?} and {:?}", a.shape(), b.shape()),
        },
    };
    Array::compute(py, work(&[&a, &b]), || a.tensordot(&b, &*left, &*right))
}

/// The dot products along `axis` of the conjugate of `x1` and `x2`. The other axes broadcast.
#[pyfunction(signature = (x1, x2, /, *, axis=-1), text_signature = "(x1, x2, /, *, axis=-1)")]
fn vecdot(py: Python<'_>, x1: ArrayLike<'_>, x2: ArrayLike<'_>, axis: isize) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    Array::compute(py, Work::combining([Arg::Tensor(&a), Arg::Tensor(&b)]), || a.vecdot(&b, axis))
}

/// A sum of products: `einsum("ij,jk->ik", a, b)`, or with integers for labels `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
///
/// A label that the result lacks is summed, and one that an operand repeats takes a diagonal. `...` stands for any other
/// axes. If the result's labels are not given, they are those that appear once, in ascending order. With one operand and
/// no sum, the result is a view.
///
/// The operands are contracted two at a time, in an order that is chosen once for their shapes. `optimize` may give
/// another, as `einsum_path` or `opt_einsum` writes it. A bool or the name of a strategy changes nothing.
#[pyfunction(signature = (*operands, optimize=None))]
fn einsum(operands: &Bound<'_, PyTuple>, optimize: Option<&Bound<'_, PyAny>>) -> Result<Py<Array>> {
    let (py, (einsum, arrays)) = (operands.py(), call(operands, optimize)?);
    if let [only] = &arrays[..]
        && let Ok(Some(layout)) = einsum.view(only.layout())
    {
        return object::new(py, only.view(|_| Ok(layout))?);
    }
    let tensors: Vec<_> = arrays.iter().map(|array| array.read()).collect();
    let tensors: Vec<_> = tensors.iter().collect();
    Array::compute(py, work(&tensors), || einsum.run(&tensors))
}

/// The order that `einsum` takes for the same arguments, which `optimize` accepts, and a line on its cost.
///
/// Each step names places in a list that starts as the operands. Those leave the list, and their contraction joins it
/// at the end.
#[pyfunction(signature = (*operands, optimize=None))]
fn einsum_path<'py>(
    operands: &Bound<'py, PyTuple>,
    optimize: Option<&Bound<'_, PyAny>>,
) -> Result<(Bound<'py, PyList>, String)> {
    let (py, (einsum, arrays)) = (operands.py(), call(operands, optimize)?);
    let shapes: Vec<_> = arrays.iter().map(|array| array.layout().shape()).collect();
    let path = py.detach(|| einsum.path(&shapes))?;
    let order = PyList::new(py, [ORDER_TAG])?;
    for step in path.order {
        order.append(PyTuple::new(py, step)?)?;
    }
    let (multiplications, largest) = (path.multiplications, path.largest);
    Ok((order, format!("{multiplications} multiplications; the largest result has {largest} elements")))
}

/// The contraction that the arguments of `einsum` describe, and its operands.
fn call<'a, 'py>(
    arguments: &'a Bound<'py, PyTuple>,
    optimize: Option<&Bound<'_, PyAny>>,
) -> Result<(Einsum<'a>, Vec<ArrayLike<'py>>)> {
    let arguments = arguments.as_slice();
    let Some((first, rest)) = arguments.split_first() else {
        refuse!(Value, "einsum", "expected subscripts and operands")
    };
    let (mut einsum, arrays) = if let Ok(text) = first.cast::<PyString>() {
        (Einsum::new(text.to_str()?), rest.iter().map(|array| array.extract()).collect::<Result<_>>()?)
    } else {
        let (pairs, result) = arguments.as_chunks();
        let mut einsum = Einsum::labelled(pairs.iter().map(|[_, list]| labels(list)).collect::<Result<Vec<_>>>()?);
        if let [result] = result {
            einsum = einsum.result(labels(result)?);
        }
        (einsum, pairs.iter().map(|[array, _]| array.extract()).collect::<Result<_>>()?)
    };
    if let Some(order) =
        optimize.filter(|order| !order.is_instance_of::<PyBool>() && !order.is_instance_of::<PyString>())
    {
        let List(mut steps): List<Bound<'_, PyAny>> = order.extract()?;
        steps.retain(|step| !step.cast::<PyString>().is_ok_and(|tag| tag == ORDER_TAG));
        let places = |step: &Bound<'_, PyAny>| step.extract::<List<usize>>().map(|places| places.0);
        let Ok(steps) = steps.iter().map(places).collect::<PyResult<Vec<_>>>() else {
            refuse!(Value, "einsum", "expected an order to be tuples of places that are not negative, not {order}")
        };
        einsum = einsum.order(steps);
    }
    Ok((einsum, arrays))
}

fn labels(list: &Bound<'_, PyAny>) -> Result<Vec<Label>> {
    let Ok(items) = list.try_iter() else {
        refuse!(DType, "einsum", "expected a list of labels, not {}", type_name(list))
    };
    let label = |item: Bound<'_, PyAny>| match item.extract() {
        Ok(number) => Ok(Label::Number(number)),
        Err(_) if item.is_instance_of::<PyEllipsis>() => Ok(Label::Ellipsis),
        Err(_) => refuse!(DType, "einsum", "expected a label to be an integer of 64 bits or ..., not {}", item.repr()?),
    };
    // One too many is enough to be refused, and an iterator may never end.
    items.take(strida_core::layout::MAX_RANK + 2).map(|item| label(item?)).collect()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; dot_general, einsum, einsum_path, tensordot, vecdot);
    Ok(())
}
