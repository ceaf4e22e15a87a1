//! Adding up the rates of ranks that may not have run at the same time.
//!
//! With more ranks than cores, those that leave a barrier first keep the others in it. Ranks that
//! take turns like that each find a whole core's rate, and their sum is one that the job never had.
//! So a rank's rate counts only as far as the machine's other ranks worked at the same time.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use farside::{Comm, Op, Result};

/// The machine of a rank that does not work.
const NOWHERE: f64 = -1.0;

/// The time for which a rank works, in seconds.
#[derive(Clone, Copy)]
pub struct Stretch {
    began: f64,
    length: f64,
    /// Its first and last part, which do not count, so ranks may begin this far apart.
    margin: f64,
}

impl Stretch {
    pub fn begin(length: Duration, margin: Duration) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let [began, length, margin] = [now, length, margin].map(|it| it.as_secs_f64());
        Self { began, length, margin }
    }

    /// Collective: turns this rank's `rates`, which it had for `stretch`, into the whole job's.
    pub fn add_up(stretch: Option<Self>, world: &Comm, rates: &mut [f64]) -> Result<()> {
        let host = BuildHasherDefault::<DefaultHasher>::new().hash_one(super::host());
        let machine = f64::from(host as u32);
        let all = world.all_gather(stretch.map_or([NOWHERE, 0.0], |it| [machine, it.began]))?;
        let beginnings = all.iter().filter(|[theirs, _]| *theirs == machine).map(|it| it[1]);
        let share = stretch.map_or(0.0, |it| it.share(beginnings));
        rates.iter_mut().for_each(|rate| *rate *= share);
        world.all_reduce(rates, Op::Sum)
    }

    /// What part of a machine's ranks, which have these `beginnings`, work during it on average.
    fn share(self, beginnings: impl Iterator<Item = f64>) -> f64 {
        let apart = |began: f64| ((began - self.began).abs() - self.margin).max(0.0);
        let overlaps = beginnings.map(|began| (1.0 - apart(began) / self.length).max(0.0));
        let (sum, count) = overlaps.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
        sum / count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The job's rate, if each rank finds a rate of one.
    fn cores_worth(margin: f64, beginnings: &[f64]) -> f64 {
        let share =
            |&began| Stretch { began, length: 6.0, margin }.share(beginnings.iter().copied());
        beginnings.iter().map(share).sum()
    }

    #[test]
    fn ranks_that_take_turns_have_the_rate_of_their_cores() {
        assert_eq!(cores_worth(0.0, &[7.0, 7.0, 13.0, 13.0, 19.0, 19.0, 25.0, 25.0]), 2.0);
        assert_eq!(cores_worth(1.0, &[7.0, 7.5, 8.0]), 3.0);
    }

    #[test]
    fn one_late_rank_costs_no_more_than_two_ranks_rate() {
        let mut beginnings = [0.0; 64];
        beginnings[9] = 100.0;
        assert!((62.0..63.0).contains(&cores_worth(0.0, &beginnings)));
    }
}
