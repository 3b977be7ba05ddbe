//! Strida's side of `bench/models`: runs the request on each line of JSON, and answers with its time and result.

use std::io;
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use strida::prelude::*;
use strida_models::{Bert, Files, Gpt2, ResNet};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// Times each of `repeats` passes over one batch, and gives the embeddings.
    Embed { tokens: Vec<Vec<u32>>, mask: Vec<Vec<bool>>, repeats: usize, compiled: bool },
    /// Times each of `steps` greedy steps after the prompt, and gives the tokens.
    Decode { prompt: Vec<u32>, steps: usize },
    /// Times each of `repeats` passes over `batch` copies of a square image, whose planes are given, and gives the
    /// logits.
    Classify { image: Vec<f32>, batch: usize, repeats: usize },
}

fn main() -> Result<()> {
    let bert = Bert::load(&Files::open(Bert::DEFAULT)?.unmapped())?;
    let compiled_bert = strida::compile(|[tokens, mask]: [Tensor; 2]| bert.forward(&tokens, &mask));
    let gpt2 = Gpt2::load(&Files::open(Gpt2::DEFAULT)?)?;
    let resnet = ResNet::load(&Files::open(ResNet::DEFAULT)?)?;
    for line in io::stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Request::Embed { tokens, mask, repeats, compiled } => {
                let shape = [tokens.len(), tokens.first().map_or(0, Vec::len)];
                let (tokens, mask) =
                    (Tensor::from_vec(tokens.concat(), shape)?, Tensor::from_vec(mask.concat(), shape)?);
                let forward =
                    || if compiled { compiled_bert.call(&[&tokens, &mask]) } else { bert.forward(&tokens, &mask) };
                let (seconds, mut results) = time(repeats, || Ok(forward().to_vec::<f32>()?))?;
                json!({ "seconds": seconds, "values": results.pop() })
            }
            Request::Decode { prompt, steps } => {
                let mut cache = gpt2.cache()?;
                let mut next =
                    |tokens: &[u32]| Ok(gpt2.forward(tokens, &mut cache)?.argmax(0).cast(DType::U32).item()?);
                let mut token: u32 = next(&prompt)?;
                let (seconds, tokens) = time(steps, || next(&[token]).inspect(|&chosen| token = chosen))?;
                json!({ "seconds": seconds, "values": tokens })
            }
            Request::Classify { image, batch, repeats } => {
                let side = (image.len() / 3).isqrt();
                let images = Tensor::from_vec(image.repeat(batch), [batch, 3, side, side])?;
                let (seconds, mut results) = time(repeats, || Ok(resnet.forward(&images).to_vec::<f32>()?))?;
                json!({ "seconds": seconds, "values": results.pop() })
            }
        };
        println!("{answer}");
    }
    Ok(())
}

/// The seconds that each of `count` calls takes, and what each gives.
fn time<T>(count: usize, mut call: impl FnMut() -> Result<T>) -> Result<(Vec<f64>, Vec<T>)> {
    let timed = |_| {
        let start = Instant::now();
        call().map(|result| (start.elapsed().as_secs_f64(), result))
    };
    (0..count).map(timed).collect()
}
