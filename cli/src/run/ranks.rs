//! The running ranks: serving their PMI requests and judging their exits.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::failure::{Cause, Failure};
use super::pmi::{self, Action, Stage};
use super::stat::Stat;

struct Rank {
    /// `None` once it has exited.
    process: Option<Pid>,
    /// `None` once the rank has closed it.
    socket: Option<UnixStream>,
    unfinished_request: Vec<u8>,
    /// How many ranks left the job before this one, once it has.
    order: Option<usize>,
}

pub struct Ranks {
    ranks: Vec<Rank>,
    server: pmi::Server,
    departures: usize,
    /// The first rank that exited in good order, and so will enter no further barrier.
    first_finished: Option<usize>,
    failure: Option<Failure>,
    doomed: bool,
    has_sought_dying: bool,
}

impl Ranks {
    pub fn new(job: &str, started: Vec<(Pid, UnixStream)>) -> Self {
        let server = pmi::Server::new(job, started.len());
        let ranks = started.into_iter().map(|(process, socket)| Rank {
            process: Some(process),
            socket: Some(socket),
            unfinished_request: Vec::new(),
            order: None,
        });
        let ranks = ranks.collect();
        Self {
            ranks,
            server,
            departures: 0,
            first_finished: None,
            failure: None,
            doomed: false,
            has_sought_dying: false,
        }
    }

    /// Whether every rank has exited, or one has failed in a way that the others cannot survive.
    pub fn are_over(&self) -> bool {
        self.doomed || self.ranks.iter().all(|rank| rank.process.is_none())
    }

    /// The likeliest first cause among the failures so far.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    pub fn signal(&self, signal: Signal) {
        for process in self.ranks.iter().filter_map(|rank| rank.process) {
            // A rank that we may not signal has changed its user; the others still get theirs.
            let _ = kill(process, signal);
        }
    }

    /// Serves what `rank` has sent.
    pub fn serve(&mut self, rank: usize) {
        let Rank { socket: Some(socket), unfinished_request, .. } = &mut self.ranks[rank] else {
            return;
        };
        let mut buffer = [0; 2 * pmi::MAX_LINE];
        let length = match socket.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Ok(0) | Err(_) => return self.hang_up(rank),
            Ok(length) => length,
        };
        unfinished_request.extend_from_slice(&buffer[..length]);
        let whole = unfinished_request.iter().rposition(|&byte| byte == b'\n').map_or(0, |n| n + 1);
        let requests: Vec<u8> = unfinished_request.drain(..whole).collect();
        if unfinished_request.len() > pmi::MAX_LINE {
            return self.expel(rank, format!("a request exceeds {} bytes", pmi::MAX_LINE));
        }
        for request in String::from_utf8_lossy(&requests).lines() {
            match self.server.serve(rank, request) {
                Ok(Action::Reply(reply)) => self.reply(rank, &reply),
                Ok(Action::ReplyToAll(reply)) => {
                    (0..self.ranks.len()).for_each(|rank| self.reply(rank, reply));
                }
                Ok(Action::Wait) => self.check_barrier(),
                Ok(Action::Abort(code)) => self.doom(rank, Cause::Aborted(code)),
                Ok(Action::Depart(reply)) => {
                    self.find_dying();
                    self.depart(rank);
                    self.reply(rank, reply);
                }
                Err(fault) => return self.expel(rank, format!("{request:?}: {fault}")),
            }
        }
    }

    /// Notes that a child, which may be a rank or an adopted orphan, has exited.
    pub fn exited(&mut self, process: Pid, status: ExitStatus) {
        let Some(rank) = self.ranks.iter().position(|rank| rank.process == Some(process)) else {
            return;
        };
        // Its last words may be an abort or a finalize.
        self.serve(rank);
        self.ranks[rank].process = None;
        self.judge(rank, status);
    }

    /// The kernel takes a dying rank's memory before its sockets, which can take seconds. A peer that
    /// misses the memory fails meanwhile, so the first rank to say that it fails may not be the cause.
    fn find_dying(&mut self) {
        if std::mem::replace(&mut self.has_sought_dying, true) {
            return;
        }
        for rank in 0..self.ranks.len() {
            let ending = self.ranks[rank].process.and_then(|it| Stat::of(it)?.ending());
            let Some(status) = ending.filter(|_| self.server.stage(rank) != Stage::Finalized)
            else {
                continue;
            };
            self.depart(rank);
            // Zero is also what shows when the status is hidden, or only the first thread has ended.
            if !status.success() {
                self.judge(rank, status);
            }
        }
    }

    fn judge(&mut self, rank: usize, status: ExitStatus) {
        if let Some(signal) = status.signal() {
            return self.doom(rank, Cause::Killed { signal, dumped_core: status.core_dumped() });
        }
        match (status.code().unwrap_or(0), self.server.stage(rank)) {
            (0, Stage::Started | Stage::Finalized) => {}
            (0, _) => return self.doom(rank, Cause::NeverFinalized),
            // Nobody depends on it any more, so the others may finish.
            (code, Stage::Finalized) => self.record(rank, Cause::Exited(code)),
            (code, _) => return self.doom(rank, Cause::Exited(code)),
        }
        self.first_finished.get_or_insert(rank);
        self.check_barrier();
    }

    fn reply(&mut self, rank: usize, reply: &str) {
        let Some(socket) = &mut self.ranks[rank].socket else { return };
        // Any other error means that the rank has gone, and its exit will say why.
        if socket.write_all(reply.as_bytes()).is_err_and(|e| e.kind() == ErrorKind::WouldBlock) {
            self.expel(rank, "it does not read its replies".to_owned());
        }
    }

    /// Sockets close in the order that ranks die, whereas exits are collected in any order.
    fn hang_up(&mut self, rank: usize) {
        self.ranks[rank].socket = None;
        if self.server.stage(rank) != Stage::Finalized {
            self.depart(rank);
        }
    }

    fn check_barrier(&mut self) {
        if let Some(rank) = self.first_finished
            && self.server.someone_waits()
        {
            self.doom(rank, Cause::LeftOthersWaiting);
        }
    }

    fn expel(&mut self, rank: usize, fault: String) {
        self.doom(rank, Cause::BrokeProtocol(fault));
        self.ranks[rank].socket = None;
    }

    fn doom(&mut self, rank: usize, cause: Cause) {
        self.doomed = true;
        self.record(rank, cause);
    }

    fn record(&mut self, rank: usize, cause: Cause) {
        let failure = Failure { rank, cause, order: self.depart(rank) };
        let is_first =
            |known: &Failure| known.rank != rank && failure.precedence() < known.precedence();
        if self.failure.as_ref().is_none_or(is_first) {
            self.failure = Some(failure);
        }
    }

    fn depart(&mut self, rank: usize) -> usize {
        *self.ranks[rank].order.get_or_insert_with(|| {
            self.departures += 1;
            self.departures - 1
        })
    }
}
