//! New tensors made of the elements of others: joined, padded, repeated and rolled.

use std::borrow::{Borrow, Cow};

use strida_core::layout::{MAX_LEN, resolve_axis};
use strida_core::op::{Concat, Op, Pad, Padding};
use strida_core::reserve::check_room;
use strida_core::{DType, Kind, Layout, PerAxis, Result, error, s};

use crate::arg::{Term, blame, common_dtype};
use crate::{Arg, AsArg, Tensor, TensorResult};

/// A bound on the bookkeeping for each tensor that is joined.
const PART_BYTES: usize = 512;

/// Joins `tensors` along `axis`. They promote to one dtype, and have the same lengths on every other axis.
pub fn concat(tensors: &[impl Borrow<Tensor>], axis: isize) -> Result<Tensor> {
    check_room("concat", tensors.len(), PART_BYTES)?;
    join("concat", &tensors.iter().map(Borrow::borrow).collect::<Vec<_>>(), axis, |tensor| Ok(tensor))
}

/// Joins `tensors`, which have one shape, along a new axis, which is `axis` of the result.
pub fn stack(tensors: &[impl Borrow<Tensor>], axis: isize) -> Result<Tensor> {
    check_room("stack", tensors.len(), PART_BYTES)?;
    let tensors: Vec<&Tensor> = tensors.iter().map(Borrow::borrow).collect();
    if let Some(other) = tensors.iter().find(|other| other.shape() != tensors[0].shape()) {
        return Err(error!(Shape, "stack", "expected one shape").with([tensors[0].spec(), other.spec()]));
    }
    join("stack", &tensors, axis, |tensor| tensor.unsqueeze(axis).map(Cow::Owned))
}

