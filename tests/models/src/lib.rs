//! Models of the protocols that run on shared memory.
//!
//! The code under test is the product's own, included by path. Here `std` is the crate in `../std`,
//! and this root stands in for what else those files import.
// A test build would bring in the unit tests of those files.
#![cfg(not(test))]
#![allow(unsafe_code, dead_code, reason = "the models use only part of each file")]

extern crate self as farside_transport;
extern crate self as memmap2;
extern crate std as rustix;

pub mod endpoint;
pub mod shm;
pub mod window;

use std::model::Shared as MmapRaw;

use transport::*;

#[path = "../../../transport/src/memory/atomics.rs"]
mod atomics;

mod memory {
    pub use std::model::copy;
    use std::sync::atomic::{Ordering, fence};

    pub use crate::atomics::atomic;

    #[track_caller]
    pub fn full_fence() {
        fence(Ordering::SeqCst);
    }
}

mod observe {
    #[derive(Clone, Copy, PartialEq)]
    pub enum Mode {
        Shared,
        Exclusive,
    }
}

/// A wait that spins once, and then has waited long.
mod runtime {
    pub struct Backoff(Pause);

    pub enum Pause {
        Spin,
        Yield,
    }

    impl Backoff {
        pub fn new(_crowded: bool) -> Self {
            Self(Pause::Spin)
        }

        pub fn next(&mut self) -> Pause {
            std::mem::replace(&mut self.0, Pause::Yield)
        }
    }

    impl Pause {
        pub fn take(self) {
            std::thread::yield_now();
        }
    }
}
