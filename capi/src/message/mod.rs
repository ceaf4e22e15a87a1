//! Sends and receives.

pub mod buffered;
pub mod probe;

use farside_rma::datatype::Buffer;
use farside_rma::{Peer, SendMode, Tag};

use crate::abi::*;
use crate::argument::{self, Out, conversions};
use crate::communicator::Communicator;
use crate::datatype::Type;
use crate::error::{Result, bail};
use crate::handle::{self, Ref};
use crate::request::{hand_out, hand_out_persistent};
use crate::status::{OutStatus, conclude};

/// A rank that is sent to, or `MPI_PROC_NULL`.
pub struct Destination(Peer);

/// The datatype of a message. For an empty one, programs pass `MPI_DATATYPE_NULL`.
pub struct ItemType(Option<Ref<Type>>);

impl ItemType {
    #[inline]
    fn buffer(&self, base: *const c_void, count: usize) -> Result<Buffer<'_>> {
        match &self.0 {
            Some(datatype) => datatype.buffer(base, count),
            None if count == 0 => Ok(Buffer::bytes(base.cast(), 0)),
            None => Err(handle::invalid::<Type>(MPI_DATATYPE_NULL, "the datatype")),
        }
    }
}

conversions! {
    [] MPI_Datatype => ItemType = |handle, name| handle::optional(handle, name).map(ItemType);
    [] c_int => Peer = |rank, name| match rank {
        MPI_ANY_SOURCE => Ok(Peer::Any),
        MPI_PROC_NULL => Ok(Peer::Null),
        _ => argument::rank(rank, name).map(Peer::Rank),
    };
    [] c_int => Destination = |rank, name| match rank {
        MPI_ANY_SOURCE => bail!(MPI_ERR_RANK, "{name} is {rank}, MPI_ANY_SOURCE, which only receives take"),
        MPI_PROC_NULL => Ok(Destination(Peer::Null)),
        _ => argument::rank(rank, name).map(|rank| Destination(Peer::Rank(rank))),
    };
    [] c_int => Option<Tag> = |tag, _| Ok((tag != MPI_ANY_TAG).then_some(tag));
}

/// A mode of sending, as a type that a row can name.
pub trait Mode {
    const MODE: SendMode;
}

/// A ready send may be a standard one, and is.
pub struct Standard;
pub struct Synchronous;
pub struct Buffered;

impl Mode for Standard {
    const MODE: SendMode = SendMode::Standard;
}

impl Mode for Synchronous {
    const MODE: SendMode = SendMode::Synchronous;
}

impl Mode for Buffered {
    const MODE: SendMode = SendMode::Buffered;
}

#[inline]
pub fn send<M: Mode>(
    base: *const c_void,
    count: usize,
    datatype: ItemType,
    to: Destination,
    tag: Tag,
    comm: Ref<Communicator>,
) -> Result<()> {
    // SAFETY: MPI lends the buffer.
    Ok(unsafe { comm.comm.send(datatype.buffer(base, count)?, to.0, tag, M::MODE) }?)
}

#[inline]
pub fn start_send<M: Mode>(
    base: *const c_void,
    count: usize,
    datatype: ItemType,
    to: Destination,
    tag: Tag,
    comm: Ref<Communicator>,
    out: Out<MPI_Request>,
) -> Result<()> {
    let buffer = datatype.buffer(base, count)?;
    // SAFETY: MPI lends the buffer.
    hand_out(unsafe { comm.comm.start_send(buffer, to.0, tag, M::MODE) }?, &comm, &out)
}

pub fn prepare_send<M: Mode>(
    base: *const c_void,
    count: usize,
    datatype: ItemType,
    to: Destination,
    tag: Tag,
    comm: Ref<Communicator>,
    out: Out<MPI_Request>,
) -> Result<()> {
    let buffer = datatype.buffer(base, count)?;
    // SAFETY: MPI lends the buffer whenever the request is active.
    hand_out_persistent(unsafe { comm.comm.prepare_send(buffer, to.0, tag, M::MODE) }?, &comm, &out)
}

#[inline]
pub fn receive(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    mut status: OutStatus,
) -> Result<()> {
    // SAFETY: MPI lends the buffer.
    Ok(conclude(&mut status, unsafe {
        comm.comm.receive(datatype.buffer(base, count)?, from, tag)
    })?)
}

#[inline]
pub fn start_receive(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    out: Out<MPI_Request>,
) -> Result<()> {
    let buffer = datatype.buffer(base, count)?;
    // SAFETY: MPI lends the buffer.
    hand_out(unsafe { comm.comm.start_receive(buffer, from, tag) }?, &comm, &out)
}

pub fn prepare_receive(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    from: Peer,
    tag: Option<Tag>,
    comm: Ref<Communicator>,
    out: Out<MPI_Request>,
) -> Result<()> {
    let buffer = datatype.buffer(base, count)?;
    // SAFETY: MPI lends the buffer whenever the request is active.
    hand_out_persistent(unsafe { comm.comm.prepare_receive(buffer, from, tag) }?, &comm, &out)
}

/// The last argument of an exchange, which says whether the call waits.
pub trait Completion {
    /// # Safety
    /// The buffers are lent until the exchange completes.
    unsafe fn exchange(
        self,
        comm: &Ref<Communicator>,
        send: Sending<'_>,
        receive: Receiving<'_>,
    ) -> Result<()>;
}

type Sending<'a> = (Option<Buffer<'a>>, Peer, Tag);
type Receiving<'a> = (Buffer<'a>, Peer, Option<Tag>);

impl Completion for OutStatus {
    unsafe fn exchange(
        mut self,
        comm: &Ref<Communicator>,
        send: Sending<'_>,
        receive: Receiving<'_>,
    ) -> Result<()> {
        // SAFETY: the contracts are the same.
        Ok(conclude(&mut self, unsafe { comm.comm.exchange(send, receive) })?)
    }
}

impl Completion for Out<MPI_Request> {
    unsafe fn exchange(
        self,
        comm: &Ref<Communicator>,
        send: Sending<'_>,
        receive: Receiving<'_>,
    ) -> Result<()> {
        // SAFETY: the contracts are the same.
        hand_out(unsafe { comm.comm.start_exchange(send, receive) }?, comm, &self)
    }
}

pub fn exchange<C: Completion>(
    send: *const c_void,
    send_count: usize,
    send_type: ItemType,
    to: Destination,
    send_tag: Tag,
    receive: *mut c_void,
    receive_count: usize,
    receive_type: ItemType,
    from: Peer,
    receive_tag: Option<Tag>,
    comm: Ref<Communicator>,
    completion: C,
) -> Result<()> {
    let send = (Some(send_type.buffer(send, send_count)?), to.0, send_tag);
    let receive = (receive_type.buffer(receive, receive_count)?, from, receive_tag);
    // SAFETY: MPI lends the buffers.
    unsafe { completion.exchange(&comm, send, receive) }
}

pub fn exchange_in_place<C: Completion>(
    base: *mut c_void,
    count: usize,
    datatype: ItemType,
    to: Destination,
    send_tag: Tag,
    from: Peer,
    receive_tag: Option<Tag>,
    comm: Ref<Communicator>,
    completion: C,
) -> Result<()> {
    let receive = (datatype.buffer(base, count)?, from, receive_tag);
    // SAFETY: MPI lends the buffer.
    unsafe { completion.exchange(&comm, (None, to.0, send_tag), receive) }
}
