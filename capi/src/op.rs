//! Reduction operations.

use farside_rma::op::{Op, Reduction};

use crate::abi::*;
use crate::error::Result;
use crate::handle::{self, object};

const OPS: [(MPI_Op, Op); 14] = [
    (MPI_SUM, Op::Sum),
    (MPI_MIN, Op::Min),
    (MPI_MAX, Op::Max),
    (MPI_PROD, Op::Prod),
    (MPI_BAND, Op::BitAnd),
    (MPI_BOR, Op::BitOr),
    (MPI_BXOR, Op::BitXor),
    (MPI_LAND, Op::LogicalAnd),
    (MPI_LOR, Op::LogicalOr),
    (MPI_LXOR, Op::LogicalXor),
    (MPI_MINLOC, Op::MinLoc),
    (MPI_MAXLOC, Op::MaxLoc),
    (MPI_REPLACE, Op::Replace),
    (MPI_NO_OP, Op::NoOp),
];

/// By handle, from `MPI_OP_NULL` on.
static BY_HANDLE: [Option<Op>; 32] = {
    let mut table = [None; 32];
    let mut rows = OPS.as_slice();
    while let [(handle, op), rest @ ..] = rows {
        table[handle.0 - MPI_OP_NULL.0] = Some(*op);
        rows = rest;
    }
    table
};

/// An operation that the program made.
pub struct Operation;

object!(Operation, Operation, MPI_Op, MPI_OP_NULL);

/// The operation of `handle`, if that is predefined.
#[inline(always)]
pub fn predefined(handle: MPI_Op) -> Option<Op> {
    *BY_HANDLE.get(handle.0.wrapping_sub(MPI_OP_NULL.0))?
}

/// What `op` does to items of `datatype`.
#[inline]
pub fn reduction(op: MPI_Op, _datatype: MPI_Datatype) -> Result<Reduction> {
    predefined(op).map(Reduction::from).ok_or_else(|| handle::invalid::<Operation>(op, "op"))
}
