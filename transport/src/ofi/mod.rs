//! The backend over libfabric: Slingshot, InfiniBand, EFA, TCP and libfabric's own shared memory.
#![allow(unsafe_code)]

mod atomics;
mod choice;
mod endpoint;
mod library;
mod links;
mod messages;
mod peer;
mod progress;
mod provider;
mod regions;
mod registration;
mod shortage;
mod slingshot;
mod slots;
mod startup;
mod survey;
mod traits;
mod transfers;

use std::collections::VecDeque;
use std::path::PathBuf;

use farside_libfabric_sys as sys;
use slab::Slab;

use self::atomics::AtomicSupport;
#[doc(hidden)]
pub use self::choice::Choice;
use self::endpoint::Endpoint;
use self::library::Library;
use self::links::Links;
use self::messages::{Arrival, Channel};
use self::peer::Peer;
use self::progress::Activity;
use self::regions::Exposed;
use self::shortage::Signs;
use self::slots::Slots;
use self::startup::Startup;
#[doc(hidden)]
pub use self::survey::{Device, Survey, survey};
use crate::system::map_zeros;
use crate::{
    Atomic, AtomicOp, Caps, Direction, Error, ErrorKind, Event, Identity, Interest, Key, LinkEvent,
    LocalSpan, Post, Posted, Rank, Region, Remote, RemoteSpan, Result, Scalar, Sleep, Ticket,
    Transport, Urgency, console, limits,
};

/// Which libfabric to use, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OfiOptions {
    /// Such as `tcp` or `shm`. The default is the first of `cxi`, `verbs`, `efa` and `tcp` on offer.
    pub provider: Option<String>,
    /// Such as `cxi1`, `mlx5_0` or `eth0`. The default is the nearest of the provider's fastest.
    pub device: Option<String>,
    /// The path of `libfabric.so.1`. By default the dynamic loader looks for it.
    pub library: Option<PathBuf>,
    /// Do without [atomics](Transport::supports_atomic) where that makes all else faster, as it does
    /// on `tcp`.
    pub atomics_optional: bool,
}

impl From<&crate::Settings> for OfiOptions {
    fn from(settings: &crate::Settings) -> Self {
        let crate::Settings { provider, device, libfabric, .. } = settings;
        let (provider, device, library) = (provider.clone(), device.clone(), libfabric.clone());
        Self { provider, device, library, atomics_optional: true }
    }
}

/// One rank's libfabric endpoint.
pub struct Ofi {
    /// It closes first, which ends the provider's use of the memory in later fields.
    endpoint: Endpoint,
    regions: Slab<Exposed>,
    slots: Slots,

    rank: Rank,
    secret: u64,
    name: String,
    /// The provider's name for the endpoint.
    endpoint_name: Vec<u8>,
    caps: Caps,
    atomics: AtomicSupport,

    peers: Vec<Peer>,
    missing_receives: usize,
    /// Messages that wait for an earlier one from their sender.
    early: Vec<Arrival>,
    arrivals: VecDeque<Arrival>,
    owed_receipts: Vec<Rank>,
    /// How many posts the provider holds back, as they carried `FI_MORE`.
    held: u8,
    events: VecDeque<Event>,
    /// A failure that belongs to no ticket, until `poll` reports it.
    unreported: Option<Error>,
    activity: Activity,
    signs: Signs,
    links: Option<Box<Links>>,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any thread use a domain's objects, one thread at a time. All of
// them, and every `Rc` of the domain, are inside this value.
unsafe impl Send for Ofi {}

impl Ofi {
    /// Loads libfabric and opens an endpoint that reaches this rank itself.
    ///
    /// If that is on TCP, unasked, though the machine has a faster NIC, rank 0 says so on standard
    /// error.
    pub fn open(identity: &Identity, options: &OfiOptions) -> Result<Self> {
        shortage::allow_descriptors(identity.size);
        let _startup = Startup::begin(identity.size);
        let (ofi, choice) = Library::load(options.library.as_deref())
            .and_then(|library| Self::open_in(library, identity, options))
            .map_err(limits::suspect)?;
        if let Some(warning) = choice.warning.filter(|_| identity.rank == 0) {
            console::tell(&format!("farside: warning: {warning}\n"));
        }
        Ok(ofi)
    }

