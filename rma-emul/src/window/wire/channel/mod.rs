//! An origin's record of what it has asked of one peer, over all windows.
#![allow(unsafe_code)]

mod posts;

use std::collections::VecDeque;

use farside_transport::{Atomic, AtomicOp, LocalSpan, Rank, Urgency};

use super::super::flush::Completion;
use super::super::walk::scatter;
use super::claims::Claims;
use super::fault::{Faults, Issuer, Thread};
use super::{ANSWER_WANTED, Action, FAULT, GRANTED, Order, PREAMBLE, REFUSED, SKIPPED, preamble};
use crate::datatype::Run;
use crate::engine::kind;
use crate::error::bail;
use crate::link::Link;
use crate::request::{RequestId, Requests};
use crate::{Result, Status};

/// These bound the memory that an origin makes a peer, and itself, hold.
const MOST_UNANSWERED: u64 = 64;
const MOST_POSTED: usize = 1024;

/// The channels to all peers, each made on first use.
pub(crate) struct Channels {
    by_peer: Vec<Option<Box<Channel>>>,
    /// The peers that may have work outstanding.
    busy: Vec<Rank>,
    /// Some channel may hold orders that are not sent yet.
    holding: bool,
}

impl Channels {
    pub(crate) fn new(ranks: usize) -> Self {
        Self { by_peer: (0..ranks).map(|_| None).collect(), busy: Vec::new(), holding: false }
    }

    #[inline]
    pub(in crate::window) fn to(&mut self, peer: Rank) -> &mut Channel {
        self.by_peer[peer].get_or_insert_with(|| Channel::open(peer))
    }

    /// The channel to `peer`, which is about to be given work.
    #[inline]
    pub(in crate::window) fn for_work(&mut self, peer: Rank) -> &mut Channel {
        self.holding = true;
        let channel = self.for_post(peer);
        channel.is_plain = false;
        channel
    }

    /// As [`for_work`](Self::for_work), for work that is not held back.
    #[inline(always)]
    pub(in crate::window) fn for_post(&mut self, peer: Rank) -> &mut Channel {
        let channel = self.by_peer[peer].get_or_insert_with(|| Channel::open(peer));
        if !channel.listed {
            std::hint::cold_path();
            channel.listed = true;
            self.busy.push(peer);
        }
        channel
    }

    /// Calls `each` with every channel that has work outstanding.
    pub(in crate::window) fn for_each_busy(&mut self, mut each: impl FnMut(&mut Channel)) {
        self.busy.retain(|&peer| {
            self.by_peer[peer].as_deref_mut().is_some_and(|channel| {
                channel.listed = !channel.is_idle();
                if channel.listed {
                    each(channel);
                }
                channel.listed
            })
        });
    }

    /// Sends the orders that were held for a flush: a rank that waits has no more to add. Returns
    /// whether there may have been any.
    #[inline]
    pub(crate) fn send_held(&mut self, link: &mut Link, requests: &mut Requests) -> bool {
        let held = std::mem::take(&mut self.holding);
        if held {
            self.for_each_busy(|channel| {
                channel.send(link, false);
                channel.finish_requests(requests);
            });
        }
        held
    }

    /// Takes an answer or a fault from `peer`.
    pub(crate) fn answered(
        &mut self,
        requests: &mut Requests,
        peer: Rank,
        message: &[u8],
    ) -> Result<()> {
        let channel = self.to(peer);
        let understood = match message.split_at_checked(PREAMBLE) {
            Some((preamble, order)) if preamble[1] == FAULT => channel.faults.refused(peer, order),
            Some((_, data)) => channel.take_answer(data),
            None => None,
        };
        if understood.is_none() {
            bail!(Other, "rank {peer} sent an answer that fits no order");
        }
        channel.finish_requests(requests);
        Ok(())
    }

    /// Notes that the operation which was posted as `serial` is locally complete.
    pub(crate) fn finished(
        &mut self,
        requests: &mut Requests,
        peer: Rank,
        serial: u64,
        outcome: Result<()>,
    ) {
        let channel = self.to(peer);
        let issuer = channel.posted[(serial - channel.posted_before) as usize].take();
        if let (Some(issuer), Err(error)) = (issuer, outcome) {
            channel.faults.note(issuer, error);
        }
        while channel.posted.front() == Some(&None) {
            channel.posted.pop_front();
            channel.posted_before += 1;
        }
        channel.finish_requests(requests);
    }
}

/// A point in a channel's history.
#[derive(Clone, Copy)]
pub(in crate::window) struct Mark {
    answers: u64,
    posts: u64,
}

/// Where part of an answer goes.
struct Sink {
    /// What the run's offset counts from.
    base: LocalSpan,
    run: Run,
    /// On the first of an order, whose verdict comes before it: who issued that.
    first: Option<Thread>,
}

