//! Atomic snapshots over one-sided communication: the checked, untyped layer under
//! `farside::snapshot` and the C library. `docs/snapshots.md` argues why they are correct.

/// Returns an [`Error`](farside_rma::Error) of a class, with a formatted message.
macro_rules! bail {
    ($class:ident, $($message:tt)+) => {
        return Err(farside_rma::Error::new(
            farside_rma::ErrorClass::$class,
            format_args!($($message)+),
        ))
    };
}

mod background;
mod checkpoint;
#[cfg(any(test, feature = "history"))]
pub mod history;
mod layout;
mod lock_free;
mod memory;
mod object;
mod team;
#[cfg(test)]
mod tests;
mod wait_free;

pub use background::Scanning;
#[cfg(fuzzing)]
pub use checkpoint::fuzz;
pub use object::{Algorithm, Snapshot};
