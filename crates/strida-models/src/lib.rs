//! Real models in plain Strida: [`Gpt2`] continues a text, [`Bert`] embeds sentences, and [`ResNet`] classifies images.
//!
//! Each model is one file, meant to be read from top to bottom. [`Files`] finds their weights and tokenizers.

mod bert;
mod files;
mod gpt2;
mod layers;
mod picture;
mod resnet;

pub use bert::Bert;
pub use files::Files;
pub use gpt2::{Cache, Gpt2};
pub use resnet::ResNet;
