//! Functions that bring their own derivative. One rule, in either direction, serves both modes.

use std::sync::Arc;

use strida_core::{Result, error};
use strida_threads::fork::Foreign;

use super::level::{Level, Role};
use super::rules::kept;
use super::split::Split;
use super::tape::Tape;
use super::{Deltas, Like, on_lists, present};
use crate::arg::{Held, Term};
use crate::compile::gather;
use crate::{Tensor, Tensors};

/// `function`, with `rule` as its pullback. That is given the arguments, the results and their cotangents, and returns a
/// cotangent for each argument. Those of integer arguments are ignored.
///
/// Higher derivatives are those of the rule. Anything that is differentiated must be an argument, and not captured.
///
/// ```
/// use strida::{custom_vjp, grad, prelude::*};
///
/// // Rounds, but passes the gradient straight through.
/// let round = custom_vjp(|x: Tensor| x.round(), |_, _, g| Ok(g));
/// assert_eq!(grad(|x| round(x).square())(Tensor::new(2.7)?).item::<f64>()?, 6.0);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn custom_vjp<A: Tensors, R: Tensors>(
    function: impl Fn(A) -> Result<R>,
    rule: impl Fn(A, R, R) -> Result<A> + Send + Sync + 'static,
) -> impl Fn(A) -> Result<R> {
    type Rule = dyn Fn([Vec<Tensor>; 3]) -> Result<Vec<Tensor>> + Send + Sync;
    fn call(function: &Function<'_>, rule: &Arc<Rule>, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        with_pullback(arguments, function, |arguments: Vec<Tensor>| {
            let (results, rule) = (call(function, rule, arguments.clone())?, Arc::clone(rule));
            let [arguments, own] = [all_kept(&arguments)?, all_kept(&results)?];
            Ok((results, move |cotangents| rule([arguments.clone(), own.clone(), cotangents])))
        })
    }
    let rule: Arc<Rule> = Arc::new(move |[arguments, results, cotangents]: [Vec<Tensor>; 3]| {
        rule(gather(arguments)?, gather(results)?, gather(cotangents)?).map(A::into_list)
    });
    move |arguments| gather(call(&|arguments| on_lists(&function, arguments), &rule, arguments.into_list())?)
}

type Function<'a> = dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>> + 'a;

/// Like [`custom_vjp`], for a rule that chooses what to keep. If any of `arguments` is being differentiated, `forward`
/// gives the results and their pullback. Otherwise `function` gives the results.
pub fn with_pullback<A: Tensors, R: Tensors, P: Fn(R) -> Result<A> + Send + Sync + 'static>(
    mut arguments: A,
    function: impl FnOnce(A) -> Result<R>,
    forward: impl FnOnce(A) -> Result<(R, P)>,
) -> Result<R> {
    const NAME: &str = "custom_vjp";
    if !arguments.as_mut_list().iter().any(Tensor::is_tracked) {
        return function(arguments);
    }
    let arguments = arguments.into_list();
    let Some((split, values)) = split(&arguments)? else { return function(gather(arguments)?) };
    let (kinds, is_forward) = (Like::all(&values), split.is_forward());
    let (results, pullback) = forward(gather(values)?)?;
    let results = uncaptured(NAME, &split, results.into_list())?;
    let (own, pullback) = (Like::all(&results), Foreign::new(pullback));
    let pull = move |cotangents: Deltas| {
        let cotangents = Like::fill(&own, cotangents)?;
        let cotangents = on_lists(&*pullback, if is_forward { off_zero(cotangents)? } else { cotangents })?;
        Like::check(NAME, "cotangent", &kinds, present(cotangents))
    };
    gather(split.join(results, Box::new(pull))?)
}

/// `function`, with `rule` as its derivative. That is given the arguments and a tangent for each, and returns the results
/// and their tangents, which must be linear in those.
///
/// Higher derivatives are those of the rule. Anything that is differentiated must be an argument, and not captured.
///
/// ```
/// use strida::{custom_jvp, grad, prelude::*};
///
/// let softplus = |x: Tensor| x.exp().log1p();
/// let steady = custom_jvp(softplus, |x, tangent| Ok((softplus(x.clone())?, (x.sigmoid() * tangent)?)));
/// assert_eq!(grad(steady)(Tensor::new(1000.0)?).item::<f64>()?, 1.0);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn custom_jvp<A: Tensors, R: Tensors>(
    function: impl Fn(A) -> Result<R>,
    rule: impl Fn(A, A) -> Result<(R, R)>,
) -> impl Fn(A) -> Result<R> {
    const NAME: &str = "custom_jvp";
    move |arguments| {
        let arguments = arguments.into_list();
        let Some((split, values)) = split(&arguments)? else { return function(gather(arguments)?) };
        let given = (0..values.len()).map(|place| split.tangent(place).cloned()).collect();
        let (tangents, mut results) = (Like::fill(&Like::all(&values), given)?, Vec::new());
        let push = |tangents| {
            let (own, tangents) = rule(gather(values)?, gather(tangents)?)?;
            results = own.into_list();
            let kinds = Like::all(&results);
            Like::fill(&kinds, Like::check(NAME, "tangent", &kinds, present(tangents.into_list()))?)
        };
        if split.is_forward() {
            let tangents = uncaptured(NAME, &split, push(tangents)?)?;
            let results = uncaptured(NAME, &split, results)?;
            return gather(split.along(results, present(tangents))?);
        }
        // The rule is linear in the tangents, so its pullback anywhere is the function's.
        let (tangents, tape) = Tape::record(Role::Transposition, off_zero(tangents)?, push)?;
        uncaptured(NAME, &split, tangents)?;
        let results = uncaptured(NAME, &split, results)?;
        gather(split.join(results, Box::new(move |cotangents| tape.pull(cotangents)))?)
    }
}

/// The split of `arguments`, and their values beneath it.
pub(super) fn split(arguments: &[Tensor]) -> Result<Option<(Split, Vec<Tensor>)>> {
    let split = Split::of(&arguments.iter().map(Term::Tensor).collect::<Vec<_>>())?;
    Ok(split.map(|split| {
        let values = split.values.iter().filter_map(Held::tensor).cloned().collect();
        (split, values)
    }))
}

/// Placeholders for a rule that is being transposed, which may well take a shortcut for `zeros`.
fn off_zero(zeros: Vec<Tensor>) -> Result<Vec<Tensor>> {
    zeros.into_iter().map(|zero| if zero.can_vary() { zero + 1.0 / 1024.0 } else { Ok(zero) }).collect()
}

fn all_kept(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    tensors.iter().map(kept).collect()
}

/// Refuses `results` with a derivative that did not come through the arguments, and so would bypass the rule.
pub(super) fn uncaptured(operation: &'static str, split: &Split, results: Vec<Tensor>) -> Result<Vec<Tensor>> {
    if Level::innermost(&results).is_some_and(|level| level.depth >= split.level.depth) {
        return Err(error!(
            Trace,
            operation, "the function captures a value that is being differentiated; pass it instead"
        ));
    }
    Ok(results)
}
