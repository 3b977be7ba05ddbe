//! Axis numbers as users give them: negative ones count from the end.

use crate::{Result, error};

/// The axis that `axis` names among `rank` axes.
#[inline]
pub fn resolve_axis(operation: &'static str, axis: isize, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as isize } else { axis } as usize;
    if resolved < rank {
        Ok(resolved)
    } else {
        Err(error!(Axis, operation, "axis {axis} is out of range for rank {rank}"))
    }
}

/// A set of axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u64);

impl AxisSet {
    /// Every one of `rank` axes.
    #[inline]
    pub fn all(rank: usize) -> AxisSet {
        AxisSet(((1u128 << rank) - 1) as u64)
    }

    /// The axes that `axes` name among `rank` axes.
    ///
    /// # Errors
    ///
    /// An axis is out of range, or named twice.
    #[inline]
    pub fn resolve(operation: &'static str, axes: &[isize], rank: usize) -> Result<AxisSet> {
        axes.iter().try_fold(AxisSet(0), |set, &axis| match resolve_axis(operation, axis, rank)? {
            resolved if set.contains(resolved) => Err(error!(Axis, operation, "axis {axis} is repeated in {axes:?}")),
            resolved => Ok(set.with(resolved)),
        })
    }

    /// Like [`resolve`](Self::resolve), for axes that do not count from the end.
    pub fn of(operation: &'static str, axes: impl IntoIterator<Item = usize>, rank: usize) -> Result<AxisSet> {
        axes.into_iter().try_fold(AxisSet(0), |set, axis| match axis < rank && !set.contains(axis) {
            true => Ok(set.with(axis)),
            false => Err(error!(Axis, operation, "axis {axis} is repeated, or out of range for rank {rank}")),
        })
    }

    /// This set and `axis`.
    #[inline]
    pub fn with(self, axis: usize) -> AxisSet {
        AxisSet(self.0 | 1 << axis)
    }

    /// Whether `axis` is in the set.
    #[inline]
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// The number of elements that these axes of `shape` span.
    #[inline]
    pub fn count(self, shape: &[usize]) -> usize {
        shape.iter().enumerate().filter(|&(axis, _)| self.contains(axis)).map(|(_, len)| len).product()
    }
}
