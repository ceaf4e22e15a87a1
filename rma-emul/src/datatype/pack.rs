//! Moving data between a layout and consecutive bytes.
#![allow(unsafe_code)]

use farside_transport::memory;

use super::Cursor;
use super::cursor::{Ahead, Entries, Passed};
use super::layout::{Part, Run};

/// An array of structs is copied member by member, in batches that stay in the first-level cache.
const BATCH_BYTES: usize = 8 << 10;
/// The fewest structs for which that pays.
const LEAST_BATCH: usize = 8;

/// Inlines a loop of short copies once for each way of copying `$len` bytes, so that it holds no
/// branch on the length.
macro_rules! for_each_length {
    ($len:expr => $copies:expr) => {
        match $len {
            1 => $copies,
            2 => $copies,
            4 => $copies,
            8 => $copies,
            9..16 => $copies,
            16 => $copies,
            24 => $copies,
            17..=32 => $copies,
            _ => $copies,
        }
    };
}

impl Cursor {
    /// Copies the next `len` bytes of the items at `base` to `into`.
    ///
    /// # Safety
    /// Those bytes are readable, `len` bytes at `into` are writable, and the two do not overlap.
    ///
    /// # Panics
    /// If fewer than `len` bytes remain.
    pub unsafe fn pack(&mut self, base: *const u8, into: *mut u8, len: usize) {
        // SAFETY: the caller's contract is the mover's.
        unsafe { Mover::<true> { base: base.cast_mut(), packed: into }.advance(self, len) }
    }

    /// Copies `len` bytes at `from` to the next bytes of the items at `base`.
    ///
    /// # Safety
    /// Those bytes are writable, `len` bytes at `from` are readable, and the two do not overlap.
    ///
    /// # Panics
    /// If fewer than `len` bytes remain.
    pub unsafe fn unpack(&mut self, base: *mut u8, from: *const u8, len: usize) {
        // SAFETY: the caller's contract is the mover's.
        unsafe { Mover::<false> { base, packed: from.cast_mut() }.advance(self, len) }
    }
}

/// Copies from offsets of `base` to `packed` if `PACK`, and else the other way.
///
/// Every method requires that the bytes which it is told to move be valid on both sides.
#[derive(Clone, Copy)]
pub(super) struct Mover<const PACK: bool> {
    pub(super) base: *mut u8,
    pub(super) packed: *mut u8,
}

impl<const PACK: bool> Mover<PACK> {
    #[inline(always)]
    fn shifted(self, offset: isize, packed: usize) -> Self {
        Self { base: self.base.wrapping_offset(offset), packed: self.packed.wrapping_add(packed) }
    }

    /// Whatever belongs to the layout and to the packed bytes, as destination and source.
    #[inline(always)]
    fn directed<T>(laid_out: T, packed: T) -> (T, T) {
        if PACK { (packed, laid_out) } else { (laid_out, packed) }
    }

    /// Moves the next `len` bytes of `cursor`.
    ///
    /// # Safety
    /// See the type.
    unsafe fn advance(self, cursor: &mut Cursor, len: usize) {
        assert!(
            len <= cursor.remaining(),
            "{len} bytes exceed a datatype's {}",
            cursor.remaining()
        );
        let mut done = 0;
        while done < len {
            let (mover, room) = (self.shifted(0, done), len - done);
            // SAFETY: these are the cursor's next bytes, and no more than `room` of them.
            let passed = cursor.pass_entries(|ahead| unsafe { mover.entries(ahead, room) });
            done += passed;
            if passed == 0
                && let Some(run) = cursor.next(room)
            {
                // SAFETY: as above.
                unsafe { mover.run(run) };
                done += run.bytes();
            }
        }
    }

