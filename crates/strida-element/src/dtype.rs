//! Element types, and the rules that promote them.

use std::fmt;

/// The type of a tensor's elements. Complex types are named by their total bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
// As a whole word it leaves no padding in a tensor, whose piecemeal copying would stall every small operation.
#[repr(usize)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    C64,
    C128,
}

/// A family of dtypes. Later kinds can hold the values of earlier ones, at some width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// True or false.
    Bool,
    /// Signed or unsigned integers.
    Integer,
    /// Real floating-point numbers.
    Float,
    /// Pairs of floats.
    Complex,
}

use DType::*;

impl DType {
    /// Every dtype, in the order of its discriminant.
    pub const ALL: [DType; 15] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128];

    /// Bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | C64 => 8,
            C128 => 16,
        }
    }

    /// The alignment that elements need in memory.
    #[inline]
    pub const fn align(self) -> usize {
        self.real().size()
    }

    /// The short name that messages use, such as `f32`.
    pub const fn name(self) -> &'static str {
        const NAMES: &[&str] = &[
            "bool",
            "i8",
            "i16",
            "i32",
            "i64",
            "u8",
            "u16",
            "u32",
            "u64",
            "f16",
            "bf16",
            "f32",
            "f64",
            "complex64",
            "complex128",
        ];
        NAMES[self as usize]
    }

    /// The family that this dtype belongs to.
    #[inline]
    pub const fn kind(self) -> Kind {
        match self {
            Bool => Kind::Bool,
            I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 => Kind::Integer,
            F16 | BF16 | F32 | F64 => Kind::Float,
            C64 | C128 => Kind::Complex,
        }
    }

    /// Whether this is `u8`, `u16`, `u32` or `u64`.
    #[inline]
    pub const fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// The smallest and largest value of an integer dtype or bool.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self.kind() {
            Kind::Bool => Some((0, 1)),
            Kind::Integer if self.is_unsigned() => Some((0, (1 << bits) - 1)),
            Kind::Integer => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Kind::Float | Kind::Complex => None,
        }
    }

    /// Whether `value` is in this dtype's [`integer_range`](Self::integer_range). A float dtype holds any integer, rounded.
    #[inline]
    pub fn holds(self, value: i128) -> bool {
        self.integer_range().is_none_or(|(low, high)| (low..=high).contains(&value))
    }

    /// The dtype of a complex number's parts; any other dtype is its own.
    #[inline]
    pub const fn real(self) -> DType {
        match self {
            C64 => F32,
            C128 => F64,
            other => other,
        }
    }

    /// The narrowest complex dtype with this float's precision.
    #[inline]
    pub const fn complex(self) -> DType {
        if matches!(self, F64 | C128) { C128 } else { C64 }
    }

    /// The dtype that arithmetic is done in: `f32` for the half types, otherwise this one.
    #[inline]
    pub const fn compute(self) -> DType {
        if matches!(self, F16 | BF16) { F32 } else { self }
    }

    /// This dtype if it has fractions, otherwise `f64`.
    #[inline]
    pub const fn inexact(self) -> DType {
        if matches!(self.kind(), Kind::Bool | Kind::Integer) { F64 } else { self }
    }

    /// The dtype that both convert to when they meet in one operation, or `None` for `u64` with a signed integer.
    ///
    /// This is the Array API's table, extended: bool yields to any type, an integer yields to any float, and `f16`
    /// with `bf16` gives `f32`.
    #[inline]
    pub fn promote(self, other: DType) -> Option<DType> {
        if self == other {
            return Some(self);
        }
        let (low, high) =
            if (self.kind(), self.size()) <= (other.kind(), other.size()) { (self, other) } else { (other, self) };
        Some(match (low.kind(), high.kind()) {
            (Kind::Integer, Kind::Integer) if low.is_unsigned() != high.is_unsigned() => {
                let (unsigned, signed) = if low.is_unsigned() { (low, high) } else { (high, low) };
                let size = signed.size().max(2 * unsigned.size());
                [I16, I32, I64].into_iter().find(|wide| wide.size() == size)?
            }
            (Kind::Float, Kind::Float) if low.size() == high.size() => F32,
            (Kind::Float, Kind::Complex) if low == F64 => C128,
            _ => high,
        })
    }

    /// The dtype that all of `dtypes` [`promote`](Self::promote) to, if there are any and they have one.
    #[inline]
    pub fn promote_all(mut dtypes: impl Iterator<Item = DType> + Clone) -> Option<DType> {
        // Starting from the highest kind makes the answer the same in any order.
        let highest = dtypes.clone().max_by_key(|dtype| dtype.kind())?;
        dtypes.try_fold(highest, DType::promote)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates `$body` with the type name `$T` bound to the Rust type of `$dtype`.
///
/// ```
/// use strida_element::{DType, with_dtype};
/// assert_eq!(with_dtype!(DType::C64, T => size_of::<T>()), 8);
/// ```
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@match $dtype, $T, $body;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64, C64 $crate::c64, C128 $crate::c128)
    };
    (@match $dtype:expr, $T:ident, $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
