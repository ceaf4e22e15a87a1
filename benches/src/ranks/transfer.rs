//! The kernels in which origins operate on their partners: latency, tail, bandwidth, rate and overlap.

use farside::{Locked, Op, Pending, Result, Strided, Target};

use super::lane::{Lane, Operation, summed};
use super::space::{Element, Place, Space, on_window};
use super::timing::compute;
use super::{Found, Trial};
use crate::sweep::axis::Axis;
use crate::sweep::shape::Shape;

/// A shorter put is copied as it is issued, so nothing is gained by handing its buffer over.
const SHORTEST_STARTED_PUT: usize = 8 << 10;

impl Trial<'_> {
    pub fn partner(&self) -> usize {
        super::partner(self.world)
    }

    fn goes_both_ways(&self) -> bool {
        self.case.word(Axis::Direction) == "both"
    }

    pub fn is_origin(&self) -> bool {
        self.world.rank() < self.partner() || self.goes_both_ways()
    }

    fn is_target(&self) -> bool {
        self.world.rank() > self.partner() || self.goes_both_ways()
    }

    /// How many threads of the job issue operations.
    pub fn actors(&self) -> usize {
        self.case.threads() * self.world.size() / if self.goes_both_ways() { 1 } else { 2 }
    }

    pub fn lanes<T: Element>(&self) -> Vec<Lane<T>> {
        (0..self.case.threads()).map(|_| Lane::new(&self.case, self.is_origin())).collect()
    }

    /// The kernel's figure, from the steps a second of the whole job.
    fn figure(&self, rate: f64) -> Vec<f64> {
        let operations = rate * Shape::of(&self.case).slots as f64;
        vec![match self.case.kernel() {
            "latency" => 1e6 * self.actors() as f64 / rate,
            "rate" => operations / 1e6,
            _ => operations * self.case.size() as f64 / 1e9,
        }]
    }

    /// Collective: times steps that need nothing of their target. Each of `lanes` takes the amount
    /// to compute in a step, and the number of steps.
    pub fn passive_figures<L>(&self, mut lanes: Vec<L>) -> Result<Vec<f64>>
    where
        L: FnMut(u64, u64) -> Result<()> + Send,
    {
        let is_busy = self.case.word(Axis::Target) == "busy";
        lanes.retain(|_| self.is_origin());
        if self.actors() > 1 || is_busy {
            let mut actors: Vec<_> = lanes.iter_mut().map(|it| |count| it(0, count)).collect();
            return Ok(self.figure(self.rate_of_all(&mut actors, is_busy)?));
        }
        lanes.first_mut().map_or(Ok(Vec::new()), |steps| self.lone_figures(steps))
    }

    /// As [`passive_figures`](Self::passive_figures), for the job's only origin.
    pub fn lone_figures(&self, steps: &mut dyn FnMut(u64, u64) -> Result<()>) -> Result<Vec<f64>> {
        Ok(match self.case.kernel() {
            "overlap" => vec![self.overlap(steps)?],
            "tail" => self.tail(&mut |count| steps(0, count))?,
            _ => self.figure(1.0 / self.time_alone(&mut |count| steps(0, count))?),
        })
    }

    /// Collective: whether what this rank fetched and what its `window` holds are right.
    pub fn verify<T: Element>(&self, lanes: &mut [Lane<T>], window: &mut [T]) -> Result<bool> {
        let (threads, length) = (lanes.len(), lanes[0].shape.length);
        let mut steps = vec![0; self.world.size() * threads];
        for (steps, lane) in steps[self.world.rank() * threads..].iter_mut().zip(&*lanes) {
            *steps = lane.steps;
        }
        self.world.all_reduce(&mut steps, Op::Sum)?;
        let served = window.chunks_mut(length).zip(&steps[self.partner() * threads..]);
        Ok(lanes.iter_mut().zip(served).all(|(lane, (part, &steps))| {
            lane.fetched_rightly() && lane.was_served_rightly(part, steps)
        }))
    }
}

pub fn measure<T: Element>(trial: &Trial) -> Result<Found> {
    on_window!(trial, Lane::<T>::window(&trial.case), |space| measure_on(trial, space))
}

fn measure_on<T: Element, I: Place<T>>(trial: &Trial, space: &Space<T, I>) -> Result<Found> {
    let mut lanes = trial.lanes();
    let figures = match trial.case.sync() {
        "fence" | "pscw" => time_active(trial, space, &mut lanes[0])?,
        "flush" | "flush_local" => time_flushed(trial, space, &mut lanes)?,
        _ => time_locked(trial, space, &mut lanes[0])?,
    };
    let is_right = !trial.validate || trial.verify(&mut lanes, &mut space.settled(trial.world)?)?;
    Ok(Found { figures, is_right })
}

