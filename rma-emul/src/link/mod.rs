//! The transport with its back-pressure absorbed: whatever is handed over here goes out, in order
//! for each peer, as soon as there is room.
#![allow(unsafe_code)]

mod meter;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use farside_transport::Direction;
use farside_transport::{
    Atomic, Caps, Event, LocalSpan, Post, Posted, Rank, Remote, Ticket, Transport, Urgency,
};
use meter::Meter;
use slab::Slab;

use crate::engine::Owner;
use crate::error::bail;
use crate::{Error, Result};

/// Stands for all operations that nobody is told of. No slab grows this far.
const UNWATCHED: Ticket = Ticket(u64::MAX);

/// What [`Link::poll`] found.
pub(crate) enum Incoming {
    /// A message, now at the start of the inbox.
    Message { from: Rank, len: usize },
    /// A one-sided operation is locally complete.
    Finished(Owner, Result<()>),
    /// Nothing to handle, but something moved: there may be room to send again.
    Progress,
}

enum Operation {
    Transfer { direction: Direction, local: LocalSpan, remote: Remote, offset: usize },
    Atomic { remote: Remote, atomic: Atomic, fetched: Option<LocalSpan> },
    Flush,
}

enum Queued {
    Message(Vec<u8>, Urgency),
    Operation(Operation, Ticket),
}

/// An operation, which the transport may see as several.
struct Unfinished {
    owner: Owner,
    parts: usize,
    outcome: Result<()>,
    /// The peer whose meter each part passes, and the bytes that it counts for.
    metered: Option<(Rank, usize)>,
}

pub(crate) struct Link {
    pub(crate) transport: Box<dyn Transport>,
    rank: Rank,
    caps: Vec<Caps>,
    /// Has an entry only for a peer that is congested.
    backlogs: BTreeMap<Rank, VecDeque<Queued>>,
    /// Transfers and flushes for these peers pass a meter first.
    meters: BTreeMap<Rank, Meter<(Operation, Ticket)>>,
    /// Some meter may let more pass.
    is_refunded: bool,
    to_self: VecDeque<Vec<u8>>,
    unfinished: Slab<Unfinished>,
    finished: VecDeque<(Owner, Result<()>)>,
    /// A message that was lost leaves some rank waiting for ever, so this ends all communication.
    failure: Option<Error>,
}

impl Link {
    pub(crate) fn new(transport: Box<dyn Transport>, rank: Rank, size: usize) -> Self {
        Self {
            caps: (0..size).map(|peer| transport.caps(peer)).collect(),
            transport,
            rank,
            backlogs: BTreeMap::new(),
            meters: BTreeMap::new(),
            is_refunded: false,
            to_self: VecDeque::new(),
            unfinished: Slab::new(),
            finished: VecDeque::new(),
            failure: None,
        }
    }

    /// From now on only this library's own code touches the program's memory: no kernel or NIC.
    pub(crate) fn keep_to_messages(&mut self) {
        for caps in &mut self.caps {
            (caps.pack_below, caps.reaches_registered, caps.offloaded) = (usize::MAX, false, false);
        }
    }

    /// Keeps transfers to and from `peer` from delaying messages for long. That takes a network like
    /// TCP, which may be slow and carries both in one stream.
    pub(crate) fn keep_responsive(&mut self, peer: Rank) {
        let caps = &mut self.caps[peer];
        if caps.pack_below > 1 && !caps.offloaded && !caps.maps_memory {
            caps.max_transfer = caps.max_transfer.min(meter::PART);
            self.meters.insert(peer, Meter::new());
        }
    }

    /// Whether a transfer of `len` bytes may take a short cut to the transport.
    #[inline]
    pub(crate) fn is_one_post(&self, peer: Rank, len: usize) -> bool {
        len <= self.caps[peer].max_transfer && !self.meters.contains_key(&peer)
    }

    /// The number of ranks in the job.
    pub(crate) fn ranks(&self) -> usize {
        self.caps.len()
    }

    #[inline]
    pub(crate) fn caps(&self, peer: Rank) -> &Caps {
        &self.caps[peer]
    }

    /// Whether more traffic for `peer` would only pile up here. Whoever has much to send waits.
    #[inline]
    pub(crate) fn is_congested(&self, peer: Rank) -> bool {
        self.has_backlog() && self.backlogs.contains_key(&peer)
    }

