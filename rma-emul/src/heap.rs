//! Memory for programs that peers can map (`MPI_Alloc_mem`).
//!
//! Programs allocate list nodes this way, by the hundred thousand, and a process may have only
//! about 65,000 mappings. So small blocks are cut from chunks, which are kept for the next ones.

use std::collections::BTreeMap;

use farside_transport::{LocalSpan, Region, Transport};
use rustc_hash::FxHashSet;

use crate::error::bail;
use crate::{Result, Runtime};

/// Blocks have a power of two of bytes, from a cache line up.
const SMALLEST: usize = 64;
const LARGEST: usize = 256 << 10;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;
const CHUNK: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Heap {
    /// By address: chunks with their class, and allocations too large for one.
    regions: BTreeMap<usize, (Region, Option<usize>)>,
    classes: [Class; CLASSES],
    /// The addresses that are handed out.
    live: FxHashSet<usize>,
}

#[derive(Default)]
struct Class {
    freed: Vec<usize>,
    /// What has never been handed out of its newest chunk.
    fresh: std::ops::Range<usize>,
}

impl Heap {
    pub(crate) fn is_in_use(&self) -> bool {
        !self.live.is_empty()
    }

    /// Whether all of `memory` lies in one region of the heap.
    pub(crate) fn holds(&self, memory: LocalSpan) -> bool {
        let below = self.regions.range(..=memory.base.addr()).next_back();
        below.is_some_and(|(start, (region, _))| {
            (memory.base.addr() - start).saturating_add(memory.len) <= region.memory().len
        })
    }

    fn allocate(&mut self, transport: &mut dyn Transport, len: usize) -> Result<usize> {
        let mut add_region = |len, class| {
            let region = transport.allocate(len)?;
            let start = region.memory().base.expose_provenance();
            self.regions.insert(start, (region, class));
            Ok::<_, crate::Error>(start)
        };
        let address = if len > LARGEST {
            add_region(len, None)?
        } else {
            let size = len.max(SMALLEST).next_power_of_two();
            let index = (size / SMALLEST).ilog2() as usize;
            let Class { freed, fresh } = &mut self.classes[index];
            if freed.is_empty() && fresh.start == fresh.end {
                let start = add_region(CHUNK, Some(index))?;
                *fresh = start..start + CHUNK;
            }
            freed.pop().unwrap_or_else(|| {
                fresh.start += size;
                fresh.start - size
            })
        };
        self.live.insert(address);
        Ok(address)
    }

    fn free(&mut self, transport: &mut dyn Transport, address: usize) -> Result<()> {
        if !self.live.remove(&address) {
            bail!(Base, "{address:#x} is not the start of memory that Farside allocated");
        }
        if let Some((_, &(_, Some(class)))) = self.regions.range(..=address).next_back() {
            self.classes[class].freed.push(address);
        } else if let Some((region, _)) = self.regions.remove(&address) {
            transport.release(region);
        }
        Ok(())
    }
}

impl Runtime {
    /// Allocates `len` bytes (`MPI_Alloc_mem`), aligned to the power of two that holds them, but to
    /// at least 64 and at most a page. A window created on them is as fast as an allocated one.
    pub fn allocate(&self, len: usize) -> Result<*mut u8> {
        let address = self.with(|engine| engine.heap.allocate(&mut *engine.link.transport, len))?;
        address.map(std::ptr::with_exposed_provenance_mut)
    }

    /// Frees what [`allocate`](Self::allocate) returned (`MPI_Free_mem`).
    ///
    /// # Safety
    /// Nothing uses the memory afterwards: no operation, and no window.
    #[allow(unsafe_code)]
    pub unsafe fn free(&self, base: *mut u8) -> Result<()> {
        self.with(|engine| engine.heap.free(&mut *engine.link.transport, base.addr()))?
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use crate::ErrorClass;
    use crate::testing::on_shm;

    #[test]
    fn more_blocks_than_a_process_has_mappings_are_aligned_and_apart() {
        on_shm(1, |runtime| {
            let mut random = fastrand::Rng::with_seed(1);
            let mut blocks = Vec::new();
            for turn in 0..150_000 {
                let len = random.usize(..if turn % 100 == 0 { 600_000 } else { 200 });
                let base = runtime.allocate(len).unwrap();
                assert!(base.addr().is_multiple_of(len.next_power_of_two().clamp(64, 4096)));
                blocks.push((base, len));
                if turn % 3 == 0 {
                    let (base, _) = blocks.swap_remove(random.usize(..blocks.len()));
                    // SAFETY: nothing uses it, and the second call is refused.
                    unsafe {
                        runtime.free(base).unwrap();
                        assert_eq!(runtime.free(base).unwrap_err().class(), ErrorClass::Base);
                    }
                }
            }
            blocks.sort();
            assert!(
                blocks
                    .windows(2)
                    .all(|pair| pair[0].0.addr() + pair[0].1.max(1) <= pair[1].0.addr())
            );
        });
    }
}
