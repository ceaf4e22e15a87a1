//! A transport, which may be another crate's, whose panic is an error.

use std::panic::{self, AssertUnwindSafe};

use crate::{Error, ErrorKind, Result, Transport};

pub(super) struct Fuse {
    /// It is kept after a panic, as handles may point into its memory.
    transport: Box<dyn Transport>,
    panic: Option<Error>,
}

impl Fuse {
    pub(super) fn new(transport: Box<dyn Transport>) -> Self {
        Self { transport, panic: None }
    }

    pub(super) fn has_blown(&self) -> bool {
        self.panic.is_some()
    }

    /// Makes a `call`, unless one has panicked.
    #[inline]
    pub(super) fn with<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Transport) -> Result<T>,
    ) -> Result<T> {
        self.panic.clone().map_or(Ok(()), Err)?;
        panic::catch_unwind(AssertUnwindSafe(|| call(&mut *self.transport))).unwrap_or_else(
            |panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text =
                    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("with no message");
                let why =
                    Error::new(ErrorKind::Failed, format_args!("the transport panicked: {text}"));
                Err(self.panic.insert(why).clone())
            },
        )
    }

    /// Makes a `call` that has no result. The next poll reports its panic.
    pub(super) fn tell(&mut self, call: impl FnOnce(&mut dyn Transport)) {
        let _ = self.with(|transport| {
            call(transport);
            Ok(())
        });
    }
}
