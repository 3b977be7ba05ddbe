//! Operands as callers give them, and their conversion to one dtype.

use std::borrow::Cow;

use strida_core::op::HasSpec;
use strida_core::{Constant, DType, Error, Operand, Result, Scalar, Spec, bf16, c64, c128, error, f16};

use crate::Tensor;

/// An operand of an elementwise operation.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// A tensor, whose dtype takes part in promotion.
    Tensor(&'a Tensor),
    /// A plain number, which takes the dtype of a tensor of its kind or a higher one.
    Scalar(Scalar),
}

/// What can be an operand: a tensor, a reference to one, a `Result` of one, or a plain number.
pub trait AsArg {
    /// The operand, or the error that stood in its place.
    fn as_arg(&self) -> Result<Arg<'_>>;
}

impl AsArg for Arg<'_> {
    #[inline]
    fn as_arg(&self) -> Result<Arg<'_>> {
        Ok(*self)
    }
}

impl AsArg for Tensor {
    #[inline]
    fn as_arg(&self) -> Result<Arg<'_>> {
        Ok(Arg::Tensor(self))
    }
}

impl AsArg for Result<Tensor> {
    #[inline]
    fn as_arg(&self) -> Result<Arg<'_>> {
        self.as_ref().map(Arg::Tensor).map_err(Error::clone)
    }
}

impl<T: AsArg> AsArg for &T {
    #[inline]
    fn as_arg(&self) -> Result<Arg<'_>> {
        T::as_arg(self)
    }
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl AsArg for $type {
            #[inline]
            fn as_arg(&self) -> Result<Arg<'_>> {
                Ok(Arg::Scalar((*self).into()))
            }
        }
    )*};
}

scalars!(Scalar, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64, c64, c128);

impl<'a> Arg<'a> {
    /// The dtype in which `operation` combines this operand with `other`.
    #[inline(always)]
    pub(crate) fn promote(self, other: Arg<'_>, operation: &'static str) -> Result<DType> {
        match (self, other) {
            (Arg::Tensor(a), Arg::Tensor(b)) if a.dtype == b.dtype => Ok(a.dtype),
            (Arg::Tensor(a), Arg::Tensor(b)) => common_dtype(operation, &[a, b]),
            (Arg::Tensor(tensor), Arg::Scalar(scalar)) | (Arg::Scalar(scalar), Arg::Tensor(tensor)) => {
                Ok(scalar.promote(tensor.dtype))
            }
            (Arg::Scalar(a), Arg::Scalar(b)) => Ok(a.promote(b.default_dtype())),
        }
    }

    /// The operand with `dtype`. If that takes a cast, `slot` holds its result.
    #[inline(always)]
    pub(crate) fn to_term(self, dtype: DType, operation: &'static str, slot: &'a mut Option<Held>) -> Result<Term<'a>> {
        match self {
            Arg::Tensor(tensor) if tensor.dtype == dtype => Ok(Term::Tensor(tensor)),
            _ => Ok(slot.insert(self.to_held(dtype, operation)?).term()),
        }
    }

    /// Refuses to put this operand among elements of `dtype` if it is of a higher kind. A plain integer may be a bool.
    pub(crate) fn check_kind(self, dtype: DType, operation: &'static str) -> Result<()> {
        let kind = match self {
            Arg::Tensor(tensor) => tensor.dtype.kind(),
            Arg::Scalar(Scalar::Integer(_)) => return Ok(()),
            Arg::Scalar(scalar) => scalar.promote(dtype).kind(),
        };
        if kind > dtype.kind() {
            return Err(error!(DType, operation, "the new values are of a higher kind than the data; cast one first"));
        }
        Ok(())
    }

    /// An owned copy of the operand, with `dtype`.
    #[inline(always)]
    pub(crate) fn to_held(self, dtype: DType, operation: &'static str) -> Result<Held> {
        match self {
            Arg::Tensor(tensor) => tensor.cast(dtype).map(Held::Tensor).map_err(|error| error.during(operation)),
            Arg::Scalar(scalar) => Constant::new(operation, scalar, dtype).map(Held::Constant),
        }
    }
}

/// The dtype that `tensors`, of which there is at least one, promote to.
pub(crate) fn common_dtype(operation: &'static str, tensors: &[&Tensor]) -> Result<DType> {
    DType::promote_all(tensors.iter().map(|tensor| tensor.dtype)).ok_or_else(|| {
        let problem = error!(DType, operation, "no dtype holds both u64 and a signed integer; cast one first");
        problem.with(tensors.iter().map(|tensor| tensor.spec()))
    })
}

/// Lists the tensors among `args` in `error`.
#[cold]
pub(crate) fn blame(error: Error, args: &[Arg<'_>]) -> Error {
    error.with(args.iter().filter_map(|arg| if let Arg::Tensor(tensor) = arg { Some(tensor.spec()) } else { None }))
}

impl Tensor {
    /// This tensor if it has `dtype`, otherwise a cast of it on behalf of `operation`.
    #[inline]
    pub(crate) fn converted(&self, dtype: DType, operation: &'static str) -> Result<Cow<'_, Tensor>> {
        if self.dtype == dtype {
            return Ok(Cow::Borrowed(self));
        }
        self.cast(dtype).map(Cow::Owned).map_err(|error| error.during(operation))
    }
}

/// An operand with the dtype that its operation takes.
#[derive(Clone, Copy)]
pub(crate) enum Term<'a> {
    Tensor(&'a Tensor),
    Constant(&'a Constant),
}

impl<'a> Term<'a> {
    #[inline(always)]
    pub(crate) fn tensor(self) -> Option<&'a Tensor> {
        if let Term::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    #[inline(always)]
    pub(crate) fn is_tracked(self) -> bool {
        self.tensor().is_some_and(Tensor::is_tracked)
    }

    /// The term as an input, computed if need be.
    #[inline(always)]
    pub(crate) fn operand(self) -> Result<Operand<'a>> {
        match self {
            Term::Tensor(tensor) => tensor.operand(),
            Term::Constant(constant) => Ok(Operand::constant(constant)),
        }
    }
}

impl HasSpec for Term<'_> {
    #[inline(always)]
    fn spec(&self) -> Spec<'_> {
        match self {
            Term::Tensor(tensor) => Tensor::spec(tensor),
            Term::Constant(constant) => Operand::constant(constant).spec(),
        }
    }
}

/// A [`Term`] that owns what it stands for.
#[derive(Clone)]
pub(crate) enum Held {
    Tensor(Tensor),
    Constant(Constant),
}

impl Held {
    #[inline(always)]
    pub(crate) fn term(&self) -> Term<'_> {
        match self {
            Held::Tensor(tensor) => Term::Tensor(tensor),
            Held::Constant(constant) => Term::Constant(constant),
        }
    }

    pub(crate) fn arg(&self) -> Arg<'_> {
        match self {
            Held::Tensor(tensor) => Arg::Tensor(tensor),
            Held::Constant(constant) => Arg::Scalar(constant.value()),
        }
    }

    #[inline]
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        self.term().tensor()
    }
}
