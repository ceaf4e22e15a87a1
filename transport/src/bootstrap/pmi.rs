//! A client of the PMI-1 line protocol, on the socket `PMI_FD` or the port `PMI_PORT`.
#![allow(unsafe_code)]

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionread, retry_on_intr};
use rustix::net::{SendFlags, send};

use super::sentry::Sentry;
use super::store::{Exchange, TextStore};
use super::{Bootstrap, failure, parting};
use crate::{Rank, Result};

/// Hydra's and Slurm's lines hold 1,024 characters. This is what the command and key leave of them.
const ROOM_FOR_JOB_AND_VALUE: usize = 920;
const MAX_JOB_NAME: usize = 256;
/// Enough for the keys of any job, and for values that are worth a round trip.
const LEAST_MAXIMUM: usize = 48;
const MAX_LINE: u64 = 4096;
/// How long a rank that is ending waits for the launcher.
const LAST_REPLY: Duration = Duration::from_secs(1);

pub(super) struct Pmi {
    line: Line,
    exchange: Exchange,
    job: String,
    /// The most characters in a value that the launcher stores.
    longest_value: usize,
    sentry: Option<Sentry>,
}

/// The connection to the launcher. It takes one request at a time, as Slurm drops any others.
///
/// It closes only with the process: Hydra would kill a rank that has yet to print why it fails.
struct Line(ManuallyDrop<BufReader<File>>);

impl Pmi {
    /// # Safety
    /// A process calls this once.
    pub(super) unsafe fn inherit() -> Result<Self> {
        let descriptor: u16 = variable("PMI_FD")?;
        let exchange = Exchange::new(variable("PMI_RANK")?, variable("PMI_SIZE")?)?;
        // SAFETY: the number is not negative; if it is closed, the call below only fails.
        let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor.into()) };
        // Programs that this rank starts must not keep the launcher's socket open.
        rustix::net::getsockname(borrowed)
            .and_then(|_| fcntl_setfd(borrowed, FdFlags::CLOEXEC))
            .map_err(|why| failure(format_args!("PMI_FD={descriptor} is not its socket: {why}")))?;
        // SAFETY: it is an open socket, which the launcher gave us and we take once.
        let socket = unsafe { OwnedFd::from_raw_fd(descriptor.into()) };
        Self::greet(Line::new(socket), exchange).map(Self::guarded)
    }

    pub(super) fn dial() -> Result<Self> {
        let (port, id): (String, usize) = (variable("PMI_PORT")?, variable("PMI_ID")?);
        let socket = TcpStream::connect(&port).and_then(|it| it.set_nodelay(true).map(|()| it));
        let mut line =
            Line::new(socket.map_err(|why| failure(format_args!("PMI_PORT={port}: {why}")))?);
        line.call(format_args!("initack pmiid={id}"), "initack")?;
        let mut told = |name| parse(name, required(&line.hear("set")?, name)?);
        let (size, rank, _) = (told("size")?, told("rank")?, told("debug")?);
        Self::greet(line, Exchange::new(rank, size)?).map(Self::guarded)
    }

    fn is_farsides(&self) -> bool {
        self.job.starts_with("farside-")
    }

    /// Sees to it that the launcher learns of an end without finalizing. If that cannot be arranged,
    /// the job runs as it would with any other library.
    fn guarded(mut self) -> Self {
        let Exchange { rank, size, .. } = self.exchange;
        let socket = self.line.0.get_ref();
        if size == 1 {
            // No rank would wait.
        } else if self.is_farsides() {
            let words = |socket| Box::new(|| Line::new(socket).announce_failure()) as _;
            parting::at_exit(socket.try_clone().ok().map(words));
        } else if is_slurm_step(&self.job) {
            self.sentry = Sentry::post(socket, "cmd=abort exitcode=1").ok();
        } else if let Ok(socket) = socket.try_clone() {
            parting::at_exit(Some(Box::new(move || {
                let notice = format!("farside: rank {rank} exits without finalizing\n");
                let _ = io::stderr().write_all(notice.as_bytes());
                Line::new(socket).abort(1);
            })));
        }
        self
    }

    fn greet(mut line: Line, exchange: Exchange) -> Result<Self> {
        line.call(format_args!("init pmi_version=1 pmi_subversion=1"), "response_to_init")?;
        let maxima = line.call(format_args!("get_maxes"), "maxes")?;
        // Each counts the zero that ends a C string.
        let longest = |name| match parse(name, required(&maxima, name)?)? {
            most @ LEAST_MAXIMUM.. => Ok(most - 1),
            most => Err(failure(format_args!("its {name} is {most}, less than {LEAST_MAXIMUM}"))),
        };
        let (_, longest_value) = (longest("keylen_max")?, longest("vallen_max")?);
        let reply = line.call(format_args!("get_my_kvsname"), "my_kvsname")?;
        let job = required(&reply, "kvsname")?.into();
        Ok(Self { line, exchange, job, longest_value, sentry: None })
    }
}

