//! Draws that are composed of others: choices among categories, and permutations.

use strida_core::layout::resolve_axis;
use strida_core::{DType, Kind, Result, error, s};

use super::{Key, bits, uniform};
use crate::{Side, Tensor, TensorResult};

/// Comparing a draw with each category is quicker than a search, if there are no more categories than this.
const FEW_CATEGORIES: usize = 16;
/// It is also quicker than making the rows searchable, if each has no more draws than this.
const FEW_DRAWS: usize = 4;

/// `i64` positions along `axis`, with chances that are the softmax of `logits`. One whose logit is −∞ is never drawn.
///
/// The other axes broadcast to `shape`, and are the default. A row that has a NaN, or only −∞, gives some position.
pub fn categorical(key: &Key, logits: &Tensor, axis: isize, shape: Option<&[usize]>) -> Result<Tensor> {
    const NAME: &str = "categorical";
    let choose = || {
        let rows = logits.move_axes([resolve_axis(NAME, axis, logits.rank())? as isize], [-1])?;
        let (&categories, batch) = rows.shape().split_last().expect("the axis is in range");
        if logits.dtype.kind() == Kind::Complex {
            return Err(error!(DType, NAME, "expected a real dtype"));
        } else if categories == 0 {
            return Err(error!(Value, NAME, "there are no categories to draw from"));
        }
        let shape = shape.unwrap_or(batch);
        // A row's weights add up to a whole number that `f64` holds, and all the rows' to one that `i64` holds.
        let total_bits = (62 - bit_length(rows.len() / categories)).min(52);
        let ends = weights(&rows, total_bits.saturating_sub(bit_length(categories)))?.cumulative_sum(-1)?;
        let points = ends.slice(s![Ellipsis, -1]).broadcast_to(shape).multiply(uniform(
            &key.beside(logits)?,
            shape,
            0.0..1.0,
            DType::F64,
        ))?;
        let starts = ends.slice(s![Ellipsis, ..-1])?;
        if categories <= FEW_CATEGORIES || points.len() <= FEW_DRAWS * (rows.len() / categories) {
            starts.less_equal(points.unsqueeze(-1)).sum(-1)
        } else {
            search_rows(&starts, &points, total_bits)
        }
    };
    choose().map_err(|error| error.during(NAME).with([logits.spec()]))
}

/// The least `n` for which `count` is at most `2^n`.
fn bit_length(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

/// The exponentials of `rows`, as whole numbers whose largest is `2^bits`. Sums of them are exact in any order, so an
/// impossible category has no width at all.
fn weights(rows: &Tensor, bits: u32) -> Result<Tensor> {
    let rows = rows.cast(rows.dtype.inexact().compute()).eval()?;
    let peaks = rows.max(crate::keepdims(-1))?;
    // Equal infinities have no difference.
    let relative = rows.equal(&peaks).select(0, rows.subtract(&peaks)).exp();
    relative.multiply((1u64 << bits) as f64).round().cast(DType::F64)
}

/// How many of its own row's `starts` each of `points` has reached. Both are below `2^bits`, or equal to it, so moving
/// each row that far beyond the last makes one ascending vector.
fn search_rows(starts: &Tensor, points: &Tensor, bits: u32) -> Result<Tensor> {
    let (&len, batch) = starts.shape().split_last().expect("the categories are an axis");
    let rows = starts.range_beside(0, starts.len() / len, DType::I64).reshape(batch)?;
    let moves = rows.multiply(1i64 << bits)?;
    let vector = starts.cast(DType::I64).add(moves.unsqueeze(-1)).reshape([starts.len()])?;
    vector.searchsorted(points.cast(DType::I64).add(&moves), Side::Right, None).subtract(rows.multiply(len))
}

/// The `i64` numbers below `len`, in an order that is any with the same chance.
pub fn permutation(key: &Key, len: usize) -> Result<Tensor> {
    bits(key, [len], DType::U64).and_then(|ranks| ranks.argsort(0)).map_err(|error| error.during("permutation"))
}

/// The slices of `x` along `axis`, in the order of a [`permutation`].
pub fn shuffle(key: &Key, x: &Tensor, axis: isize) -> Result<Tensor> {
    let resolved = resolve_axis("permutation", axis, x.rank()).map_err(|error| error.with([x.spec()]))?;
    x.take(&permutation(&key.beside(x)?, x.shape()[resolved])?, axis)
}
