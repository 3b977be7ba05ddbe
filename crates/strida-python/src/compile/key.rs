//! All of a call but its arrays, as words. Calls with the same words share their traces.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyWeakrefReference};

use crate::error::{Result, refuse, type_name};
use crate::tree::{Tree, is_number};

/// The most objects that are remembered. One that is forgotten gets a new number, and so a new trace.
const MAX_OBJECTS: usize = 1024;

/// The first word of each part of a key. The second is a length, a number's bits, or an object's number.
enum Tag {
    Array,
    Tuple,
    List,
    Dict,
    Float,
    Integer,
    Object,
}

/// Adds the words of `tree` to `key`. `objects` maps what is neither array nor container to a number.
pub(super) fn describe(tree: &Tree, objects: &Bound<'_, PyDict>, key: &mut Vec<u64>) -> Result<()> {
    tree.walk(&mut |tree| {
        let mut add = |(tag, word): (Tag, u64)| key.extend([tag as u64, word]);
        let other = |object: &Py<PyAny>| identify(object.bind(objects.py()), objects);
        match tree {
            Tree::Array | Tree::Converted => add((Tag::Array, 0)),
            Tree::Other(object) => add(other(object)?),
            Tree::Tuple(class, items) => {
                add((Tag::Tuple, 2 * items.len() as u64 + u64::from(class.is_some())));
                class.iter().try_for_each(|class| other(class).map(&mut add))?;
            }
            Tree::List(items) => add((Tag::List, items.len() as u64)),
            Tree::Dict(items) => {
                add((Tag::Dict, items.len() as u64));
                items.iter().try_for_each(|(name, _)| other(name).map(&mut add))?;
            }
        }
        Ok(())
    })
}

fn identify(object: &Bound<'_, PyAny>, objects: &Bound<'_, PyDict>) -> Result<(Tag, u64)> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Ok((Tag::Float, float.value().to_bits()));
    }
    if let Some(integer) = object.cast_exact::<PyInt>().ok().and_then(|integer| integer.extract::<i64>().ok()) {
        return Ok((Tag::Integer, integer as u64));
    }
    if object.hash().is_err() {
        let name = type_name(object);
        refuse!(DType, "compile", "expected arrays and hashable values in tuples, lists and dicts, not {name}");
    }
    let identity = if object.is_none() || object.is_exact_instance_of::<PyString>() {
        object.clone()
    } else if is_number(object)? {
        // Equality would confuse the two zeros, and never find a NaN again.
        object.repr()?.into_any()
    } else {
        // A weak reference stands for its object while that lives, and does not keep a model alive.
        let is_identity = object.get_type().getattr("__eq__")?.is(object.py().get_type::<PyAny>().getattr("__eq__")?);
        is_identity
            .then(|| PyWeakrefReference::new(object).ok())
            .flatten()
            .map_or_else(|| object.clone(), Bound::into_any)
    };
    let entry = (object.get_type(), identity).into_pyobject(object.py())?;
    if let Some(number) = objects.get_item(&entry)? {
        return Ok((Tag::Object, number.extract()?));
    }
    if objects.len() == MAX_OBJECTS {
        objects.clear();
    }
    let number = NEXT.fetch_add(1, Relaxed);
    objects.set_item(entry, number)?;
    Ok((Tag::Object, number))
}
