//! One job with one fault. Whatever is wrong with its end is a panic.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use farside_tests::{Outcome, Run, Running, scratch};
use rustix::process::{Pid, Signal, kill_process};

use crate::fault::{Act, Fault, Process};

/// A backend on which `victim.c` has run undisturbed.
pub struct Bed<'a> {
    victim: &'a Path,
    /// As `env` takes them.
    variables: &'a str,
    /// How long each phase took then, in microseconds.
    durations: Vec<f64>,
}

/// What the victim writes as it acts.
struct Strike {
    process: Pid,
    time: SystemTime,
}

impl<'a> Bed<'a> {
    pub fn new(victim: &'a Path, variables: &'a str) -> Self {
        let mut bed = Self { victim, variables, durations: Vec::new() };
        let outcome = bed.job(4).run();
        bed.durations = outcome.success().lines().map(|line| line.parse().unwrap()).collect();
        bed
    }

    fn job(&self, ranks: usize) -> Command {
        let mut job = Command::new("env");
        // A shell has its background jobs ignore some, and the launcher would honour that.
        job.arg("--default-signal").args(self.variables.split(','));
        job.args(["farside", "run", "-n", &ranks.to_string()]).arg(self.victim);
        job
    }

    /// Runs jobs until `fault` has fallen in its phase. Returns how long that job then took to end.
    pub fn suffer(&self, fault: &Fault) -> Duration {
        let usual = self.durations[fault.phase] * fault.share;
        let mut delays = (0..24).map(|misses| usual * 0.6f64.powi(misses));
        delays.find_map(|delay| self.attempt(fault, delay as u64)).expect("the phase is never hit")
    }

    fn attempt(&self, fault: &Fault, delay: u64) -> Option<Duration> {
        let directory = scratch();
        let (record, before) = (directory.path().join("record"), remains());
        let (act, number) = fault.orders();
        let orders = format!(
            "{} {} {} {delay} {act} {number}",
            fault.victim,
            fault.phase_name(),
            fault.round
        );
        let job = self.job(fault.ranks).arg(&record).args(orders.split(' ')).start();
        let followed_up = follow_up(&job, fault.act, &record);
        let outcome = job.finish();
        let end = SystemTime::now();
        let left = Vec::from_iter(remains().difference(&before).cloned());
        assert!(left.is_empty(), "{left:?} were left behind by {outcome}");

        // Once the launcher has heard it finalize, a rank is free to go.
        let had_left = (fault.phase_name(), fault.act) == ("finalize", Act::Vanish(0))
            && outcome.status.success();
        let Some(strike) = Strike::read(&record).filter(|_| !had_left) else {
            outcome.success();
            return None;
        };
        judge(fault, &outcome);
        Some(end.duration_since(followed_up.unwrap_or(strike.time)).unwrap_or_default())
    }
}

/// Does what is to follow a rank's stop, and returns when.
fn follow_up(job: &Running, act: Act, record: &Path) -> Option<SystemTime> {
    if !matches!(act, Act::Pause(_) | Act::Freeze(..)) {
        return None;
    }
    let mut stopped = None;
    job.watch_until(|| {
        stopped =
            Strike::read(record).map(|it| it.process).filter(|&it| status(it, "State") == "T");
        stopped.is_some()
    });
    let victim = stopped?;
    let (process, signal) = match act {
        Act::Freeze(Process::Front, signal) => (job.pid(), signal),
        Act::Freeze(_, signal) => (Pid::from_raw(status(victim, "PPid").parse().ok()?)?, signal),
        _ => (victim, Signal::CONT),
    };
    if let Act::Pause(milliseconds) = act {
        thread::sleep(Duration::from_millis(milliseconds));
    }
    kill_process(process, signal).unwrap();
    Some(SystemTime::now())
}

fn judge(fault: &Fault, outcome: &Outcome) {
    let (status, message) = fault.verdict();
    let seen = outcome.status.code().or(outcome.status.signal().map(|signal| 128 + signal));
    let last_line = outcome.stderr.lines().last().unwrap_or_default();
    let is_right = seen == Some(status) && last_line.starts_with(&message);
    assert!(is_right, "expected status {status} and {message:?} from {outcome}");
    assert!(!outcome.stderr.contains("is false"), "a rank got wrong data in {outcome}");
    assert!(!outcome.stderr.contains("panicked"), "a rank panicked in {outcome}");
}

impl Strike {
    fn read(record: &Path) -> Option<Self> {
        let bytes = fs::read(record).ok()?;
        let &[process, time] = bytes.as_chunks().0 else { return None };
        Some(Self {
            process: Pid::from_raw(u64::from_ne_bytes(process) as i32)?,
            time: SystemTime::UNIX_EPOCH + Duration::from_micros(u64::from_ne_bytes(time)),
        })
    }
}

/// The first word of a field of `/proc/PROCESS/status`.
fn status(process: Pid, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid()));
    let text = text.unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.and_then(|value| value.split_whitespace().next()).unwrap_or_default().into()
}

/// The files, named Unix sockets and listening TCP sockets of a machine that only the campaign uses.
fn remains() -> BTreeSet<String> {
    let folders = [PathBuf::from("/dev/shm"), env::temp_dir()];
    let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut all = BTreeSet::from_iter(files.map(|it| it.unwrap().path().display().to_string()));
    for (table, sign) in [("unix", " @"), ("tcp", " 0A ")] {
        let sockets = fs::read_to_string(format!("/proc/net/{table}")).unwrap();
        all.extend(sockets.lines().filter(|line| line.contains(sign)).map(String::from));
    }
    all
}
