//! Gathers a thread's accesses into long runs, and hands them over before its clock changes.
//!
//! Instrumented code compares each address with the one that its [`Site`] expects, and comes here
//! only if they differ. A finished run is held by its caller's address, and grows there while the
//! next ones continue it or repeat it at a constant distance. So a sweep over a grid ends up as
//! one entry for each access in the source.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::runs::{joined, walk};
use super::{Aside, order};
use crate::native::{self, Access, Kind, PAGE_SHIFT, PAGE_SLOTS, PAGES};

/// As in `check/rt/runtime.c`.
const SITES_PER_SHAPE: usize = 1024;
const SIZES: usize = 5;
const SITES: usize = 2 * SIZES * SITES_PER_SHAPE;
const HELD_BITS: u32 = 9;
const PROBES: usize = 8;
const BATCH: usize = 2048;
/// Between two synchronisations, a thread among others also tells of this many runs in memory that
/// is not watched, as one of the others may be about to make a buffer of it.
const STRAYS: usize = 128;

/// The open run of one instruction: from `first`, in steps of `stride`, to just before `next`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Site {
    next: usize,
    stride: isize,
    first: usize,
    /// Zero if there is no run.
    pc: usize,
}

struct Log {
    /// `SITES` of them. This thread's instrumented code reads and writes them too.
    sites: NonNull<Site>,
    /// Each file's thread-local pointer to `sites`, and what it was before.
    pointers: Vec<(*mut *mut Site, *mut Site)>,
    open: Vec<usize>,
    held: Vec<Option<Access>>,
    holding: Vec<usize>,
    batch: Vec<Access>,
    strays: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Role {
    /// It runs the root strand, as any number of threads may.
    pub(super) is_root: bool,
    /// It started the library.
    pub(super) is_first: bool,
    /// It is in a signal handler of the program's.
    pub(super) is_handling: bool,
}

/// A thread of the root strand other than the first has called the library.
static OTHERS_CALL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role { is_root: true, is_first: false, is_handling: false }) };
    static LOG: RefCell<Log> = RefCell::new(Log::new());
}

/// Does nothing if the thread is ending, or is in a signal handler.
fn with_log<T>(work: impl FnOnce(&mut Log) -> T) -> Option<T> {
    if is_handling() {
        return None;
    }
    LOG.try_with(|log| Some(work(&mut *log.try_borrow_mut().ok()?))).ok()?
}

/// Whether any of these bytes may matter to the checker.
pub(super) fn is_watched(start: usize, len: usize) -> bool {
    let pages = start >> PAGE_SHIFT..=start.saturating_add(len.saturating_sub(1)) >> PAGE_SHIFT;
    len > 0 && pages.take(PAGE_SLOTS).any(|page| PAGES[page % PAGE_SLOTS].load(Relaxed) != 0)
}

fn matters(access: &Access) -> bool {
    let &Access { address, len, stride, count, .. } = access;
    if stride >> PAGE_SHIFT == 0 {
        return is_watched(address, stride.saturating_mul(count - 1).saturating_add(len));
    }
    (0..count).any(|at| is_watched(address.wrapping_add(at.wrapping_mul(stride)), len))
}

/// Whether this thread must tell of each access at once. One that waited would get a clock that
/// another thread of the root strand has moved on, by calling the library.
fn is_eager() -> bool {
    match ROLE.get() {
        Role { is_root: false, .. } | Role { is_handling: true, .. } => false,
        Role { is_first, .. } => !is_first || OTHERS_CALL.load(Relaxed),
    }
}

pub(super) fn set_role(change: impl FnOnce(Role) -> Role) {
    ROLE.set(change(ROLE.get()));
}

pub(super) fn is_handling() -> bool {
    ROLE.get().is_handling
}

pub(super) fn root_is_shared() -> bool {
    OTHERS_CALL.load(Relaxed)
}

