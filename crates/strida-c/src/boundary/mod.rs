//! What every call goes through on its way from C and back. Nothing unwinds out of it.

#[macro_use]
mod section;
mod header;
mod output;
mod param;
mod types;

use std::panic::{self, AssertUnwindSafe};

use strida::Result;

pub(crate) use self::header::Header;
pub(crate) use self::output::{Output, Results, Slots, c_string, intern};
pub(crate) use self::param::{List, Options, Param, Pointed, Shared, check_list, in_place, invalid};
pub(crate) use self::types::{CType, Char, Code, Enum, Flag, Handle};
use crate::api::error::{Failure, Status};

/// Runs `body`, and turns an error or a panic into a status and an error object.
///
/// # Safety
///
/// `error` is null or may be written.
pub(crate) unsafe fn call(
    function: &'static str,
    error: *mut *mut Failure,
    body: &mut dyn FnMut() -> Result<()>,
) -> Status {
    let failure = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(error)) => Failure::new(error, function),
        Err(panic) => Failure::of_panic(&*panic, function),
    };
    let status = failure.status;
    if !error.is_null() {
        // SAFETY: the caller's condition.
        unsafe { error.write(failure.into_c()) };
    }
    status
}

/// What `body` gives, unless it fails or panics.
#[inline(always)]
pub(crate) fn attempt<T>(body: impl FnOnce() -> Result<T>) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).ok()?.ok()
}
