//! One-sided operations, from their issue to their completion.

use std::collections::BTreeMap;
use std::ops::Range;

use farside_rma::Rank;
use farside_rma::datatype::Element;
use farside_rma::observe::Call;
use farside_rma::observe::trace::{Bytes, Effect, Operation};
use farside_rma::op::Op;

use super::Checker;
use super::access::{Actor, Batch, Batches, Update, Way};
use super::clock::{Moment, Stamp};
use super::index::Ranges;
use super::post::{End, Packet, Question};
use super::shape::{Shape, span};
use super::strands::thread_number;

/// After this many flags with one clock, a lane raises one that is as wide as all of them.
const MOST_FLAGS: usize = 16;
/// In an active-target epoch a longer accumulate is data, and is not worth a round trip.
const LONGEST_FLAG: usize = 64;
/// The number of operations that have no request.
const UNREQUESTED: u64 = 0;
/// A lane tells apart this many threads whose fetches others have completed, as they may have ended.
const MOST_FETCHERS: usize = 256;

/// What is under way to one target of one window.
#[derive(Default)]
pub(super) struct Lane {
    /// Only remote completion ends these.
    writes: Batches,
    /// By the number of their request.
    local: BTreeMap<u64, Local>,
    /// The flags that have been raised with this clock.
    raised: (Moment, Vec<Range<usize>>),
}

/// What local completion ends.
#[derive(Default)]
struct Local {
    buffers: Batches,
    /// A value that has arrived has been read.
    reads: Batches,
    /// What each thread's atomics have fetched.
    flags: BTreeMap<u32, Ranges>,
}

