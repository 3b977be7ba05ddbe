//! Single values: Rust's element types, the weakly typed [`Scalar`], and the typed [`Constant`].

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::{Complex, DType, Kind, Result, bf16, c64, c128, error, f16, with_dtype};

/// A plain number. It has a kind but no width, and takes that from the tensor it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "one variant for each `Kind`")]
// A word-sized tag, for the same reason as `DType`'s.
#[repr(usize)]
pub enum Scalar {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Complex(c128),
}

impl Scalar {
    /// The family of dtypes that the number belongs to.
    #[inline]
    pub fn kind(self) -> Kind {
        self.default_dtype().kind()
    }

    /// The dtype that the number has on its own: the widest of its kind, with integers signed.
    #[inline]
    pub fn default_dtype(self) -> DType {
        match self {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Integer(_) => DType::I64,
            Scalar::Float(_) => DType::F64,
            Scalar::Complex(_) => DType::C128,
        }
    }

    /// The dtype of an operation between this number and a tensor of `dtype`.
    #[inline]
    pub fn promote(self, dtype: DType) -> DType {
        match (self.kind(), dtype.kind()) {
            (own, theirs) if own <= theirs => dtype,
            (Kind::Complex, Kind::Float) => dtype.complex(),
            _ => self.default_dtype(),
        }
    }

    /// The number, or its real part, rounded to `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Bool(value) => f64::from(value),
            // Converting from 128 bits is a library call, which the usual integer can skip.
            Scalar::Integer(value) => i64::try_from(value).map_or_else(|_| wide_to_f64(value), |value| value as f64),
            Scalar::Float(value) => value,
            Scalar::Complex(value) => value.re,
        }
    }

    #[inline]
    fn imaginary(self) -> f64 {
        if let Scalar::Complex(value) = self { value.im } else { 0.0 }
    }

    /// The number as an `f32` that is odd if it is inexact, so that rounding it again is like rounding once.
    fn to_odd_f32(self) -> f32 {
        let wide = self.to_f64();
        let near = wide as f32;
        match f64::from(near) {
            back if back == wide || near.to_bits() & 1 == 1 || wide.is_nan() => near,
            back if back < wide => near.next_up(),
            _ => near.next_down(),
        }
    }
}

#[cold]
#[inline(never)]
fn wide_to_f64(value: i128) -> f64 {
    value as f64
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Bool(value) => value.fmt(f),
            Scalar::Integer(value) => value.fmt(f),
            Scalar::Float(value) => fmt::Debug::fmt(value, f),
            Scalar::Complex(value) => value.fmt(f),
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// The Rust type of a [`DType`].
pub trait Element:
    NoUninit + CheckedBitPattern + PartialEq + fmt::Debug + Into<Scalar> + Send + Sync + sealed::Sealed
{
    /// The dtype that this type stands for.
    const DTYPE: DType;

    /// Converts as a cast does: floats round, and become integers by truncating and saturating; integers wrap.
    fn from_scalar(value: Scalar) -> Self;

    /// The element that is stored as `bytes`, or as the first of them. Any byte but zero is a true bool.
    #[inline(always)]
    fn from_bytes(bytes: &[u8]) -> Self {
        // Only a bool has bit patterns that Rust refuses.
        bytemuck::checked::try_pod_read_unaligned(&bytes[..size_of::<Self>()])
            .unwrap_or_else(|_| Self::from_scalar(true.into()))
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, |$element:ident| $to:expr, |$scalar:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_scalar($scalar: Scalar) -> Self {
                $from
            }
        }

        impl From<$type> for Scalar {
            #[inline]
            fn from($element: $type) -> Scalar {
                $to
            }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty: $dtype:ident),*) => {
        elements! {$(
            $type: $dtype, |x| Scalar::Integer(x.into()), |x| match x {
                Scalar::Integer(value) => value as $type,
                other => other.to_f64() as $type,
            };
        )*}
    };
}

integers!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements! {
    bool: Bool, |x| Scalar::Bool(x), |x| x.to_f64() != 0.0 || x.imaginary() != 0.0;
    f16: F16, |x| Scalar::Float(x.into()), |x| f16::from_f32(x.to_odd_f32());
    bf16: BF16, |x| Scalar::Float(x.into()), |x| bf16::from_f32(x.to_odd_f32());
    f32: F32, |x| Scalar::Float(x.into()), |x| x.to_f64() as f32;
    f64: F64, |x| Scalar::Float(x), |x| x.to_f64();
    c64: C64, |x| Scalar::Complex(Complex::new(x.re.into(), x.im.into())), |x| Complex::new(x.to_f64() as f32, x.imaginary() as f32);
    c128: C128, |x| Scalar::Complex(x), |x| Complex::new(x.to_f64(), x.imaginary());
}

impl From<usize> for Scalar {
    fn from(value: usize) -> Scalar {
        Scalar::Integer(value as i128)
    }
}

impl From<isize> for Scalar {
    fn from(value: isize) -> Scalar {
        Scalar::Integer(value as i128)
    }
}

/// One element of a known dtype, held as the bytes that a kernel reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    bits: [u64; 2],
    dtype: DType,
}

impl Constant {
    /// `value` as an element of `dtype`, for `operation`.
    ///
    /// # Errors
    ///
    /// An integer does not fit `dtype`, or a complex number would lose its imaginary part.
    #[inline(always)]
    pub fn new(operation: &'static str, value: Scalar, dtype: DType) -> Result<Constant> {
        match (value, dtype) {
            (Scalar::Float(value), DType::F32) => Ok(Constant::of(value as f32)),
            (Scalar::Float(value), DType::F64) => Ok(Constant::of(value)),
            (Scalar::Integer(value), DType::I64) if i64::try_from(value).is_ok() => Ok(Constant::of(value as i64)),
            _ => Constant::convert(operation, value, dtype),
        }
    }

    fn convert(operation: &'static str, value: Scalar, dtype: DType) -> Result<Constant> {
        match (value, dtype.kind()) {
            (Scalar::Integer(value), Kind::Integer) if !dtype.holds(value) => {
                Err(error!(Overflow, operation, "the integer {value} does not fit {dtype}"))
            }
            (Scalar::Complex(value), Kind::Integer | Kind::Float) => {
                Err(error!(DType, operation, "{value} has no value in {dtype}; take `real` first"))
            }
            _ => Ok(with_dtype!(dtype, T => Constant::of(T::from_scalar(value)))),
        }
    }

    /// The constant that holds `element`.
    #[inline]
    pub fn of<T: Element>(element: T) -> Constant {
        let mut bits = [0; 2];
        bytemuck::bytes_of_mut(&mut bits)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&element));
        Constant { bits, dtype: T::DTYPE }
    }

    /// The element of `dtype` in the first bytes of `bytes`. Any byte but zero is a true bool.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Constant {
        with_dtype!(dtype, T => Constant::of(<T as Element>::from_bytes(bytes)))
    }

    /// The element's dtype.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The element's bytes, aligned for its dtype.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.bits)[..self.dtype.size()]
    }

    /// The element's exact value.
    pub fn value(&self) -> Scalar {
        with_dtype!(self.dtype, T => (*bytemuck::checked::from_bytes::<T>(self.bytes())).into())
    }
}
