//! Byte streams, and listening for them.

#[cfg(any(feature = "futures-io", feature = "tokio"))]
mod asynchronous;
mod cells;
mod pipe;
mod ring;

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

pub(super) use self::cells::RING_BYTES;
pub(super) use self::pipe::Pipe;
use self::pipe::{Attempt, Half};
pub(super) use self::ring::Gauge;
use super::driver::Driver;
use super::peer::operate;
use super::pending::Queue;
use super::spin::Spin;
use super::{Address, Doorbell, Peer, Pending, lock};
use crate::{Error, ErrorKind, Result};

/// Takes the streams that others [connect](super::Endpoint::connect) to its address.
pub struct Listener {
    name: u64,
    backlog: Arc<Queue<Stream>>,
    driver: Arc<Driver>,
}

impl Listener {
    pub(super) fn new(driver: &Arc<Driver>) -> Result<Self> {
        let backlog = Queue::new();
        let name = driver.lock().listen(backlog.clone())?;
        Ok(Self { name, backlog, driver: driver.clone() })
    }

    /// What others connect to. It serves as the endpoint's address too.
    pub fn address(&self) -> Address {
        Address { listener: self.name, ..self.driver.address.clone() }
    }

    /// The next stream.
    pub fn accept(&self) -> Pending<Stream> {
        Pending::new(&self.driver, self.backlog.clone(), |driver| &driver.arrivals)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.driver.lock().stop_listening(self.name);
        self.backlog.close(Error::new(ErrorKind::Invalid, "the listener was dropped"));
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

/// Bytes in order, both ways, as over TCP. A writer waits once it is 1 MiB ahead of the reader.
///
/// It is [`Read`] and [`Write`], as is a reference to it. The features `futures-io` and `tokio` add
/// those crates' traits. Clones are the same stream, so one thread or task may read while another
/// writes. Of several tasks or doorbells that wait in one direction, only the last is woken.
///
/// Dropping the last clone shuts both directions, and the peer still reads all that was written. If
/// the peer fails, reads return what has arrived and then [`io::ErrorKind::ConnectionAborted`].
pub struct Stream {
    shared: Arc<Shared>,
    #[cfg(any(feature = "futures-io", feature = "tokio"))]
    polling: asynchronous::Polling,
}

struct Shared {
    pipe: Arc<Pipe>,
    peer: Peer,
    read_timeout: Mutex<Option<Duration>>,
    write_timeout: Mutex<Option<Duration>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.pipe.close(self.peer.driver());
    }
}

impl Shared {
    #[inline]
    fn try_read(&self, buffer: &mut [u8]) -> Attempt {
        self.pipe.try_read(self.peer.driver(), buffer)
    }

    #[inline]
    fn try_write(&self, bytes: &[u8]) -> Attempt {
        self.pipe.try_write(self.peer.driver(), bytes)
    }

    fn spin(&self, half: &Half, spin: &mut Spin) -> bool {
        self.peer.driver().spin(spin, &half.habit, self.pipe.needs_engine())
    }

    /// Repeats `attempt` until it has a result.
    #[inline]
    fn block(
        &self,
        half: &Half,
        timeout: &Mutex<Option<Duration>>,
        mut attempt: impl FnMut() -> Attempt,
    ) -> io::Result<usize> {
        let (mut spin, mut since) = (Spin::default(), None);
        loop {
            let seen = match attempt() {
                Ok(result) => {
                    spin.end(&half.habit);
                    return result;
                }
                Err(_) if self.spin(half, &mut spin) => continue,
                Err(seen) => seen,
            };
            let (timeout, since) = (*lock(timeout), *since.get_or_insert_with(Instant::now));
            let left = timeout.map(|timeout| timeout.checked_sub(since.elapsed()).ok_or(timeout));
            let left = left.transpose().map_err(timed_out)?;
            if self.pipe.needs_engine() {
                self.peer.driver().call_helper();
            }
            self.pipe.near.sleep(seen, left);
        }
    }

