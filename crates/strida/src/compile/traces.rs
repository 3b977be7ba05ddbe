//! The bounded cache of one function's traces. [`compile`](super::compile()) is built on it, and so is a binding's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;
use strida_core::{Array, Error, Result, trace};

use super::captures::{Captures, Capturing};
use super::executable::{Executable, Input};
use super::memory::Workspaces;
use super::products::{self, PackedWeights};
use super::recorder::Recording;
use super::tape::Origin;
use super::types::{Tensors, gather};
use super::{cost, fuse, simplify};
use crate::buffer::cell::Cell;
use crate::{Context, Tensor};

/// The most traces that are kept of one function.
const MAX_TRACES: usize = 256;
/// The most bytes of constants that those before the newest may keep alive by themselves.
const MAX_OWN_BYTES: usize = 256 << 20;
/// The most working memory that is kept between calls. For more, a trip to the context's pool costs next to nothing.
const MAX_KEPT_BYTES: usize = 256 << 10;
/// The traces that may be made in a row. A function that needs more runs as plain code, but for one call in
/// `CALLS_PER_TRACE`, so that tracing never takes much of its time.
const BURST: usize = 64;
const CALLS_PER_TRACE: usize = 256;

/// What a function did with its traced arguments.
pub struct Traced<N> {
    /// What it returned.
    pub outputs: Vec<Tensor>,
    /// For a language whose arrays are mutable: the index of each argument that it wrote, with the final values.
    pub updates: Vec<(usize, Tensor)>,
    /// Anything that the caller needs at each run, such as how the outputs nest.
    pub notes: N,
}

impl Traced<()> {
    /// A function that only returned `outputs`.
    pub fn of(outputs: Vec<Tensor>) -> Traced<()> {
        Traced { outputs, updates: Vec::new(), notes: () }
    }
}

/// A function, compiled for arguments of certain dtypes, layouts and contexts.
pub struct Trace<N> {
    key: Vec<u64>,
    arguments: usize,
    pub(super) executable: Executable,
    pub(super) captures: Captures,
    updated: Vec<usize>,
    /// Whether it writes an argument or a capture.
    writes: bool,
    prefers_plain: bool,
    own_bytes: usize,
    notes: N,
}

impl<N> Trace<N> {
    /// The function's [notes](Traced::notes).
    pub fn notes(&self) -> &N {
        &self.notes
    }

    /// The number of tensors that a run gives.
    pub fn results(&self) -> usize {
        self.executable.outputs().len() - self.captures.written()
    }

    /// The indices of the arguments that the function [writes](Traced::updates).
    pub fn updated(&self) -> &[usize] {
        &self.updated
    }

    /// The number of elements that a run reads and writes.
    pub fn work(&self) -> usize {
        self.executable.work
    }

    #[inline(always)]
    pub(super) fn suits(&self, arguments: &[&Tensor]) -> bool {
        // A plain loop is always inlined, which is a tenth of a small kernel's time.
        for (input, tensor) in self.executable.inputs().iter().zip(arguments) {
            if !input.suits(tensor) {
                return false;
            }
        }
        arguments.len() == self.arguments
    }

    /// Whether the function writes memory that it also sees under another name, which a trace takes to be distinct.
    fn writes_an_alias(&self, arguments: &[&Tensor]) -> Result<bool> {
        let given =
            arguments.iter().enumerate().map(|(index, &tensor)| Ok((tensor.clone(), self.updated.contains(&index))));
        let (mut spans, mut alive) = (Vec::new(), Vec::new());
        for memory in given.chain(self.captures.read_all()) {
            let (tensor, is_written) = memory?;
            let storage = tensor.data.storage()?;
            // Memory without an address is known by its identity, which no address in use can be.
            let (start, len) =
                storage.as_bytes().map_or((storage.id(), 1), |bytes| (bytes.as_ptr().addr(), bytes.len()));
            spans.push((start, start + len, is_written));
            alive.push(tensor);
        }
        spans.sort_unstable();
        let (mut reached, mut written) = (0, 0);
        Ok(spans.into_iter().any(|(start, end, is_written)| {
            let overlaps = start < if is_written { reached } else { written };
            (reached, written) = (reached.max(end), if is_written { written.max(end) } else { written });
            overlaps
        }))
    }
}

/// The traces of one function, with the packed weights and the working memory that they share.
pub struct Traces<N> {
    table: Mutex<Table<N>>,
    weights: PackedWeights,
    pub(super) workspaces: Workspaces,
}

