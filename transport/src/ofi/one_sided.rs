//! Put, get, atomics and flush.
//!
//! Every write asks to complete on delivery, so a flush sends nothing: it waits for them. Short
//! transfers and atomics pass through a slot's buffer, which makes a put locally complete at once
//! and spares a registration where the provider demands one.

use std::ffi::c_uint;
use std::ptr;

use farside_libfabric_sys as sys;
use smallvec::{SmallVec, smallvec};

use super::Ofi;
use super::endpoint::{Endpoint, call};
use super::slots::{self, Operation, Purpose, Slot};
use crate::{
    Atomic, AtomicOp, Event, LocalSpan, Posted, Rank, Remote, RemoteSpan, Result, Scalar, Ticket,
    memory,
};

/// The slots that only messages may take, so that a peer that is slow to serve us cannot stop them.
const MESSAGE_RESERVE: usize = 48;

const DELIVERED: u64 = sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE;

type List<T> = SmallVec<[T; 4]>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Put,
    Get,
}

fn datatype(scalar: Scalar) -> c_uint {
    match scalar {
        Scalar::I32 => sys::FI_INT32,
        Scalar::U32 => sys::FI_UINT32,
        Scalar::I64 => sys::FI_INT64,
        Scalar::U64 => sys::FI_UINT64,
        Scalar::F32 => sys::FI_FLOAT,
        Scalar::F64 => sys::FI_DOUBLE,
    }
}

fn opcode(op: AtomicOp) -> c_uint {
    match op {
        AtomicOp::Read => sys::FI_ATOMIC_READ,
        AtomicOp::Write => sys::FI_ATOMIC_WRITE,
        AtomicOp::Sum => sys::FI_SUM,
        AtomicOp::Min => sys::FI_MIN,
        AtomicOp::Max => sys::FI_MAX,
        AtomicOp::And => sys::FI_BAND,
        AtomicOp::Or => sys::FI_BOR,
        AtomicOp::Xor => sys::FI_BXOR,
        AtomicOp::CompareSwap => sys::FI_CSWAP,
    }
}

/// The atomics that a provider does, both fetching and not.
pub(super) struct AtomicSupport(u64);

impl AtomicSupport {
    pub(super) fn query(endpoint: &Endpoint) -> Self {
        let mut support = Self(0);
        for (&scalar, &op) in
            Scalar::ALL.iter().flat_map(|scalar| AtomicOp::ALL.iter().map(move |op| (scalar, op)))
        {
            let (ep, datatype, opcode, count) =
                (&endpoint.ep, datatype(scalar), opcode(op), &mut 0);
            // SAFETY: the endpoint is open, and the queries write `count` alone.
            let status = unsafe {
                match op {
                    AtomicOp::CompareSwap => {
                        call!(ep, atomic.compwritevalid(datatype, opcode, count))
                    }
                    AtomicOp::Read => call!(ep, atomic.readwritevalid(datatype, opcode, count)),
                    _ => {
                        call!(ep, atomic.readwritevalid(datatype, opcode, count))
                            | call!(ep, atomic.writevalid(datatype, opcode, count))
                    }
                }
            };
            if status == 0 && op.is_defined_for(scalar) {
                support.0 |= Self::bit(scalar, op);
            }
        }
        support
    }

    pub(super) fn has(&self, scalar: Scalar, op: AtomicOp) -> bool {
        self.0 & Self::bit(scalar, op) != 0
    }

    fn bit(scalar: Scalar, op: AtomicOp) -> u64 {
        const { assert!(Scalar::ALL.len() * AtomicOp::ALL.len() <= 64) };
        1 << (scalar as usize * AtomicOp::ALL.len() + op as usize)
    }
}

impl Ofi {
    /// `span` of `remote`, as the provider addresses it.
    fn target(&self, remote: &Remote, span: RemoteSpan) -> sys::fi_rma_iov {
        let [key, base] = remote.key().words();
        let start = if self.endpoint.demands(sys::FI_MR_VIRT_ADDR) { base } else { 0 };
        sys::fi_rma_iov { addr: start.wrapping_add(span.offset as u64), len: span.len, key }
    }

    fn free_slot(&self) -> Option<Slot> {
        self.slots.next_free(self.missing_receives + MESSAGE_RESERVE)
    }

