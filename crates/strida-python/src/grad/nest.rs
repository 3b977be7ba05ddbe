//! Arguments and results as the lists of tensors that the engine differentiates, and their tangents and cotangents.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Buffer, Kind, Tensor};

use crate::array::Array;
use crate::dtype::name_of;
use crate::error::{Result, refuse, type_name};
use crate::tree::{Tree, is_number, is_plain};
use crate::{convert, object};

/// How some arrays nest, and what each is like.
pub(super) struct Nest {
    operation: &'static str,
    tree: Tree,
    /// They take no memory.
    zeros: Vec<Tensor>,
}

impl Nest {
    /// An `object` of arrays and plain values, which `what` names in an error. No array may hide in it.
    pub(super) fn of(operation: &'static str, what: &str, object: &Bound<'_, PyAny>) -> Result<(Nest, Vec<Tensor>)> {
        let mut arrays = Vec::new();
        let tree = Tree::of(operation, object, &mut arrays)?;
        Nest::checked(operation, what, object.py(), tree, &arrays, |leaf| Ok(is_plain(leaf) || is_number(leaf)?))
    }

    /// Like [`of`](Self::of), with its numbers made arrays.
    pub(super) fn of_numbers(
        operation: &'static str,
        what: &str,
        object: &Bound<'_, PyAny>,
    ) -> Result<(Nest, Vec<Tensor>)> {
        let mut arrays = Vec::new();
        let tree = Tree::of_numbers(operation, object, &mut arrays)?;
        Nest::checked(operation, what, object.py(), tree, &arrays, |leaf| Ok(is_plain(leaf)))
    }

    /// An argument that is differentiated, whose numbers become arrays. Beside those it may hold only `None`.
    pub(super) fn of_argument(
        operation: &'static str,
        what: &str,
        object: &Bound<'_, PyAny>,
    ) -> Result<(Nest, Vec<Tensor>)> {
        let (py, mut arrays) = (object.py(), Vec::new());
        let tree = Tree::of_numbers(operation, object, &mut arrays)?;
        if arrays.iter().any(|array| array.get().dtype().kind() < Kind::Float) {
            let mut dtypes = arrays.iter().map(|array| array.get().dtype());
            tree.leaves(py, what, &mut |path, leaf| match (!matches!(leaf, Tree::Other(_)))
                .then(|| dtypes.next())
                .flatten()
            {
                Some(dtype) if dtype.kind() < Kind::Float => {
                    refuse!(
                        DType,
                        operation,
                        "{path} is {}, which has no derivative; cast it to a float dtype",
                        name_of(dtype)
                    )
                }
                _ => Ok(()),
            })?;
        }
        Nest::checked(operation, what, py, tree, &arrays, |leaf| Ok(leaf.is_none()))
    }

    /// What a function that is differentiated returned. A number or another library's array in it would be a constant,
    /// and most likely one that has lost its derivative on the way.
    pub(super) fn of_result(operation: &'static str, object: &Bound<'_, PyAny>) -> Result<(Nest, Vec<Tensor>)> {
        let (py, mut arrays) = (object.py(), Vec::new());
        let tree = Tree::of(operation, object, &mut arrays)?;
        if tree.walk(&mut |leaf| if let Tree::Converted = leaf { Err(()) } else { Ok(()) }).is_err() {
            refuse!(DType, operation, "the result has another library's array, which has no derivative");
        }
        Nest::checked(operation, "the result", py, tree, &arrays, |leaf| Ok(leaf.is_none()))
    }

    /// Refuses a leaf that is no array, unless it `is_allowed`.
    fn checked(
        operation: &'static str,
        what: &str,
        py: Python<'_>,
        tree: Tree,
        arrays: &[Bound<'_, Array>],
        is_allowed: impl Fn(&Bound<'_, PyAny>) -> Result<bool>,
    ) -> Result<(Nest, Vec<Tensor>)> {
        let mut check = |path: &str, leaf: &Tree| match leaf {
            Tree::Other(leaf) if !is_allowed(leaf.bind(py))? => {
                let name = type_name(leaf.bind(py));
                refuse!(DType, operation, "expected Strida's arrays in tuples, lists and dicts, but {path} is {name}")
            }
            _ => Ok(()),
        };
        // Paths are only spelled out for an error.
        tree.walk(&mut |leaf| check("", leaf)).or_else(|_| tree.leaves(py, what, &mut check))?;
        let tensors: Vec<_> = arrays.iter().map(|array| array.get().read()).collect();
        let zeros = |x: &Tensor| x.context().enter(|| Tensor::zeros([], x.dtype()))?.broadcast_to(x.shape());
        Ok((Nest { operation, tree, zeros: tensors.iter().map(zeros).collect::<strida::Result<_>>()? }, tensors))
    }

    /// An object that nests like this, around new arrays with the next of `tensors`.
    pub(super) fn build<'py>(
        &self,
        py: Python<'py>,
        tensors: &mut impl Iterator<Item = Tensor>,
    ) -> Result<Bound<'py, PyAny>> {
        let arrays = tensors.take(self.zeros.len()).map(|tensor| object::new(py, Buffer::new(tensor)?));
        self.tree.build(py, &mut arrays.collect::<Result<Vec<_>>>()?.into_iter())
    }

