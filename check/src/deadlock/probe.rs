//! Probes: the search for a deadlock, in which each rank knows only its own waits.
//!
//! The first wave asks along the edges of the wait-for graph, and grants flow back from whoever
//! could still act. Every ask and grant is acknowledged, the one that woke a rank last, so the
//! initiator learns when all is quiet. The second wave goes down the tree of first asks, and checks
//! that no rank whose program is still shut out has moved since its snapshot.
//!
//! Suppose that one of those gates opened all the same, and take the first. It needed a peer's
//! deed. The counts show that none was on its way, so the peer did it after its snapshot, for which
//! a shut gate of the peer's had to open earlier still. Locks have no counts; for them it is the
//! second wave that shows the holder to have held while the waiter waited.
//!
//! A rank that is in a probe refuses weaker ones, so ranks that time out together share the work.

use std::collections::BTreeMap;

use farside_rma::Rank;
use farside_rma::observe::Port;
use serde::{Deserialize, Serialize};

use super::circuit::{Circuit, Gate, PROGRAM, Question, Reduction, Snapshot};
use super::inquest::REPORTER;
use super::wire::{Message, Post};

/// A probe is known by its initiator, which has one at a time.
pub(super) type ProbeId = Rank;

/// Gates are those of the rank that asked.
#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    Ask(usize, Question),
    Grant(usize),
    Ack(Ack),
    Confirm,
    Confirmed(Finding),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Ack {
    pub(super) granted: Option<usize>,
    /// The sender joined the probe on this ask.
    joined: bool,
}

/// About a rank and those that joined through it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Finding {
    /// One of them cannot return to its program, by its snapshot.
    stuck: bool,
    /// One of those has done so.
    pub(super) moved: bool,
}

/// Between 0 and 1, and scattered, so that no chain of neighbours is in order of strength.
fn weakness(id: ProbeId) -> f64 {
    (id as f64 * std::f64::consts::GOLDEN_RATIO).fract()
}

/// Between 0 and 1: when a rank starts its probe. The starters double at even intervals, so that
/// the first few probes have time to reach the other ranks, which then start none.
pub(super) fn lateness(rank: Rank, ranks: usize) -> f64 {
    (weakness(rank) * ranks as f64).ln_1p() / (ranks as f64).ln_1p()
}

/// The probes that this rank is in.
pub(super) struct Probes {
    rank: Rank,
    parts: BTreeMap<ProbeId, Part>,
}

/// This rank's part in one probe.
struct Part {
    id: ProbeId,
    circuit: Circuit,
    reduction: Reduction,
    explored: Vec<bool>,
    /// Who waits to hear that each gate has opened, with its own gate.
    askers: Vec<Vec<(Rank, usize)>>,
    /// None at the initiator.
    parent: Option<Rank>,
    children: Vec<Rank>,
    /// The replies that this rank waits for, in either wave.
    unanswered: usize,
    /// The acknowledgement that it holds back until then.
    owed: Option<(Rank, Ack)>,
    /// In the second wave.
    finding: Option<Finding>,
}

