//! Fourier transforms: the module `strida.fft`.

use pyo3::prelude::*;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.setattr("__doc__", "Fourier transforms.")
}
