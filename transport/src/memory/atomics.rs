//! The CPU's own atomics on memory that peers share.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::{Atomic, AtomicOp, Scalar};

/// Applies `atomic` to the element `at` with the CPU's atomics, and returns what it held.
///
/// # Safety
/// `at` is aligned, readable and writable for one `atomic.scalar`.
#[inline(always)]
pub unsafe fn atomic(at: *mut u8, atomic: Atomic) -> u64 {
    macro_rules! apply {
        ($cell:ty, $bits:ty) => {{
            // SAFETY: the caller lends an aligned element of this size, and nothing in
            // `memory` accesses it in a way that the compiler could hold against an atomic.
            let cell = unsafe { <$cell>::from_ptr(at.cast()) };
            let operand = atomic.operand as $bits;
            let either = |outcome: Result<$bits, $bits>| outcome.unwrap_or_else(|old| old);
            u64::from(match atomic.op {
                AtomicOp::Read => cell.load(Acquire),
                AtomicOp::Write => cell.swap(operand, AcqRel),
                AtomicOp::Sum if !matches!(atomic.scalar, Scalar::F32 | Scalar::F64) => {
                    cell.fetch_add(operand, AcqRel)
                }
                AtomicOp::CompareSwap => {
                    either(cell.compare_exchange(atomic.compare as $bits, operand, AcqRel, Acquire))
                }
                _ => either(cell.fetch_update(AcqRel, Acquire, |old| {
                    Some(atomic.applied_to(old.into()) as $bits)
                })),
            })
        }};
    }
    if atomic.scalar.size() == 8 { apply!(AtomicU64, u64) } else { apply!(AtomicU32, u32) }
}
