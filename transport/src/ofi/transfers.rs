//! Put, get and flush.
//!
//! Every write asks to complete on delivery, so a flush sends nothing: it waits for them, and
//! counts on no order among them. Short transfers pass through a slot's buffer, which makes a put
//! locally complete at once and spares pinning the caller's. Long ones are pinned for as long as
//! they last, and Farside keeps no registration that could go stale.

use std::{mem, ptr, slice};

use farside_libfabric_sys as sys;
use smallvec::{SmallVec, smallvec};

use super::Ofi;
use super::endpoint::call;
use super::slots::{self, Operation, Purpose, Slot};
use crate::system::map_zeros;
use crate::{
    Direction, ErrorKind, Event, LocalSpan, Post, Posted, Rank, Remote, RemoteSpan, Result, Ticket,
    memory,
};

/// The slots that only messages may take, so that a peer that is slow to serve us cannot stop them.
const MESSAGE_RESERVE: usize = 48;

pub(super) const DELIVERED: u64 = sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE;

type List<T> = SmallVec<[T; 4]>;

/// A put or get, but for its local side.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    direction: Direction,
    /// The provider's number for the peer.
    address: u64,
    targets: &'a [sys::fi_rma_iov],
    /// A free one.
    slot: Slot,
    /// `FI_MORE` or nothing.
    batching: u64,
}

fn vector(span: LocalSpan) -> sys::iovec {
    sys::iovec { iov_base: span.base.cast(), iov_len: span.len }
}

impl Ofi {
    /// `span` of `remote`, as the provider addresses it.
    #[inline(always)]
    pub(super) fn target(&self, remote: &Remote, span: RemoteSpan) -> sys::fi_rma_iov {
        let [key, base] = remote.key().words();
        let start = if self.endpoint.demands(sys::FI_MR_VIRT_ADDR) { base } else { 0 };
        sys::fi_rma_iov { addr: start.wrapping_add(span.offset as u64), len: span.len, key }
    }

    #[inline(always)]
    pub(super) fn free_slot(&self) -> Option<Slot> {
        self.slots.next_free(self.missing_receives + MESSAGE_RESERVE)
    }

    /// [`crate::Transport::try_put`], in the fewest instructions. [`Self::transfer`] takes what
    /// this does not, and words the errors.
    ///
    /// # Safety
    /// `from` is readable.
    #[inline(always)]
    pub(super) unsafe fn put_short(
        &mut self,
        from: LocalSpan,
        remote: &Remote,
        offset: usize,
    ) -> bool {
        let (peer, len) = (remote.peer(), from.len);
        if (1..=slots::BUFFER).contains(&len)
            && offset.checked_add(len).is_some_and(|end| end <= remote.key().region_len())
            && let Some(address) = self.peers.get(peer).and_then(|peer| peer.address)
            && let Some(slot) = self.free_slot()
        {
            let targets = &[self.target(remote, RemoteSpan { offset, len })];
            let put = Transfer { direction: Direction::Put, address, targets, slot, batching: 0 };
            // SAFETY: the caller vouches for the span, and the free slot has room for it.
            let status = unsafe {
                memory::copy(self.slots.buffer(slot), from.base, len);
                self.post_buffered(put)
            };
            if status == 0 {
                self.note_accepted(peer, 0);
                self.note_put(peer, &targets[0]);
                return self.track_write(slot, peer) == Posted::Done;
            }
        }
        false
    }

