//! What the checkers' fuzz targets share. See `farside_transport::fuzz`.

use farside_rma::{Rank, Runtime};
use farside_transport::Job;
use farside_transport::bootstrap::Threads;
use farside_transport::fuzz::{Input, Strings};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The targets of this crate.
#[cfg(fuzzing)]
pub const TARGETS: &[(&str, farside_transport::fuzz::Target)] =
    &[("deadlock", crate::deadlock::fuzz::messages), ("race", crate::race::fuzz::packets)];

pub(crate) const RANKS: usize = 4;

/// A rank whose peers are silent.
pub(crate) fn lone_rank(rank: Rank) -> Runtime {
    let launcher = Threads::group(RANKS).swap_remove(rank);
    let mut job = Job::new(Strings::default().puppet(), Box::new(launcher));
    job.crowded = true;
    Runtime::without_helper(job)
}

/// One of so many `variants`, and then numbers that are mostly small enough to be variants and
/// lengths themselves.
pub(crate) fn serialized(input: &mut Input, variants: usize) -> Vec<u8> {
    let mut bytes = vec![input.below(variants) as u8];
    for _ in 0..input.pick(&[3, 6, 20, 60]) {
        let usual = input.pick(&[2, 2, 2, 6]);
        bytes = postcard::to_extend(&input.number(usual), bytes).unwrap();
    }
    bytes.extend([0; 30]);
    bytes
}

/// The bytes of the value that `bytes` start with, which must read back the same.
pub(crate) fn reencoded<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<Vec<u8>> {
    let again = |bytes: &[u8]| postcard::to_allocvec(&postcard::from_bytes::<T>(bytes).ok()?).ok();
    again(bytes).inspect(|written| assert_eq!(again(written).as_ref(), Some(written)))
}