impl Line {
    fn new(socket: impl Into<OwnedFd>) -> Self {
        Self(ManuallyDrop::new(BufReader::new(socket.into().into())))
    }

    fn say(&mut self, command: fmt::Arguments) -> Result<()> {
        let line = format!("cmd={command}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| send(self.0.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(failure)?..];
        }
        Ok(())
    }

    fn hear(&mut self, expected: &str) -> Result<String> {
        let mut line = String::new();
        if (&mut *self.0).take(MAX_LINE).read_line(&mut line).map_err(failure)? == 0 {
            return Err(failure("it closed the connection"));
        }
        if !line.ends_with('\n') {
            return Err(failure(format_args!(
                "its reply is cut short, or exceeds {MAX_LINE} bytes"
            )));
        }
        if field(&line, "cmd") != Some(expected) || field(&line, "rc").is_some_and(|rc| rc != "0") {
            return Err(failure(format_args!("expected {expected}, got '{}'", line.trim_end())));
        }
        Ok(line)
    }

    fn call(&mut self, command: fmt::Arguments, reply: &str) -> Result<String> {
        self.say(command)?;
        self.hear(reply)
    }

    /// Whether there is something to hear within `limit`.
    fn has_reply(&self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        let look = || {
            let left = deadline.saturating_duration_since(Instant::now()).try_into().ok();
            poll(&mut [PollFd::new(self.0.get_ref(), PollFlags::IN)], left.as_ref())
        };
        retry_on_intr(look) != Ok(0)
    }

    /// Has `farside run` note that this rank fails, before any peer can notice it and fail too.
    fn announce_failure(&mut self) {
        if self.say(format_args!("farside_failing")).is_ok() && self.has_reply(LAST_REPLY) {
            // The next program that this rank runs must not find it.
            let _ = self.hear("farside_failing_ack");
        }
    }

    fn abort(&mut self, code: i32) {
        await_output_read();
        // The caller exits next, which tells the launcher too.
        let _ = self.say(format_args!("abort exitcode={code}"));
    }
}

impl TextStore for Pmi {
    fn room(&self) -> usize {
        self.longest_value.min(ROOM_FOR_JOB_AND_VALUE - self.job.len().min(MAX_JOB_NAME))
    }

    fn put_text(&mut self, key: &str, text: &str) -> Result<()> {
        let command = format_args!("put kvsname={} key={key} value={text}", self.job);
        self.line.call(command, "put_result").map(drop)
    }

    fn fence_texts(&mut self) -> Result<()> {
        self.line.call(format_args!("barrier_in"), "barrier_out").map(drop)
    }

    fn get_text(&mut self, _: Rank, key: &str) -> Result<String> {
        let reply =
            self.line.call(format_args!("get kvsname={} key={key}", self.job), "get_result")?;
        required(&reply, "value").map(String::from)
    }
}

