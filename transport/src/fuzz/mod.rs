//! What this workspace's fuzz targets share. It is no part of the crate's interface.
//!
//! A target is a function in a module `fuzz` beside the code that it tries. It builds bad input from
//! an [`Input`], panics if the code misbehaves, and returns whether the input was accepted. Tests
//! give it [`seeded`] bytes, and `scripts/fuzz` those of libFuzzer.
#![allow(missing_docs)]

mod puppet;

pub use puppet::{Guarded, Strings};

/// The targets of this crate.
#[cfg(fuzzing)]
pub const TARGETS: &[(&str, Target)] = &[
    ("addresses", crate::endpoint::fuzz::addresses),
    ("endpoint", crate::endpoint::fuzz::messages),
    ("pmi-client", crate::bootstrap::fuzz::replies),
    ("ring", crate::shm::fuzz::ring),
    ("board", crate::shm::fuzz::board),
];

pub type Target = fn(&mut Input) -> bool;

/// Bytes to make choices by. Once they run out, every choice is the first.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn has_more(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    /// A number below `end`, which is at most 65,536.
    pub fn below(&mut self, end: usize) -> usize {
        let high = if end > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % end
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly a number below `usual`. Otherwise it is beside a power of two, negative, or anything.
    pub fn number(&mut self, usual: usize) -> u64 {
        match self.byte() {
            ..232 => self.below(usual) as u64,
            232..244 => (1u64 << self.below(64)).wrapping_add(self.below(3) as u64).wrapping_sub(1),
            244..252 => (self.below(usual) as u64).wrapping_neg(),
            252.. => u64::from_le_bytes([(); 8].map(|()| self.byte())),
        }
    }

    /// Up to `most` bytes.
    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.below(most + 1).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// `len` bytes that differ from their neighbours, at the cost of one.
    pub fn pattern(&mut self, len: usize) -> Vec<u8> {
        let first = self.byte();
        (0..len).map(|index| first.wrapping_add((index % 251) as u8)).collect()
    }

    /// Now and then cuts, lengthens or changes `bytes`. Returns whether it may have.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) -> bool {
        let at = |input: &mut Self| input.below(bytes.len().clamp(1, 1 << 16));
        match self.byte() {
            ..232 => return false,
            232..238 => bytes.truncate(at(self)),
            238..244 => bytes.extend(self.bytes(40)),
            244..254 => {
                let at = at(self);
                bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = self.byte());
            }
            254.. => *bytes = self.bytes(255).into(),
        }
        true
    }
}

/// Tries `target` on `runs` random inputs, of which it must accept some and refuse some.
pub fn seeded(runs: u64, target: Target) {
    let accepts = |&seed: &u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = vec![0; 8 << random.usize(..7)];
        random.fill(&mut bytes);
        std::panic::catch_unwind(|| target(&mut Input(&bytes)))
            .unwrap_or_else(|_| panic!("seed {seed}"))
    };
    let accepted = (0..runs).filter(accepts).count() as u64;
    assert!((runs / 50..runs).contains(&accepted), "{accepted} of {runs} inputs were accepted");
}
