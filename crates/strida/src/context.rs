//! The contexts that tensors run in.

use std::sync::LazyLock;

use strida_core::Context;
use strida_cpu::{Cpu, CpuOptions, Isa};

/// The context that new tensors are made in: the CPU, with the default [`CpuOptions`].
#[inline]
pub fn default_context() -> &'static Context {
    static BACKEND: LazyLock<Cpu> = LazyLock::new(|| Cpu::new(CpuOptions::default()));
    static CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::permanent(&*BACKEND));
    &CONTEXT
}

/// A CPU context with threads and a memory pool of its own. An operation runs in its first operand's context.
///
/// ```
/// use strida::{CpuOptions, prelude::*};
///
/// let serial = strida::cpu(CpuOptions { threads: 1, ..CpuOptions::default() });
/// let x = Tensor::ones([1000, 1000], DType::F32)?.to_context(&serial)?;
/// assert_eq!(x.exp()?.context(), &serial);
/// assert_eq!(serial.memory_use().live >> 20, 4);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn cpu(options: CpuOptions) -> Context {
    Context::new(Cpu::new(options))
}

/// The instruction set that CPU kernels use: `avx512`, `avx2`, `neon` or `portable`.
///
/// It is the widest that the processor has, unless the environment variable `STRIDA_ISA` names a narrower one.
pub fn instruction_set() -> &'static str {
    Isa::current().name()
}
