//! How the protocols of `lock` reach a rank's words: by this CPU, by orders or by a NIC's atomics.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use farside_transport::Atomic;

use super::Window;
use super::control::{Block, Word};
use super::lock::{self, Part, Words, sum};
use super::route::Route;
use super::wire::Channel;
use crate::Result;
use crate::link::Link;
use crate::observe::{Cause, Event, Mode};

impl Window {
    /// The control block of `rank`, if it is mapped here.
    #[inline(always)]
    pub(super) fn mapped_control(&self, rank: usize) -> Result<Option<Block>> {
        // SAFETY: only `open_route` stores there, the address of a block of this window.
        match unsafe { Block::at(self.targets[rank].control.load(Acquire)) } {
            Some(block) => Ok(Some(block)),
            None => Ok(self.route(rank)?.control),
        }
    }

    /// The control block of `rank`, if its lock words are for this CPU to change.
    #[inline(always)]
    fn lock_words(&self, rank: usize) -> Result<Option<Block>> {
        if self.transport_locks { Ok(None) } else { self.mapped_control(rank) }
    }

    /// Applies `atomics` to lock words that this CPU cannot change, and returns what they held.
    #[inline(never)]
    fn fetch_remotely<const N: usize>(
        &self,
        rank: usize,
        atomics: [Atomic; N],
    ) -> Result<[u64; N]> {
        let (route, mut old) = (self.route(rank)?, [0u64; N]);
        let results = old.as_mut_ptr();
        self.when_room(route, |channel, link| {
            for (index, atomic) in atomics.into_iter().enumerate() {
                let fetched = Some(results.wrapping_add(index).cast());
                // SAFETY: `old` outlives the wait for local completion, and if that wait fails
                // nothing writes it any more.
                unsafe { self.issue_on_lock_word(rank, route, (channel, link), atomic, fetched) };
            }
        })?;
        self.settle_control(route)?;
        Ok(old)
    }

    #[inline(never)]
    fn add_remotely(&self, rank: usize, mut atomic: Atomic) -> Result<()> {
        if !self.transport_locks {
            return self.order_signal(rank, atomic, true);
        }
        let route = self.route(rank)?;
        let Some(region) = route.control_region.as_ref().filter(|_| self.has_nic) else {
            // A posted atomic might not leave until this rank polls again.
            return self.fetch_remotely(rank, [atomic]).map(drop);
        };
        atomic.offset += self.cards[rank].control_offset as usize;
        self.signal_by_transport(route, region, atomic)
    }

    /// # Safety
    /// `fetched` is writable for a word until local completion.
    unsafe fn issue_on_lock_word(
        &self,
        rank: usize,
        route: &Route,
        (channel, link): (&mut Channel, &mut Link),
        mut atomic: Atomic,
        fetched: Option<*mut u8>,
    ) {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            match route.control_region.as_ref().filter(|_| self.transport_locks) {
                Some(region) => {
                    atomic.offset += self.cards[rank].control_offset as usize;
                    link.atomic(
                        region,
                        atomic,
                        fetched,
                        channel.start_posted(Channel::CONTROL, false),
                    );
                }
                None => channel.order_control(link, route.window, atomic, fetched),
            }
        }
    }
}

impl Words for Window {
    #[inline(always)]
    fn fetch(&self, rank: usize, atomic: Atomic) -> Result<u64> {
        match self.lock_words(rank)? {
            Some(block) => Ok(block.apply(self.layout, atomic)),
            None => self.fetch_remotely(rank, [atomic]).map(|[old]| old),
        }
    }

    #[inline(always)]
    fn add_and_read(&self, rank: usize, word: Word, amount: u64, other: Word) -> Result<[u64; 2]> {
        match self.lock_words(rank)? {
            Some(block) => Ok([block.apply(self.layout, sum(word, amount)), block.read(other)]),
            None => self.fetch_remotely(rank, [sum(word, amount), sum(other, 0)]),
        }
    }

    #[inline(always)]
    fn add(&self, rank: usize, word: Word, amount: u64) -> Result<()> {
        match self.lock_words(rank)? {
            Some(block) => {
                block.apply(self.layout, sum(word, amount));
                Ok(())
            }
            None => self.add_remotely(rank, sum(word, amount)),
        }
    }

    #[inline(always)]
    fn note_locked(&self, part: Part, mode: Mode) {
        self.runtime.record(|watch| watch.tell(Event::Locked(&self.claim_on(part, mode, None))));
    }

    #[inline(always)]
    fn note_unlocking(&self, part: Part, mode: Mode) {
        self.runtime.record(|watch| watch.tell(Event::Unlocking(&self.claim_on(part, mode, None))));
    }

    fn while_queued<T>(&self, part: Part, mode: Mode, place: u32, wait: impl FnOnce() -> T) -> T {
        let _blocked = self.runtime.block(|| Cause::Lock(self.claim_on(part, mode, Some(place))));
        wait()
    }

    fn deadline(&self, patience: Duration) -> Option<Instant> {
        self.runtime.has_helper().then(|| Instant::now() + patience)
    }

    #[cold]
    fn await_change(
        &self,
        rank: usize,
        word: Word,
        seen: u64,
        deadline: Option<Instant>,
    ) -> Result<u64> {
        if let Some(block) = self.lock_words(rank)? {
            let mut now = seen;
            self.runtime.watch(
                || None,
                || {
                    now = block.read(word);
                    now != seen || lock::is_past(deadline)
                },
            )?;
            return Ok(now);
        }
        let mut backoff = self.runtime.backoff();
        loop {
            let [now] = self.fetch_remotely(rank, [sum(word, 0)])?;
            if now != seen || lock::is_past(deadline) {
                return Ok(now);
            }
            self.runtime.attend()?;
            self.runtime.pause(&mut backoff);
        }
    }
}
