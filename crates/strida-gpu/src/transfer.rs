//! Copies between the host and a block.

use std::sync::mpsc;

use strida_core::{Activity, Contents, Error, Result, profile};
use wgpu::{Buffer, BufferUsages};

use crate::device::Device;
use crate::memory::Block;
use crate::queue::{Command, create_buffer};

/// The bytes that pass through the driver's own memory at a time.
const CHUNK: usize = 32 << 20;

/// Memory that the host can map.
///
/// `wgpu` would stage an upload by itself, but gives the whole device up if it finds no memory for that.
pub(crate) fn staging(device: &Device, size: usize, usage: BufferUsages) -> Result<Buffer> {
    let create = || device.attempt(|| create_buffer(&device.raw, size, usage));
    create().or_else(|_| {
        // That frees the staging memory of earlier uploads.
        device.finish()?;
        create().map_err(|_| Error::out_of_memory(size))
    })
}

pub(crate) fn upload(block: &Block, contents: Contents<'_>) -> Result<()> {
    let device = block.device();
    match contents {
        Contents::Zeros(0) | Contents::Copy([]) => Ok(()),
        Contents::Zeros(size) => {
            let clear = Command::Clear(block.buffer.clone(), size.next_multiple_of(4) as u64);
            device.enqueue(vec![clear], size / 4, None)
        }
        Contents::Copy(bytes) => profile::measure_transfer("upload", bytes.len(), || {
            Activity::count(|counts| counts.uploaded_bytes += bytes.len());
            bytes.chunks(CHUNK).enumerate().try_for_each(|(index, chunk)| {
                // Only whole words can be copied.
                let words = chunk.len().div_ceil(4);
                let staging = staging(device, 4 * words, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)?;
                let mut mapped = staging.get_mapped_range_mut(..).map_err(|cause| device.lose(cause))?;
                mapped.slice(..chunk.len()).copy_from_slice(chunk);
                drop(mapped);
                staging.unmap();
                let (buffer, offset) = (block.buffer.clone(), (index * CHUNK) as u64);
                device.enqueue(vec![Command::Upload { staging, buffer, offset }], words, None)
            })
        }),
    }
}

/// Waits for the block's values, and copies those from byte `offset`, unless they depend on a fault.
pub(crate) fn download(block: &Block, offset: usize, into: &mut [u8]) -> Result<()> {
    if into.is_empty() {
        return Ok(());
    }
    profile::measure_transfer("download", into.len(), || {
        Activity::count(|counts| counts.downloaded_bytes += into.len());
        let (device, size) = (block.device(), (into.len().min(CHUNK) + 8) & !3);
        let staging = staging(device, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let doubts = block.doubts().clone();
        for (index, chunk) in into.chunks_mut(CHUNK).enumerate() {
            // Only whole words can be copied.
            let (first, skipped) = ((offset & !3) + index * CHUNK, offset & 3);
            let (bytes, (sender, receiver)) = ((skipped + chunk.len()).next_multiple_of(4) as u64, mpsc::channel());
            device.queue().submit(device, |encoder| {
                encoder.copy_buffer_to_buffer(&block.buffer, first as u64, &staging, 0, bytes);
                encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |mapped| _ = sender.send(mapped));
            })?;
            device.wait()?;
            receiver.recv().map_err(|cause| device.lose(cause))?.map_err(|cause| device.lose(cause))?;
            if index == 0 {
                doubts.verdict()?;
            }
            let mapped = staging.get_mapped_range(..).map_err(|cause| device.lose(cause))?;
            chunk.copy_from_slice(&mapped[skipped..][..chunk.len()]);
            drop(mapped);
            staging.unmap();
        }
        Ok(())
    })
}
