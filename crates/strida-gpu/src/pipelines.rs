//! Compiled shaders, in a bounded cache. Compiling one takes milliseconds, and finding it a fraction of a microsecond.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use strida_core::{Activity, Result, error};
use wgpu::BufferBindingType;

use crate::device::{Device, NAME};
use crate::shader::{FAULTS, FIRST_OPERAND, Module, PARAMETERS, bounds};

/// The most pipelines kept. The one that has gone unused for longest makes way.
pub(crate) const CAPACITY: usize = 1024;

pub(crate) struct Pipeline {
    pub(crate) raw: wgpu::ComputePipeline,
    pub(crate) layout: wgpu::BindGroupLayout,
    pub(crate) parameter_bytes: u64,
    pub(crate) reports_faults: bool,
}

#[derive(Default)]
pub(crate) struct Pipelines(Mutex<Cache>);

/// A key is every word that a description hashes, so a match is exact.
#[derive(Default)]
struct Cache {
    /// Each with the time of its last use.
    pipelines: HashMap<Vec<u64>, (Arc<Pipeline>, u64)>,
    clock: u64,
    families: HashSet<Vec<u64>>,
}

impl Pipelines {
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The pipeline for `key`. If there is none, it is compiled from what `write` gives, while other threads go on.
    pub(crate) fn get(&self, device: &Device, key: Vec<u64>, write: impl FnOnce() -> Module) -> Result<Arc<Pipeline>> {
        let mut cache = self.cache();
        cache.clock += 1;
        let now = cache.clock;
        if let Some((pipeline, used)) = cache.pipelines.get_mut(&key) {
            *used = now;
            return Ok(Arc::clone(pipeline));
        }
        drop(cache);
        let pipeline = Arc::new(compile(device, write())?);
        let pipelines = &mut self.cache().pipelines;
        if pipelines.len() >= CAPACITY {
            let oldest = pipelines.values().map(|&(_, used)| used).min();
            pipelines.retain(|_, &mut (_, used)| Some(used) != oldest);
        }
        pipelines.insert(key, (Arc::clone(&pipeline), now));
        Ok(pipeline)
    }

    /// Whether this is the first mention of the `family` of shaders, of which there are only so many.
    pub(crate) fn is_new(&self, family: Vec<u64>) -> bool {
        self.cache().families.insert(family)
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.cache().pipelines.len()
    }
}

fn compile(device: &Device, module: Module) -> Result<Pipeline> {
    let Module { source, is_written, parameter_bytes, reports_faults } =
        if device.checks_shaders { bounds::checked(module) } else { module };
    let entry = |binding, ty| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let stored = |binding, is_written: bool| entry(binding, BufferBindingType::Storage { read_only: !is_written });
    let mut entries = vec![entry(PARAMETERS, BufferBindingType::Uniform)];
    entries.extend(reports_faults.then(|| stored(FAULTS, true)));
    entries.extend((FIRST_OPERAND..).zip(is_written).map(|(binding, is_written)| stored(binding, is_written)));

    Activity::count(|counts| counts.compilations += 1);
    let mut messages = Vec::new();
    let create = || {
        let raw = &device.raw;
        let layout = raw.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        let text = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        // A counter in every loop and a clamp on every index would keep the tiled kernels from unrolling.
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, bounds_checks: false, ..Default::default() };
        // SAFETY: every loop ends. A position comes from a layout within the binding, or is compared with its length.
        let module = unsafe { raw.create_shader_module_trusted(text, checks) };
        messages = pollster::block_on(module.get_compilation_info()).messages;
        let raw = raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&raw.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { raw, layout, parameter_bytes: parameter_bytes as u64, reports_faults }
    };
    let scoped = device.attempt(create);
    device.health()?;
    scoped.map_err(|cause| {
        let details: String = messages.into_iter().map(|message| message.message).collect();
        error!(Device, NAME, "{} could not compile a shader: {cause}{details}", device.name)
    })
}
