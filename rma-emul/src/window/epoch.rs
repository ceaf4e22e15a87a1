//! Which access epoch a window is in, kept so that an operation can check it with two loads.
//!
//! Only a wrong program changes the same state from two threads at once, and then the worst
//! outcome is a wrong verdict. So plain loads and stores do.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::Window;
use super::route::Target;
use crate::Result;
use crate::error::bail;

const OPEN: u8 = 1;
const PASSIVE: u8 = 2;

/// The access epoch towards one target, or towards all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Epoch(u8);

impl Epoch {
    pub(super) const NONE: Self = Self(0);
    /// After a fence, which opens an epoch only if operations follow.
    pub(super) const FENCED: Self = Self(1 << 2);
    pub(super) const FENCE: Self = Self(1 << 2 | OPEN);
    /// For the window, between start and complete.
    pub(super) const STARTED: Self = Self(2 << 2);
    /// For a target in the group that was started.
    pub(super) const IN_GROUP: Self = Self(2 << 2 | OPEN);
    pub(super) const SHARED: Self = Self(1 << 2 | PASSIVE | OPEN);
    pub(super) const EXCLUSIVE: Self = Self(2 << 2 | PASSIVE | OPEN);
    /// For a target whose lock a thread is waiting for.
    pub(super) const CHANGING: Self = Self(3 << 2);
    /// Locked with the promise that nobody contends, so no lock was taken.
    pub(super) const UNCHECKED: Self = Self(3 << 2 | PASSIVE | OPEN);

    pub(super) fn is_passive(self) -> bool {
        self.0 & PASSIVE != 0
    }
}

/// An [`Epoch`] that threads share.
#[derive(Default)]
pub(super) struct Shared(AtomicU8);

impl Shared {
    #[inline(always)]
    pub(super) fn get(&self) -> Epoch {
        Epoch(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn set(&self, epoch: Epoch) {
        self.0.store(epoch.0, Relaxed);
    }
}

impl Window {
    #[inline(always)]
    pub(super) fn is_open(&self, target: &Target) -> bool {
        (self.access.get().0 | target.epoch.get().0) & OPEN != 0
    }

    #[inline(always)]
    pub(super) fn is_locked(&self, target: &Target) -> bool {
        (self.access.get().0 | target.epoch.get().0) & PASSIVE != 0
    }

    #[inline(always)]
    pub(super) fn holds_any_lock(&self) -> bool {
        self.access.get().is_passive() || self.locks_held.load(Relaxed) > 0
    }

    /// Starts to lock `target`, unless it is in an epoch or another thread has started.
    #[inline(always)]
    pub(super) fn claim(&self, target: &Target) -> bool {
        if self.options.threads {
            target
                .epoch
                .0
                .compare_exchange(Epoch::NONE.0, Epoch::CHANGING.0, Relaxed, Relaxed)
                .is_ok()
        } else {
            target.epoch.get() == Epoch::NONE
        }
    }

    #[inline(always)]
    pub(super) fn count_locks(&self, change: isize) {
        if self.options.threads {
            self.locks_held.fetch_add(change as usize, Relaxed);
        } else {
            self.locks_held
                .store(self.locks_held.load(Relaxed).wrapping_add_signed(change), Relaxed);
        }
    }

    /// Checks that an operation on `rank` may be issued now.
    #[inline]
    pub(super) fn check_access(&self, rank: usize) -> Result<&Target> {
        let target = self.check_rank(rank)?;
        if !self.is_open(target) {
            match self.access.get() {
                Epoch::FENCED | Epoch::FENCE => {}
                Epoch::STARTED => bail!(RmaSync, "the rank is not in the group given to start"),
                _ if self.holds_any_lock() => bail!(RmaSync, "the rank is not locked"),
                _ => bail!(RmaSync, "no epoch is open; call fence, start, lock or lock_all first"),
            }
        }
        Ok(target)
    }

    /// An operation has passed its checks, so the last fence did open an epoch.
    #[inline]
    pub(super) fn note_operation(&self) {
        if self.access.get() == Epoch::FENCED {
            self.access.set(Epoch::FENCE);
        }
    }

    /// Checks that the window as a whole is in no access epoch.
    #[inline]
    pub(super) fn check_no_window_epoch(&self) -> Result<()> {
        match self.access.get() {
            Epoch::NONE | Epoch::FENCED => Ok(()),
            Epoch::FENCE => bail!(RmaSync, "operations since the last fence need a closing fence"),
            Epoch::STARTED => bail!(RmaSync, "start was called, but complete was not"),
            _ => bail!(RmaSync, "lock_all was called, but unlock_all was not"),
        }
    }

    /// Checks that this rank is in no access epoch of any kind.
    #[inline]
    pub(super) fn check_no_epoch(&self) -> Result<()> {
        self.check_no_window_epoch()?;
        self.check_no_lock()
    }

    #[inline]
    pub(super) fn check_no_lock(&self) -> Result<()> {
        if self.locks_held.load(Relaxed) > 0 {
            let locked = self.targets.iter().position(|target| target.epoch.get().is_passive());
            bail!(RmaSync, "rank {} is still locked", locked.unwrap_or_default());
        }
        Ok(())
    }
}
