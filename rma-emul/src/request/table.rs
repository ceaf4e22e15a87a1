//! The engine's record of requests.

use slab::Slab;

use crate::engine::Engine;
use crate::message::Envelope;
use crate::observe::trace::Step;
use crate::window::Urges;
use crate::{Result, Status};

/// A request as the engine knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestId(usize);

impl RequestId {
    /// No other request has it until this one has been collected or abandoned.
    pub(crate) fn number(self) -> usize {
        self.0
    }
}

/// Where to find an operation that can be cancelled.
#[derive(Clone, Copy)]
pub(crate) enum Cancellable {
    Receive(Envelope),
    Send(u32),
}

enum Slot {
    Pending(Option<Cancellable>),
    /// Nobody will ask for the outcome. What the operation uses may have been left here.
    Abandoned {
        _buffer: Option<Box<dyn Send>>,
    },
    Finished(Result<Status>),
}

/// The outcomes of requests, kept until they are collected.
#[derive(Default)]
pub(crate) struct Requests {
    slots: Slab<Slot>,
    /// Lets a wait for many requests skip looking at them while none has finished.
    finished: u64,
    pub(crate) urges: Urges,
}

impl Requests {
    #[inline]
    pub(crate) fn start(&mut self) -> RequestId {
        RequestId(self.slots.insert(Slot::Pending(None)))
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self, id: RequestId, outcome: Result<Status>) {
        self.finished += 1;
        match &mut self.slots[id.0] {
            Slot::Abandoned { .. } => drop(self.slots.remove(id.0)),
            slot => *slot = Slot::Finished(outcome),
        }
    }

    /// How many have ever finished.
    pub(crate) fn finished(&self) -> u64 {
        self.finished
    }

    /// The outcome, if there is one yet. That ends the request.
    #[inline(always)]
    pub(crate) fn collect(&mut self, id: RequestId) -> Option<Result<Status>> {
        self.outcome(id)?;
        match self.slots.remove(id.0) {
            Slot::Finished(outcome) => Some(outcome),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn allow_cancel(&mut self, id: RequestId, operation: Cancellable) {
        if let Slot::Pending(cancellable) = &mut self.slots[id.0] {
            *cancellable = Some(operation);
        }
    }

    pub(super) fn take_cancellable(&mut self, id: RequestId) -> Option<Cancellable> {
        match &mut self.slots[id.0] {
            Slot::Pending(cancellable) => cancellable.take(),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn outcome(&self, id: RequestId) -> Option<&Result<Status>> {
        match &self.slots[id.0] {
            Slot::Finished(outcome) => Some(outcome),
            _ => None,
        }
    }

    fn abandon(&mut self, id: RequestId, buffer: Option<Box<dyn Send>>) {
        if self.collect(id).is_none() {
            self.slots[id.0] = Slot::Abandoned { _buffer: buffer };
        }
    }
}

impl Engine {
    pub(super) fn abandon(&mut self, id: RequestId, buffer: Option<Box<dyn Send>>) {
        if self.is_traced() {
            self.trace(Step::Abandoned { request: id.0 });
        }
        self.requests.abandon(id, buffer);
    }
}
