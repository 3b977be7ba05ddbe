//! NumPy's indexing in full: ranges, tensors of integers and masks, mixed.

use smallvec::SmallVec;
use strida_core::layout::{Index, broadcast_shapes};
use strida_core::op::Bounds;
use strida_core::{DType, Layout, PerAxis, Result, Spec, error};

use super::mask::fits;
use super::{Indexing, few};
use crate::arg::Held;
use crate::{Arg, AsArg, Buffer, Tensor};

const NAME: &str = "index";

/// One entry of a NumPy index. The [`at!`](crate::at) macro builds a list of these.
#[derive(Clone, Debug)]
pub enum Selector {
    /// A position, a range, a new axis or an ellipsis.
    Basic(Index),
    /// Integers, which index one axis; or bools, which pick from as many axes as they have.
    Tensor(Tensor),
}

impl From<&Tensor> for Selector {
    fn from(tensor: &Tensor) -> Selector {
        Selector::Tensor(tensor.clone())
    }
}

impl From<Tensor> for Selector {
    fn from(tensor: Tensor) -> Selector {
        Selector::Tensor(tensor)
    }
}

impl<T: Into<Index>> From<T> for Selector {
    fn from(index: T) -> Selector {
        Selector::Basic(index.into())
    }
}

/// Builds a list of [`Selector`] entries: tensors, and whatever [`s!`](crate::s) takes.
#[macro_export]
macro_rules! at {
    ($($entry:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::Index::{Ellipsis, NewAxis};
        #[allow(clippy::reversed_empty_ranges)]
        let selectors: [$crate::Selector; _] = [$($crate::Selector::from($crate::at!(@entry $entry $(; $step)?))),*];
        selectors
    }};
    (@entry $entry:expr) => { $entry };
    (@entry $range:expr; $step:expr) => { $crate::Index::stepped($range, $step) };
}

/// # NumPy's indexing
///
/// Tensors of integers broadcast together, and a mask stands for its [`nonzero`](Self::nonzero) coordinates. Their axes
/// take the place of the ones that they index if those are neighbours, and otherwise come first.
///
/// ```
/// use strida::{at, prelude::*};
///
/// let mut x = Tensor::arange(0, 6, 1, DType::I32).reshape([2, 3])?;
/// assert_eq!(x.index(at![..;-1, Tensor::new([2, 0])?]).to_vec::<i32>()?, [5, 3, 2, 0]);
///
/// x.index_assign(at![x.greater(3)?], 0)?;
/// assert_eq!(x.to_vec::<i32>()?, [0, 1, 2, 3, 0, 0]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// A copy of the elements that `selectors` pick. [`slice`](Self::slice) gives a view instead.
    pub fn index(&self, selectors: impl AsRef<[Selector]>) -> Result<Tensor> {
        let selectors = selectors.as_ref();
        if let Some(picked) = few::pick(self, selectors) {
            return Ok(picked);
        }
        let Selection { layout, indexing } = Selection::new(self.spec(), selectors)?;
        indexing.gather(&self.view(layout)).map_err(|error| error.with(operands(self.spec(), selectors)))
    }

    /// Writes `value`, cast and broadcast, over the elements that `selectors` pick. Of duplicates, the last remains.
    ///
    /// This is in place when the tensor is the only owner of its memory. After an error, no element has changed.
    pub fn index_assign(&mut self, selectors: impl AsRef<[Selector]>, value: impl AsArg) -> Result<()> {
        if !(self.can_mut() && self.layout.is_packed()) {
            *self = self.copy_for_writing()?;
        }
        // A buffer over the only handle writes in place.
        let emptied = Tensor::zeroed(NAME, self.context(), &[0], self.dtype)?;
        let buffer = Buffer::adopt(std::mem::replace(self, emptied));
        let written = buffer.write_at(selectors, value);
        *self = buffer.read()?;
        written
    }
}

/// The data and the tensors that index it, for an error.
fn operands<'a>(data: Spec<'a>, selectors: &'a [Selector]) -> impl Iterator<Item = Spec<'a>> {
    let tensor =
        |selector: &'a Selector| if let Selector::Tensor(tensor) = selector { Some(tensor.spec()) } else { None };
    [data].into_iter().chain(selectors.iter().filter_map(tensor))
}

/// What some selectors pick: a view that applies their ranges, and how to index that.
pub(crate) struct Selection {
    pub(crate) layout: Layout,
    pub(crate) indexing: Indexing,
}

impl Selector {
    /// The number of the data's axes that this entry is for, unless it is an ellipsis.
    fn axes(&self) -> usize {
        match self {
            Selector::Basic(Index::NewAxis | Index::Ellipsis) => 0,
            Selector::Tensor(mask) if mask.dtype == DType::Bool => mask.rank(),
            _ => 1,
        }
    }

    /// Whether the entry takes part in the broadcast of the indices.
    fn picks(&self) -> bool {
        matches!(self, Selector::Tensor(_) | Selector::Basic(Index::At(_)))
    }
}

impl Selection {
    pub(crate) fn new(data: Spec<'_>, selectors: &[Selector]) -> Result<Selection> {
        Selection::resolve(data.layout, selectors).map_err(|error| error.during(NAME).with(operands(data, selectors)))
    }

