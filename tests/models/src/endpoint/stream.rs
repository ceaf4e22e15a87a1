//! A stream's ring, with threads and tasks that sleep on it.

#[path = "../../../../transport/src/endpoint/stream/cells.rs"]
mod cells;
#[path = "../../../../transport/src/endpoint/stream/ring.rs"]
mod ring;

use std::model::{Shared, together};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread::futex::{self, Flags};

use cells::{Memory, RING_BYTES};
use ring::{Gauge, Reach, Ring, Seen};

use super::bytes::Bytes;

const WORD: usize = 8;

/// How both sides wait.
#[derive(Clone, Copy)]
pub enum Waiter {
    /// On the gauge, as a futex.
    Thread,
    /// For a message that wakes it.
    Task,
}

struct Stream {
    ring: Ring<{ 4 * WORD }>,
    waiter: Waiter,
    /// By gauge: whether its task has been woken.
    nudged: [AtomicU64; 2],
    has_ended: AtomicU64,
    _memory: Shared,
}

impl Stream {
    fn new(waiter: Waiter) -> Self {
        let memory = Shared::new(RING_BYTES);
        let bytes = Bytes(memory.as_ptr().expose_provenance(), memory.len());
        // SAFETY: the stream keeps the memory.
        let ring = Ring(unsafe { Memory::new(bytes, |it| Some(it)) }.unwrap());
        Self { ring, waiter, nudged: <_>::default(), has_ended: <_>::default(), _memory: memory }
    }

    fn bell(&self, gauge: Gauge) -> &AtomicU32 {
        // SAFETY: it is half of a word, and only its address is used.
        unsafe { AtomicU32::from_ptr(self.nudged[gauge as usize].as_ptr().cast()) }
    }

    fn nudge(&self, gauge: Gauge) {
        self.nudged[gauge as usize].store(1, Release);
        futex::wake(self.bell(gauge), Flags, 1);
    }

    /// Returns false if there is a reason to give up.
    fn wait(&self, gauge: Gauge, seen: Seen) -> bool {
        if self.has_ended.load(Relaxed) != 0 {
            return false;
        }
        match self.waiter {
            Waiter::Thread => self.ring.sleep(seen, None),
            Waiter::Task if self.ring.enlist_task(seen) => {
                futex::wait(self.bell(gauge), Flags, 0, None);
                self.nudged[gauge as usize].swap(0, Acquire);
            }
            Waiter::Task => {}
        }
        true
    }

    fn write(&self, bytes: &[u8]) {
        let mut written = 0;
        while let rest @ [_, ..] = &bytes[written as usize..] {
            match self.ring.room(written, rest.len()) {
                Reach::Bytes(room) => {
                    if self.ring.append(&mut written, &rest[..room]) {
                        self.nudge(Gauge::Written);
                    }
                }
                Reach::Blocked(seen) => assert!(self.wait(Gauge::Taken, seen)),
                other => panic!("the writer finds the ring {other:?}"),
            }
        }
        if self.ring.publish(Gauge::Written, written, true) {
            self.nudge(Gauge::Written);
        }
    }

    fn read_to_end(&self) -> Vec<u8> {
        let (mut taken, mut all, mut buffer) = (0, Vec::new(), [0; WORD]);
        loop {
            match self.ring.take(&mut taken, &mut buffer) {
                Reach::Bytes(len) => {
                    all.extend(&buffer[..len]);
                    if self.ring.owes_credit(taken, len)
                        && self.ring.publish(Gauge::Taken, taken, false)
                    {
                        self.nudge(Gauge::Taken);
                    }
                }
                Reach::Blocked(seen) if self.wait(Gauge::Written, seen) => {}
                Reach::Broken => panic!("the reader finds the ring broken"),
                _ => return all,
            }
        }
    }
}

/// More bytes than the ring holds arrive as they were written, and neither side sleeps for ever.
pub fn bytes_flow(waiter: Waiter) {
    let (stream, bytes) = (Stream::new(waiter), Vec::from_iter(0..5 * WORD as u8));
    together(&mut [&mut || stream.write(&bytes), &mut || assert_eq!(stream.read_to_end(), bytes)]);
}

/// A reader gives up once the link has ended, whatever the writer's last bytes do to the gauge.
pub fn the_link_ends(waiter: Waiter) {
    let stream = Stream::new(waiter);
    let mut writer = || {
        if stream.ring.append(&mut 0, &[7; WORD]) {
            stream.nudge(Gauge::Written);
        }
    };
    let mut engine = || {
        stream.has_ended.store(1, Relaxed);
        stream.ring.interrupt(Gauge::Written);
        stream.nudge(Gauge::Written);
    };
    let mut reader = || assert!([7; WORD].starts_with(&stream.read_to_end()));
    together(&mut [&mut reader, &mut writer, &mut engine]);
}
