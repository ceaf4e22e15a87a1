//! A transport whose peers say what a test makes them say.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use memmap2::MmapRaw;

use crate::system::map_zeros;
use crate::{
    Atomic, AtomicOp, Caps, Event, Interest, Key, LinkEvent, LocalSpan, Post, Posted, Rank, Region,
    Remote, RemoteSpan, Result, Scalar, Sleep, Ticket, Transport, Urgency,
};

/// Bytes between two margins that nothing may write.
pub struct Guarded(Vec<u64>, usize);

impl Guarded {
    const MARGIN: usize = 64;
    const FILLER: u8 = 0xA5;

    pub fn new(len: usize) -> Self {
        let filler = u64::from_ne_bytes([Self::FILLER; 8]);
        Self(vec![filler; (len + 2 * Self::MARGIN).div_ceil(8)], len)
    }

    pub fn span(&mut self) -> LocalSpan {
        LocalSpan::new(self.0.as_mut_ptr().cast::<u8>().wrapping_add(Self::MARGIN), self.1)
    }

    /// # Panics
    /// If a margin has been written.
    pub fn bytes(&self) -> &[u8] {
        let (before, rest) = bytemuck::cast_slice::<_, u8>(&self.0).split_at(Self::MARGIN);
        let (bytes, after) = rest.split_at(self.1);
        assert!(before.iter().chain(after).all(|&it| it == Self::FILLER), "a margin was written");
        bytes
    }
}

/// What moves a puppet. Clones are the same.
#[derive(Clone, Default)]
pub struct Strings(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    links: VecDeque<LinkEvent>,
    incoming: VecDeque<(Rank, Vec<u8>)>,
    sent: Vec<Vec<u8>>,
    has_hung_up: bool,
}

impl Strings {
    /// It does one-sided operations at once, on memory that holds only ones and forgets.
    pub fn puppet(&self) -> Box<dyn Transport> {
        Box::new(Puppet { strings: self.clone(), allocations: Vec::new() })
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    /// A message is cut to the longest that a transport delivers.
    pub fn say(&self, from: Rank, message: &[u8]) {
        let len = message.len().min(Caps::default().max_message);
        self.script().incoming.push_back((from, message[..len].into()));
    }

    pub fn report(&self, event: LinkEvent) {
        self.script().links.push_back(event);
    }

    /// The messages that were sent since the last call.
    pub fn heard(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.script().sent)
    }

    pub fn has_hung_up(&self) -> bool {
        self.script().has_hung_up
    }
}

struct Puppet {
    strings: Strings,
    allocations: Vec<MmapRaw>,
}

// SAFETY: every operation ends before its call returns, and no peer reaches any memory.
unsafe impl Transport for Puppet {
    fn name(&self) -> &str {
        "puppet"
    }

    fn caps(&self, _: Rank) -> Caps {
        Caps { max_spans: 2, ..Caps::default() }
    }

    fn supports_atomic(&self, _: Rank, _: Scalar, _: AtomicOp) -> bool {
        false
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: &[(Rank, &[u8])]) -> Result<()> {
        Ok(())
    }

    fn dial(&mut self, _: &[u8], _: u64) -> Result<Rank> {
        self.strings.report(LinkEvent::Joined(1));
        Ok(1)
    }

    fn hang_up(&mut self, _: Rank) {
        self.strings.script().has_hung_up = true;
    }

    fn poll_links(&mut self) -> Result<Option<LinkEvent>> {
        Ok(self.strings.script().links.pop_front())
    }

    fn allocate(&mut self, len: usize) -> Result<Region> {
        let pages = map_zeros(len)?;
        let memory = LocalSpan::new(pages.as_ptr(), len);
        self.allocations.push(pages);
        Ok(Region::new(memory, [0; 2], 0))
    }

    unsafe fn register(&mut self, memory: LocalSpan) -> Result<Region> {
        Ok(Region::new(memory, [0; 2], 0))
    }

    fn release(&mut self, _: Region) {}

    fn import(&mut self, peer: Rank, key: Key) -> Result<Remote> {
        Ok(Remote::new(peer, key))
    }

    unsafe fn put(
        &mut self,
        from: &[LocalSpan],
        remote: &Remote,
        to: &[RemoteSpan],
        _: Post,
    ) -> Result<Posted> {
        remote.check_transfer(from, to).map(|_| Posted::Done)
    }

    unsafe fn get(
        &mut self,
        to: &[LocalSpan],
        remote: &Remote,
        from: &[RemoteSpan],
        _: Post,
    ) -> Result<Posted> {
        remote.check_transfer(to, from)?;
        // SAFETY: the caller lends the spans for writing.
        to.iter().for_each(|span| unsafe { span.base.write_bytes(1, span.len) });
        Ok(Posted::Done)
    }

    unsafe fn atomic(
        &mut self,
        _: &Remote,
        atomic: Atomic,
        _: Option<*mut u8>,
        _: Post,
    ) -> Result<Posted> {
        Err(atomic.unsupported_by(self.name()))
    }

    fn flush(&mut self, _: Rank, _: Ticket) -> Result<Posted> {
        Ok(Posted::Done)
    }

    fn send(&mut self, peer: Rank, parts: &[&[u8]], _: Urgency) -> Result<Posted> {
        self.caps(peer).check_message(parts).expect("no input makes a rank send too much");
        self.strings.script().sent.push(parts.concat());
        Ok(Posted::Done)
    }

    fn poll(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        Ok(self.strings.script().incoming.pop_front().map(|(from, message)| {
            inbox[..message.len()].copy_from_slice(&message);
            Event::Message { from, len: message.len() }
        }))
    }

    fn arm(&mut self, _: Interest, sleep: &mut Sleep) -> Result<()> {
        sleep.at_most(Duration::ZERO);
        Ok(())
    }
}
