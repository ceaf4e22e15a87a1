//! Waiting for operations to complete.

use std::sync::atomic::Ordering::Relaxed;

use farside_transport::memory;
use smallvec::SmallVec;

use super::Window;
use super::route::Route;
use super::wire::Channel;
use crate::error::bail;
use crate::link::Link;
use crate::observe::trace::Step;
use crate::{Request, Result};

/// A rank that spins on its own window by flushing serves its peers once in so many flushes.
const SERVE_EVERY: u32 = 8;
/// With more ranks than cores, one that spins on a mapped window gives way once in so many.
const GIVE_WAY_EVERY: u32 = 256;

/// How far operations must have come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Completion {
    /// Their buffers are the caller's again.
    Local,
    /// And they are on their way. MPI does not promise that, but programs count on it.
    Sent,
    /// Their buffers are the caller's again, and whatever is ordered from now on takes effect after them.
    Ordered,
    /// And they are visible at the target.
    Remote,
    /// As `Remote`, at the end of an epoch, when all threads' faults are reported.
    Closing,
    /// And so are the signals and unlocks, which nothing else waits for.
    Everything,
}

impl Window {
    /// Completes this rank's operations on `rank`, here and there (`MPI_Win_flush`).
    pub fn flush(&self, rank: usize) -> Result<()> {
        let target = self.targets.get(rank).filter(|target| self.is_locked(target));
        if target.and_then(|target| target.port()).is_some_and(|port| port.try_flush()) {
            return Ok(());
        }
        self.flush_one(rank, Completion::Remote)
            .map_err(|error| error.during(format_args!("flush of rank {rank}")))
    }

    /// Waits until the buffers of this rank's operations on `rank` are the caller's again
    /// (`MPI_Win_flush_local`).
    pub fn flush_local(&self, rank: usize) -> Result<()> {
        self.flush_one(rank, Completion::Sent)
            .map_err(|error| error.during(format_args!("local flush of rank {rank}")))
    }

    /// [`flush`](Self::flush) for every rank (`MPI_Win_flush_all`).
    pub fn flush_all(&self) -> Result<()> {
        self.flush_every(Completion::Remote).map_err(|error| error.during("flush of all ranks"))
    }

    /// [`flush_local`](Self::flush_local) for every rank (`MPI_Win_flush_local_all`).
    pub fn flush_local_all(&self) -> Result<()> {
        self.flush_every(Completion::Sent).map_err(|error| error.during("local flush of all ranks"))
    }

    /// Orders this rank's loads and stores against operations on its memory (`MPI_Win_sync`).
    pub fn sync(&self) -> Result<()> {
        memory::full_fence();
        self.trace(|_| Step::Synced)?;
        if self.all_direct { self.attend() } else { self.runtime.progress() }
    }

    /// A request for the local completion of this thread's last operation on `rank`, in any kind of
    /// epoch. `MPI_Rput` and its kin are their operation and then this.
    pub fn request(&self, rank: usize) -> Result<Request> {
        self.check_rank(rank)?;
        memory::finish_loads();
        let route = self.route_with_work(rank);
        if route.is_none() && !self.is_intercepted {
            return Ok(Request::done());
        }
        if let Some(nasty) = &self.nasty {
            return nasty.request(rank);
        }
        self.runtime.with(|engine| {
            let id = engine.requests.start();
            if self.is_traced {
                let (window, target) = (self.own_number(), self.group.world_rank(rank));
                engine.trace(Step::Requested { window, target, request: id.number() });
            }
            let (link, requests) = (&mut engine.link, &mut engine.requests);
            match route {
                Some(Route { peer, window, .. }) => {
                    engine.channels.for_work(*peer).finish_when_local(link, requests, *window, id);
                }
                None => requests.finish(id, Ok(Default::default())),
            }
            Request::new(&self.runtime, id)
        })
    }

    /// Waits, in any kind of epoch, until no buffer of this rank's operations on `rank` is in use,
    /// which holds after an error too. Short ones may still be held for the next flush.
    #[inline]
    pub fn finish_local(&self, rank: usize) -> Result<()> {
        self.check_rank(rank)?;
        memory::finish_loads();
        let route = self.route_with_work(rank);
        let settled = route.map_or(Ok(()), |route| self.settle(route, Completion::Local));
        self.finish_intercepted(Some(rank), Completion::Local).and(settled)
    }

