//! The axes, lengths and scaling of a transform as callers give them, and their defaults.

use std::ops::RangeFull;

use strida_core::layout::resolve_axis;
use strida_core::op::fft::{Along, Direction, Fft, Scaling, Signal};
use strida_core::{PerAxis, Result, error};

/// What a transform runs over. An axis, a list of axes, or `..` for all of them converts to one.
#[derive(Clone, Debug)]
pub struct Over {
    axes: Option<PerAxis<isize>>,
    lengths: Option<PerAxis<Option<usize>>>,
    scaling: Scaling,
}

/// A transform over `axes`, to which lengths or a scaling can be added.
#[inline]
pub fn over(axes: impl Into<Over>) -> Over {
    axes.into()
}

impl Over {
    /// The number of points along each axis, or `None` to infer it. An operand is cropped, or goes on with zeros.
    ///
    /// After `over(..)`, the axes are the last ones, as many as there are lengths.
    #[inline]
    pub fn lengths(self, lengths: impl IntoIterator<Item: Into<Option<usize>>>) -> Over {
        Over { lengths: Some(lengths.into_iter().map(Into::into).collect()), ..self }
    }

    /// Which direction divides by the number of points. By default the inverse does.
    #[inline]
    pub fn scaling(self, scaling: Scaling) -> Over {
        Over { scaling, ..self }
    }

    /// The operation on an operand of `shape`.
    #[inline]
    pub(super) fn resolve(&self, signal: Signal, direction: Direction, shape: &[usize]) -> Result<Fft> {
        let (name, lengths) = (Fft::name_of(signal, direction), self.lengths.as_deref());
        let count = self.axes.as_deref().map(<[_]>::len).or(lengths.map(<[_]>::len)).unwrap_or(shape.len());
        if let Some(lengths) = lengths.filter(|lengths| lengths.len() != count) {
            return Err(error!(Value, name, "expected one length for each of {count} axes, not {}", lengths.len()));
        }
        let mut axes = PerAxis::new();
        for index in 0..count {
            let given = self.axes.as_ref().map_or(index as isize - count as isize, |axes| axes[index]);
            let axis = resolve_axis(name, given, shape.len())?;
            let is_half = signal == Signal::Hermitian && index + 1 == count;
            let inferred = if is_half { 2 * shape[axis].saturating_sub(1) } else { shape[axis] };
            axes.push(Along { axis, len: lengths.and_then(|lengths| lengths[index]).unwrap_or(inferred) });
        }
        Ok(Fft { signal, direction, scaling: self.scaling, axes })
    }
}

impl From<RangeFull> for Over {
    #[inline]
    fn from(_: RangeFull) -> Over {
        Over { axes: None, lengths: None, scaling: Scaling::default() }
    }
}

impl From<&[isize]> for Over {
    #[inline]
    fn from(axes: &[isize]) -> Over {
        Over { axes: Some(PerAxis::from_slice(axes)), ..over(..) }
    }
}

impl<const N: usize> From<[isize; N]> for Over {
    #[inline]
    fn from(axes: [isize; N]) -> Over {
        over(&axes[..])
    }
}

impl From<isize> for Over {
    #[inline]
    fn from(axis: isize) -> Over {
        over([axis])
    }
}
