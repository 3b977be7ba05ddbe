//! A shortcut for a few elements of a vector, which take less time to move than their gather or scatter would to plan.

use smallvec::SmallVec;
use strida_core::{Contents, DType, Layout, profile, trace};

use crate::{Selector, Tensor};

/// The longest vector of indices, or mask, that takes the shortcut. Its places and elements stay on the stack.
const FEW: usize = 128;

/// The place that `index` means along an axis of `len`, if it is in range.
#[inline(always)]
pub(crate) fn within(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&place| place < len)
}

/// Places along a vector.
pub(crate) type Places = SmallVec<[usize; FEW]>;

/// Adds those that `selectors` pick from a vector of `shape`. If there is no shortcut, or anything is wrong, the general way
/// has the answer.
#[inline]
pub(crate) fn find(shape: &[usize], selectors: &[Selector], places: &mut Places) -> Option<()> {
    let ([Selector::Tensor(by)], &[len]) = (selectors, shape) else { return None };
    if by.rank() != 1 || by.len() > FEW || trace::active().is_some() || profile::is_recording() {
        return None;
    }
    let is_plain = by.data.is_ready() && by.layout.is_contiguous();
    match by.dtype {
        DType::I64 if is_plain => {
            for &index in by.as_slice::<i64>().ok()? {
                places.push(within(index, len)?);
            }
        }
        DType::Bool if is_plain && by.len() == len => {
            places
                .extend(by.as_bytes().ok()?.iter().enumerate().filter(|(_, byte)| **byte != 0).map(|(place, _)| place));
        }
        _ => return None,
    }
    Some(())
}

#[inline]
pub(super) fn pick(x: &Tensor, selectors: &[Selector]) -> Option<Tensor> {
    let mut places = Places::new();
    find(x.shape(), selectors, &mut places)?;
    match x.dtype.size() {
        1 => copy::<1>(x, &places),
        2 => copy::<2>(x, &places),
        4 => copy::<4>(x, &places),
        8 => copy::<8>(x, &places),
        _ => copy::<16>(x, &places),
    }
}

fn copy<const SIZE: usize>(x: &Tensor, places: &[usize]) -> Option<Tensor> {
    let (elements, _) = x.data.stored()?.as_bytes()?.as_chunks::<SIZE>();
    let (offset, stride) = (x.layout.offset(), x.layout.strides()[0]);
    let mut picked = SmallVec::<[[u8; SIZE]; FEW]>::new();
    picked.extend(places.iter().map(|&place| elements[offset.wrapping_add_signed(place as isize * stride)]));
    let layout = Layout::contiguous("index", &[places.len()]).ok()?;
    Tensor::upload("index", x.context(), x.dtype, layout, Contents::Copy(picked.as_flattened())).ok()
}
