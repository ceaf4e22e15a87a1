//! Datatypes.

pub mod predefined;

use std::sync::atomic::{AtomicBool, Ordering};

use farside_rma::datatype::{Buffer, Datatype};

use crate::abi::*;
use crate::attribute::{Attributed, Attributes, Keys};
use crate::error::{Error, Result};
use crate::handle::{self, object};

/// No data lies below this address, which catches null, `MPI_IN_PLACE` and `MPI_BOTTOM` with a
/// datatype that holds offsets.
pub const LOWEST_ADDRESS: usize = 4096;

/// What an `MPI_Datatype` stands for.
pub struct Type {
    layout: Datatype,
    committed: AtomicBool,
    attributes: Attributes<Self>,
}

object!(Type, Datatype, MPI_Datatype, MPI_DATATYPE_NULL);

impl Attributed for Type {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn keys() -> &'static Keys<Self> {
        static KEYS: Keys<Type> = Keys::new();
        &KEYS
    }
}

impl Type {
    /// Its layout, for communication, which needs it committed.
    #[inline]
    pub fn committed(&self) -> Result<&Datatype> {
        match self.committed.load(Ordering::Relaxed) {
            true => Ok(&self.layout),
            false => Err(Error::new(MPI_ERR_TYPE, "the datatype needs MPI_Type_commit first")),
        }
    }

    /// `count` items of it at `base`, for communication.
    #[inline]
    pub fn buffer(&self, base: *const c_void, count: usize) -> Result<Buffer<'_>> {
        let datatype = self.committed()?;
        let first = base.addr().wrapping_add_signed(datatype.true_lower_bound());
        if first < LOWEST_ADDRESS && count != 0 && datatype.size() != 0 {
            return Err(no_memory_at(base, count));
        }
        Ok(Buffer { base: base.cast_mut().cast(), count, datatype })
    }
}

#[cold]
fn no_memory_at(base: *const c_void, count: usize) -> Error {
    let what = match base.cast_mut() {
        MPI_BOTTOM => "a null pointer".into(),
        MPI_IN_PLACE => "MPI_IN_PLACE, which is not allowed there".into(),
        _ => format!("at {base:p}, where there is no memory"),
    };
    Error::new(MPI_ERR_BUFFER, format_args!("the buffer of {count} items is {what}"))
}

/// Makes the predefined datatypes.
pub fn predefine() {
    for &(element, handles) in predefined::ELEMENTS {
        for &handle in handles {
            let attributes = Attributes::named(handle.name().unwrap_or_default());
            let layout = Datatype::of(element).clone();
            handle::predefine(handle, Type { layout, committed: true.into(), attributes });
        }
    }
}

pub fn address_sum(base: MPI_Aint, displacement: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(displacement)
}

pub fn address_difference(first: MPI_Aint, second: MPI_Aint) -> MPI_Aint {
    first.wrapping_sub(second)
}
