//! Shared memory between the processes of one machine.
#![allow(unsafe_code)]

mod arena;
mod copy;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod greeting;
mod links;
mod mailbox;
mod meeting;
mod peer;
mod ring;
mod socket;
mod teamwork;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use arena::Arena;
use links::Links;
use mailbox::Mailbox;
use peer::Peer;
use socket::{Address, Socket};
use teamwork::Task;

use crate::{
    Atomic, AtomicOp, Caps, Direction, Error, ErrorKind, Event, Identity, Interest, Key, LinkEvent,
    LocalSpan, Post, Posted, Rank, Region, Remote, RemoteSpan, Result, Scalar, Sleep, Ticket,
    Transport, Urgency, limits, memory,
};

/// A key's words are the region's address and its offset in the arena, or this.
const NOT_IN_ARENA: u64 = u64::MAX;
/// A region's id says whether its memory is the backend's to free.
const ALLOCATED: u64 = 1;
const REGISTERED: u64 = 0;
/// Below this, two copies through a ring beat one by the kernel.
const KERNEL_COPY_FROM: usize = 32 * 1024;
/// The longest that a quiet message waits if it is sent at the instant that its receiver falls asleep.
const QUIET_LOOK: Duration = Duration::from_millis(20);
/// Beside one for each peer.
const OWN_DESCRIPTORS: u64 = 8;

/// The `shm` backend.
///
/// Allocated memory is mapped by the peers that import it. Registered memory is never remapped: it
/// is reached with `process_vm_readv` and `process_vm_writev`, where the system allows them.
pub struct Shm {
    identity: Identity,
    arena: Arena,
    mailbox: Mailbox,
    socket: Socket,
    /// Holds the secret, for peers to try the kernel's copies on.
    probe: Box<AtomicU64>,
    /// By rank.
    peers: Vec<Option<Box<Peer>>>,
    /// Peers that have sent their arena, but were not yet passed to `connect`.
    early: BTreeMap<Rank, Peer>,
    /// The offsets of the rings of peers that have not sent anything yet.
    unopened: Vec<(Rank, u64)>,
    readers: Vec<(Rank, ring::Reader)>,
    /// Where the next poll starts, so that every reader has its turn.
    next_reader: usize,
    arrivals_seen: u64,
    links: Option<Box<Links>>,
}

impl Shm {
    pub(crate) const ADDRESS_LEN: usize = size_of::<Address>();

    /// Opens the backend, not yet connected to any rank.
    pub fn open(identity: &Identity) -> Result<Self> {
        limits::allow_descriptors(OWN_DESCRIPTORS + identity.local_size as u64);
        let mut arena = Arena::new()?;
        arena.may_fill_holes = !identity.stands_alone;
        let len = Mailbox::bytes(identity.size);
        let offset = arena.extend(len)?;
        let socket = Socket::open()?;
        Ok(Self {
            links: identity.stands_alone.then(|| Links::open(socket.address)).transpose()?,
            identity: identity.clone(),
            mailbox: Mailbox::new(arena::map(arena.file(), offset, len)?),
            arena,
            socket,
            probe: Box::new(AtomicU64::new(identity.secret)),
            peers: (0..identity.size).map(|_| None).collect(),
            early: BTreeMap::new(),
            unopened: Vec::new(),
            readers: Vec::new(),
            next_reader: 0,
            arrivals_seen: 0,
        })
    }

    /// Starts to poll the rings whose writers have announced themselves.
    #[cold]
    fn open_rings(&mut self) -> Result<()> {
        self.arrivals_seen = self.mailbox.arrivals();
        let announced = |&mut (peer, _): &mut (Rank, u64)| self.mailbox.has_announced(peer);
        for (peer, offset) in self.unopened.extract_if(.., announced) {
            let memory = arena::map(self.arena.file(), offset, ring::BYTES)?;
            self.readers.push((peer, ring::Reader::new(memory)));
        }
        Ok(())
    }

