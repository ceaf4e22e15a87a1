//! The completed accesses to one rank's memory, and the search for races among them.
//!
//! An access lasts from a start, which is a whole clock, to an end, which is one stamp. It precedes
//! another if that one's start knows its end. An access comes here only with both, so the order in
//! which they arrive does not matter.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::access::{Actor, Batch, Clash, Way};
use super::clock::{Clock, Moment, Slot, Stamp};
use super::flags::Flags;
use super::index::Index;
use super::shape::Shape;

/// Up to this many blocks are kept one by one, as a wide hull around a few would slow searches.
const FEW_BLOCKS: usize = 8;

#[derive(Default)]
pub(super) struct History {
    shelves: Vec<Shelf>,
    places: FxHashMap<Label, usize>,
    /// Pairs of a rank and its site, which are not looked at again.
    found: FxHashSet<[(usize, u32); 2]>,
    len: usize,
    /// Counts the surveys that have been begun.
    round: u32,
}

/// An actor, with the strands that start and end its accesses. It leaves out the thread, as a program
/// may make threads without end.
type Label = (Actor, Slot, Slot);

struct Shelf {
    label: Label,
    latest: u64,
    /// For each shape, its accesses in the order of both their starts and their ends.
    shapes: Index<SmallVec<[Span; 1]>>,
}

struct Span {
    start: Moment,
    end: u64,
    round: u32,
    thread: u32,
}

/// Two accesses in no order.
pub(super) struct Race {
    pub(super) clash: Clash,
    pub(super) bytes: Range<usize>,
    pub(super) accesses: [(Actor, Shape, Moment); 2],
}

impl Span {
    /// Whether all that races with `other`, which has the same label, races with this too.
    fn covers(&self, other: &Self) -> bool {
        self.end >= other.end
            && (self.start.own.time < other.start.own.time || self.start.is(&other.start))
    }
}

/// Adds `new` in its place, instead of those that it covers.
fn keep(spans: &mut SmallVec<[Span; 1]>, new: Span) {
    let later = spans.partition_point(|it| it.end <= new.end);
    if spans.get(later).is_some_and(|it| it.covers(&new)) {
        return;
    }
    let first = later - spans[..later].iter().rev().take_while(|it| new.covers(it)).count();
    spans.drain(first..later);
    spans.insert(first, new);
}

fn pair(a: Actor, b: Actor) -> [(usize, u32); 2] {
    let (a, b) = ((a.rank, a.site), (b.rank, b.site));
    [a.min(b), a.max(b)]
}

impl History {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds `batch`, and returns its races with earlier accesses and within itself.
    pub(super) fn add(&mut self, batch: &Batch, end: Stamp, flags: &Flags) -> Vec<Race> {
        let Batch { actor, ref start, ref shapes } = *batch;
        let own = self.shelf_for((Actor { thread: 0, ..actor }, start.own.slot, end.slot));
        self.shelves[own].latest = self.shelves[own].latest.max(end.time);
        let mut rivals = self.rivals(actor, start);
        let mut races = Vec::new();
        let mut add = |shape: Shape| {
            rivals.retain(|&mut (rival, clash)| {
                let shelf = &self.shelves[rival];
                let Some(other) = shelf.find_unordered((actor, shape), (start, end), flags) else {
                    return true;
                };
                if self.found.insert(pair(actor, other.0)) {
                    let bytes = shape.common(other.1).unwrap_or_default();
                    races.push(Race {
                        clash,
                        bytes,
                        accesses: [other, (actor, shape, start.clone())],
                    });
                }
                false
            });
            let (round, thread) = (self.round, actor.thread);
            let spans = self.shelves[own].shapes.entry(shape);
            self.len -= spans.len();
            keep(spans, Span { start: start.clone(), end: end.time, round, thread });
            self.len += spans.len();
        };
        for &shape in shapes {
            if shape.count <= FEW_BLOCKS { shape.blocks().for_each(&mut add) } else { add(shape) }
        }
        races
    }

    fn shelf_for(&mut self, label: Label) -> usize {
        *self.places.entry(label).or_insert_with(|| {
            self.shelves.push(Shelf { label, latest: 0, shapes: Index::default() });
            self.shelves.len() - 1
        })
    }

    /// The shelves on which `actor` could find a new race. A loop's first load does not look like
    /// polling yet, so the later ones come first.
    fn rivals(&self, actor: Actor, start: &Moment) -> SmallVec<[(usize, Clash); 8]> {
        let rival = |(at, shelf): (usize, &Shelf)| {
            let (other, _, slot) = shelf.label;
            let clash = actor.clash(other)?;
            let is_past = start.knows(Stamp { slot, time: shelf.latest });
            (!is_past && !self.found.contains(&pair(actor, other))).then_some((at, clash))
        };
        let mut rivals = SmallVec::from_iter(self.shelves.iter().enumerate().filter_map(rival));
        rivals.sort_by_key(|&(_, clash)| clash != Clash::Polling);
        rivals
    }

