//! One function, compiled for arguments of certain dtypes, layouts and contexts.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;
use strida_core::{Array, Context, Error, Result, error, trace};

use super::captures::{Captures, Capturing, Patch};
use super::executable::{Executable, Input};
use super::memory::Workspaces;
use super::products::{self, PackedWeights};
use super::recorder::Recording;
use super::tape::Origin;
use super::{cost, fuse, simplify};
use crate::Tensor;
use crate::buffer::cell::Cell;

/// What a function did with its traced arguments.
pub(super) struct Traced<N> {
    pub(super) results: Vec<Tensor>,
    /// The index of each argument that it wrote, with all the bytes that it spans. Only buffers can be.
    pub(super) updates: Vec<(usize, Tensor)>,
    pub(super) effects: Effects,
    /// Anything else that is needed at each run.
    pub(super) notes: N,
}

impl Traced<()> {
    pub(super) fn of(results: Vec<Tensor>) -> Traced<()> {
        Traced { results, updates: Vec::new(), effects: Effects::None, notes: () }
    }
}

/// What a function that was traced did beyond what its trace holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effects {
    /// Nothing that matters.
    None,
    /// It changed something that it depends on. The trace finishes this call, and cannot stand for a later one.
    Made,
    /// It changed something that stood in for its caller's, or memory that it had read. The trace cannot even finish this call.
    Lost,
}

/// What to do at the calls after the one that made a trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    Replay,
    /// The function changed its state. It may have been setting itself up, and deserves another try.
    Retrace,
    Never,
}

pub(super) struct Trace<N> {
    pub(super) key: Vec<u64>,
    arguments: usize,
    /// Its outputs are the results, the bytes of the written arguments and captures, and the cells that were left behind.
    pub(super) executable: Executable,
    pub(super) results: usize,
    pub(super) updated: Vec<usize>,
    pub(super) captures: Captures,
    pub(super) effects: Effects,
    pub(super) reuse: Reuse,
    /// The bytes that only this trace keeps alive.
    pub(super) own_bytes: usize,
    pub(super) notes: N,
}

impl<N> Trace<N> {
    /// Traces `function`, perhaps twice. Of the buffers that it captures, the `changing` ones become inputs.
    ///
    /// A function that works on more than one device has no trace.
    pub(super) fn new<E: From<Error>>(
        key: &[u64],
        arguments: Vec<Input>,
        mut changing: Vec<Weak<Cell>>,
        weights: &PackedWeights,
        mut function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>, E>,
    ) -> Result<Option<Trace<N>>, E> {
        let home =
            arguments.first().map_or_else(|| (*crate::Context::current()).clone(), |first| first.context.clone());
        loop {
            let may_read_more = !changing.is_empty();
            let recording = Recording::new(&home, Some(Capturing::new(arguments.len(), std::mem::take(&mut changing))));
            let stand_in = |(index, Input { dtype, layout, .. }): (usize, &Input)| {
                let storage = recording.storage(Origin::Input(index), layout.end() * dtype.size())?;
                Ok(Tensor::from(Array { dtype: *dtype, layout: layout.clone(), storage }))
            };
            let stand_ins = arguments.iter().enumerate().map(stand_in).collect::<Result<_>>()?;
            match trace::within(&recording.0, || function(stand_ins)) {
                // What it tried to read may be a buffer that was made an input. As a constant, that can be read.
                _ if may_read_more && recording.was_read() => {}
                _ if recording.has_strayed() => return Ok(None),
                traced => return Ok(Some(Trace::compile(key, arguments, &home, weights, recording, traced?)?)),
            }
        }
    }

