//! A handle to a backend.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::Backend;

/// Where tensors live and run: a device with its threads and memory pool. Clones share them.
#[derive(Clone)]
pub struct Context(Handle);

#[derive(Clone)]
enum Handle {
    /// Not counted, so that threads making small tensors do not contend on a counter.
    Permanent(&'static dyn Backend),
    Counted(Arc<dyn Backend>),
}

impl Context {
    /// A context that drops `backend` when its last clone and its last tensor are gone.
    pub fn new(backend: impl Backend) -> Context {
        Context(Handle::Counted(Arc::new(backend)))
    }

    /// A context over a backend that lives as long as the process.
    pub const fn permanent(backend: &'static dyn Backend) -> Context {
        Context(Handle::Permanent(backend))
    }

    /// The context that a [trace](crate::trace) records operations for, or else this one.
    #[inline]
    pub fn home(&self) -> &Context {
        match &self.0 {
            Handle::Permanent(_) => self,
            Handle::Counted(backend) => backend.records_for().unwrap_or(self),
        }
    }

    /// Whether this is a [trace](crate::trace).
    #[inline]
    pub fn is_trace(&self) -> bool {
        !std::ptr::eq(self.home(), self)
    }
}

impl Deref for Context {
    type Target = dyn Backend;

    #[inline]
    fn deref(&self) -> &dyn Backend {
        match &self.0 {
            Handle::Permanent(backend) => *backend,
            Handle::Counted(backend) => &**backend,
        }
    }
}

impl PartialEq for Context {
    #[inline]
    fn eq(&self, other: &Context) -> bool {
        std::ptr::addr_eq::<dyn Backend, dyn Backend>(&**self, &**other)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.device()).finish()
    }
}
