//! The instructions of x86-64.

use std::arch::x86_64::{__cpuid, __m128i, __m256i};
use std::arch::{asm, is_x86_feature_detected};
use std::sync::LazyLock;

use bytemuck::Pod;

use super::lanes;

/// From here up a copy goes the way that suits the processor.
const LARGE: usize = 32 * 1024;
/// From here up the data would only push everything else out of the caches.
const STREAM_FROM: usize = 32 << 20;
const VECTOR: usize = 32;

/// Defines a load and a store of one register, at a constant distance from a pointer.
macro_rules! access {
    ($(#[$attribute:meta])* $load:ident, $store:ident, $type:ty, $class:ident, $mov:literal, $name:literal) => {
        $(#[$attribute])*
        pub(super) unsafe fn $load<const AT: usize>(base: *const u8) -> $type {
            let value;
            // SAFETY: the caller lends these bytes, and the instruction touches no others.
            unsafe {
                asm!(concat!($mov, " ", $name, ", [{base} + {at}]"), base = in(reg) base,
                    at = const AT, value = lateout($class) value,
                    options(nostack, readonly, preserves_flags));
            }
            value
        }

        $(#[$attribute])*
        pub(super) unsafe fn $store<const AT: usize>(base: *mut u8, value: $type) {
            // SAFETY: the caller lends these bytes, and the instruction touches no others.
            unsafe {
                asm!(concat!($mov, " [{base} + {at}], ", $name), base = in(reg) base,
                    at = const AT, value = in($class) value, options(nostack, preserves_flags));
            }
        }
    };
}

access! { #[inline(always)] load1, store1, u8, reg_byte, "mov", "{value}" }
access! { #[inline(always)] load2, store2, u16, reg, "mov", "{value:x}" }
access! { #[inline(always)] load4, store4, u32, reg, "mov", "{value:e}" }
access! { #[inline(always)] load8, store8, u64, reg, "mov", "{value}" }
access! { #[inline(always)] load16, store16, __m128i, xmm_reg, "movups", "{value}" }
access! {
    #[inline] #[target_feature(enable = "avx2")]
    load32, store32, __m256i, ymm_reg, "vmovdqu", "{value}"
}

/// A copy of more than one vector.
#[inline(never)]
pub(super) unsafe fn copy_long(to: *mut u8, from: *const u8, len: usize) {
    // Intel's string copy skips reading the lines that it overwrites, and is what glibc picks
    // there. On Zen 3 it is no faster than vectors, and at some alignments 15 times slower.
    static STRINGS_ARE_FAST: LazyLock<bool> =
        LazyLock::new(|| __cpuid(0).ebx.to_le_bytes() == *b"Genu");
    // SAFETY: the vector loops have their feature and more than one vector. The string copy moves
    // exactly the `len` bytes lent, upwards, as Rust keeps the direction flag clear.
    unsafe {
        if !is_x86_feature_detected!("avx2")
            || (LARGE..STREAM_FROM).contains(&len) && *STRINGS_ARE_FAST
        {
            asm!("rep movsb", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") len => _,
                options(nostack, preserves_flags));
        } else if len < STREAM_FROM {
            copy_vectors(to, from, len);
        } else {
            stream_vectors(to, from, len);
        }
    }
}

/// A copy of several vectors, past the caches.
#[target_feature(enable = "avx2")]
unsafe fn stream_vectors(to: *mut u8, from: *const u8, len: usize) {
    let start = VECTOR - to.addr() % VECTOR;
    // SAFETY: every vector starts at or before `len - VECTOR`, and the streamed ones are aligned.
    // The fence makes them as visible as ordinary stores before anything else happens.
    unsafe {
        for at in (start..len - VECTOR).step_by(VECTOR) {
            asm!("vmovntdq [{to}], {value}", to = in(reg) to.add(at),
                value = in(ymm_reg) load32::<0>(from.add(at)), options(nostack, preserves_flags));
        }
        asm!("sfence", options(nostack, preserves_flags));
        for at in [0, len - VECTOR] {
            store32::<0>(to.add(at), load32::<0>(from.add(at)));
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn copy_vectors(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: `len > VECTOR`, and every vector starts at or before `len - VECTOR`.
    unsafe {
        store32::<0>(to, load32::<0>(from));
        // A store that straddles two cache lines costs more than such a load.
        let mut done = VECTOR - to.addr() % VECTOR;
        while done + 4 * VECTOR <= len {
            let (to, from) = (to.add(done), from.add(done));
            let (a, b) = (load32::<0>(from), load32::<32>(from));
            let (c, d) = (load32::<64>(from), load32::<96>(from));
            store32::<0>(to, a);
            store32::<32>(to, b);
            store32::<64>(to, c);
            store32::<96>(to, d);
            done += 4 * VECTOR;
        }
        while done + VECTOR < len {
            store32::<0>(to.add(done), load32::<0>(from.add(done)));
            done += VECTOR;
        }
        store32::<0>(to.add(len - VECTOR), load32::<0>(from.add(len - VECTOR)));
    }
}

#[inline(always)]
pub(in crate::memory) unsafe fn combine_vectors<T: Pod>(
    target: *mut u8,
    operand: *const u8,
    count: usize,
    f: &impl Fn(T, T) -> T,
) -> usize {
    let vectors = count * size_of::<T>() / VECTOR;
    if !VECTOR.is_multiple_of(size_of::<T>()) || vectors == 0 || !is_x86_feature_detected!("avx2") {
        return 0;
    }
    // SAFETY: the feature is there, and these vectors lie within the `count` values lent.
    unsafe { combine_avx2(target, operand, vectors, f) };
    vectors * VECTOR / size_of::<T>()
}

#[target_feature(enable = "avx2")]
unsafe fn combine_avx2<T: Pod>(
    mut target: *mut u8,
    mut operand: *const u8,
    vectors: usize,
    f: &impl Fn(T, T) -> T,
) {
    // SAFETY: the pointers pass over `vectors` vectors, all lent by the caller.
    unsafe {
        for _ in 0..vectors / 2 {
            let first = lanes(load32::<0>(target), load32::<0>(operand), f);
            let second = lanes(load32::<32>(target), load32::<32>(operand), f);
            store32::<0>(target, first);
            store32::<32>(target, second);
            (target, operand) = (target.add(2 * VECTOR), operand.add(2 * VECTOR));
        }
        if vectors % 2 == 1 {
            store32::<0>(target, lanes(load32::<0>(target), load32::<0>(operand), f));
        }
    }
}

/// A locked instruction orders as `mfence` does for ordinary memory, in a fraction of the time.
#[inline(always)]
pub(in crate::memory) fn full_fence() {
    // SAFETY: it adds zero to a word of this thread's stack, below anything that is in use.
    unsafe { asm!("lock add dword ptr [rsp - 8], 0") }
}
