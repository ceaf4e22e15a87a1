//! The deadlock detector.
//!
//! A rank is *frozen* when every thread that may call the library is blocked in it. One that has
//! been so for the timeout starts a [`probe`], which asks along the wait-for graph who could still
//! act. Only once that has proved a deadlock does rank 0 hold an [`inquest`], to write one report
//! that also names the ranks waiting behind.

mod circuit;
mod claims;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod host;
mod inquest;
mod ledger;
mod probe;
mod report;
#[cfg(test)]
mod tests;
mod verdict;
mod wire;

use std::collections::HashSet;
use std::time::Duration;

use farside_rma::observe::{Event, Lockable, Observer, Port};
use farside_rma::{Error, ErrorClass, Rank, Result};

use circuit::Snapshot;
use claims::Claims;
use host::Host;
pub(crate) use host::Process;
use inquest::{Account, Inquest};
use ledger::Ledger;
use probe::Probes;
use wire::{Inbox, Message};

use crate::site::Mark;

/// Between the first probes of a rank that stays blocked. It doubles up to the timeout.
const RETRY: Duration = Duration::from_millis(250);
/// Ranks that block together start their probes over this long, the strongest first.
const STAGGER: Duration = Duration::from_millis(250);
/// A deadlock is reported within this long after the timeout, and so before any warning.
const GRACE: Duration = Duration::from_secs(1);
/// How long a rank is blocked before it says which locks it holds and wants.
const ANNOUNCE: Duration = Duration::from_millis(100);

/// One rank's part in finding deadlocks.
pub(crate) struct Detector<H> {
    host: H,
    rank: Rank,
    timeout: Duration,
    /// Its share of the stagger.
    delay: Duration,
    ledger: Ledger,
    claims: Claims,
    probes: Probes,
    inquest: Inquest,
    inbox: Inbox,
    /// When this rank last took part in a probe, or found that it could not.
    probed: Duration,
    /// The generation that its last probe was for, and the pause after that.
    retry: (u64, Duration),
    /// Each place in the program is warned of once.
    warned: HashSet<Mark>,
}

impl<H: Host> Detector<H> {
    pub(crate) fn new(rank: Rank, ranks: usize, timeout: Duration, host: H) -> Self {
        Self {
            host,
            rank,
            timeout,
            delay: STAGGER.mul_f64(probe::lateness(rank, ranks)),
            ledger: Ledger::default(),
            claims: Claims::new(ranks),
            probes: Probes::new(rank),
            inquest: Inquest::new(rank, ranks),
            inbox: Inbox::default(),
            probed: Duration::ZERO,
            retry: (0, RETRY),
            warned: HashSet::new(),
        }
    }

    /// What this rank waits for, if it is frozen.
    fn snapshot(&self, port: &Port<'_>) -> Option<Snapshot> {
        self.ledger.settled_threads()?;
        let mut snapshot = self.look(port).filter(|snapshot| self.doubt(snapshot).is_none())?;
        snapshot.standing.waits.retain(|wait| !self.ledger.is_interrupted(wait.id));
        Some(snapshot)
    }

    fn look(&self, port: &Port<'_>) -> Option<Snapshot> {
        Some(Snapshot {
            standing: port.standing()?,
            generation: self.ledger.generation,
            held: self.ledger.held.clone(),
            rivals: self.claims.rivals(self.ledger.generation),
        })
    }

