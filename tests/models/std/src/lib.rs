//! The standard library, but for atomics and waiting, which go to `loom`.
//!
//! Loom's own atomics cannot live in a mapping. These are bare words, which stand for loom's by
//! their addresses. So a crate that names this one `std` compiles the product's files as they are.
#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

mod atomic;
mod execution;
mod flaw;
pub mod model;

pub use std::*;

pub mod sync {
    pub use std::sync::*;

    pub mod atomic {
        pub use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};

        pub use crate::atomic::{AtomicU64, fence};
    }
}

pub mod thread {
    pub use loom::thread::yield_now;

    pub fn sleep(_: std::time::Duration) {
        yield_now();
    }

    /// As in `rustix`, for the low half of an [`AtomicU64`](crate::sync::atomic::AtomicU64).
    pub mod futex;
}
