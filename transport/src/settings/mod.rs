//! The `FARSIDE_*` environment variables.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::placement::Binding;
use crate::{Error, ErrorKind, Result};

const PREFIX: &str = "FARSIDE_";
/// `CC` and `CXX` are read by `farside cc`, and `JOINED`, `PMI` and `LIBPMI*` by `bootstrap`.
const NAMES: &[&str] = &[
    "ACCUMULATE",
    "BACKEND",
    "BIND",
    "CC",
    "CHECK",
    "CXX",
    "DEADLOCK_TIMEOUT",
    "DEVICE",
    "GRAPH",
    "JOINED",
    "LIBFABRIC",
    "LIBPMI2",
    "LIBPMIX",
    "NASTY",
    "PEER_TIMEOUT",
    "PMI",
    "PROVIDER",
    "RANKS_PER_NODE",
    "REPORT",
    "SUPPRESSIONS",
    "SYNCHRONOUS_SENDS",
];
const BACKENDS: &[(&str, Backend)] = &[
    ("shm", Backend::Shm),
    ("ofi", Backend::Ofi),
    ("verbs", Backend::Verbs),
    ("mpi", Backend::Mpi),
];
const ACCUMULATES: &[(&str, Accumulate)] =
    &[("target", Accumulate::Target), ("origin", Accumulate::Origin)];
const SWITCHES: &[(&str, bool)] = &[
    ("on", true),
    ("off", false),
    ("1", true),
    ("0", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
];

/// A way to move bytes between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Shared memory, on one machine.
    Shm,
    /// libfabric.
    Ofi,
    /// ibverbs, in a program that was built with the cargo feature `verbs`.
    Verbs,
    /// A vendor's MPI, in a Rust program that was built with the cargo feature `mpi`.
    Mpi,
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "tcp" | "cxi" | "efa" | "libfabric" => Err(invalid(format_args!(
                "there is no backend '{name}'; libfabric and its providers are the backend 'ofi'"
            ))),
            _ => choose("backend", name, BACKENDS),
        }
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_of(self, BACKENDS))
    }
}

/// Whose CPU combines the operands of an accumulate that crosses a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulate {
    /// The target's, in one round trip.
    Target,
    /// The origin's, under a lock that it takes with the NIC's atomics.
    Origin,
}

impl FromStr for Accumulate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("way to accumulate", name, ACCUMULATES)
    }
}

impl Display for Accumulate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_of(self, ACCUMULATES))
    }
}

/// How the race checker sees a program's own loads and stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Through the calls that the Rust API or `farside cc --check` makes for them.
    Calls,
    /// By making those to window memory fault.
    Trap,
}

impl Check {
    fn from_setting(text: &str) -> Result<Option<Self>> {
        let switches = SWITCHES.iter().map(|&(name, on)| (name, on.then_some(Self::Calls)));
        let ways = Vec::from_iter(switches.chain([("trap", Some(Self::Trap))]));
        match choose("way to check", text, &ways)? {
            Some(Self::Trap) if !cfg!(target_arch = "x86_64") => Err(invalid(format_args!(
                "trapping needs x86-64, and this is {}",
                std::env::consts::ARCH
            ))),
            way => Ok(way),
        }
    }
}

/// What the choices of `--nasty` follow from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Seed {
    /// A number that the job draws, and prints, when it starts.
    Any,
    /// This number.
    Given(u64),
}

impl Seed {
    /// `0` switches off as it does elsewhere, so the seed zero is `00`.
    fn from_setting(text: &str) -> Result<Option<Self>> {
        match (choose("switch", text, SWITCHES), text.parse()) {
            (Ok(false), _) => Ok(None),
            (_, Ok(number)) => Ok(Some(Self::Given(number))),
            (Ok(true), _) => Ok(Some(Self::Any)),
            _ => Err(invalid(format_args!(
                "'{text}' is not a seed; give a whole number from 0 to {}, 'on' to have one \
                 chosen, or 'off'",
                u64::MAX
            ))),
        }
    }
}

impl Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("on"),
            Self::Given(0) => f.write_str("00"),
            Self::Given(number) => number.fmt(f),
        }
    }
}

