//! Communicators.

use std::sync::atomic::{AtomicI32, Ordering};

use farside_rma::Runtime;

use crate::abi::*;
use crate::attribute::{self, Attributed, Attributes, Keys};
use crate::error::handler::{Handled, HandlerSlot};
use crate::error::{Result, code};
use crate::handle::{self, object};

/// The value of the attribute `MPI_UNIVERSE_SIZE`.
static UNIVERSE_SIZE: AtomicI32 = AtomicI32::new(0);

/// What an `MPI_Comm` stands for.
pub struct Communicator {
    pub errhandler: HandlerSlot,
    attributes: Attributes<Self>,
}

object!(Communicator, Communicator, MPI_Comm, MPI_COMM_NULL);

impl Handled for Communicator {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl Attributed for Communicator {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn keys() -> &'static Keys<Self> {
        static KEYS: Keys<Communicator> = Keys::new();
        &KEYS
    }

    fn predefined(&self, key: c_int) -> Result<Option<*mut c_void>> {
        let value: *const c_int = match key {
            MPI_TAG_UB => &c_int::MAX,
            MPI_HOST => &MPI_PROC_NULL,
            MPI_IO => &MPI_ANY_SOURCE,
            MPI_WTIME_IS_GLOBAL | MPI_APPNUM => &0,
            MPI_LASTUSEDCODE => code::LAST_USED.as_ptr(),
            MPI_UNIVERSE_SIZE => UNIVERSE_SIZE.as_ptr(),
            _ => return Err(attribute::unknown_key::<Self>(key)),
        };
        Ok(Some(value.cast_mut().cast()))
    }
}

/// Makes `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
pub fn predefine(runtime: &Runtime) -> Result<()> {
    UNIVERSE_SIZE.store(runtime.size() as c_int, Ordering::Relaxed);
    for handle in [MPI_COMM_WORLD, MPI_COMM_SELF] {
        let attributes = Attributes::named(handle.name().unwrap_or_default());
        handle::predefine(handle, Communicator { errhandler: HandlerSlot::default(), attributes });
    }
    Ok(())
}
