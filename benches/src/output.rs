//! Reading what a child writes, in bounded memory however much that is.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::time::Duration;
use std::{iter, thread};

/// Enough for the places of half a million ranks. A longer line comes in pieces.
pub const LONGEST_LINE: u64 = 16 << 20;
pub const KEPT_BYTES: u64 = 4096;
/// How long a stream may stay open once its child has ended, as a compiler's daemon may keep it.
const LINGER: Duration = Duration::from_secs(2);

/// A stream's lines. Its writer waits while they are not taken.
pub struct Lines(Receiver<String>);

impl Lines {
    pub fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, lines) = sync_channel(1);
        pass_on(stream, u64::MAX, move |line| sender.send(line).is_ok());
        Self(lines)
    }

    pub fn next(&self, timeout: Duration) -> Result<String, RecvTimeoutError> {
        self.0.recv_timeout(timeout)
    }

    /// Lets the writer go on.
    pub fn ignore_the_rest(&mut self) {
        self.0 = channel().1;
    }
}

/// The start of a stream. Its writer never waits.
pub struct Beginning(Receiver<String>);

impl Beginning {
    pub fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, lines) = channel();
        pass_on(stream, KEPT_BYTES, move |line| sender.send(line).is_ok());
        Self(lines)
    }

    /// To be called once the writer has ended.
    pub fn text(&self) -> String {
        String::from_iter(iter::from_fn(|| self.0.recv_timeout(LINGER).ok())).trim().to_owned()
    }
}

/// Has a thread `send` the lines in the first `bytes` of `stream` while that succeeds, and then
/// discard the rest.
fn pass_on(
    mut stream: impl Read + Send + 'static,
    bytes: u64,
    send: impl Fn(String) -> bool + Send + 'static,
) {
    thread::spawn(move || {
        let (mut wanted, mut line) = (BufReader::new((&mut stream).take(bytes)), Vec::new());
        while let Ok(1..) = (&mut wanted).take(LONGEST_LINE).read_until(b'\n', &mut line)
            && send(String::from_utf8_lossy(&line).into_owned())
        {
            line.clear();
        }
        drop(send);
        io::copy(&mut stream, &mut io::sink())
    });
}
