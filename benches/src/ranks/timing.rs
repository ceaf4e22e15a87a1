//! The ways of timing steps. Each takes a function that does so many of them.

use std::time::{Duration, Instant};
use std::{hint, thread};

use farside::Result;

use super::Trial;
use super::stretch::Stretch;
use crate::results::statistics::quantile;

const FEWEST_BATCHES: usize = 3;
const MOST_BATCHES: usize = 11;
const MOST_TIMED_STEPS: usize = 1 << 18;

type Steps<'a> = &'a mut (dyn FnMut(u64) -> Result<()> + 'a);

impl Trial<'_> {
    /// The median of a step's seconds, while other ranks only wait.
    pub fn time_alone(&self, steps: Steps) -> Result<f64> {
        self.median_step(steps, false)
    }

    /// Collective: as [`time_alone`](Self::time_alone), for steps that all ranks take together.
    pub fn time_together(&self, steps: Steps) -> Result<f64> {
        self.median_step(steps, true)
    }

    fn median_step(&self, steps: Steps, together: bool) -> Result<f64> {
        let mut batch = |count| -> Result<f64> {
            let start = Instant::now();
            steps(count)?;
            let mut took = [start.elapsed().as_secs_f64()];
            if together {
                self.world.broadcast(0, &mut took)?;
            }
            Ok(took[0])
        };
        let (seconds, mut count) = (self.time.as_secs_f64(), 1);
        // Two long batches in a row, as one may have been a stall.
        while batch(count)? < seconds / 16.0 || batch(count)? < seconds / 16.0 {
            count *= 2;
        }
        let mut times = Vec::new();
        while times.len() < FEWEST_BATCHES
            || times.len() < MOST_BATCHES && times.iter().sum::<f64>() < seconds
        {
            times.push(batch(count)?);
        }
        times.sort_by(f64::total_cmp);
        Ok(quantile(&times, 0.5) / count as f64)
    }

    /// Collective: the steps a second of the whole job. Each of this rank's `actors` gets a thread.
    ///
    /// Medians would hide the time that an actor spends waiting for a core or for its turn, so
    /// these are means over one stretch of time. With `busy_targets`, a rank that has no actors
    /// computes throughout.
    pub fn rate_of_all<A>(&self, actors: &mut [A], busy_targets: bool) -> Result<f64>
    where
        A: FnMut(u64) -> Result<()> + Send,
    {
        actors.iter_mut().try_for_each(|steps| steps(1))?;
        self.world.barrier()?;
        let (start, time) = (Instant::now(), self.time);
        let stretch = (!actors.is_empty()).then(|| Stretch::begin(time * 3 / 2, time / 4));
        // Origins hold back until targets have surely left the library.
        let pause = if actors.is_empty() { 2 * time } else { time / 8 };
        while busy_targets && start.elapsed() < pause {}
        let mut rate = [0.0];
        if let Some((first, others)) = actors.split_first_mut() {
            rate[0] = thread::scope(|scope| {
                let spawn = |steps| scope.spawn(move || act(steps as &mut A, start, time));
                let others: Vec<_> = others.iter_mut().map(spawn).collect();
                let own = act(first, start, time);
                let others = others.into_iter().map(|it| it.join().expect("kernels do not panic"));
                others.chain([own]).sum::<Result<f64>>()
            })?;
        }
        Stretch::add_up(stretch, self.world, &mut rate)?;
        Ok(rate[0])
    }

    /// The 50th, 99th and 99.9th percentiles of single steps, in microseconds.
    pub fn tail(&self, steps: Steps) -> Result<Vec<f64>> {
        let mut times = vec![1.0; MOST_TIMED_STEPS];
        let warm = Instant::now() + self.time / 4;
        while Instant::now() < warm {
            steps(1)?;
        }
        let (mut before, mut done) = (Instant::now(), 0);
        let end = before + self.time;
        while done < MOST_TIMED_STEPS && before < end {
            steps(1)?;
            let after = Instant::now();
            (times[done], before) = ((after - before).as_secs_f64(), after);
            done += 1;
        }
        times[..done].sort_by(f64::total_cmp);
        Ok([done / 2, done * 99 / 100, done * 999 / 1000].map(|at| 1e6 * times[at]).into())
    }

    /// What percentage of a step is hidden behind as much computation. `steps` takes the amount
    /// to [`compute`] between issuing and completing, and then the count.
    pub fn overlap(&self, steps: &mut dyn FnMut(u64, u64) -> Result<()>) -> Result<f64> {
        const TRIAL_WORK: u64 = 1000;
        let time_work = |work| {
            self.time_alone(&mut |count| {
                (0..count).for_each(|_| compute(work));
                Ok(())
            })
        };
        let alone = self.time_alone(&mut |count| steps(0, count))?;
        let work = 1 + (TRIAL_WORK as f64 * alone / time_work(TRIAL_WORK)?) as u64;
        let (computing, both) = (time_work(work)?, self.time_alone(&mut |n| steps(work, n))?);
        Ok(100.0 * ((alone + computing - both) / alone.min(computing)).clamp(0.0, 1.0))
    }
}

/// One actor's steps a second. It works before and after the stretch that counts, so that actors
/// that start at slightly different times still meet the full contention.
fn act(steps: Steps, start: Instant, time: Duration) -> Result<f64> {
    let (from, to, until) = (start + time / 4, start + time * 5 / 4, start + time * 3 / 2);
    // One that gets its core late has been waiting, or actors that take turns would add up.
    let (mut before, mut timed) = (Instant::now().min(from), Duration::ZERO);
    let (mut done, mut counted) = (0, 0);
    loop {
        // Batches grow slowly, so the clock is seldom read and the last batch is short.
        let count = 1 + done / 64;
        steps(count)?;
        let after = Instant::now();
        if after > from && (before < to || counted == 0) {
            (counted, timed) = (counted + count, timed + (after - before));
        }
        (done, before) = (done + count, after);
        if after >= until {
            return Ok(counted as f64 / timed.as_secs_f64());
        }
    }
}

/// Keeps the core busy, and touches no memory.
#[inline]
pub fn compute(work: u64) {
    if work > 0 {
        let scramble = |x: u64, _| (x ^ x >> 7).wrapping_mul(0x9E37_79B1);
        hint::black_box((0..work).fold(hint::black_box(1), scramble));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_actor_that_starts_late_has_been_waiting() {
        let time = Duration::from_millis(400);
        let rate = act(&mut |_| Ok(()), Instant::now() - 3 * time, time).unwrap();
        assert!(rate < 1.0, "one step in more than a second is not {rate} a second");
    }
}