impl Bootstrap for Pmi {
    fn rank(&self) -> Rank {
        self.exchange.rank
    }

    fn size(&self) -> usize {
        self.exchange.size
    }

    fn job(&self) -> &str {
        &self.job
    }

    fn all_gather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange.next().all_gather(self, mine)
    }

    fn barrier(&mut self, meanwhile: &mut dyn FnMut()) -> Result<()> {
        self.line.say(format_args!("barrier_in"))?;
        while !self.line.has_reply(Duration::from_millis(1)) {
            meanwhile();
        }
        self.line.hear("barrier_out").map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        parting::at_exit(None);
        if let Some(sentry) = self.sentry.take() {
            sentry.dismiss();
        }
        self.line.call(format_args!("finalize"), "finalize_ack").map(drop)
    }

    fn abort(&mut self, code: i32) {
        if self.is_farsides() {
            self.line.announce_failure();
        }
        self.line.abort(code);
    }
}

/// Hydra drops the output that it has not read when it hears of an abort, and with it the reason.
fn await_output_read() {
    let is_unread = |stream: BorrowedFd| {
        fstat(stream).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo)
            && ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
    };
    let deadline = Instant::now() + Duration::from_secs(1);
    while (is_unread(io::stdout().as_fd()) || is_unread(io::stderr().as_fd()))
        && Instant::now() < deadline
    {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Slurm names a job `JOB.STEP`. Its variables alone could be those of an outer launcher.
fn is_slurm_step(job: &str) -> bool {
    let step = std::env::var("SLURM_STEP_ID").ok();
    job.split_once('.').is_some_and(|(_, ours)| Some(ours) == step.as_deref())
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    parse(name, &std::env::var(name).unwrap_or_default())
}

fn parse<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| failure(format_args!("{name} is '{text}', not a number")))
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn required<'a>(line: &'a str, name: &str) -> Result<&'a str> {
    field(line, name).ok_or_else(|| failure(format_args!("no {name} in '{}'", line.trim_end())))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// A launcher for one rank that orders its fields oddly and refuses lines as long as Hydra does.
    fn serve(socket: UnixStream, vallen_max: usize) {
        let mut values = HashMap::new();
        for line in BufReader::new(&socket).lines().map(Result::unwrap) {
            assert!(line.len() < 1024);
            let get = |name| field(&line, name).unwrap().to_owned();
            let reply = match get("cmd").as_str() {
                "init" => "rc=0 cmd=response_to_init".into(),
                "get_maxes" => format!("cmd=maxes vallen_max={vallen_max} keylen_max=64"),
                "get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", "j".repeat(255)),
                "put" => {
                    assert!(get("value").len() < vallen_max);
                    values.insert(get("key"), get("value"));
                    "cmd=put_result".into()
                }
                "barrier_in" => "cmd=barrier_out".into(),
                "get" => format!("cmd=get_result value={} rc=0", values[&get("key")]),
                _ => "cmd=finalize_ack rc=-1".into(),
            };
            writeln!(&socket, "{reply}").unwrap();
        }
    }

    #[test]
    fn data_of_any_length_comes_back_and_a_refusal_is_an_error() {
        for vallen_max in [128, 1024, 4096] {
            let (ours, theirs) = UnixStream::pair().unwrap();
            let launcher = std::thread::spawn(move || serve(theirs, vallen_max));
            let mut pmi = Pmi::greet(Line::new(ours), Exchange::new(0, 1).unwrap()).unwrap();
            for len in [0, 1, 331, 332, 5000] {
                let data: Vec<u8> = (0..len).map(|index| index as u8).collect();
                assert_eq!(pmi.all_gather(&data).unwrap(), [data]);
            }
            assert!(pmi.finish().unwrap_err().to_string().contains("rc=-1"));
            drop(ManuallyDrop::into_inner(pmi.line.0));
            launcher.join().unwrap();
        }
    }
}
