//! Element types, and the rules that give a result's type without computing it.

use std::ffi::CStr;

use strida::{DType, Result};
use strida_core::error;
use strida_core::layout::broadcast_shapes;

use crate::boundary::{Code, Output, Param, intern, invalid};

section! {
    "Dtypes",

    enums {
        /// The type of a tensor's elements, which are in the machine's byte order.
        Option<DType> as dtype {
            /// No dtype. Where a comment allows it, the operation chooses its usual one.
            DTYPE_AUTO => None,
            /// One byte, which is true unless it is zero.
            BOOL => Some(DType::Bool),
            /// `int8_t`.
            I8 => Some(DType::I8),
            /// `int16_t`.
            I16 => Some(DType::I16),
            /// `int32_t`.
            I32 => Some(DType::I32),
            /// `int64_t`.
            I64 => Some(DType::I64),
            /// `uint8_t`.
            U8 => Some(DType::U8),
            /// `uint16_t`.
            U16 => Some(DType::U16),
            /// `uint32_t`.
            U32 => Some(DType::U32),
            /// `uint64_t`.
            U64 => Some(DType::U64),
            /// IEEE half precision.
            F16 => Some(DType::F16),
            /// The upper 16 bits of a `float`.
            BF16 => Some(DType::BF16),
            /// `float`.
            F32 => Some(DType::F32),
            /// `double`.
            F64 => Some(DType::F64),
            /// Two of `float`: the real and the imaginary part.
            COMPLEX64 => Some(DType::C64),
            /// Two of `double`.
            COMPLEX128 => Some(DType::C128),
        }
    }

    queries {
        /// The bytes in one element.
        fn dtype_size(dtype: DType) -> usize { dtype.size() }

        /// The name that messages use, such as "f32". The string is static.
        fn dtype_name(dtype: DType) -> &'static CStr { intern(dtype.name()) }
    }

    functions {
        /// The dtype that `a` and `b` convert to when they meet. There is none for `u64` with a signed integer.
        fn promote(a: DType, b: DType) -> (out: DType) {
            a.promote(b).ok_or_else(|| error!(DType, "promote", "no dtype holds both {a} and {b}"))
        }

        /// Writes the shape that `a` and `b` broadcast to. `shape` has room for the larger of their ranks.
        fn broadcast_shapes(a + a_rank: &[usize], b + b_rank: &[usize], shape: *mut i64) {
            let lengths = broadcast_shapes([a, b].into_iter())
                .ok_or_else(|| error!(Shape, "broadcast_shapes", "{a:?} and {b:?} do not broadcast together"))?;
            for (axis, &len) in lengths.iter().enumerate() {
                if shape.is_null() {
                    return Err(invalid("shape", "is null"));
                }
                // SAFETY: the caller has made room for this many.
                unsafe { shape.add(axis).write(len as i64) };
            }
            Ok(())
        }
    }
}

impl Param for DType {
    type Raw = Code<Option<DType>>;
    type Extra = ();

    #[inline]
    unsafe fn from_c(code: Self::Raw, (): (), name: &'static str) -> Result<DType> {
        code.value().flatten().ok_or_else(|| invalid(name, format_args!("is {}, which names no dtype", code.0)))
    }
}

impl Output for DType {
    type Raw = Code<Option<DType>>;

    fn into_c(self) -> Self::Raw {
        Code::of(Some(self))
    }
}
