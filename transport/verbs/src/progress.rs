//! Reads completions, gives up on peers that fail, and says how to sleep.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::time::Duration;

use farside_transport::{Error, ErrorKind, Event, Rank, Result, Sleep, Ticket};
use ibverbs_sys::{self as sys, ibv_wc_status as Status};

use crate::connection::Unflushed;
use crate::endpoint::Verbs;
use crate::handle::text;
use crate::messages::Arrival;
use crate::queues::{Kind, Tag};

/// The most completions that are read at once.
const BATCH: usize = 16;

/// What `poll` has yet to report.
pub(crate) enum News {
    Message(Arrival),
    Completed(Ticket, Result<()>),
    /// A message is lost, or no more connections can be made.
    Failure(Error),
}

impl Verbs {
    #[inline]
    pub(crate) fn next_event(&mut self, inbox: &mut [u8]) -> Result<Option<Event>> {
        self.release_batch();
        while self.news.is_empty() && self.reap() == BATCH {}
        if let Some(&News::Message(arrival)) = self.news.front() {
            return self.take_message(arrival, inbox).map(Some);
        }
        match self.news.pop_front() {
            Some(News::Completed(ticket, outcome)) => {
                Ok(Some(Event::Completed { ticket, outcome }))
            }
            Some(News::Failure(error)) => Err(error),
            _ => {
                self.idle_polls = self.idle_polls.wrapping_add(1);
                if self.idle_polls == 0 {
                    self.hear_adapter();
                }
                Ok(None)
            }
        }
    }

    /// Notes a failure of the adapter's own. Otherwise returns the descriptor that announces one.
    #[cold]
    fn hear_adapter(&mut self) -> Option<RawFd> {
        self.queues.take_events().inspect_err(|cause| self.lose_queue(cause)).ok()
    }

    /// Handles some completions, and returns how many.
    #[inline]
    fn reap(&mut self) -> usize {
        let mut entries = [const { MaybeUninit::uninit() }; BATCH];
        let Ok(count) = usize::try_from(self.queues.poll(&mut entries)) else {
            self.lose_queue("polling fails");
            return 0;
        };
        for entry in &entries[..count] {
            // SAFETY: the driver has filled in `count` entries.
            self.handle(unsafe { entry.assume_init_ref() });
        }
        count
    }

    /// See [`farside_transport::Transport::try_flush`].
    #[inline(always)]
    pub(crate) fn spin_until_flushed(&mut self, peer: Rank, polls: u32) -> bool {
        let Some(Some(connection)) = self.connections.get(peer) else { return false };
        let is_submitted = connection.unflushed == Unflushed::NOTHING && self.batch.is_empty();
        if !is_submitted && !matches!(self.submit_flush(peer), Ok(true)) {
            return false;
        }
        let (mut entry, mut polls) = ([MaybeUninit::uninit()], polls);
        while self.news.is_empty()
            && let Some(Some(connection)) = self.connections.get_mut(peer)
        {
            let lane = &mut connection.one_sided;
            if lane.is_idle() {
                return true;
            }
            loop {
                let Some(fewer) = polls.checked_sub(1) else { return false };
                polls = fewer;
                match self.queues.poll(&mut entry) {
                    0 => {}
                    1 => break,
                    _ => return false,
                }
            }
            // SAFETY: the driver has filled it in.
            let entry: &sys::ibv_wc = unsafe { entry[0].assume_init_ref() };
            let is_last = Tag(entry.wr_id()) == lane.tag.with_serial(lane.started);
            if is_last && entry.is_valid() && !lane.has_records() {
                lane.retire(&mut self.queues, lane.started);
                return true;
            }
            self.handle(entry);
        }
        false
    }

    fn handle(&mut self, entry: &sys::ibv_wc) {
        let tag = Tag(entry.wr_id());
        if let Some((status, vendor_code)) = entry.error() {
            return self.handle_error(tag, status, vendor_code);
        }
        match tag.kind() {
            Kind::OneSided | Kind::Message => self.retire(tag),
            Kind::Receive => {
                let (buffer, from) = (tag.index(), u32::from_be(entry.imm_data) as Rank);
                self.news.push_back(News::Message(Arrival { buffer, from, len: entry.len() }));
            }
            Kind::Greeting => self.greeter.in_flight -= 1,
            Kind::GreetingReceive => {
                let greeted = self.greeted(tag.index(), entry.len());
                self.news.extend(greeted.err().map(News::Failure));
            }
        }
    }

