//! Peers' memory that is borrowed, and the operations on it.
//!
//! No key from a user reaches the transport. The owner turns it into one of the transport's, and keeps
//! that valid until it is given back, so a stale key costs no connection and touches nothing else.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::operations::Step;
use super::wire::{LONGEST_HEAD, Message, Reason};
use super::{Engine, Finish, LinkId, Operation, nonsense};
use crate::endpoint::bytes::{Bytes, check_range, footprint};
use crate::endpoint::{MemoryKey, Notification, lock};
use crate::{Atomic, Direction, Error, Key, Rank, Remote, Result};

/// A peer's region.
pub(in crate::endpoint) struct Borrowed {
    /// If it is mapped, for as long as `remote` lives.
    pub(in crate::endpoint) bytes: Option<Bytes>,
    remote: Remote,
}

pub(in crate::endpoint) struct Import {
    pub(in crate::endpoint) link: Arc<LinkId>,
    pub(in crate::endpoint) len: usize,
    /// Its region, and its serial number.
    name: (u64, u64),
    is_mapped: bool,
    /// It is being given back, so no operation may start.
    is_withdrawn: AtomicBool,
    /// Why a put was refused, for the next flush to say. The flag spares most flushes the lock.
    refusal: Mutex<Option<Error>>,
    has_refusal: AtomicBool,
    /// Threads that copy hold this. A write to pages that the owner has freed would leak new ones.
    reach: RwLock<Option<Borrowed>>,
}

impl Import {
    #[inline]
    fn check(&self) -> Result<()> {
        self.link.check()?;
        if self.is_withdrawn.load(Relaxed) { Err(Reason::Released.error()) } else { Ok(()) }
    }

    #[inline]
    pub(in crate::endpoint) fn check_put(&self, offset: usize, len: usize) -> Result<()> {
        check_range("put", offset, len, self.len).inspect_err(|why| self.note_refusal(why))
    }

    #[cold]
    pub(super) fn note_refusal(&self, why: &Error) {
        let mut refusal = lock(&self.refusal);
        refusal.get_or_insert_with(|| why.clone());
        self.has_refusal.store(true, Relaxed);
    }

    #[inline]
    pub(in crate::endpoint) fn take_refusal(&self) -> Result<()> {
        if !self.has_refusal.load(Relaxed) {
            return Ok(());
        }
        let mut refusal = lock(&self.refusal);
        self.has_refusal.store(false, Relaxed);
        refusal.take().map_or(Ok(()), Err)
    }

    /// Calls `act` on the memory if that is live. Returns nothing if it is not mapped.
    #[inline]
    pub(in crate::endpoint) fn with_mapping<T>(
        &self,
        act: impl FnOnce(&Bytes) -> Result<T>,
    ) -> Option<Result<T>> {
        self.is_mapped.then(|| {
            self.check()?;
            let reach = self.reach.read().unwrap_or_else(PoisonError::into_inner);
            let bytes = reach.as_ref().and_then(|reach| reach.bytes.as_ref());
            match bytes.filter(|bytes| bytes.is_live()) {
                Some(bytes) => act(bytes),
                None => self.link.check().and(Err(Reason::Released.error())),
            }
        })
    }

    pub(super) fn with_remote<T>(&self, act: impl FnOnce(&Remote) -> T) -> T {
        let reach = self.reach.read().unwrap_or_else(PoisonError::into_inner);
        act(&reach.as_ref().expect("it is unmapped after its last operation").remote)
    }

    /// Returns false if a thread is copying.
    pub(super) fn unmap(&self) -> bool {
        self.reach.try_write().map(|mut reach| *reach = None).is_ok()
    }
}

impl Engine {
    /// Reaches the region of `len` bytes for which a peer has sent the transport's `key`.
    pub(super) fn reach(&mut self, rank: Rank, key: &[u8], len: usize) -> Result<Borrowed> {
        let key = bytemuck::try_pod_read_unaligned::<Key>(key).ok();
        let key =
            key.filter(|key| Some(key.region_len()) == footprint(len)).ok_or_else(nonsense)?;
        let remote = self.transport.with(|it| it.import(rank, key))?;
        // SAFETY: the mapping covers the footprint, and stays beside the bytes.
        let bytes = remote.base().map(|base| unsafe { Bytes::new(base, len) }).transpose()?;
        Ok(Borrowed { bytes, remote })
    }

    pub(in crate::endpoint) fn import(
        &mut self,
        link: &Arc<LinkId>,
        key: MemoryKey,
        finish: Finish,
    ) -> Result<()> {
        let borrow = Message::Borrow { region: key.region, len: key.len };
        self.submit(Operation::new(link, [Step::Ask(borrow, false)], Some(finish)));
        Ok(())
    }

