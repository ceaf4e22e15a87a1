//! A lock that travels with its epoch's first operations, where taking it would be a round trip.
//!
//! Short operations wait here. With the unlock, or with any other use of the engine, they go
//! out in one message behind an order to *try* the lock. If that fails the target skips the rest,
//! and the origin queues for the lock as usual and sends them again.
#![allow(unsafe_code)]

use std::sync::{MutexGuard, PoisonError};

use super::control::Word;
use super::epoch::Epoch;
use super::flush::Completion;
use super::lock::{self, MASTER, sum};
use super::route::Route;
use super::wire::{Parcel, ShortOrder};
use super::{Lock, Window};
use crate::Result;
use crate::observe::Mode;

/// A lock that has been asked for and not taken, and the operations that wait for it.
pub(super) struct Deferred {
    rank: usize,
    mode: Mode,
    /// The process holds another lock of the window.
    holding: bool,
    parcel: Parcel,
}

impl Deferred {
    /// An exclusive lock on the gate's own rank passes the gate in the same order.
    fn includes_gate(&self) -> bool {
        self.mode == Mode::Exclusive && self.rank == MASTER
    }
}

impl Window {
    /// As [`lock`](Self::lock), but where the lock is a round trip away it may be taken later, as
    /// MPI allows: before this rank flushes, locks, sends or waits. Operations on mapped memory do not
    /// wait for it.
    ///
    /// # Safety
    /// Until the unlock the window is neither moved nor dropped, and no two of the program's calls
    /// on the runtime overlap.
    pub unsafe fn lock_lazily(&self, rank: usize, kind: Lock) -> Result<()> {
        self.open_epoch(rank, kind, |mode, holding| {
            let route = self.route(rank)?;
            if self.transport_locks
                || self.is_intercepted
                || route.control.is_some()
                || route.port.is_some()
                || !self.runtime.may_defer()
            {
                return self.take_lock(rank, mode, holding);
            }
            let deferred = Deferred { rank, mode, holding, parcel: Parcel::default() };
            if mode == Mode::Exclusive && !deferred.includes_gate() {
                lock::pass_gate(self, mode, holding)?;
            }
            *self.deferred() = Some(deferred);
            // SAFETY: the unlock takes it back, and the caller vouches for the time until then.
            unsafe { self.runtime.defer(self) };
            Ok(())
        })
    }

    fn deferred(&self) -> MutexGuard<'_, Option<Deferred>> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps `order` for the deferred lock, if that is on `route` and has room.
    ///
    /// # Safety
    /// As for [`Parcel::add`].
    #[cold]
    pub(super) unsafe fn hold_for_lock(&self, route: &Route, order: &ShortOrder) -> bool {
        let mut deferred = self.deferred();
        let is_there = |it: &&mut Deferred| self.group.world_rank(it.rank) == route.peer;
        // SAFETY: the caller's promise is the callee's contract.
        deferred.as_mut().filter(is_there).is_some_and(|it| unsafe { it.parcel.add(order) })
    }

    /// Takes the deferred lock and sends its operations. The runtime has just stopped deferring.
    pub(crate) fn take_deferred_lock(&self) -> Result<()> {
        let deferred = self.deferred().take();
        deferred.map_or(Ok(()), |deferred| self.send_behind_lock(&deferred, false).map(drop))
    }

    /// Runs the whole epoch on `rank` in one round trip, if its lock is deferred and turns out to be
    /// free. Otherwise the lock is held on return.
    #[cold]
    pub(super) fn run_deferred_epoch(&self, rank: usize) -> Result<Option<Result<()>>> {
        let Some(deferred) = self.deferred().take_if(|deferred| deferred.rank == rank) else {
            return self.runtime.catch_up().map(|()| None);
        };
        self.runtime.stop_deferring();
        if !self.send_behind_lock(&deferred, true)? {
            return Ok(None);
        }
        self.targets[rank].epoch.set(Epoch::NONE);
        self.count_locks(-1);
        if deferred.mode == Mode::Exclusive && !deferred.includes_gate() {
            lock::leave_gate_exclusive(self)?;
        }
        Ok(Some(self.settle(self.route(rank)?, Completion::Closing)))
    }

    /// Takes the lock and sends the parcel. Returns whether the first try took the lock,
    /// which it has then released too if `unlocks`.
    fn send_behind_lock(&self, deferred: &Deferred, unlocks: bool) -> Result<bool> {
        let &Deferred { rank, mode, holding, ref parcel } = deferred;
        let (route, includes_gate) = (self.route(rank)?, deferred.includes_gate());
        let releases = [sum(Word::SERVED, lock::weight(mode)), lock::gate_exit()];
        let releases = &releases[..usize::from(unlocks) * (1 + usize::from(includes_gate))];
        let mut taken = 0;
        // SAFETY: `taken` outlives the wait for local completion, and if that wait fails nothing
        // writes it any more.
        unsafe {
            self.order_try_lock(route, (mode, includes_gate), parcel, releases, &raw mut taken)?
        };
        self.settle_control(route)?;
        if taken != 0 {
            return Ok(true);
        }
        if includes_gate {
            lock::pass_gate(self, mode, holding)?;
        }
        lock::lock_rank(self, rank, mode)?;
        self.when_room(route, |channel, link| parcel.push_to(channel, link))?;
        Ok(false)
    }
}
