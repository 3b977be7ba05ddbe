//! Arrays in nested tuples, lists and dicts.

use std::convert::Infallible;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use strida_core::reserve::check_room;
use strida_core::try_collect;

use crate::array::Array;
use crate::convert;
use crate::dtype::PyDType;
use crate::error::{Error, Result, refuse, type_name};

/// The deepest nesting that is followed, which ends the walk of a list that holds itself.
const MAX_DEPTH: usize = 64;
/// The most items in a tree. Lists that share their items can have more than memory would hold.
const MAX_ITEMS: usize = 1 << 22;
/// How often a walk makes sure that there is memory for a call with all its items so far.
const ITEMS_PER_CHECK: usize = 512;
/// Bounds on the bookkeeping of such a call for each item, and how many items an array counts as.
const ITEM_BYTES: usize = 128;
const ITEMS_PER_ARRAY: usize = 10;

/// How arrays nest, and what is beside them.
pub(crate) enum Tree {
    Array,
    /// Another library's array, or a number.
    Converted,
    Other(Py<PyAny>),
    /// With its class, if that is a named tuple's.
    Tuple(Option<Py<PyAny>>, Vec<Tree>),
    List(Vec<Tree>),
    Dict(Vec<(Py<PyAny>, Tree)>),
}

/// The making of a tree.
struct Walk<'a, 'py> {
    operation: &'static str,
    arrays: &'a mut Vec<Bound<'py, Array>>,
    converts_numbers: bool,
    items: usize,
}

impl<'py> Walk<'_, 'py> {
    #[inline]
    fn tree(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> Result<Tree> {
        let Walk { operation, converts_numbers, .. } = *self;
        self.items += 1;
        if self.items.is_multiple_of(ITEMS_PER_CHECK) {
            self.check()?;
        }
        if let Ok(array) = object.cast_exact::<Array>() {
            self.arrays.push(array.clone());
            return Ok(Tree::Array);
        }
        if depth > MAX_DEPTH {
            refuse!(Value, operation, "tuples, lists and dicts are nested more than {MAX_DEPTH} deep");
        }
        let (py, mut branch) = (object.py(), |item: &Bound<'py, PyAny>| self.tree(item, depth + 1));
        Ok(if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            Tree::Tuple(None, try_collect(operation, tuple.as_slice().iter().map(branch))?)
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            Tree::List(try_collect(operation, list.iter().map(|item| branch(&item)))?)
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            let items = dict.copy()?.into_iter().map(|(key, item)| Result::Ok((key.unbind(), branch(&item)?)));
            Tree::Dict(try_collect::<_, Error>(operation, items)?)
        } else if is_plain(object) && !(converts_numbers && is_number(object)?) {
            Tree::Other(object.clone().unbind())
        } else if let Ok(tuple) = object.cast::<PyTuple>()
            && object.get_type().hasattr(intern!(py, "_fields"))?
        {
            let items = try_collect(operation, tuple.as_slice().iter().map(branch))?;
            Tree::Tuple(Some(object.get_type().into_any().unbind()), items)
        } else if is_foreign_array(object)? || (converts_numbers && is_number(object)?) {
            self.arrays.push(convert::asarray(object, None, None, None)?);
            Tree::Converted
        } else {
            Tree::Other(object.clone().unbind())
        })
    }

    #[cold]
    fn check(&self) -> Result<()> {
        if self.items >= MAX_ITEMS {
            refuse!(Value, self.operation, "tuples, lists and dicts have {MAX_ITEMS} items or more");
        }
        Ok(check_room(self.operation, self.items + ITEMS_PER_ARRAY * self.arrays.len(), ITEM_BYTES)?)
    }
}

