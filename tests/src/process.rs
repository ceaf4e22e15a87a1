//! Running a command under a time limit, and checking that it leaves no process behind.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

static LIMIT: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(if crate::is_long() { 1200 } else { 120 }));
/// How long processes may take to vanish once the command has ended.
const LINGER: Duration = Duration::from_secs(5);

/// Runs a [`Command`] in an empty directory of its own, with its output captured and without the
/// `FARSIDE_*` variables and library path of whoever runs the tests.
pub trait Run {
    /// Starts it.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        let description = format!("{self:?}");
        for (name, _) in env::vars_os() {
            let is_foreign =
                name == "LD_LIBRARY_PATH" || name.as_encoded_bytes().starts_with(b"FARSIDE_");
            if is_foreign && self.get_envs().all(|(set, _)| set != name) {
                self.env_remove(name);
            }
        }
        let directory = crate::scratch();
        let mut child = self
            .current_dir(&directory)
            .envs([("FI_TCP_IFACE", "lo"), ("UCX_NET_DEVICES", "lo")])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        let stdout = Capture::new(child.stdout.take().unwrap());
        let stderr = Capture::new(child.stderr.take().unwrap());
        Running { child, description, directory, stdout, stderr, deadline: Instant::now() + *LIMIT }
    }
}

/// A command that has been started. Dropping it kills its processes.
pub struct Running {
    child: Child,
    description: String,
    directory: TempDir,
    stdout: Capture,
    stderr: Capture,
    deadline: Instant,
}

impl Running {
    /// Its standard input.
    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// Its process, which also leads its process group.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits until its standard output holds `text` at least `count` times.
    #[track_caller]
    pub fn wait_for(&mut self, count: usize, text: &str) {
        while self.stdout.text().matches(text).count() < count {
            if self.stdout.receive(self.deadline).is_err() {
                panic!("{text:?} did not appear {count} times in {}", self.stop());
            }
        }
    }

    /// Waits until `holds`, or until all its processes have gone.
    #[track_caller]
    pub fn watch_until(&self, mut holds: impl FnMut() -> bool) {
        let is_over = eventually(self.deadline, || holds() || self.processes().is_empty());
        assert!(is_over, "no end within {:?} to {}", *LIMIT, self.description);
    }

    /// Closes its standard input and waits for it to end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        let closed =
            self.stdout.receive_all(self.deadline) && self.stderr.receive_all(self.deadline);
        let ended =
            closed && eventually(self.deadline, || self.child.try_wait().unwrap().is_some());
        let clean = ended && eventually(Instant::now() + LINGER, || self.processes().is_empty());
        let outcome = self.stop();
        assert!(ended, "no end within {:?} to {outcome}", *LIMIT);
        assert!(clean, "processes were left behind by {outcome}");
        outcome
    }

    /// The command's processes, known by their working directory.
    pub fn processes(&self) -> Vec<Pid> {
        let ours = self.directory.path().canonicalize().unwrap();
        let is_ours = |process: &Path| process.join("cwd").read_link().is_ok_and(|cwd| cwd == ours);
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter(|entry| is_ours(&entry.path()))
            .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    fn stop(&mut self) -> Outcome {
        if self.child.try_wait().unwrap().is_none() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
        let status = self.child.wait().unwrap();
        // A launcher's supervisor outlives its group, and gets a moment to remove the job's files.
        let deadline = Instant::now() + LINGER;
        self.stdout.receive_all(deadline);
        self.stderr.receive_all(deadline);
        for process in self.processes() {
            let _ = kill_process(process, Signal::KILL);
        }
        let command = self.description.clone();
        Outcome { status, stdout: self.stdout.text(), stderr: self.stderr.text(), command }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

/// How a command ended. It displays as all that a failed assertion should show.
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Asserts that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert!(self.status.success(), "{self}");
        &self.stdout
    }

    /// Asserts that it exited with `code`, and that its standard error holds `message`.
    #[track_caller]
    pub fn failure(&self, code: i32, message: &str) {
        let as_expected = self.status.code() == Some(code) && self.stderr.contains(message);
        assert!(as_expected, "expected status {code} and {message:?} from {self}");
    }

    /// Asserts that it succeeded, and returns the lines of its standard output in sorted order.
    #[track_caller]
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.success().lines().collect();
        lines.sort_unstable();
        lines
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, stdout, stderr, command } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout:.20000}--- stderr\n{stderr:.20000}")
    }
}

/// A stream that a thread reads, so that waiting for it can time out.
struct Capture {
    chunks: Receiver<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(stream: impl Read + Send + 'static) -> Self {
        let (sender, chunks) = channel();
        thread::spawn(move || {
            let mut stream = BufReader::new(stream);
            while let Ok(chunk @ [_, ..]) = stream.fill_buf().map(<[u8]>::to_vec).as_deref() {
                stream.consume(chunk.len());
                let _ = sender.send(chunk.to_vec());
            }
        });
        Self { chunks, bytes: Vec::new() }
    }

    fn receive(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let left = deadline.checked_duration_since(Instant::now());
        self.bytes.extend(self.chunks.recv_timeout(left.ok_or(RecvTimeoutError::Timeout)?)?);
        Ok(())
    }

    /// Returns whether the stream ended in time.
    fn receive_all(&mut self, deadline: Instant) -> bool {
        loop {
            if let Err(end) = self.receive(deadline) {
                return end == RecvTimeoutError::Disconnected;
            }
        }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

fn eventually(deadline: Instant, mut holds: impl FnMut() -> bool) -> bool {
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}
