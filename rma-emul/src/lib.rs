//! MPI's semantics over any transport: the checked, untyped layer under the `farside` crate and the
//! C library.

mod collective;
mod comm;
mod commons;
pub mod datatype;
mod engine;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod heap;
mod link;
mod message;
pub mod observe;
pub mod op;
mod persistent;
mod request;
mod runtime;
#[cfg(feature = "testing")]
pub mod testing;
pub mod window;

pub use collective::{Blocks, Collective, Operands, Root};
pub use comm::{Adjacency, Axis, Comm, Grid, Group, Likeness, Neighbor, RankRange, Topology};
pub use commons::Commons;
pub use error::{Error, ErrorClass, Result};
pub use farside_transport::Rank;
pub use message::{Message, Peer, SendMode, Tag};
pub use persistent::Persistent;
pub use request::{Completer, Request, Status};
pub use runtime::{Critical, Errand, Poller, Runtime};
