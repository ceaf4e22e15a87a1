//! Writing a schedule. Nothing here touches a buffer: that is left to the steps.

use std::ops::Range;

use bytemuck::Zeroable;
use farside_transport::LocalSpan;

use super::schedule::{Schedule, Step};
use crate::error::bail;
use crate::message::Data;
use crate::{Comm, Group, Result};

/// A schedule that is being written. Peers are named by their rank in a group.
///
/// Both ends of a message know its length, so an empty one is left out.
pub(crate) struct Plan<'a> {
    pub(super) schedule: &'a mut Schedule,
    scratch_used: usize,
}

impl<'a> Plan<'a> {
    #[inline]
    pub(super) fn new(schedule: &'a mut Schedule) -> Self {
        Self { schedule, scratch_used: 0 }
    }

    #[inline]
    pub(super) fn push(&mut self, step: Step) {
        self.schedule.steps.push(step);
    }

    #[inline]
    pub(crate) fn send(&mut self, team: &Group, to: usize, data: impl Into<Data>) {
        let data = data.into();
        if data.len() > 0 {
            self.push(Step::Send(team.world_rank(to), data));
        }
    }

    #[inline]
    pub(crate) fn receive(&mut self, team: &Group, from: usize, data: impl Into<Data>) {
        let data = data.into();
        if data.len() > 0 {
            self.push(Step::Receive(team.world_rank(from), data));
        }
    }

    /// Later steps come after all sends and receives so far have ended.
    #[inline]
    pub(super) fn wait(&mut self) {
        self.push(Step::Wait);
    }

    /// Copies, unless the two are the same memory.
    #[inline]
    pub(super) fn copy(&mut self, to: impl Into<Data>, from: impl Into<Data>) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        let (room, len) = (to.len(), from.len());
        if len > room {
            bail!(Truncate, "this rank sends itself {len} bytes, and the buffer holds {room}");
        }
        let same = matches!((to.dense(), from.dense()), (Some(a), Some(b)) if a.base == b.base);
        if len > 0 && !same {
            self.push(Step::Copy { to, from });
        }
        Ok(())
    }

    /// Memory that lasts as long as the schedule, aligned for any element.
    #[inline]
    pub(super) fn scratch(&mut self, len: usize) -> Result<LocalSpan> {
        let (all, words) = (&mut self.schedule.scratch, len.div_ceil(size_of::<u128>()));
        if all.len() == self.scratch_used {
            all.push(Vec::new());
        }
        let memory = &mut all[self.scratch_used];
        if memory.len() < words {
            *memory = zeroed(words)?;
        }
        self.scratch_used += 1;
        Ok(LocalSpan::new(memory.as_mut_ptr().cast(), len))
    }

    /// Where to work on `data` as consecutive bytes: in place if it has no gaps.
    #[inline]
    pub(super) fn workspace(&mut self, data: &Data) -> Result<LocalSpan> {
        data.dense().map_or_else(|| self.scratch(data.len()), Ok)
    }

    /// The contents of `data` as consecutive bytes.
    #[inline]
    pub(super) fn packed(&mut self, data: Data) -> Result<LocalSpan> {
        let span = self.workspace(&data)?;
        self.copy(span, data)?;
        Ok(span)
    }

    /// Keeps `comm` alive for as long as the schedule.
    pub(crate) fn keep(&mut self, comm: Comm) {
        self.schedule.kept = Some(comm);
    }
}

/// This process's rank in a team that it belongs to, and the team's size.
#[inline]
pub(super) fn place(team: &Group) -> (usize, usize) {
    (team.rank().expect("a process plans only for teams that it is in"), team.size())
}

/// `rank` counted round a ring of `size`, which it passes at most once.
#[inline]
pub(super) fn wrap(rank: usize, size: usize) -> usize {
    if rank < size { rank } else { rank - size }
}

/// 1, 2, 4 and so on, below `limit`.
#[inline]
pub(super) fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|round| 1 << round)
}

/// How consecutive bytes divide into a block for each rank.
pub(super) enum Partition {
    /// Blocks of `unit`-byte items, of which the first `longer` have one more than `each`.
    Even { ranks: usize, unit: usize, each: usize, longer: usize },
    /// Where each block starts, and then where the last ends.
    Offsets(Vec<usize>),
}

impl Partition {
    /// `count` items of `unit` bytes, shared as evenly as they can be.
    pub(super) fn even(count: usize, unit: usize, ranks: usize) -> Self {
        Self::Even { ranks, unit, each: count / ranks, longer: count % ranks }
    }

    /// Blocks of `len` bytes each.
    #[inline]
    pub(super) fn equal(len: usize, ranks: usize) -> Result<Self> {
        within_limit(len.checked_mul(ranks))?;
        Ok(Self::Even { ranks, unit: len, each: 1, longer: 0 })
    }

    pub(super) fn of_lengths(lengths: impl Iterator<Item = Result<usize>>) -> Result<Self> {
        let (mut offsets, mut end) = (vec![0], 0);
        for len in lengths {
            end = within_limit(len?.checked_add(end))?;
            offsets.push(end);
        }
        Ok(Self::Offsets(offsets))
    }

    #[inline]
    fn ranks(&self) -> usize {
        match self {
            Self::Even { ranks, .. } => *ranks,
            Self::Offsets(offsets) => offsets.len() - 1,
        }
    }

    #[inline]
    fn offset(&self, rank: usize) -> usize {
        match self {
            Self::Even { unit, each, longer, .. } => (rank * each + rank.min(*longer)) * unit,
            Self::Offsets(offsets) => offsets[rank],
        }
    }

    #[inline]
    pub(super) fn total(&self) -> usize {
        self.offset(self.ranks())
    }

    /// The blocks of `ranks` within `whole`.
    #[inline]
    pub(super) fn blocks(&self, whole: LocalSpan, ranks: Range<usize>) -> LocalSpan {
        let (start, end) = (self.offset(ranks.start), self.offset(ranks.end));
        assert!(end <= whole.len, "a partition fits the memory that it divides");
        LocalSpan::new(whole.base.wrapping_add(start), end - start)
    }

    #[inline]
    pub(super) fn block(&self, whole: LocalSpan, rank: usize) -> LocalSpan {
        self.blocks(whole, rank..rank + 1)
    }

    /// `count` ranks from `first` round the ring: up to the end, and then from the start.
    #[inline]
    pub(super) fn arcs(
        &self,
        first: usize,
        count: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let (ranks, end) = (self.ranks(), first + count);
        [first..end.min(ranks), 0..end.saturating_sub(ranks)]
            .into_iter()
            .filter(|it| !it.is_empty())
    }
}

#[inline]
pub(super) fn within_limit(total: Option<usize>) -> Result<usize> {
    match total {
        Some(total) if total <= isize::MAX as usize => Ok(total),
        _ => bail!(Count, "the blocks of all ranks exceed the limit of {} bytes", isize::MAX),
    }
}

/// A vector of zeros whose pages are not touched yet.
pub(crate) fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    match bytemuck::allocation::try_zeroed_vec(len) {
        Ok(memory) => Ok(memory),
        Err(()) => {
            bail!(NoMem, "no memory for a copy of {} bytes", len.saturating_mul(size_of::<T>()))
        }
    }
}
