use std::fmt;

use farside_transport::ErrorKind;

use crate::Status;

/// The result of a Farside call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong: MPI's error classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorClass {
    /// An argument that no other class covers is wrong.
    Arg,
    /// An assertion is not one that the call takes.
    Assert,
    /// An address is not that of memory which was allocated or attached.
    Base,
    /// A buffer is missing or unusable.
    Buffer,
    /// A communicator is wrong for the call.
    Comm,
    /// A count is negative or too large.
    Count,
    /// The dimensions of a grid are wrong.
    Dims,
    /// A displacement or its unit is wrong.
    Disp,
    /// A group is wrong for the call.
    Group,
    /// Memory could not be had.
    NoMem,
    /// An operation is not defined for the type or the call.
    Op,
    /// The machine, the launcher, a setting or a peer failed.
    Other,
    /// A rank does not exist.
    Rank,
    /// A request is wrong for the call.
    Request,
    /// Memory cannot be attached to the window.
    RmaAttach,
    /// The window is of the wrong kind for the call.
    RmaFlavor,
    /// An access lies outside the target's window.
    RmaRange,
    /// The ranks cannot share memory.
    RmaShared,
    /// A call does not fit the window's epoch.
    RmaSync,
    /// A root does not exist.
    Root,
    /// A size is wrong.
    Size,
    /// A tag is out of range.
    Tag,
    /// A wait has reached its deadline.
    TimedOut,
    /// A communicator lacks the topology that the call needs.
    Topology,
    /// Data is longer than the buffer for it.
    Truncate,
    /// A datatype is wrong, or two do not match.
    Type,
    /// Farside does not do that.
    Unsupported,
    /// The window was freed.
    Win,
}

/// A failure, with a message that names the operation, the rank and the numbers.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorClass, String, Option<Status>)>);

impl Error {
    /// An error of `class` that prints as `message`.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new((class, message.to_string(), None)))
    }

    /// What kind of thing went wrong.
    pub fn class(&self) -> ErrorClass {
        self.0.0
    }

    /// For a truncated receive: the source, the tag, and the bytes that it did receive.
    #[doc(hidden)]
    pub fn status(&self) -> Option<Status> {
        self.0.2
    }

    pub(crate) fn with_status(mut self, status: Status) -> Self {
        self.0.2 = Some(status);
        self
    }

    /// The same error, as having happened in `operation`.
    #[cold]
    #[must_use]
    pub fn during(self, operation: impl fmt::Display) -> Self {
        Self::new(self.class(), format_args!("{operation}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// `main` prints an error this way, so it stays readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.class())
    }
}

impl std::error::Error for Error {}

impl From<farside_transport::Error> for Error {
    #[cold]
    fn from(error: farside_transport::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::NoMemory => ErrorClass::NoMem,
            _ => ErrorClass::Other,
        };
        Self::new(class, error)
    }
}

/// Returns an [`Error`] of a class, with a formatted message.
macro_rules! bail {
    ($class:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+)))
    };
}
pub(crate) use bail;