impl Probes {
    pub(super) fn new(rank: Rank) -> Self {
        Self { rank, parts: BTreeMap::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether `step` names only gates that exist, and answers only what was asked.
    pub(super) fn expects(&self, id: ProbeId, step: &Step) -> bool {
        self.parts.get(&id).is_none_or(|part| {
            let exists = |gate| gate < part.circuit.gates.len();
            match *step {
                Step::Ask(..) | Step::Confirm => true,
                Step::Grant(gate) => exists(gate),
                Step::Ack(Ack { granted, .. }) => part.unanswered > 0 && granted.is_none_or(exists),
                Step::Confirmed(_) => part.unanswered > 0,
            }
        })
    }

    pub(super) fn start(&mut self, port: &mut Port<'_>, snapshot: Snapshot) {
        let mut part = Part::new(self.rank, None, snapshot);
        part.explore(port, PROGRAM);
        if part.unanswered > 0 {
            self.parts.insert(self.rank, part);
        }
    }

    /// Whether `step` brings this rank into a new probe, if it is frozen.
    pub(super) fn would_join(&self, id: ProbeId, step: &Step) -> bool {
        matches!(step, Step::Ask(..)) && self.parts.keys().all(|&it| weakness(it) > weakness(id))
    }

    pub(super) fn join(&mut self, id: ProbeId, parent: Rank, snapshot: Snapshot) {
        self.parts.insert(id, Part::new(id, Some(parent), snapshot));
    }

    /// Returns whether that was the end of this rank's part.
    pub(super) fn on_step(
        &mut self,
        port: &mut Port<'_>,
        from: Rank,
        id: ProbeId,
        step: Step,
        generation: u64,
    ) -> bool {
        let Some(part) = self.parts.get_mut(&id) else {
            if let Step::Ask(gate, _) = step {
                let ack = Ack { granted: Some(gate), joined: false };
                port.post(from, &Message::Probe(id, Step::Ack(ack)));
            }
            return false;
        };
        part.on_step(port, from, step, generation);
        let is_over = part.reply_if_quiet(port, generation);
        if is_over {
            self.parts.remove(&id);
        }
        is_over
    }
}

impl Part {
    fn new(id: ProbeId, parent: Option<Rank>, snapshot: Snapshot) -> Self {
        let circuit = Circuit::new(snapshot);
        Self {
            id,
            reduction: Reduction::new(&circuit.gates),
            explored: vec![false; circuit.gates.len()],
            askers: vec![Vec::new(); circuit.gates.len()],
            circuit,
            parent,
            children: Vec::new(),
            unanswered: 0,
            owed: None,
            finding: None,
        }
    }

    fn on_step(&mut self, port: &mut Port<'_>, from: Rank, step: Step, generation: u64) {
        match step {
            Step::Ask(theirs, question) => {
                // Its own waits are searched too, as it may have refused a probe that would have.
                let joined = self.explore(port, PROGRAM);
                let own = self.circuit.answer(from, &question);
                let shut = own.filter(|&gate| !self.reduction.is_open(gate));
                if let Some(gate) = shut {
                    self.askers[gate].push((from, theirs));
                    self.explore(port, gate);
                }
                self.acknowledge(
                    port,
                    from,
                    Ack { granted: shut.is_none().then_some(theirs), joined },
                );
            }
            Step::Grant(gate) => {
                self.open(port, gate);
                self.acknowledge(port, from, Ack::default());
            }
            Step::Ack(Ack { granted, joined }) => {
                self.unanswered -= 1;
                self.children.extend(joined.then_some(from));
                granted.into_iter().for_each(|gate| self.open(port, gate));
            }
            Step::Confirm => self.confirm(port, generation),
            Step::Confirmed(theirs) => {
                self.unanswered -= 1;
                let finding = self.finding.get_or_insert_default();
                finding.stuck |= theirs.stuck;
                finding.moved |= theirs.moved;
            }
        }
    }

    /// Sends a step that gets a reply.
    fn request(&mut self, port: &mut Port<'_>, peer: Rank, step: Step) {
        self.unanswered += 1;
        port.post(peer, &Message::Probe(self.id, step));
    }

    fn acknowledge(&mut self, port: &mut Port<'_>, peer: Rank, ack: Ack) {
        if self.parent.is_some() && self.owed.is_none() {
            self.owed = Some((peer, ack));
        } else {
            port.post(peer, &Message::Probe(self.id, Step::Ack(ack)));
        }
    }

    /// Asks the questions that `root` depends on, and returns whether it was new.
    fn explore(&mut self, port: &mut Port<'_>, root: usize) -> bool {
        let (was_new, mut gates) = (!self.explored[root], vec![root]);
        while let Some(gate) = gates.pop() {
            if std::mem::replace(&mut self.explored[gate], true) || self.reduction.is_open(gate) {
                continue;
            }
            match &self.circuit.gates[gate] {
                Gate::Ask(peer, question) => {
                    self.request(port, *peer, Step::Ask(gate, question.clone()))
                }
                other => gates.extend(other.inputs()),
            }
        }
        was_new
    }

    fn open(&mut self, port: &mut Port<'_>, gate: usize) {
        for opened in self.reduction.open(gate) {
            for (peer, theirs) in std::mem::take(&mut self.askers[opened]) {
                self.request(port, peer, Step::Grant(theirs));
            }
        }
    }

    fn confirm(&mut self, port: &mut Port<'_>, generation: u64) {
        let stuck = !self.reduction.is_open(PROGRAM);
        let moved = stuck && generation != self.circuit.snapshot.generation;
        self.finding = Some(Finding { stuck, moved });
        for child in std::mem::take(&mut self.children) {
            self.request(port, child, Step::Confirm);
        }
    }

    /// Returns whether the second wave has passed.
    fn reply_if_quiet(&mut self, port: &mut Port<'_>, generation: u64) -> bool {
        if self.unanswered == 0 && self.finding.is_none() {
            match self.owed.take() {
                Some((peer, ack)) => port.post(peer, &Message::Probe(self.id, Step::Ack(ack))),
                None => self.confirm(port, generation),
            }
        }
        let Some(finding) = self.finding.filter(|_| self.unanswered == 0) else { return false };
        match self.parent {
            Some(parent) => port.post(parent, &Message::Probe(self.id, Step::Confirmed(finding))),
            None if finding.stuck && !finding.moved => port.post(REPORTER, &Message::Proved),
            None => {}
        }
        true
    }
}
