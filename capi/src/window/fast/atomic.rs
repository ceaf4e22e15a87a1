//! Accumulates and atomics on one element. Rows try the forms for 8-byte numbers first, as those
//! save no registers.

use farside_rma::datatype::Element;
use farside_rma::op::Op;

use super::{Count, memory, window};
use crate::abi::*;
use crate::datatype::predefined::dense;
use crate::op;

/// An operation on one element, with or without a `result`.
#[inline(always)]
unsafe fn update(
    origin: *const c_void,
    result: Option<*mut u8>,
    datatype: MPI_Datatype,
    (rank, disp): (c_int, MPI_Aint),
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    let (element, op) = (dense(datatype)?.element, op::predefined(op)?);
    let origin = if op == Op::NoOp { origin.cast() } else { memory(origin)?.cast_const() };
    // SAFETY: the contracts are the same.
    let (window, rank) = (unsafe { window(win) }?, rank as usize);
    /// Constants fold the general code, with its jump tables, to a few instructions. The callee
    /// does that itself for sums and reads of 8 bytes.
    macro_rules! with_constants {
        ($($op:ident: $($element:ident),*;)*) => {
            $($(if (op, element) == (Op::$op, Element::$element) {
                window.try_fetch_and_op(origin, result, Element::$element, Op::$op, rank, disp)
            } else)*)* {
                window.try_fetch_and_op(origin, result, element, op, rank, disp)
            }
        };
    }
    // SAFETY: the caller lends one element of each.
    unsafe { with_constants!(Sum: I32; NoOp: I32; Replace: I64, I32;) }.then_some(())
}

/// [`update`] for the commonest case: a sum of 8-byte numbers.
#[inline(always)]
unsafe fn add_word(
    origin: *const c_void,
    result: Option<*mut u8>,
    datatype: MPI_Datatype,
    (rank, disp): (c_int, MPI_Aint),
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    (op == MPI_SUM).then_some(())?;
    let (origin, rank) = (memory(origin)?, rank as usize);
    // SAFETY: the caller lends one element of each, and integers of one size add alike.
    unsafe {
        if is_word(datatype) {
            window(win)?.try_fetch_and_op(origin, result, Element::U64, Op::Sum, rank, disp)
        } else {
            datatype == MPI_DOUBLE
                && window(win)?.try_fetch_and_op(origin, result, Element::F64, Op::Sum, rank, disp)
        }
    }
    .then_some(())
}

/// Whether each side is one item of the same datatype.
#[inline(always)]
fn are_single<N: Count>(here: (N, MPI_Datatype), there: (N, MPI_Datatype)) -> bool {
    here.0 == 1.into() && there.0 == 1.into() && here.1 == there.1
}

#[inline(always)]
fn is_word(datatype: MPI_Datatype) -> bool {
    matches!(dense(datatype).map(|it| it.element), Some(Element::I64 | Element::U64))
}

#[inline(always)]
pub unsafe fn add<N: Count>(
    origin: *const c_void,
    origin_count: N,
    origin_type: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    target_count: N,
    target_type: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    are_single((origin_count, origin_type), (target_count, target_type)).then_some(())?;
    // SAFETY: the caller lends one element.
    unsafe { add_word(origin, None, origin_type, (rank, disp), op, win) }
}

#[inline(always)]
pub unsafe fn fetch_and_add(
    origin: *const c_void,
    result: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    // SAFETY: the caller lends one element of each.
    unsafe { add_word(origin, Some(memory(result)?), datatype, (rank, disp), op, win) }
}

#[inline(always)]
pub unsafe fn swap_word(
    new: *const c_void,
    compare: *const c_void,
    result: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    win: MPI_Win,
) -> Option<()> {
    is_word(datatype).then_some(())?;
    // SAFETY: the caller lends one element of each, and integers of one size compare alike.
    unsafe { compare_and_swap(new, compare, result, MPI_UINT64_T, rank, disp, win) }
}

#[inline(always)]
pub unsafe fn accumulate<N: Count>(
    origin: *const c_void,
    origin_count: N,
    origin_type: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    target_count: N,
    target_type: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    are_single((origin_count, origin_type), (target_count, target_type)).then_some(())?;
    // SAFETY: the caller lends one element.
    unsafe { update(origin, None, target_type, (rank, disp), op, win) }
}

#[inline(always)]
pub unsafe fn fetch_and_op(
    origin: *const c_void,
    result: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    // SAFETY: the caller lends one element of each.
    unsafe { update(origin, Some(memory(result)?), datatype, (rank, disp), op, win) }
}

#[inline(always)]
pub unsafe fn get_accumulate<N: Count>(
    origin: *const c_void,
    origin_count: N,
    origin_type: MPI_Datatype,
    result: *mut c_void,
    result_count: N,
    result_type: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    target_count: N,
    target_type: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
) -> Option<()> {
    let target = (target_count, target_type);
    let has_operand = op == MPI_NO_OP || are_single((origin_count, origin_type), target);
    (has_operand && are_single((result_count, result_type), target)).then_some(())?;
    // SAFETY: the caller lends one element of each.
    unsafe { fetch_and_op(origin, result, target_type, rank, disp, op, win) }
}

#[inline(always)]
pub unsafe fn compare_and_swap(
    new: *const c_void,
    compare: *const c_void,
    result: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    win: MPI_Win,
) -> Option<()> {
    let (new, compare, result) = (memory(new)?, memory(compare)?, memory(result)?);
    let (element, rank) = (dense(datatype)?.element, rank as usize);
    // SAFETY: the caller lends one element of each.
    unsafe { window(win)?.try_compare_and_swap(new, compare, result, element, rank, disp) }
        .then_some(())
}
