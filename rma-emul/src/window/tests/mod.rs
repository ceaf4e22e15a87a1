//! Windows with several ranks, on real backends and under the simulator.
#![allow(unsafe_code)]

mod errors;
mod habits;
mod locks;
mod model;
mod program;
mod traffic;

use farside_transport::LocalSpan;

use super::{Flavor, Options, Place, Window};
use crate::datatype::{Buffer, Datatype, Element};
use crate::{Comm, Result, Runtime};

const FLAVORS: [Flavor; 3] = [Flavor::Allocated, Flavor::Created, Flavor::Dynamic];

fn word() -> &'static Datatype {
    Datatype::of(Element::U64)
}

fn words(values: *const [u64]) -> Buffer<'static> {
    Buffer { base: values.cast_mut().cast(), count: values.len(), datatype: word() }
}

/// A window of zeroed words that is addressed by their index, whatever its flavor.
struct Bed {
    comm: Comm,
    window: Window,
    memory: *mut [u64],
    /// The displacement of each rank's first word.
    starts: Vec<isize>,
    _heap: Vec<u64>,
}

impl Bed {
    fn new(runtime: &Runtime, flavor: Flavor, len: usize, as_words: bool) -> Self {
        let (comm, mut heap) = (Comm::world(runtime), vec![0u64; len]);
        let options = Options { words: as_words, ..Options::default() };
        let mut memory = LocalSpan::new(heap.as_mut_ptr().cast(), 8 * len);
        let window = match flavor {
            Flavor::Allocated => Window::allocate(&comm, 8 * len, 1, &options),
            Flavor::Shared => Window::allocate_shared(&comm, 8 * len, 1, &options),
            // SAFETY: the heap is kept until after `free`.
            Flavor::Created => unsafe { Window::create(&comm, memory, 1, &options) },
            Flavor::Dynamic => Window::dynamic(&comm, &options),
        }
        .unwrap();
        let mut start = 0;
        if flavor == Flavor::Dynamic {
            // SAFETY: the heap is kept until after `free`.
            unsafe { window.attach(memory).unwrap() };
            start = memory.base.addr() as isize;
        } else {
            memory = window.memory();
        }
        let memory = std::ptr::slice_from_raw_parts_mut(memory.base.cast(), len);
        Self { starts: comm.all_gather_values(start).unwrap(), comm, window, memory, _heap: heap }
    }

    /// `count` words from the word `at` of `rank`.
    fn place(&self, rank: usize, at: usize, count: usize) -> Place<'static> {
        Place { rank, disp: self.starts[rank] + 8 * at as isize, count, datatype: word() }
    }

    /// Waits for local completion.
    fn put(&self, rank: usize, at: usize, values: &[u64]) -> Result<()> {
        // SAFETY: `values` outlives the wait.
        unsafe { self.window.put(words(values), self.place(rank, at, values.len()))? };
        self.window.finish_local(rank)
    }

    /// Waits for the value.
    fn get(&self, rank: usize, at: usize) -> Result<u64> {
        let mut value = [0];
        // SAFETY: `value` outlives the wait.
        unsafe { self.window.get(words(&raw mut value), self.place(rank, at, 1))? };
        self.window.finish_local(rank).map(|()| value[0])
    }

    /// Collective: this rank's words, read between two barriers.
    fn settled(&self) -> Vec<u64> {
        self.comm.barrier().unwrap();
        let mut copy = vec![0u64; self.memory.len()];
        // SAFETY: both are as long.
        unsafe {
            farside_transport::memory::copy(
                copy.as_mut_ptr().cast(),
                self.memory.cast(),
                8 * copy.len(),
            )
        };
        self.comm.barrier().unwrap();
        copy
    }

    fn free(self) {
        self.window.free().unwrap();
    }
}