impl Tree {
    /// The tree of `object`, whose arrays are added to `arrays` on behalf of `operation`. Other libraries' are converted.
    #[inline]
    pub(crate) fn of<'py>(
        operation: &'static str,
        object: &Bound<'py, PyAny>,
        arrays: &mut Vec<Bound<'py, Array>>,
    ) -> Result<Tree> {
        Walk { operation, arrays, converts_numbers: false, items: 0 }.tree(object, 0)
    }

    /// The same, with numbers converted too.
    pub(crate) fn of_numbers<'py>(
        operation: &'static str,
        object: &Bound<'py, PyAny>,
        arrays: &mut Vec<Bound<'py, Array>>,
    ) -> Result<Tree> {
        Walk { operation, arrays, converts_numbers: true, items: 0 }.tree(object, 0)
    }

    /// An object like the one that this is the tree of, around the next of `arrays`.
    pub(crate) fn build<'py>(
        &self,
        py: Python<'py>,
        arrays: &mut impl Iterator<Item = Py<Array>>,
    ) -> Result<Bound<'py, PyAny>> {
        let mut all = |trees: &[Tree]| trees.iter().map(|tree| tree.build(py, arrays)).collect::<Result<Vec<_>>>();
        Ok(match self {
            Tree::Array | Tree::Converted => {
                arrays.next().expect("there is an array for each leaf").into_bound(py).into_any()
            }
            Tree::Other(object) => object.bind(py).clone(),
            Tree::Tuple(None, items) => PyTuple::new(py, all(items)?)?.into_any(),
            Tree::Tuple(Some(class), items) => class.bind(py).call_method1(intern!(py, "_make"), (all(items)?,))?,
            Tree::List(items) => PyList::new(py, all(items)?)?.into_any(),
            Tree::Dict(items) => {
                let dict = PyDict::new(py);
                for (key, tree) in items {
                    dict.set_item(key, tree.build(py, arrays)?)?;
                }
                dict.into_any()
            }
        })
    }

    /// Calls `visit` on this tree and on each within it, parents first.
    pub(crate) fn walk<E>(&self, visit: &mut impl FnMut(&Tree) -> Result<(), E>) -> Result<(), E> {
        visit(self)?;
        match self {
            Tree::Array | Tree::Converted | Tree::Other(_) => Ok(()),
            Tree::Tuple(_, items) | Tree::List(items) => items.iter().try_for_each(|tree| tree.walk(visit)),
            Tree::Dict(items) => items.iter().try_for_each(|(_, tree)| tree.walk(visit)),
        }
    }

    /// Calls `visit` on each leaf, with the indices and keys that lead to it written after `path`.
    pub(crate) fn leaves(
        &self,
        py: Python<'_>,
        path: &str,
        visit: &mut impl FnMut(&str, &Tree) -> Result<()>,
    ) -> Result<()> {
        match self {
            Tree::Array | Tree::Converted | Tree::Other(_) => visit(path, self),
            Tree::Tuple(_, items) | Tree::List(items) => items
                .iter()
                .enumerate()
                .try_for_each(|(place, tree)| tree.leaves(py, &format!("{path}[{place}]"), visit)),
            Tree::Dict(items) => items
                .iter()
                .try_for_each(|(key, tree)| tree.leaves(py, &format!("{path}[{}]", key.bind(py).repr()?), visit)),
        }
    }

    /// Adds to `found` what `object`, which should nest as this tree does, has in place of each array. A `None` stands
    /// for everything below it. Gives whether it does nest so.
    pub(crate) fn find<'py>(&self, object: &Bound<'py, PyAny>, found: &mut Vec<Bound<'py, PyAny>>) -> Result<bool> {
        let py = object.py();
        let (is_kind, branches): (_, Vec<_>) = match self {
            Tree::Array | Tree::Converted => {
                found.push(object.clone());
                return Ok(true);
            }
            Tree::Other(_) => return Ok(true),
            Tree::Tuple(_, items) | Tree::List(items) => (
                object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>(),
                items.iter().enumerate().map(|(place, tree)| (PyInt::new(py, place).into_any(), tree)).collect(),
            ),
            Tree::Dict(items) => (
                object.is_instance_of::<PyDict>(),
                items.iter().map(|(key, tree)| (key.bind(py).clone(), tree)).collect(),
            ),
        };
        if !(object.is_none() || (is_kind && object.len()? == branches.len())) {
            return Ok(false);
        }
        for (key, tree) in branches {
            match if object.is_none() { Ok(object.clone()) } else { object.get_item(key) } {
                Ok(item) if tree.find(&item, found)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Adds the objects beside the arrays to `others`.
    pub(crate) fn others<'py>(&self, py: Python<'py>, others: &mut Vec<Bound<'py, PyAny>>) {
        let Ok(()) = self.walk(&mut |tree| {
            others.extend(if let Tree::Other(object) = tree { Some(object.bind(py).clone()) } else { None });
            Ok::<_, Infallible>(())
        });
    }

    /// Refuses a result that holds an object in which traced arrays could hide.
    pub(crate) fn check_result(&self, py: Python<'_>) -> Result<()> {
        self.walk(&mut |tree| match tree {
            Tree::Other(object) if !is_plain(object.bind(py)) && !is_number(object.bind(py))? => {
                let name = type_name(object.bind(py));
                refuse!(
                    DType,
                    "compile",
                    "expected a result of arrays and plain values in tuples, lists and dicts, not {name}"
                )
            }
            _ => Ok(()),
        })
    }
}

/// Whether `object` is an immutable value that holds no other.
pub(crate) fn is_plain(object: &Bound<'_, PyAny>) -> bool {
    object.is_none()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyBytes>()
        || object.is_exact_instance_of::<PyComplex>()
        || object.is_exact_instance_of::<PyDType>()
}

/// Whether `object` is any library's scalar.
pub(crate) fn is_number(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static NUMBER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    object.get_type().is_subclass(NUMBER.import(object.py(), "numbers", "Number")?)
}

/// Whether `object` is another library's array.
pub(crate) fn is_foreign_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    object.get_type().hasattr(intern!(object.py(), "__dlpack__"))
}