    /// # Safety
    /// As for [`crate::Transport::put`] or [`crate::Transport::get`].
    pub(super) unsafe fn transfer(
        &mut self,
        direction: Direction,
        local: &[LocalSpan],
        remote: &Remote,
        spans: &[RemoteSpan],
        ticket: Ticket,
    ) -> Result<Posted> {
        let (peer, len) = (remote.peer(), remote.check_transfer(local, spans)?);
        self.address_of(peer)?;
        self.caps.check_transfer(len, local.len().max(spans.len()))?;
        if len == 0 {
            return Ok(Posted::Done);
        }
        let Some(slot) = self.free_slot() else { return Ok(Posted::QueueFull) };
        let spans = spans.iter().filter(|span| span.len > 0);
        let targets: List<_> = spans.map(|span| self.target(remote, *span)).collect();
        let mut local: List<_> = local.iter().copied().filter(|span| span.len > 0).collect();
        let mut descriptors: List<_> = smallvec![ptr::null_mut(); local.len()];
        let mut operation = Operation { peer, ticket: Some(ticket), ..Operation::default() };
        let (is_put, must_register) =
            (direction == Direction::Put, self.endpoint.demands(sys::FI_MR_LOCAL));

        if len <= slots::BUFFER && (is_put || must_register) {
            let mut next = self.slots.buffer(slot);
            let bounce = LocalSpan::new(next, len);
            if is_put {
                for span in &local {
                    // SAFETY: the caller vouches for the span, and the free slot has room for all.
                    unsafe { memory::copy(next, span.base, span.len) };
                    next = next.wrapping_add(span.len);
                }
                operation.ticket = None;
            } else {
                operation.results.extend_from_slice(&local);
            }
            (local, descriptors) = (smallvec![bounce], smallvec![self.slots.descriptor()]);
        } else if must_register {
            let access = if is_put { sys::FI_WRITE } else { sys::FI_READ };
            for (span, descriptor) in local.iter().zip(&mut descriptors) {
                // SAFETY: the span is valid until completion, which closes the registration.
                let registration = unsafe { self.endpoint.register(*span, access) }?;
                *descriptor = registration.descriptor();
                operation.registrations.push(registration);
            }
        }
        // SAFETY: the local spans are the slot's, or ones that the caller vouches for.
        let status =
            unsafe { self.post_rma(direction, peer, slot, &local, &mut descriptors, &targets) }?;
        let posted = self.track(status, operation, is_put)?;
        if is_put && self.traits.confirms_by_reading && posted != Posted::QueueFull {
            self.peers[peer].writes.unconfirmed = Some(sys::fi_rma_iov { len: 1, ..targets[0] });
        }
        Ok(posted)
    }

    /// # Safety
    /// `local` is valid until the operation completes, and has a descriptor for each span.
    unsafe fn post_rma(
        &self,
        direction: Direction,
        peer: Rank,
        slot: Slot,
        local: &[LocalSpan],
        descriptors: &mut [sys::Descriptor],
        targets: &[sys::fi_rma_iov],
    ) -> Result<isize> {
        let vector =
            |span: &LocalSpan| sys::iovec { iov_base: span.base.cast(), iov_len: span.len };
        let local: List<_> = local.iter().map(vector).collect();
        let request = sys::fi_msg_rma {
            msg_iov: local.as_ptr(),
            desc: descriptors.as_mut_ptr(),
            iov_count: local.len(),
            addr: self.address_of(peer)?,
            rma_iov: targets.as_ptr(),
            rma_iov_count: targets.len(),
            context: self.slots.context(slot),
            data: 0,
        };
        // SAFETY: the lists outlive the call, and the caller vouches for what they point to.
        Ok(unsafe {
            match direction {
                Direction::Put => call!(self.endpoint.ep, rma.writemsg(&request, DELIVERED)),
                Direction::Get => {
                    call!(self.endpoint.ep, rma.readmsg(&request, sys::FI_COMPLETION))
                }
            }
        })
    }