    fn flush_one(&self, rank: usize, completion: Completion) -> Result<()> {
        if !self.is_locked(self.check_rank(rank)?) {
            bail!(RmaSync, "the rank is not locked");
        }
        memory::full_fence();
        let settled = match self.route_with_work(rank) {
            Some(route) => self.settle(route, completion),
            None => self.attend(),
        };
        self.finish_intercepted(Some(rank), completion).and(settled)
    }

    fn flush_every(&self, completion: Completion) -> Result<()> {
        if !self.holds_any_lock() {
            bail!(RmaSync, "no rank is locked");
        }
        memory::full_fence();
        let settled = self.settle_all(completion).and_then(|()| self.attend());
        self.finish_intercepted(None, completion).and(settled)
    }

    /// Ends a wait for the operations on `rank`, or on all, to come as far as `completion`: brings
    /// the held ones as far, and tells the tracer.
    #[inline(always)]
    pub(super) fn finish_intercepted(
        &self,
        rank: Option<usize>,
        completion: Completion,
    ) -> Result<()> {
        if !self.is_intercepted {
            return Ok(());
        }
        std::hint::cold_path();
        let released = self.nasty.as_ref().map_or(Ok(()), |it| it.complete(rank, completion));
        self.trace_completed(rank, completion >= Completion::Remote).and(released)
    }

    /// A program may spin on operations that never enter the engine, waiting for a peer that needs
    /// this rank's engine or its core.
    fn attend(&self) -> Result<()> {
        if self.flush_is_fence {
            return Ok(());
        }
        let count = self.flushes.load(Relaxed).wrapping_add(1);
        self.flushes.store(count, Relaxed);
        let period = if self.all_direct { GIVE_WAY_EVERY } else { SERVE_EVERY };
        if count.is_multiple_of(period) { self.runtime.progress() } else { Ok(()) }
    }

    /// The route to `rank`, unless no operation on it can be incomplete.
    #[inline]
    pub(super) fn route_with_work(&self, rank: usize) -> Option<&Route> {
        let route = self.targets[rank].route.get()?;
        route.has_work.then_some(route)
    }

    /// Waits until the operations on `route` so far have come as far as `completion`, and returns
    /// the first fault that the target found in them.
    pub(super) fn settle(&self, route: &Route, completion: Completion) -> Result<()> {
        self.settle_as(route, completion, route.window)
    }

    /// Waits for the values of lock words. A fault in an operation is left for its own flush.
    pub(super) fn settle_control(&self, route: &Route) -> Result<()> {
        self.settle_as(route, Completion::Local, Channel::CONTROL)
    }

    fn settle_as(&self, route: &Route, completion: Completion, window: u32) -> Result<()> {
        let mut mark = None;
        self.runtime.wait(|engine| {
            let channel = engine.channels.to(route.peer);
            let mark = *mark.get_or_insert_with(|| channel.mark(&mut engine.link, completion));
            channel.has_reached(mark).then(|| channel.take_fault(window, completion))
        })?
    }

    /// [`settle`](Self::settle) for every target that has work outstanding.
    pub(super) fn settle_all(&self, completion: Completion) -> Result<()> {
        if self.all_direct {
            return Ok(());
        }
        let (mut awaited, mut outcome) = (None, Ok(()));
        self.runtime.wait(|engine| {
            let awaited: &mut SmallVec<[_; 8]> = awaited.get_or_insert_with(|| {
                let mut marks = SmallVec::new();
                engine.channels.for_each_busy(|channel| {
                    let rank = self.group.rank_of(channel.peer());
                    if let Some(route) = rank.and_then(|rank| self.targets[rank].route.get()) {
                        marks.push((route, channel.mark(&mut engine.link, completion)));
                    }
                });
                marks
            });
            while let Some(&(route, mark)) = awaited.last() {
                let channel = engine.channels.to(route.peer);
                channel.has_reached(mark).then_some(())?;
                let fault = channel.take_fault(route.window, completion);
                if outcome.is_ok() {
                    outcome = fault;
                }
                awaited.pop();
            }
            Some(())
        })?;
        outcome
    }

    /// Runs `issue` once the channel of `route` can take more.
    #[inline]
    pub(super) fn when_room<T>(
        &self,
        route: &Route,
        mut issue: impl FnMut(&mut Channel, &mut Link) -> T,
    ) -> Result<T> {
        self.runtime.wait(|engine| {
            let channel = engine.channels.for_work(route.peer);
            channel.has_room(&engine.link).then(|| issue(channel, &mut engine.link))
        })
    }
}
