//! All of a rank's communication state, and the step that moves it along.
//!
//! Nothing here waits. [`crate::Runtime`] holds the engine behind one lock and does the waiting.

use farside_transport::{Caps, Rank};

use crate::Result;
use crate::collective::Collectives;
use crate::comm::Comms;
use crate::commons::Keeper;
use crate::error::bail;
use crate::heap::Heap;
use crate::link::{Incoming, Link};
use crate::message::Messages;
use crate::observe::Watch;
use crate::observe::trace::Tracing;
use crate::request::Requests;
use crate::runtime::{Heard, Polling};
use crate::window::{self, Channels, Exposures};

/// The first byte of every message, which says what part of the engine it is for.
pub(crate) mod kind {
    /// Operations on the receiver's windows.
    pub(crate) const WINDOW_ORDERS: u8 = 1;
    /// Answers to the receiver's own orders.
    pub(crate) const WINDOW_ANSWERS: u8 = 2;
    /// A question about the receiver's common words, or an answer.
    pub(crate) const COMMONS: u8 = 3;
    /// From one rank's observer to another's.
    pub(crate) const OBSERVER: u8 = 4;
    /// From one rank's tracer to another's.
    pub(crate) const TRACER: u8 = 5;
    /// A sign of life, with the name of the sender's machine.
    pub(crate) const BEAT: u8 = 6;
    /// The news that some rank is lost, in words.
    pub(crate) const LOSS: u8 = 7;
    /// This and all above belong to two-sided messages.
    pub(crate) const FIRST_MESSAGE: u8 = 16;
}

/// Who is told when a one-sided operation of the link ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner {
    /// The windows' channel to this peer.
    Channel { peer: Rank, serial: u64 },
    /// A two-sided message, by its own number.
    Message(usize),
    /// An update of a common word, by its ticket.
    Commons(usize),
}

pub(crate) struct Engine {
    pub(crate) link: Link,
    pub(crate) requests: Requests,
    pub(crate) messages: Messages,
    pub(crate) collectives: Collectives,
    pub(crate) comms: Comms,
    pub(crate) heap: Heap,
    pub(crate) exposures: Exposures,
    pub(crate) channels: Channels,
    pub(crate) commons: Keeper,
    pub(crate) watch: Watch,
    pub(crate) tracing: Tracing,
    pub(crate) polling: Polling,
    pub(crate) heard: Heard,
    /// Where answers to orders are put together.
    answer: Box<[u8]>,
    /// Lent out while a message in it is handled.
    inbox: Box<[u8]>,
}

impl Engine {
    pub(crate) fn new(link: Link, rank: Rank) -> Self {
        Self {
            messages: Messages::new(rank, link.ranks()),
            collectives: Collectives::default(),
            comms: Comms::default(),
            heap: Heap::default(),
            exposures: Exposures::new(link.ranks()),
            channels: Channels::new(link.ranks()),
            commons: Keeper::default(),
            watch: Watch::new(link.ranks()),
            tracing: Tracing::default(),
            polling: Polling::default(),
            heard: Heard::default(),
            answer: vec![0; Caps::MAX_MESSAGE].into(),
            link,
            requests: Requests::default(),
            inbox: vec![0; Caps::MAX_MESSAGE].into(),
        }
    }

    /// Handles at most one event, and returns whether anything moved. An error ends all
    /// communication: what fails one operation only goes to that operation's owner.
    #[inline]
    pub(crate) fn step(&mut self) -> Result<bool> {
        let streamed = self.messages.is_streaming() && self.stream();
        let handled = self.handle_event()?;
        let runnable = self.collectives.has_runnable();
        if runnable {
            self.run_schedules();
        }
        Ok(streamed || handled || runnable)
    }

    #[inline]
    fn handle_event(&mut self) -> Result<bool> {
        let sent = self.channels.send_held(&mut self.link, &mut self.requests);
        match self.link.poll(&mut self.inbox)? {
            Some(Incoming::Message { from, len }) => {
                let inbox = std::mem::take(&mut self.inbox);
                let handled = self.dispatch(from, &inbox[..len]);
                self.inbox = inbox;
                handled?;
            }
            Some(Incoming::Finished(Owner::Channel { peer, serial }, outcome)) => {
                self.channels.finished(&mut self.requests, peer, serial, outcome);
            }
            Some(Incoming::Finished(Owner::Message(id), outcome)) => self.on_pulled(id, outcome),
            Some(Incoming::Finished(Owner::Commons(ticket), outcome)) => {
                self.commons.finished(ticket, outcome);
            }
            Some(Incoming::Progress) => {}
            None => return Ok(sent),
        }
        Ok(true)
    }

    #[inline]
    fn dispatch(&mut self, from: Rank, message: &[u8]) -> Result<()> {
        match message.first() {
            Some(&kind::WINDOW_ORDERS) => {
                window::serve(&self.exposures, &mut self.link, from, message, &mut self.answer)
            }
            Some(&kind::WINDOW_ANSWERS) => {
                self.channels.answered(&mut self.requests, from, message)
            }
            Some(&kind::COMMONS) => self.commons.on_packet(&mut self.link, from, message),
            Some(&kind::OBSERVER) => self.on_observer_packet(from, &message[1..]),
            Some(&kind::TRACER) => self.on_tracer_bytes(from, &message[1..]),
            Some(&kind::BEAT) => self.heard.on_beat(&message[1..]),
            Some(&kind::LOSS) => self.heard.on_news(&message[1..]),
            Some(kind::FIRST_MESSAGE..) => self.on_packet(from, message),
            _ => bail!(Other, "rank {from} sent a message of no known kind"),
        }
    }

    /// Whether the application may still use memory that belongs to the transport.
    pub(crate) fn lends_memory(&self) -> bool {
        self.heap.is_in_use() || !self.exposures.is_empty() || self.commons.is_in_use()
    }

    /// Whether there is work that no event will announce, so that the helper must not sleep long.
    #[inline]
    pub(crate) fn needs_polling(&self) -> bool {
        self.link.needs_polling() || self.messages.is_streaming() || self.collectives.has_runnable()
    }

    /// Whether even a message sent as quiet should wake the helper.
    pub(crate) fn wants_quiet_messages(&self) -> bool {
        self.collectives.is_busy()
    }
}
