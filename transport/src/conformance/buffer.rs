//! The bytes that checks move and compare.

use std::thread;

use crate::{LocalSpan, memory};

/// Bytes that a transport may be touching. A failed check leaks them, as it may still be.
pub(super) struct Buffer(LocalSpan);

impl Buffer {
    /// A copy of `bytes`, aligned for any element.
    pub(super) fn new(bytes: &[u8]) -> Self {
        let words = Box::into_raw(vec![0u64; bytes.len().div_ceil(8)].into_boxed_slice());
        let buffer = Self(LocalSpan::new(words.cast(), bytes.len()));
        write(buffer.0, bytes);
        buffer
    }

    pub(super) fn all(&self) -> LocalSpan {
        self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !thread::panicking() {
            let words = std::ptr::slice_from_raw_parts_mut(
                self.0.base.cast::<u64>(),
                self.0.len.div_ceil(8),
            );
            // SAFETY: `new` allocated these words, and checks wait for their operations.
            drop(unsafe { Box::from_raw(words) });
        }
    }
}

// Every span in this suite is a `Buffer` or a region, or part of one, and checks keep those until
// all ranks have done with them. That is the proof of each `unsafe` block that cites "live spans".

pub(super) fn part(span: LocalSpan, offset: usize, len: usize) -> LocalSpan {
    assert!(offset + len <= span.len);
    LocalSpan::new(span.base.wrapping_add(offset), len)
}

pub(super) fn read(span: LocalSpan) -> Vec<u8> {
    let mut bytes = vec![0; span.len];
    // SAFETY: live spans.
    unsafe { memory::copy(bytes.as_mut_ptr(), span.base, span.len) };
    bytes
}

pub(super) fn write(span: LocalSpan, bytes: &[u8]) {
    assert_eq!(span.len, bytes.len());
    // SAFETY: live spans.
    unsafe { memory::copy(span.base, bytes.as_ptr(), span.len) };
}

/// `len` bytes that depend on `seed`.
pub(super) fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

#[track_caller]
pub(super) fn assert_holds(span: LocalSpan, expected: &[u8], what: impl std::fmt::Display) {
    assert_eq!(span.len, expected.len());
    if let Some(at) = read(span).iter().zip(expected).position(|(a, b)| a != b) {
        panic!("{what}: byte {at} of {} is wrong", span.len);
    }
}
