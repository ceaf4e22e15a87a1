//! Applying accumulates to memory that this CPU reaches, for an origin or on a peer's orders.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use farside_transport::{Atomic, AtomicOp, Scalar, memory};

use super::accumulate_lock::Held;
use super::control::Block;
use super::walk::{blocks, gather, scatter};
use crate::datatype::{Element, Run};
use crate::op::{Kernel, Op};

/// The most that is applied under one hold of the lock, so that a long accumulate delays others
/// by no more than a few hundred nanoseconds at a time.
pub(super) const PIECE: usize = 8 * 1024;
/// Blocks shorter than this are reduced faster after being gathered than one by one.
const GATHER_BELOW: usize = 64;

/// Room for one piece.
pub(super) type Scratch = MaybeUninit<[u64; PIECE / 8]>;

/// How an accumulate excludes the others.
#[derive(Clone, Copy)]
pub(super) enum Exclusion {
    /// By the accumulate lock in the target's control block.
    Lock(Block),
    /// By the CPU's atomics: the elements are aligned 64-bit integers.
    Words,
}

/// The most bytes of whole elements that fit in `bytes`.
#[inline]
pub(super) fn whole(bytes: usize, element: Element) -> usize {
    match element.width() {
        width if width.is_power_of_two() => bytes & !(width - 1),
        width => bytes - bytes % width,
    }
}

/// Combines the packed elements at `operand` into the blocks of `run`, and packs what they held
/// into `fetched`.
///
/// # Safety
/// The blocks, counted from `base`, are writable and hold whole elements: at most [`PIECE`] bytes,
/// and aligned 64-bit integers for [`Exclusion::Words`]. `fetched` is writable for as many bytes,
/// and `operand` readable unless the operation is [`Op::NoOp`].
#[inline]
pub(super) unsafe fn accumulate(
    exclusion: Exclusion,
    kernel: Kernel,
    (base, run): (*mut u8, Run),
    operand: *const u8,
    fetched: Option<*mut u8>,
) {
    let Exclusion::Lock(control) = exclusion else {
        // SAFETY: the caller's promise is the callee's contract.
        return unsafe { accumulate_words(kernel, (base, run), operand, fetched) };
    };
    // MPI forbids `MPI_Fetch_and_op(&x, &x, …)`, but it is common, and works on the other paths.
    if fetched == Some(operand.cast_mut()) && kernel.op() != Op::NoOp {
        // SAFETY: the caller's promise is the callee's contract.
        return unsafe { accumulate_in_place(exclusion, kernel, (base, run), operand.cast_mut()) };
    }
    let (element, _held) = (kernel.element(), Held::take(&control));
    // SAFETY: every access is to the blocks, or to as many packed bytes.
    unsafe {
        fetched.inspect(|&fetched| gather(fetched, base, run));
        if kernel.op() == Op::NoOp {
        } else if run.count > 1 && run.len < GATHER_BELOW && element.size() == element.width() {
            apply_gathered(kernel, (base, run), operand);
        } else {
            let count = run.len / element.width();
            for (index, offset) in blocks(run).enumerate() {
                kernel.apply(base.wrapping_offset(offset), operand.add(index * run.len), count);
            }
        }
    }
}

/// # Safety
/// As for [`accumulate`], with `buffer` as both the operand and the result.
#[cold]
#[inline(never)]
unsafe fn accumulate_in_place(
    exclusion: Exclusion,
    kernel: Kernel,
    blocks: (*mut u8, Run),
    buffer: *mut u8,
) {
    let mut scratch = Scratch::uninit();
    let operand = scratch.as_mut_ptr().cast();
    // SAFETY: the caller lends the buffer for the blocks' bytes, which fit a `Scratch`.
    unsafe {
        memory::copy(operand, buffer, blocks.1.bytes());
        accumulate(exclusion, kernel, blocks, operand, Some(buffer));
    }
}

/// Not inlined, so that other accumulates do not pay for its stack.
///
/// # Safety
/// As for [`accumulate`], with the lock held and an element that has no hole.
#[inline(never)]
unsafe fn apply_gathered(kernel: Kernel, (base, run): (*mut u8, Run), operand: *const u8) {
    let mut scratch = Scratch::uninit();
    let packed = scratch.as_mut_ptr().cast();
    // SAFETY: the caller lends the blocks and the operand, and as many bytes fit a `Scratch`.
    unsafe {
        gather(packed, base, run);
        kernel.apply(packed, operand, run.bytes() / kernel.element().width());
        scatter(base, run, packed);
    }
}

/// [`accumulate`] of a run of any length, a piece at a time.
///
/// # Safety
/// As for [`accumulate`], but for the length.
#[inline]
pub(super) unsafe fn accumulate_all(
    exclusion: Exclusion,
    kernel: Kernel,
    (base, run): (*mut u8, Run),
    operand: *const u8,
    fetched: Option<*mut u8>,
) {
    let mut done = 0;
    let mut apply = |piece: Run| {
        let (operand, fetched) =
            (operand.wrapping_add(done), fetched.map(|at| at.wrapping_add(done)));
        // SAFETY: the pieces are whole elements of the run, in order, and none exceeds `PIECE`.
        unsafe { accumulate(exclusion, kernel, (base, piece), operand, fetched) };
        done += piece.bytes();
    };
    let most = whole(PIECE, kernel.element());
    if run.bytes() <= most {
        apply(run);
    } else if run.len <= most {
        let step = most / run.len;
        for (index, offset) in blocks(run).enumerate().step_by(step) {
            apply(Run { offset, count: step.min(run.count - index), ..run });
        }
    } else {
        for block in blocks(run) {
            for start in (0..run.len).step_by(most) {
                apply(Run::block(block + start as isize, most.min(run.len - start)));
            }
        }
    }
}

