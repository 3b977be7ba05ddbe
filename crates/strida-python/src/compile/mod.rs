//! `strida.compile`: takes the arrays out of a call, and leaves the rest to the engine's [`Traces`].

mod key;
mod names;
mod tree;

use std::borrow::Borrow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;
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
    /// Nothing that is done under this lock runs Python code.
    names: Mutex<Names>,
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
        let py = args.py();
        if !self.names().hold(py) {
            self.traces.clear();
        }
        // A call of arrays alone, as most are, has an empty key and needs no tree.
        let is_flat = kwargs.is_none() && args.as_slice().iter().all(|arg| arg.is_exact_instance_of::<Array>());
        if is_flat {
            let arrays = args.as_slice().iter().filter_map(|arg| arg.cast_exact::<Array>().ok());
            return self.call(py, &[], arrays, || Call::of(args, None, &mut Vec::new()));
        }
        let (mut arrays, mut key) = (Vec::new(), Vec::new());
        let call = Call::of(args, kwargs, &mut arrays)?;
        for tree in [&call.args].into_iter().chain(&call.kwargs) {
            key::describe(tree, self.objects.bind(py), &mut key)?;
        }
        self.call(py, &key, arrays.iter(), || Ok(&call))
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
    /// Replays, traces or simply makes the `call` on `arrays` that `key` describes.
    #[inline(always)]
    fn call<'a, 'py: 'a, C: Borrow<Call>>(
        &self,
        py: Python<'py>,
        key: &[u64],
        arrays: impl Iterator<Item = &'a Bound<'py, Array>> + Clone,
        call: impl Fn() -> Result<C>,
    ) -> Result<Bound<'py, PyAny>> {
        let mut tensors = SmallVec::<[_; 8]>::new();
        arrays.clone().for_each(|array| tensors.push(array.get().read()));
        let arguments: SmallVec<[_; 8]> = tensors.iter().collect();
        let trace = self.traces.select(key, &arguments, |traced| self.trace(py, call()?.borrow(), traced))?;
        let work = Work::reading_all(&tensors);
        // Snapshots are dropped before any write, which they would turn into a copy.
        let Some(trace) = trace else {
            drop(arguments);
            drop(tensors);
            return call()?.borrow().make(self.function.bind(py), arrays.map(|array| array.clone().unbind()));
        };
        let work = work.max(Work(trace.work()));
        if let (Tree::Array, []) = (trace.notes(), trace.updated()) {
            return Ok(Array::compute(py, work, || self.traces.run(&trace, &arguments))?.into_bound(py).into_any());
        }
        let mut results: Vec<_> = work.run(py, || self.traces.run(&trace, &arguments))?;
        drop(arguments);
        drop(tensors);
        let (arrays, updates) = (arrays.collect::<SmallVec<[_; 8]>>(), results.len() - trace.updated().len());
        for (&index, value) in trace.updated().iter().zip(results.drain(updates..)) {
            let array = arrays[index].get();
            array.change(py, value, |value| array.write(value))?;
        }
        let results =
            results.into_iter().map(|tensor| tuple::array(py, tensor)).collect::<Result<SmallVec<[_; 8]>>>()?;
        trace.notes().build(py, &mut results.into_iter())
    }

    /// Makes `call` with arrays over the `traced` tensors.
    fn trace(&self, py: Python<'_>, call: &Call, traced: Vec<Tensor>) -> Result<Traced<Tree>> {
        let buffers: Vec<_> = traced.into_iter().map(Buffer::adopt).collect();
        let arrays = buffers.iter().map(|buffer| object::new(py, buffer.clone())).collect::<Result<Vec<_>>>()?;
        let (result, mut outputs) = (call.make(self.function.bind(py), arrays.into_iter())?, Vec::new());
        let notes = Tree::of(&result, &mut outputs, 0)?;
        notes.check_result(py)?;

        let names = Names::of(self.function.bind(py))?;
        let _before = std::mem::replace(&mut *self.names(), names);
        let written = buffers.iter().enumerate().filter(|(_, buffer)| buffer.version() > 0);
        let updates = written.map(|(index, buffer)| Ok((index, buffer.read()?))).collect::<Result<_>>()?;
        Ok(Traced { outputs: outputs.iter().map(|array| array.get().read()).collect(), updates, notes })
    }

    fn names(&self) -> MutexGuard<'_, Names> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
            args: Tree::of(args, arrays, 0)?,
            kwargs: kwargs.map(|kwargs| Tree::of(kwargs, arrays, 0)).transpose()?,
        })
    }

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
