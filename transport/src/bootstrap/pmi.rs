//! A client of the PMI-1 line protocol on the socket `PMI_FD`.
#![allow(unsafe_code)]

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{SendFlags, send};

use super::Bootstrap;
use crate::{Error, ErrorKind, Rank, Result};

/// Hydra's lines hold 1,024 characters, command and job name included.
const BYTES_PER_VALUE: usize = 300;
const MAX_LINE: u64 = 4096;
/// Ends every value but the last of a rank's data.
const CONTINUED: char = '+';
/// Starts every value, since launchers drop empty ones.
const OPENING: char = 'x';

pub(super) struct Pmi {
    socket: BufReader<UnixStream>,
    rank: Rank,
    size: usize,
    job: String,
    exchanges: usize,
}

impl Pmi {
    pub(super) fn from_env() -> Result<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let (descriptor, rank, size): (u16, _, _) =
            (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(failure(format_args!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        if TAKEN.swap(true, Ordering::Relaxed) {
            return Err(failure("this process has joined its job already"));
        }
        // SAFETY: the number is not negative; if it is closed, the call below only fails.
        let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor.into()) };
        // Programs that this rank starts must not keep the launcher's socket open.
        rustix::net::getsockname(borrowed)
            .and_then(|_| fcntl_setfd(borrowed, FdFlags::CLOEXEC))
            .map_err(|why| failure(format_args!("PMI_FD={descriptor} is not its socket: {why}")))?;
        // SAFETY: it is an open socket, which the launcher gave us and `TAKEN` lets us own once.
        let socket = unsafe { UnixStream::from_raw_fd(RawFd::from(descriptor)) };
        Self::greet(socket, rank, size)
    }

    fn greet(socket: UnixStream, rank: Rank, size: usize) -> Result<Self> {
        let socket = BufReader::new(socket);
        let mut pmi = Self { socket, rank, size, job: String::new(), exchanges: 0 };
        pmi.call(format_args!("init pmi_version=1 pmi_subversion=1"), "response_to_init")?;
        let reply = pmi.call(format_args!("get_my_kvsname"), "my_kvsname")?;
        pmi.job = required(&reply, "kvsname")?.into();
        Ok(pmi)
    }

    fn say(&mut self, command: fmt::Arguments) -> Result<()> {
        let line = format!("cmd={command}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(failure)?..];
        }
        Ok(())
    }

    fn hear(&mut self, expected: &str) -> Result<String> {
        let mut line = String::new();
        if (&mut self.socket).take(MAX_LINE).read_line(&mut line).map_err(failure)? == 0 {
            return Err(failure("it closed the connection"));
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

    fn key(&self, rank: Rank, part: usize) -> String {
        format!("kvsname={} key=farside-{}-{rank}-{part}", self.job, self.exchanges)
    }

    fn fetch(&mut self, rank: Rank) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in 0.. {
            let key = self.key(rank, part);
            let reply = self.call(format_args!("get {key}"), "get_result")?;
            let value = required(&reply, "value")?;
            bytes.extend(hex::decode(value.trim_matches([OPENING, CONTINUED])).map_err(failure)?);
            if !value.ends_with(CONTINUED) {
                break;
            }
        }
        Ok(bytes)
    }
}

impl Bootstrap for Pmi {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn job(&self) -> &str {
        &self.job
    }

    fn all_gather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchanges += 1;
        let mut rest = mine;
        for part in 0.. {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(BYTES_PER_VALUE));
            let mut value = format!("{OPENING}{}", hex::encode(piece));
            value.extend((!rest.is_empty()).then_some(CONTINUED));
            let key = self.key(self.rank, part);
            self.call(format_args!("put {key} value={value}"), "put_result")?;
            if rest.is_empty() {
                break;
            }
        }
        self.call(format_args!("barrier_in"), "barrier_out")?;
        (0..self.size).map(|rank| self.fetch(rank)).collect()
    }

    fn barrier(&mut self, meanwhile: &mut dyn FnMut()) -> Result<()> {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        self.say(format_args!("barrier_in"))?;
        while retry_on_intr(|| {
            poll(&mut [PollFd::new(self.socket.get_ref(), PollFlags::IN)], Some(&PAUSE))
        }) == Ok(0)
        {
            meanwhile();
        }
        self.hear("barrier_out").map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        self.call(format_args!("finalize"), "finalize_ack").map(drop)
    }

    fn abort(&mut self, code: i32) {
        // The caller exits next, which tells the launcher too.
        let _ = self.say(format_args!("abort exitcode={code}"));
    }
}

fn failure(why: impl Display) -> Error {
    Error::new(ErrorKind::Failed, format_args!("cannot talk to the launcher: {why}"))
}

fn number<T: FromStr>(variable: &str) -> Result<T> {
    let text = std::env::var(variable).unwrap_or_default();
    text.parse().map_err(|_| failure(format_args!("{variable} is '{text}', not a number")))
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
    use std::io::Write;

    use super::*;

    /// A launcher for one rank that orders its fields oddly and refuses lines as long as Hydra does.
    fn serve(socket: UnixStream) {
        let mut values = HashMap::new();
        for line in BufReader::new(&socket).lines().map(Result::unwrap) {
            assert!(line.len() < 1024);
            let get = |name| field(&line, name).unwrap().to_owned();
            let reply = match get("cmd").as_str() {
                "init" => "rc=0 cmd=response_to_init".into(),
                "get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", "j".repeat(255)),
                "put" => {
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
        let (ours, theirs) = UnixStream::pair().unwrap();
        let launcher = std::thread::spawn(|| serve(theirs));
        let mut pmi = Pmi::greet(ours, 0, 1).unwrap();
        for len in [0, 1, BYTES_PER_VALUE, BYTES_PER_VALUE + 1, 5000] {
            let data: Vec<u8> = (0..len).map(|index| index as u8).collect();
            assert_eq!(pmi.all_gather(&data).unwrap(), [data]);
        }
        assert!(pmi.finish().unwrap_err().to_string().contains("rc=-1"));
        drop(pmi);
        launcher.join().unwrap();
    }
}
