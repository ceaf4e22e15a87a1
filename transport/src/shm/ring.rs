//! A queue of messages from one process to another.
//!
//! A message starts on a cache line with a header word, which is written last. The reader polls
//! that word, so a short message costs one cache line. A message may run past the end of the ring
//! into spare room, and so is never split.
//!
//! A header carries the parity of its lap, so that the last lap's is not taken for new. Old payload
//! could pass for anything: the writer zeroes it before the reader can get there.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::MmapRaw;

use crate::{Error, ErrorKind, Result, memory};

const LINE: usize = 64;
const HEADER: usize = 8;
const CAPACITY: usize = 64 * 1024;
const LINES: usize = CAPACITY / LINE;
/// The reader's position comes first, with the line that a prefetcher would fetch along with it.
const FIRST_LINE: usize = 2 * LINE;
const PRESENT: u64 = 1 << 63;
const ODD_LAP: u64 = 1 << 62;

pub(super) const MAX_MESSAGE: usize = 16 * 1024 - HEADER;
/// The size of a ring's memory, which starts as zeros.
pub(super) const BYTES: usize = FIRST_LINE + CAPACITY + HEADER + MAX_MESSAGE;

/// Positions count bytes from the start of the first lap.
struct Ring(MmapRaw);

impl Ring {
    fn new(memory: MmapRaw) -> Self {
        assert!(memory.len() >= BYTES && memory.as_ptr().addr().is_multiple_of(LINE));
        Self(memory)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass the start of a line of the mapping, which lives as long as `self`.
        // Others touch it only by atomics and through `memory`.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
    }

    fn read_position(&self) -> &AtomicU64 {
        self.word(0)
    }

    fn header(&self, position: u64) -> &AtomicU64 {
        self.word(FIRST_LINE + line_of(position) * LINE)
    }

    /// Valid for `MAX_MESSAGE` bytes.
    fn payload(&self, position: u64) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(FIRST_LINE + line_of(position) * LINE + HEADER)
    }
}

fn line_of(position: u64) -> usize {
    position as usize % CAPACITY / LINE
}

/// The top bits of a header at `position`.
fn mark(position: u64) -> u64 {
    PRESENT | ((position / CAPACITY as u64 % 2) * ODD_LAP)
}

/// Where the message after one of `len` bytes at `position` starts.
fn after(position: u64, len: usize) -> u64 {
    let end = position + (HEADER + len).next_multiple_of(LINE) as u64;
    end.min((position + 1).next_multiple_of(CAPACITY as u64))
}

pub(super) struct Writer {
    ring: Ring,
    position: u64,
    /// The reader's position when last looked at.
    read: u64,
    /// For each line, whether it starts with payload, which could pass for a header.
    holds_payload: Box<[bool; LINES]>,
}

impl Writer {
    pub(super) fn new(memory: MmapRaw) -> Self {
        Self {
            ring: Ring::new(memory),
            position: 0,
            read: 0,
            holds_payload: Box::new([false; LINES]),
        }
    }

    /// Appends `parts`, which are `len` bytes in all, or returns false if there is no room.
    #[inline]
    pub(super) fn push(&mut self, parts: &[&[u8]], len: usize) -> bool {
        assert!(len <= MAX_MESSAGE);
        let next = after(self.position, len);
        let fits = |read: u64| next.wrapping_sub(read) < CAPACITY as u64;
        if !fits(self.read) {
            self.read = self.ring.read_position().load(Acquire);
            if !fits(self.read) {
                return false;
            }
        }
        let line = line_of(self.position);
        self.holds_payload[line + 1..line + (next - self.position) as usize / LINE].fill(true);
        if std::mem::take(&mut self.holds_payload[line_of(next)]) {
            self.ring.header(next).store(0, Relaxed);
        }
        let mut written = 0;
        for part in parts {
            let part = &part[..part.len().min(len - written)];
            // SAFETY: `written` stays within `len`, and so within `MAX_MESSAGE`.
            unsafe {
                memory::copy(
                    self.ring.payload(self.position).add(written),
                    part.as_ptr(),
                    part.len(),
                );
            }
            written += part.len();
        }
        self.ring.header(self.position).store(mark(self.position) | len as u64, Release);
        self.position = next;
        true
    }
}

pub(super) struct Reader {
    ring: Ring,
    position: u64,
}

impl Reader {
    pub(super) fn new(memory: MmapRaw) -> Self {
        Self { ring: Ring::new(memory), position: 0 }
    }

    /// The length of the next message, if there is one.
    #[inline]
    pub(super) fn peek(&self) -> Option<usize> {
        let header = self.ring.header(self.position).load(Acquire);
        let marks = PRESENT | ODD_LAP;
        (header & marks == mark(self.position)).then_some((header & !marks) as usize)
    }

    /// Moves the next message to the start of `inbox`, and returns its length.
    #[inline]
    pub(super) fn pop(&mut self, inbox: &mut [u8]) -> Result<Option<usize>> {
        let Some(len) = self.peek() else { return Ok(None) };
        if len > MAX_MESSAGE.min(inbox.len()) {
            let why =
                format_args!("a message of {len} bytes in shared memory is too long to be whole");
            return Err(Error::new(ErrorKind::Failed, why));
        }
        // SAFETY: `len` fits both the payload and `inbox`.
        unsafe { memory::copy(inbox.as_mut_ptr(), self.ring.payload(self.position), len) };
        self.position = after(self.position, len);
        self.ring.read_position().store(self.position, Release);
        Ok(Some(len))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::super::arena::{Arena, map};
    use super::*;

    fn ends() -> (Writer, Reader) {
        let mut arena = Arena::new().unwrap();
        let offset = arena.extend(BYTES).unwrap();
        let memory = || map(arena.file(), offset, BYTES).unwrap();
        (Writer::new(memory()), Reader::new(memory()))
    }

    /// Whether a seeded run of pushes and pops behaves as a queue. Every payload word looks like a
    /// header.
    fn behaves(seed: u64, mut tamper: impl FnMut(&mut Writer)) -> bool {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut writer, mut reader) = ends();
        let (mut model, mut inbox) = (VecDeque::new(), vec![0; MAX_MESSAGE]);
        let pushes = [30, 50, 80][seed as usize % 3];
        (0..5000).all(|_| {
            if random.u8(..100) >= pushes {
                let popped = reader.pop(&mut inbox).unwrap();
                return popped.map(|len| inbox[..len].to_vec()) == model.pop_front();
            }
            let longest = [0, 56, 300, MAX_MESSAGE][random.usize(..4)];
            let len = random.usize(longest / 2..=longest);
            let forged = PRESENT | (random.u64(..2) * ODD_LAP) | random.u64(..100);
            let message: Vec<u8> = forged.to_ne_bytes().into_iter().cycle().take(len).collect();
            tamper(&mut writer);
            let pushed = writer.push(&[&message[..len / 3], &message[len / 3..]], len);
            model.extend(pushed.then_some(message));
            pushed || !model.is_empty()
        })
    }

    #[test]
    fn it_is_a_queue_whatever_the_payload() {
        (0..30).for_each(|seed| assert!(behaves(seed, |_| {}), "seed {seed}"));
    }

    #[test]
    fn a_writer_that_leaves_old_payload_is_caught() {
        assert!(!behaves(0, |writer| writer.holds_payload.fill(false)));
    }

    #[test]
    fn a_corrupt_length_is_refused() {
        let (writer, mut reader) = ends();
        writer.ring.header(0).store(PRESENT | 1 << 40, Release);
        assert!(reader.pop(&mut [0; MAX_MESSAGE]).is_err());
    }
}
