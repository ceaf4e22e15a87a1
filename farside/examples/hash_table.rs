//! A distributed hash table with no locks and no servers. Slots are spread over all ranks, and an
//! insert claims one with a remote compare-and-swap. Here all ranks count the same keys at once.
//!
//! ```text
//! cargo build --release --examples && target/release/farside run -n 4 target/release/examples/hash_table
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU64;

use farside::{AllLocked, Op, Window};

const KEYS: u64 = 500;
/// A slot is two words: a key, which is zero while the slot is free, and its count.
const SLOT_WORDS: usize = 2;
const FREE: u64 = 0;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Counts by key, with linear probing across the ranks' slots.
struct Table<'w> {
    epoch: AllLocked<'w, u64>,
    ranks: usize,
    slots_per_rank: usize,
}

impl Table<'_> {
    /// The rank and the first word of each slot that `key` may be in, in the order to try them.
    fn probes(&self, key: NonZeroU64) -> impl Iterator<Item = (usize, usize)> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let slots = self.ranks * self.slots_per_rank;
        let first = hasher.finish() as usize % slots;
        let slots = (first..slots).chain(0..first);
        slots.map(|slot| (slot / self.slots_per_rank, slot % self.slots_per_rank * SLOT_WORDS))
    }

    fn add(&self, key: NonZeroU64, amount: u64) -> Result<()> {
        for (rank, slot) in self.probes(key) {
            let owner = self.epoch.at(rank);
            // Of all ranks that race for a free slot one wins, and the others learn its key.
            let holder = owner.compare_and_swap(slot, FREE, key.get())?;
            if holder == FREE || holder == key.get() {
                return Ok(owner.accumulate(slot + 1, &[amount], Op::Sum)?);
            }
        }
        Err("the table is full".into())
    }

    fn count(&self, key: NonZeroU64) -> Result<Option<u64>> {
        for (rank, slot) in self.probes(key) {
            let owner = self.epoch.at(rank);
            match owner.load(slot)? {
                FREE => break,
                holder if holder == key.get() => return Ok(Some(owner.load(slot + 1)?)),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn main() -> Result<()> {
    farside::run(|world| {
        let ranks = world.size();
        let slots_per_rank = (2 * KEYS as usize).div_ceil(ranks);
        let slots = Window::words(world, slots_per_rank * SLOT_WORDS)?;
        let table = Table { epoch: slots.lock_all()?, ranks, slots_per_rank };

        let keys = || (1..=KEYS).filter_map(NonZeroU64::new);
        for key in keys() {
            table.add(key, key.get())?;
        }
        // The flush completes this rank's sums, and the barrier says that all have flushed.
        table.epoch.flush_all()?;
        world.barrier()?;

        for key in keys().skip(world.rank()).step_by(ranks) {
            assert_eq!(table.count(key)?, Some(key.get() * ranks as u64), "key {key}");
        }
        assert_eq!(table.count(NonZeroU64::MAX)?, None);

        drop(table);
        slots.free()?;
        if world.rank() == 0 {
            println!("{KEYS} keys each have the counts of {ranks} ranks");
        }
        Ok(())
    })
}
