//! The race checker.
//!
//! Each strand has a vector clock, which travels beside the messages, signals and locks that order
//! it. An origin keeps its operations until they are complete, and then sends them to the rank whose
//! memory they touched. That rank compares them with one another and with its own loads and stores.
//! A race goes to its two ranks for their lines, and then to rank 0.

mod access;
mod clock;
mod direct;
mod finding;
mod flags;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod history;
mod index;
mod letters;
mod locks;
mod memory;
pub mod native;
mod operations;
mod post;
mod questions;
mod records;
mod report;
mod shape;
mod strands;
mod strays;
mod suppress;
#[cfg(test)]
mod tests;
mod tracer;
mod windows;

use farside_rma::observe::trace::{Flow, Step};
use farside_rma::{Error, ErrorClass, Rank, Result, Runtime};
use rustc_hash::FxHashMap;
use slab::Slab;

use access::Batch;
use direct::Directs;
use finding::{Audience, Coverage, REPORTER, Sites};
use letters::Letters;
use locks::Locks;
use memory::Memory;
use post::{End, Packet, Post};
use questions::Wait;
use records::Records;
use report::Reporter;
use strands::Strands;
use strays::Strays;
use tracer::Shared;
use windows::{Signals, Window};

/// Gives this process's rank its checker.
pub(crate) fn start(runtime: &Runtime) -> Result<()> {
    let reporter = (runtime.rank() == REPORTER).then(|| Reporter::new(runtime.settings()));
    let audience = reporter.transpose()?.map(|it| Box::new(it) as _);
    let shared = Shared::new(Checker::new(runtime, audience));
    runtime.set_tracer(Box::new(shared.clone()))?;
    native::switch_on(shared, runtime.clone());
    Ok(())
}

/// One rank's checker.
struct Checker {
    rank: Rank,
    ranks: usize,
    strands: Strands,
    sites: Sites,
    post: Post,
    waits: Slab<Wait>,
    windows: FxHashMap<u64, Window>,
    signals: Signals,
    locks: Locks,
    letters: Letters,
    memory: Memory,
    directs: Directs,
    strays: Strays,
    records: Records,
    /// By thread, the number under which its next operation waits for its request.
    requesting: FxHashMap<u32, u64>,
    requests_made: u64,
    has_shared_strands: bool,
    coverage: Coverage,
    /// Only the reporter has one.
    audience: Option<Box<dyn Audience>>,
}

impl Checker {
    fn new(runtime: &Runtime, audience: Option<Box<dyn Audience>>) -> Self {
        // The thread that starts the rank is the first.
        strands::thread_number();
        Self {
            rank: runtime.rank(),
            ranks: runtime.size(),
            strands: Strands::new(runtime.rank()),
            sites: Sites::default(),
            post: Post::default(),
            waits: Slab::new(),
            windows: FxHashMap::default(),
            signals: Signals::default(),
            locks: Locks::default(),
            letters: Letters::default(),
            memory: Memory::default(),
            directs: Directs::default(),
            strays: Strays::default(),
            records: Records::default(),
            requesting: FxHashMap::default(),
            requests_made: 0,
            has_shared_strands: false,
            coverage: Coverage::new(),
            audience,
        }
    }

