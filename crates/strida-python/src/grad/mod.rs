//! Derivatives of functions, called as JAX's are.

mod callback;
mod custom;
mod held;
mod nest;

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use strida::{Buffer, Tensor};

use self::callback::{engine, python};
pub(crate) use self::custom::RULES;
use self::held::Holdings;
use self::nest::{Nest, Nests, pair, places};
use crate::arguments::Integers;
use crate::error::{Result, refuse, type_name};
use crate::tree::Tree;
use crate::wrapper::Fields;
use crate::{add_functions, object, wrapper};

type Object<'py> = Bound<'py, PyAny>;

/// Which arguments a gradient is for.
#[derive(FromPyObject)]
enum Argnums {
    One(isize),
    Several(Integers),
}

/// A function that gives the gradient of another. `grad` and `value_and_grad` make one.
#[pyclass(frozen, dict, weakref, module = "strida")]
struct Gradient(Fields<Differentiated>);

struct Differentiated {
    function: Py<PyAny>,
    argnums: Argnums,
    has_aux: bool,
    has_value: bool,
}

/// The gradient of `function`, which returns a real array with no axes, with respect to the arguments at `argnums`.
///
/// Those are arrays and numbers, in any nesting of tuples, lists and dicts, and each gradient nests as its argument does.
/// With `has_aux`, the function returns `(loss, aux)` and this gives `(gradient, aux)`.
#[pyfunction(signature = (function, /, argnums=Argnums::One(0), has_aux=false))]
#[pyo3(text_signature = "(function, /, argnums=0, has_aux=False)")]
fn grad<'py>(function: &Object<'py>, argnums: Argnums, has_aux: bool) -> Result<Object<'py>> {
    differentiate(function, argnums, has_aux, false)
}

/// Like `grad`, but gives `(what the function returns, gradient)`.
#[pyfunction(signature = (function, /, argnums=Argnums::One(0), has_aux=false))]
#[pyo3(text_signature = "(function, /, argnums=0, has_aux=False)")]
fn value_and_grad<'py>(function: &Object<'py>, argnums: Argnums, has_aux: bool) -> Result<Object<'py>> {
    differentiate(function, argnums, has_aux, true)
}

fn differentiate<'py>(function: &Object<'py>, argnums: Argnums, has_aux: bool, has_value: bool) -> Result<Object<'py>> {
    let fields = Differentiated { function: function.clone().unbind(), argnums, has_aux, has_value };
    wrapper::of("grad", function, Gradient(Fields::new(fields)))
}

#[pymethods]
impl Gradient {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(&self, args: &Bound<'py, PyTuple>, kwargs: Option<&Bound<'py, PyDict>>) -> Result<Object<'py>> {
        const NAME: &str = "grad";
        let (py, numbers) = match &self.0.argnums {
            Argnums::One(number) => (args.py(), std::slice::from_ref(number)),
            Argnums::Several(numbers) => (args.py(), &numbers[..]),
        };
        let (call, tensors) =
            Call::new(NAME, self.0.function.bind(py), args, kwargs, places(NAME, numbers, args.len())?)?;
        let loss = |tensors| {
            let mut results =
                call.run(tensors, self.0.has_aux, |loss| match loss.is_instance_of::<crate::array::Array>() {
                    true => Ok(()),
                    false => {
                        refuse!(DType, NAME, "expected the loss to be one of Strida's arrays, not {}", type_name(loss))
                    }
                })?;
            Ok(results.swap_remove(0))
        };
        let (value, gradients) = engine(py, || strida::value_and_grad(loss)(tensors))?;
        let gradients = call.arguments.build(py, gradients)?;
        let gradient = if let Argnums::One(_) = self.0.argnums { gradients.get_item(0)? } else { gradients.into_any() };
        let (value, aux) = (object::new(py, Buffer::new(value)?)?, call.returned().aux.as_ref());
        Ok(match (self.0.has_value, aux) {
            (false, None) => Ok(gradient),
            (false, Some(aux)) => (gradient, aux).into_bound_py_any(py),
            (true, None) => (value, gradient).into_bound_py_any(py),
            (true, Some(aux)) => ((value, aux), gradient).into_bound_py_any(py),
        }?)
    }

    /// Makes a gradient in a class a method.
    fn __get__<'py>(slf: Bound<'py, Self>, instance: Object<'py>, _owner: Object<'py>) -> PyResult<Object<'py>> {
        wrapper::method(slf.into_any(), instance)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.0.written().map(|fields| &fields.function))
    }
}

/// One call of a function that is being differentiated.
struct Call {
    operation: &'static str,
    function: Py<PyAny>,
    args: Py<PyTuple>,
    kwargs: Option<Py<PyDict>>,
    /// Of the arguments that are differentiated.
    places: Vec<usize>,
    arguments: Nests,
    returned: OnceLock<Returned>,
}

struct Returned {
    result: Nest,
    /// What the function returned beside its result.
    aux: Option<Py<PyAny>>,
    holdings: Holdings,
}

impl Call {
    /// The call, and the tensors in the arguments at `places`.
    fn new(
        operation: &'static str,
        function: &Object<'_>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        places: Vec<usize>,
    ) -> Result<(Call, Vec<Tensor>)> {
        let (arguments, tensors) = Nests::of(operation, args, places.iter().copied(), Nest::of_argument)?;
        let (function, args, kwargs) =
            (function.clone().unbind(), args.clone().unbind(), kwargs.cloned().map(Bound::unbind));
        Ok((Call { operation, function, args, kwargs, places, arguments, returned: OnceLock::new() }, tensors))
    }

