//! Reductions and scans.

use strida_core::layout::AxisSet;
use strida_core::op::scan::{self, Running};
use strida_core::op::{Reduce, Reduction};
use strida_core::{DType, PerAxis, Result};

use super::{Call, Rule, attains, conj, only};
use crate::{Combine, Padding, Precision, Scan, Tensor, TensorResult, keepdims};

pub(super) fn reduction(Reduce { reduction, axes, .. }: Reduce<'_>, call: &Call<'_>) -> Result<Rule> {
    let shape = PerAxis::from_slice(call.operand(0).shape());
    let kept: PerAxis<_> =
        shape.iter().enumerate().map(|(axis, &len)| if axes.contains(axis) { 1 } else { len }).collect();
    if reduction == Reduction::Sum {
        return only(move |g| g.reshape(&kept).broadcast_to(&shape));
    }
    let (x, z) = (call.keep(0)?, call.result(0).reshape(&kept)?);
    if reduction == Reduction::Prod {
        return only(move |g| {
            let others = if is_divisible(&z)? { &z / &x } else { product_of_others(&x, axes) };
            g.reshape(&kept) * conj(&others?)?
        });
    }
    // Elements that tie share the cotangent equally.
    only(move |g| {
        let count = attains(&x, &z).sum(keepdims(&listed(axes, x.rank())[..])).cast(g.dtype);
        attains(&x, &z).select(g.reshape(&kept).divide(count), 0.0)
    })
}

fn listed(axes: AxisSet, rank: usize) -> PerAxis<isize> {
    (0..rank).filter(|&axis| axes.contains(axis)).map(|axis| axis as isize).collect()
}

/// Whether a factor can be divided back out of each of `products`.
pub(super) fn is_divisible(products: &Tensor) -> Result<bool> {
    let (sizes, Precision { tiny, huge, .. }) = (products.stop_gradient().abs()?, Precision::of(products.dtype));
    Ok(!sizes.greater_equal(tiny).logical_and(sizes.less_equal(huge)).logical_not()?.any_unusual()?)
}

/// For each element, the product of the others along `axes`, without dividing.
pub(super) fn product_of_others(x: &Tensor, axes: AxisSet) -> Result<Tensor> {
    let from = listed(axes, x.rank());
    let to: PerAxis<_> = (-(from.len() as isize)..0).collect();
    let moved = x.move_axes(&from, &to)?;
    let rows = moved.reshape([x.len() / axes.count(x.shape()), axes.count(x.shape())])?;
    let beside = |reverse| {
        shifted(&rows.cumulative_prod(Scan { reverse, ..Scan::from(1) })?, 1, if reverse { -1 } else { 1 }, 1.0)
    };
    beside(false).multiply(beside(true)).reshape(moved.shape()).move_axes(&to, &from)
}

/// `x`, moved `by` places towards the end of `axis`, with `fill` in the places that it leaves.
fn shifted(x: &Tensor, axis: usize, by: isize, fill: f64) -> Result<Tensor> {
    let mut paddings = PerAxis::from_elem(Padding::default(), x.rank());
    paddings[axis] = (by, -by).into();
    x.pad(&paddings, fill)
}

pub(super) fn scan(scan::Scan { running, axis, reverse, .. }: scan::Scan, call: &Call<'_>) -> Result<Rule> {
    let (forwards, step) = (Scan { reverse, ..Scan::from(axis as isize) }, if reverse { -1 } else { 1 });
    let backwards = Scan { reverse: !reverse, ..forwards };
    if running == Running::Sum {
        return only(move |g| g.cumulative_sum(backwards));
    }
    let (x, z) = (call.keep(0)?, call.result(0));
    let len = x.shape()[axis];
    if running == Running::Prod {
        return only(move |g| {
            let (dtype, [x, z]) = (g.dtype, [&x, &z].map(|value| conj(value).cast(value.dtype.compute())));
            let (mut sum, x, z) = (g.cast(dtype.compute())?, x?, z?);
            if is_divisible(&z)? {
                return ((sum * z).cumulative_sum(backwards) / x).cast(dtype);
            }
            // Each `sum[i]` is to be `g[i] + x[i + 1] * sum[i + 1]`, and each round doubles the terms that it holds.
            let mut factors = shifted(&x, axis, -step, 0.0)?;
            for reach in (0..len.next_power_of_two().ilog2()).map(|round| -step << round) {
                sum = (&sum + &factors * shifted(&sum, axis, reach, 0.0))?;
                factors = (&factors * shifted(&factors, axis, reach, 0.0))?;
            }
            (sum * shifted(&z, axis, step, 1.0)).cast(dtype)
        });
    }
    // Of elements that tie, the one that the scan met last gets the cotangent.
    only(move |g| {
        let places = x.range_beside(0, len, DType::I64).broadcast_in_dim(x.shape(), [axis as isize]);
        let winners = match reverse {
            false => attains(&x, &z).select(places, 0).cumulative_max(forwards),
            true => attains(&x, &z).select(places, len).cumulative_min(forwards),
        };
        super::index::zeros_like(&g, g.shape())?.scatter_along(&winners?, g, axis as isize, Combine::Add)
    })
}
