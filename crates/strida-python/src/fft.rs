//! Fourier transforms: the module `strida.fft`.

use pyo3::prelude::*;
use strida::fft::{Over, Scaling, over};
use strida::{DType, Tensor};

use crate::arguments::{Integers, choose, count};
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::runtime::Device;
use crate::{add_functions, reduce};

type Transform = fn(&Tensor, Over) -> strida::Result<Tensor>;

/// Runs `transform`. Padding makes its work at most `given` times that of reading `x`.
fn run(
    x: ArrayLike<'_>,
    name: &'static str,
    transform: Transform,
    over: Over,
    given: Work,
    norm: Option<&str>,
) -> Result<Py<Array>> {
    let scalings = [
        ("backward", Scaling::Backward),
        ("ortho", Scaling::Ortho),
        ("forward", Scaling::Forward),
        ("none", Scaling::None),
    ];
    let over = over.scaling(norm.map_or(Ok(Scaling::Backward), |norm| choose(name, "norm", norm, scalings))?);
    let values = x.read();
    Array::compute(x.0.py(), Work::reading(&values).max(Work(1)).times(given), || transform(&values, over))
}

fn along_one(
    x: ArrayLike<'_>,
    name: &'static str,
    transform: Transform,
    n: Option<isize>,
    axis: isize,
    norm: Option<&str>,
) -> Result<Py<Array>> {
    match n.map(|n| count(name, "n", n)).transpose()? {
        Some(n) => run(x, name, transform, over(axis).lengths([n]), Work(n), norm),
        None => run(x, name, transform, over(axis), Work(1), norm),
    }
}

fn along_many(
    x: ArrayLike<'_>,
    name: &'static str,
    transform: Transform,
    s: Option<Integers>,
    axes: Option<Integers>,
    norm: Option<&str>,
) -> Result<Py<Array>> {
    let over = axes.map_or(over(..), |axes| over(&*axes));
    let Some(s) = s else { return run(x, name, transform, over, Work(1), norm) };
    let lengths =
        s.iter().map(|&len| (len != -1).then(|| count(name, "s", len)).transpose()).collect::<Result<Vec<_>>>()?;
    let given = lengths.iter().flatten().fold(Work(1), |work, &len| work.times(Work(len)));
    run(x, name, transform, over.lengths(lengths), given, norm)
}

/// A row is a transform's documentation and its name, then those of its forms over all axes and over the last two.
macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident $(, $(#[$many_doc:meta])* $many:ident, $two:ident)?;)*) => {
        $(
            $(#[$doc])*
            ///
            /// `norm` says which direction divides by `n`: "backward", "forward" or "none". With "ortho", both divide
            /// by its square root.
            #[pyfunction(signature = (x, /, n=None, axis=-1, norm=None))]
            #[pyo3(text_signature = "(x, /, n=None, axis=-1, norm='backward')")]
            fn $name(x: ArrayLike<'_>, n: Option<isize>, axis: isize, norm: Option<&str>) -> Result<Py<Array>> {
                along_one(x, stringify!($name), strida::fft::$name, n, axis, norm)
            }

            $(
                $(#[$many_doc])*
                ///
                /// `s` has the length of each axis, or -1 to infer it. By default the axes are the last `len(s)`, or
                /// else all.
                #[pyfunction(signature = (x, /, s=None, axes=None, norm=None))]
                #[pyo3(text_signature = "(x, /, s=None, axes=None, norm='backward')")]
                fn $many(
                    x: ArrayLike<'_>,
                    s: Option<Integers>,
                    axes: Option<Integers>,
                    norm: Option<&str>,
                ) -> Result<Py<Array>> {
                    along_many(x, stringify!($many), strida::fft::$name, s, axes, norm)
                }

                $(#[$many_doc])*
                ///
                /// `s` has the length of each axis, or -1 to infer it. The axes are by default the last two.
                #[pyfunction(signature = (x, /, s=None, axes=Some(Integers([-2, -1][..].into())), norm=None))]
                #[pyo3(text_signature = "(x, /, s=None, axes=(-2, -1), norm='backward')")]
                fn $two(
                    x: ArrayLike<'_>,
                    s: Option<Integers>,
                    axes: Option<Integers>,
                    norm: Option<&str>,
                ) -> Result<Py<Array>> {
                    along_many(x, stringify!($two), strida::fft::$name, s, axes, norm)
                }
            )?
        )*

        fn register_transforms(module: &Bound<'_, PyModule>) -> PyResult<()> {
            add_functions!(module; $($name, $($many, $two,)?)*);
            Ok(())
        }
    };
}

transforms! {
    /// The discrete Fourier transform along `axis`, which is cropped or padded with zeros to `n` points.
    fft,
    /// The discrete Fourier transform over `axes`.
    fftn, fft2;

    /// The inverse of `fft`.
    ifft,
    /// The inverse of `fftn`.
    ifftn, ifft2;

    /// The first `n // 2 + 1` bins of the `fft` of real values.
    rfft,
    /// The `fftn` of real values, with only the first `n // 2 + 1` bins along the last of the `axes`.
    rfftn, rfft2;

    /// The inverse of `rfft`: `n` real values, which is an even number unless it is given.
    irfft,
    /// The inverse of `rfftn`. The length of the last of the `axes` is even unless it is given.
    irfftn, irfft2;

    /// The real spectrum of a Hermitian signal, from its first half. `n` is an even number unless it is given.
    hfft;

    /// The inverse of `hfft`.
    ihfft;
}

macro_rules! frequencies {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[pyfunction(signature = (n, /, d=1.0, *, dtype=None, device=None))]
        fn $name(
            py: Python<'_>,
            n: isize,
            #[pyo3(from_py_with = crate::number::setting)] d: f64,
            dtype: Option<DTypeLike>,
            device: Option<Device>,
        ) -> Result<Py<Array>> {
            let (len, dtype) = (count(stringify!($name), "n", n)?, DTypeLike::or(dtype, DType::F64));
            Device::run(device, || Array::compute(py, Work(len), || strida::fft::$name(len, d, dtype)))
        }
    )*};
}

frequencies! {
    /// The frequency of each bin of the `fft` of `n` samples that are `d` apart.
    fftfreq,
    /// The frequency of each bin of the `rfft` of `n` samples that are `d` apart.
    rfftfreq,
}

/// Rolls `axes`, by default all, so that bin zero is in the middle and the frequencies ascend.
#[pyfunction(signature = (x, /, axes=None))]
fn fftshift(py: Python<'_>, x: ArrayLike<'_>, axes: Option<Integers>) -> Result<Py<Array>> {
    x.map(py, |x| strida::fft::fftshift(x, reduce::axes(axes, false)))
}

/// The inverse of `fftshift`.
#[pyfunction(signature = (x, /, axes=None))]
fn ifftshift(py: Python<'_>, x: ArrayLike<'_>, axes: Option<Integers>) -> Result<Py<Array>> {
    x.map(py, |x| strida::fft::ifftshift(x, reduce::axes(axes, false)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.setattr("__doc__", "Fourier transforms.")?;
    add_functions!(module; fftfreq, rfftfreq, fftshift, ifftshift);
    register_transforms(module)
}
