//! A planned operation over raw addresses, and the choice of one for each [`Op`].

use smallvec::SmallVec;
use strida_core::op::Op;
use strida_core::{Error, Place, Result, Source, Spec, Storage, error};
use strida_simd::CACHE_LINE;
use strida_threads::{Pool, SharedPtr, piece};

use crate::{
    arange, assemble, attention, closure, index, map, order, product, quantized, random, reduce, rows, scan, window,
};

/// Where an operand's element at index zero is.
pub(crate) type Address = SharedPtr<u8>;

/// The least work, in picoseconds, that earns a thread. Less would lose to the cost of handing it over.
const WORK_PER_THREAD: usize = 3_000_000;
/// The work, in picoseconds, that a thread claims at once. Less balances better; more claims less often.
const WORK_PER_CHUNK: usize = 1_000_000;
/// The picoseconds that it takes to move a byte within the cache.
pub(crate) const BYTE_COST: usize = 12;

/// What a task runs on.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) pool: &'a Pool,
    pub(crate) inputs: &'a [Address],
    pub(crate) outputs: &'a [Address],
    /// Aligned to a cache line. Like the outputs, it holds [any bytes](settle).
    pub(crate) scratch: Address,
}

/// An operation with every decision made but the addresses.
pub(crate) trait Task: Send + Sync {
    fn scratch_bytes(&self) -> usize {
        0
    }

    /// # Safety
    ///
    /// The addresses meet the conditions of [`Plan::run`](strida_core::Plan::run), and have been [settled](settle).
    unsafe fn run(&self, job: Job<'_>) -> Result<()>;
}

pub(crate) fn plan(op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    let output = outputs[0];
    Ok(match *op {
        Op::Element(op) => Box::new(map::Map::of_step(op, inputs, output, threads)),
        Op::Fused(program) => Box::new(map::Map::of_program(program, inputs, outputs, threads)),
        Op::Closure(op) => Box::new(closure::Apply::new(op, inputs, output, threads)),
        Op::Reduce(reduce) => Box::new(reduce::Reducer::new(&reduce, inputs, threads)?),
        Op::Matmul => product::matmul(inputs, output, threads),
        Op::Product(op) => product::compiled::plan(op, inputs, threads)?,
        Op::Pack(op) => product::compiled::pack(op, inputs[0], threads)?,
        Op::Contract(op) => product::contract(op, inputs, output, threads),
        Op::Gather(op) => Box::new(index::Gather::new(op, inputs, output, threads)),
        Op::Scatter(op) => Box::new(index::Scatter::new(op, inputs, output, threads)),
        Op::Nonzero(_) => Box::new(index::Nonzero::new(inputs[0], output, threads)),
        Op::Concat(op) => Box::new(assemble::Assemble::concat(op, inputs, output, threads)?),
        Op::Pad(op) => Box::new(assemble::Assemble::pad(op, inputs[0], output, threads)?),
        Op::Arange(op) => Box::new(arange::Arange::new(op.start, op.step, output, threads)),
        Op::Scan(op) => scan::plan(op, inputs, outputs, threads)?,
        Op::Order(op) => order::plan(op, inputs, outputs, threads)?,
        Op::Random(op) => random::plan(op, inputs, outputs, threads)?,
        Op::Quantized(op) => quantized::plan(op, inputs, outputs, threads)?,
        Op::Rows(op) => rows::plan(op, inputs, outputs, threads)?,
        Op::Window(op) => window::plan(op, inputs, outputs, threads)?,
        Op::Attention(op) => Box::new(attention::plan(op, inputs, output, threads)?),
        #[cfg(feature = "linalg")]
        Op::Linalg(op) => crate::linalg::plan(op, inputs, outputs, threads)?,
        #[cfg(not(feature = "linalg"))]
        Op::Linalg(_) => return Err(error!(Device, op.name(), "Strida was built without its feature `linalg`")),
        #[cfg(feature = "fft")]
        Op::Fft(op) => crate::fft::plan(op, inputs[0], output, threads)?,
        #[cfg(not(feature = "fft"))]
        Op::Fft(_) => return Err(error!(Device, op.name(), "Strida was built without its feature `fft`")),
    })
}

/// The error for a composite that the backend was asked to plan although it does not override it.
pub(crate) fn no_kernel(operation: &'static str, operand: Spec<'_>) -> Error {
    error!(Device, operation, "the CPU has no kernel for this dtype and layout").with([operand])
}

/// How `units` equal pieces of work are shared among threads.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub(crate) threads: usize,
    pub(crate) units: usize,
    units_per_chunk: usize,
}