    #[inline]
    fn retire(&mut self, tag: Tag) {
        // The connection may have been given up since.
        let Some(Some(connection)) = self.connections.get_mut(tag.index()) else { return };
        let lane = match tag.kind() {
            Kind::OneSided => &mut connection.one_sided,
            _ => &mut connection.messages,
        };
        lane.retire(&mut self.queues, tag.serial());
        while let Some(record) = lane.next_due() {
            // SAFETY: its request has succeeded, and its ticket is reported afterwards.
            unsafe { record.staging.deliver() };
            if let Some(ticket) = record.ticket {
                self.news.push_back(News::Completed(ticket, Ok(())));
            }
        }
    }

    #[cold]
    fn handle_error(&mut self, tag: Tag, status: Status::Type, vendor_code: u32) {
        // SAFETY: the library has a constant text for any status.
        let cause = unsafe { text(sys::ibv_wc_status_str(status)) };
        let cause = format!("{}: {cause}, code {vendor_code:#x}", self.queues.adapter.port.name());
        let failed = |why: String| Error::new(ErrorKind::Failed, format_args!("{why} ({cause})"));
        match (tag.kind(), tag.index()) {
            (Kind::OneSided | Kind::Message, peer) => {
                let why = match status {
                    Status::IBV_WC_RETRY_EXC_ERR => format!(
                        "rank {peer} no longer answers: it has ended, or a link on the way is down"
                    ),
                    Status::IBV_WC_REM_ACCESS_ERR => {
                        format!("rank {peer} refused access to memory that it no longer exposes")
                    }
                    _ => format!("the connection to rank {peer} is lost"),
                };
                self.fail(peer, failed(why));
            }
            // Its sender died part of the way.
            (Kind::Receive, buffer) => {
                let listening = self.listen(buffer);
                self.news.extend(listening.err().map(News::Failure));
            }
            (Kind::Greeting | Kind::GreetingReceive, _) => {
                self.news.push_back(News::Failure(failed("cannot make connections".into())));
            }
        }
    }

    #[cold]
    fn lose_queue(&mut self, cause: &str) {
        let port = self.queues.adapter.port.name();
        let why =
            format_args!("{port} no longer reports completions ({cause}): see the kernel's log");
        self.news.push_back(News::Failure(Error::new(ErrorKind::Failed, why)));
    }

    /// The driver has answered a post for `peer` with the error `code`.
    #[cold]
    pub(crate) fn refused(&mut self, peer: Rank, code: c_int) -> Error {
        let cause = io::Error::from_raw_os_error(code.abs());
        self.fail(peer, Error::os(format_args!("post a request for rank {peer}"), cause))
    }

    /// Gives up on `peer`, fails all that waits for it, and returns the first reason to.
    #[cold]
    pub(crate) fn fail(&mut self, peer: Rank, error: Error) -> Error {
        let error = self.failures.entry(peer).or_insert(error).clone();
        let called = self.calls.remove(&peer).map(|call| call.connection);
        if let Some(mut connection) = self.connections[peer].take().or(called) {
            // No later call need concern this peer, so `poll` says that a message is lost.
            let loses_message = connection.messages.expects_completion();
            for lane in [&mut connection.one_sided, &mut connection.messages] {
                let tickets = lane.abandon(&mut self.queues);
                self.news.extend(tickets.map(|ticket| News::Completed(ticket, Err(error.clone()))));
            }
            self.news.extend(loses_message.then(|| News::Failure(error.clone())));
            self.abandoned.push(*connection);
        }
        error
    }

    pub(crate) fn plan_sleep(&mut self, sleep: &mut Sleep) -> Result<()> {
        self.release_batch();
        if let Some(descriptor) = self.hear_adapter() {
            sleep.watch(descriptor);
        }
        sleep.watch(self.queues.arm()?);
        // Earlier completions do not wake. One that gives no event may still have made room.
        if self.reap() > 0 || !self.news.is_empty() {
            sleep.at_most(Duration::ZERO);
        }
        if let Some(pause) = self.redial_in() {
            sleep.at_most(pause);
        }
        Ok(())
    }
}
