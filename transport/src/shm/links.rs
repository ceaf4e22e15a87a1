//! Links to stand-alone endpoints, which come and go.
//!
//! Each link is a Unix connection. It carries one greeting each way, with the sender's arena, and
//! then only its end, which the kernel reports however a process dies.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::greeting::{Greeting, is_same_user};
use super::peer::Peer;
use super::socket::Address;
use super::{Shm, arena, ring};
use crate::{Error, ErrorKind, LinkEvent, Rank, Result, Sleep};

/// The listener's place among the watched descriptors. No link has this rank.
const LISTENER: Rank = 0;
/// Ends the name of the listener.
const SUFFIX: &str = "-links";
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// Nothing says when descriptors can be had again.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);
/// The most callers that are accepted at once, and that may hold a descriptor without a greeting.
const MOST_CALLERS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Dialled,
    Accepted,
    Joined,
    /// The peer has gone, and this side has yet to hang up.
    Left,
    /// This side has hung up. The peer may write to the ring until it has too.
    HungUp,
}

struct Link {
    connection: OwnedFd,
    stage: Stage,
    secret: u64,
    /// The offset in this side's arena of the ring that the peer writes.
    ring: Option<u64>,
}

pub(super) struct Links {
    listener: OwnedFd,
    /// Of the listener and the connections.
    watched: OwnedFd,
    /// How soon to accept, if anyone is calling.
    accept_in: Option<Duration>,
    /// The links that are only accepted, oldest first.
    callers: VecDeque<Rank>,
    by_rank: BTreeMap<Rank, Link>,
    free_ranks: Vec<Rank>,
    events: VecDeque<LinkEvent>,
}

fn socket() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

fn failed(why: &str) -> Error {
    Error::new(ErrorKind::Failed, why)
}

impl Links {
    /// Listens beside the socket at `address`.
    pub(super) fn open(address: Address) -> Result<Box<Self>> {
        let open = || {
            let (listener, watched) = (socket()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
            net::bind(&listener, &address.name(SUFFIX))?;
            net::listen(&listener, libc::SOMAXCONN)?;
            // A caller that cannot be accepted yet must not end every sleep.
            let edge = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&watched, &listener, epoll::EventData::new_u64(LISTENER as u64), edge)?;
            let (accept_in, callers, by_rank, free_ranks, events) = Default::default();
            Ok(Box::new(Self {
                listener,
                watched,
                accept_in,
                callers,
                by_rank,
                free_ranks,
                events,
            }))
        };
        open().map_err(|why: Errno| Error::os("listen on a Unix socket", why))
    }

    pub(super) fn plan_sleep(&self, sleep: &mut Sleep) {
        sleep.watch(self.watched.as_raw_fd());
        if !self.events.is_empty() {
            sleep.at_most(Duration::ZERO);
        } else if let Some(pause) = self.accept_in {
            sleep.at_most(pause);
        }
    }

    fn add(&mut self, connection: OwnedFd, stage: Stage, secret: u64) -> Result<Rank> {
        let rank = self.free_ranks.last().copied().unwrap_or(self.by_rank.len() + 1);
        let name = epoll::EventData::new_u64(rank as u64);
        epoll::add(&self.watched, &connection, name, epoll::EventFlags::IN)
            .map_err(|why| Error::os("watch a Unix socket", why))?;
        self.free_ranks.pop();
        self.by_rank.insert(rank, Link { connection, stage, secret, ring: None });
        Ok(rank)
    }

    fn accept(&mut self, secret: u64) {
        for _ in 0..MOST_CALLERS {
            match net::accept_with(&self.listener, FLAGS) {
                // A caller whose connection is dropped learns of that.
                Ok(connection) if is_same_user(connection.as_fd()) => {
                    let rank = self.add(connection, Stage::Accepted, secret);
                    self.callers.extend(rank);
                }
                Ok(_) => {}
                Err(why) => {
                    self.accept_in = (why != Errno::AGAIN).then_some(ACCEPT_AGAIN);
                    return;
                }
            }
        }
        self.accept_in = Some(Duration::ZERO);
    }

    fn link(&mut self, rank: Rank) -> &mut Link {
        self.by_rank.get_mut(&rank).expect("the rank has a link")
    }

    fn report_left(&mut self, rank: Rank, why: Error) {
        if let Some(link) = self.by_rank.get_mut(&rank).filter(|link| link.stage != Stage::Left) {
            link.stage = Stage::Left;
            let _ = epoll::delete(&self.watched, &link.connection);
            self.events.push_back(LinkEvent::Left(rank, why));
        }
    }
}

impl Shm {
    /// Lends the links to `act`, beside the rest of the backend.
    fn with_links<T>(&mut self, act: impl FnOnce(&mut Self, &mut Links) -> Result<T>) -> Result<T> {
        let mut links = self.links.take().ok_or_else(|| Error::no_links("shm"))?;
        let outcome = act(self, &mut links);
        self.links = Some(links);
        outcome
    }

