//! Making communicators from communicators.

use farside_rma::Tag;

use super::Communicator;
use crate::abi::*;
use crate::argument::{self, Out};
use crate::error::{Result, bail};
use crate::group::Members;
use crate::handle::{self, Ref};
use crate::info::Info;
use crate::{attribute, request};

pub fn dup(comm: Ref<Communicator>, out: Out<MPI_Comm>) -> Result<()> {
    out.set(attribute::insert_duplicate(&comm, comm.child(comm.comm.duplicate()?))?);
    Ok(())
}

pub fn split_type(
    comm: Ref<Communicator>,
    kind: c_int,
    key: i64,
    info: Option<Ref<Info>>,
    out: Out<MPI_Comm>,
) -> Result<()> {
    let resource = info.and_then(|info| info.hint("mpi_hw_resource_type"));
    // Shared memory is the only part of the hardware that Farside tells apart.
    let joins = match kind {
        MPI_COMM_TYPE_SHARED => true,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            resource.as_deref() == Some("mpi_shared_memory")
        }
        MPI_COMM_TYPE_HW_UNGUIDED | MPI_UNDEFINED => false,
        _ => bail!(MPI_ERR_ARG, "{kind} is not a way to split a communicator"),
    };
    comm.hand_out(comm.comm.split_shared(joins.then_some(key))?, &out)
}

pub fn dup_with_info(
    comm: Ref<Communicator>,
    _hints: Option<Ref<Info>>,
    out: Out<MPI_Comm>,
) -> Result<()> {
    dup(comm, out)
}

pub fn start_dup(
    comm: Ref<Communicator>,
    out: Out<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    // Copying attributes runs the program's callbacks.
    let comm = comm.retained();
    let (twin, started) = comm.comm.start_duplicate()?;
    out.set(attribute::insert_duplicate(&comm, comm.child(twin))?);
    request::hand_out(started, &comm, &request)
}

pub fn start_dup_with_info(
    comm: Ref<Communicator>,
    _hints: Option<Ref<Info>>,
    out: Out<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    start_dup(comm, out, request)
}

pub fn create(comm: Ref<Communicator>, group: Ref<Members>, out: Out<MPI_Comm>) -> Result<()> {
    comm.hand_out(comm.comm.create(&group.0)?, &out)
}

pub fn create_among(
    comm: Ref<Communicator>,
    group: Ref<Members>,
    tag: Tag,
    out: Out<MPI_Comm>,
) -> Result<()> {
    comm.hand_out(comm.comm.create_among(&group.0, tag)?, &out)
}

pub fn split(comm: Ref<Communicator>, color: c_int, key: i64, out: Out<MPI_Comm>) -> Result<()> {
    let color = match color {
        MPI_UNDEFINED => None,
        ..0 => return Err(argument::negative(MPI_ERR_ARG, color.into(), "color")),
        _ => Some(color as u64),
    };
    comm.hand_out(comm.comm.split(color, key)?, &out)
}

pub fn connect(
    comm: Ref<Communicator>,
    leader: c_int,
    bridge: MPI_Comm,
    other_leader: c_int,
    tag: Tag,
    out: Out<MPI_Comm>,
) -> Result<()> {
    let leader = argument::rank(leader, "local_leader")?;
    let checked = || -> Result<_> {
        let bridge = handle::get::<Communicator>(bridge, "peer_comm")?;
        Ok((bridge, argument::rank(other_leader, "remote_leader")?))
    };
    // A leader with bad arguments still takes part, so that its group fails instead of hanging.
    let bridge = (comm.comm.rank() == leader).then(checked);
    let usable = bridge.as_ref().and_then(|bridge| bridge.as_ref().ok());
    let joined =
        comm.comm.connect(leader, usable.map(|(bridge, other)| (&bridge.comm, *other, tag)));
    bridge.transpose()?;
    comm.hand_out(Some(joined?), &out)
}

pub fn merge(comm: Ref<Communicator>, high: bool, out: Out<MPI_Comm>) -> Result<()> {
    comm.hand_out(Some(comm.comm.merge(high)?), &out)
}
