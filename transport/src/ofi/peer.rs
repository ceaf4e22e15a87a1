//! What is known about one other rank.

use std::collections::VecDeque;
use std::time::Instant;

use farside_libfabric_sys as sys;

use super::messages::Channel;
use crate::{Error, Ticket};

#[derive(Default)]
pub(super) struct Peer {
    /// The provider's number for it, once it is connected.
    pub(super) address: Option<u64>,
    /// Why nothing more can be posted to it. An error costs most providers the connection, and
    /// with it whatever was on the way.
    pub(super) failure: Option<Error>,
    /// The posts that the provider holds.
    pub(super) in_flight: usize,
    /// Whether the provider ever took a post for it.
    pub(super) was_reached: bool,
    /// Since when the provider has been trying to reach it again.
    pub(super) lost_since: Option<Instant>,
    pub(super) channel: Channel,
    pub(super) writes: Writes,
}

/// Tells when the puts and atomics before each flush have completed, in whatever order they do.
#[derive(Default)]
pub(super) struct Writes {
    started: u64,
    unfinished: usize,
    flushes: VecDeque<Flush>,
    /// A byte of the last put, for providers that confirm writes by reading.
    pub(super) unconfirmed: Option<sys::fi_rma_iov>,
}

struct Flush {
    ticket: Ticket,
    /// It covers writes with lesser serial numbers.
    before: u64,
    unfinished: usize,
}

impl Writes {
    /// Returns the new write's serial number.
    pub(super) fn start(&mut self) -> u64 {
        self.unfinished += 1;
        self.started += 1;
        self.started - 1
    }

    /// Returns whether the flush has anything to wait for.
    pub(super) fn start_flush(&mut self, ticket: Ticket) -> bool {
        if self.unfinished > 0 {
            let (before, unfinished) = (self.started, self.unfinished);
            self.flushes.push_back(Flush { ticket, before, unfinished });
        }
        self.unfinished > 0
    }

    /// Calls `flushed` for each flush that waited for this write last.
    pub(super) fn finish(&mut self, serial: u64, mut flushed: impl FnMut(Ticket)) {
        self.unfinished -= 1;
        for flush in self.flushes.iter_mut().rev().take_while(|flush| serial < flush.before) {
            flush.unfinished -= 1;
        }
        while let Some(flush) = self.flushes.pop_front_if(|flush| flush.unfinished == 0) {
            flushed(flush.ticket);
        }
    }

    /// Gives up the flushes that are waiting.
    pub(super) fn abandon_flushes(&mut self) -> impl Iterator<Item = Ticket> {
        self.flushes.drain(..).map(|flush| flush.ticket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_waits_for_earlier_writes_and_no_others() {
        let mut writes = Writes::default();
        assert!(!writes.start_flush(Ticket(0)));
        let (first, second) = (writes.start(), writes.start());
        assert!(writes.start_flush(Ticket(1)));
        let third = writes.start();
        assert!(writes.start_flush(Ticket(2)));
        let _later = writes.start();
        let flushed = [third, second, first].map(|serial| {
            let mut tickets = vec![];
            writes.finish(serial, |ticket| tickets.push(ticket.0));
            tickets
        });
        assert_eq!(flushed, [vec![], vec![], vec![1, 2]]);
    }
}
