//! Measuring Farside alone over a range of sizes, through its Rust API.

mod kernels;

use std::process::Command;

use anyhow::Result;

use crate::Farside;
use crate::job::{Watch, figure};
use crate::results::{FARSIDE, Fault, Incident, Results, Subject, Unit, WindowKind};
use kernels::{Kernel, Shape};

const SIZES: [usize; 10] =
    [8, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20];
/// A bandwidth case flushes after this many operations, or this many bytes if that comes first.
const BURST: usize = 64;
const BURST_BYTES: usize = 1 << 20;

const SIZED: [(&str, Kernel, Unit); 5] = [
    ("put_latency", Kernel::Put, Unit::Microseconds),
    ("get_latency", Kernel::Get, Unit::Microseconds),
    ("accumulate", Kernel::Accumulate, Unit::Microseconds),
    ("put_bandwidth", Kernel::Put, Unit::GigabytesPerSecond),
    ("get_bandwidth", Kernel::StartGet, Unit::GigabytesPerSecond),
];
/// With whether the window is a word window.
const ATOMICS: [(&str, Kernel, bool); 4] = [
    ("fetch_and_op", Kernel::FetchAndOp, false),
    ("compare_and_swap", Kernel::CompareAndSwap, false),
    ("word_fetch_and_op", Kernel::FetchAndOp, true),
    ("word_compare_and_swap", Kernel::CompareAndSwap, true),
];

struct Point {
    subject: Subject,
    kernel: Kernel,
    shape: Shape,
}

impl Point {
    fn all() -> impl Iterator<Item = Self> {
        let subject =
            |case, bytes, unit| Subject { window: WindowKind::Allocate, case, bytes, unit };
        let sized = SIZED.into_iter().flat_map(move |(case, kernel, unit)| {
            SIZES.map(|bytes| {
                let most = if unit == Unit::Microseconds { 1 } else { BURST };
                let burst = (BURST_BYTES / bytes).clamp(1, most);
                let shape = Shape { words: bytes / size_of::<u64>(), burst, word_window: false };
                Self { subject: subject(case, Some(bytes), unit), kernel, shape }
            })
        });
        sized.chain(ATOMICS.map(|(case, kernel, word_window)| {
            let shape = Shape { words: 1, burst: 1, word_window };
            Self { subject: subject(case, None, Unit::Microseconds), kernel, shape }
        }))
    }

    fn name(&self) -> String {
        format!("{}/{}", self.subject.case, self.shape.words * size_of::<u64>())
    }

    fn figure(&self, seconds_a_step: f64) -> f64 {
        match self.subject.unit {
            Unit::Microseconds => seconds_a_step * 1e6,
            _ => (self.shape.total() * size_of::<u64>()) as f64 / seconds_a_step / 1e9,
        }
    }
}

/// Starts a job of this same command for each round, until one crashes or hangs.
pub fn measure(farside: &Farside, rounds: usize, watch: &Watch) -> Result<Results> {
    let mut results = Results::default();
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        let mut command = Command::new(&farside.command);
        command.args(["run", "-n", "2"]).arg(&farside.command).args(["bench", "--as-rank"]);
        let mut job = watch.start(command.envs(farside.variables.iter().cloned()))?;

        let mut failure = None;
        for point in Point::all() {
            let name = point.name();
            let line = job.next(|line| figure(line, &name))?;
            results.record(FARSIDE, point.subject, line.flatten());
            if let Err(fault) = line {
                failure = Some(format!("{fault} in {name}"));
                break;
            }
        }
        if failure.is_none() {
            failure = job.finish(0)?.err().map(|fault| format!("{fault} after the last case"));
        }
        if let Some(what) = failure {
            results.incidents.push(Incident {
                contender: FARSIDE.to_owned(),
                what,
                stderr: job.into_stderr()?,
            });
            break;
        }
    }
    Ok(results)
}

/// Plays one of the two ranks of a round.
pub fn run_as_rank() -> Result<()> {
    farside::run(|world| {
        for point in Point::all() {
            let value = match point.kernel.measure(world, point.shape)? {
                Some(seconds) => point.figure(seconds).to_string(),
                None => Fault::Wrong.to_string(),
            };
            if world.rank() == kernels::ORIGIN {
                println!("{} {value} {}", point.name(), point.subject.unit);
            }
        }
        Ok(())
    })
}
