//! `farside doctor`: what this machine offers, what would be chosen, and what to fix.

mod backends;
mod job;
mod machine;
mod report;

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use farside_transport::bootstrap::{self, Launcher};
use farside_transport::{Identity, Settings};

use crate::network::Network;
use report::Report;

/// Starts the names of the variables that decide how a job runs.
const TELLING: [&str; 3] = ["FARSIDE_", "FI_", "SLINGSHOT_"];
const LAUNCHERS: [&str; 3] = ["srun", "mpiexec", "mpirun"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  farside doctor
  srun -N 2 --mpi=pmi2 farside doctor --provider cxi")]
pub struct Options {
    #[command(flatten)]
    network: Network,
}

/// Prints the report. Returns 1 if a job with these settings could not run.
pub fn run(options: &Options) -> Result<u8> {
    let settings = options.network.validate()?;
    for (name, value) in options.network.variables() {
        // SAFETY: the process has one thread so far.
        #[allow(unsafe_code)]
        unsafe {
            env::set_var(name, value)
        };
    }
    let mut report = Report::default();
    list_variables(&mut report);
    match examine_launcher(&mut report) {
        Some(launcher) => job::examine_all(launcher, &mut report, &settings)?,
        None => {
            examine(&mut report, &Identity::new(0, 1, fastrand::u64(..)), &settings);
            show(&report);
        }
    }
    Ok((!report.problems.is_empty()).into())
}

fn examine(report: &mut Report, identity: &Identity, settings: &Settings) {
    machine::examine(report, identity, settings);
    if identity.rank == 0 {
        machine::examine_c(report);
    }
    backends::examine(report, identity, settings);
}

fn list_variables(report: &mut Report) {
    report.section(&format!("Farside {} on {}", env!("CARGO_PKG_VERSION"), host()));
    let all = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let mut ours =
        Vec::from_iter(all.filter(|it| TELLING.iter().any(|start| it.starts_with(start))));
    ours.sort();
    ours.iter().for_each(|variable| report.fact("variable", variable));
}

/// Joins the launcher's job, if there is one.
fn examine_launcher(report: &mut Report) -> Option<Box<dyn bootstrap::Bootstrap>> {
    report.section("Launcher");
    for name in LAUNCHERS {
        if let Ok(file) = which::which(name) {
            report.fact(name, file.display());
        }
    }
    let joined = Launcher::detect().and_then(|launcher| {
        report.fact("in use", launcher);
        if let Some(library) = launcher.examine()? {
            report.fact("library", library.display());
        }
        (launcher != Launcher::None).then(bootstrap::from_env).transpose()
    });
    let launcher = joined.map_err(|why| report.problem(why)).ok()??;
    report.fact("ranks", launcher.size());
    Some(launcher)
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A reader that has gone changes nothing: the exit status still gives the verdict.
fn show(text: impl Display) {
    let _ = io::stdout().write_all(text.to_string().as_bytes());
}
