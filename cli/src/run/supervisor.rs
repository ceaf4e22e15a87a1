//! The event loop that sees a job through, from its start until nothing is left of it.

use std::io::{self, ErrorKind, PipeReader, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use nix::unistd::setsid;

use super::failure::killed_status;
use super::front::{ENDING, Notice};
use super::os::{self, Reaped};
use super::ranks::Ranks;
use super::relays::Relays;
use super::spawn::Started;
use super::{leftovers, timeout_until};

/// After a failure, how long the other ranks have to print their own errors, and the kernel to
/// report a death that came first.
const SETTLE: Duration = Duration::from_millis(250);
/// From a signal that can be caught to `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// How long killed processes may take to go. Only one that we may not signal, or that is stuck in
/// the kernel, takes longer.
const PATIENCE: Duration = Duration::from_secs(10);

// Event tokens. Lower ones are ranks.
const SIGNALS: u64 = u64::MAX;
const LIFELINE: u64 = u64::MAX - 1;
const RELAYS: u64 = u64::MAX - 2;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Running,
    Settling,
    Terminating,
    Killing,
    /// No process is left, but their output may still wait for its reader.
    Draining,
    Done,
}

/// How the job ended.
#[derive(Default)]
struct Verdict {
    status: u8,
    message: Option<String>,
}

