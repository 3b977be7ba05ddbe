//! Derivatives of functions: [`grad`], [`value_and_grad`], [`vjp`] and [`jvp`].
//!
//! A transform opens a `level`, and calls the function on tensors whose data is *tracked* at it. An `operation` on such
//! tensors runs at once on the values beneath, which may be pending, traced, or tracked at an outer level. Then its one
//! entry in `rules` gives a *pullback*: the map from cotangents of its results to those of its operands. Reverse mode
//! keeps that on a `tape`, and forward mode applies its transpose there and then.
//!
//! Rules are plain tensor code. So they fuse, run on any device, compile, and have derivatives of their own.

mod checkpoint;
mod custom;
mod level;
mod like;
mod operation;
mod rules;
mod split;
mod tape;
mod views;
mod write;

use std::marker::PhantomData;

use strida_core::{Kind, Result, error};

pub use self::checkpoint::checkpoint;
pub use self::custom::{custom_jvp, custom_vjp, with_pullback};
use self::level::{Level, Link, Mode, Role};
pub(crate) use self::level::{Tracked, is_differentiating};
use self::like::Like;
pub(crate) use self::operation::{apply, apply_one, copy, transfer};
pub(crate) use self::rules::no_derivative;
use self::tape::Tape;
pub(crate) use self::write::overwrite;
use crate::compile::gather;
use crate::{Tensor, Tensors};

/// A tangent or a cotangent for each of some tensors. `None` stands for zeros.
type Deltas = Vec<Option<Tensor>>;

/// Gives the cotangents of some operands from those of their results, of which at least one is present. It may leave an
/// operand's cotangent with axes that the operand was broadcast along.
type Pull = Box<dyn Fn(Deltas) -> Result<Deltas> + Send + Sync>;

/// The gradient of `function`, whose result is one real number with no axes, with respect to each of its arguments.
///
/// Tensors that it captures are constants. It may read its values and branch on them, unless it is being
/// [compiled](crate::compile). For a complex argument, the gradient's parts are those with respect to the argument's.
///
/// ```
/// use strida::{grad, prelude::*};
///
/// let cube = |x: Tensor| x.pow(3);
/// assert_eq!(grad(cube)(Tensor::new(2.0)?).item::<f64>()?, 12.0);
/// assert_eq!(grad(grad(cube))(Tensor::new(0.5)?).item::<f64>()?, 3.0);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn grad<A: Tensors>(function: impl Fn(A) -> Result<Tensor>) -> impl Fn(A) -> Result<A> {
    let both = value_and_grad(function);
    move |arguments| both(arguments).map(|(_, gradients)| gradients)
}

/// Like [`grad`], with the function's results. If it has several, the first is differentiated.
pub fn value_and_grad<A: Tensors, R: Tensors>(function: impl Fn(A) -> Result<R>) -> impl Fn(A) -> Result<(R, A)> {
    const NAME: &str = "grad";
    move |arguments| {
        let (arguments, kinds) = inexact(NAME, arguments)?;
        let (results, tape) = Tape::record(Role::Transform, arguments, |tracked| on_lists(&function, tracked))?;
        let loss = results.first().ok_or_else(|| error!(Value, NAME, "the function has no results"))?;
        if loss.rank() > 0 {
            return Err(error!(Shape, NAME, "expected a loss with no axes; sum it, or use `vjp`").with([loss.spec()]));
        } else if loss.dtype.kind() != Kind::Float {
            return Err(error!(DType, NAME, "expected a loss of a real float dtype").with([loss.spec()]));
        }
        let one = Tensor::filled(NAME, loss.context(), &[], 1.into(), loss.dtype)?;
        Ok((gather(results)?, gather(Like::fill(&kinds, tape.into_pull(vec![Some(one)])?)?)?))
    }
}

