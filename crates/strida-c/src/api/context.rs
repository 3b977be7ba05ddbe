//! Contexts and devices, and the caller's state that Strida keeps for its callbacks.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::Arc;

use strida::{Allocator, Context, CpuOptions, Error, ErrorKind, Result, Tensor};

use super::error::{Failure, Status, call_back};
use crate::boundary::{Code, Options, Param, intern, invalid};

section! {
    "Contexts": "An operation runs in the context of its first operand. A function that makes a tensor from
        none takes a context. Every `context` argument may be NULL, for the default one: that of the device
        in the environment variable STRIDA_DEVICE, or else of the CPU.",

    callbacks {
        /// Tells the caller that Strida is done with `user_data`, and with any memory that was lent along with it.
        ///
        /// A function that takes one calls it exactly once, even if it fails: before it returns, or later, from the
        /// call that lets go of the last use, on that call's thread. It may be NULL. It may release handles, and must
        /// not use a buffer.
        Release as release_fn(user_data: *mut c_void) -> ();

        /// Gives `size` bytes at a multiple of `alignment`, or NULL. Any thread may call it.
        Allocate as allocate_fn(user_data: *mut c_void, size: usize, alignment: usize) -> *mut c_void;

        /// Takes back what a `strida_allocate_fn` gave for `size` bytes. Any thread may call it.
        Deallocate as deallocate_fn(user_data: *mut c_void, memory: *mut c_void, size: usize) -> ();

        /// The body of `strida_context_scope`. It fails as Strida's functions do, and `error` is never NULL.
        Scope as scope_fn(user_data: *mut c_void, error: *mut *mut Failure) -> Code<Status>;
    }

    structs {
        /// The resources of a CPU context.
        Resources as cpu_options {
            /// The most threads that one operation runs on, the caller's included. By default, `STRIDA_NUM_THREADS`,
            /// else `OMP_NUM_THREADS`, else the cores that the process may use.
            threads: usize,
            /// The most bytes of freed memory that are kept for reuse. By default 512 MiB; none if it is negative.
            pool_limit: isize,
            /// The most bytes that are live and pooled together. By default there is no limit.
            memory_limit: usize,
            /// Where the memory of tensors comes from. By default, the system.
            allocate: Option<Allocate>,
            /// Where it goes back to. Give both or neither.
            deallocate: Option<Deallocate>,
            /// What the two are passed, and what is called when neither will be again.
            user_data + release: UserData,
        }
    }

    queries {
        /// The name of the context's device. The string is static.
        fn context_device(context: Option<&Context>) -> &'static CStr { intern(or_default(context).device()) }

        /// The most threads that one operation runs on.
        fn context_threads(context: Option<&Context>) -> usize { or_default(context).threads() }

        /// Whether two handles are to the same context.
        fn context_equal(a: Option<&Context>, b: Option<&Context>) -> bool { or_default(a) == or_default(b) }

        /// Returns pooled memory to its source, and restarts the peak from what is live.
        fn context_trim(context: Option<&Context>) -> () { or_default(context).release_memory() }
    }

    functions {
        /// A new CPU context, with threads and memory of its own.
        fn context_cpu(options: Options<Resources>) -> (out: Context) {
            let (Resources { threads, pool_limit, memory_limit, allocate, deallocate, user_data }, usual) =
                (options.0, CpuOptions::default());
            let allocator: Option<Allocator> = match (allocate, deallocate) {
                (Some(allocate), Some(deallocate)) => Some(Arc::new(Heap { allocate, deallocate, user_data })),
                (None, None) => None,
                _ => return Err(invalid("options", "has only one of `allocate` and `deallocate`")),
            };
            Ok(Context::cpu(CpuOptions {
                threads: if threads == 0 { usual.threads } else { threads },
                pool_limit: self::pool_limit(pool_limit).unwrap_or(usual.pool_limit),
                memory_limit: (memory_limit > 0).then_some(memory_limit),
                allocator,
            }))
        }

        /// The bytes that are in use, that are kept for reuse, and that were in use at the peak. Borrowed memory is not
        /// counted. Nor, in the default context, are allocations under 32 KiB.
        fn context_memory(context: Option<&Context>) -> (live: usize, pooled: usize, peak: usize) {
            let memory = or_default(context).memory_use();
            Ok((memory.live, memory.pooled, memory.peak))
        }

        /// Calls `body` with the context's workers awake throughout, which saves tens of microseconds after each
        /// pause. On this thread, a NULL context means this one until `body` returns.
        fn context_scope(context: Option<&Context>, body: Scope, user_data: *mut c_void) {
            // SAFETY: the callback is given what its type promises.
            or_default(context).scope(|| call_back(|error| unsafe { body.0(user_data, error) }))
        }

        /// The context that holds `x`.
        fn tensor_context(x: &Tensor) -> (out: Context) { Ok(x.context().clone()) }

        /// The values of `x` in `context`. If they are there already, nothing is copied.
        fn to_context(x: &Tensor, context: Option<&Context>) -> (out: Tensor) { x.to_context(&or_default(context)) }
    }
}

