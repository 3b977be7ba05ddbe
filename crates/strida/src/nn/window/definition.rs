//! The sliding-window composites, in primitives. Their operands have passed the shape rule, and no result is empty.

use strida_core::layout::Index;
use strida_core::op::window::{Action, Slide, Window, lowest};
use strida_core::op::{Contract, Op};
use strida_core::{DType, PerAxis, Result, Scalar, try_collect};

use crate::{BinaryOp, Buffer, Context, Padding, Tensor};

/// The result of `window` on `inputs`, which has `shape`.
pub(crate) fn of(window: &Window, inputs: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let (x, slides, taps) = (inputs[0], &window.slides[..], window.taps());
    let kernel_axes: PerAxis<isize> = (2..2 + slides.len() as isize).collect();
    let result = match window.action {
        Action::Unfold => windows(x, slides, false.into())?.contiguous()?.reshape(shape)?,
        Action::Spread => overlap(&over_taps(x, slides)?, slides, slides.iter().map(Slide::windows), shape)?,
        Action::Unpool => {
            let winners = over_taps(&windows(x, slides, lowest(x.dtype))?.argmax(&kernel_axes[..])?, slides)?;
            let kernel = slides.iter().map(|slide| slide.kernel).chain(slides.iter().map(|_| 1));
            let numbers = x.range_beside(0, taps, DType::I64)?.reshape(kernel.collect::<PerAxis<_>>())?;
            let columns = winners.equal(numbers)?.select(over_taps(inputs[1], slides)?, 0.0)?;
            overlap(&columns, slides, slides.iter().map(Slide::windows), shape)?
        }
        Action::Fold => overlap(x, slides, slides.iter().map(Slide::windows), shape)?,
        Action::MaxPool => windows(x, slides, lowest(x.dtype))?.max(&kernel_axes[..])?,
        Action::SumPool => windows(x, slides, false.into())?.sum(&kernel_axes[..])?,
        Action::MeanPool => (windows(x, slides, false.into())?.sum(&kernel_axes[..])? / taps as f64)?,
        Action::Conv { groups } | Action::ConvWeights { groups } => {
            // The labels are those of the view: batch, group, input, kernel..., windows...; and then the output's.
            let (view, count) = (in_groups(&windows(x, slides, false.into())?, 1, groups)?, slides.len());
            let labels: PerAxis<u8> = (0..3 + 2 * count as u8).collect();
            let [weights, values] = [[&[1, u8::MAX], &labels[2..3 + count]], [&[0, 1, u8::MAX], &labels[3 + count..]]]
                .map(|parts: [&[u8]; 2]| parts.concat());
            let (own, result, factor, view) = if window.action == (Action::Conv { groups }) {
                (weights, values, in_groups(inputs[1], 0, groups)?, view)
            } else {
                let first = inputs[1].shape()[2..].iter().map(|&len| Index::from(..len));
                let view = view.slice([Index::Ellipsis].into_iter().chain(first).collect::<PerAxis<_>>())?;
                (values, weights, in_groups(inputs[1], 1, groups)?, view)
            };
            let op = Op::Contract(Contract { operands: [&own, &labels], result: &result });
            Tensor::apply(&op, &[&factor, &view])?.reshape(shape)?
        }
        Action::ConvTranspose { groups } => {
            // With the batch among its rows, one product reads the weights once.
            let (depth, counts) = (x.shape()[1] / groups, &x.shape()[2..]);
            let windows = counts.iter().product();
            let rows = x.reshape([shape[0], groups, depth, windows])?.permute([1, 0, 3, 2])?;
            let weights = inputs[1].reshape([groups, depth, shape[1] / groups * taps])?;
            let products = rows.reshape([groups, shape[0] * windows, depth])?.matmul(&weights)?;
            let columns = products.reshape([groups, shape[0], windows, weights.shape()[2]])?.permute([1, 0, 3, 2])?;
            overlap(&columns, slides, counts.iter().copied(), shape)?
        }
    };
    match inputs.get(2) {
        Some(bias) => &result + &bias.broadcast_in_dim(shape, [1])?,
        None => Ok(result),
    }
}

/// `x` with `axis` split into `groups` and their members.
fn in_groups(x: &Tensor, axis: usize, groups: usize) -> Result<Tensor> {
    x.reshape([&x.shape()[..axis], &[groups, x.shape()[axis] / groups], &x.shape()[axis + 1..]].concat())
}

/// The `values` of the windows, repeated as `[batch, channels, kernel..., windows...]`.
fn over_taps(values: &Tensor, slides: &[Slide]) -> Result<Tensor> {
    let shape = window_shape(values.shape(), slides, slides.iter().map(Slide::windows));
    values.expand_dims((2..2 + slides.len() as isize).collect::<PerAxis<_>>())?.broadcast_to(shape)
}

