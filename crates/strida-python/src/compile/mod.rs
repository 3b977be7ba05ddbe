//! `strida.compile`: takes the arrays out of a call, and leaves the rest to the engine's [`Traces`].

mod key;
mod names;
mod tree;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use strida::traces::{Traced, Traces};
use strida::{Buffer, Tensor};

use self::names::Names;
use self::tree::Tree;
use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::{add_functions, object, tuple};

/// A function that is traced when it meets new shapes, and otherwise replayed. `compile` makes one.
#[pyclass(frozen, dict, weakref, module = "strida")]
struct Compiled {
    function: Py<PyAny>,
    /// Each with the tree of its results.
    traces: Traces<Tree>,
    /// See [`key::describe`].
    objects: Py<PyDict>,
    names: Mutex<Arc<Names>>,
}

/// Makes `function` faster to call again, with the same results to the bit.
///
/// Arguments and results are arrays and plain values, in any nesting of tuples, lists and dicts. The first call with each
/// set of dtypes, layouts and plain values runs `function` on arrays that have no values, and later ones replay what it
/// did to them. So it cannot branch on an argument's values, and its effects on anything but arrays, such as printing,
/// happen only when it is traced. Arrays that it captures are read as they are at each call.
#[pyfunction(signature = (function, /))]
fn compile<'py>(function: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    if !function.is_callable() {
        refuse!(DType, "compile", "expected a function, not {}", type_name(function));
    }
    let (py, names) = (function.py(), Mutex::default());
    let compiled = Compiled {
        function: function.clone().unbind(),
        traces: Traces::default(),
        objects: PyDict::new(py).unbind(),
        names,
    };
    Ok(py.import("functools")?.call_method1("update_wrapper", (compiled, function))?)
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, mut arrays, mut key) =
            (args.py(), Vec::with_capacity(args.len()), Vec::with_capacity(2 * args.len() + 2));
        let call = Call {
            args: Tree::of(args, &mut arrays, 0)?,
            kwargs: kwargs.map(|kwargs| Tree::of(kwargs, &mut arrays, 0)).transpose()?,
        };
        for tree in [&call.args].into_iter().chain(&call.kwargs) {
            key::describe(tree, self.objects.bind(py), &mut key)?;
        }
        // Looking a name up may run Python code, which must not happen under the lock.
        let names = Arc::clone(&self.names());
        if !names.hold(py) {
            self.traces.clear();
        }
        let tensors: Vec<_> = arrays.iter().map(|array| array.get().read()).collect();
        let arguments: Vec<_> = tensors.iter().collect();
        let Some(trace) = self.traces.select(&key, &arguments, |traced| self.trace(py, &call, traced))? else {
            drop(tensors);
            return call.make(self.function.bind(py), arrays.into_iter().map(Bound::unbind));
        };
        let work = Work(trace.work()).max(Work::reading_all(&tensors));
        let mut results = work.run(py, || self.traces.run(&trace, &arguments))?;
        // Snapshots would make the writes copy.
        drop(tensors);
        let updates = results.drain(results.len() - trace.updated().len()..);
        for (&index, value) in trace.updated().iter().zip(updates) {
            let array = arrays[index].get();
            array.change(py, value, |value| array.write(value))?;
        }
        let results = results.into_iter().map(|tensor| tuple::array(py, tensor)).collect::<Result<Vec<_>>>()?;
        trace.notes().build(py, &mut results.into_iter())
    }

    /// Makes a compiled function in a class a method.
    fn __get__<'py>(
        slf: Bound<'py, Self>,
        instance: Bound<'py, PyAny>,
        _owner: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match instance.is_none() {
            true => Ok(slf.into_any()),
            false => slf
                .py()
                .import(intern!(slf.py(), "types"))?
                .call_method1(intern!(slf.py(), "MethodType"), (slf, instance)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.objects)?;
        self.names.try_lock().map_or(Ok(()), |names| names.traverse(&visit))
    }
}

impl Compiled {
    /// Makes `call` with arrays over the `traced` tensors.
    fn trace(&self, py: Python<'_>, call: &Call, traced: Vec<Tensor>) -> Result<Traced<Tree>> {
        let buffers: Vec<_> = traced.into_iter().map(Buffer::adopt).collect();
        let arrays = buffers.iter().map(|buffer| object::new(py, buffer.clone())).collect::<Result<Vec<_>>>()?;
        let (result, mut outputs) = (call.make(self.function.bind(py), arrays.into_iter())?, Vec::new());
        let notes = Tree::of(&result, &mut outputs, 0)?;
        notes.check_result(py)?;

        let names = Names::of(self.function.bind(py))?;
        let _before = std::mem::replace(&mut *self.names(), Arc::new(names));
        let written = buffers.iter().enumerate().filter(|(_, buffer)| buffer.version() > 0);
        let updates = written.map(|(index, buffer)| Ok((index, buffer.read()?))).collect::<Result<_>>()?;
        Ok(Traced { outputs: outputs.iter().map(|array| array.get().read()).collect(), updates, notes })
    }

    fn names(&self) -> MutexGuard<'_, Arc<Names>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A call's arguments, without their arrays.
struct Call {
    args: Tree,
    kwargs: Option<Tree>,
}

impl Call {
    fn make<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        mut arrays: impl Iterator<Item = Py<Array>>,
    ) -> Result<Bound<'py, PyAny>> {
        let mut build = |tree: &Tree| tree.build(function.py(), &mut arrays);
        let (args, kwargs) = (build(&self.args)?, self.kwargs.as_ref().map(build).transpose()?);
        let kwargs = kwargs.map(Bound::cast_into::<PyDict>).transpose().map_err(PyErr::from)?;
        Ok(function.call(args.cast_into::<PyTuple>().map_err(PyErr::from)?, kwargs.as_ref())?)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; compile);
    Ok(())
}
