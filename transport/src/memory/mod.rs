//! The only code that touches memory which a peer may be writing.
//!
//! Every access is inline assembly or a relaxed atomic, so the compiler assumes nothing about the
//! bytes: a race yields unspecified values and nothing worse. No function needs aligned memory
//! unless it says so.
#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[path = "assembly/mod.rs"]
mod arch;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "portable.rs"]
mod arch;
mod atomics;
#[cfg(test)]
mod tests;

pub use atomics::atomic;
use bytemuck::Pod;

/// Copies `len` bytes. If the two ranges overlap, the bytes written are unspecified.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise is the callee's contract.
    unsafe { arch::copy(to, from, len) }
}

/// Copies `count` blocks of `len` bytes, which start a stride apart on each side.
///
/// # Safety
/// Every block at `from` is readable and every block at `to` writable.
#[inline]
pub unsafe fn copy_strided(
    to: *mut u8,
    to_stride: isize,
    from: *const u8,
    from_stride: isize,
    len: usize,
    count: usize,
) {
    // Inlined once for each common length, so that those loops hold no branch on it.
    macro_rules! blocks {
        ($len:expr) => {{
            let (mut to, mut from) = (to, from);
            let mut step = || {
                // SAFETY: called `count` times in all, once for each block that the caller lends.
                unsafe { copy(to, from, $len) };
                (to, from) = (to.wrapping_offset(to_stride), from.wrapping_offset(from_stride));
            };
            for _ in 0..count / 4 {
                step();
                step();
                step();
                step();
            }
            (0..count % 4).for_each(|_| step());
        }};
    }
    match len {
        4 => blocks!(4),
        8 => blocks!(8),
        16 => blocks!(16),
        _ => blocks!(len),
    }
}

/// Reads a value.
///
/// # Safety
/// `at` is readable for one `T`.
#[inline(always)]
pub unsafe fn load<T: Pod>(at: *const u8) -> T {
    // SAFETY: the caller's promise is the callee's contract.
    unsafe { arch::load(at) }
}

/// Writes a value.
///
/// # Safety
/// `at` is writable for one `T`.
#[inline(always)]
pub unsafe fn store<T: Pod>(at: *mut u8, value: T) {
    // SAFETY: the caller's promise is the callee's contract.
    unsafe { arch::store(at, value) }
}

/// Sets `target[i] = f(target[i], operand[i])`, with vector instructions where `T` allows.
///
/// # Safety
/// `target` is readable and writable, and `operand` readable, for `count` values.
#[inline(always)]
pub unsafe fn combine<T: Pod>(
    target: *mut u8,
    operand: *const u8,
    count: usize,
    f: impl Fn(T, T) -> T,
) {
    // SAFETY: the caller's promise is the callee's contract. It does the start, if anything.
    let done = unsafe { arch::combine_vectors(target, operand, count, &f) };
    for at in (done..count).map(|index| index * size_of::<T>()) {
        // SAFETY: the value at `at` is one of the `count` that the caller lends.
        unsafe { store(target.add(at), f(load(target.add(at)), load(operand.add(at)))) };
    }
}

/// Orders all earlier loads and stores before all later ones.
#[inline(always)]
pub fn full_fence() {
    arch::full_fence();
}

/// Completes this thread's copies from a peer's memory, which on Arm a later access could overtake.
#[inline(always)]
pub fn finish_loads() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
}

/// Reads a value of 4 or 8 bytes into the low bits of a word.
///
/// # Safety
/// `at` is readable for `size` bytes, and `size` is 4 or 8.
#[inline(always)]
pub unsafe fn load_word(at: *const u8, size: usize) -> u64 {
    // SAFETY: each branch reads `size` bytes.
    unsafe { if size == 8 { load::<u64>(at) } else { load::<u32>(at).into() } }
}

/// Writes the low `size` bytes of `word`.
///
/// # Safety
/// `at` is writable for `size` bytes, and `size` is 4 or 8.
#[inline(always)]
pub unsafe fn store_word(at: *mut u8, size: usize, word: u64) {
    // SAFETY: each branch writes `size` bytes.
    unsafe { if size == 8 { store(at, word) } else { store(at, word as u32) } }
}
