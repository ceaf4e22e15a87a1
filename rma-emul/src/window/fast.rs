//! The few instructions that an operation on mapped memory needs, to be inlined into callers.
//!
//! Each returns false, having done nothing, unless the target is mapped, the epoch open and the
//! access in bounds. The caller then makes the general call, which does the rest or explains.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use farside_transport::memory;

use super::accumulate_lock::Held;
use super::apply::is_word;
use super::control::Block;
use super::epoch::Epoch;
use super::lock;
use super::route::Target;
use super::{Atomicity, Port, Window};
use crate::datatype::Element;
use crate::op::Op;

impl Window {
    /// `rank` and the offset of `disp` in its memory, if its epoch is open and that is not past the
    /// end. Adding a length cannot overflow, as no window or buffer exceeds `isize::MAX` bytes.
    #[inline(always)]
    pub(super) fn open_at(&self, rank: usize, disp: isize) -> Option<(&Target, usize)> {
        let target = self.targets.get(rank)?;
        // A negative displacement fails here too.
        if disp as usize > target.last_disp || !self.is_open(target) {
            return None;
        }
        Some((target, disp as usize * target.unit))
    }

    /// The address of `len` bytes at `disp` of `rank`, if they may be touched now by this CPU.
    #[inline(always)]
    fn direct(&self, rank: usize, disp: isize, len: usize) -> Option<(&Target, *mut u8)> {
        let (target, offset) = self.open_at(rank, disp)?;
        Some((target, target.mapped_at(offset, len)?))
    }

