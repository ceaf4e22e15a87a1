//! The arguments that a datatype was made from, and the calls that give them back.

use std::sync::Arc;

use farside_rma::datatype::Datatype;

use super::Type;
use crate::abi::*;
use crate::argument::{self, ArrayMut, Integers, Out, OutCount, conversions};
use crate::error::{Result, bail};
use crate::handle::{self, Ref};

/// The array in which `MPI_Type_get_contents` returns an argument, which its C type decides.
#[derive(Clone, Copy)]
enum Shelf {
    Integers,
    Addresses,
    LargeCounts,
}

/// A constructor's argument: a number, or an array of them.
pub struct Recorded<T> {
    value: T,
    shelf: Shelf,
    name: &'static str,
}

pub type Number = Recorded<isize>;
pub type Numbers = Recorded<Integers>;

macro_rules! shelves {
    ($($type:ty => $shelf:ident,)*) => {
        conversions! {$(
            [] $type => Number =
                |value, name| Ok(Recorded { value: value as _, shelf: Shelf::$shelf, name });
            [] *const $type => Numbers = |start, name| {
                // SAFETY: the contract is the same.
                let value = unsafe { Integers::from_c(start, name) }?;
                Ok(Recorded { value, shelf: Shelf::$shelf, name })
            };
        )*}
    };
}

shelves! {
    c_int => Integers,
    MPI_Aint => Addresses,
    MPI_Count => LargeCounts,
}

/// A datatype that another was made from.
pub struct Member {
    handle: MPI_Datatype,
    pub datatype: Arc<Type>,
    /// How many of its items the other holds, at this place in its sequence of elements.
    pub items: usize,
}

/// A call of a constructor, which takes its arguments from here in their order.
pub struct Recipe {
    combiner: c_int,
    shelves: [Vec<isize>; 3],
    pub members: Vec<Member>,
}

impl Recipe {
    pub fn new(combiner: c_int) -> Self {
        Self { combiner, shelves: Default::default(), members: Vec::new() }
    }

    /// Records an `int`.
    pub fn integer(&mut self, value: c_int) -> c_int {
        self.shelves[Shelf::Integers as usize].push(value as isize);
        value
    }

    /// Records a number of either sign.
    pub fn signed(&mut self, number: Number) -> isize {
        self.shelves[number.shelf as usize].push(number.value);
        number.value
    }

    /// Records a number that may not be negative.
    pub fn count(&mut self, number: Number) -> Result<usize> {
        let name = number.name;
        argument::count(self.signed(number) as i64, name)
    }

    /// Records numbers of either sign.
    ///
    /// # Safety
    /// MPI says that there are `len` of them.
    pub unsafe fn all_signed(&mut self, numbers: Numbers, len: usize) -> Result<Vec<isize>> {
        // SAFETY: the caller vouches for the length.
        let values = unsafe { numbers.value.values(len) }?;
        self.shelves[numbers.shelf as usize].extend(&values);
        Ok(values)
    }

    /// Records numbers that may not be negative.
    ///
    /// # Safety
    /// MPI says that there are `len` of them.
    pub unsafe fn counts(&mut self, numbers: Numbers, len: usize) -> Result<Vec<usize>> {
        // SAFETY: the caller vouches for the length.
        let counts = unsafe { numbers.value.counts(len) }?;
        self.shelves[numbers.shelf as usize].extend(counts.iter().map(|&count| count as isize));
        Ok(counts)
    }

    /// Records `items` of `member`.
    pub fn member(&mut self, member: &Ref<Type>, items: usize) {
        self.members.push(Member { handle: member.handle(), datatype: member.shared(), items });
    }

    /// The datatype that has `layout` and whose only member is `old`.
    pub fn over(mut self, old: &Ref<Type>, layout: Datatype) -> Type {
        self.member(old, layout.size().checked_div(old.layout.size()).unwrap_or(0));
        Type::derived(layout, Arc::new(self))
    }

    fn shelf(&self, shelf: Shelf) -> &[isize] {
        &self.shelves[shelf as usize]
    }

    /// Fails if only the `_c` forms can describe it.
    fn check_small(&self) -> Result<()> {
        if !self.shelf(Shelf::LargeCounts).is_empty() {
            bail!(
                MPI_ERR_TYPE,
                "the datatype was made by a _c call, so this call's _c form is needed"
            );
        }
        Ok(())
    }
}

/// Without recursion, since a program may nest datatypes to any depth.
impl Drop for Recipe {
    fn drop(&mut self) {
        while let Some(member) = self.members.pop() {
            let recipe = Arc::into_inner(member.datatype).and_then(|datatype| datatype.recipe);
            if let Some(mut recipe) = recipe.and_then(Arc::into_inner) {
                self.members.append(&mut recipe.members);
            }
        }
    }
}

