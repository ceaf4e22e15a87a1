//! A link's life: how it opens, carries messages, and ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::operations::Step;
use super::wire::{Message, Reason};
use super::{Engine, Finish, Import, Operation};
use crate::endpoint::Address;
use crate::endpoint::stream::Pipe;
use crate::{Error, ErrorKind, Posted, Rank, Result, Urgency};

/// How often something is sent over a network, which tells that a peer has gone in no other way.
const BEAT: Duration = Duration::from_millis(500);
/// A peer that misses fewer beats may only be slow.
const FEWEST_MISSED: u32 = 4;

/// What handles know of a link. Once it has ended, its rank may be another's.
pub(in crate::endpoint) struct LinkId {
    pub(super) rank: Rank,
    end: OnceLock<Error>,
    pub(super) has_operations: AtomicBool,
}

impl LinkId {
    /// Fails with the reason if the link has ended.
    #[inline]
    pub(in crate::endpoint) fn check(&self) -> Result<()> {
        self.end.get().map_or(Ok(()), |why| Err(why.clone()))
    }

    #[inline]
    pub(in crate::endpoint) fn is_idle(&self) -> bool {
        !self.has_operations.load(Acquire)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Dialling,
    /// This side has dialled, and waits for the answer to its `Open`.
    Asking,
    /// The other side has, and this one waits for its `Open`.
    Called,
    Open,
}

pub(super) struct Link {
    pub(super) id: Arc<LinkId>,
    pub(super) stage: Stage,
    /// Whole messages that the transport has yet to take.
    pub(super) outbox: VecDeque<Vec<u8>>,

    /// In order. The first `started` have no steps left.
    pub(super) operations: VecDeque<usize>,
    pub(super) started: usize,
    /// The operations that wait for an answer, with their questions.
    pub(super) questions: VecDeque<(usize, Message)>,
    /// The posts whose completions are to come.
    pub(super) in_flight: usize,
    /// One has failed, so no operation goes on or succeeds.
    pub(super) has_lost_a_post: bool,
    /// How many puts have been posted, and how many of those are known to have arrived.
    pub(super) puts: u64,
    pub(super) confirmed: u64,
    /// How many bytes gets have asked for since they last paused.
    pub(super) fetched: usize,

    /// The peer's memory in use here, by region and serial number.
    pub(super) imports: BTreeMap<(u64, u64), Arc<Import>>,
    /// How many times the peer has borrowed each region.
    pub(super) loans: BTreeMap<u64, usize>,
    pub(super) pipe: Option<Arc<Pipe>>,
    /// The region that a mapped stream arrives in.
    pub(super) ring: Option<u64>,
    /// How many bytes of any other stream have arrived.
    pub(super) arrived: u64,

    /// The engine's step in which the peer last spoke, and the beats since then.
    pub(super) heard_in: u64,
    pub(super) silent_beats: u32,
    pub(super) has_said_done: bool,
    pub(super) has_heard_done: bool,
    /// It ends as soon as its outbox is empty.
    pub(super) is_leaving: bool,
}

impl Engine {
    /// The link that is being worked on. A failed post does not end it, but only marks it as failing.
    pub(super) fn link(&mut self, rank: Rank) -> &mut Link {
        self.links.get_mut(&rank).expect("the link has not ended")
    }

    fn add_link(&mut self, rank: Rank, stage: Stage) -> Arc<LinkId> {
        let id = Arc::new(LinkId { rank, end: OnceLock::new(), has_operations: false.into() });
        let link = Link {
            id: id.clone(),
            stage,
            outbox: VecDeque::new(),
            operations: VecDeque::new(),
            started: 0,
            questions: VecDeque::new(),
            in_flight: 0,
            has_lost_a_post: false,
            puts: 0,
            confirmed: 0,
            fetched: 0,
            imports: BTreeMap::new(),
            loans: BTreeMap::new(),
            pipe: None,
            ring: None,
            arrived: 0,
            heard_in: 0,
            silent_beats: 0,
            has_said_done: false,
            has_heard_done: false,
            is_leaving: false,
        };
        self.links.insert(rank, link);
        self.next_beat.get_or_insert_with(|| Instant::now() + BEAT);
        self.has_new_work = true;
        id
    }