/// The results of `function` on `arguments`, and the map from cotangents of those to cotangents of these.
///
/// ```
/// use strida::prelude::*;
///
/// let (squares, pullback) = strida::vjp(|x: Tensor| x.square(), Tensor::new([1.0, 3.0])?)?;
/// assert_eq!(squares.to_vec::<f64>()?, [1.0, 9.0]);
/// assert_eq!(pullback.call(Tensor::new([0.0, 1.0])?).to_vec::<f64>()?, [0.0, 6.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn vjp<A: Tensors, R: Tensors>(function: impl FnOnce(A) -> Result<R>, arguments: A) -> Result<(R, Pullback<A, R>)> {
    let (arguments, kinds) = inexact("vjp", arguments)?;
    let (results, tape) = Tape::record(Role::Transform, arguments, |tracked| on_lists(function, tracked))?;
    let pullback = Pullback { tape, arguments: kinds, results: Like::all(&results), _types: PhantomData };
    Ok((gather(results)?, pullback))
}

/// The vector-Jacobian product of one call. It keeps what that needs alive, and may be used any number of times.
pub struct Pullback<A, R> {
    tape: Tape,
    arguments: Vec<Like>,
    results: Vec<Like>,
    _types: PhantomData<fn(R) -> A>,
}

impl<A: Tensors, R: Tensors> Pullback<A, R> {
    /// The cotangents of the arguments, given one with the dtype and shape of each result.
    pub fn call(&self, cotangents: R) -> Result<A> {
        let cotangents = Like::check("vjp", "cotangent", &self.results, present(cotangents.into_list()))?;
        gather(Like::fill(&self.arguments, self.tape.pull(cotangents)?)?)
    }
}

/// The results of `function` on `arguments`, and their derivatives along `tangents`, which are like the arguments.
///
/// Nothing is kept from step to step, so this takes about twice the function's own memory.
///
/// ```
/// use strida::prelude::*;
///
/// let (x, direction) = (Tensor::new([1.0, 3.0])?, Tensor::new([1.0, -1.0])?);
/// let (_, slopes) = strida::jvp(|x: Tensor| x.square(), x, direction)?;
/// assert_eq!(slopes.to_vec::<f64>()?, [2.0, -6.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn jvp<A: Tensors, R: Tensors>(function: impl FnOnce(A) -> Result<R>, arguments: A, tangents: A) -> Result<(R, R)> {
    const NAME: &str = "jvp";
    let (arguments, kinds) = inexact(NAME, arguments)?;
    let tangents = Like::check(NAME, "tangent", &kinds, present(tangents.into_list()))?;
    let level = Level::open(Mode::Forward, Role::Transform);
    let tracked = arguments.into_iter().zip(tangents).map(|(argument, tangent)| level.along(argument, tangent));
    let (mut results, mut tangents) = (Vec::new(), Vec::new());
    for result in on_lists(function, tracked.collect::<Result<_>>()?)? {
        let (value, link) = level.peel(&result)?;
        tangents.push(link.and_then(Link::tangent).map_or_else(|| Like::of(&value).zeros(), Ok)?);
        results.push(value);
    }
    Ok((gather(results)?, gather(tangents)?))
}

impl Tensor {
    /// The same values, as a constant of every derivative that is being taken.
    pub fn stop_gradient(&self) -> Tensor {
        Tensor { dtype: self.dtype, layout: self.layout.clone(), data: self.data.untracked().clone() }
    }

    /// Whether the values depend on an argument of a function that is being differentiated now.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.data.is_tracked()
    }
}

/// The `arguments` and what they are like, unless one holds integers or bools.
fn inexact(operation: &'static str, arguments: impl Tensors) -> Result<(Vec<Tensor>, Vec<Like>)> {
    let arguments = arguments.into_list();
    let kinds = Like::all(&arguments);
    match arguments.iter().position(|argument| argument.dtype.kind() < Kind::Float) {
        None => Ok((arguments, kinds)),
        Some(place) => Err(error!(DType, operation, "argument {place} has no derivative; cast it to a float dtype")
            .with([arguments[place].spec()])),
    }
}

fn present(tensors: Vec<Tensor>) -> Deltas {
    tensors.into_iter().map(Some).collect()
}

/// Calls `function`, which groups its arguments and results, on plain lists.
fn on_lists<A: Tensors, R: Tensors>(
    function: impl FnOnce(A) -> Result<R>,
    arguments: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    function(gather(arguments)?).map(R::into_list)
}
