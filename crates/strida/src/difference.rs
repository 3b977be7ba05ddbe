//! Differences between neighbours along an axis.

use strida_core::layout::resolve_axis;
use strida_core::{DType, PerAxis, Result};

use crate::{Arg, Tensor, concat};

/// The options of [`Tensor::diff`]. A plain axis converts to the first difference along that axis.
#[derive(Clone, Copy, Debug)]
pub struct Diff<'a> {
    /// The axis to run along. The default is the last.
    pub axis: isize,
    /// How many times the difference is taken. The default is once.
    pub order: usize,
    /// What is joined to the start of the axis first. A number, or a tensor with no axes, stands for one slice of it.
    pub prepend: Option<Arg<'a>>,
    /// The same, for its end.
    pub append: Option<Arg<'a>>,
}

impl Default for Diff<'_> {
    fn default() -> Self {
        Diff { axis: -1, order: 1, prepend: None, append: None }
    }
}

impl From<isize> for Diff<'_> {
    fn from(axis: isize) -> Self {
        Diff { axis, ..Diff::default() }
    }
}

impl Tensor {
    /// Each element less the one before it along an axis, which leaves one fewer. For bools, whether they differ.
    ///
    /// ```
    /// use strida::{Arg, Diff, prelude::*};
    ///
    /// let squares = Tensor::new([1, 4, 9, 16])?;
    /// assert_eq!(squares.diff(Diff { order: 2, ..Diff::default() }).to_vec::<i32>()?, [2, 2]);
    /// let from_zero = Diff { prepend: Some(Arg::Scalar(0.into())), ..Diff::default() };
    /// assert_eq!(squares.diff(from_zero).to_vec::<i32>()?, [1, 3, 5, 7]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn diff<'a>(&self, options: impl Into<Diff<'a>>) -> Result<Tensor> {
        self.differences(options.into()).map_err(|error| error.during("diff").with([self.spec()]))
    }

    fn differences(&self, Diff { axis, mut order, prepend, append }: Diff<'_>) -> Result<Tensor> {
        let resolved = resolve_axis("diff", axis, self.rank())?;
        let mut x = self.clone();
        if prepend.is_some() || append.is_some() {
            let parts = [prepend, Some(Arg::Tensor(self)), append].into_iter().flatten();
            x = concat(&parts.map(|part| self.joinable(part, resolved)).collect::<Result<Vec<_>>>()?, axis)?;
        }
        // An empty result takes one step, however many were asked for.
        let left = x.shape()[resolved].saturating_sub(order);
        if left < x.shape()[resolved] && (left == 0 || x.is_empty()) {
            (x, order) = (x.view(x.layout.narrow(resolved, 0, left + 1)), 1);
        }
        for len in (0..x.shape()[resolved]).rev().take(order) {
            let [earlier, later] = [0, 1].map(|start| x.view(x.layout.narrow(resolved, start, len)));
            x = if x.dtype == DType::Bool { later.not_equal(earlier) } else { later.subtract(earlier) }?;
        }
        Ok(x)
    }

    /// `part` as something to join to this tensor along `axis`.
    fn joinable(&self, part: Arg<'_>, axis: usize) -> Result<Tensor> {
        let mut slice = PerAxis::from_slice(self.shape());
        slice[axis] = 1;
        match part {
            Arg::Scalar(value) => Tensor::filled("diff", self.context(), &slice, value, value.promote(self.dtype)),
            Arg::Tensor(value) if value.rank() == 0 => value.broadcast_to(slice),
            Arg::Tensor(values) => Ok(values.clone()),
        }
    }
}
