//! The C library's functions on memory and strings, as the loads and stores that they stand for.
//!
//! `cli/src/cc/instrument.rs` keeps the compiler from expanding them.

use super::hook::{Hook, hooks};
use super::{Aside, entry, is_programs, pthreads, runs, sites, trap};
use crate::native::Kind::{self, Load, Store};

/// A call's accesses, which count as made at its line.
struct Call {
    pc: usize,
}

impl Call {
    fn access(&self, kind: Kind, start: usize, len: usize) {
        if entry::is_on() && is_programs(self.pc) {
            sites::record(runs::walk(start, 0, 1, len, kind, self.pc));
        }
    }

    fn copy(&self, to: usize, from: usize, len: usize) {
        self.access(Load, from, len);
        self.access(Store, to, len);
    }

    /// Both are read up to the first difference, and as strings up to their end.
    fn compare(&self, left: usize, right: usize, most: usize) {
        // SAFETY: the real function reads the same bytes.
        let byte = |start: usize, at| unsafe { (start as *const u8).add(at).read_volatile() };
        let last = (0..most).find(|&at| byte(left, at) != byte(right, at) || byte(left, at) == 0);
        for start in [left, right] {
            self.access(Load, start, last.map_or(most, |last| last + 1));
        }
    }
}

/// Runs `work` with no trap in its way.
fn call(pc: usize, work: impl FnOnce(Call) -> usize) -> usize {
    let _aside = trap::is_on().then(Aside::new);
    work(Call { pc })
}

fn length(string: usize, most: usize) -> usize {
    // SAFETY: the real function reads the same bytes.
    unsafe { libc::strnlen(string as _, most.min(isize::MAX as usize)) }
}

/// The bytes that a system call says it has moved.
fn moved(result: usize) -> usize {
    (result as isize).max(0) as usize
}

pub(super) fn hooks() -> Vec<Hook> {
    hooks! { caller:
        fn memcpy | memmove | mempcpy | __memcpy_chk | __memmove_chk | __mempcpy_chk
            (to, from, len, a, b, pc) = |real| call(pc, |call| {
            call.copy(to, from, len);
            real(to, from, len, a, b, pc)
        });
        fn bcopy (from, to, len, a, b, pc) = |real| call(pc, |call| {
            call.copy(to, from, len);
            real(from, to, len, a, b, pc)
        });
        fn memset | __memset_chk (to, byte, len, a, b, pc) = |real| call(pc, |call| {
            call.access(Store, to, len);
            real(to, byte, len, a, b, pc)
        });
        fn bzero | explicit_bzero (to, len, a, b, c, pc) = |real| call(pc, |call| {
            call.access(Store, to, len);
            real(to, len, a, b, c, pc)
        });
        fn memcmp | bcmp | __memcmpeq (left, right, len, a, b, pc) = |real| call(pc, |call| {
            call.access(Load, left, len);
            call.access(Load, right, len);
            real(left, right, len, a, b, pc)
        });
        fn memchr (start, byte, len, a, b, pc) = |real| call(pc, |call| {
            let found = real(start, byte, len, a, b, pc);
            call.access(Load, start, if found == 0 { len } else { found - start + 1 });
            found
        });
        fn strlen (string, a, b, c, d, pc) = |real| call(pc, |call| {
            let len = real(string, a, b, c, d, pc);
            call.access(Load, string, len + 1);
            len
        });
        fn strnlen (string, most, a, b, c, pc) = |real| call(pc, |call| {
            let len = real(string, most, a, b, c, pc);
            call.access(Load, string, most.min(len + 1));
            len
        });
        fn strcpy | stpcpy | __strcpy_chk | __stpcpy_chk (to, from, a, b, c, pc) = |real| {
            call(pc, |call| {
                call.copy(to, from, length(from, usize::MAX) + 1);
                real(to, from, a, b, c, pc)
            })
        };
        fn strncpy | stpncpy | __strncpy_chk | __stpncpy_chk (to, from, len, a, b, pc) = |real| call(pc, |call| {
            call.access(Load, from, len.min(length(from, len) + 1));
            call.access(Store, to, len);
            real(to, from, len, a, b, pc)
        });
        fn strcat | __strcat_chk (to, from, a, b, c, pc) = |real| call(pc, |call| {
            let kept = length(to, usize::MAX);
            call.access(Load, to, kept);
            call.copy(to + kept, from, length(from, usize::MAX) + 1);
            real(to, from, a, b, c, pc)
        });
        fn strncat | __strncat_chk (to, from, most, a, b, pc) = |real| call(pc, |call| {
            let (kept, added) = (length(to, usize::MAX), length(from, most));
            call.access(Load, to, kept);
            call.access(Load, from, most.min(added + 1));
            call.access(Store, to + kept, added + 1);
            real(to, from, most, a, b, pc)
        });
        fn strdup | strrchr (string, a, b, c, d, pc) = |real| call(pc, |call| {
            call.access(Load, string, length(string, usize::MAX) + 1);
            real(string, a, b, c, d, pc)
        });
        fn strndup (string, most, a, b, c, pc) = |real| call(pc, |call| {
            call.access(Load, string, most.min(length(string, most) + 1));
            real(string, most, a, b, c, pc)
        });
        fn strchr (string, byte, a, b, c, pc) = |real| call(pc, |call| {
            let found = real(string, byte, a, b, c, pc);
            let before = if found == 0 { length(string, usize::MAX) } else { found - string };
            call.access(Load, string, before + 1);
            found
        });
        fn wmemcpy | wmemmove | __wmemcpy_chk | __wmemmove_chk (to, from, count, a, b, pc) = |real| {
            call(pc, |call| {
                call.copy(to, from, count * size_of::<libc::wchar_t>());
                real(to, from, count, a, b, pc)
            })
        };
        fn wmemset | __wmemset_chk (to, letter, count, a, b, pc) = |real| call(pc, |call| {
            call.access(Store, to, count * size_of::<libc::wchar_t>());
            real(to, letter, count, a, b, pc)
        });
        fn qsort | qsort_r (items, count, size, a, b, pc) = |real| {
            Call { pc }.access(Store, items, if count > 1 { count * size } else { 0 });
            real(items, count, size, a, b, pc)
        };
        fn strcmp (left, right, a, b, c, pc) = |real| call(pc, |call| {
            call.compare(left, right, usize::MAX);
            real(left, right, a, b, c, pc)
        });
        fn strncmp (left, right, most, a, b, pc) = |real| call(pc, |call| {
            call.compare(left, right, most);
            real(left, right, most, a, b, pc)
        });
        fn fread (to, size, count, file, a, pc) = |real| {
            let done = real(to, size, count, file, a, pc);
            Call { pc }.access(Store, to, size * done);
            done
        };
        fn read | pread | pread64 | __read_chk | __pread_chk | __pread64_chk
            (descriptor, to, len, a, b, pc) = |real| {
            let done = real(descriptor, to, len, a, b, pc);
            pthreads::after_reading();
            Call { pc }.access(Store, to, moved(done));
            done
        };
        // Its reader may act before it returns.
        fn write | pwrite | pwrite64 (descriptor, from, len, a, b, pc) = |real| {
            Call { pc }.access(Load, from, len);
            pthreads::before_writing(descriptor);
            real(descriptor, from, len, a, b, pc)
        };
        fn fwrite (from, size, count, file, a, pc) = |real| {
            let done = real(from, size, count, file, a, pc);
            Call { pc }.access(Load, from, size * done);
            done
        };
    }
}
