//! A rank's strands: threads, and the tasks and sections that threads take turns at.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use farside_rma::Rank;
use rustc_hash::FxHashMap;

use super::clock::{Clock, Moment, Slot, Stamp};

thread_local! {
    /// The strand that this thread runs.
    pub(super) static RUNNING: Cell<u32> = const { Cell::new(0) };
    static NUMBER: u32 = THREADS.fetch_add(1, Relaxed);
}

static THREADS: AtomicU32 = AtomicU32::new(0);

/// Threads are numbered as they first appear.
pub(super) fn thread_number() -> u32 {
    NUMBER.with(|number| *number)
}

pub(super) struct Strands {
    rank: Rank,
    all: Vec<Strand>,
    /// What has been released on each of the program's mutexes, barriers and the like.
    objects: FxHashMap<usize, Clock>,
}

#[derive(Default)]
pub(super) struct Strand {
    pub(super) now: Moment,
    /// Another strand may know `now`.
    is_known: bool,
    /// Its last step was `MPI_Win_sync`.
    pub(super) has_synced: bool,
    /// Its last accesses were nothing but loads of this word, from this site.
    pub(super) last_word: Option<(u32, usize)>,
    /// The forks that have it and have not ended.
    users: usize,
    /// It waits for the end of another, and will then know all that the other does.
    pub(super) is_joining: bool,
}

impl Strand {
    /// What it passes on to another.
    pub(super) fn release(&mut self) -> Moment {
        self.is_known = true;
        self.now.clone()
    }

    /// The start of an operation, which only those know who hear from the strand afterwards.
    pub(super) fn issue(&mut self) -> Moment {
        if std::mem::take(&mut self.is_known) {
            self.now.tick();
        }
        self.now.clone()
    }
}

impl Strands {
    pub(super) fn new(rank: Rank) -> Self {
        let now = Moment { own: Stamp { slot: Slot::new(rank, 0), time: 1 }, ..Moment::default() };
        let all = vec![Strand { now, users: 1, ..Strand::default() }];
        Self { rank, all, objects: FxHashMap::default() }
    }

    /// The one that this thread runs.
    pub(super) fn current(&mut self) -> &mut Strand {
        let at = RUNNING.get() as usize;
        let at = if at >= self.all.len() { 0 } else { at };
        &mut self.all[at]
    }

    /// A strand that starts after the current one, and whether it is ordered after nothing else.
    /// It takes the slot of one that has ended if it can, so that clocks stay short.
    pub(super) fn fork(&mut self) -> (u32, bool) {
        let parent = self.current().release();
        let is_past = |strand: &Strand| strand.users == 0 && parent.knows(strand.now.own);
        let (at, is_exact) = match self.all.iter().position(is_past) {
            Some(at) => (at, true),
            None if self.all.len() < Slot::PER_RANK => {
                let own = Stamp { slot: Slot::new(self.rank, self.all.len()), time: 0 };
                let now = Moment { own, ..Moment::default() };
                self.all.push(Strand { now, ..Strand::default() });
                (self.all.len() - 1, true)
            }
            None => ((1..self.all.len()).min_by_key(|&at| self.all[at].users).unwrap_or(0), false),
        };
        let strand = &mut self.all[at];
        strand.users += 1;
        strand.now.learn(&parent);
        (at as u32, is_exact)
    }

    pub(super) fn end(&mut self, strand: u32) {
        if let Some(strand) = self.all.get_mut(strand as usize).filter(|_| strand != 0) {
            strand.users = strand.users.saturating_sub(1);
        }
    }

    pub(super) fn release(&mut self, object: usize) {
        let now = self.current().release();
        self.objects.entry(object).or_default().join_moment(&now);
    }

    pub(super) fn acquire(&mut self, object: usize) {
        if let Some(clock) = self.objects.remove(&object) {
            self.current().now.learn_clock(&clock);
            self.objects.insert(object, clock);
        }
    }

    pub(super) fn discard(&mut self, object: usize) {
        self.objects.remove(&object);
    }

    /// Whether any but the root has ever run.
    pub(super) fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    /// What every strand that can still act knows.
    pub(super) fn floor(&self) -> Clock {
        let mut active = self.all.iter().filter(|it| it.users > usize::from(it.is_joining));
        let mut floor = Clock::from(&active.next().unwrap_or(&self.all[0]).now);
        active.for_each(|it| floor.meet(&it.now));
        floor
    }
}
