//! The contexts that tensors live and run in.

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;

use strida_core::{Backend, MemoryUse, Result};
use strida_cpu::{Cpu, CpuOptions, Isa};
use strida_threads::fork;
use strida_threads::sync::Lazy;

use crate::Tensor;

/// What [`Context::make_outermost`] was given.
static CHOSEN: std::sync::OnceLock<Context> = std::sync::OnceLock::new();

thread_local! {
    /// The context of the innermost scope.
    static SCOPE: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// A thread that is ending may have dropped its scope already, and then has none.
fn swap_scope(context: Option<Context>) -> Option<Context> {
    SCOPE.try_with(|scope| scope.replace(context)).ok().flatten()
}

/// A device, with a budget of threads and a pool of memory. Clones share them.
///
/// An operation runs in its first operand's context. A new tensor is made in the [current](Self::current) one, which
/// needs no set-up.
///
/// ```
/// use strida::{Context, CpuOptions, ErrorKind, prelude::*};
///
/// let small = Context::cpu(CpuOptions { threads: 1, memory_limit: Some(1 << 20), ..CpuOptions::default() });
/// let x = small.scope(|| Tensor::ones([256, 256], DType::F32))?;
/// assert_eq!(small.memory_use().live, 256 << 10);
///
/// assert_eq!(x.tile([2, 2]).unwrap_err().kind(), ErrorKind::Memory);
/// assert_eq!(x.exp().eval()?.context(), &small);
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[repr(transparent)]
pub struct Context(strida_core::Context);

/// The CPU with the default [`CpuOptions`], which the whole process shares.
impl Default for Context {
    #[inline]
    fn default() -> Context {
        static BACKEND: Lazy<Cpu> = Lazy::new(|| {
            detect_isa();
            Cpu::shared()
        });
        Context(strida_core::Context::permanent(&*BACKEND))
    }
}

impl Context {
    /// A CPU context with threads and memory of its own. They are released with its last clone and its last tensor.
    pub fn cpu(options: CpuOptions) -> Context {
        detect_isa();
        Context::new(Cpu::new(options))
    }

    /// A context over any device. The crate `strida-core` says what a backend must do.
    pub fn new(backend: impl Backend) -> Context {
        Context(strida_core::Context::new(backend))
    }

    /// The context of this thread's innermost [`scope`](Self::scope), or else the default one.
    ///
    /// If the environment variable `STRIDA_DEVICE` [names](Self::named) a device, that takes the default one's place here.
    #[inline]
    pub fn current() -> Context {
        static OUTERMOST: Lazy<Context> = Lazy::new(Context::outermost);
        SCOPE.try_with(|scope| scope.borrow().clone()).ok().flatten().unwrap_or_else(|| OUTERMOST.clone())
    }

    fn outermost() -> Context {
        CHOSEN.get().cloned().unwrap_or_else(Context::from_environment)
    }

    /// Makes this the current context outside any scope, on every thread, so that a whole suite of tests runs in it.
    /// It panics if another has been current there already.
    #[doc(hidden)]
    pub fn make_outermost(self) {
        assert!(CHOSEN.set(self.clone()).is_ok() && Context::current() == self, "another context came first");
    }

    /// The context for memory that is on the host already: the current one, unless that is on another device.
    #[inline]
    pub(crate) fn host() -> Context {
        Some(Context::current()).filter(|current| current.is_host()).unwrap_or_default()
    }

    /// Runs `code` with this as the current context, and with its workers awake throughout.
    ///
    /// Outside a scope they sleep after half a millisecond without work, and waking them takes tens of microseconds.
    /// Inside one they keep their cores busy.
    pub fn scope<T>(&self, code: impl FnOnce() -> T) -> T {
        let _workers = self.0.keep_warm();
        self.enter(code)
    }

    /// Runs `code` with this as the current context, and does nothing else. It suits a call that makes one tensor.
    pub fn enter<T>(&self, code: impl FnOnce() -> T) -> T {
        struct Restore(Option<Context>);
        impl Drop for Restore {
            fn drop(&mut self) {
                swap_scope(self.0.take());
            }
        }
        let _restore = Restore(swap_scope(Some(self.clone())));
        code()
    }

    /// The name of the device, such as `cpu` or `gpu`.
    pub fn device(&self) -> &str {
        self.0.device()
    }

    /// The most threads that one operation runs on, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The values of `tensor` in this context. If they are here already, nothing is copied.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.to_context(self)
    }

    /// The values of `tensor`, computed, in the default context: on the host, and outside any memory limit.
    pub fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.to_context(&Context::default())?.eval()
    }

    /// Hands back the memory of `tensor` for reuse, as dropping it does, and tells whether any came back. None does
    /// while a clone or a view lives, or if the memory is not this context's.
    pub fn reclaim(&self, tensor: Tensor) -> bool {
        let last = tensor.view(strida_core::Layout::SCALAR);
        drop(tensor);
        last.context() == self && !last.is_pending() && last.can_mut()
    }

    /// The bytes that are live, pooled, and were live at the peak.
    ///
    /// Memory that a tensor borrows or takes over, such as a `Vec`, is not counted. Nor, in the default context, are
    /// allocations under 32 KiB.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.memory_use()
    }

    /// Returns pooled memory to its source, and restarts the peak from what is live.
    pub fn release_memory(&self) {
        self.0.release_memory();
    }

    #[inline(always)]
    #[expect(unsafe_code, reason = "a reference cannot be wrapped otherwise")]
    pub(crate) fn wrapping(context: &strida_core::Context) -> &Context {
        // SAFETY: the wrapper is transparent.
        unsafe { &*std::ptr::from_ref(context).cast() }
    }
}

#[doc(hidden)]
impl Deref for Context {
    type Target = strida_core::Context;

    #[inline(always)]
    fn deref(&self) -> &strida_core::Context {
        &self.0
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The instruction set that CPU kernels use: `avx512`, `avx2`, `neon` or `portable`.
///
/// It is the widest that the processor has, unless the environment variable `STRIDA_ISA` names a narrower one.
pub fn instruction_set() -> &'static str {
    detect_isa().name()
}

/// The first detection takes a lock, so it is done before any kernel asks, where a fork can wait for it.
fn detect_isa() -> Isa {
    let _hold = fork::hold();
    Isa::current()
}
