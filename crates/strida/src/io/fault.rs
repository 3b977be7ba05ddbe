//! What went wrong with a file. Formats say only that; the operation and the path are added once, on the way out.

use std::fmt::Display;
use std::io;
use std::path::Path;

use strida_core::{Error, ErrorKind, Result};

/// An error that does not yet name its file.
pub(super) struct Fault {
    pub(super) kind: ErrorKind,
    pub(super) problem: String,
}

pub(super) type Outcome<T> = Result<T, Fault>;

/// Builds a [`Fault`] from a kind and a format string.
macro_rules! fault {
    ($kind:ident, $($format:tt)+) => {
        $crate::io::fault::Fault { kind: strida_core::ErrorKind::$kind, problem: format!($($format)+) }
    };
}
pub(super) use fault;

/// Runs `job`, which is `operation` on the file at `path`.
pub(super) fn on_file<T>(operation: &'static str, path: &Path, job: impl FnOnce(&Path) -> Outcome<T>) -> Result<T> {
    job(path).map_err(|Fault { kind, problem }| Error::new(kind, operation, format!("{}: {problem}", path.display())))
}

/// Runs `job`, which concerns the tensor or shard called `name`.
pub(super) fn on_part<T>(name: &str, job: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    job().map_err(|Fault { kind, problem }| Fault { kind, problem: format!("`{name}`: {problem}") })
}

pub(super) fn bad_header(cause: impl Display) -> Fault {
    fault!(Format, "bad header: {cause}")
}

/// Blames the file for an error that came of what it says.
pub(super) fn damage(error: Error) -> Fault {
    let kind = if error.kind() == ErrorKind::Memory { error.kind() } else { ErrorKind::Format };
    Fault { kind, ..error.into() }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        let problem = error.to_string().split_off(error.operation().len() + ": ".len());
        Fault { kind: error.kind(), problem }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof, Unsupported};
        match error.kind() {
            UnexpectedEof => fault!(Format, "it is truncated"),
            // Decoders report damage in these ways.
            InvalidData | InvalidInput | Unsupported if error.raw_os_error().is_none() => fault!(Format, "{error}"),
            kind => Fault { kind: ErrorKind::Io(kind), problem: error.to_string() },
        }
    }
}
