//! [`super`] in inline assembly, for x86-64 and 64-bit Arm. The contracts are those of `super`.

#[cfg_attr(target_arch = "aarch64", path = "arm.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
mod instructions;

use bytemuck::{Pod, bytes_of, bytes_of_mut, cast, pod_read_unaligned};
use instructions::*;
pub(super) use instructions::{combine_vectors, full_fence};

#[inline(always)]
pub(super) unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // The first and the last `$width` bytes, which cover any length up to twice that.
    macro_rules! ends {
        ($load:ident, $store:ident, $width:literal) => {{
            let (first, last) = ($load::<0>(from), $load::<0>(from.add(len - $width)));
            $store::<0>(to, first);
            $store::<0>(to.add(len - $width), last);
        }};
    }
    // SAFETY: each arm moves pieces no wider than `len`, from inside the first `len` bytes.
    unsafe {
        if len == 8 {
            store8::<0>(to, load8::<0>(from));
        } else if len > 32 {
            copy_long(to, from, len);
        } else if len == 4 {
            store4::<0>(to, load4::<0>(from));
        } else if len == 16 {
            store16::<0>(to, load16::<0>(from));
        } else if len > 16 {
            ends!(load16, store16, 16);
        } else if len > 8 {
            ends!(load8, store8, 8);
        } else if len > 4 {
            ends!(load4, store4, 4);
        } else if len > 1 {
            ends!(load2, store2, 2);
        } else if len == 1 {
            store1::<0>(to, load1::<0>(from));
        }
    }
}

#[inline(always)]
pub(super) unsafe fn load<T: Pod>(at: *const u8) -> T {
    // SAFETY: each arm reads the size of one `T`, which accepts any bytes.
    unsafe {
        match size_of::<T>() {
            1 => cast(load1::<0>(at)),
            2 => cast(load2::<0>(at)),
            4 => cast(load4::<0>(at)),
            8 => cast(load8::<0>(at)),
            16 => cast(load16::<0>(at)),
            size => {
                let mut value = T::zeroed();
                copy((&raw mut value).cast(), at, size);
                value
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn store<T: Pod>(at: *mut u8, value: T) {
    // SAFETY: each arm writes the size of one `T`, which has no padding.
    unsafe {
        match size_of::<T>() {
            1 => store1::<0>(at, cast(value)),
            2 => store2::<0>(at, cast(value)),
            4 => store4::<0>(at, cast(value)),
            8 => store8::<0>(at, cast(value)),
            16 => store16::<0>(at, cast(value)),
            size => copy(at, (&raw const value).cast(), size),
        }
    }
}

/// Combines two vectors lane by lane. It is plain Rust on private copies, which the compiler turns
/// into one vector instruction.
#[inline(always)]
fn lanes<V: Pod, T: Pod>(mut old: V, new: V, f: &impl Fn(T, T) -> T) -> V {
    let new = bytes_of(&new).chunks_exact(size_of::<T>());
    for (old, new) in bytes_of_mut(&mut old).chunks_exact_mut(size_of::<T>()).zip(new) {
        old.copy_from_slice(bytes_of(&f(pod_read_unaligned(old), pod_read_unaligned(new))));
    }
    old
}
