//! Groups.

use farside_rma::{Group, Likeness, RankRange};

use crate::abi::*;
use crate::argument::{self, Array, ArrayMut, Out};
use crate::error::Result;
use crate::handle::{self, Ref, object};

/// What an `MPI_Group` stands for.
pub struct Members(pub Group);

object!(Members, Group, MPI_Group, MPI_GROUP_NULL);

/// Gives the program a handle for `group`.
pub fn hand_out(group: Group, out: &Out<MPI_Group>) -> Result<()> {
    out.set(if group.size() == 0 { MPI_GROUP_EMPTY } else { handle::insert(Members(group))? });
    Ok(())
}

pub fn rank_or_undefined(rank: Option<usize>) -> c_int {
    rank.map_or(MPI_UNDEFINED, |rank| rank as c_int)
}

pub fn likeness_code(likeness: Likeness) -> c_int {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        _ => MPI_UNEQUAL,
    }
}

/// The number of items in an array argument, whose being negative is no `MPI_ERR_COUNT`.
pub fn length(value: c_int, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| argument::negative(MPI_ERR_ARG, value.into(), name))
}

/// # Safety
/// MPI says that there are `n` ranks.
pub unsafe fn ranks(n: c_int, ranks: &Array<c_int>) -> Result<Vec<usize>> {
    // SAFETY: the caller vouches for the length.
    let ranks = unsafe { ranks.items(length(n, "the number of ranks")?) }?;
    ranks.iter().map(|&rank| argument::rank(rank, "a rank")).collect()
}

/// # Safety
/// MPI says that there are `n` ranges.
unsafe fn ranges(n: c_int, ranges: &Array<[c_int; 3]>) -> Result<Vec<RankRange>> {
    let range = |&[first, last, stride]: &[c_int; 3]| {
        let first = argument::rank(first, "the first rank of a range")?;
        Ok(RankRange { first, last: last as isize, stride: stride as isize })
    };
    // SAFETY: the caller vouches for the length.
    unsafe { ranges.items(length(n, "n")?) }?.iter().map(range).collect()
}

pub fn size(group: Ref<Members>, size: Out<c_int>) -> Result<()> {
    size.set(group.0.size() as c_int);
    Ok(())
}

pub fn rank(group: Ref<Members>, rank: Out<c_int>) -> Result<()> {
    rank.set(rank_or_undefined(group.0.rank()));
    Ok(())
}

pub fn compare(one: Ref<Members>, other: Ref<Members>, result: Out<c_int>) -> Result<()> {
    result.set(likeness_code(one.0.compare(&other.0)));
    Ok(())
}

pub fn translate(
    from: Ref<Members>,
    n: c_int,
    ranks: Array<c_int>,
    to: Ref<Members>,
    mut out: ArrayMut<c_int>,
) -> Result<()> {
    let translated = |&rank: &c_int| match rank {
        MPI_PROC_NULL => Ok(rank),
        _ => Ok(rank_or_undefined(from.0.translate(argument::rank(rank, "a rank")?, &to.0)?)),
    };
    let n = length(n, "n")?;
    // SAFETY: MPI asks for `n` ranks, and room for as many.
    unsafe {
        let ranks = ranks.items(n)?.iter().map(translated).collect::<Result<Vec<_>>>()?;
        out.items(n)?.copy_from_slice(&ranks);
    }
    Ok(())
}

pub fn union(one: Ref<Members>, other: Ref<Members>, out: Out<MPI_Group>) -> Result<()> {
    hand_out(one.0.union(&other.0), &out)
}

pub fn intersection(one: Ref<Members>, other: Ref<Members>, out: Out<MPI_Group>) -> Result<()> {
    hand_out(one.0.intersection(&other.0), &out)
}

pub fn difference(one: Ref<Members>, other: Ref<Members>, out: Out<MPI_Group>) -> Result<()> {
    hand_out(one.0.difference(&other.0), &out)
}

pub fn include(
    group: Ref<Members>,
    n: c_int,
    list: Array<c_int>,
    out: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` ranks.
    hand_out(group.0.include(&unsafe { ranks(n, &list) }?)?, &out)
}

pub fn exclude(
    group: Ref<Members>,
    n: c_int,
    list: Array<c_int>,
    out: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` ranks.
    hand_out(group.0.exclude(&unsafe { ranks(n, &list) }?)?, &out)
}

pub fn include_ranges(
    group: Ref<Members>,
    n: c_int,
    list: Array<[c_int; 3]>,
    out: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` ranges.
    hand_out(group.0.include_ranges(&unsafe { ranges(n, &list) }?)?, &out)
}

pub fn exclude_ranges(
    group: Ref<Members>,
    n: c_int,
    list: Array<[c_int; 3]>,
    out: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` ranges.
    hand_out(group.0.exclude_ranges(&unsafe { ranges(n, &list) }?)?, &out)
}

pub fn free(group: Out<MPI_Group>) -> Result<()> {
    // Calls that make groups return this constant, so programs free it.
    if group.get() != MPI_GROUP_EMPTY {
        handle::remove::<Members>(group.get(), "group")?;
    }
    group.set(MPI_GROUP_NULL);
    Ok(())
}
