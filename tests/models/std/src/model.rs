//! Writing and running models.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::execution::Execution;
pub use crate::flaw::Flaw;
use crate::flaw::{FLAW, IS_APPLIED};

const LINE: usize = 64;
/// Loom's own stacks are too small for a backtrace.
const STACK: usize = 16 * 1024;

thread_local! {
    static SHARED: RefCell<Vec<Range<usize>>> = RefCell::default();
}

/// Zeroed memory that threads share. It has the methods of a `memmap2::MmapRaw`.
#[derive(Clone)]
pub struct Shared {
    base: *mut u8,
    len: usize,
    _room: Arc<Vec<u8>>,
}

impl Shared {
    pub fn new(len: usize) -> Self {
        let mut room = vec![0u8; len + LINE];
        let base = room.as_mut_ptr().map_addr(|it| it.next_multiple_of(LINE));
        SHARED.with_borrow_mut(|all| all.push(base.addr()..base.addr() + len));
        Self { base, len, _room: room.into() }
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.base
    }

    pub fn as_mut_ptr(&self) -> *mut u8 {
        self.base
    }

    /// Reads the word `index`, and fails if that is a race.
    pub fn get(&self, index: usize) -> u64 {
        let mut value = 0u64;
        // SAFETY: both are a word.
        unsafe { copy((&raw mut value).cast(), self.word(index), 8) };
        value
    }

    /// Writes the word `index`, and fails if that is a race.
    pub fn set(&self, index: usize, value: u64) {
        // SAFETY: both are a word.
        unsafe { copy(self.word(index), (&raw const value).cast(), 8) };
    }

    fn word(&self, index: usize) -> *mut u8 {
        assert!(index < self.len / 8);
        self.base.wrapping_add(8 * index)
    }
}

/// Copies bytes, and fails if that races for a word of [`Shared`] memory.
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller lends both, and only one thread really runs.
    unsafe { to.copy_from(from, len) };
    let Some(execution) = Execution::current().filter(|_| len > 0) else { return };
    for (start, is_write) in [(from, false), (to.cast_const(), true)] {
        if SHARED.with_borrow(|all| all.iter().any(|it| it.contains(&start.addr()))) {
            for word in (start.addr() / 8 * 8..start.addr() + len).step_by(8) {
                execution.note_plain(start.with_addr(word).cast(), is_write);
            }
        }
    }
}

/// Waits for a write to `word`, unless it differs from `seen`. Two threads that spun instead could
/// keep a third from running for ever.
pub fn await_write(word: &crate::atomic::AtomicU64, seen: u64) {
    let execution = Execution::current().expect("only threads wait");
    let word = execution.word(word.as_ptr());
    if word.peek() == seen {
        word.watchers.borrow_mut().push(loom::thread::current());
        loom::thread::park();
    }
}

/// Runs `threads` side by side, once in a model. What comes before is not checked, and costs little.
pub fn together(threads: &mut [&mut dyn FnMut()]) {
    Execution::begin();
    let running = Vec::from_iter(threads.iter_mut().map(|thread| {
        // SAFETY: it is joined below, and after a failure it never runs again.
        spawn(unsafe { std::mem::transmute::<&mut dyn FnMut(), &'static mut dyn FnMut()>(*thread) })
    }));
    running.into_iter().for_each(|thread| thread.join().unwrap());
}

fn spawn(body: impl FnOnce() + 'static) -> loom::thread::JoinHandle<()> {
    struct OnOneThread<T>(T);
    // SAFETY: loom's threads take turns on one real thread.
    unsafe impl<T> Send for OnOneThread<T> {}
    let body = OnOneThread(body);
    loom::thread::Builder::new().stack_size(STACK).spawn(move || { body }.0()).unwrap()
}

/// Runs `model` with each stale value that loom allows, in schedules that preempt a thread at most
/// `preemptions` times, or once more under `TEST_LONG`. Then it must fail with each of `flaws`.
pub fn check(preemptions: usize, flaws: &[Flaw], model: impl Fn() + Copy + Send + Sync + 'static) {
    let preemptions = preemptions + usize::from(std::env::var_os("TEST_LONG").is_some());
    let explore = |flaw| {
        let (mut loom, executions) = (loom::model::Builder::new(), Arc::new(AtomicUsize::new(0)));
        loom.preemption_bound = Some(preemptions);
        let count = executions.clone();
        FLAW.set(flaw);
        loom.check(move || {
            count.fetch_add(1, Relaxed);
            Execution::end();
            SHARED.take();
            spawn(model).join().unwrap();
        });
        executions.load(Relaxed)
    };
    println!("{} executions", explore(None));
    for &flaw in flaws {
        let attempt = std::panic::AssertUnwindSafe(|| explore(Some(flaw)));
        IS_APPLIED.set(false);
        let Err(panic) = catch_unwind(attempt) else { panic!("the model passes with {flaw:?}") };
        let why = panic.downcast_ref::<String>().map_or("", String::as_str);
        let is_caught = IS_APPLIED.get() && !why.contains("too many words");
        assert!(is_caught, "the model did not get to try {flaw:?}: {why}");
    }
}
