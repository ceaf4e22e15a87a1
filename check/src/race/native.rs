//! What the race checker is told of a program's own loads, stores and threads.
//!
//! Every function does nothing while checking is off, or if the checker itself is the caller. None
//! may be called from a signal handler.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use farside_rma::Runtime;
use farside_rma::datatype::Buffer;
use farside_rma::observe::trace::{Bytes, Step};

use super::Checker;
use super::strands::RUNNING;
use super::tracer::{self, Shared};

/// The bits of an address that [`PAGES`] ignores.
pub const PAGE_SHIFT: u32 = 12;
/// The length of [`PAGES`].
pub const PAGE_SLOTS: usize = 1 << 20;
/// An access matters only if the slot of one of its pages, modulo the length, is not zero.
pub static PAGES: [AtomicU8; PAGE_SLOTS] = [const { AtomicU8::new(0) }; PAGE_SLOTS];

static HOOKS: OnceLock<Hooks> = OnceLock::new();
static IS_ON: AtomicBool = AtomicBool::new(false);
static RANK: RwLock<Option<Arc<(Shared, Runtime)>>> = RwLock::new(None);

/// How the checker calls back. It may hold the engine's lock, so a hook calls nothing of the
/// library's but this module.
#[derive(Clone, Copy)]
pub struct Hooks {
    /// Passes to [`accesses`] all that the calling thread's strand has done and not yet told. It
    /// comes before anything that can change that strand's clock.
    pub drain: fn(),
    /// A window's memory has appeared, or is about to go.
    pub watch: fn(start: usize, len: usize, on: bool),
    /// How loads and stores are seen.
    pub sight: Sight,
}

/// How loads and stores are seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// Not at all.
    None,
    /// The compiler has added a call for each.
    Instrumented,
    /// Those to window memory fault.
    Trapped,
}

/// `count` accesses of `len` bytes, `stride` bytes apart. Loads of one word with a stride of zero are
/// polling.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[expect(missing_docs, reason = "the type explains the fields")]
pub struct Access {
    pub address: usize,
    pub len: usize,
    pub stride: usize,
    pub count: usize,
    /// Just after the instruction that made them.
    pub pc: usize,
    pub kind: Kind,
}

/// What an [`Access`] does. A read-modify-write is a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Kind {
    Load = 0,
    Store = 1,
    AtomicLoad = 2,
    AtomicStore = 3,
}

/// A sequence of steps, which threads may take turns at. Every thread starts in the root, zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Strand(pub u32);

/// Gives the checker its hooks, before any window is made. Only the first call counts.
pub fn attach(hooks: Hooks) {
    HOOKS.get_or_init(|| hooks);
}

/// Whether this process is being checked.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Acquire)
}

/// The current strand has made these since its last drain. Those that touch nothing watched are
/// kept only for a while, for the sake of other strands.
pub fn accesses(batch: &[Access]) {
    with(|checker| checker.commit_native(batch));
}

/// A new strand, which starts after all that the current one has done.
pub fn fork() -> Strand {
    let forked = after_drain(|checker| {
        let (strand, is_exact) = checker.strands.fork();
        if !is_exact && !std::mem::replace(&mut checker.has_shared_strands, true) {
            let rank = checker.rank;
            checker.note(format!(
                "rank {rank} had too many threads and tasks at once, and took some for one"
            ));
        }
        strand
    });
    Strand(forked.unwrap_or(0))
}

/// This thread runs `to` from now on, which orders nothing. Returns what it ran.
pub fn switch(to: Strand) -> Strand {
    if rank().is_some() {
        drain();
    }
    Strand(RUNNING.replace(to.0))
}

/// `strand` takes no more steps.
pub fn end(strand: Strand) {
    after_drain(|checker| checker.strands.end(strand.0));
}

/// Whether the current strand waits for the end of another. If so, no history is kept for its sake.
pub fn joining(is_joining: bool) {
    after_drain(|checker| checker.strands.current().is_joining = is_joining);
}

