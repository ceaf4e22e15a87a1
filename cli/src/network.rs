//! The options that are twins of `FARSIDE_*` variables.
//!
//! The values stay text, so that an option and its variable are read by the same code.

use std::env;
use std::ffi::OsString;

use farside_transport::Settings;

use crate::refusal::Refusal;

/// How ranks communicate, and where they run.
#[derive(clap::Args)]
#[command(next_help_heading = "Network and placement")]
pub struct Network {
    /// What carries all traffic between ranks: shm, ofi, verbs or mpi [env: FARSIDE_BACKEND]
    /// [default: shm]
    #[arg(long, value_name = "NAME")]
    backend: Option<OsString>,

    /// The libfabric provider, such as tcp or shm; implies ofi [env: FARSIDE_PROVIDER]
    #[arg(long, value_name = "NAME")]
    provider: Option<OsString>,

    /// Make groups of K ranks behave as nodes, with shm inside each [env: FARSIDE_RANKS_PER_NODE]
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    ranks_per_node: Option<OsString>,

    /// The NIC, such as cxi1, mlx5_0:1 or eth0 [env: FARSIDE_DEVICE] [default: the nearest]
    #[arg(long, value_name = "NAME")]
    device: Option<OsString>,

    /// Confine each rank: none, core, numa, or CPUs such as 0-3,8 [env: FARSIDE_BIND]
    /// [default: none]
    #[arg(long, value_name = "HOW", allow_negative_numbers = true)]
    bind: Option<OsString>,

    /// Whose CPU applies accumulates across a network: target or origin [env: FARSIDE_ACCUMULATE]
    #[arg(long, value_name = "WHO")]
    accumulate: Option<OsString>,

    /// End the job when a rank has been out of reach this long, or `off` [env: FARSIDE_PEER_TIMEOUT]
    /// [default: 60 across machines, off on one]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    peer_timeout: Option<OsString>,
}

impl Network {
    /// The variables that carry these options to the ranks.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        given([
            ("FARSIDE_BACKEND", self.backend.clone()),
            ("FARSIDE_PROVIDER", self.provider.clone()),
            ("FARSIDE_RANKS_PER_NODE", self.ranks_per_node.clone()),
            ("FARSIDE_DEVICE", self.device.clone()),
            ("FARSIDE_BIND", self.bind.clone()),
            ("FARSIDE_ACCUMULATE", self.accumulate.clone()),
            ("FARSIDE_PEER_TIMEOUT", self.peer_timeout.clone()),
        ])
    }

    /// Refuses, once, what every rank would refuse.
    pub fn validate(&self) -> Result<Settings, Refusal> {
        settings_with(self.variables())
    }
}

/// What ranks look for in their program.
#[derive(clap::Args)]
#[command(next_help_heading = "Checking")]
pub struct Checking {
    /// Look for races; with =trap, catch the loads and stores of a program that was not built with
    /// `farside cc --check` [env: FARSIDE_CHECK]
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on")]
    check: Option<OsString>,

    /// Delay, split and reorder one-sided operations as far as MPI allows; the same SEED repeats a
    /// run [env: FARSIDE_NASTY]
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on")]
    nasty: Option<OsString>,

    /// Do not report the races that this file lists [env: FARSIDE_SUPPRESSIONS]
    #[arg(long, value_name = "FILE")]
    suppressions: Option<OsString>,

    /// Look for a deadlock when a rank has waited this long [env: FARSIDE_DEADLOCK_TIMEOUT]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    deadlock_timeout: Option<OsString>,

    /// Write findings to this file, as lines of JSON [env: FARSIDE_REPORT]
    #[arg(long, value_name = "FILE")]
    report: Option<OsString>,

    /// Write a deadlock's wait-for graph to this file, for Graphviz [env: FARSIDE_GRAPH]
    #[arg(long, value_name = "FILE")]
    graph: Option<OsString>,

    /// Make every standard send wait for its receive [env: FARSIDE_SYNCHRONOUS_SENDS]
    #[arg(long)]
    synchronous_sends: bool,
}

impl Checking {
    /// The variables that carry these options to the ranks.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        // To the variable, a plain 0 means off.
        let nasty = self.nasty.clone().map(|seed| if seed == "0" { "00".into() } else { seed });
        given([
            ("FARSIDE_CHECK", self.check.clone()),
            ("FARSIDE_NASTY", nasty),
            ("FARSIDE_SUPPRESSIONS", self.suppressions.clone()),
            ("FARSIDE_DEADLOCK_TIMEOUT", self.deadlock_timeout.clone()),
            ("FARSIDE_REPORT", self.report.clone()),
            ("FARSIDE_GRAPH", self.graph.clone()),
            ("FARSIDE_SYNCHRONOUS_SENDS", self.synchronous_sends.then(|| "on".into())),
        ])
    }
}

/// What a rank would read if it got `variables` on top of this process's own.
pub fn settings_with(
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Settings, Refusal> {
    Settings::from_variables(env::vars_os().chain(variables)).map_err(Refusal::usage)
}

fn given<const N: usize>(
    options: [(&'static str, Option<OsString>); N],
) -> impl Iterator<Item = (OsString, OsString)> {
    options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)))
}
