//! StableHLO's gather, scatter and dynamic slices. No index is an error here, and none counts from the end.

use strida_core::layout::{AxisSet, Index, MAX_RANK};
use strida_core::op::Bounds;
use strida_core::{DType, PerAxis, Result, error};

use super::{Indexing, Update, positions};
use crate::{Arg, Tensor};

/// The configuration of [`Tensor::gather`], with StableHLO's names.
#[derive(Clone, Copy, Debug, Default)]
pub struct GatherConfig<'a> {
    /// The result's axes that run within a slice, ascending. The others are those of the indices.
    pub offset_dims: &'a [usize],
    /// The operand's axes that a slice takes one element of, and that the result lacks.
    pub collapsed_slice_dims: &'a [usize],
    /// The operand's axes that go in step with axes of the indices.
    pub operand_batching_dims: &'a [usize],
    /// Those axes of the indices.
    pub start_indices_batching_dims: &'a [usize],
    /// For each element of an index vector, the operand's axis that it gives the start on.
    pub start_index_map: &'a [usize],
    /// The axis of the indices that the vectors lie along. If it is their rank, each index is a vector of one.
    pub index_vector_dim: usize,
    /// A slice's length on each of the operand's axes.
    pub slice_sizes: &'a [usize],
}

/// The configuration of [`Tensor::scatter`], with StableHLO's names.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScatterConfig<'a> {
    /// The updates' axes that run within a window, ascending. The others are those of the indices.
    pub update_window_dims: &'a [usize],
    /// The operand's axes that a window covers one element of, and that the updates lack.
    pub inserted_window_dims: &'a [usize],
    /// The operand's axes that go in step with axes of the indices.
    pub input_batching_dims: &'a [usize],
    /// Those axes of the indices.
    pub scatter_indices_batching_dims: &'a [usize],
    /// For each element of an index vector, the operand's axis that it gives the start on.
    pub scatter_dims_to_operand_dims: &'a [usize],
    /// The axis of the indices that the vectors lie along. If it is their rank, each index is a vector of one.
    pub index_vector_dim: usize,
}

