//! [`super`] for any processor, from relaxed atomics. The contracts are those of `super`.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use bytemuck::Pod;

/// An aligned value of up to 8 bytes moves whole, as programs that poll a flag count on.
pub(super) unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    let mut done = 0;
    while done < len {
        let (to, from) = (to.wrapping_add(done), from.wrapping_add(done).cast_mut());
        let width = 1 << (to.addr() | from.addr() | 8).trailing_zeros().min((len - done).ilog2());
        macro_rules! transfer {
            ($cell:ty) => {
                // SAFETY: `width` bytes are left, and are aligned on both sides. Relaxed loads are
                // allowed on read-only memory.
                unsafe {
                    let value = <$cell>::from_ptr(from.cast()).load(Relaxed);
                    <$cell>::from_ptr(to.cast()).store(value, Relaxed)
                }
            };
        }
        match width {
            8 => transfer!(AtomicU64),
            4 => transfer!(AtomicU32),
            2 => transfer!(AtomicU16),
            _ => transfer!(AtomicU8),
        }
        done += width;
    }
}

pub(super) unsafe fn load<T: Pod>(at: *const u8) -> T {
    let mut value = T::zeroed();
    // SAFETY: both sides hold one `T`, which accepts any bytes.
    unsafe { copy((&raw mut value).cast(), at, size_of::<T>()) };
    value
}

pub(super) unsafe fn store<T: Pod>(at: *mut u8, value: T) {
    // SAFETY: both sides hold one `T`, which has no padding.
    unsafe { copy(at, (&raw const value).cast(), size_of::<T>()) };
}

#[cfg_attr(test, allow(dead_code))]
pub(super) unsafe fn combine_vectors<T>(
    _target: *mut u8,
    _operand: *const u8,
    _count: usize,
    _f: &impl Fn(T, T) -> T,
) -> usize {
    0
}

pub(super) fn full_fence() {
    fence(SeqCst);
}
