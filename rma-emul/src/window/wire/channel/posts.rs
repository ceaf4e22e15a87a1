//! What a channel gives to the transport. An operation that is locally complete at once leaves no
//! record but that a flush is due.

use farside_transport::{Atomic, LocalSpan, Post, Posted, Rank, Remote, Transport};

use super::super::fault::Issuer;
use super::{Channel, Channels, MOST_POSTED};
use crate::engine::Owner;
use crate::link::{Direction, Link};

impl Channels {
    /// Puts `from` to `offset` in `remote`, if that can be locally complete at once. It leaves the
    /// first since the channel was idle to the general code, which lists the channel as busy.
    ///
    /// # Safety
    /// `from` is readable during the call.
    #[inline(always)]
    pub(in crate::window) unsafe fn try_put(
        &mut self,
        link: &mut Link,
        from: LocalSpan,
        remote: &Remote,
        offset: usize,
    ) -> bool {
        match self.by_peer.get_mut(remote.peer()) {
            // SAFETY: the caller's promise is the callee's contract.
            Some(Some(channel)) if channel.listed => unsafe {
                channel.try_put(link, from, remote, offset)
            },
            _ => false,
        }
    }

    /// Flushes the transport towards `peer` with up to `polls` looks, and says whether that was
    /// enough. It gives nothing if a flush has more to wait for, or a fault to report.
    #[inline(always)]
    pub(in crate::window) fn try_flush(
        &mut self,
        link: &mut Link,
        peer: Rank,
        polls: u32,
    ) -> Option<bool> {
        let channel = self.by_peer.get_mut(peer)?.as_deref_mut()?;
        if !channel.is_plain {
            std::hint::cold_path();
            // Orders that are not sent yet write, or fetch, or are signals, which no flush awaits.
            channel.is_plain = channel.posted.is_empty()
                && channel.awaited.is_empty()
                && channel.batch_sinks == 0
                && !channel.unconfirmed_writes
                && channel.faults.is_empty();
            channel.is_plain.then_some(())?;
        }
        if channel.unflushed && !link.transport.try_flush(peer, polls) {
            return Some(false);
        }
        channel.unflushed = false;
        Some(true)
    }
}

impl Channel {
    /// # Safety
    /// `from` is readable during the call.
    #[inline(always)]
    unsafe fn try_put(
        &mut self,
        link: &mut Link,
        from: LocalSpan,
        remote: &Remote,
        offset: usize,
    ) -> bool {
        // A flush for an operation that was not accepted does no harm.
        self.unflushed = true;
        // SAFETY: the caller's promise is the callee's contract.
        !link.has_backlog() && unsafe { link.transport.try_put(from, remote, offset) }
    }

    /// Notes an operation that is about to be given to the transport, and returns its owner.
    /// `writes` says that only a flush tells when it has taken effect.
    pub(in crate::window) fn start_posted(&mut self, window: u32, writes: bool) -> Owner {
        self.unflushed |= writes;
        self.is_plain = false;
        self.posted.push_back(Some(Issuer::here(window)));
        Owner::Channel { peer: self.peer, serial: self.posts() - 1 }
    }

    pub(super) fn posts(&self) -> u64 {
        self.posted_before + self.posted.len() as u64
    }

    /// [`Link::try_start`], with `window` and `writes` as for [`start_posted`](Self::start_posted).
    #[inline(always)]
    fn try_start(
        &mut self,
        link: &mut Link,
        (window, writes): (u32, bool),
        post: impl FnOnce(&mut dyn Transport, Post) -> farside_transport::Result<Posted>,
    ) -> Posted {
        if self.posted.len() >= MOST_POSTED {
            return Posted::QueueFull;
        }
        self.unflushed |= writes;
        link.try_start(post, || self.start_posted(window, writes))
    }

    /// Moves `local` to or from `offset` in `remote`, if the transport takes it now as one post.
    ///
    /// # Safety
    /// `local` is valid for `direction` until local completion.
    #[inline(always)]
    pub(in crate::window) unsafe fn try_transfer(
        &mut self,
        link: &mut Link,
        window: u32,
        direction: Direction,
        local: LocalSpan,
        remote: &Remote,
        offset: usize,
    ) -> Posted {
        self.try_start(
            link,
            (window, direction == Direction::Put),
            // SAFETY: the caller lends `local` until local completion, which waits for the owner.
            #[inline(always)]
            |transport, post| unsafe { direction.post(transport, (local, remote, offset), post) },
        )
    }

    /// Moves `local` to or from `offset` in `remote`.
    ///
    /// # Safety
    /// `local` is valid for `direction` until local completion.
    pub(in crate::window) unsafe fn transfer(
        &mut self,
        link: &mut Link,
        window: u32,
        direction: Direction,
        local: LocalSpan,
        remote: &Remote,
        offset: usize,
    ) {
        // SAFETY: the caller lends `local` until local completion, which waits for the owner.
        unsafe {
            if direction == Direction::Put && self.try_put(link, local, remote, offset) {
                return;
            }
            if !link.is_one_post(self.peer, local.len)
                || self.try_transfer(link, window, direction, local, remote, offset)
                    == Posted::QueueFull
            {
                let owner = self.start_posted(window, direction == Direction::Put);
                link.transfer(direction, local, remote, offset, owner);
            }
        }
    }

    /// Applies `atomic`, with `window` and `writes` as for [`start_posted`](Self::start_posted).
    ///
    /// # Safety
    /// `fetched` is writable for one element until local completion.
    #[inline]
    pub(in crate::window) unsafe fn post_atomic(
        &mut self,
        link: &mut Link,
        (window, writes): (u32, bool),
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
    ) {
        // SAFETY: the caller lends `fetched` until local completion, which waits for the owner.
        unsafe {
            let post = |transport: &mut dyn Transport, post| {
                transport.atomic(remote, atomic, fetched, post)
            };
            if self.try_start(link, (window, writes), post) == Posted::QueueFull {
                link.atomic(remote, atomic, fetched, self.start_posted(window, writes));
            }
        }
    }

    /// Applies `atomic` to a control word. Only freeing the window waits for it.
    pub(in crate::window) fn post_signal(
        &mut self,
        link: &mut Link,
        remote: &Remote,
        atomic: Atomic,
    ) {
        self.unflushed_signals = true;
        link.signal(remote, atomic);
    }

    /// Whether `atomic` can be posted now and still take effect in order. If so, it must be the
    /// next post. If not, it can after remote completion.
    #[inline]
    pub(in crate::window) fn claim_word(
        &mut self,
        window: u32,
        atomic: Atomic,
        fetches: bool,
    ) -> bool {
        if self.posted.is_empty() && !self.unflushed {
            self.claims.clear();
        } else if self.posted_before >= self.last_flush && self.settled_before < self.last_flush {
            self.settled_before = self.last_flush;
            self.claims.settle_before(self.settled_before);
        }
        self.claims.claim(window, (atomic, fetches), self.posts(), self.posted_before)
    }
}
