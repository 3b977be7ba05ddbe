//! Prints tensors as NumPy does: aligned columns, wrapped lines, and only the edges of a large one.

use std::fmt::{self, Write};

use strida_core::{DType, Element, Result, Scalar, bf16, f16};

use crate::Tensor;

/// More elements than this are summarised.
const MAX_WHOLE: usize = 1000;
/// The elements that a summary shows at each end of an axis.
const EDGE: usize = 3;
/// The most elements that a summary shows. Beyond it, which takes many axes, only the shape is printed.
const MAX_SHOWN: usize = 10_000;
const LINE_WIDTH: usize = 75;
/// The most digits after the point, unless the format asks for another precision.
const PRECISION: usize = 8;

/// The values, as NumPy's `str` gives them. A precision, as in `{:.3}`, limits the digits after the point.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.render("", " ", f.precision()) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// The values, with the dtype and the shape.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.render("Tensor(", ", ", f.precision()) {
            Ok(text) => write!(f, "{text}, {})", self.spec()),
            Err(error) => write!(f, "Tensor(<{error}>, {})", self.spec()),
        }
    }
}

impl Tensor {
    /// The values in nested brackets, after `prefix` and indented to match it, with `separator` between them and at
    /// most `precision` digits after the point. A binding builds its language's representation from this.
    pub fn render(&self, prefix: &str, separator: &str, precision: Option<usize>) -> Result<String> {
        // The indices to show along each axis, with `None` for a gap.
        let shown = |&len: &usize| -> Vec<Option<usize>> {
            if self.len() > MAX_WHOLE && len > 2 * EDGE {
                (0..EDGE).map(Some).chain([None]).chain((len - EDGE..len).map(Some)).collect()
            } else {
                (0..len).map(Some).collect()
            }
        };
        if self.is_empty() {
            return Ok(format!("{prefix}[]"));
        }
        if self.is_traced() {
            return Ok(format!("{prefix}<traced {}>", self.spec()));
        }
        if let (0, None, "") = (self.rank(), precision, prefix)
            && let Scalar::Float(value) = self.to_scalar()?
        {
            return Ok(format!("{:?}", shortest(value, self.dtype)));
        }
        let axes: Vec<_> = self.shape().iter().map(shown).collect();
        if axes.iter().map(|axis| axis.iter().flatten().count()).product::<usize>() > MAX_SHOWN {
            return Ok(format!("{prefix}[...]"));
        }
        let mut positions = vec![self.layout.offset() as isize];
        for (axis, &stride) in axes.iter().zip(self.layout.strides()) {
            positions = positions
                .iter()
                .flat_map(|base| axis.iter().flatten().map(move |&index| base + index as isize * stride))
                .collect();
        }
        let words = words(
            &self.scalars_at(&mut positions.into_iter().map(|position| position as usize))?,
            self.dtype,
            precision.unwrap_or(PRECISION),
        );
        let mut page = Page { text: prefix.to_owned(), separator, words: words.into_iter(), rank: self.rank() };
        page.block(&axes, prefix.len());
        Ok(page.text)
    }
}

struct Page<'a> {
    text: String,
    separator: &'a str,
    words: std::vec::IntoIter<String>,
    rank: usize,
}

impl Page<'_> {
    /// Writes the next block of words, whose opening bracket is in column `indent`.
    fn block(&mut self, axes: &[Vec<Option<usize>>], indent: usize) {
        let Some((axis, inner)) = axes.split_first() else { return self.text.extend(self.words.next()) };
        self.text.push('[');
        for (place, index) in axis.iter().enumerate() {
            if place > 0 {
                self.text += self.separator;
                let column = self.text.len() - self.text.rfind('\n').map_or(0, |newline| newline + 1);
                let word = index.and(self.words.as_slice().first()).map_or("...".len(), String::len);
                if !inner.is_empty() || column + word + self.rank > LINE_WIDTH {
                    self.text.truncate(self.text.trim_end().len());
                    let _ = write!(self.text, "{}{:indent$} ", "\n".repeat(inner.len().max(1)), "");
                }
            }
            match index {
                Some(_) => self.block(inner, indent + 1),
                None => self.text += "...",
            }
        }
        self.text.push(']');
    }
}

