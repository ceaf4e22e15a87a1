//! The transport: its checks, in front of the session.

use std::time::Duration;

use farside_transport::{
    Atomic, AtomicOp, Caps, Error, ErrorKind, Event, Interest, Key, LocalSpan, Post, Posted, Rank,
    Region, Remote, RemoteSpan, Result, Scalar, Sleep, Ticket, Transport, Urgency, console,
};
use mpi_sys::MPI_Aint;

use crate::library::{invalid, version};
use crate::messages;
use crate::one_sided::{self, Spot};
use crate::session::Session;

/// MPI has no descriptor to sleep on, and may serve peers only while it is called.
const NAP: Duration = Duration::from_micros(250);
/// A key's second word, and a region's id, if the region is in the window.
const ATTACHED: u64 = 1;

pub(crate) struct Endpoint {
    session: Session,
    name: String,
    caps: Caps,
    can_swap: bool,
}

impl Endpoint {
    pub(crate) fn new(session: Session) -> Self {
        let mut caps = Caps::default();
        caps.max_message = messages::LONGEST;
        caps.max_transfer = 1 << 30;
        // MPI forbids attached regions that overlap, and users' windows may.
        caps.reaches_registered = false;
        let version = version();
        // Their 64-bit compare-and-swap crashes between ranks of one machine.
        let can_swap = !["Open MPI v3.", "Open MPI v4."].iter().any(|old| version.starts_with(old));
        Self { session, name: format!("mpi ({version})"), caps, can_swap }
    }

    fn check_rank(&self, peer: Rank) -> Result<()> {
        let size = self.session.size;
        if peer < size {
            Ok(())
        } else {
            Err(invalid(format_args!("rank {peer} is not among {size}")))
        }
    }

    fn spot(&self, remote: &Remote, offset: usize) -> Result<Spot> {
        self.check_rank(remote.peer())?;
        let [address, ATTACHED] = remote.key().words() else {
            let why = "the backend 'mpi' reaches only memory that it allocated";
            return Err(Error::new(ErrorKind::Unsupported, why));
        };
        let displacement = address.wrapping_add(offset as u64) as MPI_Aint;
        Ok(Spot { peer: remote.peer(), displacement })
    }

    /// Both ends of a transfer, unless it is empty.
    fn ends(
        &self,
        here: &[LocalSpan],
        remote: &Remote,
        there: &[RemoteSpan],
    ) -> Result<Option<(LocalSpan, Spot)>> {
        let len = remote.check_transfer(here, there)?;
        self.caps.check_transfer(len, here.len().max(there.len()))?;
        (len > 0).then(|| Ok((here[0], self.spot(remote, there[0].offset)?))).transpose()
    }
}

// SAFETY: a buffer is MPI's from its post until its request ends, which `poll` reports and `drop`
// waits for. Peers check their offsets against a region's key, and the arena keeps its memory.
unsafe impl Transport for Endpoint {
    fn name(&self) -> &str {
        &self.name
    }

    fn caps(&self, _: Rank) -> Caps {
        self.caps
    }

    fn supports_atomic(&self, _: Rank, scalar: Scalar, op: AtomicOp) -> bool {
        one_sided::supports(scalar, op) && (self.can_swap || op != AtomicOp::CompareSwap)
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: &[(Rank, &[u8])]) -> Result<()> {
        Ok(())
    }

    fn allocate(&mut self, len: usize) -> Result<Region> {
        let (memory, address) = self.session.enter()?.parts.arena.allocate(len)?;
        Ok(Region::new(memory, [address as u64, ATTACHED], ATTACHED))
    }

    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region> {
        Ok(Region::new(memory, [0; 2], 0))
    }

    fn release(&mut self, region: Region) {
        if region.id() == ATTACHED
            && let Ok(mut state) = self.session.enter()
        {
            state.parts.arena.release(region.memory());
        }
    }

    fn import(&mut self, peer: Rank, key: Key) -> Result<Remote> {
        self.check_rank(peer).map(|()| Remote::new(peer, key))
    }

    unsafe fn put(
        &mut self,
        from: &[LocalSpan],
        remote: &Remote,
        to: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted> {
        let Some((from, to)) = self.ends(from, remote, to)? else { return Ok(Posted::Done) };
        // SAFETY: the caller lends the bytes, and `ends` has checked their number and place.
        unsafe { self.session.enter()?.parts.one_sided.put(from, to, post.ticket) }
    }

    unsafe fn get(
        &mut self,
        to: &[LocalSpan],
        remote: &Remote,
        from: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted> {
        let Some((to, from)) = self.ends(to, remote, from)? else { return Ok(Posted::Done) };
        // SAFETY: the caller lends the bytes, and `ends` has checked their number and place.
        unsafe { self.session.enter()?.parts.one_sided.get(to, from, post.ticket) }
    }

    unsafe fn atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        post: Post,
    ) -> Result<Posted> {
        atomic.check(remote, remote.key().words()[0], fetched.is_some())?;
        if !self.supports_atomic(remote.peer(), atomic.scalar, atomic.op) {
            return Err(atomic.unsupported_by(&self.name));
        }
        let spot = self.spot(remote, atomic.offset)?;
        // SAFETY: the caller lends `fetched`, and the rest was checked above.
        unsafe { self.session.enter()?.parts.one_sided.atomic(atomic, spot, fetched, post.ticket) }
    }

    fn flush(&mut self, peer: Rank, _: Ticket) -> Result<Posted> {
        self.check_rank(peer)?;
        self.session.enter()?.parts.one_sided.flush(peer).map(|()| Posted::Done)
    }

    fn send(&mut self, peer: Rank, parts: &[&[u8]], _: Urgency) -> Result<Posted> {
        self.check_rank(peer)?;
        self.caps.check_message(parts)?;
        self.session.enter()?.parts.messages.send(peer, parts)
    }

    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        let parts = &mut self.session.enter()?.parts;
        parts.messages.reap()?;
        match parts.one_sided.poll()? {
            None => parts.messages.receive(inbox),
            completed => Ok(completed),
        }
    }

    fn arm(&mut self, _: Interest, sleep: &mut Sleep) -> Result<()> {
        sleep.at_most(NAP);
        Ok(())
    }

    fn is_drained(&self) -> bool {
        self.session.enter().map_or(true, |state| state.parts.messages.is_drained())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Ok(mut state) = self.session.enter()
            && let Err(error) = state.parts.one_sided.finish_all()
        {
            // Going on would hand back buffers that MPI may still write.
            console::tell(&format!("farside: {error}\n"));
            std::process::abort();
        }
    }
}
