//! A rank's shareable memory: one sparse, sealed memfd that every peer holds a descriptor of.
//!
//! So exposing memory needs no exchange of descriptors, and nothing outlives the processes.
//! Offsets are not used twice, so a stale key reaches only a hole, unless `ulimit -f` leaves a job
//! no others.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use crate::system::check_room;
use crate::{Error, ErrorKind, LocalSpan, Result};

pub(super) struct Arena {
    file: OwnedFd,
    len: u64,
    /// Offsets and mappings, by the address of the mapping.
    allocations: BTreeMap<usize, (u64, MmapRaw)>,
    /// The ends of what was freed, by its starts. No two touch.
    holes: BTreeMap<u64, u64>,
    /// A peer that has left a stand-alone endpoint may still write to what it had mapped.
    pub(super) may_fill_holes: bool,
    /// The kernel charges for a memfd's pages when they are first touched. If it is set never to
    /// overcommit, that could be a bus error, so they are reserved at once.
    reserve: bool,
}

impl Arena {
    pub(super) fn new() -> Result<Self> {
        let file = fs::memfd_create("farside", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
            .map_err(|why| Error::os("create shared memory", why))?;
        // Nobody can pull mapped pages from under a peer.
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)
            .map_err(|why| Error::os("seal shared memory", why))?;
        let reserve =
            std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode == b"2\n");
        let (allocations, holes) = Default::default();
        Ok(Self { file, len: 0, allocations, holes, may_fill_holes: false, reserve })
    }

    pub(super) fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Finds `len` zero bytes in the file, and returns their offset.
    pub(super) fn extend(&mut self, len: usize) -> Result<u64> {
        let cannot = |why| Error::os(format_args!("allocate {len} bytes of shared memory"), why);
        let pages = whole_pages(len);
        check_is_arena(self.file())?;
        // Passing this limit would raise a signal, not an error.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let offset = if self.len + pages <= limit {
            self.len
        } else {
            self.take_hole(pages, limit).ok_or_else(|| cannot(Errno::FBIG))?
        };
        let end = self.len.max(offset + pages);
        if self.reserve {
            fs::fallocate(&self.file, FallocateFlags::empty(), offset, pages).map_err(cannot)?;
        } else {
            fs::ftruncate(&self.file, end).map_err(cannot)?;
        }
        self.len = end;
        Ok(offset)
    }

    /// Takes the start of the first hole that has `len` bytes, or can grow to that within `limit`.
    fn take_hole(&mut self, len: u64, limit: u64) -> Option<u64> {
        let fits = |&(&start, &end): &(&u64, &u64)| {
            start + len <= if end == self.len { limit } else { end.min(limit) }
        };
        let (&start, &end) = self.holes.iter().find(fits)?;
        // Its memory must start as zeros, even after a late write.
        self.punch(start, len).ok()?;
        self.holes.remove(&start);
        self.holes.extend((start + len < end).then_some((start + len, end)));
        Some(start)
    }

    /// Returns new memory and its offset.
    pub(super) fn allocate(&mut self, len: usize) -> Result<(LocalSpan, u64)> {
        check_room(len)?;
        let mapped_len = len.max(1);
        let offset = self.extend(mapped_len)?;
        let mapping = map(self.file(), offset, mapped_len)
            .inspect_err(|_| self.discard(offset, mapped_len))?;
        let memory = LocalSpan::new(mapping.as_mut_ptr(), len);
        self.allocations.insert(memory.base.addr(), (offset, mapping));
        Ok((memory, offset))
    }

    /// Frees the allocation that starts at `base`, for peers that still map it too.
    pub(super) fn free(&mut self, base: *mut u8) {
        if let Some((offset, mapping)) = self.allocations.remove(&base.addr()) {
            let len = mapping.len();
            drop(mapping);
            self.discard(offset, len);
        }
    }

    /// Gives back the pages that [`Self::extend`] found at `offset`.
    pub(super) fn discard(&mut self, offset: u64, len: usize) {
        let end = offset + whole_pages(len);
        // If this fails, the pages only stay until the job ends.
        if self.punch(offset, end - offset).is_ok() && self.may_fill_holes {
            let before = self.holes.range(..offset).next_back().filter(|hole| *hole.1 == offset);
            let start = before.map_or(offset, |hole| *hole.0);
            let end = self.holes.remove(&end).unwrap_or(end);
            self.holes.insert(start, end);
        }
    }

    fn punch(&self, offset: u64, len: u64) -> Result<()> {
        check_is_arena(self.file())?;
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fs::fallocate(&self.file, mode, offset, len).map_err(|why| Error::os("free memory", why))
    }

    /// The offset of `memory`, if all of it lies in one allocation.
    pub(super) fn offset_of(&self, memory: LocalSpan) -> Option<u64> {
        let (base, (offset, mapping)) =
            self.allocations.range(..=memory.base.addr()).next_back()?;
        let inside = memory.base.addr() - base;
        (inside.checked_add(memory.len)? <= mapping.len()).then(|| offset + inside as u64)
    }
}

/// A program that closes every descriptor may since have opened a file of its own under this number.
fn check_is_arena(file: BorrowedFd) -> Result<()> {
    if fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK)) {
        return Ok(());
    }
    let number = file.as_raw_fd();
    let why = format_args!("the program has closed descriptor {number}, which is Farside's");
    Err(Error::new(ErrorKind::Failed, why))
}

fn whole_pages(len: usize) -> u64 {
    len.next_multiple_of(page_size()) as u64
}

/// Maps part of an arena. The offset need not be aligned.
pub(super) fn map(file: BorrowedFd, offset: u64, len: usize) -> Result<MmapRaw> {
    check_is_arena(file)?;
    MmapOptions::new()
        .offset(offset)
        .len(len)
        .map_raw(file.as_raw_fd())
        .map_err(|why| Error::os(format_args!("map {len} bytes of shared memory"), why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_taken_the_descriptor_is_left_alone() {
        let (mut arena, page) = (Arena::new().unwrap(), page_size());
        let (memory, _) = arena.allocate(page).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "the program's").unwrap();
        rustix::io::dup2(&file, &mut arena.file).unwrap();
        arena.free(memory.base);
        for error in [arena.allocate(page).unwrap_err(), map(arena.file(), 0, page).unwrap_err()] {
            assert!(error.to_string().contains("the program has closed descriptor"), "{error}");
        }
        assert_eq!(std::fs::read(file).unwrap(), b"the program's");
    }

    #[test]
    fn holes_are_filled_without_overlap_and_join_up_again() {
        let (mut arena, mut random) = (Arena::new().unwrap(), fastrand::Rng::with_seed(1));
        let (page, mut used) = (page_size() as u64, Vec::<(u64, u64)>::new());
        arena.may_fill_holes = true;
        arena.extend(64 * page_size()).unwrap();
        arena.discard(0, 64 * page_size());
        for _ in 0..3000 {
            let len = page * random.u64(1..9);
            match arena.take_hole(len, 64 * page) {
                Some(start) => {
                    assert!(start + len <= 64 * page);
                    assert!(used.iter().all(|it| it.0 + it.1 <= start || start + len <= it.0));
                    used.push((start, len));
                }
                None => {
                    let (start, len) = used.swap_remove(random.usize(..used.len()));
                    arena.discard(start, len as usize);
                }
            }
        }
        used.into_iter().for_each(|(start, len)| arena.discard(start, len as usize));
        assert_eq!(arena.holes, [(0, 64 * page)].into());
    }
}
