//! Rotary position embeddings (Su and others, "RoFormer").

use strida_core::op::rows::Rows;
use strida_core::{DType, Kind, Result, error};

use super::{blame, float_dtype, rows};
use crate::{Context, Tensor, TensorResult};

/// The options of [`rope`].
#[derive(Clone, Copy, Debug)]
pub struct Rope<'a> {
    /// Each row's position: real numbers that broadcast to `[..., L]`. The default counts from 0 along `L`.
    pub positions: Option<&'a Tensor>,
    /// What is added to every position, such as the length of a cache.
    pub offset: i64,
    /// Pair `i` turns by `base^(-2i / width)` radians for each position. The default is 10,000.
    pub base: f64,
    /// Whether pair `i` is elements `2i` and `2i + 1`, as in GPT-J, and not `i` and `width / 2 + i`, as in GPT-NeoX.
    pub interleaved: bool,
    /// How many elements of each row turn, an even number. The others are copied. The default is all `D`.
    pub width: Option<usize>,
}

impl Default for Rope<'_> {
    fn default() -> Self {
        Rope { positions: None, offset: 0, base: 10_000.0, interleaved: false, width: None }
    }
}

/// Turns the pairs of elements in each row of `x`, which is `[..., L, D]`, by angles that grow with the row's position.
///
/// The angles are computed in `f64`, so that large positions lose nothing.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1.0, 0.0], [1.0, 0.0]])?;
/// let turned = nn::rope(&x, nn::Rope::default())?;
/// assert_eq!(turned.multiply(100).round().to_vec::<f64>()?, [100.0, 0.0, 54.0, 84.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn rope(x: &Tensor, options: Rope<'_>) -> Result<Tensor> {
    turn(x, options).map_err(blame(NAME, std::iter::once(x).chain(options.positions)))
}

const NAME: &str = "rope";

fn turn(x: &Tensor, Rope { positions, offset, base, interleaved, width }: Rope<'_>) -> Result<Tensor> {
    let dtype = float_dtype(NAME, &[x])?;
    let [.., length, depth] = *x.shape() else {
        return Err(error!(Shape, NAME, "expected at least two axes"));
    };
    let (axis, width) = (x.rank() - 1, width.unwrap_or(depth));
    if width > depth || !width.is_multiple_of(2) {
        return Err(error!(Shape, NAME, "expected an even width of at most {depth}, not {width}"));
    }
    if !(base > 0.0 && base.is_finite()) {
        return Err(error!(Value, NAME, "expected a positive, finite base, not {base}"));
    }
    if positions.is_some_and(|positions| positions.dtype.kind() == Kind::Complex) {
        return Err(error!(DType, NAME, "expected real positions"));
    }
    if positions.is_some_and(|positions| !positions.layout.broadcasts_to(&x.shape()[..axis])) {
        return Err(error!(Shape, NAME, "the positions do not broadcast to {:?}", &x.shape()[..axis]));
    }
    if x.is_empty() || width == 0 {
        return x.cast(dtype);
    }
    // The angles need double precision, whose sines only the host has. Made there, they keep a GPU from waiting.
    let home = positions.unwrap_or(x).context();
    let home = if home.is_host() || positions.is_some() { home.clone() } else { Context::default() };
    let count_to = |end: usize| home.enter(|| Tensor::arange(0, end, 1, DType::F64));
    let places = positions.map_or_else(|| count_to(length), |positions| positions.unbroadcast().cast(DType::F64));
    let frequencies = count_to(width / 2).multiply(-2.0 * base.log2() / width as f64).exp2();
    let angles = places.add(offset as f64).unsqueeze(-1).multiply(frequencies).contiguous()?;
    let table = |values: Result<Tensor>| match values.cast(dtype.compute())? {
        values if positions.is_none() => values.to_context(x.context()),
        values => Ok(values),
    };
    let [cos, sin] = [table(angles.cos())?, table(angles.sin())?];
    rows(Rows::Rotate { axis, interleaved }, &*x.converted(dtype, NAME)?, [&cos, &sin])
}
