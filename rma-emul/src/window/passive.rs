//! Passive-target epochs: lock and unlock.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use farside_transport::{Atomic, memory};

use super::Window;
use super::control::{Block, Word};
use super::epoch::Epoch;
use super::flush::Completion;
use super::lock::{self, Part, Words, sum};
use super::route::Route;
use crate::Result;
use crate::error::bail;
use crate::link::Link;
use crate::observe::trace::Step;
use crate::observe::{Cause, Event, Mode};
use crate::window::wire::Channel;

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

    /// The control block of `rank`, if it is mapped here.
    #[inline(always)]
    pub(super) fn mapped_control(&self, rank: usize) -> Result<Option<Block>> {
        // SAFETY: only `open_route` stores there, the address of a block of this window.
        match unsafe { Block::at(self.targets[rank].control.load(Acquire)) } {
            Some(block) => Ok(Some(block)),
            None => Ok(self.route(rank)?.control),
        }
    }

    /// The control block of `rank`, if its lock words are for this CPU to change.
    #[inline(always)]
    fn lock_words(&self, rank: usize) -> Result<Option<Block>> {
        if self.transport_locks { Ok(None) } else { self.mapped_control(rank) }
    }

    /// Applies `atomics` to lock words that this CPU cannot change, and returns what they held.
    #[inline(never)]
    fn fetch_remotely<const N: usize>(
        &self,
        rank: usize,
        atomics: [Atomic; N],
    ) -> Result<[u64; N]> {
        let (route, mut old) = (self.route(rank)?, [0u64; N]);
        let results = old.as_mut_ptr();
        self.when_room(route, |channel, link| {
            for (index, atomic) in atomics.into_iter().enumerate() {
                let fetched = Some(results.wrapping_add(index).cast());
                // SAFETY: `old` outlives the wait for local completion, and if that wait fails
                // nothing writes it any more.
                unsafe { self.issue_on_lock_word(rank, route, (channel, link), atomic, fetched) };
            }
        })?;
        self.settle_control(route)?;
        Ok(old)
    }

    #[inline(never)]
    fn add_remotely(&self, rank: usize, mut atomic: Atomic) -> Result<()> {
        if !self.transport_locks {
            return self.order_signal(rank, atomic, true);
        }
        let route = self.route(rank)?;
        let Some(region) = route.control_region.as_ref().filter(|_| self.has_nic) else {
            // A posted atomic might not leave until this rank polls again.
            return self.fetch_remotely(rank, [atomic]).map(drop);
        };
        atomic.offset += self.cards[rank].control_offset as usize;
        self.signal_by_transport(route, region, atomic)
    }

    /// # Safety
    /// `fetched` is writable for a word until local completion.
    unsafe fn issue_on_lock_word(
        &self,
        rank: usize,
        route: &Route,
        (channel, link): (&mut Channel, &mut Link),
        mut atomic: Atomic,
        fetched: Option<*mut u8>,
    ) {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            match route.control_region.as_ref().filter(|_| self.transport_locks) {
                Some(region) => {
                    atomic.offset += self.cards[rank].control_offset as usize;
                    link.atomic(
                        region,
                        atomic,
                        fetched,
                        channel.start_posted(Channel::CONTROL, false),
                    );
                }
                None => channel.order_control(link, route.window, atomic, fetched),
            }
        }
    }
}

impl Words for Window {
    #[inline(always)]
    fn fetch(&self, rank: usize, atomic: Atomic) -> Result<u64> {
        match self.lock_words(rank)? {
            Some(block) => Ok(block.apply(self.layout, atomic)),
            None => self.fetch_remotely(rank, [atomic]).map(|[old]| old),
        }
    }

    #[inline(always)]
    fn add_and_read(&self, rank: usize, word: Word, amount: u64, other: Word) -> Result<[u64; 2]> {
        match self.lock_words(rank)? {
            Some(block) => Ok([block.apply(self.layout, sum(word, amount)), block.read(other)]),
            None => self.fetch_remotely(rank, [sum(word, amount), sum(other, 0)]),
        }
    }

    #[inline(always)]
    fn add(&self, rank: usize, word: Word, amount: u64) -> Result<()> {
        match self.lock_words(rank)? {
            Some(block) => {
                block.apply(self.layout, sum(word, amount));
                Ok(())
            }
            None => self.add_remotely(rank, sum(word, amount)),
        }
    }

    #[inline(always)]
    fn note_locked(&self, part: Part, mode: Mode) {
        self.runtime.record(|watch| watch.tell(Event::Locked(&self.claim_on(part, mode, None))));
    }

    #[inline(always)]
    fn note_unlocking(&self, part: Part, mode: Mode) {
        self.runtime.record(|watch| watch.tell(Event::Unlocking(&self.claim_on(part, mode, None))));
    }

    fn while_queued<T>(&self, part: Part, mode: Mode, place: u32, wait: impl FnOnce() -> T) -> T {
        let _blocked = self.runtime.block(|| Cause::Lock(self.claim_on(part, mode, Some(place))));
        wait()
    }

    fn deadline(&self, patience: Duration) -> Option<Instant> {
        self.runtime.has_helper().then(|| Instant::now() + patience)
    }

    #[cold]
    fn await_change(
        &self,
        rank: usize,
        word: Word,
        seen: u64,
        deadline: Option<Instant>,
    ) -> Result<u64> {
        if let Some(block) = self.lock_words(rank)? {
            let mut now = seen;
            self.runtime.watch(
                || None,
                || {
                    now = block.read(word);
                    now != seen || lock::is_past(deadline)
                },
            )?;
            return Ok(now);
        }
        let mut backoff = self.runtime.backoff();
        loop {
            let [now] = self.fetch_remotely(rank, [sum(word, 0)])?;
            if now != seen || lock::is_past(deadline) {
                return Ok(now);
            }
            self.runtime.attend()?;
            self.runtime.pause(&mut backoff);
        }
    }
}