    fn compile(
        key: &[u64],
        mut inputs: Vec<Input>,
        home: &Context,
        weights: &PackedWeights,
        recording: Recording,
        Traced { results: mut outputs, updates, effects, notes }: Traced<N>,
    ) -> Result<Trace<N>> {
        let (arguments, results, was_shared) = (inputs.len(), outputs.len(), recording.was_shared());
        let effects = if recording.was_overwritten()? { Effects::Lost } else { effects };
        let (updated, bytes): (Vec<_>, Vec<_>) = updates.into_iter().unzip();
        outputs.extend(bytes);
        let captures = recording.take_captures().expect("a trace has captures").finish(&recording.0, &mut outputs)?;
        inputs.extend(captures.inputs()?.iter().map(Input::like));

        let mut traced = recording.finish(&outputs)?;
        drop(outputs);
        simplify::simplify(&mut traced);
        let reuse = if effects == Effects::Lost {
            Reuse::Never
        } else if effects == Effects::Made || captures.leaves_buffers {
            Reuse::Retrace
        } else if was_shared || captures.writes_its_own() || cost::prefers_plain(&traced, &traced.outputs[results..]) {
            Reuse::Never
        } else {
            Reuse::Replay
        };
        let mut fused = fuse::fuse(&traced, home)?;
        drop(traced);
        products::improve(&mut fused, home, weights);
        let executable = Executable::new(fused, home, inputs)?;
        weights.prune();
        let own_bytes = executable.own_bytes() + captures.kept_bytes();
        Ok(Trace {
            key: key.to_vec(),
            arguments,
            executable,
            results,
            updated,
            captures,
            effects,
            reuse,
            own_bytes,
            notes,
        })
    }

    /// Whether the trace is for `arguments` like these.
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

    /// Whether running the executable on the arguments is all that there is to a call.
    #[inline(always)]
    pub(super) fn is_pure(&self) -> bool {
        self.captures.is_empty() && self.updated.is_empty() && self.reuse == Reuse::Replay
    }

    /// Runs everything, and changes nothing yet. `cells` gives that of an argument that is written.
    pub(super) fn run(
        &self,
        arguments: &[&Tensor],
        cells: impl Fn(usize) -> Arc<Cell>,
        workspaces: &Workspaces,
    ) -> Result<Outcome<'_>> {
        let writes = self.executable.outputs().len() > self.results + self.captures.left();
        if writes && self.writes_an_alias(arguments)? {
            return Err(error!(Trace, "compile", "the function writes memory that it sees twice"));
        }
        let (mut inputs, mut patches) = (arguments.iter().copied().cloned().collect::<Vec<_>>(), Vec::new());
        for &index in &self.updated {
            patches.push(Patch::new(cells(index), arguments[index].dtype, &mut inputs[index])?);
        }
        inputs.extend(self.captures.inputs_to_run(&mut patches)?);
        let inputs: SmallVec<[_; 16]> = inputs.iter().collect();
        let mut outputs: Vec<_> = self.executable.run(&inputs, workspaces)?;
        for output in outputs.iter_mut().filter(|output| writes && output.data.is_volatile()) {
            *output = output.copy()?;
        }
        Ok(Outcome { outputs, patches, captures: &self.captures })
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
            let [start, end] = match (storage.as_ptr().addr(), tensor.spec().byte_range()) {
                (0, _) => [storage.id(), storage.id() + 1],
                (base, bytes) => [base + bytes.start, base + bytes.end],
            };
            spans.push((start, end, is_written));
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

/// A run that has succeeded, with its writes yet to be made.
pub(super) struct Outcome<'a> {
    outputs: Vec<Tensor>,
    patches: Vec<Patch>,
    captures: &'a Captures,
}

impl Outcome<'_> {
    /// Makes the writes, and gives the results. Any snapshot of the written memory turns its write into a copy.
    pub(super) fn commit(mut self) -> Result<Vec<Tensor>> {
        self.captures.fill_left(self.outputs.drain(self.outputs.len() - self.captures.left()..))?;
        let bytes = self.outputs.split_off(self.outputs.len() - self.patches.len());
        self.patches.into_iter().zip(bytes).try_for_each(|(patch, bytes)| patch.apply(bytes))?;
        Ok(self.outputs)
    }
}
