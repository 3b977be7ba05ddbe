//! Single values. The VM has no NaN or infinity, so those are atoms; a complex number is a pair.

use rustler::{Encoder, Env, Term, TermType};
use strida::{Arg, AsArg, Complex, Scalar};

use crate::argument::Argument;
use crate::call::{Call, Outcome, Stop};
use crate::handle::Shared;
use crate::reply::Reply;

mod atoms {
    rustler::atoms!(nan, infinity, neg_infinity, re, im);
}

fn real(term: Term<'_>) -> Option<f64> {
    term.decode().ok().or_else(|| {
        let special =
            [(atoms::nan(), f64::NAN), (atoms::infinity(), f64::INFINITY), (atoms::neg_infinity(), -f64::INFINITY)];
        special.into_iter().find_map(|(atom, value)| (atom == term).then_some(value))
    })
}

fn integer(term: Term<'_>) -> Option<i128> {
    // Rustler wraps a negative integer of 128 bits round to a positive one.
    let wide = || term.decode().ok().filter(|&value: &i128| (value < 0) == (term < 0.encode(term.get_env())));
    term.decode::<i64>().ok().map(i128::from).or_else(wide)
}

fn scalar(term: Term<'_>) -> Option<Scalar> {
    let complex = |re, im| Some(Scalar::Complex(Complex::new(real(re)?, real(im)?)));
    match term.get_type() {
        TermType::Integer => integer(term).map(Scalar::Integer),
        TermType::Tuple => term.decode().ok().and_then(|(re, im)| complex(re, im)),
        // Such as the `%Complex{}` that Nx uses.
        TermType::Map => complex(term.map_get(atoms::re()).ok()?, term.map_get(atoms::im()).ok()?),
        _ => real(term).map(Scalar::Float).or_else(|| term.decode().ok().map(Scalar::Bool)),
    }
}

/// Why `term`, which should be `what`, is no scalar.
fn refusal<'a>(what: &'static str, term: Term<'a>) -> Stop<'a> {
    let is_integer = term.get_type() == TermType::Integer;
    Stop::Expected(if is_integer { "an integer that fits 128 bits, or a float" } else { what }, term)
}

pub(crate) fn encode(env: Env<'_>, value: Scalar) -> Term<'_> {
    match value {
        Scalar::Bool(value) => value.encode(env),
        Scalar::Integer(value) => u64::try_from(value).map_or_else(|_| value.encode(env), |value| value.encode(env)),
        Scalar::Float(value) if value.is_finite() => value.encode(env),
        Scalar::Float(value) if value.is_nan() => atoms::nan().to_term(env),
        Scalar::Float(value) => if value > 0.0 { atoms::infinity() } else { atoms::neg_infinity() }.to_term(env),
        Scalar::Complex(value) => (encode(env, value.re.into()), encode(env, value.im.into())).encode(env),
    }
}

impl<'a> Argument<'a> for i128 {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        integer(term).ok_or(Stop::Expected("an integer that fits 128 bits", term))
    }
}

impl<'a> Argument<'a> for f64 {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        real(term).ok_or(Stop::Expected("a real number", term))
    }
}

impl<'a> Argument<'a> for Scalar {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        scalar(term).ok_or_else(|| refusal("a number", term))
    }
}

impl Reply for Scalar {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        Ok(encode(call.env(), self))
    }
}

/// A tensor or a plain number.
pub(crate) enum Operand {
    Tensor(Shared),
    Number(Scalar),
}

impl Operand {
    pub(crate) fn arg(&self) -> Arg<'_> {
        match self {
            Operand::Tensor(tensor) => Arg::Tensor(tensor),
            Operand::Number(number) => Arg::Scalar(*number),
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        if let Operand::Tensor(tensor) = self { tensor.shape() } else { &[] }
    }
}

impl AsArg for Operand {
    fn as_arg(&self) -> strida::Result<Arg<'_>> {
        Ok(self.arg())
    }
}

impl<'a> Argument<'a> for Operand {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        match Shared::read(term, call) {
            Err(Stop::Expected(..)) => {
                scalar(term).map(Operand::Number).ok_or_else(|| refusal("a tensor of this node, or a number", term))
            }
            tensor => tensor.map(Operand::Tensor),
        }
    }
}
