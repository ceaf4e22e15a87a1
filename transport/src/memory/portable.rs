//! [`super`] for any processor, from relaxed atomics. The contracts are those of `super`.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize, fence};

use bytemuck::Pod;

const WORD: usize = size_of::<usize>();

pub(super) unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    let mut done = 0;
    while done < len {
        // SAFETY: `done < len`; a word is moved only if it fits and is aligned on both sides.
        // Relaxed loads are allowed on read-only memory.
        unsafe {
            let (to, from) = (to.add(done), from.add(done).cast_mut());
            if len - done >= WORD && (to.addr() | from.addr()).is_multiple_of(WORD) {
                let word = AtomicUsize::from_ptr(from.cast()).load(Relaxed);
                AtomicUsize::from_ptr(to.cast()).store(word, Relaxed);
                done += WORD;
            } else {
                AtomicU8::from_ptr(to).store(AtomicU8::from_ptr(from).load(Relaxed), Relaxed);
                done += 1;
            }
        }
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

#[cfg(not(target_arch = "x86_64"))]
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
