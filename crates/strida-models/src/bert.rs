//! BERT as sentence-transformers runs it: an encoder whose outputs are averaged into one unit vector per sentence.

use anyhow::{Error, Result, ensure};
use serde::Deserialize;
use strida::prelude::*;
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};

use crate::Files;
use crate::layers::{Activation, FeedForward, Linear, Norm, Weights};

/// Sentences that are encoded together. More make larger products; fewer need less memory and less padding.
const BATCH: usize = 32;

#[derive(Deserialize)]
struct Config {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    layer_norm_eps: f64,
    hidden_act: Activation,
    position_embedding_type: Option<String>,
}

#[derive(Deserialize)]
struct SentenceConfig {
    max_seq_length: Option<usize>,
}

#[derive(Deserialize)]
struct PoolingConfig {
    pooling_mode_mean_tokens: bool,
}

/// A BERT sentence encoder, with its tokenizer.
pub struct Bert {
    tokenizer: Tokenizer,
    /// The most tokens that are read of a sentence, with the marks at its start and end.
    limit: usize,
    /// `[vocabulary, width]`
    words: Tensor,
    /// `[context, width]`
    positions: Tensor,
    /// What marks a token as part of the first sentence of a pair, which here is the only one.
    segment: Tensor,
    norm: Norm,
    blocks: Vec<Block>,
}

impl Bert {
    /// The model that `embed` uses unless told otherwise.
    pub const DEFAULT: &str = "sentence-transformers/all-MiniLM-L6-v2";

    /// Loads a model of the type `bert` into the current context, where it then runs.
    pub fn load(files: &Files) -> Result<Bert> {
        let config: Config = files.config("bert")?;
        let is_absolute = config.position_embedding_type.as_ref().is_none_or(|kind| kind == "absolute");
        ensure!(is_absolute, "config.json: position_embedding_type must be \"absolute\"");
        ensure!(config.num_attention_heads > 0, "config.json: num_attention_heads is zero");
        if let Some(pooling) = files.settings::<PoolingConfig>("1_Pooling/config.json")? {
            ensure!(pooling.pooling_mode_mean_tokens, "1_Pooling/config.json: only mean pooling is supported");
        }
        let sentence = files.settings::<SentenceConfig>("sentence_bert_config.json")?;
        let limit = sentence.and_then(|sentence| sentence.max_seq_length).unwrap_or(usize::MAX);

        let weights = files.weights("bert.")?;
        let blocks = (0..config.num_hidden_layers).map(|index| Block::load(&weights, index, &config));
        Ok(Bert {
            tokenizer: files.tokenizer()?,
            limit: limit.min(config.max_position_embeddings),
            words: weights.get("embeddings.word_embeddings.weight")?,
            positions: weights.get("embeddings.position_embeddings.weight")?,
            segment: weights.get("embeddings.token_type_embeddings.weight")?.slice(s![0])?,
            norm: weights.norm("embeddings.LayerNorm", config.layer_norm_eps)?,
            blocks: blocks.collect::<Result<_>>()?,
        })
    }

