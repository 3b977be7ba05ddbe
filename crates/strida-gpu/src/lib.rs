//! Strida's GPU backend, on Vulkan, Metal and DirectX 12 through `wgpu`.
//!
//! An operation becomes a *job*: a few launches of generated shaders, which join the device's open batch all together or
//! not at all. Nothing waits until a value is read. A shader depends on the operations and dtypes, and takes every size
//! and stride at run time.

mod adapters;
mod device;
mod fault;
mod host;
mod job;
mod kernels;
mod memory;
mod pipelines;
mod queue;
mod shader;
mod space;
#[cfg(test)]
mod tests;
mod transfer;
mod view;

use std::sync::Arc;

use strida_core::op::{Op, OwnedOp};
use strida_core::{
    Backend, Contents, Context, DType, Layout, MemoryUse, Operand, Output, Place, Plan, Result, Source, Spec, Storage,
    error, profile,
};

pub use crate::adapters::{Adapter, adapters};
use crate::device::{Abilities, Device};
use crate::job::Job;
use crate::memory::{Block, Pool};
use crate::view::{Origin, View};

/// The resources of a [`Gpu`].
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    /// Which of the [`adapters`] to use. The default is the best.
    pub adapter: usize,
    /// The most bytes of freed memory that are kept for reuse. The default is 4 GiB on a GPU with memory of its own, and
    /// otherwise 512 MiB.
    pub pool_limit: Option<usize>,
    /// The most bytes that are live and pooled together. The default is no limit.
    pub memory_limit: Option<usize>,
    /// The most bytes of a tensor that one launch works on, from 4 KiB. The default is the most that the adapter can bind.
    pub window_limit: Option<usize>,
    /// Whether to use only what every adapter has: eight operands at a time, and no 64-bit arithmetic or cooperative
    /// matrices. It shows how a program fares on the least of them.
    pub portable: bool,
}

/// An adapter, with a memory pool of its own. All that use one adapter share its queue and its compiled shaders.
#[derive(Clone)]
pub struct Gpu {
    device: Arc<Device>,
    pool: Arc<Pool>,
    abilities: Abilities,
    /// Runs what has no kernel.
    host: Context,
}

impl Gpu {
    /// Opens an adapter. Operations that it has no kernel for run in `host`.
    ///
    /// # Errors
    ///
    /// There is no such adapter, or its driver refuses.
    pub fn new(options: &GpuOptions, host: Context) -> Result<Gpu> {
        Ok(Gpu::on(adapters::open(options.adapter)?, options, host))
    }

    fn on(device: Arc<Device>, options: &GpuOptions, host: Context) -> Gpu {
        let (pool, abilities) = (Pool::new(&device, options), device.abilities.restricted(options));
        Gpu { device, pool, abilities, host }
    }

    /// Whether the device has failed for good. A new `Gpu` starts the adapter afresh.
    pub fn is_lost(&self) -> bool {
        self.device.health().is_err()
    }

    fn block<'a>(&self, storage: &'a Storage) -> Result<&'a Arc<Block>> {
        let block: &Arc<Block> = storage.handle().ok_or_else(|| {
            error!(Device, device::NAME, "the operands are on {} and on {}", self.device(), storage.context().device())
        })?;
        // Only the loss of a device makes another of the same name.
        block.device().health().map(|()| block)
    }

    fn view(&self, Spec { dtype, layout }: Spec<'_>, place: Place<'_>) -> Result<View> {
        let origin = match place.source {
            Source::Stored(storage) => Origin::Block(Arc::clone(self.block(storage)?)),
            Source::Constant(constant) => Origin::Constant(*constant),
        };
        Ok(View { offset: place.offset / dtype.size(), ..View::new(dtype, layout, origin) })
    }

    /// Queues `op`. Its inputs come first among the `operands`.
    fn run<'a>(&self, op: &Op<'_>, operands: impl Iterator<Item = (Spec<'a>, Place<'a>)>) -> Result<()> {
        let run = || {
            self.device.health()?;
            let views = operands.map(|(spec, place)| self.view(spec, place)).collect::<Result<Vec<_>>>()?;
            let (inputs, outputs) = views.split_at(views.len() - op.results());
            let mut job = Job::new(self, inputs);
            if !kernels::run(&mut job, op, inputs, outputs)? {
                host::run(&mut job, op, inputs, outputs)?;
            }
            job.finish(op, outputs)?;
            if profile::is_recording() { self.device.finish() } else { Ok(()) }
        };
        run().map_err(|error| if error.operation() == device::NAME { error.during(op.name()) } else { error })
    }
}

