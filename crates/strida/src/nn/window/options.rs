//! How a window moves, as callers say it, and its resolution to one [`Slide`] for each spatial axis.
//!
//! Arithmetic here saturates. The shape rule then refuses what is too large.

use strida_core::op::window::Slide;
use strida_core::{PerAxis, Result, error};

use crate::Tensor;

/// What surrounds an image. A list has one entry for each spatial axis, or one for all of them.
#[derive(Clone, Copy, Debug, Default)]
pub enum Pad<'a> {
    /// Nothing: every window lies inside the image.
    #[default]
    Valid,
    /// Enough for one window in each stride of the image. If the amount is odd, the end has more than the start.
    Same,
    /// This much on both sides.
    Even(&'a [usize]),
    /// This much before, and this much after.
    Uneven(&'a [[usize; 2]]),
}

/// The options of [`unfold`](super::unfold) and [`fold`](super::fold).
///
/// A list has one entry for each spatial axis, one for all of them, or none for the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sliding<'a> {
    /// The distance from one window to the next. The default is 1.
    pub stride: &'a [usize],
    /// What surrounds the image.
    pub padding: Pad<'a>,
    /// The distance between the elements of a window. The default is 1.
    pub dilation: &'a [usize],
}

/// The options of [`conv`](super::conv) and [`conv_transpose`](super::conv_transpose). Lists are as in [`Sliding`].
#[derive(Clone, Copy, Debug)]
pub struct Conv<'a> {
    /// A vector with a value to add to each output channel.
    pub bias: Option<&'a Tensor>,
    /// The distance from one window to the next. The default is 1.
    pub stride: &'a [usize],
    /// The zeros that surround the image.
    pub padding: Pad<'a>,
    /// The distance between the elements of a window. The default is 1.
    pub dilation: &'a [usize],
    /// How many independent parts the channels are divided into. The default is 1.
    pub groups: usize,
}

/// The options of [`max_pool`](super::max_pool) and [`avg_pool`](super::avg_pool). Lists are as in [`Sliding`].
#[derive(Clone, Copy, Debug)]
pub struct Pool<'a> {
    /// The distance from one window to the next. The default is the size of the kernel.
    pub stride: &'a [usize],
    /// What surrounds the image.
    pub padding: Pad<'a>,
    /// The distance between the elements of a window. The default is 1.
    pub dilation: &'a [usize],
    /// Whether a last window may reach beyond the padding, if it starts before the image ends.
    pub ceil_mode: bool,
    /// Whether an average counts padding as zeros, which is the default, or leaves it out.
    pub count_include_pad: bool,
}

impl Default for Conv<'_> {
    fn default() -> Self {
        Conv { bias: None, stride: &[], padding: Pad::Valid, dilation: &[], groups: 1 }
    }
}

impl Default for Pool<'_> {
    fn default() -> Self {
        Pool { stride: &[], padding: Pad::Valid, dilation: &[], ceil_mode: false, count_include_pad: true }
    }
}

/// The entry of the list `what` for `axis`, of `axes`.
fn entry<T: Copy>(name: &'static str, what: &str, list: &[T], [axis, axes]: [usize; 2], default: T) -> Result<T> {
    match list {
        [] => Ok(default),
        [all] => Ok(*all),
        _ if list.len() == axes => Ok(list[axis]),
        _ => {
            Err(error!(Value, name, "expected one {what}, or one for each of {axes} spatial axes, not {}", list.len()))
        }
    }
}

impl Sliding<'_> {
    /// The slides over an image with the spatial lengths `lens`.
    pub(super) fn slides(self, name: &'static str, lens: &[usize], kernel: &[usize]) -> Result<PerAxis<Slide>> {
        let slide = |(axis, &len): (usize, &usize)| {
            let place = [axis, lens.len()];
            let mut slide = Slide {
                len,
                kernel: entry(name, "kernel size", kernel, place, 0)?,
                stride: entry(name, "stride", self.stride, place, 1)?,
                dilation: entry(name, "dilation", self.dilation, place, 1)?,
                padding: [0; 2],
            };
            slide.padding = match self.padding {
                Pad::Valid => [0; 2],
                Pad::Same => same(slide, len.saturating_sub(1) % slide.stride.max(1) + 1),
                Pad::Even(amounts) => [entry(name, "padding", amounts, place, 0)?; 2],
                Pad::Uneven(amounts) => entry(name, "padding", amounts, place, [0; 2])?,
            };
            Ok(slide)
        };
        lens.iter().enumerate().map(slide).collect()
    }

    /// The slides over the image that has `windows` windows, and `extra` elements that none of them reaches.
    pub(super) fn reversed(
        self,
        name: &'static str,
        windows: &[usize],
        kernel: &[usize],
        extra: &[usize],
    ) -> Result<PerAxis<Slide>> {
        let mut slides = self.slides(name, windows, kernel)?;
        for (axis, slide) in slides.iter_mut().enumerate() {
            let mut extra = entry(name, "output padding", extra, [axis, windows.len()], 0)?;
            if extra >= slide.stride.max(slide.dilation).max(1) {
                return Err(error!(Value, name, "expected an output padding less than the stride or the dilation"));
            }
            if let Pad::Same = self.padding {
                if extra > 0 {
                    return Err(error!(
                        Value,
                        name, "expected no output padding, since \"same\" padding sets the size"
                    ));
                }
                (slide.padding, extra) = (same(*slide, slide.stride), slide.stride.saturating_sub(slide.span()));
            }
            let reach =
                windows[axis].checked_sub(1).map(|gaps| gaps.saturating_mul(slide.stride).saturating_add(slide.span()));
            let len = reach.and_then(|reach| {
                reach.saturating_add(extra).checked_sub(slide.padding[0])?.checked_sub(slide.padding[1])
            });
            slide.len =
                len.ok_or_else(|| error!(Shape, name, "the input is empty, or the padding exceeds the result"))?;
        }
        Ok(slides)
    }
}

/// The padding that lets the last window start `left` elements before the end of the image, shared between both sides.
fn same(slide: Slide, left: usize) -> [usize; 2] {
    let total = slide.span().saturating_sub(left);
    [total / 2, total.div_ceil(2)]
}

impl<'a> Conv<'a> {
    pub(super) fn sliding(self) -> Sliding<'a> {
        Sliding { stride: self.stride, padding: self.padding, dilation: self.dilation }
    }
}

impl<'a> Pool<'a> {
    pub(super) fn sliding(self, kernel: &'a [usize]) -> Sliding<'a> {
        let stride = if self.stride.is_empty() { kernel } else { self.stride };
        Sliding { stride, padding: self.padding, dilation: self.dilation }
    }

    /// `slides`, with the padding that a last window needs in ceil mode.
    pub(super) fn rounded(self, slides: &[Slide]) -> PerAxis<Slide> {
        let round = |&slide: &Slide| {
            let (span, padded, [before, after]) = (slide.span(), slide.padded(), slide.padding);
            let next = if span > padded { 0 } else { slide.windows().saturating_mul(slide.stride) };
            let missing = next.saturating_add(span).saturating_sub(padded);
            let is_added = self.ceil_mode && missing < slide.stride && next < before.saturating_add(slide.len);
            Slide { padding: [before, after.saturating_add(if is_added { missing } else { 0 })], ..slide }
        };
        slides.iter().map(round).collect()
    }
}
