//! Finding the machine's adapters, and opening each once. No driver is loaded before the first call.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use strida_core::{Result, error};
use strida_threads::fork;
use strida_threads::sync::Lazy;
use wgpu::{AdapterInfo, DeviceType};

use crate::device::{Device, NAME};

/// A GPU, or a driver that imitates one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// The name of its device: `gpu` for the best, and then `gpu:1`, `gpu:2` and so on.
    pub device: String,
    /// What its maker calls it, with the interface and the driver that reach it.
    pub description: String,
    /// Whether it runs on the processor, which suits tests and nothing else.
    pub is_software: bool,
}

struct Found {
    adapters: Vec<wgpu::Adapter>,
    /// That of the process that loaded the drivers. Their threads are missing from a fork of it.
    generation: usize,
}

static FOUND: Lazy<Found> = Lazy::new(|| {
    let settings = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(settings.with_env());
    let all = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    let infos: Vec<_> = all.iter().map(wgpu::Adapter::get_info).collect();
    Found {
        adapters: ranked(&infos).into_iter().map(|place| all[place].clone()).collect(),
        generation: fork::generation(),
    }
});

/// The places of the adapters, best first. One that two interfaces reach is listed for the first of them.
fn ranked(infos: &[AdapterInfo]) -> Vec<usize> {
    let is_repeat = |place: usize| {
        let own = &infos[place];
        let is_same = |other: &AdapterInfo| (other.vendor, other.device) == (own.vendor, own.device);
        infos[..place].iter().any(|other| is_same(other) && other.backend != own.backend)
    };
    let mut places: Vec<_> = (0..infos.len()).filter(|&place| !is_repeat(place)).collect();
    places.sort_by_key(|&place| match infos[place].device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    });
    places
}

/// The machine's adapters, best first: those with memory of their own, then those that share the host's, and software last.
pub fn adapters() -> Vec<Adapter> {
    let describe = |(index, adapter): (usize, &wgpu::Adapter)| {
        let AdapterInfo { name, backend, driver, driver_info, device_type, .. } = adapter.get_info();
        Adapter {
            device: device_name(index),
            description: format!("{name}, {backend:?} {driver} {driver_info}").trim_end().to_owned(),
            is_software: device_type == DeviceType::Cpu,
        }
    };
    FOUND.adapters.iter().enumerate().map(describe).collect()
}

fn device_name(index: usize) -> String {
    if index == 0 { "gpu".to_owned() } else { format!("gpu:{index}") }
}

/// Refuses to go on in a fork of the process that loaded the drivers, where they would hang.
pub(crate) fn check_process() -> Result<()> {
    if fork::generation() == FOUND.generation {
        return Ok(());
    }
    Err(error!(Device, NAME, "a GPU cannot be used after `fork` if the parent had used one; spawn a new process"))
}

/// Something of the driver's. A forked child leaks it, since to give it back would destroy what the parent is using.
pub(crate) struct ParentOwned<T>(Option<T>);

impl<T> ParentOwned<T> {
    pub(crate) fn new(value: T) -> ParentOwned<T> {
        ParentOwned(Some(value))
    }
}

impl<T> Deref for ParentOwned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the value")
    }
}

impl<T> Drop for ParentOwned<T> {
    fn drop(&mut self) {
        if check_process().is_err() {
            std::mem::forget(self.0.take());
        }
    }
}

/// The device of adapter `index`, which is started if it has not been, or has been lost.
pub(crate) fn open(index: usize) -> Result<Arc<Device>> {
    static OPEN: Mutex<Vec<Arc<Device>>> = Mutex::new(Vec::new());
    check_process()?;
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|device| device.health().is_ok());
    if let Some(device) = open.iter().find(|device| device.name == device_name(index)) {
        return Ok(Arc::clone(device));
    }
    start(index).inspect(|device| open.push(Arc::clone(device)))
}

/// A new device on adapter `index`.
pub(crate) fn start(index: usize) -> Result<Arc<Device>> {
    match (FOUND.adapters.get(index), FOUND.adapters.len()) {
        (Some(adapter), _) => Device::start(adapter, device_name(index)).map(Arc::new),
        (None, 0) => Err(error!(Device, NAME, "no adapter was found: a Vulkan, Metal or DirectX 12 driver is needed")),
        (None, count) => Err(error!(Device, NAME, "there is no gpu:{index}; the last adapter is gpu:{}", count - 1)),
    }
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};

    use super::*;

    #[test]
    fn discrete_adapters_come_first_and_software_last_and_each_once() {
        let info = |device, device_type, backend| AdapterInfo { device, ..AdapterInfo::new(device_type, backend) };
        let infos = [
            info(0, DeviceType::Cpu, Vulkan),
            info(1, DeviceType::IntegratedGpu, Vulkan),
            info(2, DeviceType::DiscreteGpu, Vulkan),
            info(2, DeviceType::DiscreteGpu, Vulkan),
            info(2, DeviceType::DiscreteGpu, Dx12),
        ];
        assert_eq!(ranked(&infos), [2, 3, 1, 0]);
    }
}
