//! Linear algebra: the module `strida.linalg`.

use pyo3::prelude::*;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.setattr("__doc__", "Linear algebra.")
}
