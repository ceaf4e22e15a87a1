//! How ranks find each other before they have a transport.

mod pmi;
mod threads;

pub use threads::Threads;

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

/// The launcher that started this process. With none, the job is this one rank.
///
/// A launcher serves each process once: call this once.
pub fn from_env() -> Result<Box<dyn Bootstrap>> {
    if std::env::var_os("PMI_FD").is_some() {
        return Ok(Box::new(pmi::Pmi::from_env()?));
    }
    // Running as N jobs of one rank would give wrong answers quietly.
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        if let Ok(size) = std::env::var(variable)
            && size.parse().is_ok_and(|size: usize| size > 1)
        {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format_args!(
                    "{variable} says that this is one of {size} ranks, but the launcher offers no \
                     PMI_FD; use `farside run`, MPICH's mpiexec or `srun --mpi=pmi2`"
                ),
            ));
        }
    }
    Ok(Box::new(Threads::group(1).remove(0)))
}
