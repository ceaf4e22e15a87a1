//! Memory as the transport sees it: spans, exposed regions and their keys.
#![allow(unsafe_code)]

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapRaw;

use crate::{Error, ErrorKind, Rank, Result};

/// Bytes of this process.
#[derive(Clone, Copy, Debug)]
pub struct LocalSpan {
    /// The first byte.
    pub base: *mut u8,
    /// The number of bytes.
    pub len: usize,
}

// SAFETY: a span is only an address; every use of it is `unsafe` and has its own contract.
unsafe impl Send for LocalSpan {}
// SAFETY: as for `Send`.
unsafe impl Sync for LocalSpan {}

impl LocalSpan {
    /// `len` bytes at `base`.
    pub fn new(base: *const u8, len: usize) -> Self {
        Self { base: base.cast_mut(), len }
    }
}

/// Bytes of a peer's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteSpan {
    /// From the start of the region.
    pub offset: usize,
    /// The number of bytes.
    pub len: usize,
}

/// What a peer needs to reach a region: plain bytes, to be sent over any channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Key {
    len: u64,
    words: [u64; 2],
    /// A second backend's words, for memory that two of them expose.
    other: [u64; 2],
}

impl Key {
    fn new(len: usize, words: [u64; 2]) -> Self {
        Self { len: len as u64, words, other: [0; 2] }
    }

    /// The length of the region.
    pub fn region_len(&self) -> usize {
        self.len as usize
    }

    /// The backend's words.
    pub fn words(&self) -> [u64; 2] {
        self.words
    }

    /// One key for memory that two backends expose.
    pub(crate) fn join(first: Self, second: Self) -> Self {
        Self { other: second.words, ..first }
    }

    /// The two keys that were joined.
    pub(crate) fn split(self) -> (Self, Self) {
        (Self::new(self.region_len(), self.words), Self::new(self.region_len(), self.other))
    }
}

/// Memory of this rank that peers can reach, until it is [released](crate::Transport::release).
#[derive(Debug)]
#[must_use = "a region stays exposed until it is released"]
pub struct Region {
    memory: LocalSpan,
    key: Key,
    id: u64,
}

impl Region {
    /// For backends: `words` go into its key and mean what they like, and `id` finds the region
    /// again on release.
    pub fn new(memory: LocalSpan, words: [u64; 2], id: u64) -> Self {
        Self::with_key(memory, Key::new(memory.len, words), id)
    }

    pub(crate) fn with_key(memory: LocalSpan, key: Key, id: u64) -> Self {
        Self { memory, key, id }
    }

    /// Where it lies.
    pub fn memory(&self) -> LocalSpan {
        self.memory
    }

    /// What peers [import](crate::Transport::import).
    pub fn key(&self) -> Key {
        self.key
    }

    /// The backend's name for it.
    pub fn id(&self) -> u64 {
        self.id
    }
}

/// A peer's region, ready for put, get and atomics.
#[derive(Clone, Debug)]
pub struct Remote {
    peer: Rank,
    key: Key,
    mapping: Option<Arc<MmapRaw>>,
}

impl Remote {
    /// For backends: a region that is reached through the transport.
    pub fn new(peer: Rank, key: Key) -> Self {
        Self { peer, key, mapping: None }
    }

    /// A region that loads and stores reach too.
    ///
    /// # Panics
    /// If `mapping` is shorter than the region.
    pub(crate) fn mapped(peer: Rank, key: Key, mapping: Arc<MmapRaw>) -> Self {
        assert!(mapping.len() >= key.region_len(), "a mapping covers its region");
        Self { peer, key, mapping: Some(mapping) }
    }

    /// The region's owner.
    pub fn peer(&self) -> Rank {
        self.peer
    }

    /// The key it was imported with.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The region's first byte, if it is mapped here. Touch it through [`crate::memory`] only.
    pub fn base(&self) -> Option<*mut u8> {
        self.mapping.as_ref().map(|mapping| mapping.as_mut_ptr())
    }

    /// Checks that `span` lies inside the region.
    pub fn check(&self, span: RemoteSpan) -> Result<()> {
        let (len, end) = (self.key.region_len(), span.offset as u128 + span.len as u128);
        if end <= len as u128 {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Invalid,
            format_args!(
                "bytes {}..{end} exceed rank {}'s {len}-byte region",
                span.offset, self.peer
            ),
        ))
    }

    /// Checks that every span lies inside the region and that both sides are equally long, and
    /// returns that length.
    pub fn check_transfer(&self, local: &[LocalSpan], remote: &[RemoteSpan]) -> Result<usize> {
        remote.iter().try_for_each(|span| self.check(*span))?;
        let here: u128 = local.iter().map(|span| span.len as u128).sum();
        let there: u128 = remote.iter().map(|span| span.len as u128).sum();
        match usize::try_from(here) {
            Ok(len) if here == there => Ok(len),
            _ => Err(Error::new(
                ErrorKind::Invalid,
                format_args!("a transfer has {here} bytes here and {there} at rank {}", self.peer),
            )),
        }
    }
}