/// The bytes that a pool may keep, unless it is the default.
pub(super) fn pool_limit(option: isize) -> Option<usize> {
    (option != 0).then_some(option.max(0).cast_unsigned())
}

pub(super) fn or_default(context: Option<&Context>) -> Context {
    context.map_or_else(Context::current, Context::clone)
}

/// Runs `create`, whose tensors are made in `context`.
#[inline]
pub(super) fn within<T>(context: Option<&Context>, create: impl FnOnce() -> T) -> T {
    match context {
        Some(context) => context.enter(create),
        None => create(),
    }
}

/// The caller's pointer, which is released when this is dropped.
pub(crate) struct UserData {
    pointer: *mut c_void,
    release: Option<Release>,
}

// SAFETY: the header says of each callback that any thread may call it.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub(super) fn get(&self) -> *mut c_void {
        self.pointer
    }
}

impl Param for UserData {
    type Raw = *mut c_void;
    type Extra = Option<Release>;

    unsafe fn from_c(pointer: *mut c_void, release: Option<Release>, _: &'static str) -> Result<UserData> {
        Ok(UserData { pointer, release })
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(Release(release)) = self.release {
            // SAFETY: it is called once, with the pointer that came with it.
            unsafe { release(self.pointer) };
        }
    }
}

thread_local! {
    /// The alignment that this thread's last allocation lacked. An allocator has no way to say why it gives null.
    static MISSED_ALIGNMENT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// `error`, or its cause if it is for memory that was given and could not be used.
pub(super) fn explain_refusal(error: Error) -> Error {
    let Some(alignment) = MISSED_ALIGNMENT.take().filter(|_| error.kind() == ErrorKind::Memory) else { return error };
    let problem = format!("`allocate` gave memory without the alignment of {alignment} bytes that it was asked for");
    Error::new(ErrorKind::Memory, error.operation(), problem)
}

/// The caller's allocator.
struct Heap {
    allocate: Allocate,
    deallocate: Deallocate,
    user_data: UserData,
}

// SAFETY: the header asks the same of the two callbacks.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the callback is given what its type promises.
        let memory = unsafe { self.allocate.0(self.user_data.get(), layout.size(), layout.align()) }.cast::<u8>();
        let is_aligned = memory.addr().is_multiple_of(layout.align());
        MISSED_ALIGNMENT.set((!is_aligned).then_some(layout.align()));
        if is_aligned {
            return memory;
        }
        // Plain `malloc` is an easy mistake, and kernels would fault on its memory.
        // SAFETY: it has just been allocated.
        unsafe { self.dealloc(memory, layout) };
        std::ptr::null_mut()
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the memory came from `allocate`, for this size.
        unsafe { self.deallocate.0(self.user_data.get(), memory.cast(), layout.size()) };
    }
}
