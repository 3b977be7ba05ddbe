//! Continues a text with GPT-2, and prints each piece as it comes.

use std::io::{self, Write};
use std::num::NonZero;

use anyhow::Result;
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strida::Context;
use strida::quantized::Format;
use strida_models::{Files, Gpt2};

/// Continues a text with GPT-2, taking the likeliest token at each step.
#[derive(Parser)]
#[command(name = "generate")]
struct Arguments {
    /// A name on the Hugging Face hub, or a folder
    #[arg(long, default_value = Gpt2::DEFAULT)]
    model: String,
    /// Where to run: cpu, gpu, or gpu:N for another adapter [default: cpu, or STRIDA_DEVICE]
    #[arg(long, value_parser = Context::named)]
    device: Option<Context>,
    /// The most tokens to add
    #[arg(long, default_value_t = 32)]
    tokens: usize,
    /// Quantises the weights to this format
    #[arg(long, value_name = "FORMAT")]
    #[arg(value_parser = PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| name.parse::<Format>()))]
    quantize: Option<Format>,
    /// How many quantised weights share a scale
    #[arg(long, default_value = "32", requires = "quantize")]
    block: NonZero<usize>,
    /// The text to continue
    prompt: String,
}

fn main() -> Result<()> {
    let Arguments { model, device, tokens, quantize, block, prompt } = Arguments::parse();
    let mut model = device.unwrap_or_else(Context::current).enter(|| Gpt2::load(&Files::open(&model)?))?;
    if let Some(format) = quantize {
        model.quantize(format, block.get())?;
    }

    let (mut out, mut has_begun) = (io::stdout(), false);
    let outcome = model.generate(&prompt, tokens, |text| {
        has_begun = true;
        write!(out, "{text}")?;
        Ok(out.flush()?)
    });
    if has_begun {
        writeln!(out)?;
    }
    outcome
}
