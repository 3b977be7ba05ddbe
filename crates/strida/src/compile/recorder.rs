//! A backend that runs nothing, and writes each operation on a tape.
//!
//! Its storage has no bytes, only the number of the value that it holds now. So everything above the backend, from
//! promotion to writes through views, is the code that eager calls run.

#![expect(unsafe_code, reason = "a backend's methods are unsafe, although these touch no memory")]

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use strida_core::op::Op;
use strida_core::reserve::check_room;
use strida_core::trace::Unknown;
use strida_core::{
    Backend, Contents, Context, DType, Error, MemoryUse, Operand, Output, Plan, Result, Source, Spec, Storage, error,
};
use strida_threads::sync::Mutex;

use super::borrowed::Borrowed;
use super::captures::Capturing;
use super::tape::{Action, Id, Origin, Read, Step, Tape, View, Write};
use crate::Tensor;
use crate::buffer::cell::Cell;

/// The value of storage that has not been written yet.
const UNWRITTEN: Id = Id::MAX;
/// How much lower the threshold of fusion is than in eager code, which pays for recording at every call.
const CHEAPER_FUSION: usize = 16;
/// A bound on what compiling takes for each value of a tape, beyond the tape itself.
const VALUE_BYTES: usize = 1536;
/// How often a recording makes sure of that memory.
const STEPS_PER_CHECK: usize = 128;

pub(crate) struct Recorder {
    home: Context,
    /// Whether a user's function runs on it, among real tensors. Otherwise `fuse` does, on its storage alone.
    is_trace: bool,
    /// `None` once the recording is over.
    draft: Mutex<Option<Draft>>,
    captures: Mutex<Option<Capturing>>,
    was_read: AtomicBool,
    thread: ThreadId,
    was_shared: AtomicBool,
    has_strayed: AtomicBool,
}

#[derive(Default)]
struct Draft {
    tape: Tape,
    /// The value of each real storage, by its identity.
    constants: HashMap<usize, Id>,
    borrowed: Borrowed,
}

/// A recorder's context. Dropping it ends the recording, whatever tensors are left over.
pub(super) struct Recording(pub(super) Context);

impl Recording {
    /// A trace for `home`, if there are `captures` to keep; otherwise a stand-in for it.
    pub(super) fn new(home: &Context, captures: Option<Capturing>) -> Recording {
        Recording(Context::new(Recorder {
            home: home.clone(),
            is_trace: captures.is_some(),
            draft: Mutex::new(Some(Draft::default())),
            captures: Mutex::new(captures),
            was_read: AtomicBool::new(false),
            thread: thread::current().id(),
            was_shared: AtomicBool::new(false),
            has_strayed: AtomicBool::new(false),
        }))
    }

    /// Storage that holds a value of `origin`.
    pub(super) fn storage(&self, origin: Origin, bytes: usize) -> Result<Storage> {
        Recorder::of(&self.0).storage(&self.0, origin, bytes)
    }

    /// Whether the function tried to read a traced value.
    pub(super) fn was_read(&self) -> bool {
        Recorder::of(&self.0).was_read.load(Relaxed)
    }

    /// Whether other threads worked on traced values. Nothing saw which buffers they read.
    pub(super) fn was_shared(&self) -> bool {
        Recorder::of(&self.0).was_shared.load(Relaxed)
    }

    /// Whether the function worked on another device than the trace's.
    pub(super) fn has_strayed(&self) -> bool {
        Recorder::of(&self.0).has_strayed.load(Relaxed)
    }

    /// Whether memory that the function read has been written since, by other means than Strida's.
    pub(super) fn was_overwritten(&self) -> Result<bool> {
        Recorder::of(&self.0).drafting(|draft| Ok(draft.borrowed.has_changed()))
    }

    pub(super) fn take_captures(&self) -> Option<Capturing> {
        Recorder::of(&self.0).captures.lock().take()
    }

    fn take_draft(&self) -> Option<Draft> {
        Recorder::of(&self.0).draft.lock().take()
    }

