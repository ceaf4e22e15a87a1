//! Errors that have an exit status of their own.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

use farside_transport::Error;
use nix::errno::Errno;

/// A command that was not carried out.
#[derive(Debug)]
pub struct Refusal {
    pub status: u8,
    message: String,
}

impl Refusal {
    /// A bad option or variable, with the status that `clap` gives its own.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self { status: 2, message: message.to_string() }
    }

    /// A program that did not start, with the status that a shell would give.
    pub fn cannot_run(program: &Path, error: &io::Error) -> Self {
        let (status, reason) = match error.kind() {
            ErrorKind::NotFound if !program.is_file() => (127, io::Error::other("no such program")),
            ErrorKind::NotFound => (126, io::Error::other("its interpreter or loader is missing")),
            ErrorKind::PermissionDenied => (126, io::Error::other("it is not an executable file")),
            kind => (126, error.raw_os_error().map_or(kind.into(), io::Error::from_raw_os_error)),
        };
        let message = Error::os(format_args!("run `{}`", program.display()), reason).to_string();
        Self { status, message }
    }
}

/// Has an `error` in running a job name the limit that it has met, if any.
pub fn naming_limits(error: anyhow::Error) -> anyhow::Error {
    let from_std = error.downcast_ref().and_then(io::Error::raw_os_error).map(Errno::from_raw);
    match from_std.or(error.downcast_ref().copied()) {
        Some(errno @ (Errno::EMFILE | Errno::ENFILE | Errno::EAGAIN | Errno::ENOMEM)) => {
            Error::os("run the job", errno).into()
        }
        _ => error,
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