    pub(super) fn dial_link(&mut self, address: &[u8], secret: u64) -> Result<Rank> {
        let not_ours = |_| Error::new(ErrorKind::Invalid, "the address is not one of `shm`");
        let address: Address = bytemuck::try_pod_read_unaligned(address).map_err(not_ours)?;
        let connection = socket().map_err(|why| Error::os("open a Unix socket", why))?;
        net::connect(&connection, &address.name(SUFFIX)).map_err(|why| match why {
            Errno::CONNREFUSED => failed(
                "no endpoint has this address: it has closed, or is on another machine or in \
                 another network namespace",
            ),
            Errno::AGAIN => failed("too many are waiting for the endpoint: is it stopped?"),
            why => Error::os("reach the endpoint", why),
        })?;
        if !is_same_user(connection.as_fd()) {
            return Err(failed("the endpoint is another user's, with whom `shm` shares nothing"));
        }
        self.with_links(|shm, links| {
            let rank = links.add(connection, Stage::Dialled, secret)?;
            shm.greet(links.link(rank)).inspect_err(|_| shm.remove(links, rank))?;
            Ok(rank)
        })
    }

    fn greet(&mut self, link: &mut Link) -> Result<()> {
        let hello = self.hello(link.secret)?;
        link.ring = Some(hello.ring);
        let sent = hello.send(self.arena.file(), link.connection.as_fd(), None);
        sent.map_err(|why| Error::os("greet the peer", why))
    }

    /// Joins the link of `rank` if its greeting has come, and otherwise ends it.
    fn admit(&mut self, links: &mut Links, rank: Rank) {
        links.callers.retain(|&caller| caller != rank);
        let link = links.link(rank);
        match self.join(rank, link) {
            Ok(()) => links.events.push_back(LinkEvent::Joined(rank)),
            Err(why) if link.stage == Stage::Dialled => links.report_left(rank, why),
            Err(_) => self.remove(links, rank),
        }
    }

    fn join(&mut self, rank: Rank, link: &mut Link) -> Result<()> {
        let greeting = match Greeting::receive(link.connection.as_fd(), link.secret) {
            Ok(Some(greeting)) => greeting,
            Err(why) if why.raw_os_error() == Some(libc::EMFILE) => {
                return Err(Error::os("receive the peer's memory", why));
            }
            _ => {
                return Err(failed(
                    "the endpoint has refused the link, has closed, or is at its `ulimit -n`, \
                     `-v` or `-f`",
                ));
            }
        };
        if !greeting.hello.ring.is_multiple_of(rustix::param::page_size() as u64) {
            return Err(failed("the peer's ring is misplaced"));
        }
        if link.stage == Stage::Accepted {
            self.greet(link)?;
        }
        let offset = link.ring.expect("both sides have greeted");
        let reader = ring::Reader::new(arena::map(self.arena.file(), offset, ring::BYTES)?);
        self.peers.resize_with(self.peers.len().max(rank + 1), || None);
        self.peers[rank] = Some(Box::new(Peer::new(greeting)));
        self.readers.push((rank, reader));
        link.stage = Stage::Joined;
        Ok(())
    }

    fn remove(&mut self, links: &mut Links, rank: Rank) {
        if let Some(link) = links.by_rank.remove(&rank) {
            links.callers.retain(|&caller| caller != rank);
            // A forked child may have the connection too, and then closing it leaves it watched.
            let _ = epoll::delete(&links.watched, &link.connection);
            link.ring.inspect(|&offset| self.arena.discard(offset, ring::BYTES));
            links.free_ranks.push(rank);
        }
    }

    fn stop_reading(&mut self, rank: Rank) {
        self.readers.retain(|&(from, _)| from != rank);
        self.next_reader = 0;
    }

    pub(super) fn hang_up_link(&mut self, rank: Rank) {
        let _ = self.with_links(|shm, links| {
            let Some(link) = links.by_rank.get_mut(&rank) else { return Ok(()) };
            links.events.retain(|event| event.peer() != rank);
            shm.stop_reading(rank);
            shm.peers.get_mut(rank).map(Option::take);
            let _ = net::shutdown(&link.connection, net::Shutdown::Write);
            match link.stage {
                Stage::Joined | Stage::HungUp => link.stage = Stage::HungUp,
                _ => shm.remove(links, rank),
            }
            Ok(())
        });
    }

    pub(super) fn next_link_event(&mut self) -> Result<Option<LinkEvent>> {
        self.with_links(|shm, links| {
            if links.events.is_empty() {
                shm.look_at_connections(links)?;
            }
            Ok(links.events.pop_front())
        })
    }

    fn look_at_connections(&mut self, links: &mut Links) -> Result<()> {
        let mut room = [MaybeUninit::uninit(); 64];
        let (ready, _) = epoll::wait(&links.watched, &mut room, Some(&Timespec::default()))
            .map_err(|why| Error::os("watch Unix sockets", why))?;
        for rank in ready.iter().map(|event| event.data.u64() as Rank) {
            if rank == LISTENER {
                links.accept_in = Some(Duration::ZERO);
                continue;
            }
            match links.link(rank).stage {
                Stage::Dialled | Stage::Accepted => self.admit(links, rank),
                Stage::Joined | Stage::Left => links.report_left(rank, failed("the peer has gone")),
                Stage::HungUp => self.remove(links, rank),
            }
        }
        if links.accept_in.is_some() {
            links.accept(self.identity.secret);
        }
        while links.callers.len() > MOST_CALLERS {
            self.admit(links, links.callers[0]);
        }
        Ok(())
    }

    /// The ring of the reader at `index` cannot be read. That ends a job, but only one link.
    #[cold]
    pub(super) fn ring_is_broken(&mut self, index: usize, why: Error) -> Result<()> {
        let rank = self.readers[index].0;
        self.links.as_mut().ok_or_else(|| why.clone())?.report_left(rank, why);
        self.stop_reading(rank);
        Ok(())
    }
}
