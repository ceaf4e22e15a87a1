//! All that an endpoint knows, behind one lock. Nothing here waits or runs a user's code.

mod exposed;
mod fuse;
mod imports;
mod links;
mod operations;
mod streams;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

use self::exposed::Exposed;
use self::fuse::Fuse;
pub(super) use self::imports::{Borrowed, Import};
use self::links::Link;
pub(super) use self::links::LinkId;
pub(super) use self::operations::{Finish, Operation};
pub(super) use self::wire::Message;
use super::Stream;
use super::driver::Driver;
use super::pending::Queue;
use crate::{Caps, Error, ErrorKind, Event, Interest, LinkEvent, Rank, Result, Sleep, Transport};

/// A thread that spins looks at the links once in so many steps, as that may take a system call.
const LINKS_EVERY: u64 = 32;
/// Nothing tells when a refused post would be accepted. It is tried again after an eighth of the time
/// since any was, within these limits.
const SHORTEST_RETRY: Duration = Duration::from_micros(50);
const LONGEST_RETRY: Duration = Duration::from_millis(50);

/// When to wake, and a number that tells apart equal times.
pub(super) type Timer = (Instant, u64);

pub(super) struct Engine {
    /// It closes first, which ends its use of the memory in later fields.
    transport: Fuse,
    caps: Caps,
    operations: Slab<Operation>,
    exposed: Exposed,
    links: BTreeMap<Rank, Link>,
    listeners: BTreeMap<u64, Arc<Queue<Stream>>>,
    timers: BTreeMap<Timer, Waker>,
    /// Links with something that the transport has refused for now.
    stalled: BTreeSet<Rank>,
    stalled_since: Option<Instant>,
    /// Links that end once their last messages have been read.
    failing: BTreeMap<Rank, Error>,
    /// When to look for silent peers next, if any could be.
    next_beat: Option<Instant>,
    /// When to stop waiting for peers, once the endpoint is closing.
    closes_by: Option<Instant>,
    /// Why the transport cannot be used any more.
    failure: Option<Error>,
    steps: u64,
    serial: u64,
    inbox: Vec<u8>,
    driver: Weak<Driver>,

    pub(super) patience: Duration,
    /// Something has been started that a sleeping helper would not see to.
    pub(super) has_new_work: bool,
    /// What may run any code, or need the lock.
    pub(super) afterwards: Vec<Box<dyn FnOnce() + Send>>,
}

/// The error for a peer that says what no endpoint would.
#[cold]
fn nonsense() -> Error {
    Error::new(ErrorKind::Failed, "the peer breaks the protocol")
}

impl Engine {
    pub(super) fn new(transport: Box<dyn Transport>, driver: Weak<Driver>) -> Self {
        Self {
            caps: transport.caps(0),
            transport: Fuse::new(transport),
            operations: Slab::new(),
            exposed: Exposed::default(),
            links: BTreeMap::new(),
            listeners: BTreeMap::new(),
            timers: BTreeMap::new(),
            stalled: BTreeSet::new(),
            stalled_since: None,
            failing: BTreeMap::new(),
            next_beat: None,
            closes_by: None,
            failure: None,
            steps: 0,
            serial: 0,
            inbox: vec![0; Caps::MAX_MESSAGE],
            driver,
            patience: Duration::from_secs(10),
            has_new_work: false,
            afterwards: Vec::new(),
        }
    }

