//! What this rank exposes, as its engine needs to know it to serve peers.

use std::collections::BTreeMap;
use std::ops::Range;

use farside_transport::{Region, Remote, Transport};
use slab::Slab;

use super::apply::Exclusion;
use super::control::{Block, OwnBlock, Pool};
use crate::Result;
use crate::datatype::Run;

pub(crate) struct Exposures {
    windows: Slab<Exposure>,
    pub(super) blocks: Pool,
}

/// This rank's side of one window.
pub(super) struct Exposure {
    pub(super) control: OwnBlock,
    pub(super) words: bool,
    pub(super) memory: Memory,
}

pub(super) enum Memory {
    /// Peers send offsets into this region. A rank that exposes nothing has none.
    Fixed(Option<Region>),
    /// Peers send addresses.
    Attached(Attachments),
    /// Rank 0's block of a shared window, which is reached by loads and stores alone.
    Borrowed { _mapping: Remote },
}

#[derive(Default)]
pub(super) struct Attachments {
    /// By address. They do not overlap.
    pub(super) regions: BTreeMap<usize, Region>,
    /// How often no bytes were attached at each address, which may be that of a region too.
    pub(super) empty: BTreeMap<usize, usize>,
}

impl Exposures {
    pub(crate) fn new(ranks: usize) -> Self {
        Self { windows: Slab::new(), blocks: Pool::new(ranks) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    /// Opens a window with no memory yet, and returns what peers are to call it.
    pub(super) fn open(&mut self, transport: &mut dyn Transport, words: bool) -> Result<u32> {
        let control = self.blocks.take(transport)?;
        Ok(self.windows.insert(Exposure { control, words, memory: Memory::Fixed(None) }) as u32)
    }

    pub(super) fn close(&mut self, transport: &mut dyn Transport, window: u32) {
        let Exposure { control, memory, .. } = self.windows.remove(window as usize);
        self.blocks.give_back(control);
        match memory {
            Memory::Fixed(region) => {
                region.into_iter().for_each(|region| transport.release(region))
            }
            Memory::Attached(Attachments { regions, .. }) => {
                regions.into_values().for_each(|region| transport.release(region))
            }
            Memory::Borrowed { .. } => {}
        }
    }

    pub(super) fn get(&self, window: u32) -> Option<&Exposure> {
        self.windows.get(window as usize)
    }

    /// A window of this rank's that is open.
    pub(super) fn own(&mut self, window: u32) -> &mut Exposure {
        &mut self.windows[window as usize]
    }

    pub(super) fn control(&self, window: u32) -> Block {
        self.windows[window as usize].control.block
    }
}

/// The one region that holds all of `bytes`.
pub(super) fn region_with(
    regions: &BTreeMap<usize, Region>,
    bytes: Range<usize>,
) -> Option<&Region> {
    let (start, region) = regions.range(..=bytes.start).next_back()?;
    (bytes.end - start <= region.memory().len).then_some(region)
}

impl Exposure {
    pub(super) fn exclusion(&self) -> Exclusion {
        if self.words { Exclusion::Words } else { Exclusion::Lock(self.control.block) }
    }

    /// What a peer's offsets count from, if every block of `run` is exposed.
    #[inline]
    pub(super) fn locate(&self, run: Run) -> Option<*mut u8> {
        let hull = hull(run)?;
        match &self.memory {
            Memory::Fixed(region) => {
                let memory = region.as_ref()?.memory();
                (hull.end <= memory.len).then_some(memory.base)
            }
            Memory::Attached(Attachments { regions, .. }) => {
                let distinct = if run.stride == 0 { 1 } else { run.count as isize };
                let blocks = (0..distinct).map(|index| (run.offset + index * run.stride) as usize);
                let exposed = region_with(regions, hull).is_some()
                    || blocks
                        .into_iter()
                        .all(|start| are_attached(regions, start..start + run.len));
                exposed.then_some(std::ptr::null_mut())
            }
            Memory::Borrowed { .. } => None,
        }
    }
}

/// From the lowest byte of `run` to its highest, unless that overflows or starts below zero.
#[inline]
pub(super) fn hull(run: Run) -> Option<Range<usize>> {
    let steps = isize::try_from(run.count.checked_sub(1)?).ok()?;
    let last = run.offset.checked_add(steps.checked_mul(run.stride)?)?;
    let start = usize::try_from(run.offset.min(last)).ok()?;
    Some(start..(run.offset.max(last) as usize).checked_add(run.len)?)
}

/// Whether regions, one after another, hold all of `bytes`.
fn are_attached(regions: &BTreeMap<usize, Region>, mut bytes: Range<usize>) -> bool {
    while !bytes.is_empty() {
        let Some(region) = region_with(regions, bytes.start..bytes.start + 1) else { return false };
        bytes.start = region.memory().base.addr() + region.memory().len;
    }
    true
}