impl Split {
    /// `unit_cost` is a rough figure in picoseconds.
    pub(crate) fn new(units: usize, unit_cost: usize, threads: usize) -> Split {
        let threads = (units.saturating_mul(unit_cost) / WORK_PER_THREAD).clamp(1, threads).min(units.max(1));
        let units_per_chunk = if threads > 1 { WORK_PER_CHUNK.div_ceil(unit_cost) } else { units.max(1) };
        Split { threads, units, units_per_chunk }
    }

    /// Calls `work` once on each thread that takes part, with its seat and the ranges of units that it claims.
    pub(crate) fn run(
        self,
        pool: &Pool,
        work: impl Fn(usize, &mut dyn Iterator<Item = std::ops::Range<usize>>) + Sync,
    ) {
        let Split { threads, units, units_per_chunk } = self;
        pool.run(threads, units.div_ceil(units_per_chunk), |seat, chunks| {
            work(seat, &mut chunks.map(|chunk| piece(chunk, units_per_chunk, units)));
        });
    }
}

/// Lays out scratch memory in parts that start on cache lines.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scratch {
    pub(crate) bytes: usize,
}

impl Scratch {
    /// Adds a part, and gives its offset.
    pub(crate) fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes = offset.saturating_add(bytes.checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX));
        offset
    }
}

/// The size of storage in which the scratch of `task` can start on a cache line.
pub(crate) fn scratch_size(task: &dyn Task) -> usize {
    match task.scratch_bytes() {
        0 => 0,
        bytes => bytes.saturating_add(CACHE_LINE),
    }
}

#[inline(always)]
pub(crate) fn address(Place { source, offset }: Place<'_>) -> Address {
    match source {
        Source::Stored(storage) => {
            assert!(!storage.as_ptr().is_null(), "an operand is not on the host");
            SharedPtr::new(storage.as_ptr().wrapping_add(offset))
        }
        Source::Constant(constant) => SharedPtr::new(constant.bytes().as_ptr()),
    }
}

/// Makes the outputs and the scratch of `job` initialised, at no cost.
///
/// Kernels make slices of them before they write them, and load whole vectors of which only some lanes were written.
/// Both would be undefined on fresh memory. For all that the compiler may assume, this writes any bytes that it lacks.
#[inline(always)]
fn settle(job: &Job<'_>) {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: there are no instructions.
    unsafe {
        std::arch::asm!("/* {0} */", in(reg) job, options(nostack, preserves_flags));
    }
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    std::hint::black_box(job);
}

/// Runs `task` on `operands`, of which the first `inputs` are inputs.
///
/// # Safety
///
/// As for [`Plan::run`](strida_core::Plan::run), with scratch of [`scratch_size`].
#[inline]
pub(crate) unsafe fn run(
    task: &dyn Task,
    pool: &Pool,
    operands: impl Iterator<Item = Address>,
    inputs: usize,
    scratch: Option<&Storage>,
) -> Result<()> {
    let mut addresses = SmallVec::<[_; 32]>::new();
    operands.for_each(|address| addresses.push(address));
    let (inputs, outputs) = addresses.split_at(inputs);
    let scratch = scratch.map_or(std::ptr::dangling_mut(), Storage::as_ptr);
    let scratch = SharedPtr::new(scratch.map_addr(|address| address.next_multiple_of(CACHE_LINE)));
    let job = Job { pool, inputs, outputs, scratch };
    settle(&job);
    // SAFETY: the caller's conditions are passed on.
    unsafe { task.run(job) }
}
