//! How a thread passes the time while it waits: it spins briefly, then yields, then sleeps.

use std::time::{Duration, Instant};

/// Longer than an answer from a running peer on this machine takes.
const SPIN: Duration = Duration::from_micros(4);
/// Long enough that waking up is a small share of any wait that sleeps.
const YIELD: Duration = Duration::from_millis(3);
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// Reading the clock costs as much as several polls.
const POLLS_PER_LOOK: u32 = 16;

/// What to do before looking again.
pub(crate) enum Pause {
    Spin,
    Yield,
    /// Sleep, for this long if nothing can announce the end of the wait.
    Sleep(Duration),
}

impl Pause {
    /// Pauses a thread that nothing will wake.
    #[inline]
    pub(crate) fn take(self) {
        match self {
            Self::Spin => std::hint::spin_loop(),
            Self::Yield => std::thread::yield_now(),
            Self::Sleep(nap) => std::thread::sleep(nap),
        }
    }
}

/// The state of one wait.
pub(crate) struct Backoff {
    /// There are more ranks than cores, so whoever is awaited may need this one.
    crowded: bool,
    spins_left: u32,
    since: Option<Instant>,
}

impl Backoff {
    #[inline]
    pub(crate) fn new(crowded: bool) -> Self {
        Self { crowded, spins_left: if crowded { 0 } else { POLLS_PER_LOOK }, since: None }
    }

    /// Something moved, so more is likely to.
    #[inline]
    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.crowded);
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Pause {
        self.after(1)
    }

    /// The pause after `polls` that found nothing.
    #[inline]
    pub(crate) fn after(&mut self, polls: u32) -> Pause {
        if self.spins_left > 0 {
            self.spins_left = self.spins_left.saturating_sub(polls);
            return Pause::Spin;
        }
        let now = Instant::now();
        let waited = now - *self.since.get_or_insert(now);
        if waited < SPIN && !self.crowded {
            self.spins_left = POLLS_PER_LOOK;
            Pause::Spin
        } else if waited < YIELD {
            Pause::Yield
        } else {
            Pause::Sleep((waited / 32).min(LONGEST_NAP))
        }
    }
}
