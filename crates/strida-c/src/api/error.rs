//! Statuses and error objects, for Strida's failures and for those of callbacks.

use std::any::Any;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::{panic, ptr};

use strida::{Error, ErrorKind, Result};

use super::context::explain_refusal;
use crate::boundary::{Code, Output, c_string, intern};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Ok,
    Refused(ErrorKind),
    Panicked,
}

const IO: ErrorKind = ErrorKind::Io(std::io::ErrorKind::Other);

section! {
    "Errors",

    enums {
        /// How a call ended. After a failure, its operands are as they were and may still be used.
        Status as status {
            /// It succeeded.
            OK => Status::Ok,
            /// An argument or an element that is not allowed: a null pointer, an unknown enum, a negative length.
            ERROR_VALUE => Status::Refused(ErrorKind::Value),
            /// Shapes that do not fit together, or one that is too large to address.
            ERROR_SHAPE => Status::Refused(ErrorKind::Shape),
            /// An axis that is out of range or repeated.
            ERROR_AXIS => Status::Refused(ErrorKind::Axis),
            /// An index that is out of range.
            ERROR_INDEX => Status::Refused(ErrorKind::Index),
            /// A dtype that the operation does not take.
            ERROR_DTYPE => Status::Refused(ErrorKind::DType),
            /// An integer scalar that does not fit the dtype.
            ERROR_OVERFLOW => Status::Refused(ErrorKind::Overflow),
            /// An integer divisor of zero.
            ERROR_ZERO_DIVISION => Status::Refused(ErrorKind::ZeroDivision),
            /// A matrix that a decomposition or a solve cannot take, such as a singular one.
            ERROR_LINALG => Status::Refused(ErrorKind::Linalg),
            /// Memory that was refused.
            ERROR_MEMORY => Status::Refused(ErrorKind::Memory),
            /// Operands on different devices, or something that a device cannot do.
            ERROR_DEVICE => Status::Refused(ErrorKind::Device),
            /// A use of values while a kernel is being prepared, when there are none.
            ERROR_TRACE => Status::Refused(ErrorKind::Trace),
            /// A file that could not be read or written.
            ERROR_IO => Status::Refused(IO),
            /// A file whose contents are damaged or not supported.
            ERROR_FORMAT => Status::Refused(ErrorKind::Format),
            /// A bug in Strida.
            ERROR_INTERNAL => Status::Panicked,
        }
    }

    queries {
        /// The status that came with `error`.
        fn error_status(error: &Failure) -> Status { error.status }

        /// The operation, the problem and the operands, as in "matmul: inner sizes differ: f32[3, 4] @ f32[5, 6]". The
        /// string lives as long as `error`. For NULL it is "no error", so it can always be printed.
        fn error_message(error: Option<&Failure>) -> &'static CStr { error.map_or(c"no error", |error| &error.message) }

        /// The name of the operation that failed. The string is static.
        fn error_operation(error: &Failure) -> &'static CStr { intern(error.error.operation()) }

        /// A new error, for a callback to fail with. `status` is not `STRIDA_OK`.
        fn error_new(status: Status, message: &str) -> Option<Failure> {
            (status != Status::Ok).then(|| Failure::of_callback(status, message))
        }
    }
}

impl Output for Status {
    type Raw = Code<Status>;

    fn into_c(self) -> Code<Status> {
        Code::of(self)
    }
}

pub(crate) struct Failure {
    pub(crate) status: Status,
    error: Error,
    message: CString,
}

impl Failure {
    /// The failure of the C `function`, which lends its name to an `error` that has none.
    #[cold]
    pub(crate) fn new(error: Error, function: &'static str) -> Failure {
        let error = explain_refusal(error);
        let error = if error.operation().is_empty() { error.during(function) } else { error };
        let status = Status::Refused(if let ErrorKind::Io(_) = error.kind() { IO } else { error.kind() });
        Failure { status, message: c_string(&error.to_string()), error }
    }

    #[cold]
    pub(crate) fn of_panic(panic: &(dyn Any + Send), function: &'static str) -> Failure {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let error = Error::new(ErrorKind::Value, function, format!("internal error: {}", text.unwrap_or("unknown")));
        Failure { status: Status::Panicked, ..Failure::new(error, function) }
    }

    fn of_callback(status: Status, message: &str) -> Failure {
        let kind = if let Status::Refused(kind) = status { kind } else { ErrorKind::Value };
        Failure { status, ..Failure::new(Error::new(kind, "", message), "callback") }
    }
}

/// Calls a `callback` that fails as Strida's own functions do, and passes its failure on.
pub(super) fn call_back(callback: impl FnOnce(*mut *mut Failure) -> Code<Status>) -> Result<()> {
    let mut given = ptr::null_mut();
    let code = callback(&raw mut given);
    // SAFETY: what a callback leaves there is a reference that it gives up.
    let given = (!given.is_null()).then(|| unsafe { Arc::from_raw(given) });
    let status = code.value().unwrap_or(Status::Refused(ErrorKind::Value));
    if status == Status::Ok {
        return Ok(());
    }
    let failure = given.unwrap_or_else(|| Failure::of_callback(status, &format!("it returned {}", code.0)).into());
    if failure.status == Status::Panicked {
        // No kind of error stands for a bug, so it goes on as the panic that it was, up to the next boundary.
        panic::resume_unwind(Box::new(failure.error.to_string()));
    }
    Err(failure.error.clone())
}