    pub(in crate::endpoint) fn dial(
        &mut self,
        address: &Address,
        listener: Option<u64>,
        finish: Finish,
    ) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let rank = self.transport.with(|it| it.dial(&address.place, address.secret))?;
        let link = self.add_link(rank, Stage::Dialling);
        let ring = listener.map_or(Ok(Vec::new()), |_| self.offer_ring(rank));
        let buffer = ring.inspect_err(|why| self.end_link(rank, why.clone(), false))?;
        let open = Step::Ask(Message::Open { listener: listener.unwrap_or(0) }, true);
        self.submit(Operation { buffer, ..Operation::new(&link, [open], Some(finish)) });
        Ok(())
    }

    pub(super) fn joined(&mut self, rank: Rank) {
        match self.links.get_mut(&rank) {
            Some(link) => link.stage = Stage::Asking,
            None => drop(self.add_link(rank, Stage::Called)),
        }
        self.advance(rank);
    }

    pub(super) fn opened_by(&mut self, rank: Rank, listener: u64, ring: &[u8]) -> Option<()> {
        let link = self.links.get_mut(&rank).filter(|link| link.stage == Stage::Called)?;
        link.stage = Stage::Open;
        let id = link.id.clone();
        let outcome = match listener {
            _ if self.closes_by.is_some() => Err(Reason::Closing),
            0 => Ok(Vec::new()),
            _ => self.accept(rank, listener, ring),
        };
        match outcome {
            Ok(ring) => self.reply(rank, Ok(0), &ring),
            Err(reason) => {
                self.reply(rank, Err(reason), &[]);
                self.links.get_mut(&rank)?.is_leaving = true;
            }
        }
        if listener == 0 {
            self.let_go(&id);
        }
        Some(())
    }

    /// Sends a message now if the transport takes it, and otherwise later.
    pub(super) fn send(&mut self, rank: Rank, message: Message, bytes: &[u8]) {
        let head = message.head();
        if self.links.get(&rank).is_some_and(|link| link.outbox.is_empty())
            && self.transmit(rank, &[&head, bytes])
        {
            return;
        }
        let Some(link) = self.links.get_mut(&rank) else { return };
        match link.outbox.back_mut() {
            Some(last)
                if message == (Message::Data {})
                    && last.starts_with(&head)
                    && last.len() + bytes.len() <= self.caps.max_message =>
            {
                last.extend_from_slice(bytes);
            }
            _ => link.outbox.push_back([&head, bytes].concat()),
        }
    }

    pub(super) fn reply(&mut self, rank: Rank, outcome: Result<u64, Reason>, bytes: &[u8]) {
        let message = match outcome {
            Ok(value) => Message::Answer { value },
            Err(reason) => Message::Refusal { reason: reason as u64 },
        };
        self.send(rank, message, bytes);
    }

    fn transmit(&mut self, rank: Rank, parts: &[&[u8]]) -> bool {
        let posted = self.transport.with(|it| it.send(rank, parts, Urgency::Urgent));
        self.was_accepted(rank, posted).is_some()
    }

    /// Sees to a post that was refused or has failed, and passes on any other.
    pub(super) fn was_accepted(&mut self, rank: Rank, posted: Result<Posted>) -> Option<Posted> {
        match posted {
            Ok(Posted::QueueFull) => self.stall(rank),
            Ok(posted) => {
                self.stalled_since = None;
                // What goes into mapped memory has left, and needs no more attention.
                self.has_new_work |= !self.caps.maps_memory;
                return Some(posted);
            }
            Err(why) => self.fail(rank, why),
        }
        None
    }

    pub(super) fn stall(&mut self, rank: Rank) {
        self.stalled.insert(rank);
        self.has_new_work = true;
    }

