//! Bytes between processes: the [`Transport`] trait and its backends.
//!
//! The modules `bootstrap`, `memory` and `placement` are public so that Farside's own crates can share
//! them, and may change in any release.

pub mod bootstrap;
#[cfg(feature = "conformance")]
pub mod conformance;
#[doc(hidden)]
pub mod console;
pub mod endpoint;
#[cfg(feature = "sim")]
#[doc(hidden)]
pub mod fuzz;
pub mod memory;
#[doc(hidden)]
pub mod mixed;
pub mod ofi;
pub mod placement;
pub mod shm;
#[cfg(feature = "sim")]
pub mod sim;

mod atomic;
mod error;
mod interface;
mod job;
mod limits;
mod refusals;
mod region;
mod settings;
mod sleep;
mod system;

pub use atomic::{Atomic, AtomicOp, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use interface::{
    Caps, Direction, Event, Identity, LinkEvent, Post, Posted, Rank, Ticket, Transport, Urgency,
};
pub use job::Job;
pub use region::{Key, LocalSpan, Region, Remote, RemoteSpan};
pub use settings::{Accumulate, Backend, Check, Seed, Settings};
pub use sleep::{Interest, Sleep};
use system::random_word;
#[doc(hidden)]
pub use system::{map_zeros, memory_of_machine, most_to_pin};
