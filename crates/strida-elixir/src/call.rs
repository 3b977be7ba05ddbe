//! One call: it takes its arguments, moves to a dirty scheduler if its work needs one, runs, and answers.
//!
//! Nothing is changed before [`Call::run`], so a call that moves simply starts again. `Strida.Native` reads the answers.

use std::cell::RefCell;

use corosensei::stack::DefaultStack;
use rustler::{Atom, Encoder, Env, Term};
use strida::{Error, ErrorKind, Tensor};

use crate::argument::Argument;
use crate::device;
use crate::reply::Reply;
use crate::work::{self, LONG, Work};

/// The stack that long work runs on. A dirty scheduler's own has 320 KiB, too little for a driver's shader compiler.
const STACK_BYTES: usize = 8 << 20;
/// The share of its time slice, in percent, that a process is charged for the longest call on a normal scheduler.
const LONGEST_SHARE: usize = 20;
/// The fewest new bytes that the process is told of. Fewer are about what a handle takes in its heap, which the
/// collector sees for itself.
const NOTICED_BYTES: usize = 256;

mod atoms {
    rustler::atoms!(ok, error, argument, freed, dirty_cpu, dirty_io);
}

/// An operation's name in Elixir, and its code.
pub(crate) type Operation = (&'static str, Run);
pub(crate) type Run = for<'a> fn(&mut Call<'a>) -> Outcome<'a, Term<'a>>;
pub(crate) type Outcome<'a, T> = Result<T, Stop<'a>>;

/// Defines `OPERATIONS`. A row is a name, the arguments, the [`Work`] that they make, and what to compute.
macro_rules! operations {
    ($($name:ident($($argument:ident: $type:ty),*) [$work:expr] => $body:expr;)*) => {
        pub(crate) const OPERATIONS: &[crate::call::Operation] = &[$(
            (stringify!($name), |call| {
                $(let $argument: $type = call.argument()?;)*
                call.run($work, || $body)
            }),
        )*];
    };
}
pub(crate) use operations;

/// A kind of scheduler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Normal,
    DirtyCpu,
    DirtyIo,
}

/// Why a call has no result.
pub(crate) enum Stop<'a> {
    /// It must be made again on a dirty scheduler, where it may run deferred work.
    Move {
        lane: Lane,
        evaluates: bool,
    },
    /// What was expected, and the term that came instead. Elixir prints the term, which may be of any size.
    Expected(&'static str, Term<'a>),
    /// A tensor among the arguments has been freed.
    Freed,
    Failed(Error),
}

impl From<Error> for Stop<'_> {
    fn from(error: Error) -> Self {
        Stop::Failed(error)
    }
}

pub(crate) struct Call<'a> {
    pub(crate) name: &'static str,
    lane: Lane,
    /// The arguments that have yet to be taken.
    rest: Term<'a>,
    /// Whether the tensors among the arguments are all on the host, if there are any.
    is_on_host: Option<bool>,
    /// The additions that their expressions would take, and the bytes that they would fill.
    pending_work: usize,
    pending_bytes: usize,
    new_bytes: usize,
}