    /// Marks what is here now as older than the survey that begins.
    pub(super) fn begin_survey(&mut self) {
        self.round += 1;
    }

    /// Drops what cannot race any more. Every access still to come starts after `floor`, and ends
    /// after the survey began. So it precedes no older one, and races with the last of a series if
    /// with any.
    pub(super) fn prune(&mut self, floor: &Clock) {
        self.len = 0;
        for Shelf { label: (.., slot), shapes, .. } in &mut self.shelves {
            shapes.retain(|_, spans| {
                let past =
                    spans.partition_point(|it| floor.knows(Stamp { slot: *slot, time: it.end }));
                let older = spans.partition_point(|it| it.round < self.round);
                spans.drain(..past.max(older.saturating_sub(1)));
                spans.shrink_to_fit();
                self.len += spans.len();
                !spans.is_empty()
            });
        }
        self.shelves.retain(|shelf| !shelf.shapes.is_empty());
        self.places = self.shelves.iter().enumerate().map(|(at, it)| (it.label, at)).collect();
    }

    /// Drops everything.
    pub(super) fn clear(&mut self) {
        (self.shelves, self.places, self.len) = Default::default();
    }

    /// Drops the rank's own accesses that touch `range`.
    pub(super) fn forget(&mut self, range: Range<usize>) {
        let is_own = |actor: Actor| actor.is_direct() || actor.way == Way::Buffer;
        for Shelf { shapes, .. } in self.shelves.iter_mut().filter(|it| is_own(it.label.0)) {
            let gone = Vec::from_iter(shapes.all(range.clone().into()).iter().map(|it| it.0));
            let spans = gone.into_iter().filter_map(|shape| shapes.remove(shape));
            self.len -= spans.map(|spans| spans.len()).sum::<usize>();
        }
    }

    /// The bytes that operations have used as their buffers.
    pub(super) fn buffers(&self) -> impl Iterator<Item = Shape> {
        let shelves = self.shelves.iter().filter(|shelf| shelf.label.0.way == Way::Buffer);
        shelves.flat_map(|shelf| shelf.shapes.iter().map(|(shape, _)| shape))
    }

    /// Whether it has an atomic write to a byte of `shape`.
    pub(super) fn has_flag_in(&self, shape: Shape) -> bool {
        self.shelves.iter().any(|it| it.label.0.raises_flag() && it.shapes.overlaps(shape))
    }
}

impl Shelf {
    fn find_unordered(
        &self,
        (actor, shape): (Actor, Shape),
        (start, end): (&Moment, Stamp),
        flags: &Flags,
    ) -> Option<(Actor, Shape, Moment)> {
        let (other, _, slot) = self.label;
        self.shapes.find(shape, |theirs, spans| {
            let past = spans.partition_point(|it| start.knows(Stamp { slot, time: it.end }));
            let was_seen = |writer: Actor, issued: &Moment, reader: &Moment| {
                let common = || shape.common(theirs).unwrap_or_default();
                writer.raises_flag() && flags.was_seen(common(), issued.own, reader)
            };
            let mut unordered = spans[past..].iter().take_while(|it| !it.start.knows(end));
            let span = unordered.find(|it| {
                !was_seen(other, &it.start, start) && !was_seen(actor, start, &it.start)
            })?;
            Some((Actor { thread: span.thread, ..other }, theirs, span.start.clone()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_threads_that_follow_one_another_only_the_last_is_kept() {
        let mut history = History::default();
        let mut put = |rank, thread, time| {
            let actor = Actor { rank, thread, site: 0, writes: true, way: Way::Transfer };
            let own = Stamp { slot: Slot::new(rank, 1), time };
            let start = Moment { own, ..Moment::default() };
            let batch = Batch { actor, start, shapes: vec![(8..16).into()] };
            let races = history.add(&batch, Stamp { time: time + 1, ..own }, &Flags::default());
            // Some rank never synchronises, so the floor stays where it is.
            history.begin_survey();
            history.prune(&Clock::default());
            (history.len(), Vec::from_iter(races.iter().map(|race| race.accesses[0].0.thread)))
        };
        for thread in 1..=10 {
            assert_eq!(put(0, thread, 2 * u64::from(thread)), (1, vec![]));
        }
        assert_eq!(put(1, 0, 1), (2, vec![10]));
    }

    #[test]
    fn an_access_that_is_reported_late_displaces_no_newer_one() {
        let mut spans = SmallVec::new();
        for (time, end) in [(7, 8), (1, 2), (4, 5), (3, 6), (4, 4)] {
            let start = Moment { own: Stamp { slot: Slot::new(0, 1), time }, ..Moment::default() };
            keep(&mut spans, Span { start, end, round: 0, thread: 0 });
        }
        let kept = Vec::from_iter(spans.iter().map(|it| (it.start.own.time, it.end)));
        assert_eq!(kept, [(1, 2), (3, 6), (7, 8)]);
    }
}
