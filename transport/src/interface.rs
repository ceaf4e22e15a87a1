//! The seam between Farside and whatever moves its bytes.
#![allow(unsafe_code)]

use crate::{
    Atomic, AtomicOp, Error, Interest, Key, LocalSpan, Region, Remote, RemoteSpan, Result, Scalar,
    Sleep,
};

/// A process's number in its job, from zero.
pub type Rank = usize;

/// Who is opening a backend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// This process.
    pub rank: Rank,
    /// The number of ranks in the job.
    pub size: usize,
    /// Known to the job's ranks alone. Traffic without it is dropped.
    pub secret: u64,
    /// Starts the name of any file that a backend cannot avoid, so that the launcher can remove
    /// what a killed rank leaves.
    pub job: String,
    /// Every rank is on this machine, so nothing needs to listen beyond loopback.
    pub one_host: bool,
    /// This process's number among the job's ranks on its machine.
    pub local_rank: usize,
    /// The number of those ranks.
    pub local_size: usize,
    /// This is the only rank, and [links](Transport::dial) to others like it are to come and go.
    pub stands_alone: bool,
}

impl Identity {
    /// Rank `rank` of a job of `size` ranks on this machine.
    pub fn new(rank: Rank, size: usize, secret: u64) -> Self {
        let (job, local_rank, local_size) = ("farside".into(), rank, size);
        Self {
            rank,
            size,
            secret,
            job,
            one_host: true,
            local_rank,
            local_size,
            stands_alone: false,
        }
    }
}

/// What a backend can do towards one peer. Layers above branch on this, never on a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caps {
    /// The longest message for [`Transport::send`]: at least [`Caps::MIN_MESSAGE`], at most
    /// [`Caps::MAX_MESSAGE`], and the same in both directions.
    pub max_message: usize,
    /// The most bytes in one put or get.
    pub max_transfer: usize,
    /// The most spans on either side of one put or get.
    pub max_spans: usize,
    /// Transfers shorter than this are cheaper packed into messages than posted one by one.
    pub pack_below: usize,
    /// The peer's [allocated](Transport::allocate) memory is mapped here on import. Only `shm` can
    /// say so.
    pub maps_memory: bool,
    /// Put and get reach the peer's [registered](Transport::register) memory too.
    pub reaches_registered: bool,
    /// Put, get and atomics complete even if the peer never polls. Once accepted, they also leave
    /// this rank without another call.
    pub offloaded: bool,
}

impl Caps {
    /// Every backend carries messages this long.
    pub const MIN_MESSAGE: usize = 1024;
    /// No backend delivers a longer message.
    pub const MAX_MESSAGE: usize = 64 * 1024;
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            max_message: Self::MIN_MESSAGE,
            max_transfer: usize::MAX,
            max_spans: 1,
            pack_below: 0,
            maps_memory: false,
            reaches_registered: true,
            offloaded: false,
        }
    }
}

/// The caller's name for an operation, handed back in [`Event::Completed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// How to post a put, get or atomic.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Post {
    /// Names the operation's completion.
    pub ticket: Ticket,
    /// Another post follows at once, so the backend may hold this one back until the next call.
    pub more: bool,
}

impl Post {
    /// An operation that starts now.
    pub fn new(ticket: Ticket) -> Self {
        Self { ticket, more: false }
    }
}

/// Which way a transfer moves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From this rank to a peer.
    Put,
    /// From a peer to this rank.
    Get,
}

impl Direction {
    /// Posts a [put](Transport::put) or [get](Transport::get) of one span, at an offset of a remote.
    ///
    /// # Safety
    /// `local` stays valid, and for a get writable, until local completion.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn post(
        self,
        transport: &mut dyn Transport,
        (local, remote, offset): (LocalSpan, &Remote, usize),
        post: Post,
    ) -> Result<Posted> {
        let there = [RemoteSpan { offset, len: local.len }];
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            match self {
                Self::Put => transport.put(&[local], remote, &there, post),
                Self::Get => transport.get(&[local], remote, &there, post),
            }
        }
    }
}

