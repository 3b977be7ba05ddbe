//! The shape rules of the composites that slide a window over an image: `[batch, channels, spatial axes...]`.

use super::{Inferred, Rule, operands, wrong_count};
use crate::layout::MAX_LEN;
use crate::{DType, Kind, Layout, PerAxis, Result, Scalar, Spec, error};

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Slide {
    /// The length of the image, without padding.
    pub len: usize,
    /// The elements in a window.
    pub kernel: usize,
    /// The distance from one window to the next.
    pub stride: usize,
    /// The distance between the elements of a window.
    pub dilation: usize,
    /// The padding before the image, and after it.
    pub padding: [usize; 2],
}

impl Slide {
    /// The distance that a window covers. It saturates.
    pub fn span(&self) -> usize {
        self.kernel.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The length of the image with its padding. It saturates.
    pub fn padded(&self) -> usize {
        self.len.saturating_add(self.padding[0]).saturating_add(self.padding[1])
    }

    /// The number of windows that fit, on an axis that a rule accepts.
    pub fn windows(&self) -> usize {
        self.padded().saturating_sub(self.span()) / self.stride.max(1) + 1
    }

    fn check(&self, name: &'static str) -> Result<()> {
        let (span, padded) = (self.span(), self.padded());
        if self.kernel == 0 || self.stride == 0 || self.dilation == 0 {
            Err(error!(Value, name, "expected a kernel size, a stride and a dilation of at least 1"))
        } else if padded.max(span) > MAX_LEN {
            Err(error!(Shape, name, "the window or the padded image is too large"))
        } else if span > padded {
            Err(error!(Shape, name, "a window that spans {span} does not fit a padded length of {padded}"))
        } else {
            Ok(())
        }
    }
}

/// What is done with the windows.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Action {
    /// Each window of the image becomes a column of `[batch, channels × kernel, windows]`.
    Unfold,
    /// The adjoint of [`Action::Unfold`]: columns are added into an image.
    Fold,
    /// Cross-correlation with weights `[outputs, inputs / groups, kernel...]`. A bias is an optional third operand.
    Conv { groups: usize },
    /// The adjoint of [`Action::Conv`], with weights `[inputs, outputs / groups, kernel...]`. Its result is the image.
    /// The operand has a value for each window, or for the first few.
    ConvTranspose { groups: usize },
    /// The adjoint of [`Action::Conv`] in its weights, which are its result. The operands are the image, and a value
    /// for each window or for the first few.
    ConvWeights { groups: usize },
    /// The maximum of each window. Padding is the [`lowest`] value.
    MaxPool,
    /// The sum of each window, from which averages that leave out padding are made.
    SumPool,
    /// That sum, divided by the elements in the kernel.
    MeanPool,
    /// The adjoint of [`Action::SumPool`]: each window's value is added to all its elements of an image.
    Spread,
    /// Each window's value, in the second operand, is added where the first has its first maximum or NaN in that window.
    Unpool,
}

/// A composite that slides a window over the spatial axes of an image.
#[derive(Clone, Debug, Hash)]
pub struct Window {
    /// What is done with the windows.
    pub action: Action,
    /// One for each spatial axis.
    pub slides: PerAxis<Slide>,
}

/// The value of `dtype` that never wins a maximum.
pub fn lowest(dtype: DType) -> Scalar {
    match dtype.integer_range() {
        Some((low, _)) => Scalar::Integer(low),
        None if dtype == DType::Bool => false.into(),
        None => f64::NEG_INFINITY.into(),
    }
}

impl Action {
    /// The name that errors give.
    pub fn name(self) -> &'static str {
        match self {
            Action::Unfold => "unfold",
            Action::Fold => "fold",
            Action::Conv { .. } | Action::ConvWeights { .. } => "conv",
            Action::ConvTranspose { .. } => "conv_transpose",
            Action::MaxPool | Action::Unpool => "max_pool",
            Action::SumPool | Action::MeanPool | Action::Spread => "avg_pool",
        }
    }
}

impl Rule for Window {
    fn name(&self) -> &'static str {
        self.action.name()
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let name = self.name();
        self.slides.iter().try_for_each(|slide| slide.check(name))?;
        match self.action {
            Action::Conv { groups } | Action::ConvTranspose { groups } => return self.convolved(inputs, groups),
            Action::ConvWeights { .. } | Action::Spread | Action::Unpool => return self.adjoint(inputs),
            _ => {}
        }
        let [x] = operands(name, inputs)?;
        let layout = match self.action {
            Action::Unfold => {
                let [batch, channels] = self.image(x)?;
                Layout::contiguous(name, &[batch, channels.saturating_mul(self.taps()), self.windows()])
            }
            Action::Fold => self.folded(x),
            Action::MaxPool if x.dtype.kind() == Kind::Complex => Err(error!(DType, name, "expected a real dtype")),
            Action::SumPool | Action::MeanPool if x.dtype != x.dtype.inexact() => {
                Err(error!(DType, name, "expected a float dtype"))
            }
            _ => self.like(x, self.image(x)?, Slide::windows),
        };
        Ok(Inferred { dtype: x.dtype, layout: layout? })
    }
}

impl Window {
    /// The elements in a window. It saturates.
    pub fn taps(&self) -> usize {
        self.slides.iter().fold(1, |taps, slide| taps.saturating_mul(slide.kernel))
    }

