//! Farside's checkers, which tell a program that it is wrong.
//!
//! A checker is an [observer](farside_rma::observe) of each rank, and knows no backend.

mod deadlock;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod output;
#[cfg_attr(not(target_arch = "x86_64"), path = "program/elsewhere.rs")]
pub mod program;
mod race;
mod site;
mod threads;

/// What `farside cc --check` adds to a program.
pub mod sources {
    /// Compiled and linked into it.
    pub const RUNTIME: &str = include_str!("../rt/runtime.c");
    /// Included in each of its files.
    pub const COPIES: &str = include_str!("../rt/copies.h");
}

use farside_rma::{Comm, Result, Runtime};

use deadlock::{Detector, Process};
pub use race::native;
use threads::Census;
pub use threads::{Callers, declare_threads};

/// Collective: starts a rank with `join`, and gives it the checkers that its settings ask for.
///
/// # Errors
/// As `join`, and at rank 0 if a file for the findings cannot be made.
pub fn start(callers: Callers, join: impl FnOnce() -> Result<Runtime>) -> Result<Runtime> {
    let was_alone = threads::count() == Some(1);
    let runtime = join()?;
    if runtime.settings().check.is_some() {
        race::start(&runtime)?;
    }
    if let Some(timeout) = runtime.settings().deadlock_timeout {
        let process = Process::new(&runtime, Census::new(&runtime, callers, was_alone))?;
        let detector = Detector::new(runtime.rank(), runtime.size(), timeout, process);
        runtime.observe(Box::new(detector))?;
        // No rank may send to a checker that is not there yet.
        let _call = runtime.calling("start-up");
        Comm::world(&runtime).barrier()?;
    }
    Ok(runtime)
}