pub(super) fn about_to_call() {
    if is_eager() {
        OTHERS_CALL.store(true, Relaxed);
    }
}

pub(super) fn record(access: Access) {
    let matters = matters(&access);
    if matters && is_eager() {
        let _aside = Aside::new();
        native::accesses(&[access]);
    } else if matters || order::has_strands() && !is_eager() {
        with_log(|log| log.hold(access, matters));
    }
}

/// As [`record`], for what is likely to be the next row of a grid.
pub(super) fn record_row(row: Access) {
    if is_eager() || with_log(|log| log.add_row(&row)) != Some(true) {
        record(row);
    }
}

/// Hands over all that this thread has done.
pub(super) fn drain() {
    with_log(|log| {
        log.close_all();
        log.deliver();
    });
}

/// Drops what this thread has done since it last synchronised.
pub(super) fn discard() {
    with_log(|log| {
        log.close_all();
        log.batch.clear();
    });
}

/// The instruction before `pc` is about to access `address`, which its site did not expect.
///
/// # Safety
/// `index` is below `SITES`, and `pointer` is a variable of this thread that lasts as long as it.
pub(super) unsafe extern "C" fn miss(
    address: usize,
    index: usize,
    pc: usize,
    pointer: *mut *mut Site,
) {
    if is_eager() {
        let (len, kind) = shape(index);
        return record(walk(address, 0, 1, len, kind, pc));
    }
    with_log(|log| {
        // SAFETY: as promised.
        let before = unsafe { pointer.replace(log.sites.as_ptr()) };
        if before != log.sites.as_ptr() {
            log.pointers.push((pointer, before));
        }
        let len = shape(index).0;
        let old = log.replace(index, Site::default());
        let is_second =
            old.pc == pc && old.stride == len as isize && old.next == old.first.wrapping_add(len);
        let (first, stride) = if is_second {
            (old.first, address.wrapping_sub(old.first) as isize)
        } else {
            match old.pc {
                0 => log.open.push(index),
                _ => log.close(index, old),
            }
            (address, len as isize)
        };
        log.replace(index, Site { next: address.wrapping_add_signed(stride), stride, first, pc });
    });
}

fn shape(index: usize) -> (usize, Kind) {
    let shape = index / SITES_PER_SHAPE;
    (1 << (shape % SIZES), if shape < SIZES { Kind::Load } else { Kind::Store })
}

impl Log {
    fn new() -> Self {
        // SAFETY: zeros are valid sites. The pages of those that are never used stay untouched.
        let sites = unsafe { Box::<[Site]>::new_zeroed_slice(SITES).assume_init() };
        Self {
            sites: NonNull::from(Box::leak(sites)).cast(),
            pointers: Vec::new(),
            open: Vec::new(),
            held: vec![None; 1 << HELD_BITS],
            holding: Vec::with_capacity(1 << HELD_BITS),
            batch: Vec::with_capacity(BATCH),
            strays: 0,
        }
    }

    fn replace(&mut self, index: usize, site: Site) -> Site {
        assert!(index < SITES);
        // SAFETY: it is in bounds, and only this thread has the pointer.
        unsafe { self.sites.add(index).replace(site) }
    }

    fn close(&mut self, index: usize, site: Site) {
        let (len, kind) = shape(index);
        let count = (site.next.wrapping_sub(site.first) as isize).checked_div(site.stride);
        let access =
            walk(site.first, site.stride, count.map_or(1, isize::unsigned_abs), len, kind, site.pc);
        match (count, matters(&access)) {
            // That is how the checker is told of polling.
            (None, true) if kind == Kind::Load => self.push(Access { count: 2, ..access }),
            (_, matters) => self.hold(access, matters),
        }
    }

    fn close_all(&mut self) {
        // The last runs are the likeliest to matter.
        self.strays = 0;
        while let Some(index) = self.open.pop() {
            let site = self.replace(index, Site::default());
            self.close(index, site);
        }
        self.strays = 0;
        while let Some(slot) = self.holding.pop() {
            if let Some(access) = self.held[slot].take() {
                self.push(access);
            }
        }
    }

