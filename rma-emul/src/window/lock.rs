//! The locks of passive-target epochs, built from remote fetch-and-add and compare-and-swap.
//!
//! Each rank has a ticket lock for readers and writers, which serves requests in the order in which
//! they came. `lock_all` takes none of them. It passes a gate at rank 0 instead, which exclusive
//! lockers pass too, and which lets in any number of one kind but never both kinds.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::time::{Duration, Instant};

use farside_transport::{Atomic, AtomicOp, Scalar};

use super::control::{Block, Word};
use crate::Result;
use crate::observe::Mode;

/// Tickets count writers in the low half and readers in the high one. Both words see the same
/// carry from one half into the other, so it upsets no comparison.
const WRITER: u64 = 1;
const READER: u64 = 1 << 32;

/// How long the first in the queue at the gate keeps all others back, to begin with.
const PATIENCE: Duration = Duration::from_millis(2);

/// The rank whose gate is used.
pub(super) const MASTER: usize = 0;

/// One of the counts in the gate word.
#[derive(Clone, Copy)]
struct Count {
    one: u64,
    bits: u32,
}

impl Count {
    const EXCLUSIVE: Self = Self { one: 1, bits: 24 };
    const ALL: Self = Self { one: 1 << 24, bits: 20 };
    const QUEUED: Self = Self { one: 1 << 44, bits: 20 };

    #[inline(always)]
    fn is_zero(self, gate: u64) -> bool {
        gate & (((1 << self.bits) - 1) * self.one) == 0
    }
}

/// What is locked.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Rank(usize),
    Gate,
}

/// The control words of a window's ranks, however they are reached.
pub(super) trait Words {
    /// Applies `atomic` to a word of `rank`, and returns what it held.
    fn fetch(&self, rank: usize, atomic: Atomic) -> Result<u64>;

    /// Adds to `word` and reads `other`, in either order, and returns what both held.
    fn add_and_read(&self, rank: usize, word: Word, amount: u64, other: Word) -> Result<[u64; 2]>;

    /// Adds to `word`, sooner or later.
    fn add(&self, rank: usize, word: Word, amount: u64) -> Result<()>;

    /// Waits until `word` no longer holds `seen`, or until `deadline`, and returns what it holds.
    fn await_change(
        &self,
        rank: usize,
        word: Word,
        seen: u64,
        deadline: Option<Instant>,
    ) -> Result<u64>;

    /// The time after `patience`, or none if time does not pass, as in a simulation.
    fn deadline(&self, patience: Duration) -> Option<Instant>;

    /// Tells an observer that `part` has just been locked.
    fn note_locked(&self, _part: Part, _mode: Mode) {}

    /// Tells an observer that `part` is about to be unlocked.
    fn note_unlocking(&self, _part: Part, _mode: Mode) {}

    /// Runs `wait`, which an observer sees as a wait for `part` behind `place` writers.
    fn while_queued<T>(
        &self,
        _part: Part,
        _mode: Mode,
        _place: u32,
        wait: impl FnOnce() -> T,
    ) -> T {
        wait()
    }
}

#[inline(always)]
pub(super) fn sum(word: Word, amount: u64) -> Atomic {
    Atomic::new(word.offset(), Scalar::U64, AtomicOp::Sum, amount)
}

/// What a request adds to the tickets, and its release to the served count.
#[inline(always)]
pub(super) fn weight(mode: Mode) -> u64 {
    if mode == Mode::Shared { READER } else { WRITER }
}

/// A reader waits for earlier writers, and a writer for everyone.
#[inline(always)]
fn is_due(mode: Mode, ticket: u64, served: u64) -> bool {
    if mode == Mode::Shared { ticket as u32 == served as u32 } else { ticket == served }
}

/// For an exclusive lock this is the first half, which can travel behind the epoch's operations.
#[inline(always)]
pub(super) fn unlock_rank(words: &impl Words, rank: usize, mode: Mode) -> Result<()> {
    words.note_unlocking(Part::Rank(rank), mode);
    words.add(rank, Word::SERVED, weight(mode))
}

/// The second half, for when the operations are complete.
#[inline(always)]
pub(super) fn leave_gate_exclusive(words: &impl Words) -> Result<()> {
    words.note_unlocking(Part::Gate, Mode::Exclusive);
    words.add(MASTER, Word::GATE, gate_exit().operand)
}

/// What an exclusive locker does to the gate as it leaves.
#[inline(always)]
pub(super) fn gate_exit() -> Atomic {
    sum(Word::GATE, Count::EXCLUSIVE.one.wrapping_neg())
}

/// [`lock_rank`] on a mapped block, unless that would wait.
pub(super) fn try_lock_rank(target: Block, mode: Mode) -> bool {
    let served = target.read(Word::SERVED);
    let draw =
        |ticket: u64| is_due(mode, ticket, served).then(|| ticket.wrapping_add(weight(mode)));
    target.word(Word::TICKETS).fetch_update(AcqRel, Relaxed, draw).is_ok()
}

