//! The process that the user started, which stands in front of the supervisor.
//!
//! No process can clean up after its own `SIGKILL`, so the launcher is two. The front passes
//! signals down a pipe, the lifeline, to its child, the supervisor, which runs the job. Whichever
//! outlives the other ends the ranks.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid};

use super::failure::killed_status;
use super::leftovers;
use super::os::{self, Reaped};

/// Signals that reach the ranks and end the job.
pub const ENDING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
/// Signals that only reach the ranks.
const PASSING: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];

/// A signal that the launcher received.
#[derive(Clone, Copy)]
pub struct Notice {
    pub signal: Signal,
    /// A key at the terminal sent it, so the ranks have it already.
    pub from_keyboard: bool,
}

impl Notice {
    /// Takes one signal from a descriptor made by [`signal_descriptor`].
    pub fn take(signals: &SignalFd) -> Result<Self> {
        let info = signals.read_signal()?.expect("the descriptor blocks");
        let signal = Signal::try_from(info.ssi_signo as i32)?;
        let has_key = matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        Ok(Self { signal, from_keyboard: has_key && info.ssi_code == libc::SI_KERNEL })
    }

    /// Reads what the front sent, or `None` if it has died.
    pub fn receive(mut lifeline: &PipeReader) -> Option<Self> {
        let mut bytes = [0; 2];
        lifeline.read_exact(&mut bytes).ok()?;
        Some(Self { signal: i32::from(bytes[0]).try_into().ok()?, from_keyboard: bytes[1] != 0 })
    }

    fn send(self, mut lifeline: &PipeWriter) {
        // If the supervisor has died, a SIGCHLD is on its way.
        let _ = lifeline.write_all(&[self.signal as u8, self.from_keyboard.into()]);
    }
}

/// Blocks the signals that the launcher handles, and returns a descriptor that delivers them to
/// whichever process reads it.
fn signal_descriptor() -> nix::Result<SignalFd> {
    os::keep_exit_statuses()?;
    let wanted = ENDING.into_iter().chain(PASSING).filter(|&signal| !os::is_ignored(signal));
    let signals: SigSet = wanted.chain([Signal::SIGCHLD]).collect();
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)
}

/// Runs `supervise` in a child process. Both processes return, with the same exit status.
pub fn split(job: &str, supervise: impl FnOnce(SignalFd, PipeReader) -> Result<u8>) -> Result<u8> {
    let signals = signal_descriptor()?;
    let (reader, writer) = io::pipe()?;
    let side = os::fork()?;
    prctl::set_child_subreaper(true)?;
    let ForkResult::Parent { child: supervisor } = side else {
        drop(writer);
        return supervise(signals, reader);
    };
    drop(reader);

    let (status, interrupted) = pass_signals(&signals, &writer, supervisor)?;
    if let Some(signal) = status.signal() {
        kill_orphans(&signals)?;
        leftovers::remove_files(job);
        crate::complain(format_args!("the job's supervisor was killed by signal {signal}"));
        return Ok(killed_status(signal));
    }
    if interrupted {
        // A shell abandons its script or loop only if the command died of the Ctrl-C.
        raise(Signal::SIGINT)?;
        SigSet::from(Signal::SIGINT).thread_unblock()?;
    }
    Ok(status.code().map_or(1, |code| code as u8))
}

/// Returns how the supervisor ended, and whether the user pressed Ctrl-C.
fn pass_signals(
    signals: &SignalFd,
    lifeline: &PipeWriter,
    supervisor: Pid,
) -> Result<(ExitStatus, bool)> {
    let mut interrupted = false;
    loop {
        let notice = Notice::take(signals)?;
        if notice.signal != Signal::SIGCHLD {
            interrupted |= notice.from_keyboard && notice.signal == Signal::SIGINT;
            notice.send(lifeline);
        }
        while let Reaped::Child(child, status) = os::reap() {
            if child == supervisor {
                return Ok((status, interrupted));
            }
        }
    }
}

fn kill_orphans(signals: &SignalFd) -> Result<()> {
    loop {
        match os::reap() {
            Reaped::Child(..) => {}
            Reaped::NoChildren => return Ok(()),
            Reaped::AllRunning => {
                leftovers::signal_descendants(Signal::SIGKILL);
                if Notice::take(signals)?.signal != Signal::SIGCHLD {
                    return Ok(());
                }
            }
        }
    }
}
