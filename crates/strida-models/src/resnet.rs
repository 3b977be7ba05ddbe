//! ResNet as timm defines it: stages of residual blocks that trade resolution for channels, then a linear classifier.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use strida::prelude::*;

use crate::Files;
use crate::layers::{Linear, Weights};
use crate::picture::Preprocessing;

/// What batch normalisation adds to the variance.
const EPSILON: f64 = 1e-5;

#[derive(Deserialize)]
struct Config {
    architecture: String,
    pretrained_cfg: Preprocessing,
    label_names: Option<Vec<String>>,
}

/// A ResNet image classifier, with its preprocessing.
pub struct ResNet {
    preprocessing: Preprocessing,
    labels: Option<Vec<String>>,
    stem: Layer,
    blocks: Vec<Block>,
    head: Linear,
    context: strida::Context,
}

impl ResNet {
    /// The model that `classify` uses unless told otherwise.
    pub const DEFAULT: &str = "timm/resnet18.a1_in1k";

    /// Loads one of timm's plain ResNets.
    pub fn load(files: &Files) -> Result<ResNet> {
        let config: Config = files.json("config.json")?;
        let (depths, layers) = match config.architecture.as_str() {
            "resnet18" => ([2, 2, 2, 2], 2),
            "resnet34" => ([3, 4, 6, 3], 2),
            "resnet50" => ([3, 4, 6, 3], 3),
            other => bail!("config.json: the architecture is `{other}`; expected resnet18, resnet34 or resnet50"),
        };
        config.pretrained_cfg.check().context("config.json: cannot follow pretrained_cfg")?;

        let weights = files.weights("")?;
        let mut blocks = Vec::new();
        for (stage, depth) in (1..).zip(depths) {
            for index in 0..depth {
                let stride = if stage > 1 && index == 0 { 2 } else { 1 };
                blocks.push(Block::load(&weights, &format!("layer{stage}.{index}"), layers, stride)?);
            }
        }
        Ok(ResNet {
            context: strida::Context::current(),
            preprocessing: config.pretrained_cfg,
            labels: config.label_names,
            stem: Layer::load(&weights, "conv1", "bn1", 2)?,
            blocks,
            head: weights.linear("fc")?.transposed(),
        })
    }

    /// The names of the classes, if the model's own files have them.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_deref()
    }

    /// The JPEG or PNG file at `path` as the model expects it: `[1, 3, side, side]`.
    pub fn read(&self, path: &Path) -> Result<Tensor> {
        let image = self.context.enter(|| self.preprocessing.read(path));
        image.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The logits, `[batch, classes]`, of `images`, which are `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Tensor) -> strida::Result<Tensor> {
        let halve = nn::Pool { stride: &[2], padding: nn::Pad::Even(&[1]), ..Default::default() };
        // A maximum commutes with `relu`, which has a quarter of the work afterwards.
        let mut x = nn::max_pool(&self.stem.forward(images)?, &[3], halve).relu()?;
        for block in &self.blocks {
            x = block.forward(&x)?;
        }
        self.head.forward(&x.mean([2, 3])?)
    }
}

/// A few layers, whose result is added to their input.
struct Block {
    layers: Vec<Layer>,
    /// What gives the input the shape of that result, where they differ.
    shortcut: Option<Layer>,
}

impl Block {
    fn load(weights: &Weights, name: &str, layers: usize, stride: usize) -> Result<Block> {
        let layer = |conv: &str, norm: &str, stride| {
            Layer::load(weights, &format!("{name}.{conv}"), &format!("{name}.{norm}"), stride)
        };
        // The first 3 × 3 kernel takes the stride. With two layers or with three, it is the last but one.
        let numbered = |n| layer(&format!("conv{n}"), &format!("bn{n}"), if n == layers - 1 { stride } else { 1 });
        let layers = (1..=layers).map(numbered).collect::<Result<Vec<_>>>()?;
        let reshapes = stride > 1 || layers[0].weight.shape()[1] != layers[layers.len() - 1].weight.shape()[0];
        Ok(Block { layers, shortcut: reshapes.then(|| layer("downsample.0", "downsample.1", stride)).transpose()? })
    }

    fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        let mut y = self.layers[0].forward(x);
        for layer in &self.layers[1..] {
            y = layer.forward(&y.relu()?);
        }
        match &self.shortcut {
            Some(shortcut) => (y + shortcut.forward(x)?).relu(),
            None => (y + x).relu(),
        }
    }
}

/// A convolution and the batch normalisation after it, which at inference only scales and shifts each channel.
struct Layer {
    /// `[outputs, inputs, side, side]`, times that scale.
    weight: Tensor,
    bias: Tensor,
    stride: usize,
}

impl Layer {
    fn load(weights: &Weights, conv: &str, norm: &str, stride: usize) -> Result<Layer> {
        let weight = weights.get(&format!("{conv}.weight"))?;
        ensure!(weight.rank() == 4, "model.safetensors: `{conv}.weight` does not have four axes");
        let part = |name| weights.get(&format!("{norm}.{name}"));
        let scale = (part("weight")? / (part("running_var")? + EPSILON).sqrt())?;
        let bias = (part("bias")? - part("running_mean")? * &scale)?;
        Ok(Layer { weight: (weight * scale.reshape([-1, 1, 1, 1])).eval()?, bias, stride })
    }

    fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        let padding = nn::Pad::Even(&[self.weight.shape()[2] / 2]);
        nn::conv(
            x,
            &self.weight,
            nn::Conv { bias: Some(&self.bias), stride: &[self.stride], padding, ..Default::default() },
        )
    }
}
