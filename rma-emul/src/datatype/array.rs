//! Datatypes that select from a multidimensional array.

use super::Datatype;
use crate::Result;
use crate::error::bail;

/// How an array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// The last index varies fastest (`MPI_ORDER_C`).
    RowMajor,
    /// The first index varies fastest (`MPI_ORDER_FORTRAN`).
    ColumnMajor,
}

/// How one dimension of an array is dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distribution {
    /// A single process has all of it.
    None,
    /// One block each, of this length or else the shortest that covers the dimension.
    Block(Option<usize>),
    /// Blocks of this length, in turns.
    Cyclic(usize),
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The items of the whole array along it.
    pub size: usize,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// The processes of the grid along it.
    pub processes: usize,
}

impl Order {
    /// The dimensions, from the one that varies fastest.
    fn inside_out(self, dimensions: usize) -> Result<impl Iterator<Item = usize>> {
        if dimensions == 0 {
            bail!(Arg, "an array needs at least one dimension");
        }
        Ok((0..dimensions).map(move |i| match self {
            Self::RowMajor => dimensions - 1 - i,
            Self::ColumnMajor => i,
        }))
    }
}

impl Dimension {
    /// The length of the blocks that the processes take in turns.
    fn block_len(&self) -> Result<usize> {
        let Self { size, distribution, processes } = *self;
        match distribution {
            Distribution::None if processes == 1 => Ok(size.max(1)),
            Distribution::None => {
                bail!(Arg, "it is not distributed, but has {processes} processes")
            }
            Distribution::Block(Some(0)) | Distribution::Cyclic(0) => {
                bail!(Arg, "its blocks have a length of 0")
            }
            Distribution::Block(Some(len)) if len.saturating_mul(processes) < size => {
                bail!(Arg, "{processes} blocks of {len} do not cover its {size} items")
            }
            Distribution::Block(Some(len)) | Distribution::Cyclic(len) => Ok(len),
            Distribution::Block(None) => Ok(size.div_ceil(processes).max(1)),
        }
    }

    /// The items that the process at `coordinate` holds.
    fn share(&self, coordinate: usize, item: &Datatype) -> Result<Datatype> {
        let len = self.block_len()?;
        let start = len.saturating_mul(coordinate).min(self.size);
        let period = len.saturating_mul(self.processes).min(self.size).max(1);
        let (turns, rest) = ((self.size - start) / period, (self.size - start) % period);
        let full = Datatype::hvector(turns, len.min(period), item.offset_of_item(period)?, item)?;
        let offsets = [item.offset_of_item(start)?, item.offset_of_item(self.size - rest)?];
        let share = Datatype::structure(&[1, rest.min(len)], &offsets, &[&full, item])?;
        Datatype::resized(&share, 0, item.offset_of_item(self.size)?)
    }
}

impl Datatype {
    /// The box of `subsizes` items at `starts` in an array of `sizes`, with the extent of the whole
    /// array (`MPI_Type_create_subarray`).
    ///
    /// # Errors
    /// If the box does not lie inside the array.
    pub fn subarray(
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
        old: &Self,
    ) -> Result<Self> {
        let lens = [sizes, subsizes, starts].map(<[usize]>::len);
        if lens != [sizes.len(); 3] {
            bail!(Arg, "a subarray's sizes, subsizes and starts have {lens:?} dimensions");
        }
        order.inside_out(sizes.len())?.try_fold(old.clone(), |item, i| {
            let (size, len, start) = (sizes[i], subsizes[i], starts[i]);
            if start > size || len > size - start {
                bail!(
                    Arg,
                    "dimension {i}: {len} items from index {start} exceed its size of {size}"
                );
            }
            let slice = Self::hindexed(&[len], &[item.offset_of_item(start)?], &item)?;
            Self::resized(&slice, 0, item.offset_of_item(size)?)
        })
    }

    /// What `rank` holds of an array that is distributed over a row-major grid of `size` processes,
    /// with the extent of the whole array (`MPI_Type_create_darray`).
    ///
    /// # Errors
    /// If the grid has another size, or a distribution does not fit its dimension.
    pub fn darray(
        size: usize,
        rank: usize,
        dimensions: &[Dimension],
        order: Order,
        old: &Self,
    ) -> Result<Self> {
        let grid = |from: usize| {
            dimensions[from..].iter().fold(1, |product, d| d.processes.saturating_mul(product))
        };
        if grid(0) != size {
            bail!(Arg, "a grid of {} processes cannot hold a group of {size}", grid(0));
        }
        if rank >= size {
            bail!(Rank, "rank {rank} is not in a grid of {size} processes");
        }
        order.inside_out(dimensions.len())?.try_fold(old.clone(), |item, i| {
            let coordinate = rank / grid(i + 1) % dimensions[i].processes;
            let share = dimensions[i].share(coordinate, &item);
            share.map_err(|error| error.during(format_args!("dimension {i}")))
        })
    }
}
