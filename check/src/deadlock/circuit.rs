//! A frozen rank as a circuit of AND and OR gates, whose inputs are questions to its peers.
//!
//! A gate is *open* if what it stands for could still happen. Whatever is in doubt is open, so the
//! gates that stay shut when all answers are in can never open.

use std::collections::HashMap;

use farside_rma::Rank;
use farside_rma::observe::{Act, Claim, Condition, Deed, Lockable, Standing, Traffic};
use serde::{Deserialize, Serialize};

/// The gate that stands for some thread of the rank returning to the program.
pub(super) const PROGRAM: usize = 0;

/// A frozen rank at one instant.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) standing: Standing,
    pub(super) generation: u64,
    pub(super) held: Vec<Claim>,
    pub(super) rivals: Vec<(Lockable, Rank)>,
}

/// Whether a peer could still do something for the asker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Question {
    /// With the packets that the asker has sent to it, and handled from it.
    Act { act: Act, sent: u64, handled: u64 },
    /// Begin this barrier.
    Join(Act),
    /// Give up whatever keeps back this claim.
    Release(Claim),
}

pub(super) enum Gate {
    All(Vec<usize>),
    Any(Vec<usize>),
    Ask(Rank, Question),
}

pub(super) struct Circuit {
    pub(super) snapshot: Snapshot,
    pub(super) gates: Vec<Gate>,
    /// The gate of the first stage at which the rank does each deed.
    deeds: HashMap<Deed, usize>,
}

impl Snapshot {
    /// Whether each condition names only stages that come before it.
    pub(super) fn is_whole(&self) -> bool {
        fn follows(condition: &Condition, stages: usize) -> bool {
            match condition {
                Condition::All(parts) | Condition::Any(parts) => {
                    parts.iter().all(|part| follows(part, stages))
                }
                Condition::Stage(stage) => *stage < stages,
                _ => true,
            }
        }
        let Standing { stages, waits, .. } = &self.standing;
        stages.iter().enumerate().all(|(index, stage)| follows(&stage.condition, index))
            && waits.iter().all(|wait| follows(&wait.condition, stages.len()))
    }

    /// All that it holds or waits for.
    pub(super) fn claims(&self) -> impl Iterator<Item = &Claim> {
        let wanted = self.standing.waits.iter().filter_map(|wait| match &wait.condition {
            Condition::Lock(claim) => Some(claim),
            _ => None,
        });
        self.held.iter().chain(wanted)
    }

    pub(super) fn traffic(&self, peer: Rank) -> Traffic {
        let all = &self.standing.traffic;
        all.binary_search_by_key(&peer, |it| it.peer).map(|at| all[at]).unwrap_or_default()
    }

    fn has_signalled(&self, peer: Rank, act: Act) -> bool {
        let Act::Signal { window, signal, count } = act else { return false };
        // It has freed the window, and so has given every signal.
        let Some((_, given)) = self.standing.windows.iter().find(|it| it.0 == window) else {
            return true;
        };
        given.iter().any(|&(kind, to, times)| (kind, to) == (signal, peer) && times >= count)
    }
}

impl Circuit {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        let mut builder = Builder {
            snapshot: &snapshot,
            gates: vec![Gate::Any(Vec::new())],
            stages: Vec::new(),
            asked: HashMap::new(),
        };
        let mut deeds = HashMap::new();
        for stage in &snapshot.standing.stages {
            let gate = builder.add(&stage.condition);
            builder.stages.push(gate);
            for &deed in &stage.deeds {
                deeds.entry(deed).or_insert(gate);
            }
        }
        let waits = snapshot.standing.waits.iter().map(|wait| builder.add(&wait.condition));
        builder.gates[PROGRAM] = Gate::Any(waits.collect());
        Self { gates: builder.gates, snapshot, deeds }
    }

    /// The gate that has to open before this rank does what `peer` asks about. There is none if it
    /// may have done so already, or may do so at any time.
    pub(super) fn answer(&self, peer: Rank, question: &Question) -> Option<usize> {
        let snapshot = &self.snapshot;
        let (act, sent, handled) = match *question {
            Question::Act { act, sent, handled } => (act, sent, handled),
            Question::Join(act) => {
                return snapshot.standing.upcoming.contains(&act).then_some(PROGRAM);
            }
            Question::Release(ref wanted) => {
                return snapshot.claims().any(|it| it.keeps_back(wanted)).then_some(PROGRAM);
            }
        };
        let own = snapshot.traffic(peer);
        let is_under_way = match act {
            Act::Send(_) => own.sent != handled,
            Act::Receive(collective) => {
                (own.sent, own.handled) != (handled, sent)
                    || own.is_flowing
                    || collective.is_none() && snapshot.standing.drains
            }
            Act::Signal { .. } => snapshot.has_signalled(peer, act),
        };
        (!is_under_way).then(|| self.deeds.get(&Deed { peer, act }).copied().unwrap_or(PROGRAM))
    }
}

