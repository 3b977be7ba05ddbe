//! Strida's CPU backend. It turns operations into tasks over the kernels of `strida-kernels` and `strida-gemm`.

mod arange;
mod assemble;
mod attention;
mod axes;
mod blocks;
mod closure;
mod copy;
#[cfg(feature = "fft")]
mod fft;
mod fused;
mod index;
#[cfg(feature = "linalg")]
mod linalg;
mod map;
mod memory;
mod order;
mod plans;
mod prepared;
mod product;
mod quantized;
mod random;
mod reduce;
mod rows;
mod scan;
mod small;
mod task;
mod tiling;
mod window;

use std::any::Any;
use std::sync::Arc;

use strida_core::op::Op;
use strida_core::{Backend, Contents, Context, MemoryUse, Operand, Output, Plan, Result, Spec, Storage};
pub use strida_simd::Isa;
use strida_threads::{Pool, SharedPtr};

pub use crate::memory::Allocator;
use crate::memory::BlockPool;
use crate::small::Located;
use crate::task::{BYTE_COST, Split};

/// The fewest elements that are deferred. Below it, intermediates stay in cache and recording them costs more than it saves.
/// A model checker defers everything, so that its many runs can be small.
const FUSION_THRESHOLD: usize = if cfg!(shuttle) { 1 } else { 16 << 10 };

/// The resources of a [`Cpu`].
#[derive(Clone)]
pub struct CpuOptions {
    /// The most threads that one operation runs on.
    ///
    /// The default is `STRIDA_NUM_THREADS`, else `OMP_NUM_THREADS`, else the cores that the process may use.
    pub threads: usize,
    /// The most bytes of freed memory that are kept for reuse. The default is 512 MiB.
    pub pool_limit: usize,
    /// The most bytes that are live and pooled together. The default is no limit.
    pub memory_limit: Option<usize>,
    /// Where the memory comes from, in blocks aligned to 64 bytes. The default is the heap, and mappings from 1 MiB.
    pub allocator: Option<Allocator>,
}

impl Default for CpuOptions {
    fn default() -> CpuOptions {
        CpuOptions {
            threads: strida_threads::default_threads(),
            pool_limit: 512 << 20,
            memory_limit: None,
            allocator: None,
        }
    }
}

/// The processor, with a thread pool and a memory pool of its own.
pub struct Cpu {
    threads: Arc<Pool>,
    blocks: Arc<BlockPool>,
}

impl Cpu {
    /// A backend that starts no thread and takes no memory until it needs to.
    pub fn new(options: CpuOptions) -> Cpu {
        Cpu { threads: Arc::new(Pool::new(options.threads)), blocks: BlockPool::new(options, true) }
    }

    /// The backend that a whole process shares. It has the default options, and does not count allocations under
    /// 32 KiB, so that threads making small tensors do not contend on a counter.
    pub fn shared() -> Cpu {
        let options = CpuOptions::default();
        Cpu { threads: Arc::new(Pool::new(options.threads)), blocks: BlockPool::new(options, false) }
    }
}

// SAFETY: the block pool gives storage of the size asked for, and every task writes all of its outputs.
unsafe impl Backend for Cpu {
    fn device(&self) -> &str {
        "cpu"
    }

    fn threads(&self) -> usize {
        self.threads.threads()
    }

    fn keep_warm(&self) -> Box<dyn Any> {
        Box::new(self.threads.keep_warm())
    }

    fn fusion_threshold(&self) -> usize {
        FUSION_THRESHOLD
    }

    unsafe fn allocate(&self, context: &Context, bytes: usize) -> Result<Storage> {
        // SAFETY: the caller initialises the storage.
        unsafe { self.blocks.allocate(context, bytes) }.map(|(storage, _)| storage)
    }

    fn freed(&self, bytes: usize) {
        self.blocks.refund(bytes);
    }

    fn upload(&self, context: &Context, contents: Contents<'_>) -> Result<Storage> {
        let size = match contents {
            Contents::Zeros(size) => size,
            Contents::Copy(bytes) => bytes.len(),
        };
        // SAFETY: every byte of the new storage is written, unless it is known to be zero already.
        unsafe {
            let (storage, is_zeroed) = self.blocks.allocate(context, size)?;
            if !(is_zeroed && matches!(contents, Contents::Zeros(_))) {
                let to = SharedPtr::new(storage.as_ptr());
                Split::new(size, 2 * BYTE_COST, self.threads.threads()).run(&self.threads, |_, claims| {
                    for claim in claims {
                        match contents {
                            Contents::Zeros(_) => to.get().add(claim.start).write_bytes(0, claim.len()),
                            Contents::Copy(bytes) => to
                                .get()
                                .add(claim.start)
                                .copy_from_nonoverlapping(bytes[claim.clone()].as_ptr(), claim.len()),
                        }
                    }
                });
            }
            Ok(storage)
        }
    }

    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()> {
        let end = offset.saturating_add(into.len());
        assert!(!storage.as_ptr().is_null() && end <= storage.size(), "the bytes are in the storage");
        // SAFETY: so they are. No slice of the rest is made, since a program's working memory is not all written.
        unsafe { storage.as_ptr().add(offset).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
        match *op {
            Op::Rows(op) => rows::overrides(op, inputs),
            Op::Window(op) => window::overrides(op, inputs),
            Op::Attention(_) => true,
            Op::Product(op) => product::compiled::overrides(op, inputs),
            #[cfg(feature = "linalg")]
            Op::Linalg(op) => linalg::overrides(op, inputs),
            _ => false,
        }
    }

    fn packed_bytes(&self, left: Spec<'_>, right: Spec<'_>) -> Option<usize> {
        product::compiled::packed_bytes(left, right)
    }

    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        prepared::plan(op, inputs, outputs, &self.threads)
    }

    unsafe fn execute(
        &self,
        context: &Context,
        op: &Op<'_>,
        inputs: &[Operand<'_>],
        outputs: &[Output<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's conditions are passed on.
        if unsafe { small::try_run(op, inputs, &outputs[0]) } {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { self.plan_and_run(context, op, inputs, outputs) }
    }

    fn memory_use(&self) -> MemoryUse {
        self.blocks.usage()
    }

    fn release_memory(&self) {
        self.blocks.release();
        #[cfg(feature = "fft")]
        strida_fft::forget_plans();
    }
}

impl Cpu {
    /// # Safety
    ///
    /// As for [`Backend::execute`].
    #[inline(never)]
    unsafe fn plan_and_run(
        &self,
        context: &Context,
        op: &Op<'_>,
        inputs: &[Operand<'_>],
        outputs: &[Output<'_>],
    ) -> Result<()> {
        let task = plans::find_or_plan(op, inputs, outputs, self.threads.threads())?;
        // SAFETY: a task writes its scratch before reading it, and this one was planned for these operands.
        unsafe {
            let scratch = match task::scratch_size(&*task) {
                0 => None,
                bytes => Some(self.allocate(context, bytes).map_err(|error| error.during(op.name()))?),
            };
            let operands = inputs.iter().map(Located::address).chain(outputs.iter().map(Located::address));
            task::run(&*task, &self.threads, operands, inputs.len(), scratch.as_ref())
        }
    }
}
