//! Ordered sets of ranks.

use std::fmt;
use std::sync::{Arc, OnceLock};

use farside_transport::Rank;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::error::bail;

/// An ordered set of the job's ranks (`MPI_Group`). Evenly spaced ones take constant memory, and
/// clones share that of the others. The default is empty.
#[derive(Clone, Default)]
pub struct Group {
    size: usize,
    /// This process's place in it.
    rank: Option<usize>,
    members: Members,
}

#[derive(Clone)]
enum Members {
    Spaced { first: Rank, stride: isize },
    Listed(Arc<List>),
}

struct List {
    ranks: Vec<Rank>,
    places: OnceLock<FxHashMap<Rank, usize>>,
}

impl Default for Members {
    fn default() -> Self {
        Self::Spaced { first: 0, stride: 1 }
    }
}

/// How alike two groups or communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Likeness {
    /// Their members differ.
    Unequal,
    /// They have the same members in another order.
    Similar,
    /// Two communicators have the same members in the same order.
    Congruent,
    /// They are one communicator, or groups with the same members in the same order.
    Identical,
}

/// Every `stride`th rank from `first`, as far as `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankRange {
    /// The first rank.
    pub first: usize,
    /// The bound, which is included if the stride meets it.
    pub last: isize,
    /// Negative to count down, and never zero.
    pub stride: isize,
}

impl Group {
    /// The `size` ranks from `first`, as seen by the process with the world rank `me`.
    pub(super) fn consecutive(first: Rank, size: usize, me: Rank) -> Self {
        Self { size, rank: None, members: Members::Spaced { first, stride: 1 } }.seen_by(Some(me))
    }

    /// The distinct world ranks `ranks`, as seen by the process with the world rank `me`.
    pub(super) fn listed(ranks: Vec<Rank>, me: Option<Rank>) -> Self {
        let (size, rank) = (ranks.len(), ranks.iter().position(|&rank| Some(rank) == me));
        let step = |pair: &[Rank]| pair[1] as isize - pair[0] as isize;
        let stride = ranks.get(..2).map_or(1, step);
        let members = match ranks.windows(2).all(|pair| step(pair) == stride) {
            true => Members::Spaced { first: ranks.first().copied().unwrap_or(0), stride },
            false => Members::Listed(Arc::new(List { ranks, places: OnceLock::new() })),
        };
        Self { size, rank, members }
    }

    fn seen_by(self, me: Option<Rank>) -> Self {
        Self { rank: me.and_then(|me| self.rank_of(me)), ..self }
    }

    /// This process's world rank, if it is a member.
    fn me(&self) -> Option<Rank> {
        self.rank.map(|rank| self.world_rank(rank))
    }

    /// The number of members (`MPI_Group_size`).
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// This process's rank, if it is a member (`MPI_Group_rank`).
    #[inline]
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    /// The world rank of the member `rank`.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    pub fn world_rank(&self, rank: usize) -> Rank {
        assert!(rank < self.size, "a group has no such rank");
        match &self.members {
            Members::Spaced { first, stride } => first.wrapping_add_signed(rank as isize * stride),
            Members::Listed(list) => list.ranks[rank],
        }
    }

    #[inline]
    pub(crate) fn checked_world_rank(&self, rank: usize) -> Result<Rank> {
        let size = self.size;
        if rank >= size {
            bail!(Rank, "there is no rank {rank} among {size}");
        }
        Ok(self.world_rank(rank))
    }

    /// The rank of the member that has `world_rank`.
    #[inline]
    pub fn rank_of(&self, world_rank: Rank) -> Option<usize> {
        let rank = match &self.members {
            Members::Spaced { first, stride: 1 } => world_rank.wrapping_sub(*first),
            Members::Spaced { first, stride } => {
                let distance = isize::try_from(world_rank).ok()? - *first as isize;
                (distance % stride == 0).then(|| (distance / stride) as usize)?
            }
            Members::Listed(list) => {
                let places = || list.ranks.iter().copied().zip(0..).collect();
                *list.places.get_or_init(places).get(&world_rank)?
            }
        };
        (rank < self.size).then_some(rank)
    }

    /// The members' world ranks, in order.
    pub(crate) fn world_ranks(&self) -> impl ExactSizeIterator<Item = Rank> + Clone {
        (0..self.size).map(|rank| self.world_rank(rank))
    }

    /// The rank in `other` of the member `rank` (`MPI_Group_translate_ranks`).
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.checked_world_rank(rank)?))
    }

    /// How alike they are (`MPI_Group_compare`).
    pub fn compare(&self, other: &Self) -> Likeness {
        if self.world_ranks().eq(other.world_ranks()) {
            Likeness::Identical
        } else if self.size == other.size && self.outside(other).next().is_none() {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// The world ranks of the members that `other` lacks.
    pub(super) fn outside(&self, other: &Self) -> impl Iterator<Item = Rank> {
        self.world_ranks().filter(|&rank| other.rank_of(rank).is_none())
    }

    /// Its members, then those that only `other` has (`MPI_Group_union`).
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let ranks = self.world_ranks().chain(other.outside(self));
        Self::listed(ranks.collect(), self.me().or(other.me()))
    }

    /// Its members that `other` has too (`MPI_Group_intersection`).
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let ranks = self.world_ranks().filter(|&rank| other.rank_of(rank).is_some());
        Self::listed(ranks.collect(), self.me())
    }

    /// Its members that `other` lacks (`MPI_Group_difference`).
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        Self::listed(self.outside(other).collect(), self.me())
    }

    /// The members `ranks`, in that order (`MPI_Group_incl`).
    ///
    /// # Errors
    /// Here and in the three that follow: if a rank does not exist, or is named twice.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.select(ranks.iter().copied())
    }

    /// All but the members `ranks` (`MPI_Group_excl`).
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The members in `ranges`, in that order (`MPI_Group_range_incl`).
    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        let counts = ranges.iter().map(|range| self.count(*range)).collect::<Result<Vec<_>>>()?;
        self.select(ranges.iter().zip(counts).flat_map(|(range, count)| {
            (0..count).map(|step| range.first.wrapping_add_signed(step * range.stride))
        }))
    }

    /// All but the members in `ranges` (`MPI_Group_range_excl`).
    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    fn count(&self, RankRange { first, last, stride }: RankRange) -> Result<isize> {
        self.checked_world_rank(first)?;
        let distance = last.saturating_sub(first as isize);
        if stride == 0 || distance.signum() == -stride.signum() {
            bail!(Arg, "a stride of {stride} does not lead from rank {first} to {last}");
        }
        Ok(distance.saturating_div(stride).saturating_add(1))
    }

    fn select(&self, ranks: impl Iterator<Item = usize>) -> Result<Self> {
        let mut seen = FxHashSet::default();
        let chosen = ranks.map(|rank| match seen.insert(rank) {
            true => self.checked_world_rank(rank),
            false => bail!(Rank, "rank {rank} is named twice"),
        });
        Ok(Self::listed(chosen.collect::<Result<_>>()?, self.me()))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.world_ranks()).finish()
    }
}
