//! `strida.compile`: takes the arrays out of a call, and leaves the rest to the engine's [`BufferTraces`].

mod key;
mod search;
mod undo;
mod watch;

use std::borrow::Borrow;
use std::cell::Cell;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;
use strida::{Buffer, BufferTraces, Called, Effects};

use self::search::Search;
use self::undo::Undo;
use self::watch::{Part, Watch, stored_len};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::gil::Work;
use crate::tree::Tree;
use crate::wrapper::Fields;
use crate::{add_functions, object, wrapper};

const NAME: &str = "compile";

/// A function that is traced when it meets new shapes, and otherwise replayed. `compile` makes one.
#[pyclass(frozen, dict, weakref, module = "strida")]
struct Compiled(Fields<Traced>);

struct Traced {
    function: Py<PyAny>,
    traces: BufferTraces<Notes>,
    /// See [`key::describe`].
    objects: Py<PyDict>,
}

/// What a trace needs from Python.
struct Notes {
    results: Tree,
    /// Each is for one of a call's [roots](Call::roots).
    watches: Vec<(usize, Watch)>,
}

/// Makes `function` faster to call again, with the same results to the bit.
///
/// Arguments and results are arrays and plain values, in any nesting of tuples, lists and dicts. The first call with each
/// set of dtypes, layouts and plain values runs `function` on arrays that have no values, and later ones replay what it
/// did to them. So it cannot branch on an argument's values, and its effects on anything but arrays, such as printing,
/// do not happen at each call. Arrays that it captures are read as they are at each call.
#[pyfunction(signature = (function, /))]
fn compile<'py>(function: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    let (py, traces) = (function.py(), BufferTraces::default());
    wrapper::of(
        NAME,
        function,
        Compiled(Fields::new(Traced {
            function: function.clone().unbind(),
            traces,
            objects: PyDict::new(py).unbind(),
        })),
    )
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = args.py();
        // A call of arrays alone, as most are, has an empty key and needs no tree.
        let is_flat = kwargs.is_none() && args.as_slice().iter().all(|arg| arg.is_exact_instance_of::<Array>());
        let function = self.0.function.bind(py);
        if is_flat {
            let arrays = args.as_slice().iter().filter_map(|arg| arg.cast_exact::<Array>().ok());
            let replayed = self.replay(py, &[], arrays, || Call::of(args, None, &mut Vec::new()))?;
            return replayed.map_or_else(|| Ok(function.call1(args)?), Ok);
        }
        let (mut arrays, mut key) = (Vec::new(), Vec::new());
        let call = Call::of(args, kwargs, &mut arrays)?;
        call.trees().try_for_each(|tree| key::describe(tree, self.0.objects.bind(py), &mut key))?;
        match self.replay(py, &key, arrays.iter(), || Ok(&call))? {
            Some(result) => Ok(result),
            None if call.converts() => {
                let (args, kwargs) = call.build(py, arrays.into_iter().map(Bound::unbind))?;
                Ok(function.call(args, kwargs.as_ref())?)
            }
            None => Ok(function.call(args, kwargs)?),
        }
    }

    /// Makes a compiled function in a class a method.
    fn __get__<'py>(
        slf: Bound<'py, Self>,
        instance: Bound<'py, PyAny>,
        _owner: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        wrapper::method(slf.into_any(), instance)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.0.written().map(|fields| &fields.function))?;
        visit.call(self.0.written().map(|fields| &fields.objects))
    }
}

impl Compiled {
    /// The result of the `call` on `arrays` that `key` describes, from a trace. `None` leaves it to the function itself.
    #[inline(always)]
    fn replay<'a, 'py: 'a, C: Borrow<Call>>(
        &self,
        py: Python<'py>,
        key: &[u64],
        arrays: impl Iterator<Item = &'a Bound<'py, Array>> + Clone,
        call: impl Fn() -> Result<C>,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let (function, mut snapshots) = (self.0.function.bind(py), SmallVec::new());
        arrays.clone().for_each(|array| snapshots.push(array.get().read()));
        let hold = |Notes { watches, .. }: &Notes| match &watches[..] {
            [] => true,
            [(0, watch)] => watch.holds(function),
            _ => call().is_ok_and(|call| {
                let roots = call.borrow().roots(function);
                watches.iter().all(|(root, watch)| watch.holds(&roots[*root]))
            }),
        };
        let undo = Cell::new(None::<Box<Undo<'py>>>);
        let take_back = || undo.take().map_or(Ok(()), |undo| undo.restore());
        let record = |traced: &[Buffer]| {
            take_back()?;
            trace(function, call()?.borrow(), traced, &undo)
        };
        let replay = match self.0.traces.select(key, &snapshots, hold, record) {
            Ok(Some(replay)) => replay,
            other => return take_back().map_err(Error::from).and(other.map(|_| None)),
        };
        let (work, tree) = (Work(replay.work()).max(Work::reading_all(&snapshots)), &replay.notes().results);
        let error = if replay.is_simple() && matches!(tree, Tree::Array) {
            match Array::compute(py, work, || replay.run_simple(&snapshots)) {
                Err(Error::Engine(error)) => error,
                result => return Ok(Some(result?.into_bound(py).into_any())),
            }
        } else {
            let buffers: SmallVec<[&Buffer; 8]> = arrays.map(|array| &array.get().0).collect();
            match work.run(py, || replay.run(&buffers, &mut snapshots)) {
                Ok(results) => {
                    let results = results?.into_iter().map(|buffer| object::new(py, buffer));
                    return tree.build(py, &mut results.collect::<Result<SmallVec<[_; 8]>>>()?.into_iter()).map(Some);
                }
                Err(error) => error,
            }
        };
        replay.abandon(error)?;
        take_back()?;
        Ok(None)
    }
}

