//! Seeded shapes, values and views, and contexts that fuse always or never.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Context, CpuOptions, Element, Index, Kind, MemoryUse, Result, Scalar, c128, with_dtype};
use strida_core::op::Op;
use strida_core::{Backend, Contents, Context as Core, Plan, Spec, Storage};

/// A backend with another fusion threshold. It runs everything through prepared plans.
struct Tuned(Core, usize);

// SAFETY: every call goes to the backend within.
unsafe impl Backend for Tuned {
    fn device(&self) -> &str {
        self.0.device()
    }
    fn is_host(&self) -> bool {
        self.0.is_host()
    }
    fn finds_faults(&self, dtype: DType) -> bool {
        self.0.finds_faults(dtype)
    }
    fn wait(&self, storage: &Storage) -> Result<()> {
        self.0.wait(storage)
    }
    fn fusion_threshold(&self) -> usize {
        self.1
    }
    unsafe fn allocate(&self, context: &Core, bytes: usize) -> Result<Storage> {
        // SAFETY: the caller's conditions are passed on, and the bytes are ours to spoil.
        unsafe {
            let spoilt = if self.is_host() { bytes } else { 0 };
            self.0.allocate(context, bytes).inspect(|storage| storage.as_ptr().write_bytes(0xa5, spoilt))
        }
    }
    fn freed(&self, bytes: usize) {
        self.0.freed(bytes);
    }
    fn upload(&self, context: &Core, contents: Contents<'_>) -> Result<Storage> {
        self.0.upload(context, contents)
    }
    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()> {
        self.0.download(storage, offset, into)
    }
    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
        self.0.overrides(op, inputs)
    }
    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        self.0.plan(op, inputs, outputs)
    }
    fn memory_use(&self) -> MemoryUse {
        self.0.memory_use()
    }
    fn release_memory(&self) {
        self.0.release_memory();
    }
}

/// Whether `STRIDA_DEVICE` has put the tests on a GPU.
pub(crate) fn on_gpu() -> bool {
    Context::current().device() != "cpu"
}

/// A context on the device under test, with this many threads if that is the CPU.
pub(crate) fn with_threads(threads: usize) -> Context {
    #[cfg(feature = "gpu")]
    if on_gpu() {
        return Context::gpu(&crate::gpu::options()).unwrap();
    }
    crate::fenced::as_asked(Context::cpu(CpuOptions { threads, ..CpuOptions::default() }))
}

pub(crate) fn fusing_from(threshold: usize, threads: usize) -> Context {
    Context::new(Tuned((*with_threads(threads)).clone(), threshold))
}

/// The error of an operation on bad values. The CPU gives it at the call, and a GPU no later than a read.
#[track_caller]
pub(crate) fn refusal(result: Result<Tensor>) -> strida::Error {
    if on_gpu() { result.wait() } else { result }.unwrap_err()
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A shape of at most `most` elements, with lengths on both sides of the vector, row and piece sizes.
pub(crate) fn shape(rng: &mut Rng, most: usize) -> Vec<usize> {
    const LENGTHS: [usize; 24] =
        [1, 2, 3, 3, 4, 5, 7, 10, 15, 16, 17, 31, 33, 64, 65, 100, 255, 257, 513, 700, 1024, 1025, 2500, 9001];
    let mut left = most;
    let mut shape: Vec<_> = (0..pick(rng, &[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5]))
        .map(|_| {
            let len = pick(rng, &LENGTHS[..LENGTHS.partition_point(|&len| len <= left)]);
            left /= len;
            len
        })
        .collect();
    rng.shuffle(&mut shape);
    shape
}

/// Contiguous values: small ones with ties, and now and then an extreme.
pub(crate) fn values(rng: &mut Rng, shape: &[usize], dtype: DType) -> Tensor {
    // A GPU may take a subnormal for zero.
    let (extremes, tiny) = (pick(rng, &[0, 0, 1, 30]), if on_gpu() { 1e-30 } else { 1e-40 });
    let mut draw = || {
        let extreme = rng.usize(..1000) < extremes;
        let mut real = || match extreme {
            true => pick(rng, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, tiny, 3e38]),
            false => rng.f64() * 8.0 - 4.0,
        };
        match dtype.kind() {
            Kind::Float => Scalar::Float(real()),
            Kind::Complex => Scalar::Complex(c128::new(real(), real())),
            Kind::Bool => rng.bool().into(),
            Kind::Integer if extreme => rng.u64(..).into(),
            Kind::Integer => rng.i8(if dtype.is_unsigned() { 0 } else { -40 }..40).into(),
        }
    };
    let len = shape.iter().product();
    with_dtype!(dtype, T => Tensor::from_vec((0..len).map(|_| T::from_scalar(draw())).collect(), shape)).unwrap()
}

/// Random values of `shape` in `context`, through a view that may permute, step, reverse, offset and broadcast.
pub(crate) fn view(rng: &mut Rng, shape: &[usize], dtype: DType, context: &Context) -> Tensor {
    let style = rng.usize(..6);
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if style >= 4 {
        rng.shuffle(&mut order);
    }
    let (mut stored, mut indices) = (Vec::new(), Vec::new());
    for &axis in &order {
        let len = if style == 2 && rng.bool() { 1 } else { shape[axis] } as isize;
        let (step, margin) = if style % 2 == 1 && rng.bool() {
            (pick(rng, &[1isize, 1, 2, 3, -1, -2]), rng.isize(0..3))
        } else {
            (1, 0)
        };
        stored.push((len * step.abs() + margin) as usize);
        indices.push(if step > 0 { Index::stepped(margin.., step) } else { Index::stepped(-1 - margin.., step) });
    }
    let inverse: Vec<_> =
        (0..shape.len()).map(|axis| order.iter().position(|&own| own == axis).unwrap() as isize).collect();
    values(rng, &stored, dtype).to_context(context).slice(indices).permute(inverse).broadcast_to(shape).unwrap()
}

/// Like [`view`], with a shape that broadcasts to `shape`.
pub(crate) fn partner(rng: &mut Rng, shape: &[usize], dtype: DType, context: &Context) -> Tensor {
    let mut shape = shape.to_vec();
    if rng.usize(..3) == 0 {
        shape.drain(..rng.usize(..=shape.len()) / 2);
        shape.iter_mut().for_each(|len| *len = if rng.bool() { 1 } else { *len });
    }
    view(rng, &shape, dtype, context)
}
