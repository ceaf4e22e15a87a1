//! Reads completions, notices failed peers, and says how to sleep.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::time::{Duration, Instant};

use farside_libfabric_sys as sys;

use super::Ofi;
use super::endpoint::call;
use super::slots::Purpose;
use crate::{Error, ErrorKind, Event, Posted, Rank, Result, Sleep};

/// The most completions that are read at once.
const BATCH: usize = 32;

/// How long a provider may try to restore a connection. `ofi_rxm` would try for ever.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// The limits of a sleep with no descriptor. In between, it is an eighth of the time spent idle.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// A descriptor need not fire when there is room for a post that was refused.
const RETRY_NAP: Duration = Duration::from_micros(200);
/// `ofi_rxm` has queues of its own that no descriptor watches.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// When the endpoint last did anything, as far as sleeping threads have seen.
pub(super) struct Activity {
    completions: u64,
    /// Whether a post has been refused since the last sleep.
    refused: bool,
    retry_until: Instant,
    seen: u64,
    seen_at: Instant,
}

impl Activity {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { completions: 0, refused: false, retry_until: now, seen: 0, seen_at: now }
    }

    /// Passes on the outcome of a post.
    #[inline]
    pub(super) fn note(&mut self, posted: Result<Posted>) -> Result<Posted> {
        self.refused |= matches!(posted, Ok(Posted::QueueFull));
        posted
    }

    /// Whether some thread is likely to be waiting to post again.
    fn is_retrying(&mut self) -> bool {
        let now = Instant::now();
        if mem::take(&mut self.refused) {
            self.retry_until = now + 20 * RETRY_NAP;
        }
        now < self.retry_until
    }

    fn nap(&mut self, remote_accesses: u64) -> Duration {
        let (count, now) = (self.completions.wrapping_add(remote_accesses), Instant::now());
        if count != self.seen {
            (self.seen, self.seen_at) = (count, now);
        }
        ((now - self.seen_at) / 8).clamp(SHORTEST_NAP, LONGEST_NAP)
    }
}

impl Ofi {
    /// Whether the provider took a post for `peer`, going by the `status` that it returned.
    #[inline]
    pub(super) fn was_accepted(&mut self, peer: Rank, status: isize) -> Result<bool> {
        if status != 0 {
            return self.refused(peer, -status as c_int).map(|()| false);
        }
        let peer = &mut self.peers[peer];
        (peer.was_reached, peer.lost_since) = (true, None);
        peer.in_flight += 1;
        Ok(true)
    }

    #[cold]
    fn refused(&mut self, rank: Rank, code: c_int) -> Result<()> {
        if code != sys::FI_EAGAIN {
            return Err(self.fail_with_code(rank, code));
        }
        let peer = &mut self.peers[rank];
        let is_lost =
            self.traits.refuses_only_unconnected && peer.was_reached && peer.in_flight == 0;
        if is_lost
            && peer.lost_since.get_or_insert_with(Instant::now).elapsed() > RECONNECT_PATIENCE
        {
            let message = format_args!("the connection to rank {rank} is lost: has it ended?");
            return Err(self.fail(rank, Error::new(ErrorKind::Failed, message)));
        }
        Ok(())
    }

    fn fail_with_code(&mut self, peer: Rank, code: c_int) -> Error {
        self.fail(peer, self.endpoint.library.error(format_args!("reach rank {peer}"), code))
    }

    /// Gives up on `rank`, and returns the first reason to.
    #[cold]
    fn fail(&mut self, rank: Rank, error: Error) -> Error {
        let peer = &mut self.peers[rank];
        let error = peer.failure.get_or_insert(error).clone();
        // A provider may never end these, and it has none of the caller's buffers for them.
        let buffered = (self.slots.operations())
            .filter(|operation| operation.peer == rank && !operation.results.is_empty())
            .filter_map(|operation| operation.ticket.take());
        for ticket in buffered.chain(peer.writes.abandon_flushes()) {
            self.events.push_back(Event::Completed { ticket, outcome: Err(error.clone()) });
        }
        error
    }