/// How a job is to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `FARSIDE_BACKEND`: carries all traffic, even on one machine. By default `shm` is used within
    /// a machine and `ofi` between machines.
    pub backend: Option<Backend>,
    /// `FARSIDE_PROVIDER`: libfabric's provider. It implies the backend `ofi`.
    pub provider: Option<String>,
    /// `FARSIDE_RANKS_PER_NODE`: groups of this many ranks behave as nodes, with `shm` inside each.
    pub ranks_per_node: Option<NonZeroUsize>,
    /// `FARSIDE_LIBFABRIC`: the library to load, if not the system's `libfabric.so.1`.
    pub libfabric: Option<PathBuf>,
    /// `FARSIDE_DEVICE`: the NIC, if not the nearest one.
    pub device: Option<String>,
    /// `FARSIDE_BIND`: the CPUs that each rank confines itself to.
    pub binding: Binding,
    /// `FARSIDE_ACCUMULATE`: who applies accumulates in ordinary windows.
    pub accumulate: Option<Accumulate>,
    /// `FARSIDE_PEER_TIMEOUT`: a rank that is silent this long ends the job. Zero sets no limit.
    pub peer_timeout: Option<Duration>,
    /// `FARSIDE_CHECK`: look for races.
    pub check: Option<Check>,
    /// `FARSIDE_NASTY`: delay, split and reorder one-sided operations as far as MPI allows.
    pub nasty: Option<Seed>,
    /// `FARSIDE_SUPPRESSIONS`: the file that lists the races not to report.
    pub suppressions: Option<PathBuf>,
    /// `FARSIDE_DEADLOCK_TIMEOUT`: a wait this long starts a search for a deadlock.
    pub deadlock_timeout: Option<Duration>,
    /// `FARSIDE_REPORT`: the file for the checkers' findings, as lines of JSON.
    pub report: Option<PathBuf>,
    /// `FARSIDE_GRAPH`: the file for a deadlock's wait-for graph, for Graphviz.
    pub graph: Option<PathBuf>,
    /// `FARSIDE_SYNCHRONOUS_SENDS`: a standard send waits for its receive.
    pub synchronous_sends: bool,
}

