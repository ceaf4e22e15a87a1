//! How the ranks of a job on one machine hand one another their arenas, at start-up.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::greeting::Hello;
use super::peer::Peer;
use super::socket::Address;
use super::{Shm, ring};
use crate::{Error, ErrorKind, Rank, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(120);

impl Shm {
    /// Greets `peers`, and waits for their greetings.
    pub(super) fn meet(&mut self, peers: &[(Rank, &[u8])]) -> Result<()> {
        let mut sockets = Vec::new();
        for &(rank, address) in peers {
            let address = bytemuck::try_pod_read_unaligned::<Address>(address);
            let (Ok(address), Some(None)) = (address, self.peers.get(rank)) else {
                let why = format_args!("rank {rank} is connected, out of range, or not on `shm`");
                return Err(Error::new(ErrorKind::Invalid, why));
            };
            sockets.push((rank, address));
        }
        // Starting with the next rank, so that all do not queue at the same socket.
        sockets.sort_by_key(|&(rank, _)| rank.wrapping_sub(self.identity.rank));
        let probe = self.probe.as_ptr().expose_provenance() as u64;
        for &(rank, address) in &sockets {
            let hello = Hello { probe, ..self.hello(self.identity.secret)? };
            self.unopened.push((rank, hello.ring));
            self.read_socket_until(rank, |shm| {
                let sent = shm.socket.greet(address, hello, shm.arena.file());
                sent.map_err(|why| Error::os(format_args!("reach rank {rank}"), why))
            })?;
        }
        for (rank, _) in sockets {
            self.read_socket_until(rank, |shm| Ok(shm.early.contains_key(&rank)))?;
            self.peers[rank] = self.early.remove(&rank).map(Box::new);
        }
        Ok(())
    }

    /// Sets aside a ring for a peer to write, and returns what tells it so.
    pub(super) fn hello(&mut self, secret: u64) -> Result<Hello> {
        let (rank, ring) = (self.identity.rank as u64, self.arena.extend(ring::BYTES)?);
        Ok(Hello { pass: 0, secret, rank, socket: self.socket.address, ring, probe: 0 })
    }

    pub(super) fn read_socket(&mut self) -> Result<()> {
        while let Some(greeting) = self.socket.receive(self.identity.secret)? {
            self.early.insert(greeting.hello.rank as Rank, Peer::new(greeting));
        }
        Ok(())
    }

    /// Reads the socket until `done`, since the peers' greetings may be stuck behind it.
    fn read_socket_until(
        &mut self,
        peer: Rank,
        mut done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        // Time in which the job is suspended does not count.
        let mut waited = Duration::ZERO;
        loop {
            self.read_socket()?;
            if done(self)? {
                return Ok(());
            }
            if waited > CONNECT_LIMIT {
                let why = format_args!("rank {peer} did not connect within {CONNECT_LIMIT:?}");
                return Err(Error::new(ErrorKind::Failed, why));
            }
            let readable = PollFd::from_borrowed_fd(self.socket.descriptor(), PollFlags::IN);
            // Waking early, for whatever reason, is harmless.
            let _ = rustix::event::poll(&mut [readable], Some(&PAUSE));
            waited += Duration::from_nanos(PAUSE.tv_nsec as u64);
        }
    }
}
