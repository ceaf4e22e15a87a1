//! The transport on its own, with no job, launcher or `unsafe`: one-sided operations and byte
//! streams between processes that come and go.
//!
//! ```
//! use farside_transport::Backend;
//! use farside_transport::endpoint::Endpoint;
//!
//! # fn main() -> farside_transport::Result<()> {
//! let server = Endpoint::open(Backend::Shm)?;
//! let memory = server.allocate(4096)?;
//! // Both turn into bytes or text, to be sent over any channel.
//! let (address, key) = (server.address(), memory.key());
//!
//! let client = Endpoint::open(Backend::Shm)?;
//! let remote = client.peer(&address).wait()?.import(&key).wait()?;
//! remote.put(0, b"hello").wait()?;
//! remote.flush().wait()?;
//! assert_eq!(remote.get(0, 5).wait()?, b"hello");
//! # Ok(())
//! # }
//! ```
//!
//! Whatever involves a peer returns a [`Pending`], to wait for, to `.await` on any executor, or to
//! poll with a [`Doorbell`].

mod bytes;
mod doorbell;
mod driver;
mod engine;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod memory;
mod names;
mod peer;
mod pending;
mod spin;
mod stream;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::doorbell::Doorbell;
use self::driver::Driver;
pub use self::memory::{Memory, Notification};
pub use self::names::{Address, MemoryKey};
pub use self::peer::{Peer, RemoteMemory};
pub use self::pending::Pending;
pub use self::stream::{Listener, Stream};
use crate::ofi::{Ofi, OfiOptions};
use crate::shm::Shm;
use crate::{Backend, Error, ErrorKind, Identity, Result, Settings, Transport, random_word};

/// This process's end of its links to others. One thread of its own serves them, and sleeps otherwise.
///
/// Clones share it, as does all that is made from it. When the last of those is dropped it closes,
/// which waits until its peers have what was sent to them, for its [patience](Self::set_patience)
/// at most.
#[derive(Clone)]
pub struct Endpoint(Arc<Driver>);

impl Endpoint {
    /// Opens one on [`Backend::Shm`], for this user's processes on this machine, or on
    /// [`Backend::Ofi`], for the fastest network. `FARSIDE_PROVIDER`, `FARSIDE_DEVICE` and
    /// `FARSIDE_LIBFABRIC` apply to the latter.
    pub fn open(backend: Backend) -> Result<Self> {
        let settings =
            if backend == Backend::Ofi { Settings::from_env()? } else { Settings::default() };
        Self::with_settings(&Settings { backend: Some(backend), ranks_per_node: None, ..settings })
    }

    /// Opens one on the backend, provider and device that `settings` name, or else on `shm`.
    pub fn with_settings(settings: &Settings) -> Result<Self> {
        settings.validate()?;
        Self::over(|identity| match settings.named_backend().unwrap_or(Backend::Shm) {
            Backend::Shm => Ok(Box::new(Shm::open(identity)?)),
            Backend::Ofi if settings.provider.as_deref() != Some("shm") => {
                Ok(Box::new(Ofi::open(identity, &OfiOptions::from(settings))?))
            }
            Backend::Ofi => Err(Error::new(
                ErrorKind::Unsupported,
                "libfabric's provider `shm` survives no peer's end; use the backend 'shm'",
            )),
            other => Err(Error::new(
                ErrorKind::Unsupported,
                format_args!(
                    "the backend '{other}' needs a job; endpoints use 'shm', or 'ofi', whose \
                     provider `verbs` reaches InfiniBand"
                ),
            )),
        })
    }

    /// Opens one on a backend from another crate, which must be able to [dial](Transport::dial).
    pub fn over(open: impl FnOnce(&Identity) -> Result<Box<dyn Transport>>) -> Result<Self> {
        let secret = random_word()?;
        let identity =
            Identity { stands_alone: true, one_host: false, ..Identity::new(0, 1, secret) };
        let driver = Driver::new(open(&identity)?, secret)?;
        driver.start_helper()?;
        Ok(Self(driver))
    }

    /// What others pass to [`peer`](Self::peer). Whoever has it is let in.
    pub fn address(&self) -> Address {
        self.0.address.clone()
    }

    /// Sets how long a link may take to open or close, and how long a peer on a network may be
    /// silent (2 s at least) before it counts as failed. It starts as 10 s.
    pub fn set_patience(&self, patience: Duration) {
        self.0.lock().patience = patience;
    }

    /// Exposes `len` new bytes, zeroed and page-aligned, to the peers that get their key.
    pub fn allocate(&self, len: usize) -> Result<Memory> {
        Memory::new(&self.0, len)
    }

    /// Opens a link to the endpoint at `address`, to reach its memory. That endpoint's program need
    /// do nothing.
    pub fn peer(&self, address: &Address) -> Pending<Peer> {
        Peer::dial(&self.0, address, None, |peer, _| peer)
    }

    /// Starts to take streams, at an address of the listener's own.
    pub fn listen(&self) -> Result<Listener> {
        Listener::new(&self.0)
    }

    /// Opens a stream to the [`Listener`] at `address`. It works before it has been accepted.
    pub fn connect(&self, address: &Address) -> Pending<Stream> {
        if address.listener == 0 {
            let why = "this is an endpoint's address, and a stream needs a listener's";
            return Pending::ready(Err(Error::new(ErrorKind::Invalid, why)));
        }
        Peer::dial(&self.0, address, Some(address.listener), |peer, pipe| {
            Stream::new(peer, pipe.expect("a link to a listener has a pipe"))
        })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.0.address.backend).finish()
    }
}

/// A panic elsewhere leaves no value of this module half changed in a way that memory safety needs.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
