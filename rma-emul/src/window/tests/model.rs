//! Random race-free programs give what a sequential model gives, on every backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use farside_transport::sim::{Fault, SimOptions};

use super::program::{Kind, Round, Step, Sync, generate};
use super::{Bed, FLAVORS};
use crate::Runtime;
use crate::datatype::{Buffer, Element};
use crate::testing::{backends, networks, on_backend, on_providers, on_shm, on_sim};
use crate::window::{FenceHints, Flavor, Lock, Place};

const UNTOUCHED: u64 = 0x5555_5555_5555_5555;

/// A step's buffers: its operand, and where it fetches to.
struct Buffers([Vec<u64>; 2]);

/// `values` where `step` has them at the origin.
fn laid_out(step: &Step, values: &[u64]) -> Vec<u64> {
    let mut buffer = vec![UNTOUCHED; 2 * step.values.len()];
    step.here.indices.iter().zip(values).for_each(|(&index, &value)| buffer[index] = value);
    buffer
}

fn issue(bed: &Bed, step: &Step) -> Buffers {
    let mut buffers = Buffers([laid_out(step, &step.values), laid_out(step, &[])]);
    let [operand, result] = buffers.0.each_mut().map(|words| Buffer {
        base: words.as_mut_ptr().cast(),
        count: step.here.count,
        datatype: &step.here.datatype,
    });
    let place = Place {
        datatype: &step.there.datatype,
        ..bed.place(step.target, step.at, step.there.count)
    };
    let window = &bed.window;
    // SAFETY: the caller keeps the buffers, untouched, until the epoch is over.
    unsafe {
        match step.kind {
            Kind::Put => window.put(operand, place),
            Kind::Get => window.get(result, place),
            Kind::Accumulate(op) => window.accumulate(operand, place, op),
            Kind::GetAccumulate(op) => window.get_accumulate(operand, result, place, op),
            Kind::Swap(compare) => {
                let compare = (&raw const compare).cast();
                window.compare_and_swap(
                    operand.base,
                    compare,
                    result.base,
                    Element::U64,
                    place.rank,
                    place.disp,
                )
            }
            Kind::Flush => window.flush(step.target),
        }
    }
    .unwrap();
    buffers
}

/// Runs this rank's part of `round`, and returns whether all that it sees is as in the model.
fn agrees(bed: &Bed, round: &Round) -> bool {
    let (window, everyone) = (&bed.window, bed.comm.group());
    let mut issued = Vec::new();
    let mut run = |target: Option<usize>| {
        let mine = round.steps.iter().filter(|step| step.origin == window.rank());
        let steps = mine.filter(|step| target.is_none_or(|target| target == step.target));
        issued.extend(steps.map(|step| (step, issue(bed, step))));
    };
    match round.sync {
        Sync::Fence => {
            window.fence(FenceHints::default()).unwrap();
            run(None);
            window.fence(FenceHints::default()).unwrap();
        }
        Sync::Groups => {
            window.post(everyone).and_then(|()| window.start(everyone)).unwrap();
            run(None);
            window.complete().and_then(|()| window.wait()).unwrap();
        }
        Sync::LockAll => {
            window.lock_all(false).unwrap();
            run(None);
            window.unlock_all().unwrap();
        }
        Sync::SharedLocks | Sync::ExclusiveLocks => (0..everyone.size()).for_each(|target| {
            let kind = if round.sync == Sync::SharedLocks { Lock::Shared } else { Lock::Exclusive };
            window.lock(target, kind).unwrap();
            run(Some(target));
            window.unlock(target).unwrap();
        }),
    }
    let fetches_agree = issued.iter().all(|(step, Buffers([_, result]))| {
        let fetches = matches!(step.kind, Kind::Get | Kind::GetAccumulate(_) | Kind::Swap(_));
        *result == laid_out(step, if fetches { &step.fetched } else { &[] })
    });
    (bed.settled() == round.after[window.rank()]) & fetches_agree
}

/// Runs the program of `seed` on `len` words, in a word window if the seed is odd, and returns the
/// kinds of epoch that went wrong on this rank.
fn mistakes(runtime: &Runtime, flavor: Flavor, seed: u64, len: usize) -> Vec<Sync> {
    let as_words = seed % 2 == 1;
    // On a network each word of a word window is an operation of its own.
    let rounds = generate(seed, runtime.size(), len, if as_words { 12 } else { len });
    let bed = Bed::new(runtime, flavor, len, as_words);
    let wrong =
        rounds.iter().filter(|round| !agrees(&bed, round)).map(|round| round.sync).collect();
    bed.free();
    wrong
}

fn long_and_short_programs_agree(runtime: &Runtime) {
    for (seed, flavor) in (0..12).zip(FLAVORS.into_iter().cycle()) {
        let wrong = mistakes(runtime, flavor, seed, [20_000, 64][seed as usize / 6]);
        assert_eq!(wrong, [], "seed {seed}, {flavor:?}, on {}", runtime.backend());
    }
}

#[test]
fn programs_agree_with_the_model_on_real_backends() {
    for settings in backends() {
        on_backend(&settings, 3, long_and_short_programs_agree);
    }
}

#[test]
fn programs_agree_with_the_model_on_each_provider_and_version() {
    on_providers(3, long_and_short_programs_agree);
}

#[test]
fn programs_agree_with_the_model_on_shared_windows() {
    on_shm(4, |runtime| {
        (0..4).for_each(|seed| assert_eq!(mistakes(runtime, Flavor::Shared, seed, 3000), []))
    });
}

#[test]
fn programs_agree_with_the_model_however_the_network_reorders() {
    for (network, options) in networks().into_iter().enumerate() {
        for (index, flavor) in (0..12).zip(FLAVORS.into_iter().cycle()) {
            let seed = 100 * network as u64 + index;
            on_sim(2 + index as usize / 4, seed, options, move |runtime| {
                assert_eq!(mistakes(runtime, flavor, seed, 400), [], "seed {seed}, {flavor:?}");
            });
        }
    }
}

#[test]
fn the_model_catches_a_flush_that_does_not_wait() {
    let mut options = SimOptions::default();
    options.fault = Some(Fault::HastyFlush);
    let caught = Arc::new(AtomicBool::new(false));
    for seed in (0..40).step_by(2).take_while(|_| !caught.load(Relaxed)) {
        let caught = caught.clone();
        on_sim(2, seed, options, move |runtime| {
            caught.fetch_or(!mistakes(runtime, Flavor::Allocated, seed, 64).is_empty(), Relaxed);
        });
    }
    assert!(caught.load(Relaxed));
}
