//! MPI's datatypes: descriptions of where data lies, and the means to walk and copy it.

mod array;
mod bounds;
mod buffer;
mod children;
mod construct;
mod cursor;
mod element;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod layout;
#[cfg(test)]
pub(crate) mod model;
mod pack;
mod signature;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use array::{Dimension, Distribution, Order};
use bounds::Bounds;
pub use buffer::{Buffer, copy};
pub use cursor::Cursor;
pub use element::Element;
pub use layout::Run;
use layout::{Body, Part};
use signature::{Signature, Unit};

/// A type map: a sequence of elements, each at an offset from a buffer's base.
///
/// Its size, its bounds and its extents must fit an `isize`. Only memory limits nesting, as nothing
/// here recurses. It takes memory for its description, however many elements that covers, and
/// clones share that memory.
#[derive(Clone)]
pub struct Datatype {
    size: usize,
    /// Whether any number of items is one gapless block.
    dense: bool,
    bounds: Bounds,
    layout: Part,
    signature: Signature,
    whole: Whole,
}

/// Where [`Datatype::whole_elements`] is.
#[derive(Clone)]
enum Whole {
    Itself,
    ShortInt,
    Twin(Arc<Datatype>),
}

static PREDEFINED: [Datatype; Element::ALL.len()] = {
    let mut table = [const { Datatype::whole(Element::Byte) }; Element::ALL.len()];
    let mut code = 0;
    while code < table.len() {
        let datatype = Datatype::predefined(Element::ALL[code]);
        // A constant cannot run destructors, and these own nothing.
        std::mem::forget(std::mem::replace(&mut table[code], datatype));
        code += 1;
    }
    table
};

static WHOLE_SHORT_INT: Datatype = Datatype::whole(Element::ShortInt);

impl Datatype {
    /// The datatype of one element.
    #[inline]
    pub fn of(element: Element) -> &'static Self {
        &PREDEFINED[element as usize]
    }

    const fn predefined(element: Element) -> Self {
        match element {
            Element::ShortInt => Self::single(element, 6, Body::ShortInt, Whole::ShortInt),
            _ => Self::whole(element),
        }
    }

    const fn whole(element: Element) -> Self {
        Self::single(element, element.width(), Body::Solid, Whole::Itself)
    }

    const fn single(element: Element, size: usize, body: Body, whole: Whole) -> Self {
        Self {
            size,
            dense: size == element.extent(),
            bounds: Bounds::of(element),
            layout: Part { run: Run::block(0, size), body },
            signature: Signature::Uniform(element),
            whole,
        }
    }

    /// The bytes of data in one item (`MPI_Type_size`).
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where an item nominally starts (`MPI_Type_get_extent`).
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.bounds.nominal.low
    }

    /// From one item to the next (`MPI_Type_get_extent`).
    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.nominal.len()
    }

    /// The offset of an item's lowest byte (`MPI_Type_get_true_extent`).
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.bounds.data.low
    }

    /// From an item's lowest byte to its highest (`MPI_Type_get_true_extent`).
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.bounds.data.len()
    }

    /// The strictest alignment among its elements.
    #[inline]
    pub(crate) fn align(&self) -> usize {
        self.bounds.align.into()
    }

    /// The predefined type that it is built from, if there is just one.
    #[inline]
    pub fn element(&self) -> Option<Element> {
        match self.signature {
            Signature::Uniform(element) => Some(element),
            _ => None,
        }
    }

    /// The offset and the length of `count` items, if they are one gapless ascending block.
    #[inline]
    pub fn dense(&self, count: usize) -> Option<(isize, usize)> {
        if self.dense || count == 0 || count == 1 && self.layout.is_block() {
            Some((self.bounds.data.low, self.size.checked_mul(count)?))
        } else {
            None
        }
    }

    /// The offsets from the lowest byte of `count` items to their highest: `0..0` if there are no
    /// bytes, and `None` on overflow.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        if count == 0 || self.size == 0 {
            return Some(0..0);
        }
        let swept = self.bounds.data.swept(0, count, self.extent())?;
        Some(swept.low..swept.high)
    }

    /// `count` items as a single run, if they are one.
    #[inline]
    pub fn run(&self, count: usize) -> Option<Run> {
        self.layout.is_solid().then(|| self.layout.run.repeated(count, self.extent(), true))?
    }

    /// The datatype for reductions to walk, whose every element is one block of
    /// [`width`](Element::width) bytes. That is this one, unless it is built from
    /// [`Element::ShortInt`]: then it is a twin that takes the holes for data.
    #[inline]
    pub(crate) fn whole_elements(&self) -> &Self {
        match &self.whole {
            Whole::Itself => self,
            Whole::ShortInt => &WHOLE_SHORT_INT,
            Whole::Twin(twin) => twin,
        }
    }

    /// The basic elements in the first `bytes` of packed items, a pair counting as two
    /// (`MPI_Get_elements`). `None` if the bytes end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.signature.convert(bytes, Unit::Bytes, Unit::Basics)
    }

    /// The bytes in the first `elements` basic elements of packed items
    /// (`MPI_Status_set_elements`). `None` if there cannot be so many.
    pub fn bytes_in(&self, elements: usize) -> Option<usize> {
        self.signature.convert(elements, Unit::Basics, Unit::Bytes)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datatype")
            .field("element", &self.element())
            .field("size", &self.size)
            .field("lower_bound", &self.lower_bound())
            .field("extent", &self.extent())
            .finish_non_exhaustive()
    }
}
