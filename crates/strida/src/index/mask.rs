//! Masks. The shapes of these results depend on values, so they count before they run.

use strida_core::layout::{Index, resolve_axis};
use strida_core::op::{Nonzero, Op};
use strida_core::{DType, Layout, PerAxis, Result, Spec, error};

use crate::{Selector, Tensor, TensorResult};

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

/// Whether `mask` is for axes with these `lengths`. As the Array API allows, any of its own may be empty instead.
pub(super) fn fits(mask: &Tensor, lengths: &[usize]) -> bool {
    mask.shape().iter().zip(lengths).all(|(&own, &len)| own == len || own == 0)
}

/// The mask among `selectors`, if there is one and they have no other tensor.
pub(crate) fn only_mask(selectors: &[Selector]) -> Option<&Tensor> {
    let mut tensors = selectors
        .iter()
        .filter_map(|selector| if let Selector::Tensor(tensor) = selector { Some(tensor) } else { None });
    tensors.next().filter(|mask| mask.dtype == DType::Bool && tensors.next().is_none())
}

/// The view of `data` that `selectors` give if their [`only_mask`] is all true, and that `mask` lined up with it.
pub(crate) fn spread_mask(data: Spec<'_>, selectors: &[Selector], mask: &Tensor) -> Result<(Layout, Tensor)> {
    let view = |stand_in: Index| {
        let entries = selectors.iter().flat_map(|selector| match selector {
            Selector::Basic(index) => std::iter::repeat_n(*index, 1),
            Selector::Tensor(_) => std::iter::repeat_n(stand_in, mask.rank()),
        });
        data.layout.slice(&entries.collect::<PerAxis<_>>()).map_err(|error| error.with([data, mask.spec()]))
    };
    // The mask's axes are those that shrink when they take nothing.
    let (whole, emptied) = (view(Index::from(..))?, view(Index::from(..0))?);
    let last = (0..whole.rank()).rfind(|&axis| whole.shape()[axis] != emptied.shape()[axis]);
    let aligned = (last.map_or(whole.rank(), |last| last + 1)..whole.rank())
        .try_fold(mask.clone(), |mask, _| mask.unsqueeze(-1))?;
    // An empty view does not show which axes the mask is for, and nothing is written to it.
    if let Some(last) = last.filter(|_| !whole.is_empty())
        && !fits(mask, &whole.shape()[last + 1 - mask.rank()..])
    {
        return Err(error!(Index, "index", "the mask does not have the shape of the axes that it is for")
            .with([data, mask.spec()]));
    }
    if whole.is_empty() || mask.is_empty() {
        return Ok((whole, Tensor::zeroed("index", mask.context(), &[], DType::Bool)?));
    }
    Ok((whole, aligned))
}
