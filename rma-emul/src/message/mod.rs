//! Two-sided messages.
//!
//! A short message travels *eagerly*: with its envelope, paid for from the credit that each peer
//! grants and returns once the message has been received. Any other message is only *offered*, and
//! its data stays with the sender until a receive matches it. The receiver then pulls the data with
//! a get, or clears the sender to stream it. Envelopes never wait, so they arrive in the order of
//! their sends, and a later send can match while earlier ones are held back.

mod buffered;
mod calls;
mod data;
mod exchange;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod probe;
mod queue;
mod receive;
mod send;
mod survey;
#[cfg(test)]
mod tests;
mod traced;
mod wire;

use std::collections::VecDeque;

use farside_transport::Rank;
use slab::Slab;

use buffered::Buffered;
pub(crate) use calls::checked_tag;
pub(crate) use data::Data;
use exchange::Exchange;
pub use probe::Message;
use queue::Queue;
use receive::{Arrival, Inflow, Receive};
use send::Outflow;
pub(crate) use wire::Envelope;
use wire::Packet;

use crate::engine::Engine;
use crate::request::RequestId;
use crate::{Result, Status};

/// Tells messages apart. Any that is not negative is valid.
pub type Tag = i32;

/// The other end of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Peer {
    /// A rank of the communicator, or of an intercommunicator's remote group.
    Rank(usize),
    /// Whoever sends first (`MPI_ANY_SOURCE`).
    #[default]
    Any,
    /// Nobody: the operation completes at once (`MPI_PROC_NULL`).
    Null,
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// Once its buffer is free (`MPI_Send`, and `MPI_Rsend`).
    Standard,
    /// Once a receive has matched it too (`MPI_Ssend`).
    Synchronous,
    /// At once, within the [room](crate::Runtime::attach_send_buffer) for copies (`MPI_Bsend`).
    Buffered,
}

/// The longest message that travels eagerly.
const EAGER_LIMIT: usize = 64 << 10;
/// The same where the receiver can copy from the sender's memory, which is faster from here on.
const NEARBY_EAGER_LIMIT: usize = 16 << 10;
/// What an eager message costs beyond its length. It bounds their number, and is low because
/// programs do send a hundred thousand words before anyone receives.
const EAGER_OVERHEAD: usize = 32;
/// The credit that a rank shares out among its peers, within the bounds for each.
const TOTAL_CREDIT: usize = 64 << 20;
const LEAST_CREDIT: usize = 256 << 10;
const MOST_CREDIT: usize = 8 << 20;

/// Who is told when a send or a receive ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Waiter {
    Request(RequestId),
    Schedule(usize),
    /// The copy that a buffered send made.
    Buffered(usize),
    /// A send and a receive under one request.
    Exchange(usize),
}

/// What is kept for each peer.
#[derive(Clone, Default)]
struct Account {
    /// What may still be sent to it eagerly.
    credit: usize,
    /// The cost of its messages that were received since credit was last returned.
    owed: usize,
    /// The inflow for the eager message whose pieces are arriving.
    following: Option<usize>,
    /// The outflows that it has cleared to stream, in order.
    cleared: VecDeque<usize>,
}

/// The engine's part for two-sided messages.
pub(crate) struct Messages {
    pub(crate) rank: Rank,
    full_credit: usize,
    accounts: Vec<Account>,
    posted: Queue<Receive, 1>,
    unexpected: Queue<Arrival, 4>,
    inflows: Slab<Inflow>,
    outflows: Slab<Outflow>,
    /// The peers that have cleared outflows, in the order of their turns.
    streaming: VecDeque<Rank>,
    /// Where data with gaps is packed on its way out.
    staging: Vec<u8>,
    buffered: Buffered,
    exchanges: Slab<Exchange>,
}

impl Messages {
    pub(crate) fn new(rank: Rank, size: usize) -> Self {
        let full_credit = (TOTAL_CREDIT / size).clamp(LEAST_CREDIT, MOST_CREDIT);
        Self {
            rank,
            full_credit,
            accounts: vec![Account { credit: full_credit, ..Account::default() }; size],
            posted: Queue::default(),
            unexpected: Queue::default(),
            inflows: Slab::new(),
            outflows: Slab::new(),
            streaming: Default::default(),
            staging: Vec::new(),
            buffered: Buffered::default(),
            exchanges: Slab::new(),
        }
    }

    /// Makes every send wait for its receive, as no message can then travel eagerly.
    pub(crate) fn withhold_credit(&mut self) {
        self.accounts.iter_mut().for_each(|account| account.credit = 0);
    }

    /// Whether there are chunks to send.
    #[inline]
    pub(crate) fn is_streaming(&self) -> bool {
        !self.streaming.is_empty()
    }
}

impl Engine {
    /// Handles a packet of the two-sided protocol.
    #[inline]
    pub(crate) fn on_packet(&mut self, from: Rank, bytes: &[u8]) -> Result<()> {
        self.watch.count_handled(from);
        let handled = Packet::decode(bytes).and_then(|packet| match packet {
            Packet::Eager { envelope, ticket, payload } => {
                self.on_eager(from, envelope, ticket, payload);
                Some(())
            }
            Packet::Head { envelope, len } => self.on_head(from, envelope, len),
            Packet::Tail { payload } => {
                self.on_chunk(from, self.messages.accounts[from].following?, payload)
            }
            Packet::Offer { envelope, offer } => {
                self.on_offer(from, envelope, offer);
                Some(())
            }
            Packet::Clear { ticket, inflow, len } => self.on_clear(from, ticket, inflow, len),
            Packet::Chunk { inflow, payload } => self.on_chunk(from, inflow as usize, payload),
            Packet::Done { ticket, cancelled } => self.on_done(from, ticket, cancelled),
            Packet::Cancel { envelope, ticket } => {
                self.on_cancel(from, envelope, ticket);
                Some(())
            }
            Packet::Credit { amount } => {
                let credit = &mut self.messages.accounts[from].credit;
                *credit = credit.checked_add(amount)?;
                (*credit <= self.messages.full_credit).then_some(())
            }
        });
        handled.ok_or_else(|| wire::malformed(from, bytes))
    }

    #[inline(always)]
    fn tell(&mut self, waiter: Waiter, outcome: Result<Status>) {
        match waiter {
            Waiter::Request(id) => self.requests.finish(id, outcome),
            Waiter::Schedule(index) => self.collectives.note(index, outcome),
            Waiter::Buffered(index) => self.messages.buffered.release(index),
            Waiter::Exchange(index) => self.end_half(index, outcome),
        }
    }
}
