//! Merging the ranks' output, whole lines at a time.
//!
//! Each destination has a thread, so a reader that stalls holds up only the ranks that write to it
//! and never the supervisor. No byte is added, dropped or changed.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::timeout_until;

/// How long an unfinished line waits for its end before it is shown, as a prompt must be.
const HOLD: Duration = Duration::from_millis(100);
/// How long other ranks then wait for that line to be finished.
const RIGHT_OF_WAY: Duration = Duration::from_secs(1);
/// The size of a read, and the length at which an unfinished line is shown at once.
const CHUNK: usize = 64 << 10;

struct Source {
    /// `None` once it has ended.
    pipe: Option<PipeReader>,
    pending: Vec<u8>,
    /// When `pending` is shown even if it ends no line.
    due: Instant,
}

impl Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let length = pipe.read(buffer)?;
        if length == 0 {
            self.pipe = None;
        } else if self.pending.is_empty() || buffer[..length].contains(&b'\n') {
            self.due = Instant::now() + HOLD;
        }
        self.pending.extend_from_slice(&buffer[..length]);
        Ok(())
    }

    /// How many pending bytes can be shown at `now`.
    fn ready(&self, now: Instant) -> usize {
        match self.pending.iter().rposition(|&byte| byte == b'\n') {
            _ if self.pipe.is_none() => self.pending.len(),
            Some(last_newline) => last_newline + 1,
            None if now >= self.due || self.pending.len() >= CHUNK => self.pending.len(),
            None => 0,
        }
    }
}

/// Copies many pipes to one file.
pub struct Relay {
    sources: Vec<Source>,
    sink: File,
    /// The source that left the sink in the middle of a line, and until when others wait for it.
    open_line: Option<(usize, Instant)>,
}

impl Relay {
    pub fn new(sink: File, pipes: Vec<PipeReader>) -> Self {
        let source = |pipe| Source { pipe: Some(pipe), pending: Vec::new(), due: Instant::now() };
        Self { sources: pipes.into_iter().map(source).collect(), sink, open_line: None }
    }

    /// Copies until every pipe has ended. Returns whether the output stops in the middle of a line.
    pub fn run(&mut self) -> io::Result<bool> {
        let mut buffer = vec![0; CHUNK];
        while self.sources.iter().any(|source| source.pipe.is_some() || !source.pending.is_empty())
        {
            for index in self.wait()? {
                self.sources[index].read(&mut buffer)?;
            }
            // Start with the open line, so that those who waited for it follow at once.
            let first = self.open_line.map_or(0, |(index, _)| index);
            for index in (first..self.sources.len()).chain(0..first) {
                self.show(index)?;
            }
        }
        Ok(self.open_line.is_some())
    }

    /// The source that alone may write at `now`, and until when.
    fn owner(&self, now: Instant) -> Option<(usize, Instant)> {
        self.open_line.filter(|&(index, until)| now < until && self.sources[index].pipe.is_some())
    }

    /// Sleeps until there is something to read or show, and returns the sources to read.
    fn wait(&self) -> io::Result<Vec<usize>> {
        let now = Instant::now();
        let waiting = self.sources.iter().filter(|source| !source.pending.is_empty());
        let due = waiting.map(|source| if source.ready(now) > 0 { now } else { source.due }).min();
        let deadline = due.map(|due| self.owner(now).map_or(due, |(_, until)| until));

        let (indices, mut pipes): (Vec<_>, Vec<_>) = (self.sources.iter().enumerate())
            .filter(|(_, source)| source.pending.len() < CHUNK)
            .filter_map(|(index, source)| Some((index, source.pipe.as_ref()?.as_fd())))
            .map(|(index, pipe)| (index, PollFd::new(pipe, PollFlags::POLLIN)))
            .unzip();
        wait_for(&mut pipes, timeout_until(deadline))?;
        let readable = indices.into_iter().zip(pipes).filter(|(_, pipe)| pipe.any() != Some(false));
        Ok(readable.map(|(index, _)| index).collect())
    }

    fn show(&mut self, index: usize) -> io::Result<()> {
        let now = Instant::now();
        let owner = self.owner(now);
        let source = &mut self.sources[index];
        let length = match owner {
            Some((owner, _)) if owner != index => 0,
            Some(_) if !source.pending.contains(&b'\n') => source.pending.len(),
            _ => source.ready(now),
        };
        let Some(&last) = source.pending[..length].last() else { return Ok(()) };
        write_all(&self.sink, &source.pending[..length])?;
        source.pending.drain(..length);
        self.open_line = match self.open_line {
            _ if last == b'\n' => None,
            // Adding to a line wins no more time, or a row of dots would silence everyone else.
            Some((open, until)) if open == index => Some((index, until)),
            _ => Some((index, Instant::now() + RIGHT_OF_WAY)),
        };
        Ok(())
    }
}

/// Writes everything, even if whoever shares `sink` with us has made it non-blocking.
fn write_all(mut sink: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                wait_for(&mut [PollFd::new(sink.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn wait_for(descriptors: &mut [PollFd], timeout: PollTimeout) -> io::Result<()> {
    match poll(descriptors, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
