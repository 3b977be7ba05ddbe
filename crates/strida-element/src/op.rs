//! Elementwise operations as data, with their dtype rules.

use crate::{DType, Kind};

/// Tabulates `$rule` for each of `$rows` and each dtype. Every small operation consults these rules, and a lookup is
/// several times quicker than their branches.
macro_rules! by_dtype {
    ($rows:ident, $rule:path) => {
        &const {
            let mut table = [[$rule($rows[0], DType::Bool); DType::ALL.len()]; $rows.len()];
            let mut cell = 0;
            while cell < $rows.len() * DType::ALL.len() {
                let (row, dtype) = ($rows[cell / DType::ALL.len()], DType::ALL[cell % DType::ALL.len()]);
                table[row as usize][dtype as usize] = $rule(row, dtype);
                cell += 1;
            }
            table
        }
    };
}

/// The dtypes that an operation takes, and what it converts the others to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Every dtype.
    Any,
    /// Every dtype but bool.
    Number,
    /// Every dtype but the complex ones.
    Ordered,
    /// Integers and real floats.
    Real,
    /// Real and complex floats. Integers and bools become `f64`.
    Inexact,
    /// Real floats. Integers and bools become `f64`.
    Float,
    /// Integers.
    Integer,
    /// Integers and bool.
    Bits,
    /// Bool. Any other dtype becomes whether it is non-zero.
    Truth,
}

impl Domain {
    /// The dtype that operands of `dtype` are converted to, or `None` if they are refused.
    #[inline(always)]
    pub fn admit(self, dtype: DType) -> Option<DType> {
        use Domain::*;
        const DOMAINS: [Domain; 9] = [Any, Number, Ordered, Real, Inexact, Float, Integer, Bits, Truth];
        by_dtype!(DOMAINS, Domain::rule)[self as usize][dtype as usize]
    }

    const fn rule(self, dtype: DType) -> Option<DType> {
        match (self, dtype.kind()) {
            (Domain::Number | Domain::Real | Domain::Integer, Kind::Bool)
            | (Domain::Integer | Domain::Bits, Kind::Float | Kind::Complex)
            | (Domain::Ordered | Domain::Real | Domain::Float, Kind::Complex) => None,
            (Domain::Inexact | Domain::Float, _) => Some(dtype.inexact()),
            (Domain::Truth, _) => Some(DType::Bool),
            _ => Some(dtype),
        }
    }

    /// What an error message says was expected.
    pub fn expectation(self) -> &'static str {
        match self {
            Domain::Any | Domain::Inexact | Domain::Truth => "any dtype",
            Domain::Number => "a numeric dtype",
            Domain::Ordered | Domain::Float => "a real dtype",
            Domain::Real => "an integer or real float dtype",
            Domain::Integer => "an integer dtype",
            Domain::Bits => "an integer dtype or bool",
        }
    }
}

/// How a result's dtype follows from its operands'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// The operands' dtype.
    Same,
    /// Bool.
    Bool,
    /// The dtype of the operands' real part.
    RealPart,
    /// The complex dtype of the operands' precision.
    Complex,
}

impl Yield {
    #[inline(always)]
    fn of(self, operand: DType) -> DType {
        const YIELDS: [Yield; 4] = [Yield::Same, Yield::Bool, Yield::RealPart, Yield::Complex];
        by_dtype!(YIELDS, Yield::rule)[self as usize][operand as usize]
    }

    const fn rule(self, operand: DType) -> DType {
        match self {
            Yield::Same => operand,
            Yield::Bool => DType::Bool,
            Yield::RealPart => operand.real(),
            Yield::Complex => operand.complex(),
        }
    }
}

