//! Control blocks: the words with which a window's ranks lock and signal one another.
//!
//! Each rank has one for each window, in allocated memory whatever the window's own memory is, so
//! that ranks on a node synchronise with the CPU's atomics alone.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use farside_transport::{Atomic, Key, Rank, Region, Remote, RemoteSpan, Scalar, Transport, memory};

use crate::Result;

/// Words with different writers lie this far apart: a cache line, and the one fetched with it.
const APART: usize = 128;
const POOL_BYTES: usize = 128 * 1024;

/// A word of a control block, by its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word(usize);

impl Word {
    /// Held while an accumulate is applied.
    pub(super) const ACCUMULATING: Self = Self(0);
    /// Counts those who have waited long for it.
    pub(super) const HUNGRY: Self = Self(8);
    /// The lock on this rank: the requests made, and those released.
    pub(super) const TICKETS: Self = Self(APART);
    pub(super) const SERVED: Self = Self(APART + 8);
    /// At rank 0: what keeps `lock_all` and exclusive locks apart, and the queue for it.
    pub(super) const GATE: Self = Self(2 * APART);
    pub(super) const GATE_TICKETS: Self = Self(2 * APART + 8);
    pub(super) const GATE_SERVED: Self = Self(2 * APART + 16);
    /// Counts the origins that have completed.
    pub(super) const COMPLETES: Self = Self(3 * APART);
    /// A bit for each round of the barrier that frees the window.
    pub(super) const FREEING: Self = Self(3 * APART + 8);

    /// The last fence in which the rank that signals this one in `round` has done so.
    pub(super) fn fence(round: u32) -> Self {
        Self((4 + round as usize) * APART)
    }

    pub(super) fn guards_accumulates(self) -> bool {
        self == Self::ACCUMULATING || self == Self::HUNGRY
    }

    pub(super) fn offset(self) -> usize {
        self.0
    }
}

/// The shape of all control blocks of a job.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    posts: usize,
    bytes: usize,
}

impl Layout {
    pub(super) fn new(ranks: usize) -> Self {
        let posts = Word::fence(ranks.next_power_of_two().ilog2()).0;
        Self { posts, bytes: (posts + 8 * ranks.div_ceil(64)).next_multiple_of(APART) }
    }

    /// The word and the bit that `rank` flips each time it posts to this one.
    pub(super) fn post(self, rank: usize) -> (Word, u64) {
        (Word(self.posts + 8 * (rank / 64)), 1 << (rank % 64))
    }

    /// The word at `offset`, if there is one.
    pub(super) fn word_at(self, offset: usize) -> Option<Word> {
        (offset < self.bytes && offset.is_multiple_of(8)).then_some(Word(offset))
    }

    /// The block at `offset` of a peer's pool, if that is mapped. It lives as long as `pool`.
    pub(super) fn block_in(self, pool: &Remote, offset: usize) -> Result<Option<Block>> {
        let offset = offset - offset % APART;
        pool.check(RemoteSpan { offset, len: self.bytes })?;
        Ok(pool.base().and_then(|base| NonNull::new(base.wrapping_add(offset))).map(Block))
    }
}

/// A control block that is mapped here. Whoever holds one keeps its window from being freed.
#[derive(Clone, Copy)]
pub(super) struct Block(NonNull<u8>);

// SAFETY: a block is only ever accessed by atomics.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    /// # Safety
    /// `address` is null, or came from [`address`](Self::address) and its window is not freed.
    #[inline(always)]
    pub(super) unsafe fn at(address: *mut u8) -> Option<Self> {
        NonNull::new(address).map(Self)
    }

    pub(super) fn address(self) -> *mut u8 {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub(super) fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: every `Word` is aligned and inside the job's layout, which the block has room for.
        unsafe { AtomicU64::from_ptr(self.0.as_ptr().add(word.0).cast()) }
    }

    /// What `word` holds. Whatever its writers did before is visible afterwards.
    #[inline(always)]
    pub(super) fn read(&self, word: Word) -> u64 {
        self.word(word).load(Acquire)
    }

    /// Applies `atomic`, whose offset is that of a [`Word`], and returns what the word held.
    #[inline(always)]
    pub(super) fn apply(&self, layout: Layout, mut atomic: Atomic) -> u64 {
        let word = layout.word_at(atomic.offset).expect("a control word is in its block");
        atomic.scalar = Scalar::U64;
        // SAFETY: it is an aligned word of the block.
        unsafe { memory::atomic(self.word(word).as_ptr().cast(), atomic) }
    }
}

/// One of this rank's control blocks, and where peers find it.
#[derive(Clone, Copy)]
pub(super) struct OwnBlock {
    pub(super) block: Block,
    pub(super) key: Key,
    pub(super) offset: usize,
}

/// Control blocks come from a few regions that last as long as the job, so that making a window
/// registers and maps nothing for them.
pub(super) struct Pool {
    pub(super) layout: Layout,
    regions: Vec<Region>,
    unused: Vec<OwnBlock>,
    imported: HashMap<(Rank, Key), Remote>,
}

impl Pool {
    pub(super) fn new(ranks: usize) -> Self {
        Self {
            layout: Layout::new(ranks),
            regions: Vec::new(),
            unused: Vec::new(),
            imported: HashMap::new(),
        }
    }

    /// A block of zeros.
    pub(super) fn take(&mut self, transport: &mut dyn Transport) -> Result<OwnBlock> {
        loop {
            if let Some(own) = self.unused.pop() {
                return Ok(own);
            }
            let count = POOL_BYTES.div_ceil(self.layout.bytes);
            let region = transport.allocate(count * self.layout.bytes)?;
            self.unused.extend((0..count).rev().filter_map(|index| {
                let offset = index * self.layout.bytes;
                let block = Block(NonNull::new(region.memory().base.wrapping_add(offset))?);
                Some(OwnBlock { block, key: region.key(), offset })
            }));
            self.regions.push(region);
        }
    }

    /// Takes back a block that no rank will touch again.
    pub(super) fn give_back(&mut self, own: OwnBlock) {
        for offset in (0..self.layout.bytes).step_by(8) {
            own.block.word(Word(offset)).store(0, Relaxed);
        }
        self.unused.push(own);
    }

    /// The region of `peer`'s pool that has `key`.
    pub(super) fn import(
        &mut self,
        transport: &mut dyn Transport,
        peer: Rank,
        key: Key,
    ) -> Result<Remote> {
        if let Some(remote) = self.imported.get(&(peer, key)) {
            return Ok(remote.clone());
        }
        let remote = transport.import(peer, key)?;
        self.imported.insert((peer, key), remote.clone());
        Ok(remote)
    }
}
