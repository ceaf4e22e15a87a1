//! Runs the target that `FUZZ_TARGET` names. Without one, it lists them.
#![no_main]

#[allow(dead_code)]
#[path = "../../cli/src/run/pmi.rs"]
mod pmi;
#[path = "../../cli/src/run/fuzz.rs"]
mod pmi_fuzz;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::LazyLock;

use farside_transport::fuzz::{Input, Target};

/// Refuses what only a claim in the input could ask for, which aborts. Pages that are never touched
/// would escape libFuzzer's own limit.
struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;
const LARGEST_ALLOCATION: usize = 64 << 20;

// SAFETY: it refuses, or is the system's allocator.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGEST_ALLOCATION {
            return std::ptr::null_mut();
        }
        // SAFETY: the contracts are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the contracts are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let all = [
        farside_transport::fuzz::TARGETS,
        farside_rma::fuzz::TARGETS,
        farside_snapshot::fuzz::TARGETS,
        farside_check::fuzz::TARGETS,
        &[("pmi-server", pmi_fuzz::requests)],
    ]
    .concat();
    let Ok(wanted) = std::env::var("FUZZ_TARGET") else {
        all.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0)
    };
    all.iter().find(|(name, _)| *name == wanted).expect("there is no such target").1
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&TARGET), |bytes: &[u8]| {
    TARGET(&mut Input(bytes));
});
