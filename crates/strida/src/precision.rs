//! The limits of floating-point dtypes.

use strida_core::{DType, bf16, f16};

/// The limits of a floating-point dtype. Those of an integer dtype are its [`integer_range`](DType::integer_range).
///
/// ```
/// use strida::{DType, Precision};
///
/// assert_eq!(Precision::of(DType::F16).huge, 65504.0);
/// assert_eq!(Precision::of(DType::C64).epsilon, f64::from(f32::EPSILON));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Precision {
    /// The distance from 1 to the next number.
    pub epsilon: f64,
    /// The smallest normal number.
    pub tiny: f64,
    /// The largest finite number.
    pub huge: f64,
}

impl Precision {
    /// The limits of `dtype`, or of its parts if it is complex. Integers and bools divide in `f64`, and have its limits.
    pub fn of(dtype: DType) -> Precision {
        let [epsilon, tiny, huge] = match dtype.real() {
            DType::F16 => [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f64::from),
            DType::BF16 => [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(f64::from),
            DType::F32 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
            _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
        };
        Precision { epsilon, tiny, huge }
    }
}
