//! Bytes between processes: the [`Transport`] trait and its backends.

pub mod bootstrap;
pub mod memory;
pub mod ofi;

mod atomic;
mod error;
mod interface;
mod region;
mod settings;

pub use atomic::{Atomic, AtomicOp, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use interface::{
    Caps, Event, Identity, Interest, Post, Posted, Rank, Sleep, Ticket, Transport, Urgency,
};
pub use region::{Key, LocalSpan, Mapping, Region, Remote, RemoteSpan};
pub use settings::{Backend, Settings};
