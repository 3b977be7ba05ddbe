//! The layers and losses of neural networks.

use rustler::Term;
use strida::Tensor;
use strida::nn::{self, Attention, Conv, CrossEntropy, LayerNorm, Pad, Pool, Reduction, RmsNorm, Rope};

use crate::argument::{Argument, List, Several, choices};
use crate::call::{Call, Outcome, Stop, operations};
use crate::handle::Shared;
use crate::work::{MATH, MOVE, Work, extent, width};

mod atoms {
    rustler::atoms!(valid, same);
}

choices!(Reduction { mean: Mean, sum: Sum, none: None });

operations! {
    softmax(x: Shared, axis: isize) [Work::over(&x, MATH)] => nn::softmax(&x, axis);
    log_softmax(x: Shared, axis: isize) [Work::over(&x, MATH)] => nn::log_softmax(&x, axis);
    layer_norm(x: Shared, axis: isize, epsilon: f64, weight: Option<Shared>, bias: Option<Shared>) [Work::over(&x, MATH)]
        => nn::layer_norm(&x, LayerNorm { axis, epsilon, weight: weight.as_deref(), bias: bias.as_deref() });
    rms_norm(x: Shared, axis: isize, epsilon: f64, weight: Option<Shared>) [Work::over(&x, MATH)]
        => nn::rms_norm(&x, RmsNorm { axis, epsilon, weight: weight.as_deref() });
    mse(x: Shared, targets: Shared, reduction: Reduction)
        [Work::broadcasting([x.shape(), targets.shape()].into_iter(), 2 * MOVE)]
        => nn::mse(&x, &targets, reduction);
    cross_entropy(logits: Shared, targets: Shared, reduction: Reduction, ignore_index: Option<i64>)
        [Work::over(&logits, 2 * MATH).and(Work::over(&targets, MOVE))]
        => nn::cross_entropy(&logits, &targets, CrossEntropy { reduction, ignore_index });
    attention(q: Shared, k: Shared, v: Shared, mask: Option<Shared>, causal: bool, scale: Option<f64>)
        [Work::product(&q, &k, width(&q), MOVE).times(extent(v.shape()).div_ceil(extent(k.shape())))]
        => nn::attention(&q, &k, &v, Attention { mask: mask.as_deref(), causal, scale });
    rope(x: Shared, positions: Option<Shared>, offset: i64, base: f64, interleaved: bool, width: Option<usize>)
        [Work::over(&x, 2 * MATH)]
        => nn::rope(&x, Rope { positions: positions.as_deref(), offset, base, interleaved, width });
    conv(x: Shared, weight: Shared, window: Window, bias: Option<Shared>, groups: usize)
        [window.work(&x, extent(weight.shape()))] => {
        let (stride, padding, dilation) = (&*window.stride, window.padding(), &*window.dilation);
        nn::conv(&x, &weight, Conv { bias: bias.as_deref(), stride, padding, dilation, groups })
    };
    max_pool(x: Shared, kernel: Several<usize>, window: Window, ceil_mode: bool) [window.work(&x, extent(&kernel))]
        => nn::max_pool(&x, &kernel, Pool { ceil_mode, ..window.pool() });
    avg_pool(x: Shared, kernel: Several<usize>, window: Window, ceil_mode: bool, count_include_pad: bool)
        [window.work(&x, extent(&kernel))]
        => nn::avg_pool(&x, &kernel, Pool { ceil_mode, count_include_pad, ..window.pool() });
}

/// Three arguments: the padding, the stride and the dilation.
struct Window {
    /// The amounts before and after each axis, or `None` for `:same`.
    padding: Option<Vec<[usize; 2]>>,
    stride: Several<usize>,
    dilation: Several<usize>,
}

impl Window {
    fn padding(&self) -> Pad<'_> {
        match self.padding.as_deref() {
            None => Pad::Same,
            Some([]) => Pad::Valid,
            Some(amounts) => Pad::Uneven(amounts),
        }
    }

    fn pool(&self) -> Pool<'_> {
        Pool { stride: &self.stride, padding: self.padding(), dilation: &self.dilation, ..Pool::default() }
    }

    /// Meeting each element of `x`, once it is padded, with `taps` others.
    fn work(&self, x: &Tensor, taps: usize) -> Work {
        let widest = self.padding.iter().flatten().flatten().copied().max().unwrap_or(0);
        let padded = x.shape().iter().enumerate().map(|(axis, &len)| match axis {
            0 | 1 => len,
            _ => len.saturating_add(widest.saturating_mul(2)),
        });
        padded.fold(Work::Additions(MOVE), Work::times).times(taps)
    }
}

impl<'a> Argument<'a> for Window {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let padding = if atoms::same() == term {
            None
        } else if atoms::valid() == term {
            Some(Vec::new())
        } else if term.is_list() {
            Some(List::<Sides>::read(term, call)?.iter().map(|sides| sides.0).collect())
        } else {
            Some(vec![Sides::read(term, call)?.0])
        };
        Ok(Window { padding, stride: call.argument()?, dilation: call.argument()? })
    }
}

/// The padding of one axis.
struct Sides([usize; 2]);

impl<'a> Argument<'a> for Sides {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        let sides = term.decode().map(|both| [both; 2]).or_else(|_| term.decode().map(|(low, high)| [low, high]));
        sides.map(Sides).map_err(|_| Stop::Expected("a padding: :valid, :same, an amount or {before, after}", term))
    }
}