struct Builder<'a> {
    snapshot: &'a Snapshot,
    gates: Vec<Gate>,
    stages: Vec<usize>,
    asked: HashMap<(Rank, Question), usize>,
}

impl Builder<'_> {
    fn add(&mut self, condition: &Condition) -> usize {
        let snapshot = self.snapshot;
        let gate = match condition {
            Condition::All(parts) => Gate::All(parts.iter().map(|it| self.add(it)).collect()),
            Condition::Any(parts) => Gate::Any(parts.iter().map(|it| self.add(it)).collect()),
            Condition::Stage(stage) => return self.stages[*stage],
            Condition::Peer(Deed { peer, act }) => {
                let Traffic { sent, handled, .. } = snapshot.traffic(*peer);
                return self.ask(*peer, Question::Act { act: *act, sent, handled });
            }
            Condition::Joins(Deed { peer, act }) => return self.ask(*peer, Question::Join(*act)),
            Condition::Lock(wanted) => {
                let rivals = snapshot.rivals.iter().filter(|(lock, _)| *lock == wanted.lock);
                let ask =
                    |(_, rank): &(_, Rank)| self.ask(*rank, Question::Release(wanted.clone()));
                Gate::All(rivals.map(ask).collect())
            }
        };
        self.gates.push(gate);
        self.gates.len() - 1
    }

    fn ask(&mut self, peer: Rank, question: Question) -> usize {
        *self.asked.entry((peer, question.clone())).or_insert_with(|| {
            self.gates.push(Gate::Ask(peer, question));
            self.gates.len() - 1
        })
    }
}

impl Gate {
    pub(super) fn inputs(&self) -> &[usize] {
        match self {
            Self::All(inputs) | Self::Any(inputs) => inputs,
            Self::Ask(..) => &[],
        }
    }
}

/// Which gates are open so far.
pub(super) struct Reduction {
    /// How many more of its inputs each gate needs.
    lacking: Vec<usize>,
    feeds: Vec<Vec<usize>>,
}

impl Reduction {
    /// Opens all that needs no answer.
    pub(super) fn new(gates: &[Gate]) -> Self {
        let mut feeds = vec![Vec::new(); gates.len()];
        for (index, gate) in gates.iter().enumerate() {
            gate.inputs().iter().for_each(|&input| feeds[input].push(index));
        }
        let lacks = |gate: &Gate| if let Gate::All(inputs) = gate { inputs.len() } else { 1 };
        let mut reduction = Self { lacking: gates.iter().map(lacks).collect(), feeds };
        reduction.spread((0..gates.len()).filter(|&gate| reduction.is_open(gate)).collect());
        reduction
    }

    pub(super) fn is_open(&self, gate: usize) -> bool {
        self.lacking[gate] == 0
    }

    /// Opens `gate`, and returns all that this opens.
    pub(super) fn open(&mut self, gate: usize) -> Vec<usize> {
        let was_shut = std::mem::take(&mut self.lacking[gate]) > 0;
        self.spread(Vec::from_iter(was_shut.then_some(gate)))
    }

    fn spread(&mut self, mut opened: Vec<usize>) -> Vec<usize> {
        let mut next = 0;
        while let Some(&gate) = opened.get(next) {
            for &fed in &self.feeds[gate] {
                if self.lacking[fed] == 1 {
                    opened.push(fed);
                }
                self.lacking[fed] = self.lacking[fed].saturating_sub(1);
            }
            next += 1;
        }
        opened
    }
}
