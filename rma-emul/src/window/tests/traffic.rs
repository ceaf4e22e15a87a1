//! What operations cost in messages and posts, counted by the simulator.

use farside_transport::sim::{Counts, SimOptions};

use super::Bed;
use crate::testing::on_sim;
use crate::window::{Flavor, Lock};

/// What `body` adds to the messages, and to the other posts, of all `ranks` ranks.
fn cost(ranks: usize, body: fn(&Bed)) -> (u64, u64) {
    let mut options = SimOptions::default();
    (options.caps.pack_below, options.caps.max_message) = (1024, 8192);
    let total = |body: fn(&Bed)| {
        let sim = on_sim(ranks, 1, options, move |runtime| {
            let bed = Bed::new(runtime, Flavor::Allocated, 1024, false);
            body(&bed);
            // Freeing would confirm the signals that `body` left, at a cost of its own.
            bed.comm.barrier().unwrap();
        });
        (0..ranks).map(|rank| sim.counts(rank)).fold((0, 0), |(messages, posts), counts| {
            let Counts { puts, gets, atomics, flushes, .. } = counts;
            (messages + counts.messages, posts + puts + gets + atomics + flushes)
        })
    };
    let (with, without) = (total(body), total(|_| {}));
    (with.0 - without.0, with.1 - without.1)
}

/// Rank 0 puts `len` words to rank 1 `times` times under `lock`.
fn puts(bed: &Bed, lock: Lock, times: usize, len: usize) {
    if bed.window.rank() == 0 {
        bed.window.lock(1, lock).unwrap();
        (0..times).for_each(|time| bed.put(1, time * len, &vec![1; len]).unwrap());
        bed.window.unlock(1).unwrap();
    }
}

#[test]
fn small_puts_and_their_flush_are_one_round_trip() {
    assert_eq!(cost(2, |bed| puts(bed, Lock::Unchecked, 1, 1)), (2, 0));
    assert_eq!(cost(2, |bed| puts(bed, Lock::Unchecked, 64, 1)), (2, 0));
}

#[test]
fn a_long_put_is_the_transports_own() {
    assert_eq!(cost(2, |bed| puts(bed, Lock::Unchecked, 1, 1024)), (0, 2));
}

#[test]
fn an_unlock_travels_with_the_operations() {
    assert_eq!(cost(2, |bed| puts(bed, Lock::Exclusive, 1, 1)), (4, 0));
}

#[test]
fn lock_all_and_an_idle_flush_cost_the_same_in_any_job() {
    for ranks in [2, 16] {
        let messages = cost(ranks, |bed| {
            if bed.window.rank() == 1 {
                bed.window.lock_all(false).unwrap();
                bed.window.flush_all().and_then(|()| bed.window.unlock_all()).unwrap();
            }
        });
        assert_eq!(messages, (3, 0));
    }
}

#[test]
fn a_fence_takes_logarithmic_rounds() {
    assert_eq!(cost(16, |bed| bed.window.fence(Default::default()).unwrap()), (16 * 4, 0));
}