    /// Does all that a link can do now.
    pub(super) fn advance(&mut self, rank: Rank) {
        while let Some(message) = self.links.get_mut(&rank).and_then(|link| link.outbox.pop_front())
        {
            if !self.transmit(rank, &[&message]) {
                self.link(rank).outbox.push_front(message);
                break;
            }
        }
        self.advance_operations(rank);
        if self.links.get(&rank).is_some_and(|link| {
            link.outbox.is_empty() && (link.is_leaving || link.has_said_done && link.has_heard_done)
        }) {
            self.end_link(rank, Reason::Closing.error(), false);
        }
    }

    /// This side has no more use for a link.
    pub(in crate::endpoint) fn let_go(&mut self, link: &Arc<LinkId>) {
        let steps = [Step::Flush, Step::Settle, Step::Tell(Message::Done {})];
        self.submit(Operation::new(link, steps, None));
    }

    /// Ends a link once the peer has all that was sent to it.
    pub(super) fn leave(&mut self, rank: Rank) {
        let Some(link) = self.links.get(&rank).filter(|link| link.stage == Stage::Open) else {
            return self.end_link(rank, Reason::Closing.error(), false);
        };
        // A network may discard what an endpoint has sent as it closes.
        let bye = (!self.caps.maps_memory).then_some(Step::Ask(Message::Bye {}, false));
        let steps = [Step::Settle].into_iter().chain(bye).chain([Step::Settle, Step::Leave]);
        self.submit(Operation::new(&link.id, steps, None));
    }

    /// Ends a link once the messages that have come over it are read.
    #[cold]
    pub(super) fn fail(&mut self, rank: Rank, why: Error) {
        if self.links.contains_key(&rank) {
            self.failing.entry(rank).or_insert(why);
            self.has_new_work = true;
        }
    }

    /// Ends a link now. `is_abandoned` says that the peer may be in the middle of an operation.
    pub(super) fn end_link(&mut self, rank: Rank, why: Error, is_abandoned: bool) {
        let Some(link) = self.links.remove(&rank) else { return };
        let why = link.id.end.get_or_init(|| why);
        self.transport.tell(|it| it.hang_up(rank));
        self.stalled.remove(&rank);
        self.failing.remove(&rank);
        // The transport may have more to free, and a closing endpoint may be done.
        self.has_new_work = true;
        for &(index, question) in &link.questions {
            self.operations[index].awaited -= 1;
            // A peer that has read all it wants may well go before it answers.
            if question == (Message::Ping {}) {
                let finish = self.operations[index].finish.take();
                self.report(finish, Ok(Operation::new(&link.id, [], None)));
            }
        }
        link.operations.iter().for_each(|&index| self.abandon(index, why));
        if let Some(pipe) = link.pipe {
            pipe.interrupt();
            self.later(move || pipe.wake_tasks());
        }
        for import in link.imports.values() {
            // One that is in use at this instant stays mapped until it is dropped.
            import.unmap();
        }
        for region in link.loans.into_keys() {
            self.end_loan(rank, region, is_abandoned);
        }
    }

    /// Gives up on peers that have been silent for too long, and shows the others a sign of life.
    pub(super) fn beat(&mut self) {
        let allowed = (self.patience.div_duration_f64(BEAT).ceil() as u32).max(FEWEST_MISSED);
        for rank in Vec::from_iter(self.links.keys().copied()) {
            let Some(link) = self.links.get_mut(&rank) else { continue };
            let is_open = link.stage == Stage::Open;
            if is_open && self.caps.maps_memory {
                continue;
            }
            self.next_beat = Some(Instant::now() + BEAT);
            link.silent_beats = link.silent_beats.saturating_add(1);
            if link.silent_beats > allowed {
                self.end_link(rank, silence(is_open, BEAT * allowed), true);
            } else if is_open && link.outbox.is_empty() {
                self.send(rank, Message::Beat {}, &[]);
            }
        }
    }
}

fn silence(was_open: bool, time: Duration) -> Error {
    if was_open {
        return Error::new(
            ErrorKind::Failed,
            format_args!("the peer has been silent for {time:?}"),
        );
    }
    let why = format_args!(
        "no endpoint has answered at this address in {time:?}: has it closed, or is it at its \
         `ulimit -n`?"
    );
    Error::new(ErrorKind::TimedOut, why)
}
