//! The limit: puts and gets with nothing of Farside in their path. Farside only introduces the ranks.
#![allow(unsafe_code)]

use std::sync::atomic::{Ordering, fence};
use std::{fmt, hint, ptr};

use anyhow::Result;
use farside::{Comm, Window};
use farside_transport::Settings;
use itertools::Itertools;

use super::fabric::Fabric;
use super::lane::{Buffer, Lane, Operation};
use super::space::{Element, Space};
use super::timing::compute;
use super::{Found, Trial, pattern};
use crate::sweep::axis::Axis;

/// What lies beneath Farside between the partners of this job.
pub enum Path {
    Memory,
    Fabric(Fabric),
    Other(String),
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memcpy and a fence"),
            Self::Fabric(fabric) => f.write_str(&fabric.description),
            Self::Other(backend) => write!(f, "nothing beneath {backend}"),
        }
    }
}

impl Path {
    /// Collective. `places` are those of all ranks.
    pub fn open(world: &Comm, places: &[String]) -> Result<Self> {
        let probe = Window::<u8>::allocate(world, 1)?;
        let is_mapped = probe.view(super::partner(world)).is_ok();
        probe.free()?;
        if world.all_gather(u8::from(is_mapped))?.iter().all(|&it| it == 1) {
            return Ok(Self::Memory);
        }
        // The last word of such as "shm and ofi (tcp as net)".
        let label = world.backend().split_once("ofi (").map(|(_, label)| label);
        let Some(provider) = label.and_then(|it| it.trim_end_matches(')').rsplit(' ').next())
        else {
            return Ok(Self::Other(world.backend().to_owned()));
        };
        let is_local = places.iter().map(|place| place.split(':').next()).all_equal();
        Ok(Self::Fabric(Fabric::open(world, provider, &Settings::from_env()?, is_local)?))
    }

    /// Collective: what was found, or why nothing can be.
    pub fn measure(&mut self, trial: &Trial) -> Result<Result<Found, &'static str>> {
        match trial.case.size() % 8 {
            0 => self.measure_in::<u64>(trial),
            _ => self.measure_in::<u8>(trial),
        }
    }

    fn measure_in<T: Element>(&mut self, trial: &Trial) -> Result<Result<Found, &'static str>> {
        Ok(match self {
            Self::Memory => Ok(copy::<T>(trial)?),
            Self::Fabric(_) if trial.actors() > 1 || trial.case.word(Axis::Target) == "busy" => {
                Err("libfabric is called directly for one origin and an idle target only")
            }
            Self::Fabric(fabric) => Ok(post::<T>(trial, fabric)?),
            Self::Other(_) => Err("only shared memory and libfabric are measured directly"),
        })
    }
}

fn copy<T: Element>(trial: &Trial) -> Result<Found> {
    let space = Space::open(trial.world, "allocate", Lane::<T>::window(&trial.case))?;
    let partner = space.window.view(trial.partner())?.as_ptr().expose_provenance();
    let mut lanes = trial.lanes::<T>();
    let steps = lanes.iter_mut().enumerate().map(|(thread, lane)| {
        move |work, count| {
            let there = ptr::with_exposed_provenance_mut::<T>(partner);
            // SAFETY: the partner's window has a lane for each thread, and is mapped until it is
            // freed below. Nobody else touches this lane meanwhile.
            unsafe {
                let there = there.add(thread * lane.shape.length);
                match lane.operation {
                    Operation::Put => copy_steps(Operation::Put, lane, there, work, count),
                    _ => copy_steps(Operation::Get, lane, there, work, count),
                }
            }
            Ok(())
        }
    });
    let figures = trial.passive_figures(steps.collect())?;
    let is_right = !trial.validate || trial.verify(&mut lanes, &mut space.settled(trial.world)?)?;
    space.window.free()?;
    Ok(Found { figures, is_right })
}

/// # Safety
/// `there` is a whole lane, which nobody else reads or writes.
#[inline(always)]
unsafe fn copy_steps<T: Element>(
    operation: Operation,
    lane: &mut Lane<T>,
    there: *mut T,
    work: u64,
    count: u64,
) {
    let len = lane.shape.count;
    for _ in 0..count {
        // Or the compiler would see that all steps but the last are for nothing.
        let (at, there) = (lane.begin(operation), hint::black_box(there));
        for slot in lane.slots(at) {
            // SAFETY: a slot lies inside its lane, which is apart from the buffers.
            unsafe {
                let (from, to) = match operation {
                    Operation::Put => (lane.source.part(slot, len).as_mut_ptr(), there.add(slot)),
                    _ => (there.add(slot), lane.results.part(slot, len).as_mut_ptr()),
                };
                if len == 1 {
                    to.write(from.read())
                } else {
                    to.copy_from_nonoverlapping(from, len)
                }
            }
        }
        compute(work);
        if operation == Operation::Put {
            fence(Ordering::SeqCst);
        }
        lane.end(operation, at);
    }
}

fn post<T: Element>(trial: &Trial, fabric: &mut Fabric) -> Result<Found> {
    let mut lanes = trial.lanes::<T>();
    let lane = &mut lanes[0];
    let (shape, operation) = (lane.shape, lane.operation);
    let mut window = Buffer::<T>::new(shape.length, pattern);
    let memory = match (trial.is_origin(), operation) {
        (false, _) => &mut window,
        (true, Operation::Put) => &mut lane.source,
        (true, _) => &mut lane.results,
    };
    let memory = ptr::from_mut(memory.part(0, shape.length));
    // SAFETY: both buffers outlive the link, and are touched only while nothing is under way.
    let mut link = unsafe { fabric.link(trial.world, memory.cast(), shape)? };
    let mut figures = Vec::new();
    if trial.is_origin() {
        figures = trial.lone_figures(&mut |work, count| {
            for _ in 0..count {
                let at = lane.begin(operation);
                for (number, slot) in lane.slots(at).enumerate() {
                    link.post(operation == Operation::Put, number, slot * shape.width)?;
                }
                compute(work);
                link.complete()?;
                lane.end(operation, at);
            }
            Ok(())
        })?;
    }
    link.serve_until_all_are_done(trial.world)?;
    let is_right = !trial.validate || trial.verify(&mut lanes, window.part(0, shape.length))?;
    Ok(Found { figures, is_right })
}
