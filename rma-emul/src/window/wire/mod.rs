//! The protocol for what a backend cannot do itself, or not cheaply.
//!
//! An origin packs *orders* into a message, and the target's engine carries them out in that
//! order. A message that fetches, or that a flush waits for, gets exactly one *answer*: for each
//! order that fetches, a verdict and the data. So a put and its flush are one round trip, and so
//! are sixty-four. An order that the target refuses also brings a *fault*, ahead of the answer.

mod channel;
mod claims;
mod fault;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod issue;
mod serve;
mod short;

use bytemuck::{Pod, Zeroable};
pub(super) use channel::Channel;
pub(crate) use channel::Channels;
use farside_transport::{Caps, Key};
pub(super) use issue::Orders;
pub(crate) use serve::serve;
pub(super) use short::{Parcel, ShortOrder};

use crate::datatype::Run;
use crate::op::Kernel;

/// A run of this many bytes or fewer is always one order.
pub(super) const NEVER_SPLIT: usize = Caps::MIN_MESSAGE / 2;

/// The most bytes that one order can carry or fetch.
#[inline]
pub(super) fn longest_order(caps: &Caps) -> usize {
    caps.max_message - PREAMBLE - size_of::<Order>()
}

/// Starts every message: its kind, one of the marks below, and padding.
const PREAMBLE: usize = 8;
/// On orders: the origin awaits an answer.
const ANSWER_WANTED: u8 = 1;
/// On an answer: it is a fault, and holds the order that was refused.
const FAULT: u8 = 1;

const fn preamble(kind: u8, mark: u8) -> [u8; PREAMBLE] {
    [kind, mark, 0, 0, 0, 0, 0, 0]
}

/// Before the data of each order that fetches.
const GRANTED: u8 = 0;
const REFUSED: u8 = 1;
/// It came behind a lock that was not free.
const SKIPPED: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Action {
    Put,
    Get,
    Accumulate,
    GetAccumulate,
    /// Carries the value to compare with and the new one, 16 bytes each if the element has more
    /// than 8 and otherwise 8.
    CompareSwap,
    /// Only asks whether the run is attached.
    Check,
    /// Fetches the [`Attached`] that holds `stride` bytes from `offset`.
    LookUp,
    /// An atomic on a control word. `op` is a transport's, `stride` the value to compare with, and
    /// the operand follows.
    Signal,
    FetchSignal,
    /// Takes the target's lock if it is free, and otherwise skips the rest of the message. `op` says
    /// whether it is exclusive, and `element` whether to pass the gate too. It fetches one byte,
    /// which is not zero if it did.
    TryLock,
}

impl Action {
    const ALL: [Self; 10] = [
        Self::Put,
        Self::Get,
        Self::Accumulate,
        Self::GetAccumulate,
        Self::CompareSwap,
        Self::Check,
        Self::LookUp,
        Self::Signal,
        Self::FetchSignal,
        Self::TryLock,
    ];

    fn fetches(self) -> bool {
        !matches!(self, Self::Put | Self::Accumulate | Self::Signal)
    }
}

/// An order, which `payload` bytes follow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Order {
    action: u8,
    op: u8,
    element: u8,
    /// Whether the run's bytes follow, or the action's own values.
    has_payload: u8,
    window: u32,
    offset: i64,
    stride: i64,
    len: u32,
    count: u32,
}

impl Order {
    /// `run` has fewer than 2^32 bytes.
    #[inline]
    fn new(action: Action, window: u32, run: Run) -> Self {
        Self {
            action: action as u8,
            window,
            offset: run.offset as i64,
            stride: run.stride as i64,
            len: run.len as u32,
            count: run.count as u32,
            ..Self::zeroed()
        }
    }

    /// With the operation of an accumulate, and with or without a payload.
    #[inline]
    fn carrying(self, kernel: Option<Kernel>, payload: bool) -> Self {
        let (op, element) = kernel.map_or((0, 0), |it| (it.op().code(), it.element().code()));
        Self { op, element, has_payload: payload.into(), ..self }
    }

    #[inline]
    fn run(&self) -> Run {
        Run {
            offset: self.offset as isize,
            len: self.len as usize,
            count: self.count as usize,
            stride: self.stride as isize,
        }
    }

    /// The bytes that follow it, and the bytes of data that its answer has.
    #[inline]
    fn sizes(&self, action: Action) -> (usize, usize) {
        let bytes = self.run().bytes();
        let (payload, fetched) = match action {
            Action::CompareSwap => (2 * bytes.next_multiple_of(8), bytes),
            Action::Check => (0, 0),
            Action::TryLock => (0, 1),
            Action::LookUp => (0, size_of::<Attached>()),
            Action::Signal | Action::FetchSignal => (8, 8),
            _ => (bytes, bytes),
        };
        (
            if self.has_payload != 0 { payload } else { 0 },
            if action.fetches() { fetched } else { 0 },
        )
    }
}

/// A region of a dynamic window. If there is none, its key is for no bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Attached {
    pub(super) key: Key,
    /// Its address.
    pub(super) start: u64,
}
