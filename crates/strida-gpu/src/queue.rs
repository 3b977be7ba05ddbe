//! Batches of commands. A submission costs tens of microseconds, so commands gather until there are enough to keep the
//! device busy, or until something needs their results. They run in the order in which they were queued.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, PoisonError};

use smallvec::SmallVec;
use strida_core::{Activity, Result};
use wgpu::{Buffer, BufferUsages};

use crate::device::{ALIGNMENT, Device};
use crate::fault::{self, Outcome};
use crate::pipelines::Pipeline;
use crate::shader::{FAULTS, FIRST_OPERAND, MAX_PARAMETER_BYTES, PARAMETERS};

/// The commands that fill a batch. More share the cost of a submission; fewer start the device sooner.
const BATCH_COMMANDS: usize = 64;
/// The work, in elements, that fills a batch. It keeps a fast GPU busy for as long as a submission takes.
const BATCH_WORK: usize = 16 << 20;
/// The work after which the rest of a batch is submitted apart, since a driver's watchdog times a whole submission.
pub(crate) const SUBMISSION_WORK: usize = 1 << 25;
/// The most commands that the host runs ahead by, which bounds the memory of a loop that never reads.
const MAX_AHEAD: usize = 4096;
/// The uploaded bytes that count as one command in that bound. They take staging memory until they have arrived.
const COMMAND_BYTES: usize = 128 << 10;

pub(crate) enum Command {
    Launch(Launch),
    /// Zeroes this many bytes.
    Clear(Buffer, u64),
    /// Copies all of `staging` to `offset` in `buffer`.
    Upload {
        staging: Buffer,
        buffer: Buffer,
        offset: u64,
    },
}

impl Command {
    /// What it counts for in [`MAX_AHEAD`].
    fn weight(&self) -> usize {
        if let Command::Upload { staging, .. } = self { (staging.size() as usize).div_ceil(COMMAND_BYTES) } else { 1 }
    }
}

pub(crate) struct Launch {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) parameters: Vec<u32>,
    /// The bytes of each operand that has a binding, in order.
    pub(crate) bindings: SmallVec<[(Buffer, Range<u64>); 4]>,
    pub(crate) grid: [u32; 2],
    /// The indices in its window.
    pub(crate) work: usize,
}

pub(crate) struct Queue {
    raw: wgpu::Queue,
    /// The open batch. Each command has the place among `outcomes` of the one that it reports faults to.
    commands: Vec<(Command, usize)>,
    outcomes: Vec<Arc<Outcome>>,
    work: usize,
    /// The commands that have been submitted and have not finished.
    ahead: Arc<AtomicUsize>,
    /// What every launch of a batch reads its parameters from.
    parameters: Buffer,
    /// A record for each of `outcomes`.
    faults: Buffer,
}

/// A buffer that the host is to write starts out mapped.
pub(crate) fn create_buffer(device: &wgpu::Device, bytes: usize, usage: BufferUsages) -> Buffer {
    let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation })
}

fn parameter_buffer(device: &wgpu::Device, bytes: usize) -> Buffer {
    create_buffer(device, bytes.next_power_of_two(), BufferUsages::UNIFORM | BufferUsages::COPY_DST)
}

impl Queue {
    pub(crate) fn new(device: &wgpu::Device, raw: wgpu::Queue) -> Queue {
        Queue {
            raw,
            commands: Vec::new(),
            outcomes: Vec::new(),
            work: 0,
            ahead: Arc::default(),
            parameters: parameter_buffer(device, 2 * MAX_PARAMETER_BYTES),
            faults: create_buffer(device, BATCH_COMMANDS * ALIGNMENT, crate::memory::USAGE),
        }
    }

    /// Hands the open batch to the driver, with what `append` adds to it.
    pub(crate) fn submit(&mut self, device: &Device, append: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        let (commands, outcomes) = (std::mem::take(&mut self.commands), std::mem::take(&mut self.outcomes));
        let weight = commands.iter().map(|(command, _)| command.weight()).sum();
        self.work = 0;

        let mut encoder = device.raw.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        let records = (outcomes.len() * ALIGNMENT) as u64;
        if records > 0 {
            encoder.clear_buffer(&self.faults, 0, Some(records));
        }
        self.encode(&device.raw, &commands, &mut encoder);
        if records > 0 {
            let copy = create_buffer(&device.raw, records as usize, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            encoder.copy_buffer_to_buffer(&self.faults, 0, &copy, 0, records);
            let settle = fault::settler(copy.clone(), outcomes, Arc::clone(&device.loss));
            encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., settle);
        }
        append(&mut encoder);
        self.hand_over(encoder);

        let ahead = Arc::clone(&self.ahead);
        ahead.fetch_add(weight, Relaxed);
        self.raw.on_submitted_work_done(move || _ = ahead.fetch_sub(weight, Relaxed));
        if self.ahead.load(Relaxed) > MAX_AHEAD { device.wait() } else { device.health() }
    }

