//! The checker behind its lock, for the engine and for native code.
//!
//! The engine's lock comes first. Native code takes only this one, and leaves what it has to say to
//! peers in the post until the engine next comes by.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};

use farside_rma::observe::trace::{Courier, Step, Tracer};
use farside_rma::{Rank, Result};

use super::{Checker, native};

thread_local! {
    static IN_CHECKER: Cell<bool> = const { Cell::new(false) };
    static IN_ENGINE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Checker>>);

/// Whether this thread is calling native code with the engine's lock held.
pub(super) fn is_in_engine() -> bool {
    IN_ENGINE.get()
}

pub(super) fn is_in_checker() -> bool {
    IN_CHECKER.get()
}

fn from_engine(call: impl FnOnce()) {
    IN_ENGINE.set(true);
    call();
    IN_ENGINE.set(false);
}

impl Shared {
    pub(super) fn new(checker: Checker) -> Self {
        Self(Arc::new(Mutex::new(checker)))
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Checker) -> T) -> T {
        IN_CHECKER.set(true);
        let mut checker = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let value = action(&mut checker);
        checker.tidy();
        drop(checker);
        IN_CHECKER.set(false);
        value
    }

    fn sending<T>(&self, courier: &mut Courier<'_>, action: impl FnOnce(&mut Checker) -> T) -> T {
        self.with(|checker| {
            let value = action(checker);
            checker.tidy();
            checker.post.flush(courier);
            value
        })
    }
}

impl Tracer for Shared {
    fn on_step(&mut self, step: Step<'_>, courier: &mut Courier<'_>) -> Option<usize> {
        // These can come on any thread, and are none of its strand's business.
        let is_passing = matches!(
            step,
            Step::Idle | Step::Matched { .. } | Step::Relaying(_) | Step::Relayed(_)
        );
        if !is_passing {
            from_engine(native::drain);
        }
        let is_last = matches!(step, Step::Left);
        let (ticket, changes) =
            self.sending(courier, |it| (it.step(step), std::mem::take(&mut it.memory.changes)));
        from_engine(|| changes.into_iter().for_each(|(bytes, on)| native::watch(bytes, on)));
        if is_last {
            native::switch_off(self);
        }
        ticket
    }

    fn is_due(&mut self, ticket: usize, courier: &mut Courier<'_>) -> bool {
        self.sending(courier, |checker| checker.is_due(ticket))
    }

    fn on_bytes(&mut self, from: Rank, bytes: &[u8], courier: &mut Courier<'_>) -> Result<()> {
        self.sending(courier, |checker| checker.on_bytes(from, bytes))
    }
}
