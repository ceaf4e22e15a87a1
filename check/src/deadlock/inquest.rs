//! Gathers the report of a deadlock that a probe has proved.
//!
//! A probe sees only the ranks that its initiator waits for, so the reporter asks all of them. It
//! does so twice, as a probe does, so that a rank which is merely passing through a wait is never
//! named. Requests go down a binary tree and replies come up it, so no rank hears from more than
//! three others.

use std::collections::BTreeMap;
use std::ops::Range;

use farside_rma::Rank;
use farside_rma::observe::Port;
use serde::{Deserialize, Serialize};

use super::circuit::Snapshot;
use super::ledger::{Described, Entry, Ledger};
use super::report::Report;
use super::verdict;
use super::wire::{Message, Post};

/// Several probes may succeed at once, and one rank makes one report of them.
pub(super) const REPORTER: Rank = 0;

/// What a frozen rank says of itself.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Account {
    pub(super) snapshot: Snapshot,
    /// One for each of its waits.
    pub(super) calls: Vec<Described>,
    pub(super) recent: Vec<Entry>,
}

impl Account {
    pub(super) fn new(snapshot: Snapshot, ledger: &Ledger) -> Self {
        let calls = snapshot.standing.waits.iter().map(|wait| ledger.describe(wait.id)).collect();
        Self { snapshot, calls, recent: ledger.recent() }
    }
}

/// The accounts of the frozen ranks of a subtree.
pub(super) type Accounts = BTreeMap<Rank, Account>;

pub(super) struct Inquest {
    rank: Rank,
    children: Range<Rank>,
    /// This rank's generation at the first request.
    marked: u64,
    /// The replies that are still to come from its subtree, its own included.
    unanswered: usize,
    accounts: Accounts,
}

impl Inquest {
    pub(super) fn new(rank: Rank, ranks: usize) -> Self {
        let children = 2 * rank + 1..ranks.min(2 * rank + 3);
        Self { rank, children, marked: 0, unanswered: 0, accounts: Accounts::new() }
    }

    /// At the reporter: a probe has succeeded.
    pub(super) fn open(&mut self, port: &mut Port<'_>, generation: u64) {
        if self.unanswered == 0 {
            self.on_mark(port, generation);
        }
    }

    fn pass_on(&mut self, port: &mut Port<'_>, request: &Message) {
        self.unanswered = 1 + self.children.len();
        self.children.clone().for_each(|child| port.post(child, request));
    }

    pub(super) fn awaits_replies(&self) -> bool {
        self.unanswered > 0
    }

    fn parent(&self) -> Option<Rank> {
        (self.rank != REPORTER).then(|| (self.rank - 1) / 2)
    }

    pub(super) fn on_mark(&mut self, port: &mut Port<'_>, generation: u64) {
        self.pass_on(port, &Message::Mark);
        self.marked = generation;
        self.on_marked(port);
    }

    pub(super) fn on_marked(&mut self, port: &mut Port<'_>) {
        self.unanswered -= 1;
        match self.parent() {
            _ if self.unanswered > 0 => {}
            Some(parent) => port.post(parent, &Message::Marked),
            None => {
                // No other inquest may open before this one goes on.
                self.unanswered = 1;
                port.post(REPORTER, &Message::Describe);
            }
        }
    }

    /// Returns whether no thread of this rank has blocked or resumed since the mark.
    pub(super) fn on_describe(&mut self, port: &mut Port<'_>, generation: u64) -> bool {
        self.pass_on(port, &Message::Describe);
        self.marked == generation
    }

    /// The reporter's last accounts give the report. If a packet in flight blurs it, the next probe
    /// tries again.
    pub(super) fn on_accounts(&mut self, port: &mut Port<'_>, some: Accounts) -> Option<Report> {
        self.accounts.extend(some);
        self.unanswered -= 1;
        let all = (self.unanswered == 0).then(|| std::mem::take(&mut self.accounts))?;
        let Some(parent) = self.parent() else { return verdict::judge(all) };
        port.post(parent, &Message::Accounts(all));
        None
    }
}
