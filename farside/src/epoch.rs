//! The guards of access and exposure epochs.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use bytemuck::Pod;
use farside_rma::Group;
use farside_rma::window::{FenceHints, Lock};

use crate::{Index, Result, Target, Window};

impl<T: Pod, I: Index<T>> Window<T, I> {
    /// Waits until this rank alone holds the lock on `rank`, which takes no part
    /// (`MPI_Win_lock`). Requests are served in order. A process can lock several ranks, each once.
    #[track_caller]
    pub fn lock(&self, rank: usize) -> Result<Locked<'_, T, I>> {
        let _call = self.raw.runtime().calling("Window::lock");
        self.raw.lock(rank, Lock::Exclusive).map(|()| Locked(Target::new(self, rank)))
    }

    /// As [`lock`](Self::lock), along with any other holders of a shared lock.
    #[track_caller]
    pub fn lock_shared(&self, rank: usize) -> Result<Locked<'_, T, I>> {
        let _call = self.raw.runtime().calling("Window::lock_shared");
        self.raw.lock(rank, Lock::Shared).map(|()| Locked(Target::new(self, rank)))
    }

    /// Takes a shared lock on every rank, at the cost of one (`MPI_Win_lock_all`). It is not
    /// collective.
    #[track_caller]
    pub fn lock_all(&self) -> Result<AllLocked<'_, T, I>> {
        let _call = self.raw.runtime().calling("Window::lock_all");
        self.raw.lock_all(false).map(|()| AllLocked(self))
    }

    /// Collective: opens an epoch on every rank, once all have come this far (`MPI_Win_fence`).
    #[track_caller]
    pub fn fence(&self) -> Result<Fenced<'_, T, I>> {
        let _call = self.raw.runtime().calling("Window::fence");
        self.raw.fence(FenceHints::default()).map(|()| Fenced(self))
    }

    /// Lets `origins` [`start`](Self::start) an epoch on this rank (`MPI_Win_post`).
    pub fn post(&self, origins: &[usize]) -> Result<Posted<'_, T, I>> {
        self.raw.post(&self.group_of(origins)?).map(|()| Posted(self))
    }

    /// Waits until `targets` have each [`post`](Self::post)ed to this rank, and opens an epoch on
    /// them (`MPI_Win_start`).
    #[track_caller]
    pub fn start(&self, targets: &[usize]) -> Result<Started<'_, T, I>> {
        let _call = self.raw.runtime().calling("Window::start");
        self.raw.start(&self.group_of(targets)?).map(|()| Started(self))
    }

    #[inline]
    fn flush(&self, rank: usize) -> Result<()> {
        if self.raw.try_flush(rank) { Ok(()) } else { self.raw.flush(rank) }
    }

    /// A rank may be named twice, as the left and the right neighbour in a ring of two are.
    fn group_of(&self, ranks: &[usize]) -> Result<Group> {
        let mut ranks = ranks.to_vec();
        ranks.sort_unstable();
        ranks.dedup();
        self.raw.group().include(&ranks)
    }
}

/// The lock on one rank, and through it that rank as a [`Target`]. Dropping it unlocks.
#[must_use = "dropping it unlocks at once"]
pub struct Locked<'w, T: Pod, I: Index<T> = usize>(Target<'w, T, I>);

impl<T: Pod, I: Index<T>> Locked<'_, T, I> {
    /// Waits until the operations so far are visible at the target (`MPI_Win_flush`).
    #[inline]
    pub fn flush(&self) -> Result<()> {
        self.0.window().flush(self.0.rank())
    }

    /// Flushes and unlocks (`MPI_Win_unlock`). Unlike dropping, it reports errors.
    #[inline]
    pub fn unlock(self) -> Result<()> {
        let this = ManuallyDrop::new(self);
        this.0.window().raw.unlock(this.0.rank())
    }
}

impl<'w, T: Pod, I: Index<T>> Deref for Locked<'w, T, I> {
    type Target = Target<'w, T, I>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Pod, I: Index<T>> Drop for Locked<'_, T, I> {
    fn drop(&mut self) {
        report("unlock", self.0.window().raw.unlock(self.0.rank()));
    }
}

/// A shared lock on every rank. Dropping it unlocks. Threads can share it.
#[must_use = "dropping it unlocks at once"]
pub struct AllLocked<'w, T: Pod, I: Index<T> = usize>(&'w Window<T, I>);

