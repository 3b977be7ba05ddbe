//! An open adapter: what it can do, and whether it still works. Every error of the driver's becomes one of ours here.

use std::sync::{Arc, Mutex, OnceLock};

use strida_core::{DType, Error, Result, error};
use wgpu::{CooperativeScalarType, ErrorFilter, Features};

use crate::GpuOptions;
use crate::pipelines::Pipelines;
use crate::queue::Queue;
use crate::shader::{MAX_PARAMETER_BYTES, THREADS};

/// The operation that an error names until its caller knows a better one.
pub(crate) const NAME: &str = "gpu";
/// What the start of every binding is a multiple of. No adapter may ask for more.
pub(crate) const ALIGNMENT: usize = 256;
/// The storage buffers that every adapter can bind at once.
const LEAST_BINDINGS: usize = 8;
/// The least that a window may be limited to.
const LEAST_WINDOW: usize = 4 << 10;
/// The multiplications in a launch. A driver resets a GPU that works on one for about two seconds, and a weak one does
/// some 2³⁴ in a second.
const PATIENCE: usize = 1 << 33;
/// The same for a GPU with memory of its own, since fewer would leave part of a large one idle.
const DISCRETE_PATIENCE: usize = 1 << 35;

/// What kernels may use.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Abilities {
    /// The most bytes from the lowest element of an operand to the end of its highest, in one launch.
    pub(crate) window: usize,
    /// The most stored operands of a launch.
    pub(crate) operands: usize,
    /// The most work in a launch, in multiplications of `f32` matrices.
    pub(crate) patience: usize,
    /// Whether a workgroup has 32 KiB of memory.
    pub(crate) has_tiles: bool,
    pub(crate) int64: bool,
    pub(crate) float64: bool,
    pub(crate) atomic64: bool,
    pub(crate) cooperative: Option<Cooperative>,
}

/// Products of square `f16` matrices, summed in `f32`, that a subgroup does in hardware.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Cooperative {
    /// The side of a matrix: 8 or 16.
    pub(crate) side: usize,
    /// The most invocations in a subgroup, up to 64.
    pub(crate) subgroup: usize,
}

impl Abilities {
    fn of(adapter: &wgpu::Adapter, features: Features) -> Abilities {
        let (limits, info) = (adapter.limits(), adapter.get_info());
        let sides = adapter.cooperative_matrix_properties().into_iter().filter_map(|shape| {
            let is_square = shape.m_size == shape.k_size && shape.n_size == shape.k_size;
            let types = (shape.ab_type, shape.cr_type);
            (is_square && types == (CooperativeScalarType::F16, CooperativeScalarType::F32)).then_some(shape.k_size)
        });
        let cooperates =
            features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SUBGROUP | Features::SHADER_F16);
        let subgroup = info.subgroup_max_size as usize;
        // Metal counts the buffer of parameters among the others.
        let bindings = limits.max_buffers_and_acceleration_structures_per_shader_stage - 1;
        Abilities {
            // A binding is rounded outwards at both ends, and positions in it are counted in 31 bits.
            window: limits.max_storage_buffer_binding_size.min(1 << 31) as usize - 2 * ALIGNMENT,
            // One binding is kept for faults.
            operands: limits.max_storage_buffers_per_shader_stage.min(bindings).min(64) as usize - 1,
            patience: if info.device_type == wgpu::DeviceType::DiscreteGpu { DISCRETE_PATIENCE } else { PATIENCE },
            has_tiles: limits.max_compute_workgroup_storage_size >= 32 << 10,
            int64: features.contains(Features::SHADER_INT64),
            // HLSL would take the square root of a double, and round it, in single precision.
            float64: features.contains(Features::SHADER_F64 | Features::SHADER_INT64)
                && info.backend == wgpu::Backend::Vulkan,
            atomic64: features.contains(Features::SHADER_INT64 | Features::SHADER_INT64_ATOMIC_ALL_OPS),
            cooperative: (sides.max().filter(|_| cooperates && subgroup <= 64))
                .map(|side| Cooperative { side: side as usize, subgroup }),
        }
    }

    pub(crate) fn restricted(self, options: &GpuOptions) -> Abilities {
        let window = options.window_limit.map_or(self.window, |limit| limit.clamp(LEAST_WINDOW, self.window));
        if !options.portable {
            return Abilities { window, ..self };
        }
        let operands = LEAST_BINDINGS - 1;
        Abilities { window, operands, int64: false, float64: false, atomic64: false, cooperative: None, ..self }
    }

    /// Whether shaders can do arithmetic on `dtype`. They can move any.
    pub(crate) fn computes(&self, dtype: DType) -> bool {
        match dtype.real() {
            DType::I64 | DType::U64 => self.int64,
            DType::F64 => self.float64,
            _ => true,
        }
    }
}

