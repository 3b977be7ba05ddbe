//! Turns an image file into a model's input, as timm does for evaluation: resize, crop the centre, and normalise.

use std::path::Path;

use anyhow::{Result, ensure};
use image::ImageReader;
use image::imageops::{FilterType, resize};
use serde::Deserialize;
use strida::prelude::*;

/// The most pixels that a resized image may have. A long, thin one would otherwise grow without bound.
const MAX_PIXELS: usize = 1 << 25;

/// The part of a timm model's `pretrained_cfg` that describes its input.
#[derive(Deserialize)]
pub(crate) struct Preprocessing {
    /// Channels, height and width.
    input_size: [u16; 3],
    interpolation: Interpolation,
    /// The share of the shorter side that the crop keeps.
    crop_pct: f64,
    crop_mode: Option<String>,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    Bilinear,
    Bicubic,
}

impl Preprocessing {
    pub(crate) fn check(&self) -> Result<()> {
        let [channels, height, width] = self.input_size;
        ensure!(channels == 3 && height == width && height > 0, "input_size must be a square with three channels");
        ensure!(0.0 < self.crop_pct && self.crop_pct <= 1.0, "crop_pct must be above 0 and at most 1");
        ensure!(self.crop_mode.as_ref().is_none_or(|mode| mode == "center"), "crop_mode must be \"center\"");
        Ok(())
    }

    /// The image at `path` as `[1, 3, side, side]`, with its channels innermost in memory.
    pub(crate) fn read(&self, path: &Path) -> Result<Tensor> {
        let image = ImageReader::open(path)?.with_guessed_format()?.decode()?.into_rgb8();
        let side = usize::from(self.input_size[1]);
        let (shorter, scaled) = (image.width().min(image.height()), (side as f64 / self.crop_pct).floor());
        let [width, height] =
            [image.width(), image.height()].map(|len| (scaled * f64::from(len) / f64::from(shorter)) as usize);
        ensure!(
            width.saturating_mul(height) <= MAX_PIXELS,
            "it would be resized to {width} × {height}, which is too large"
        );

        // Pillow scales the rows first, and rounds to bytes before it scales the columns. Both filters antialias.
        let filter = match self.interpolation {
            Interpolation::Bilinear => FilterType::Triangle,
            Interpolation::Bicubic => FilterType::CatmullRom,
        };
        let image = resize(&resize(&image, width as u32, image.height(), filter), width as u32, height as u32, filter);

        let [left, top] = [width, height].map(|len| ((len - side) as f64 / 2.0).round_ties_even() as usize);
        let pixels =
            Tensor::from_vec(image.into_raw(), [1, height, width, 3]).slice(s![.., top..top + side, left..left + side]);
        let normalised = (pixels.cast(DType::F32)? / 255.0 - Tensor::new(self.mean)?) / Tensor::new(self.std)?;
        Ok(normalised.permute([0, 3, 1, 2])?)
    }
}
