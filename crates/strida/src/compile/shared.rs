//! [`compile`](super::compile()) for a language whose arrays are [`Buffer`]s, so that a function may write its arguments
//! and return views of them.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;
use strida_core::{Access, DType, Error, Layout, Result, trace};
use strida_threads::fork::Foreign;

use super::Recorder;
use super::cache::{Budget, Cache};
use super::trace::{Effects, Trace, Traced};
use crate::{Buffer, Tensor};

/// The traces of a function of buffers. Each has notes of the binding's own, such as how its results nest.
pub struct BufferTraces<N: 'static>(Cache<Notes<N>>);

/// What came of calling a function on traced buffers.
pub struct Called<N> {
    /// The buffers that it returned.
    pub returned: Vec<Buffer>,
    /// What else it did.
    pub effects: Effects,
    /// The binding's notes.
    pub notes: N,
}

struct Notes<N: 'static> {
    returned: Vec<Returned>,
    theirs: Foreign<N>,
}

/// Where a returned buffer comes from.
enum Returned {
    /// The next result of the run, which nothing else shares.
    Own,
    /// The next result is all its memory, which it views like this.
    First(Layout),
    /// It views the memory of this earlier one.
    Like(usize, Layout),
    /// It views this argument's memory, counting from the argument's lowest element.
    Argument(usize, Layout),
    Captured(Buffer),
}

/// A call for which there is a trace.
pub struct Replay<'a, N: 'static> {
    cache: &'a Cache<Notes<N>>,
    trace: Arc<Trace<Notes<N>>>,
}

/// What a call gives.
pub type Buffers = SmallVec<[Buffer; 2]>;

impl<N> Default for BufferTraces<N> {
    fn default() -> Self {
        BufferTraces(Cache::new(Budget::COMPILED))
    }
}

impl<N> BufferTraces<N> {
    /// The way to make a call on arguments with these `snapshots`, and with whatever else `key` stands for. `None` means
    /// that the function should be called as plain code.
    ///
    /// If there is no trace whose notes `hold`, then `function` is called on traced buffers, perhaps twice.
    #[inline]
    pub fn select<E: From<Error>>(
        &self,
        key: &[u64],
        snapshots: &[Tensor],
        hold: impl Fn(&N) -> bool,
        mut function: impl FnMut(&[Buffer]) -> Result<Called<N>, E>,
    ) -> Result<Option<Replay<'_, N>>, E> {
        let record = |traced: Vec<Tensor>| {
            let arguments: Vec<_> = traced.into_iter().map(Buffer::adopt).collect();
            Ok::<_, E>(describe(&arguments, function(&arguments)?)?)
        };
        let trace = self.0.select(key, &references(snapshots), |notes| hold(&notes.theirs), record)?;
        Ok(trace.map(|trace| Replay { cache: &self.0, trace }))
    }
}

#[inline(always)]
fn references(snapshots: &[Tensor]) -> SmallVec<[&Tensor; 8]> {
    snapshots.iter().collect()
}

/// What a function did with its `arguments`.
fn describe<N>(
    arguments: &[Buffer],
    Called { returned, mut effects, notes: theirs }: Called<N>,
) -> Result<Traced<Notes<N>>> {
    let (trace, mut results) = (trace::active().expect("the function is being traced"), Vec::new());
    let bytes = |buffer: &Buffer| buffer.cell.lock("read")?.whole(DType::U8);
    let (of_arguments, of_returned) = (first_places(arguments), first_places(&returned));
    let mut origin = |(place, buffer): (usize, &Buffer)| {
        let (memory, layout) = (buffer.memory_id(), buffer.layout.clone());
        if let Some(&argument) = of_arguments.get(&memory) {
            return Ok(Returned::Argument(argument, layout));
        }
        if of_returned[&memory] < place && Recorder::of(&trace).made(&buffer.cell) {
            return Ok(Returned::Like(of_returned[&memory], layout));
        }
        let values = buffer.read()?;
        Ok(if !Recorder::of(&trace).made(&buffer.cell) {
            // Another library's memory may be new at each call.
            if effects == Effects::None
                && buffer.cell.lock("read")?.data().stored().is_some_and(|storage| storage.access() == Access::Shared)
            {
                effects = Effects::Made;
            }
            Returned::Captured(buffer.clone())
        } else if values.data.is_covered_by(values.dtype, &layout) {
            results.push(values);
            Returned::Own
        } else {
            results.push(buffer.base()?.read()?);
            Returned::First(layout)
        })
    };
    let returned = returned.iter().enumerate().map(&mut origin).collect::<Result<_>>()?;
    let written = arguments.iter().enumerate().filter(|(_, argument)| argument.version() > 0);
    let updates = written.map(|(index, argument)| Ok((index, bytes(argument)?))).collect::<Result<_>>()?;
    Ok(Traced { results, updates, effects, notes: Notes { returned, theirs: Foreign::new(theirs) } })
}

