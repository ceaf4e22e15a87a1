//! What is to be measured, by whom and for how long.
//!
//! A file and the command line both fill in a [`Draft`], through the same readers of text.

pub mod axis;
pub mod case;
pub mod file;
pub mod kernel;
mod selection;
pub mod shape;
pub mod vendor;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use farside_transport::memory_of_machine;
use itertools::Itertools;

use crate::memory;
use axis::{Axis, choose};
use case::Case;
use kernel::RMABENCH;
use selection::Selection;
pub use selection::Wishes;
use vendor::{Variables, Vendor};

/// The keys that [`Draft::set`] takes.
pub const SETTINGS: [&str; 9] = [
    "rounds",
    "milliseconds",
    "timeout",
    "budget",
    "validate",
    "with",
    "backend",
    "provider",
    "launcher",
];

/// Less than any rank needs before it has a window.
const PROCESS_BYTES: f64 = (2 << 20) as f64;

/// What a user has said. All else has a default.
#[derive(Default)]
pub struct Draft {
    rounds: Option<usize>,
    milliseconds: Option<usize>,
    timeout: Option<Duration>,
    budget: Option<Duration>,
    validate: Option<bool>,
    with: Vec<&'static str>,
    backend: Vec<String>,
    provider: Vec<String>,
    launcher: String,
    pub env: Variables,
    pub against: Vec<Vendor>,
    /// Each of a file's `[[measure]]` tables.
    pub tables: Vec<Wishes>,
    /// The axes on the command line, which apply to all of them.
    pub overall: Wishes,
    quick: bool,
}

/// A draft with nothing left open.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub rounds: usize,
    /// How long a case is timed for in each round.
    pub milliseconds: usize,
    pub timeout: Duration,
    pub budget: Option<Duration>,
    pub validate: bool,
    /// Which of `c`, `rust` and `raw` take part.
    pub with: Vec<&'static str>,
    pub backend: Vec<String>,
    pub provider: Vec<String>,
    /// A template, or empty for ranks on this machine.
    pub launcher: String,
    /// For all but the vendors.
    pub env: Variables,
    pub against: Vec<Vendor>,
    selections: Vec<Selection>,
    pub cases: Vec<Case>,
}

impl Draft {
    /// `key` is one of [`SETTINGS`].
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let text = text.trim();
        let list = || text.split(',').map(str::trim).filter(|item| !item.is_empty()).unique();
        match key {
            "rounds" => self.rounds = Some(whole_number(text, 1000)?),
            "milliseconds" => self.milliseconds = Some(whole_number(text, 10_000)?),
            "timeout" => self.timeout = Some(duration(text)?),
            "budget" => self.budget = Some(duration(text)?),
            "validate" => {
                self.validate = Some(choose("value", text, &["true", "false"])? == "true")
            }
            "with" => {
                let role = |item| choose("contender", item, &["c", "rust", "raw"]);
                self.with = list().map(role).try_collect()?;
            }
            "backend" => self.backend = list().map(str::to_lowercase).collect(),
            "provider" => self.provider = list().map(str::to_owned).collect(),
            "launcher" => {
                vendor::check_launcher(text)?;
                ensure!(!text.starts_with('-'), "it must start with a program, such as srun");
                self.launcher = text.to_owned();
            }
            _ => unreachable!("{key} is no setting"),
        }
        Ok(())
    }

    /// Settles for a first look.
    pub fn hurry(&mut self) {
        (self.quick, self.rounds, self.milliseconds) = (true, Some(1), Some(4));
    }

    pub fn finish(mut self) -> Result<Sweep> {
        let has_mpi = !self.against.is_empty() || self.with.contains(&"c");
        let mut selections = Selection::standard(self.quick, has_mpi);
        if !self.tables.is_empty() {
            let narrow = |(index, wishes)| {
                selection::narrow(&selections, wishes, self.quick)
                    .with_context(|| format!("[[measure]] number {}", index + 1))
            };
            selections = self.tables.iter().enumerate().map(narrow).flatten_ok().try_collect()?;
        }
        let selections = selection::narrow(&selections, &self.overall, self.quick)?;
        let cases = selection::cases(&selections)?;
        if let (Some(why), true) = (cases[0].flaw(), cases.iter().all(|it| it.flaw().is_some())) {
            bail!("there is nothing to measure. In {}, {why}", cases[0]);
        }
        if self.with.is_empty() {
            let needs_c = has_mpi || cases.iter().any(|case| case.kernel() == RMABENCH);
            self.with = needs_c.then_some("c").into_iter().chain(["rust", "raw"]).collect();
        }
        Ok(Sweep {
            rounds: self.rounds.unwrap_or(5),
            milliseconds: self.milliseconds.unwrap_or(20),
            timeout: self.timeout.unwrap_or(Duration::from_secs(30)),
            budget: self.budget,
            validate: self.validate.unwrap_or(true),
            with: self.with.into_iter().unique().collect(),
            backend: self.backend,
            provider: self.provider,
            launcher: self.launcher,
            env: self.env,
            against: self.against,
            selections,
            cases,
        })
    }
}

impl Sweep {
    /// Whether the samples of the two belong together.
    pub fn is_like(&self, other: &Self) -> bool {
        let Self { rounds, timeout, budget, .. } = *other;
        Self { rounds, timeout, budget, ..self.clone() } == *other
    }

    /// Refuses a case that does not fit in memory. Nothing is known of how a launcher spreads ranks
    /// over machines and limits them, so with one a single rank has to fit a machine like this.
    pub fn check_memory(&self) -> Result<()> {
        let is_local = self.launcher.is_empty();
        let available = if is_local { memory::available() } else { memory_of_machine() };
        for case in &self.cases {
            let ranks = if is_local { case.ranks() } else { 1 };
            let [needed, available] =
                [(case.memory() + PROCESS_BYTES) * ranks as f64, available as f64]
                    .map(|it| it / f64::from(1 << 30));
            ensure!(
                needed <= available,
                "the sweep is too large for memory: '{case}' needs {needed:.1} GiB, and a \
                 job here can have {available:.1} GiB. Lower {}",
                [Axis::Size, Axis::Burst, Axis::Pool, Axis::Threads, Axis::Pairs, Axis::Ranks]
                    .iter()
                    .filter(|axis| case.0.contains_key(axis))
                    .join(" or ")
            );
        }
        Ok(())
    }
}

fn whole_number(text: &str, most: usize) -> Result<usize> {
    let number = text.parse().ok().filter(|number| (1..=most).contains(number));
    number.with_context(|| format!("'{text}' is not a whole number from 1 to {most}"))
}

/// Seconds, unless it has a unit.
fn duration(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .filter(|time| !time.is_zero() && *time <= YEAR)
        .with_context(|| format!("'{text}' is not a time such as 30s, 10m or 1h 30m, up to a year"))
}
