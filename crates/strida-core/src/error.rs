//! The one error type. It reads `operation: what is wrong: operands`.

use std::fmt;

use crate::Spec;
use crate::op::Fault;

/// The result of anything that can refuse its input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong. A binding maps these to its language's exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// Shapes that do not fit together, or a size too large to address.
    Shape,
    /// An axis that is out of range or repeated.
    Axis,
    /// An index that is out of range.
    Index,
    /// A dtype that the operation does not take.
    DType,
    /// An argument or element with a value that the operation does not take.
    Value,
    /// An integer scalar that does not fit the tensor's dtype.
    Overflow,
    /// An integer divisor of zero.
    ZeroDivision,
    /// A matrix that a decomposition or a solve cannot take, such as a singular one.
    Linalg,
    /// Memory that was refused.
    Memory,
    /// Operands on different devices, or something that a device cannot do.
    Device,
    /// A use of values that are only being traced, such as a branch on them.
    Trace,
    /// A file that could not be read.
    Io(std::io::ErrorKind),
    /// A file whose contents are damaged or not supported.
    Format,
}

/// A refusal that names the operation, what was expected, and the operands' shapes and dtypes.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    operation: &'static str,
    problem: String,
    operands: String,
    is_late: bool,
}

impl Error {
    /// An error of `operation`.
    #[cold]
    pub fn new(kind: ErrorKind, operation: &'static str, problem: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, operation, problem: problem.into(), operands: String::new(), is_late: false }))
    }

    /// Lists the operands.
    #[cold]
    pub fn with<'a>(self, operands: impl IntoIterator<Item = Spec<'a>>) -> Error {
        self.with_joined(", ", operands)
    }

    /// Lists the operands with `separator`, such as an operator, between them. A long list is cut short.
    #[cold]
    pub fn with_joined(mut self, separator: &str, operands: impl IntoIterator<Item: fmt::Display>) -> Error {
        const MOST_LISTED: usize = 32;
        let mut operands = operands.into_iter();
        let mut listed: Vec<_> = operands.by_ref().take(MOST_LISTED).map(|spec| spec.to_string()).collect();
        listed.extend(Some(operands.count()).filter(|&rest| rest > 0).map(|rest| format!("and {rest} more")));
        self.0.operands = listed.join(separator);
        self
    }

    /// Attributes the error to `operation`, of which the failed one was a step, unless it [is late](Self::is_late).
    #[cold]
    pub fn during(mut self, operation: &'static str) -> Error {
        if !self.0.is_late {
            self.0.operation = operation;
        }
        self
    }

    /// Marks the error as [late](Self::is_late).
    #[cold]
    pub fn late(mut self) -> Error {
        self.0.is_late = true;
        self
    }

    /// Whether a device found it after its operation had returned. The call that reports it is then not its cause, and
    /// may not report it again if it is repeated.
    pub fn is_late(&self) -> bool {
        self.0.is_late
    }

    /// The error for a refused request of `bytes` bytes.
    #[cold]
    pub fn out_of_memory(bytes: usize) -> Error {
        Error::new(ErrorKind::Memory, "allocate", format!("the system refused {bytes} bytes of memory"))
    }

    /// The error for a `fault` in the integers of `operation`.
    #[cold]
    pub fn integer_fault(operation: &'static str, fault: Fault) -> Error {
        match fault {
            Fault::ZeroDivisor => Error::new(ErrorKind::ZeroDivision, operation, "an integer divisor is zero"),
            Fault::NegativeExponent => Error::new(ErrorKind::Value, operation, "an integer exponent is negative"),
        }
    }

    /// The error for an `index` that does not lie on its `axis`.
    #[cold]
    pub fn out_of_range(index: i64, axis: usize) -> Error {
        Error::new(ErrorKind::Index, "index", format!("index {index} is out of range for axis {axis}"))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, without the operation and its operands.
    pub fn problem(&self) -> &str {
        &self.0.problem
    }

    /// The name of the operation that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { operation, problem, operands, .. } = &*self.0;
        write!(f, "{operation}: {problem}")?;
        if operands.is_empty() { Ok(()) } else { write!(f, ": {operands}") }
    }
}

/// The message itself, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from a kind, an operation's name and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $operation:expr, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, $operation, format!($($format)+))
    };
}