struct Table<N> {
    /// The most recently used is last.
    traces: Vec<Arc<Trace<N>>>,
    /// Captured buffers that have been seen to change.
    changing: Vec<Weak<Cell>>,
    /// Calls that have not been spent on tracing.
    credit: usize,
}

impl<N> Default for Traces<N> {
    fn default() -> Traces<N> {
        Traces::keeping(MAX_KEPT_BYTES)
    }
}

impl<N> Traces<N> {
    /// A cache that keeps up to `bytes` of working memory between runs.
    pub(super) fn keeping(bytes: usize) -> Traces<N> {
        let table = Table { traces: Vec::new(), changing: Vec::new(), credit: BURST * CALLS_PER_TRACE };
        Traces { table: Mutex::new(table), weights: PackedWeights::default(), workspaces: Workspaces::new(bytes) }
    }

    /// The trace to [`run`](Self::run) for `arguments`, and for whatever else `key` stands for. If there is none yet,
    /// `function` is called on traced tensors like them, perhaps twice.
    ///
    /// `None` means that the function should be called as plain code: when another trace is recording it, when it writes
    /// memory that it sees twice or a small part of a large array, and when it has needed too many traces lately.
    pub fn select<E: From<Error>>(
        &self,
        key: &[u64],
        arguments: &[&Tensor],
        function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>, E>,
    ) -> Result<Option<Arc<Trace<N>>>, E> {
        self.select_or(key, arguments, |inputs| match self.spend_credit() {
            true => self.trace(key, inputs, function).map(Some),
            false => Ok(None),
        })
    }

    /// Like [`select`](Self::select), with `make` to decide on a missing trace.
    pub(super) fn select_or<E: From<Error>>(
        &self,
        key: &[u64],
        arguments: &[&Tensor],
        make: impl FnOnce(Vec<Input>) -> Result<Option<Arc<Trace<N>>>, E>,
    ) -> Result<Option<Arc<Trace<N>>>, E> {
        if trace::active().is_some() {
            return Ok(None);
        }
        let found = match self.find(key, |trace| trace.suits(arguments)) {
            None if arguments.iter().any(|tensor| tensor.is_traced()) => None,
            None => make(arguments.iter().copied().map(Input::like).collect())?,
            found => found,
        };
        Ok(match found {
            Some(trace) if !(trace.writes && (trace.prefers_plain || trace.writes_an_alias(arguments)?)) => Some(trace),
            _ => None,
        })
    }

    pub(super) fn find(&self, key: &[u64], suits: impl Fn(&Trace<N>) -> bool) -> Option<Arc<Trace<N>>> {
        let found = {
            let mut table = self.table();
            table.credit = (table.credit + 1).min(BURST * CALLS_PER_TRACE);
            let place = table.traces.iter().rposition(|trace| suits(trace) && trace.key.iter().eq(key))?;
            if place + 1 < table.traces.len() {
                table.traces[place..].rotate_left(1);
            }
            table.traces.last().cloned()
        };
        found.filter(|trace| trace.captures.hold()).or_else(|| {
            self.forget_stale();
            None
        })
    }

    /// Forgets the traces whose captures have changed, and notes which did.
    #[cold]
    fn forget_stale(&self) {
        // Cells are locked and memory is dropped outside the table's lock, since either may wait or call foreign code.
        let mut stale = self.table().traces.clone();
        stale.retain(|trace| !trace.captures.hold());
        let changed: Vec<_> = stale.iter().flat_map(|trace| trace.captures.changed()).collect();
        let mut table = self.table();
        table.traces.retain(|trace| !stale.iter().any(|other| Arc::ptr_eq(trace, other)));
        table.changing.extend(changed);
        table.changing.retain(|cell| cell.strong_count() > 0);
        table.changing.sort_unstable_by_key(Weak::as_ptr);
        table.changing.dedup_by_key(|cell| cell.as_ptr());
        drop(table);
        drop(stale);
        self.weights.prune();
    }

    /// Forgets every trace, because something that the function depends on has changed.
    pub fn clear(&self) {
        let traces = std::mem::take(&mut self.table().traces);
        drop(traces);
        self.weights.prune();
    }

    fn spend_credit(&self) -> bool {
        let credit = &mut self.table().credit;
        credit.checked_sub(CALLS_PER_TRACE).inspect(|&left| *credit = left).is_some()
    }