    fn later(&mut self, task: impl FnOnce() + Send + 'static) {
        self.afterwards.push(Box::new(task));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Does what can be done now, and returns whether there was anything.
    pub(super) fn step(&mut self, is_thorough: bool) -> bool {
        self.steps += 1;
        let is_thorough = is_thorough || self.steps.is_multiple_of(LINKS_EVERY);
        if is_thorough {
            self.mind_the_time();
        }
        if self.failure.is_some() {
            return false;
        }
        self.try_step(is_thorough).unwrap_or_else(|why| {
            self.break_down(why);
            true
        })
    }

    fn try_step(&mut self, looks_at_links: bool) -> Result<bool> {
        let mut found_work = false;
        while looks_at_links && let Some(event) = self.transport.with(|it| it.poll_links())? {
            match event {
                LinkEvent::Joined(rank) => self.joined(rank),
                LinkEvent::Left(rank, why) => self.fail(rank, why),
            }
            found_work = true;
        }
        let failing = Vec::from_iter(self.failing.keys().copied());
        let mut inbox = mem::take(&mut self.inbox);
        let polled = self.poll(&mut inbox);
        self.inbox = inbox;
        found_work |= polled? || !failing.is_empty();
        for rank in failing {
            if self.links.get(&rank).is_some_and(|link| link.heard_in != self.steps)
                && let Some(why) = self.failing.remove(&rank)
            {
                self.end_link(rank, why, false);
            }
        }
        if !self.stalled.is_empty() {
            // The first may take all the room that there is, so each is first in its turn.
            let mut stalled = Vec::from_iter(mem::take(&mut self.stalled));
            let first = self.steps as usize % stalled.len();
            stalled.rotate_left(first);
            stalled.into_iter().for_each(|rank| self.advance(rank));
        }
        Ok(found_work)
    }

    /// Gives every link a turn, but leaves the lock in time for others.
    fn poll(&mut self, inbox: &mut [u8]) -> Result<bool> {
        for count in 0..64 + self.links.len() {
            match self.transport.with(|it| it.poll(inbox))? {
                None => return Ok(count > 0),
                Some(Event::Completed { ticket, outcome }) => self.completed(ticket, outcome),
                Some(Event::Message { from, len }) => {
                    let Some(link) = self.links.get_mut(&from) else { continue };
                    (link.heard_in, link.silent_beats) = (self.steps, 0);
                    match self.receive(from, &inbox[..len]) {
                        Some(()) => self.advance(from),
                        None => self.end_link(from, nonsense(), true),
                    }
                }
            }
        }
        Ok(true)
    }

    /// Acts on a message, or returns nothing if it makes no sense.
    fn receive(&mut self, from: Rank, message: &[u8]) -> Option<()> {
        let (message, bytes) = Message::read(message)?;
        match message {
            Message::Open { listener } => self.opened_by(from, listener, bytes)?,
            Message::Borrow { region, len } => self.lend(from, region, len),
            Message::Atomic { .. } | Message::Notify { .. } => self.serve(from, message, bytes)?,
            Message::Bye {} => {
                self.reply(from, Ok(0), &[]);
                self.links.get_mut(&from)?.is_leaving = true;
            }
            Message::Ping {} => self.reply(from, Ok(0), &[]),
            Message::Answer { value } => self.answered(from, Ok((value, bytes)))?,
            Message::Refusal { reason } => {
                self.answered(from, Err(wire::Reason::numbered(reason)?))?
            }
            Message::Recall { region } => self.recalled(from, region),
            Message::GiveBack { region } => self.given_back(from, region)?,
            Message::Data {}
            | Message::EndOfData {}
            | Message::Credit { .. }
            | Message::Nudge {} => {
                self.feed_pipe(from, message, bytes)?;
            }
            Message::Beat {} => {}
            Message::Done {} => self.links.get_mut(&from)?.has_heard_done = true,
        }
        Some(())
    }

    fn mind_the_time(&mut self) {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|it| it.key().0 <= now) {
            let waker = timer.remove();
            self.later(|| waker.wake());
        }
        if self.next_beat.take_if(|due| *due <= now).is_some() {
            self.beat();
        }
    }

    #[cold]
    pub(super) fn break_down(&mut self, why: Error) {
        self.failure = Some(why.clone());
        self.end_all_links(&why);
        for listener in mem::take(&mut self.listeners).into_values() {
            let why = why.clone();
            self.later(move || listener.close(why));
        }
        for notifications in self.exposed.notifications() {
            let why = why.clone();
            self.later(move || notifications.close(why));
        }
    }

    fn end_all_links(&mut self, why: &Error) {
        while let Some((&rank, _)) = self.links.first_key_value() {
            self.end_link(rank, why.clone(), true);
        }
    }

    /// Has `waker` woken at `deadline`, in place of what `old` would wake.
    pub(super) fn set_timer(
        &mut self,
        old: Option<Timer>,
        deadline: Instant,
        waker: Waker,
    ) -> Timer {
        old.inspect(|&old| self.cancel_timer(old));
        let timer = (deadline, self.next_serial());
        self.timers.insert(timer, waker);
        self.has_new_work = true;
        timer
    }

    pub(super) fn cancel_timer(&mut self, timer: Timer) {
        if let Some(waker) = self.timers.remove(&timer) {
            self.later(|| drop(waker));
        }
    }

    /// Whether a sleeping helper should be woken, which this takes for done.
    pub(super) fn take_new_work(&mut self) -> bool {
        mem::take(&mut self.has_new_work) || self.transport.has_blown() && self.failure.is_none()
    }

    /// Says how the helper is to sleep.
    pub(super) fn arm(&mut self, sleep: &mut Sleep) {
        // Every message is sent as urgent.
        if self.failure.is_none()
            && let Err(why) = self.transport.with(|it| it.arm(Interest::Urgent, sleep))
        {
            self.break_down(why);
            sleep.at_most(Duration::ZERO);
        }
        let now = Instant::now();
        let timer = self.timers.first_key_value().map(|(&(due, _), _)| due);
        for due in [timer, self.next_beat, self.closes_by].into_iter().flatten() {
            sleep.at_most(due.saturating_duration_since(now));
        }
        if !self.failing.is_empty() {
            sleep.at_most(Duration::ZERO);
        } else if !self.stalled.is_empty() {
            let since = *self.stalled_since.get_or_insert(now);
            sleep.at_most(((now - since) / 8).clamp(SHORTEST_RETRY, LONGEST_RETRY));
        }
    }

    pub(super) fn disarm(&mut self) {
        self.transport.tell(|it| it.disarm());
    }

    /// Starts to take leave of every peer. No handle is left.
    pub(super) fn close(&mut self) {
        const FOR_EVER: Duration = Duration::from_secs(1 << 32);
        self.closes_by = Some(Instant::now() + self.patience.min(FOR_EVER));
        self.has_new_work = true;
        Vec::from_iter(self.links.keys().copied()).into_iter().for_each(|rank| self.leave(rank));
    }

    pub(super) fn has_closed(&self) -> bool {
        self.closes_by.is_some_and(|due| self.links.is_empty() || due <= Instant::now())
    }
}
