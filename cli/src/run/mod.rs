//! `farside run`: start a program as the ranks of a job on this machine.

mod failure;
mod front;
#[cfg(test)]
mod fuzz;
mod leftovers;
mod os;
mod output;
mod pmi;
mod ranks;
mod relays;
mod spawn;
mod stat;
mod supervisor;

use std::ffi::OsString;
use std::time::Instant;

use anyhow::{Result, bail};
use farside_transport::Seed;
use nix::poll::PollTimeout;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::network::{Checking, Network, settings_with};
use crate::refusal::{Refusal, naming_limits};
use supervisor::Supervisor;

const MAX_RANKS: usize = 4096;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  farside run -n 4 ./program input.dat
  farside run -n 4 --provider tcp ./program
  farside run -n 4 --check --deadlock-timeout 5 --report findings.jsonl ./program")]
pub struct Options {
    /// How many ranks to start
    #[arg(short = 'n', long = "np", value_name = "N", value_parser = rank_count, allow_negative_numbers = true)]
    ranks: usize,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    network: Network,

    #[command(flatten)]
    checking: Checking,
}

impl Options {
    /// The variables that carry the options to the ranks.
    fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.network.variables().chain(self.checking.variables())
    }
}

fn rank_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("a job on one machine has from 1 to {MAX_RANKS} ranks"))
}

/// Runs the job to its end, and returns its exit status.
pub fn run(options: &Options) -> Result<u8> {
    let settings = settings_with(options.variables())?;
    let seed = options.command[0].to_str().and_then(|word| word.parse::<u64>().ok());
    if let (Some(Seed::Any), Some(seed)) = (settings.nasty, seed) {
        bail!(Refusal::usage(format_args!("a seed is joined to its option: --nasty={seed}")));
    }
    if options
        .command
        .windows(2)
        .any(|pair| pair[0] == ":" && (pair[1] == "-n" || pair[1] == "-np"))
    {
        bail!(Refusal::usage("a job runs one program; `: -n` cannot add another"));
    }
    let job = format!("farside-{:016x}", fastrand::u64(..));
    let inherited = os::Inherited::capture()?;
    front::split(&job, |signals, lifeline| {
        let status = spawn::start(options, inherited)
            .and_then(|started| Supervisor::new(&job, started, signals, lifeline)?.run());
        if status.is_err() {
            leftovers::kill_descendants();
            leftovers::remove_files(&job);
        }
        status.inspect(|&status| note_memory_limits(status))
    })
    .map_err(naming_limits)
}

/// A rank whose heap cannot grow aborts or crashes, with no word of why.
fn note_memory_limits(status: u8) {
    let has_crashed = [libc::SIGABRT, libc::SIGSEGV].map(failure::killed_status).contains(&status);
    for (resource, option) in [(Resource::RLIMIT_AS, 'v'), (Resource::RLIMIT_DATA, 'd')] {
        let limit = getrlimit(resource).map_or(RLIM_INFINITY, |(soft, _)| soft);
        if has_crashed && limit != RLIM_INFINITY {
            let kib = limit / 1024;
            crate::complain(format_args!(
                "if it ran out of memory, raise `ulimit -{option}` from {kib}"
            ));
        }
    }
}

/// A timeout that ends no earlier than `deadline`, or never.
fn timeout_until(deadline: Option<Instant>) -> PollTimeout {
    deadline.map_or(PollTimeout::NONE, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now());
        left.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(PollTimeout::MAX)
    })
}