// SAFETY: a block has at least the size asked for, and the host never reads it but by a copy. A job is queued whole, and a
// scatter checks every index before it writes.
unsafe impl Backend for Gpu {
    fn device(&self) -> &str {
        &self.device.name
    }

    fn is_host(&self) -> bool {
        false
    }

    /// Every launch costs microseconds, so fusing pays at any size.
    fn fusion_threshold(&self) -> usize {
        1
    }

    unsafe fn allocate(&self, context: &Context, bytes: usize) -> Result<Storage> {
        // SAFETY: this is the handle that `block` expects.
        unsafe { Storage::from_handle(context, bytes, self.pool.take(bytes)?) }
    }

    fn upload(&self, context: &Context, contents: Contents<'_>) -> Result<Storage> {
        let size = match contents {
            Contents::Zeros(size) => size,
            Contents::Copy(bytes) => bytes.len(),
        };
        // SAFETY: the queue writes every byte before any later command reads it.
        let storage = unsafe { self.allocate(context, size) }?;
        transfer::upload(self.block(&storage)?, contents)?;
        Ok(storage)
    }

    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()> {
        assert!(offset + into.len() <= storage.size(), "the bytes are in the storage");
        transfer::download(self.block(storage)?, offset, into)
    }

    fn wait(&self, storage: &Storage) -> Result<()> {
        let doubts = self.block(storage)?.doubts().clone();
        self.device.finish()?;
        doubts.verdict()
    }

    fn finds_faults(&self, dtype: DType) -> bool {
        self.abilities.computes(dtype)
    }

    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
        match op {
            Op::Linalg(_) => self.host.overrides(op, inputs),
            _ => kernels::overrides(&self.abilities, op, inputs),
        }
    }

    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        if let Op::Closure(_) = op {
            return Err(closure_refusal(op));
        }
        let specs = inputs.iter().chain(outputs).map(|spec| (spec.dtype, spec.layout.clone())).collect();
        Ok(Box::new(Kept { gpu: self.clone(), op: (*op).into(), specs }))
    }

    unsafe fn execute(&self, _: &Context, op: &Op<'_>, inputs: &[Operand<'_>], outputs: &[Output<'_>]) -> Result<()> {
        if let Op::Closure(_) = op {
            return Err(closure_refusal(op));
        }
        let written = outputs.iter().map(|output| (output.spec(), Source::Stored(output.storage())));
        let operands = inputs.iter().map(|input| (input.spec(), input.source())).chain(written);
        self.run(op, operands.map(|(spec, source)| (spec, Place::of(spec, source))))
    }

    fn memory_use(&self) -> MemoryUse {
        self.pool.usage()
    }

    fn release_memory(&self) {
        self.pool.release();
    }
}

fn closure_refusal(op: &Op<'_>) -> strida_core::Error {
    error!(Device, op.name(), "a closure runs only on the CPU; move its operands there with `to_cpu`")
}

/// An operation for later. Its shader depends on which operands share memory, so it is chosen at each run.
struct Kept {
    gpu: Gpu,
    op: OwnedOp,
    specs: Vec<(DType, Layout)>,
}

impl Plan for Kept {
    fn scratch_bytes(&self) -> usize {
        0
    }

    unsafe fn run(&self, places: &[Place<'_>], _: Option<&Storage>) -> Result<()> {
        let specs = self.specs.iter().map(|(dtype, layout)| Spec { dtype: *dtype, layout });
        self.gpu.run(&self.op.get(), specs.zip(places.iter().copied()))
    }
}