    /// # Safety
    /// `local` is readable for a put and writable for a get.
    unsafe fn transfer(
        &mut self,
        direction: Direction,
        local: &[LocalSpan],
        remote: &Remote,
        spans: &[RemoteSpan],
    ) -> Result<Posted> {
        remote.check_transfer(local, spans)?;
        let (rank, [address, _]) = (remote.peer(), remote.key().words());
        let peer = connected(&mut self.peers, rank)?;
        copy::for_each_piece(local, spans, |here, offset| match (remote.base(), peer.process) {
            (Some(base), _) => {
                // SAFETY: the piece was checked to lie inside the mapping; the caller lends `here`.
                unsafe { copy::by_cpu(direction, here, base.add(offset)) };
                Ok(())
            }
            (None, Some(process)) => {
                let task = Task {
                    origin: self.identity.rank,
                    direction,
                    origin_address: here.base.expose_provenance() as u64,
                    target_address: address + offset as u64,
                    len: here.len,
                };
                let socket = peer.socket;
                // SAFETY: the piece was checked to lie inside the region that its owner exposed;
                // the caller lends `here`.
                unsafe {
                    peer.copy((process, self.identity.size), task, || self.socket.wake(socket))
                }
                .map_err(|why| failed_copy(rank, why))
            }
            (None, None) => Err(Error::new(
                ErrorKind::Unsupported,
                format_args!("the system forbids copying from and to rank {rank}'s own memory"),
            )),
        })?;
        Ok(Posted::Done)
    }
}

#[cold]
fn failed_copy(rank: Rank, why: io::Error) -> Error {
    let is_forbidden =
        matches!(why.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS));
    let error = Error::os(format_args!("reach rank {rank}'s memory"), why);
    let advice = "; since the job started, a seccomp filter, PR_SET_DUMPABLE or a change of user has \
         forbidden process_vm_readv or process_vm_writev: make that change before MPI_Init, or let \
         Farside allocate the memory";
    if is_forbidden { Error::new(error.kind(), format_args!("{error}{advice}")) } else { error }
}

#[inline]
fn connected(peers: &mut [Option<Box<Peer>>], rank: Rank) -> Result<&mut Peer> {
    peers.get_mut(rank).and_then(Option::as_deref_mut).ok_or_else(|| {
        Error::new(
            ErrorKind::Invalid,
            format_args!("rank {rank} is not connected by shared memory"),
        )
    })
}

// SAFETY: every operation ends before its call returns. Peers check each access against the
// region's length, and a mapping is checked to lie inside its sealed file.
unsafe impl Transport for Shm {
    fn name(&self) -> &str {
        "shm"
    }

    fn caps(&self, peer: Rank) -> Caps {
        let peer = self.peers.get(peer).and_then(Option::as_deref);
        Caps {
            max_message: ring::MAX_MESSAGE,
            max_transfer: usize::MAX,
            max_spans: usize::MAX,
            pack_below: KERNEL_COPY_FROM,
            maps_memory: true,
            reaches_registered: peer.is_some_and(|peer| peer.process.is_some()),
            offloaded: true,
        }
    }

    fn supports_atomic(&self, _peer: Rank, scalar: Scalar, op: AtomicOp) -> bool {
        op.is_defined_for(scalar)
    }

    fn address(&self) -> Vec<u8> {
        bytemuck::bytes_of(&self.socket.address).into()
    }

    fn connect(&mut self, peers: &[(Rank, &[u8])]) -> Result<()> {
        self.meet(peers)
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
        let (memory, offset) = self.arena.allocate(len)?;
        Ok(Region::new(memory, [memory.base.expose_provenance() as u64, offset], ALLOCATED))
    }

    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region> {
        let offset = self.arena.offset_of(memory).unwrap_or(NOT_IN_ARENA);
        Ok(Region::new(memory, [memory.base.expose_provenance() as u64, offset], REGISTERED))
    }

    fn release(&mut self, region: Region) {
        if region.id() == ALLOCATED {
            self.arena.free(region.memory().base);
        }
    }

    fn import(&mut self, rank: Rank, key: Key) -> Result<Remote> {
        let peer = connected(&mut self.peers, rank)?;
        Ok(match key.words() {
            [_, NOT_IN_ARENA] => Remote::new(rank, key),
            [_, offset] => Remote::mapped(rank, key, peer.map(offset, key.region_len())?.into()),
        })
    }

