//! Races, for people and as JSON, and the job's exit status.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::fmt::{self, Display};
use std::io::Write;

use farside_rma::Result;
use farside_transport::Settings;
use serde_json::{Value, json};

use super::access::{Clash, Way};
use super::finding::{Audience, Coverage, Finding, Party};
use super::suppress::Suppressions;
use crate::output::{self, Output};
use crate::site::Site;

const JSON_VERSION: u32 = 1;
/// The exit status of a job that has raced.
const RACED: c_int = 66;

pub(super) struct Reporter {
    file: Output,
    suppressions: Suppressions,
    /// The pairs of places that have been reported, and those that have been suppressed.
    reported: BTreeSet<[String; 2]>,
    suppressed: BTreeSet<[String; 2]>,
    notes: BTreeSet<String>,
    operations: u64,
    sees_native: bool,
    lacks_lines: bool,
}

impl Reporter {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let suppressions = settings.suppressions.as_deref().map(Suppressions::read).transpose()?;
        Ok(Self {
            file: Output::create("FARSIDE_REPORT", settings.report.as_deref())?,
            suppressions: suppressions.unwrap_or_default(),
            reported: BTreeSet::new(),
            suppressed: BTreeSet::new(),
            notes: BTreeSet::new(),
            operations: 0,
            sees_native: true,
            lacks_lines: false,
        })
    }
}

impl Audience for Reporter {
    fn race(&mut self, finding: &Finding) {
        let sites = finding.parties.each_ref().map(|party| party.named().1);
        let mut pair = finding.parties.each_ref().map(|party| match party.named() {
            (name, Site::Unknown) => name.to_owned(),
            (_, site) => site.to_string(),
        });
        pair.sort();
        if self.suppressions.cover(finding.clash.class(), sites) {
            self.suppressed.insert(pair);
            return;
        }
        if !self.reported.insert(pair) {
            return;
        }
        if self.reported.len() == 1 {
            fail_at_exit();
        }
        self.file.add(|| finding.json().to_string());
        output::tell(&finding.to_string());
        let lacks_lines = sites.iter().any(|site| matches!(site, Site::Address(_)));
        if lacks_lines && !std::mem::replace(&mut self.lacks_lines, true) {
            output::tell("  hint: compile with -g to get files and lines instead of addresses\n");
        }
    }

    fn note(&mut self, text: &str) {
        if self.notes.insert(text.into()) {
            let fields = json!({ "kind": "unchecked", "version": JSON_VERSION, "reason": text });
            self.file.add(|| fields.to_string());
            output::tell(&format!("farside: not checked: {text}\n"));
        }
    }

    fn count(&mut self, coverage: Coverage) {
        self.operations = self.operations.saturating_add(coverage.operations);
        self.sees_native &= coverage.sees_native;
    }

    fn conclude(&mut self) {
        let found = match self.reported.len() {
            0 => "no races".into(),
            races => counted(races as u64, "race"),
        };
        let operations = counted(self.operations, "one-sided operation");
        let mut text = format!("farside: the checker found {found} in {operations}");
        if !self.suppressed.is_empty() {
            text += &format!(" ({} suppressed)", self.suppressed.len());
        }
        if !self.notes.is_empty() {
            text += ", but part of the run was not checked";
        }
        if !self.sees_native {
            text += "\nfarside: native loads and stores went unseen; build with `farside cc --check`, \
                     or run with --check=trap";
        }
        for rule in self.suppressions.unused() {
            text += &format!("\nfarside: the suppression at {rule} matched nothing");
        }
        output::tell(&(text + "\n"));
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lets the program finish, and turns its success into [`RACED`].
fn fail_at_exit() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, rank: *mut c_void) {
        // A child that the rank has forked keeps its own status.
        if status == 0 && rank.addr() == std::process::id() as usize {
            let _ = std::io::stdout().flush();
            // SAFETY: glibc lets a handler call `exit`. It runs the rest, and uses the new status.
            unsafe { libc::exit(RACED) }
        }
    }
    // SAFETY: the argument is only a number, and this library is never unloaded.
    unsafe { on_exit(handler, std::ptr::without_provenance_mut(std::process::id() as usize)) };
}

