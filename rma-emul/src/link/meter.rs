//! A bound on the bytes in flight to a peer, so that a message never waits long behind them.

use std::collections::VecDeque;

/// The longest transfer that passes as one.
pub(super) const PART: usize = 1 << 20;
/// It keeps a link of 10 Gb/s busy for 3 ms.
const BATCH: usize = 4 * PART;

/// Lets items pass in order, a batch at a time. The link runs dry between two, as libfabric's `tcp`
/// sends no message while it has a get to answer.
pub(super) struct Meter<T> {
    waiting: VecDeque<(usize, T)>,
    /// The bytes of this batch, and those of them that are not refunded.
    passed: usize,
    in_flight: usize,
}

impl<T> Meter<T> {
    pub(super) fn new() -> Self {
        Self { waiting: VecDeque::new(), passed: 0, in_flight: 0 }
    }

    pub(super) fn push(&mut self, bytes: usize, item: T) {
        self.waiting.push_back((bytes, item));
    }

    /// The next item, if it may pass. Its bytes are to be [refunded](Self::refund) when it has ended.
    pub(super) fn pop(&mut self) -> Option<T> {
        let (bytes, item) =
            self.waiting.pop_front_if(|(bytes, _)| self.passed + *bytes <= BATCH)?;
        self.passed += bytes;
        self.in_flight += bytes;
        Some(item)
    }

    pub(super) fn refund(&mut self, bytes: usize) {
        self.in_flight -= bytes;
        if self.in_flight == 0 {
            self.passed = 0;
        }
    }
}