/// What the current strand has done precedes whatever follows an [`acquire`] of `key`. A key that
/// is an address in a window orders other ranks too.
pub fn release(key: usize) {
    synchronize(key, true);
}

/// The current strand follows every [`release`] of `key` so far.
pub fn acquire(key: usize) {
    synchronize(key, false);
}

/// `key` will not be acquired again.
pub fn discard(key: usize) {
    with(|checker| checker.strands.discard(key));
}

/// Memory has been freed or popped, so its next user starts with no history.
pub fn forget(start: usize, len: usize) {
    after_drain(|checker| checker.forget(start..start.saturating_add(len)));
}

/// The call that this thread is in copies from `from` to `to`, as the program itself might.
pub fn copying(to: Buffer<'_>, from: Buffer<'_>) {
    after_drain(|checker| {
        for (buffer, writes) in [(from, false), (to, true)] {
            checker.use_buffer(Bytes::of(buffer, usize::MAX), writes);
        }
    });
}

/// The library has given the program a block of memory.
pub fn allocated(start: usize, len: usize) {
    with(|checker| checker.directs.blocks.insert(start, len));
}

/// The call that this thread is in takes that block back, which is as bad as a store.
pub fn freeing(start: usize) {
    after_drain(|checker| {
        if let Some(len) = checker.directs.blocks.remove(&start) {
            checker.use_buffer(Bytes::block(start, len), true);
            checker.forget(start..start + len);
        }
    });
}

/// Whether an operation that is not yet complete has a buffer.
pub fn has_buffers() -> bool {
    with(|checker| checker.pending_buffers().next().is_some()) == Some(true)
}

/// Tells the user, once, of something that goes unchecked.
pub fn note(text: &str) {
    with(|checker| checker.note(text.into()));
}

fn synchronize(key: usize, releases: bool) {
    let is_in_window = after_drain(|checker| {
        if releases {
            checker.strands.release(key)
        } else {
            checker.strands.acquire(key)
        }
        checker.memory.areas_in((key..key.saturating_add(1)).into()).count() > 0
    });
    if is_in_window == Some(true) {
        step(Step::Flagged { address: key, releases });
    }
}

fn rank() -> Option<Arc<(Shared, Runtime)>> {
    if !is_on() || tracer::is_in_checker() {
        return None;
    }
    RANK.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn with<T>(action: impl FnOnce(&mut Checker) -> T) -> Option<T> {
    let (value, is_pressing) = rank()?.0.with(|checker| {
        let value = action(checker);
        checker.tidy();
        (value, checker.post.is_pressing())
    });
    if is_pressing {
        step(Step::Idle);
    }
    Some(value)
}

fn after_drain<T>(action: impl FnOnce(&mut Checker) -> T) -> Option<T> {
    rank().map(|_| drain())?;
    with(action)
}

fn step(step: Step<'_>) {
    if let Some(rank) = rank().filter(|_| !tracer::is_in_engine()) {
        // An error has ended all communication, and comes again with the program's next call.
        let _ = rank.1.trace(step);
    }
}

pub(super) fn switch_on(shared: Shared, runtime: Runtime) {
    *RANK.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new((shared, runtime)));
    IS_ON.store(true, Release);
}

pub(super) fn switch_off(shared: &Shared) {
    let mut rank = RANK.write().unwrap_or_else(PoisonError::into_inner);
    rank.take_if(|rank| rank.0.is(shared));
    IS_ON.store(rank.is_some(), Release);
}

pub(super) fn sight() -> Sight {
    HOOKS.get().map_or(Sight::None, |hooks| hooks.sight)
}

pub(super) fn drain() {
    HOOKS.get().inspect(|hooks| (hooks.drain)());
}

pub(super) fn watch(bytes: Range<usize>, on: bool) {
    HOOKS.get().inspect(|hooks| (hooks.watch)(bytes.start, bytes.len(), on));
}
