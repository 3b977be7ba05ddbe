//! Masks. The shapes of these results depend on values, so they count before they run.

use strida_core::layout::resolve_axis;
use strida_core::op::{Nonzero, Op};
use strida_core::{DType, Result, error};

use crate::{Tensor, TensorResult};

/// # Masks
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[0, 7], [8, 9]])?;
/// assert_eq!(x.nonzero()?.to_string(), "[[0 1 1]\n [1 0 1]]");
/// assert_eq!(x.compress(&Tensor::new([false, true])?, 1).to_vec::<i32>()?, [7, 9]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The coordinates of the elements that are not zero, in row-major order: a row of `i64` for each axis.
    pub fn nonzero(&self) -> Result<Tensor> {
        let find = || {
            let mask = self.cast(DType::Bool).contiguous().eval()?;
            let count = mask.sum(..).item::<i64>()? as usize;
            Tensor::apply(&Op::Nonzero(Nonzero { count }), &[&mask])
        };
        find().map_err(|error| error.during("nonzero").with([self.spec()]))
    }

    /// The slices along `axis` at which `mask`, a vector of that axis's length, is not zero.
    pub fn compress(&self, mask: &Tensor, axis: isize) -> Result<Tensor> {
        const NAME: &str = "compress";
        let keep = || {
            let len = self.shape()[resolve_axis(NAME, axis, self.rank())?];
            if mask.shape() != [len] {
                return Err(error!(Shape, NAME, "expected the mask to have the shape [{len}]"));
            }
            self.take(&mask.nonzero().squeeze([0])?, axis)
        };
        keep().map_err(|error| error.during(NAME).with([self.spec(), mask.spec()]))
    }
}
