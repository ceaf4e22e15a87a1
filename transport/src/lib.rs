//! Bytes between processes: the [`Transport`] trait and its backends.

pub mod bootstrap;
pub mod memory;
pub mod mixed;
pub mod ofi;
pub mod shm;

mod atomic;
mod error;
mod interface;
mod job;
mod region;
mod settings;
mod system;

pub use atomic::{Atomic, AtomicOp, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use interface::{
    Caps, Event, Identity, Interest, Post, Posted, Rank, Sleep, Ticket, Transport, Urgency,
};
pub use job::Job;
pub use region::{Key, LocalSpan, Mapping, Region, Remote, RemoteSpan};
pub use settings::{Backend, Settings};
pub use system::memory_of_machine;
use system::random_word;