    /// Traces `function` on `arguments`, and keeps the result.
    pub(super) fn trace<E: From<Error>>(
        &self,
        key: &[u64],
        arguments: Vec<Input>,
        mut function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>, E>,
    ) -> Result<Arc<Trace<N>>, E> {
        let home = arguments.first().map_or_else(|| (*Context::current()).clone(), |first| first.context.clone());
        let mut changing = self.table().changing.clone();
        let (recording, traced) = loop {
            let may_read_fewer = !changing.is_empty();
            let recording = Recording::new(&home, Some(Capturing::new(arguments.len(), std::mem::take(&mut changing))));
            let stand_in = |(index, Input { dtype, layout, .. }): (usize, &Input)| {
                let storage = recording.storage(Origin::Input(index), layout.end() * dtype.size())?;
                Ok(Tensor::from(Array { dtype: *dtype, layout: layout.clone(), storage }))
            };
            let stand_ins = arguments.iter().enumerate().map(stand_in).collect::<Result<_>>()?;
            match trace::within(&recording.0, || function(stand_ins)) {
                // What it read may be a buffer that was made an input. As a constant, that can be read.
                _ if may_read_fewer && recording.was_read() => {}
                traced => break (recording, traced?),
            }
        };
        let trace = Arc::new(self.compile(key, arguments, recording, traced)?);
        self.keep(Arc::clone(&trace));
        Ok(trace)
    }

    fn compile(
        &self,
        key: &[u64],
        mut inputs: Vec<Input>,
        recording: Recording,
        traced: Traced<N>,
    ) -> Result<Trace<N>> {
        let (Traced { mut outputs, updates, notes }, home) = (traced, recording.0.home().clone());
        let (updated, values): (Vec<_>, Vec<_>) = updates.into_iter().unzip();
        outputs.extend(values);
        let captures = recording.take_captures().expect("a trace has captures").finish(&mut outputs)?;
        let arguments = inputs.len();
        inputs.extend(captures.inputs()?.iter().map(Input::like));

        let mut traced = recording.finish(&outputs)?;
        drop(outputs);
        simplify::simplify(&mut traced);
        let written = updated.len() + captures.written();
        let prefers_plain = cost::prefers_plain(&traced, written);
        let mut fused = fuse::fuse(&traced, &home)?;
        drop(traced);
        products::improve(&mut fused, &home, &self.weights);
        let executable = Executable::new(fused, &home, inputs)?;
        self.weights.prune();
        Ok(Trace {
            key: key.to_vec(),
            arguments,
            writes: written > 0,
            prefers_plain,
            own_bytes: executable.own_bytes(),
            executable,
            captures,
            updated,
            notes,
        })
    }

    fn keep(&self, trace: Arc<Trace<N>>) {
        let mut table = self.table();
        let held = table.traces.iter().rev().scan(0, |bytes, trace| {
            *bytes += trace.own_bytes;
            Some(*bytes)
        });
        let surplus =
            table.traces.len() - held.take(MAX_TRACES - 1).take_while(|&bytes| bytes <= MAX_OWN_BYTES).count();
        let evicted: Vec<_> = table.traces.drain(..surplus).collect();
        table.traces.push(trace);
        drop(table);
        drop(evicted);
    }

    /// Runs `trace`, which was just [selected](Self::select) for `arguments`. It gives the outputs, and then the values to
    /// write over the [updated](Trace::updated) arguments.
    ///
    /// # Panics
    ///
    /// The arguments are not like those that it was selected for.
    #[inline]
    pub fn run<R: Tensors>(&self, trace: &Trace<N>, arguments: &[&Tensor]) -> Result<R> {
        assert!(trace.suits(arguments), "a trace runs on the arguments that it was selected for");
        if trace.captures.is_empty() && trace.updated.is_empty() {
            return trace.executable.run(arguments, &self.workspaces);
        }
        gather(self.run_with_effects(trace, arguments)?)
    }

    #[inline(never)]
    fn run_with_effects(&self, trace: &Trace<N>, arguments: &[&Tensor]) -> Result<Vec<Tensor>> {
        let captured = trace.captures.inputs()?;
        let inputs: SmallVec<[_; 16]> = arguments.iter().copied().chain(&captured).collect();
        let mut outputs: Vec<_> = trace.executable.run(&inputs, &self.workspaces)?;
        // Snapshots would make the writes copy.
        drop(inputs);
        drop(captured);
        if trace.writes {
            for output in outputs.iter_mut().filter(|output| output.data.is_volatile()) {
                *output = output.copy()?;
            }
        }
        trace.captures.write(outputs.drain(trace.results()..))?;
        Ok(outputs)
    }

    fn table(&self) -> MutexGuard<'_, Table<N>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
