//! Sets of bytes that stay short however many blocks they have.

use std::ops::Range;

use farside_rma::datatype::Run;
use serde::{Deserialize, Serialize};

/// `count` blocks of `len` bytes, with gaps between them. A single block has a stride of zero.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub(super) struct Shape {
    pub(super) start: usize,
    pub(super) len: usize,
    pub(super) stride: usize,
    pub(super) count: usize,
}

impl Shape {
    /// Blocks that touch or overlap become one.
    pub(super) fn new(start: usize, len: usize, stride: usize, count: usize) -> Self {
        let spread = Self { start, len, stride, count };
        if count > 1 && stride > len { spread } else { spread.hull().into() }
    }

    /// From its first byte to its last.
    pub(super) fn hull(self) -> Range<usize> {
        let last = self.stride.saturating_mul(self.count.saturating_sub(1));
        self.start..self.start.saturating_add(last).saturating_add(self.len)
    }

    /// Whether [`new`](Self::new) could have made it, of bytes that a process could have.
    pub(super) fn is_possible(self) -> bool {
        let is_spread = self.count > 1 && self.stride > self.len;
        self.len > 0
            && (is_spread || (self.count, self.stride) == (1, 0))
            && self.hull().end < 1 << 60
    }

    pub(super) fn bytes(self) -> usize {
        self.len * self.count
    }

    pub(super) fn blocks(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| self.block(index).into())
    }

    fn block(self, index: usize) -> Range<usize> {
        let start = self.start + index * self.stride;
        start..start + self.len
    }

    /// The blocks that have a byte in `range`.
    fn blocks_in(self, range: &Range<usize>) -> Range<usize> {
        let stride = self.stride.max(self.len);
        let ended = (range.start + stride - self.len).saturating_sub(self.start) / stride;
        let begun = range.end.saturating_sub(self.start).div_ceil(stride);
        ended..begun.min(self.count)
    }

    /// Some bytes that both have.
    pub(super) fn common(self, other: Self) -> Option<Range<usize>> {
        let (walked, other) = if self.count < other.count { (self, other) } else { (other, self) };
        // The blocks come to lie alike again after a period. The first may stick out.
        let period = other.stride / gcd(walked.stride, other.stride).max(1);
        walked.blocks_in(&other.hull()).take(period + 2).find_map(|index| {
            let block = walked.block(index);
            Some(meet(other.block(other.blocks_in(&block).next()?), block))
        })
    }

    /// Its bytes within `range`.
    pub(super) fn clipped(self, range: Range<usize>) -> impl Iterator<Item = Self> {
        let Range { start, end } = self.blocks_in(&range);
        let edge = |index| meet(self.block(index), range.clone()).into();
        let between =
            || Self::new(self.block(start + 1).start, self.len, self.stride, end - start - 2);
        let first = (start < end).then(|| edge(start));
        [first, (start + 2 < end).then(between), (start + 1 < end).then(|| edge(end - 1))]
            .into_iter()
            .flatten()
    }

    /// Both as one, if they share no byte and `next` carries on where this ends.
    fn joined(self, next: Self) -> Option<Self> {
        let Self { start, len, stride, count } = self;
        let is_alike = (stride, count) == (next.stride, next.count);
        if is_alike && (count == 1 || len + next.len <= stride) {
            let is_adjacent = start + len == next.start || next.start + next.len == start;
            if is_adjacent {
                return Some(Self::new(start.min(next.start), len + next.len, stride, count));
            }
        }
        let follows = count > 1 && next.len == len && next.start == start + count * stride;
        (follows && (next.count == 1 || next.stride == stride))
            .then_some(Self { count: count + next.count, ..self })
    }

    /// The last two of `shapes` and this as one, if they are evenly spaced blocks. Any two would be,
    /// by chance.
    fn third_of(self, shapes: &[Self]) -> Option<Self> {
        let &[.., first, second] = shapes else { return None };
        let are_alike = [first, second, self].iter().all(|it| it.count == 1 && it.len == self.len);
        let stride = second.start.checked_sub(first.start)?;
        (are_alike && stride > self.len && self.start == second.start + stride)
            .then(|| Self::new(first.start, self.len, stride, 3))
    }

    /// Adds it to `shapes`, which grow only when it does not continue their pattern. No byte is
    /// lost that is there twice.
    pub(super) fn append_to(mut self, shapes: &mut Vec<Self>) {
        let with_last = |shape, shapes: &[Self]| Some((shapes.last()?.joined(shape)?, 1));
        while let Some((joined, taken)) =
            with_last(self, shapes).or_else(|| Some((self.third_of(shapes)?, 2)))
        {
            shapes.truncate(shapes.len() - taken);
            self = joined;
        }
        shapes.push(self);
    }
}

impl From<Range<usize>> for Shape {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, len: range.len(), stride: 0, count: 1 }
    }
}

impl From<Run> for Shape {
    fn from(run: Run) -> Self {
        let lowest = if run.stride < 0 { run.offset_of(run.count - 1) } else { run.offset };
        Self::new(lowest as usize, run.len, run.stride.unsigned_abs(), run.count)
    }
}

fn meet(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The shortest range that holds both.
pub(super) fn span(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
