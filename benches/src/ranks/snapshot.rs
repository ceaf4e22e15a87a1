//! Rates and latencies of an atomic snapshot.

use std::time::{Duration, Instant};

use farside::snapshot::Snapshot;
use farside::{Op, Result};

use super::stretch::Stretch;
use super::{Found, Trial};
use crate::sweep::axis::Axis;

/// Latencies are counted in buckets of which each is a sixteenth longer than the last.
const BUCKETS: usize = 384;
const BUCKET_GROWTH: f64 = 1.0625;
/// Reading the clock must not weigh on a rate, so calls go in batches about this long.
const BATCH_TIME: Duration = Duration::from_micros(20);
const SCAN: usize = 0;
const UPDATE: usize = 1;

/// A segment has its version at both ends and in the middle.
struct Caller {
    snapshot: Snapshot<[u64]>,
    rank: usize,
    random: u32,
    mine: Vec<u64>,
    all: Vec<u64>,
    /// The latest version of each rank that this one knows of.
    seen: Vec<u64>,
    is_right: bool,
}

impl Caller {
    /// Makes one call, and returns its kind.
    #[inline]
    fn call(&mut self, update_percent: usize) -> Result<usize> {
        let words = self.mine.len();
        let increment = 1_013_904_223 + 2 * self.rank as u32;
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(increment);
        if (u64::from(self.random) * 100) >> 32 < update_percent as u64 {
            let version = self.mine[0] + 1;
            [0, words / 2, words - 1].into_iter().for_each(|at| self.mine[at] = version);
            self.seen[self.rank] = version;
            return self.snapshot.update(&self.mine).map(|()| UPDATE);
        }
        self.snapshot.scan_into(&mut self.all)?;
        for (its, seen) in self.all.chunks(words).zip(&mut self.seen) {
            self.is_right &=
                its[0] >= *seen && its[0] == its[words / 2] && its[0] == its[words - 1];
            *seen = its[0];
        }
        Ok(SCAN)
    }

    fn rates(&mut self, trial: &Trial, update_percent: usize, time: Duration) -> Result<[f64; 2]> {
        trial.world.barrier()?;
        let stretch = Stretch::begin(time, Duration::ZERO);
        let (start, mut counts, mut batch) = (Instant::now(), [0_u64; 2], 1_u64);
        let mut end = start;
        while end - start < time {
            let begun = end;
            for _ in 0..batch {
                counts[self.call(update_percent)?] += 1;
            }
            end = Instant::now();
            batch = if end - begun < BATCH_TIME { 2 * batch } else { batch.div_ceil(2) };
        }
        let mut rates = counts.map(|count| count as f64 / (end - start).as_secs_f64());
        Stretch::add_up(Some(stretch), trial.world, &mut rates).map(|()| rates)
    }
}

pub fn measure(trial: &Trial) -> Result<Found> {
    let (world, words) = (trial.world, trial.case.size() / 8);
    let update_percent = trial.case.number(Axis::Updates).unwrap_or(100 * world.rank().min(1));
    let mut caller = Caller {
        snapshot: Snapshot::with_len(world, words, trial.case.word(Axis::Algorithm).parse()?)?,
        rank: world.rank(),
        random: 0,
        mine: vec![0; words],
        all: vec![0; words * world.size()],
        seen: vec![0; world.size()],
        is_right: true,
    };
    caller.rates(trial, update_percent, trial.time / 10)?;
    let rates = caller.rates(trial, update_percent, trial.time)?;

    let limits: [f64; BUCKETS] = std::array::from_fn(|it| 4.0 * BUCKET_GROWTH.powi(it as i32));
    let (mut counts, start) = ([[0_u64; BUCKETS]; 2], Instant::now());
    let mut end = start;
    while end - start < trial.time {
        let begun = Instant::now();
        let kind = caller.call(update_percent)?;
        end = Instant::now();
        let nanoseconds = 1e9 * (end - begun).as_secs_f64();
        counts[kind][limits[..BUCKETS - 1].partition_point(|&limit| limit < nanoseconds)] += 1;
    }
    world.all_reduce(counts.as_flattened_mut(), Op::Sum)?;

    // Once all is quiet, a scan finds every rank's last update.
    caller.call(0)?;
    let is_right = world.all_gather(caller.mine[0])? == caller.seen && caller.is_right;
    caller.snapshot.free()?;
    let figures = rates.into_iter().zip(counts).flat_map(|(rate, counts)| {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|share| {
            let (total, mut below) = (counts.iter().sum::<u64>() as f64, 0);
            let bucket = counts.iter().position(|count| {
                below += count;
                below > 0 && below as f64 >= share * total
            });
            bucket.map_or(0.0, |bucket| limits[bucket])
        });
        [rate / 1e3, p50, p99, p999]
    });
    Ok(Found { figures: figures.collect(), is_right })
}