    /// Each of `sentences` with its cosine similarity to `query`, the most similar first.
    pub fn rank<'a>(&self, query: &str, sentences: &[&'a str]) -> Result<Vec<(f32, &'a str)>> {
        let vectors = self.embed(&[&[query], sentences].concat())?;
        let scores = vectors.slice(s![1..]).matmul(&vectors.slice(s![0])?).to_vec::<f32>()?;
        let mut ranking: Vec<_> = scores.into_iter().zip(sentences.iter().copied()).collect();
        ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranking)
    }

    /// A unit vector of `f32` for each sentence, as `[sentences, width]`.
    pub fn embed(&self, sentences: &[&str]) -> Result<Tensor> {
        ensure!(!sentences.is_empty(), "there are no sentences to embed");
        let batches = sentences.chunks(BATCH).map(|batch| {
            let (tokens, mask) = self.tokenize(batch)?;
            Ok(self.forward(&tokens, &mask)?)
        });
        Ok(strida::concat(&batches.collect::<Result<Vec<_>>>()?, 0)?)
    }

    /// Like [`embed`](Self::embed), from `[sentences, length]` tokens and a mask of bools that is false on padding.
    pub fn forward(&self, tokens: &Tensor, mask: &Tensor) -> strida::Result<Tensor> {
        let [_, length] = tokens.dims()?;
        let x = (self.words.take(tokens, 0) + &self.segment + self.positions.slice(s![..length])?)?;
        let mut x = self.norm.forward(&x)?;
        let visible = mask.slice(s![.., NewAxis, NewAxis, ..])?;
        for block in &self.blocks {
            x = block.forward(&x, &visible)?;
        }
        // The sum points the same way as the mean, and only the direction is kept.
        let sum = mask.unsqueeze(-1).select(x.cast(DType::F32), 0.0).sum(1)?;
        &sum / sum.square().sum(keepdims(-1)).sqrt().maximum(1e-12)
    }

    /// The tokens and the mask of `sentences`, padded to the longest.
    fn tokenize(&self, sentences: &[&str]) -> Result<(Tensor, Tensor)> {
        let options = EncodeOptions::default().without_padding().with_truncation(TruncationParams::new(self.limit));
        let rows = self.tokenizer.encode(sentences, &options).wait().map_err(Error::from_boxed)?;
        let shape = [rows.len(), rows.iter().map(|row| row.len()).max().unwrap_or(0)];
        let (mut tokens, mut mask) = (vec![0; shape[0] * shape[1]], vec![false; shape[0] * shape[1]]);
        for (index, row) in rows.iter().enumerate() {
            tokens[index * shape[1]..][..row.len()].copy_from_slice(row.ids());
            mask[index * shape[1]..][..row.len()].fill(true);
        }
        self.words.context().enter(|| Ok((Tensor::from_vec(tokens, shape)?, Tensor::from_vec(mask, shape)?)))
    }
}

struct Block {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    attention_norm: Norm,
    feed_forward: FeedForward,
    feed_forward_norm: Norm,
}

impl Block {
    fn load(weights: &Weights, index: usize, config: &Config) -> Result<Block> {
        let linear = |name| weights.linear(&format!("encoder.layer.{index}.{name}")).map(Linear::transposed);
        let norm = |name| weights.norm(&format!("encoder.layer.{index}.{name}"), config.layer_norm_eps);
        Ok(Block {
            heads: config.num_attention_heads,
            query: linear("attention.self.query")?,
            key: linear("attention.self.key")?,
            value: linear("attention.self.value")?,
            output: linear("attention.output.dense")?,
            attention_norm: norm("attention.output.LayerNorm")?,
            feed_forward: FeedForward {
                up: linear("intermediate.dense")?,
                activation: config.hidden_act,
                down: linear("output.dense")?,
            },
            feed_forward_norm: norm("output.LayerNorm")?,
        })
    }

    /// `x` is `[sentences, length, width]`, and `visible` says which keys are not padding.
    fn forward(&self, x: &Tensor, visible: &Tensor) -> strida::Result<Tensor> {
        let [sentences, length, width] = x.dims()?;
        let by_head = [sentences, length, self.heads, width / self.heads];
        let project = |layer: &Linear| layer.forward(x).reshape(by_head).swap_axes(1, 2);
        let (q, k, v) = (project(&self.query)?, project(&self.key)?, project(&self.value)?);
        let mixed = nn::attention(&q, &k, &v, nn::Attention { mask: Some(visible), ..Default::default() });

        let attended = self.output.forward(&mixed.swap_axes(1, 2).reshape(x.shape())?);
        let x = self.attention_norm.forward(&(attended + x)?)?;
        self.feed_forward_norm.forward(&(self.feed_forward.forward(&x) + &x)?)
    }
}
