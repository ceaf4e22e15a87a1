//! Clocks that are kept where their lock or their flag is, and the waits for them.

use std::ops::Range;

use farside_rma::Rank;

use super::Checker;
use super::clock::{Clock, Moment};
use super::post::{Packet, Question};
use super::shape::Shape;
use super::windows::Channel;

/// What a thread waits for before it goes on.
pub(super) enum Wait {
    Answers { missing: usize, learnt: Clock },
    Signal(Channel),
}

impl Checker {
    /// Gives a ticket for the answers, which the current strand then learns.
    pub(super) fn ask(
        &mut self,
        questions: impl IntoIterator<Item = (Rank, Question)>,
    ) -> Option<usize> {
        let (ticket, mut missing) = (self.waits.vacant_key(), 0);
        for (peer, question) in questions {
            // A ping has to queue behind this rank's packets to itself.
            if peer == self.rank && !matches!(question, Question::Ping) {
                let clock = self.answer(question);
                self.strands.current().now.learn_clock(&clock);
            } else {
                self.post.send(peer, &Packet::Ask { ticket: Some(ticket), question });
                missing += 1;
            }
        }
        self.await_answers(missing)
    }

    /// Gives a ticket for when all that this rank has sent has been handled.
    pub(super) fn await_delivery(&mut self) -> Option<usize> {
        let peers = self.post.take_addressed();
        self.ask(peers.into_iter().map(|peer| (peer, Question::Ping)))
    }

    /// The ticket is the vacant one of `waits`.
    pub(super) fn await_answers(&mut self, missing: usize) -> Option<usize> {
        (missing > 0)
            .then(|| self.waits.insert(Wait::Answers { missing, learnt: Clock::default() }))
    }

    pub(super) fn answer(&mut self, question: Question) -> Clock {
        let mut learnt = Clock::default();
        match question {
            Question::Ping => {}
            Question::Acquire { lock, is_exclusive } => {
                self.locks.acquire(&lock, is_exclusive, &mut learnt);
            }
            Question::Release { lock, is_exclusive, clock } => {
                self.locks.release(lock, is_exclusive, &clock);
            }
            Question::Raise { bytes, .. } if !is_memory(&bytes) => {}
            Question::Raise { bytes, writer, seen } => {
                self.records.flags.raise(bytes, &Moment { seen: seen.into(), own: writer });
            }
            Question::Read { flags, reader } => {
                for bytes in flags.into_iter().filter(is_memory) {
                    self.records.flags.read(bytes, reader, &mut learnt);
                }
            }
        }
        learnt
    }

    pub(super) fn on_answer(&mut self, ticket: usize, clock: &Clock) {
        if let Some(Wait::Answers { missing, learnt }) = self.waits.get_mut(ticket) {
            *missing = missing.saturating_sub(1);
            learnt.join(clock);
        }
    }

    /// Ends the calling thread's wait, if it is over.
    pub(super) fn is_due(&mut self, ticket: usize) -> bool {
        let is_over = match &self.waits[ticket] {
            Wait::Answers { missing, .. } => *missing == 0,
            Wait::Signal(channel) => self.signals.has_come(channel),
        };
        if is_over {
            self.commit_touches();
            match self.waits.remove(ticket) {
                Wait::Answers { learnt, .. } => self.strands.current().now.learn_clock(&learnt),
                Wait::Signal(channel) => self.take_signal(channel),
            }
        }
        is_over
    }
}

fn is_memory(bytes: &Range<usize>) -> bool {
    Shape::from(bytes.clone()).is_possible()
}

impl Question {
    pub(super) fn raise(bytes: Range<usize>, writer: &Moment) -> Self {
        Self::Raise { bytes, writer: writer.own, seen: Clock::clone(&writer.seen) }
    }
}