    /// Calls the function on `tensors`, and gives those of its result, which must pass `check`.
    fn run(
        &self,
        tensors: Vec<Tensor>,
        has_aux: bool,
        check: fn(&Object<'_>) -> Result<()>,
    ) -> strida::Result<Vec<Tensor>> {
        python(|py| {
            let args = self.arguments.among(self.args.bind(py), &self.places, tensors)?;
            let kwargs = self.kwargs.as_ref().map(|kwargs| kwargs.bind(py));
            let (returned, holdings) = Holdings::during(|| self.function.bind(py).call(args, kwargs));
            let (result, aux) = match has_aux {
                true => pair(self.operation, "a function with `has_aux`", returned?)
                    .map(|[result, aux]| (result, Some(aux)))?,
                false => (returned?, None),
            };
            check(&result)?;
            let (nest, tensors) = Nest::of_result(self.operation, &result)?;
            self.returned.get_or_init(|| Returned { result: nest, aux: aux.map(Bound::unbind), holdings });
            Ok(tensors)
        })
    }

    fn returned(&self) -> &Returned {
        self.returned.get().expect("the function has returned")
    }

    /// The tuple of `first`, `second`, and anything that the function returned beside its result.
    fn outcome<'py>(first: Object<'py>, second: Object<'py>, aux: Option<&Py<PyAny>>) -> Result<Bound<'py, PyTuple>> {
        let py = first.py();
        Ok(PyTuple::new(
            py,
            [first, second].into_iter().chain(aux.map(|aux| aux.bind(py).clone())).collect::<Vec<_>>(),
        )?)
    }
}

/// Maps a cotangent of a function's result to a tuple with that of each argument. `vjp` makes one.
#[pyclass(frozen, module = "strida")]
pub(crate) struct Pullback {
    pullback: strida::Pullback<Vec<Tensor>, Vec<Tensor>>,
    arguments: Nests,
    result: Nest,
    holdings: Holdings,
}

#[pymethods]
impl Pullback {
    #[pyo3(signature = (cotangent, /))]
    fn __call__<'py>(&self, cotangent: &Object<'py>) -> Result<Bound<'py, PyTuple>> {
        let cotangents = self.result.deltas("the cotangent", cotangent)?;
        self.arguments.build(cotangent.py(), engine(cotangent.py(), || self.pullback.call(cotangents))?)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.holdings.traverse(&visit)
    }
}

/// `(function(*primals), pullback)`, where the pullback maps a cotangent like that result to a tuple like `primals`.
///
/// With `has_aux`, the function returns `(result, aux)` and this gives `(result, pullback, aux)`.
#[pyfunction(signature = (function, /, *primals, has_aux=false))]
fn vjp<'py>(function: &Object<'py>, primals: &Bound<'py, PyTuple>, has_aux: bool) -> Result<Bound<'py, PyTuple>> {
    let (py, (call, tensors)) =
        (function.py(), Call::new("vjp", function, primals, None, (0..primals.len()).collect())?);
    let (results, pullback): (Vec<_>, _) =
        engine(py, || strida::vjp(|tensors| call.run(tensors, has_aux, |_| Ok(())), tensors))?;
    let Returned { result, aux, holdings } = call.returned.into_inner().expect("the function has returned");
    let built = result.build(py, &mut results.into_iter())?;
    let pullback = Pullback { pullback, arguments: call.arguments, result, holdings };
    Call::outcome(built, pullback.into_bound_py_any(py)?, aux.as_ref())
}

/// `function(*primals)`, and its derivative along `tangents`, which are like `primals`.
///
/// With `has_aux`, the function returns `(result, aux)` and this gives `(result, derivative, aux)`.
#[pyfunction(signature = (function, primals, tangents, /, has_aux=false))]
fn jvp<'py>(
    function: &Object<'py>,
    primals: &Object<'py>,
    tangents: &Object<'py>,
    has_aux: bool,
) -> Result<Bound<'py, PyTuple>> {
    const NAME: &str = "jvp";
    if !crate::nested::is_sequence(primals) {
        refuse!(DType, NAME, "expected a tuple of arguments, not {}", type_name(primals));
    }
    let (py, primals) = (function.py(), PyTuple::new(function.py(), primals.extract::<Vec<Object<'py>>>()?)?);
    let (call, tensors) = Call::new(NAME, function, &primals, None, (0..primals.len()).collect())?;
    let tangents = call.arguments.deltas(NAME, "tangent", tangents)?;
    let (results, tangents) =
        engine(py, || strida::jvp(|tensors| call.run(tensors, has_aux, |_| Ok(())), tensors, tangents))?;
    let Returned { result: nest, aux, .. } = call.returned();
    Call::outcome(nest.build(py, &mut results.into_iter())?, nest.build(py, &mut tangents.into_iter())?, aux.as_ref())
}

/// The same values, as a constant of every derivative that is being taken. They may nest in tuples, lists and dicts.
#[pyfunction(signature = (x, /))]
fn stop_gradient<'py>(x: &Object<'py>) -> Result<Object<'py>> {
    let (py, mut arrays) = (x.py(), Vec::new());
    let tree = Tree::of("stop_gradient", x, &mut arrays)?;
    let stopped = arrays.iter().map(|array| object::new(py, Buffer::new(array.get().read().stop_gradient())?));
    tree.build(py, &mut stopped.collect::<Result<Vec<_>>>()?.into_iter())
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; grad, jvp, stop_gradient, value_and_grad, vjp);
    custom::register(module)
}