/// # Safety
/// As for [`accumulate`] with [`Exclusion::Words`].
unsafe fn accumulate_words(
    kernel: Kernel,
    (base, run): (*mut u8, Run),
    operand: *const u8,
    fetched: Option<*mut u8>,
) {
    // Reading or replacing a row of words needs no locked instruction for each.
    if run.count == 1 && run.len > 8 {
        let offsets = (0..run.len / 8).map(|index| 8 * index);
        // SAFETY: each offset is that of an aligned word of the block.
        let word =
            |at| unsafe { AtomicU64::from_ptr(base.wrapping_offset(run.offset).add(at).cast()) };
        // SAFETY: the operand, or the result, is as long as the block.
        unsafe {
            match (kernel.op(), fetched) {
                (Op::NoOp, Some(to)) => {
                    return offsets
                        .for_each(|at| memory::store(to.add(at), word(at).load(Acquire)));
                }
                (Op::Replace, None) => {
                    offsets.for_each(|at| word(at).store(memory::load(operand.add(at)), Release));
                    return memory::full_fence();
                }
                _ => {}
            }
        }
    }
    let words = blocks(run).flat_map(|block| (block..block + run.len as isize).step_by(8));
    for (index, offset) in words.enumerate() {
        let at = base.wrapping_offset(offset);
        // SAFETY: `at` is an aligned word of the blocks, and `index` counts the packed ones.
        unsafe {
            let operand =
                if kernel.op() == Op::NoOp { 0 } else { memory::load(operand.add(8 * index)) };
            let old = match as_atomic(kernel, 0, operand) {
                Some(atomic) => memory::atomic(at, atomic),
                None => AtomicU64::from_ptr(at.cast())
                    .update(AcqRel, Acquire, |old| combined(kernel, old, operand)),
            };
            fetched.inspect(|fetched| memory::store(fetched.add(8 * index), old));
        }
    }
}

/// The one atomic that does `kernel`, whose element is a 64-bit integer, if there is one.
#[inline]
pub(super) fn as_atomic(kernel: Kernel, offset: usize, operand: u64) -> Option<Atomic> {
    let op = match kernel.op() {
        Op::Sum => AtomicOp::Sum,
        Op::Replace => AtomicOp::Write,
        Op::NoOp => AtomicOp::Read,
        Op::Min => AtomicOp::Min,
        Op::Max => AtomicOp::Max,
        Op::BitAnd => AtomicOp::And,
        Op::BitOr => AtomicOp::Or,
        Op::BitXor => AtomicOp::Xor,
        _ => return None,
    };
    let signed = kernel.element() == Element::I64 && matches!(op, AtomicOp::Min | AtomicOp::Max);
    Some(Atomic::new(offset, if signed { Scalar::I64 } else { Scalar::U64 }, op, operand))
}

/// What `kernel`, whose element is a 64-bit integer, makes of two values.
pub(super) fn combined(kernel: Kernel, mut old: u64, operand: u64) -> u64 {
    assert!(is_word(kernel.element()));
    // SAFETY: both are one element.
    unsafe { kernel.apply((&raw mut old).cast(), (&raw const operand).cast(), 1) };
    old
}

/// Whether a word window's atomics can touch `element`.
#[inline(always)]
pub(super) fn is_word(element: Element) -> bool {
    matches!(element, Element::I64 | Element::U64)
}

/// The bytes of one element of up to 16 bytes, in the order of memory.
pub(super) type Value = [u8; 16];

/// Writes `new` to the `size` bytes at `at` if they equal `compare`, and returns what they held.
///
/// # Safety
/// `at` is writable for `size` bytes, at most 16, and an aligned word for [`Exclusion::Words`].
pub(super) unsafe fn compare_and_swap(
    exclusion: Exclusion,
    (at, size): (*mut u8, usize),
    compare: &Value,
    new: &Value,
) -> Value {
    let mut old = Value::default();
    match exclusion {
        Exclusion::Lock(control) => {
            let _held = Held::take(&control);
            // SAFETY: the caller lends `size` bytes, which fit a `Value`.
            unsafe {
                memory::copy(old.as_mut_ptr(), at, size);
                if old[..size] == compare[..size] {
                    memory::copy(at, new.as_ptr(), size);
                }
            }
        }
        Exclusion::Words => {
            let atomic = Atomic::compare_swap(0, Scalar::U64, word_of(compare), word_of(new));
            // SAFETY: the caller lends an aligned word.
            old[..8].copy_from_slice(&unsafe { memory::atomic(at, atomic) }.to_ne_bytes());
        }
    }
    old
}

pub(super) fn word_of(value: &Value) -> u64 {
    bytemuck::pod_read_unaligned(&value[..8])
}
