//! Tensors from numbers and nested sequences.
//!
//! Sequences that hold only plain numbers are flattened in one walk. Any that hold arrays are stacked item by item.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyRange, PyTuple};
use smallvec::{Array, SmallVec};
use strida::{DType, Element, Kind, Layout, Scalar, Tensor, with_dtype};
use strida_core::layout::MAX_RANK;
use strida_core::{Constant, PerAxis};

use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::{convert, number};

const NAME: &str = "asarray";

/// Whether `object` is a level of nesting.
pub(crate) fn is_sequence(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyRange>()
}

/// The values of `object`, which lies `depth` sequences deep; or `None` if it is neither a number nor a sequence.
pub(crate) fn import(object: &Bound<'_, PyAny>, dtype: Option<DType>, depth: usize) -> Result<Option<Tensor>> {
    let shape = leading_shape(object, depth)?;
    let mut numbers = Numbers::with_room(&shape, dtype)?;
    if numbers.gather(object, &shape)? {
        return numbers.into_tensor(&shape).map(Some);
    }
    shape.first().map(|&len| stack(object, len, dtype, depth)).transpose()
}

/// The lengths of `object`, of its first item, of that one's first item, and so on.
fn leading_shape(object: &Bound<'_, PyAny>, depth: usize) -> Result<PerAxis<usize>> {
    let (mut shape, mut level) = (PerAxis::new(), object.clone());
    while is_sequence(&level) {
        if depth + shape.len() >= MAX_RANK {
            refuse!(Shape, NAME, "the sequences nest more than {MAX_RANK} deep, or one contains itself");
        }
        shape.push(level.len()?);
        if shape.ends_with(&[0]) {
            break;
        }
        level = level.get_item(0)?;
    }
    Ok(shape)
}

/// Plain numbers in row-major order, and the dtype that was asked for.
struct Numbers {
    values: SmallVec<[Scalar; 4]>,
    dtype: Option<DType>,
}

impl Numbers {
    fn with_room(shape: &[usize], dtype: Option<DType>) -> Result<Numbers> {
        Layout::contiguous(NAME, shape)?;
        // Counting empty sequences too refuses a nest that shares its levels, and would take years to walk.
        Ok(Numbers { values: reserve(shape.iter().map(|&len| len.max(1)).product())?, dtype })
    }

    /// Appends the numbers in `object`, which should have `shape`. Gives false if it meets something else.
    fn gather(&mut self, object: &Bound<'_, PyAny>, shape: &[usize]) -> Result<bool> {
        let becomes_float = self.dtype.is_some_and(|dtype| dtype.kind() >= Kind::Float);
        match (number::builtin(object, || becomes_float)?, shape) {
            (Some(number), []) => self.values.push(number),
            (None, _) if !is_sequence(object) => return Ok(false),
            (None, [len, inner @ ..]) if object.len()? == *len => {
                let mut gather = |item: Bound<'_, PyAny>| match number::builtin(&item, || becomes_float)? {
                    Some(number) if inner.is_empty() => {
                        self.values.push(number);
                        Ok(true)
                    }
                    _ => self.gather(&item, inner),
                };
                let is_last = |outcome: &Result<bool>| !matches!(outcome, Ok(true));
                let last = match object.cast_exact::<PyList>() {
                    Ok(list) => list.iter().take(*len).map(gather).find(is_last),
                    Err(_) => object.try_iter()?.take(*len).map(|item| gather(item?)).find(is_last),
                };
                return last.unwrap_or(Ok(true));
            }
            _ => refuse!(Shape, NAME, "the sequences are ragged: expected an item of shape {shape:?}"),
        }
        Ok(true)
    }

    fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        let runs = self.values.chunk_by(|a, b| a.default_dtype() == b.default_dtype());
        let inferred = || DType::promote_all(runs.map(|run| run[0].default_dtype()));
        with_dtype!(self.dtype.or_else(inferred).unwrap_or(DType::F64), T => {
            let mut elements = reserve::<[T; 16]>(self.values.len())?;
            for &value in &self.values {
                elements.push(Element::from_bytes(Constant::new(NAME, value, T::DTYPE)?.bytes()));
            }
            Ok(Tensor::from_slice(&elements, shape).map_err(|error| error.during(NAME))?)
        })
    }
}

fn stack(sequence: &Bound<'_, PyAny>, len: usize, dtype: Option<DType>, depth: usize) -> Result<Tensor> {
    let mut parts = reserve::<[_; 0]>(len)?;
    for item in sequence.try_iter()?.take(len) {
        let part = convert::tensor_of(&item?, dtype, depth + 1)?;
        parts.push(part.cast(dtype.unwrap_or(part.dtype()))?.unsqueeze(0)?);
    }
    let joined = Work::reading_all(&parts).run(sequence.py(), || strida::concat(&parts, 0));
    Ok(joined.map_err(|error| error.during(NAME))?)
}

/// An empty vector with room for `len` items. A refusal is an error, where growing a vector would abort.
fn reserve<A: Array>(len: usize) -> Result<SmallVec<A>> {
    let mut items = SmallVec::new();
    let grow = || items.try_reserve_exact(len).map_err(|_| len.saturating_mul(size_of::<A::Item>()));
    strida_core::reserve::retry(grow).map_err(|error| error.during(NAME))?;
    Ok(items)
}
