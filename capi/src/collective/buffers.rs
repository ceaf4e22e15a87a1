//! The arguments that describe a collective's buffers. They are checked only if they are `used` on
//! this rank, since MPI lets the others pass anything.

use farside_rma::Blocks;
use farside_rma::datatype::Buffer;

use crate::abi::*;
use crate::argument::{Array, Integers, count};
use crate::datatype::Type;
use crate::error::{Result, bail};
use crate::handle::{self, Ref};

/// An address, a count and a datatype.
pub struct Data(Option<(*const c_void, usize, Ref<Type>)>);

impl Data {
    #[inline]
    pub fn new(
        used: bool,
        base: *const c_void,
        items: i64,
        datatype: MPI_Datatype,
    ) -> Result<Self> {
        let checked = || Ok((base, count(items, "a count")?, handle::get(datatype, "a datatype")?));
        used.then(checked).transpose().map(Self)
    }

    #[inline]
    pub fn optional(&self) -> Result<Option<Buffer<'_>>> {
        self.0.as_ref().map(|(base, count, datatype)| datatype.buffer(*base, *count)).transpose()
    }

    #[inline]
    pub fn buffer(&self) -> Result<Buffer<'_>> {
        Ok(self.optional()?.unwrap_or(Buffer::bytes(std::ptr::null(), 0)))
    }

    /// The first of equal blocks.
    #[inline]
    pub fn blocks(&self) -> Result<Blocks<'_>> {
        self.buffer().map(Blocks::Even)
    }
}

/// The datatype arguments of a `v` or a `w` form.
pub trait Datatypes {
    /// That of block `index` among `blocks`, and the unit of its displacement.
    ///
    /// # Safety
    /// MPI says that the call has that many blocks.
    unsafe fn of_block(&self, index: usize, blocks: usize) -> Result<(Ref<Type>, isize)>;
}

impl Datatypes for MPI_Datatype {
    unsafe fn of_block(&self, _: usize, _: usize) -> Result<(Ref<Type>, isize)> {
        let datatype = handle::get::<Type>(*self, "a datatype")?;
        let extent = datatype.layout().extent();
        Ok((datatype, extent))
    }
}

impl Datatypes for Array<MPI_Datatype> {
    unsafe fn of_block(&self, index: usize, blocks: usize) -> Result<(Ref<Type>, isize)> {
        // SAFETY: the caller vouches for the length.
        Ok((handle::get(unsafe { self.items(blocks) }?[index], "a datatype")?, 1))
    }
}

/// The address, the counts, the displacements and the datatypes of one side of such a form.
pub type Side<T> = (*const c_void, Integers, Integers, T);

/// Blocks with a count and a displacement each.
pub struct Varied(Vec<Data>);

impl Varied {
    /// # Safety
    /// MPI says that the arrays have `blocks` items, which is zero if they are not used.
    pub unsafe fn new(
        blocks: usize,
        (base, counts, displacements, datatypes): Side<impl Datatypes>,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the lengths.
        let (counts, displacements) =
            unsafe { (counts.counts(blocks)?, displacements.values(blocks)?) };
        let block = |index: usize| {
            let (count, displacement) = (counts[index], displacements[index]);
            // Programs leave the datatype of an empty block null.
            if count == 0 {
                return Ok(Data(None));
            }
            // SAFETY: as above.
            let (datatype, unit) = unsafe { datatypes.of_block(index, blocks) }?;
            if base == MPI_IN_PLACE {
                datatype.buffer(base, count)?;
            }
            let Some(offset) = displacement.checked_mul(unit) else {
                bail!(MPI_ERR_ARG, "a displacement of {displacement} times {unit} bytes overflows")
            };
            Ok(Data(Some((base.wrapping_byte_offset(offset), count, datatype))))
        };
        (0..blocks).map(block).collect::<Result<_>>().map(Self)
    }

    pub fn buffers(&self) -> Result<Vec<Buffer<'_>>> {
        self.0.iter().map(Data::buffer).collect()
    }
}
