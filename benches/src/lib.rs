//! Farside's benchmarks, as `farside bench` runs them.
//!
//! A `sweep` says what to measure. `programs` compiles it for each `contender`, `measure` runs their
//! jobs in rounds, in which `ranks` or their C twin do the timing, and `report` shows the `results`.

mod contender;
mod job;
mod measure;
mod memory;
mod options;
mod output;
mod programs;
mod ranks;
mod report;
mod results;
mod sweep;

use std::io::{self, Write};
use std::path::{self, Path};
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, ensure};

use job::OutOfTime;
use options::{Description, Step};
pub use options::{Network, Options};
use programs::Programs;
use report::compare::{Rules, compare};
use results::setup::Setup;
use results::store::{self, Store};
use results::{Entrant, Results};
use sweep::Sweep;

/// The sweep, as `build` leaves it for `measure`.
const PLAN: &str = "plan.toml";

/// An error in what the user gave, before any work was done.
#[derive(Debug)]
pub struct BadInput(anyhow::Error);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

fn input<T>(read: Result<T>) -> Result<T> {
    read.map_err(|error| anyhow!(BadInput(error)))
}

/// Does what `options` ask for, with the `farside` command at that path. It is an error for
/// Farside to be wrong, crash or hang while it is measured.
pub fn run<N: Network>(options: &Options<N>, farside: &Path) -> Result<()> {
    match &options.step {
        None => start(&options.description, farside, true),
        Some(Step::Build(description)) => start(description, farside, false),
        Some(Step::Measure { directory, retry, pace }) => {
            let mut draft = input(sweep::file::read(&directory.join(PLAN)))?;
            let sweep = input(pace.apply(&mut draft).and_then(|()| draft.finish()))?;
            let (field, directory) =
                (input(contender::field(&sweep))?, &path::absolute(directory)?);
            let run = Run { sweep, field, programs: Programs { farside, directory } };
            run.check_machine()?;
            let results = run.measure(Resume::Always { retry: *retry })?;
            eprintln!("For the report, run: farside bench report {}", quoted(directory));
            verdict(&results)
        }
        Some(Step::Report { results, out }) => {
            let beside = path::absolute(store::file_at(results))?.with_file_name("");
            publish(&input(store::load(results))?, Some(out.as_deref().unwrap_or(&beside)))
        }
        Some(Step::Compare { old, new, threshold, significant, all }) => {
            let (old, new) = (input(store::load(old))?, input(store::load(new))?);
            let rules = Rules { threshold: *threshold, significant: *significant, everyone: *all };
            let regressed = input(compare(&mut io::stdout(), &old, &new, &rules))?;
            ensure!(regressed == 0, "the new sweep has regressed");
            Ok(())
        }
        Some(Step::Rank(options)) => ranks::play(options),
    }
}

/// Builds a sweep and, if it is to `go_on`, measures it and reports.
fn start<N: Network>(description: &Description<N>, farside: &Path, go_on: bool) -> Result<()> {
    let sweep = input(description.sweep())?;
    let (field, plan) = (input(contender::field(&sweep))?, sweep::file::write(&sweep)?);
    if description.dry_run {
        let (cases, contenders) = (sweep.cases.len(), field.len());
        return Ok(write!(io::stdout(), "# Cases: {cases}. Contenders: {contenders}.\n{plan}")?);
    }
    let out = description.out.as_deref();
    if !go_on {
        input(out.context("`build` needs --out DIR, for `measure` to find its programs"))?;
    }
    let scratch =
        out.is_none().then(|| tempfile::TempDir::with_prefix("farside-bench-")).transpose()?;
    let directory =
        &path::absolute(out.or(scratch.as_ref().map(|it| it.path())).expect("one is set"))?;
    let run = Run { sweep, field, programs: Programs { farside, directory } };
    if go_on {
        run.check_machine()?;
    }
    store::ensure_free(directory)?;
    // Now, not when the measurements would be lost.
    (fs::create_dir_all(directory).and_then(|()| fs::write(directory.join(PLAN), plan)))
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    run.programs.build(&run.field, &run.sweep)?;
    if !go_on {
        eprintln!("To measure, run: farside bench measure {}", quoted(directory));
        return Ok(());
    }
    let results = run.measure(Resume::IfUnfinished)?;
    publish(&results, out)?;
    if out.is_none() {
        eprintln!("With --out DIR, the results are kept, with CSV and an HTML report.");
    }
    verdict(&results)
}

struct Run<'a> {
    sweep: Sweep,
    field: Vec<Entrant>,
    programs: Programs<'a>,
}

#[derive(PartialEq)]
enum Resume {
    IfUnfinished,
    Always { retry: bool },
}

impl Run<'_> {
    /// Refuses what this machine could not measure.
    fn check_machine(&self) -> Result<()> {
        input(self.sweep.check_memory())?;
        self.field.iter().try_for_each(|entrant| entrant.template().map(drop))
    }

    fn measure(&self, resume: Resume) -> Result<Results> {
        let Self { sweep, field, programs } = self;
        for (program, entrant, _) in programs.needed(field, &sweep.cases) {
            let (name, directory) = (&entrant.name, quoted(programs.directory));
            let fix = format!("farside bench build --sweep {directory}/{PLAN} --out {directory}");
            ensure!(
                program.is_file(),
                "the program of {name} is missing or out of date; run {fix}"
            );
        }
        let (setup, extends) =
            (Setup::here(sweep, programs.farside)?, resume != Resume::IfUnfinished);
        let mut store = Store::open(programs.directory, sweep, setup, field, extends)?;
        if resume == (Resume::Always { retry: true }) {
            store.forgive()?;
        }
        let ending = measure::run(sweep, field, programs, &mut store);
        let results = store.close()?;
        match ending {
            Err(error) if error.is::<OutOfTime>() => eprintln!("Stopping, as {error}."),
            ending => ending?,
        }
        Ok(results)
    }
}

fn publish(results: &Results, directory: Option<&Path>) -> Result<()> {
    // The files are written even if nobody reads the output to its end.
    let printed = report::print(&mut io::stdout(), results);
    if let Some(directory) = directory {
        report::write(directory, results)?;
        eprintln!("The report is {}.", directory.join("report.html").display());
    }
    printed.context("cannot print the results")
}

fn verdict(results: &Results) -> Result<()> {
    ensure!(!results.farside_failed(), "Farside gave wrong data, crashed or hung");
    Ok(())
}

fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}
