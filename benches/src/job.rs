//! A running job whose lines of output are awaited under a time limit.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, ensure};
use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal,
};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::output::{Beginning, Lines};
use crate::results::Fault;

/// How often a wait looks for an interruption: seldom enough not to disturb the ranks.
const TICK: Duration = Duration::from_millis(250);

/// One for the process, so that a signal between building and measuring is not lost.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The error that ends a sweep whose time budget is spent.
#[derive(Debug)]
pub struct OutOfTime;

impl fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time budget is spent")
    }
}

/// Starts jobs, and turns an interruption into an error so that processes and files are cleaned up.
pub struct Watch {
    limit: Duration,
    deadline: Option<Instant>,
}

impl Watch {
    /// A job that gives no result for `limit` has hung.
    pub fn new(limit: Duration, budget: Option<Duration>) -> Result<Self> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
        }
        Ok(Self { limit, deadline: budget.map(|budget| Instant::now() + budget) })
    }

    /// Fails if the sweep is to stop, or would have to within `needed`.
    pub fn allow(&self, needed: Duration) -> Result<()> {
        ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
        ensure!(self.deadline.is_none_or(|deadline| Instant::now() + needed < deadline), OutOfTime);
        Ok(())
    }

    /// Runs a compiler to its end. If it fails, the error is what it said.
    pub fn compile(&self, compiler: &mut Command) -> Result<()> {
        compiler.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let (mut child, start) = (compiler.process_group(0).spawn()?, Instant::now());
        let stderr = Beginning::of(child.stderr.take().expect("it was piped"));
        let mut wait = || loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            self.allow(Duration::ZERO)?;
            ensure!(
                start.elapsed() < self.limit,
                "its compiler did not finish in {}; a longer --timeout gives it longer",
                humantime::format_duration(self.limit)
            );
            thread::sleep(TICK / 10);
        };
        let status = wait().inspect_err(|_| {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
        })?;
        ensure!(status.success(), "its compiler ended with {status}\n{}", stderr.text());
        Ok(())
    }

    /// Starts a `farside run` command.
    pub fn start(&self, command: &mut Command) -> Result<Job<'_>> {
        let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let end_with_us = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, and allocates nothing.
        let mut launcher = unsafe { command.pre_exec(end_with_us) }.spawn()?;
        let lines = Lines::of(launcher.stdout.take().expect("it was piped"));
        let stderr = Beginning::of(launcher.stderr.take().expect("it was piped"));
        Ok(Job { watch: self, launcher, lines, stderr })
    }
}

/// Dropping it ends all its processes.
pub struct Job<'a> {
    watch: &'a Watch,
    launcher: Child,
    lines: Lines,
    stderr: Beginning,
}

impl Job<'_> {
    /// Waits for a line that `parse` accepts. Others are a launcher's or a library's chatter.
    pub fn next<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Result<Result<T, Fault>> {
        let start = Instant::now();
        while start.elapsed() < self.watch.limit {
            let line = self.lines.next(TICK);
            self.watch.allow(Duration::ZERO)?;
            match line.map(|line| parse(&line)) {
                Ok(Some(parsed)) => return Ok(Ok(parsed)),
                Ok(None) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(Err(Fault::Crash)),
            }
        }
        Ok(Err(Fault::Hang))
    }

    /// Waits for its end, which should come with exit status `expected`.
    pub fn finish(&mut self, expected: i32) -> Result<Result<(), Fault>> {
        Ok(match self.next(|_| None)? {
            Err(Fault::Crash) if self.launcher.wait()?.code() == Some(expected) => Ok(()),
            ending => ending,
        })
    }

    /// The start of what it has written to standard error, once it has been ended.
    pub fn into_stderr(mut self) -> String {
        self.end();
        self.stderr.text()
    }

    fn end(&mut self) {
        self.lines.ignore_the_rest();
        if let Ok(None) = self.launcher.try_wait() {
            let _ = kill_process(Pid::from_child(&self.launcher), Signal::TERM);
            let _ = self.launcher.wait();
        }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::{KEPT_BYTES, LONGEST_LINE};

    #[test]
    fn a_flood_of_output_is_not_kept_and_holds_nothing_up() {
        // It may write no file, and has more to say when it is told to end.
        let script = format!(
            "ulimit -f 0; trap 'head -c 1M /dev/zero; exit' TERM
             head -c 1M /dev/zero >&2 && head -c {} /dev/zero && while :; do echo; done",
            LONGEST_LINE + 5
        );
        let watch = Watch::new(Duration::from_secs(60), None).unwrap();
        let mut job = watch.start(Command::new("sh").args(["-c", &script])).unwrap();
        let lengths = [(); 2].map(|()| job.next(|line| Some(line.len() as u64)).unwrap());
        assert_eq!(lengths, [Ok(LONGEST_LINE), Ok(5 + 1)]);
        assert_eq!(job.into_stderr().len() as u64, KEPT_BYTES);
    }
}
