//! What a rank holds of one peer on its node.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};

use memmap2::MmapRaw;

use super::copy;
use super::greeting::Greeting;
use super::mailbox::Mailbox;
use super::socket::Address;
use super::teamwork::{SHARED_FROM, Task};
use super::{arena, ring};
use crate::{Direction, Error, ErrorKind, LocalSpan, Result, Urgency};

pub(super) struct Peer {
    /// Wakes it.
    pub(super) socket: Address,
    arena: OwnedFd,
    /// How long the arena is known to be. It only grows.
    arena_len: u64,
    /// Of the ring in the peer's arena that this rank writes.
    ring: u64,
    /// The peer's process, if the kernel lets this one read and write its memory.
    pub(super) process: Option<i32>,
    /// The address of a word there that is always readable.
    probe: u64,
    /// Mapped when this rank first sends.
    outlet: Option<Outlet>,
}

/// The way to a peer's attention.
pub(super) struct Outlet {
    pub(super) ring: ring::Writer,
    pub(super) mailbox: Mailbox,
}

/// `bytes` from `address` on, in this process.
fn span(address: u64, bytes: &Range<usize>) -> LocalSpan {
    let start = (address as usize).wrapping_add(bytes.start);
    LocalSpan::new(std::ptr::with_exposed_provenance(start), bytes.len())
}

impl Peer {
    /// A greeting that names no sender leaves only the arena within reach.
    pub(super) fn new(Greeting { hello, arena, sender }: Greeting) -> Self {
        // Yama, seccomp and containers may each forbid it, so try.
        let mut word = 0u64;
        let here = LocalSpan::new((&raw mut word).cast(), 8);
        // SAFETY: `here` is `word`. The put, which comes only if the get found the secret, stores
        // the same value in a word that the peer keeps for this and never reads.
        let is_in_reach = |&process: &i32| unsafe {
            copy::by_kernel(Direction::Get, here, process, hello.probe).is_ok()
                && here.base.cast::<u64>().read() == hello.secret
                && copy::by_kernel(Direction::Put, here, process, hello.probe).is_ok()
        };
        Self {
            socket: hello.socket,
            arena,
            arena_len: 0,
            ring: hello.ring,
            process: sender.map(|sender| sender.pid).filter(is_in_reach),
            probe: hello.probe,
            outlet: None,
        }
    }

    /// Has the kernel do `task`, of which this peer is the target, in a job of `ranks`. It may do a
    /// share itself, and `wake` rouses it for that.
    ///
    /// # Safety
    /// `process` is the peer's, and the task's addresses are as [`copy::between_processes`] needs.
    pub(super) unsafe fn copy(
        &mut self,
        (process, ranks): (i32, usize),
        task: Task,
        wake: impl FnOnce(),
    ) -> io::Result<()> {
        let word_there = self.probe;
        let copy = |bytes: Range<usize>| {
            let here = span(task.origin_address, &bytes);
            let there = task.target_address + bytes.start as u64;
            // SAFETY: these bytes are part of those that the caller vouches for.
            unsafe { copy::between_processes(task.direction, here, process, there) }
        };
        let outlet = (task.len >= SHARED_FROM).then(|| self.outlet(task.origin, ranks));
        let Some(Ok(Outlet { mailbox, .. })) = outlet else {
            return copy(0..task.len);
        };
        let announce = || {
            if mailbox.needs_waking(Urgency::Quiet) {
                wake();
            }
        };
        let probe = || {
            let mut word = 0u64;
            let here = LocalSpan::new((&raw mut word).cast(), 8);
            // SAFETY: `here` is `word`.
            unsafe { copy::by_kernel(Direction::Get, here, process, word_there) }
        };
        mailbox.board().lead(task, announce, copy, probe)
    }

    /// Does `bytes` of `task`, of which this peer is the origin, and returns whether that worked.
    pub(super) fn copy_for(&self, task: Task, bytes: Range<usize>) -> bool {
        let direction =
            if task.direction == Direction::Put { Direction::Get } else { Direction::Put };
        let here = span(task.target_address, &bytes);
        let there = task.origin_address.wrapping_add(bytes.start as u64);
        // SAFETY: the peer has checked that the bytes are exposed. It could have the kernel make
        // this very copy, whatever it has written on the board.
        self.process
            .is_some_and(|it| unsafe { copy::by_kernel(direction, here, it, there) }.is_ok())
    }

    /// Maps part of the peer's arena. Touching pages past its end would be a bus error.
    pub(super) fn map(&mut self, offset: u64, len: usize) -> Result<MmapRaw> {
        let end = offset.saturating_add(len as u64);
        if end > self.arena_len {
            let status = rustix::fs::fstat(&self.arena);
            self.arena_len =
                status.map_err(|why| Error::os("size shared memory", why))?.st_size as u64;
        }
        if end > self.arena_len {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a key names memory that its rank never shared",
            ));
        }
        arena::map(self.arena.as_fd(), offset, len)
    }

    /// The outlet, opened on behalf of `rank` in a job of `size` if this is its first use.
    #[inline]
    pub(super) fn outlet(&mut self, rank: usize, size: usize) -> Result<&mut Outlet> {
        match self.outlet {
            Some(ref mut outlet) => Ok(outlet),
            None => self.open_outlet(rank, size),
        }
    }

    #[cold]
    fn open_outlet(&mut self, rank: usize, size: usize) -> Result<&mut Outlet> {
        let ring = ring::Writer::new(self.map(self.ring, ring::BYTES)?);
        let mailbox = Mailbox::new(self.map(0, Mailbox::bytes(size))?);
        mailbox.announce(rank);
        Ok(self.outlet.insert(Outlet { ring, mailbox }))
    }
}
