//! Prints a table of what each format does to GPT-2: its perplexity on a fixed text, and its time for each token.

use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use strida::quantized::Format;
use strida_models::{Files, Gpt2};

const TEXT: &str = include_str!("quantized.txt");
/// The tokens of the text that are read at once, and those after them that are timed one by one.
const PROMPT: usize = 16;
const STEPS: usize = 32;

#[derive(Parser)]
struct Arguments {
    /// A name on the Hugging Face hub, or a folder
    #[arg(long, default_value = Gpt2::DEFAULT)]
    model: String,
    /// How many weights share a scale
    #[arg(long, default_value_t = 32)]
    block: usize,
    /// The formats to compare with the checkpoint's own weights
    #[arg(default_values_t = Format::ALL)]
    formats: Vec<Format>,
}

fn main() -> Result<()> {
    let Arguments { model, block, formats } = Arguments::parse();
    let files = Files::open(&model)?;
    println!("| Weights | Perplexity | Milliseconds a token |\n|---|---|---|");
    for format in [None].into_iter().chain(formats.into_iter().map(Some)) {
        let mut model = Gpt2::load(&files)?;
        if let Some(format) = format {
            model.quantize(format, block)?;
        }
        let tokens = model.tokenize(TEXT)?;
        let (perplexity, seconds) = (model.perplexity(&tokens)?, median_step(&model, &tokens)?);
        println!("| {} | {perplexity:.2} | {:.2} |", format.map_or("As stored", Format::name), 1e3 * seconds);
    }
    Ok(())
}

fn median_step(model: &Gpt2, tokens: &[u32]) -> Result<f64> {
    let (mut cache, mut seconds) = (model.cache()?, Vec::new());
    model.forward(&tokens[..PROMPT], &mut cache)?;
    for &token in &tokens[PROMPT..][..STEPS] {
        let start = Instant::now();
        model.forward(&[token], &mut cache)?.argmax(0)?.eval()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[STEPS / 2])
}
