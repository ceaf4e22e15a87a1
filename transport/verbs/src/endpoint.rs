//! One rank's endpoint: how it opens, and the calls of [`Transport`].
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use farside_transport::{
    Atomic, AtomicOp, Caps, Direction, Error, ErrorKind, Event, Identity, Interest, Key, LocalSpan,
    Post, Posted, Rank, Region, Remote, RemoteSpan, Result, Scalar, Settings, Sleep, Ticket,
    Transport, Urgency, most_to_pin,
};

use crate::adapter::{Adapter, LOCAL_WRITE, REMOTE_READ, Registration, is_unpinnable};
use crate::batch::{Batch, MOST_INLINE, MOST_PIECES};
use crate::connection::{Card, Connection};
use crate::dial::{Call, Greeter};
use crate::lane::Capacity;
use crate::messages::{MAX_MESSAGE, RECEIVES, SENDS};
use crate::one_sided::Target;
use crate::port::Port;
use crate::progress::News;
use crate::queues::{Queues, Tag};
use crate::staging::{Pool, Stage};

/// Starts every address, with the version of all that ranks exchange.
const SIGNATURE: &[u8] = b"verbs 1:";
/// A long transfer goes in parts, so that one is on the wire while the next is being pinned.
const MAX_TRANSFER: usize = 4 << 20;

/// Fields close in order: queue pairs, then their queues, then the memory that either may touch.
pub(crate) struct Verbs {
    pub(crate) greeter: Greeter,
    /// By rank, those that can be used.
    pub(crate) connections: Vec<Option<Box<Connection>>>,
    pub(crate) calls: BTreeMap<Rank, Call>,
    /// Closing a queue pair would discard its completions, and so lose buffers of the shared queue.
    pub(crate) abandoned: Vec<Connection>,
    pub(crate) queues: Queues,
    pub(crate) inboxes: Registration,
    pub(crate) outbox: Rc<Pool>,
    /// A page that peers' flushes read, and that unwanted results land in.
    pub(crate) scratch: Registration,
    pub(crate) stage: Stage,

    pub(crate) batch: Batch,
    pub(crate) news: VecDeque<News>,
    /// Each time it wraps, a rank that never sleeps asks whether the adapter has failed.
    pub(crate) idle_polls: u16,
    pub(crate) rank: Rank,
    pub(crate) secret: u64,
    pub(crate) name: String,
    pub(crate) caps: Caps,
    pub(crate) capacity: Capacity,
    /// The adapter leaves what atomics fetch in the network's byte order.
    pub(crate) reverses_results: bool,
    pub(crate) card: Card,
    /// By rank.
    pub(crate) cards: Vec<Option<Card>>,
    /// Why nothing more can be posted to these ranks.
    pub(crate) failures: BTreeMap<Rank, Error>,
    regions_made: u64,
}

// SAFETY: any thread may use the library's objects, and every clone of each `Rc` is inside this value.
unsafe impl Send for Verbs {}

impl Verbs {
    /// An endpoint that is connected to itself.
    pub(crate) fn open(identity: &Identity, settings: &Settings) -> Result<Self> {
        let mut verbs = Self::unconnected(identity, settings)?;
        verbs.connect_to_self()?;
        Ok(verbs)
    }

    pub(crate) fn unconnected(identity: &Identity, settings: &Settings) -> Result<Self> {
        if identity.size > Tag::INDICES {
            let why = format_args!("the backend 'verbs' joins at most {} ranks", Tag::INDICES);
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        let adapter = Adapter::new(Port::choose(identity, settings.device.as_deref())?)?;
        let limits = adapter.limits();
        let pieces = (limits.max_sge.min(limits.max_sge_rd) as usize).clamp(1, MOST_PIECES);
        let mut caps = Caps::default();
        (caps.max_message, caps.max_spans, caps.offloaded) = (MAX_MESSAGE, pieces, true);
        caps.max_transfer =
            MAX_TRANSFER.min(adapter.port.attributes.max_msg_sz as usize).min(most_to_pin());

        let inboxes = adapter.allocate(RECEIVES * MAX_MESSAGE, LOCAL_WRITE)?;
        let scratch = adapter.allocate(4096, LOCAL_WRITE | REMOTE_READ)?;
        let (outbox, stage) = (Pool::new(&adapter, MAX_MESSAGE, SENDS)?, Stage::new(&adapter)?);
        let queues = Queues::new(&adapter)?;
        let greeter = Greeter::new(&queues, identity.secret)?;
        let verbs = Self {
            card: Card::new(&adapter, greeter.number(), &scratch),
            greeter,
            connections: (0..identity.size).map(|_| None).collect(),
            calls: BTreeMap::new(),
            abandoned: Vec::new(),
            idle_polls: 0,
            queues,
            inboxes,
            outbox,
            scratch,
            stage,
            batch: Batch::new(),
            news: VecDeque::new(),
            rank: identity.rank,
            secret: identity.secret,
            name: format!("verbs ({})", adapter.port.name()),
            caps,
            capacity: Capacity { inline: MOST_INLINE, pieces },
            reverses_results: false,
            cards: vec![None; identity.size],
            failures: BTreeMap::new(),
            regions_made: 0,
        };
        (0..RECEIVES).try_for_each(|buffer| verbs.listen(buffer))?;
        Ok(verbs)
    }

    /// The address of `peer`, if that can still be posted to.
    pub(crate) fn card_of(&self, peer: Rank) -> Result<Card> {
        match (self.failures.get(&peer), self.cards.get(peer)) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(Some(card))) => Ok(*card),
            _ => Err(Error::new(
                ErrorKind::Invalid,
                format_args!("rank {peer} is not connected, in a job of {}", self.cards.len()),
            )),
        }
    }

    /// A region for the first `len` bytes of `registration`.
    fn expose(&mut self, registration: Registration, len: usize) -> Region {
        self.regions_made += 1;
        let (memory, id) = (registration.span(0, len), self.regions_made);
        let region = Region::new(memory, Target::words(&registration), id);
        self.stage.regions.insert((memory.base.addr(), id), Rc::new(registration));
        region
    }
}

