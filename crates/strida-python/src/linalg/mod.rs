//! Linear algebra: the module `strida.linalg`.

mod decompose;
mod measure;
mod product;
mod solve;

use pyo3::prelude::*;
use strida::Tensor;

use crate::array::Array;
use crate::error::{LinAlgError, Result};
use crate::gil::Work;

/// Roughly the work of factoring `a`: a pass over each matrix for each place on its diagonal.
#[inline]
fn factoring(a: &Tensor) -> Work {
    let side = a.shape().iter().rev().take(2).min();
    Work::reading(a).times(Work(side.map_or(1, |&side| side)))
}

impl Array {
    /// Like [`map`](Array::map), for a `job` that takes as long as a factorisation.
    #[inline(always)]
    fn map_matrices(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Tensor) -> strida::Result<Tensor> + Send,
    ) -> Result<Py<Array>> {
        let a = self.read();
        Array::compute(py, factoring(&a), || job(&a))
    }

    /// What `job`, which takes as long as a factorisation, makes from the values.
    #[inline(always)]
    fn factor<T: Send>(&self, py: Python<'_>, job: impl FnOnce(&Tensor) -> strida::Result<T> + Send) -> Result<T> {
        let a = self.read();
        Ok(factoring(&a).run(py, || job(&a))?)
    }
}

/// Fills `module`, which shares some functions with the `package`.
pub(crate) fn register(module: &Bound<'_, PyModule>, package: &Bound<'_, PyModule>) -> PyResult<()> {
    module
        .setattr("__doc__", "Linear algebra. A matrix is the last two axes, and the axes before them are a batch.")?;
    module.add("LinAlgError", module.py().get_type::<LinAlgError>())?;
    for name in ["matmul", "matrix_transpose", "tensordot", "vecdot"] {
        module.add(name, package.getattr(name)?)?;
    }
    decompose::register(module)?;
    measure::register(module)?;
    product::register(module)?;
    solve::register(module)
}
