//! The command line of `farside bench`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use strum::IntoEnumIterator;

use crate::ranks;
use crate::sweep::axis::Axis;
use crate::sweep::vendor::Vendor;
use crate::sweep::{self, Draft, Sweep};

const EXAMPLES: &str = "Examples:
  farside bench                                   every kernel, through the Rust API
  farside bench --against mpicc --out results     with your MPI, and results/report.html
  farside bench --kernel latency --op put,get --size 8:1M --window allocate,create
  farside bench --kernel rate --threads 1:8 --backend shm,ofi --provider tcp
  farside bench --against mpicc --dry-run > sweep.toml     then edit it, and pass it to --sweep
  farside bench build --sweep sweep.toml --out results     on a login node
  farside bench measure results --budget 25m               in a batch job
  farside bench report results                             anywhere
  farside bench compare old/results.json new/results.json --threshold 10%";

/// The options that choose Farside's network, which `farside bench` shares with `farside run`.
pub trait Network: Args {
    /// The `FARSIDE_*` variables that they stand for.
    fn variables(&self) -> Vec<(OsString, OsString)>;
}

/// The options of `farside bench`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
#[group(skip)]
pub struct Options<N: Network> {
    #[command(subcommand)]
    pub(crate) step: Option<Step<N>>,

    #[command(flatten)]
    pub(crate) description: Description<N>,
}

#[derive(clap::Subcommand)]
pub enum Step<N: Network> {
    /// Only compile a sweep's programs, into --out DIR
    #[command(
        after_help = "Example:\n  farside bench build --against 'cc srun' --launcher srun --out results"
    )]
    Build(Box<Description<N>>),

    /// Only measure a sweep that has been built, or resume it
    #[command(after_help = "Example:\n  farside bench measure results --budget 25m")]
    Measure {
        /// The directory that `build` or an earlier sweep was given as --out
        #[arg(value_name = "DIR")]
        directory: PathBuf,

        /// Measure again the cells that crashed or hung
        #[arg(long)]
        retry: bool,

        #[command(flatten)]
        pace: Pace,
    },

    /// Only print results, and write their CSV, HTML and plots
    #[command(after_help = "Example:\n  farside bench report results/results.json --out site")]
    Report {
        /// A results file, or its directory
        results: PathBuf,

        /// Where to write, as in --out site [default: beside the results]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },

    /// Exit with 1 if Farside has become slower from one sweep to another
    #[command(
        after_help = "Example:\n  farside bench compare main/ branch/ --threshold 5% --significant"
    )]
    Compare {
        /// The earlier results file, or its directory
        old: PathBuf,

        /// The later one
        new: PathBuf,

        /// By how much a median may become slower, as in 5%
        #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percentage)]
        threshold: f64,

        /// Let a change pass if the two confidence intervals overlap
        #[arg(long)]
        significant: bool,

        /// Judge the vendors and the raw limit too
        #[arg(long)]
        all: bool,
    },

    /// Be one rank of a sweep
    #[command(hide = true)]
    Rank(ranks::Options),
}

fn percentage(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let number = number.filter(|it| (0.0..1e6).contains(it)).context("it is no percentage")?;
    if number > 0.0 && number < 1.0 && !text.contains('%') {
        return Err(anyhow!("write {number}% or {}%, whichever is meant", (100.0 * number) as f32));
    }
    Ok(number / 100.0)
}

// How long to measure for. It may differ each time that a sweep is resumed.
#[derive(Args)]
pub struct Pace {
    /// How many times to measure each case, as in --rounds 9 [default: 5]
    #[arg(long, value_name = "N")]
    rounds: Option<String>,

    /// Stop within this time, with what has been measured, as in --budget 10m
    #[arg(long, value_name = "TIME")]
    budget: Option<String>,

    /// How long a launch or a case may take before it counts as a hang, as in --timeout 2m
    /// [default: 30s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
}

fn set<const N: usize>(draft: &mut Draft, options: [(&str, &Option<String>); N]) -> Result<()> {
    let mut given = options.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?)));
    given.try_for_each(|(key, text)| draft.set(key, text).with_context(|| format!("--{key}")))
}