    /// Whether anything waits for room, which a short cut to the transport could keep from it.
    #[inline(always)]
    pub(crate) fn has_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }

    /// Whether something here moves only if this rank polls, though nothing may wake it.
    #[inline]
    pub(crate) fn needs_polling(&self) -> bool {
        self.is_refunded
            || !(self.backlogs.is_empty() && self.to_self.is_empty() && self.finished.is_empty())
    }

    /// Whether the transport may still touch a caller's buffer.
    pub(crate) fn holds_buffers(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Sends `parts`, joined, as one message of at most `max_message` bytes. They are copied.
    #[inline]
    pub(crate) fn send(&mut self, peer: Rank, parts: &[&[u8]], urgency: Urgency) {
        if peer == self.rank {
            self.to_self.push_back(parts.concat());
        } else if self.is_congested(peer) || !self.try_send(peer, parts, urgency) {
            self.hold(peer, Queued::Message(parts.concat(), urgency));
        }
    }

    /// Sends an urgent `message` to another rank, ahead of whatever waits for room.
    pub(crate) fn send_first(&mut self, peer: Rank, message: Vec<u8>) {
        if !self.try_send(peer, &[&message], Urgency::Urgent) {
            let backlog = self.backlogs.entry(peer).or_default();
            backlog.push_front(Queued::Message(message, Urgency::Urgent));
        }
    }

    /// Moves `local` to or from `offset` in `remote`. `owner` hears of it once, through `poll`.
    ///
    /// # Safety
    /// `local` stays valid, and for a get writable, until then.
    pub(crate) unsafe fn transfer(
        &mut self,
        direction: Direction,
        local: LocalSpan,
        remote: &Remote,
        offset: usize,
        owner: Owner,
    ) {
        let step = self.caps[remote.peer()].max_transfer;
        let parts = local.len.div_ceil(step).max(1);
        let (ticket, bytes) = (self.expect(owner, parts), step.min(local.len));
        if self.meters.contains_key(&remote.peer()) {
            self.unfinished[ticket.0 as usize].metered = Some((remote.peer(), bytes));
        }
        for start in (0..parts).map(|part| part * step) {
            let local = LocalSpan::new(local.base.wrapping_add(start), step.min(local.len - start));
            let part = Operation::Transfer {
                direction,
                local,
                remote: remote.clone(),
                offset: offset + start,
            };
            self.post_metered(remote.peer(), bytes, part, ticket);
        }
    }

    /// Applies one of the transport's own atomics. `owner` hears of it through `poll`.
    ///
    /// # Safety
    /// `fetched` stays writable for one element until then.
    pub(crate) unsafe fn atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        owner: Owner,
    ) {
        let fetched = fetched.map(|at| LocalSpan::new(at, atomic.scalar.size()));
        let ticket = self.expect(owner, 1);
        let operation = Operation::Atomic { remote: remote.clone(), atomic, fetched };
        self.post(remote.peer(), operation, ticket);
    }

    /// Applies an atomic that fetches nothing, and that this rank does not wait for. Others may, so
    /// its failure is as bad as a lost message.
    pub(crate) fn signal(&mut self, remote: &Remote, atomic: Atomic) {
        let operation = Operation::Atomic { remote: remote.clone(), atomic, fetched: None };
        self.post(remote.peer(), operation, UNWATCHED);
    }

    /// Has `post` give the transport one operation at once, unless any must wait for room. Only if
    /// that is `Pending` is there an `owner` to hear of it. `QueueFull` stands for errors too: the
    /// operation is then for [`transfer`](Self::transfer) or [`atomic`](Self::atomic).
    #[inline(always)]
    pub(crate) fn try_start(
        &mut self,
        post: impl FnOnce(&mut dyn Transport, Post) -> farside_transport::Result<Posted>,
        owner: impl FnOnce() -> Owner,
    ) -> Posted {
        if self.has_backlog() {
            return Posted::QueueFull;
        }
        let ticket = Ticket(self.unfinished.vacant_key() as u64);
        match post(&mut *self.transport, Post::new(ticket)) {
            Ok(Posted::Done) => Posted::Done,
            Ok(Posted::QueueFull) | Err(_) => Posted::QueueFull,
            Ok(_) => {
                self.expect(owner(), 1);
                Posted::Pending
            }
        }
    }

    /// Tells `owner` when all transfers and atomics for `peer` so far are visible there.
    pub(crate) fn flush(&mut self, peer: Rank, owner: Owner) {
        let ticket = self.expect(owner, 1);
        self.post_metered(peer, 0, Operation::Flush, ticket);
    }

    /// Moves things along, and returns the next thing to handle.
    #[inline]
    pub(crate) fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Incoming>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.needs_polling()
            && let Some(incoming) = self.poll_queues(inbox)
        {
            return Ok(Some(incoming));
        }
        Ok(match self.transport.poll(inbox)? {
            Some(Event::Message { from, len }) if from < self.caps.len() => {
                Some(Incoming::Message { from, len })
            }
            Some(Event::Completed { ticket, outcome }) => {
                self.complete(ticket, outcome.map_err(Error::from));
                let finished = self.finished.pop_front();
                Some(
                    finished
                        .map_or(Incoming::Progress, |(owner, how)| Incoming::Finished(owner, how)),
                )
            }
            Some(other) => bail!(Other, "the transport reported {other:?}"),
            None => None,
        })
    }

    fn poll_queues(&mut self, inbox: &mut [u8]) -> Option<Incoming> {
        if std::mem::take(&mut self.is_refunded) {
            self.drain_meters();
            return Some(Incoming::Progress);
        }
        if let Some((owner, outcome)) = self.finished.pop_front() {
            return Some(Incoming::Finished(owner, outcome));
        }
        if let Some(message) = self.to_self.pop_front() {
            inbox[..message.len()].copy_from_slice(&message);
            return Some(Incoming::Message { from: self.rank, len: message.len() });
        }
        let mut moved = false;
        let mut backlogs = std::mem::take(&mut self.backlogs);
        backlogs.retain(|&peer, backlog| {
            while backlog.front().is_some_and(|queued| match queued {
                Queued::Message(bytes, urgency) => self.try_send(peer, &[bytes], *urgency),
                Queued::Operation(operation, ticket) => self.try_post(peer, operation, *ticket),
            }) {
                backlog.pop_front();
                moved = true;
            }
            !backlog.is_empty()
        });
        self.backlogs = backlogs;
        moved.then_some(Incoming::Progress)
    }

    #[cold]
    fn hold(&mut self, peer: Rank, queued: Queued) {
        self.backlogs.entry(peer).or_default().push_back(queued);
    }

    /// Returns false if it has to be tried again.
    #[inline]
    fn try_send(&mut self, peer: Rank, parts: &[&[u8]], urgency: Urgency) -> bool {
        match self.transport.send(peer, parts, urgency) {
            Ok(posted) => posted != Posted::QueueFull,
            Err(error) => {
                self.failure.get_or_insert(error.into());
                true
            }
        }
    }

    fn expect(&mut self, owner: Owner, parts: usize) -> Ticket {
        let unfinished = Unfinished { owner, parts, outcome: Ok(()), metered: None };
        Ticket(self.unfinished.insert(unfinished) as u64)
    }

    fn post_metered(&mut self, peer: Rank, bytes: usize, operation: Operation, ticket: Ticket) {
        match self.meters.get_mut(&peer) {
            Some(meter) => {
                meter.push(bytes, (operation, ticket));
                self.drain_meters();
            }
            None => self.post(peer, operation, ticket),
        }
    }

    fn drain_meters(&mut self) {
        while let Some((peer, (operation, ticket))) =
            self.meters.iter_mut().find_map(|(&peer, meter)| Some((peer, meter.pop()?)))
        {
            self.post(peer, operation, ticket);
        }
    }

    fn post(&mut self, peer: Rank, operation: Operation, ticket: Ticket) {
        if self.is_congested(peer) || !self.try_post(peer, &operation, ticket) {
            self.hold(peer, Queued::Operation(operation, ticket));
        }
    }

    /// Returns false if it has to be tried again.
    fn try_post(&mut self, peer: Rank, operation: &Operation, ticket: Ticket) -> bool {
        let (transport, post) = (&mut self.transport, Post::new(ticket));
        // SAFETY: whoever called `transfer` or `atomic` lends the local memory until its owner is
        // told, which is after the transport has reported local completion.
        let posted = unsafe {
            match *operation {
                Operation::Transfer { direction, local, ref remote, offset } => {
                    direction.post(&mut **transport, (local, remote, offset), post)
                }
                Operation::Atomic { ref remote, atomic, fetched } => {
                    transport.atomic(remote, atomic, fetched.map(|span| span.base), post)
                }
                Operation::Flush => transport.flush(peer, ticket),
            }
        };
        match posted {
            Ok(Posted::QueueFull) => return false,
            Ok(Posted::Done) => self.complete(ticket, Ok(())),
            Ok(_) => {}
            Err(error) => self.complete(ticket, Err(error.into())),
        }
        true
    }

    fn complete(&mut self, ticket: Ticket, outcome: Result<()>) {
        if ticket == UNWATCHED {
            self.failure = self.failure.take().or(outcome.err());
            return;
        }
        let index = ticket.0 as usize;
        let unfinished = &mut self.unfinished[index];
        if unfinished.outcome.is_ok() {
            unfinished.outcome = outcome;
        }
        if let Some((peer, bytes)) = unfinished.metered {
            self.meters.entry(peer).and_modify(|meter| meter.refund(bytes));
            self.is_refunded = true;
        }
        unfinished.parts -= 1;
        if unfinished.parts == 0 {
            let Unfinished { owner, outcome, .. } = self.unfinished.remove(index);
            self.finished.push_back((owner, outcome));
        }
    }
}
