//! The bounded cache of one function's traces, and the choice at each call between a trace and the function itself.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use strida_core::{Context, Error, ErrorKind, Result, Spec, trace};
use strida_threads::sync::{Mutex, MutexGuard};

use super::executable::Input;
use super::memory::Workspaces;
use super::products::PackedWeights;
use super::trace::{Effects, Reuse, Trace, Traced};
use super::types::{Tensors, gather};
use crate::Tensor;
use crate::buffer::cell::Cell;
use crate::grad::is_differentiating;
use crate::tensor::Data;

/// The most traces that are kept of one function.
const MAX_TRACES: usize = 1024;
/// The most bytes of constants that those before the newest may keep alive by themselves.
const MAX_OWN_BYTES: usize = 256 << 20;
/// The calls that pay for a trace, once a [`Budget`] is spent. The others run as plain code.
const CALLS_PER_TRACE: usize = 256;
/// Plain code fuses pending arguments with what uses them. That outweighs a replay when they are one part in this many
/// of its work.
const PENDING_SHARE: usize = 8;

/// What a function's traces may take.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The traces that may be made in a row.
    burst: usize,
    /// The most working memory that is kept between calls.
    kept_bytes: usize,
}

impl Budget {
    /// Shapes that never come again should not cost much, and large memory is quick to get from the context's pool.
    pub(super) const COMPILED: Budget = Budget { burst: 64, kept_bytes: 256 << 10 };
    /// Every shape has been asked for, and a run should allocate nothing.
    pub(super) const PREPARED: Budget = Budget { burst: MAX_TRACES, kept_bytes: usize::MAX };
}

/// The traces of one function, with the packed weights and the working memory that they share.
pub(super) struct Cache<N> {
    /// No cell is locked and no trace is dropped under this lock, since either may wait or call foreign code.
    table: Mutex<Table<N>>,
    weights: PackedWeights,
    pub(super) workspaces: Workspaces,
    budget: Budget,
}

struct Table<N> {
    /// By [`digest`].
    entries: HashMap<u64, Entry<N>>,
    /// The trace that was used last, which is found without a digest.
    latest: Option<Arc<Trace<N>>>,
    /// Captured buffers that have been seen to change.
    changing: Vec<Weak<Cell>>,
    calls: usize,
    /// The count of calls by which the traces so far will have been paid for.
    paid_at: usize,
}

struct Entry<N> {
    /// Kept only if it is to be replayed.
    trace: Option<Arc<Trace<N>>>,
    reuse: Reuse,
    used_at: usize,
}

/// A hash of what a trace is for.
fn digest<'a>(key: &[u64], arguments: impl Iterator<Item = (Spec<'a>, &'a Context)>) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    arguments.for_each(|(spec, context)| (spec, std::ptr::from_ref(&**context).addr()).hash(&mut hasher));
    hasher.finish()
}

fn digest_of_inputs(key: &[u64], inputs: &[Input]) -> u64 {
    digest(key, inputs.iter().map(|input| (Spec { dtype: input.dtype, layout: &input.layout }, &input.context)))
}

impl<N> Cache<N> {
    pub(super) fn new(budget: Budget) -> Cache<N> {
        let table = Table { entries: HashMap::new(), latest: None, changing: Vec::new(), calls: 0, paid_at: 0 };
        Cache {
            table: Mutex::new(table),
            weights: PackedWeights::default(),
            workspaces: Workspaces::new(budget.kept_bytes),
            budget,
        }
    }