    /// Why the rank is not frozen, though a thread of it waits.
    fn doubt(&self, snapshot: &Snapshot) -> Option<&'static str> {
        if snapshot.standing.may_send {
            return Some("its services may still send");
        }
        let uses_semaphores = snapshot.claims().any(|it| matches!(it.lock, Lockable::Semaphore(_)));
        let is_whole = |blocked| self.host.accounts_for_all(blocked, uses_semaphores);
        (!self.ledger.settled_threads().is_some_and(is_whole))
            .then_some("another of its threads may still communicate")
    }

    fn probe_if_due(&mut self, port: &mut Port<'_>, now: Duration) {
        let is_past = |since: Duration, delay| now.saturating_sub(since) >= delay;
        let Ledger { changed, generation, .. } = self.ledger;
        let delay = self.delay;
        let retry = Some(self.retry).filter(|it| it.0 == generation).map(|it| it.1);
        let is_due = is_past(changed, self.timeout.saturating_add(delay))
            && is_past(self.probed, retry.unwrap_or(RETRY).saturating_add(delay))
            && self.probes.is_idle();
        let is_first_look = is_past(changed, ANNOUNCE.min(self.timeout)) && self.ledger.is_news();
        if is_due {
            self.probed = now;
        }
        if (is_due || is_first_look)
            && let Some(snapshot) = self.snapshot(port)
        {
            self.claims.announce(port, generation, snapshot.claims());
            if is_due {
                let pause = retry.map_or(RETRY, |it| it.saturating_mul(2).min(self.timeout));
                self.retry = (generation, pause.max(RETRY));
                self.probes.start(port, snapshot);
            }
        }
    }

    fn warn_if_due(&mut self, port: &Port<'_>, now: Duration) {
        let Some((id, blocked)) = self.ledger.overdue(now, self.timeout.saturating_add(GRACE))
        else {
            return;
        };
        let Some(snapshot) = self.look(port) else { return };
        if !self.warned.insert(blocked.mark()) {
            return;
        }
        let wait = snapshot.standing.waits.iter().find(|it| it.id == id).expect("it is blocked");
        let doubt = self.doubt(&snapshot).map_or(String::new(), |doubt| format!(", as {doubt}"));
        let (waited, what) =
            ((now - blocked.since).as_secs(), report::wait(&blocked.describe(), wait));
        self.host.warn(&format!(
            "farside: rank {} has waited {waited} s {what}. No deadlock is proved{doubt}.\n",
            self.rank
        ));
    }

    /// Whether the ranks, gates and stages that `message` names exist, and what it answers was asked.
    fn expects(&self, message: &Message) -> bool {
        match message {
            Message::Rival(_, rank) => *rank < self.claims.ranks,
            Message::Probe(id, step) => self.probes.expects(*id, step),
            Message::Marked => self.inquest.awaits_replies(),
            Message::Accounts(accounts) => {
                self.inquest.awaits_replies() && accounts.values().all(|it| it.snapshot.is_whole())
            }
            Message::Claims(_) | Message::Proved | Message::Mark | Message::Describe => true,
        }
    }

    fn on_message(&mut self, port: &mut Port<'_>, from: Rank, message: Message) -> Result<()> {
        let generation = self.ledger.generation;
        match message {
            Message::Claims(claims) => self.claims.on_claims(port, from, claims),
            Message::Rival(lock, rank) => self.claims.on_rival(lock, rank),
            Message::Probe(id, step) => {
                if self.probes.would_join(id, &step)
                    && let Some(snapshot) = self.snapshot(port)
                {
                    self.claims.announce(port, generation, snapshot.claims());
                    self.probes.join(id, from, snapshot);
                }
                if self.probes.on_step(port, from, id, step, generation) {
                    self.probed = self.host.now();
                }
            }
            Message::Proved => self.inquest.open(port, generation),
            Message::Mark => self.inquest.on_mark(port, generation),
            Message::Marked => self.inquest.on_marked(port),
            Message::Describe => {
                let is_unmoved = self.inquest.on_describe(port, generation);
                let snapshot = self.snapshot(port).filter(|_| is_unmoved);
                let own = snapshot.map(|it| (self.rank, Account::new(it, &self.ledger)));
                return self.on_message(
                    port,
                    self.rank,
                    Message::Accounts(own.into_iter().collect()),
                );
            }
            Message::Accounts(accounts) => {
                if let Some(report) = self.inquest.on_accounts(port, accounts) {
                    return self.host.conclude(report);
                }
            }
        }
        Ok(())
    }
}

impl<H: Host> Observer for Detector<H> {
    fn on_event(&mut self, event: Event<'_>) {
        self.ledger.note(event, || self.host.now());
    }

    fn on_waiting(&mut self, port: &mut Port<'_>) -> Result<()> {
        let now = self.host.now();
        if self.ledger.settle(now) {
            self.probe_if_due(port, now);
            self.warn_if_due(port, now);
        }
        Ok(())
    }

    fn on_packet(&mut self, port: &mut Port<'_>, from: Rank, packet: &[u8]) -> Result<()> {
        let Some(message) = self.inbox.assemble(from, packet)? else { return Ok(()) };
        if !self.expects(&message) {
            let why = format_args!("rank {from} sent the deadlock detector a senseless message");
            return Err(Error::new(ErrorClass::Other, why));
        }
        self.on_message(port, from, message)
    }
}