    /// # Safety
    /// As for [`crate::Transport::atomic`].
    pub(super) unsafe fn post_atomic(
        &mut self,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
        ticket: Ticket,
    ) -> Result<Posted> {
        let (peer, Atomic { offset, scalar, op, .. }) = (remote.peer(), atomic);
        let address = self.address_of(peer)?;
        atomic.check(remote, remote.key().words()[1], fetched.is_some())?;
        if !self.atomics.has(scalar, op) {
            return Err(atomic.unsupported_by(&self.name));
        }
        let Some(slot) = self.free_slot() else { return Ok(Posted::QueueFull) };
        let sys::fi_rma_iov { addr, key, len } =
            self.target(remote, RemoteSpan { offset, len: scalar.size() });
        let words = self.slots.buffer(slot).cast::<u64>();
        let [mut result, operand, compare] =
            [0, 1, 2].map(|index| sys::fi_ioc { addr: words.wrapping_add(index).cast(), count: 1 });
        let mut descriptor = self.slots.descriptor();
        let desc = &raw mut descriptor;
        let request = sys::fi_msg_atomic {
            msg_iov: &operand,
            desc,
            iov_count: 1,
            addr: address,
            rma_iov: &sys::fi_rma_ioc { addr, count: 1, key },
            rma_iov_count: 1,
            datatype: datatype(scalar),
            op: opcode(op),
            context: self.slots.context(slot),
            data: 0,
        };
        let (ep, flags) = (&self.endpoint.ep, sys::FI_COMPLETION);
        // SAFETY: all three elements lie in the free slot, which stays occupied until completion.
        let status = unsafe {
            for (element, value) in [(operand, atomic.operand), (compare, atomic.compare)] {
                match len {
                    4 => element.addr.cast::<u32>().write(value as u32),
                    _ => element.addr.cast::<u64>().write(value),
                }
            }
            if op == AtomicOp::CompareSwap {
                call!(
                    ep,
                    atomic.compwritemsg(&request, &compare, desc, 1, &mut result, desc, 1, flags)
                )
            } else if fetched.is_some() || self.traits.always_fetches {
                call!(ep, atomic.readwritemsg(&request, &mut result, desc, 1, flags))
            } else {
                call!(ep, atomic.writemsg(&request, DELIVERED))
            }
        };
        let results = fetched.map(|base| LocalSpan { base, len }).into_iter().collect();
        let ticket = fetched.map(|_| ticket);
        self.track(status, Operation { peer, ticket, results, ..Operation::default() }, true)
    }

    pub(super) fn post_flush(&mut self, peer: Rank, ticket: Ticket) -> Result<Posted> {
        self.address_of(peer)?;
        if let Some(target) = self.peers[peer].writes.unconfirmed {
            let Some(slot) = self.free_slot() else { return Ok(Posted::QueueFull) };
            let byte = [LocalSpan::new(self.slots.buffer(slot), 1)];
            let descriptor = &mut [self.slots.descriptor()];
            // SAFETY: the byte lies in the free slot, which stays occupied until completion.
            let status =
                unsafe { self.post_rma(Direction::Get, peer, slot, &byte, descriptor, &[target]) }?;
            let read = Operation { peer, ..Operation::default() };
            if self.track(status, read, true)? == Posted::QueueFull {
                return Ok(Posted::QueueFull);
            }
            self.peers[peer].writes.unconfirmed = None;
        }
        Ok(if self.peers[peer].writes.start_flush(ticket) { Posted::Pending } else { Posted::Done })
    }

    /// Records `operation` in the free slot, if `status` says that the provider took it.
    fn track(&mut self, status: isize, mut operation: Operation, flushed: bool) -> Result<Posted> {
        if !self.was_accepted(operation.peer, status)? {
            return Ok(Posted::QueueFull);
        }
        operation.serial = flushed.then(|| self.peers[operation.peer].writes.start());
        let posted = if operation.ticket.is_some() { Posted::Pending } else { Posted::Done };
        self.slots.occupy(Purpose::OneSided(operation));
        Ok(posted)
    }

    /// The provider has finished with `operation`, which used `slot`.
    pub(super) fn completed(&mut self, slot: Slot, operation: Operation, outcome: Result<()>) {
        if let Some(ticket) = operation.ticket {
            let mut next = self.slots.buffer(slot);
            for span in operation.results.iter().filter(|_| outcome.is_ok()) {
                // SAFETY: the caller lent the span until this event, and all fit in the slot.
                unsafe { memory::copy(span.base, next, span.len) };
                next = next.wrapping_add(span.len);
            }
            self.events.push_back(Event::Completed { ticket, outcome });
        }
        if let Some(serial) = operation.serial {
            self.peers[operation.peer].writes.finish(serial, |ticket| {
                self.events.push_back(Event::Completed { ticket, outcome: Ok(()) });
            });
        }
    }
}