    /// `value` with `dtype`, checked to broadcast to the picked elements.
    pub(crate) fn value(&self, dtype: DType, value: Arg<'_>) -> Result<Held> {
        Held::for_target(value, Spec { dtype, layout: &Layout::contiguous(NAME, self.indexing.shape())? })
    }

    /// Gives the indices memory of their own, if someone else could write them.
    pub(crate) fn own_indices(&mut self) -> Result<()> {
        for indices in self.indexing.indices.iter_mut().filter(|indices| indices.data.is_volatile()) {
            *indices = indices.unbroadcast().copy()?.broadcast_to(indices.shape())?;
        }
        Ok(())
    }

    fn resolve(data: &Layout, selectors: &[Selector]) -> Result<Selection> {
        let named: usize = selectors.iter().map(Selector::axes).sum();
        let unnamed = data
            .rank()
            .checked_sub(named)
            .ok_or_else(|| error!(Index, NAME, "{named} indices are too many for rank {}", data.rank()))?;
        if selectors.iter().filter(|selector| matches!(selector, Selector::Basic(Index::Ellipsis))).count() > 1 {
            return Err(error!(Index, NAME, "expected at most one ellipsis"));
        }
        let mut picker = Picker { layout: data.clone(), walks: PerAxis::new(), picks: SmallVec::new() };
        let (mut axis, mut place) = (0, None);
        for selector in selectors {
            if selector.picks() {
                place.get_or_insert(picker.walks.len());
            }
            let axes = axis..axis
                + if matches!(selector, Selector::Basic(Index::Ellipsis)) { unnamed } else { selector.axes() };
            axis = axes.end;
            picker.add(selector, axes)?;
        }
        let Picker { layout, mut walks, picks } = picker;
        walks.extend((axis..data.rank()).map(Some));

        let are_neighbours =
            selectors.chunk_by(|a, b| a.picks() == b.picks()).filter(|run| run[0].picks()).count() == 1;
        let (before, after) = walks.split_at(place.filter(|_| are_neighbours).unwrap_or(0));
        let picked = broadcast_shapes(picks.iter().map(|(_, indices)| indices.shape()))
            .ok_or_else(|| error!(Index, NAME, "the indices do not broadcast together"))?;
        let walk = |&axis: &Option<usize>| (axis.map_or(1, |axis| layout.shape()[axis]), axis);
        let axes = before.iter().map(walk).chain(picked.iter().map(|&len| (len, None))).chain(after.iter().map(walk));
        let mut indexing = Indexing::new(NAME, axes, Bounds::Check);
        for (axis, indices) in picks.iter().filter_map(|(axis, indices)| Some(((*axis)?, indices))) {
            indexing.by(axis, indices, after.len())?;
        }
        Ok(Selection { layout, indexing })
    }
}

/// Selectors as they are applied, from the first.
struct Picker {
    /// The view, which keeps the data's rank so that errors number its axes as the caller does.
    layout: Layout,
    /// The result's axes that no index makes: one of the view's, or a new one.
    walks: PerAxis<Option<usize>>,
    /// Indices, each with its axis. A mask with no axes indexes none, but its count still broadcasts.
    picks: SmallVec<[(Option<usize>, Tensor); 2]>,
}

impl Picker {
    fn add(&mut self, selector: &Selector, axes: std::ops::Range<usize>) -> Result<()> {
        let only =
            |index: Index| std::iter::repeat_n(Index::from(..), axes.start).chain([index]).collect::<PerAxis<_>>();
        match *selector {
            Selector::Basic(Index::NewAxis) => self.walks.push(None),
            Selector::Basic(Index::Ellipsis) => self.walks.extend(axes.map(Some)),
            Selector::Basic(index @ Index::At(_)) => {
                self.layout = self.layout.slice(&only(index))?.unsqueeze(axes.start as isize)?
            }
            Selector::Basic(range) => {
                self.layout = self.layout.slice(&only(range))?;
                self.walks.push(Some(axes.start));
            }
            Selector::Tensor(ref mask) if mask.dtype == DType::Bool => self.add_mask(mask, axes)?,
            Selector::Tensor(ref indices) => self.picks.push((Some(axes.start), indices.clone())),
        }
        Ok(())
    }

    fn add_mask(&mut self, mask: &Tensor, axes: std::ops::Range<usize>) -> Result<()> {
        let mut shape = PerAxis::from_slice(self.layout.shape());
        if !fits(mask, &shape[axes.clone()]) {
            return Err(error!(Index, NAME, "expected a mask of the shape {:?}", &shape[axes]));
        }
        // Axes that strides can join take one index, and not one each.
        shape[axes.clone()].fill(1);
        let last = axes.clone().last();
        last.inspect(|&last| shape[last] = mask.len());
        if !mask.is_empty()
            && let Some(joined) = self.layout.reshape(&shape)
        {
            self.layout = joined;
            self.picks.push((last, mask.reshape([mask.len()])?.nonzero()?.squeeze([0])?));
        } else {
            self.picks.extend(axes.map(Some).zip(mask.nonzero()?.unstack(0)?));
        }
        Ok(())
    }
}
