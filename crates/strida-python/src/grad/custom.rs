//! Functions that bring their own derivative, or are run again for it.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use strida::{Tensor, TensorResult};

use super::Object;
use super::callback::{engine, python};
use super::held::Held;
use super::nest::{Nest, Nests, pair, places};
use crate::arguments::Integers;
use crate::error::{Result, refuse};
use crate::tree::Tree;
use crate::wrapper::Fields;
use crate::{add_functions, wrapper};

type List = Vec<Tensor>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Vjp,
    Jvp,
    Checkpoint,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Vjp => "custom_vjp",
            Kind::Jvp => "custom_jvp",
            Kind::Checkpoint => "checkpoint",
        }
    }
}

/// A function with its own way to be differentiated. `custom_vjp`, `custom_jvp` and `checkpoint` make one.
///
/// Its rules are attributes, where `compile` finds the arrays that they name.
#[pyclass(frozen, dict, weakref, module = "strida")]
struct Custom(Fields<Customised>);

struct Customised {
    kind: Kind,
    function: Py<PyAny>,
    nondiff_argnums: Integers,
}

fn custom<'py>(kind: Kind, function: &Object<'py>, nondiff_argnums: Integers) -> Result<Object<'py>> {
    wrapper::of(
        kind.name(),
        function,
        Custom(Fields::new(Customised { kind, function: function.clone().unbind(), nondiff_argnums })),
    )
}

/// `function`, whose derivatives come from what its `defvjp` is given. The arguments at `nondiff_argnums` may be any
/// objects.
#[pyfunction(signature = (function, /, nondiff_argnums=Integers::default()), text_signature = "(function, /, nondiff_argnums=())")]
fn custom_vjp<'py>(function: &Object<'py>, nondiff_argnums: Integers) -> Result<Object<'py>> {
    custom(Kind::Vjp, function, nondiff_argnums)
}

/// `function`, whose derivatives come from what its `defjvp` is given. The arguments at `nondiff_argnums` may be any
/// objects.
#[pyfunction(signature = (function, /, nondiff_argnums=Integers::default()), text_signature = "(function, /, nondiff_argnums=())")]
fn custom_jvp<'py>(function: &Object<'py>, nondiff_argnums: Integers) -> Result<Object<'py>> {
    custom(Kind::Jvp, function, nondiff_argnums)
}

/// `function`, with only its arguments kept for `grad` and `vjp`, which run it again. That trades time for memory.
///
/// It must give the same results each time, and pass out what is differentiated only by returning it.
#[pyfunction(signature = (function, /))]
fn checkpoint<'py>(function: &Object<'py>) -> Result<Object<'py>> {
    custom(Kind::Checkpoint, function, Integers::default())
}

#[pymethods]
impl Custom {
    /// `forward(*args)` returns `(result, residuals)`. `backward(*nondiff_args, residuals, cotangent)` returns a tuple
    /// with a cotangent, or `None`, for each of the other arguments.
    #[pyo3(signature = (forward, backward, /))]
    fn defvjp(slf: &Bound<'_, Self>, forward: Object<'_>, backward: Object<'_>) -> Result<()> {
        Custom::define(slf, Kind::Vjp, &[forward, backward])
    }

