//! A window's locks, on control blocks that are all mapped.

#[path = "../../../rma-emul/src/window/accumulate_lock.rs"]
mod accumulate_lock;
#[path = "../../../rma-emul/src/window/control.rs"]
mod control;
#[path = "../../../rma-emul/src/window/lock.rs"]
mod lock;

use std::cell::Cell;
use std::model::{Shared, await_write, together};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use accumulate_lock::Held;
use control::{Block, Layout, Word};
use lock::{MASTER, Words, sum};

use crate::observe::Mode;
use crate::{Atomic, Result};

/// The rank that is locked. The gate is at another.
const TARGET: usize = 1;

/// A way to lock the target, use its memory and unlock it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Epoch {
    /// Writes, by the general path.
    Exclusive,
    /// Writes, by the fast path if the lock is free.
    QuickExclusive,
    /// Writes, as a process that holds another lock, and so does not queue at the gate.
    FurtherExclusive,
    /// Reads.
    Shared,
    /// Reads, as the target does for a deferred lock if that is free.
    DeferredShared,
    /// Reads, under `lock_all`.
    All,
}

struct Window {
    blocks: [Shared; 2],
    memory: Shared,
    /// The first to wait at the gate loses patience at once.
    is_impatient: Cell<bool>,
}

impl Window {
    fn new(is_impatient: bool) -> Self {
        let blocks = [(); 2].map(|()| Shared::new(1024));
        Self { blocks, memory: Shared::new(8), is_impatient: is_impatient.into() }
    }

    fn block(&self, rank: usize) -> Block {
        // SAFETY: the memory is longer than a block of two ranks, and the window keeps it.
        unsafe { Block::at(self.blocks[rank].as_mut_ptr()) }.unwrap()
    }

    fn count_up(&self) {
        self.memory.set(0, self.memory.get(0) + 1);
    }

    fn run(&self, epoch: Epoch) -> Result<()> {
        let blocks = [MASTER, TARGET].map(|rank| self.block(rank));
        match epoch {
            Epoch::Exclusive | Epoch::FurtherExclusive => {
                lock::pass_gate(self, Mode::Exclusive, epoch == Epoch::FurtherExclusive)?;
                lock::lock_rank(self, TARGET, Mode::Exclusive)?;
                self.count_up();
                lock::unlock_rank(self, TARGET, Mode::Exclusive)?;
                lock::leave_gate_exclusive(self)
            }
            Epoch::QuickExclusive => {
                if !lock::try_lock_exclusive(blocks) {
                    lock::pass_gate(self, Mode::Exclusive, false)?;
                    lock::lock_rank(self, TARGET, Mode::Exclusive)?;
                }
                self.count_up();
                lock::unlock_exclusive_mapped(blocks);
                Ok(())
            }
            Epoch::Shared | Epoch::DeferredShared => {
                if epoch == Epoch::Shared || !lock::try_lock_rank(blocks[1], Mode::Shared) {
                    lock::lock_rank(self, TARGET, Mode::Shared)?;
                }
                self.memory.get(0);
                lock::unlock_rank(self, TARGET, Mode::Shared)
            }
            Epoch::All => {
                lock::lock_all(self)?;
                self.memory.get(0);
                lock::unlock_all(self)
            }
        }
    }
}

impl Words for Window {
    fn fetch(&self, rank: usize, atomic: Atomic) -> Result<u64> {
        Ok(self.block(rank).apply(Layout::new(2), atomic))
    }

    fn add_and_read(&self, rank: usize, word: Word, amount: u64, other: Word) -> Result<[u64; 2]> {
        Ok([self.fetch(rank, sum(word, amount))?, self.block(rank).read(other)])
    }

    fn add(&self, rank: usize, word: Word, amount: u64) -> Result<()> {
        self.fetch(rank, sum(word, amount)).map(drop)
    }

    fn await_change(&self, rank: usize, word: Word, seen: u64, _: Option<Instant>) -> Result<u64> {
        await_write(self.block(rank).word(word), seen);
        Ok(self.block(rank).read(word))
    }

    fn deadline(&self, _: Duration) -> Option<Instant> {
        self.is_impatient.take().then(Instant::now)
    }
}

/// Each of up to three `epochs` ends, none races with a writer, and all locks are free afterwards.
pub fn locks_exclude(epochs: &[Epoch], is_impatient: bool) {
    let window = &Window::new(is_impatient);
    let mut ranks = Vec::from_iter(epochs.iter().map(|&it| move || window.run(it).unwrap()));
    together(&mut Vec::from_iter(ranks.iter_mut().map(|it| it as &mut dyn FnMut())));
    let [master, target] = [MASTER, TARGET].map(|rank| window.block(rank));
    assert_eq!(master.read(Word::GATE), 0);
    assert_eq!(master.read(Word::GATE_TICKETS), master.read(Word::GATE_SERVED));
    assert_eq!(target.read(Word::TICKETS), target.read(Word::SERVED));
}

/// A long accumulate takes the lock for each of two pieces, and a short one takes it in between.
pub fn accumulates_exclude() {
    let window = Window::new(false);
    let block = window.block(TARGET);
    let apply = |_held: Held| window.count_up();
    together(&mut [&mut || (0..2).for_each(|_| apply(Held::take(&block))), &mut || {
        apply(Held::try_take(&block).unwrap_or_else(|| Held::take(&block)));
    }]);
    assert_eq!((window.memory.get(0), block.word(Word::HUNGRY).load(Relaxed)), (3, 0));
}
