//! Memory that is freed or popped starts again with no history.

use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

use super::hook::{Hook, hooks};
use super::object::Object;
use super::{Aside, entry, is_programs, order, runs, sites, trap};
use crate::native::{self, Kind};

/// How much of a stack is looked at, as the main thread's may have no limit.
const DEEPEST: usize = 64 << 20;

pub(super) fn hooks(all: &[Object]) -> Vec<Hook> {
    let home = |name| Object::find(name, all).map(|at| all.iter().position(|it| it.holds(at)));
    if home(c"free") != home(c"malloc_usable_size") {
        native::note("the program's allocator has no malloc_usable_size, so its frees went unseen");
        return Vec::new();
    }
    hooks! { caller:
        fn free | realloc | reallocarray (block, a, b, c, d, pc) = |real| {
            if block != 0 && entry::is_on() {
                // SAFETY: the program is giving this block back to the same allocator.
                give_up(block, unsafe { libc::malloc_usable_size(block as _) }, pc);
            }
            real(block, a, b, c, d, pc)
        };
        fn munmap (start, len, a, b, c, pc) = |real| {
            give_up(start, len, pc);
            real(start, len, a, b, c, pc)
        };
    }
}

/// To an operation that is still pending there, it is as bad as a store.
fn give_up(start: usize, len: usize, pc: usize) {
    if !entry::is_on() || !is_programs(pc) {
        return;
    }
    if sites::is_watched(start, len) {
        sites::record(runs::walk(start, 0, 1, len, Kind::Store, pc));
        trap::unwatch(start, len);
    }
    order::forget(start, len);
}

/// An address in the caller's frame.
#[inline(always)]
pub(super) fn here() -> usize {
    let mark = 0_u8;
    std::hint::black_box(&raw const mark).addr()
}

/// Another strand takes over this thread's variables, and its stack below `top`.
pub(super) fn hand_over_thread(top: usize) {
    static THREAD_LOCAL_BYTES: LazyLock<usize> =
        LazyLock::new(|| Object::all().iter().map(Object::thread_local_bytes).sum());
    thread_local! {
        static STACK: OnceCell<Range<usize>> = const { OnceCell::new() };
    }
    let _aside = Aside::new();
    let stack = STACK.with(|known| known.get_or_init(stack).clone());
    let top = top.min(stack.end);
    let bottom = stack.start.max(top.saturating_sub(DEEPEST));
    order::forget(bottom, top.saturating_sub(bottom));
    // SAFETY: it has no preconditions. On x86-64 the variables lie just below that address.
    let descriptor = unsafe { libc::pthread_self() } as usize;
    order::forget(descriptor.saturating_sub(*THREAD_LOCAL_BYTES), *THREAD_LOCAL_BYTES);
}

fn stack() -> Range<usize> {
    let (mut attributes, mut start, mut len) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start.addr()..start.addr() + len
}