impl Settings {
    /// Reads this process's environment.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(std::env::vars_os())
    }

    /// Reads the `FARSIDE_*` ones among `variables`. A later one replaces an earlier one, and an
    /// empty one counts as unset.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let ours: std::collections::BTreeMap<_, _> = variables
            .into_iter()
            .filter_map(|(name, value)| {
                Some((name.to_str()?.strip_prefix(PREFIX)?.to_owned(), value))
            })
            .collect();
        let mut settings = Self::default();
        for (name, value) in ours {
            settings
                .set(&name, value)
                .map_err(|why| invalid(format_args!("{PREFIX}{name}: {why}")))?;
        }
        settings.validate().map(|()| settings)
    }

    /// Refuses settings that contradict each other.
    pub(crate) fn validate(&self) -> Result<()> {
        match (self.backend, &self.provider, self.ranks_per_node) {
            (Some(backend), Some(provider), _) if backend != Backend::Ofi => {
                Err(invalid(format_args!(
                    "the provider '{provider}' needs the backend 'ofi', but '{backend}' was asked for"
                )))
            }
            (Some(Backend::Shm), _, Some(_)) => Err(invalid(
                "ranks per node need a network between the nodes, but the backend 'shm' was asked for",
            )),
            // It reaches only memory that it has allocated itself, and so none that `shm` shares.
            (Some(Backend::Mpi), _, Some(_)) => Err(invalid(
                "the backend 'mpi' takes no ranks per node, as the vendor's library finds its nodes \
                 itself; unset FARSIDE_RANKS_PER_NODE",
            )),
            _ => Ok(()),
        }
    }

    /// The backend that was asked for, by name or through a provider.
    pub fn named_backend(&self) -> Option<Backend> {
        self.backend.or(self.provider.as_ref().map(|_| Backend::Ofi))
    }

    /// Which group of [`ranks_per_node`](Self::ranks_per_node) `rank` is in.
    pub(crate) fn group(&self, rank: usize) -> usize {
        self.ranks_per_node.map_or(0, |ranks| rank / ranks)
    }

    /// The settings that all ranks of a job must share, as a user would type them.
    pub(crate) fn shared(&self) -> String {
        let values = [
            ("BACKEND", self.named_backend().map(|backend| backend.to_string())),
            ("PROVIDER", self.provider.clone()),
            ("RANKS_PER_NODE", self.ranks_per_node.map(|ranks| ranks.to_string())),
            ("ACCUMULATE", self.accumulate.map(|way| way.to_string())),
            ("PEER_TIMEOUT", self.peer_timeout.map(|wait| wait.as_secs_f64().to_string())),
            ("CHECK", self.check.map(|_| "on".into())),
            ("NASTY", self.nasty.map(|seed| seed.to_string())),
            ("DEADLOCK_TIMEOUT", self.deadlock_timeout.map(|wait| wait.as_secs_f64().to_string())),
        ];
        let set = values.iter().flat_map(|(name, value)| {
            value.iter().map(move |value| format!("{PREFIX}{name}={value}"))
        });
        set.collect::<Vec<_>>().join(" ")
    }

    fn set(&mut self, name: &str, value: OsString) -> Result<()> {
        let text = value.to_string_lossy();
        let text = text.trim();
        match name {
            _ if text.is_empty() => {}
            "BACKEND" => self.backend = Some(text.parse()?),
            "PROVIDER" => self.provider = Some(text.to_ascii_lowercase()),
            "RANKS_PER_NODE" => {
                let wrong = |_| invalid(format_args!("'{text}' is not a whole number above zero"));
                self.ranks_per_node = Some(text.parse().map_err(wrong)?);
            }
            "LIBFABRIC" => self.libfabric = Some(value.into()),
            "DEVICE" => self.device = Some(text.to_owned()),
            "BIND" => self.binding = text.parse()?,
            "ACCUMULATE" => self.accumulate = Some(text.parse()?),
            "PEER_TIMEOUT" => self.peer_timeout = Some(peer_timeout(text)?),
            "CHECK" => self.check = Check::from_setting(text)?,
            "NASTY" => self.nasty = Seed::from_setting(text)?,
            "SUPPRESSIONS" => self.suppressions = Some(value.into()),
            "DEADLOCK_TIMEOUT" => self.deadlock_timeout = Some(seconds(text)?),
            "REPORT" => self.report = Some(value.into()),
            "GRAPH" => self.graph = Some(value.into()),
            "SYNCHRONOUS_SENDS" => self.synchronous_sends = choose("switch", text, SWITCHES)?,
            _ if NAMES.contains(&name) => {}
            _ => {
                let nearest = nearest(&name.to_ascii_uppercase(), NAMES.iter().copied());
                return Err(invalid(format_args!(
                    "no such setting; the nearest is {PREFIX}{nearest}"
                )));
            }
        }
        Ok(())
    }
}

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn nearest(word: &str, valid: impl Iterator<Item = &'static str>) -> &'static str {
    valid.min_by_key(|candidate| strsim::damerau_levenshtein(word, candidate)).unwrap_or_default()
}

pub(crate) fn choose<T: Copy>(what: &str, text: &str, choices: &[(&'static str, T)]) -> Result<T> {
    let word = text.trim().to_ascii_lowercase();
    let found = choices.iter().find(|(name, _)| *name == word);
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let nearest = nearest(&word, choices.iter().map(|(name, _)| *name));
        invalid(format_args!("there is no {what} '{text}'; the nearest is '{nearest}'"))
    })
}

fn name_of<T: PartialEq>(value: &T, choices: &[(&'static str, T)]) -> &'static str {
    choices.iter().find(|(_, choice)| choice == value).map_or("", |(name, _)| name)
}

/// Below a second, a busy machine's scheduler would pass for a lost link.
fn peer_timeout(text: &str) -> Result<Duration> {
    if choose("switch", text, SWITCHES) == Ok(false) {
        return Ok(Duration::ZERO);
    }
    seconds(text).ok().filter(|time| time.as_secs() > 0).ok_or_else(|| {
        invalid(format_args!(
            "'{text}' is neither 'off' nor a time from a second to a year, such as 30, 1.5 or 10min"
        ))
    })
}

/// A time in seconds, or in the unit that follows the number.
fn seconds(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    const UNITS: [(&str, f64); 6] =
        [("", 1.0), ("s", 1.0), ("ms", 1e-3), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text[number.len()..]));
    let time = unit.zip(number.trim().parse::<f64>().ok());
    time.and_then(|((_, unit), number)| Duration::try_from_secs_f64(number * unit).ok())
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| {
            invalid(format_args!(
                "'{text}' is not a time above zero and up to a year, such as 10, 0.5, 200ms or 2min"
            ))
        })
}

#[cfg(test)]
mod tests;
