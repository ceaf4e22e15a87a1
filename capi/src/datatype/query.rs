//! Sizes, bounds and addresses.

use super::Type;
use crate::abi::*;
use crate::argument::{Out, OutCount};
use crate::error::Result;
use crate::handle::Ref;

pub fn size(datatype: Ref<Type>, size: OutCount) -> Result<()> {
    size.set_or_undefined(Some(datatype.layout.size()));
    Ok(())
}

pub fn bounds(datatype: Ref<Type>, lower_bound: OutCount, extent: OutCount) -> Result<()> {
    lower_bound.set(datatype.layout.lower_bound() as i64)?;
    extent.set(datatype.layout.extent() as i64)
}

pub fn true_bounds(datatype: Ref<Type>, lower_bound: OutCount, extent: OutCount) -> Result<()> {
    lower_bound.set(datatype.layout.true_lower_bound() as i64)?;
    extent.set(datatype.layout.true_extent() as i64)
}

pub fn extent(datatype: Ref<Type>, extent: OutCount) -> Result<()> {
    extent.set(datatype.layout.extent() as i64)
}

pub fn lower_bound(datatype: Ref<Type>, bound: OutCount) -> Result<()> {
    bound.set(datatype.layout.lower_bound() as i64)
}

pub fn upper_bound(datatype: Ref<Type>, bound: OutCount) -> Result<()> {
    bound.set((datatype.layout.lower_bound() + datatype.layout.extent()) as i64)
}

pub fn address(location: *const c_void, address: Out<MPI_Aint>) -> Result<()> {
    address.set(location.expose_provenance() as MPI_Aint);
    Ok(())
}

pub fn address_sum(base: MPI_Aint, displacement: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(displacement)
}

pub fn address_difference(first: MPI_Aint, second: MPI_Aint) -> MPI_Aint {
    first.wrapping_sub(second)
}