impl Pace {
    pub fn apply(&self, draft: &mut Draft) -> Result<()> {
        set(draft, [("rounds", &self.rounds), ("budget", &self.budget), ("timeout", &self.timeout)])
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Description<N: Network> {
    /// Compare with a vendor MPI: its compiler wrapper, as in --against mpicc, or
    /// '[LABEL:] [NAME=VALUE…] MPICC [LAUNCHER] [OPTIONS…]', as in 'cray: cc srun -N 2'
    #[arg(long, value_name = "MPICC")]
    against: Vec<String>,

    /// Which of Farside's C library, its Rust API and the raw limit take part, as in --with c,rust
    /// [default: rust,raw, and c if there is a vendor]
    #[arg(long, value_name = "LIST")]
    with: Option<String>,

    /// What starts the ranks of contenders that name no launcher, with the placeholders {ranks},
    /// {threads} and {program}, as in 'srun -N 2 -n {ranks}' [default: on this machine]
    #[arg(long, value_name = "TEMPLATE")]
    launcher: Option<String>,

    /// Read a sweep, as in --sweep cluster.toml; other options override it
    #[arg(long, value_name = "FILE")]
    sweep: Option<PathBuf>,

    /// Print the sweep as TOML and stop, as in --dry-run > cluster.toml
    #[arg(long)]
    pub dry_run: bool,

    /// Keep the results, CSV, HTML report and plots here, as in --out results; an unfinished sweep
    /// there is resumed
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// A first look: one short round, and three sizes
    #[arg(long)]
    quick: bool,

    #[command(flatten)]
    pace: Pace,

    /// How long to time each case for in a round, as in --milliseconds 100 [default: 20]
    #[arg(long, value_name = "N")]
    milliseconds: Option<String>,

    /// Give figures without checking the data
    #[arg(long)]
    no_validate: bool,

    #[command(flatten)]
    axes: Axes,

    #[command(flatten)]
    network: N,
}

impl<N: Network> Description<N> {
    pub fn sweep(&self) -> Result<Sweep> {
        let mut draft = self.sweep.as_deref().map_or(Ok(Draft::default()), sweep::file::read)?;
        for (name, value) in self.network.variables() {
            let (name, value) = (name.display().to_string(), value.display().to_string());
            match name.as_str() {
                "FARSIDE_BACKEND" => draft.set("backend", &value)?,
                "FARSIDE_PROVIDER" => draft.set("provider", &value)?,
                _ => drop(draft.env.insert(name, value)),
            }
        }
        if self.quick {
            draft.hurry();
        }
        self.pace.apply(&mut draft)?;
        let Self { with, launcher, milliseconds, .. } = self;
        set(&mut draft, [("with", with), ("launcher", launcher), ("milliseconds", milliseconds)])?;
        set(&mut draft, [("validate", &self.no_validate.then(|| "false".to_owned()))])?;
        for text in &self.against {
            draft.against.push(Vendor::parse(text).with_context(|| format!("--against {text:?}"))?);
        }
        for (axis, list) in &self.axes.0 {
            draft.overall.insert(*axis, axis.parse(list).with_context(|| format!("--{axis}"))?);
        }
        draft.finish()
    }
}

/// An option for each axis.
struct Axes(Vec<(Axis, String)>);

fn help(axis: Axis) -> String {
    let (meaning, example) = match axis {
        Axis::Kernel => {
            ("What to measure; by default, all that take the other axes given", "latency,rate")
        }
        Axis::Window => ("Where a window's memory comes from", "allocate,create"),
        Axis::Case => ("The cases of rmabench", "put8,fop"),
        Axis::Op => ("The operation", "put,get"),
        Axis::Sync => ("How operations are completed", "flush,fence"),
        Axis::Direction => ("Whether targets are origins too", "both"),
        Axis::Layout => {
            ("At the target: every other word (strided), or 256 bytes (blocks)", "strided")
        }
        Axis::Cache => ("Whether steps reuse their memory, or roam over --pool", "warm,cold"),
        Axis::Pool => ("The bytes that a cold cache roams over; 128M by default", "1G"),
        Axis::Target => ("Whether targets wait in the library, or compute", "idle,busy"),
        Axis::Algorithm => ("The snapshot's algorithm", "wait_free"),
        Axis::Updates => {
            ("Each rank's percentage of updates; with writers, only rank 0 scans", "10,90")
        }
        Axis::Ranks => ("The ranks of kernels that have no pairs", "2:64"),
        Axis::Pairs => ("How many origins, each with a target", "1,2,4"),
        Axis::Threads => ("The threads of each origin", "1:8"),
        Axis::Burst => {
            ("Operations for each flush or epoch; auto is 64, or up to 1 MiB", "1:256:4")
        }
        Axis::Size => ("Bytes; FIRST:LAST doubles, and FIRST:LAST:FACTOR multiplies", "8:1M,4MiB"),
    };
    let words = match axis.words()[..] {
        [] | [_] => String::new(),
        ref words => format!(" [values: {}]", words.join(", ")),
    };
    format!("{meaning}, as in --{axis} {example}{words}")
}

impl Args for Axes {
    fn augment_args(command: Command) -> Command {
        command.args(Axis::iter().map(|axis| {
            Arg::new(axis.name())
                .long(axis.name())
                .value_name("LIST")
                .action(ArgAction::Append)
                .allow_negative_numbers(true)
                .help(help(axis))
                .help_heading("Axes, of which every combination is measured")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Axes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let list =
            |axis: Axis| Some(itertools::join(matches.get_many::<String>(axis.name())?, ", "));
        Ok(Self(Axis::iter().filter_map(|axis| Some((axis, list(axis)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|axes| *self = axes)
    }
}
