//! MPI's semantics over any transport: the checked, untyped layer under the `farside` crate and the
//! C library.

pub mod datatype;
mod error;
pub mod op;

pub use error::{Error, ErrorClass, Result};
