//! Why a job failed, and which of several failures caused the others.

use std::fmt;

use nix::sys::signal::Signal;

/// Statuses with which a rank ends the job for a fault that may be wholly another's.
const FINDINGS: [(i32, &str); 2] = [(67, "a deadlock"), (68, "a lost rank")];

/// What a rank did to fail.
#[derive(Debug)]
pub enum Cause {
    Killed { signal: i32, dumped_core: bool },
    Aborted(i32),
    Exited(i32),
    NeverFinalized,
    LeftOthersWaiting,
    BrokeProtocol(String),
}

#[derive(Debug)]
pub struct Failure {
    pub rank: usize,
    pub cause: Cause,
    /// How many ranks had left the job before this one did.
    pub order: usize,
}

/// The status that shells report for a process that `signal` killed.
pub fn killed_status(signal: i32) -> u8 {
    128 + signal as u8
}

impl Failure {
    /// Sorts causes before consequences.
    ///
    /// Peers can notice a killed rank and fail before the kernel has finished with it, so a signal
    /// beats the order of events. Not so the two signals that losing a peer itself brings on.
    pub fn precedence(&self) -> impl Ord + use<> {
        let is_original = matches!(self.cause, Cause::Killed { signal, .. }
            if signal != libc::SIGABRT && signal != libc::SIGPIPE);
        (!is_original, self.order)
    }

    pub fn status(&self) -> u8 {
        match self.cause {
            Cause::Killed { signal, .. } => killed_status(signal),
            // A status has eight bits, and 256 must not read as success.
            Cause::Aborted(code) if code != 0 && code as u8 == 0 => 1,
            Cause::Aborted(code) | Cause::Exited(code) => code as u8,
            Cause::NeverFinalized | Cause::LeftOthersWaiting | Cause::BrokeProtocol(_) => 1,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Cause::Aborted(code) = self.cause
            && let Some((_, finding)) = FINDINGS.iter().find(|(status, _)| *status == code)
        {
            return write!(f, "the job was ended with status {code}, that of {finding}");
        }
        write!(f, "rank {} ", self.rank)?;
        match &self.cause {
            Cause::Killed { signal, dumped_core } => {
                let name = Signal::try_from(*signal).map_or("real-time", Signal::as_str);
                let core = if *dumped_core { " and dumped core" } else { "" };
                write!(f, "was killed by signal {signal} ({name}){core}")
            }
            Cause::Aborted(code) => write!(f, "aborted the job with code {code}"),
            Cause::Exited(code) => write!(f, "exited with status {code}"),
            Cause::NeverFinalized => write!(f, "exited without finalizing (MPI_Finalize)"),
            Cause::LeftOthersWaiting => {
                write!(f, "exited while other ranks wait for it to initialize (MPI_Init)")
            }
            Cause::BrokeProtocol(how) => write!(f, "broke the PMI-1 protocol: {how}"),
        }
    }
}
