//! A bound on the bytes in flight to a peer, so that a message never waits long behind them.

use std::collections::VecDeque;

/// The longest transfer that passes as one.
pub(super) const PART: usize = 1 << 20;
/// It keeps a link of 100 Gb/s busy for 0.3 ms.
const IN_FLIGHT: usize = 4 * PART;

/// Lets items pass in order, as far as their bytes allow.
pub(super) struct Meter<T> {
    waiting: VecDeque<(usize, T)>,
    in_flight: usize,
}

impl<T> Meter<T> {
    pub(super) fn new() -> Self {
        Self { waiting: VecDeque::new(), in_flight: 0 }
    }

    pub(super) fn push(&mut self, bytes: usize, item: T) {
        self.waiting.push_back((bytes, item));
    }

    /// The next item, if it may pass. Its bytes count until they are [refunded](Self::refund).
    pub(super) fn pop(&mut self) -> Option<T> {
        let has_room = |(bytes, _): &mut (usize, T)| self.in_flight + *bytes <= IN_FLIGHT;
        let (bytes, item) = self.waiting.pop_front_if(has_room)?;
        self.in_flight += bytes;
        Some(item)
    }

    pub(super) fn refund(&mut self, bytes: usize) {
        self.in_flight -= bytes;
    }
}
