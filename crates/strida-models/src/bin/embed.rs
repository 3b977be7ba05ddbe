//! Ranks sentences against a query with a BERT sentence encoder.

use std::io::{self, Write};

use anyhow::Result;
use clap::Parser;
use strida::Context;
use strida_models::{Bert, Files};

/// Ranks sentences by how close their meaning is to a query's.
#[derive(Parser)]
#[command(name = "embed")]
struct Arguments {
    /// A name on the Hugging Face hub, or a folder
    #[arg(long, default_value = Bert::DEFAULT)]
    model: String,
    /// Where to run: cpu, gpu, or gpu:N for another adapter [default: cpu, or STRIDA_DEVICE]
    #[arg(long, value_parser = Context::named)]
    device: Option<Context>,
    /// What to look for
    query: String,
    /// The sentences to rank
    #[arg(required = true)]
    sentences: Vec<String>,
}

fn main() -> Result<()> {
    let Arguments { model, device, query, sentences } = Arguments::parse();
    let model = device.unwrap_or_else(Context::current).enter(|| Bert::load(&Files::open(&model)?))?;

    let sentences: Vec<&str> = sentences.iter().map(String::as_str).collect();
    for (similarity, sentence) in model.rank(&query, &sentences)? {
        writeln!(io::stdout(), "{similarity:7.4}  {sentence}")?;
    }
    Ok(())
}
