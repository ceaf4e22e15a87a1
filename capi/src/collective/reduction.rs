//! Collectives that combine data.

use farside_rma::datatype::Buffer;
use farside_rma::op::Reduction;
use farside_rma::{Collective, Operands, Root};

use super::{Call, collectives};
use crate::abi::*;
use crate::argument::Integers;
use crate::datatype::Type;
use crate::error::Result;
use crate::handle::Ref;
use crate::op;

/// The arguments that all reductions have.
struct Arguments {
    send: *const c_void,
    receive: *mut c_void,
    count: usize,
    datatype: Ref<Type>,
    reduction: Reduction,
}

impl Arguments {
    #[inline(always)]
    fn new(
        send: *const c_void,
        receive: *mut c_void,
        count: usize,
        datatype: Ref<Type>,
        op: MPI_Op,
    ) -> Result<Self> {
        Ok(Self {
            send,
            receive,
            count,
            reduction: op::reduction(op, datatype.handle())?,
            datatype,
        })
    }

    /// The operands on a rank that brings `inputs` items, and may get a result.
    #[inline(always)]
    fn operands(&self, inputs: usize, gets_result: bool) -> Result<Operands<'_>> {
        let send = (self.send != MPI_IN_PLACE).then_some(self.send);
        let input = self.datatype.buffer(send.unwrap_or(self.receive), inputs)?;
        if gets_result {
            self.datatype.buffer(self.receive, self.count)?;
        }
        let receive = Buffer { base: self.receive.cast(), count: self.count, ..input };
        Ok(Operands { send: send.map(|base| base.cast()), receive, reduction: &self.reduction })
    }

    fn scatter(&self, call: &Call, counts: Option<&[usize]>) -> Result<()> {
        let greatest = counts.and_then(|counts| counts.iter().max()).unwrap_or(&self.count);
        call.make(&Collective::ReduceScatter { operands: self.operands(*greatest, true)?, counts })
    }
}

collectives! {
    fn reduce(
        call, send: *const c_void, receive: *mut c_void, count: usize, datatype: Ref<Type>,
        op: MPI_Op, root: Root,
    ) {
        let arguments = Arguments::new(send, receive, count, datatype, op)?;
        let inputs = if matches!(root, Root::Rank(_)) { count } else { 0 };
        let operands = arguments.operands(inputs, call.is_root(root))?;
        call.make(&Collective::Reduce { operands, root })
    }

    fn all_reduce(
        call, send: *const c_void, receive: *mut c_void, count: usize, datatype: Ref<Type>,
        op: MPI_Op,
    ) {
        let arguments = Arguments::new(send, receive, count, datatype, op)?;
        call.make(&Collective::AllReduce(arguments.operands(count, true)?))
    }

    fn reduce_scatter(
        call, send: *const c_void, receive: *mut c_void, counts: Integers, datatype: Ref<Type>,
        op: MPI_Op,
    ) {
        // SAFETY: MPI asks for a count for each rank of this group.
        let counts = unsafe { counts.counts(call.comm.comm.size()) }?;
        let mine = counts[call.comm.comm.rank()];
        Arguments::new(send, receive, mine, datatype, op)?.scatter(call, Some(&counts))
    }

    fn reduce_scatter_block(
        call, send: *const c_void, receive: *mut c_void, count: usize, datatype: Ref<Type>,
        op: MPI_Op,
    ) {
        Arguments::new(send, receive, count, datatype, op)?.scatter(call, None)
    }

    fn scan(
        call, send: *const c_void, receive: *mut c_void, count: usize, datatype: Ref<Type>,
        op: MPI_Op,
    ) {
        let arguments = Arguments::new(send, receive, count, datatype, op)?;
        call.make(&Collective::Scan(arguments.operands(count, true)?))
    }

    fn exclusive_scan(
        call, send: *const c_void, receive: *mut c_void, count: usize, datatype: Ref<Type>,
        op: MPI_Op,
    ) {
        let arguments = Arguments::new(send, receive, count, datatype, op)?;
        call.make(&Collective::ExclusiveScan(arguments.operands(count, call.comm.comm.rank() > 0)?))
    }
}
