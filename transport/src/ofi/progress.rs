//! Reads completions, notices failed peers, and says how to sleep.

use std::ffi::c_int;
use std::fmt::Display;
use std::mem::{self, MaybeUninit};
use std::time::{Duration, Instant};

use farside_libfabric_sys as sys;

use super::endpoint::call;
use super::library::text;
use super::peer::Contact;
use super::slots::{Purpose, Slot};
use super::{Ofi, shortage};
use crate::{Error, ErrorKind, Event, Post, Posted, Rank, Result, Sleep, limits};

/// The most completions that are read at once.
const BATCH: usize = 32;

/// How long a provider may try to restore a connection. `ofi_rxm` would try for ever.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// A link's peer that has gone is nothing unusual, and its streams should hear of it soon.
const LINK_PATIENCE: Duration = Duration::from_millis(100);

/// The limits of a sleep with no descriptor. In between, it is an eighth of the time spent idle.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// A descriptor need not fire when there is room for a post that was refused.
const RETRY_NAP: Duration = Duration::from_micros(200);
/// `ofi_rxm` has queues of its own that no descriptor watches.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Why the provider failed an operation.
struct Fault {
    code: c_int,
    /// The provider's own name for it, in brackets, or nothing.
    detail: String,
}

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
    /// `FI_MORE`, if `post` allows it and the provider gains by it.
    #[inline(always)]
    pub(super) fn batching(&self, post: Post) -> u64 {
        if post.more && self.held < self.endpoint.traits.batch { sys::FI_MORE } else { 0 }
    }

    /// Whether the provider took a post with `flags` for `peer`, going by the `status` that it
    /// returned.
    #[inline(always)]
    pub(super) fn was_accepted(&mut self, peer: Rank, status: isize, flags: u64) -> Result<bool> {
        if status != 0 {
            return self.refused(peer, -status as c_int).map(|()| false);
        }
        self.note_accepted(peer, flags);
        Ok(true)
    }

    #[inline(always)]
    pub(super) fn note_accepted(&mut self, peer: Rank, flags: u64) {
        self.held = if flags & sys::FI_MORE == 0 { 0 } else { self.held + 1 };
        let peer = &mut self.peers[peer];
        peer.contact = Contact::Made;
        peer.in_flight += 1;
    }

    #[cold]
    fn refused(&mut self, rank: Rank, code: c_int) -> Result<()> {
        if code == libc::EMFILE && shortage::allow_more_descriptors() {
            return Ok(());
        }
        if code != sys::FI_EAGAIN {
            return Err(self.fail_with(rank, &Fault { code, detail: String::new() }));
        }
        if self.peers[rank].in_flight == 0 {
            self.note_idle_refusal().map_err(|why| self.fail(rank, why))?;
        }
        let peer = &mut self.peers[rank];
        if !self.endpoint.traits.refuses_only_unconnected || peer.in_flight > 0 {
            return Ok(());
        }
        let patience = if self.links.is_some() { LINK_PATIENCE } else { RECONNECT_PATIENCE };
        match peer.contact {
            Contact::Made => peer.contact = Contact::Lost(Instant::now()),
            Contact::Lost(since) if since.elapsed() > patience => {
                let message = format_args!("the connection to rank {rank} is lost: has it ended?");
                return Err(self.fail(rank, Error::new(ErrorKind::Failed, message)));
            }
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn fail_with(&mut self, peer: Rank, fault: &Fault) -> Error {
        self.fail(peer, self.explain(format_args!("reach rank {peer}"), fault))
    }

    /// The error for a `fault` in `action`, with its likely causes.
    fn explain(&self, action: impl Display, Fault { code, detail }: &Fault) -> Error {
        let error = self.endpoint.library.error(format_args!("{action}{detail}"), *code);
        let hint = match (self.endpoint.domain.info.chosen().provider(), *code) {
            ("cxi", sys::FI_ENOTCONN) => "; has it ended, or has it another VNI (SLINGSHOT_VNIS)?",
            ("shm", libc::EIO) => {
                "; if a seccomp filter or PR_SET_DUMPABLE forbids process_vm_readv or \
                 process_vm_writev, set FI_SHM_DISABLE_CMA=1"
            }
            _ => "",
        };
        limits::suspect(Error::new(error.kind(), format_args!("{error}{hint}")))
    }

    /// Gives up on `rank`, and returns the first reason to.
    #[cold]
    pub(super) fn fail(&mut self, rank: Rank, error: Error) -> Error {
        let peer = &mut self.peers[rank];
        if let (Some(links), None) = (&mut self.links, &peer.failure) {
            links.lost(rank, &error);
        }
        let error = peer.failure.get_or_insert(error).clone();
        peer.address = None;
        // A provider may never end these, and it has none of the caller's buffers for them.
        let buffered = (self.slots.operations(rank))
            .filter(|operation| operation.result.is_some())
            .filter_map(|operation| operation.ticket.take());
        for ticket in buffered.chain(peer.writes.abandon_flushes()) {
            self.events.push_back(Event::Completed { ticket, outcome: Err(error.clone()) });
        }
        error
    }

    /// Keeps `outcome` for `poll` to report, unless an earlier failure waits there.
    fn report(&mut self, outcome: Result<()>) {
        self.unreported = self.unreported.take().or(outcome.err());
    }

    /// Whether `poll` has something to report.
    #[inline(always)]
    pub(super) fn has_news(&self) -> bool {
        self.events.len() | self.arrivals.len() != 0 || self.unreported.is_some()
    }

    /// Drives the provider once. Returns whether it may have more to report.
    #[inline(always)]
    pub(super) fn reap(&mut self) -> bool {
        if self.has_chores() {
            let outcome = self.replenish();
            self.report(outcome);
        }
        let mut entries = [const { MaybeUninit::<sys::fi_cq_msg_entry>::uninit() }; BATCH];
        let queue = &self.endpoint.completions;
        // SAFETY: there is room for `BATCH` entries of the queue's format.
        let count = unsafe { call!(queue, ops.read(entries.as_mut_ptr().cast(), BATCH)) };
        let Some(entries) = entries.get(..count as usize) else {
            return count != -sys::FI_EAGAIN as isize && self.reap_error(-count as c_int);
        };
        self.activity.completions += entries.len() as u64;
        for entry in entries {
            // SAFETY: the provider has filled in `count` entries.
            let entry = unsafe { entry.assume_init_ref() };
            match self.slots.finish(entry.op_context) {
                (slot, Purpose::Write(peer, serial)) => {
                    self.retire(slot, peer);
                    self.written(peer, serial);
                }
                (slot, purpose) => self.finish(slot, purpose, Ok(entry.len)),
            }
        }
        entries.len() == BATCH
    }

    /// Reading the queue has failed with `code`. Returns whether to read it again.
    #[cold]
    fn reap_error(&mut self, mut code: c_int) -> bool {
        let (queue, mut entry) = (&self.endpoint.completions, sys::fi_cq_err_entry::default());
        if code == sys::FI_EAVAIL {
            // SAFETY: the entry has room for any version's.
            code = -unsafe { call!(queue, ops.readerr(&mut entry, 0)) } as c_int;
        }
        if code > 0 {
            self.report(Err(self.endpoint.library.error("read its completions", code)));
            return false;
        }
        let (mut room, data) = ([0; 128], entry.err_data.cast_const());
        // SAFETY: the entry's data lasts until the queue is read again, and the result is null or a
        // C string, in `room` or elsewhere.
        let detail =
            (entry.prov_errno != 0 && entry.prov_errno.abs() != entry.err.abs()).then(|| unsafe {
                let name =
                    call!(queue, ops.strerror(entry.prov_errno, data, room.as_mut_ptr(), 127));
                format!(" ({})", text(name))
            });
        let fault = Fault { code: entry.err.abs(), detail: detail.unwrap_or_default() };
        let (slot, purpose) = self.slots.finish(entry.op_context);
        self.activity.completions += 1;
        self.finish(slot, purpose, Err(&fault));
        true
    }

    /// Frees the slot of a post to `peer`.
    #[inline(always)]
    fn retire(&mut self, slot: Slot, peer: Rank) {
        self.peers[peer].in_flight -= 1;
        self.slots.release(slot);
    }

    /// An operation has ended, with the length received or a fault.
    #[inline(never)]
    fn finish(&mut self, slot: Slot, purpose: Purpose, ended: Result<usize, &Fault>) {
        let peer = match (purpose, ended) {
            (Purpose::Receive, Ok(len)) => return self.received(slot, len),
            // A stranger's message was too long, or its sender died part of the way.
            (Purpose::Receive, Err(_)) => return self.recycle(slot),
            // What a peer was doing to our memory has failed, which is that peer's trouble alone.
            (Purpose::None, _) if self.links.is_some() => return,
            (Purpose::None, _) => {
                return self.report(ended.map(drop).map_err(|fault| self.explain("go on", fault)));
            }
            (
                Purpose::Message(peer)
                | Purpose::Receipt(peer)
                | Purpose::Write(peer, _)
                | Purpose::Awaited(peer),
                _,
            ) => peer,
        };
        let outcome = ended.map(drop).map_err(|fault| self.fail_with(peer, fault));
        self.retire(slot, peer);
        match purpose {
            Purpose::Write(_, serial) => self.written(peer, serial),
            Purpose::Awaited(_) => self.completed(slot, peer, outcome),
            // No later call need concern this peer, so `poll` says that the message is lost.
            Purpose::Message(_) if self.links.is_none() => self.report(outcome),
            _ => {}
        }
    }

    pub(super) fn plan_sleep(&mut self, sleep: &mut Sleep) {
        // Reading the counter drives the provider, so that comes before the last look.
        let counter = self.endpoint.remote_accesses.as_ref();
        // SAFETY: the counter is open.
        let remote_accesses = counter.map_or(0, |counter| unsafe { call!(counter, ops.read()) });
        let completions = self.activity.completions;
        self.reap();
        // A completion may have made room for a post, though it gives no event.
        if completions != self.activity.completions || self.has_news() {
            return sleep.at_most(Duration::ZERO);
        }
        // A stand-alone endpoint times its own retries, as a peer may be stopped for long.
        let is_retrying = self.links.is_none() && self.activity.is_retrying();
        if is_retrying || !self.owed_receipts.is_empty() || self.held > 0 {
            sleep.at_most(RETRY_NAP);
        }
        match self.endpoint.descriptor.map(|it| (it, self.endpoint.prepare_to_sleep())) {
            Some((descriptor, 0)) => {
                sleep.watch(descriptor);
                sleep.at_most(LONGEST_SLEEP);
            }
            Some((_, sys::FI_EAGAIN)) => sleep.at_most(Duration::ZERO),
            _ => sleep.at_most(self.activity.nap(remote_accesses)),
        }
    }
}
