//! Operations: lists of steps, which each link starts in order and reports in order.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::links::Stage;
use super::wire::{Message, Reason};
use super::{Engine, Import, LinkId};
use crate::endpoint::bytes::live_word;
use crate::endpoint::stream::Pipe;
use crate::{Direction, Error, LocalSpan, Post, Posted, Rank, RemoteSpan, Result, Ticket};

/// The most posts that one link has under way. All links share the transport's queue, so a peer that
/// has stopped must not fill it.
const WINDOW: usize = 48;
/// Beats queue behind transfers, so a long one goes in pieces, or its sender would seem to have failed.
const LONGEST_PIECE: usize = 1 << 20;
/// A peer may answer gets before it sends any message, so they pause after this many bytes.
const LONGEST_FETCH: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Moves the buffer, of which so many bytes are done, to or from an offset. A get ends with a probe.
    Transfer(Direction, usize, usize),
    /// Reads the word that tells whether the memory is still live.
    Probe,
    /// Starts to confirm the link's puts.
    Flush,
    /// Waits for all earlier operations and steps.
    Settle,
    /// Sends a question, and the buffer if it says so.
    Ask(Message, bool),
    Tell(Message),
    /// Waits until the transport has every message.
    Drain,
    /// Waits until no thread is copying from or to the import, and lets none start.
    Unmap,
    Leave,
}

/// Is given an operation that has ended, outside the lock.
pub(in crate::endpoint) type Finish = Box<dyn FnOnce(Result<Operation>) + Send>;

pub(in crate::endpoint) struct Operation {
    pub(in crate::endpoint) link: Arc<LinkId>,
    /// The memory that it is about, or has borrowed.
    pub(in crate::endpoint) import: Option<Arc<Import>>,
    /// The stream that it has opened.
    pub(in crate::endpoint) pipe: Option<Arc<Pipe>>,
    /// The transport may use it while anything is awaited.
    pub(in crate::endpoint) buffer: Vec<u8>,
    /// What the peer has answered.
    pub(in crate::endpoint) value: u64,
    /// Likewise the transport's. It is empty, or gets the word that a probe reads.
    pub(super) liveness: Vec<u8>,
    pub(super) steps: VecDeque<Step>,
    /// How many completions and answers are to come.
    pub(super) awaited: usize,
    /// How many of the link's puts have arrived when those have.
    pub(super) confirms: u64,
    pub(super) refusal: Option<Error>,
    pub(super) finish: Option<Finish>,
}

impl Operation {
    pub(super) fn new(
        link: &Arc<LinkId>,
        steps: impl IntoIterator<Item = Step>,
        finish: Option<Finish>,
    ) -> Self {
        let (link, steps) = (link.clone(), steps.into_iter().collect());
        let (import, pipe, buffer, value, liveness, awaited, confirms, refusal) =
            Default::default();
        Self {
            link,
            import,
            pipe,
            buffer,
            value,
            liveness,
            steps,
            awaited,
            confirms,
            refusal,
            finish,
        }
    }

    fn outcome(mut self) -> Result<Self> {
        match self.refusal.take() {
            Some(why) => Err(why),
            None if self.liveness == [0; 8] => Err(Reason::Released.error()),
            None => Ok(self),
        }
    }
}

impl Engine {
    /// Starts an operation, or fails it if its link has ended.
    pub(super) fn submit(&mut self, mut operation: Operation) {
        if let Err(why) = operation.link.check() {
            return self.report(operation.finish.take(), Err(why));
        }
        let rank = operation.link.rank;
        operation.link.has_operations.store(true, Release);
        let index = self.operations.insert(operation);
        self.link(rank).operations.push_back(index);
        self.advance(rank);
    }

    pub(super) fn report(&mut self, finish: Option<Finish>, outcome: Result<Operation>) {
        if let Some(finish) = finish {
            self.later(|| finish(outcome));
        }
    }

