//! Moving data between a layout and consecutive bytes.
#![allow(unsafe_code)]

use bytemuck::Pod;
use farside_transport::memory;

use super::Cursor;
use super::cursor::{Ahead, Entries, Passed};
use super::layout::{Part, Run};

/// An array of structs is copied member by member, in batches that stay in the first-level cache.
const BATCH_BYTES: usize = 8 << 10;
/// The fewest structs for which that pays.
const LEAST_BATCH: usize = 8;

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

    /// Moves the blocks of `run`.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(super) unsafe fn run(self, run: Run) {
        // SAFETY: the caller vouches for the blocks.
        unsafe { self.spaced(run, run.len as isize) }
    }

    /// Moves the blocks of `run`, which lie `spacing` bytes apart on the packed side.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    unsafe fn spaced(self, run: Run, spacing: isize) {
        let (to, from) = Self::directed(self.base.wrapping_offset(run.offset), self.packed);
        let (to_stride, from_stride) = Self::directed(run.stride, spacing);
        // SAFETY: the caller vouches for the blocks.
        unsafe {
            match run.count {
                1 => memory::copy(to, from, run.len),
                count => memory::copy_strided(to, to_stride, from, from_stride, run.len, count),
            }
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
                    let offsets = &offsets[..offsets.len().min(room >> len.trailing_zeros())];
                    match len {
                        1 => mover.scattered::<u8>(offsets),
                        2 => mover.scattered::<u16>(offsets),
                        4 => mover.scattered::<u32>(offsets),
                        8 => mover.scattered::<u64>(offsets),
                        16 => mover.scattered::<[u64; 2]>(offsets),
                        32 => mover.scattered::<[u64; 4]>(offsets),
                        _ => unreachable!("scattered blocks have no length of {len}"),
                    }
                    Passed::Entries { count: offsets.len(), bytes: offsets.len() * len }
                }
                Entries::Parts(parts) => {
                    let pitch = rounds.stride.unsigned_abs().max(rounds.len);
                    let batch = match is_whole && rounds.count >= LEAST_BATCH {
                        true => rounds.count.min(room / rounds.len).min(BATCH_BYTES / pitch),
                        false => 0,
                    };
                    if batch >= LEAST_BATCH && parts.iter().all(suits_batches) {
                        mover.batch(parts, Run { count: batch, ..rounds });
                        Passed::Rounds(batch)
                    } else {
                        mover.parts(parts, room)
                    }
                }
            }
        }
    }

    /// Moves a `T` at each offset.
    ///
    /// # Safety
    /// See the type.
    unsafe fn scattered<T: Pod>(self, offsets: &[isize]) {
        for (index, &offset) in offsets.iter().enumerate() {
            let Self { base, packed } = self.shifted(offset, index * size_of::<T>());
            let (to, from) = Self::directed(base, packed);
            // SAFETY: the caller vouches for the block.
            unsafe { memory::store(to, memory::load::<T>(from)) };
        }
    }

    /// Moves the leading `parts` that are solid and fit in `room` bytes.
    ///
    /// # Safety
    /// See the type.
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

    /// Moves `rounds` of solid `parts` with one strided copy for each block of a round.
    ///
    /// # Safety
    /// See the type.
    unsafe fn batch(self, parts: &[Part], rounds: Run) {
        let mut packed = 0;
        for Part { run, .. } in parts {
            for block in 0..run.count {
                let column = Run { offset: run.offset_of(block), len: run.len, ..rounds };
                // SAFETY: this is the same block of each round, and the caller vouches for those.
                unsafe { self.shifted(0, packed).spaced(column, rounds.len as isize) };
                packed += run.len;
            }
        }
    }
}

/// Whether a part has too few blocks to be worth a strided copy of its own.
fn suits_batches(part: &Part) -> bool {
    part.is_solid() && part.run.count < LEAST_BATCH
}