pub struct Supervisor<'a> {
    job: &'a str,
    ranks: Ranks,
    events: Epoll,
    signals: SignalFd,
    lifeline: PipeReader,
    relays: Relays,
    phase: Phase,
    /// When the next phase begins.
    deadline: Option<Instant>,
    /// The first reason for failure. What follows it is the launcher's own doing.
    verdict: Option<Verdict>,
    /// We were told to stop, so a reader that has stalled is not waited for.
    interrupted: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        job: &'a str,
        started: Started,
        signals: SignalFd,
        lifeline: PipeReader,
    ) -> Result<Self> {
        // The ranks stay in the front's process group, where the terminal and job control reach
        // them. We leave it, to outlive a SIGKILL to that group. As a mere other group of the
        // session we could not write to the terminal, and a rank's exit could orphan the user's.
        setsid()?;

        let relays = Relays::start(started.relays)?;
        let events = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let readable = |token| EpollEvent::new(EpollFlags::EPOLLIN, token);
        for (rank, (_, socket)) in (0..).zip(&started.ranks) {
            events.add(socket, readable(rank))?;
        }
        events.add(&signals, readable(SIGNALS))?;
        events.add(&lifeline, readable(LIFELINE))?;
        events.add(&relays.bell, readable(RELAYS))?;
        Ok(Self {
            job,
            ranks: Ranks::new(job, started.ranks),
            events,
            signals,
            lifeline,
            relays,
            phase: Phase::Running,
            deadline: None,
            verdict: None,
            interrupted: false,
        })
    }

    /// Returns the job's exit status.
    pub fn run(mut self) -> Result<u8> {
        let mut ready = [EpollEvent::empty(); 64];
        while self.phase != Phase::Done {
            let count = match self.events.wait(&mut ready, timeout_until(self.deadline)) {
                Err(Errno::EINTR) => 0,
                count => count?,
            };
            for event in &ready[..count] {
                self.handle(event.data())?;
            }
            self.advance();
        }
        let Verdict { status, message } = self.verdict.unwrap_or_default();
        // While the relay is stuck on standard error, so would we be.
        if let (Some(message), Some(mid_line)) = (message, self.relays.stderr_mid_line) {
            if mid_line {
                let _ = writeln!(io::stderr());
            }
            crate::complain(message);
        }
        Ok(status)
    }

    fn handle(&mut self, token: u64) -> Result<()> {
        match token {
            SIGNALS => match Notice::take(&self.signals)? {
                Notice { signal: Signal::SIGCHLD, .. } => self.reap(),
                notice => self.forward(notice),
            },
            LIFELINE => match Notice::receive(&self.lifeline) {
                Some(notice) => self.forward(notice),
                None => {
                    self.events.delete(&self.lifeline)?;
                    self.forward(Notice { signal: Signal::SIGKILL, from_keyboard: false });
                }
            },
            RELAYS => {
                if let Err(error) = self.relays.collect() {
                    self.conclude(match error.kind() {
                        // The reader has seen enough, and `| head` expects silence.
                        ErrorKind::BrokenPipe => {
                            Verdict { status: killed_status(libc::SIGPIPE), message: None }
                        }
                        _ => Verdict {
                            status: 1,
                            message: Some(format!("cannot write the ranks' output: {error}")),
                        },
                    });
                    self.enter(Phase::Terminating, Some(Signal::SIGTERM));
                }
            }
            rank => self.ranks.serve(rank as usize),
        }
        Ok(())
    }

    fn reap(&mut self) {
        loop {
            match os::reap() {
                Reaped::Child(process, status) => self.ranks.exited(process, status),
                Reaped::NoChildren => return self.enter(Phase::Draining, None),
                // A process that forked during the last sweep has left a child.
                Reaped::AllRunning if self.phase == Phase::Killing => {
                    return leftovers::signal_descendants(Signal::SIGKILL);
                }
                Reaped::AllRunning => return,
            }
        }
    }

    fn forward(&mut self, Notice { signal, from_keyboard }: Notice) {
        if signal != Signal::SIGKILL && !ENDING.contains(&signal) {
            return self.ranks.signal(signal);
        }
        self.interrupted = true;
        if from_keyboard {
            // Ranks that died of the same key may have been collected already.
            self.ranks.take_failure();
            self.verdict = None;
        }
        let message = (!from_keyboard).then(|| format!("ended the job on {signal}"));
        self.conclude(Verdict { status: killed_status(signal as i32), message });
        self.enter(Phase::Terminating, (!from_keyboard).then_some(signal));
        self.deadline.get_or_insert(Instant::now() + SETTLE);
    }

    /// Fixes the job's outcome, unless something else has ended it already.
    fn conclude(&mut self, verdict: Verdict) {
        self.blame_a_rank();
        self.verdict.get_or_insert(verdict);
    }

    fn blame_a_rank(&mut self) {
        if let Some(failure) = self.ranks.take_failure() {
            let message = Some(failure.to_string());
            self.verdict.get_or_insert(Verdict { status: failure.status(), message });
        }
    }

    fn advance(&mut self) {
        let is_due = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        match self.phase {
            Phase::Running if self.ranks.are_over() => self.enter(Phase::Settling, None),
            Phase::Settling if is_due => self.enter(Phase::Terminating, Some(Signal::SIGTERM)),
            Phase::Terminating if is_due => self.enter(Phase::Killing, Some(Signal::SIGKILL)),
            Phase::Killing if is_due => {
                crate::complain("some processes of the job survive SIGKILL");
                self.interrupted = true;
                self.enter(Phase::Draining, None);
            }
            Phase::Draining if is_due || self.relays.running == 0 => self.enter(Phase::Done, None),
            _ => {}
        }
    }

    /// Moves on to `phase`, never back, and sends `signal` to every process of the job.
    fn enter(&mut self, phase: Phase, signal: Option<Signal>) {
        if phase <= self.phase {
            return;
        }
        if phase > Phase::Settling {
            self.blame_a_rank();
        }
        if let Some(signal) = signal {
            leftovers::signal_descendants(signal);
        }
        let duration = match phase {
            Phase::Settling => Some(SETTLE),
            Phase::Terminating => Some(GRACE),
            Phase::Killing => Some(PATIENCE),
            Phase::Draining => {
                leftovers::remove_files(self.job);
                self.interrupted.then_some(SETTLE)
            }
            Phase::Running | Phase::Done => None,
        };
        self.phase = phase;
        self.deadline = duration.map(|duration| Instant::now() + duration);
    }
}
