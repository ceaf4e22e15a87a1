//! A queue of bytes from one thread or process to another, and how either sleeps for the other.
//!
//! Each side reads only its own ring, which the other side writes: the bytes, and two *gauges*. A gauge
//! is one word with a count and with flags for who sleeps on it. A sleeper sets its flag only if the
//! word is as it last saw it, and a new count replaces the word in one swap. So either the sleeper sees
//! the count, or whoever brought it sees the flag.

use std::time::Duration;

use super::cells::{self, Memory};

/// What a side learns from its peer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::endpoint) enum Gauge {
    /// How many bytes the peer has written. It is final after the last.
    Written,
    /// How many of this side's bytes the peer has taken. It is final when it will take no more.
    Taken,
}

const THREAD_SLEEPS: u64 = 1;
const TASK_SLEEPS: u64 = 2;
/// Only changes the word, so that nobody who saw it earlier falls asleep.
const INTERRUPTED: u64 = 4;
const FINAL: u64 = 8;
const FLAG_BITS: u32 = 4;

/// A gauge as it was when it held someone up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen(Gauge, u64);

/// How far a read or write can go.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reach {
    Bytes(usize),
    Blocked(Seen),
    /// The peer has shut this direction.
    Shut,
    /// The peer's count is impossible.
    Broken,
}

/// The capacity is a power of two. Models use only the start of the memory.
pub(in crate::endpoint) struct Ring<const CAPACITY: usize = { cells::CAPACITY }>(pub(super) Memory);

impl<const CAPACITY: usize> Ring<CAPACITY> {
    /// A reader reports what it has taken in steps of this, which spares most reads a message or a
    /// cache miss. It also takes no more at once, so that the writer goes on meanwhile.
    const CREDIT: usize = CAPACITY / 4;

    /// For the peer: sets a count, and wakes the threads that sleep on it. Returns whether a task does.
    #[inline]
    pub(in crate::endpoint) fn publish(&self, gauge: Gauge, count: u64, is_final: bool) -> bool {
        let old = self.0.swap(gauge, count << FLAG_BITS | if is_final { FINAL } else { 0 });
        if old & THREAD_SLEEPS != 0 {
            self.0.wake(gauge);
        }
        old & TASK_SLEEPS != 0
    }

    /// For the peer: adds bytes that there is room for, and returns whether a task sleeps.
    #[inline]
    pub(in crate::endpoint) fn append(&self, written: &mut u64, bytes: &[u8]) -> bool {
        let at = *written as usize % CAPACITY;
        let (first, second) = bytes.split_at(bytes.len().min(CAPACITY - at));
        self.0.write(at, first);
        if !second.is_empty() {
            self.0.write(0, second);
        }
        *written += bytes.len() as u64;
        self.publish(Gauge::Written, *written, false)
    }

    /// How many of `wanted` bytes this side may add to the `written` that it has sent.
    #[inline]
    pub(super) fn room(&self, written: u64, wanted: usize) -> Reach {
        let word = self.0.load(Gauge::Taken);
        match (CAPACITY as u64).checked_sub(written.wrapping_sub(word >> FLAG_BITS)) {
            _ if word & FINAL != 0 => Reach::Shut,
            None => Reach::Broken,
            Some(0) => Reach::Blocked(Seen(Gauge::Taken, word)),
            Some(room) => Reach::Bytes(wanted.min(room as usize)),
        }
    }

    /// Moves bytes that have arrived to `buffer`.
    #[inline]
    pub(super) fn take(&self, taken: &mut u64, buffer: &mut [u8]) -> Reach {
        let word = self.0.load(Gauge::Written);
        let len = match (word >> FLAG_BITS).wrapping_sub(*taken) {
            0 if word & FINAL != 0 => return Reach::Shut,
            0 => return Reach::Blocked(Seen(Gauge::Written, word)),
            ready if ready > CAPACITY as u64 => return Reach::Broken,
            ready => buffer.len().min(ready as usize).min(Self::CREDIT),
        };
        let at = *taken as usize % CAPACITY;
        let (first, second) = buffer[..len].split_at_mut(len.min(CAPACITY - at));
        self.0.read(at, first);
        if !second.is_empty() {
            self.0.read(0, second);
        }
        *taken += len as u64;
        Reach::Bytes(len)
    }

    /// Whether the writer is to be told, now that `len` more bytes have made it `taken`.
    #[inline]
    pub(super) fn owes_credit(&self, taken: u64, len: usize) -> bool {
        taken as usize % Self::CREDIT < len
    }

    /// Sleeps unless the gauge has changed.
    pub(super) fn sleep(&self, Seen(gauge, word): Seen, limit: Option<Duration>) {
        if self.0.replace(gauge, word, word | THREAD_SLEEPS) {
            self.0.sleep(gauge, word | THREAD_SLEEPS, limit);
        }
    }

    /// Asks to be told when the gauge changes, or returns false if it has.
    pub(super) fn enlist_task(&self, Seen(gauge, word): Seen) -> bool {
        self.0.replace(gauge, word, word | TASK_SLEEPS)
    }

    /// Wakes this side's threads, which must then find a reason not to wait on the gauge again.
    pub(super) fn interrupt(&self, gauge: Gauge) {
        self.0.set_flags(gauge, INTERRUPTED);
        self.0.wake(gauge);
    }
}
