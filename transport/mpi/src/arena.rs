//! Allocations, carved from a few large blocks that are attached to the window.
//!
//! Open MPI attaches at most 32 or 64 regions, so each new block is as large as all the others.

use farside_transport::{Error, ErrorKind, LocalSpan, Result, map_zeros, memory_of_machine};
use memmap2::MmapRaw;
use mpi_sys::{MPI_Aint, MPI_Win};
use range_alloc::RangeAllocator;

use crate::library::{call, output};

const FIRST_BLOCK: usize = 1 << 20;
/// A NIC may pin a whole block, so none has more than this to spare.
const MOST_SPARE: usize = 1 << 30;

pub(crate) struct Arena {
    window: MPI_Win,
    blocks: Vec<Block>,
}

struct Block {
    memory: MmapRaw,
    /// What MPI calls its first byte.
    address: MPI_Aint,
    free: RangeAllocator<usize>,
    /// The bytes from here on have never been handed out, and are still zero.
    untouched: usize,
}

/// The room that `len` bytes take.
fn padded(len: usize) -> usize {
    len.max(1).next_multiple_of(rustix::param::page_size())
}

impl Arena {
    /// # Safety
    /// `window` is a dynamic window whenever a method is called.
    pub(crate) unsafe fn new(window: MPI_Win) -> Self {
        Self { window, blocks: Vec::new() }
    }

    /// `len` zero bytes, and their displacement in the window.
    pub(crate) fn allocate(&mut self, len: usize) -> Result<(LocalSpan, MPI_Aint)> {
        if len as u64 > memory_of_machine() {
            let why = format_args!("{len} bytes are more than this machine has");
            return Err(Error::new(ErrorKind::NoMemory, why));
        }
        loop {
            if let Some(found) = self.blocks.iter_mut().find_map(|block| block.carve(len)) {
                return Ok(found);
            }
            self.grow(padded(len))?;
        }
    }

    /// Takes back what `allocate` gave.
    pub(crate) fn release(&mut self, memory: LocalSpan) {
        let offset_in = |block: &Block| {
            let offset = memory.base.addr().wrapping_sub(block.memory.as_ptr().addr());
            (offset < block.memory.len()).then_some(offset)
        };
        let mut blocks = self.blocks.iter().enumerate();
        let Some((index, offset)) = blocks.find_map(|(at, block)| Some((at, offset_in(block)?)))
        else {
            return;
        };
        let block = &mut self.blocks[index];
        block.free.free_range(offset..offset + padded(memory.len));
        if block.free.is_empty() && block.memory.len() > FIRST_BLOCK {
            // SAFETY: the block is attached to the window. If it stays so, it is kept.
            if unsafe { call!(MPI_Win_detach(self.window, block.memory.as_ptr().cast())) }.is_ok() {
                self.blocks.remove(index);
            }
        }
    }

    fn grow(&mut self, least: usize) -> Result<()> {
        let attached: usize = self.blocks.iter().map(|block| block.memory.len()).sum();
        let len = least.max(attached.clamp(FIRST_BLOCK, MOST_SPARE));
        let memory = map_zeros(len)?;
        let base = memory.as_mut_ptr().cast();
        // SAFETY: the block is kept for as long as it is attached, and overlaps no other.
        let address = unsafe {
            let address = output(|address| call!(MPI_Get_address(base, address)))?;
            call!(MPI_Win_attach(self.window, base, len as MPI_Aint))?;
            address
        };
        let free = RangeAllocator::new(0..len);
        self.blocks.push(Block { memory, address, free, untouched: 0 });
        Ok(())
    }
}

impl Block {
    fn carve(&mut self, len: usize) -> Option<(LocalSpan, MPI_Aint)> {
        let range = self.free.allocate_range(padded(len)).ok()?;
        let base = self.memory.as_mut_ptr().wrapping_add(range.start);
        // SAFETY: these bytes lie in the block, and no key to them is live.
        unsafe { base.write_bytes(0, self.untouched.min(range.end).saturating_sub(range.start)) };
        self.untouched = self.untouched.max(range.end);
        Some((LocalSpan::new(base, len), self.address + range.start as MPI_Aint))
    }
}
