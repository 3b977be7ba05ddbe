//! Dropout.

use strida_core::{Result, error};

use super::blame;
use crate::random::{self, Key};
use crate::{Tensor, TensorResult};

/// Replaces each element with zero with the chance `p`, and multiplies the others by `1 / (1 - p)`.
///
/// The elements that stay are those where [`random::bernoulli`] of `key` and `1 - p` is true.
///
/// ```
/// use strida::{prelude::*, random::Key};
///
/// let thinned = nn::dropout(&Tensor::ones([1000], DType::F32)?, 0.75, &Key::new(0)?)?;
/// assert!(thinned.to_vec::<f32>()?.iter().all(|&x| x == 0.0 || x == 4.0));
/// # Ok::<(), strida::Error>(())
/// ```
pub fn dropout(x: &Tensor, p: f64, key: &Key) -> Result<Tensor> {
    let dtype = x.dtype.inexact();
    let run = || {
        if !(0.0..=1.0).contains(&p) {
            return Err(error!(Value, "dropout", "expected a chance from 0 to 1, not {p}"));
        }
        if p == 0.0 {
            return x.cast(dtype);
        }
        let stays = random::bernoulli(&key.beside(x)?, 1.0 - p, x.shape())?;
        x.cast(dtype.compute())
            .multiply((1.0 - p).recip())
            .and_then(|scaled| stays.select(scaled, 0))?
            .into_dtype(dtype)
    };
    run().map_err(blame("dropout", [x]))
}