/// What every kernel takes for granted, and an adapter with `limits` lacks. WebGPU asks for all of it, but Vulkan does not.
fn shortfall(limits: &wgpu::Limits) -> Option<String> {
    let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let needs = [
        ("threads in a workgroup", threads.into(), THREADS),
        ("storage buffers", limits.max_storage_buffers_per_shader_stage.into(), LEAST_BINDINGS),
        ("bytes of uniforms", limits.max_uniform_buffer_binding_size, MAX_PARAMETER_BYTES),
    ];
    let (what, has, needed) = needs.into_iter().find(|&(_, has, needed)| has < needed as u64)?;
    Some(format!("it allows {has} {what}, and {needed} are needed"))
}

pub(crate) struct Device {
    pub(crate) name: String,
    pub(crate) raw: wgpu::Device,
    pub(crate) abilities: Abilities,
    pub(crate) largest_buffer: usize,
    pub(crate) has_own_memory: bool,
    pub(crate) queue: Mutex<Queue>,
    pub(crate) pipelines: Pipelines,
    /// Whether its shaders check their [bounds](crate::shader::bounds).
    pub(crate) checks_shaders: bool,
    /// Why the device stopped working.
    pub(crate) loss: Arc<OnceLock<String>>,
}

impl Device {
    pub(crate) fn start(adapter: &wgpu::Adapter, name: String) -> Result<Device> {
        let wanted = Features::SHADER_INT64
            | Features::SHADER_INT64_ATOMIC_ALL_OPS
            | Features::SHADER_F64
            | Features::SHADER_F16
            | Features::SUBGROUP
            | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        let settings = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            // SAFETY: the only one is cooperative matrices, whose loads and stores stay within a workgroup's own arrays.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..wgpu::DeviceDescriptor::default()
        };
        let info = adapter.get_info();
        let request = || pollster::block_on(adapter.request_device(&settings)).map_err(|refusal| refusal.to_string());
        let (raw, queue) = (shortfall(&settings.required_limits).map_or_else(request, Err))
            .map_err(|refusal| error!(Device, NAME, "{} could not be started: {refusal}", info.name))?;

        let loss = Arc::new(OnceLock::new());
        let (lost, failed) = (Arc::clone(&loss), Arc::clone(&loss));
        raw.set_device_lost_callback(move |reason, message| drop(lost.set(format!("{reason:?} {message}"))));
        raw.on_uncaptured_error(Arc::new(move |error| drop(failed.set(error.to_string()))));
        Ok(Device {
            name,
            abilities: Abilities::of(adapter, settings.required_features),
            largest_buffer: usize::try_from(raw.limits().max_buffer_size).unwrap_or(usize::MAX) / ALIGNMENT * ALIGNMENT,
            has_own_memory: info.device_type == wgpu::DeviceType::DiscreteGpu,
            queue: Mutex::new(Queue::new(&raw, queue)),
            pipelines: Pipelines::default(),
            checks_shaders: std::env::var_os("STRIDA_CHECK_SHADERS").is_some_and(|value| value == "1"),
            raw,
            loss,
        })
    }

    /// An error, if the device can no longer be used.
    pub(crate) fn health(&self) -> Result<()> {
        crate::adapters::check_process()?;
        self.loss.get().map_or(Ok(()), |cause| Err(self.lose(cause)))
    }

    /// Gives the device up, since work that it was given may not have been done.
    pub(crate) fn lose(&self, cause: impl ToString) -> Error {
        let cause = self.loss.get_or_init(|| cause.to_string()).trim();
        error!(Device, NAME, "{} was lost, with the tensors on it: {cause}", self.name)
    }

    /// Calls `work`, whose failure leaves the device usable. Any other failure of a call on the device loses it.
    pub(crate) fn attempt<T>(&self, work: impl FnOnce() -> T) -> Result<T, wgpu::Error> {
        let filters = [ErrorFilter::OutOfMemory, ErrorFilter::Internal, ErrorFilter::Validation];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let value = work();
        let errors = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
        // Every scope is popped, innermost first, and the last error found is the cause of any others.
        errors.fold(None, |later, earlier| earlier.or(later)).map_or(Ok(value), Err)
    }

    /// Waits for all that has been submitted.
    pub(crate) fn wait(&self) -> Result<()> {
        strida_core::Activity::count(|counts| counts.waits += 1);
        // `wgpu::Device::poll` would panic at the loss of the device.
        let core = self.raw.as_core().expect("every native device is one of wgpu-core's");
        core.poll(wgpu::wgt::PollType::wait_indefinitely()).map_err(|cause| self.lose(cause))?;
        self.health()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adapter_needs_no_more_than_webgpu_promises() {
        assert_eq!(shortfall(&wgpu::Limits::defaults()), None);
        let lack = shortfall(&wgpu::Limits::downlevel_defaults());
        assert_eq!(lack.as_deref(), Some("it allows 4 storage buffers, and 8 are needed"));
    }
}
