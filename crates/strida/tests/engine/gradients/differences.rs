//! Checks the derivatives of any function against central differences in `f64`.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Kind, Result, compile, jvp, vjp};

pub(super) type Function<'a> = &'a (dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>> + Sync);

const STEP: f64 = 1e-6;
/// Rounding costs about 1e-10 at that step, and truncation less.
const TOLERANCE: f64 = 2e-7;

/// Numbers from −1 to 1, in both parts if they are complex.
pub(super) fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Tensor {
    let mut part = || Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f64() * 2.0 - 1.0).collect(), shape);
    if dtype.kind() == Kind::Complex { part().complex(part()) } else { part() }.cast(dtype).unwrap()
}

fn like(rng: &mut Rng, tensors: &[Tensor]) -> Vec<Tensor> {
    tensors.iter().map(|tensor| random(rng, tensor.shape(), tensor.dtype())).collect()
}

/// The real and imaginary parts of all the elements.
pub(super) fn parts(tensors: &[Tensor]) -> Vec<f64> {
    let elements = tensors.iter().flat_map(|tensor| tensor.cast(DType::C128).to_vec::<strida::c128>().unwrap());
    elements.flat_map(|element| [element.re, element.im]).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The same values as `x`, seen through a view of other storage, which is chosen by `choice`.
pub(super) fn disguised(x: &Tensor, choice: usize) -> Result<Tensor> {
    let every: Vec<_> = (0..x.rank() as isize).collect();
    match choice % 4 {
        0 => Ok(x.clone()),
        1 => Ok(x.transpose().contiguous()?.transpose()),
        2 => x.flip(&every).contiguous().flip(&every),
        _ => strida::stack(&[(x * 3.0)?, x.clone()], -1).slice(s![Ellipsis, 1]),
    }
}

/// Checks both modes of `function` at `at`, along a random direction in each argument, and gives any that is wrong.
pub(super) fn first_order(rng: &mut Rng, function: Function<'_>, at: &[Tensor]) -> Result<Option<String>> {
    let (results, pullback) = vjp(function, at.to_vec())?;
    let cotangents = like(rng, &results);
    let pulled: Vec<Tensor> = pullback.call(cotangents.clone())?;
    for (place, direction) in like(rng, at).into_iter().enumerate() {
        let of_one = |one: Tensor| function([&at[..place], &[one], &at[place + 1..]].concat());
        let moved = |by: f64| Ok::<_, strida::Error>(parts(&of_one((&at[place] + &direction * by)?)?));
        let expected: Vec<_> = moved(STEP)?.iter().zip(moved(-STEP)?).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
        let scale = expected.iter().chain(&parts(&results)).fold(1.0f64, |scale, value| scale.max(value.abs()));
        let agree = |a: f64, b: f64| (a - b).abs() <= TOLERANCE * scale;

        let pushed = parts(&jvp(of_one, at[place].clone(), direction.clone())?.1);
        if pushed.len() != expected.len() || !pushed.iter().zip(&expected).all(|(&a, &b)| agree(a, b)) {
            return Ok(Some(format!("the jvp of argument {place} is {pushed:.4?}, not {expected:.4?}")));
        }
        let (ours, theirs) =
            (dot(&parts(&pulled[place..=place]), &parts(&[direction])), dot(&parts(&cotangents), &expected));
        if !agree(ours, theirs)
            || pulled[place].dtype() != at[place].dtype()
            || pulled[place].shape() != at[place].shape()
        {
            return Ok(Some(format!("the vjp of argument {place} gives {ours}, not {theirs}")));
        }
    }
    Ok(None)
}

/// Checks `function`, and then both of its derivatives as functions in their own right. Compiling changes no bit.
pub(super) fn to_second_order(rng: &mut Rng, function: Function<'_>, at: &[Tensor]) -> Result<Option<String>> {
    let (count, results) = (at.len(), function(at.to_vec())?);
    let pulled = |all: Vec<Tensor>| vjp(function, all[..count].to_vec())?.1.call(all[count..].to_vec());
    let pushed = |all: Vec<Tensor>| Ok(jvp(function, all[..count].to_vec(), all[count..].to_vec())?.1);
    let (with_cotangents, with_tangents) = ([at, &like(rng, &results)].concat(), [at, &like(rng, at)].concat());
    let orders: [(_, Function<'_>, _); 3] =
        [("", function, at), ("of its vjp, ", &pulled, &with_cotangents), ("of its jvp, ", &pushed, &with_tangents)];
    for (which, function, at) in orders {
        if let Some(problem) = first_order(rng, function, at)? {
            return Ok(Some(format!("{which}{problem}")));
        }
        match compile(function).call(&at.iter().collect::<Vec<_>>()) {
            Ok(compiled) if parts(&compiled) != parts(&function(at.to_vec())?) => {
                return Ok(Some(format!("{which}the compiled results differ")));
            }
            // Its shape depends on values.
            Err(error)
                if error.problem().contains("values are traced")
                    && compile(orders[0].1).call(&at[..count].iter().collect::<Vec<_>>()).is_err() => {}
            other => drop(other?),
        }
    }
    Ok(None)
}