    fn hand_over(&self, encoder: wgpu::CommandEncoder) {
        self.raw.submit([encoder.finish()]);
        Activity::count(|counts| counts.submissions += 1);
    }

    fn encode(&mut self, device: &wgpu::Device, commands: &[(Command, usize)], encoder: &mut wgpu::CommandEncoder) {
        let (mut words, mut starts) = (Vec::<u32>::new(), Vec::new());
        for (command, _) in commands {
            starts.push(size_of_val(&words[..]) as u64);
            if let Command::Launch(launch) = command {
                words.extend(&launch.parameters);
                words.resize(words.len().next_multiple_of(ALIGNMENT / size_of::<u32>()), 0);
            }
        }
        // A binding has the size that its shader declares, which has room for more axes than a launch fills in.
        let needed = size_of_val(&words[..]) + MAX_PARAMETER_BYTES;
        if needed as u64 > self.parameters.size() {
            self.parameters = parameter_buffer(device, needed);
        }
        if !words.is_empty() {
            self.raw.write_buffer(&self.parameters, 0, bytemuck::cast_slice(&words));
        }

        let (mut pass, mut work) = (None, 0usize);
        for ((command, outcome), start) in commands.iter().zip(starts) {
            if work >= SUBMISSION_WORK {
                (pass, work) = (None, 0);
                self.hand_over(std::mem::replace(encoder, device.create_command_encoder(&Default::default())));
            }
            match command {
                Command::Clear(buffer, bytes) => {
                    pass = None;
                    encoder.clear_buffer(buffer, 0, Some(*bytes));
                }
                Command::Upload { staging, buffer, offset } => {
                    pass = None;
                    encoder.copy_buffer_to_buffer(staging, 0, buffer, *offset, staging.size());
                }
                Command::Launch(launch) => {
                    let begin =
                        || encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default()).forget_lifetime();
                    let pass = pass.get_or_insert_with(begin);
                    pass.set_pipeline(&launch.pipeline.raw);
                    pass.set_bind_group(0, &self.bind(device, launch, start, *outcome), &[]);
                    pass.dispatch_workgroups(launch.grid[0], launch.grid[1], 1);
                    work = work.saturating_add(launch.work);
                }
            }
        }
    }

    fn bind(&self, device: &wgpu::Device, launch: &Launch, parameters: u64, outcome: usize) -> wgpu::BindGroup {
        let entry = |binding, buffer, Range { start, end }| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset: start,
                size: NonZeroU64::new(end - start),
            }),
        };
        let (Launch { pipeline, bindings, .. }, record) = (launch, (outcome * ALIGNMENT) as u64);
        let mut entries = vec![entry(PARAMETERS, &self.parameters, parameters..parameters + pipeline.parameter_bytes)];
        if pipeline.reports_faults {
            entries.push(entry(FAULTS, &self.faults, record..record + fault::RECORD_BYTES as u64));
        }
        let operands = (FIRST_OPERAND..).zip(bindings);
        entries.extend(operands.map(|(binding, (buffer, bytes))| entry(binding, buffer, bytes.clone())));
        device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.layout,
            entries: &entries,
        })
    }
}

impl Device {
    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues `commands`, which do `work` on that many elements, in one batch. Their faults go to `outcome`.
    pub(crate) fn enqueue(&self, commands: Vec<Command>, work: usize, outcome: Option<Arc<Outcome>>) -> Result<()> {
        let mut queue = self.queue();
        let place = queue.outcomes.len();
        queue.commands.extend(commands.into_iter().map(|command| (command, place)));
        queue.outcomes.extend(outcome);
        queue.work = queue.work.saturating_add(work);
        if queue.commands.len() >= BATCH_COMMANDS || queue.work >= BATCH_WORK {
            queue.submit(self, |_| ())
        } else {
            Ok(())
        }
    }

    /// Runs all that has been queued.
    pub(crate) fn finish(&self) -> Result<()> {
        let mut queue = self.queue();
        if !queue.commands.is_empty() {
            queue.submit(self, |_| ())?;
        }
        drop(queue);
        self.wait()
    }
}
