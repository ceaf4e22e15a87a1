use std::fmt::Display;

use farside_check::Callers;
use farside_rma::Runtime;
use farside_transport::{Identity, Transport, bootstrap};

use crate::{Comm, Error, Result, backend};

/// Collective: joins the job, runs `main` with all its ranks, and leaves.
///
/// If `main` fails, its error is returned at once, without waiting for the other ranks. When the
/// process then exits, the launcher ends them.
#[track_caller]
pub fn run<T, E: From<Error>>(main: impl FnOnce(&Comm) -> Result<T, E>) -> Result<T, E> {
    let job = Job::join()?;
    let value = main(job.world())?;
    job.leave()?;
    Ok(value)
}

/// This process's membership of its job, for programs that [`run`] does not suit.
///
/// Leaving is collective, so dropping does not do it. A launcher takes a rank that exits without
/// [`leave`](Self::leave) for one that failed.
#[must_use = "a rank must call `leave` before it exits"]
pub struct Job {
    world: Comm,
}

impl Job {
    /// Collective: joins the job that the launcher started, on the backend that the `FARSIDE_*`
    /// variables choose (`MPI_Init`). With no launcher, it starts a job of one rank.
    ///
    /// # Errors
    /// If a setting is wrong, a backend is missing, or this process has joined a launcher's job
    /// before.
    pub fn join() -> Result<Self> {
        Self::start(|| backend::join(bootstrap::from_env))
    }

    /// Collective: joins as rank `rank` of `size` processes that can already reach each other, with
    /// no launcher. The `FARSIDE_*` variables apply as usual, but for the backend `mpi`, whose
    /// library finds the ranks itself.
    ///
    /// `all_gather(mine, all)` is collective, like `MPI_Allgather`: every rank passes a piece of
    /// one length, and it fills `all` with the `size` pieces, in any order. It is called a few
    /// times from here and from [`leave`](Self::leave). Ending the job after a rank has aborted or
    /// died is the caller's task.
    ///
    /// # Errors
    /// As for [`join`](Self::join), and if `all_gather` fails or two ranks claim one number.
    pub fn join_with<E: Display>(
        rank: usize,
        size: usize,
        all_gather: impl FnMut(&[u8], &mut [u8]) -> std::result::Result<(), E> + Send + 'static,
    ) -> Result<Self> {
        Self::start(|| backend::join(|| bootstrap::from_all_gather(rank, size, all_gather)))
    }

    /// Collective: as [`join`](Self::join), with a backend of the caller's for all traffic. `open`
    /// gives this rank's endpoint, not yet connected.
    ///
    /// ```
    /// let job = farside::Job::join_on(|rank| Ok(Box::new(farside_transport::shm::Shm::open(rank)?)))?;
    /// assert_eq!(job.world().backend(), "shm");
    /// job.leave()?;
    /// # Ok::<(), farside::Error>(())
    /// ```
    pub fn join_on(
        open: impl FnOnce(&Identity) -> farside_transport::Result<Box<dyn Transport>>,
    ) -> Result<Self> {
        Self::start(|| {
            let (settings, launcher) = backend::settings(bootstrap::from_env)?;
            farside_transport::Job::join_on(launcher()?, &settings, open)
        })
    }

    /// Runs on the job that `join` connects.
    pub(crate) fn start(
        join: impl FnOnce() -> farside_transport::Result<farside_transport::Job>,
    ) -> Result<Self> {
        let runtime = farside_check::start(Callers::Any, || Runtime::new(join()?))?;
        Ok(Self { world: Comm(farside_rma::Comm::world(&runtime)) })
    }

    /// All ranks of the job (`MPI_COMM_WORLD`).
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// Collective: waits for all ranks, and leaves the job (`MPI_Finalize`).
    #[track_caller]
    pub fn leave(self) -> Result<()> {
        farside_services::finalize(self.world.0.runtime())
    }
}
