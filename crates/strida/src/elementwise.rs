//! Elementwise operations: promotion, the checks that depend on values, and the methods that the table generates.

use strida_core::op::{BinaryOp, Domain, ElementOp, Fault, UnaryOp, Yield};
use strida_core::{Constant, DType, Error, Kind, Result, Scalar, error};

use crate::arg::{Term, blame};
use crate::defer::step;
use crate::{Arg, AsArg, Tensor};

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(&self) -> Result<Tensor> {
            self.unary(UnaryOp::$variant)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(&self, y: impl AsArg) -> Result<Tensor> {
            binary(BinaryOp::$variant, self, y)
        }
    )*};
}

/// # Elementwise operations
///
/// The tensor is `x`. Operands broadcast together and promote to one dtype, and a plain number takes the tensor's.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([-7, 0, 7])?;
/// assert_eq!(x.floor_divide(2)?.to_vec::<i32>()?, [-4, 0, 3]);
/// assert_eq!(x.greater(0).select(&x, 0.5)?.to_vec::<f64>()?, [0.5, 0.5, 7.0]);
/// assert_eq!(x.cast(DType::F32).clamp(-1, 4).abs().sqrt()?.to_vec::<f32>()?, [1.0, 0.0, 2.0]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    strida_core::unary_table!(unary_methods);
    strida_core::binary_table!(binary_methods);

    /// Applies any operation of one operand.
    pub fn unary(&self, op: UnaryOp) -> Result<Tensor> {
        let dtype =
            op.domain().admit(self.dtype).ok_or_else(|| refusal(op.name(), op.domain(), &[Arg::Tensor(self)]))?;
        step(ElementOp::Unary(op), &[Arg::Tensor(self).to_term(dtype, op.name(), &mut None)?])
    }

    /// Converts to `dtype`.
    ///
    /// Floats round to the nearest. They become integers by truncating and saturating, with NaN as zero. Integers wrap.
    /// A complex number becomes a bool or another complex number, and nothing else: take [`real`](Self::real) first.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype { Ok(self.clone()) } else { step(ElementOp::Cast(dtype), &[Term::Tensor(self)]) }
    }

    /// `on_true` where this tensor of bools is true, and `on_false` elsewhere. NumPy calls it `where`.
    pub fn select(&self, on_true: impl AsArg, on_false: impl AsArg) -> Result<Tensor> {
        select(self, on_true, on_false)
    }

    /// Limits each element to `low..=high`. NaN in any operand gives NaN, and `high` wins if it is below `low`.
    pub fn clamp(&self, low: impl AsArg, high: impl AsArg) -> Result<Tensor> {
        let (low, high) = (low.as_arg()?, high.as_arg()?);
        // An integer bound beyond the dtype's range limits nothing, so it need not fit.
        let range = self.dtype.integer_range().filter(|_| self.dtype.kind() == Kind::Integer);
        let loosen = |bound, within: fn(i128, (i128, i128)) -> i128| match (bound, range) {
            (Arg::Scalar(Scalar::Integer(value)), Some(range)) => Arg::Scalar(Scalar::Integer(within(value, range))),
            _ => bound,
        };
        let raised = self.maximum(loosen(low, |value, (min, _)| value.max(min)));
        raised
            .and_then(|x| x.minimum(loosen(high, |value, (_, max)| value.min(max))))
            .map_err(|error| error.during("clamp"))
    }
}

/// Applies any operation of two operands, either of which may be a plain number.
#[inline]
pub fn binary(op: BinaryOp, x: impl AsArg, y: impl AsArg) -> Result<Tensor> {
    combine(op, x.as_arg()?, y.as_arg()?)
}

/// `on_true` where `condition`, which holds bools, is true, and `on_false` elsewhere.
#[inline]
pub fn select(condition: impl AsArg, on_true: impl AsArg, on_false: impl AsArg) -> Result<Tensor> {
    choose(condition.as_arg()?, on_true.as_arg()?, on_false.as_arg()?)
}

fn choose(condition: Arg<'_>, on_true: Arg<'_>, on_false: Arg<'_>) -> Result<Tensor> {
    const NAME: &str = ElementOp::Select.name();
    let dtype = on_true.promote(on_false, NAME)?;
    let own = match condition {
        Arg::Tensor(tensor) => tensor.dtype,
        Arg::Scalar(scalar) => scalar.default_dtype(),
    };
    let [mut first, mut second, mut third] = [None, None, None];
    let condition_term = condition.to_term(own, NAME, &mut first)?;
    let terms =
        [condition_term, on_true.to_term(dtype, NAME, &mut second)?, on_false.to_term(dtype, NAME, &mut third)?];
    step(ElementOp::Select, &terms).map_err(|error| blame(error, &[condition, on_true, on_false]))
}