    /// The windows in an image. It saturates.
    pub fn windows(&self) -> usize {
        self.slides.iter().fold(1, |windows, slide| windows.saturating_mul(slide.windows()))
    }

    /// The first two lengths of `x`, which has one more for each slide that `suits` it.
    fn leading(&self, x: Spec<'_>, suits: impl Fn(&Slide, usize) -> bool) -> Result<[usize; 2]> {
        match *x.layout.shape() {
            [first, second, ref rest @ ..]
                if !rest.is_empty()
                    && rest.len() == self.slides.len()
                    && self.slides.iter().zip(rest).all(|(slide, &len)| suits(slide, len)) =>
            {
                Ok([first, second])
            }
            _ => Err(error!(Shape, self.name(), "expected two leading axes, and spatial ones that suit the window")),
        }
    }

    /// The batch size and channels of the image `x`.
    fn image(&self, x: Spec<'_>) -> Result<[usize; 2]> {
        self.leading(x, |slide, len| slide.len == len)
    }

    /// The layout of a new image. Its channels are innermost if those of `x` are.
    fn like(&self, x: Spec<'_>, leading: [usize; 2], len: impl Fn(&Slide) -> usize) -> Result<Layout> {
        let shape: PerAxis<usize> = leading.into_iter().chain(self.slides.iter().map(len)).collect();
        if x.layout.shape()[1] > 1 && x.layout.strides()[1] == 1 && !x.layout.is_contiguous() {
            Layout::packed(self.name(), &shape, [0].into_iter().chain(2..shape.len()).chain([1]))
        } else {
            Layout::contiguous(self.name(), &shape)
        }
    }

    fn folded(&self, x: Spec<'_>) -> Result<Layout> {
        let (name, taps, windows) = (self.name(), self.taps(), self.windows());
        match *x.layout.shape() {
            _ if x.dtype == DType::Bool => Err(error!(DType, name, "expected a numeric dtype")),
            _ if self.slides.is_empty() => Err(error!(Shape, name, "expected at least one spatial axis")),
            [batch, rows, columns] if rows % taps == 0 && columns == windows => {
                let lens = self.slides.iter().map(|slide| slide.len);
                Layout::contiguous(name, &[batch, rows / taps].into_iter().chain(lens).collect::<PerAxis<_>>())
            }
            _ => Err(error!(Shape, name, "expected the shape [batch, channels × {taps}, {windows}]")),
        }
    }

    /// The result of an action whose last operand has values for the windows, and whose first is the image if it has two.
    fn adjoint(&self, inputs: &[Spec<'_>]) -> Result<Inferred> {
        let name = self.name();
        let (image, values) = match (self.action, inputs) {
            (Action::Spread, &[values]) => (None, values),
            (Action::ConvWeights { .. } | Action::Unpool, &[image, values]) => (Some(image), values),
            _ => return Err(wrong_count(name, inputs.len())),
        };
        let dtype = values.dtype;
        if dtype.kind() < Kind::Float || inputs[0].dtype != dtype {
            return Err(error!(DType, name, "expected one float dtype"));
        }
        let may_be_short = matches!(self.action, Action::ConvWeights { .. });
        let own =
            self.leading(values, |slide, len| len == slide.windows() || (may_be_short && len < slide.windows()))?;
        let layout = match (self.action, image.map_or(Ok(own), |image| self.image(image))?) {
            (Action::ConvWeights { groups }, [batch, channels])
                if batch == own[0] && groups > 0 && channels % groups == 0 && own[1] % groups == 0 =>
            {
                let kernel = self.slides.iter().map(|slide| slide.kernel);
                Layout::contiguous(name, &[own[1], channels / groups].into_iter().chain(kernel).collect::<PerAxis<_>>())
            }
            (Action::Spread | Action::Unpool, leading) if leading == own => {
                self.like(inputs[0], own, |slide| slide.len)
            }
            _ => Err(error!(Shape, name, "the image and the values of its windows do not agree")),
        };
        Ok(Inferred { dtype, layout: layout? })
    }

    fn convolved(&self, inputs: &[Spec<'_>], groups: usize) -> Result<Inferred> {
        let (name, is_transposed) = (self.name(), matches!(self.action, Action::ConvTranspose { .. }));
        let (&[x, weight] | &[x, weight, _]) = inputs else { return Err(wrong_count(name, inputs.len())) };
        if x.dtype == DType::Bool || inputs.iter().any(|input| input.dtype != x.dtype) {
            return Err(error!(DType, name, "expected one numeric dtype"));
        }
        let [batch, channels] =
            if is_transposed { self.leading(x, |slide, len| len <= slide.windows()) } else { self.image(x) }?;
        let [whole, part] = self.leading(weight, |slide, len| slide.kernel == len)?;
        if groups == 0 || whole % groups != 0 {
            return Err(error!(Value, name, "the first axis of the weights does not divide into {groups} groups"));
        }
        let parts = part.saturating_mul(groups);
        let (expected, outputs) = if is_transposed { (whole, parts) } else { (parts, whole) };
        if channels != expected {
            return Err(error!(Shape, name, "expected {expected} input channels"));
        }
        if inputs.get(2).is_some_and(|bias| bias.layout.shape() != [outputs]) {
            return Err(error!(Shape, name, "expected the bias to have the shape [{outputs}]"));
        }
        let layout = self.like(x, [batch, outputs], |slide| if is_transposed { slide.len } else { slide.windows() })?;
        Ok(Inferred { dtype: x.dtype, layout })
    }
}
