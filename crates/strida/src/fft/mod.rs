//! Discrete Fourier transforms, over any axes and of any length.
//!
//! ```
//! use strida::fft::{Scaling, over};
//! use strida::prelude::*;
//!
//! let x = Tensor::new([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
//! assert_eq!(fft::fft(&x, ..).slice(s![0, 0]).real().item::<f32>()?, 21.0);
//!
//! let spectrum = fft::rfft(&x, over(-1).lengths([4]).scaling(Scaling::Ortho))?;
//! assert_eq!((spectrum.shape(), spectrum.dtype()), (&[2, 3][..], DType::C64));
//! let padded = fft::irfft(&spectrum, over(-1).scaling(Scaling::Ortho))?;
//! assert_eq!(padded.to_vec::<f32>()?, [1.0, 2.0, 3.0, 0.0, 4.0, 5.0, 6.0, 0.0]);
//! # Ok::<(), strida::Error>(())
//! ```
//!
//! A result has its operand's precision. Integers and bools count as `f64`, and the half types as `f32`.

mod frequencies;
mod over;

use strida_core::Result;
use strida_core::op::Op;
pub use strida_core::op::fft::Scaling;
use strida_core::op::fft::{Direction, Fft, Signal};

pub use self::frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use self::over::{Over, over};
use crate::Tensor;

/// The spectrum of real or complex values: bin `k` is the sum of `x[j] * exp(-2πi jk / n)`, along each axis.
pub fn fft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::General, Direction::Forward, &over.into())
}

/// The inverse of [`fft`], whose exponent is positive.
pub fn ifft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::General, Direction::Inverse, &over.into())
}

/// The [`fft`] of real values, with only the first `n / 2 + 1` bins along the last of the axes.
pub fn rfft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::Real, Direction::Forward, &over.into())
}

/// The inverse of [`rfft`]. Lengths are those of the result, and that of the last axis is even unless it is given.
///
/// Imaginary parts that no real signal could give, such as that of bin zero, are ignored.
pub fn irfft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::Hermitian, Direction::Inverse, &over.into())
}

/// The real spectrum of a Hermitian signal, given its first half. Lengths are as in [`irfft`].
pub fn hfft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::Hermitian, Direction::Forward, &over.into())
}

/// The inverse of [`hfft`]. Lengths are as in [`rfft`].
pub fn ihfft(x: &Tensor, over: impl Into<Over>) -> Result<Tensor> {
    transform(x, Signal::Real, Direction::Inverse, &over.into())
}

fn transform(x: &Tensor, signal: Signal, direction: Direction, over: &Over) -> Result<Tensor> {
    let name = Fft::name_of(signal, direction);
    let op = over.resolve(signal, direction, x.shape()).map_err(|error| error.with([x.spec()]))?;
    let dtype = x.dtype.inexact().compute();
    if op.axes.is_empty() && signal == Signal::General {
        return x.cast(dtype.complex()).map_err(|error| error.during(name));
    }
    let values = x.converted(if signal == Signal::Hermitian { dtype.complex() } else { dtype }, name)?;
    Tensor::apply(&Op::Fft(&op), &[&values]).map_err(|error| error.with([x.spec()]))
}
