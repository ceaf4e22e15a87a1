//! How ranks find each other before they have a transport.

mod gather;
mod launcher;
mod library;
mod parting;
mod pmi;
mod pmi2;
mod pmix;
mod seat;
mod sentry;
mod store;
mod threads;

use std::fmt::Display;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

pub use gather::from_all_gather;
pub use launcher::{Launcher, announced_size, from_env};
pub use threads::Threads;

#[cfg(fuzzing)]
pub(crate) use self::pmi::fuzz;
use crate::{Error, ErrorKind, Rank, Result};

/// A launcher's services to one rank.
pub trait Bootstrap: Send {
    /// This process.
    fn rank(&self) -> Rank;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// The launcher's name for the job.
    fn job(&self) -> &str;

    /// Collective: returns what every rank passed, in rank order.
    fn all_gather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Starts a barrier that needs no transport, and calls `meanwhile` until all ranks are in it.
    fn barrier(&mut self, meanwhile: &mut dyn FnMut()) -> Result<()>;

    /// Tells the launcher that this rank's exit will be no failure.
    fn finish(&mut self) -> Result<()>;

    /// Asks the launcher to end the whole job with the exit status `code`.
    fn abort(&mut self, code: i32);
}

fn failure(why: impl Display) -> Error {
    Error::new(ErrorKind::Failed, format_args!("cannot talk to the launcher: {why}"))
}

/// Makes a `call` that blocks on another thread, so that this one can call `meanwhile`.
fn in_background<T: Send>(
    call: impl FnOnce() -> T + Send,
    meanwhile: &mut dyn FnMut(),
) -> Result<T> {
    let (sender, result) = channel();
    thread::scope(|scope| {
        let started = thread::Builder::new().spawn_scoped(scope, move || sender.send(call()).ok());
        started.map_err(|why| Error::os("start a thread", why))?;
        loop {
            match result.recv_timeout(Duration::from_millis(1)) {
                Err(RecvTimeoutError::Timeout) => meanwhile(),
                result => return result.map_err(failure),
            }
        }
    })
}
