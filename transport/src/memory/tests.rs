#[path = "portable.rs"]
mod portable;

use super::*;
use crate::{Atomic, AtomicOp, Scalar};

fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn copies_move_exactly_the_bytes_asked_at_any_alignment() {
    let source = noise(70_000, 1);
    let copies: [unsafe fn(*mut u8, *const u8, usize); 2] = [copy, portable::copy];
    for len in (0..300).chain([4095, 4096, 4097, 32_767, 32_768, 65_537]) {
        for (to, from) in [(0, 0), (1, 0), (0, 3), (8, 16), (4, 8), (2, 6), (31, 7), (33, 33)] {
            let mut expected = vec![0xAA; len + 100];
            expected[to..to + len].copy_from_slice(&source[from..from + len]);
            for copy in copies {
                let mut actual = vec![0xAA; len + 100];
                // SAFETY: both vectors hold `len` bytes past these offsets.
                unsafe { copy(actual[to..].as_mut_ptr(), source[from..].as_ptr(), len) };
                assert!(actual == expected, "{len} bytes from offset {from} to offset {to}");
            }
        }
    }
}

#[test]
fn a_copy_larger_than_the_caches_is_whole() {
    let source = noise((32 << 20) + 77, 5);
    let mut copied = vec![0; source.len() + 6];
    // SAFETY: `copied` holds all of `source` after its third byte.
    unsafe { copy(copied[3..].as_mut_ptr(), source.as_ptr(), source.len()) };
    assert!(copied == [&[0; 3], &source[..], &[0; 3]].concat());
}

#[test]
fn strided_copies_leave_the_gaps_alone() {
    let source = noise(1000, 2);
    for (len, count) in [(4, 9), (8, 4), (16, 7), (3, 1), (40, 6), (8, 0)] {
        let (mut actual, mut expected) = (vec![0; 1000], vec![0; 1000]);
        for block in 0..count {
            expected[900 - 50 * block..][..len].copy_from_slice(&source[41 * block..][..len]);
        }
        // SAFETY: the loop above indexed the same blocks.
        unsafe { copy_strided(actual.as_mut_ptr().add(900), -50, source.as_ptr(), 41, len, count) };
        assert_eq!(actual, expected, "{count} blocks of {len}");
    }
}

#[test]
fn values_survive_a_store_and_a_load_by_either_twin() {
    fn check<T: Pod + PartialEq + std::fmt::Debug>(value: T) {
        let mut room = [0u8; 64];
        // SAFETY: every `T` below fits in the 63 bytes after the first.
        unsafe {
            let at = room.as_mut_ptr().add(1);
            store(at, value);
            assert_eq!(portable::load::<T>(at), value);
            portable::store(at, T::zeroed());
            portable::full_fence();
            assert_eq!(load::<T>(at), T::zeroed());
        }
    }
    check(0xABu8);
    check(0xABCDu16);
    check(1.5f32);
    check(u64::MAX - 1);
    check([1u64, 2]);
    check([7u32; 11]);
}

#[test]
fn combine_agrees_with_a_scalar_loop() {
    let (old, operand) = (noise(500, 3), noise(500, 4));
    let value =
        |bytes: &[u8], index: usize| bytemuck::pod_read_unaligned(&bytes[1 + 4 * index..][..4]);
    for count in 0..100 {
        let (mut actual, mut expected) = (old.clone(), old.clone());
        for index in 0..count {
            let difference = u32::wrapping_sub(value(&old, index), value(&operand, index));
            expected[1 + 4 * index..][..4].copy_from_slice(&difference.to_ne_bytes());
        }
        // SAFETY: both vectors hold 124 values after their first byte.
        unsafe {
            combine(actual[1..].as_mut_ptr(), operand[1..].as_ptr(), count, u32::wrapping_sub)
        };
        assert_eq!(actual, expected, "{count} values");
    }
}

#[test]
fn atomics_follow_their_scalar() {
    let minus_one = u64::from(u32::MAX);
    for (scalar, op, old, operand, new) in [
        (Scalar::I32, AtomicOp::Min, 5, minus_one, minus_one),
        (Scalar::U32, AtomicOp::Min, 5, minus_one, 5),
        (Scalar::U32, AtomicOp::Sum, 2, minus_one, 1),
        (Scalar::I64, AtomicOp::Max, u64::MAX, 3, 3),
        (Scalar::F64, AtomicOp::Sum, 1.5f64.to_bits(), 2f64.to_bits(), 3.5f64.to_bits()),
        (Scalar::U64, AtomicOp::Xor, 6, 3, 5),
        (Scalar::U64, AtomicOp::CompareSwap, 0, 9, 9),
        (Scalar::U64, AtomicOp::CompareSwap, 1, 9, 1),
    ] {
        let mut word: u64 = old;
        // SAFETY: `word` is aligned and as large as any scalar.
        let fetched =
            unsafe { atomic((&raw mut word).cast(), Atomic::new(0, scalar, op, operand)) };
        assert_eq!((fetched, word), (old, new), "{op:?} of {scalar:?}");
    }
}
