//! Cutting an axis into views.

use super::{Index, Layout, resolve_axis};
use crate::{PerAxis, Result, error, try_collect};

/// Where an axis is cut.
#[derive(Clone, Copy, Debug)]
pub enum Pieces<'a> {
    /// Into this many of one length.
    Equal(usize),
    /// Into these lengths, which add up to the axis's.
    Sizes(&'a [usize]),
    /// Before each of these positions, which mean what the bounds of a slice do.
    At(&'a [isize]),
}

impl Layout {
    /// The `pieces` of `axis`, in order.
    pub fn split(&self, pieces: Pieces<'_>, axis: isize) -> Result<Vec<Layout>> {
        const NAME: &str = "split";
        let axis = resolve_axis(NAME, axis, self.rank())?;
        let len = self.shape()[axis];
        match pieces {
            Pieces::Equal(count) if count == 0 || !len.is_multiple_of(count) => {
                Err(error!(Shape, NAME, "axis {axis} does not divide into {count} equal pieces"))
            }
            Pieces::Equal(count) => {
                try_collect(NAME, (0..count).map(|piece| Ok(self.narrow(axis, piece * (len / count), len / count))))
            }
            Pieces::Sizes(sizes) if sizes.iter().copied().fold(0, usize::saturating_add) != len => {
                Err(error!(Shape, NAME, "the sizes {sizes:?} do not add up to the length of axis {axis}"))
            }
            Pieces::Sizes(sizes) => {
                let mut end = 0;
                let piece = |&size| {
                    end += size;
                    Ok(self.narrow(axis, end - size, size))
                };
                try_collect(NAME, sizes.iter().map(piece))
            }
            Pieces::At(positions) => {
                let cuts = || positions.iter().copied().map(Some);
                let mut indices = PerAxis::from_elem(Index::from(..), axis + 1);
                let piece = |(start, stop)| {
                    indices[axis] = Index::Range { start, stop, step: 1 };
                    self.slice(&indices)
                };
                try_collect(NAME, [None].into_iter().chain(cuts()).zip(cuts().chain([None])).map(piece))
            }
        }
    }

    /// The view at each index along `axis`, without that axis.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Layout>> {
        let pieces = match self.shape()[resolve_axis("unstack", axis, self.rank())?] {
            0 => Vec::new(),
            count => self.split(Pieces::Equal(count), axis).map_err(|error| error.during("unstack"))?,
        };
        try_collect("unstack", pieces.into_iter().map(|piece| piece.squeeze(&[axis])))
    }
}
