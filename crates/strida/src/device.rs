//! Devices by name, and the one that new tensors are made on.

use strida_core::op::Op;
use strida_core::{Backend, Contents, Error, MemoryUse, Operand, Output, Plan, Result, Spec, Storage, error};
#[cfg(feature = "gpu")]
use strida_gpu::{Gpu, GpuOptions};
#[cfg(feature = "gpu")]
use strida_threads::sync::{Lazy, Mutex};

use crate::{Context, Tensor};

/// The environment variable that names the device of new tensors.
const VARIABLE: &str = "STRIDA_DEVICE";

/// The names of the devices: `cpu`, and then any GPUs, best first: `gpu`, `gpu:1` and so on.
///
/// This loads the graphics drivers, which nothing does before a GPU is asked for.
pub fn devices() -> Vec<String> {
    let cpu = std::iter::once(Context::default().device().to_owned());
    #[cfg(feature = "gpu")]
    let cpu = cpu.chain(strida_gpu::adapters().into_iter().map(|adapter| adapter.device));
    cpu.collect()
}

impl Context {
    /// The context that the whole process shares on `device`, which is one of [`devices`]. `gpu:0` is `gpu`.
    ///
    /// If that GPU has been lost, it is started afresh.
    pub fn named(device: &str) -> Result<Context> {
        match device.split_once(':').map_or((device, Ok(0)), |(kind, index)| (kind, index.parse())) {
            _ if device == "cpu" => Ok(Context::default()),
            ("gpu", Ok(adapter)) => shared_gpu(adapter),
            _ => Err(error!(Device, "device", "expected \"cpu\", \"gpu\" or \"gpu:N\", not {device:?}")),
        }
    }

    /// A context on a GPU with a pool of memory of its own, which is released with its last clone and its last tensor.
    #[cfg(feature = "gpu")]
    pub fn gpu(options: &GpuOptions) -> Result<Context> {
        Gpu::new(options, (*Context::default()).clone()).map(Context::new)
    }

    /// The context of new tensors outside any scope. If its device cannot be had, making a tensor says why.
    pub(crate) fn from_environment() -> Context {
        match std::env::var(VARIABLE).ok().filter(|device| !device.is_empty()) {
            None => Context::default(),
            Some(device) => Context::named(&device).unwrap_or_else(|cause| {
                Context::new(Missing(error!(Device, "device", "{VARIABLE} is {device:?}, but {}", cause.problem())))
            }),
        }
    }
}

#[cfg(feature = "gpu")]
fn shared_gpu(adapter: usize) -> Result<Context> {
    static SHARED: Lazy<Mutex<Vec<(usize, &'static Gpu)>>> = Lazy::new(Mutex::default);
    let mut shared = SHARED.lock();
    shared.retain(|(_, gpu)| !gpu.is_lost());
    let gpu = match shared.iter().find(|&&(own, _)| own == adapter) {
        Some(&(_, gpu)) => gpu,
        None => {
            let gpu = Gpu::new(&GpuOptions { adapter, ..GpuOptions::default() }, (*Context::default()).clone())?;
            shared.push((adapter, Box::leak(Box::new(gpu))));
            shared[shared.len() - 1].1
        }
    };
    Ok(Context::wrapping(&strida_core::Context::permanent(gpu)).clone())
}

#[cfg(not(feature = "gpu"))]
fn shared_gpu(_: usize) -> Result<Context> {
    Err(error!(Device, "gpu", "this build of Strida lacks the Cargo feature `gpu`"))
}

/// # Devices
///
/// ```
/// use strida::prelude::*;
///
/// let best = strida::devices().into_iter().nth(1).unwrap_or("cpu".into());
/// let x = Tensor::new([3.0f32, 4.0])?.to_device(&best)?;
/// assert_eq!(x.square().sum(..).sqrt().to_cpu()?.as_slice::<f32>()?, [5.0]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The same values on the [named](Context::named) device. If they are there already, nothing is copied.
    pub fn to_device(&self, device: &str) -> Result<Tensor> {
        let context = Context::named(device).map_err(|error| error.during("to_device"))?;
        if self.context().device() == context.device() { Ok(self.clone()) } else { self.to_context(&context) }
    }

    /// The same values on the best GPU.
    pub fn to_gpu(&self) -> Result<Tensor> {
        self.to_device("gpu")
    }

    /// The same values in the host's memory.
    pub fn to_cpu(&self) -> Result<Tensor> {
        self.to_device("cpu")
    }

    /// Computes the values, and returns once their device has finished them, with any error that they depend on.
    ///
    /// [`eval`](Self::eval) only starts the work on a GPU, so this is what a benchmark calls. Nothing is copied.
    pub fn wait(&self) -> Result<Tensor> {
        let stored = self.eval()?;
        let storage = stored.data.untracked().storage()?;
        storage.context().wait(storage)?;
        Ok(stored)
    }
}

/// Stands in for a device that could not be had, and refuses to hold anything.
struct Missing(Error);

#[expect(unsafe_code, reason = "the trait is unsafe, though nothing here is")]
// SAFETY: it makes no storage, and no run succeeds.
unsafe impl Backend for Missing {
    fn device(&self) -> &str {
        "a missing device"
    }

    fn is_host(&self) -> bool {
        false
    }

    fn fusion_threshold(&self) -> usize {
        usize::MAX
    }

    unsafe fn allocate(&self, _: &strida_core::Context, _: usize) -> Result<Storage> {
        Err(self.0.clone())
    }

    fn upload(&self, _: &strida_core::Context, _: Contents<'_>) -> Result<Storage> {
        Err(self.0.clone())
    }

    fn download(&self, _: &Storage, _: usize, _: &mut [u8]) -> Result<()> {
        Err(self.0.clone())
    }

    fn overrides(&self, _: &Op<'_>, _: &[Spec<'_>]) -> bool {
        false
    }

    fn plan(&self, _: &Op<'_>, _: &[Spec<'_>], _: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        Err(self.0.clone())
    }

    unsafe fn execute(&self, _: &strida_core::Context, _: &Op<'_>, _: &[Operand<'_>], _: &[Output<'_>]) -> Result<()> {
        Err(self.0.clone())
    }

    fn memory_use(&self) -> MemoryUse {
        MemoryUse::default()
    }

    fn release_memory(&self) {}
}
