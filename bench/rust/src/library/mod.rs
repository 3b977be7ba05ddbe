//! How each library runs a case.

mod burn;
mod candle;
mod ndarray;
mod strida;

use crate::cases;
use crate::job::Job;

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
