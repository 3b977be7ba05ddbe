//! Slices, NumPy's indexing, and gathers and scatters.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use strida::{Combine, GatherConfig, Index, Result, ScatterConfig, Selector, Tensor, Update};

use crate::boundary::{List, Options, Param, in_place, invalid};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Whole,
    At,
    Range,
    NewAxis,
    Ellipsis,
    Tensor,
}

section! {
    "Indexing": "Indices are integers of any dtype. One that is out of range is an error, except in the functions that
        follow StableHLO, where a start moves to the nearest that fits and an update outside is dropped.",

    enums {
        /// What a `strida_selector` takes.
        Kind as selector_kind with select {
            /// Every `step`th element of an axis.
            WHOLE => Kind::Whole,
            /// The element at `start`, without its axis.
            AT => Kind::At,
            /// Every `step`th element from `start` up to `stop`, as in Python. Bounds clamp, so `INT64_MAX` and
            /// `INT64_MIN` are the open ends.
            RANGE => Kind::Range,
            /// A new axis of one element.
            NEW_AXIS => Kind::NewAxis,
            /// All of as many axes as the other selectors leave.
            ELLIPSIS => Kind::Ellipsis,
            /// The positions in `tensor`; or, if it holds bools, the true ones on as many axes as it has.
            TENSOR => Kind::Tensor,
        }

        /// How an update meets the element that it lands on.
        Combine as combine with combine {
            /// It replaces it. Of several updates to one element, the last remains.
            SET => Combine::Set,
            /// They are added.
            ADD => Combine::Add,
            /// They are multiplied.
            MULTIPLY => Combine::Multiply,
            /// The larger remains.
            MAX => Combine::Max,
            /// The smaller remains.
            MIN => Combine::Min,
        }
    }

    structs {
        /// One entry of a NumPy index. Axes that a list of these does not reach are kept whole.
        Entry as selector {
            /// Which of the other fields count.
            kind: Kind,
            /// A position, or the start of a range.
            start: isize,
            /// The end of a range, which it excludes.
            stop: isize,
            /// The distance between the elements, which run backwards if it is negative. By default 1.
            step: isize,
            /// Positions, or a mask.
            tensor: *mut Tensor,
        }

        /// The options of a scatter.
        ScatterOptions as scatter_options {
            /// What an update does.
            combine: Combine,
            /// A promise that no two updates share an element, which a device may use.
            unique_indices: bool,
        }

        /// The configuration of `strida_gather`, with StableHLO's names.
        Gather as gather_config {
            /// The result's axes that run within a slice, ascending. The others are those of the indices.
            offset_dims + offset_dim_count: List<usize>,
            /// The operand's axes that a slice takes one element of, and that the result lacks.
            collapsed_slice_dims + collapsed_slice_dim_count: List<usize>,
            /// The operand's axes that go in step with axes of the indices.
            operand_batching_dims + operand_batching_dim_count: List<usize>,
            /// Those axes of the indices.
            start_indices_batching_dims + start_indices_batching_dim_count: List<usize>,
            /// For each element of an index vector, the operand's axis that it gives the start on.
            start_index_map + start_index_count: List<usize>,
            /// The axis of the indices that the vectors lie along. If it is their rank, each index is a vector of one.
            index_vector_dim: usize,
            /// A slice's length on each of the operand's axes.
            slice_sizes + slice_size_count: List<usize>,
        }

        /// The configuration of `strida_scatter`, with StableHLO's names.
        Scatter as scatter_config {
            /// The updates' axes that run within a window, ascending. The others are those of the indices.
            update_window_dims + update_window_dim_count: List<usize>,
            /// The operand's axes that a window covers one element of, and that the updates lack.
            inserted_window_dims + inserted_window_dim_count: List<usize>,
            /// The operand's axes that go in step with axes of the indices.
            input_batching_dims + input_batching_dim_count: List<usize>,
            /// Those axes of the indices.
            scatter_indices_batching_dims + scatter_indices_batching_dim_count: List<usize>,
            /// For each element of an index vector, the operand's axis that it gives the start on.
            scatter_dims_to_operand_dims + scatter_dim_count: List<usize>,
            /// The axis of the indices that the vectors lie along. If it is their rank, each index is a vector of one.
            index_vector_dim: usize,
        }
    }

    functions {
        /// The view that `selectors` pick, of which none is a tensor.
        fn slice(x: &Tensor, selectors + count: Selectors) -> (out: Tensor) {
            selectors.with_basic(|indices| x.slice(indices))
        }

        /// A copy of the elements that `selectors` pick, by NumPy's rules.
        fn index(x: &Tensor, selectors + count: Selectors) -> (out: Tensor) { x.index(selectors.to_list()?) }

        /// Writes `value`, cast and broadcast, over the elements of `*x` that `selectors` pick.
        ///
        /// That happens in place if `strida_tensor_can_mut`. Otherwise the others who show the memory keep their
        /// values, and the caller's reference in `*x` may be exchanged for one to a new handle. Either way, pointers
        /// that came from `*x` end here, and no other thread may be using that reference.
        fn assign(x: *mut *mut Tensor, selectors + count: Selectors, value: Tensor) {
            // SAFETY: the header asks this of the caller, and by now the other arguments have tensors of their own.
            let target = || unsafe { make_sole(x, "x").map(|handle| &mut *handle) };
            if selectors.are_basic() {
                return selectors.with_basic(|indices| target()?.slice_assign(indices, value));
            }
            let selectors = selectors.to_list()?;
            target()?.index_assign(selectors, value)
        }

        /// The slices along `axis` that `indices` name. The axes of `indices` take that axis's place.
        fn take(x: &Tensor, indices: &Tensor, axis: isize) -> (out: Tensor) { x.take(indices, axis) }

        /// `x` with `updates` added to the slices that `strida_take` would give. Duplicates all count.
        fn index_add(x: &Tensor, indices: &Tensor, updates: &Tensor, axis: isize) -> (out: Tensor) {
            x.index_add(indices, updates, axis)
        }

        /// For each of `indices`, the element at its own place but with that index on `axis`. Other axes broadcast.
        fn take_along_axis(x: &Tensor, indices: &Tensor, axis: isize) -> (out: Tensor) {
            x.take_along_axis(indices, axis)
        }

        /// Like `strida_take_along_axis`, but the result has the shape of `indices`, whose other axes may be shorter.
        fn gather_along(x: &Tensor, indices: &Tensor, axis: isize) -> (out: Tensor) { x.gather_along(indices, axis) }

        /// `x` with `updates` applied to the elements that `strida_gather_along` would give.
        fn scatter_along(
            x: &Tensor, indices: &Tensor, updates: &Tensor, axis: isize, options: Options<ScatterOptions>,
        ) -> (out: Tensor) {
            x.scatter_along(indices, updates, axis, options.update())
        }

        /// StableHLO's gather: the slice at each start in `start_indices`.
        fn gather(x: &Tensor, start_indices: &Tensor, config: Options<Gather>) -> (out: Tensor) {
            x.gather(start_indices, GatherConfig {
                offset_dims: &config.offset_dims,
                collapsed_slice_dims: &config.collapsed_slice_dims,
                operand_batching_dims: &config.operand_batching_dims,
                start_indices_batching_dims: &config.start_indices_batching_dims,
                start_index_map: &config.start_index_map,
                index_vector_dim: config.index_vector_dim,
                slice_sizes: &config.slice_sizes,
            })
        }

        /// StableHLO's scatter: `x` with each window of `updates` applied at its start in `scatter_indices`.
        fn scatter(
            x: &Tensor, scatter_indices: &Tensor, updates: &Tensor, config: Options<Scatter>,
            options: Options<ScatterOptions>,
        ) -> (out: Tensor) {
            let config = ScatterConfig {
                update_window_dims: &config.update_window_dims,
                inserted_window_dims: &config.inserted_window_dims,
                input_batching_dims: &config.input_batching_dims,
                scatter_indices_batching_dims: &config.scatter_indices_batching_dims,
                scatter_dims_to_operand_dims: &config.scatter_dims_to_operand_dims,
                index_vector_dim: config.index_vector_dim,
            };
            x.scatter(scatter_indices, updates, config, options.update())
        }

        /// StableHLO's slice of `sizes` at `starts`, a vector of integers.
        fn dynamic_slice(x: &Tensor, starts: &Tensor, sizes + rank: &[usize]) -> (out: Tensor) {
            x.dynamic_slice(starts, sizes)
        }

        /// `x` with `update` in place of the `strida_dynamic_slice` of its shape.
        fn dynamic_update_slice(x: &Tensor, update: &Tensor, starts: &Tensor) -> (out: Tensor) {
            x.dynamic_update_slice(update, starts)
        }

        /// The coordinates of the elements that are not zero, in row-major order: a row of `i64` for each axis.
        fn nonzero(x: &Tensor) -> (out: Tensor) { x.nonzero() }

        /// The slices along `axis` at which `mask`, a vector, is not zero.
        fn compress(x: &Tensor, mask: &Tensor, axis: isize) -> (out: Tensor) { x.compress(mask, axis) }
    }
}