#[derive(Default)]
pub(in crate::window) struct Channel {
    peer: Rank,
    listed: bool,
    /// A flush is known to need nothing but the transport's own.
    is_plain: bool,

    /// Room for a message, which grows as far as is needed, and the bytes of orders in it.
    batch: Vec<u8>,
    batched: usize,
    /// The bytes after the preamble of its answer, and the sinks that they go to.
    batch_answer: usize,
    batch_sinks: usize,
    sinks: VecDeque<Sink>,
    /// For each answer that is awaited, how many of the sinks are its.
    awaited: VecDeque<usize>,
    answers: u64,
    /// What `answers` will be when all that was sent and fetches is answered.
    last_fetch: u64,
    /// Since an answer was last asked for, there were orders that write, or signals.
    unconfirmed_writes: bool,
    unconfirmed_signals: bool,

    /// Each operation given to the transport, from the oldest that is not complete.
    posted: VecDeque<Option<Issuer>>,
    posted_before: u64,
    /// Since the transport was last flushed, it was given operations that write, or signals.
    unflushed: bool,
    unflushed_signals: bool,
    claims: Claims,
    /// Posts before this are known to be complete at the target.
    settled_before: u64,
    /// The last post that flushes the transport, or that would have if it had been needed.
    last_flush: u64,

    faults: Faults,
    requests: VecDeque<(Mark, Issuer, RequestId)>,
}

impl Channel {
    /// Stands for the window in operations whose failure any wait on the channel should report.
    pub(in crate::window) const CONTROL: u32 = super::fault::ANY_WINDOW;

    #[cold]
    #[inline(never)]
    fn open(peer: Rank) -> Box<Self> {
        Box::new(Self { peer, ..Self::default() })
    }

    pub(in crate::window) fn peer(&self) -> Rank {
        self.peer
    }

    fn is_idle(&self) -> bool {
        self.batched == 0
            && self.awaited.is_empty()
            && self.posted.is_empty()
            && self.faults.is_empty()
            && self.requests.is_empty()
            && !(self.unconfirmed_writes || self.unconfirmed_signals)
            && !(self.unflushed || self.unflushed_signals)
    }

    #[inline]
    pub(in crate::window) fn has_room(&self, link: &Link) -> bool {
        (self.awaited.len() as u64) < MOST_UNANSWERED
            && self.posted.len() < MOST_POSTED
            && !link.is_congested(self.peer)
    }

    /// The most bytes that one more order can carry and fetch. If that is less than `least`, which
    /// fits any message, the batch is sent to make room.
    #[inline]
    pub(super) fn room(&mut self, link: &mut Link, least: usize) -> usize {
        let most = super::longest_order(link.caps(self.peer));
        let used = self.batched.max(self.batch_answer);
        if used + least > most {
            self.send(link, false);
            return most;
        }
        most - used
    }

    /// Adds `order`, for which there is room, and returns where its payload is to be written.
    #[inline(always)]
    pub(super) fn push(&mut self, action: Action, order: Order) -> *mut u8 {
        let (payload, fetched) = order.sizes(action);
        let start = self.batched + size_of::<Order>();
        if self.batch.len() < start + payload {
            self.batch.resize((start + payload).next_power_of_two(), 0);
        }
        self.batch[self.batched..start].copy_from_slice(bytemuck::bytes_of(&order));
        self.batched = start + payload;
        match action {
            Action::Put | Action::Accumulate => self.unconfirmed_writes = true,
            Action::Signal => self.unconfirmed_signals = true,
            _ => self.batch_answer += 1 + fetched,
        }
        self.batch[start..].as_mut_ptr()
    }

    /// Says where the next bytes that the last order fetches go. Each such order has a `first`.
    ///
    /// # Safety
    /// The blocks of `run`, counted from `base`, are writable until local completion.
    #[inline]
    pub(super) unsafe fn push_sink(&mut self, base: *mut u8, run: Run, first: bool) {
        self.sinks.push_back(Sink {
            base: LocalSpan::new(base, 0),
            run,
            first: first.then(Thread::current),
        });
        self.batch_sinks += 1;
    }

    /// Orders `atomic` on a word of the control block of `window`.
    ///
    /// # Safety
    /// `fetched` is writable for a word until local completion.
    pub(in crate::window) unsafe fn order_control(
        &mut self,
        link: &mut Link,
        window: u32,
        atomic: Atomic,
        fetched: Option<*mut u8>,
    ) {
        let action = if fetched.is_some() { Action::FetchSignal } else { Action::Signal };
        let order = Order {
            op: AtomicOp::ALL.iter().position(|&op| op == atomic.op).unwrap_or_default() as u8,
            has_payload: 1,
            stride: atomic.compare as i64,
            ..Order::new(action, window, Run::block(atomic.offset as isize, 8))
        };
        self.room(link, 8);
        // SAFETY: the payload is a word, and the caller lends `fetched`.
        unsafe {
            self.push(action, order).cast::<u64>().write_unaligned(atomic.operand);
            if let Some(fetched) = fetched {
                self.push_sink(fetched, Run::block(0, 8), true);
            }
        }
    }

