use std::sync::atomic::AtomicU32;
use std::time::Duration;

use crate::execution::Execution;
use crate::flaw;

pub struct Flags;

impl Flags {
    pub fn empty() -> Self {
        Self
    }
}

/// No time passes, so a lost wake is a deadlock.
pub struct Timespec;

impl TryFrom<Duration> for Timespec {
    type Error = ();

    fn try_from(_: Duration) -> Result<Self, ()> {
        Ok(Self)
    }
}

pub fn wait(futex: &AtomicU32, _: Flags, seen: u32, _: Option<&Timespec>) -> Option<()> {
    let execution = Execution::current()?;
    let word = execution.word(futex.as_ptr().cast());
    (word.peek() as u32 == seen).then(|| {
        word.sleepers.borrow_mut().push(loom::thread::current());
        loom::thread::park();
    })
}

#[track_caller]
pub fn wake(futex: &AtomicU32, _: Flags, _count: u32) -> Option<()> {
    let is_omitted = flaw::is_omitted();
    let execution = Execution::current().filter(|_| !is_omitted)?;
    let word = execution.word(futex.as_ptr().cast());
    word.peek();
    word.sleepers.take().iter().for_each(loom::thread::Thread::unpark);
    Some(())
}
