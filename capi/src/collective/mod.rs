//! Collectives.

use farside_rma::datatype::Buffer;
use farside_rma::op::Reduction;
use farside_rma::{Blocks, Collective, Operands, Root};

use crate::abi::*;
use crate::argument::{conversions, count, negative};
use crate::communicator::Communicator;
use crate::datatype::Type;
use crate::error::Result;
use crate::handle::{self, Ref};
use crate::op;

conversions! {
    [] c_int => Root = |root, name| match root {
        MPI_ROOT => Ok(Root::Here),
        MPI_PROC_NULL => Ok(Root::Beside),
        ..0 => Err(negative(MPI_ERR_ROOT, root.into(), name)),
        _ => Ok(Root::Rank(root as usize)),
    };
}

/// The three arguments of a buffer, which are checked only on ranks where they count.
struct Data(Option<(*const c_void, usize, Ref<Type>)>);

impl Data {
    #[inline]
    fn new(counts: bool, base: *const c_void, items: i64, datatype: MPI_Datatype) -> Result<Self> {
        let checked = || Ok((base, count(items, "a count")?, handle::get(datatype, "a datatype")?));
        counts.then(checked).transpose().map(Self)
    }

    #[inline]
    fn optional(&self) -> Result<Option<Buffer<'_>>> {
        self.0.as_ref().map(|(base, count, datatype)| datatype.buffer(*base, *count)).transpose()
    }

    #[inline]
    fn buffer(&self) -> Result<Buffer<'_>> {
        Ok(self.optional()?.unwrap_or(Buffer::bytes(std::ptr::null(), 0)))
    }
}

fn is_root(comm: &Communicator, root: Root) -> bool {
    root == Root::Here || !comm.comm.is_inter() && root == Root::Rank(comm.comm.rank())
}

#[inline]
fn run(comm: &Communicator, collective: &Collective<'_>) -> Result<()> {
    // SAFETY: the buffers are those of the C call, which lends them until it returns.
    Ok(unsafe { comm.comm.run(collective) }?)
}

#[inline]
pub fn barrier(comm: Ref<Communicator>) -> Result<()> {
    Ok(comm.comm.barrier()?)
}

pub fn broadcast(
    base: *mut c_void,
    count: i64,
    datatype: MPI_Datatype,
    root: Root,
    comm: Ref<Communicator>,
) -> Result<()> {
    let data = Data::new(root != Root::Beside, base, count, datatype)?;
    run(&comm, &Collective::Broadcast { buffer: data.buffer()?, root })
}

pub fn gather(
    send: *const c_void,
    send_count: i64,
    send_type: MPI_Datatype,
    receive: *mut c_void,
    receive_count: i64,
    receive_type: MPI_Datatype,
    root: Root,
    comm: Ref<Communicator>,
) -> Result<()> {
    let sends = matches!(root, Root::Rank(_)) && send != MPI_IN_PLACE;
    let send = Data::new(sends, send, send_count, send_type)?;
    let receive = Data::new(is_root(&comm, root), receive, receive_count, receive_type)?;
    let (send, receive) = (send.optional()?, Blocks::Even(receive.buffer()?));
    run(&comm, &Collective::Gather { send, receive, root })
}

pub fn all_gather(
    send: *const c_void,
    send_count: i64,
    send_type: MPI_Datatype,
    receive: *mut c_void,
    receive_count: usize,
    receive_type: Ref<Type>,
    comm: Ref<Communicator>,
) -> Result<()> {
    let send = Data::new(send != MPI_IN_PLACE, send, send_count, send_type)?;
    let receive = Blocks::Even(receive_type.buffer(receive, receive_count)?);
    run(&comm, &Collective::AllGather { send: send.optional()?, receive })
}

/// The operands of a reduction, with each buffer checked if this rank uses it.
#[inline]
fn operands<'a>(
    (send, sends): (*const c_void, bool),
    (receive, receives): (*mut c_void, bool),
    count: usize,
    datatype: &'a Type,
    reduction: &'a Reduction,
) -> Result<Operands<'a>> {
    let send = (send != MPI_IN_PLACE).then_some(send);
    for base in
        [send.filter(|_| sends), receives.then_some(receive.cast_const())].into_iter().flatten()
    {
        datatype.buffer(base, count)?;
    }
    let receive = Buffer { base: receive.cast(), count, datatype: datatype.committed()? };
    Ok(Operands { send: send.map(|base| base.cast()), receive, reduction })
}

pub fn reduce(
    send: *const c_void,
    receive: *mut c_void,
    count: usize,
    datatype: Ref<Type>,
    op: MPI_Op,
    root: Root,
    comm: Ref<Communicator>,
) -> Result<()> {
    let reduction = op::reduction(op, datatype.handle())?;
    let (send, receive) = ((send, matches!(root, Root::Rank(_))), (receive, is_root(&comm, root)));
    let operands = operands(send, receive, count, &datatype, &reduction)?;
    run(&comm, &Collective::Reduce { operands, root })
}

#[inline]
pub fn all_reduce(
    send: *const c_void,
    receive: *mut c_void,
    count: usize,
    datatype: Ref<Type>,
    op: MPI_Op,
    comm: Ref<Communicator>,
) -> Result<()> {
    let reduction = op::reduction(op, datatype.handle())?;
    let operands = operands((send, true), (receive, true), count, &datatype, &reduction)?;
    run(&comm, &Collective::AllReduce(operands))
}
