//! The process calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid};

/// Whether we were started with `signal` ignored, as `nohup` arranges.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and a call with no new action only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as i32, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Undoes an inherited `SIG_IGN` for `SIGCHLD`, under which the kernel discards exit statuses.
pub fn keep_exit_statuses() -> nix::Result<()> {
    // SAFETY: the default disposition runs no code of ours.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// Forks a process that has only one thread.
pub fn fork() -> io::Result<ForkResult> {
    assert_eq!(std::fs::read_dir("/proc/self/task")?.count(), 1, "forking with threads");
    // SAFETY: there is no other thread, so the child inherits no held lock.
    Ok(unsafe { nix::unistd::fork() }?)
}

pub enum Reaped {
    Child(Pid, ExitStatus),
    AllRunning,
    NoChildren,
}

/// Collects a child that has exited, without waiting.
pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: `status` is writable. (The wrapper in `nix` loses deaths by real-time signals.)
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        -1 => Reaped::NoChildren,
        0 => Reaped::AllRunning,
        pid => Reaped::Child(Pid::from_raw(pid), ExitStatus::from_raw(status)),
    }
}

/// Process state that the launcher changes for itself, and that ranks get as the user had it.
#[derive(Clone, Copy)]
pub struct Inherited {
    blocked: SigSet,
    open_files: (u64, u64),
}

impl Inherited {
    pub fn capture() -> nix::Result<Self> {
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(Self { blocked: SigSet::thread_get_mask()?, open_files })
    }

    pub fn open_file_limit(self) -> u64 {
        self.open_files.0
    }

    /// Makes `command` start with this state and a copy of `socket` as descriptor `target`, and die
    /// with the calling thread. The caller keeps both descriptors open until it has spawned.
    pub fn prepare(self, command: &mut Command, socket: RawFd, target: RawFd) {
        let parent = Pid::this();
        let before_exec = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if Pid::parent() != parent {
                return Err(Errno::ESRCH.into());
            }
            // SAFETY: this replaces a descriptor in a child that will use it only after `exec`.
            Errno::result(unsafe { libc::dup2(socket, target) })?;
            setrlimit(Resource::RLIMIT_NOFILE, self.open_files.0, self.open_files.1)?;
            Ok(self.blocked.thread_set_mask()?)
        };
        // SAFETY: the closure makes only system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(before_exec) };
    }
}
