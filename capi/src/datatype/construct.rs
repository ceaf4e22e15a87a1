//! The calls that make, commit and free datatypes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use farside_rma::datatype::{Datatype, Dimension, Distribution, Order};

use super::recipe::{Number, Numbers, Recipe};
use super::{Type, claim};
use crate::abi::*;
use crate::argument::{Array, Out};
use crate::attribute;
use crate::error::{Result, bail};
use crate::handle::{self, Ref};

type New = Out<MPI_Datatype>;
type Made = farside_rma::Result<Datatype>;

/// Gives the program the datatype that `build` lays out from items of `old`.
fn derive(
    combiner: c_int,
    old: Ref<Type>,
    new: New,
    build: impl FnOnce(&mut Recipe, &Datatype) -> Result<Datatype>,
) -> Result<()> {
    let mut recipe = Recipe::new(combiner);
    let layout = build(&mut recipe, &old.layout)?;
    new.set(handle::insert(recipe.over(&old, layout))?);
    Ok(())
}

pub fn contiguous(count: Number, old: Ref<Type>, new: New) -> Result<()> {
    derive(MPI_COMBINER_CONTIGUOUS, old, new, |recipe, old| {
        Ok(Datatype::contiguous(recipe.count(count)?, old)?)
    })
}

/// `MPI_Type_vector`, or its twin that counts `IN_BYTES`.
pub fn vector<const IN_BYTES: bool>(
    count: Number,
    block_len: Number,
    stride: Number,
    old: Ref<Type>,
    new: New,
) -> Result<()> {
    let (combiner, make): (_, fn(_, _, _, &_) -> Made) = match IN_BYTES {
        true => (MPI_COMBINER_HVECTOR, Datatype::hvector),
        false => (MPI_COMBINER_VECTOR, Datatype::vector),
    };
    derive(combiner, old, new, |recipe, old| {
        Ok(make(recipe.count(count)?, recipe.count(block_len)?, recipe.signed(stride), old)?)
    })
}

/// `MPI_Type_indexed`, or its twin that counts `IN_BYTES`.
pub fn indexed<const IN_BYTES: bool>(
    count: Number,
    block_lens: Numbers,
    displacements: Numbers,
    old: Ref<Type>,
    new: New,
) -> Result<()> {
    let (combiner, make): (_, fn(&_, &_, &_) -> Made) = match IN_BYTES {
        true => (MPI_COMBINER_HINDEXED, Datatype::hindexed),
        false => (MPI_COMBINER_INDEXED, Datatype::indexed),
    };
    derive(combiner, old, new, |recipe, old| {
        let count = recipe.count(count)?;
        // SAFETY: both arrays have `count` items.
        let (lens, displacements) = unsafe {
            (recipe.counts(block_lens, count)?, recipe.all_signed(displacements, count)?)
        };
        Ok(make(&lens, &displacements, old)?)
    })
}

/// `MPI_Type_create_indexed_block`, or its twin that counts `IN_BYTES`.
pub fn indexed_block<const IN_BYTES: bool>(
    count: Number,
    block_len: Number,
    displacements: Numbers,
    old: Ref<Type>,
    new: New,
) -> Result<()> {
    let (combiner, make): (_, fn(_, &_, &_) -> Made) = match IN_BYTES {
        true => (MPI_COMBINER_HINDEXED_BLOCK, Datatype::hindexed_block),
        false => (MPI_COMBINER_INDEXED_BLOCK, Datatype::indexed_block),
    };
    derive(combiner, old, new, |recipe, old| {
        let (count, len) = (recipe.count(count)?, recipe.count(block_len)?);
        // SAFETY: the array has `count` items.
        Ok(make(len, &unsafe { recipe.all_signed(displacements, count) }?, old)?)
    })
}

pub fn structure(
    count: Number,
    block_lens: Numbers,
    offsets: Numbers,
    types: Array<MPI_Datatype>,
    new: New,
) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_STRUCT);
    let count = recipe.count(count)?;
    // SAFETY: each array has `count` items.
    let (lens, offsets, types) = unsafe {
        (recipe.counts(block_lens, count)?, recipe.all_signed(offsets, count)?, types.items(count)?)
    };
    for (index, (&member, &len)) in types.iter().zip(&lens).enumerate() {
        let named = |_| handle::invalid::<Type>(member, &format!("types[{index}]"));
        recipe.member(&handle::get(member, "").map_err(named)?, len);
    }
    let layouts: Vec<_> = recipe.members.iter().map(|member| &member.datatype.layout).collect();
    let layout = Datatype::structure(&lens, &offsets, &layouts)?;
    new.set(handle::insert(Type::derived(layout, Arc::new(recipe)))?);
    Ok(())
}

