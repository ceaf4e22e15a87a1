//! Locks exclude, starve nobody, and do not deadlock programs that take them in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use farside_transport::sim::SimOptions;

use super::Bed;
use crate::Runtime;
use crate::testing::{backends, networks, on_backend, on_sim};
use crate::window::{Flavor, Lock};

/// Writers count up two words of a rank, one after the other, and readers compare them. Ranks
/// hold up to two locks at once. Returns whether no reader saw a half and no count was lost.
fn counts_hold(runtime: &Runtime, seed: u64, turns: usize, exclusive: Lock) -> bool {
    let bed = Bed::new(runtime, Flavor::Allocated, 2, seed % 2 == 1);
    let (window, ranks) = (&bed.window, runtime.size());
    let mut random = fastrand::Rng::with_seed(seed * 100 + runtime.rank() as u64);
    let is_whole = |rank| bed.get(rank, 0).unwrap() == bed.get(rank, 1).unwrap();
    let (mut whole, mut counted) = (true, 0);
    for _ in 0..turns {
        if random.u8(..4) == 0 {
            window.lock_all(false).unwrap();
            whole &= (0..ranks).all(is_whole);
            window.unlock_all().unwrap();
            continue;
        }
        let first = random.usize(..ranks);
        let locked = first..(first + random.usize(1..=2)).min(ranks);
        for rank in locked.clone() {
            if random.bool() {
                window.lock(rank, Lock::Shared).unwrap();
                whole &= is_whole(rank);
                continue;
            }
            window.lock(rank, exclusive).unwrap();
            for at in 0..2 {
                bed.put(rank, at, &[bed.get(rank, at).unwrap() + 1]).unwrap();
                window.flush(rank).unwrap();
            }
            counted += 1;
        }
        locked.for_each(|rank| window.unlock(rank).unwrap());
    }
    let totals = bed.comm.all_gather_values([counted, bed.settled()[1]]).unwrap();
    bed.free();
    whole
        && totals.iter().map(|total| total[0]).sum::<u64>()
            == totals.iter().map(|total| total[1]).sum()
}

#[test]
fn locks_exclude_on_real_backends() {
    for settings in backends() {
        on_backend(&settings, 4, |runtime| {
            assert!(
                (0..2).all(|seed| counts_hold(runtime, seed, 100, Lock::Exclusive)),
                "{}",
                runtime.backend()
            );
        });
    }
}

#[test]
fn locks_exclude_in_seeded_schedules() {
    for (seed, options) in (0..45).zip(networks().into_iter().cycle()) {
        on_sim(2 + seed as usize % 4, seed, options, move |runtime| {
            assert!(counts_hold(runtime, seed, 8, Lock::Exclusive), "seed {seed}");
        });
    }
}

#[test]
fn writers_that_take_no_lock_are_caught() {
    let caught = Arc::new(AtomicBool::new(false));
    let seen = caught.clone();
    on_sim(3, 0, SimOptions::default(), move |runtime| {
        seen.fetch_or(!counts_hold(runtime, 0, 30, Lock::Unchecked), Relaxed);
    });
    assert!(caught.load(Relaxed));
}

/// All ranks but the last hold `crowd` over and over, for long and overlapping spells, until the
/// last has had its turn. `None` is `lock_all`. A rank that starves uses up the step budget.
fn the_last_rank_gets_in(runtime: &Runtime, crowd: Option<Lock>, last: Option<Lock>) {
    let bed = Bed::new(runtime, Flavor::Allocated, 1, true);
    let window = &bed.window;
    let holding = |lock: Option<Lock>, rank, body: &dyn Fn() -> u64| {
        lock.map_or_else(|| window.lock_all(false), |lock| window.lock(rank, lock)).unwrap();
        let value = body();
        lock.map_or_else(|| window.unlock_all(), |_| window.unlock(rank)).unwrap();
        value
    };
    // Against `lock_all`, exclusive locks on different ranks overlap as shared ones do.
    let home = |rank: usize| if last.is_none() { rank + 1 } else { 1 };
    let crowd_size = runtime.size() - 1;
    if runtime.rank() < crowd_size {
        let rank = home(runtime.rank());
        let mut spells = 0;
        while holding(crowd, rank, &|| (0..10).map(|_| bed.get(rank, 0).unwrap()).sum()) == 0 {
            spells += 1;
        }
        assert!(spells < 20, "the last rank was passed {spells} times");
    } else {
        holding(last, 1, &|| {
            (0..crowd_size).for_each(|rank| bed.put(home(rank), 0, &[1]).unwrap());
            0
        });
    }
    bed.free();
}

#[test]
fn no_kind_of_lock_starves_another() {
    let (shared, exclusive) = (Some(Lock::Shared), Some(Lock::Exclusive));
    let contests = [(shared, exclusive), (exclusive, shared), (None, exclusive), (exclusive, None)];
    for (seed, (crowd, last)) in (0..12).zip(contests.into_iter().cycle()) {
        on_sim(5, seed, SimOptions::default(), move |runtime| {
            the_last_rank_gets_in(runtime, crowd, last)
        });
    }
}

#[test]
fn a_waiting_lock_all_does_not_block_a_lock_that_a_holder_waits_for() {
    for settings in backends() {
        on_backend(&settings, 3, |runtime| {
            let bed = Bed::new(runtime, Flavor::Allocated, 1, false);
            let (window, rank) = (&bed.window, runtime.rank());
            let ends = bed.comm.split((rank != 1).then_some(0), 0).unwrap();
            if rank == 0 {
                window.lock(0, Lock::Exclusive).unwrap();
            }
            bed.comm.barrier().unwrap();
            match ends {
                None => window.lock_all(false).and_then(|()| window.unlock_all()).unwrap(),
                Some(ends) if rank == 0 => ends.barrier().and_then(|()| window.unlock(0)).unwrap(),
                Some(ends) => {
                    std::thread::sleep(std::time::Duration::from_millis(20));
                    window.lock(2, Lock::Exclusive).and_then(|()| bed.put(2, 0, &[1])).unwrap();
                    window.unlock(2).and_then(|()| ends.barrier()).unwrap();
                }
            }
            assert_eq!(bed.settled(), [u64::from(rank == 2)]);
            bed.free();
        });
    }
}
