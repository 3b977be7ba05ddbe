//! The shape rule of Fourier transforms.

use super::{Inferred, Rule, operands};
use crate::layout::AxisSet;
use crate::{DType, PerAxis, Result, Spec, error};

/// A discrete Fourier transform of an `f32`, `f64` or complex operand, which keeps its precision and its axis order.
#[derive(Clone, Debug, Hash)]
pub struct Fft {
    /// Which side is real.
    pub signal: Signal,
    /// The sign of the exponent.
    pub direction: Direction,
    /// What the result is divided by.
    pub scaling: Scaling,
    /// At least one, and none twice.
    pub axes: PerAxis<Along>,
}

/// An axis of an [`Fft`].
#[derive(Clone, Copy, Debug, Hash)]
pub struct Along {
    /// Which axis.
    pub axis: usize,
    /// The number of points. The operand is cropped to what they need, or goes on with zeros.
    pub len: usize,
}

/// The symmetry of an [`Fft`]. Of a Hermitian side, only the first `len / 2 + 1` along the last of the axes are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signal {
    /// Real or complex values, to complex ones.
    General,
    /// Real values, to Hermitian ones.
    Real,
    /// Hermitian values, to real ones.
    Hermitian,
}

/// The sign of the exponent of an [`Fft`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Negative.
    Forward,
    /// Positive.
    Inverse,
}

/// Which transforms divide their result by `n`, the product of their lengths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scaling {
    /// The inverse ones.
    #[default]
    Backward,
    /// Both divide by `√n`, and so preserve the norm.
    Ortho,
    /// The forward ones.
    Forward,
    /// Neither, so a round trip multiplies by `n`.
    None,
}

impl Fft {
    /// The factor that the sums are multiplied by.
    pub fn scale(&self) -> f64 {
        let points: f64 = self.axes.iter().map(|along| along.len as f64).product();
        match (self.scaling, self.direction) {
            (Scaling::Backward, Direction::Inverse) | (Scaling::Forward, Direction::Forward) => points.recip(),
            (Scaling::Ortho, _) => points.sqrt().recip(),
            _ => 1.0,
        }
    }

    /// The name that errors give to a transform.
    pub fn name_of(signal: Signal, direction: Direction) -> &'static str {
        match (signal, direction) {
            (Signal::General, Direction::Forward) => "fft",
            (Signal::General, Direction::Inverse) => "ifft",
            (Signal::Real, Direction::Forward) => "rfft",
            (Signal::Real, Direction::Inverse) => "ihfft",
            (Signal::Hermitian, Direction::Forward) => "hfft",
            (Signal::Hermitian, Direction::Inverse) => "irfft",
        }
    }
}

impl Rule for Fft {
    fn name(&self) -> &'static str {
        Fft::name_of(self.signal, self.direction)
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let name = self.name();
        let [x] = operands(name, inputs)?;
        let dtype = match (self.signal, x.dtype) {
            (Signal::General | Signal::Real, DType::F32 | DType::F64) => x.dtype.complex(),
            (Signal::General, DType::C64 | DType::C128) => x.dtype,
            (Signal::Hermitian, DType::C64 | DType::C128) => x.dtype.real(),
            (Signal::General, _) => return Err(error!(DType, name, "expected f32, f64 or complex values")),
            (Signal::Real, _) => return Err(error!(DType, name, "expected real values")),
            (Signal::Hermitian, _) => return Err(error!(DType, name, "expected complex values")),
        };
        let Some(last) = self.axes.last() else { return Err(error!(Axis, name, "expected at least one axis")) };
        AxisSet::of(name, self.axes.iter().map(|along| along.axis), x.layout.rank())?;
        let mut shape = PerAxis::from_slice(x.layout.shape());
        for &Along { axis, len } in &self.axes {
            if len == 0 {
                return Err(error!(Value, name, "expected a length of at least one along axis {axis}"));
            }
            shape[axis] = len;
        }
        if self.signal == Signal::Real {
            shape[last.axis] = last.len / 2 + 1;
        }
        Ok(Inferred { dtype, layout: x.layout.packed_alike(name, &shape)? })
    }
}