// SAFETY: the adapter has a caller's buffer only until its request completes or its queue pair is
// stopped, and the ticket is reported after that. It keeps peers within a region's registration,
// which closes on release, before its memory goes.
unsafe impl Transport for Verbs {
    fn name(&self) -> &str {
        &self.name
    }

    fn caps(&self, _peer: Rank) -> Caps {
        self.caps
    }

    fn supports_atomic(&self, peer: Rank, scalar: Scalar, op: AtomicOp) -> bool {
        self.does_atomic(peer, scalar, op)
    }

    fn address(&self) -> Vec<u8> {
        [SIGNATURE, bytemuck::bytes_of(&self.card)].concat()
    }

    fn connect(&mut self, peers: &[(Rank, &[u8])]) -> Result<()> {
        for &(peer, address) in peers {
            let invalid = |fault: &str| {
                let message = format_args!("{} cannot connect to rank {peer}: {fault}", self.name);
                Error::new(ErrorKind::Invalid, message)
            };
            let card: Card = (address.strip_prefix(SIGNATURE))
                .and_then(|card| bytemuck::try_pod_read_unaligned(card).ok())
                .ok_or_else(|| invalid("it uses another backend or version"))?;
            if card.has(Card::ETHERNET) != self.card.has(Card::ETHERNET) {
                return Err(invalid(
                    "one port is InfiniBand and the other RoCE; choose them with FARSIDE_DEVICE",
                ));
            }
            let known = self.cards.get_mut(peer).ok_or_else(|| invalid("the job is smaller"))?;
            known.get_or_insert(card);
        }
        Ok(())
    }

    fn allocate(&mut self, len: usize) -> Result<Region> {
        let adapter = &self.queues.adapter;
        let registration = adapter.allocate(len, adapter.full_access())?;
        Ok(self.expose(registration, len))
    }

    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region> {
        if memory.len == 0 {
            return Ok(Region::new(memory, [0; 2], 0));
        }
        let adapter = &self.queues.adapter;
        // SAFETY: the caller's promise, as the registration closes on release.
        let register = |access| unsafe { adapter.register(memory, access) };
        let registration = register(adapter.full_access())
            .or_else(|cause| if is_unpinnable(&cause) { register(REMOTE_READ) } else { Err(cause) })
            .map_err(|cause| adapter.cannot_register(memory.len, cause))?;
        Ok(self.expose(registration, memory.len))
    }

    fn release(&mut self, region: Region) {
        self.stage.regions.remove(&(region.memory().base.addr(), region.id()));
    }

    fn import(&mut self, peer: Rank, key: Key) -> Result<Remote> {
        self.card_of(peer).map(|_| Remote::new(peer, key))
    }

    unsafe fn put(
        &mut self,
        from: &[LocalSpan],
        remote: &Remote,
        to: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Direction::Put, from, remote, to, post) }
    }

    unsafe fn try_put(&mut self, from: LocalSpan, remote: &Remote, offset: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.try_put_inline(from, remote, offset) }
    }

    unsafe fn get(
        &mut self,
        to: &[LocalSpan],
        remote: &Remote,
        from: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Direction::Get, to, remote, from, post) }
    }

    unsafe fn atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        post: Post,
    ) -> Result<Posted> {
        // SAFETY: the caller's promise.
        let posted = unsafe { self.add_atomic(remote, atomic, fetched, post.ticket) };
        self.conclude(posted, post)
    }

    fn flush(&mut self, peer: Rank, ticket: Ticket) -> Result<Posted> {
        self.start_flush(peer, ticket)
    }

    fn try_flush(&mut self, peer: Rank, polls: u32) -> bool {
        self.spin_until_flushed(peer, polls)
    }

    fn send(&mut self, peer: Rank, parts: &[&[u8]], _urgency: Urgency) -> Result<Posted> {
        self.send_message(peer, parts)
    }

    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        self.next_event(inbox)
    }

    fn arm(&mut self, _interest: Interest, sleep: &mut Sleep) -> Result<()> {
        // Quiet messages wake too, as an urgent one may be waiting for their buffers.
        self.plan_sleep(sleep)
    }

    fn is_drained(&self) -> bool {
        self.batch.is_empty() && self.queues.expected == 0
    }
}
