//! What `check/rt/runtime.c` calls, from within an instrumented program.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::sites::{self, Site};
use super::{Aside, PROGRAM, lock, order, runs};
use crate::native::Kind;

/// `struct library` of the runtime. A change to either needs a new `__farside_attach_N`.
#[repr(C)]
pub struct Library {
    is_on: AtomicBool,
    miss: unsafe extern "C" fn(usize, usize, usize, *mut *mut Site),
    span: extern "C" fn(usize, isize, usize, usize, Kind, usize),
    release: extern "C" fn(usize),
    acquire: extern "C" fn(usize),
}

static LIBRARY: Library =
    Library { is_on: AtomicBool::new(false), miss: sites::miss, span, release, acquire };

/// Announces the instrumented file that holds the address `module`.
pub fn attach(module: usize) -> &'static Library {
    let _aside = Aside::new();
    lock(&PROGRAM).instrumented.push(module);
    if is_on() {
        super::follow_new_files();
    }
    &LIBRARY
}

pub(super) fn is_on() -> bool {
    LIBRARY.is_on.load(Relaxed)
}

pub(super) fn turn(on: bool) {
    LIBRARY.is_on.store(on, Relaxed);
}

extern "C" fn span(first: usize, stride: isize, count: usize, len: usize, kind: Kind, pc: usize) {
    let access = runs::walk(first, stride, count, len, kind, pc);
    if count > 1 { sites::record_row(access) } else { sites::record(access) }
}

extern "C" fn release(address: usize) {
    order::release(address);
}

extern "C" fn acquire(address: usize) {
    order::acquire(address);
}