impl<T: Pod, I: Index<T>> AllLocked<'_, T, I> {
    /// `rank`, to operate on.
    #[inline]
    pub fn at(&self, rank: usize) -> Target<'_, T, I> {
        Target::new(self.0, rank)
    }

    /// Waits until the operations on `rank` so far are visible there (`MPI_Win_flush`).
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        self.0.flush(rank)
    }

    /// [`flush`](Self::flush) for every rank (`MPI_Win_flush_all`).
    #[inline]
    pub fn flush_all(&self) -> Result<()> {
        if self.0.raw.try_flush_all() { Ok(()) } else { self.0.raw.flush_all() }
    }

    /// Flushes and unlocks (`MPI_Win_unlock_all`). Unlike dropping, it reports errors.
    pub fn unlock(self) -> Result<()> {
        ManuallyDrop::new(self).0.raw.unlock_all()
    }
}

impl<T: Pod, I: Index<T>> Drop for AllLocked<'_, T, I> {
    fn drop(&mut self) {
        report("unlock", self.0.raw.unlock_all());
    }
}

/// The epoch after a fence. Ending it is collective, so dropping does not.
#[must_use = "the epoch stays open until `close` is called"]
pub struct Fenced<'w, T: Pod, I: Index<T> = usize>(&'w Window<T, I>);

impl<T: Pod, I: Index<T>> Fenced<'_, T, I> {
    /// `rank`, to operate on.
    #[inline]
    pub fn at(&self, rank: usize) -> Target<'_, T, I> {
        Target::new(self.0, rank)
    }

    /// Collective: waits until all ranks' operations so far are visible, and goes on to the next
    /// epoch (`MPI_Win_fence`).
    #[track_caller]
    pub fn fence(&mut self) -> Result<()> {
        let _call = self.0.raw.runtime().calling("Fenced::fence");
        self.0.raw.fence(FenceHints::default())
    }

    /// Collective: as [`fence`](Self::fence), with no epoch after it (`MPI_MODE_NOSUCCEED`).
    #[track_caller]
    pub fn close(self) -> Result<()> {
        let _call = self.0.raw.runtime().calling("Fenced::close");
        let mut hints = FenceHints::default();
        hints.last = true;
        self.0.raw.fence(hints)
    }
}

/// The epoch on the ranks given to [`Window::start`]. Dropping it completes.
#[must_use = "dropping it completes the epoch at once"]
pub struct Started<'w, T: Pod, I: Index<T> = usize>(&'w Window<T, I>);

impl<T: Pod, I: Index<T>> Started<'_, T, I> {
    /// `rank`, to operate on.
    #[inline]
    pub fn at(&self, rank: usize) -> Target<'_, T, I> {
        Target::new(self.0, rank)
    }

    /// Ends the epoch. A target sees its operations once it has [waited](Posted::wait)
    /// (`MPI_Win_complete`). Unlike dropping, it reports errors.
    pub fn complete(self) -> Result<()> {
        ManuallyDrop::new(self).0.raw.complete()
    }
}

impl<T: Pod, I: Index<T>> Drop for Started<'_, T, I> {
    fn drop(&mut self) {
        report("complete", self.0.raw.complete());
    }
}

/// This rank's exposure to the ranks given to [`Window::post`]. Ending it waits for them, so
/// dropping does not.
#[must_use = "the exposure lasts until `wait` is called"]
pub struct Posted<'w, T: Pod, I: Index<T> = usize>(&'w Window<T, I>);

impl<T: Pod, I: Index<T>> Posted<'_, T, I> {
    /// Waits until every origin has completed, and its operations are visible here
    /// (`MPI_Win_wait`).
    #[track_caller]
    pub fn wait(self) -> Result<()> {
        let _call = self.0.raw.runtime().calling("Posted::wait");
        self.0.raw.wait()
    }
}

/// A destructor has nobody to return an error to, and a lost write must not go unmentioned.
pub(crate) fn report(call: &str, outcome: Result<()>) {
    if let Err(error) = outcome {
        eprintln!("farside: {error} (call `{call}` to handle this error)");
    }
}
