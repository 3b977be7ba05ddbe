//! Names what an image shows, with a ResNet.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use strida::Context;
use strida::prelude::*;
use strida_models::{Files, ResNet};

/// A model whose `config.json` names the classes of ImageNet, as timm's own do not.
const IMAGENET_LABELS: &str = "microsoft/resnet-50";

/// Prints the likeliest classes of an image, each with its probability and number.
#[derive(Parser)]
#[command(name = "classify")]
struct Arguments {
    /// A name on the Hugging Face hub, or a folder
    #[arg(long, default_value = ResNet::DEFAULT)]
    model: String,
    /// Where to run: cpu, gpu, or gpu:N for another adapter [default: cpu, or STRIDA_DEVICE]
    #[arg(long, value_parser = Context::named)]
    device: Option<Context>,
    /// A hub name or a folder whose config.json names the classes in `id2label` [default: the model's own names, or
    /// else ImageNet's for a hub model of 1,000 classes]
    #[arg(long)]
    labels: Option<String>,
    /// How many classes to print
    #[arg(long, default_value_t = 5)]
    top: usize,
    /// A JPEG or PNG file
    image: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { model, device, labels, top, image } = Arguments::parse();
    let files = Files::open(&model)?;
    let model = device.unwrap_or_else(Context::current).enter(|| ResNet::load(&files))?;
    let probabilities = nn::softmax(&model.forward(&model.read(&image)?)?, -1).to_vec::<f32>()?;

    let names = match (labels, model.labels()) {
        (Some(source), _) => Files::open(&source)?.labels()?,
        (None, Some(own)) => own.iter().cloned().enumerate().collect(),
        (None, None) if files.is_on_hub() && probabilities.len() == 1000 => Files::open(IMAGENET_LABELS)?.labels()?,
        (None, None) => Default::default(),
    };
    let mut ranked: Vec<_> = probabilities.into_iter().enumerate().collect();
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    for (class, probability) in ranked.into_iter().take(top) {
        writeln!(io::stdout(), "{probability:.4}  {class:4}  {}", names.get(&class).map_or("", String::as_str))?;
    }
    Ok(())
}
