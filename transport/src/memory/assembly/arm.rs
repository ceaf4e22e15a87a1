//! The instructions of 64-bit Arm, whose ordinary loads and stores take any alignment.

use std::arch::aarch64::uint8x16_t;
use std::arch::asm;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;

use super::lanes;

const VECTOR: usize = 16;

/// Defines a load and a store of one register, at a constant distance from a pointer.
macro_rules! access {
    ($load:ident, $store:ident, $type:ty, $class:ident, $suffix:literal, $name:literal) => {
        #[inline(always)]
        pub(super) unsafe fn $load<const AT: usize>(base: *const u8) -> $type {
            let value;
            // SAFETY: the caller lends these bytes, and the instruction touches no others.
            unsafe {
                asm!(concat!("ldr", $suffix, " ", $name, ", [{base}, #{at}]"), base = in(reg) base,
                    at = const AT, value = lateout($class) value,
                    options(nostack, readonly, preserves_flags));
            }
            value
        }

        #[inline(always)]
        pub(super) unsafe fn $store<const AT: usize>(base: *mut u8, value: $type) {
            // SAFETY: the caller lends these bytes, and the instruction touches no others.
            unsafe {
                asm!(concat!("str", $suffix, " ", $name, ", [{base}, #{at}]"), base = in(reg) base,
                    at = const AT, value = in($class) value, options(nostack, preserves_flags));
            }
        }
    };
}

access! { load1, store1, u8, reg, "b", "{value:w}" }
access! { load2, store2, u16, reg, "h", "{value:w}" }
access! { load4, store4, u32, reg, "", "{value:w}" }
access! { load8, store8, u64, reg, "", "{value}" }
access! { load16, store16, uint8x16_t, vreg, "", "{value:q}" }

/// A copy of more than one vector.
#[inline(never)]
pub(super) unsafe fn copy_long(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: `len > VECTOR`, and every vector starts at or before `len - VECTOR`.
    unsafe {
        store16::<0>(to, load16::<0>(from));
        let mut done = VECTOR - to.addr() % VECTOR;
        while done + 4 * VECTOR <= len {
            let (to, from) = (to.add(done), from.add(done));
            let (a, b) = (load16::<0>(from), load16::<16>(from));
            let (c, d) = (load16::<32>(from), load16::<48>(from));
            store16::<0>(to, a);
            store16::<16>(to, b);
            store16::<32>(to, c);
            store16::<48>(to, d);
            done += 4 * VECTOR;
        }
        while done + VECTOR < len {
            store16::<0>(to.add(done), load16::<0>(from.add(done)));
            done += VECTOR;
        }
        store16::<0>(to.add(len - VECTOR), load16::<0>(from.add(len - VECTOR)));
    }
}

#[inline(always)]
pub(in crate::memory) unsafe fn combine_vectors<T: Pod>(
    target: *mut u8,
    operand: *const u8,
    count: usize,
    f: &impl Fn(T, T) -> T,
) -> usize {
    if !VECTOR.is_multiple_of(size_of::<T>()) {
        return 0;
    }
    let vectors = count * size_of::<T>() / VECTOR;
    for at in (0..vectors).map(|index| index * VECTOR) {
        // SAFETY: the vector at `at` lies within the `count` values lent.
        unsafe {
            let (target, operand) = (target.add(at), operand.add(at));
            store16::<0>(target, lanes(load16::<0>(target), load16::<0>(operand), f));
        }
    }
    vectors * VECTOR / size_of::<T>()
}

#[inline(always)]
pub(in crate::memory) fn full_fence() {
    fence(Ordering::SeqCst);
}
