//! Finding what a job leaves behind: processes and shared-memory files.

use std::collections::HashMap;
use std::fs::{self, DirEntry};
use std::time::Duration;
use std::{iter, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::os::{self, Reaped};
use super::stat::Stat;

/// Sends `signal` to every descendant of this process, and wakes the stopped ones to take it.
///
/// The caller is a subreaper, so a process stays its descendant whatever session it moves to and
/// whichever ancestors exit.
pub fn signal_descendants(signal: Signal) {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for (process, parent) in entries("/proc").filter_map(|entry| process_and_parent(&entry)) {
        children.entry(parent).or_default().push(process);
    }
    let mut parents = vec![Pid::this()];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            // It may have exited since the scan.
            let _ = kill(child, signal).and_then(|()| kill(child, Signal::SIGCONT));
            parents.push(child);
        }
    }
}

/// Kills every descendant, and reaps those that go within about a second.
pub fn kill_descendants() {
    for _ in 0..100 {
        signal_descendants(Signal::SIGKILL);
        thread::sleep(Duration::from_millis(10));
        let left = iter::repeat_with(os::reap).find(|it| !matches!(it, Reaped::Child(..)));
        if matches!(left, Some(Reaped::NoChildren)) {
            return;
        }
    }
}

/// Removes the files that libfabric's `shm` provider makes for the job's endpoints, which outlive
/// a rank that is killed.
pub fn remove_files(job: &str) {
    let prefix = format!("{job}-");
    for entry in entries("/dev/shm") {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn entries(directory: &str) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

fn process_and_parent(entry: &DirEntry) -> Option<(Pid, Pid)> {
    let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    Some((process, Stat::of(process)?.parent()?))
}