impl<'a> Call<'a> {
    pub(crate) fn new(lane: Lane, name: &'static str, arguments: Term<'a>) -> Call<'a> {
        Call { name, lane, rest: arguments, is_on_host: None, pending_work: 0, pending_bytes: 0, new_bytes: 0 }
    }

    pub(crate) fn env(&self) -> Env<'a> {
        self.rest.get_env()
    }

    /// Takes the next argument.
    pub(crate) fn argument<T: Argument<'a>>(&mut self) -> Outcome<'a, T> {
        let (term, rest) = self.rest.list_get_cell().map_err(|_| Stop::Expected("another argument", self.rest))?;
        self.rest = rest;
        T::read(term, self)
    }

    /// Notes that `tensor` is among the arguments.
    pub(crate) fn meet(&mut self, tensor: &Tensor) {
        self.is_on_host = Some(self.is_on_host != Some(false) && tensor.context().is_host());
        if tensor.is_pending() {
            self.pending_work = self.pending_work.saturating_add(work::pending(tensor));
            self.pending_bytes = self.pending_bytes.saturating_add(tensor.len() * tensor.dtype().size());
        }
    }

    /// Notes that the call makes a tensor on the default device, wherever its arguments are.
    pub(crate) fn meet_default_device(&mut self) {
        self.is_on_host = Some(self.is_on_host != Some(false) && device::default_is_known_host());
    }

    /// Notes that the answer keeps `bytes` more alive, which the garbage collector cannot see.
    pub(crate) fn charge(&mut self, bytes: usize) {
        self.new_bytes = self.new_bytes.saturating_add(bytes);
    }

    /// Moves the call if `additions`, spent on its arguments alone, are too many here.
    pub(crate) fn afford(&self, additions: usize) -> Outcome<'a, ()> {
        if self.lane == Lane::Normal && additions >= LONG {
            return Err(Stop::Move { lane: Lane::DirtyCpu, evaluates: false });
        }
        Ok(())
    }

    /// Runs `job` and converts its result, or moves the call if this is no place for `work`.
    #[inline]
    pub(crate) fn run<R: Reply>(
        &mut self,
        work: Work,
        job: impl FnOnce() -> strida::Result<R>,
    ) -> Outcome<'a, Term<'a>> {
        let (mut job, mut result) = (Some(job), None);
        self.place(work, &mut || result = job.take().map(|job| job()))?;
        result.expect("the job has run")?.reply(self)
    }

    fn place(&mut self, work: Work, job: &mut dyn FnMut()) -> Outcome<'a, ()> {
        let evaluates = self.pending_work > 0 && work != Work::Free;
        if evaluates {
            self.charge(self.pending_bytes);
        }
        if self.lane != Lane::Normal {
            return Ok(on_large_stack(&mut || {
                device::find_default();
                device::on_default(job);
            })?);
        }
        let is_on_host = self.is_on_host.unwrap_or_else(device::default_is_known_host);
        let additions = match work {
            Work::Free if is_on_host => 0,
            Work::Additions(additions) if is_on_host => additions.saturating_add(self.pending_work),
            _ => return Err(Stop::Move { lane: Lane::DirtyIo, evaluates }),
        };
        if additions >= LONG {
            return Err(Stop::Move { lane: Lane::DirtyCpu, evaluates });
        }
        if let share @ 1.. = additions * LONGEST_SHARE / LONG {
            rustler::schedule::consume_timeslice(self.env(), share as i32);
        }
        device::on_default(job);
        Ok(())
    }

    /// Makes the call, and gives the term that says what came of it.
    pub(crate) fn answer(mut self, run: Run) -> Term<'a> {
        let env = self.env();
        match run(&mut self) {
            Ok(result) if self.new_bytes < NOTICED_BYTES => (atoms::ok(), result).encode(env),
            Ok(result) => (atoms::ok(), result, self.new_bytes).encode(env),
            Err(Stop::Move { lane: Lane::DirtyIo, evaluates }) => (atoms::dirty_io(), evaluates).encode(env),
            Err(Stop::Move { evaluates, .. }) => (atoms::dirty_cpu(), evaluates).encode(env),
            Err(Stop::Expected(what, term)) => {
                (atoms::error(), atoms::argument(), format!("{}: expected {what}", self.name), term).encode(env)
            }
            Err(Stop::Freed) => {
                (atoms::error(), atoms::freed(), format!("{}: the tensor has been freed", self.name)).encode(env)
            }
            Err(Stop::Failed(error)) => {
                let kind = Atom::from_str(env, kind_name(error.kind())).expect("a short name is an atom");
                (atoms::error(), kind, error.to_string()).encode(env)
            }
        }
    }
}

fn kind_name(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Shape => "shape",
        ErrorKind::Axis => "axis",
        ErrorKind::Index => "index",
        ErrorKind::DType => "type",
        ErrorKind::Value | ErrorKind::Trace => "value",
        ErrorKind::Overflow => "overflow",
        ErrorKind::ZeroDivision => "zero_division",
        ErrorKind::Linalg => "linalg",
        ErrorKind::Memory => "memory",
        ErrorKind::Device => "device",
        ErrorKind::Io(std::io::ErrorKind::NotFound) => "not_found",
        ErrorKind::Io(_) => "io",
        ErrorKind::Format => "format",
    }
}

fn on_large_stack(job: &mut dyn FnMut()) -> strida::Result<()> {
    thread_local!(static STACK: RefCell<Option<DefaultStack>> = const { RefCell::new(None) });
    STACK.with_borrow_mut(|slot| {
        let stack = match slot {
            Some(stack) => stack,
            None => slot.insert(DefaultStack::new(STACK_BYTES).map_err(|_| Error::out_of_memory(STACK_BYTES))?),
        };
        corosensei::on_stack(stack, job);
        Ok(())
    })
}
