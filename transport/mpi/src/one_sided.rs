//! Put, get, atomics and flush, on the window.
//!
//! MPI has no request for a flush or a compare-and-swap, so those two wait inside the library,
//! where they serve the peers that wait for this rank.

use std::collections::VecDeque;
use std::ffi::c_int;

use farside_transport::{Atomic, AtomicOp, Event, LocalSpan, Posted, Rank, Result, Scalar, Ticket};
use mpi_sys::*;

use crate::library::{call, test};

const MOST_PENDING: usize = 256;

/// A byte of a peer's part of the window.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub(crate) peer: Rank,
    pub(crate) displacement: MPI_Aint,
}

struct Pending {
    request: MPI_Request,
    ticket: Ticket,
    /// An atomic's operand and result, which MPI is using.
    words: Option<Box<[u64; 2]>>,
    /// Where that result goes. It need not be aligned.
    fetched: Option<*mut u8>,
}

pub(crate) struct OneSided {
    window: MPI_Win,
    pending: VecDeque<Pending>,
    /// Whether each peer has had a write since its last flush.
    is_written: Vec<bool>,
}

/// The two that every network has. `mpi-sys` offers neither `MPI_REPLACE` nor `MPI_NO_OP`, and
/// Open MPI 5 gets `MPI_BAND` wrong on one machine.
pub(crate) fn supports(scalar: Scalar, op: AtomicOp) -> bool {
    matches!(scalar, Scalar::I64 | Scalar::U64)
        && matches!(op, AtomicOp::Sum | AtomicOp::CompareSwap)
}

impl OneSided {
    /// # Safety
    /// `window` has `ranks` ranks and is locked whenever a method is called. The value is dropped
    /// only after `finish_all`.
    pub(crate) unsafe fn new(window: MPI_Win, ranks: usize) -> Self {
        Self { window, pending: VecDeque::new(), is_written: vec![false; ranks] }
    }

    /// # Safety
    /// `start` writes an active request, whose buffers are `words` or last until it ends.
    unsafe fn post(
        &mut self,
        ticket: Ticket,
        words: Option<Box<[u64; 2]>>,
        fetched: Option<*mut u8>,
        start: impl FnOnce(*mut u64, *mut MPI_Request) -> Result<()>,
    ) -> Result<Posted> {
        if self.pending.len() >= MOST_PENDING {
            return Ok(Posted::QueueFull);
        }
        // SAFETY: a constant.
        let request = unsafe { RSMPI_REQUEST_NULL };
        let new = self.pending.push_back_mut(Pending { request, ticket, words, fetched });
        let words = new.words.as_mut().map_or(std::ptr::null_mut(), |words| words.as_mut_ptr());
        start(words, &mut new.request).inspect_err(|_| drop(self.pending.pop_back()))?;
        Ok(Posted::Pending)
    }

    /// # Safety
    /// `from` is readable until the ticket completes, shorter than 2 GiB, and fits at `to`.
    pub(crate) unsafe fn put(
        &mut self,
        from: LocalSpan,
        to: Spot,
        ticket: Ticket,
    ) -> Result<Posted> {
        let (window, base, len, peer) = (self.window, from.base.cast(), from.len as c_int, to.peer);
        self.is_written[peer] = true;
        // SAFETY: the caller lends the bytes.
        unsafe {
            let (byte, peer, at) = (RSMPI_UINT8_T, peer as c_int, to.displacement);
            self.post(ticket, None, None, |_, request| {
                call!(MPI_Rput(base, len, byte, peer, at, len, byte, window, request))
            })
        }
    }

    /// # Safety
    /// `to` is writable until the ticket completes, shorter than 2 GiB, and fits at `from`.
    pub(crate) unsafe fn get(
        &mut self,
        to: LocalSpan,
        from: Spot,
        ticket: Ticket,
    ) -> Result<Posted> {
        let (window, base, len) = (self.window, to.base.cast(), to.len as c_int);
        // SAFETY: the caller lends the bytes.
        unsafe {
            let (byte, peer, at) = (RSMPI_UINT8_T, from.peer as c_int, from.displacement);
            self.post(ticket, None, None, |_, request| {
                call!(MPI_Rget(base, len, byte, peer, at, len, byte, window, request))
            })
        }
    }

    /// # Safety
    /// `atomic` is one that this module [`supports`], there is an aligned word at `spot`, and
    /// `fetched` is writable for a word until the ticket completes.
    pub(crate) unsafe fn atomic(
        &mut self,
        atomic: Atomic,
        spot: Spot,
        fetched: Option<*mut u8>,
        ticket: Ticket,
    ) -> Result<Posted> {
        let (window, peer, at) = (self.window, spot.peer as c_int, spot.displacement);
        self.is_written[spot.peer] = true;
        if atomic.op == AtomicOp::CompareSwap {
            // SAFETY: the caller's promise is the callee's contract.
            return unsafe { self.compare_swap(atomic, spot, fetched) };
        }
        // SAFETY: the operation's buffers are the two words.
        unsafe {
            self.post(ticket, Some(Box::new([atomic.operand, 0])), fetched, |words, request| {
                let (operand, result, word) = (words.cast(), words.add(1).cast(), RSMPI_UINT64_T);
                call!(MPI_Rget_accumulate(
                    operand, 1, word, result, 1, word, peer, at, 1, word, RSMPI_SUM, window,
                    request
                ))
            })
        }
    }

    /// # Safety
    /// As for [`Self::atomic`].
    unsafe fn compare_swap(
        &mut self,
        atomic: Atomic,
        spot: Spot,
        fetched: Option<*mut u8>,
    ) -> Result<Posted> {
        let words = Box::into_raw(Box::new([atomic.operand, atomic.compare, 0]));
        // SAFETY: the words are freed after the flush, and leaked if it fails, as MPI may still be
        // using them. The caller lends `fetched`.
        unsafe {
            let [new, expected, old] = [0, 1, 2].map(|at| words.cast::<u64>().add(at).cast());
            let (word, peer, at) = (RSMPI_UINT64_T, spot.peer as c_int, spot.displacement);
            call!(MPI_Compare_and_swap(new, expected, old, word, peer, at, self.window))?;
            self.flush(spot.peer)?;
            let [.., old] = *Box::from_raw(words);
            fetched.inspect(|to| to.cast::<u64>().write_unaligned(old));
        }
        Ok(Posted::Done)
    }

    pub(crate) fn flush(&mut self, peer: Rank) -> Result<()> {
        if self.is_written[peer] {
            // SAFETY: the window is locked.
            unsafe { call!(MPI_Win_flush(peer as c_int, self.window))? };
            self.is_written[peer] = false;
        }
        Ok(())
    }

    /// An operation that has ended. Each call tests the next one, so that none holds up another.
    pub(crate) fn poll(&mut self) -> Result<Option<Event>> {
        let Some(next) = self.pending.front_mut() else { return Ok(None) };
        // SAFETY: a pending request is active.
        if unsafe { test(&mut next.request)? }.is_none() {
            self.pending.rotate_left(1);
            return Ok(None);
        }
        if let (Some(words), Some(to)) = (&next.words, next.fetched) {
            // SAFETY: whoever posted it lends `to` until this event.
            unsafe { to.cast::<u64>().write_unaligned(words[1]) };
        }
        let ticket = next.ticket;
        self.pending.pop_front();
        Ok(Some(Event::Completed { ticket, outcome: Ok(()) }))
    }

    /// Waits until MPI has done with every buffer.
    pub(crate) fn finish_all(&mut self) -> Result<()> {
        while !self.pending.is_empty() {
            self.poll()?;
        }
        Ok(())
    }
}
