//! One rank of a conformance run.

use std::collections::{HashMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};
use std::{mem, thread};

use bytemuck::Pod;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::Check;
use super::buffer::{Buffer, part, read};
use super::team::Team;
use crate::{
    Atomic, Caps, Event, Interest, LocalSpan, Post, Posted, Rank, Remote, RemoteSpan, Result,
    Sleep, Ticket, Transport, Urgency,
};

/// The longest that anything may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_micros(100);

pub(super) struct Member<'a> {
    pub(super) rank: Rank,
    pub(super) size: usize,
    transport: &'a mut dyn Transport,
    /// Those that polling has brought, with their senders.
    pub(super) messages: VecDeque<(Rank, Vec<u8>)>,
    pub(super) team: &'a dyn Team,
    /// The check is over, and ranks may be gone.
    pub(super) has_left: bool,
    meetings: usize,
    tickets: u64,
    /// The operations that were pending, with the outcomes of those that no longer are.
    outcomes: HashMap<Ticket, Option<Result<()>>>,
    inbox: Vec<u8>,
}

impl<'a> Member<'a> {
    pub(super) fn new(team: &'a dyn Team, rank: Rank, transport: &'a mut dyn Transport) -> Self {
        let longest = (0..team.size()).map(|peer| transport.caps(peer).max_message).max();
        Self {
            rank,
            size: team.size(),
            transport,
            messages: VecDeque::new(),
            team,
            has_left: false,
            meetings: 0,
            tickets: 0,
            outcomes: HashMap::new(),
            inbox: vec![0; longest.unwrap_or(0)],
        }
    }

