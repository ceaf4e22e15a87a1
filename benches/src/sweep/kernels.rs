//! The timed loops of the sweep, and the checks on what they moved.

use std::time::{Duration, Instant};

use farside::{Comm, Locked, Op, Result, Window};

use crate::results::median;

pub const ORIGIN: usize = 0;
const TARGET: usize = 1;
const BATCHES: usize = 5;
const BATCH_TIME: Duration = Duration::from_millis(1);
/// Words after those operated on, which must not change.
const GUARD: usize = 64;

/// What one step does.
#[derive(Clone, Copy)]
pub enum Kernel {
    Put,
    Get,
    /// Gets that are all under way before the first is awaited.
    StartGet,
    Accumulate,
    FetchAndOp,
    CompareAndSwap,
}

/// A step is `burst` operations on consecutive blocks of `words` words, and their completion.
#[derive(Clone, Copy)]
pub struct Shape {
    pub words: usize,
    pub burst: usize,
    pub word_window: bool,
}

impl Shape {
    pub fn total(self) -> usize {
        self.words * self.burst
    }
}

/// What the window holds at first.
fn initial(index: usize) -> u64 {
    1_000_003 * (index as u64 + 1)
}

/// What the origin writes or adds.
fn payload(index: usize) -> u64 {
    !initial(index)
}

#[derive(Default)]
struct Timing {
    seconds_a_step: f64,
    steps: u64,
    /// How many times the origin fetched something wrong.
    errors: u64,
}

impl Kernel {
    /// Collective: the origin's seconds for a step, or `None` if either rank saw wrong data.
    pub fn measure(self, world: &Comm, shape: Shape) -> Result<Option<f64>> {
        let len = shape.total() + GUARD;
        let make = if shape.word_window { Window::words } else { Window::allocate };
        let window = make(world, len)?;
        window.local().write(0, &(0..len).map(initial).collect::<Vec<_>>())?;
        world.barrier()?;

        let mut timing = Timing::default();
        if world.rank() == ORIGIN {
            let target = window.lock_shared(TARGET)?;
            timing = self.time(&target, shape)?;
            target.unlock()?;
        }
        let mut steps = [timing.steps];
        world.all_reduce(&mut steps, Op::Sum)?;

        let mut errors = [timing.errors];
        if world.rank() == TARGET {
            window.sync()?;
            let expected = (0..len).map(|index| self.expected(shape, steps[0], index));
            errors[0] += u64::from(!expected.eq(window.local().to_vec()));
        }
        world.all_reduce(&mut errors, Op::Sum)?;
        window.free()?;
        Ok((errors == [0]).then_some(timing.seconds_a_step))
    }

    /// What the target's word `index` holds after `steps` steps.
    fn expected(self, shape: Shape, steps: u64, index: usize) -> u64 {
        match self {
            _ if index >= shape.total() => initial(index),
            Self::Put if index == 0 => steps,
            Self::Put => payload(index),
            Self::Get | Self::StartGet => initial(index),
            Self::Accumulate => initial(index).wrapping_add(payload(index).wrapping_mul(steps)),
            Self::FetchAndOp | Self::CompareAndSwap => initial(index) + steps,
        }
    }

    fn time(self, target: &Locked<'_, u64>, shape: Shape) -> Result<Timing> {
        let Shape { words, burst, .. } = shape;
        let mut values: Vec<_> = (0..shape.total()).map(payload).collect();
        let is_fresh = |block: &[u64], at| {
            block[0] == initial(at) && block[words - 1] == initial(at + words - 1)
        };
        let spoil = |block: &mut [u64]| (block[0], block[words - 1]) = (0, 0);
        let mut timing = match self {
            Self::Put => repeat(|step| {
                values[0] = step;
                for at in (0..burst).map(|block| block * words) {
                    target.put(at, &values[at..at + words])?;
                }
                target.flush().map(|()| true)
            }),
            Self::Get => repeat(|_| {
                spoil(&mut values);
                target.get(0, &mut values).map(|()| is_fresh(&values, 0))
            }),
            Self::StartGet => {
                let mut blocks: Vec<_> = values.chunks(words).map(<[u64]>::to_vec).collect();
                let mut pending = Vec::with_capacity(burst);
                let timing = repeat(|_| {
                    for (number, mut block) in blocks.drain(..).enumerate() {
                        spoil(&mut block);
                        pending.push(target.start_get(number * words, block)?);
                    }
                    for get in pending.drain(..) {
                        blocks.push(get.wait()?);
                    }
                    Ok(blocks
                        .iter()
                        .enumerate()
                        .all(|(number, block)| is_fresh(block, number * words)))
                });
                values = blocks.concat();
                timing
            }
            Self::Accumulate => repeat(|_| {
                target.accumulate(0, &values, Op::Sum)?;
                target.flush().map(|()| true)
            }),
            Self::FetchAndOp => {
                repeat(|step| Ok(target.fetch_and_op(0, 1, Op::Sum)? == initial(0) + step - 1))
            }
            Self::CompareAndSwap => repeat(|step| {
                let old = initial(0) + step - 1;
                Ok(target.compare_and_swap(0, old, old + 1)? == old)
            }),
        }?;
        if matches!(self, Self::Get | Self::StartGet) {
            timing.errors += u64::from(!(0..shape.total()).map(initial).eq(values));
        }
        Ok(timing)
    }
}

/// Times `step`, which is given its number from 1 and says whether what it fetched was right.
fn repeat(mut step: impl FnMut(u64) -> Result<bool>) -> Result<Timing> {
    let (mut steps, mut errors) = (0, 0);
    let mut batch = |count: u32| -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..count {
            steps += 1;
            errors += u64::from(!step(steps)?);
        }
        Ok(start.elapsed())
    };
    let mut count = 1;
    // Two long batches in a row, as one may have been a stall.
    while batch(count)?.min(batch(count)?) < BATCH_TIME {
        count *= 2;
    }
    let times = (0..BATCHES).map(|_| Ok(batch(count)?.as_secs_f64() / f64::from(count)));
    let times = times.collect::<Result<Vec<_>>>()?;
    Ok(Timing { seconds_a_step: median(&times).expect("there are batches"), steps, errors })
}