    /// The tape of a function that returns `outputs`.
    pub(super) fn finish(self, outputs: &[Tensor]) -> Result<Tape> {
        crate::eval(outputs)?;
        let mut draft = self.take_draft().expect("a recording ends once");
        for tensor in outputs {
            let view = draft.view(&self.0, tensor.spec(), tensor.data.storage()?)?;
            draft.tape.outputs.push(view);
        }
        Ok(draft.tape)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        drop((self.take_captures(), self.take_draft()));
    }
}

impl Recorder {
    /// The backend of a recording's context.
    pub(crate) fn of(context: &Context) -> &Recorder {
        (&**context as &dyn Any).downcast_ref().expect("only a recorder's context is traced")
    }

    /// The error for `operation`, which would look at traced values.
    #[cold]
    pub(crate) fn refuse_read(&self, operation: &'static str) -> Error {
        self.was_read.store(true, Relaxed);
        let problem = "the values are traced, so a compiled or prepared function cannot read them, branch on them or \
                       let a shape depend on them";
        self.drafting(|_| Ok(())).err().unwrap_or_else(|| error!(Trace, operation, "{problem}")).during(operation)
    }

    /// Refuses to record work on the device of `other`, unless that is the trace's own.
    pub(crate) fn check_device(&self, other: &Context) -> Result<()> {
        if !self.is_trace || other.device() == self.home.device() {
            return Ok(());
        }
        self.has_strayed.store(true, Relaxed);
        Err(strayed())
    }

    /// Storage of this trace that starts with the values of `storage`.
    pub(crate) fn adopt(&self, context: &Context, storage: &Storage) -> Result<Storage> {
        if storage.context() == context {
            return Ok(storage.clone());
        }
        self.check_device(storage.context())?;
        holding(context, self.drafting(|draft| draft.value(context, storage))?, storage.size())
    }

    /// Notes that the traced function has made `cell`.
    #[cold]
    pub(crate) fn note_new(&self, cell: &Arc<Cell>) {
        self.captures.lock().iter_mut().for_each(|captures| captures.note_new(cell));
    }

    /// Whether the traced function made `cell`, and over memory of its own.
    pub(super) fn made(&self, cell: &Arc<Cell>) -> bool {
        self.captures.lock().as_ref().is_some_and(|captures| captures.made(cell))
    }

    /// The cell that the traced function uses in place of `cell`, which may be that one.
    pub(crate) fn stand_in(&self, context: &Context, cell: &Arc<Cell>, dtype: DType) -> Result<Arc<Cell>> {
        let mut captures = self.captures.lock();
        let captures = captures.as_mut().expect("an active trace has not ended");
        captures.stand_in(cell, dtype, |input, data| {
            self.check_device(data.context())?;
            self.drafting(|draft| {
                data.stored().into_iter().for_each(|storage| draft.borrowed.note(storage));
                Ok(())
            })?;
            self.storage(context, Origin::Input(input), data.size())
        })
    }