    fn open_in(
        library: Library,
        identity: &Identity,
        options: &OfiOptions,
    ) -> Result<(Self, Choice)> {
        choice::open_best(library, identity, options, |info| {
            shortage::check_room(info.traits(), identity.size)?;
            Self::with_endpoint(identity, Endpoint::open(info, identity.size)?)
        })
    }

    fn with_endpoint(identity: &Identity, endpoint: Endpoint) -> Result<Self> {
        let entry = endpoint.domain.info.chosen();
        let ((_, _, transmit), traits) = (entry.attributes(), endpoint.traits);
        let spans =
            if endpoint.pins() { 1 } else { transmit.iov_limit.min(transmit.rma_iov_limit) };
        let channel = || Channel::new(identity.secret, identity.rank as u32);
        let mut ofi = Self {
            regions: Slab::new(),
            rank: identity.rank,
            secret: identity.secret,
            name: format!("ofi ({})", entry.label()),
            endpoint_name: endpoint.name()?,
            caps: Caps {
                max_message: messages::MAX_MESSAGE,
                max_transfer: endpoint.longest_transfer(),
                max_spans: spans.max(1),
                pack_below: traits.pack_below,
                offloaded: traits.offloaded,
                ..Caps::default()
            },
            atomics: AtomicSupport::query(&endpoint),
            peers: (0..identity.size)
                .map(|_| Peer { channel: channel(), ..Peer::default() })
                .collect(),
            missing_receives: messages::RECEIVES,
            early: Vec::new(),
            arrivals: VecDeque::new(),
            owed_receipts: Vec::new(),
            held: 0,
            events: VecDeque::new(),
            unreported: None,
            activity: Activity::new(),
            signs: Signs::default(),
            links: identity.stands_alone.then(Box::default),
            slots: Slots::new(&endpoint)?,
            endpoint,
        };
        ofi.connect(&[(identity.rank, &ofi.address())])?;
        ofi.replenish()?;
        Ok(ofi)
    }

    /// The provider's number for `peer`, if that can still be posted to.
    #[inline]
    fn address_of(&self, peer: Rank) -> Result<u64> {
        self.peers.get(peer).and_then(|peer| peer.address).ok_or_else(|| self.unreachable(peer))
    }

    #[cold]
    fn unreachable(&self, peer: Rank) -> Error {
        self.peers.get(peer).and_then(|peer| peer.failure.clone()).unwrap_or_else(|| {
            let size = self.peers.len();
            let why = format_args!("rank {peer} is not connected, in a job of {size}");
            Error::new(ErrorKind::Invalid, why)
        })
    }
}

/// Why a peer whose address does not start with our name cannot be reached.
fn mismatch(address: &[u8]) -> String {
    let name = address.split_inclusive(|&byte| byte == b')').next().unwrap_or_default();
    let name = str::from_utf8(name).ok().filter(|name| name.starts_with("ofi ("));
    let on_tcp = if name.is_some_and(|name| name.starts_with("ofi (tcp")) {
        "; different versions of libfabric agree on 'tcp;ofi_rxm'"
    } else {
        ""
    };
    format!(
        "it uses {}; `farside doctor` on each machine says why, and `--provider` names one for \
         all{on_tcp}",
        name.unwrap_or("another backend")
    )
}

impl Drop for Ofi {
    fn drop(&mut self) {
        // An endpoint refuses to close while registrations are bound to it.
        if self.endpoint.demands(sys::FI_MR_ENDPOINT) {
            self.regions.iter_mut().for_each(|(_, region)| region.registration = None);
            self.slots.close_registrations();
        }
    }
}

// SAFETY: the provider has a caller's buffer only until its completion, which is reported after
// that, or until the endpoint closes. Origins check bounds, and a region's registration closes
// before its memory goes.
unsafe impl Transport for Ofi {
    fn name(&self) -> &str {
        &self.name
    }