    /// Returns the result of `attempt`, or else has `waker` woken when there may be one.
    fn attempt_or_enlist(
        &self,
        half: &Half,
        waker: &Waker,
        mut attempt: impl FnMut() -> Attempt,
    ) -> Option<io::Result<usize>> {
        loop {
            let seen = match attempt() {
                Ok(result) => return Some(result),
                Err(seen) => seen,
            };
            let waker = waker.clone();
            let _old = lock(&half.waker).replace(waker);
            if self.pipe.near.enlist_task(seen) {
                self.peer.driver().call_helper();
                return None;
            }
        }
    }

    /// Completes once the network has taken all that was written, or the peer has if that was the last.
    fn flush(&self) -> Pending<()> {
        let (driver, link) = (self.peer.driver(), &self.pipe.link);
        let is_last = self.pipe.writing.is_shut();
        if !(self.pipe.needs_engine() && (is_last || driver.lock().has_unsent(link))) {
            return Pending::ready(Ok(()));
        }
        operate(driver, |engine, finish| engine.drain(link, is_last, finish), |_| Some(()))
    }
}

fn timed_out(limit: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("the stream has not moved for {limit:?}"))
}

impl Stream {
    pub(super) fn new(peer: Peer, pipe: Arc<Pipe>) -> Self {
        let (read_timeout, write_timeout) = Default::default();
        Self::sharing(Arc::new(Shared { pipe, peer, read_timeout, write_timeout }))
    }

    fn sharing(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            #[cfg(any(feature = "futures-io", feature = "tokio"))]
            polling: asynchronous::Polling::default(),
        }
    }

    /// The other side, to [import](Peer::import) keys that it sends.
    pub fn peer(&self) -> &Peer {
        &self.shared.peer
    }

    /// Ends this side's writing, in all clones. The peer reads the rest, and then the end.
    ///
    /// A flush after this waits until the peer's endpoint has it all, or has gone. The process may
    /// then exit, in any way, and no byte is lost. The asynchronous traits' shutdown does both.
    #[doc(alias = "shutdown")]
    pub fn close_write(&self) {
        self.shared.pipe.shut_writing(self.peer().driver());
    }

    /// Ends this side's reading, in all clones: reads return 0, even those that are waiting. The
    /// peer's writes then fail with [`io::ErrorKind::BrokenPipe`].
    pub fn close_read(&self) {
        self.shared.pipe.shut_reading(self.peer().driver());
    }

    /// Makes a blocking read that finds nothing for `timeout` fail with [`io::ErrorKind::TimedOut`].
    /// The stream stays usable.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) {
        *lock(&self.shared.read_timeout) = timeout;
    }

    /// The same for a blocking write that finds no room, or a flush.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) {
        *lock(&self.shared.write_timeout) = timeout;
    }

    /// Reads without waiting. After [`io::ErrorKind::WouldBlock`], `doorbell` rings when there may be
    /// something to read.
    pub fn try_read(&self, buffer: &mut [u8], doorbell: &Doorbell) -> io::Result<usize> {
        let it = &*self.shared;
        let result =
            it.attempt_or_enlist(&it.pipe.reading, &doorbell.waker, || it.try_read(buffer));
        result.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into()))
    }

    /// Writes without waiting. After [`io::ErrorKind::WouldBlock`], `doorbell` rings when there may be
    /// room.
    pub fn try_write(&self, bytes: &[u8], doorbell: &Doorbell) -> io::Result<usize> {
        let it = &*self.shared;
        let result =
            it.attempt_or_enlist(&it.pipe.writing, &doorbell.waker, || it.try_write(bytes));
        result.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into()))
    }
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        Self::sharing(self.shared.clone())
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let it = &*self.shared;
        it.block(&it.pipe.reading, &it.read_timeout, || it.try_read(buffer))
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let it = &*self.shared;
        it.block(&it.pipe.writing, &it.write_timeout, || it.try_write(bytes))
    }

    /// Bytes leave without this. It waits for those that the network had no room for yet.
    fn flush(&mut self) -> io::Result<()> {
        let timeout = lock(&self.shared.write_timeout).unwrap_or(Duration::MAX);
        Ok(self.shared.flush().timeout(timeout).wait()?)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("peer", self.peer()).finish_non_exhaustive()
    }
}