fn time_flushed<T: Element, I: Place<T>>(
    trial: &Trial,
    space: &Space<T, I>,
    lanes: &mut [Lane<T>],
) -> Result<Vec<f64>> {
    let locked =
        trial.is_origin().then(|| space.window.lock_shared(trial.partner())).transpose()?;
    let flushes = trial.case.sync() == "flush";
    let steps = lanes.iter_mut().enumerate().filter_map(|(thread, lane)| {
        let (target, mut issuer) = (locked.as_ref()?, Issuer::new(trial, space, thread, lane));
        Some(move |work, count| {
            issuer.flushed_steps(target, flushes, work, count)?;
            // What is merely buffered has not been moved.
            if flushes { Ok(()) } else { target.flush() }
        })
    });
    let figures = trial.passive_figures(steps.collect())?;
    locked.map_or(Ok(()), |locked| locked.unlock()).map(|()| figures)
}

fn time_locked<T: Element, I: Place<T>>(
    trial: &Trial,
    space: &Space<T, I>,
    lane: &mut Lane<T>,
) -> Result<Vec<f64>> {
    let (window, partner) = (&space.window, trial.partner());
    let (locks_all, shares) = (trial.case.sync() == "lock_all", trial.case.sync() == "lock_shared");
    let mut issuer = Issuer::new(trial, space, 0, lane);
    trial.passive_figures(vec![move |_, count| {
        (0..count).try_for_each(|_| {
            if locks_all {
                let epoch = window.lock_all()?;
                issuer.any_step(&epoch.at(partner))?;
                return epoch.unlock();
            }
            let epoch = if shares { window.lock_shared(partner) } else { window.lock(partner) }?;
            issuer.any_step(&epoch)?;
            epoch.unlock()
        })
    }])
}

fn time_active<T: Element, I: Place<T>>(
    trial: &Trial,
    space: &Space<T, I>,
    lane: &mut Lane<T>,
) -> Result<Vec<f64>> {
    let (window, partner) = (&space.window, trial.partner());
    let (is_origin, is_target) = (trial.is_origin(), trial.is_target());
    let mut issuer = Issuer::new(trial, space, 0, lane);
    let mut fenced = (trial.case.sync() == "fence").then(|| window.fence()).transpose()?;
    let mut step = || {
        if let Some(epoch) = &mut fenced {
            if is_origin {
                issuer.any_step(&epoch.at(partner))?;
            }
            return epoch.fence();
        }
        let posted = is_target.then(|| window.post(&[partner])).transpose()?;
        if is_origin {
            let epoch = window.start(&[partner])?;
            issuer.any_step(&epoch.at(partner))?;
            epoch.complete()?;
        }
        posted.map_or(Ok(()), |posted| posted.wait())
    };
    let seconds = trial.time_together(&mut |count| (0..count).try_for_each(|_| step()))?;
    fenced.map_or(Ok(()), |epoch| epoch.close())?;
    Ok(trial.figure(trial.actors() as f64 / seconds))
}

/// Issues a lane's operations as a Rust program would.
struct Issuer<'a, T: Element, I> {
    lane: &'a mut Lane<T>,
    base: I,
    computes: bool,
    /// A buffer for each slot, if operations are started and only then awaited. `put` and `get`
    /// wait for their buffers, which costs nothing only where the target's memory is mapped.
    blocks: Vec<Vec<T>>,
    pending: Vec<Pending<T>>,
}

impl<'a, T: Element, I: Place<T>> Issuer<'a, T, I> {
    fn new(trial: &Trial, space: &Space<T, I>, thread: usize, lane: &'a mut Lane<T>) -> Self {
        let (shape, computes) = (lane.shape, trial.case.kernel() == "overlap");
        let is_worth_starting = match lane.operation {
            Operation::Put => trial.case.size() >= SHORTEST_STARTED_PUT,
            other => other == Operation::Get,
        };
        let starts = is_worth_starting
            && (shape.slots > 1 || computes)
            && (trial.is_origin() && !trial.case.is_active())
            && (shape.block == 0 && shape.groups == 1)
            && !I::is_mapped(&space.window, trial.partner());
        let slots = lane.slots(0).filter(|_| starts);
        let buffer = if lane.operation.fetches() { &mut lane.results } else { &mut lane.source };
        let blocks = slots.map(|slot| buffer.part(slot, shape.count).to_vec()).collect();
        let base = space.at(trial.partner(), thread * shape.length);
        Self { lane, base, computes, blocks, pending: Vec::new() }
    }

