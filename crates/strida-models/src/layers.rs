//! The layers that both models are made of. Each holds views of the weights in the file, until it is quantised.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::Deserialize;
use strida::prelude::*;
use strida::quantized::{Format, QuantizedTensor, Scheme};

/// A checkpoint's tensors, by name.
pub(crate) struct Weights(BTreeMap<String, Tensor>);

impl Weights {
    /// Takes `prefix` off the names that have it.
    pub(crate) fn new(tensors: BTreeMap<String, Tensor>, prefix: &str) -> Weights {
        let shorten = |(name, tensor): (String, _)| (name.trim_start_matches(prefix).to_owned(), tensor);
        Weights(tensors.into_iter().map(shorten).collect())
    }

    pub(crate) fn get(&self, name: &str) -> anyhow::Result<Tensor> {
        self.0.get(name).cloned().with_context(|| format!("model.safetensors has no tensor `{name}`"))
    }

    /// The layer `name`, whose weight is stored as `[inputs, outputs]`.
    pub(crate) fn linear(&self, name: &str) -> anyhow::Result<Linear> {
        let (weight, bias) = self.weight_and_bias(name)?;
        Ok(Linear { weight: Matrix::Plain(weight), bias })
    }

    pub(crate) fn norm(&self, name: &str, epsilon: f64) -> anyhow::Result<Norm> {
        let (weight, bias) = self.weight_and_bias(name)?;
        Ok(Norm { weight, bias, epsilon })
    }

    fn weight_and_bias(&self, name: &str) -> anyhow::Result<(Tensor, Tensor)> {
        Ok((self.get(&format!("{name}.weight"))?, self.get(&format!("{name}.bias"))?))
    }
}

/// Weights, as `[inputs, outputs]`.
#[expect(clippy::large_enum_variant, reason = "a model has few, and they all have the same variant")]
pub(crate) enum Matrix {
    Plain(Tensor),
    Quantized(QuantizedTensor),
}

impl Matrix {
    /// The weights as floats.
    pub(crate) fn values(&self) -> strida::Result<Tensor> {
        match self {
            Matrix::Plain(weights) => Ok(weights.clone()),
            Matrix::Quantized(weights) => weights.dequantize(),
        }
    }

    /// `weights` in blocks of `[inputs, outputs]`, with the codes of each output together.
    pub(crate) fn quantized(weights: &Tensor, format: Format, [inputs, outputs]: [usize; 2]) -> strida::Result<Matrix> {
        Ok(Matrix::Quantized(weights.transpose().quantize(&Scheme::per_block(format, [outputs, inputs]))?.transpose()))
    }

    /// A view, which `matmul` reads where it lies.
    fn transpose(&self) -> Matrix {
        match self {
            Matrix::Plain(weights) => Matrix::Plain(weights.transpose()),
            Matrix::Quantized(weights) => Matrix::Quantized(weights.transpose()),
        }
    }

    /// The weights of the `outputs` that are named, as one row each.
    pub(crate) fn look_up(&self, outputs: &Tensor) -> strida::Result<Tensor> {
        match self.transpose() {
            Matrix::Plain(weights) => weights.take(outputs, 0),
            Matrix::Quantized(weights) => weights.take(outputs, 0),
        }
    }

    pub(crate) fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        match self {
            Matrix::Plain(weights) => x.matmul(weights),
            Matrix::Quantized(weights) => x.matmul_quantized(weights).cast(x.dtype()),
        }
    }
}

pub(crate) struct Linear {
    pub(crate) weight: Matrix,
    bias: Tensor,
}

impl Linear {
    /// For a weight stored as `[outputs, inputs]`.
    pub(crate) fn transposed(self) -> Linear {
        Linear { weight: self.weight.transpose(), ..self }
    }

    pub(crate) fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        self.weight.forward(x) + &self.bias
    }
}

pub(crate) struct Norm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl Norm {
    pub(crate) fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        let Norm { weight, bias, epsilon } = self;
        nn::layer_norm(x, nn::LayerNorm { axis: -1, weight: Some(weight), bias: Some(bias), epsilon: *epsilon })
    }
}

/// An activation, by its name in `config.json`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activation {
    Gelu,
    #[serde(alias = "gelu_pytorch_tanh")]
    GeluNew,
    Relu,
}

/// The two-layer network that follows attention in a transformer.
pub(crate) struct FeedForward {
    pub(crate) up: Linear,
    pub(crate) activation: Activation,
    pub(crate) down: Linear,
}

impl FeedForward {
    pub(crate) fn forward(&self, x: &Tensor) -> strida::Result<Tensor> {
        // The bias and the activation run as one pass, when the second product needs their result.
        let activated = match self.activation {
            Activation::Gelu => self.up.forward(x).gelu(),
            Activation::GeluNew => self.up.forward(x).gelu_tanh(),
            Activation::Relu => self.up.forward(x).relu(),
        };
        self.down.forward(&activated?)
    }
}