    /// Stops at the first check that fails, and says what was wrong.
    pub(super) fn run(mut self, checks: &[Check]) -> Result<(), String> {
        checks.iter().try_for_each(|(name, check)| {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                check(&mut self);
                if !self.has_left {
                    self.barrier();
                    assert!(self.messages.is_empty(), "a message came that nobody sent");
                    self.barrier();
                }
            }));
            outcome.map_err(|cause| {
                let text = cause.downcast_ref::<String>().map(String::as_str);
                let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("a panic");
                format!("`{name}` on rank {}: {text}", self.rank)
            })
        })
    }

    pub(super) fn transport(&mut self) -> &mut dyn Transport {
        self.transport
    }

    /// The rank after this one, in a ring.
    pub(super) fn next(&self) -> Rank {
        (self.rank + 1) % self.size
    }

    pub(super) fn caps(&mut self, peer: Rank) -> Caps {
        self.transport().caps(peer)
    }

    /// Polls once, and returns whether there was an event.
    pub(super) fn poll(&mut self) -> bool {
        let mut inbox = mem::take(&mut self.inbox);
        let event = self.transport().poll(&mut inbox).unwrap();
        self.inbox = inbox;
        match event {
            None => return false,
            Some(Event::Message { from, len }) => {
                self.messages.push_back((from, self.inbox[..len].into()))
            }
            Some(Event::Completed { ticket, outcome }) => {
                let earlier = self.outcomes.insert(ticket, Some(outcome));
                assert_eq!(earlier, Some(None), "{ticket:?} completed but was not pending");
            }
        }
        true
    }

    /// Sleeps as the transport says, but no longer than `limit`. Returns whether it ended sooner.
    pub(super) fn sleep(&mut self, interest: Interest, limit: Duration) -> bool {
        let mut sleep = Sleep::default();
        self.transport().arm(interest, &mut sleep).unwrap();
        let is_limited = sleep.limit().is_some_and(|own| own < limit);
        let timeout =
            Timespec::try_from(sleep.limit().map_or(limit, |own| own.min(limit))).unwrap();
        let mut watched: Vec<_> = (sleep.descriptors().iter())
            // SAFETY: the descriptors live as long as the transport.
            .map(|&descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let timed_out = rustix::event::poll(&mut watched, Some(&timeout)) == Ok(0);
        self.transport().disarm();
        is_limited || !timed_out
    }

    /// Takes `step` until it has a result.
    pub(super) fn repeat<T>(&mut self, mut step: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(result) = step(self) {
                return result;
            }
            self.check_patience(start);
        }
    }

    fn check_patience(&self, start: Instant) {
        if self.team.has_failed() {
            panic::resume_unwind(Box::new("another rank failed"));
        }
        assert!(start.elapsed() < PATIENCE, "a wait has not ended in {PATIENCE:?}");
    }

    /// Polls until `ready` has a result.
    pub(super) fn wait<T>(&mut self, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        self.repeat(|me| {
            let result = ready(me);
            if result.is_none() && !me.poll() {
                me.sleep(Interest::Everything, PAUSE);
            }
            result
        })
    }

    /// Lets time pass without serving anybody.
    pub(super) fn idle(&mut self) {
        // A simulated rank gives way only inside a call.
        self.transport().disarm();
        thread::sleep(PAUSE);
    }

    /// Meets the other ranks, and calls `meanwhile` until they have come.
    pub(super) fn barrier_with(&mut self, mut meanwhile: impl FnMut(&mut Self)) {
        self.meetings += 1;
        let (team, start) = (self.team, Instant::now());
        team.barrier(self.meetings, &mut || {
            meanwhile(self);
            self.check_patience(start);
        });
    }

    pub(super) fn barrier(&mut self) {
        self.barrier_with(|me| {
            if !me.poll() {
                me.sleep(Interest::Everything, PAUSE);
            }
        });
    }

    /// Every rank's `values`, by rank.
    pub(super) fn share_all<T: Pod>(&mut self, values: &[T]) -> Vec<Vec<T>> {
        let team = self.team;
        let all = team.gather(self.rank, bytemuck::cast_slice(values), &mut || self.barrier());
        let decode = |bytes: &Vec<u8>| {
            bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
        };
        all.iter().map(decode).collect()
    }

    /// Every rank's `value`, by rank.
    pub(super) fn share<T: Pod>(&mut self, value: T) -> Vec<T> {
        self.share_all(&[value]).concat()
    }

    /// Collective: whether `holds` on every rank.
    pub(super) fn everywhere(&mut self, holds: bool) -> bool {
        !self.share(u8::from(holds)).contains(&0)
    }

    /// Posts until the operation is accepted, and returns its ticket if it is pending.
    pub(super) fn start(
        &mut self,
        mut post: impl FnMut(&mut dyn Transport, Post) -> Result<Posted>,
    ) -> Option<Ticket> {
        self.tickets += 1;
        // Every bit of a ticket must come back.
        let ticket = Ticket(self.tickets.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let posted = self.wait(|me| {
            let posted = post(me.transport(), Post::new(ticket)).unwrap();
            (posted != Posted::QueueFull).then_some(posted)
        });
        (posted == Posted::Pending).then(|| {
            self.outcomes.insert(ticket, None);
            ticket
        })
    }

    /// Waits for the local completion of what [`Self::start`] gave.
    pub(super) fn finish(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.wait(|me| me.outcomes[&ticket].clone()).unwrap();
            self.outcomes.remove(&ticket);
        }
    }

    fn complete(&mut self, post: impl FnMut(&mut dyn Transport, Post) -> Result<Posted>) {
        let ticket = self.start(post);
        self.finish(ticket);
    }

    pub(super) fn put(&mut self, from: &[LocalSpan], remote: &Remote, to: &[RemoteSpan]) {
        // SAFETY: live spans.
        self.complete(|transport, post| unsafe { transport.put(from, remote, to, post) });
    }

    pub(super) fn get(&mut self, to: &[LocalSpan], remote: &Remote, from: &[RemoteSpan]) {
        // SAFETY: live spans.
        self.complete(|transport, post| unsafe { transport.get(to, remote, from, post) });
    }

    /// The bytes of `span`.
    pub(super) fn fetch(&mut self, remote: &Remote, span: RemoteSpan) -> Vec<u8> {
        let buffer = Buffer::new(&vec![0xaa; span.len]);
        self.get(&[buffer.all()], remote, &[span]);
        read(buffer.all())
    }

    pub(super) fn atomic(&mut self, remote: &Remote, atomic: Atomic, fetched: Option<LocalSpan>) {
        let fetched = fetched.map(|span| part(span, 0, atomic.scalar.size()).base);
        // SAFETY: live spans.
        self.complete(|transport, post| unsafe { transport.atomic(remote, atomic, fetched, post) });
    }

    pub(super) fn flush(&mut self, peer: Rank) {
        self.complete(|transport, post| transport.flush(peer, post.ticket));
    }

    pub(super) fn send(&mut self, peer: Rank, parts: &[&[u8]], urgency: Urgency) {
        let ticket = self.start(|transport, _| transport.send(peer, parts, urgency));
        assert_eq!(ticket, None, "a send is pending");
    }

    pub(super) fn receive(&mut self) -> (Rank, Vec<u8>) {
        self.wait(|me| me.messages.pop_front())
    }
}
