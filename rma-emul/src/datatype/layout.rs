//! Where a datatype's bytes lie, in a normal form that has forgotten its elements.
//!
//! Offsets are added with wrapping. Each byte's offset is known to fit, so the sums are right even
//! where a partial sum is not.

use std::sync::Arc;

use super::children::{Children, Nested};

/// Fewer evenly spaced parts than this are copied faster one by one than as a stride.
const LEAST_STRIDED: usize = 4;
/// The longest block that a [`Scatter`] holds. Beyond it, finding a block costs little beside
/// copying it.
const LONGEST_SCATTERED: usize = 64;

/// `count` blocks of `len` bytes, `stride` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Of the first block, from the buffer's base.
    pub offset: isize,
    /// The bytes in each block.
    pub len: usize,
    /// The number of blocks.
    pub count: usize,
    /// From the start of one block to the start of the next. `len`, if there is only one.
    pub stride: isize,
}

impl Run {
    /// A single block.
    #[inline]
    pub const fn block(offset: isize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: len as isize }
    }

    /// The bytes in all its blocks.
    #[inline]
    pub const fn bytes(&self) -> usize {
        self.len * self.count
    }

    /// The offset of block `index`.
    #[inline]
    pub const fn offset_of(&self, index: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(index as isize))
    }

    #[inline]
    pub(super) fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` of these, `stride` bytes apart, if that is a run too. Blocks merge if `solid`.
    #[inline]
    pub(super) fn repeated(self, count: usize, stride: isize, solid: bool) -> Option<Self> {
        if count == 1 {
            Some(self)
        } else if self.count == 1 && solid && stride == self.len as isize {
            Some(Self::block(self.offset, self.len.checked_mul(count)?))
        } else if self.count == 1 {
            Some(Self { count, stride, ..self })
        } else if self.stride.checked_mul(self.count as isize) == Some(stride) {
            Some(Self { count: self.count.checked_mul(count)?, ..self })
        } else {
            None
        }
    }
}

/// A run, whose blocks may have a layout of their own. `run.len` counts their data.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) run: Run,
    pub(super) body: Body,
}

/// What each block of a [`Part`] looks like.
#[derive(Clone)]
pub(super) enum Body {
    /// Consecutive bytes.
    Solid,
    /// [`SHORT_INT`], which a constant cannot hold in a list.
    ShortInt,
    /// Parts in order, none of them empty.
    List(Arc<Children<Part>>),
    Scatter(Arc<Scatter>),
}

/// Small solid blocks of one length at irregular places.
pub(super) struct Scatter {
    pub(super) len: usize,
    pub(super) offsets: Box<[isize]>,
}

pub(super) static SHORT_INT: [Part; 2] = [Part::solid(0, 2), Part::solid(4, 4)];

impl Nested for Part {
    fn take_children(&mut self) -> Option<Arc<Children<Self>>> {
        match std::mem::replace(&mut self.body, Body::Solid) {
            Body::List(parts) => Some(parts),
            _ => None,
        }
    }
}

impl Part {
    pub(super) const fn solid(offset: isize, len: usize) -> Self {
        Self { run: Run::block(offset, len), body: Body::Solid }
    }

    #[inline]
    pub(super) fn is_solid(&self) -> bool {
        matches!(self.body, Body::Solid)
    }

    /// Whether it is one gapless block.
    #[inline]
    pub(super) fn is_block(&self) -> bool {
        self.is_solid() && self.run.count == 1
    }

    /// `count` of these, which is not zero, the first moved by `offset` and `stride` bytes apart.
    pub(super) fn repeated(&self, offset: isize, count: usize, stride: isize) -> Self {
        match self.run.repeated(count, stride, self.is_solid()) {
            Some(run) => Self { run: run.shifted(offset), body: self.body.clone() },
            None => Self {
                run: Run { offset, len: self.run.bytes(), count, stride },
                body: Body::List(Children::new(vec![self.clone()])),
            },
        }
    }

    /// `parts`, none of them empty, one after the other.
    pub(super) fn concatenate(parts: &[Self]) -> Self {
        let size = parts.iter().map(|part| part.run.bytes()).sum();
        let mut folded = fold_strides(&merge_neighbours(parts));
        let body = match Scatter::new(parts, size, folded.len()) {
            _ if folded.len() < 2 => return folded.pop().unwrap_or(Self::solid(0, 0)),
            Some(scatter) => Body::Scatter(Arc::new(scatter)),
            None => Body::List(Children::new(folded)),
        };
        Self { run: Run::block(0, size), body }
    }

    /// How far `next` lies from this part, if that is all that differs.
    fn distance_to(&self, next: &Self) -> Option<isize> {
        let distance = next.run.offset.wrapping_sub(self.run.offset);
        let same_body = match (&self.body, &next.body) {
            (Body::Solid, Body::Solid) | (Body::ShortInt, Body::ShortInt) => true,
            (Body::List(a), Body::List(b)) => Arc::ptr_eq(a, b),
            (Body::Scatter(a), Body::Scatter(b)) => Arc::ptr_eq(a, b),
            _ => false,
        };
        (same_body && self.run.shifted(distance) == next.run).then_some(distance)
    }
}

fn merge_neighbours(parts: &[Part]) -> Vec<Part> {
    let mut merged: Vec<Part> = Vec::with_capacity(parts.len());
    for part in parts {
        match merged.last_mut() {
            Some(last)
                if last.is_block()
                    && part.is_block()
                    && last.run.offset_of(1) == part.run.offset =>
            {
                last.run = Run::block(last.run.offset, last.run.len + part.run.len);
            }
            _ => merged.push(part.clone()),
        }
    }
    merged
}

fn fold_strides(all: &[Part]) -> Vec<Part> {
    let mut folded = Vec::new();
    let mut rest = all;
    while let Some(first) = rest.first() {
        let stride = rest.get(1).and_then(|second| first.distance_to(second));
        let keeps_pace =
            |pair: &&[Part]| stride.is_some() && pair[0].distance_to(&pair[1]) == stride;
        let regular = 1 + rest.windows(2).take_while(keeps_pace).count();
        let count = if regular >= LEAST_STRIDED.min(all.len()) { regular } else { 1 };
        folded.push(first.repeated(0, count, stride.unwrap_or(0)));
        rest = &rest[count..];
    }
    folded
}

impl Scatter {
    /// `parts`, which hold `size` bytes, if they are such blocks and folding them into `folded`
    /// parts gains little.
    fn new(parts: &[Part], size: usize, folded: usize) -> Option<Self> {
        let len = parts.first()?.run.len;
        let suits = len <= LONGEST_SCATTERED
            && folded >= LEAST_STRIDED
            && size / len <= folded * LEAST_STRIDED
            && parts.iter().all(|part| part.is_block() && part.run.len == len);
        suits.then(|| Self { len, offsets: parts.iter().map(|part| part.run.offset).collect() })
    }
}
