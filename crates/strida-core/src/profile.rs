//! A record of the kernels that a thread runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use crate::op::{ElementOp, HasSpec, Op};
use crate::watch::{Watch, is_watched};
use crate::{Activity, Result, reserve};

/// The runs of one kernel on operands of the same dtypes and shapes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The operations that the kernel does in one pass, in order.
    pub operations: Vec<&'static str>,
    /// The operands and results, such as `f32[8, 4], f32[4] -> f32[8]`.
    pub signature: String,
    /// How often it ran.
    pub calls: usize,
    /// The time that all its runs took, or zero on a target with no clock.
    pub time: Duration,
    /// The bytes in the operands and results of all its runs. A broadcast element counts once.
    pub bytes: usize,
    /// The launches on a GPU that all its runs took.
    pub dispatches: usize,
    /// Whether a GPU had no kernel for some of it, which therefore ran on the host.
    pub through_host: bool,
}

/// The kernels that some code ran, in the order of their first runs. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    entries: Vec<Entry>,
    places: HashMap<(Vec<&'static str>, String), usize>,
}

impl Profile {
    /// One entry for each distinct kernel.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The number of times that any kernel ran.
    pub fn calls(&self) -> usize {
        self.entries.iter().map(|entry| entry.calls).sum()
    }

    /// Makes room for one more entry.
    fn make_room(&mut self) -> Result<()> {
        let Profile { entries, places } = self;
        let bytes = 2 * size_of_val(&entries[..]);
        reserve::retry(|| entries.try_reserve(1).and_then(|()| places.try_reserve(1)).map_err(|_| bytes))
    }

    fn add(&mut self, run: &Entry) {
        let next = self.entries.len();
        let place = *self.places.entry((run.operations.clone(), run.signature.clone())).or_insert(next);
        match self.entries.get_mut(place) {
            Some(entry) => {
                entry.calls += run.calls;
                entry.time += run.time;
                entry.bytes = entry.bytes.saturating_add(run.bytes);
                entry.dispatches += run.dispatches;
                entry.through_host |= run.through_host;
            }
            None => self.entries.push(run.clone()),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7} {:>12} {:>14} {:>7}  kernel", "calls", "µs", "bytes", "GB/s")?;
        for Entry { operations, signature, calls, time, bytes, through_host, .. } in &self.entries {
            let (micros, rate) = (time.as_secs_f64() * 1e6, *bytes as f64 / time.as_nanos().max(1) as f64);
            write!(f, "\n{calls:>7} {micros:>12.1} {bytes:>14} {rate:>7.1}  {}: {signature}", operations.join(" > "))?;
            if *through_host {
                write!(f, " (through the host)")?;
            }
        }
        Ok(())
    }
}

thread_local! {
    static PROFILES: RefCell<Vec<Weak<RefCell<Profile>>>> = const { RefCell::new(Vec::new()) };
}

/// Records the kernels that its thread runs while it lives.
pub struct Profiler {
    profile: Rc<RefCell<Profile>>,
    _watch: Watch,
}

impl Profiler {
    /// Starts to record.
    pub fn start() -> Profiler {
        let profile = Rc::default();
        PROFILES.with_borrow_mut(|profiles| {
            profiles.retain(|other| other.strong_count() > 0);
            profiles.push(Rc::downgrade(&profile));
        });
        Profiler { profile, _watch: Watch::new() }
    }

    /// Stops, and gives what ran.
    pub fn finish(self) -> Profile {
        self.profile.take()
    }
}

/// Whether this thread has a profiler, for whose sake a backend finishes each operation before it returns.
pub fn is_recording() -> bool {
    is_watched() && !listeners().is_empty()
}

/// Calls `run`, which runs `op`, and tells this thread's profilers.
#[cold]
pub fn measure<T>(
    op: &Op<'_>,
    inputs: &[impl HasSpec],
    outputs: &[impl HasSpec],
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    record(run, || {
        let specs: Vec<_> = inputs.iter().map(HasSpec::spec).chain(outputs.iter().map(HasSpec::spec)).collect();
        let names: Vec<_> = specs.iter().map(ToString::to_string).collect();
        let signature = format!("{} -> {}", names[..inputs.len()].join(", "), names[inputs.len()..].join(", "));
        let bytes = specs.iter().map(|spec| spec.layout.unbroadcast().len() * spec.dtype.size());
        let is_copy = matches!(op, Op::Element(ElementOp::Cast(dtype)) if *dtype == specs[0].dtype);
        (if is_copy { vec!["copy"] } else { op.operations() }, signature, bytes.fold(0, usize::saturating_add))
    })
}

/// Calls `run`, which copies `bytes` bytes to or from a device, and tells this thread's profilers.
pub fn measure_transfer<T>(name: &'static str, bytes: usize, run: impl FnOnce() -> Result<T>) -> Result<T> {
    record(run, || (vec![name], format!("{bytes} bytes"), bytes))
}

/// `describe` gives an entry's operations, signature and bytes.
fn record<T>(
    run: impl FnOnce() -> Result<T>,
    describe: impl FnOnce() -> (Vec<&'static str>, String, usize),
) -> Result<T> {
    let listeners = listeners();
    if listeners.is_empty() {
        return run();
    }
    listeners.iter().try_for_each(|profile| profile.borrow_mut().make_room())?;
    // WebAssembly with no system has no clock.
    let start = cfg!(not(all(target_family = "wasm", target_os = "unknown"))).then(Instant::now);
    let (outcome, Activity { dispatches, host_runs, .. }) = Activity::of(run);
    let time = start.map_or(Duration::ZERO, |start| start.elapsed());
    let (operations, signature, bytes) = describe();
    let entry = Entry { operations, signature, calls: 1, time, bytes, dispatches, through_host: host_runs > 0 };
    listeners.iter().for_each(|profile| profile.borrow_mut().add(&entry));
    outcome
}

fn listeners() -> Vec<Rc<RefCell<Profile>>> {
    PROFILES.try_with(|profiles| profiles.borrow().iter().filter_map(Weak::upgrade).collect()).unwrap_or_default()
}