/// What became of a post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Posted {
    /// Locally complete. No event follows.
    Done,
    /// Accepted. Exactly one [`Event::Completed`] follows.
    Pending,
    /// Not accepted, and nothing was changed: poll, then post it again.
    QueueFull,
}

/// Something that [`Transport::poll`] found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A message, now at the start of the caller's buffer.
    Message {
        /// Its sender.
        from: Rank,
        /// Its length in bytes.
        len: usize,
    },
    /// A pending operation ended, and its buffers are the caller's again.
    Completed {
        /// The ticket it was posted with.
        ticket: Ticket,
        /// Whether it worked.
        outcome: Result<()>,
    },
}

/// Something that [`Transport::poll_links`] found.
#[derive(Debug)]
#[non_exhaustive]
pub enum LinkEvent {
    /// A link works, whichever side dialled, and has this rank until it is hung up. No message
    /// comes over it before this.
    Joined(Rank),
    /// A link has ended, or could not be made. Its last messages may still wait to be polled.
    Left(Rank, Error),
}

impl LinkEvent {
    pub(crate) fn peer(&self) -> Rank {
        let (Self::Joined(peer) | Self::Left(peer, _)) = self;
        *peer
    }
}

/// Whether a message needs an answer from a peer that is busy with other things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Urgency {
    /// It can wait until the peer looks for it.
    Quiet,
    /// It wakes the peer whatever its [`Interest`].
    Urgent,
}

/// One rank's endpoint: one-sided operations and small messages towards any rank of the job,
/// itself included.
///
/// Only [`connect`](Self::connect) waits for a peer. *Local completion* means that an operation's
/// buffers are the caller's again, with what a get or a fetching atomic read. *Remote completion*,
/// which [`flush`](Self::flush) reports, means that a write is visible to the target's CPU and to
/// every other rank. One-sided operations are ordered neither among themselves nor against
/// messages. Messages between two ranks arrive once each, in order.
///
/// # Safety
/// An implementation touches a local buffer only between accepting an operation and reporting its
/// local completion (or being dropped), and lets peers touch a region only inside its bounds and
/// until it is released. An allocated region stays valid until then.
pub unsafe trait Transport: Send {
    /// For people: `shm`, `ofi (tcp;ofi_rxm)`.
    fn name(&self) -> &str;

    /// What works towards `peer`, once it is connected.
    fn caps(&self, peer: Rank) -> Caps;

    /// Whether [`atomic`](Self::atomic) does `op` on `scalar` in `peer`'s allocated memory. A network
    /// does it in registered memory too if it [reaches that](Caps::reaches_registered).
    fn supports_atomic(&self, peer: Rank, scalar: Scalar, op: AtomicOp) -> bool;

    /// What other ranks pass to [`connect`](Self::connect) to reach this one.
    fn address(&self) -> Vec<u8>;

    /// Makes `peers` reachable. Each of them makes the matching call, and this one may wait for it.
    fn connect(&mut self, peers: &[(Rank, &[u8])]) -> Result<()>;

    /// Starts a link between two transports that [stand alone](Identity::stands_alone), given the
    /// other's address and secret. Returns the rank that it has here, once it has
    /// [joined](LinkEvent::Joined). The side that dials sends the first message.
    fn dial(&mut self, _address: &[u8], _secret: u64) -> Result<Rank> {
        Err(Error::no_links(self.name()))
    }

    /// Ends a link, even one that has left or never joined, and frees its rank for another. Accepted
    /// messages are still delivered, and pending operations still complete, perhaps with an error.
    fn hang_up(&mut self, _peer: Rank) {}