    /// Two instructions of one loop that shared a slot would break up each other's entries.
    #[inline]
    fn slot_for(&self, &Access { pc, kind, .. }: &Access) -> usize {
        let hash = (pc * 4 + kind as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let home = hash >> (usize::BITS - HELD_BITS);
        let fits = |&slot: &usize| self.held[slot].is_none_or(|it| (it.pc, it.kind) == (pc, kind));
        (home..home + PROBES).map(|slot| slot % (1 << HELD_BITS)).find(fits).unwrap_or(home)
    }

    /// Whether `row` was the next of an entry that is held, which now has it. This much is all that
    /// most rounds of a nest of loops cost.
    fn add_row(&mut self, row: &Access) -> bool {
        let slot = self.slot_for(row);
        let Some(rows) = &mut self.held[slot] else { return false };
        let is_next = (rows.pc, rows.kind, rows.len, 1) == (row.pc, row.kind, row.len, row.count)
            && rows.stride != 0
            && rows.address.wrapping_add(rows.count.wrapping_mul(rows.stride)) == row.address;
        rows.count += usize::from(is_next);
        is_next
    }

    fn hold(&mut self, access: Access, matters: bool) {
        if !matters && (self.strays >= STRAYS || access.len == 0 || !order::has_strands()) {
            return;
        }
        let slot = self.slot_for(&access);
        let held = &mut self.held[slot];
        match held.replace(access).map(|old| (old, joined(&old, &access))) {
            None => self.holding.push(slot),
            Some((_, Some(both))) => return *held = Some(both),
            Some((old, None)) => self.push(old),
        }
        self.strays += usize::from(!matters);
    }

    fn push(&mut self, access: Access) {
        if self.batch.len() + 2 > BATCH {
            self.deliver();
        }
        // Any two accesses have a stride, but only a third shows that it means something.
        if access.count == 2 && access.stride != 0 {
            let first = Access { stride: 0, count: 1, ..access };
            self.batch.extend([first, Access { address: access.address + access.stride, ..first }]);
        } else {
            self.batch.push(access);
        }
    }

    fn deliver(&mut self) {
        if !self.batch.is_empty() {
            let _aside = Aside::new();
            // The first thread may have been overtaken before it learnt that it must be eager.
            if is_eager() {
                native::note(
                    "some loads and stores went unseen, as a thread that the checker did not see \
                     start called the library",
                );
            } else {
                native::accesses(&self.batch);
            }
            self.batch.clear();
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.close_all();
        self.deliver();
        // SAFETY: the pointers last as long as this thread. Once they are put back nothing reaches
        // the sites, which came from a box of this length.
        unsafe {
            self.pointers.iter().for_each(|&(pointer, before)| pointer.write(before));
            drop(Box::from_raw(NonNull::slice_from_raw_parts(self.sites, SITES).as_ptr()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_rows_of_a_grid_become_one_entry_for_each_instruction() {
        let (mut log, mut random) = (Log::new(), fastrand::Rng::with_seed(7));
        let sites = BTreeSet::from_iter((0..100).map(|_| random.usize(1..1 << 40)));
        for (row, &pc) in (0..100).flat_map(|row| sites.iter().map(move |pc| (row, pc))) {
            let access = walk(8008 + row * 800, 8, 98, 8, Kind::Store, pc);
            assert_eq!(log.add_row(&access), row >= 2);
            if row < 2 {
                log.hold(access, true);
            }
            assert!(!log.add_row(&access));
        }
        log.close_all();
        let entries = log.batch.drain(..).map(|it| (it.address, it.len, it.stride, it.count));
        assert_eq!(Vec::from_iter(entries), [(8008, 784, 800, 100); 100]);
    }
}
