//! Claims on a datatype's handle.
//!
//! A program's reduction function is passed the very handle that the reduction was given, to
//! compare or to query. So the handle has to outlive an `MPI_Type_free` that comes in between.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Type;
use crate::abi::MPI_Datatype;
use crate::error::Result;
use crate::handle::{self, Ref};

/// Who needs a datatype's handle.
pub struct Claims {
    /// Each [`Claim`], and the program until it frees the datatype.
    count: AtomicUsize,
    freed: AtomicBool,
}

impl Claims {
    pub fn new() -> Self {
        Self { count: 1.into(), freed: false.into() }
    }
}

/// Keeps a datatype's handle alive.
pub struct Claim(Ref<Type>);

impl Claim {
    pub fn new(datatype: &Ref<Type>) -> Self {
        datatype.claims.count.fetch_add(1, Relaxed);
        Self(datatype.retained())
    }

    pub fn handle(&self) -> MPI_Datatype {
        self.0.handle()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.0.claims.count.fetch_sub(1, AcqRel) == 1 {
            // It fails only if the handle is gone already.
            let _ = handle::remove::<Type>(self.handle(), "datatype");
        }
    }
}

/// Ends the program's own claim.
pub fn give_up(datatype: &Ref<Type>) -> Result<()> {
    if datatype.claims.freed.swap(true, Relaxed) {
        return Err(handle::invalid::<Type>(datatype.handle(), "datatype"));
    }
    drop(Claim(datatype.retained()));
    Ok(())
}
