use std::collections::{BTreeSet, HashMap};

use bytemuck::Pod;
use farside_transport::LocalSpan;

/// The heap memory that a window owns. None of it is borrowed, moved or freed until all of it is.
pub(crate) struct Blocks<T> {
    /// By address, each with the part of it that is lent, if any.
    all: HashMap<usize, (Vec<T>, Option<LocalSpan>)>,
    /// The lengths and addresses of those that are not lent.
    spare: BTreeSet<(usize, usize)>,
}

impl<T> Default for Blocks<T> {
    fn default() -> Self {
        Self { all: HashMap::new(), spare: BTreeSet::new() }
    }
}

impl<T: Pod> Blocks<T> {
    /// Keeps `values`, and lends all of them.
    pub(crate) fn adopt(&mut self, values: Vec<T>) -> LocalSpan {
        let len = values.len();
        self.keep(values, len)
    }

    /// Lends `len` elements: of the smallest spare block that has as many, or of a new one.
    pub(crate) fn lend(&mut self, len: usize) -> LocalSpan {
        let spare = self.spare.extract_if((len, 0).., |_| true).next();
        let spare = spare.and_then(|(_, address)| self.all.remove(&address));
        self.keep(spare.map_or_else(|| vec![T::zeroed(); len.max(1)], |block| block.0), len)
    }

    pub(crate) fn lent_at(&self, address: usize) -> Option<LocalSpan> {
        self.all.get(&address)?.1
    }

    /// Makes the block that `memory` was lent from spare.
    pub(crate) fn take_back(&mut self, memory: LocalSpan) {
        if let Some((values, lent)) = self.all.get_mut(&memory.base.addr()) {
            *lent = None;
            self.spare.insert((values.len(), memory.base.addr()));
        }
    }

    fn keep(&mut self, mut values: Vec<T>, len: usize) -> LocalSpan {
        let memory = LocalSpan::new(values.as_mut_ptr().cast(), len * size_of::<T>());
        self.all.insert(memory.base.addr(), (values, Some(memory)));
        memory
    }
}
