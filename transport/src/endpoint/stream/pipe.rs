//! Both directions of a stream, as calls that never wait.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::cells::{Memory, RING_BYTES};
use super::ring::{Gauge, Reach, Ring, Seen};
use crate::endpoint::bytes::{Bytes, footprint};
use crate::endpoint::driver::Driver;
use crate::endpoint::engine::{Borrowed, LinkId};
use crate::endpoint::lock;
use crate::endpoint::spin::Habit;
use crate::system::map_zeros;
use crate::{Error, ErrorKind, Result};

/// A long write is published in pieces of this, so that the reader copies while the writer does.
const PIECE: usize = 32 * 1024;

/// What an attempt to read or write comes to: its result, or what holds it up.
pub(super) type Attempt = std::result::Result<io::Result<usize>, Seen>;

/// One direction. The two are used by different threads, so they share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Half {
    /// How many bytes have been read, or written.
    count: Mutex<u64>,
    is_shut: AtomicBool,
    /// Of the task that last had to wait.
    pub(super) waker: Mutex<Option<Waker>>,
    pub(super) habit: Habit,
}

impl Half {
    pub(super) fn is_shut(&self) -> bool {
        self.is_shut.load(SeqCst)
    }
}

pub(in crate::endpoint) struct Pipe {
    pub(super) link: Arc<LinkId>,
    /// What this side reads.
    pub(in crate::endpoint) near: Ring,
    /// The peer's ring if it is mapped, with the region that this side's is. Otherwise the engines
    /// carry what would be written there.
    far: Option<(Ring, u64)>,
    pub(super) reading: Half,
    pub(super) writing: Half,
}

#[cold]
fn broken() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the peer has corrupted the stream")
}

impl Pipe {
    fn new(
        link: Arc<LinkId>,
        near: Option<Memory>,
        far: Option<Option<(Memory, u64)>>,
    ) -> Result<Self> {
        let unmapped = || Error::new(ErrorKind::Failed, "the peer's ring cannot be mapped");
        let (near, far) = near.zip(far).ok_or_else(unmapped)?;
        let (near, far) = (Ring(near), far.map(|(far, region)| (Ring(far), region)));
        Ok(Self { link, near, far, reading: Half::default(), writing: Half::default() })
    }

    pub(in crate::endpoint) fn over_messages(link: Arc<LinkId>) -> Result<Self> {
        let pages = map_zeros(footprint(RING_BYTES).expect("a ring has a size"))?;
        // SAFETY: the pages are the footprint, and the ring keeps them.
        let near = unsafe {
            let bytes = Bytes::new(pages.as_mut_ptr(), RING_BYTES)?;
            Memory::new((bytes, pages), |(bytes, _)| Some(bytes))
        };
        Self::new(link, near, Some(None))
    }

    /// `near` are the bytes of `region`. That is kept until the link has ended and the stream has
    /// been [closed](Self::close), and nothing else uses the rings.
    pub(in crate::endpoint) fn mapped(
        link: Arc<LinkId>,
        region: u64,
        near: Arc<Bytes>,
        far: Borrowed,
    ) -> Result<Self> {
        // SAFETY: the region is kept as was said, and the peer's stays mapped while `far` lives.
        let (near, far) = unsafe {
            (Memory::new(near, |it| Some(&**it)), Memory::new(far, |it| it.bytes.as_ref()))
        };
        Self::new(link, near, far.map(|far| Some((far, region))))
    }

    /// Whether what the peer does arrives through this side's engine.
    pub(super) fn needs_engine(&self) -> bool {
        self.far.is_none()
    }

