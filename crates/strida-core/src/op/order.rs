//! The shape rules of sorting, selecting, searching and counting.
//!
//! They share one order. NaN is above every number, the two zeros are equal, and complex numbers go by real and then
//! imaginary part.

use super::{Inferred, Rule, operands, wrong_count};
use crate::layout::resolve_axis;
use crate::{DType, Kind, Layout, PerAxis, Result, Spec, error};

/// Sorting, selecting, searching and counting.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Order {
    /// The elements in order along `axis`. If `stable`, equal ones with different bits keep their order.
    Sort { axis: usize, descending: bool, stable: bool },
    /// The `i64` positions that sort along `axis`. Equal elements keep their order.
    Argsort { axis: usize, descending: bool },
    /// The first `k` of a stable sort along `axis`: the elements, and then their `i64` positions.
    TopK { axis: usize, k: usize, descending: bool },
    /// The real elements that an ascending sort along `axis` would put at the ranks in the second operand, a vector of
    /// `i64`. Ranks are clamped to the axis, which is outermost in the result's memory.
    Select { axis: usize },
    /// For each element of the second operand, how many of the first, an ascending vector, are below it or, with
    /// `after_equals`, not above it.
    Search { after_equals: bool },
    /// How often each number below `bins` is in a vector of integers, read as unsigned: `i64` counts, or the sums of
    /// the `f64` weights in a second operand.
    Count { bins: usize },
}

impl Rule for Order {
    fn name(&self) -> &'static str {
        match self {
            Order::Sort { .. } => "sort",
            Order::Argsort { .. } => "argsort",
            Order::TopK { .. } => "top_k",
            Order::Select { .. } => "order_statistics",
            Order::Search { .. } => "searchsorted",
            Order::Count { .. } => "bincount",
        }
    }

    fn results(&self) -> usize {
        if matches!(self, Order::TopK { .. }) { 2 } else { 1 }
    }

    fn infer(&self, inputs: &[Spec<'_>], result: usize) -> Result<Inferred> {
        let name = self.name();
        match *self {
            Order::Sort { axis, .. } => first(name, operands(name, inputs)?, axis, None, false),
            Order::Argsort { axis, .. } => first(name, operands(name, inputs)?, axis, None, true),
            Order::TopK { axis, k, .. } => first(name, operands(name, inputs)?, axis, Some(k), result == 1),
            Order::Select { axis } => select(name, operands(name, inputs)?, axis),
            Order::Search { .. } => search(name, operands(name, inputs)?),
            Order::Count { bins } => count(name, inputs, bins),
        }
    }
}

/// The first `k` elements or positions along `axis`, or all. The result keeps the axis order of `x`.
fn first(name: &'static str, [x]: [Spec<'_>; 1], axis: usize, k: Option<usize>, positions: bool) -> Result<Inferred> {
    let mut shape = PerAxis::from_slice(x.layout.shape());
    let len = shape[resolve_axis(name, axis as isize, shape.len())?];
    shape[axis] = match k {
        Some(k) if k > len => return Err(error!(Value, name, "expected k to be at most {len}, not {k}")),
        _ => k.unwrap_or(len),
    };
    Ok(Inferred { dtype: if positions { DType::I64 } else { x.dtype }, layout: x.layout.packed_alike(name, &shape)? })
}

fn select(name: &'static str, [x, ranks]: [Spec<'_>; 2], axis: usize) -> Result<Inferred> {
    let mut shape = PerAxis::from_slice(x.layout.shape());
    if shape[resolve_axis(name, axis as isize, shape.len())?] == 0 {
        return Err(error!(Value, name, "expected at least one element along axis {axis}"));
    }
    if x.dtype.kind() == Kind::Complex || ranks.dtype != DType::I64 || !is_dense_vector(ranks) {
        return Err(error!(DType, name, "expected real elements, and a contiguous vector of i64 ranks"));
    }
    shape[axis] = ranks.layout.len();
    let others = x.layout.axis_order().into_iter().filter(|&other| other != axis);
    Ok(Inferred { dtype: x.dtype, layout: Layout::packed(name, &shape, [axis].into_iter().chain(others))? })
}

fn search(name: &'static str, [sorted, values]: [Spec<'_>; 2]) -> Result<Inferred> {
    if sorted.layout.rank() != 1 {
        return Err(error!(Shape, name, "expected the sorted operand to have one axis"));
    }
    if values.dtype != sorted.dtype || !values.layout.is_contiguous() {
        return Err(error!(DType, name, "expected contiguous values of the sorted operand's dtype"));
    }
    Ok(Inferred { dtype: DType::I64, layout: Layout::contiguous(name, values.layout.shape())? })
}

fn count(name: &'static str, inputs: &[Spec<'_>], bins: usize) -> Result<Inferred> {
    let (x, weights) = match *inputs {
        [x] => (x, None),
        [x, weights] => (x, Some(weights)),
        _ => return Err(wrong_count(name, inputs.len())),
    };
    if x.dtype.kind() > Kind::Integer || weights.is_some_and(|weights| weights.dtype != DType::F64) {
        return Err(error!(DType, name, "expected integers, and real weights"));
    }
    if !inputs.iter().all(|&input| is_dense_vector(input) && input.layout.len() == x.layout.len()) {
        return Err(error!(Shape, name, "expected one axis, and as many weights as elements"));
    }
    Ok(Inferred {
        dtype: weights.map_or(DType::I64, |weights| weights.dtype),
        layout: Layout::contiguous(name, &[bins])?,
    })
}

fn is_dense_vector(spec: Spec<'_>) -> bool {
    spec.layout.rank() == 1 && spec.layout.is_contiguous()
}