pub fn subarray(
    dimensions: Number,
    sizes: Numbers,
    subsizes: Numbers,
    starts: Numbers,
    order: c_int,
    old: Ref<Type>,
    new: New,
) -> Result<()> {
    derive(MPI_COMBINER_SUBARRAY, old, new, |recipe, old| {
        let dimensions = recipe.count(dimensions)?;
        // SAFETY: each array has an item for each dimension.
        let mut read = |numbers| unsafe { recipe.counts(numbers, dimensions) };
        let (sizes, subsizes, starts) = (read(sizes)?, read(subsizes)?, read(starts)?);
        Ok(Datatype::subarray(
            &sizes,
            &subsizes,
            &starts,
            array_order(recipe.integer(order))?,
            old,
        )?)
    })
}

#[expect(clippy::too_many_arguments, reason = "they are the call's")]
pub fn darray(
    size: Number,
    rank: Number,
    dimensions: Number,
    sizes: Numbers,
    distributions: Numbers,
    block_lens: Numbers,
    processes: Numbers,
    order: c_int,
    old: Ref<Type>,
    new: New,
) -> Result<()> {
    derive(MPI_COMBINER_DARRAY, old, new, |recipe, old| {
        let (size, rank, count) =
            (recipe.count(size)?, recipe.count(rank)?, recipe.count(dimensions)?);
        // SAFETY: each array has an item for each dimension.
        let (sizes, kinds, lens, processes) = unsafe {
            (
                recipe.counts(sizes, count)?,
                recipe.all_signed(distributions, count)?,
                recipe.all_signed(block_lens, count)?,
                recipe.counts(processes, count)?,
            )
        };
        let dimension = |i: usize| {
            let distribution = distribution(i, kinds[i] as c_int, lens[i] as c_int)?;
            Ok(Dimension { size: sizes[i], distribution, processes: processes[i] })
        };
        let dimensions = (0..count).map(dimension).collect::<Result<Vec<_>>>()?;
        Ok(Datatype::darray(size, rank, &dimensions, array_order(recipe.integer(order))?, old)?)
    })
}

fn array_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::RowMajor),
        MPI_ORDER_FORTRAN => Ok(Order::ColumnMajor),
        _ => bail!(MPI_ERR_ARG, "order is {order}, not MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
}

fn distribution(dimension: usize, kind: c_int, len: c_int) -> Result<Distribution> {
    let stated = (len != MPI_DISTRIBUTE_DFLT_DARG).then_some(len as usize);
    Ok(match kind {
        MPI_DISTRIBUTE_NONE => Distribution::None,
        _ if len < 0 => bail!(MPI_ERR_ARG, "dargs[{dimension}] is negative: {len}"),
        MPI_DISTRIBUTE_BLOCK => Distribution::Block(stated),
        MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic(stated.unwrap_or(1)),
        _ => bail!(MPI_ERR_ARG, "distribs[{dimension}] is {kind}, which is no distribution"),
    })
}

pub fn resized(old: Ref<Type>, lower_bound: Number, extent: Number, new: New) -> Result<()> {
    derive(MPI_COMBINER_RESIZED, old, new, |recipe, old| {
        Ok(Datatype::resized(old, recipe.signed(lower_bound), recipe.signed(extent))?)
    })
}

pub fn duplicate(old: Ref<Type>, new: New) -> Result<()> {
    let twin = Recipe::new(MPI_COMBINER_DUP).over(&old, old.layout.clone()).committed_like(&old);
    new.set(attribute::insert_duplicate(&old.retained(), twin)?);
    Ok(())
}

pub fn commit(datatype: Out<MPI_Datatype>) -> Result<()> {
    handle::get::<Type>(datatype.get(), "datatype")?.committed.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn free(datatype: Out<MPI_Datatype>) -> Result<()> {
    handle::check_removable::<Type>(datatype.get(), "datatype")?;
    let object = handle::get::<Type>(datatype.get(), "datatype")?;
    if object.basic.is_some() {
        bail!(MPI_ERR_TYPE, "a datatype for a Fortran kind is predefined, and cannot be freed");
    }
    attribute::delete_all(&object)?;
    claim::give_up(&object)?;
    datatype.set(MPI_DATATYPE_NULL);
    Ok(())
}
