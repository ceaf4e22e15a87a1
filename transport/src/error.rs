use std::{fmt, io};

/// The result of a transport call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, address, key or setting is wrong. Nothing was changed.
    Invalid,
    /// This backend cannot do that. Nothing was changed.
    Unsupported,
    /// A library, provider, device or launcher is missing.
    Unavailable,
    /// Memory could not be had.
    NoMemory,
    /// A peer, the network or the operating system failed.
    Failed,
    /// A time limit has passed.
    TimedOut,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of `kind` that prints as `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// For backends: the operating system refused what we were `doing`. The message names the
    /// limits that may be why, and how to raise them.
    #[cold]
    pub fn os(doing: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let errno = cause.raw_os_error().unwrap_or_default();
        let kind = match errno {
            libc::ENOMEM | libc::ENOSPC | libc::EFBIG => ErrorKind::NoMemory,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, format_args!("cannot {doing}: {cause}{}", crate::limits::behind(errno)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => io::ErrorKind::InvalidInput,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::Unavailable => io::ErrorKind::NotFound,
            ErrorKind::NoMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::Failed => io::ErrorKind::ConnectionAborted,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
        };
        Self::new(kind, error)
    }
}