impl Clash {
    pub(super) const CLASSES: [&str; 4] = ["conflict", "buffer", "atomicity", "polling"];

    pub(super) fn class(self) -> &'static str {
        Self::CLASSES[match self {
            Self::Conflict => 0,
            Self::Buffer => 1,
            Self::Types | Self::Alignment | Self::Operations => 2,
            Self::Polling => 3,
        }]
    }
}

impl Party {
    pub(super) fn named(&self) -> (&str, &Site) {
        self.named.as_ref().map_or(("a call", &Site::Unknown), |(name, site)| (name, site))
    }

    fn verb(&self) -> &'static str {
        match (self.actor.way, self.actor.writes) {
            (Way::Update(_), true) => "update",
            (_, true) => "write",
            (_, false) => "read",
        }
    }

    fn json(&self) -> Value {
        let (name, site) = self.named();
        let side = match self.actor.way {
            Way::Transfer | Way::Update(_) => "target",
            Way::Buffer => "origin",
            Way::Plain | Way::Polling | Way::Atomic => "local",
        };
        let mut fields = json!({
            "rank": self.actor.rank,
            "thread": self.actor.thread,
            "op": name,
            "access": self.verb(),
            "side": side,
            "bytes": self.bytes,
        });
        site.add_to(&mut fields);
        fields
    }
}

impl Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((name, site), actor) = (self.named(), self.actor);
        let (verb, bytes) = (self.verb(), counted(self.bytes as u64, "byte"));
        let whose = if actor.way == Way::Buffer { " of its buffer" } else { "" };
        write!(f, "rank {}, thread {}: {name} {verb}s {bytes}{whose}", actor.rank, actor.thread)?;
        write!(f, " at {site}")
    }
}

impl Finding {
    /// The synchronisation that would have ordered the two.
    fn missing(&self) -> String {
        let [first, second] = &self.parties;
        let (name, rank, other) = (first.named().0, first.actor.rank, second.actor.rank);
        let is_local = first.actor.way == Way::Buffer || !first.actor.writes;
        let completion = match is_local {
            true => "a flush, a local flush, a wait for its request or the end of its epoch",
            false => "a flush or the end of its epoch",
        };
        let between = if rank == other {
            format!("synchronisation between the threads or tasks of rank {rank}")
        } else {
            format!("a barrier, a message or an atomic flag between ranks {rank} and {other}")
        };
        let order = match self.first_began {
            _ if first.actor.is_direct() => between,
            true if rank == other => format!("{completion}, to complete {name} first"),
            true => format!("{completion}, to complete {name} before rank {rank} synchronises"),
            false => format!("{completion} after one access, and then {between}"),
        };
        match self.clash {
            Clash::Conflict | Clash::Buffer => order,
            Clash::Polling => format!("an atomic write and an atomic read of the word; or {order}"),
            Clash::Types => format!("the same predefined type in both; or {order}"),
            Clash::Alignment => format!("elements that start at the same bytes; or {order}"),
            Clash::Operations => format!("the same operation in both, or MPI_NO_OP; or {order}"),
        }
    }

    fn json(&self) -> Value {
        let mut memory =
            json!({ "rank": self.home, "address": self.bytes.start, "bytes": self.bytes.len() });
        if let Some((window, start)) = self.window {
            (memory["window"], memory["offset"]) = (json!(window), json!(self.bytes.start - start));
        }
        json!({
            "kind": "race",
            "version": JSON_VERSION,
            "class": self.clash.class(),
            "accesses": self.parties.each_ref().map(Party::json),
            "memory": memory,
            "missing": self.missing(),
        })
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { home, bytes, parties: [first, second], .. }, class) =
            (self, self.clash.class());
        write!(f, "farside: race ({class}) on bytes ")?;
        match self.window {
            Some((window, start)) => {
                let bytes = bytes.start - start..bytes.end - start;
                writeln!(f, "{bytes:?} of window {window} at rank {home}")?;
            }
            None => writeln!(f, "{bytes:#x?} at rank {home}")?,
        }
        writeln!(f, "  {first}\n  {second}\n  missing: {}", self.missing())
    }
}
