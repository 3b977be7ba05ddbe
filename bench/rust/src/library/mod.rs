//! How each library runs a case.

mod burn;
mod candle;
mod ndarray;
mod ndarray_drawn;
mod strida;

use crate::case::Case;
use crate::job::Job;
use crate::{cases, drawn};

/// Strida, and then its peers.
pub const NAMES: [&str; 4] = ["Strida", "ndarray", "candle", "burn-flex"];

/// The case at `index` in [`cases::all`], in the order of [`NAMES`].
pub fn jobs(index: usize) -> [Job; 4] {
    let case = &cases::all::<::strida::Tensor>()[index];
    let burn = match case.inputs[0].shape.len() {
        1 => cases::all::<burn_tensor::Tensor<1>>(),
        2 => cases::all::<burn_tensor::Tensor<2>>(),
        _ => cases::all::<burn_tensor::Tensor<3>>(),
    };
    let candle = cases::all::<candle_core::Tensor>();
    [(case.prepare)(), ndarray::job(case), (candle[index].prepare)(), (burn[index].prepare)()]
}

/// A case that was drawn, in the order of [`NAMES`].
pub fn drawn_jobs(case: &Case) -> [Job; 4] {
    let burn = match case.operands[0].0.len() {
        1 => drawn::job::<burn_tensor::Tensor<1>>,
        2 => drawn::job::<burn_tensor::Tensor<2>>,
        _ => drawn::job::<burn_tensor::Tensor<3>>,
    };
    [drawn::job::<::strida::Tensor>, ndarray_drawn::job, drawn::job::<candle_core::Tensor>, burn].map(|job| job(case))
}