    /// `rule(*nondiff_args, args, tangents)` returns `(result, tangent)`, and is linear in the tangents.
    #[pyo3(signature = (rule, /))]
    fn defjvp<'py>(slf: &Bound<'py, Self>, rule: Object<'py>) -> Result<Object<'py>> {
        Custom::define(slf, Kind::Jvp, std::slice::from_ref(&rule)).map(|()| rule)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        args: Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Object<'py>> {
        let (py, Customised { kind, function, nondiff_argnums }) = (slf.py(), &*slf.get().0);
        let (name, args) = (kind.name(), by_position(kind.name(), function.bind(py), args, kwargs)?);
        let fixed = match kind {
            Kind::Checkpoint => without_arrays(&args)?,
            _ => places(name, nondiff_argnums, args.len())?,
        };
        let varying: Vec<_> = (0..args.len()).filter(|place| !fixed.contains(place)).collect();
        let (arguments, tensors) = Nests::of(name, &args, varying.iter().copied(), Nest::of)?;
        if !tensors.iter().any(Tensor::is_tracked) {
            return Ok(function.bind(py).call1(args)?);
        }
        let rules = match slf.getattr(RULES) {
            Err(_) if *kind != Kind::Checkpoint => refuse!(Trace, name, "the function has not been given its rule"),
            rules => Held::new(rules.unwrap_or_else(|_| py.None().into_bound(py))),
        };
        // The arrays are not kept among the arguments, where they would outlive their use.
        let args =
            args.iter().enumerate().map(|(place, arg)| if fixed.contains(&place) { arg.unbind() } else { py.None() });
        let (function, args) = (Held::new(function.bind(py).clone()), Held::new(PyTuple::new(py, args)?.into_any()));
        let call =
            Arc::new(Call { kind: *kind, function, rules, args, fixed, varying, arguments, result: OnceLock::new() });
        let results = engine(py, || match kind {
            Kind::Vjp => strida::with_pullback(tensors, |tensors| call.plain(tensors), |tensors| call.forward(tensors)),
            Kind::Jvp => strida::custom_jvp(
                |tensors| call.plain(tensors),
                |tensors, tangents| call.push(tensors, tangents),
            )(tensors),
            Kind::Checkpoint => {
                let call = Arc::clone(&call);
                strida::checkpoint(move |tensors| call.plain(tensors))(tensors)
            }
        })?;
        call.result().build(py, &mut results.into_iter())
    }

    /// Makes such a function in a class a method.
    fn __get__<'py>(slf: Bound<'py, Self>, instance: Object<'py>, _owner: Object<'py>) -> PyResult<Object<'py>> {
        wrapper::method(slf.into_any(), instance)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.0.written().map(|fields| &fields.function))
    }
}

/// The attribute that holds a tuple of rules.
pub(crate) const RULES: &str = "__rules__";

impl Custom {
    fn define(slf: &Bound<'_, Self>, kind: Kind, rules: &[Object<'_>]) -> Result<()> {
        if slf.get().0.kind != kind {
            refuse!(DType, slf.get().0.kind.name(), "only a function that `{}` made takes this rule", kind.name());
        }
        Ok(slf.setattr(RULES, PyTuple::new(slf.py(), rules)?)?)
    }
}

/// The places of the `args` that are neither arrays nor nests of any.
fn without_arrays(args: &Bound<'_, PyTuple>) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for (place, arg) in args.iter().enumerate() {
        let mut arrays = Vec::new();
        Tree::of(Kind::Checkpoint.name(), &arg, &mut arrays)?;
        places.extend(arrays.is_empty().then_some(place));
    }
    Ok(places)
}

/// All the arguments of a call by position, which is how rules take them.
fn by_position<'py>(
    operation: &'static str,
    function: &Object<'py>,
    args: Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> Result<Bound<'py, PyTuple>> {
    let Some(kwargs) = kwargs.filter(|kwargs| !kwargs.is_empty()) else { return Ok(args) };
    let signature = function.py().import("inspect")?.call_method1("signature", (function,))?;
    let bound = signature.call_method("bind", args, Some(kwargs))?;
    bound.call_method0("apply_defaults")?;
    if bound.getattr("kwargs")?.is_truthy()? {
        refuse!(DType, operation, "expected a function that takes all its arguments by position too");
    }
    Ok(bound.getattr("args")?.cast_into().map_err(PyErr::from)?)
}

/// One call with arguments that are being differentiated.
struct Call {
    kind: Kind,
    function: Held,
    rules: Held,
    /// A tuple, with those at the `fixed` places alone.
    args: Held,
    fixed: Vec<usize>,
    varying: Vec<usize>,
    arguments: Nests,
    result: OnceLock<Nest>,
}

impl Call {
    fn plain(&self, tensors: Vec<Tensor>) -> strida::Result<Vec<Tensor>> {
        python(|py| self.returned(&self.call(self.function.bind(py), self.all(py, tensors)?)?))
    }