    #[inline]
    pub(super) fn try_read(&self, driver: &Driver, buffer: &mut [u8]) -> Attempt {
        let mut taken = lock(&self.reading.count);
        let mut failure = Ok(());
        loop {
            if buffer.is_empty() || self.reading.is_shut() {
                return Ok(Ok(0));
            }
            match self.near.take(&mut taken, buffer) {
                Reach::Bytes(len) => {
                    if self.near.owes_credit(*taken, len) {
                        self.publish(driver, Gauge::Taken, *taken, false);
                    }
                    return Ok(Ok(len));
                }
                Reach::Shut => return Ok(Ok(0)),
                Reach::Broken => return Ok(Err(broken())),
                // An interruption follows its reason, so the reasons are looked for after the gauge.
                // The peer may have written its last bytes in between.
                Reach::Blocked(seen) => match (failure, self.link.check()) {
                    (Err(why), _) => return Ok(Err(Error::into(why))),
                    (_, Ok(())) if !self.reading.is_shut() => return Err(seen),
                    (_, checked) => failure = checked,
                },
            }
        }
    }

    #[inline]
    pub(super) fn try_write(&self, driver: &Driver, bytes: &[u8]) -> Attempt {
        let mut written = lock(&self.writing.count);
        let room = self.near.room(*written, bytes.len());
        let shut = |why| Ok(Err(io::Error::new(io::ErrorKind::BrokenPipe, why)));
        let bytes = match (room, self.link.check()) {
            _ if self.writing.is_shut() => {
                return shut("the stream was closed for writing");
            }
            (Reach::Shut, _) => return shut("the peer has stopped reading"),
            (_, Err(why)) => return Ok(Err(why.into())),
            (Reach::Broken, _) => return Ok(Err(broken())),
            (Reach::Blocked(_), _) if bytes.is_empty() => bytes,
            (Reach::Blocked(seen), _) => return Err(seen),
            (Reach::Bytes(len), _) => &bytes[..len],
        };
        if let Some((far, _)) = &self.far {
            for piece in bytes.chunks(PIECE) {
                if far.append(&mut written, piece) {
                    driver.lock().nudge(&self.link);
                }
            }
        } else {
            driver.lock().send_data(&self.link, bytes);
            *written += bytes.len() as u64;
        }
        Ok(Ok(bytes.len()))
    }

    fn publish(&self, driver: &Driver, gauge: Gauge, count: u64, is_final: bool) {
        match &self.far {
            None => driver.lock().send_count(&self.link, gauge, count, is_final),
            // The peer may have freed its ring, and a write would give it a page for nothing.
            Some(_) if self.link.check().is_err() => {}
            Some((far, _)) if far.publish(gauge, count, is_final) => {
                driver.lock().nudge(&self.link)
            }
            Some(_) => {}
        }
    }

    pub(super) fn shut_reading(&self, driver: &Driver) {
        self.shut(driver, &self.reading, Gauge::Written, Gauge::Taken);
    }

    pub(super) fn shut_writing(&self, driver: &Driver) {
        self.shut(driver, &self.writing, Gauge::Taken, Gauge::Written);
    }

    fn shut(&self, driver: &Driver, half: &Half, awaited: Gauge, published: Gauge) {
        let count = lock(&half.count);
        if !half.is_shut.swap(true, SeqCst) {
            self.publish(driver, published, *count, true);
            drop(count);
            self.near.interrupt(awaited);
            self.wake_tasks();
        }
    }

    /// The stream's last handle is going.
    pub(super) fn close(&self, driver: &Driver) {
        // In this order, a peer that has read to the end knows that its writes are of no use.
        self.shut_reading(driver);
        self.shut_writing(driver);
        self.far.as_ref().inspect(|&&(_, region)| driver.lock().release(region));
    }

    /// Wakes this side's threads, as the link has ended.
    pub(in crate::endpoint) fn interrupt(&self) {
        self.near.interrupt(Gauge::Written);
        self.near.interrupt(Gauge::Taken);
    }

    pub(in crate::endpoint) fn wake_tasks(&self) {
        let wakers = [&self.reading, &self.writing].map(|half| lock(&half.waker).take());
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}