    pub(super) fn record(
        &self,
        context: &Context,
        action: Action,
        inputs: &[Operand<'_>],
        outputs: &[Output<'_>],
    ) -> Result<()> {
        self.was_shared.fetch_or(thread::current().id() != self.thread, Relaxed);
        self.drafting(|draft| {
            if draft.tape.steps.len().is_multiple_of(STEPS_PER_CHECK) {
                check_room("compile", draft.tape.values.len() + STEPS_PER_CHECK, VALUE_BYTES)?;
            }
            let read = |input: &Operand<'_>| match input.source() {
                Source::Stored(storage) => {
                    self.check_device(storage.context())?;
                    draft.view(context, input.spec(), storage).map(Read::View)
                }
                Source::Constant(constant) => Ok(Read::Scalar(*constant)),
            };
            let reads = inputs.iter().map(read).collect::<Result<_>>()?;
            let writes = outputs.iter().map(|output| draft.write(context, output)).collect::<Result<_>>()?;
            draft.tape.steps.push(Step { action, reads, writes });
            Ok(())
        })
    }

    fn storage(&self, context: &Context, origin: Origin, bytes: usize) -> Result<Storage> {
        holding(context, self.drafting(|draft| Ok(draft.tape.add_value(origin, bytes)))?, bytes)
    }

    fn drafting<T>(&self, change: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        self.draft.lock().as_mut().map_or_else(|| Err(escaped()), change)
    }
}

fn holding(context: &Context, value: Id, bytes: usize) -> Result<Storage> {
    // SAFETY: this is the handle that a recorder expects.
    unsafe { Storage::from_handle(context, bytes, Unknown(AtomicUsize::new(value))) }
}

#[cold]
pub(super) fn strayed() -> Error {
    error!(Trace, "prepare", "a prepared kernel runs on one device, and this function works on two")
}

#[cold]
fn escaped() -> Error {
    error!(Trace, "compile", "a traced tensor has no values outside its function; return it instead of keeping it")
}

impl Draft {
    fn value(&mut self, context: &Context, storage: &Storage) -> Result<Id> {
        match storage.handle() {
            Some(Unknown(value)) if storage.context() == context => Ok(value.load(Relaxed)),
            Some(_) => Err(escaped()),
            None => {
                let add = || {
                    self.borrowed.note(storage);
                    self.tape.add_value(Origin::Constant(storage.clone()), storage.size())
                };
                Ok(*self.constants.entry(storage.id()).or_insert_with(add))
            }
        }
    }

    fn view(&mut self, context: &Context, Spec { dtype, layout }: Spec<'_>, storage: &Storage) -> Result<View> {
        Ok(View { value: self.value(context, storage)?, dtype, layout: layout.clone() })
    }

    fn write(&mut self, context: &Context, output: &Output<'_>) -> Result<Write> {
        let (Spec { dtype, layout }, storage) = (output.spec(), output.storage());
        let Unknown(held) = storage.handle().filter(|_| storage.context() == context).ok_or_else(escaped)?;
        let value = self.tape.add_value(Origin::Step, storage.size());
        let over = Some(held.swap(value, Relaxed)).filter(|&before| before != UNWRITTEN && storage.size() > 0);
        Ok(Write { view: View { value, dtype, layout: layout.clone() }, over })
    }
}

// SAFETY: nothing can read its storage, since that has no address, and `download` refuses.
unsafe impl Backend for Recorder {
    fn device(&self) -> &str {
        if self.is_trace { self.home.device() } else { "a tape" }
    }

    fn is_host(&self) -> bool {
        self.home.is_host()
    }

    fn finds_faults(&self, dtype: DType) -> bool {
        self.home.finds_faults(dtype)
    }

    fn records_for(&self) -> Option<&Context> {
        self.is_trace.then_some(&self.home)
    }

    fn fusion_threshold(&self) -> usize {
        self.home.fusion_threshold().div_ceil(CHEAPER_FUSION)
    }

    unsafe fn allocate(&self, context: &Context, bytes: usize) -> Result<Storage> {
        match bytes {
            // An operation with no elements is never run, so nothing would write this.
            0 => self.storage(context, Origin::Constant(self.upload(context, Contents::Zeros(0))?), 0),
            _ => holding(context, UNWRITTEN, bytes),
        }
    }

    fn upload(&self, _: &Context, contents: Contents<'_>) -> Result<Storage> {
        self.home.upload(&self.home, contents)
    }

    fn download(&self, _: &Storage, _: usize, _: &mut [u8]) -> Result<()> {
        Err(self.refuse_read("download"))
    }

    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
        self.home.overrides(op, inputs)
    }

    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        self.home.plan(op, inputs, outputs)
    }

    unsafe fn execute(
        &self,
        context: &Context,
        op: &Op<'_>,
        inputs: &[Operand<'_>],
        outputs: &[Output<'_>],
    ) -> Result<()> {
        self.record(context, (*op).into(), inputs, outputs).map_err(|error| error.during(op.name()))
    }

    fn memory_use(&self) -> MemoryUse {
        self.home.memory_use()
    }

    fn release_memory(&self) {
        self.home.release_memory();
    }
}
