//! Probes, and receiving the messages that they match.

use std::sync::Arc;

use farside_rma::{Message, Peer, Request, Tag};

use super::ItemType;
use crate::abi::*;
use crate::argument::Out;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::handle::{self, Ref, object};
use crate::request::{self, Origin};
use crate::status::{OutStatus, conclude, report};

/// What an `MPI_Message` stands for.
pub struct Matched(Message, Origin);

object!(Matched, Message, MPI_Message, MPI_MESSAGE_NULL);

pub fn probe(
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    mut status: OutStatus,
) -> Result<()> {
    report(&mut status, comm.comm.probe(from, tag)?);
    Ok(())
}

pub fn try_probe(
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    flag: Out<c_int>,
    mut status: OutStatus,
) -> Result<()> {
    let found = comm.comm.try_probe(from, tag)?.map(|found| report(&mut status, found));
    flag.set(found.is_some().into());
    Ok(())
}

fn hand_out(
    message: Message,
    comm: &Ref<Communicator>,
    out: Out<MPI_Message>,
    mut status: OutStatus,
) -> Result<()> {
    report(&mut status, message.status());
    out.set(match message.status().source {
        Peer::Null => MPI_MESSAGE_NO_PROC,
        _ => handle::insert(Matched(message, comm.into()))?,
    });
    Ok(())
}

pub fn claim(
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    out: Out<MPI_Message>,
    status: OutStatus,
) -> Result<()> {
    hand_out(comm.comm.claim(from, tag)?, &comm, out, status)
}

pub fn try_claim(
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    flag: Out<c_int>,
    out: Out<MPI_Message>,
    status: OutStatus,
) -> Result<()> {
    let found = comm.comm.try_claim(from, tag)?;
    flag.set(found.is_some().into());
    found.map_or(Ok(()), |message| hand_out(message, &comm, out, status))
}

/// Ends the handle `message`, unless the buffer is wrong, and starts to receive it.
fn accept(
    base: *mut c_void,
    count: usize,
    datatype: &ItemType,
    message: Out<MPI_Message>,
) -> Result<(Request, Origin)> {
    let (buffer, handle) = (datatype.buffer(base, count)?, message.get());
    buffer.len()?;
    let Matched(matched, origin) = match handle {
        MPI_MESSAGE_NO_PROC => Matched(Message::from_nobody(), Origin::Library),
        _ => Arc::into_inner(handle::remove(handle, "message")?)
            .ok_or_else(|| handle::invalid::<Matched>(handle, "message"))?,
    };
    message.set(MPI_MESSAGE_NULL);
    // SAFETY: MPI lends the buffer until the receive completes.
    let request = unsafe { matched.receive(buffer) }.map_err(|error| origin.blame(error))?;
    Ok((request, origin))
}

pub fn receive(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    message: Out<MPI_Message>,
    mut status: OutStatus,
) -> Result<()> {
    let (request, origin) = accept(base, count, &datatype, message)?;
    conclude(&mut status, request.wait()).map_err(|error| origin.blame(error))
}

pub fn start_receive(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    message: Out<MPI_Message>,
    out: Out<MPI_Request>,
) -> Result<()> {
    let (request, origin) = accept(base, count, &datatype, message)?;
    request::hand_out(request, origin, &out)
}
