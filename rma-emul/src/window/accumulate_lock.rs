//! The lock under which a CPU applies accumulates to one rank's memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::control::{Block, Word};
use crate::runtime::{Backoff, Pause};

/// The accumulate lock, held. Where orders take it, its holder waits for nothing, so the engine can.
pub(super) struct Held<'a>(&'a AtomicU64);

impl<'a> Held<'a> {
    #[inline(always)]
    pub(super) fn try_take(control: &'a Block) -> Option<Self> {
        let word = control.word(Word::ACCUMULATING);
        if word.swap(1, Acquire) == 0 { Some(Self(word)) } else { None }
    }

    /// Waiters swap rather than read first. A reader would always lose the line back to a rank that
    /// takes the lock in a tight loop, as one that polls a flag does.
    #[inline]
    pub(super) fn take(control: &'a Block) -> Self {
        let is_hungry = control.word(Word::HUNGRY).load(Relaxed) > 0;
        let at_once = if is_hungry { None } else { Self::try_take(control) };
        at_once.unwrap_or_else(|| Self::wait_for(control))
    }

    /// A long accumulate frees the lock for only an instant between pieces. So it pauses while
    /// anyone is hungry, but not for long, as that rank may have lost its core.
    #[cold]
    fn wait_for(control: &'a Block) -> Self {
        let hungry = control.word(Word::HUNGRY);
        let (mut backoff, mut counted) = (Backoff::new(false), false);
        loop {
            let pause = backoff.next();
            if !counted && !matches!(pause, Pause::Spin) {
                counted = true;
                hungry.fetch_add(1, Relaxed);
            }
            if (counted || hungry.load(Relaxed) == 0)
                && let Some(held) = Self::try_take(control)
            {
                if counted {
                    hungry.fetch_sub(1, Relaxed);
                }
                return held;
            }
            pause.take();
        }
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}
