//! Room for the operations that the provider holds: a context, a buffer and a record for each.

use std::{mem, ptr};

use farside_libfabric_sys as sys;
use memmap2::MmapRaw;
use smallvec::SmallVec;

use super::endpoint::{Endpoint, Registration};
use crate::system::map_zeros;
use crate::{LocalSpan, Rank, Result, Ticket};

/// The number of slots.
pub(super) const COUNT: usize = 256;
/// The length of a slot's buffer: the most that `ofi_rxm` sends without asking the receiver first.
pub(super) const BUFFER: usize = 16 * 1024;

const CONTEXT: usize = size_of::<sys::fi_context2>();
const STRIDE: usize = CONTEXT + BUFFER;

/// One of the [`COUNT`] slots.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

/// What a slot is in use for.
#[derive(Default)]
pub(super) enum Purpose {
    /// It is free, or its receive is over.
    #[default]
    None,
    Receive,
    Message(Rank),
    Receipt(Rank),
    OneSided(Operation),
}

/// A put, get or atomic in flight.
#[derive(Default)]
pub(super) struct Operation {
    pub(super) peer: Rank,
    /// Given if the caller waits for it.
    pub(super) ticket: Option<Ticket>,
    /// Its place among the writes to `peer`, if a flush must wait for it.
    pub(super) serial: Option<u64>,
    /// Where the start of the slot's buffer goes in the end.
    pub(super) results: SmallVec<[LocalSpan; 1]>,
    /// Of the caller's buffers, for this operation alone.
    pub(super) registrations: Vec<Registration>,
}

/// Fields close in order.
pub(super) struct Slots {
    purposes: Vec<Purpose>,
    registration: Option<Registration>,
    memory: MmapRaw,
    /// A stack, so that few buffers are ever touched.
    free: Vec<Slot>,
}

impl Slots {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let memory = map_zeros(COUNT * STRIDE)?;
        let access = sys::FI_SEND | sys::FI_RECV | sys::FI_READ | sys::FI_WRITE;
        let span = LocalSpan::new(memory.as_ptr(), memory.len());
        // SAFETY: the registration closes before the memory is unmapped.
        let register = || unsafe { endpoint.register(span, access) };
        Ok(Self {
            purposes: (0..COUNT).map(|_| Purpose::None).collect(),
            registration: endpoint.demands(sys::FI_MR_LOCAL).then(register).transpose()?,
            memory,
            free: (0..COUNT).rev().map(Slot).collect(),
        })
    }

    /// A free slot, unless no more than `reserve` are left. It stays free until it is occupied.
    pub(super) fn next_free(&self, reserve: usize) -> Option<Slot> {
        self.free.last().copied().filter(|_| self.free.len() > reserve)
    }

    /// Takes the slot that [`Self::next_free`] gave.
    pub(super) fn occupy(&mut self, purpose: Purpose) {
        let slot = self.free.pop().expect("a slot was free");
        self.purposes[slot.0] = purpose;
    }

    /// The slot whose operation ended with `context`, and what it was for. The caller has it until
    /// it is released.
    pub(super) fn finish(&mut self, context: sys::Context) -> Option<(Slot, Purpose)> {
        let index = context.addr().wrapping_sub(self.memory.as_ptr().addr()) / STRIDE;
        Some((Slot(index), mem::take(self.purposes.get_mut(index)?)))
    }

    pub(super) fn release(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    pub(super) fn context(&self, slot: Slot) -> sys::Context {
        self.memory.as_mut_ptr().wrapping_add(slot.0 * STRIDE).cast()
    }

    /// The first of [`BUFFER`] bytes, aligned for any element.
    pub(super) fn buffer(&self, slot: Slot) -> *mut u8 {
        self.context(slot).cast::<u8>().wrapping_add(CONTEXT)
    }

    /// Covers every buffer.
    pub(super) fn descriptor(&self) -> sys::Descriptor {
        self.registration.as_ref().map_or(ptr::null_mut(), Registration::descriptor)
    }

    /// The puts, gets and atomics in flight.
    pub(super) fn operations(&mut self) -> impl Iterator<Item = &mut Operation> {
        self.purposes.iter_mut().filter_map(|purpose| match purpose {
            Purpose::OneSided(operation) => Some(operation),
            _ => None,
        })
    }

    pub(super) fn close_registrations(&mut self) {
        self.registration = None;
        self.operations().for_each(|operation| operation.registrations.clear());
    }
}
