//! Groups.

use farside_rma::Group;

use crate::abi::*;
use crate::argument::{self, Array, Out};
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

pub fn include(
    group: Ref<Members>,
    n: usize,
    ranks: Array<c_int>,
    out: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` ranks.
    let ranks = unsafe { ranks.items(n) }?.iter().map(|&rank| argument::rank(rank, "a rank"));
    hand_out(group.0.include(&ranks.collect::<Result<Vec<_>>>()?)?, &out)
}

pub fn free(group: Out<MPI_Group>) -> Result<()> {
    // Calls that make groups return this constant, so programs free it.
    if group.get() != MPI_GROUP_EMPTY {
        handle::remove::<Members>(group.get(), "group")?;
    }
    group.set(MPI_GROUP_NULL);
    Ok(())
}
