//! Evenly spaced points on a line, and the coordinates of a grid.

use std::borrow::Borrow;

use strida_core::op::{Arange, Op};
use strida_core::{Constant, DType, Kind, PerAxis, Result, Scalar, error, s};

use crate::{Context, Tensor, TensorResult};

/// Whether the points of [`Tensor::linspace`] reach the end of their interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endpoint {
    /// The last point is the end, unless it is also the first.
    #[default]
    Included,
    /// The last point is one step short of it.
    Excluded,
}

/// Which axis of a [`meshgrid`] each vector runs along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GridOrder {
    /// Vector `i` runs along axis `i`.
    #[default]
    Matrix,
    /// The first two are exchanged, so that x runs along a row, as in a picture.
    Cartesian,
}

impl Tensor {
    /// `len` evenly spaced points from `start` to `stop`, which may be complex.
    ///
    /// They are computed in double precision and rounded once, downwards for an integer `dtype`.
    ///
    /// ```
    /// use strida::{Endpoint, prelude::*};
    ///
    /// assert_eq!(Tensor::linspace(0, 1, 3, Endpoint::Included, DType::F32).to_vec::<f32>()?, [0.0, 0.5, 1.0]);
    /// assert_eq!(Tensor::linspace(0, 1, 2, Endpoint::Excluded, DType::F32).to_vec::<f32>()?, [0.0, 0.5]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn linspace(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        len: usize,
        endpoint: Endpoint,
        dtype: DType,
    ) -> Result<Tensor> {
        linspace([start.into(), stop.into()], len, endpoint, dtype).map_err(|error| error.during("linspace"))
    }
}

fn linspace(ends: [Scalar; 2], len: usize, endpoint: Endpoint, dtype: DType) -> Result<Tensor> {
    let line = |ends, dtype| line(ends, len, endpoint, dtype);
    let real = ends.map(|end| if let Scalar::Complex(end) = end { end.re } else { end.to_f64() });
    let imaginary = ends.map(|end| if let Scalar::Complex(end) = end { end.im } else { 0.0 });
    match dtype.kind() {
        Kind::Complex => line(real, dtype.real()).complex(line(imaginary, dtype.real())),
        _ if ends.iter().any(|end| end.kind() == Kind::Complex) => {
            Err(error!(DType, "linspace", "expected a complex dtype for complex bounds, not {dtype}"))
        }
        Kind::Float => line(real, dtype),
        Kind::Integer | Kind::Bool => line(real, DType::F64).floor().cast(dtype),
    }
}

/// The points between two real numbers, as floats of `dtype`.
fn line([start, stop]: [f64; 2], len: usize, endpoint: Endpoint, dtype: DType) -> Result<Tensor> {
    let reaches_stop = endpoint == Endpoint::Included && len > 1;
    let steps = (len - usize::from(reaches_stop)).max(1) as f64;
    let step = (stop - start) / steps;
    let mut points = if step.is_normal() || start == stop {
        let op = Arange { start: &Constant::of(start), step: &Constant::of(step), len, dtype };
        strida_core::apply(&Context::current(), &Op::Arange(op), &[])?
    } else {
        // The step has overflowed or lost its digits, which a weighted mean of the ends cannot.
        let fractions = Tensor::arange(0, len, 1, DType::F64).divide(steps)?;
        (1.0 - &fractions).multiply(start).add(&fractions * stop).cast(dtype)?
    };
    if reaches_stop {
        points.slice_assign(s![-1], stop)?;
    }
    Ok(points)
}

/// For each of `vectors`, a view that repeats it over the grid that they all span. Any other tensor is flattened first.
///
/// ```
/// use strida::{GridOrder, meshgrid, prelude::*};
///
/// let grid = meshgrid(&[Tensor::new([1, 2, 3])?, Tensor::new([10, 20])?], GridOrder::Cartesian)?;
/// assert_eq!((&grid[0] + &grid[1]).to_vec::<i32>()?, [11, 12, 13, 21, 22, 23]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn meshgrid(vectors: &[impl Borrow<Tensor>], order: GridOrder) -> Result<Vec<Tensor>> {
    let mut axes: PerAxis<usize> = (0..vectors.len()).collect();
    if order == GridOrder::Cartesian && axes.len() > 1 {
        axes.swap(0, 1);
    }
    let shape: PerAxis<usize> = axes.iter().map(|&vector| vectors[vector].borrow().len()).collect();
    let spread = |(vector, &axis): (&Tensor, &usize)| vector.reshape([-1]).broadcast_in_dim(&shape, [axis as isize]);
    let views = vectors.iter().map(Borrow::borrow).zip(&axes).map(spread);
    views.collect::<Result<_>>().map_err(|error| error.during("meshgrid"))
}
