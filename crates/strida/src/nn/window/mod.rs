//! Operations that slide a window over an image, whose shape is `[batch, channels, spatial axes...]`.

pub(crate) mod definition;
mod options;

use smallvec::SmallVec;
use strida_core::op::Op;
use strida_core::op::window::{Action, Slide, Window};
use strida_core::{DType, Kind, PerAxis, Result, error};

pub use self::options::{Conv, Pad, Pool, Sliding};
use super::{blame, composite};
use crate::Tensor;
use crate::arg::common_dtype;

/// Every window of `x` as a column: `[batch, channels × kernel elements, windows]`.
///
/// A row's number is the channel times the elements in the kernel, plus the offset in the kernel. Padding is zero.
pub fn unfold(x: &Tensor, kernel: &[usize], options: Sliding<'_>) -> Result<Tensor> {
    blamed(Action::Unfold, &[x], |name| {
        run(Action::Unfold, options.slides(name, spatial(name, x)?, kernel)?, &[x], x.dtype)
    })
}

/// The adjoint of [`unfold`]: adds the columns of `x` into an image whose spatial axes have the lengths `size`.
pub fn fold(x: &Tensor, size: &[usize], kernel: &[usize], options: Sliding<'_>) -> Result<Tensor> {
    blamed(Action::Fold, &[x], |name| {
        run(Action::Fold, options.slides(name, size, kernel)?, &[x], x.dtype.compute())?.into_dtype(x.dtype)
    })
}

/// Cross-correlates `x` with `weight`, which is `[outputs, inputs / groups, kernel...]`.
///
/// Integers are exact and wrap. If the channels of `x` are innermost in memory, those of the result may be too.
///
/// ```
/// use strida::prelude::*;
///
/// let (signal, difference) = (Tensor::new([[[1, 4, 9, 16]]])?, Tensor::new([[[-1, 1]]])?);
/// assert_eq!(nn::conv(&signal, &difference, nn::Conv::default())?.to_vec::<i32>()?, [3, 5, 7]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn conv(x: &Tensor, weight: &Tensor, options: Conv<'_>) -> Result<Tensor> {
    let action = Action::Conv { groups: options.groups };
    convolve(action, x, weight, options, |name, lens, kernel| options.sliding().slides(name, lens, kernel))
}

/// The adjoint of [`conv`] with the same options: each element of `x` adds a scaled kernel to the result.
///
/// `weight` is `[inputs, outputs / groups, kernel...]`. A stride maps several lengths to that of `x`, and
/// `output_padding` says how much longer than the shortest the result is. With [`Pad::Same`] it is `stride` times as
/// long as `x`.
pub fn conv_transpose(x: &Tensor, weight: &Tensor, options: Conv<'_>, output_padding: &[usize]) -> Result<Tensor> {
    let action = Action::ConvTranspose { groups: options.groups };
    convolve(action, x, weight, options, |name, lens, kernel| {
        options.sliding().reversed(name, lens, kernel, output_padding)
    })
}

/// The maximum of each window, or NaN if it holds one. Padding counts as the dtype's lowest value.
pub fn max_pool(x: &Tensor, kernel: &[usize], options: Pool<'_>) -> Result<Tensor> {
    blamed(Action::MaxPool, &[x], |name| {
        let slides = options.sliding(kernel).slides(name, spatial(name, x)?, kernel)?;
        run(Action::MaxPool, options.rounded(&slides), &[x], x.dtype.compute())?.into_dtype(x.dtype)
    })
}

/// The mean of each window. Integers and bools give `f64`.
pub fn avg_pool(x: &Tensor, kernel: &[usize], options: Pool<'_>) -> Result<Tensor> {
    blamed(Action::MeanPool, &[x], |name| {
        let (slides, dtype) = (options.sliding(kernel).slides(name, spatial(name, x)?, kernel)?, x.dtype.inexact());
        let rounded = options.rounded(&slides);
        // The padding that ceil mode adds never counts.
        let counted = |slide: &Slide| if options.count_include_pad { slide.padding } else { [0; 2] };
        if slides.iter().zip(&rounded).all(|(slide, rounded)| rounded.padding == counted(slide)) {
            return run(Action::MeanPool, rounded, &[x], dtype.compute())?.into_dtype(dtype);
        }
        let sums = run(Action::SumPool, rounded, &[x], dtype.compute())?;
        definition::averages(sums, &slides, options.count_include_pad)?.into_dtype(dtype)
    })
}

/// `slides` resolves the options, given the operation's name and the spatial lengths of `x` and of the kernel.
fn convolve(
    action: Action,
    x: &Tensor,
    weight: &Tensor,
    options: Conv<'_>,
    slides: impl FnOnce(&'static str, &[usize], &[usize]) -> Result<PerAxis<Slide>>,
) -> Result<Tensor> {
    let operands: SmallVec<[_; 3]> = [x, weight].into_iter().chain(options.bias).collect();
    blamed(action, &operands, |name| {
        let lens = spatial(name, x)?;
        if weight.rank() != x.rank() {
            return Err(error!(Shape, name, "expected the weights to have as many axes as the input"));
        }
        let dtype = common_dtype(name, &operands)?;
        // The low bits of a wrapping sum of products depend on the low bits of its factors alone.
        let wide = if dtype.kind() == Kind::Integer && dtype.size() < 4 { DType::I32 } else { dtype.compute() };
        run(action, slides(name, lens, &weight.shape()[2..])?, &operands, wide)?.into_dtype(dtype)
    })
}

/// The lengths of the spatial axes of the image `x`.
fn spatial<'a>(name: &'static str, x: &'a Tensor) -> Result<&'a [usize]> {
    let lens = x.shape().get(2..).filter(|lens| !lens.is_empty());
    lens.ok_or_else(|| error!(Shape, name, "expected a batch axis, a channel axis and at least one spatial axis"))
}

/// Calls `work` with the name of `action`, and lists the `operands` in its error.
fn blamed(action: Action, operands: &[&Tensor], work: impl FnOnce(&'static str) -> Result<Tensor>) -> Result<Tensor> {
    work(action.name()).map_err(blame(action.name(), operands.iter().copied()))
}

/// Runs `action` in `dtype`, by the backend's kernel or by its definition.
pub(crate) fn run(action: Action, slides: PerAxis<Slide>, operands: &[&Tensor], dtype: DType) -> Result<Tensor> {
    let window = Window { action, slides };
    let op = Op::Window(&window);
    let converted =
        operands.iter().map(|tensor| tensor.converted(dtype, op.name())).collect::<Result<SmallVec<[_; 3]>>>()?;
    let inputs: SmallVec<[&Tensor; 3]> = converted.iter().map(|tensor| &**tensor).collect();
    composite(&op, &inputs)
}
