//! GPT-2: a decoder that predicts each token from those before it, and keeps their keys and values in a cache.

use anyhow::{Error, Result, ensure};
use serde::Deserialize;
use strida::prelude::*;
use strida::quantized::Format;
use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};

use crate::Files;
use crate::layers::{Activation, FeedForward, Linear, Matrix, Norm, Weights};

#[derive(Deserialize)]
struct Config {
    n_layer: usize,
    n_head: usize,
    layer_norm_epsilon: f64,
    activation_function: Activation,
    eos_token_id: u32,
    #[serde(default)]
    scale_attn_by_inverse_layer_idx: bool,
}

/// A GPT-2 language model, with its tokenizer.
pub struct Gpt2 {
    config: Config,
    tokenizer: Tokenizer,
    /// `[width, vocabulary]`
    words: Matrix,
    /// `[context, width]`
    positions: Tensor,
    blocks: Vec<Block>,
    norm: Norm,
    /// Most checkpoints have no head of their own, and score words by their embeddings.
    head: Option<Matrix>,
}

/// What a model remembers of the tokens that it has read.
#[derive(Clone)]
pub struct Cache {
    /// Each block's keys and values, as `[2, heads, context, depth]`.
    blocks: Vec<Tensor>,
    len: usize,
}

impl Gpt2 {
    /// The model that `generate` uses unless told otherwise.
    pub const DEFAULT: &str = "distilbert/distilgpt2";

    /// Loads a model of the type `gpt2` into the current context, where it then runs.
    pub fn load(files: &Files) -> Result<Gpt2> {
        let config: Config = files.config("gpt2")?;
        ensure!(config.n_head > 0, "config.json: n_head is zero");
        ensure!(!config.scale_attn_by_inverse_layer_idx, "config.json: scale_attn_by_inverse_layer_idx is unsupported");
        let weights = files.weights("transformer.")?;
        let table = |name| weights.get(name).map(|rows| Matrix::Plain(rows.transpose()));
        Ok(Gpt2 {
            tokenizer: files.tokenizer()?,
            words: table("wte.weight")?,
            head: table("lm_head.weight").ok(),
            positions: weights.get("wpe.weight")?,
            blocks: (0..config.n_layer).map(|index| Block::load(&weights, index, &config)).collect::<Result<_>>()?,
            norm: weights.norm("ln_f", config.layer_norm_epsilon)?,
            config,
        })
    }

    /// Quantises the word embeddings and the weights of every product, with one scale for each `block` of them.
    ///
    /// The scores for each token then also change by a constant, which does not change a prediction.
    pub fn quantize(&mut self, format: Format, block: usize) -> Result<()> {
        for Block { qkv, output, feed_forward: FeedForward { up, down, .. }, .. } in &mut self.blocks {
            for layer in [qkv, output, up, down] {
                layer.weight = Matrix::quantized(&layer.weight.values()?, format, [block, 1])?;
            }
        }
        // A few features are a hundred times the others, and have nearly the same weight for every word. Their errors
        // would drown the scores, so what the words share is taken out, and each feature gets scales of its own.
        let centre = |table: &mut Matrix| {
            let weights = table.values()?;
            let mean = weights.mean(keepdims(1))?;
            *table = Matrix::quantized(&(weights - &mean)?, format, [1, block])?;
            mean.squeeze([1]).cast(self.positions.dtype())
        };
        self.head.as_mut().map(centre).transpose()?;
        self.positions = (&self.positions + centre(&mut self.words)).eval()?;
        Ok(())
    }

