//! The real functions, on [`Lanes`](crate::lanes::Lanes).
//!
//! A function may test whether any lane is unusual and then take a longer way, but that way gives the usual lanes the
//! same bits, so no lane depends on another.

mod activation;
mod arc;
mod coefficients;
mod division;
mod exponential;
mod hyperbolic;
mod logarithm;
mod power;
mod reduction;
mod trigonometric;

pub(crate) use activation::*;
pub(crate) use arc::*;
pub(crate) use division::*;
pub(crate) use exponential::*;
pub(crate) use hyperbolic::*;
pub(crate) use logarithm::*;
pub(crate) use power::*;
pub(crate) use trigonometric::*;
