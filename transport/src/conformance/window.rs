//! A region on every rank, and ways to set and see what it holds.

use super::buffer::{Buffer, assert_holds, part, write};
use super::member::Member;
use crate::{LocalSpan, Rank, Region, Remote, RemoteSpan};

/// How memory came to be exposed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Allocated,
    Registered,
}

pub(super) struct Window {
    pub(super) remotes: Vec<Remote>,
    /// Where each rank's region lies in that rank's process.
    addresses: Vec<usize>,
    region: Region,
    _buffer: Option<Buffer>,
}

impl Window {
    /// This rank's part.
    pub(super) fn memory(&self) -> LocalSpan {
        self.region.memory()
    }
}

impl Member<'_> {
    /// The kinds of memory that put and get reach between all ranks.
    pub(super) fn kinds(&mut self) -> &'static [Kind] {
        let reaches = (0..self.size).all(|peer| self.caps(peer).reaches_registered);
        let kinds = &[Kind::Allocated, Kind::Registered];
        if self.everywhere(reaches) { kinds } else { &kinds[..1] }
    }

    /// Collective: a window that starts with `contents` on this rank.
    pub(super) fn window(&mut self, kind: Kind, contents: &[u8]) -> Window {
        if kind == Kind::Allocated {
            let region = self.transport().allocate(contents.len()).unwrap();
            write(region.memory(), contents);
            return self.window_of(region);
        }
        let buffer = Buffer::new(contents);
        // SAFETY: the window keeps the buffer until the region is released.
        let region = unsafe { self.transport().register(buffer.all()) }.unwrap();
        Window { _buffer: Some(buffer), ..self.window_of(region) }
    }

    pub(super) fn window_of(&mut self, region: Region) -> Window {
        let (keys, addresses) =
            (self.share(region.key()), self.share(region.memory().base.expose_provenance()));
        let import = |(peer, key)| self.transport().import(peer, key).unwrap();
        Window {
            remotes: keys.into_iter().enumerate().map(import).collect(),
            addresses,
            region,
            _buffer: None,
        }
    }

    /// The first `len` bytes at `peer`, if they can be reached behind the transport's back.
    fn backstage(&self, window: &Window, peer: Rank, len: usize) -> Option<LocalSpan> {
        assert!(len <= window.remotes[peer].key().region_len());
        let base = std::ptr::with_exposed_provenance(window.addresses[peer]);
        (peer == self.rank || self.team.is_one_process()).then(|| LocalSpan::new(base, len))
    }

    /// Checks that `peer`'s region starts with `expected`.
    #[track_caller]
    pub(super) fn assert_at(
        &mut self,
        window: &Window,
        peer: Rank,
        expected: &[u8],
        what: impl std::fmt::Display,
    ) {
        if let Some(memory) = self.backstage(window, peer, expected.len()) {
            return assert_holds(memory, expected, what);
        }
        let (copy, step) = (Buffer::new(&vec![0; expected.len()]), self.caps(peer).max_transfer);
        for offset in (0..expected.len()).step_by(step) {
            let there = RemoteSpan { offset, len: step.min(expected.len() - offset) };
            self.get(&[part(copy.all(), offset, there.len)], &window.remotes[peer], &[there]);
        }
        assert_holds(copy.all(), expected, what);
    }

    /// Makes `peer`'s region start with a few `bytes`.
    pub(super) fn set_at(&mut self, window: &Window, peer: Rank, bytes: &[u8]) {
        if let Some(memory) = self.backstage(window, peer, bytes.len()) {
            return write(memory, bytes);
        }
        let (buffer, there) = (Buffer::new(bytes), RemoteSpan { offset: 0, len: bytes.len() });
        self.put(&[buffer.all()], &window.remotes[peer], &[there]);
        self.flush(peer);
    }

    /// Collective.
    pub(super) fn free(&mut self, window: Window) {
        self.barrier();
        self.transport().release(window.region);
    }
}
