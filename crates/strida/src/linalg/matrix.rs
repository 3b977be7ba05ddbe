//! A tensor seen as a batch of matrices: their sides, adjoints and diagonals.

use strida_core::{Kind, Result, error};

use super::call::blame;
use crate::{Tensor, TensorResult};

/// The conjugate transpose of each matrix. For real ones it is a view.
pub fn adjoint(a: &Tensor) -> Result<Tensor> {
    let transposed = a.matrices().and_then(|_| a.swap_axes(-2, -1));
    if a.dtype.kind() == Kind::Complex { transposed.conj() } else { transposed }
        .map_err(|error| blame(error, "adjoint", &[a]))
}

/// The view of the diagonal of each matrix that is `offset` places above the main one.
pub fn diagonal(a: &Tensor, offset: isize) -> Result<Tensor> {
    let layout = a.matrices().and_then(|_| a.layout.diagonal(-2, -1, offset));
    a.try_view(layout.map_err(|error| error.during("diagonal")))
}

/// The [`sum`](Tensor::sum) of each [`diagonal`].
pub fn trace(a: &Tensor, offset: isize) -> Result<Tensor> {
    diagonal(a, offset).sum(-1).map_err(|error| blame(error, "trace", &[a]))
}

impl Tensor {
    /// The shape of the batch, and the rows and columns of each matrix.
    pub(crate) fn matrices(&self) -> Result<(&[usize], usize, usize)> {
        match *self.shape() {
            [ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
            _ => Err(error!(Shape, "linalg", "expected at least two axes")),
        }
    }

    /// The rows of each matrix, which must be square.
    pub(crate) fn side(&self) -> Result<usize> {
        let (_, rows, columns) = self.matrices()?;
        if rows == columns { Ok(rows) } else { Err(error!(Shape, "linalg", "expected a square matrix")) }
    }

    /// The view of `len` places from `start` on `axis`, which counts from the end.
    pub(crate) fn narrow(&self, axis: isize, start: usize, len: usize) -> Tensor {
        self.view(self.layout.narrow(self.rank() - axis.unsigned_abs(), start, len))
    }

    /// One number for each matrix of a batch, with the axes that make it broadcast over the matrix.
    pub(crate) fn per_matrix(&self) -> Result<Tensor> {
        self.unsqueeze(-1).unsqueeze(-1)
    }

    /// Ones on the diagonal of a matrix with this tensor's dtype and context.
    pub(crate) fn identity(&self, rows: usize, columns: usize) -> Result<Tensor> {
        // An empty batch reads none of it, however large its matrices are.
        let shape = if self.matrices()?.0.contains(&0) { [1, 1] } else { [rows, columns] };
        self.context().enter(|| Tensor::shifted_eye(shape, 0, self.dtype)).broadcast_to([rows, columns])
    }
}