    pub(super) fn borrowed(
        &mut self,
        rank: Rank,
        region: u64,
        len: u64,
        key: &[u8],
    ) -> Result<Arc<Import>> {
        let reach = self.reach(rank, key, len as usize);
        let reach = reach.inspect_err(|_| self.send(rank, Message::GiveBack { region }, &[]))?;
        let import = Arc::new(Import {
            name: (region, self.next_serial()),
            link: self.link(rank).id.clone(),
            len: len as usize,
            is_mapped: reach.bytes.is_some(),
            is_withdrawn: false.into(),
            refusal: Mutex::new(None),
            has_refusal: false.into(),
            reach: RwLock::new(Some(reach)),
        });
        self.link(rank).imports.insert(import.name, import.clone());
        Ok(import)
    }

    pub(super) fn recalled(&mut self, rank: Rank, region: u64) {
        let imports = self.link(rank).imports.range((region, 0)..=(region, u64::MAX));
        let imports = Vec::from_iter(imports.map(|(_, import)| import.clone()));
        imports.iter().for_each(|import| self.give_back(import));
    }

    pub(in crate::endpoint) fn give_back(&mut self, import: &Arc<Import>) {
        if import.check().is_ok() {
            import.is_withdrawn.store(true, Relaxed);
            self.link(import.link.rank).imports.remove(&import.name);
            let message = Step::Tell(Message::GiveBack { region: import.name.0 });
            let operation = Operation::new(
                &import.link,
                [Step::Flush, Step::Settle, Step::Unmap, message],
                None,
            );
            self.submit(Operation { import: Some(import.clone()), ..operation });
        }
    }

    fn operate(
        &mut self,
        import: &Arc<Import>,
        steps: impl IntoIterator<Item = Step>,
        buffer: Vec<u8>,
        finish: Finish,
    ) -> Result<()> {
        import.check()?;
        let operation = Operation::new(&import.link, steps, Some(finish));
        self.submit(Operation { import: Some(import.clone()), buffer, ..operation });
        Ok(())
    }

    /// The range has been [checked](Import::check_put), as for a notification.
    pub(in crate::endpoint) fn put(
        &mut self,
        import: &Arc<Import>,
        offset: usize,
        bytes: Vec<u8>,
        finish: Finish,
    ) -> Result<()> {
        let put = (!bytes.is_empty()).then_some(Step::Transfer(Direction::Put, offset, 0));
        self.operate(import, put, bytes, finish)
    }

    pub(in crate::endpoint) fn get(
        &mut self,
        import: &Arc<Import>,
        offset: usize,
        buffer: Vec<u8>,
        finish: Finish,
    ) -> Result<()> {
        check_range("get", offset, buffer.len(), import.len)?;
        self.operate(import, [Step::Transfer(Direction::Get, offset, 0)], buffer, finish)
    }

    pub(in crate::endpoint) fn flush(
        &mut self,
        import: &Arc<Import>,
        finish: Finish,
    ) -> Result<()> {
        let flushed = import.clone();
        let finish = move |outcome: Result<_>| {
            finish(outcome.and_then(|it| flushed.take_refusal().map(|()| it)));
        };
        self.operate(import, [Step::Flush, Step::Probe], Vec::new(), Box::new(finish))
    }

    /// The owner's CPU applies it, as it does its own: a NIC's atomics would not exclude those.
    pub(in crate::endpoint) fn atomic(
        &mut self,
        import: &Arc<Import>,
        atomic: Atomic,
        finish: Finish,
    ) -> Result<()> {
        let Atomic { offset, scalar, op, operand, compare } = atomic;
        let (region, offset, scalar, op) = (import.name.0, offset as u64, scalar as u64, op as u64);
        let question = Message::Atomic { region, offset, scalar, op, operand, compare };
        self.operate(import, [Step::Ask(question, false)], Vec::new(), finish)
    }

    /// `bytes` is empty if they are in place already.
    pub(in crate::endpoint) fn notify(
        &mut self,
        import: &Arc<Import>,
        notification: Notification,
        bytes: Vec<u8>,
        finish: Finish,
    ) -> Result<()> {
        let Notification { tag, offset, len } = notification;
        import.check()?;
        let rides_along = LONGEST_HEAD + bytes.len() <= self.caps.max_message;
        let put = (!rides_along).then_some(Step::Transfer(Direction::Put, offset, 0));
        // Operations that have yet to start may be puts too.
        let link = self.link(import.link.rank);
        let follows_puts =
            put.is_some() || link.puts > link.confirmed || link.started < link.operations.len();
        let fence = follows_puts.then_some([Step::Flush, Step::Settle]).into_iter().flatten();
        let question =
            Message::Notify { region: import.name.0, offset: offset as u64, len: len as u64, tag };
        let steps = put.into_iter().chain(fence).chain([Step::Ask(question, rides_along)]);
        self.operate(import, steps, bytes, finish)
    }
}