fn join(
    name: &'static str,
    tensors: &[&Tensor],
    axis: isize,
    view: impl Fn(Cow<'_, Tensor>) -> Result<Cow<'_, Tensor>>,
) -> Result<Tensor> {
    if tensors.is_empty() {
        return Err(error!(Value, name, "expected at least one tensor"));
    }
    let join = || {
        let dtype = common_dtype(name, tensors)?;
        let mut parts = Vec::with_capacity(tensors.len());
        for tensor in tensors {
            parts.push(view(tensor.converted(dtype, name)?)?);
        }
        let axis = resolve_axis(name, axis, parts[0].rank())?;
        Tensor::apply(&Op::Concat(Concat { axis }), &parts.iter().map(|part| &**part).collect::<PerAxis<_>>())
    };
    join().map_err(|error| error.during(name).with(tensors.iter().map(|tensor| tensor.spec())))
}

/// # Padding and repeating
///
/// ```
/// use strida::{Padding, prelude::*};
///
/// let x = Tensor::new([1, 2, 3])?;
/// assert_eq!(x.pad(&[Padding { low: 1, high: -1, interior: 1 }], 0).to_vec::<i32>()?, [0, 1, 0, 2, 0]);
/// assert_eq!(x.tile([2]).to_vec::<i32>()?, [1, 2, 3, 1, 2, 3]);
/// assert_eq!(x.repeat(2, 0).to_vec::<i32>()?, [1, 1, 2, 2, 3, 3]);
/// assert_eq!(x.roll([1], [0]).to_vec::<i32>()?, [3, 1, 2]);
/// assert_eq!(strida::stack(&[&x, &x], 1)?.shape(), [3, 2]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// Puts `value`, a number or a tensor with no axes, around and between the elements. Each axis has a padding.
    pub fn pad(&self, paddings: &[Padding], value: impl AsArg) -> Result<Tensor> {
        let value = value.as_arg()?;
        let pad = || {
            value.check_kind(self.dtype, "pad")?;
            let held = value.to_held(self.dtype, "pad")?;
            Tensor::apply_terms(&Op::Pad(Pad(paddings)), [Term::Tensor(self), held.term()].into_iter())
        };
        pad().map_err(|error| blame(error, &[Arg::Tensor(self), value]))
    }

    /// The whole tensor `counts[i]` times along axis `i`. The last axes are aligned, and what is missing is one.
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Result<Tensor> {
        let (counts, rank) = (counts.as_ref(), counts.as_ref().len().max(self.rank()));
        let padded = |list: &[usize], axis: usize| (axis + list.len()).checked_sub(rank).map_or(1, |own| list[own]);
        let axes = (0..rank).map(|axis| {
            [(padded(counts, axis), 0), (padded(self.shape(), axis), self.layout.broadcast_stride(axis, rank))]
        });
        self.repeated("tile", &axes.collect::<PerAxis<_>>())
    }

    /// Each slice along `axis` several times over. `counts` is an integer, or a vector with one for each slice.
    pub fn repeat(&self, counts: impl AsArg, axis: isize) -> Result<Tensor> {
        let counts = counts.as_arg()?;
        self.repeat_slices(counts, axis).map_err(|error| blame(error.during("repeat"), &[Arg::Tensor(self), counts]))
    }

    fn repeat_slices(&self, counts: Arg<'_>, axis: isize) -> Result<Tensor> {
        const NAME: &str = "repeat";
        let resolved = resolve_axis(NAME, axis, self.rank())?;
        let counts = match counts {
            Arg::Tensor(counts) => counts.clone(),
            Arg::Scalar(count) => Tensor::filled(NAME, self.context(), &[], count, count.default_dtype())?,
        };
        let len = self.shape()[resolved];
        if counts.dtype.kind() != Kind::Integer {
            return Err(error!(DType, NAME, "expected integer counts"));
        } else if !counts.layout.broadcasts_to(&[len]) {
            return Err(error!(Shape, NAME, "expected one count, or one for each slice along axis {resolved}"));
        } else if counts.less(0).any(..).item()? {
            return Err(error!(Value, NAME, "expected counts that are not negative"));
        }
        if counts.len() == 1 {
            let count = counts.cast(DType::U64).item::<u64>()? as usize;
            let axes = self
                .layout
                .axes()
                .enumerate()
                .map(|(other, own)| [own, (if other == resolved { count } else { 1 }, 0)]);
            return self.repeated(NAME, &axes.collect::<PerAxis<_>>());
        }
        if counts.sum_as(.., DType::F64).item::<f64>()? > MAX_LEN as f64 {
            return Err(error!(Shape, NAME, "the counts add up to too many elements to address"));
        }
        // A mark where each slice ends, summed along the result, gives the slice at each place.
        let ends = counts.cast(DType::I64).cumulative_sum(0)?;
        let total = counts.sum_as(.., DType::I64).item::<i64>()? as usize;
        let marks = Tensor::zeroed(NAME, self.context(), &[total + 1], DType::I64)?.index_add(&ends, 1, 0);
        self.take(&marks.slice(s![..total]).cumulative_sum(0)?, axis)
    }

    /// A copy in which each axis runs over an outer and an inner length, each with its stride in this tensor.
    fn repeated(&self, name: &'static str, axes: &[[(usize, isize); 2]]) -> Result<Tensor> {
        let repeat = || {
            let shape: PerAxis<_> = axes.iter().map(|[outer, inner]| outer.0.saturating_mul(inner.0)).collect();

            if Layout::contiguous(name, &shape)?.is_empty() {
                return Tensor::zeroed(name, self.context(), &shape, self.dtype);
            }
            let (lengths, strides): (PerAxis<_>, PerAxis<_>) =
                axes.iter().flatten().copied().filter(|axis| axis.0 > 1).unzip();
            let source = self.view(Layout::new(name, &lengths, &strides, self.layout.offset())?);
            source.contiguous().reshape(&shape)
        };
        repeat().map_err(|error| error.during(name).with([self.spec()]))
    }

    /// Moves the elements `shifts[i]` places along `axes[i]`. Those that pass the end come back at the start.
    pub fn roll(&self, shifts: impl AsRef<[isize]>, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        const NAME: &str = "roll";
        let (shifts, axes) = (shifts.as_ref(), axes.as_ref());
        let roll = || {
            if shifts.len() != axes.len() {
                return Err(error!(Value, NAME, "expected one shift for each of the axes {axes:?}, not {shifts:?}"));
            }
            shifts.iter().zip(axes).try_fold(self.clone(), |x, (&shift, &axis)| {
                let resolved = resolve_axis(NAME, axis, x.rank())?;
                let len = x.shape()[resolved];
                let moved = shift.checked_rem_euclid(len as isize).unwrap_or(0) as usize;
                let part = |start, count| x.view(x.layout.narrow(resolved, start, count));
                if moved == 0 { Ok(x) } else { concat(&[part(len - moved, moved), part(0, len - moved)], axis) }
            })
        };
        roll().map_err(|error| error.during(NAME).with([self.spec()]))
    }
}