    /// [`put`](Self::put) of `len` contiguous bytes.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_put(&self, from: *const u8, len: usize, rank: usize, disp: isize) -> bool {
        let Some((_, to)) = self.direct(rank, disp, len) else { return false };
        // SAFETY: `direct` checked `to`, and the caller lends `from`.
        unsafe { memory::copy(to, from, len) };
        true
    }

    /// [`get`](Self::get) of `len` contiguous bytes.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_get(&self, to: *mut u8, len: usize, rank: usize, disp: isize) -> bool {
        let Some((_, from)) = self.direct(rank, disp, len) else { return false };
        // SAFETY: `direct` checked `from`, and the caller lends `to`.
        unsafe { memory::copy(to, from, len) };
        true
    }

    /// [`get_accumulate`](Self::get_accumulate) of one element, or with no `result`
    /// [`accumulate`](Self::accumulate).
    ///
    /// # Safety
    /// `result` is writable for one element, and `operand` readable unless `op` is [`Op::NoOp`].
    #[inline(always)]
    pub unsafe fn try_fetch_and_op(
        &self,
        operand: *const u8,
        result: Option<*mut u8>,
        element: Element,
        op: Op,
        rank: usize,
        disp: isize,
    ) -> bool {
        // A copy for each of the commonest cases, in which nothing is left to decide.
        macro_rules! with {
            ($element:expr, $op:expr) => {
                // SAFETY: the caller's promise is the callee's contract, and integers of one size
                // add, are read and are replaced alike.
                unsafe { self.try_on_word(operand, result, $element, $op, rank, disp) }
            };
        }
        if op == Op::Sum && is_word(element) {
            with!(Element::U64, Op::Sum)
        } else if op == Op::Sum && element == Element::F64 {
            with!(Element::F64, Op::Sum)
        } else if op == Op::NoOp && is_word(element) {
            with!(Element::U64, Op::NoOp)
        } else {
            with!(element, op)
        }
    }

    /// # Safety
    /// As for [`try_fetch_and_op`](Self::try_fetch_and_op).
    #[inline(always)]
    unsafe fn try_on_word(
        &self,
        operand: *const u8,
        result: Option<*mut u8>,
        element: Element,
        op: Op,
        rank: usize,
        disp: isize,
    ) -> bool {
        if op.on_word(element, 0, 0).is_none() || op == Op::NoOp && result.is_none() {
            return false;
        }
        let size = element.size();
        // SAFETY: `on_word` takes elements of 4 or 8 bytes only, and the caller lends one.
        let operand = if op == Op::NoOp { 0 } else { unsafe { memory::load_word(operand, size) } };
        let by_cpu = |word: &AtomicU64| match op {
            Op::Sum => Some(word.fetch_add(operand, AcqRel)),
            Op::NoOp => Some(word.load(Acquire)),
            Op::Replace => Some(word.swap(operand, AcqRel)),
            _ => None,
        };
        // SAFETY: the element has 4 or 8 bytes, and the caller lends `result` for one.
        unsafe {
            self.try_update(
                result,
                element,
                rank,
                disp,
                #[inline(always)]
                |old| op.on_word(element, old, operand).filter(|_| op != Op::NoOp),
                by_cpu,
            )
        }
    }

    /// [`compare_and_swap`](Self::compare_and_swap).
    ///
    /// # Safety
    /// `new` and `compare` are readable, and `result` writable, for one element.
    #[inline(always)]
    pub unsafe fn try_compare_and_swap(
        &self,
        new: *const u8,
        compare: *const u8,
        result: *mut u8,
        element: Element,
        rank: usize,
        disp: isize,
    ) -> bool {
        if !matches!(element, Element::I32 | Element::U32 | Element::I64 | Element::U64) {
            return false;
        }
        let size = element.size();
        // SAFETY: the caller lends both for one element, which has 4 or 8 bytes.
        let (new, compare) =
            unsafe { (memory::load_word(new, size), memory::load_word(compare, size)) };
        let by_lock = |old| (old == compare).then_some(new);
        let by_cpu = |word: &AtomicU64| {
            Some(word.compare_exchange(compare, new, AcqRel, Acquire).unwrap_or_else(|old| old))
        };
        // SAFETY: the element has 4 or 8 bytes, and the caller lends `result` for one.
        unsafe { self.try_update(Some(result), element, rank, disp, by_lock, by_cpu) }
    }

    /// Updates one element in the window's way: to what `by_lock` makes of it, if anything, or by
    /// `by_cpu`, which returns what it held if it can do the job.
    ///
    /// # Safety
    /// `element` has 4 or 8 bytes, and `result` is writable for one.
    #[inline(always)]
    unsafe fn try_update(
        &self,
        result: Option<*mut u8>,
        element: Element,
        rank: usize,
        disp: isize,
        by_lock: impl FnOnce(u64) -> Option<u64>,
        by_cpu: impl FnOnce(&AtomicU64) -> Option<u64>,
    ) -> bool {
        let size = element.size();
        let Some((target, at)) = self.direct(rank, disp, size) else { return false };
        let old = if self.atomicity == Atomicity::Locked {
            // SAFETY: only `open_route` stores there, the address of a block of this window.
            let Some(control) = (unsafe { Block::at(target.control.load(Relaxed)) }) else {
                return false;
            };
            let Some(_held) = Held::try_take(&control) else { return false };
            // SAFETY: `direct` checked the element.
            unsafe {
                let old = memory::load_word(at, size);
                by_lock(old).inspect(|&new| memory::store_word(at, size, new));
                old
            }
        } else if self.atomicity == Atomicity::CpuWords
            && is_word(element)
            && at.addr().is_multiple_of(8)
        {
            // SAFETY: `direct` checked the word, it is aligned, and all other access to it is
            // atomic or goes through `memory`.
            let Some(old) = by_cpu(unsafe { AtomicU64::from_ptr(at.cast()) }) else { return false };
            old
        } else {
            return false;
        };
        // SAFETY: the caller lends `result` for one element.
        result.inspect(|&result| unsafe { memory::store_word(result, size, old) });
        true
    }

    /// `rank`, with the control blocks of the gate and of its lock, if no lock on it needs the engine.
    #[inline(always)]
    fn lockable(&self, rank: usize) -> Option<(&Target, [Block; 2])> {
        let target =
            self.targets.get(rank).filter(|_| self.quick_locks && !self.runtime.is_deferring())?;
        let (gate, own) =
            (self.targets.get(lock::MASTER)?.control.load(Acquire), target.control.load(Acquire));
        // SAFETY: only `open_route` stores there, the address of a block of this window.
        Some((target, unsafe { [Block::at(gate)?, Block::at(own)?] }))
    }

    /// [`lock`](Self::lock) with [`Lock::Exclusive`](super::Lock::Exclusive), if nobody contends.
    #[inline(always)]
    pub fn try_lock_exclusive(&self, rank: usize) -> bool {
        let Some((target, blocks)) = self.lockable(rank) else { return false };
        if self.access.get() != Epoch::NONE || !self.claim(target) {
            return false;
        }
        if !lock::try_lock_exclusive(blocks) {
            target.epoch.set(Epoch::NONE);
            return false;
        }
        self.count_locks(1);
        target.epoch.set(Epoch::EXCLUSIVE);
        true
    }

    /// [`unlock`](Self::unlock) of an exclusive lock.
    #[inline(always)]
    pub fn try_unlock(&self, rank: usize) -> bool {
        let Some((target, blocks)) = self.lockable(rank) else { return false };
        if target.epoch.get() != Epoch::EXCLUSIVE {
            return false;
        }
        target.epoch.set(Epoch::NONE);
        self.count_locks(-1);
        lock::unlock_exclusive_mapped(blocks);
        true
    }

    /// [`flush`](Self::flush), which does for [`flush_local`](Self::flush_local) too.
    #[inline(always)]
    pub fn try_flush(&self, rank: usize) -> bool {
        self.flush_or_port(rank).is_ok()
    }

    /// As [`try_flush`](Self::try_flush). Where that would not do, it gives the port to flush, if
    /// there is one.
    #[inline(always)]
    pub fn flush_or_port(&self, rank: usize) -> Result<(), Option<&Port>> {
        let Some(target) = self.targets.get(rank) else { return Err(None) };
        if !self.is_locked(target) {
            return Err(None);
        }
        if self.flush_is_fence {
            memory::full_fence();
            return Ok(());
        }
        Err(target.port())
    }

    /// [`flush_all`](Self::flush_all), which does for [`flush_local_all`](Self::flush_local_all)
    /// too.
    #[inline(always)]
    pub fn try_flush_all(&self) -> bool {
        let ready = self.flush_is_fence && self.holds_any_lock();
        if ready {
            memory::full_fence();
        }
        ready
    }
}
