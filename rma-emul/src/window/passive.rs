//! Passive-target epochs: lock and unlock.

use std::sync::atomic::Ordering::Relaxed;

use farside_transport::memory;

use super::epoch::Epoch;
use super::flush::Completion;
use super::route::Route;
use super::{Window, lock};
use crate::Result;
use crate::error::bail;
use crate::observe::Mode;
use crate::observe::trace::Step;

/// How to lock a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lock {
    /// Along with any other shared locks (`MPI_LOCK_SHARED`).
    Shared,
    /// Alone (`MPI_LOCK_EXCLUSIVE`).
    Exclusive,
    /// The caller promises that no conflicting lock is held or asked for meanwhile, so none is
    /// taken (`MPI_MODE_NOCHECK`).
    Unchecked,
}

impl Window {
    /// Opens an epoch on `rank`, and returns when the lock is held (`MPI_Win_lock`). Requests are
    /// served in the order in which they arrive.
    #[inline]
    pub fn lock(&self, rank: usize, kind: Lock) -> Result<()> {
        if kind == Lock::Exclusive && self.try_lock_exclusive(rank) {
            return Ok(());
        }
        self.open_epoch(rank, kind, |mode, holding| self.take_lock(rank, mode, holding))
    }

    /// `holding` says that this process holds another lock of the window.
    #[inline(always)]
    pub(super) fn take_lock(&self, rank: usize, mode: Mode, holding: bool) -> Result<()> {
        if mode == Mode::Exclusive {
            self.trace(|window| Step::Contending { window })?;
            lock::pass_gate(self, mode, holding)?;
        }
        lock::lock_rank(self, rank, mode)
    }

    /// Opens an epoch on `rank`, with `take` for [`take_lock`](Self::take_lock).
    #[inline(always)]
    pub(super) fn open_epoch(
        &self,
        rank: usize,
        kind: Lock,
        take: impl FnOnce(Mode, bool) -> Result<()>,
    ) -> Result<()> {
        let open = || {
            self.runtime.catch_up()?;
            let target = self.check_rank(rank)?;
            if self.access.get() != Epoch::NONE {
                self.check_no_window_epoch()?;
                self.access.set(Epoch::NONE);
            }
            if !self.claim(target) {
                bail!(RmaSync, "this process has locked it already");
            }
            let holding = self.locks_held.load(Relaxed) > 0;
            let epoch = match kind {
                Lock::Shared => take(Mode::Shared, holding).map(|()| Epoch::SHARED)?,
                Lock::Exclusive => take(Mode::Exclusive, holding).map(|()| Epoch::EXCLUSIVE)?,
                Lock::Unchecked => Epoch::UNCHECKED,
            };
            self.count_locks(1);
            target.epoch.set(epoch);
            self.trace_locked(Some(rank), epoch)
        };
        open().map_err(|error| error.during(format_args!("lock of rank {rank}")))
    }

    /// Completes the operations on `rank`, here and there, and unlocks it (`MPI_Win_unlock`). It is
    /// unlocked even if the target refused one of them.
    #[inline]
    pub fn unlock(&self, rank: usize) -> Result<()> {
        if self.try_unlock(rank) {
            return Ok(());
        }
        let close = || {
            let target = self.check_rank(rank)?;
            let epoch = target.epoch.get();
            if !epoch.is_passive() {
                bail!(RmaSync, "this process has not locked it with lock");
            }
            if self.runtime.is_deferring()
                && let Some(outcome) = self.run_deferred_epoch(rank)?
            {
                return outcome;
            }
            let traced = self.trace_unlocking(Some(rank), epoch);
            target.epoch.set(Epoch::NONE);
            self.count_locks(-1);
            let route = if self.all_direct { None } else { self.route_with_work(rank) };
            let settled = match route {
                None => self.release(rank, epoch),
                Some(route) => self.release_after_work(route, || self.release(rank, epoch)),
            };
            if epoch == Epoch::EXCLUSIVE {
                lock::leave_gate_exclusive(self)?;
            }
            traced.and(settled)
        };
        close().map_err(|error| error.during(format_args!("unlock of rank {rank}")))
    }

    #[inline(always)]
    fn release(&self, rank: usize, epoch: Epoch) -> Result<()> {
        match epoch {
            Epoch::SHARED => lock::unlock_rank(self, rank, Mode::Shared),
            Epoch::EXCLUSIVE => lock::unlock_rank(self, rank, Mode::Exclusive),
            _ => {
                memory::full_fence();
                Ok(())
            }
        }
    }

    /// If the release is an order too, it travels with the operations, and one answer does for all.
    #[inline(never)]
    fn release_after_work(
        &self,
        route: &Route,
        release: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.transport_locks || route.control.is_some() {
            let settled = self.settle(route, Completion::Closing);
            return release().and(settled);
        }
        let ordered = self.settle(route, Completion::Ordered);
        release()?;
        self.settle(route, Completion::Closing).and(ordered)
    }

    /// Opens an epoch on every rank, as a shared lock on each would (`MPI_Win_lock_all`). With
    /// `unchecked`, as [`Lock::Unchecked`] would.
    pub fn lock_all(&self, unchecked: bool) -> Result<()> {
        self.check_no_epoch().map_err(|error| error.during("lock_all"))?;
        self.runtime.catch_up()?;
        if !unchecked {
            lock::lock_all(self)?;
        }
        self.access.set(if unchecked { Epoch::UNCHECKED } else { Epoch::SHARED });
        self.trace_locked(None, self.access.get())
    }

    /// Completes all operations, here and there, and ends the epoch of
    /// [`lock_all`](Self::lock_all) (`MPI_Win_unlock_all`).
    pub fn unlock_all(&self) -> Result<()> {
        let epoch = self.access.get();
        if !epoch.is_passive() {
            bail!(RmaSync, "unlock_all: lock_all was not called");
        }
        self.runtime.catch_up()?;
        let traced = self.trace_unlocking(None, epoch);
        self.access.set(Epoch::NONE);
        memory::full_fence();
        let settled = traced.and(self.settle_all(Completion::Closing));
        if epoch == Epoch::SHARED {
            lock::unlock_all(self)?;
        }
        settled.map_err(|error| error.during("unlock_all"))
    }

    #[inline(always)]
    fn trace_locked(&self, rank: Option<usize>, epoch: Epoch) -> Result<()> {
        if !self.is_traced || epoch == Epoch::UNCHECKED {
            return Ok(());
        }
        let (target, is_exclusive) = (rank.map(|it| self.part(it)), epoch == Epoch::EXCLUSIVE);
        self.trace(|window| Step::Locked { window, target, is_exclusive })
    }

    /// A tracer hears of the completion first, and held operations leave first, so the release
    /// cannot travel with the operations.
    #[inline(always)]
    fn trace_unlocking(&self, rank: Option<usize>, epoch: Epoch) -> Result<()> {
        if !self.is_intercepted {
            return Ok(());
        }
        let flushed = rank.map_or_else(|| self.flush_all(), |rank| self.flush(rank));
        if epoch != Epoch::UNCHECKED {
            let (target, is_exclusive) = (rank.map(|it| self.part(it)), epoch == Epoch::EXCLUSIVE);
            self.trace(|window| Step::Unlocking { window, target, is_exclusive })?;
        }
        flushed
    }
}
