//! Last words to the launcher when this rank exits without finalizing.
//!
//! `farside run` learns from them which rank failed first. Hydra 5 would let the other ranks wait if
//! it reaped such a rank before it saw its socket close. A [`Sentry`](super::sentry::Sentry) would do
//! for that too, but would hide Hydra's report of a crash.
#![allow(unsafe_code)]

use std::process;
use std::sync::Mutex;

type LastWords = Box<dyn FnOnce() + Send>;

/// With the process that they are for, as a forked child inherits them.
static LAST_WORDS: Mutex<Option<(u32, LastWords)>> = Mutex::new(None);

/// Unlike a handler from `atexit`, this runs after all of the program's own, which may finalize.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_THE_END: extern "C" fn() = speak;

extern "C" fn speak() {
    let words = LAST_WORDS.try_lock().ok().and_then(|mut words| words.take());
    if let Some((_, words)) = words.filter(|(owner, _)| *owner == process::id()) {
        crate::console::flush_before_exit();
        words();
    }
}

/// Replaces what is done when this process exits.
pub(super) fn at_exit(words: Option<LastWords>) {
    if let Ok(mut place) = LAST_WORDS.lock() {
        *place = words.map(|words| (process::id(), words));
    }
}