    fn forward(
        self: &Arc<Self>,
        tensors: Vec<Tensor>,
    ) -> strida::Result<(List, impl Fn(List) -> strida::Result<List> + use<>)> {
        python(|py| {
            let returned = self.call(&self.rules.bind(py).get_item(0)?, self.all(py, tensors)?)?;
            let [result, residuals] = pair(self.kind.name(), "the forward rule", returned)?;
            let (call, residuals) = (Arc::clone(self), Held::new(residuals));
            let backward = move |cotangents: Vec<Tensor>| {
                python(|py| {
                    let cotangent = call.result().build(py, &mut cotangents.into_iter())?;
                    let returned = call.rule(1, [residuals.bind(py).clone(), cotangent])?;
                    call.arguments.deltas(call.kind.name(), "cotangent", &returned)
                })
            };
            Ok((self.returned(&result)?, backward))
        })
    }

    fn push(&self, tensors: Vec<Tensor>, tangents: Vec<Tensor>) -> strida::Result<(Vec<Tensor>, Vec<Tensor>)> {
        python(|py| {
            let given = [self.arguments.build(py, tensors)?, self.arguments.build(py, tangents)?].map(Bound::into_any);
            let primals = given[0].clone();
            let [result, tangent] =
                pair(self.kind.name(), "the rule", self.unchanged(&primals, || self.rule(0, given))?)?;
            Ok((self.returned(&result)?, self.result().deltas("the tangent", &tangent)?))
        })
    }

    /// Calls a rule on the fixed arguments, and then `last`.
    fn rule<'py>(&self, place: usize, last: [Object<'py>; 2]) -> Result<Object<'py>> {
        let py = last[0].py();
        let fixed = self.fixed.iter().map(|&place| self.args.bind(py).get_item(place));
        Ok(self
            .rules
            .bind(py)
            .get_item(place)?
            .call1(PyTuple::new(py, fixed.chain(last.map(Ok)).collect::<PyResult<Vec<_>>>()?)?)?)
    }

    fn all<'py>(&self, py: Python<'py>, tensors: Vec<Tensor>) -> Result<Bound<'py, PyTuple>> {
        self.arguments.among(self.args.bind(py).cast().map_err(PyErr::from)?, &self.varying, tensors)
    }

    fn call<'py>(&self, function: &Object<'py>, args: Bound<'py, PyTuple>) -> Result<Object<'py>> {
        let copies = self.varying.iter().map(|&place| args.get_item(place)).collect::<PyResult<Vec<_>>>()?;
        self.unchanged(PyTuple::new(args.py(), copies)?.as_any(), || Ok(function.call1(args)?))
    }

    /// Runs `job`, and refuses any change that it makes to `copies` of arguments, since the caller would never see it.
    fn unchanged<T>(&self, copies: &Object<'_>, job: impl FnOnce() -> Result<T>) -> Result<T> {
        let (name, mut before, mut after) = (self.kind.name(), Vec::new(), Vec::new());
        Tree::of(name, copies, &mut before)?;
        let states: Vec<_> = before.iter().map(|array| (array.get().0.version(), array.get().read())).collect();
        let result = job()?;
        Tree::of(name, copies, &mut after)?;
        let mut is_same = before.len() == after.len() && before.iter().zip(&after).all(|(old, new)| old.is(new));
        for (array, (version, old)) in before.iter().zip(states) {
            // Lending the memory to another library raises the version too.
            if is_same && array.get().0.version() != version {
                let new = array.get().read();
                let is_equal = new.equal(&old).logical_or(new.isnan().logical_and(old.isnan())).all(..);
                is_same = !new.is_tracked() && is_equal.item()?;
            }
        }
        if !is_same {
            refuse!(Trace, name, "the function writes to an argument; copy that first, and return the new value");
        }
        Ok(result)
    }

    /// Notes how `result` nests, and gives its tensors.
    fn returned(&self, result: &Object<'_>) -> Result<Vec<Tensor>> {
        let nest = if self.kind == Kind::Checkpoint { Nest::of } else { Nest::of_numbers };
        let (nest, tensors) = nest(self.kind.name(), "the result", result)?;
        self.result.get_or_init(|| nest);
        Ok(tensors)
    }

    fn result(&self) -> &Nest {
        self.result.get().expect("the function has returned")
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; checkpoint, custom_jvp, custom_vjp);
    Ok(())
}
