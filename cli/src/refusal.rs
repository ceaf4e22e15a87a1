//! Errors that have an exit status of their own.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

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
            ErrorKind::NotFound if !program.is_file() => (127, "no such program".to_owned()),
            ErrorKind::NotFound => (126, "its interpreter or loader is missing".to_owned()),
            ErrorKind::PermissionDenied => (126, "it is not an executable file".to_owned()),
            _ => (126, error.to_string()),
        };
        Self { status, message: format!("cannot run `{}`: {reason}", program.display()) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
