//! The frequencies of a spectrum's bins, and the shift that puts them in ascending order.

use strida_core::{DType, Kind, PerAxis, Result, error};

use crate::{Axes, Tensor, TensorResult};

/// The frequency of each bin of the [`fft`](super::fft) of `len` samples that are `spacing` apart: zero, the positive
/// ones, and then the negative ones.
pub fn fftfreq(len: usize, spacing: f64, dtype: DType) -> Result<Tensor> {
    let bins = || ifftshift(&Tensor::arange(-((len / 2) as isize), len.div_ceil(2), 1, DType::F64)?, 0);
    frequencies("fftfreq", bins, len, spacing, dtype)
}

/// The frequency of each bin of the [`rfft`](super::rfft) of `len` samples that are `spacing` apart.
pub fn rfftfreq(len: usize, spacing: f64, dtype: DType) -> Result<Tensor> {
    frequencies("rfftfreq", || Tensor::arange(0, len / 2 + 1, 1, DType::F64), len, spacing, dtype)
}

fn frequencies(
    name: &'static str,
    bins: impl FnOnce() -> Result<Tensor>,
    len: usize,
    spacing: f64,
    dtype: DType,
) -> Result<Tensor> {
    if dtype.kind() != Kind::Float {
        return Err(error!(DType, name, "expected a real floating dtype, not {dtype}"));
    }
    if len == 0 || spacing == 0.0 {
        return Err(error!(Value, name, "expected a length and a spacing that are not zero, not {len} and {spacing}"));
    }
    bins().divide(len as f64 * spacing).cast(dtype).map_err(|error| error.during(name))
}

/// Rolls `axes` so that bin zero is in the middle, and the frequencies ascend.
pub fn fftshift(x: &Tensor, axes: impl Into<Axes>) -> Result<Tensor> {
    shift("fftshift", x, &axes.into(), 1)
}

/// The inverse of [`fftshift`], from which it differs along axes of odd length.
pub fn ifftshift(x: &Tensor, axes: impl Into<Axes>) -> Result<Tensor> {
    shift("ifftshift", x, &axes.into(), -1)
}

fn shift(name: &'static str, x: &Tensor, axes: &Axes, sign: isize) -> Result<Tensor> {
    let chosen = x.over(name, axes)?.axes;
    let (shifts, axes): (PerAxis<_>, PerAxis<_>) = (0..x.rank())
        .filter(|&axis| chosen.contains(axis))
        .map(|axis| (sign * (x.shape()[axis] / 2) as isize, axis as isize))
        .unzip();
    x.roll(shifts, axes).map_err(|error| error.during(name))
}