impl ScatterOptions {
    fn update(&self) -> Update {
        Update { combine: self.combine, unique_indices: self.unique_indices }
    }
}

impl Entry {
    /// What the entry takes, unless it has a tensor.
    #[inline(always)]
    fn basic(&self) -> Option<Index> {
        let step = if self.step == 0 { 1 } else { self.step };
        Some(match self.kind {
            Kind::Whole => Index::Range { start: None, stop: None, step },
            Kind::At => Index::At(self.start),
            Kind::Range => Index::Range { start: Some(self.start), stop: Some(self.stop), step },
            Kind::NewAxis => Index::NewAxis,
            Kind::Ellipsis => Index::Ellipsis,
            Kind::Tensor => return None,
        })
    }
}

/// The caller's selectors. They are converted where they are used, which saves a small call from moving a list about.
pub(crate) struct Selectors<'a>(&'a [RawEntry]);

type RawEntry = <Entry as Param>::Raw;

impl Param for Selectors<'_> {
    type Raw = *const RawEntry;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *const RawEntry, count: i64, name: &'static str) -> Result<Self> {
        // SAFETY: the list has this many items.
        unsafe { in_place(first, count, name) }.map(Selectors)
    }
}

impl Selectors<'_> {
    #[inline(always)]
    fn entries(&self) -> impl Iterator<Item = Result<Entry>> {
        // SAFETY: the conversion follows no pointer.
        self.0.iter().map(|&raw| unsafe { Entry::from_c(raw, (), "selectors") })
    }

    /// Whether they pick a view.
    #[inline]
    pub(super) fn are_basic(&self) -> bool {
        !self.0.iter().any(|raw| matches!(raw.kind.value(), Some(Kind::Tensor)))
    }

    /// Calls `operation` with those of a view.
    #[inline(always)]
    pub(super) fn with_basic<T>(&self, operation: impl FnOnce(&[Index]) -> Result<T>) -> Result<T> {
        let mut indices = List::new();
        for entry in self.entries() {
            indices.push(entry?.basic().ok_or_else(|| invalid("selectors", "has a tensor, which no view can"))?);
        }
        operation(&indices)
    }

    pub(super) fn to_list(&self) -> Result<List<Selector>> {
        let selector = |entry: Entry| match entry.basic() {
            Some(index) => Ok(Selector::Basic(index)),
            // SAFETY: the header asks for a handle or null.
            None => unsafe { Tensor::from_c(entry.tensor, (), "tensor") }.map(Selector::Tensor),
        };
        self.entries().map(|entry| selector(entry?)).collect()
    }
}

/// Makes the reference in `slot` the only one to its handle, by exchanging it if need be, and gives that handle.
///
/// # Safety
///
/// `slot` is null, or holds null or a reference that no other thread is using.
#[inline]
pub(super) unsafe fn make_sole(slot: *mut *mut Tensor, name: &str) -> Result<*mut Tensor> {
    // SAFETY: the caller's condition.
    let slot = unsafe { slot.as_mut() }.filter(|slot| !slot.is_null()).ok_or_else(|| invalid(name, "is null"))?;
    // SAFETY: a handle is the pointer of an `Arc`, and the slot gets the reference back.
    let mut handle = ManuallyDrop::new(unsafe { Arc::from_raw(*slot) });
    Arc::make_mut(&mut handle);
    *slot = Arc::as_ptr(&handle).cast_mut();
    Ok(*slot)
}
