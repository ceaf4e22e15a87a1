//! A rank's own loads and stores.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Checker;
use super::access::{Actor, Batch, Way};
use super::clock::{Clock, Moment};
use super::native::{Access, Kind};
use super::post::Question;
use super::shape::Shape;
use super::strands::thread_number;
use crate::site::Mark;

/// How many ranges of a Rust program's accesses are gathered before they are checked.
const MOST_TOUCHES: usize = 32;
/// The longest load that can wait for a flag.
const WORD: usize = 8;

#[derive(Default)]
pub(super) struct Directs {
    /// Accesses through the Rust API since the last step. All its threads are one strand.
    touches: Vec<(Actor, Range<usize>)>,
    /// The raw views that are held.
    pub(super) loans: FxHashMap<u64, Batch>,
    /// The lengths of the blocks that the library has allocated for the program, by their starts.
    pub(super) blocks: FxHashMap<usize, usize>,
}

fn is_word_load(actor: Actor, shape: Shape) -> bool {
    !actor.writes && shape.count == 1 && shape.len <= WORD
}

impl Checker {
    /// The calling thread, in the call that it is making.
    pub(super) fn actor(&mut self, way: Way, writes: bool) -> Actor {
        Actor { rank: self.rank, thread: thread_number(), site: self.sites.current(), writes, way }
    }

    pub(super) fn touch(&mut self, bytes: Range<usize>, writes: bool) {
        if bytes.is_empty() {
            return;
        }
        let actor = self.actor(Way::Plain, writes);
        let meets = |(other, range): &&mut (Actor, Range<usize>)| {
            Actor { way: Way::Plain, ..*other } == actor
                && range.start <= bytes.end
                && bytes.start <= range.end
        };
        match self.directs.touches.iter_mut().find(meets) {
            Some((other, range))
                if *range == bytes && is_word_load(actor, bytes.clone().into()) =>
            {
                other.way = Way::Polling;
            }
            Some((other, range)) => {
                (*other, *range) = (actor, super::shape::span(range.clone(), bytes))
            }
            None => self.directs.touches.push((actor, bytes)),
        }
        if self.directs.touches.len() == MOST_TOUCHES {
            self.commit_touches();
        }
    }

    pub(super) fn commit_touches(&mut self) {
        if !self.directs.touches.is_empty() {
            let touches =
                self.directs.touches.drain(..).map(|(actor, range)| (actor, range.into()));
            let touches = touches.collect();
            self.commit_loads_and_stores(touches);
        }
    }

    pub(super) fn commit_native(&mut self, accesses: &[Access]) {
        let (rank, thread) = (self.rank, thread_number());
        let (mut watched, mut strays) = (Vec::with_capacity(accesses.len()), Vec::new());
        for &Access { address, len, stride, count, pc, kind } in accesses {
            let shape = Shape::new(address, len, stride, count);
            let is_watched = len > 0 && count > 0 && self.memory.is_watched(shape);
            if !is_watched && (len == 0 || count == 0 || !self.strands.are_several()) {
                continue;
            }
            let (name, writes, way) = match kind {
                Kind::Load if stride == 0 && count > 1 && len <= WORD => {
                    ("load", false, Way::Polling)
                }
                Kind::Load => ("load", false, Way::Plain),
                Kind::Store => ("store", true, Way::Plain),
                Kind::AtomicLoad => ("atomic load", false, Way::Atomic),
                Kind::AtomicStore => ("atomic store", true, Way::Atomic),
            };
            let site = self.sites.number(name, Mark::Code(pc));
            let list = if is_watched { &mut watched } else { &mut strays };
            list.push((Actor { rank, thread, site, writes, way }, shape));
        }
        self.commit_loads_and_stores(watched);
        self.keep_strays(strays);
    }

    /// Tells polling from other loads, and learns from the flags that they read.
    fn commit_loads_and_stores(&mut self, mut accesses: Vec<(Actor, Shape)>) {
        let strand = self.strands.current();
        let word = match accesses[..] {
            [] => return,
            [(actor, shape)] if is_word_load(actor, shape) => Some((actor.site, shape.start)),
            _ => None,
        };
        let repeats = std::mem::replace(&mut strand.last_word, word) == word;
        if word.is_some() && accesses[0].0.way == Way::Plain && (repeats || strand.has_synced) {
            accesses[0].0.way = Way::Polling;
        }
        // The order within the batch is lost, so all of it counts as coming after such a load.
        let (mut learnt, mut reader) = (Clock::default(), strand.now.own);
        reader.time += 1;
        for (_, shape) in accesses.iter().filter(|&&(actor, shape)| is_word_load(actor, shape)) {
            self.records.flags.read(shape.hull(), reader, &mut learnt);
        }
        strand.now.learn_clock(&learnt);
        self.commit_directs(accesses);
    }

    /// The current strand has just made `accesses`.
    pub(super) fn commit_directs(&mut self, accesses: Vec<(Actor, Shape)>) {
        if !accesses.is_empty() {
            let start = self.strands.current().now.clone();
            self.commit_directs_since(&start, &accesses);
        }
    }

    /// They were made at any time from `start` until now.
    pub(super) fn commit_directs_since(&mut self, start: &Moment, accesses: &[(Actor, Shape)]) {
        let end = self.strands.current().now.tick();
        for alike in accesses.chunk_by(|a, b| a.0 == b.0) {
            let shapes = alike.iter().map(|access| access.1).collect();
            self.deliver_own(&Batch { actor: alike[0].0, start: start.clone(), shapes }, end);
        }
    }

    pub(super) fn borrow(&mut self, loan: u64, bytes: Range<usize>, writes: bool) {
        let (actor, start) = (self.actor(Way::Plain, writes), self.strands.current().issue());
        self.directs.loans.insert(loan, Batch { actor, start, shapes: vec![bytes.into()] });
    }

    pub(super) fn give_back(&mut self, loan: u64) {
        if let Some(batch) = self.directs.loans.remove(&loan) {
            let end = self.strands.current().now.tick();
            self.deliver_own(&batch, end);
        }
    }

    pub(super) fn give_back_all(&mut self) {
        for loan in Vec::from_iter(self.directs.loans.keys().copied()) {
            self.give_back(loan);
        }
    }

    /// A CPU's atomic on a window's memory orders ranks as an accumulate does.
    pub(super) fn flag(&mut self, address: usize, releases: bool) -> Option<usize> {
        let (bytes, area) = self.memory.areas_in((address..address + 1).into()).next()?;
        let (home, start) = (area.home.0, area.home.1 + (address - bytes.start));
        let (bytes, now) = (start..start + 1, &mut self.strands.current().now);
        let question = match releases {
            true => Question::raise(bytes, now),
            false => Question::Read { flags: vec![bytes], reader: now.tick() },
        };
        self.ask([(home, question)])
    }

    /// The memory is free, and whoever uses it next has nothing to do with its past.
    pub(super) fn forget(&mut self, bytes: Range<usize>) {
        self.strays.forget(bytes.clone());
        // What is done to a buffer that is still in use must be there when its operation ends.
        let is_in_use = |buffer: Shape| buffer.common(bytes.clone().into()).is_some();
        if self.memory.is_lent(bytes.clone())
            && !self.pending_buffers().any(is_in_use)
            && self.memory.areas_in(bytes.clone().into()).count() == 0
        {
            self.records.history.forget(bytes);
        }
    }
}