    /// Moves `len` bytes at `base`.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    unsafe fn block(self, len: usize) {
        let (to, from) = Self::directed(self.base, self.packed);
        // SAFETY: the caller vouches for the block.
        unsafe { memory::copy(to, from, len) }
    }

    /// Moves the blocks of `run`.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(super) unsafe fn run(self, run: Run) {
        // SAFETY: the caller vouches for the blocks.
        unsafe {
            match run.count {
                1 => self.shifted(run.offset, 0).block(run.len),
                _ => self.strided(&run, run.len),
            }
        }
    }

    /// Moves the blocks of `run`, which lie `spacing` bytes apart on the packed side.
    ///
    /// # Safety
    /// See the type.
    #[inline(never)]
    unsafe fn strided(self, run: &Run, spacing: usize) {
        let Run { offset, len, count, stride } = *run;
        let (to, from) = Self::directed(self.base.wrapping_offset(offset), self.packed);
        let (to_stride, from_stride) = Self::directed(stride, spacing as isize);
        // SAFETY: the caller vouches for the blocks.
        unsafe {
            if matches!(len, 4 | 8 | 16 | 33..) {
                return memory::copy_strided(to, to_stride, from, from_stride, len, count);
            }
            for_each_length!(len => for block in 0..count {
                self.shifted(run.offset_of(block), block * spacing).block(len);
            });
        }
    }

    /// Moves as many whole entries or rounds as are solid and fit in `room` bytes.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    unsafe fn entries(self, ahead: Ahead<'_>, room: usize) -> Passed {
        let Ahead { entries, is_whole, rounds } = ahead;
        let mover = self.shifted(rounds.offset, 0);
        // SAFETY: each arm moves a prefix of what lies ahead, of at most `room` bytes.
        unsafe {
            match entries {
                Entries::Scatter(len, offsets) => {
                    let offsets = &offsets[..offsets.len().min(room / len)];
                    for_each_length!(len => mover.scattered(offsets, len));
                    Passed::Entries { count: offsets.len(), bytes: offsets.len() * len }
                }
                Entries::Parts(parts) => {
                    let count = if is_whole { rounds.count.min(room / rounds.len) } else { 0 };
                    if count > 1 && parts.iter().all(Part::is_solid) {
                        mover.rounds(parts, Run { offset: 0, count, ..rounds });
                        Passed::Rounds(count)
                    } else {
                        mover.parts(parts, room)
                    }
                }
            }
        }
    }

    /// Moves `len` bytes at each offset.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    unsafe fn scattered(self, offsets: &[isize], len: usize) {
        for (index, &offset) in offsets.iter().enumerate() {
            // SAFETY: the caller vouches for the block.
            unsafe { self.shifted(offset, index * len).block(len) };
        }
    }

    /// Moves the leading `parts` that are solid and fit in `room` bytes.
    ///
    /// # Safety
    /// See the type.
    #[inline(never)]
    unsafe fn parts(self, parts: &[Part], room: usize) -> Passed {
        let (mut count, mut bytes) = (0, 0);
        for part in parts {
            if !part.is_solid() || part.run.bytes() > room - bytes {
                break;
            }
            // SAFETY: the caller vouches for the blocks within `room`.
            unsafe { self.shifted(0, bytes).run(part.run) };
            count += 1;
            bytes += part.run.bytes();
        }
        Passed::Entries { count, bytes }
    }

    /// Moves `rounds` of solid `parts`.
    ///
    /// # Safety
    /// See the type.
    unsafe fn rounds(self, parts: &[Part], rounds: Run) {
        let pitch = rounds.stride.unsigned_abs().max(rounds.len);
        let batch = rounds.count.min(BATCH_BYTES / pitch);
        let is_struct =
            batch >= LEAST_BATCH && parts.iter().all(|part| part.run.count < LEAST_BATCH);
        let step = if is_struct { batch } else { 1 };
        for first in (0..rounds.count).step_by(step) {
            let mut mover = self.shifted(rounds.offset_of(first), first * rounds.len);
            for Part { run, .. } in parts {
                // SAFETY: these are the blocks of one part in `step` of the rounds, or all that are left.
                unsafe {
                    if is_struct {
                        mover
                            .columns(*run, Run { count: step.min(rounds.count - first), ..rounds });
                    } else {
                        mover.run(*run);
                    }
                }
                mover = mover.shifted(0, run.bytes());
            }
        }
    }

    /// Moves each block of `run` in all of `rounds`, the first of which is at `base`.
    ///
    /// # Safety
    /// See the type.
    unsafe fn columns(self, run: Run, rounds: Run) {
        for block in 0..run.count {
            let column = Run { offset: run.offset_of(block), len: run.len, ..rounds };
            // SAFETY: the caller vouches for this block of each round.
            unsafe { self.shifted(0, block * run.len).strided(&column, rounds.len) };
        }
    }
}
