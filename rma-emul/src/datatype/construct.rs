//! The constructors of derived datatypes. Each takes its arguments in MPI's order.

use std::sync::Arc;

use super::bounds::Bounds;
use super::layout::Part;
use super::signature::Signature;
use super::{Datatype, Element, Whole};
use crate::error::bail;
use crate::{Error, ErrorClass, Result};

/// `count` items of `datatype`, the first at `offset` and `stride` bytes apart.
#[derive(Clone, Copy)]
struct Piece<'a> {
    datatype: &'a Datatype,
    offset: isize,
    count: usize,
    stride: isize,
}

impl<'a> Piece<'a> {
    fn consecutive(count: usize, offset: isize, datatype: &'a Datatype) -> Self {
        Self { datatype, offset, count, stride: datatype.extent() }
    }
}

impl Datatype {
    /// `count` items in a row (`MPI_Type_contiguous`).
    ///
    /// # Errors
    /// Like every constructor, if the size or a bound overflows.
    pub fn contiguous(count: usize, old: &Self) -> Result<Self> {
        Self::compose(&[Piece::consecutive(count, 0, old)])
    }

    /// `count` blocks of `block_len` items, `stride` items apart (`MPI_Type_vector`).
    pub fn vector(count: usize, block_len: usize, stride: isize, old: &Self) -> Result<Self> {
        Self::hvector(count, block_len, old.offset_of_item(stride)?, old)
    }

    /// `count` blocks of `block_len` items, `stride` bytes apart (`MPI_Type_create_hvector`).
    pub fn hvector(count: usize, block_len: usize, stride: isize, old: &Self) -> Result<Self> {
        let block = Self::contiguous(block_len, old)?;
        Self::compose(&[Piece { datatype: &block, offset: 0, count, stride }])
    }

    /// Blocks of `block_lens` items, at displacements counted in items (`MPI_Type_indexed`).
    pub fn indexed(block_lens: &[usize], displacements: &[isize], old: &Self) -> Result<Self> {
        let offsets = displacements.iter().map(|&index| old.offset_of_item(index));
        Self::hindexed(block_lens, &offsets.collect::<Result<Vec<_>>>()?, old)
    }

    /// Blocks of `block_lens` items, at offsets in bytes (`MPI_Type_create_hindexed`).
    pub fn hindexed(block_lens: &[usize], offsets: &[isize], old: &Self) -> Result<Self> {
        if block_lens.is_empty() && offsets.is_empty() {
            // Even without blocks, the result remembers the element.
            return Self::contiguous(0, old);
        }
        Self::structure(block_lens, offsets, &vec![old; block_lens.len()])
    }

    /// [`indexed`](Self::indexed) with blocks of one length (`MPI_Type_create_indexed_block`).
    pub fn indexed_block(block_len: usize, displacements: &[isize], old: &Self) -> Result<Self> {
        Self::indexed(&vec![block_len; displacements.len()], displacements, old)
    }

    /// [`hindexed`](Self::hindexed) with blocks of one length (`MPI_Type_create_hindexed_block`).
    pub fn hindexed_block(block_len: usize, offsets: &[isize], old: &Self) -> Result<Self> {
        Self::hindexed(&vec![block_len; offsets.len()], offsets, old)
    }

    /// Blocks that each have a length, an offset in bytes and a type (`MPI_Type_create_struct`).
    pub fn structure(block_lens: &[usize], offsets: &[isize], types: &[&Self]) -> Result<Self> {
        let blocks = block_lens.len();
        for (what, len) in [("displacements", offsets.len()), ("types", types.len())] {
            if len != blocks {
                bail!(Arg, "a datatype has {blocks} block lengths but {len} {what}");
            }
        }
        let piece = |i: usize| Piece::consecutive(block_lens[i], offsets[i], types[i]);
        Self::compose(&(0..blocks).map(piece).collect::<Vec<_>>())
    }

    /// The same data with other bounds (`MPI_Type_create_resized`).
    pub fn resized(old: &Self, lower_bound: isize, extent: isize) -> Result<Self> {
        let Some(bounds) = old.bounds.resized(lower_bound, extent) else {
            bail!(Arg, "a lower bound of {lower_bound} plus an extent of {extent} overflows");
        };
        let whole = match old.whole {
            Whole::Itself => Whole::Itself,
            _ => Whole::Twin(Arc::new(Self::resized(old.whole_elements(), lower_bound, extent)?)),
        };
        Ok(Self::assemble(bounds, old.layout.clone(), old.signature.clone(), whole))
    }

    /// The offset of the item `index` of an array of these.
    pub(super) fn offset_of_item(&self, index: impl TryInto<i128>) -> Result<isize> {
        let (index, extent) = (index.try_into().unwrap_or(i128::MAX), self.extent());
        match index.checked_mul(extent as i128).map(isize::try_from) {
            Some(Ok(offset)) => Ok(offset),
            _ => bail!(Arg, "a displacement of {index} items of {extent} bytes overflows"),
        }
    }

    fn compose(pieces: &[Piece<'_>]) -> Result<Self> {
        let (bounds, layout) = place(pieces)?;
        let signature = Signature::concatenate(
            pieces
                .iter()
                .map(|piece| (&piece.datatype.signature, piece.count * piece.datatype.size)),
        );
        let whole = if matches!(signature, Signature::Uniform(Element::ShortInt)) {
            let filled = pieces
                .iter()
                .map(|&piece| Piece { datatype: piece.datatype.whole_elements(), ..piece });
            let (_, layout) = place(&filled.collect::<Vec<_>>())?;
            Whole::Twin(Arc::new(Self::assemble(bounds, layout, signature.clone(), Whole::Itself)))
        } else {
            Whole::Itself
        };
        Ok(Self::assemble(bounds, layout, signature, whole))
    }

    fn assemble(bounds: Bounds, layout: Part, signature: Signature, whole: Whole) -> Self {
        let size = layout.run.bytes();
        let dense = size == 0 || layout.is_block() && bounds.nominal.len() == size as isize;
        Self { size, dense, bounds, layout, signature, whole }
    }
}

/// Lays `pieces` out one after the other, having checked that their size and bounds fit.
fn place(pieces: &[Piece<'_>]) -> Result<(Bounds, Part)> {
    let (mut bounds, mut size) = (Bounds::EMPTY, 0u128);
    let mut parts = Vec::with_capacity(pieces.len());
    for &Piece { datatype, offset, count, stride } in pieces.iter().filter(|piece| piece.count > 0)
    {
        size += count as u128 * datatype.size as u128;
        if size > isize::MAX as u128 {
            bail!(Count, "a datatype of {size} bytes or more exceeds the limit of {}", isize::MAX);
        }
        if bounds.include(&datatype.bounds, offset, count, stride).is_none() {
            bail!(
                Arg,
                "{count} items, {stride} bytes apart from offset {offset}, overflow a datatype's bounds"
            );
        }
        if datatype.size > 0 {
            parts.push(datatype.layout.repeated(offset, count, stride));
        }
    }
    let overflow = || Error::new(ErrorClass::Arg, "a datatype's padding overflows its bounds");
    Ok((bounds.padded().ok_or_else(overflow)?, Part::concatenate(&parts)))
}