/// Makes `call` with arrays over the `traced` buffers, and leaves in `undo` the way to take back what else it did.
fn trace<'py>(
    function: &Bound<'py, PyAny>,
    call: &Call,
    traced: &[Buffer],
    undo: &Cell<Option<Box<Undo<'py>>>>,
) -> Result<Called<Notes>> {
    let (py, roots) = (function.py(), call.roots(function));
    let mut search = Search::from(&roots)?;
    undo.set(Some(Box::new(std::mem::take(&mut search.undo))));

    let arrays = traced.iter().map(|buffer| object::new(py, buffer.clone())).collect::<Result<Vec<_>>>()?;
    let (args, kwargs) = call.build(py, arrays.into_iter())?;
    let mut containers = Undo::default();
    let mut unseen: Vec<_> = args.iter().chain(kwargs.iter().flat_map(|kwargs| kwargs.values())).collect();
    while let Some(object) = unseen.pop() {
        containers.note_items(&object)?;
        match object.cast_exact::<PyDict>() {
            Ok(dict) => unseen.extend(dict.values()),
            Err(_) => {
                unseen.extend((0..stored_len(&object).unwrap_or(0)).filter_map(|place| Part::Place(place).of(&object)))
            }
        }
    }

    let mut returned = Vec::new();
    let results = Tree::of(NAME, &function.call(args, kwargs.as_ref())?, &mut returned)?;
    results.check_result(py)?;
    let effects = match search.settle(&roots) {
        // It was given copies of the caller's lists and dicts.
        _ if containers.finds_other_items() => Effects::Lost,
        true => Effects::None,
        false => Effects::Made,
    };
    let returned = returned.iter().map(|array| array.get().0.clone()).collect();
    Ok(Called { returned, effects, notes: Notes { results, watches: search.watches } })
}

/// A call's arguments, without their arrays.
struct Call {
    args: Tree,
    kwargs: Option<Tree>,
}

impl Call {
    /// Adds the arrays to `arrays`.
    fn of<'py>(
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        arrays: &mut Vec<Bound<'py, Array>>,
    ) -> Result<Call> {
        Ok(Call {
            args: Tree::of(NAME, args, arrays)?,
            kwargs: kwargs.map(|kwargs| Tree::of(NAME, kwargs, arrays)).transpose()?,
        })
    }

    fn trees(&self) -> impl Iterator<Item = &Tree> {
        [&self.args].into_iter().chain(&self.kwargs)
    }

    /// Whether any of its arrays is another library's.
    fn converts(&self) -> bool {
        self.trees()
            .any(|tree| tree.walk(&mut |tree| if let Tree::Converted = tree { Err(()) } else { Ok(()) }).is_err())
    }

    /// The objects from which `function` can reach state: itself, and the arguments that are not arrays.
    fn roots<'py>(&self, function: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
        let mut roots = vec![function.clone()];
        self.trees().for_each(|tree| tree.others(function.py(), &mut roots));
        roots
    }

    /// The positional and the keyword arguments, around `arrays`.
    fn build<'py>(
        &self,
        py: Python<'py>,
        mut arrays: impl Iterator<Item = Py<Array>>,
    ) -> Result<(Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>)> {
        let mut build = |tree: &Tree| tree.build(py, &mut arrays);
        let (args, kwargs) = (build(&self.args)?, self.kwargs.as_ref().map(build).transpose()?);
        let kwargs = kwargs.map(Bound::cast_into).transpose().map_err(PyErr::from)?;
        Ok((args.cast_into().map_err(PyErr::from)?, kwargs))
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; compile);
    Ok(())
}
