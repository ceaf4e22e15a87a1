//! Room for the operations that the provider holds: a context, a buffer and a record for each.

use std::{mem, ptr};

use farside_libfabric_sys as sys;
use memmap2::MmapRaw;

use super::endpoint::Endpoint;
use super::registration::Registration;
use crate::system::map_zeros;
use crate::{LocalSpan, Rank, Result, Ticket};

/// The number of slots. Every byte names one, which spares checks of the index.
pub(super) const COUNT: usize = 256;
/// The length of a slot's buffer: the most that `ofi_rxm` and `cxi` send without asking the
/// receiver first.
pub(super) const BUFFER: usize = 16 * 1024;

const CONTEXT: usize = size_of::<sys::fi_context2>();
const STRIDE: usize = CONTEXT + BUFFER;

/// One of the [`COUNT`] slots.
#[derive(Clone, Copy)]
pub(super) struct Slot(u8);

/// What a slot is in use for.
#[derive(Clone, Copy, Default)]
pub(super) enum Purpose {
    /// It is free, or its receive is over.
    #[default]
    None,
    Receive,
    Message(Rank),
    Receipt(Rank),
    /// What only a flush waits for, with its place among the writes to that peer.
    Write(Rank, u64),
    /// The slot has an [`Operation`].
    Awaited(Rank),
}

/// A put, get or atomic that has a ticket. Fields close in order.
#[derive(Default)]
pub(super) struct Operation {
    /// Gone once the caller has been told.
    pub(super) ticket: Option<Ticket>,
    /// Its place among the writes to its peer, if a flush must wait for it.
    pub(super) serial: Option<u64>,
    /// Where the bytes of `staging`, or else of the slot's buffer, go in the end.
    pub(super) result: Option<LocalSpan>,
    /// Of the memory that the provider was given, for this operation alone.
    pub(super) registration: Option<Registration>,
    /// Stands in for a buffer that cannot be pinned.
    pub(super) staging: Option<MmapRaw>,
}

/// Fields close in order.
pub(super) struct Slots {
    purposes: [Purpose; COUNT],
    operations: Box<[Operation; COUNT]>,
    /// A stack, so that few buffers are ever touched.
    free: [Slot; COUNT],
    free_count: usize,
    descriptor: sys::Descriptor,
    registration: Option<Registration>,
    memory: MmapRaw,
}

impl Slots {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let memory = map_zeros(COUNT * STRIDE)?;
        let access = sys::FI_SEND | sys::FI_RECV | sys::FI_READ | sys::FI_WRITE;
        let span = LocalSpan::new(memory.as_ptr(), memory.len());
        // SAFETY: the registration closes before the memory is unmapped.
        let register = || unsafe { endpoint.register(span, access) };
        // A provider that ignores descriptors still finds the pages in its cache from now on.
        let registration = endpoint.pins().then(register).transpose()?;
        Ok(Self {
            purposes: [Purpose::None; COUNT],
            operations: Box::new(std::array::from_fn(|_| Operation::default())),
            free: std::array::from_fn(|index| Slot(!(index as u8))),
            free_count: COUNT,
            descriptor: registration.as_ref().map_or(ptr::null_mut(), Registration::descriptor),
            registration,
            memory,
        })
    }

    /// A free slot, unless no more than `reserve` are left. It stays free until it is occupied.
    #[inline(always)]
    pub(super) fn next_free(&self, reserve: usize) -> Option<Slot> {
        (self.free_count > reserve).then(|| self.free[(self.free_count - 1) % COUNT])
    }

    pub(super) fn free_count(&self) -> usize {
        self.free_count
    }

    /// The peer of each post that the provider holds.
    pub(super) fn holders(&self) -> impl Iterator<Item = Rank> {
        self.purposes.iter().filter_map(|purpose| match *purpose {
            Purpose::None | Purpose::Receive => None,
            Purpose::Message(peer)
            | Purpose::Receipt(peer)
            | Purpose::Write(peer, _)
            | Purpose::Awaited(peer) => Some(peer),
        })
    }

    /// Takes the slot that [`Self::next_free`] gave.
    #[inline(always)]
    pub(super) fn occupy(&mut self, slot: Slot, purpose: Purpose) {
        self.free_count -= 1;
        self.purposes[usize::from(slot.0)] = purpose;
    }

    /// The slot whose operation ended with `context`, and what it was for. The caller has it until
    /// it is released.
    #[inline(always)]
    pub(super) fn finish(&mut self, context: sys::Context) -> (Slot, Purpose) {
        let index = context.addr().wrapping_sub(self.memory.as_ptr().addr()) / STRIDE;
        (Slot(index as u8), self.purposes.get_mut(index).map(mem::take).unwrap_or_default())
    }

    #[inline(always)]
    pub(super) fn release(&mut self, slot: Slot) {
        self.free[self.free_count % COUNT] = slot;
        self.free_count += 1;
    }

    #[inline(always)]
    pub(super) fn context(&self, slot: Slot) -> sys::Context {
        self.memory.as_mut_ptr().wrapping_add(usize::from(slot.0) * STRIDE).cast()
    }

    /// The first of [`BUFFER`] bytes, aligned for any element.
    #[inline(always)]
    pub(super) fn buffer(&self, slot: Slot) -> *mut u8 {
        self.context(slot).cast::<u8>().wrapping_add(CONTEXT)
    }

    /// Covers every buffer.
    #[inline(always)]
    pub(super) fn descriptor(&self) -> sys::Descriptor {
        self.descriptor
    }

    pub(super) fn operation(&mut self, slot: Slot) -> &mut Operation {
        &mut self.operations[usize::from(slot.0)]
    }

    /// The operations in flight to `peer` that have a ticket.
    pub(super) fn operations(&mut self, peer: Rank) -> impl Iterator<Item = &mut Operation> {
        let all = self.purposes.iter().zip(self.operations.iter_mut());
        all.filter(move |(purpose, _)| matches!(purpose, Purpose::Awaited(rank) if *rank == peer))
            .map(|(_, operation)| operation)
    }

    /// Whether an operation in flight to a peer that `is_alive` has a registration of its own.
    #[cold]
    pub(super) fn will_unpin(&self, is_alive: impl Fn(Rank) -> bool) -> bool {
        self.purposes.iter().zip(self.operations.iter()).any(|(purpose, operation)| {
            operation.registration.is_some()
                && matches!(*purpose, Purpose::Awaited(rank) if is_alive(rank))
        })
    }

    pub(super) fn close_registrations(&mut self) {
        self.registration = None;
        self.operations.iter_mut().for_each(|operation| operation.registration = None);
    }
}
