//! Accumulates that need nothing of the target's CPU: the origin takes the target's accumulate lock,
//! gets the elements, combines them, puts them back, flushes, and releases the lock.
//!
//! Each is complete at the target when its call returns, which gives all of MPI's orderings. Only
//! the release is still on its way then.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use farside_transport::{Atomic, AtomicOp, LocalSpan, Remote, Scalar, memory};
use smallvec::{SmallVec, smallvec};

use super::accumulate::Update;
use super::accumulate_lock::Held;
use super::apply::{Value, whole};
use super::control::Word;
use super::flush::Completion;
use super::route::Route;
use super::transfer::Checked;
use super::walk::{Stream, Walk, gather, scatter};
use super::{Atomicity, Window};
use crate::Result;
use crate::datatype::Run;
use crate::error::bail;
use crate::link::Direction;
use crate::op::Op;
use crate::runtime::Critical;

/// The most that is applied under one hold of the lock. A NIC moves it in about as long as the
/// lock's round trips take.
const HOLD: usize = 128 * 1024;

type Bytes = SmallVec<[u8; 64]>;

/// The accumulate lock as the transport's atomics use it: a ticket lock in one word, which takes a
/// fetch-and-add to ask for and an add to release. The low bits count the tickets that are out, and
/// the rest those that were served, so neither count carries into the other.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Queue(u64);

impl Queue {
    const OUT_BITS: u32 = 22;
    const DRAW: u64 = 1;
    const RELEASE: u64 = (1 << Self::OUT_BITS) - 1;
    /// No job has as many tickets out.
    const UNREAD: Self = Self(u64::MAX);

    fn served(self) -> u64 {
        self.0 >> Self::OUT_BITS
    }

    fn next_ticket(self) -> u64 {
        Self::after(self.served(), self.0 & ((1 << Self::OUT_BITS) - 1))
    }

    fn after(ticket: u64, turns: u64) -> u64 {
        (ticket + turns) & u64::MAX >> Self::OUT_BITS
    }
}

/// What this process knows of one target's [`Queue`].
#[derive(Default)]
pub(super) struct Turns {
    /// The ticket after the last that it held. The holders of all earlier ones have flushed, so
    /// whoever draws this one need not wait, and may trust elements that were read alongside.
    next: AtomicU64,
    /// Its last draw was another, so reading alongside the next is likely to be wasted.
    contended: AtomicBool,
}

/// The elements that one hold of the lock is for.
struct Piece<'a> {
    target: Checked<'a>,
    runs: &'a [Run],
    /// Room for them here, packed.
    copy: LocalSpan,
    /// Whether their old values matter.
    reads: bool,
}