    /// Drives the provider once. Returns whether it may have more to report.
    pub(super) fn reap(&mut self) -> Result<bool> {
        self.replenish()?;
        let mut entries = [const { MaybeUninit::<sys::fi_cq_msg_entry>::uninit() }; BATCH];
        let queue = &self.endpoint.completions;
        // SAFETY: there is room for `BATCH` entries of the queue's format.
        let count = unsafe { call!(queue, ops.read(entries.as_mut_ptr().cast(), BATCH)) };
        let Ok(count) = usize::try_from(count) else {
            return match -count as c_int {
                sys::FI_EAGAIN => Ok(false),
                sys::FI_EAVAIL => self.reap_error().map(|()| true),
                code => Err(self.endpoint.library.error("read its completions", code)),
            };
        };
        for entry in &entries[..count] {
            // SAFETY: the provider has filled in `count` entries.
            let entry = unsafe { entry.assume_init_ref() };
            self.finish(entry.op_context, Ok(entry.len))?;
        }
        Ok(count == BATCH)
    }

    #[cold]
    fn reap_error(&mut self) -> Result<()> {
        let mut entry = sys::fi_cq_err_entry::default();
        // SAFETY: the entry has room for any version's.
        let status = unsafe { call!(self.endpoint.completions, ops.readerr(&mut entry, 0)) };
        self.endpoint.library.check("read an error", status as c_int)?;
        self.finish(entry.op_context, Err(entry.err.abs()))
    }

    /// An operation has ended, with the length received or an error code.
    #[inline]
    fn finish(&mut self, context: sys::Context, ended: Result<usize, c_int>) -> Result<()> {
        self.activity.completions += 1;
        let (slot, purpose, peer) = match self.slots.finish(context) {
            Some((slot, Purpose::Receive)) => {
                match ended {
                    Ok(len) => self.received(slot, len),
                    // A stranger's message was too long, or its sender died part of the way.
                    Err(_) => self.recycle(slot),
                }
                return Ok(());
            }
            Some((slot, purpose @ (Purpose::Message(peer) | Purpose::Receipt(peer)))) => {
                (slot, purpose, peer)
            }
            Some((slot, Purpose::OneSided(operation))) => {
                let peer = operation.peer;
                (slot, Purpose::OneSided(operation), peer)
            }
            Some((_, Purpose::None)) | None => {
                return ended.map(drop).map_err(|code| self.endpoint.library.error("go on", code));
            }
        };
        self.peers[peer].in_flight -= 1;
        let outcome = ended.map(drop).map_err(|code| self.fail_with_code(peer, code));
        self.slots.release(slot);
        match purpose {
            Purpose::OneSided(operation) => self.completed(slot, operation, outcome),
            // No later call need concern this peer, so `poll` says that the message is lost.
            Purpose::Message(_) => return outcome,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn plan_sleep(&mut self, sleep: &mut Sleep) -> Result<()> {
        // Reading the counter drives the provider, so that comes before the last look.
        let counter = self.endpoint.remote_accesses.as_ref();
        // SAFETY: the counter is open.
        let remote_accesses = counter.map_or(0, |counter| unsafe { call!(counter, ops.read()) });
        let completions = self.activity.completions;
        self.reap()?;
        // A completion may have made room for a post, though it gives no event.
        if completions != self.activity.completions
            || !(self.events.is_empty() && self.arrivals.is_empty())
        {
            sleep.at_most(Duration::ZERO);
            return Ok(());
        }
        if self.activity.is_retrying() || !self.owed_receipts.is_empty() {
            sleep.at_most(RETRY_NAP);
        }
        let readiness = self.endpoint.descriptor.map(|descriptor| {
            let (fabric, mut queue) =
                (&self.endpoint.domain.fabric, self.endpoint.completions.fid());
            // SAFETY: the queue is open and has a wait object.
            (descriptor, -unsafe { call!(fabric, ops.trywait(&mut queue, 1)) })
        });
        match readiness {
            Some((descriptor, 0)) => {
                sleep.watch(descriptor);
                sleep.at_most(LONGEST_SLEEP);
            }
            Some((_, sys::FI_EAGAIN)) => sleep.at_most(Duration::ZERO),
            _ => sleep.at_most(self.activity.nap(remote_accesses)),
        }
        Ok(())
    }
}
