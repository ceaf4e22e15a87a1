//! The runtime's own threads, which stay out of the program's way.
#![allow(unsafe_code)]

use std::sync::{Arc, mpsc};
use std::thread::{Builder, JoinHandle};

use farside_transport::{Error, placement};

use super::Shared;
use crate::Result;

/// A thread that takes no signals, keeps all of the launcher's CPUs, and ends the job if it panics.
pub(super) struct OwnThread {
    handle: JoinHandle<()>,
    /// The kernel's number for it.
    pub(super) id: Option<i32>,
}

impl OwnThread {
    pub(super) fn start(
        name: &str,
        shared: Arc<Shared>,
        body: impl FnOnce(&Shared) + Send + 'static,
    ) -> Result<Self> {
        let (introduce, introduction) = mpsc::channel();
        let run = move || {
            // The starter is waiting for it.
            let _ = introduce.send(rustix::thread::gettid().as_raw_nonzero().get());
            let _guard = AbortOnPanic(&shared);
            placement::release_thread();
            body(&shared);
        };
        let handle = without_signals(|| Builder::new().name(name.into()).spawn(run))
            .map_err(|why| Error::os("start a thread", why))?;
        Ok(Self { handle, id: introduction.recv().ok() })
    }

    pub(super) fn join(self) {
        // A panic there has been printed, and has ended the job.
        let _ = self.handle.join();
    }
}

/// Peers would wait for ever on a rank whose thread has gone.
struct AbortOnPanic<'a>(&'a Shared);

impl Drop for AbortOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abort(101);
        }
    }
}

/// A thread started in `spawn` inherits a full signal mask, so it never runs a user's handler.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: all-zero signal sets are valid, and the calls touch only these two and this
    // thread's mask, which ends as it began.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        // These come from the thread's own instructions, and the trapping checker handles them.
        for signal in [libc::SIGSEGV, libc::SIGSYS, libc::SIGTRAP] {
            libc::sigdelset(&mut all, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let value = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        value
    }
}