/// An exclusive lock on mapped blocks, unless that would wait: then it leaves them as they were.
#[inline(always)]
pub(super) fn try_lock_exclusive([master, target]: [Block; 2]) -> bool {
    let gate = master.word(Word::GATE).fetch_add(Count::EXCLUSIVE.one, AcqRel);
    let served = target.read(Word::SERVED);
    let (tickets, next) = (target.word(Word::TICKETS), served.wrapping_add(WRITER));
    let locked = Count::ALL.is_zero(gate)
        && Count::QUEUED.is_zero(gate)
        && tickets.compare_exchange(served, next, AcqRel, Relaxed).is_ok();
    if !locked {
        master.word(Word::GATE).fetch_sub(Count::EXCLUSIVE.one, AcqRel);
    }
    locked
}

/// Both halves of an exclusive unlock, on mapped blocks. Nobody else changes the served count while
/// a writer holds the lock.
#[inline(always)]
pub(super) fn unlock_exclusive_mapped([master, target]: [Block; 2]) {
    let served = target.word(Word::SERVED);
    served.store(served.load(Relaxed).wrapping_add(WRITER), Release);
    master.word(Word::GATE).fetch_sub(Count::EXCLUSIVE.one, AcqRel);
}

pub(super) fn lock_all(words: &impl Words) -> Result<()> {
    pass_gate(words, Mode::Shared, false)
}

pub(super) fn unlock_all(words: &impl Words) -> Result<()> {
    words.note_unlocking(Part::Gate, Mode::Shared);
    words.add(MASTER, Word::GATE, Count::ALL.one.wrapping_neg())
}

/// Draws a ticket and waits until it is due. Reading the served count before the draw does no harm:
/// it only grows, and cannot pass a ticket that is not served.
#[inline(always)]
pub(super) fn lock_rank(words: &impl Words, rank: usize, mode: Mode) -> Result<()> {
    let [ticket, seen] = words.add_and_read(rank, Word::TICKETS, weight(mode), Word::SERVED)?;
    if !is_due(mode, ticket, seen) {
        words.while_queued(Part::Rank(rank), mode, ticket as u32, || {
            await_turn(words, rank, Word::SERVED, seen, |served| is_due(mode, ticket, served))
        })?;
    }
    words.note_locked(Part::Rank(rank), mode);
    Ok(())
}

fn await_turn(
    words: &impl Words,
    rank: usize,
    served: Word,
    mut seen: u64,
    is_due: impl Fn(u64) -> bool,
) -> Result<()> {
    while !is_due(seen) {
        seen = words.await_change(rank, served, seen, None)?;
    }
    Ok(())
}

/// `holding` says that the caller holds another lock of this window.
#[inline(always)]
pub(super) fn pass_gate(words: &impl Words, mode: Mode, holding: bool) -> Result<()> {
    let (mine, other) = match mode {
        Mode::Shared => (Count::ALL, Count::EXCLUSIVE),
        Mode::Exclusive => (Count::EXCLUSIVE, Count::ALL),
    };
    let gate = words.fetch(MASTER, sum(Word::GATE, mine.one))?;
    if !(other.is_zero(gate) && (holding || Count::QUEUED.is_zero(gate))) {
        words.while_queued(Part::Gate, mode, 0, || queue_at_gate(words, mine, other, holding))?;
    }
    words.note_locked(Part::Gate, mode);
    Ok(())
}

/// Once anyone has had to queue, newcomers queue behind, so that neither kind starves.
///
/// Those inside may be waiting for one who is behind, though, in a program that is right. So a
/// caller that holds a lock does not queue, and the first in the queue goes to its end when it has
/// waited long. It waits longer each time, and in the end outlasts any holder.
#[cold]
fn queue_at_gate(words: &impl Words, mine: Count, other: Count, holding: bool) -> Result<()> {
    if holding {
        words.fetch(MASTER, sum(Word::GATE, mine.one.wrapping_neg()))?;
        return enter(words, mine.one, other, None).map(drop);
    }
    let queue_up = Count::QUEUED.one - mine.one;
    words.fetch(MASTER, sum(Word::GATE, queue_up))?;
    let mut patience = PATIENCE;
    loop {
        let [ticket, seen] =
            words.add_and_read(MASTER, Word::GATE_TICKETS, 1, Word::GATE_SERVED)?;
        await_turn(words, MASTER, Word::GATE_SERVED, seen, |served| served == ticket)?;
        let inside = enter(words, queue_up.wrapping_neg(), other, words.deadline(patience))?;
        words.add(MASTER, Word::GATE_SERVED, 1)?;
        if inside {
            return Ok(());
        }
        patience += patience / 4;
    }
}

/// Adds `change` to the gate at a moment when `other` is zero, unless `deadline` comes first.
fn enter(words: &impl Words, change: u64, other: Count, deadline: Option<Instant>) -> Result<bool> {
    let mut gate = words.fetch(MASTER, sum(Word::GATE, 0))?;
    loop {
        if other.is_zero(gate) {
            let swap = Atomic::compare_swap(
                Word::GATE.offset(),
                Scalar::U64,
                gate,
                gate.wrapping_add(change),
            );
            if std::mem::replace(&mut gate, words.fetch(MASTER, swap)?) == gate {
                return Ok(true);
            }
        } else if is_past(deadline) {
            return Ok(false);
        } else {
            gate = words.await_change(MASTER, Word::GATE, gate, deadline)?;
        }
    }
}

pub(super) fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}
