//! What is particular to a GPU. These need an adapter, so they are ignored unless asked for, as `scripts/test gpu` does.

mod agreement;
mod faults;
mod memory;
mod queue;

use strida::prelude::*;
use strida::{Context, GpuOptions};

/// The options of a context on the adapter that `STRIDA_DEVICE` names, or else on the best.
pub(crate) fn options() -> GpuOptions {
    let current = Context::current();
    let adapter = strida::adapters().iter().position(|adapter| adapter.device == current.device());
    GpuOptions { adapter: adapter.unwrap_or(0), ..GpuOptions::default() }
}

fn context() -> Context {
    Context::gpu(&options()).unwrap()
}

/// Smooth values of no pattern, from about −1 to 1, on the CPU.
fn wavy(shape: &[usize], dtype: DType) -> Tensor {
    let ramp = Context::default().enter(|| Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::F64));
    let real = ramp.multiply(0.37).square().sin().reshape(shape).unwrap();
    match dtype.kind() {
        strida::Kind::Complex => real.complex(real.multiply(3).cos()),
        strida::Kind::Float => Ok(real),
        _ => real.multiply(100).cast(DType::I64),
    }
    .cast(dtype)
    .eval()
    .unwrap()
}
