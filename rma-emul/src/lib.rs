//! MPI's semantics over any transport: the checked, untyped layer under the `farside` crate and the
//! C library.

mod error;

pub use error::{Error, ErrorClass, Result};