    /// # Safety
    /// As for [`crate::Transport::put`] or [`crate::Transport::get`].
    pub(super) unsafe fn transfer(
        &mut self,
        direction: Direction,
        local: &[LocalSpan],
        remote: &Remote,
        spans: &[RemoteSpan],
        post: Post,
    ) -> Result<Posted> {
        let (peer, len) = (remote.peer(), remote.check_transfer(local, spans)?);
        let address = self.address_of(peer)?;
        self.caps.check_transfer(len, local.len().max(spans.len()))?;
        if len == 0 {
            return Ok(Posted::Done);
        }
        let Some(slot) = self.free_slot().filter(|_| !self.has_its_share(peer)) else {
            return self.activity.note(Ok(Posted::QueueFull));
        };
        let spans = spans.iter().filter(|span| span.len > 0);
        let targets: &List<_> = &spans.map(|span| self.target(remote, *span)).collect();
        let batching = self.batching(post);
        let transfer = Transfer { direction, address, targets, slot, batching };
        // SAFETY: the caller vouches for the spans. Where they must be pinned there is just one.
        let (status, operation) = unsafe {
            if let (Direction::Put, [from], true) = (direction, local, len <= slots::BUFFER) {
                memory::copy(self.slots.buffer(slot), from.base, len);
                (self.post_buffered(transfer), None)
            } else if !self.endpoint.pins() {
                let local = local.iter().copied().filter(|span| span.len > 0);
                let local: List<_> = local.map(vector).collect();
                let descriptors: &mut List<_> = &mut smallvec![ptr::null_mut(); local.len()];
                (self.post_rma(transfer, &local, descriptors), Some(Operation::default()))
            } else if len <= slots::BUFFER {
                let operation = Operation { result: Some(local[0]), ..Operation::default() };
                (self.post_buffered(transfer), Some(operation))
            } else {
                let (status, operation) = match self.post_pinned(transfer, local[0]) {
                    Ok(posted) => posted,
                    // Operations in flight may be what keeps this process at its memlock limit.
                    Err(error)
                        if error.kind() == ErrorKind::NoMemory
                            && self.slots.will_unpin(|rank| self.peers[rank].address.is_some()) =>
                    {
                        return self.activity.note(Ok(Posted::QueueFull));
                    }
                    Err(_) => self.post_staged(transfer, local[0])?,
                };
                (status, Some(operation))
            }
        };
        if !self.was_accepted(peer, status, batching)? {
            return self.activity.note(Ok(Posted::QueueFull));
        }
        if direction == Direction::Put {
            self.note_put(peer, &targets[0]);
        }
        let Some(operation) = operation else { return Ok(self.track_write(slot, peer)) };
        let serial = (direction == Direction::Put).then(|| self.peers[peer].writes.start());
        Ok(self.track(slot, peer, Operation { serial, ..operation }, post))
    }

    /// Returns the provider's status, or an error if `local` cannot be pinned.
    ///
    /// # Safety
    /// `local` is valid until the operation completes.
    unsafe fn post_pinned(
        &self,
        transfer: Transfer,
        local: LocalSpan,
    ) -> Result<(isize, Operation)> {
        let access =
            if transfer.direction == Direction::Put { sys::FI_WRITE } else { sys::FI_READ };
        // SAFETY: the span is valid until completion, which closes the registration.
        let register = || unsafe { self.endpoint.register(local, access) };
        let registration = self.endpoint.demands(sys::FI_MR_LOCAL).then(register).transpose()?;
        let descriptor = registration.as_ref().map_or(ptr::null_mut(), |it| it.descriptor());
        // SAFETY: the caller's promise.
        let status = unsafe { self.post_rma(transfer, &[vector(local)], &mut [descriptor]) };
        if self.endpoint.traits.pins_buffers && status != -sys::FI_EAGAIN as isize {
            let action = format_args!("pin {} bytes at {:p}", local.len, local.base);
            self.endpoint.library.check(action, status as i32)?;
        }
        Ok((status, Operation { registration, ..Operation::default() }))
    }

    /// Goes through a copy of `local`. Kernels refuse to pin some files' pages, and before libfabric
    /// 2.2 `cxi` pins even a source for writing, which constants refuse.
    ///
    /// # Safety
    /// `local` is valid until the operation completes.
    #[cold]
    unsafe fn post_staged(
        &self,
        transfer: Transfer,
        local: LocalSpan,
    ) -> Result<(isize, Operation)> {
        let staging = map_zeros(local.len)?;
        // SAFETY: both hold `local.len` bytes, and the operation keeps the copy until it completes.
        let (status, mut operation) = unsafe {
            if transfer.direction == Direction::Put {
                memory::copy(staging.as_mut_ptr(), local.base, local.len);
            }
            self.post_pinned(transfer, LocalSpan::new(staging.as_ptr(), local.len))?
        };
        operation.result = (transfer.direction == Direction::Get).then_some(local);
        operation.staging = Some(staging);
        Ok((status, operation))
    }

    /// Posts a transfer to or from the start of its slot's buffer.
    ///
    /// # Safety
    /// It is no longer than that, and the slot is occupied if the provider takes it.
    #[inline(always)]
    unsafe fn post_buffered(&self, transfer: Transfer) -> isize {
        let len = transfer.targets.iter().map(|target| target.len).sum();
        let local = vector(LocalSpan::new(self.slots.buffer(transfer.slot), len));
        // SAFETY: the caller's promise.
        unsafe { self.post_rma(transfer, &[local], &mut [self.slots.descriptor()]) }
    }

