//! Items of a datatype at an address, and copies between two such.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use farside_transport::{LocalSpan, memory};

use super::pack::Mover;
use super::{Cursor, Datatype, Element, Run};
use crate::Result;
use crate::error::bail;

/// Where two layouts agree on less than this at a time, lining them up costs more than packing one
/// and unpacking the other.
const LEAST_DIRECT_BYTES: usize = 128;
/// How much is then packed at once, on the stack.
const RELAY_BYTES: usize = 2048;

/// MPI's address, count and datatype.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    /// What the datatype's offsets count from: null if they are addresses.
    pub base: *mut u8,
    /// The number of items.
    pub count: usize,
    /// The type of each.
    pub datatype: &'a Datatype,
}

impl Buffer<'static> {
    /// `len` bytes at `base`.
    #[inline]
    pub fn bytes(base: *const u8, len: usize) -> Self {
        Self { base: base.cast_mut(), count: len, datatype: Datatype::of(Element::Byte) }
    }
}

#[expect(clippy::len_without_is_empty, reason = "the length can overflow, so callers need it")]
impl Buffer<'_> {
    /// Its bytes of data.
    ///
    /// # Errors
    /// If they do not fit an `isize`.
    #[inline]
    pub fn len(&self) -> Result<usize> {
        let (count, size) = (self.count, self.datatype.size());
        match count.checked_mul(size) {
            Some(len) if len <= isize::MAX as usize => Ok(len),
            _ => too_long(count, size),
        }
    }

    /// Its bytes, if they are one gapless ascending block.
    #[inline]
    pub fn dense(&self) -> Option<LocalSpan> {
        let (offset, len) = self.datatype.dense(self.count)?;
        Some(LocalSpan::new(self.base.wrapping_offset(offset), len))
    }

    /// A cursor at its first byte.
    #[inline]
    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.datatype, self.count)
    }
}

#[cold]
fn too_long(count: usize, size: usize) -> Result<usize> {
    bail!(Count, "{count} items of {size} bytes exceed the limit of {} bytes", isize::MAX)
}

/// Copies all the data of `from` to the first bytes of `to`.
///
/// # Safety
/// `to` is at least as [long](Buffer::len) as `from`, `from` is readable, that much of `to` is
/// writable, and the two do not overlap.
#[inline]
pub unsafe fn copy(to: Buffer<'_>, from: Buffer<'_>) {
    let len = from.count * from.datatype.size();
    if len == 0 {
        return;
    }
    // SAFETY: each arm moves the `len` bytes that the caller vouches for.
    unsafe {
        match (to.dense(), from.dense()) {
            (Some(to), Some(from)) => memory::copy(to.base, from.base, len),
            (Some(to), None) => match from.datatype.run(from.count) {
                Some(run) => Mover::<true> { base: from.base, packed: to.base }.run(run),
                None => from.cursor().pack(from.base, to.base, len),
            },
            (None, Some(from)) => match to.datatype.run(to.count) {
                Some(run) if run.bytes() == len => {
                    Mover::<false> { base: to.base, packed: from.base }.run(run);
                }
                _ => to.cursor().unpack(to.base, from.base, len),
            },
            (None, None) => copy_between_layouts(to, from),
        }
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_between_layouts(to: Buffer<'_>, from: Buffer<'_>) {
    let copy_blocks = |into: Run, out_of: Run| {
        let (to, from) =
            (to.base.wrapping_offset(into.offset), from.base.wrapping_offset(out_of.offset));
        // SAFETY: it is given leading bytes of runs of the two buffers, alike in length and count.
        unsafe {
            memory::copy_strided(to, into.stride, from, out_of.stride, into.len, out_of.count)
        }
    };
    if let (Some(into), Some(out_of)) = (to.datatype.run(to.count), from.datatype.run(from.count))
        && into.len == out_of.len
    {
        return copy_blocks(into, out_of);
    }
    let (mut writer, mut reader) = (to.cursor(), from.cursor());
    while let (Some(into), Some(out_of)) = (writer.peek(), reader.peek()) {
        let (into, out_of) = line_up(into, out_of);
        if into.bytes() >= LEAST_DIRECT_BYTES {
            copy_blocks(into, out_of);
            writer.next(into.bytes());
            reader.next(into.bytes());
        } else {
            let mut relay = MaybeUninit::<[u8; RELAY_BYTES]>::uninit();
            let (relay, len) = (relay.as_mut_ptr().cast(), reader.remaining().min(RELAY_BYTES));
            // SAFETY: both buffers have `len` more bytes, and packing fills as many of the relay.
            unsafe {
                reader.pack(from.base, relay, len);
                writer.unpack(to.base, relay, len);
            }
        }
    }
}

/// The longest prefixes of two runs that have as many blocks of the same length.
fn line_up(a: Run, b: Run) -> (Run, Run) {
    let len = a.len.min(b.len);
    let cut = |run: Run| match run.len == len {
        true => run,
        false => Run { len, count: run.len / len, stride: len as isize, ..run },
    };
    let (a, b) = (cut(a), cut(b));
    let count = a.count.min(b.count);
    (Run { count, ..a }, Run { count, ..b })
}
