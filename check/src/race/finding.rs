//! A race on its way to the user. Only a rank can read its own debug information, and that is slow,
//! so each names its site when a finding comes by.

use std::ops::Range;

use farside_rma::Rank;
use farside_rma::observe::Call;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Checker;
use super::access::{Actor, Clash};
use super::history::Race;
use super::post::Packet;
use crate::site::{Mark, Site};

/// The rank that tells the user.
pub(super) const REPORTER: Rank = 0;

/// Who hears the results.
pub(super) trait Audience: Send {
    fn race(&mut self, finding: &Finding);

    /// Something went unchecked.
    fn note(&mut self, text: &str);

    /// A rank has finished.
    fn count(&mut self, coverage: Coverage);

    /// All ranks have, and nothing more will come.
    fn conclude(&mut self);
}

/// How much of a rank was checked.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Coverage {
    pub(super) operations: u64,
    pub(super) sees_native: bool,
}

impl Coverage {
    /// Called during start-up. A Rust program's loads and stores go through its views.
    pub(super) fn new() -> Self {
        Self { operations: 0, sees_native: Call::current().is_none_or(|it| it.location.is_some()) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) clash: Clash,
    /// Whose memory it is.
    pub(super) home: Rank,
    /// Some of the bytes that both touch, by their addresses there.
    pub(super) bytes: Range<usize>,
    /// The window that has the first, and where that window's memory starts.
    pub(super) window: Option<(u64, usize)>,
    pub(super) parties: [Party; 2],
    /// The first began before the second, and only its completion came too late.
    pub(super) first_began: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Party {
    pub(super) actor: Actor,
    /// The bytes that it touches around there.
    pub(super) bytes: usize,
    /// The call and its place, once its rank has named them.
    pub(super) named: Option<(String, Site)>,
}

/// The places in the program that this rank's accesses come from.
#[derive(Default)]
pub(super) struct Sites {
    numbers: FxHashMap<(&'static str, Mark), u32>,
    all: Vec<(&'static str, Mark)>,
}

impl Sites {
    pub(super) fn number(&mut self, name: &'static str, mark: Mark) -> u32 {
        *self.numbers.entry((name, mark)).or_insert_with(|| {
            self.all.push((name, mark));
            self.all.len() as u32 - 1
        })
    }

    /// That of the call which this thread is in.
    pub(super) fn current(&mut self) -> u32 {
        let call = Call::current();
        self.number(call.map_or("a call", |call| call.name), Mark::of(call))
    }
}

impl Checker {
    pub(super) fn report(&mut self, Race { clash, bytes, mut accesses }: Race) {
        let began_before = |[a, b]: [usize; 2]| {
            !accesses[a].0.is_direct() && accesses[b].2.knows(accesses[a].2.own)
        };
        let order = |at: usize| (accesses[at].0.is_direct(), accesses[at].0.rank);
        let [forward, backward] = [[0, 1], [1, 0]].map(began_before);
        if !forward && (backward || order(1) < order(0)) {
            accesses.reverse();
        }
        let area = self.memory.areas_in((bytes.start..bytes.start + 1).into()).next();
        self.pass_on(Box::new(Finding {
            clash,
            home: self.rank,
            window: area.map(|(bytes, area)| (area.window, bytes.start)),
            bytes,
            parties: accesses.map(|(actor, shape, _)| Party {
                actor,
                bytes: shape.bytes(),
                named: None,
            }),
            first_began: forward || backward,
        }));
    }

    pub(super) fn pass_on(&mut self, mut finding: Box<Finding>) {
        for Party { actor, named, .. } in &mut finding.parties {
            if actor.rank == self.rank && named.is_none() {
                let known = self.sites.all.get(actor.site as usize);
                let (name, mark) = known.copied().unwrap_or(("a call", Mark::Unknown));
                *named = Some((name.into(), mark.resolve()));
            }
        }
        let unnamed = finding.parties.iter().find(|party| party.named.is_none());
        match (unnamed.map(|party| party.actor.rank), &mut self.audience) {
            (None, Some(audience)) => audience.race(&finding),
            (next, _) => self.post.send(next.unwrap_or(REPORTER), &Packet::Finding(finding)),
        }
    }
}
