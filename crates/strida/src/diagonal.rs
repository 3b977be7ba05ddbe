//! Diagonals and triangles.

use strida_core::layout::resolve_axis;
use strida_core::op::BinaryOp;
use strida_core::{DType, Layout, Result, error};

use crate::{AsArg, Tensor, binary};

/// # Diagonals and triangles
///
/// Diagonal `k` of a matrix is `k` places above the main one.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1, 2], [3, 4]])?;
/// assert_eq!(x.tril(0).to_vec::<i32>()?, [1, 0, 3, 4]);
/// assert_eq!(x.triu(1).to_vec::<i32>()?, [0, 2, 0, 0]);
/// assert_eq!(x.extract_diagonal(0, 1).embed_diagonal(0, 1).to_vec::<i32>()?, [1, 0, 0, 4]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// Zeroes what is above diagonal `k` of the last two axes.
    pub fn tril(&self, k: isize) -> Result<Tensor> {
        self.triangle("tril", BinaryOp::LessEqual, k)
    }

    /// Zeroes what is below diagonal `k` of the last two axes.
    pub fn triu(&self, k: isize) -> Result<Tensor> {
        self.triangle("triu", BinaryOp::GreaterEqual, k)
    }

    /// The view of the elements whose indices on two axes are equal. The lower axis remains, and the other is removed.
    pub fn extract_diagonal(&self, axis_a: isize, axis_b: isize) -> Result<Tensor> {
        self.try_view(self.layout.diagonal(axis_a, axis_b, 0))
    }

    /// Inserts an axis as long as `axis_a`, which becomes `axis_b` of the result. An element is zero unless its indices on
    /// the two are equal.
    pub fn embed_diagonal(&self, axis_a: isize, axis_b: isize) -> Result<Tensor> {
        const NAME: &str = "embed_diagonal";
        let embed = || {
            let (old, new) = (resolve_axis(NAME, axis_a, self.rank())?, resolve_axis(NAME, axis_b, self.rank() + 1)?);
            let (len, spread) = (self.shape()[old], self.unsqueeze(axis_b)?);
            let mut shape = spread.shape().to_vec();
            shape[new] = len;
            spread.broadcast_to(&shape)?.keep_diagonals([old + usize::from(old >= new), new], BinaryOp::Equal, 0, false)
        };
        embed().map_err(|error| error.during(NAME).with([self.spec()]))
    }

    fn triangle(&self, name: &'static str, keeps: BinaryOp, k: isize) -> Result<Tensor> {
        let rows = self.rank().checked_sub(2).ok_or_else(|| error!(Shape, name, "expected at least two axes"));
        let kept = rows.and_then(|rows| self.keep_diagonals([rows, rows + 1], keeps, k, false));
        kept.map_err(|error| error.during(name).with([self.spec()]))
    }

    /// Puts `fill` on each diagonal of two `axes` unless its number compares with `k` as `keeps` asks.
    pub(crate) fn keep_diagonals(
        &self,
        axes: [usize; 2],
        keeps: BinaryOp,
        k: isize,
        fill: impl AsArg,
    ) -> Result<Tensor> {
        if self.is_empty() {
            return Ok(self.clone());
        }
        let [rows, columns] = axes.map(|axis| self.shape()[axis]);
        let numbers = self.range_beside(1 - rows as isize, columns, DType::I64)?;
        // One bool for each diagonal, seen through strides that run along the diagonals, is the whole mask.
        let kept = binary(keeps, &numbers, k)?.eval()?;
        let mask = kept.view(Layout::spanning("mask", &[rows, columns], &[-1, 1])?);
        mask.broadcast_in_dim(self.shape(), axes.map(|axis| axis as isize))?.select(self, fill)
    }
}