    /// The trace for `arguments`, and for whatever else `key` stands for. If there is none whose notes `hold`, it is
    /// made of `function`. `None` means that the function should be called as plain code.
    #[inline]
    pub(super) fn select<E: From<Error>>(
        &self,
        key: &[u64],
        arguments: &[&Tensor],
        hold: impl Fn(&N) -> bool,
        function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>, E>,
    ) -> Result<Option<Arc<Trace<N>>>, E> {
        // Another trace records the function as part of its own. A derivative may flow through anything that it captures.
        if trace::active().is_some() || is_differentiating() {
            return Ok(None);
        }
        let is_unfit = |tensor: &&Tensor| {
            tensor.is_traced() || matches!(tensor.data, Data::Tracked(_)) || tensor.context() != arguments[0].context()
        };
        match self.find(key, arguments) {
            Ok(trace) if trace.captures.hold() && hold(&trace.notes) => {
                let pending: usize =
                    arguments.iter().filter(|tensor| tensor.is_pending()).map(|tensor| tensor.len()).sum();
                Ok((pending <= trace.executable.work / PENDING_SHARE).then_some(trace))
            }
            Err(Reuse::Never) => Ok(None),
            _ if arguments.iter().any(is_unfit) => Ok(None),
            _ if !self.pay() => Ok(None),
            _ => self
                .trace(key, arguments.iter().copied().map(Input::like).collect(), function)
                .map(|trace| trace.filter(|trace| trace.effects != Effects::Lost)),
        }
    }

    /// The trace that is kept for `arguments`, or else what to do about there being none.
    #[inline]
    fn find(&self, key: &[u64], arguments: &[&Tensor]) -> Result<Arc<Trace<N>>, Reuse> {
        let suits = |trace: &&Arc<Trace<N>>| trace.suits(arguments) && trace.key.iter().eq(key);
        let table = &mut *self.table();
        table.calls += 1;
        if let Some(latest) = table.latest.as_ref().filter(suits) {
            return Ok(Arc::clone(latest));
        }
        let digest = digest(key, arguments.iter().map(|tensor| (tensor.spec(), &**tensor.context())));
        let entry = table.entries.get_mut(&digest).ok_or(Reuse::Retrace)?;
        entry.used_at = table.calls;
        let trace = entry.trace.as_ref().filter(suits).ok_or(entry.reuse)?;
        table.latest = Some(Arc::clone(trace));
        Ok(Arc::clone(trace))
    }

    /// Whether the budget allows one more trace, which is then charged to it.
    fn pay(&self) -> bool {
        let table = &mut *self.table();
        let paid_at = table.paid_at.max(table.calls) + CALLS_PER_TRACE;
        let is_allowed = paid_at - table.calls <= self.budget.burst * CALLS_PER_TRACE;
        table.paid_at = if is_allowed { paid_at } else { table.paid_at };
        is_allowed
    }

    /// The trace for `inputs`, which is made of `function` unless it is kept.
    pub(super) fn plan(
        &self,
        key: &[u64],
        inputs: Vec<Input>,
        function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>>,
    ) -> Result<Arc<Trace<N>>> {
        let kept = self.table().entries.get(&digest_of_inputs(key, &inputs)).and_then(|entry| entry.trace.clone());
        let suits = |trace: &Arc<Trace<N>>| trace.key == key && trace.executable.inputs().starts_with(&inputs);
        match kept.filter(|trace| suits(trace) && trace.captures.hold()) {
            Some(trace) => Ok(trace),
            None => self.trace(key, inputs, function)?.ok_or_else(super::recorder::strayed),
        }
    }

    #[inline(never)]
    fn trace<E: From<Error>>(
        &self,
        key: &[u64],
        inputs: Vec<Input>,
        function: impl FnMut(Vec<Tensor>) -> Result<Traced<N>, E>,
    ) -> Result<Option<Arc<Trace<N>>>, E> {
        let (digest, changing) = (digest_of_inputs(key, &inputs), self.forget_stale());
        let trace = Trace::new(key, inputs, changing, &self.weights, function)?.map(Arc::new);
        let mut table = self.table();
        let reuse = match (
            table.entries.get(&digest).map(|entry| entry.reuse),
            trace.as_ref().map_or(Reuse::Never, |trace| trace.reuse),
        ) {
            (Some(Reuse::Retrace), Reuse::Retrace) => Reuse::Never,
            (_, reuse) => reuse,
        };
        let (kept, used_at) = (trace.clone().filter(|_| reuse == Reuse::Replay), table.calls);
        let forgotten =
            (table.entries.remove(&digest), table.make_room(), std::mem::replace(&mut table.latest, kept.clone()));
        table.entries.insert(digest, Entry { trace: kept, reuse, used_at });
        drop(table);
        drop(forgotten);
        Ok(trace)
    }

