//! Failures that come to light after their operation was issued, kept for the wait that is to
//! report them.
//!
//! A thread that waits for its own get must learn that it failed, and no other thread may be told
//! instead. So a fault stays with its thread until that asks or the epoch ends.

use std::collections::VecDeque;

use farside_transport::Rank;

use super::super::exposure::hull;
use super::super::flush::Completion;
use super::{Action, Order};
use crate::{Error, ErrorClass, Result};

/// Stands for the window in operations whose failure any wait should report.
pub(super) const ANY_WINDOW: u32 = u32::MAX;

/// Tells running threads apart, more cheaply than their ids.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Thread(usize);

impl Thread {
    #[inline]
    pub(super) fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self(MARK.with(|mark| std::ptr::from_ref(mark).addr()))
    }
}

/// Whose operation something is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Issuer {
    window: u32,
    /// Not known of orders that fetch nothing.
    thread: Option<Thread>,
}

impl Issuer {
    #[inline]
    pub(super) fn here(window: u32) -> Self {
        Self { window, thread: Some(Thread::current()) }
    }
}

/// The faults of one channel.
#[derive(Default)]
pub(super) struct Faults {
    /// The first of each issuer.
    noted: Vec<(Issuer, Error)>,
    /// Refused fetches, until the answer that shows whose they are.
    unassigned: VecDeque<(u32, Error)>,
}

impl Faults {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.noted.is_empty()
    }

    pub(super) fn note(&mut self, issuer: Issuer, error: Error) {
        if self.noted.iter().all(|fault| fault.0 != issuer) {
            self.noted.push((issuer, error));
        }
    }

    /// `peer` has refused `order`. Returns nothing if that is no order.
    #[cold]
    pub(super) fn refused(&mut self, peer: Rank, order: &[u8]) -> Option<()> {
        let order: Order = bytemuck::try_pod_read_unaligned(order).ok()?;
        let bytes = hull(order.run())?;
        let why = format_args!(
            "bytes {bytes:#x?} are not attached to the window at rank {peer} of the job"
        );
        let error = Error::new(ErrorClass::RmaRange, why);
        if Action::ALL.get(usize::from(order.action))?.fetches() {
            self.unassigned.push_back((order.window, error));
        } else {
            self.note(Issuer { window: order.window, thread: None }, error);
        }
        Some(())
    }

    /// The oldest refused fetch was `thread`'s. Returns nothing if there was none.
    #[cold]
    pub(super) fn assign_fetch(&mut self, thread: Thread) -> Option<()> {
        let (window, error) = self.unassigned.pop_front()?;
        self.note(Issuer { window, thread: Some(thread) }, error);
        Some(())
    }

    /// Removes the faults that concern `waiter`, who waited for `completion`, and returns the first.
    pub(super) fn take(&mut self, waiter: Issuer, completion: Completion) -> Result<()> {
        let concerns = |(issuer, _): &mut (Issuer, Error)| {
            let by_thread = match completion {
                Completion::Local | Completion::Sent => issuer.thread == waiter.thread,
                Completion::Remote => issuer.thread == waiter.thread || issuer.thread.is_none(),
                Completion::Ordered | Completion::Closing | Completion::Everything => true,
            };
            issuer.window == ANY_WINDOW || issuer.window == waiter.window && by_thread
        };
        self.noted
            .extract_if(.., concerns)
            .reduce(|first, _| first)
            .map_or(Ok(()), |fault| Err(fault.1))
    }
}
