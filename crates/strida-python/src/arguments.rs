//! Arguments that are not arrays: shapes, lists of axes, counts, and options that are named by strings.

use std::ops::Deref;

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use strida_core::PerAxis;
use strida_core::layout::MAX_RANK;

use strida_core::reserve;

use crate::error::{Error, Result, refuse};

/// Axes, strides, or lengths of which one may be −1.
#[derive(Default)]
pub(crate) struct Integers(pub(crate) PerAxis<isize>);

impl Integers {
    /// The arguments of a method that takes both `f(2, 3)` and `f((2, 3))`.
    pub(crate) fn spread(arguments: &Bound<'_, PyTuple>) -> Result<Integers> {
        if let [only] = arguments.as_slice() { only.extract() } else { arguments.extract() }
    }

    /// The axes that were given, or else all `rank` of them.
    pub(crate) fn or_all(given: Option<Integers>, rank: usize) -> Integers {
        given.unwrap_or_else(|| Integers((0..rank as isize).collect()))
    }
}

impl FromPyObject<'_, '_> for Integers {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<Integers> {
        if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            return tuple
                .as_slice()
                .iter()
                .map(|item| Ok(item.extract::<isize>()?))
                .collect::<Result<_>>()
                .map(Integers);
        }
        match (!object.is_instance_of::<PyInt>()).then(|| object.try_iter()) {
            // An iterator may never end.
            Some(Ok(mut items)) => {
                let first = items.by_ref().take(MAX_RANK).map(|item| item?.extract()).collect::<PyResult<_>>()?;
                if items.next().is_some() {
                    refuse!(Shape, "axes", "expected a list of at most {MAX_RANK} axes, lengths or shifts");
                }
                Ok(Integers(first))
            }
            _ => Ok(Integers(PerAxis::from_slice(&[object.extract()?]))),
        }
    }
}

impl Deref for Integers {
    type Target = [isize];

    fn deref(&self) -> &[isize] {
        &self.0
    }
}

/// The lengths of axes.
pub(crate) struct Shape(PerAxis<usize>);

impl Shape {
    pub(crate) fn new(lengths: &[isize]) -> Result<Shape> {
        match lengths.iter().map(|&len| usize::try_from(len).ok()).collect() {
            Some(shape) => Ok(Shape(shape)),
            None => refuse!(Shape, "shape", "expected lengths that are not negative, not {lengths:?}"),
        }
    }
}

impl FromPyObject<'_, '_> for Shape {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<Shape> {
        Shape::new(&object.extract::<Integers>()?)
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

/// The items of a sequence. A `Vec` argument would abort on one that is too long for memory, as a `range` can be.
pub(crate) struct List<T>(pub(crate) Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for List<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (len, mut items) = (object.len()?, Vec::new());
        reserve::retry(|| items.try_reserve_exact(len).map_err(|_| len.saturating_mul(size_of::<T>())))
            .map_err(|_| PyMemoryError::new_err(format!("{len} items are too many")))?;
        for place in 0..len {
            items.push(object.get_item(place)?.extract().map_err(Into::<PyErr>::into)?);
        }
        Ok(List(items))
    }
}

/// An item for each of some axes, or the length of a sequence that has too many to be read.
pub(crate) struct AxisList<T>(Result<Vec<T>, usize>);

impl<T> AxisList<T> {
    pub(crate) const EMPTY: AxisList<T> = AxisList(Ok(Vec::new()));

    pub(crate) fn items(&self, operation: &'static str) -> Result<&[T]> {
        match &self.0 {
            Ok(items) => Ok(items),
            Err(len) => refuse!(Shape, operation, "expected a list for at most {MAX_RANK} axes, not {len}"),
        }
    }
}

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for AxisList<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(AxisList(match object.len()? {
            ..=MAX_RANK => Ok(object.extract::<List<T>>()?.0),
            len => Err(len),
        }))
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Refuses to convert `count` operands of `operation` without the memory for them.
pub(crate) fn check_room_for(operation: &'static str, count: usize) -> Result<()> {
    Ok(reserve::check_room(operation, count, 2 * size_of::<strida::Tensor>())?)
}

/// The option that `given` names.
pub(crate) fn choose<T: Copy, const N: usize>(
    operation: &'static str,
    parameter: &str,
    given: &str,
    options: [(&str, T); N],
) -> Result<T> {
    match options.iter().find(|(name, _)| *name == given) {
        Some(&(_, option)) => Ok(option),
        None => refuse!(
            Value,
            operation,
            "expected `{parameter}` to be one of {:?}, not {given:?}",
            options.map(|(name, _)| name)
        ),
    }
}

/// `given`, unless it is negative.
pub(crate) fn count(operation: &'static str, parameter: &str, given: isize) -> Result<usize> {
    match usize::try_from(given) {
        Ok(count) => Ok(count),
        Err(_) => refuse!(Value, operation, "expected `{parameter}` not to be negative, but it is {given}"),
    }
}