    pub(super) fn advance_operations(&mut self, rank: Rank) {
        while let Some(link) = self.links.get_mut(&rank).filter(|it| it.stage != Stage::Dialling) {
            if link.has_lost_a_post {
                return;
            }
            if link.started > 0 && self.operations[link.operations[0]].awaited == 0 {
                let index = link.operations.pop_front().expect("one has started");
                link.started -= 1;
                link.id.has_operations.store(!link.operations.is_empty(), Release);
                let mut operation = self.operations.remove(index);
                self.report(operation.finish.take(), operation.outcome());
                continue;
            }
            let Some(&index) = link.operations.get(link.started) else { return };
            match self.operations[index].steps.pop_front() {
                None => link.started += 1,
                Some(step) if self.take(rank, index, step) => {}
                Some(step) => return self.operations[index].steps.push_front(step),
            }
        }
    }

    /// Takes a step, or returns false if it cannot be taken yet.
    fn take(&mut self, rank: Rank, index: usize, step: Step) -> bool {
        let link = self.links.get_mut(&rank).expect("the link has not ended");
        let operation = &mut self.operations[index];
        match step {
            // A short put may have no completion, so only a flush tells that it has left the queue.
            Step::Transfer(..) if link.puts - link.confirmed >= WINDOW as u64 / 2 => {
                [step, Step::Settle, Step::Flush]
                    .into_iter()
                    .for_each(|it| operation.steps.push_front(it));
            }
            Step::Transfer(Direction::Get, ..) if link.fetched >= LONGEST_FETCH => {
                link.fetched = 0;
                [step, Step::Settle].into_iter().for_each(|it| operation.steps.push_front(it));
            }
            Step::Transfer(..) | Step::Probe if link.in_flight >= WINDOW / 2 => return false,
            Step::Transfer(..) | Step::Probe => return self.transfer(rank, index, step),
            Step::Flush if link.puts == link.confirmed => {}
            Step::Flush => {
                let puts = link.puts;
                let posted = self.transport.with(|it| it.flush(rank, Ticket(index as u64)));
                if !self.track(rank, index, posted) {
                    return false;
                }
                self.operations[index].confirms = puts;
                self.note_confirmed(rank, index);
            }
            Step::Settle => return link.started == 0 && operation.awaited == 0,
            Step::Drain => return link.outbox.is_empty(),
            Step::Ask(question, has_bytes) => {
                operation.awaited += 1;
                link.questions.push_back((index, question));
                let bytes =
                    if has_bytes { std::mem::take(&mut operation.buffer) } else { Vec::new() };
                self.send(rank, question, &bytes);
            }
            Step::Tell(message) => {
                link.has_said_done |= message == (Message::Done {});
                self.send(rank, message, &[]);
            }
            Step::Unmap if operation.import.as_ref().is_none_or(|import| import.unmap()) => {}
            Step::Unmap => {
                self.stall(rank);
                return false;
            }
            Step::Leave => link.is_leaving = true,
        }
        true
    }

    /// Posts the next piece of a transfer, or a probe, or both if the transport takes two spans.
    fn transfer(&mut self, rank: Rank, index: usize, step: Step) -> bool {
        let operation = &mut self.operations[index];
        let import = operation.import.as_ref().expect("a transfer is about memory");
        let (direction, offset, done) = match step {
            Step::Transfer(direction, offset, done) => (direction, offset, done),
            _ => (Direction::Get, 0, operation.buffer.len()),
        };
        let len = (operation.buffer.len() - done).min(self.caps.max_transfer).min(LONGEST_PIECE);
        let is_last = done + len == operation.buffer.len();
        let has_room = len == 0 || self.caps.max_spans > 1 && len + 8 <= self.caps.max_transfer;
        let probes = direction == Direction::Get && is_last && has_room;
        if probes {
            operation.liveness = vec![0; 8];
        }
        let here = [
            LocalSpan::new(operation.buffer.as_mut_ptr().wrapping_add(done), len),
            LocalSpan::new(operation.liveness.as_mut_ptr(), 8),
        ];
        let there = [(offset + done, len), (live_word(import.len), 8)];
        let there = there.map(|(offset, len)| RemoteSpan { offset, len });
        let spans = usize::from(len == 0)..1 + usize::from(probes);
        let (here, there, post) =
            (&here[spans.clone()], &there[spans], Post::new(Ticket(index as u64)));
        // SAFETY: the spans lie in the operation's vectors, which nothing touches or frees while a
        // completion is awaited, unless the transport has been dropped.
        let posted = import.with_remote(|remote| unsafe {
            self.transport.with(|it| match direction {
                Direction::Put => it.put(here, remote, there, post),
                Direction::Get => it.get(here, remote, there, post),
            })
        });
        if !self.track(rank, index, posted) {
            return false;
        }
        match direction {
            Direction::Put => self.link(rank).puts += 1,
            Direction::Get => self.link(rank).fetched += len,
        }
        let steps = &mut self.operations[index].steps;
        if !is_last {
            steps.push_front(Step::Transfer(direction, offset, done + len));
        } else if direction == Direction::Get && !probes {
            steps.push_front(Step::Probe);
        }
        true
    }

