//! Datatypes.

pub mod claim;
pub mod construct;
mod external;
pub mod matching;
pub mod pack;
pub mod predefined;
pub mod query;
pub mod recipe;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use farside_rma::datatype::{Buffer, Datatype};

use crate::abi::*;
use crate::attribute::{Attributed, Attributes, Keys};
use crate::error::{Error, Result, bail};
use crate::handle::{self, object};
use claim::Claims;
use recipe::Recipe;

/// No data lies below this address, which catches null, `MPI_IN_PLACE` and `MPI_BOTTOM` with a
/// datatype that holds offsets.
pub const LOWEST_ADDRESS: usize = 4096;

/// What an `MPI_Datatype` stands for.
pub struct Type {
    layout: Datatype,
    committed: AtomicBool,
    attributes: Attributes<Self>,
    claims: Claims,
    /// How it was made, unless it has a constant for a handle.
    recipe: Option<Arc<Recipe>>,
    /// If it is predefined: its constant, or for a Fortran kind the constant that it matches.
    basic: Option<MPI_Datatype>,
    /// The size of an item in `external32`.
    external_size: usize,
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
    fn basic(constant: MPI_Datatype, layout: Datatype, name: &str) -> Self {
        Self {
            external_size: external::size_of_basic(constant, &layout),
            layout,
            committed: true.into(),
            attributes: Attributes::named(name),
            claims: Claims::new(),
            recipe: None,
            basic: Some(constant),
        }
    }

    fn derived(layout: Datatype, recipe: Arc<Recipe>) -> Self {
        let sizes =
            recipe.members.iter().map(|member| member.items * member.datatype.external_size);
        Self {
            external_size: sizes.sum(),
            layout,
            committed: false.into(),
            attributes: Attributes::default(),
            claims: Claims::new(),
            recipe: Some(recipe),
            basic: None,
        }
    }

    fn committed_like(self, other: &Self) -> Self {
        Self { committed: other.committed.load(Ordering::Relaxed).into(), ..self }
    }

    /// Its layout, committed or not.
    pub fn layout(&self) -> &Datatype {
        &self.layout
    }

    /// Whether MPI counts it as predefined.
    pub fn is_predefined(&self) -> bool {
        self.basic.is_some()
    }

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
        if !self.is_predefined() && !is_addressable(base, count, datatype) {
            let extent = datatype.extent();
            bail!(
                MPI_ERR_COUNT,
                "{count} items of extent {extent} at {base:p} pass the end of memory"
            );
        }
        Ok(Buffer { base: base.cast_mut().cast(), count, datatype })
    }
}

/// Whether every byte of `count` items at `base` has an address.
fn is_addressable(base: *const c_void, count: usize, datatype: &Datatype) -> bool {
    let fits = |offset| (base.addr() as isize).checked_add(offset).is_some_and(|at| at >= 0);
    datatype.span(count).is_some_and(|span| fits(span.start) && fits(span.end))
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
            // Of two synonyms, programs expect the one that MPI had first.
            let name = match handle {
                MPI_LONG_LONG_INT => "MPI_LONG_LONG_INT",
                MPI_C_COMPLEX => "MPI_C_COMPLEX",
                _ => handle.name().unwrap_or_default(),
            };
            handle::predefine(handle, Type::basic(handle, Datatype::of(element).clone(), name));
        }
    }
}
