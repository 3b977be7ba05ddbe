//! Running reductions: the standard's functions, and NumPy's `cumsum` and `cumprod`, which flatten by default.

use pyo3::prelude::*;
use strida::{Scan, Tensor};

use crate::add_functions;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::{Result, refuse};
use crate::operand::ArrayLike;

impl Array {
    /// Runs `scan` along `axis`, or with none along the flattened array.
    pub(crate) fn scanned(
        &self,
        py: Python<'_>,
        axis: Option<isize>,
        scan: impl FnOnce(&Tensor, isize) -> strida::Result<Tensor> + Send,
    ) -> Result<Py<Array>> {
        self.map(py, |x| match axis {
            None if x.rank() != 1 => scan(&x.reshape([x.len()])?, 0),
            _ => scan(x, axis.unwrap_or(0)),
        })
    }
}

macro_rules! standard_scans {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// `axis` may be left out for a vector. `include_initial` starts with the result for no elements, and `reverse`
        /// starts from the last element. The elements are first cast to `dtype`, if it is given.
        #[pyfunction(signature = (x, /, *, axis=None, dtype=None, include_initial=false, reverse=false))]
        fn $name(
            py: Python<'_>,
            x: ArrayLike<'_>,
            axis: Option<isize>,
            dtype: Option<DTypeLike>,
            include_initial: bool,
            reverse: bool,
        ) -> Result<Py<Array>> {
            if axis.is_none() && x.ndim() > 1 {
                refuse!(Value, stringify!($name), "expected an axis for an array of {} axes", x.ndim());
            }
            let dtype = dtype.map(|given| given.0);
            x.scanned(py, axis, |x, axis| x.$name(Scan { axis, reverse, include_initial, dtype }))
        }
    )*};
}

standard_scans! {
    /// The running sum along `axis`. Integers and bools widen to 64 bits.
    cumulative_sum,
    /// The running product along `axis`. Integers and bools widen to 64 bits.
    cumulative_prod,
    /// The smallest element so far along `axis`, or NaN from the first NaN on.
    cumulative_min,
    /// The largest element so far along `axis`, or NaN from the first NaN on.
    cumulative_max,
}

macro_rules! numpy_scans {
    ($($(#[$doc:meta])* $name:ident $scan:ident,)*) => {
        $(
            $(#[$doc])*
            #[pyfunction(signature = (x, /, axis=None, dtype=None))]
            fn $name(py: Python<'_>, x: ArrayLike<'_>, axis: Option<isize>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
                x.$name(py, axis, dtype)
            }
        )*

        #[pymethods]
        impl Array {$(
            $(#[$doc])*
            #[pyo3(signature = (axis=None, dtype=None))]
            fn $name(&self, py: Python<'_>, axis: Option<isize>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
                let dtype = dtype.map(|given| given.0);
                self.scanned(py, axis, |x, axis| x.$scan(Scan { axis, dtype, ..Scan::default() }))
            }
        )*}
    };
}

numpy_scans! {
    /// `cumulative_sum`, of the flattened array if there is no `axis`.
    cumsum cumulative_sum,
    /// `cumulative_prod`, of the flattened array if there is no `axis`.
    cumprod cumulative_prod,
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; cumprod, cumsum, cumulative_max, cumulative_min, cumulative_prod, cumulative_sum);
    Ok(())
}