macro_rules! define {
    ($(#[$about:meta])* $Op:ident; $($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $Op {
            $($(#[$doc])* $variant,)*
        }

        impl $Op {
            /// Every operation, in the table's order.
            pub const ALL: &[$Op] = &[$($Op::$variant),*];

            /// The operation's name in Rust and Python.
            #[inline]
            pub const fn name(self) -> &'static str {
                (const { &[$(stringify!($name)),*] })[self as usize]
            }

            /// The dtypes that the operation takes.
            #[inline]
            pub const fn domain(self) -> Domain {
                (const { &[$(Domain::$domain),*] })[self as usize]
            }

            /// How the result's dtype follows from the operands'.
            #[inline]
            pub const fn yields(self) -> Yield {
                (const { &[$(Yield::$yield),*] })[self as usize]
            }
        }
    };
}

macro_rules! define_unary {
    ($($rows:tt)*) => { define! { #[doc = "An elementwise operation with one operand."] UnaryOp; $($rows)* } };
}
macro_rules! define_binary {
    ($($rows:tt)*) => { define! { #[doc = "An elementwise operation with two operands."] BinaryOp; $($rows)* } };
}
crate::unary_table!(define_unary);
crate::binary_table!(define_binary);

/// A value that an operation on integers cannot take as its second operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A divisor of zero.
    ZeroDivisor,
    /// An exponent below zero.
    NegativeExponent,
}

impl BinaryOp {
    /// What the operation refuses, when its operands are integers.
    #[inline]
    pub const fn fault(self) -> Option<Fault> {
        match self {
            BinaryOp::FloorDivide | BinaryOp::Remainder | BinaryOp::TruncDivide | BinaryOp::Fmod => {
                Some(Fault::ZeroDivisor)
            }
            BinaryOp::Pow => Some(Fault::NegativeExponent),
            _ => None,
        }
    }
}

/// One elementwise step. Its operands already share a dtype in its domain: promotion is a [`Cast`](Self::Cast).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ElementOp {
    /// A function of one operand.
    Unary(UnaryOp),
    /// A function of two operands.
    Binary(BinaryOp),
    /// The second operand where the first, a bool, is true, and the third elsewhere.
    Select,
    /// Conversion to a dtype. To the operand's own dtype, it is a copy.
    Cast(DType),
}

impl ElementOp {
    /// The name that errors give.
    #[inline]
    pub const fn name(self) -> &'static str {
        match self {
            ElementOp::Unary(op) => op.name(),
            ElementOp::Binary(op) => op.name(),
            ElementOp::Select => "where",
            ElementOp::Cast(_) => "cast",
        }
    }

    /// The number of operands.
    #[inline]
    pub const fn arity(self) -> usize {
        match self {
            ElementOp::Unary(_) | ElementOp::Cast(_) => 1,
            ElementOp::Binary(_) => 2,
            ElementOp::Select => 3,
        }
    }

    /// The result's dtype when the last operand has dtype `operand`, or `None` if the operation does not take it as is.
    #[inline(always)]
    pub fn result(self, operand: DType) -> Option<DType> {
        let (domain, yields) = match self {
            ElementOp::Unary(op) => (op.domain(), op.yields()),
            ElementOp::Binary(op) => (op.domain(), op.yields()),
            ElementOp::Select => (Domain::Any, Yield::Same),
            ElementOp::Cast(to) => {
                let drops_imaginary =
                    operand.kind() == Kind::Complex && matches!(to.kind(), Kind::Integer | Kind::Float);
                return (!drops_imaginary).then_some(to);
            }
        };
        (domain.admit(operand) == Some(operand)).then(|| yields.of(operand))
    }

    /// Roughly how many additions the operation is worth on operands of `dtype`.
    #[inline]
    pub fn cost(self, dtype: DType) -> usize {
        use BinaryOp::*;
        match self {
            ElementOp::Unary(UnaryOp::Sqrt | UnaryOp::Reciprocal) | ElementOp::Binary(Divide)
                if dtype.kind() == Kind::Float =>
            {
                5
            }
            ElementOp::Unary(op) if matches!(op.domain(), Domain::Inexact | Domain::Float) => 20,
            ElementOp::Binary(
                Divide | FloorDivide | Remainder | TruncDivide | Fmod | Pow | Atan2 | Hypot | LogAddExp,
            ) => 30,
            _ => 1,
        }
    }
}