/// # StableHLO's indexing
///
/// ```
/// use strida::{Combine, GatherConfig, ScatterConfig, prelude::*};
///
/// let (x, starts) = (Tensor::arange(0, 5, 1, DType::I32)?, Tensor::new([1, 4])?);
/// let pairs = GatherConfig { offset_dims: &[1], start_index_map: &[0], index_vector_dim: 1, slice_sizes: &[2], ..Default::default() };
/// assert_eq!(x.gather(&starts, pairs).to_vec::<i32>()?, [1, 2, 3, 4]); // The second start clamps to 3.
///
/// let pairs = ScatterConfig { update_window_dims: &[1], scatter_dims_to_operand_dims: &[0], index_vector_dim: 1, ..Default::default() };
/// let updates = Tensor::new([[10, 20], [30, 40]])?;
/// assert_eq!(x.scatter(&starts, &updates, pairs, Combine::Add).to_vec::<i32>()?, [0, 11, 22, 3, 34]); // 40 drops.
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The slice at each start in `start_indices`. A start moves to the nearest at which its slice fits.
    pub fn gather(&self, start_indices: &Tensor, config: GatherConfig<'_>) -> Result<Tensor> {
        const NAME: &str = "gather";
        let dimensions = Dimensions {
            name: NAME,
            window: ("offset_dims", config.offset_dims),
            dropped: ("collapsed_slice_dims", config.collapsed_slice_dims),
            batching: ("operand_batching_dims", config.operand_batching_dims),
            index_batching: ("start_indices_batching_dims", config.start_indices_batching_dims),
            starts: ("start_index_map", config.start_index_map),
            vector: config.index_vector_dim,
        };
        let gather = || {
            let (Space { mut axes, starts }, sizes) = (dimensions.resolve(self, start_indices)?, config.slice_sizes);
            fits(NAME, "slice_sizes", sizes, self)?;
            if config.collapsed_slice_dims.iter().chain(config.operand_batching_dims).any(|&axis| sizes[axis] > 1) {
                return Err(error!(Shape, NAME, "slice_sizes {sizes:?} are over 1 on a collapsed or batching axis"));
            }
            for &window in config.offset_dims {
                axes[window].0 = sizes[axes[window].1.expect("a window walks an axis")];
            }
            let mut slices = Indexing::new(NAME, axes, Bounds::Clamp);
            starts.iter().try_for_each(|(axis, start)| slices.by(*axis, start, 0))?;
            slices.gather(self)
        };
        gather().map_err(|error| error.with([self.spec(), start_indices.spec()]))
    }

    /// This tensor with each window of `updates` applied at its start in `scatter_indices`.
    ///
    /// An element that would land outside is dropped, and the rest of its window is not. Windows are applied in the
    /// row-major order of their indices.
    pub fn scatter(
        &self,
        scatter_indices: &Tensor,
        updates: &Tensor,
        config: ScatterConfig<'_>,
        update: impl Into<Update>,
    ) -> Result<Tensor> {
        let (indexing, updates_last) = match self.windows(scatter_indices, updates, config) {
            Ok((indexing, permuted)) => (Ok(indexing), permuted),
            Err(error) => (Err(error), updates.clone()),
        };
        self.updated(indexing, scatter_indices, Arg::Tensor(&updates_last), update.into())
    }

    /// The slice of `sizes` at `starts`, a vector of integers. A start moves to the nearest at which the slice fits.
    pub fn dynamic_slice(&self, starts: &Tensor, sizes: impl AsRef<[usize]>) -> Result<Tensor> {
        let slice = self.window("dynamic_slice", starts, sizes.as_ref()).and_then(|window| window.gather(self));
        slice.map_err(|error| error.with([self.spec(), starts.spec()]))
    }

    /// This tensor with `update` in place of the [`dynamic_slice`](Self::dynamic_slice) of its shape.
    pub fn dynamic_update_slice(&self, update: &Tensor, starts: &Tensor) -> Result<Tensor> {
        self.updated(
            self.window("dynamic_update_slice", starts, update.shape()),
            starts,
            Arg::Tensor(update),
            Update::default(),
        )
    }

    fn window(&self, name: &'static str, starts: &Tensor, sizes: &[usize]) -> Result<Indexing> {
        fits(name, "the slice's lengths", sizes, self)?;
        if starts.shape() != [self.rank()] {
            return Err(error!(Shape, name, "expected a vector with a start for each axis"));
        }
        let mut window =
            Indexing::new(name, sizes.iter().enumerate().map(|(axis, &len)| (len, Some(axis))), Bounds::Clamp);
        let starts = positions(name, starts)?;
        // An axis that is taken whole can only start at zero.
        let mut partial = (0..self.rank()).filter(|&axis| sizes[axis] < self.shape()[axis]);
        partial.try_for_each(|axis| window.by(axis, &starts.slice([Index::from(axis)])?, 0))?;
        Ok(window)
    }

    /// How a scatter indexes, and its updates with their window axes last, as that has them.
    fn windows(&self, indices: &Tensor, updates: &Tensor, config: ScatterConfig<'_>) -> Result<(Indexing, Tensor)> {
        const NAME: &str = "scatter";
        let dimensions = Dimensions {
            name: NAME,
            window: ("update_window_dims", config.update_window_dims),
            dropped: ("inserted_window_dims", config.inserted_window_dims),
            batching: ("input_batching_dims", config.input_batching_dims),
            index_batching: ("scatter_indices_batching_dims", config.scatter_indices_batching_dims),
            starts: ("scatter_dims_to_operand_dims", config.scatter_dims_to_operand_dims),
            vector: config.index_vector_dim,
        };
        let Space { mut axes, mut starts } = dimensions.resolve(self, indices)?;
        let is_window = |axis: &usize| config.update_window_dims.contains(axis);
        let suits = |(axis, (&len, &(wanted, _))): (usize, (&usize, &(usize, _)))| {
            len == wanted || (len < wanted && is_window(&axis))
        };
        if updates.rank() != axes.len() || !updates.shape().iter().zip(&axes).enumerate().all(suits) {
            let most: PerAxis<_> = axes.iter().map(|axis| axis.0).collect();
            return Err(error!(Shape, NAME, "expected updates of the shape {most:?}, or with shorter windows"));
        }
        if self.is_empty() || updates.is_empty() {
            // Nothing lands, however long the windows are.
            return Ok((Indexing::new(NAME, [(0, None)], Bounds::Drop), updates.as_strided([0], [1], 0)?));
        }
        for &window in config.update_window_dims {
            axes[window].0 = updates.shape()[window];
            // Each element of a window that has a start gets an index of its own, so that it can be dropped alone.
            if let Some((_, start)) = starts.iter_mut().find(|(axis, _)| axes[window].1 == Some(*axis)) {
                let steps = self.range_beside(0, axes[window].0, DType::I64)?;
                *start = start.add(steps.broadcast_in_dim(updates.shape(), [window as isize])?.unbroadcast())?;
                axes[window].1 = None;
            }
        }
        let mut order: PerAxis<usize> = (0..axes.len()).collect();
        order.sort_by_key(is_window);
        let permutation: PerAxis<isize> = order.iter().map(|&axis| axis as isize).collect();
        let mut indexing = Indexing::new(NAME, order.iter().map(|&axis| axes[axis]), Bounds::Drop);
        starts.iter().try_for_each(|(axis, start)| indexing.by(*axis, &start.permute(&permutation)?, 0))?;
        Ok((indexing, updates.permute(&permutation)?))
    }
}

