//! The fault campaign, which `scripts/fault-campaign` starts on a machine of its own.

mod fault;
mod trial;

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use fault::Fault;
use trial::Bed;

/// From a fault until nothing is left of its job.
const LIMIT: Duration = Duration::from_secs(2);
/// A job that is late for its own reasons is late every time. One that the machine held up is not.
const TRIES: usize = 3;

/// Injects faults into jobs of the `farside` on PATH, and checks how each ends.
#[derive(Parser)]
struct Options {
    /// tests/programs/victim.c, compiled
    victim: PathBuf,
    /// The faults follow from it and from the number of backends
    seed: u64,
    /// How many faults to inject
    count: usize,
    /// How many of the seed's faults to pass over first
    #[arg(default_value_t = 0)]
    first: usize,
    /// A backend, as the variables that choose it, with commas between them
    #[arg(long = "on", required = true)]
    backends: Vec<String>,
    /// The command that a failure names to repeat itself, with {} for SEED COUNT FIRST
    #[arg(long)]
    again: String,
}

fn main() -> ExitCode {
    let Options { victim, seed, count, first, backends, again } = Options::parse();
    let beds = Vec::from_iter(backends.iter().map(|it| LazyCell::new(|| Bed::new(&victim, it))));
    let (mut passed, mut times, mut late) = (0, Vec::new(), Vec::new());
    for (number, fault) in fault::series(seed, beds.len()).enumerate().skip(first).take(count) {
        let trial = || suffer_in_time(&beds[fault.backend], &fault, &mut late);
        match catch_unwind(AssertUnwindSafe(trial)) {
            Ok(time) => {
                println!("{number}: {fault}, {time:.2?}");
                passed += 1;
                times.extend(fault.ends_job().then_some(time));
            }
            Err(_) => eprintln!(
                "Fault {number} failed: {fault}, under {}\nTo repeat it: {}\n",
                backends[fault.backend],
                again.replace("{}", &format!("{seed} 1 {number}"))
            ),
        }
    }
    times.sort_unstable();
    println!("{passed} of {count} faults passed, with the seed {seed}");
    if let (Some(median), Some(longest)) = (times.get(times.len() / 2), times.last()) {
        println!("Time until nothing was left: median {median:.2?}, longest {longest:.2?}");
    }
    println!("Tries that were over {LIMIT:?}, and were repeated: {late:.2?}");
    if passed == count { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn suffer_in_time(bed: &Bed, fault: &Fault, late: &mut Vec<Duration>) -> Duration {
    for _ in 0..TRIES {
        match bed.suffer(fault) {
            time if time <= LIMIT || !fault.ends_job() => return time,
            time => late.push(time),
        }
    }
    panic!("the job took more than {LIMIT:?} to end, {TRIES} times in a row");
}