/// Each value as text, all of one width.
fn words(values: &[Scalar], dtype: DType, precision: usize) -> Vec<String> {
    let real = || floats(&values.iter().map(|value| value.to_f64()).collect::<Vec<_>>(), dtype.real(), precision, "");
    match values[0] {
        Scalar::Float(_) => real(),
        Scalar::Complex(_) => {
            let parts: Vec<_> = values.iter().map(|&value| crate::c128::from_scalar(value).im).collect();
            let join = |(re, im): (String, String)| format!("{re}{}j{}", im.trim_end(), &im[im.trim_end().len()..]);
            real().into_iter().zip(floats(&parts, dtype.real(), precision, "+")).map(join).collect()
        }
        Scalar::Bool(_) | Scalar::Integer(_) => {
            let words: Vec<_> = values.iter().map(Scalar::to_string).collect();
            let width = words.iter().map(String::len).max().unwrap_or(0);
            words.iter().map(|word| format!("{word:>width$}")).collect()
        }
    }
}

/// Floats with their points aligned, and `plus` before each that is not negative.
fn floats(values: &[f64], dtype: DType, precision: usize, plus: &str) -> Vec<String> {
    let sizes = values.iter().map(|value| value.abs()).filter(|size| size.is_finite() && *size > 0.0);
    let (smallest, largest) = sizes.fold((f64::INFINITY, 0.0f64), |(low, high), size| (low.min(size), high.max(size)));
    let scientific = largest >= 1e8 || smallest < 1e-4 || largest / smallest > 1e3;

    // The fewest digits that identify a value in its own dtype.
    let digits = |size: f64| {
        let write = |places: usize| if scientific { format!("{size:.places$e}") } else { format!("{size:.places$}") };
        let reads_back = |text: &String| text.parse().is_ok_and(|wide| round(wide, dtype) == size);
        (0..precision).map(write).find(reads_back).unwrap_or_else(|| write(precision))
    };
    let parts = |&value: &f64| {
        let sign = if value.is_sign_negative() && !value.is_nan() { "-" } else { plus };
        if !value.is_finite() {
            return Err(format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" }));
        }
        let text = digits(value.abs());
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Ok((format!("{sign}{whole}"), fraction.trim_end_matches('0').to_owned(), exponent.parse::<i32>().unwrap_or(0)))
    };
    let parts: Vec<_> = values.iter().map(parts).collect();
    let widest = |width: fn(&(String, String, i32)) -> usize| parts.iter().flatten().map(width).max().unwrap_or(0);
    let (places, powers) = (widest(|part| part.1.len()), widest(|part| format!("{:+03}", part.2).len()));
    let words: Vec<_> = (parts.iter())
        .map(|part| match part {
            Ok((whole, fraction, exponent)) if scientific => {
                format!("{whole}.{fraction:0<places$}e{exponent:+0powers$}")
            }
            Ok((whole, fraction, _)) => format!("{whole}.{fraction:places$}"),
            Err(word) => word.clone(),
        })
        .collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// The number with the fewest digits that rounds to `value` in `dtype`.
fn shortest(value: f64, dtype: DType) -> f64 {
    let mut candidates = (0..f64::DIGITS as usize).filter_map(|places| format!("{value:.places$e}").parse().ok());
    candidates.find(|&candidate| round(candidate, dtype) == value).unwrap_or(value)
}

fn round(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::from_scalar(value.into()).into(),
        DType::BF16 => bf16::from_scalar(value.into()).into(),
        DType::F32 => (value as f32).into(),
        _ => value,
    }
}