    /// The tokens of `text`.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let options = EncodeOptions::default().without_padding().without_truncation();
        Ok(self.tokenizer.encode(text, &options).wait().map_err(Error::from_boxed)?[0].ids().to_vec())
    }

    /// An empty cache, with room for the whole context.
    pub fn cache(&self) -> Result<Cache> {
        let ([context, width], heads) = (self.positions.dims()?, self.config.n_head);
        let zeros = || Tensor::zeros([2, heads, context, width / heads], self.positions.dtype());
        let zeros = |_| self.positions.context().enter(zeros);
        Ok(Cache { blocks: self.blocks.iter().map(zeros).collect::<strida::Result<_>>()?, len: 0 })
    }

    /// Reads `tokens`, which follow those in `cache`, and scores each word of the vocabulary as the next.
    pub fn forward(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        Ok(self.scores(&self.read(tokens, cache)?.slice(s![-1])?)?)
    }

    /// How many equally likely words each of `tokens` after the first is as hard to guess as, by geometric mean.
    pub fn perplexity(&self, tokens: &[u32]) -> Result<f64> {
        ensure!(tokens.len() > 1, "a perplexity needs at least two tokens");
        let scores = self.scores(&self.read(&tokens[..tokens.len() - 1], &mut self.cache()?)?)?;
        let next = self.ids(&tokens[1..])?;
        Ok(nn::cross_entropy(&scores, &next, nn::CrossEntropy::default()).cast(DType::F64).exp().item()?)
    }

    /// What the blocks make of each of `tokens`, as `[length, width]`.
    fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        let [context, _] = self.positions.dims()?;
        let (start, end) = (cache.len, cache.len + tokens.len());
        ensure!(start < end, "the prompt is empty: there is nothing to continue");
        ensure!(end <= context, "the text has {end} tokens, and the model's context holds only {context}");

        let words = self.words.look_up(&self.ids(tokens)?);
        let mut x = (words.cast(self.positions.dtype())? + self.positions.slice(s![start..end]))?;
        for (block, memory) in self.blocks.iter().zip(&mut cache.blocks) {
            x = block.forward(&x, memory, start)?;
        }
        cache.len = end;
        Ok(x)
    }

    /// `tokens` on the model's device.
    fn ids(&self, tokens: &[u32]) -> strida::Result<Tensor> {
        self.positions.context().enter(|| Tensor::from_slice(tokens, [tokens.len()]))
    }

    fn scores(&self, x: &Tensor) -> strida::Result<Tensor> {
        self.head.as_ref().unwrap_or(&self.words).forward(&self.norm.forward(x)?)
    }

    /// Continues `prompt` with the likeliest token at each step, for `limit` tokens or until the end of the text.
    ///
    /// `emit` is given the prompt once it has been accepted, and then each new piece of text.
    pub fn generate(&self, prompt: &str, limit: usize, mut emit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut cache = self.cache()?;
        let mut scores = self.forward(&self.tokenize(prompt)?, &mut cache)?;
        emit(prompt)?;

        let mut text = self.tokenizer.decode_stream(Vec::new(), DecodeOptions::keep_specials());
        for remaining in (0..limit).rev() {
            let token = scores.argmax(0).cast(DType::U32).item()?;
            if token == self.config.eos_token_id {
                break;
            }
            // A token may end inside a character, and then there is no text until the rest has come.
            if let Some(piece) = text.step(&[token]).map_err(Error::from_boxed)? {
                emit(&piece)?;
            }
            if remaining > 0 {
                scores = self.forward(&[token], &mut cache)?;
            }
        }
        Ok(())
    }
}

struct Block {
    attention_norm: Norm,
    /// Gives the queries, keys and values side by side.
    qkv: Linear,
    output: Linear,
    feed_forward_norm: Norm,
    feed_forward: FeedForward,
}

impl Block {
    fn load(weights: &Weights, index: usize, config: &Config) -> Result<Block> {
        let linear = |name| weights.linear(&format!("h.{index}.{name}"));
        let norm = |name| weights.norm(&format!("h.{index}.{name}"), config.layer_norm_epsilon);
        Ok(Block {
            attention_norm: norm("ln_1")?,
            qkv: linear("attn.c_attn")?,
            output: linear("attn.c_proj")?,
            feed_forward_norm: norm("ln_2")?,
            feed_forward: FeedForward {
                up: linear("mlp.c_fc")?,
                activation: config.activation_function,
                down: linear("mlp.c_proj")?,
            },
        })
    }

    /// `x` is `[length, width]`, for the tokens from `start` on.
    fn forward(&self, x: &Tensor, memory: &mut Tensor, start: usize) -> strida::Result<Tensor> {
        let ([length, width], [_, heads, _, depth]) = (x.dims()?, memory.dims()?);
        let end = start + length;
        let qkv = self.qkv.forward(&self.attention_norm.forward(x)?);
        let qkv = qkv.reshape([length, 3, heads, depth]).permute([1, 2, 0, 3])?;

        // No view of the cache outlives this call, so it has one owner here, and the write happens in place.
        memory.slice_assign(s![.., .., start..end], qkv.slice(s![1..]))?;
        let (q, k, v) = (qkv.slice(s![0])?, memory.slice(s![0, .., ..end])?, memory.slice(s![1, .., ..end])?);
        let mixed = nn::attention(&q, &k, &v, nn::Attention { causal: true, ..Default::default() });

        let x = (x + self.output.forward(&mixed.swap_axes(0, 1).reshape([length, width])?))?;
        &x + self.feed_forward.forward(&self.feed_forward_norm.forward(&x)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_written_in_place() -> Result<()> {
        let model = Gpt2::load(&Files::open(Gpt2::DEFAULT)?)?;
        let addresses = |cache: &Cache| -> Result<Vec<_>> {
            cache.blocks.iter().map(|block| Ok(block.as_bytes()?.as_ptr())).collect()
        };
        let mut cache = model.cache()?;
        let before = addresses(&cache)?;
        // The long steps are large enough to be deferred, and the short ones are not.
        for length in [100, 1, 1, 50] {
            model.forward(&vec![42; length], &mut cache)?;
            assert_eq!(addresses(&cache)?, before);
        }
        Ok(())
    }
}
