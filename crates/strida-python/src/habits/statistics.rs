//! Histograms, percentiles, weighted means and covariances.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use strida::{Bins, DType, Tensor, TensorResult};

use crate::arguments::{Integers, count};
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::{ArrayLike, operand_for};
use crate::order::interpolation;
use crate::reduce::axes;
use crate::tuple::array;
use crate::{add_functions, convert};

type Optional<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// The values of an optional argument, on the device of `x`.
fn beside(x: &Array, given: Optional<'_, '_>) -> Result<Option<Tensor>> {
    given.map(|given| convert::tensor_in(|| x.home(), given, None)).transpose()
}

/// How many of the elements fall in each bin, and the edges of the bins. NaN falls in none.
///
/// `bins` is the edges, or a number of equal bins over `range`, which by default runs from the smallest element to the
/// largest. Each bin has its lower edge, and the last also its upper one. With `weights`, a bin has the sum of its
/// elements' weights. With `density`, the result is scaled so that its integral is one.
#[pyfunction(signature = (x, /, bins=None, range=None, density=false, weights=None))]
#[pyo3(text_signature = "(x, /, bins=10, range=None, density=False, weights=None)")]
fn histogram(
    x: ArrayLike<'_>,
    bins: Optional<'_, '_>,
    #[pyo3(from_py_with = crate::number::setting)] range: Option<[f64; 2]>,
    density: bool,
    weights: Optional<'_, '_>,
) -> Result<(Py<Array>, Py<Array>)> {
    let number = bins.map_or(Some(10), |bins| bins.extract::<isize>().ok());
    let edges = beside(&x, bins.filter(|_| number.is_none()))?;
    let number = count("histogram", "bins", number.unwrap_or(0))?;
    let bins = match (&edges, range) {
        (Some(edges), _) => Bins::Edges(edges),
        (None, Some(bounds)) => Bins::Between(number, bounds),
        (None, None) => Bins::Count(number),
    };
    let (py, weights, x) = (x.0.py(), beside(&x, weights)?, x.read());
    let (counts, edges) = Work::reading(&x).max(Work(number)).run(py, || {
        let found = x.histogram(bins, weights.as_ref())?;
        Ok::<_, strida::Error>((if density { found.density()? } else { found.counts }, found.edges))
    })?;
    Ok((array(py, counts)?, array(py, edges)?))
}

/// A row is a function's documentation, its name, the `q` of the largest element, and the method that computes it.
macro_rules! quantiles {
    ($($(#[$doc:meta])* $name:ident $whole:literal $quantile:ident,)*) => {$(
        $(#[$doc])*
        #[pyfunction(signature = (x, q, /, axis=None, *, method="linear", keepdims=false))]
        fn $name(
            x: ArrayLike<'_>,
            q: &Bound<'_, PyAny>,
            axis: Option<Integers>,
            method: &str,
            keepdims: bool,
        ) -> Result<Py<Array>> {
            const NAME: &str = stringify!($name);
            let (py, method, mut slot) = (q.py(), interpolation(NAME, method)?, None);
            let q = operand_for(q, &mut slot, &x.read(), DType::F64)?;
            let axes = axes(axis, keepdims);
            x.map(py, |x| {
                match q {
                    strida::Arg::Scalar(q) if q.kind() != strida::Kind::Complex => x.$quantile(q.to_f64() / $whole, axes, method),
                    _ => x.$quantile(strida::binary(strida::BinaryOp::Divide, q, $whole), axes, method),
                }
                .map_err(|error| error.during(NAME))
            })
        }
    )*};
}

quantiles! {
    /// `quantile`, with `q` from 0 to 100.
    percentile 100.0 quantile,
    /// `quantile` of the elements that are not NaN, or NaN if there are none.
    nanquantile 1.0 nanquantile,
    /// `percentile` of the elements that are not NaN, or NaN if there are none.
    nanpercentile 100.0 nanquantile,
}

/// The largest element less the smallest.
#[pyfunction(signature = (x, /, axis=None, *, keepdims=false))]
fn ptp(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>, keepdims: bool) -> Result<Py<Array>> {
    x.map(py, |x| x.ptp(axes(axis, keepdims)))
}

/// The mean, weighted by `weights`, which has the shape of `x` or of the reduced axes.
///
/// With `returned`, the result is a pair, whose second is the sum of the weights behind each mean.
#[pyfunction(signature = (x, /, axis=None, weights=None, returned=false, *, keepdims=false))]
fn average<'py>(
    x: ArrayLike<'py>,
    axis: Option<Integers>,
    weights: Optional<'_, 'py>,
    returned: bool,
    keepdims: bool,
) -> Result<Bound<'py, PyAny>> {
    let (py, weights, x, axes) = (x.0.py(), beside(&x, weights)?, x.read(), axes(axis, keepdims));
    let (mean, total) = Work::reading(&x).run(py, || match weights {
        Some(weights) => x.average(&weights, axes),
        None => {
            let mean = x.mean(axes)?;
            let total =
                x.context().enter(|| Tensor::full(mean.shape(), (x.len() / mean.len().max(1)) as f64, mean.dtype()));
            Ok((mean, total?))
        }
    })?;
    let mean = array(py, mean)?;
    Ok(if returned { (mean, array(py, total)?).into_bound_py_any(py)? } else { mean.into_bound_py_any(py)? })
}

/// The covariances of the variables in `m` and `y`, which are their rows, or without `rowvar` their columns.
///
/// The divisor is the number of observations less `ddof`, which by default is 1, or with `bias` 0.
#[pyfunction(signature = (m, /, y=None, rowvar=true, bias=false, ddof=None))]
fn cov(
    m: ArrayLike<'_>,
    y: Optional<'_, '_>,
    rowvar: bool,
    bias: bool,
    #[pyo3(from_py_with = crate::number::setting)] ddof: Option<f64>,
) -> Result<Py<Array>> {
    of_variables("cov", &m, y, rowvar, |rows| rows.cov(ddof.unwrap_or(f64::from(!bias))))
}

/// Pearson's correlations of the variables in `x` and `y`, which are their rows, or without `rowvar` their columns.
#[pyfunction(signature = (x, /, y=None, rowvar=true))]
fn corrcoef(x: ArrayLike<'_>, y: Optional<'_, '_>, rowvar: bool) -> Result<Py<Array>> {
    of_variables("corrcoef", &x, y, rowvar, |rows| rows.corrcoef())
}

/// What `job` makes of a matrix with a row for each variable.
fn of_variables(
    operation: &'static str,
    x: &ArrayLike<'_>,
    y: Optional<'_, '_>,
    rowvar: bool,
    job: impl FnOnce(strida::Result<Tensor>) -> strida::Result<Tensor> + Send,
) -> Result<Py<Array>> {
    let rows = |x: Tensor| if rowvar { x } else { x.transpose() };
    let (py, y, x) = (x.0.py(), beside(x, y)?.map(rows), rows(x.read()));
    if y.as_ref().is_some_and(|y| y.rank() > 2) {
        refuse!(Shape, operation, "expected `y` to have at most two axes");
    }
    Array::compute(py, product_work(&x, &x), || match y {
        Some(y) => job(strida::vstack(&[x, y]).map_err(|error| error.during(operation))),
        None => job(Ok(x)),
    })
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; average, corrcoef, cov, histogram, nanpercentile, nanquantile, percentile, ptp);
    Ok(())
}