impl Lane {
    pub(super) fn into_writes(self) -> Vec<Batch> {
        self.writes.all
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &Batch> {
        let local = self.local.values().flat_map(|it| it.buffers.all.iter().chain(&it.reads.all));
        self.writes.all.iter().chain(local)
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = Shape> {
        let batches = self.local.values().flat_map(|local| &local.buffers.all);
        batches.flat_map(|batch| batch.shapes.iter().copied())
    }

    fn has_local(&self) -> bool {
        let is_empty = |it: &Local| it.buffers.all.is_empty() && it.reads.all.is_empty();
        !self.local.values().all(|local| is_empty(local) && local.flags.is_empty())
    }

    /// Has each completion ask about `flags`, until `thread` has. Past the limit that is for good.
    fn ask_again(&mut self, thread: u32, flags: Range<usize>) {
        let fetchers = &mut self.local.entry(UNREQUESTED).or_default().flags;
        let thread = if fetchers.len() < MOST_FETCHERS { thread } else { u32::MAX };
        fetchers.entry(thread).or_default().insert(flags);
    }

    /// Where a flag has to be raised for a write to `bytes`, unless one has been.
    fn flag_for(&mut self, mut bytes: Range<usize>, now: &Moment) -> Option<Range<usize>> {
        let (then, raised) = &mut self.raised;
        if !then.is(now) {
            *then = now.clone();
            raised.clear();
        }
        if raised.iter().any(|flag| flag.start <= bytes.start && bytes.end <= flag.end) {
            return None;
        }
        if raised.len() >= MOST_FLAGS {
            let all = raised.iter().cloned().fold(bytes, span);
            bytes = all.start.saturating_sub(all.len() / 2)..all.end.saturating_add(all.len() / 2);
        }
        raised.push(bytes.clone());
        Some(bytes)
    }
}

/// Calls `each` with the shapes of an accumulate, and where their elements start.
fn for_phases(bytes: Bytes, element: Element, mut each: impl FnMut(Shape, u8)) {
    let width = element.width();
    for run in bytes {
        if run.count == 1 || run.stride.unsigned_abs().is_multiple_of(width) {
            each(run.into(), (run.offset as usize % width) as u8);
            continue;
        }
        for start in (0..run.count).map(|index| run.offset_of(index) as usize) {
            each((start..start + run.len).into(), (start % width) as u8);
        }
    }
}

impl Checker {
    pub(super) fn expect_request(&mut self) {
        self.requests_made += 1;
        self.requesting.insert(thread_number(), self.requests_made);
    }

    pub(super) fn tie(&mut self, request: usize, window: u64, target: Rank) {
        if let Some(number) = self.requesting.remove(&thread_number()) {
            self.letters.await_operation(request, (window, target, number));
        }
    }

    pub(super) fn issue(&mut self, operation: Operation) -> Option<usize> {
        let Operation { window, target, effect, there, operands, result, .. } = operation;
        // Rust's borrows guard its buffers, and its accumulates all go together.
        let is_rust = Call::current().is_some_and(|call| call.location.is_some());
        let (writes, update) = match effect {
            Effect::Put => (true, None),
            Effect::Get => (false, None),
            Effect::Accumulate(element, op) => (op != Op::NoOp, Some((element, op))),
            // Every queue lock mixes the two.
            Effect::CompareAndSwap(element) => (true, Some((element, Op::Replace))),
        };
        let actor = operation.is_checked.then(|| self.actor(Way::Transfer, writes));
        let (thread, start) = (thread_number(), self.strands.current().issue());
        let number = self.requesting.get(&thread).copied().unwrap_or(UNREQUESTED);
        let lane = self.windows.get_mut(&window)?.lanes.entry(target).or_default();
        let local = lane.local.entry(number).or_default();
        let fetches = result.is_some();

        if let Some(actor) = actor.filter(|_| !is_rust) {
            // Programs let a compare-and-swap overwrite what it compares with.
            let first = |bytes: &Option<Bytes>| bytes.clone()?.next();
            let overwritten =
                first(&result).filter(|_| matches!(effect, Effect::CompareAndSwap(_)));
            let operands = operands.into_iter().filter(|bytes| first(bytes) != overwritten);
            for (bytes, writes) in operands.map(|bytes| (bytes, false)).chain([(result, true)]) {
                for shape in bytes.into_iter().flatten().map(Shape::from) {
                    local.buffers.add(Actor { way: Way::Buffer, writes, ..actor }, &start, shape);
                    self.memory.lend(shape.hull());
                }
            }
        }

        self.coverage.operations += u64::from(actor.is_some());
        let batches = if writes { &mut lane.writes } else { &mut local.reads };
        let mut add = |way, shape| {
            actor.inspect(|&actor| batches.add(Actor { way, ..actor }, &start, shape));
        };
        let Some((element, op)) = update else {
            there.for_each(|run| add(Way::Transfer, run.into()));
            return None;
        };
        let (op, mut hull) = ((writes && !is_rust).then_some(op as u8), None);
        for_phases(there, element, |shape, phase| {
            add(Way::Update(Update { element: element as u8, phase, op }), shape);
            hull = Some(hull.take().map_or(shape.hull(), |hull| span(hull, shape.hull())));
        });
        let hull = hull?;
        if fetches {
            local.flags.entry(thread).or_default().insert(hull.clone());
        }
        let is_awaited = operation.is_passive || hull.len() <= LONGEST_FLAG;
        let question = Question::raise(writes.then(|| lane.flag_for(hull, &start))??, &start);
        if is_awaited {
            return self.ask([(target, question)]);
        }
        self.post.send(target, &Packet::Ask { ticket: None, question });
        None
    }

    pub(super) fn complete(
        &mut self,
        window: u64,
        target: Option<Rank>,
        remotely: bool,
    ) -> Option<usize> {
        let (state, now) = (self.windows.get_mut(&window)?, &mut self.strands.current().now);
        now.learn(&state.last_completion);
        // With no tick, the operations before and after can share a batch.
        let ends =
            |(&target, lane): (&Rank, &Lane)| (remotely || lane.has_local()).then_some(target);
        let targets = match target {
            Some(target) => Vec::from_iter(state.lanes.get_key_value(&target).and_then(ends)),
            None => state.lanes.iter().filter_map(ends).collect(),
        };
        if targets.is_empty() {
            return None;
        }
        let end = now.tick();
        state.last_completion = now.clone();
        let fetched = targets.into_iter().filter_map(|target| {
            Some((target, self.end_lane((window, target), None, remotely, end)?))
        });
        let questions = Vec::from_iter(fetched);
        self.ask(questions)
    }

    /// The request with `number` has completed.
    pub(super) fn complete_request(
        &mut self,
        (window, target, number): (u64, Rank, u64),
    ) -> Option<usize> {
        let (state, now) = (self.windows.get(&window)?, &mut self.strands.current().now);
        if state.lanes.get(&target).is_none_or(|lane| !lane.local.contains_key(&number)) {
            now.learn(&state.last_completion);
        }
        let end = now.tick();
        let question = self.end_lane((window, target), Some(number), false, end)?;
        self.ask([(target, question)])
    }

    /// The window or the job ends. What is still under way then is checked all the same.
    pub(super) fn abandon_operations(&mut self, window: u64) {
        let end = self.strands.current().now.tick();
        let lanes = self.windows.get(&window).into_iter().flat_map(|it| it.lanes.keys().copied());
        for target in Vec::from_iter(lanes) {
            self.end_lane((window, target), None, true, end);
        }
    }

    /// Ends one request of a lane, or all, and gives the question about the flags that they read.
    fn end_lane(
        &mut self,
        (window, target): (u64, Rank),
        number: Option<u64>,
        remotely: bool,
        end: Stamp,
    ) -> Option<Question> {
        let lanes = &mut self.windows.get_mut(&window)?.lanes;
        let lane = lanes.get_mut(&target)?;
        let ended = match number {
            Some(number) => Vec::from_iter(lane.local.remove(&number)),
            None => std::mem::take(&mut lane.local).into_values().collect(),
        };
        let writes = if remotely { std::mem::take(&mut lane.writes).all } else { Vec::new() };
        let mut flags = Vec::new();
        for (&thread, fetched) in ended.iter().flat_map(|local| &local.flags) {
            flags.extend(fetched.iter());
            // The other thread's fetch may not have happened yet, so it asks again itself.
            if let Some(hull) = fetched.iter().reduce(span).filter(|_| thread != thread_number()) {
                lane.ask_again(thread, hull);
            }
        }
        if lane.local.is_empty() && lane.writes.all.is_empty() {
            lanes.remove(&target);
        }
        for Local { buffers, reads, .. } in ended {
            buffers.all.iter().for_each(|batch| self.deliver_own(batch, end));
            reads.all.iter().for_each(|batch| self.deliver(target, batch, End::At(end)));
        }
        writes.iter().for_each(|batch| self.deliver(target, batch, End::At(end)));
        (!flags.is_empty()).then_some(Question::Read { flags, reader: end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_never_ask_again_take_bounded_room_and_lose_no_flag() {
        let mut lane = Lane::default();
        (0..1000).for_each(|thread| lane.ask_again(thread as u32, thread..thread + 1));
        let fetchers = &lane.local[&UNREQUESTED].flags;
        assert_eq!(fetchers.len(), MOST_FETCHERS + 1);
        assert_eq!(fetchers.values().flat_map(Ranges::iter).flatten().count(), 1000);
    }
}
