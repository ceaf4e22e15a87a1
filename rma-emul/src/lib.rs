//! MPI's semantics over any transport: the checked, untyped layer under the `farside` crate and the
//! C library.

pub mod datatype;
mod engine;
mod error;
mod link;
pub mod op;
mod request;
mod runtime;
#[cfg(test)]
mod testing;
pub mod window;

pub use error::{Error, ErrorClass, Result};
pub use farside_transport::Rank;
pub use request::{Request, Status};
pub use runtime::Runtime;