impl Window {
    /// Applies `update` to the next bytes of `walk`.
    ///
    /// # Safety
    /// The operand is readable and the result writable during the call.
    pub(super) unsafe fn update_at_origin(
        &self,
        target: Checked<'_>,
        walk: &mut Walk,
        update: Update<'_>,
    ) -> Result<()> {
        let Update { kernel, mut operand, mut result, mut len } = update;
        let (op, element) = (kernel.op(), kernel.element());
        let most = whole(HOLD, element).min(len);
        let reads = result.is_some() || op != Op::Replace || element.size() != element.width();
        let mut room: Bytes = smallvec![0; 2 * most];
        let (copy, operands) = (room.as_mut_ptr(), room.as_mut_ptr().wrapping_add(most));
        let mut runs = SmallVec::<[Run; 1]>::new();
        while len > 0 {
            let bytes = most.min(len);
            len -= bytes;
            runs.clear();
            walk.for_next(bytes, |run| runs.push(run));
            let piece = Piece { target, runs: &runs, copy: LocalSpan::new(copy, bytes), reads };
            // SAFETY: the runs are whole elements of the target, and both halves of `room` and both
            // streams have as many bytes. The operand is read first, as the result may be the same.
            unsafe {
                if let Some(operand) = &mut operand {
                    operand.pack(operands, bytes);
                }
                self.change(&piece, || {
                    if let Some(result) = &mut result {
                        result.unpack(copy, bytes);
                    }
                    kernel.apply(copy, operands, bytes / element.width());
                    op != Op::NoOp
                })?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// `target` is one element of `size` bytes, at most 16, and `result` is writable for as many.
    pub(super) unsafe fn swap_at_origin(
        &self,
        target: Checked<'_>,
        [compare, new]: &[Value; 2],
        result: *mut u8,
        size: usize,
    ) -> Result<()> {
        let mut room = Value::default();
        let copy = LocalSpan::new(room.as_mut_ptr(), size);
        // SAFETY: the element fits `room`, and the caller lends `result`.
        unsafe {
            self.change(&Piece { target, runs: &[Run::block(0, size)], copy, reads: true }, || {
                let old: Value = memory::load(copy.base);
                memory::copy(result, copy.base, size);
                memory::copy(copy.base, new.as_ptr(), size);
                old[..size] == compare[..size]
            })
        }
    }

    /// Under the target's lock: reads `piece`, has `edit` change the copy, and writes that back if
    /// `edit` says so.
    ///
    /// # Safety
    /// The piece's runs lie in the window, and its copy is as long and writable during the call.
    unsafe fn change(&self, piece: &Piece<'_>, edit: impl FnOnce() -> bool) -> Result<()> {
        let (route, _critical) = (piece.target.route, Critical::enter());
        let locked = |is_read: bool| {
            // SAFETY: the caller lends the copy, and each move is waited for.
            unsafe {
                if piece.reads && !is_read {
                    self.start_moving(Direction::Get, piece)?;
                    self.settle(route, Completion::Local)?;
                }
                if edit() {
                    self.start_moving(Direction::Put, piece)?;
                    self.settle(route, Completion::Remote)?;
                }
            }
            Ok(())
        };
        if let (Atomicity::Locked, Some(control)) = (self.atomicity, route.control) {
            let _held = Held::take(&control);
            return locked(false);
        }

        let (lock, turns) = (self.accumulate_lock(piece.target)?, &route.turns);
        let expected = turns.next.load(Acquire);
        let reads_early = piece.reads && route.mapped.is_none() && !turns.contended.load(Relaxed);
        let (queue, drawn) = self.add_to_queue(route, lock, Queue::DRAW, || match reads_early {
            // SAFETY: the caller lends the copy, and `add_to_queue` waits for the move.
            true => unsafe { self.start_moving(Direction::Get, piece) },
            false => Ok(()),
        })?;
        let ticket = queue.next_ticket();
        turns.contended.store(ticket != expected, Relaxed);
        let waited = if ticket == expected { Ok(()) } else { self.await_turn(route, lock, queue)? };
        let outcome = drawn.and(waited).and_then(|()| locked(reads_early && ticket == expected));

        // A read-modify-write, so that stores to mapped memory are visible before the release.
        turns.next.swap(Queue::after(ticket, 1), AcqRel);
        let (region, offset) = lock;
        let release = Atomic::new(offset, Scalar::U64, AtomicOp::Sum, Queue::RELEASE);
        self.signal_by_transport(route, region, release).and(outcome)
    }

    /// Has the NIC apply `signal` to `region`, and does not wait for that.
    pub(super) fn signal_by_transport(
        &self,
        route: &Route,
        region: &Remote,
        signal: Atomic,
    ) -> Result<()> {
        self.runtime.with(|engine| {
            engine.channels.for_work(route.peer).post_signal(&mut engine.link, region, signal)
        })?;
        // Others wait for it, so it must not stay in a backlog.
        self.when_room(route, |_, _| ())
    }

    /// The region and the offset of the lock word of `target`.
    fn accumulate_lock<'a>(&self, target: Checked<'a>) -> Result<(&'a Remote, usize)> {
        let Some(region) = &target.route.control_region else {
            bail!(Unsupported, "the backend's atomics do not reach the accumulate lock");
        };
        let block = self.cards[target.place.rank].control_offset as usize;
        Ok((region, block + Word::ACCUMULATING.offset()))
    }

    /// Adds `amount` to the lock word, runs `meanwhile`, and waits for all that is posted. Returns
    /// what the word held, and any fault of another operation, which must not cost a ticket.
    fn add_to_queue(
        &self,
        route: &Route,
        (region, offset): (&Remote, usize),
        amount: u64,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<(Queue, Result<()>)> {
        let mut old = Queue::UNREAD.0;
        let (add, to) = (Atomic::new(offset, Scalar::U64, AtomicOp::Sum, amount), &raw mut old);
        // SAFETY: `old` outlives the wait for local completion, and if that wait fails the
        // transport holds no buffer.
        self.when_room(route, |channel, link| unsafe {
            channel.post_atomic(link, (route.window, false), region, add, Some(to.cast()))
        })?;
        let outcome = meanwhile().and(self.settle(route, Completion::Local));
        if Queue(old) == Queue::UNREAD {
            outcome?;
            bail!(Other, "the accumulate lock cannot be reached");
        }
        Ok((Queue(old), outcome))
    }

    /// Waits until the ticket that was drawn from `queue` is served. The inner result is any fault
    /// of another operation that came to light meanwhile.
    fn await_turn(
        &self,
        route: &Route,
        lock: (&Remote, usize),
        mut queue: Queue,
    ) -> Result<Result<()>> {
        let (ticket, mut backoff) = (queue.next_ticket(), self.runtime.backoff());
        let mut faults = Ok(());
        while queue.served() != ticket {
            backoff.next().take();
            let (now, outcome) = self.add_to_queue(route, lock, 0, || Ok(()))?;
            if now.served() != queue.served() {
                backoff.reset();
            }
            (queue, faults) = (now, faults.and(outcome));
        }
        Ok(faults)
    }

    /// Starts to move `piece` between the target and its copy.
    ///
    /// # Safety
    /// The piece's runs lie in the window, and its copy is as long and writable until local
    /// completion.
    unsafe fn start_moving(&self, direction: Direction, piece: &Piece<'_>) -> Result<()> {
        let Piece { target, runs, copy, .. } = *piece;
        let Some(mapped) = target.route.mapped else {
            let (remote, mut here) = (target.route.remote()?, Stream::of_bytes(copy));
            // SAFETY: the caller's promise is the callee's contract.
            return runs.iter().try_for_each(|&run| unsafe {
                self.post_run(direction, &mut here, (target, remote), run)
            });
        };
        let (base, mut here) = (mapped.base.wrapping_offset(target.offset), copy.base);
        for &run in runs {
            // SAFETY: the run lies in the mapped window, and the copy has as many bytes left.
            unsafe {
                match direction {
                    Direction::Get => gather(here, base, run),
                    Direction::Put => scatter(base, run, here),
                }
            }
            here = here.wrapping_add(run.bytes());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Queue;

    #[test]
    fn tickets_stay_in_step_when_the_served_count_wraps() {
        let last = u64::MAX >> Queue::OUT_BITS;
        let mut word = (last - 1) << Queue::OUT_BITS;
        let tickets = [last - 1, last, 0, 1];
        for ticket in tickets {
            assert_eq!(Queue(word).next_ticket(), ticket);
            word = word.wrapping_add(Queue::DRAW);
        }
        for ticket in tickets {
            assert_eq!(Queue(word).served(), ticket);
            word = word.wrapping_add(Queue::RELEASE);
        }
        assert_eq!((Queue(word).served(), Queue(word).next_ticket()), (2, 2));
    }
}