    /// The tangents or cotangents in `object`, which nests like this and which `what` names. `None` stands for zeros.
    pub(super) fn deltas(&self, what: &str, object: &Bound<'_, PyAny>) -> Result<Vec<Tensor>> {
        let mut found = Vec::new();
        if !self.tree.find(object, &mut found)? {
            refuse!(DType, self.operation, "{what} does not nest as its values do");
        }
        let delta = |(given, zeros): (&Bound<'_, PyAny>, &Tensor)| match given.is_none() {
            true => Ok(zeros.clone()),
            false => convert::tensor_in(|| zeros.context().clone(), given, Some(zeros.dtype())),
        };
        found.iter().zip(&self.zeros).map(delta).collect()
    }
}

/// Several arguments, each with a nest of its own.
pub(super) struct Nests(pub(super) Vec<Nest>);

impl Nests {
    /// The arguments at `places`, as `nest` takes each apart.
    pub(super) fn of(
        operation: &'static str,
        args: &Bound<'_, PyTuple>,
        places: impl IntoIterator<Item = usize>,
        nest: impl Fn(&'static str, &str, &Bound<'_, PyAny>) -> Result<(Nest, Vec<Tensor>)>,
    ) -> Result<(Nests, Vec<Tensor>)> {
        let (mut nests, mut tensors) = (Vec::new(), Vec::new());
        for place in places {
            let (nest, own) = nest(operation, &format!("argument {place}"), &args.get_item(place)?)?;
            nests.push(nest);
            tensors.extend(own);
        }
        Ok((Nests(nests), tensors))
    }

    pub(super) fn build<'py>(&self, py: Python<'py>, tensors: Vec<Tensor>) -> Result<Bound<'py, PyTuple>> {
        let mut tensors = tensors.into_iter();
        Ok(PyTuple::new(py, self.0.iter().map(|nest| nest.build(py, &mut tensors)).collect::<Result<Vec<_>>>()?)?)
    }

    /// All of `args`, with those at `places` built around `tensors`.
    pub(super) fn among<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        places: &[usize],
        tensors: Vec<Tensor>,
    ) -> Result<Bound<'py, PyTuple>> {
        let mut all: Vec<_> = args.iter().collect();
        places.iter().zip(self.build(args.py(), tensors)?).for_each(|(&place, built)| all[place] = built);
        Ok(PyTuple::new(args.py(), all)?)
    }

    /// The tangents or cotangents in `objects`, a sequence with one `kind` for each argument.
    pub(super) fn deltas(
        &self,
        operation: &'static str,
        kind: &str,
        objects: &Bound<'_, PyAny>,
    ) -> Result<Vec<Tensor>> {
        let count = self.0.len();
        if !crate::nested::is_sequence(objects) || objects.len()? != count {
            refuse!(DType, operation, "expected a tuple with a {kind} for each of {count} arguments");
        }
        let deltas = |(place, nest): (usize, &Nest)| nest.deltas(&format!("{kind} {place}"), &objects.get_item(place)?);
        Ok(self.0.iter().enumerate().map(deltas).collect::<Result<Vec<_>>>()?.concat())
    }
}

/// The two parts of `object`, which `what` should have returned as a pair.
pub(super) fn pair<'py>(
    operation: &'static str,
    what: &str,
    object: Bound<'py, PyAny>,
) -> Result<[Bound<'py, PyAny>; 2]> {
    if !crate::nested::is_sequence(&object) || object.len()? != 2 {
        refuse!(DType, operation, "expected {what} to return a pair, not {}", type_name(&object));
    }
    Ok([object.get_item(0)?, object.get_item(1)?])
}

/// The places among `count` arguments that `numbers` name. Negative ones count from the end.
pub(super) fn places(operation: &'static str, numbers: &[isize], count: usize) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for &number in numbers {
        match usize::try_from(if number < 0 { number + count as isize } else { number }) {
            Ok(place) if places.contains(&place) => refuse!(Value, operation, "argument {number} is named twice"),
            Ok(place) if place < count => places.push(place),
            _ => {
                refuse!(DType, operation, "there is no argument {number} among the {count} that were given by position")
            }
        }
    }
    Ok(places)
}