/// For each memory, the place of the first of `buffers` that views it.
fn first_places(buffers: &[Buffer]) -> HashMap<usize, usize> {
    buffers.iter().enumerate().rev().map(|(place, buffer)| (buffer.memory_id(), place)).collect()
}

impl<N> Replay<'_, N> {
    /// The binding's notes.
    pub fn notes(&self) -> &N {
        &self.trace.notes.theirs
    }

    /// The number of elements that the run reads and writes.
    pub fn work(&self) -> usize {
        self.trace.executable.work
    }

    /// Whether the function has no effect but to return one new buffer.
    pub fn is_simple(&self) -> bool {
        self.trace.is_pure() && matches!(self.trace.notes.returned[..], [Returned::Own])
    }

    /// The values of that buffer, given the `snapshots` that this was selected for. After an error, see [`Self::abandon`].
    ///
    /// # Panics
    ///
    /// The call is not [simple](Self::is_simple), or the snapshots are unlike those.
    #[inline(always)]
    pub fn run_simple(&self, snapshots: &[Tensor]) -> Result<Tensor> {
        let snapshots = references(snapshots);
        assert!(self.is_simple() && self.trace.suits(&snapshots), "the call is the simple one that was selected");
        self.trace.executable.run(&snapshots, &self.cache.workspaces)
    }

    /// Makes the call on `arguments`, whose `snapshots` it empties. An outer error means that nothing has changed: see
    /// [`Self::abandon`]. An inner one is the call's.
    ///
    /// # Panics
    ///
    /// The snapshots are unlike those that this was selected for.
    pub fn run(&self, arguments: &[&Buffer], snapshots: &mut SmallVec<[Tensor; 8]>) -> Result<Result<Buffers>> {
        assert!(self.trace.suits(&references(snapshots)), "the call is the one that was selected");
        let cell = |index: usize| Arc::clone(&arguments[index].cell);
        let outcome = self.trace.run(&references(snapshots), cell, &self.cache.workspaces)?;
        snapshots.clear();
        Ok(outcome.commit().and_then(|results| self.buffers(arguments, results)))
    }

    /// Makes way for the function to be called as plain code, after a run has failed with `error`. That either copes, or
    /// gives the very error of plain code.
    ///
    /// # Errors
    ///
    /// The `error` itself, if it [is late](Error::is_late).
    pub fn abandon(self, error: Error) -> Result<()> {
        drop(self.trace);
        self.cache.recover(error)
    }

    fn buffers(&self, arguments: &[&Buffer], results: Vec<Tensor>) -> Result<Buffers> {
        let (mut results, mut buffers) = (results.into_iter(), Buffers::new());
        let mut next = || results.next().expect("there is a result for each new memory");
        for returned in &self.trace.notes.returned {
            buffers.push(match returned {
                Returned::Own => own(next())?,
                Returned::First(layout) => own(next())?.view(|_| Ok(layout.clone()))?,
                Returned::Like(earlier, layout) => buffers[*earlier].view(|_| Ok(layout.clone()))?,
                Returned::Argument(index, layout) => {
                    arguments[*index].view(|whole| Ok(layout.starting_at(whole.start() + layout.start())))?
                }
                Returned::Captured(buffer) => buffer.clone(),
            });
        }
        Ok(buffers)
    }
}

/// A buffer over memory of its own, in which `values` are arranged as they were traced.
fn own(values: Tensor) -> Result<Buffer> {
    Buffer::new(if values.is_whole() { values } else { values.copy_for_writing()? })
}
