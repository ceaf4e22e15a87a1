//! Windows: memory that a group of ranks exposes to one another, and the epochs in which they do.
//!
//! An operation takes one of three ways. If the target's memory is mapped here, this CPU does it.
//! Otherwise a transfer that is worth a post is the transport's own put or get, and all else is an
//! order that the target's engine carries out (see `wire`). A window that accumulates at the origin
//! sends no orders for its operations (see `origin`). A nasty window holds them all back first (see
//! `nasty`).

mod accumulate;
mod accumulate_lock;
mod active;
mod apply;
mod card;
mod control;
mod create;
mod deferred;
mod dynamic;
mod epoch;
mod exposure;
mod fast;
mod flush;
mod lock;
mod lock_words;
#[cfg(feature = "testing")]
pub(crate) mod model;
mod nasty;
mod observed;
mod origin;
mod passive;
mod plain;
mod posted;
mod route;
#[cfg(test)]
mod tests;
mod traced;
mod transfer;
mod walk;
mod wire;
mod words;

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

pub use active::FenceHints;
pub(crate) use exposure::Exposures;
pub use farside_transport::Accumulate;
use farside_transport::LocalSpan;
pub use nasty::Orderings;
pub(crate) use nasty::{Urge, Urges};
pub use passive::Lock;
pub use posted::{Port, Spot};
#[cfg(fuzzing)]
pub(crate) use wire::fuzz;
pub(crate) use wire::{Channels, serve};

use crate::datatype::Datatype;
use crate::error::bail;
use crate::{Group, Result, Runtime};

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavor {
    /// From Farside, which makes it the fastest to reach.
    Allocated,
    /// From Farside, as one block that all ranks can load from and store to.
    Shared,
    /// From the caller.
    Created,
    /// From the caller, attached and detached later and addressed by its address.
    Dynamic,
}

/// What the ranks promise about their use of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Accumulates and atomics touch aligned 64-bit integers only. They then take no lock, and use
    /// the backend's own atomics. All ranks must agree.
    pub words: bool,
    /// This rank's accumulates on one element take effect in the order of its calls. Without it
    /// (`accumulate_ordering=none`), a word window on a network need not wait between them.
    pub ordered: bool,
    /// Several of this rank's threads may lock and unlock at once. If they do so without it, the
    /// window loses track of its epochs.
    pub threads: bool,
    /// Whose CPU applies accumulates to memory that is not mapped here, if not as the job's
    /// settings say. With [`Accumulate::Origin`], no operation and no lock needs the target's CPU,
    /// or else the window is refused. All ranks must agree.
    pub accumulate: Option<Accumulate>,
    /// The race checker judges its accesses, and `--nasty` disturbs them. Without it, as for a
    /// protocol that races by design, only its synchronisation counts. All ranks must agree.
    pub checked: bool,
    /// The operands of accumulates and atomics stay readable until local completion, as in MPI, and
    /// not only during their calls.
    pub lends_operands: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            words: false,
            ordered: true,
            threads: true,
            accumulate: None,
            checked: true,
            lends_operands: false,
        }
    }
}

/// The target's side of an operation.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// In the window's group.
    pub rank: usize,
    /// In the target's units from the start of its memory; on a dynamic window, an address.
    pub disp: isize,
    /// The number of items.
    pub count: usize,
    /// The type of each.
    pub datatype: &'a Datatype,
}

/// How the accumulates on a window exclude one another. All its ranks use the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Atomicity {
    /// The CPU that applies them holds the target's accumulate lock.
    Locked,
    /// The origin applies them, and takes that lock with the transport's atomics, even its own.
    TransportLocked,
    /// The CPU that applies them uses its atomic instructions.
    CpuWords,
    /// The transport's atomics apply them all, even a rank's own.
    TransportWords,
}

/// One rank's handle on a window (`MPI_Win`).
///
/// Dropping it without [`free`](Self::free) leaves its memory exposed until the job ends.
pub struct Window {
    targets: Box<[route::Target]>,
    /// The access epoch, as far as it is the same for all targets.
    access: epoch::Shared,
    atomicity: Atomicity,
    /// Every operation is complete when its call returns, and no peer needs this rank's engine.
    all_direct: bool,
    /// And no observer has to hear of each lock.
    quick_locks: bool,
    /// A flush has nothing to do but order memory.
    flush_is_fence: bool,
    /// The lock words are the transport's atomics' to change, not a CPU's.
    transport_locks: bool,
    /// And those need no rank's CPU once they are posted.
    has_nic: bool,
    is_traced: bool,
    /// It is traced or nasty, so every operation and every flush takes the general path.
    is_intercepted: bool,
    nasty: Option<Arc<nasty::Nasty>>,
    locks_held: AtomicUsize,
    /// Counts flushes, so that one in so many can serve peers or give way.
    flushes: AtomicU32,
    fences: AtomicU64,
    active: Mutex<active::Groups>,
    deferred: Mutex<Option<deferred::Deferred>>,
    /// What each rank said of itself when the window was made.
    cards: Box<[card::Card]>,
    layout: control::Layout,
    runtime: Runtime,
    group: Group,
    rank: usize,
    memory: LocalSpan,
    flavor: Flavor,
    options: Options,
}

impl Window {
    /// The runtime that carries its traffic.
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The ranks of the window (`MPI_Win_get_group`).
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// This rank, in the window's group.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// This rank's memory: empty on a dynamic window.
    pub fn memory(&self) -> LocalSpan {
        self.memory
    }

    /// The bytes in one unit of displacement into this rank's memory.
    pub fn unit(&self) -> usize {
        self.targets[self.rank].unit
    }

    /// The bytes that `rank` exposes: none on a dynamic window.
    pub fn len_at(&self, rank: usize) -> Result<usize> {
        self.check_rank(rank)?;
        Ok(self.cards[rank].len())
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// What it was made with, and the way in which it accumulates.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The memory of `rank` as this process can load from and store to it, which is empty if it
    /// cannot, and its unit (`MPI_Win_shared_query`). With no rank: the lowest that exposes any.
    pub fn shared_query(&self, rank: Option<usize>) -> Result<(LocalSpan, usize)> {
        if self.flavor == Flavor::Dynamic {
            bail!(RmaFlavor, "a dynamic window has no memory to query");
        }
        let rank = rank.or_else(|| self.cards.iter().position(|card| card.len() > 0)).unwrap_or(0);
        let len = self.len_at(rank)?;
        let memory = self
            .route(rank)?
            .mapped
            .map_or(LocalSpan::new(std::ptr::null(), 0), |mapped| LocalSpan::new(mapped.base, len));
        if self.flavor != Flavor::Shared && rank != self.rank {
            self.trace_mapped(rank, memory)?;
        }
        Ok((memory, self.targets[rank].unit))
    }

    /// Whether this rank's atomics on one target take effect in the order of its calls even on
    /// different words. They do where a CPU applies them.
    pub fn orders_words(&self) -> bool {
        self.atomicity == Atomicity::CpuWords && self.nasty.is_none()
    }

    /// Whether its operations must do without the target's CPU.
    #[inline]
    fn spares_targets(&self) -> bool {
        self.options.accumulate == Some(Accumulate::Origin)
    }

    #[inline]
    fn check_rank(&self, rank: usize) -> Result<&route::Target> {
        match self.targets.get(rank) {
            Some(target) => Ok(target),
            None => {
                bail!(Rank, "there is no rank {rank} in a window of {} ranks", self.targets.len())
            }
        }
    }
}