impl Member {
    /// A handle for the program, which has to free it unless it is predefined.
    fn lend(&self) -> Result<MPI_Datatype> {
        match (&self.datatype.recipe, self.datatype.basic) {
            (Some(recipe), None) => {
                let twin = Type::derived(self.datatype.layout.clone(), recipe.clone());
                handle::insert(twin.committed_like(&self.datatype))
            }
            _ => Ok(self.handle),
        }
    }
}

pub fn envelope(
    datatype: Ref<Type>,
    integers: OutCount,
    addresses: OutCount,
    datatypes: OutCount,
    combiner: Out<c_int>,
) -> Result<()> {
    datatype.recipe.as_deref().map_or(Ok(()), Recipe::check_small)?;
    describe(&datatype, integers, addresses, datatypes, combiner)
}

pub fn envelope_large(
    datatype: Ref<Type>,
    integers: OutCount,
    addresses: OutCount,
    large_counts: OutCount,
    datatypes: OutCount,
    combiner: Out<c_int>,
) -> Result<()> {
    let recipe = datatype.recipe.as_deref();
    large_counts.set(recipe.map_or(0, |recipe| recipe.shelf(Shelf::LargeCounts).len()) as i64)?;
    describe(&datatype, integers, addresses, datatypes, combiner)
}

fn describe(
    datatype: &Type,
    integers: OutCount,
    addresses: OutCount,
    datatypes: OutCount,
    combiner: Out<c_int>,
) -> Result<()> {
    let named = Recipe::new(MPI_COMBINER_NAMED);
    let recipe = datatype.recipe.as_deref().unwrap_or(&named);
    integers.set(recipe.shelf(Shelf::Integers).len() as i64)?;
    addresses.set(recipe.shelf(Shelf::Addresses).len() as i64)?;
    datatypes.set(recipe.members.len() as i64)?;
    combiner.set(recipe.combiner);
    Ok(())
}

pub fn contents(
    datatype: Ref<Type>,
    max_integers: usize,
    max_addresses: usize,
    max_datatypes: usize,
    integers: ArrayMut<c_int>,
    addresses: ArrayMut<MPI_Aint>,
    datatypes: ArrayMut<MPI_Datatype>,
) -> Result<()> {
    let recipe = recipe_of(&datatype)?;
    recipe.check_small()?;
    give_back(
        recipe,
        (integers, max_integers),
        (addresses, max_addresses),
        (datatypes, max_datatypes),
    )
}

#[expect(clippy::too_many_arguments, reason = "they are the call's")]
pub fn contents_large(
    datatype: Ref<Type>,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_datatypes: usize,
    integers: ArrayMut<c_int>,
    addresses: ArrayMut<MPI_Aint>,
    large_counts: ArrayMut<MPI_Count>,
    datatypes: ArrayMut<MPI_Datatype>,
) -> Result<()> {
    let (recipe, mut large_counts) = (recipe_of(&datatype)?, (large_counts, max_large_counts));
    let values = recipe.shelf(Shelf::LargeCounts);
    let large_counts = room(&mut large_counts, values.len(), "large counts")?;
    give_back(
        recipe,
        (integers, max_integers),
        (addresses, max_addresses),
        (datatypes, max_datatypes),
    )?;
    large_counts.iter_mut().zip(values).for_each(|(out, &value)| *out = value as MPI_Count);
    Ok(())
}

fn recipe_of(datatype: &Ref<Type>) -> Result<&Recipe> {
    match &datatype.recipe {
        Some(recipe) => Ok(recipe),
        None => {
            bail!(MPI_ERR_TYPE, "{} has no contents", datatype.handle().name().unwrap_or_default())
        }
    }
}

/// An array of the program's, with the length that it states.
type Room<T> = (ArrayMut<T>, usize);

fn room<'a, T>((array, len): &'a mut Room<T>, needed: usize, what: &str) -> Result<&'a mut [T]> {
    if *len < needed {
        bail!(MPI_ERR_ARG, "the datatype has {needed} {what}, but there is room for {len}");
    }
    // SAFETY: the program says that the array is at least this long.
    unsafe { array.items(needed) }
}

fn give_back(
    recipe: &Recipe,
    mut integers: Room<c_int>,
    mut addresses: Room<MPI_Aint>,
    mut datatypes: Room<MPI_Datatype>,
) -> Result<()> {
    let (small, offsets) = (recipe.shelf(Shelf::Integers), recipe.shelf(Shelf::Addresses));
    let integers = room(&mut integers, small.len(), "integers")?;
    let addresses = room(&mut addresses, offsets.len(), "addresses")?;
    let datatypes = room(&mut datatypes, recipe.members.len(), "datatypes")?;
    integers.iter_mut().zip(small).for_each(|(out, &value)| *out = value as c_int);
    addresses.copy_from_slice(offsets);
    for (out, member) in datatypes.iter_mut().zip(&recipe.members) {
        *out = member.lend()?;
    }
    Ok(())
}