    fn any_step(&mut self, target: &Target<T, I>) -> Result<()> {
        self.step(self.lane.operation, target, 0)
    }

    fn flushed_steps(
        &mut self,
        target: &Locked<T, I>,
        flushes: bool,
        work: u64,
        count: u64,
    ) -> Result<()> {
        let (operation, base) = (self.lane.operation, self.base);
        if self.lane.is_plain() && self.blocks.is_empty() && !self.computes {
            let put = |at, values: &mut [T]| target.put(base.plus(at), values);
            let get = |at, into: &mut [T]| target.get(base.plus(at), into);
            return match operation {
                Operation::Put => self.lane.plain_steps(true, count, put, || target.flush()),
                _ => self.lane.plain_steps(false, count, get, || Ok(())),
            };
        }
        for _ in 0..count {
            self.step(operation, target, work)?;
            // What has been fetched is complete already.
            if flushes && !operation.fetches() {
                target.flush()?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, operation: Operation, target: &Target<T, I>, work: u64) -> Result<()> {
        let at = self.lane.begin(operation);
        if self.blocks.is_empty() {
            for slot in self.lane.slots(at) {
                self.issue(operation, target, slot)?;
            }
            compute(work);
        } else {
            self.start_and_wait(target, work)?;
        }
        self.lane.end(operation, at);
        Ok(())
    }

    #[inline(always)]
    fn issue(&mut self, operation: Operation, target: &Target<T, I>, slot: usize) -> Result<()> {
        let (visits, there) = (self.lane.visits(), self.base.plus(slot));
        let Lane { source, results, shape, .. } = &mut *self.lane;
        let (count, layout) = (shape.count, Strided::new(shape.block, 2 * shape.block));
        match operation {
            Operation::Put if shape.block == 0 => target.put(there, source.part(slot, count)),
            Operation::Get if shape.block == 0 => target.get(there, results.part(slot, count)),
            Operation::Put => target.put_strided(there, layout, source.part(slot, count)),
            Operation::Get => target.get_strided(there, layout, results.part(slot, count)),
            Operation::Accumulate => target.accumulate(there, source.part(slot, count), Op::Sum),
            Operation::GetAccumulate => {
                let old = results.part(slot, count);
                target.get_accumulate(there, source.part(slot, count), Op::Sum, old)
            }
            Operation::FetchAndOp => {
                let old = target.fetch_and_op(there, *source.one(slot), Op::Sum);
                old.map(|old| *results.one(slot) = old)
            }
            Operation::CompareAndSwap => {
                let [old, new] = [visits, visits + 1].map(|it| summed(operation, slot, slot, it));
                target.compare_and_swap(there, old, new).map(|old| *results.one(slot) = old)
            }
        }
    }

    /// The ends of the lane's group, which it stamps and checks, are mirrored in the blocks.
    #[inline(never)]
    fn start_and_wait(&mut self, target: &Target<T, I>, work: u64) -> Result<()> {
        let Self { lane, base, blocks, pending, .. } = self;
        let (slots, gets, last) = (lane.slots(0), lane.operation.fetches(), lane.last);
        let (last_block, last_element) = (blocks.len() - 1, lane.shape.count - 1);
        let buffer = if gets { &mut lane.results } else { &mut lane.source };
        (blocks[0][0], blocks[last_block][last_element]) = (*buffer.one(0), *buffer.one(last));
        for (slot, block) in slots.zip(blocks.drain(..)) {
            let at = base.plus(slot);
            pending.push(if gets {
                target.start_get(at, block)
            } else {
                target.start_put(at, block)
            }?);
        }
        compute(work);
        for operation in pending.drain(..) {
            blocks.push(operation.wait()?);
        }
        (*buffer.one(0), *buffer.one(last)) = (blocks[0][0], blocks[last_block][last_element]);
        Ok(())
    }
}

/// Leaves what the blocks fetched where the lane will check it.
impl<T: Element, I> Drop for Issuer<'_, T, I> {
    fn drop(&mut self) {
        if self.lane.operation.fetches() {
            for (slot, block) in self.lane.slots(0).zip(&self.blocks) {
                self.lane.results.part(slot, block.len()).copy_from_slice(block);
            }
        }
    }
}
