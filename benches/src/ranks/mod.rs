//! The kernels in Rust, as the ranks of a job run them. `benches/sweep` is their twin in C.

mod applications;
mod crowd;
mod fabric;
mod lane;
mod raw;
mod snapshot;
mod space;
mod stretch;
mod timing;
mod transfer;

use std::time::Duration;

use anyhow::Result;
use farside::{Comm, Op};
use itertools::Itertools;

use crate::sweep::case::Case;
use space::on_window;

/// What one rank of a job is told.
#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    raw: bool,
    seconds: f64,
    validate: u8,
    cases: Vec<String>,
}

/// One case in one job.
struct Trial<'a> {
    world: &'a Comm,
    case: Case,
    /// How long to time it for.
    time: Duration,
    validate: bool,
}

/// Rank 0's figures count, and any rank's doubt.
struct Found {
    figures: Vec<f64>,
    is_right: bool,
}

impl Trial<'_> {
    fn sum_over_ranks(&self, value: u64) -> farside::Result<u64> {
        let mut sum = [value];
        self.world.all_reduce(&mut sum, Op::Sum).map(|()| sum[0])
    }

    fn run(&self) -> farside::Result<Found> {
        let words = self.case.size() / 8;
        match self.case.kernel() {
            "atomics" => on_window!(self, vec![0], |space| crowd::atomics(self, space)),
            "locks" => on_window!(self, vec![0], |space| crowd::locks(self, space)),
            "collective" => crowd::collective(self),
            "snapshot" => snapshot::measure(self),
            "hash_table" => {
                on_window!(self, vec![0; words], |space| applications::hash_table(self, space))
            }
            "random_access" => {
                on_window!(self, vec![0; words], |space| applications::random_access(self, space))
            }
            "stencil" => {
                on_window!(self, vec![0; 4 * words], |space| applications::stencil(self, space))
            }
            _ if self.case.size().is_multiple_of(8) => transfer::measure::<u64>(self),
            _ => transfer::measure::<u8>(self),
        }
    }
}

#[inline]
fn pattern(index: usize) -> u64 {
    0x9E37_79B9_7F4A_7C15_u64.wrapping_mul(index as u64 + 1)
}

/// Plays one rank, and prints what `benches/sweep/sweep.h` describes.
pub fn play(options: &Options) -> Result<()> {
    let (time, validate) = (Duration::try_from_secs_f64(options.seconds)?, options.validate != 0);
    farside::run(|world| {
        let say = |line: String| (world.rank() == 0).then(|| println!("{line}"));
        let places = places(world)?;
        let mut raw = options.raw.then(|| raw::Path::open(world, &places)).transpose()?;
        let library = match &raw {
            Some(path) => path.to_string(),
            None => format!("Farside {} on {}", env!("CARGO_PKG_VERSION"), world.backend()),
        };
        say(format!("@library {library}\n@ranks {}", places.join(" ")));

        for case in &options.cases {
            let trial = Trial { world, case: Case::from_argument(case), time, validate };
            let found = match &mut raw {
                Some(path) => path.measure(&trial)?,
                None => Ok(trial.run()?),
            };
            let result = match found {
                Err(reason) => format!("UNSUPPORTED {reason}"),
                Ok(found) if trial.sum_over_ranks((validate && !found.is_right).into())? > 0 => {
                    "WRONG".to_owned()
                }
                Ok(found) => found.figures.iter().map(|it| format!("{it:.5e}")).join(" "),
            };
            say(format!("@result {result}"));
        }
        Ok(())
    })
}

/// The first half of the ranks are origins, and the second half their partners.
fn partner(world: &Comm) -> usize {
    (world.rank() + world.size() / 2) % world.size()
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Each rank's machine and CPUs, as in `node7:0-3,8`.
fn places(world: &Comm) -> farside::Result<Vec<String>> {
    let place = format!("{}:{}", host(), farside_transport::placement::Cpus::allowed());
    let mut padded = [0_u8; 256];
    padded.iter_mut().zip(place.bytes()).for_each(|(to, from)| *to = from);
    let text = |bytes: &[u8; 256]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    Ok(world.all_gather(padded)?.iter().map(text).collect())
}
