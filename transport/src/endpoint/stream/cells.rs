//! A ring's memory, and sleeping on it with a futex.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

use super::ring::Gauge;
use crate::endpoint::bytes::Bytes;
use crate::memory;

pub(super) const CAPACITY: usize = 1 << 20;
/// Far enough that a prefetcher does not fetch one gauge with the other.
const SPACING: usize = 128;
/// The size of a ring's memory, which starts as zeros.
pub(in crate::endpoint) const RING_BYTES: usize = CAPACITY + 2 * SPACING;

pub(in crate::endpoint) struct Memory {
    base: *mut u8,
    _keeps_it_mapped: Box<dyn Any + Send + Sync>,
}

// SAFETY: the memory is touched only by atomics and through `memory`, which any threads may do at once.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    /// # Safety
    /// `bytes` are valid whenever the result is used, if it keeps `owner`.
    pub(super) unsafe fn new<T: Any + Send + Sync>(
        owner: T,
        bytes: impl FnOnce(&T) -> Option<&Bytes>,
    ) -> Option<Self> {
        let base = bytes(&owner).filter(|bytes| bytes.len() == RING_BYTES)?.base();
        Some(Self { base, _keeps_it_mapped: Box::new(owner) })
    }

    #[inline]
    fn word(&self, gauge: Gauge) -> &AtomicU64 {
        // SAFETY: it is aligned, as all `Bytes` are, and lies inside.
        unsafe { AtomicU64::from_ptr(self.base.add(CAPACITY + gauge as usize * SPACING).cast()) }
    }

    /// The low half of a gauge, which changes with every count and flag.
    fn futex(&self, gauge: Gauge) -> &AtomicU32 {
        let low = usize::from(cfg!(target_endian = "big"));
        // SAFETY: it is half of a valid word, and only the kernel reads it as such.
        unsafe { AtomicU32::from_ptr(self.word(gauge).as_ptr().cast::<u32>().add(low)) }
    }

    #[inline]
    fn at(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at <= CAPACITY && len <= CAPACITY - at);
        self.base.wrapping_add(at)
    }

    #[inline]
    pub(super) fn load(&self, gauge: Gauge) -> u64 {
        self.word(gauge).load(Acquire)
    }

    #[inline]
    pub(super) fn swap(&self, gauge: Gauge, new: u64) -> u64 {
        self.word(gauge).swap(new, AcqRel)
    }

    pub(super) fn set_flags(&self, gauge: Gauge, flags: u64) {
        self.word(gauge).fetch_or(flags, AcqRel);
    }

    /// Returns whether the word was `seen`, and so was replaced.
    pub(super) fn replace(&self, gauge: Gauge, seen: u64, new: u64) -> bool {
        self.word(gauge).compare_exchange(seen, new, AcqRel, Acquire).is_ok()
    }

    #[inline]
    pub(super) fn write(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the range was checked.
        unsafe { memory::copy(self.at(at, bytes.len()), bytes.as_ptr(), bytes.len()) }
    }

    #[inline]
    pub(super) fn read(&self, at: usize, bytes: &mut [u8]) {
        // SAFETY: the range was checked.
        unsafe { memory::copy(bytes.as_mut_ptr(), self.at(at, bytes.len()), bytes.len()) }
    }

    /// Sleeps until a wake, unless the word differs from `seen`. It may return early.
    pub(super) fn sleep(&self, gauge: Gauge, seen: u64, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        // The caller looks again, whatever has ended the sleep.
        let _ = futex::wait(self.futex(gauge), Flags::empty(), seen as u32, limit.as_ref());
    }

    pub(super) fn wake(&self, gauge: Gauge) {
        let _ = futex::wake(self.futex(gauge), Flags::empty(), i32::MAX as u32);
    }
}
