//! The backends that cargo features add.

use farside_transport::bootstrap::Bootstrap;
use farside_transport::{Job, Result, Settings};

/// The settings, and `launcher` back. If they are wrong, it tells the other ranks so.
pub(crate) fn settings<L>(launcher: L) -> Result<(Settings, L)>
where
    L: FnOnce() -> Result<Box<dyn Bootstrap>>,
{
    match Settings::from_env() {
        Ok(settings) => Ok((settings, launcher)),
        Err(why) => Err(Job::refuse(launcher(), why)),
    }
}

/// Joins on the backend that the variables choose: through `launcher`, unless it brings its own.
pub(crate) fn join(launcher: impl FnOnce() -> Result<Box<dyn Bootstrap>>) -> Result<Job> {
    let (settings, launcher) = settings(launcher)?;
    match settings.backend {
        #[cfg(feature = "verbs")]
        Some(farside_transport::Backend::Verbs) => {
            Job::join_over(launcher()?, &settings, farside_verbs::open)
        }
        #[cfg(feature = "mpi")]
        Some(farside_transport::Backend::Mpi) => farside_mpi::join(&settings),
        _ => Job::join(launcher()?, &settings),
    }
}

#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
impl crate::Job {
    /// Collective over `comm`: makes a job of the ranks of a communicator, in a program that runs
    /// MPI with `MPI_THREAD_MULTIPLE`. Ranks keep their numbers, and leaving does not end MPI.
    ///
    /// # Safety
    /// `comm` is a communicator, and MPI is not finalized before this rank has
    /// [left](Self::leave) the job.
    pub unsafe fn adopt(comm: farside_mpi::sys::MPI_Comm) -> crate::Result<Self> {
        // SAFETY: the caller's promise is the callee's contract.
        Self::start(|| unsafe { farside_mpi::adopt(comm, &Settings::from_env()?) })
    }
}