    /// Gives a ticket if the thread has to wait.
    fn step(&mut self, step: Step<'_>) -> Option<usize> {
        if !matches!(step, Step::Touched { .. } | Step::Idle) {
            self.commit_touches();
            self.strands.current().has_synced = matches!(step, Step::Synced);
        }
        match step {
            Step::Opened { window, parts } => self.open(window, parts),
            Step::Mapped { window, memory, home, address } => {
                self.memory.map(window, memory, (home, address));
            }
            Step::Detached { window, start } => self.memory.detach(window, start),
            Step::Freed { window } => self.free(window),
            Step::Requesting => self.expect_request(),
            Step::Issuing(operation) => {
                let wait = self.issue(operation);
                self.adopt_strays();
                return wait;
            }
            Step::Requested { window, target, request } => self.tie(request, window, target),
            Step::Completed { window, target, remotely } => {
                return self.complete(window, target, remotely);
            }
            Step::Signalling { window, signal, to } => return self.signal(window, signal, to),
            Step::Signalled { window, signal, from } => {
                return Some(self.waits.insert(Wait::Signal((window, signal, from))));
            }
            Step::Contending { window } => return self.contend(window),
            Step::Locked { window, target, is_exclusive } => {
                return self.lock(window, target, is_exclusive);
            }
            Step::Unlocking { window, target, is_exclusive } => {
                return self.unlock(window, target, is_exclusive);
            }
            Step::Entered(name) => return self.enter(name),
            Step::Leaving(name) => return self.leave(name),
            Step::Touched { memory, writes } => self.touch(memory, writes),
            Step::Borrowing { loan, memory, writes } => self.borrow(loan, memory, writes),
            Step::Returned { loan } => self.give_back(loan),
            Step::Flagged { address, releases } => return self.flag(address, releases),
            Step::Synchronous { request } => self.letters.expect_match(request),
            Step::Sending { letter, from } => self.send(letter, from),
            Step::Receiving { request, into } => self.receive(request, into),
            Step::Probed { letter, claims } => self.probe(letter, claims),
            Step::Unclaiming(letter) => self.letters.unclaim(letter),
            Step::Matched { letter, request, len } => self.on_match(letter, request, len),
            // Which of them it was is not known. The later clocks are no older, so they are kept.
            Step::Cancelled(letter) => drop(self.letters.take(letter)),
            Step::Launching { label, request, flow, buffers } => {
                self.launch(label, request, (flow != Flow::In, flow != Flow::Out), buffers);
            }
            Step::Relaying(letter) => self.relay(letter),
            Step::Relayed(letter) => self.letters.on_relayed(letter),
            Step::Collected { request } => return self.collect(request),
            Step::Abandoned { request } => self.letters.abandon(request),
            Step::Farewell { round } => return self.bid_farewell(round),
            Step::Left => {
                self.memory.unmap(None);
                self.memory.lend_only(std::iter::empty());
                self.audience.iter_mut().for_each(|audience| audience.conclude());
            }
            Step::Synced | Step::Idle => {}
        }
        None
    }

    fn on_bytes(&mut self, from: Rank, bytes: &[u8]) -> Result<()> {
        for packet in self.post.receive(from, bytes)? {
            if !packet.is_possible(self.ranks) {
                let why = format_args!("rank {from}'s race checker sent a senseless packet");
                return Err(Error::new(ErrorClass::Other, why));
            }
            self.on_packet(from, packet);
        }
        Ok(())
    }

    fn on_packet(&mut self, from: Rank, packet: Packet) {
        match packet {
            Packet::Seen(clock) => self.post.hear(from, clock),
            Packet::Accesses { actor, start, end, mut shapes } => {
                // A program's wild address is for the operation itself to refuse.
                shapes.retain(|shape| shape.is_possible());
                let batch = Batch { actor, start: self.post.moment(from, start), shapes };
                match end {
                    End::At(end) => self.record(&batch, end),
                    End::AfterWait(window) => self.signals.hold(window, from, batch),
                }
            }
            Packet::Letter { label, sent, request } => {
                self.letters.on_letter(from, label, self.post.moment(from, sent), request);
            }
            Packet::Matched { request, posted } => {
                self.letters.on_matched(request, self.post.moment(from, posted));
            }
            Packet::Signal { window, signal, given } => {
                self.signals.on_signal((window, signal, from), self.post.moment(from, given));
            }
            Packet::Ask { ticket, question } => {
                let clock = self.answer(question);
                if let Some(ticket) = ticket {
                    self.post.send(from, &Packet::Answer { ticket, clock });
                }
            }
            Packet::Answer { ticket, clock } => self.on_answer(ticket, &clock),
            Packet::Contending { ticket, window, theirs } => {
                let released = self.locks.on_contending(window);
                self.post.send(from, &Packet::Uncontended { ticket, window: theirs, released });
            }
            Packet::Uncontended { ticket, window, released } => {
                self.locks.on_uncontended(window, from, released);
                self.on_answer(ticket, &Default::default());
            }
            Packet::Survey => self.post.send(from, &Packet::Floor(self.floor())),
            Packet::Floor(floor) => self.on_floor(floor),
            Packet::Finding(finding) => self.pass_on(finding),
            Packet::Note(text) => self.audience.iter_mut().for_each(|it| it.note(&text)),
            Packet::Coverage(coverage) => {
                self.audience.iter_mut().for_each(|it| it.count(coverage))
            }
        }
    }

    /// Each round waits until what this rank has sent is handled, and so moves findings one rank on.
    fn bid_farewell(&mut self, round: u32) -> Option<usize> {
        if round == 0 {
            self.give_back_all();
            for window in Vec::from_iter(self.windows.keys().copied()) {
                self.abandon_operations(window);
            }
            self.coverage.sees_native |= native::sight() != native::Sight::None;
            self.post.send(REPORTER, &Packet::Coverage(self.coverage));
        }
        self.await_delivery()
    }

    /// Tells the user that something went unchecked.
    fn note(&mut self, text: String) {
        self.post.send(REPORTER, &Packet::Note(text));
    }
}
