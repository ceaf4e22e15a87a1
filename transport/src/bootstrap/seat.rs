//! Telling a rank from a program that it has started.
//!
//! Such a program inherits the launcher's variables. If it used them, it would claim the rank's seat
//! in the job, and wait for ever for peers that have joined already.
//!
//! So a rank leaves two marks. A variable reaches the programs that outlive their parents, as with
//! `system("program &")`. A mapping among the ancestors is found by those that are given an earlier
//! copy of the environment, as Python's `os.environ` is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, mem, process};

use memmap2::MmapOptions;
use rustix::fs::{MemfdFlags, memfd_create};

use super::library;
use crate::system::{digest, set_variable};

const MARK: &str = "FARSIDE_JOINED";
/// A launcher that a rank starts changes at least one of these, or passes a new socket.
const VARIABLES: [&str; 8] = [
    "PALS_APID",
    "PMI_FD",
    "PMI_ID",
    "PMI_PORT",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMIX_SERVER_URI2",
    "SLURM_STEP_ID",
];

static IS_OURS: AtomicBool = AtomicBool::new(false);

fn name() -> String {
    format!("farside-seat-{:016x}", digest(VARIABLES.map(env::var_os)))
}

/// Marks the seat that the variables describe as this process's. False if it has done so before.
pub(super) fn take() -> bool {
    if IS_OURS.swap(true, Relaxed) {
        return false;
    }
    let name = name();
    let file = memfd_create(&name, MemfdFlags::CLOEXEC).ok();
    mem::forget(file.map(|file| MmapOptions::new().len(1).map_raw_read_only(&file)));
    set_variable(MARK, &format!("{} {name}", process::id()));
    true
}

/// Whether another process, from which this one descends, has the seat.
pub(super) fn is_an_ancestors() -> bool {
    let (name, mark) = (name(), env::var(MARK).unwrap_or_default());
    let is_marked =
        mark.split_once(' ').is_some_and(|(by, it)| it == name && by != process::id().to_string());
    !IS_OURS.load(Relaxed) && (is_marked || library::in_use(&format!("memfd:{name}")).is_some())
}