/// Checks that there is one of `sizes` for each axis of `operand`, and that none is longer.
fn fits(name: &'static str, what: &str, sizes: &[usize], operand: &Tensor) -> Result<()> {
    if sizes.len() == operand.rank() && sizes.iter().zip(operand.shape()).all(|(size, len)| size <= len) {
        return Ok(());
    }
    Err(error!(Shape, name, "{what} {sizes:?} do not fit the operand"))
}

/// A list of axes, and its name in a configuration.
type Field<'a> = (&'static str, &'a [usize]);

/// What a gather's configuration and a scatter's have in common.
struct Dimensions<'a> {
    name: &'static str,
    window: Field<'a>,
    dropped: Field<'a>,
    batching: Field<'a>,
    index_batching: Field<'a>,
    starts: Field<'a>,
    vector: usize,
}

/// The axes of a gather's result or a scatter's updates.
struct Space {
    /// Each one's length, and the operand's axis that it walks. A window has that axis's whole length.
    axes: PerAxis<(usize, Option<usize>)>,
    /// For each of the operand's axes that has starts, those, with one axis for each of the space's.
    starts: Vec<(usize, Tensor)>,
}

impl Dimensions<'_> {
    fn resolve(&self, operand: &Tensor, indices: &Tensor) -> Result<Space> {
        let Dimensions { name, window, dropped, batching, index_batching, starts, vector } = *self;
        if vector > indices.rank() {
            return Err(error!(Axis, name, "index_vector_dim {vector} is beyond the rank of the indices"));
        }
        let vectors = positions(name, indices)?;
        // Vectors of one index need no axis.
        let vector_axis = if vector < vectors.rank() { &[vector][..] } else { &[] };
        let rank = vectors.rank() - vector_axis.len() + window.1.len();
        if rank > MAX_RANK {
            return Err(error!(Shape, name, "{rank} axes are more than the limit of {MAX_RANK}"));
        }

        let windows = self.distinct(&[window], rank)?;
        let absent = self.distinct(&[dropped, batching], operand.rank())?;
        self.distinct(&[starts, batching], operand.rank())?;
        self.distinct(&[index_batching, ("index_vector_dim", vector_axis)], vectors.rank())?;
        if let Some((field, axes)) = [window, dropped, batching].into_iter().find(|(_, axes)| !axes.is_sorted()) {
            return Err(error!(Axis, name, "expected {field} to ascend, not {axes:?}"));
        }
        if window.1.len() + dropped.1.len() + batching.1.len() != operand.rank() {
            let fields = format!("{}, {} and {}", window.0, dropped.0, batching.0);
            return Err(error!(Shape, name, "expected {fields} to have as many axes in all as the operand"));
        }
        if starts.1.len() != vectors.shape().get(vector).map_or(1, |&len| len) {
            return Err(error!(Shape, name, "expected {} to be as long as an index vector", starts.0));
        }
        if !batching
            .1
            .iter()
            .map(|&axis| operand.shape()[axis])
            .eq(index_batching.1.iter().map(|&axis| vectors.shape()[axis]))
        {
            return Err(error!(Shape, name, "the lengths of {} and of {} differ", batching.0, index_batching.0));
        }

        let partner = |axis| index_batching.1.iter().position(|&own| own == axis).map(|pair| batching.1[pair]);
        let mut listed =
            (0..vectors.rank()).filter(|&axis| axis != vector).map(|axis| (vectors.shape()[axis], partner(axis)));
        let mut sliced =
            (0..operand.rank()).filter(|&axis| !absent.contains(axis)).map(|axis| (operand.shape()[axis], Some(axis)));
        let axes =
            (0..rank).filter_map(|axis| if windows.contains(axis) { sliced.next() } else { listed.next() }).collect();
        let widen = |start: Tensor| window.1.iter().try_fold(start, |start, &axis| start.unsqueeze(axis as isize));
        let components = if vector_axis.is_empty() { vec![vectors] } else { vectors.unstack(vector as isize)? };
        let components = components.into_iter().map(widen).collect::<Result<Vec<_>>>()?;
        Ok(Space { axes, starts: starts.1.iter().copied().zip(components).collect() })
    }

    /// The axes that `fields` name among `rank`, of which none may repeat.
    fn distinct(&self, fields: &[Field<'_>], rank: usize) -> Result<AxisSet> {
        let set = AxisSet::of(self.name, fields.iter().flat_map(|field| field.1).copied(), rank);
        set.map_err(|_| {
            let fields: Vec<_> = fields.iter().map(|(field, axes)| format!("{field} {axes:?}")).collect();
            error!(Axis, self.name, "expected distinct axes below {rank} in {}", fields.join(" and "))
        })
    }
}
