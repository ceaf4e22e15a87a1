//! What loom knows of memory, in one execution of a model.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::Thread;

const MOST_ATOMIC_WORDS: usize = 12;
const MOST_PLAIN_WORDS: usize = 48;

thread_local! {
    /// Loom's threads all run on this one.
    static CURRENT: RefCell<Option<Rc<Execution>>> = const { RefCell::new(None) };
}

/// Objects for addresses. Loom wants them made before the threads are, so they come from a stock.
struct Shadows<T> {
    stock: Vec<T>,
    addresses: RefCell<Vec<usize>>,
}

impl<T: Default> Shadows<T> {
    fn new(count: usize) -> Self {
        Self { stock: (0..count).map(|_| T::default()).collect(), addresses: RefCell::default() }
    }

    fn get(&self, address: usize) -> Option<&T> {
        self.addresses.borrow().iter().position(|&it| it == address).map(|at| &self.stock[at])
    }

    fn add(&self, address: usize) -> &T {
        let mut addresses = self.addresses.borrow_mut();
        addresses.push(address);
        self.stock.get(addresses.len() - 1).expect("the model touches too many words")
    }
}

pub(crate) struct Execution {
    atomic: Shadows<Word>,
    plain: Shadows<UnsafeCell<()>>,
}

impl Execution {
    pub(crate) fn begin() {
        let (atomic, plain) = (Shadows::new(MOST_ATOMIC_WORDS), Shadows::new(MOST_PLAIN_WORDS));
        CURRENT.set(Some(Rc::new(Self { atomic, plain })));
    }

    pub(crate) fn end() {
        CURRENT.take();
    }

    /// None while a model prepares its memory, which is then used as it is, or is failing.
    pub(crate) fn current() -> Option<Rc<Self>> {
        CURRENT.with_borrow(Clone::clone).filter(|_| !std::thread::panicking())
    }

    pub(crate) fn word(&self, at: *const u64) -> &Word {
        self.atomic.get(at.addr()).unwrap_or_else(|| {
            let word = self.atomic.add(at.addr());
            // SAFETY: callers pass the address of an atomic, and only one thread really runs.
            word.first.set(unsafe { at.read() });
            word
        })
    }

    /// Fails if the access to the word at `at` races with another. A write has been made already.
    pub(crate) fn note_plain(&self, at: *const u64, is_write: bool) {
        let cell = self.plain.get(at.addr()).unwrap_or_else(|| self.plain.add(at.addr()));
        if !is_write {
            return cell.with(|_| {});
        }
        cell.with_mut(|_| {});
        if let Some(word) = self.atomic.get(at.addr()) {
            // SAFETY: it is an atomic too, and only one thread really runs.
            word.swap(unsafe { at.read() }, Relaxed);
        }
    }
}

/// An atomic word. Loom's starts as zero, so it holds the difference from the first value.
#[derive(Default)]
pub(crate) struct Word {
    first: Cell<u64>,
    change: AtomicU64,
    /// Those who wait for a futex's wake, and those who wait for any write.
    pub(crate) sleepers: RefCell<Vec<Thread>>,
    pub(crate) watchers: RefCell<Vec<Thread>>,
}

impl Word {
    fn value(&self, change: u64) -> u64 {
        self.first.get().wrapping_add(change)
    }

    fn change_to(&self, value: u64) -> u64 {
        value.wrapping_sub(self.first.get())
    }

    /// The latest value. Loom switches threads only before an access, so none runs until the next.
    pub(crate) fn peek(&self) -> u64 {
        self.value(self.change.fetch_add(0, Relaxed))
    }

    /// What a write has replaced.
    fn replaced(&self, change: u64) -> u64 {
        self.watchers.take().iter().for_each(Thread::unpark);
        self.value(change)
    }

    pub(crate) fn load(&self, order: Ordering) -> u64 {
        self.value(self.change.load(order))
    }

    pub(crate) fn swap(&self, new: u64, order: Ordering) -> u64 {
        self.replaced(self.change.swap(self.change_to(new), order))
    }

    pub(crate) fn fetch_add(&self, amount: u64, order: Ordering) -> u64 {
        self.replaced(self.change.fetch_add(amount, order))
    }

    pub(crate) fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
        assert_eq!(self.first.get(), 0, "a difference has no bits to set");
        self.replaced(self.change.fetch_or(bits, order))
    }

    pub(crate) fn compare_exchange(
        &self,
        [old, new]: [u64; 2],
        [success, failure]: [Ordering; 2],
    ) -> Result<u64, u64> {
        let (old, new) = (self.change_to(old), self.change_to(new));
        let outcome = self.change.compare_exchange(old, new, success, failure);
        outcome.map(|it| self.replaced(it)).map_err(|it| self.value(it))
    }
}