    /// Sends the batch, and asks for an answer if it has writes, as their flush is sure to come.
    pub(in crate::window) fn send_now(&mut self, link: &mut Link, flush_follows: bool) {
        self.send(link, flush_follows && self.unconfirmed_writes);
    }

    /// Sends the batch. With `ask`, it is answered even if it fetches nothing, or is empty.
    #[inline]
    fn send(&mut self, link: &mut Link, ask: bool) {
        let fetches = self.batch_sinks > 0;
        if ask || fetches {
            self.awaited.push_back(std::mem::take(&mut self.batch_sinks));
            (self.batch_answer, self.unconfirmed_writes, self.unconfirmed_signals) =
                (0, false, false);
            if fetches {
                self.last_fetch = self.answers + self.awaited.len() as u64;
            }
        }
        if ask || self.batched > 0 {
            let preamble =
                preamble(kind::WINDOW_ORDERS, if ask || fetches { ANSWER_WANTED } else { 0 });
            let orders = &self.batch[..std::mem::take(&mut self.batched)];
            link.send(self.peer, &[&preamble, orders], Urgency::Urgent);
        }
    }

    /// Does what it takes for the operations so far to come as far as `completion`, and returns
    /// the point at which they have.
    #[inline]
    pub(in crate::window) fn mark(&mut self, link: &mut Link, completion: Completion) -> Mark {
        if completion >= Completion::Ordered {
            if self.unflushed || completion == Completion::Everything && self.unflushed_signals {
                (self.unflushed, self.unflushed_signals) = (false, false);
                link.flush(self.peer, self.start_posted(Self::CONTROL, false));
            }
            self.last_flush = self.posts();
        }
        let ask = match completion {
            Completion::Local | Completion::Sent | Completion::Ordered => false,
            Completion::Remote | Completion::Closing => self.unconfirmed_writes,
            Completion::Everything => self.unconfirmed_writes || self.unconfirmed_signals,
        };
        if ask || self.batch_sinks > 0 || completion == Completion::Sent {
            self.send(link, ask);
        }
        let all_answers = self.answers + self.awaited.len() as u64;
        let answers = if completion >= Completion::Remote { all_answers } else { self.last_fetch };
        Mark { answers, posts: self.posts() }
    }

    #[inline]
    pub(in crate::window) fn has_reached(&self, mark: Mark) -> bool {
        self.answers >= mark.answers && self.posted_before >= mark.posts
    }

    /// Finishes the request `id` when the operations so far are locally complete.
    pub(in crate::window) fn finish_when_local(
        &mut self,
        link: &mut Link,
        requests: &mut Requests,
        window: u32,
        id: RequestId,
    ) {
        // The first fetch of a burst leaves at once. The others share a message, which the next step
        // sends, at the latest when the first is answered.
        let mark = if self.batch_sinks > 0 && !self.awaited.is_empty() {
            Mark { answers: self.answers + self.awaited.len() as u64 + 1, posts: self.posts() }
        } else {
            self.mark(link, Completion::Local)
        };
        self.requests.push_back((mark, Issuer::here(window), id));
        // Otherwise it is left to the next step, which sends the orders with any that follow.
        if self.batched == 0 {
            self.finish_requests(requests);
        }
    }

    #[inline]
    fn finish_requests(&mut self, requests: &mut Requests) {
        while let Some(&(mark, issuer, id)) = self.requests.front()
            && self.has_reached(mark)
        {
            self.requests.pop_front();
            requests.finish(
                id,
                self.faults.take(issuer, Completion::Local).map(|()| Status::default()),
            );
        }
    }

    /// The first fault that a wait for `completion` on `window` by this thread should report.
    #[inline]
    pub(in crate::window) fn take_fault(
        &mut self,
        window: u32,
        completion: Completion,
    ) -> Result<()> {
        if self.faults.is_empty() {
            Ok(())
        } else {
            self.faults.take(Issuer::here(window), completion)
        }
    }

    #[inline]
    fn take_answer(&mut self, mut data: &[u8]) -> Option<()> {
        let mut verdict = GRANTED;
        for _ in 0..self.awaited.pop_front()? {
            let Sink { base, run, first } = self.sinks.pop_front()?;
            if let Some(thread) = first {
                verdict = *data.split_off_first().filter(|&&verdict| verdict <= SKIPPED)?;
                if verdict == REFUSED {
                    self.faults.assign_fetch(thread)?;
                }
            }
            let bytes = data.split_off(..run.bytes())?;
            if verdict == GRANTED {
                // SAFETY: whoever pushed the sink lends it until this answer is counted.
                unsafe { scatter(base.base, run, bytes.as_ptr()) };
            }
        }
        self.answers += 1;
        data.is_empty().then_some(())
    }
}
