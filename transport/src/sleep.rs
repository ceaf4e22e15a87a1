//! How a thread sleeps until a transport has something for it.

use std::os::fd::RawFd;
use std::time::Duration;

use smallvec::SmallVec;

/// What should end a sleep. A backend may wake for more than was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interest {
    /// Completions, urgent messages, and whatever else a peer needs this rank to poll for.
    Urgent,
    /// Quiet messages too.
    Everything,
}

/// How to sleep until there is something to poll. Each backend in use adds its part.
#[derive(Debug, Default)]
pub struct Sleep {
    descriptors: SmallVec<[RawFd; 3]>,
    limit: Option<Duration>,
}

impl Sleep {
    /// End the sleep when `descriptor`, which lives as long as its transport, is readable.
    pub fn watch(&mut self, descriptor: RawFd) {
        self.descriptors.push(descriptor);
    }

    /// End the sleep after `limit` at the latest. Zero says that there is work already.
    pub fn at_most(&mut self, limit: Duration) {
        self.limit = Some(self.limit.map_or(limit, |earlier| earlier.min(limit)));
    }

    /// The descriptors to watch.
    pub fn descriptors(&self) -> &[RawFd] {
        &self.descriptors
    }

    /// The longest the sleep may last.
    pub fn limit(&self) -> Option<Duration> {
        self.limit
    }
}