    /// # Safety
    /// `local` is valid until the operation completes, and has a descriptor for each span.
    #[inline(always)]
    unsafe fn post_rma(
        &self,
        transfer: Transfer,
        local: &[sys::iovec],
        descriptors: &mut [sys::Descriptor],
    ) -> isize {
        let Transfer { direction, address, targets, slot, batching } = transfer;
        let request = sys::fi_msg_rma {
            msg_iov: local.as_ptr(),
            desc: descriptors.as_mut_ptr(),
            iov_count: local.len(),
            addr: address,
            rma_iov: targets.as_ptr(),
            rma_iov_count: targets.len(),
            context: self.slots.context(slot),
            data: 0,
        };
        let ep = &self.endpoint.ep;
        // SAFETY: the lists outlive the call, and the caller vouches for what they point to.
        unsafe {
            match direction {
                Direction::Put => call!(ep, rma.writemsg(&request, DELIVERED | batching)),
                Direction::Get => call!(ep, rma.readmsg(&request, sys::FI_COMPLETION | batching)),
            }
        }
    }

    #[inline(always)]
    fn note_put(&mut self, peer: Rank, target: &sys::fi_rma_iov) {
        if self.endpoint.traits.confirms_by_reading {
            self.peers[peer].writes.unconfirmed = Some(sys::fi_rma_iov { len: 1, ..*target });
        }
    }

    pub(super) fn post_flush(&mut self, peer: Rank, ticket: Ticket) -> Result<Posted> {
        let address = self.address_of(peer)?;
        self.release_held()?;
        if let Some(target) = self.peers[peer].writes.unconfirmed {
            let Some(slot) = self.free_slot() else { return Ok(Posted::QueueFull) };
            let (direction, targets) = (Direction::Get, slice::from_ref(&target));
            let read = Transfer { direction, address, targets, slot, batching: 0 };
            // SAFETY: it reads one byte, and the slot is occupied below.
            let status = unsafe { self.post_buffered(read) };
            if !self.was_accepted(peer, status, 0)? {
                return Ok(Posted::QueueFull);
            }
            let _ = self.track_write(slot, peer);
            self.peers[peer].writes.unconfirmed = None;
        }
        Ok(if self.peers[peer].writes.start_flush(ticket) { Posted::Pending } else { Posted::Done })
    }

    /// [`crate::Transport::try_flush`].
    #[inline(always)]
    pub(super) fn await_writes(&mut self, rank: Rank, polls: u32) -> bool {
        for _ in 0..polls {
            self.reap();
            let Some(peer) = self.peers.get(rank) else { break };
            if self.has_news() || peer.address.is_none() || peer.writes.unconfirmed.is_some() {
                break;
            }
            if peer.writes.are_finished() {
                return true;
            }
        }
        false
    }

    /// Records an accepted post that only a flush waits for.
    #[inline(always)]
    pub(super) fn track_write(&mut self, slot: Slot, peer: Rank) -> Posted {
        let serial = self.peers[peer].writes.start();
        self.slots.occupy(slot, Purpose::Write(peer, serial));
        Posted::Done
    }

    /// Records an accepted post that the caller waits for.
    pub(super) fn track(
        &mut self,
        slot: Slot,
        peer: Rank,
        operation: Operation,
        post: Post,
    ) -> Posted {
        *self.slots.operation(slot) = Operation { ticket: Some(post.ticket), ..operation };
        self.slots.occupy(slot, Purpose::Awaited(peer));
        Posted::Pending
    }

    /// The provider has finished with the operation of `slot`.
    pub(super) fn completed(&mut self, slot: Slot, peer: Rank, outcome: Result<()>) {
        let operation = mem::take(self.slots.operation(slot));
        if let Some(ticket) = operation.ticket {
            if let (Some(result), Ok(())) = (operation.result, &outcome) {
                let staged = operation.staging.as_ref().map(|staging| staging.as_ptr());
                let from = staged.unwrap_or(self.slots.buffer(slot));
                // SAFETY: the caller lent the span until this event, and as much was read.
                unsafe { memory::copy(result.base, from, result.len) };
            }
            self.events.push_back(Event::Completed { ticket, outcome });
        }
        if let Some(serial) = operation.serial {
            self.written(peer, serial);
        }
    }

    /// The write numbered `serial` has ended.
    #[inline(always)]
    pub(super) fn written(&mut self, peer: Rank, serial: u64) {
        self.peers[peer].writes.finish(serial, |ticket| {
            self.events.push_back(Event::Completed { ticket, outcome: Ok(()) });
        });
    }
}