    /// Returns the next change among the links, if any. Such a change ends a sleep, and fails no
    /// [`poll`](Self::poll). A transport that [maps memory](Caps::maps_memory) notices by itself that
    /// a peer has gone; any other may need something to be sent to it.
    fn poll_links(&mut self) -> Result<Option<LinkEvent>> {
        Err(Error::no_links(self.name()))
    }

    /// Exposes `len` new bytes, zeroed and page-aligned, of the kind that peers reach fastest.
    fn allocate(&mut self, len: usize) -> Result<Region>;

    /// Exposes the caller's memory, which may be read-only if no peer writes it.
    ///
    /// # Safety
    /// The span stays valid until the region is released or the transport dropped. Until then
    /// peers may read and write it at any time.
    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region>;

    /// Withdraws a region of this transport, and frees its memory if it was allocated.
    fn release(&mut self, region: Region);

    /// Prepares to reach the region that `peer` gave `key` for.
    fn import(&mut self, peer: Rank, key: Key) -> Result<Remote>;

    /// Writes the bytes of `from`, in order, to the spans `to` of `remote`.
    ///
    /// # Safety
    /// `from` is readable until local completion.
    unsafe fn put(
        &mut self,
        from: &[LocalSpan],
        remote: &Remote,
        to: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted>;

    /// A [`put`](Self::put) of one span to `offset`, without a ticket. True says that it is locally
    /// complete. False says that nothing was done, whatever the reason; the caller then calls `put`.
    ///
    /// # Safety
    /// `from` is readable during the call.
    unsafe fn try_put(&mut self, _from: LocalSpan, _remote: &Remote, _offset: usize) -> bool {
        false
    }

    /// Reads the spans `from` of `remote`, in order, into `to`.
    ///
    /// # Safety
    /// `to` is writable, and not otherwise used, until local completion.
    unsafe fn get(
        &mut self,
        to: &[LocalSpan],
        remote: &Remote,
        from: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted>;

    /// Applies `atomic` to one aligned element. It excludes only other calls of this method.
    ///
    /// # Safety
    /// If `fetched` is given, it is writable for one element, aligned or not, until local
    /// completion.
    unsafe fn atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        post: Post,
    ) -> Result<Posted>;

    /// Completes once every put and atomic accepted so far for `peer` is remotely complete.
    fn flush(&mut self, peer: Rank, ticket: Ticket) -> Result<Posted>;

    /// A [`flush`](Self::flush) without a ticket, which looks for completions up to `polls` times.
    /// True says that every put and atomic accepted so far for `peer` is remotely complete. False
    /// says nothing, and is the answer too if one has failed or [`poll`](Self::poll) has an event.
    fn try_flush(&mut self, _peer: Rank, _polls: u32) -> bool {
        false
    }

    /// Sends `parts`, joined, as one message. It is copied at once: the answer is never `Pending`.
    fn send(&mut self, peer: Rank, parts: &[&[u8]], urgency: Urgency) -> Result<Posted>;

    /// Drives the endpoint and returns the next event, if any. `inbox` has room for
    /// [`Caps::max_message`] bytes from any peer. No peer's messages are starved.
    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>>;

    /// Spends some microseconds on a peer's transfer, for a caller that has a core and nothing to do.
    /// Returns whether there was such work. Nothing depends on it being called, but the peer may
    /// wait for a call that has begun.
    fn assist(&mut self) -> bool {
        false
    }

    /// Prepares for a sleep that ends when there is something of `interest` to poll. It holds
    /// until [`disarm`](Self::disarm). Another thread may use the transport meanwhile, and work
    /// that it starts need not end the sleep.
    fn arm(&mut self, interest: Interest, sleep: &mut Sleep) -> Result<()>;

    /// Ends what [`arm`](Self::arm) began.
    fn disarm(&mut self) {}

    /// Whether everything that this rank accepted has left it, so that it can be dropped without
    /// a peer missing a message.
    fn is_drained(&self) -> bool {
        true
    }
}
