//! Loads libfabric, and keeps it from changing the rest of the process.

use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, mem, ptr};

use farside_libfabric_sys as sys;

use crate::{Error, ErrorKind, Result};

/// Better defaults for settings that libfabric takes from the environment alone.
fn tuning(ranks: usize) -> [(&'static str, usize); 3] {
    [
        // Over TCP it would touch 4096 receive buffers of 16 KiB.
        ("FI_OFI_RXM_MSG_RX_SIZE", 128),
        // In microseconds. It would look for new connections every 10 ms.
        ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", 1000),
        // It would size queues for 256 peers, and overrun them with more.
        ("FI_UNIVERSE_SIZE", ranks.max(16)),
    ]
}

/// The signals that the `shm` provider and the PSM libraries take over.
const SIGNALS: [c_int; 6] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGINT, libc::SIGSEGV, libc::SIGTERM];

/// A loaded libfabric.
#[derive(Clone, Copy)]
pub(super) struct Library(pub(super) sys::Functions);

impl Library {
    pub(super) fn load(path: Option<&Path>) -> Result<Self> {
        let path = path.unwrap_or(sys::SONAME.as_ref());
        // SAFETY: the file is the system's libfabric, or the one that the user says is.
        unsafe { sys::Functions::load(path) }.map(Self).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format_args!(
                    "the ofi backend needs libfabric 1.15 or later, and cannot load it ({cause}); \
                     install libfabric1 (Debian, Ubuntu) or libfabric (Fedora, conda-forge), or \
                     load your site's libfabric module"
                ),
            )
        })
    }

    /// For people: `1.17`.
    pub(super) fn version(&self) -> String {
        // SAFETY: it has no preconditions.
        let version = unsafe { (self.0.fi_version)() };
        format!("{}.{}", version >> 16, version & 0xffff)
    }

    /// Turns the `status` of a call that was to do `action` into a result.
    pub(super) fn check(&self, action: impl Display, status: c_int) -> Result<()> {
        if status < 0 { Err(self.error(action, -status)) } else { Ok(()) }
    }

    #[cold]
    pub(super) fn error(&self, action: impl Display, code: c_int) -> Error {
        // SAFETY: `fi_strerror` gives a C string for any number.
        let cause = unsafe { CStr::from_ptr((self.0.fi_strerror)(code)) }.to_string_lossy();
        let kind = if code == sys::FI_ENOMEM { ErrorKind::NoMemory } else { ErrorKind::Failed };
        Error::new(kind, format_args!("libfabric cannot {action}: {cause}"))
    }
}

/// Held while libfabric starts. It tunes the environment, and afterwards restores that and the
/// program's signal handlers.
pub(super) struct Startup {
    handlers: [libc::sigaction; SIGNALS.len()],
    tuned: Vec<&'static str>,
    _alone: MutexGuard<'static, ()>,
}

impl Startup {
    pub(super) fn begin(ranks: usize) -> Self {
        static STARTING: Mutex<()> = Mutex::new(());
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let handlers = SIGNALS.map(|signal| {
            // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
            unsafe {
                let mut handler = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut handler);
                handler
            }
        });
        let mut tuned = Vec::new();
        for (name, value) in tuning(ranks) {
            if env::var_os(name).is_none() && is_only_thread() {
                // SAFETY: there is no other thread to read the environment.
                unsafe { env::set_var(name, value.to_string()) };
                tuned.push(name);
            }
        }
        Self { handlers, tuned, _alone }
    }
}

impl Drop for Startup {
    fn drop(&mut self) {
        for (signal, handler) in SIGNALS.into_iter().zip(&self.handlers) {
            // SAFETY: the program had installed this handler itself.
            unsafe { libc::sigaction(signal, handler, ptr::null_mut()) };
        }
        if is_only_thread() {
            // SAFETY: there is no other thread to read the environment.
            self.tuned.iter().for_each(|name| unsafe { env::remove_var(name) });
        }
    }
}

fn is_only_thread() -> bool {
    fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}