    /// Returns whether a post was accepted.
    fn track(&mut self, rank: Rank, index: usize, posted: Result<Posted>) -> bool {
        let posted = self.was_accepted(rank, posted);
        if posted == Some(Posted::Pending) {
            self.operations[index].awaited += 1;
            self.link(rank).in_flight += 1;
        }
        posted.is_some()
    }

    fn note_confirmed(&mut self, rank: Rank, index: usize) {
        if let Operation { awaited: 0, confirms, .. } = self.operations[index] {
            let link = self.link(rank);
            link.confirmed = link.confirmed.max(confirms);
        }
    }

    pub(super) fn completed(&mut self, Ticket(index): Ticket, outcome: Result<()>) {
        let index = index as usize;
        let operation = &mut self.operations[index];
        operation.awaited -= 1;
        let rank = operation.link.rank;
        if operation.link.check().is_err() {
            return self.free_if_unused(index);
        }
        if let Err(why) = outcome {
            // Later operations may have counted on it, and most networks have lost the connection.
            self.link(rank).has_lost_a_post = true;
            self.fail(rank, why);
        } else if !self.caps.offloaded {
            // The peer's own thread has served it.
            self.link(rank).silent_beats = 0;
        }
        self.link(rank).in_flight -= 1;
        self.note_confirmed(rank, index);
        self.advance(rank);
    }

    /// The oldest question has its answer. Returns nothing if that makes no sense.
    pub(super) fn answered(
        &mut self,
        rank: Rank,
        answer: Result<(u64, &[u8]), Reason>,
    ) -> Option<()> {
        let (index, question) = self.link(rank).questions.pop_front()?;
        self.operations[index].awaited -= 1;
        let outcome = answer.map_err(Reason::error).and_then(|(value, bytes)| {
            self.operations[index].value = value;
            match question {
                Message::Open { listener } => {
                    self.link(rank).stage = Stage::Open;
                    let pipe = (listener != 0).then(|| self.open_pipe(rank, bytes));
                    self.operations[index].pipe = pipe.transpose()?;
                }
                Message::Borrow { region, len } => {
                    self.operations[index].import = Some(self.borrowed(rank, region, len, bytes)?);
                }
                _ => {}
            }
            Ok(())
        });
        match (question, &outcome, &self.operations[index].import) {
            (Message::Open { .. }, Err(_), _) => self.link(rank).is_leaving = true,
            (Message::Notify { .. }, Err(why), Some(import)) => import.note_refusal(why),
            _ => {}
        }
        self.operations[index].refusal = outcome.err();
        Some(())
    }

    /// Fails an operation whose link has ended.
    pub(super) fn abandon(&mut self, index: usize, why: &Error) {
        let finish = self.operations[index].finish.take();
        self.report(finish, Err(why.clone()));
        self.free_if_unused(index);
    }

    fn free_if_unused(&mut self, index: usize) {
        if self.operations[index].awaited == 0 {
            self.operations.remove(index);
        }
    }
}
