//! What the targets share: choices drawn from the fuzzer's bytes, and a model of arrays that knows nothing of strides.

mod input;
mod model;

use std::sync::LazyLock;

use strida::{Context, CpuOptions};

pub use input::Input;
pub use model::{Model, SMALL, assert_agrees, count, indices};

/// More than any small input may need.
const MEMORY_LIMIT: usize = 64 << 20;

/// Runs `code` on one thread and with little memory, and checks that it leaves none in use.
pub fn confined(code: impl FnOnce()) {
    static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
        Context::cpu(CpuOptions { threads: 1, memory_limit: Some(MEMORY_LIMIT), ..CpuOptions::default() })
    });
    CONTEXT.enter(code);
    assert_eq!(CONTEXT.memory_use().live, 0);
}