    unsafe fn put(
        &mut self,
        from: &[LocalSpan],
        remote: &Remote,
        to: &[RemoteSpan],
        _post: Post,
    ) -> Result<Posted> {
        // SAFETY: the caller lends `from` for reading.
        unsafe { self.transfer(Direction::Put, from, remote, to) }
    }

    unsafe fn get(
        &mut self,
        to: &[LocalSpan],
        remote: &Remote,
        from: &[RemoteSpan],
        _post: Post,
    ) -> Result<Posted> {
        // SAFETY: the caller lends `to` for writing.
        unsafe { self.transfer(Direction::Get, to, remote, from) }
    }

    unsafe fn atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        _post: Post,
    ) -> Result<Posted> {
        let Some(base) = remote.base() else {
            let why = "atomics over shared memory need memory that the transport allocated";
            return Err(Error::new(ErrorKind::Unsupported, why));
        };
        atomic.check(remote, base.addr() as u64, fetched.is_some())?;
        // SAFETY: the element was checked to be aligned and inside the mapping, and the caller
        // lends `fetched` for one element.
        unsafe {
            let old = memory::atomic(base.add(atomic.offset), atomic);
            fetched.inspect(|&at| memory::store_word(at, atomic.scalar.size(), old));
        }
        Ok(Posted::Done)
    }

    fn flush(&mut self, peer: Rank, _ticket: Ticket) -> Result<Posted> {
        connected(&mut self.peers, peer)?;
        memory::full_fence();
        Ok(Posted::Done)
    }

    fn send(&mut self, rank: Rank, parts: &[&[u8]], urgency: Urgency) -> Result<Posted> {
        let len = parts.iter().map(|part| part.len()).sum();
        if len > ring::MAX_MESSAGE {
            let why = format_args!("a message of {len} bytes exceeds the {}", ring::MAX_MESSAGE);
            return Err(Error::new(ErrorKind::Invalid, why));
        }
        let peer = connected(&mut self.peers, rank)?;
        let outlet = peer.outlet(self.identity.rank, self.identity.size)?;
        let pushed = outlet.ring.push(parts, len);
        // A full ring of quiet messages must be emptied for anything else to get through.
        if outlet.mailbox.needs_waking(if pushed { urgency } else { Urgency::Urgent }) {
            self.socket.wake(peer.socket);
        }
        Ok(if pushed { Posted::Done } else { Posted::QueueFull })
    }

    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        if self.mailbox.arrivals() != self.arrivals_seen {
            self.open_rings()?;
        }
        for _ in 0..self.readers.len() {
            let turn = self.next_reader;
            self.next_reader = if turn + 1 < self.readers.len() { turn + 1 } else { 0 };
            let (from, reader) = &mut self.readers[turn];
            match reader.pop(inbox) {
                Ok(None) => {}
                Ok(Some(len)) => return Ok(Some(Event::Message { from: *from, len })),
                Err(why) => return self.ring_is_broken(turn, why).map(|()| None),
            }
        }
        Ok(None)
    }

    fn assist(&mut self) -> bool {
        self.mailbox.board().assist(|task, bytes| {
            let origin = self.peers.get(task.origin).and_then(Option::as_deref);
            origin.is_some_and(|peer| peer.copy_for(task, bytes))
        })
    }

    fn arm(&mut self, interest: Interest, sleep: &mut Sleep) -> Result<()> {
        self.read_socket()?;
        self.mailbox.fall_asleep(interest);
        if interest != Interest::Urgent {
            sleep.at_most(QUIET_LOOK);
        }
        self.links.as_ref().inspect(|links| links.plan_sleep(sleep));
        sleep.watch(self.socket.descriptor().as_raw_fd());
        if self.mailbox.arrivals() != self.arrivals_seen
            || self.readers.iter().any(|(_, reader)| reader.peek().is_some())
        {
            sleep.at_most(Duration::ZERO);
        }
        Ok(())
    }

    fn disarm(&mut self) {
        self.mailbox.wake_up();
    }
}
