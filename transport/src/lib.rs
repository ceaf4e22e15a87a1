//! Bytes between processes: the [`Transport`] trait and its backends.

mod atomic;
mod error;
mod interface;
mod region;

pub use atomic::{Atomic, AtomicOp, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use interface::{
    Caps, Event, Identity, Interest, Post, Posted, Rank, Sleep, Ticket, Transport, Urgency,
};
pub use region::{Key, LocalSpan, Mapping, Region, Remote, RemoteSpan};
