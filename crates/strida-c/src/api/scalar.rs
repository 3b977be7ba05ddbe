//! Plain numbers. The struct is no union, since several languages cannot reach into one.

use strida::{Complex, Result, Scalar};

use crate::boundary::{Code, Output, Param};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    Bool,
    Float,
    Complex,
}

section! {
    "Scalars": "A scalar has a kind but no width. It takes the dtype of a tensor of its own kind or a higher one: a
        float is rounded, and an integer that does not fit is an error, except in a comparison.",

    enums {
        /// Which fields of a `strida_scalar` hold its value.
        Kind as scalar_kind with scalar {
            /// `integer`.
            INT => Kind::Signed,
            /// `integer`, converted to `uint64_t`. Strida gives this kind only for values above `INT64_MAX`.
            UINT => Kind::Unsigned,
            /// Whether `integer` is not zero.
            BOOL => Kind::Bool,
            /// `real`.
            FLOAT => Kind::Float,
            /// `real` and `imag`.
            COMPLEX => Kind::Complex,
        }
    }

    structs {
        /// A number. One that Strida gives always has `real` set, rounded if need be.
        Number as scalar {
            /// What sort of number it is.
            kind: Kind,
            /// The value of an integer or a bool.
            integer: i64,
            /// The value of a float, or the real part.
            real: f64,
            /// The imaginary part.
            imag: f64,
        }
    }

    queries {
        /// A signed integer.
        fn scalar_int(value: i64) -> Scalar { value.into() }

        /// An unsigned integer.
        fn scalar_uint(value: u64) -> Scalar { value.into() }

        /// True or false.
        fn scalar_bool(value: bool) -> Scalar { value.into() }

        /// A real number.
        fn scalar_float(value: f64) -> Scalar { value.into() }

        /// A complex number.
        fn scalar_complex(real: f64, imag: f64) -> Scalar { Complex::new(real, imag).into() }
    }
}

type RawNumber = <Number as Param>::Raw;

impl Param for Scalar {
    type Raw = RawNumber;
    type Extra = ();

    #[inline]
    unsafe fn from_c(raw: RawNumber, (): (), name: &'static str) -> Result<Scalar> {
        // SAFETY: the struct holds no pointer.
        let Number { kind, integer, real, imag } = unsafe { Number::from_c(raw, (), name) }?;
        Ok(match kind {
            Kind::Signed => integer.into(),
            Kind::Unsigned => integer.cast_unsigned().into(),
            Kind::Bool => (integer != 0).into(),
            Kind::Float => real.into(),
            Kind::Complex => Complex::new(real, imag).into(),
        })
    }
}

impl Output for Scalar {
    type Raw = RawNumber;

    fn into_c(self) -> RawNumber {
        let (kind, integer, imag) = match self {
            Scalar::Integer(value) if value > i64::MAX.into() => (Kind::Unsigned, value as i64, 0.0),
            Scalar::Integer(value) => (Kind::Signed, value as i64, 0.0),
            Scalar::Bool(value) => (Kind::Bool, value.into(), 0.0),
            Scalar::Float(_) => (Kind::Float, 0, 0.0),
            Scalar::Complex(value) => (Kind::Complex, 0, value.im),
        };
        RawNumber { kind: Code::of(kind), integer, real: self.to_f64(), imag }
    }
}