#[inline]
fn combine(op: BinaryOp, x: Arg<'_>, y: Arg<'_>) -> Result<Tensor> {
    // Floats of one dtype, the usual case, need no cast and no check of their values.
    let is_plain =
        |dtype: DType| dtype.kind() == Kind::Float && op.domain().admit(dtype) == Some(dtype) && op != BinaryOp::Pow;
    let run = |x: Term<'_>, y: Term<'_>| step(ElementOp::Binary(op), &[x, y]);
    match (x, y) {
        (Arg::Tensor(x), Arg::Tensor(y)) if x.dtype == y.dtype && is_plain(x.dtype) => {
            run(Term::Tensor(x), Term::Tensor(y))
        }
        (Arg::Tensor(x), Arg::Scalar(y @ Scalar::Float(_))) if is_plain(x.dtype) => {
            run(Term::Tensor(x), Term::Constant(&Constant::new(op.name(), y, x.dtype)?))
        }
        (Arg::Scalar(x @ Scalar::Float(_)), Arg::Tensor(y)) if is_plain(y.dtype) => {
            run(Term::Constant(&Constant::new(op.name(), x, y.dtype)?), Term::Tensor(y))
        }
        _ => promote_and_combine(op, x, y).map_err(|error| blame(error.during(op.name()), &[x, y])),
    }
}

#[inline(never)]
fn promote_and_combine(op: BinaryOp, x: Arg<'_>, y: Arg<'_>) -> Result<Tensor> {
    let name = op.name();
    let promoted = if op.domain() == Domain::Truth { DType::Bool } else { x.promote(y, name)? };
    let dtype = op.domain().admit(promoted).ok_or_else(|| refusal(name, op.domain(), &[x, y]))?;
    if let (BinaryOp::Pow, Arg::Tensor(base), Arg::Scalar(exponent)) = (op, x, y)
        && let Some(power) = simple_power(&*base.converted(dtype, name)?, exponent)
    {
        return power;
    }
    if dtype.kind() == Kind::Integer {
        if let Some(comparison) = compare_out_of_range(op, x, y) {
            return comparison;
        }
        check_integer_operand(op, y, dtype)?;
    }
    step(ElementOp::Binary(op), &[x.to_term(dtype, name, &mut None)?, y.to_term(dtype, name, &mut None)?])
}

#[cold]
fn refusal(operation: &'static str, domain: Domain, args: &[Arg<'_>]) -> Error {
    blame(error!(DType, operation, "expected {}", domain.expectation()), args)
}

/// A constant power that a few cheaper operations give, to the same accuracy and with the same special values.
fn simple_power(x: &Tensor, exponent: Scalar) -> Option<Result<Tensor>> {
    // Half precision rounds once for each operation, so only single ones will do there.
    let may_chain = x.dtype == x.dtype.compute();
    let is_float = x.dtype.kind() == Kind::Float;
    Some(match exponent.to_f64() {
        _ if exponent.kind() == Kind::Complex => return None,
        1.0 => x.positive(),
        2.0 => x.square(),
        3.0 if may_chain => x.square().and_then(|square| square.multiply(x)),
        4.0 if may_chain => x.square().and_then(|square| square.square()),
        -1.0 if is_float => x.reciprocal(),
        -2.0 if is_float && may_chain => x.reciprocal().and_then(|inverse| inverse.square()),
        // Unlike the square root, this power is positive at −0 and at −∞.
        0.5 if is_float => select(x.equal(f64::NEG_INFINITY), f64::INFINITY, x.sqrt().and_then(|root| root.add(0.0))),
        _ => return None,
    })
}

/// The comparison of an integer tensor with an integer that its dtype cannot hold, which is the same everywhere.
#[inline]
fn compare_out_of_range(op: BinaryOp, x: Arg<'_>, y: Arg<'_>) -> Option<Result<Tensor>> {
    let (tensor, value, x_is_less) = match (x, y) {
        (Arg::Tensor(tensor), Arg::Scalar(Scalar::Integer(value))) => (tensor, value, value > 0),
        (Arg::Scalar(Scalar::Integer(value)), Arg::Tensor(tensor)) => (tensor, value, value < 0),
        _ => return None,
    };
    if op.yields() != Yield::Bool || tensor.dtype.holds(value) {
        return None;
    }
    let holds = match op {
        BinaryOp::Less | BinaryOp::LessEqual => x_is_less,
        BinaryOp::Greater | BinaryOp::GreaterEqual => !x_is_less,
        _ => op == BinaryOp::NotEqual,
    };
    Some(if holds { tensor.equal(tensor) } else { tensor.not_equal(tensor) })
}

/// Refuses an integer divisor of zero and a negative integer exponent, unless the device will when it works in `dtype`.
#[inline]
fn check_integer_operand(op: BinaryOp, y: Arg<'_>, dtype: DType) -> Result<()> {
    let Some(fault) = op.fault() else { return Ok(()) };
    let is_found = match (y, fault) {
        (Arg::Scalar(y), Fault::ZeroDivisor) => y.to_f64() == 0.0,
        (Arg::Scalar(y), Fault::NegativeExponent) => y.to_f64() < 0.0,
        (Arg::Tensor(y), _) if y.context().finds_faults(dtype) => false,
        (Arg::Tensor(y), Fault::ZeroDivisor) => y.unbroadcast().equal(0)?.any_unusual()?,
        (Arg::Tensor(y), Fault::NegativeExponent) => y.unbroadcast().less(0)?.any_unusual()?,
    };
    if is_found { Err(Error::integer_fault(op.name(), fault)) } else { Ok(()) }
}
