//! What a buffer and its views share.
//!
//! The storage may be exchanged for another, but always of the same size and arrangement, so every layout stays valid.

use std::sync::Arc;

use strida_core::{DType, Result, Storage, error};
use strida_threads::fork;
use strida_threads::sync::thread::{self, Thread, ThreadId};
use strida_threads::sync::{Mutex, MutexGuard};

use crate::Tensor;
use crate::arg::Held;
use crate::assign::Writer;
use crate::tensor::Data;

pub(crate) struct Cell {
    state: Mutex<State>,
}

struct State {
    contents: Contents,
    version: u64,
}

enum Contents {
    Held(Data),
    Lent(Box<Loan>),
    Freed,
}

struct Loan {
    /// The thread whose guard has the data. A lease may be on any.
    holder: Option<ThreadId>,
    /// The process in which it was lent. A forked child may not have the thread that would give it back.
    generation: usize,
    /// They wait without the lock, so that a fork does not wait for them.
    waiters: Vec<Thread>,
}

/// A locked cell that holds its data.
pub(crate) struct Locked<'a>(MutexGuard<'a, State>);

impl Cell {
    #[inline(always)]
    pub(crate) fn new(data: Data) -> Arc<Cell> {
        let state = Mutex::new(State { contents: Contents::Held(data), version: 0 });
        Arc::new(Cell { state })
    }

    /// The storage, if nothing else can reach either it or `cell`.
    #[inline]
    pub(super) fn sole_storage(cell: &mut Arc<Cell>) -> Option<&mut Storage> {
        match &mut Arc::get_mut(cell)?.state.get_mut().contents {
            Contents::Held(Data::Stored(storage)) if storage.can_mut() => Some(storage),
            _ => None,
        }
    }

    /// A count that every change raises.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.state().version
    }

    /// The data now. Every operand of an interpreter comes this way, and a guard that is moved about would slow it.
    #[inline(always)]
    pub(super) fn snapshot(&self) -> Result<Data> {
        if let Contents::Held(Data::Stored(storage)) = &self.state().contents {
            return Ok(Data::Stored(storage.clone()));
        }
        self.settled()
    }

    #[inline(never)]
    fn settled(&self) -> Result<Data> {
        let mut cell = self.lock("read")?;
        cell.data().settle();
        Ok(cell.data().clone())
    }

    /// Locks the cell for `operation`, once no other thread has the data.
    #[inline(always)]
    pub(crate) fn lock(&self, operation: &'static str) -> Result<Locked<'_>> {
        let state = self.state();
        if let Contents::Held(_) = state.contents { Ok(Locked(state)) } else { self.wait(state, operation) }
    }

    #[cold]
    fn wait<'a>(&'a self, mut state: MutexGuard<'a, State>, operation: &'static str) -> Result<Locked<'a>> {
        loop {
            match &mut state.contents {
                Contents::Held(_) => return Ok(Locked(state)),
                Contents::Freed => return Err(error!(Value, operation, "the buffer has been freed")),
                Contents::Lent(loan) if loan.holder == Some(thread::current().id()) => {
                    return Err(error!(Value, operation, "this thread has acquired the buffer; release it first"));
                }
                Contents::Lent(loan) if loan.generation != fork::generation() => {
                    return Err(error!(Value, operation, "the buffer was acquired when this process was forked"));
                }
                Contents::Lent(loan) => loan.waiters.push(thread::current()),
            }
            drop(state);
            thread::park();
            state = self.state();
        }
    }

    /// Forgets which thread the data is lent to.
    pub(super) fn detach(&self) {
        if let Contents::Lent(loan) = &mut self.state().contents {
            loan.holder = None;
        }
    }

    /// Takes back what [`Locked::lend`] gave.
    pub(super) fn restore(&self, data: Data) {
        let lent = std::mem::replace(&mut self.state().contents, Contents::Held(data));
        if let Contents::Lent(loan) = lent {
            loan.waiters.iter().for_each(Thread::unpark);
        }
    }

    #[inline(always)]
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(crate) fn data(&mut self) -> &mut Data {
        let Contents::Held(data) = &mut self.0.contents else { unreachable!("a locked cell holds its data") };
        data
    }

    pub(crate) fn version(&self) -> u64 {
        self.0.version
    }

    /// A snapshot of all the storage, as a vector of `dtype`.
    pub(crate) fn whole(&mut self, dtype: DType) -> Result<Tensor> {
        self.data().settle();
        self.data().whole(dtype)
    }

    pub(crate) fn replace(&mut self, data: Data) {
        self.exchange(Contents::Held(data));
    }

    /// Takes the data out, until it is [restored](Cell::restore).
    pub(super) fn lend(mut self) -> Data {
        let loan = Loan { holder: Some(thread::current().id()), generation: fork::generation(), waiters: Vec::new() };
        self.exchange(Contents::Lent(Box::new(loan)))
    }

    /// Takes the data out for good.
    pub(super) fn free(mut self) -> Data {
        self.exchange(Contents::Freed)
    }

    fn exchange(&mut self, contents: Contents) -> Data {
        self.0.version += 1;
        let Contents::Held(data) = std::mem::replace(&mut self.0.contents, contents) else {
            unreachable!("a locked cell holds its data")
        };
        data
    }

    /// Calls `change` with the data, which it leaves with the same size and arrangement.
    pub(super) fn changing<T>(&mut self, change: impl FnOnce(&mut Data) -> T) -> T {
        self.0.version += 1;
        change(self.data())
    }

    /// Calls `change` with the right to write, unless that would take a copy.
    #[inline(always)]
    pub(super) fn writing_in_place(&mut self, change: impl FnOnce(Writer<'_>)) -> Option<()> {
        let data = &*self.data();
        change(data.sole_writer(None).or_else(|| data.shared_writer())?);
        self.0.version += 1;
        Some(())
    }

    /// Calls `change` with the right to write. The storage is copied first if it is read-only, or a snapshot shows it.
    pub(super) fn writing<T>(
        &mut self,
        dtype: DType,
        value: Option<&Held>,
        change: impl FnOnce(Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        self.0.version += 1;
        let data = &*self.data();
        if let Some(writer) = data.sole_writer(value).or_else(|| data.shared_writer()) {
            return change(writer);
        }
        *self.data() = self.whole(dtype)?.copy()?.data;
        change(self.data().sole_writer(value).expect("a copy has one owner"))
    }
}
