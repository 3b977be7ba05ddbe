//! NumPy's products, which differ in the axes that they sum.

use strida_core::Result;

use crate::{Tensor, TensorResult};

/// # NumPy's products
///
/// ```
/// use strida::prelude::*;
///
/// let (a, b) = (Tensor::new([[1, 2], [3, 4]])?, Tensor::new([[1, 0], [1, 1]])?);
/// assert_eq!(a.dot(&b).to_vec::<i32>()?, [3, 2, 7, 4]);
/// assert_eq!(a.inner(&b).to_vec::<i32>()?, [1, 3, 3, 7]);
/// assert_eq!(a.vdot(&b).item::<i32>()?, 8);
/// assert_eq!(a.outer(&b)?.shape(), [4, 4]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// Sums over the last axis and the last but one of `other`, or its only one. An operand with no axes just multiplies.
    pub fn dot(&self, other: &Tensor) -> Result<Tensor> {
        match (self.rank(), other.rank()) {
            (0, _) | (_, 0) => self.multiply(other),
            (_, 1 | 2) => self.matmul(other),
            _ => self.tensordot(other, [-1], [-2]),
        }
        .map_err(|error| error.during("dot"))
    }

    /// Sums over the last axis of each. An operand with no axes just multiplies.
    pub fn inner(&self, other: &Tensor) -> Result<Tensor> {
        if self.rank() == 0 || other.rank() == 0 { self.multiply(other) } else { self.tensordot(other, [-1], [-1]) }
            .map_err(|error| error.during("inner"))
    }

    /// The dot product of this tensor's conjugate and `other`, both flattened.
    pub fn vdot(&self, other: &Tensor) -> Result<Tensor> {
        self.reshape([self.len()]).vecdot(&other.reshape([other.len()])?, -1).map_err(|error| error.during("vdot"))
    }

    /// The matrix of the products of each element with each of `other`, both flattened.
    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        self.reshape([self.len(), 1]).multiply(other.reshape([other.len()])).map_err(|error| error.during("outer"))
    }
}
