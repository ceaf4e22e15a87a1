//! Ending the job when this rank dies, under a launcher that would let the others wait for ever.
//!
//! A rank that is killed cannot speak for itself, so a shell waits beside it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use rustix::net::{SendFlags, send};

/// It goes to the background so that the program has no child to wait for, and ignores the signals
/// that warn a job of its end. The pause lets ranks that fail together each give their reason.
const SCRIPT: &str = r#"exec 3<&0; trap '' HUP INT TERM USR1 USR2
{ read -r _ <&3 || { sleep 1; echo "$1"; }; } &"#;

/// The socket whose end the shell waits for, or -1.
static LEASH: AtomicI32 = AtomicI32::new(-1);

/// Speaks up when this process ends, unless it was dismissed.
pub(super) struct Sentry(());

impl Sentry {
    /// Starts one that would write the line `last_words` to `launcher`.
    pub(super) fn post(launcher: &File, last_words: &str) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "farside-sentry", last_words])
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(launcher.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        // A program that reaps its own children may have been quicker.
        let _ = shell.wait();
        LEASH.store(ours.into_raw_fd(), Relaxed);
        extern "C" fn let_go() {
            drop(take_leash());
        }
        // A forked child that kept the socket would hide the rank's death for as long as it lived.
        // SAFETY: the handler only closes a descriptor, as a child may.
        unsafe { libc::pthread_atfork(None, None, Some(let_go)) };
        Ok(Self(()))
    }

    pub(super) fn dismiss(self) {
        // If that fails, the shell is gone already.
        let _ = take_leash().map(|leash| send(leash, b"\n", SendFlags::NOSIGNAL));
    }
}

fn take_leash() -> Option<OwnedFd> {
    let descriptor = LEASH.swap(-1, Relaxed);
    // SAFETY: it is open, and the swap gives it to one caller.
    (descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(descriptor) })
}
