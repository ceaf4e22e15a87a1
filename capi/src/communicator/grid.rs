//! Cartesian topologies.

use farside_rma::{Axis, Grid, Peer};

use super::Communicator;
use crate::abi::*;
use crate::argument::{self, Array, ArrayMut, Integers, Out};
use crate::error::{Result, bail};
use crate::group::{length, rank_or_undefined};
use crate::handle::Ref;

fn dimension(value: c_int, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| argument::negative(MPI_ERR_DIMS, value.into(), name))
}

/// # Safety
/// MPI says that both arrays have `count` items.
unsafe fn described(count: c_int, lens: Array<c_int>, periodic: Array<c_int>) -> Result<Grid> {
    let count = dimension(count, "ndims")?;
    // SAFETY: the caller vouches for the lengths.
    let (lens, periodic) = unsafe { (lens.items(count)?, periodic.items(count)?) };
    let axis = |(&len, &periodic): (&c_int, &c_int)| {
        Ok(Axis { len: dimension(len, "the length of a dimension")?, periodic: periodic != 0 })
    };
    Ok(Grid::new(lens.iter().zip(periodic).map(axis).collect::<Result<_>>()?)?)
}

/// Stores as many of `values` as there is `room` for.
///
/// # Safety
/// MPI says that `out` has that room.
pub(super) unsafe fn store(
    mut out: ArrayMut<c_int>,
    room: c_int,
    values: impl ExactSizeIterator<Item = usize>,
) -> Result<()> {
    let len = length(room, "the length of an output array")?.min(values.len());
    // SAFETY: the caller vouches for the room.
    let slots = unsafe { out.items(len) }?;
    slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value as c_int);
    Ok(())
}

fn check_room(grid: &Grid, room: c_int) -> Result<()> {
    if length(room, "maxdims")? < grid.axes().len() {
        bail!(MPI_ERR_ARG, "maxdims is {room}, and the grid has {} dimensions", grid.axes().len());
    }
    Ok(())
}

pub fn balance(size: c_int, count: c_int, mut lens: ArrayMut<c_int>) -> Result<()> {
    let size = length(size, "nnodes")? as u32;
    // SAFETY: MPI asks for `ndims` lengths.
    let out = unsafe { lens.items(dimension(count, "ndims")?) }?;
    let lens = out.iter().map(|&len| dimension(len, "the length of a dimension"));
    let mut lens = lens.collect::<Result<Vec<_>>>()?;
    Grid::balance(size, &mut lens)?;
    out.iter_mut().zip(lens).for_each(|(slot, len)| *slot = len as c_int);
    Ok(())
}

pub fn create(
    comm: Ref<Communicator>,
    count: c_int,
    lens: Array<c_int>,
    periodic: Array<c_int>,
    _may_reorder: bool,
    out: Out<MPI_Comm>,
) -> Result<()> {
    // Programs look at it even after a failure.
    out.set(MPI_COMM_NULL);
    // SAFETY: MPI asks for `ndims` of each.
    comm.hand_out(comm.comm.with_grid(unsafe { described(count, lens, periodic) }?)?, &out)
}

pub fn map(
    comm: Ref<Communicator>,
    count: c_int,
    lens: Array<c_int>,
    periodic: Array<c_int>,
    rank: Out<c_int>,
) -> Result<()> {
    // SAFETY: MPI asks for `ndims` of each.
    let grid = unsafe { described(count, lens, periodic) }?;
    rank.set(rank_or_undefined(comm.comm.rank_among_first(grid.size())?));
    Ok(())
}

pub fn dimensions(comm: Ref<Communicator>, count: Out<c_int>) -> Result<()> {
    count.set(comm.comm.grid()?.axes().len() as c_int);
    Ok(())
}

pub fn get(
    comm: Ref<Communicator>,
    room: c_int,
    lens: ArrayMut<c_int>,
    periodic: ArrayMut<c_int>,
    here: ArrayMut<c_int>,
) -> Result<()> {
    let grid = comm.comm.grid()?;
    check_room(grid, room)?;
    // SAFETY: MPI asks for room for `maxdims` in each.
    unsafe {
        store(lens, room, grid.axes().iter().map(|axis| axis.len))?;
        store(periodic, room, grid.axes().iter().map(|axis| axis.periodic.into()))?;
        store(here, room, grid.coordinates(comm.comm.rank())?.into_iter())
    }
}

pub fn coordinates(
    comm: Ref<Communicator>,
    rank: c_int,
    room: c_int,
    out: ArrayMut<c_int>,
) -> Result<()> {
    let grid = comm.comm.grid()?;
    check_room(grid, room)?;
    // SAFETY: MPI asks for room for `maxdims`.
    unsafe { store(out, room, grid.coordinates(argument::rank(rank, "rank")?)?.into_iter()) }
}

pub fn rank(comm: Ref<Communicator>, coordinates: Integers, rank: Out<c_int>) -> Result<()> {
    let grid = comm.comm.grid()?;
    // SAFETY: MPI asks for a coordinate for each dimension.
    rank.set(grid.rank_at(&unsafe { coordinates.values(grid.axes().len()) }?)? as c_int);
    Ok(())
}

pub fn shift(
    comm: Ref<Communicator>,
    axis: c_int,
    distance: isize,
    source: Out<c_int>,
    destination: Out<c_int>,
) -> Result<()> {
    let peers = comm.comm.grid()?.shift(comm.comm.rank(), length(axis, "direction")?, distance)?;
    for (out, peer) in [source, destination].iter().zip(peers) {
        out.set(if let Peer::Rank(rank) = peer { rank as c_int } else { MPI_PROC_NULL });
    }
    Ok(())
}

pub fn slice(comm: Ref<Communicator>, kept: Array<c_int>, out: Out<MPI_Comm>) -> Result<()> {
    // SAFETY: MPI asks for a flag for each dimension.
    let kept = unsafe { kept.items(comm.comm.grid()?.axes().len()) }?;
    let kept: Vec<_> = kept.iter().map(|&flag| flag != 0).collect();
    comm.hand_out(Some(comm.comm.slice_grid(&kept)?), &out)
}