/// What pads each axis of an image, or with a `sign` of −1 crops it.
fn margins(slides: &[Slide], sign: isize) -> PerAxis<Padding> {
    let amounts = [[0; 2]; 2].into_iter().chain(slides.iter().map(|slide| slide.padding));
    amounts.map(|[low, high]| Padding { low: sign * low as isize, high: sign * high as isize, interior: 0 }).collect()
}

fn is_padded(slides: &[Slide]) -> bool {
    slides.iter().any(|slide| slide.padding != [0; 2])
}

/// The strides of `[batch, channels, kernel..., windows...]` in an image that has `strides`. One that overflows is
/// never applied.
fn window_strides(strides: &[isize], slides: &[Slide]) -> PerAxis<isize> {
    let scaled = |by: fn(&Slide) -> usize| {
        slides.iter().zip(&strides[2..]).map(move |(slide, stride)| stride.wrapping_mul(by(slide) as isize))
    };
    strides[..2].iter().copied().chain(scaled(|slide| slide.dilation)).chain(scaled(|slide| slide.stride)).collect()
}

/// The shape `[batch, channels, kernel..., windows...]`.
fn window_shape(image: &[usize], slides: &[Slide], windows: impl Iterator<Item = usize>) -> PerAxis<usize> {
    image[..2].iter().copied().chain(slides.iter().map(|slide| slide.kernel)).chain(windows).collect()
}

/// A view of `x`, padded with `fill`, as `[batch, channels, kernel..., windows...]`.
fn windows(x: &Tensor, slides: &[Slide], fill: Scalar) -> Result<Tensor> {
    let image = if is_padded(slides) { x.pad(&margins(slides, 1), fill)? } else { x.clone() };
    let shape = window_shape(x.shape(), slides, slides.iter().map(Slide::windows));
    image.as_strided(shape, window_strides(image.layout.strides(), slides), 0)
}

/// Adds `columns`, which has `counts` windows along each axis, into an image of `shape`.
///
/// The taps within one stride never meet, nor do those of a single window, so each pass adds that many on every axis.
fn overlap(columns: &Tensor, slides: &[Slide], counts: impl Iterator<Item = usize>, shape: &[usize]) -> Result<Tensor> {
    let columns = columns.reshape(window_shape(shape, slides, counts))?;
    let padded: PerAxis<_> = shape[..2].iter().copied().chain(slides.iter().map(Slide::padded)).collect();
    let image = Buffer::new(Tensor::zeroed("fold", columns.context(), &padded, columns.dtype)?)?;
    let target = image.as_strided(columns.shape(), &window_strides(image.layout().strides(), slides), 0)?;
    let at_once = |slide: &Slide| {
        if slide.windows() == 1 { slide.kernel } else { slide.stride.div_ceil(slide.dilation).min(slide.kernel) }
    };
    let passes = |slide: &Slide| slide.kernel.div_ceil(at_once(slide));
    for mut pass in 0..slides.iter().map(passes).product() {
        let mut taps = PerAxis::from_elem(Index::from(..), 2);
        for slide in slides {
            let first = pass % passes(slide) * at_once(slide);
            taps.push(Index::from(first..slide.kernel.min(first + at_once(slide))));
            pass /= passes(slide);
        }
        target.slice(&taps)?.update(BinaryOp::Add, columns.slice(&taps)?)?;
    }
    if is_padded(slides) { image.read()?.pad(&margins(slides, -1), false) } else { Ok(image.read()?) }
}

/// Divides the `sums` of windows by their elements that lie in the image, or in its padding if that `counts`.
pub(super) fn averages(sums: Tensor, slides: &[Slide], counts: bool) -> Result<Tensor> {
    if sums.is_empty() {
        return Ok(sums);
    }
    let (mut whole, mut partial) = (1.0, None::<Tensor>);
    for (axis, slide) in slides.iter().enumerate() {
        let [start, end] = if counts { [0, slide.padded()] } else { [slide.padding[0], slide.padding[0] + slide.len] };
        let before = |bound: usize, window: usize| {
            bound.saturating_sub(window * slide.stride).div_ceil(slide.dilation).min(slide.kernel)
        };
        let (count, windows) = (|window| before(end, window) - before(start, window), sums.shape()[2 + axis]);
        if count(0) == slide.kernel && count(windows - 1) == slide.kernel {
            whole *= slide.kernel as f64;
            continue;
        }
        let mut shape = PerAxis::from_elem(1, slides.len() - axis);
        shape[0] = windows;
        let counts = try_collect("avg_pool", (0..windows).map(|window| Ok(count(window) as f64)))?;
        let own = Context::host().enter(|| Tensor::from_vec(counts, shape))?;
        partial = Some(partial.map_or(Ok(own.clone()), |outer| outer * &own)?);
    }
    match partial {
        Some(partial) => {
            let divisors = (partial * whole)?.cast(sums.dtype.real())?.to_context(sums.context())?;
            sums / divisors
        }
        None => sums / whole,
    }
}