    fn caps(&self, _peer: Rank) -> Caps {
        self.caps
    }

    fn supports_atomic(&self, _peer: Rank, scalar: Scalar, op: AtomicOp) -> bool {
        self.atomics.has(scalar, op)
    }

    fn address(&self) -> Vec<u8> {
        [self.name.as_bytes(), &self.endpoint_name].concat()
    }

    fn connect(&mut self, peers: &[(Rank, &[u8])]) -> Result<()> {
        for &(rank, address) in peers {
            let invalid = |fault: &str| {
                let message = format_args!("{} cannot connect to rank {rank}: {fault}", self.name);
                Error::new(ErrorKind::Invalid, message)
            };
            let peer = self.peers.get_mut(rank).ok_or_else(|| invalid("the job is smaller"))?;
            let name = (address.strip_prefix(self.name.as_bytes()))
                .ok_or_else(|| invalid(&mismatch(address)))?;
            if peer.address.is_none() && peer.failure.is_none() {
                let address = self.endpoint.insert(name, &self.endpoint_name);
                peer.address = Some(address.ok_or_else(|| invalid("its address is refused"))?);
            }
        }
        Ok(())
    }

    fn dial(&mut self, address: &[u8], secret: u64) -> Result<Rank> {
        self.dial_link(address, secret)
    }

    fn hang_up(&mut self, peer: Rank) {
        self.hang_up_link(peer);
    }

    fn poll_links(&mut self) -> Result<Option<LinkEvent>> {
        self.next_link_event()
    }

    fn allocate(&mut self, len: usize) -> Result<Region> {
        let allocation = map_zeros(len)?;
        // SAFETY: the span is the allocation.
        unsafe { self.expose(LocalSpan::new(allocation.as_ptr(), len), Some(allocation)) }
    }

    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.expose(memory, None) }
    }

    fn release(&mut self, region: Region) {
        self.regions.try_remove(region.id() as usize);
    }

    fn import(&mut self, peer: Rank, key: Key) -> Result<Remote> {
        self.address_of(peer).map(|_| Remote::new(peer, key))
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
        unsafe { self.put_short(from, remote, offset) }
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
        let posted = unsafe { self.post_atomic(remote, atomic, fetched, post) };
        self.activity.note(posted)
    }

    fn flush(&mut self, peer: Rank, ticket: Ticket) -> Result<Posted> {
        let posted = self.post_flush(peer, ticket);
        self.activity.note(posted)
    }

    fn try_flush(&mut self, peer: Rank, polls: u32) -> bool {
        self.await_writes(peer, polls)
    }

    fn send(&mut self, peer: Rank, parts: &[&[u8]], _urgency: Urgency) -> Result<Posted> {
        let posted = self.send_message(peer, parts);
        self.activity.note(posted)
    }

    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        while !self.has_news() && self.reap() {}
        if let Some(error) = self.unreported.take() {
            return Err(error);
        }
        match self.events.pop_front() {
            None if self.arrivals.is_empty() => self.note_idle_poll().map(|()| None),
            None => self.take_message(inbox),
            event => Ok(event),
        }
    }

    fn arm(&mut self, _interest: Interest, sleep: &mut Sleep) -> Result<()> {
        self.look_for_callers()?;
        self.plan_sleep(sleep);
        self.links.as_ref().inspect(|links| links.plan_sleep(sleep));
        Ok(())
    }

    fn is_drained(&self) -> bool {
        let is_quiet = |peer: &Peer| peer.in_flight == 0 && !peer.channel.expects_receipt();
        self.owed_receipts.is_empty()
            && self.peers.iter().all(|peer| peer.failure.is_some() || is_quiet(peer))
    }
}