    /// Forgets the traces whose captures have changed, and gives all the buffers that ever have.
    fn forget_stale(&self) -> Vec<Weak<Cell>> {
        let capturing = |entry: &Entry<N>| entry.trace.as_ref().filter(|trace| !trace.captures.is_empty()).cloned();
        let mut stale: Vec<_> = self.table().entries.values().filter_map(capturing).collect();
        stale.retain(|trace| !trace.captures.hold());
        let changed: Vec<_> = stale.iter().flat_map(|trace| trace.captures.changed()).collect();
        self.forget(|trace| stale.iter().any(|other| Arc::ptr_eq(trace, other)));
        let changing = &mut self.table().changing;
        changing.extend(changed);
        changing.retain(|cell| cell.strong_count() > 0);
        changing.sort_unstable_by_key(Weak::as_ptr);
        changing.dedup_by_key(|cell| cell.as_ptr());
        changing.clone()
    }

    fn forget(&self, is_spent: impl Fn(&Arc<Trace<N>>) -> bool) {
        let mut table = self.table();
        let entries: Vec<_> =
            table.entries.extract_if(|_, entry| entry.trace.as_ref().is_some_and(&is_spent)).collect();
        let latest = table.latest.take();
        drop(table);
        drop((entries, latest));
        self.weights.prune();
    }

    /// Runs `trace`, which was selected for `arguments`. `None` means that it failed and changed nothing, and that the
    /// function should be called instead: that either copes, or gives the very error of plain code.
    #[inline]
    pub(super) fn run<R: Tensors>(&self, trace: Arc<Trace<N>>, arguments: &[&Tensor]) -> Result<Option<R>> {
        let error = match trace.is_pure() {
            true => match trace.executable.run(arguments, &self.workspaces) {
                Ok(results) => return Ok(Some(results)),
                Err(error) => error,
            },
            false => match trace.run(arguments, |_| unreachable!("a tensor is never written"), &self.workspaces) {
                Ok(outcome) => return gather(outcome.commit()?).map(Some),
                Err(error) => error,
            },
        };
        drop(trace);
        self.recover(error).map(|()| None)
    }

    /// Makes way for plain code after a run has failed with `error`, or gives the error back if plain code might miss it.
    #[cold]
    pub(super) fn recover(&self, error: Error) -> Result<()> {
        if error.kind() == ErrorKind::Memory {
            self.workspaces.release();
            self.forget(|_| true);
        }
        if error.is_late() { Err(error) } else { Ok(()) }
    }

    fn table(&self) -> MutexGuard<'_, Table<N>> {
        self.table.lock()
    }
}

impl<N> Table<N> {
    /// Takes out the entries that were used longest ago, until one more is within the limits.
    fn make_room(&mut self) -> Vec<Entry<N>> {
        let own_bytes = |entry: &Entry<N>| entry.trace.as_ref().map_or(0, |trace| trace.own_bytes);
        let (mut bytes, mut evicted) = (self.entries.values().map(own_bytes).sum::<usize>(), Vec::new());
        while self.entries.len() >= MAX_TRACES || bytes > MAX_OWN_BYTES {
            let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.used_at).map(|(&digest, _)| digest);
            evicted.extend(
                oldest.and_then(|digest| self.entries.remove(&digest)).inspect(|entry| bytes -= own_bytes(entry)),
            );
        }
        evicted
    }
}
