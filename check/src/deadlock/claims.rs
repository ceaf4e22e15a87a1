//! Finds out whom a wait for a lock is a wait for.
//!
//! A lock's words count its holders and do not name them. So a frozen rank tells each lock's home
//! what it holds and wants, and the home tells each waiter who is in its way. These are only hints:
//! a probe asks the rival itself, so one that is out of date costs a message and misleads nobody.

use std::collections::{BTreeMap, BTreeSet};

use farside_rma::Rank;
use farside_rma::observe::{Claim, Lockable, Port};

use super::wire::{Message, Post};

pub(super) struct Claims {
    pub(super) ranks: usize,
    /// What each rank last said of the locks whose home this is.
    lodged: BTreeMap<Rank, Vec<Claim>>,
    /// The generation that this rank last spoke for, and the homes that it spoke to.
    announced: u64,
    homes: Vec<Rank>,
    rivals: BTreeSet<(Lockable, Rank)>,
}

impl Claims {
    pub(super) fn new(ranks: usize) -> Self {
        let (lodged, homes, rivals) = Default::default();
        Self { ranks, lodged, announced: 0, homes, rivals }
    }

    fn home(&self, lock: &Lockable) -> Rank {
        match lock {
            Lockable::Target { home, .. } | Lockable::Gate { home, .. } => *home,
            Lockable::Semaphore(name) => {
                name.bytes().fold(0, |sum, byte| (sum * 131 + byte as usize) % self.ranks)
            }
        }
    }

    /// Replaces what this rank has said before, once in each generation.
    pub(super) fn announce<'a>(
        &mut self,
        port: &mut Port<'_>,
        generation: u64,
        claims: impl Iterator<Item = &'a Claim>,
    ) {
        if std::mem::replace(&mut self.announced, generation) == generation {
            return;
        }
        self.rivals.clear();
        let mut by_home: BTreeMap<_, _> = self.homes.drain(..).map(|it| (it, Vec::new())).collect();
        for claim in claims {
            by_home.entry(self.home(&claim.lock)).or_default().push(claim.clone());
        }
        for (home, claims) in by_home {
            self.homes.extend((!claims.is_empty()).then_some(home));
            port.post(home, &Message::Claims(claims));
        }
    }

    pub(super) fn on_claims(&mut self, port: &mut Port<'_>, from: Rank, claims: Vec<Claim>) {
        self.lodged.insert(from, claims.clone());
        self.lodged.retain(|_, claims| !claims.is_empty());
        for (&rank, others) in &self.lodged {
            for (new, other) in claims.iter().flat_map(|new| others.iter().map(move |it| (new, it)))
            {
                if other.keeps_back(new) {
                    port.post(from, &Message::Rival(new.lock.clone(), rank));
                }
                if rank != from && new.keeps_back(other) {
                    port.post(rank, &Message::Rival(new.lock.clone(), from));
                }
            }
        }
    }

    pub(super) fn on_rival(&mut self, lock: Lockable, rank: Rank) {
        self.rivals.insert((lock, rank));
    }

    /// Who was named as being in the way of the waits of `generation`.
    pub(super) fn rivals(&self, generation: u64) -> Vec<(Lockable, Rank)> {
        self.rivals.iter().filter(|_| self.announced == generation).cloned().collect()
    }
}
