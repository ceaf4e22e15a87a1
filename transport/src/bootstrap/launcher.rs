//! Which launcher started this process.

use std::path::PathBuf;
use std::{env, fmt, fs};

use super::{Bootstrap, Threads, failure, pmi, pmi2, pmix, seat};
use crate::settings::choose;
use crate::{Error, ErrorKind, Result};

/// Variables that count a job's ranks. Launchers that run inside others come first.
/// `SLURM_NTASKS` is not among them, as a batch script has it too.
const SIZES: [&str; 7] = [
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "JSM_NAMESPACE_SIZE",
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "PALS_LOCAL_SIZE",
];
/// Slurm numbers the steps of batch scripts and of `salloc`'s shells from here.
const FIRST_SPECIAL_STEP: usize = 0xffff_fff0;
/// The values of `FARSIDE_PMI`.
const PROTOCOLS: &[(&str, Launcher)] = &[
    ("pmi1", Launcher::PmiSocket),
    ("pmi2", Launcher::Cray),
    ("cray", Launcher::Cray),
    ("pmix", Launcher::Pmix),
    ("none", Launcher::None),
];

/// What a launcher offers its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launcher {
    /// There is none, and the job is this one rank.
    None,
    /// PMI-1 on an inherited socket: `farside run`, Hydra, `srun --mpi=pmi2`.
    PmiSocket,
    /// PMI-1 on a TCP port: Hydra with `-pmi-port`.
    PmiPort,
    /// PMIx: Open MPI's `mpirun`, `srun --mpi=pmix`.
    Pmix,
    /// Cray's libpmi2: PALS, `srun --mpi=cray_shasta`.
    Cray,
    /// It started several ranks, but gives them no way to meet: `srun --mpi=none`.
    Mute,
}

/// The launcher that started this process. With none, the job is this one rank.
///
/// A launcher serves each process once: call this once.
pub fn from_env() -> Result<Box<dyn Bootstrap>> {
    crate::system::fill_standard_streams();
    Ok(match Launcher::detect()? {
        Launcher::None => Box::new(Threads::group(1).remove(0)),
        Launcher::Mute => return Err(no_exchange()),
        _ if !seat::take() => {
            return Err(failure("this process has joined its job already"));
        }
        // SAFETY: the seat is taken once.
        #[allow(unsafe_code)]
        Launcher::PmiSocket => Box::new(unsafe { pmi::Pmi::inherit()? }),
        Launcher::PmiPort => Box::new(pmi::Pmi::dial()?),
        Launcher::Pmix => Box::new(pmix::Pmix::start()?),
        Launcher::Cray => Box::new(pmi2::Pmi2::start()?),
    })
}

/// The number of ranks that a launcher says it has started, and the variable that says so.
pub fn announced_size() -> Option<(&'static str, usize)> {
    size_among(&|name| env::var(name).ok())
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn size_among(variables: Variables) -> Option<(&'static str, usize)> {
    let number = |name: &str| variables(name)?.parse::<usize>().ok();
    let is_shell = number("SLURM_STEP_ID").is_some_and(|step| step >= FIRST_SPECIAL_STEP);
    let mut names = SIZES.into_iter().filter(|name| !(is_shell && name.starts_with("SLURM")));
    names.find_map(|name| Some((name, number(name)?)))
}

impl Launcher {
    /// Reads this process's environment. Fails if `FARSIDE_PMI` names what is not on offer.
    ///
    /// A program that a rank has started has no launcher.
    pub fn detect() -> Result<Self> {
        let is_socket = |descriptor: &str| {
            let target = fs::read_link(format!("/proc/self/fd/{descriptor}"));
            target.is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
        };
        let has_socket = env::var("PMI_FD").is_ok_and(|it| is_socket(&it));
        if !has_socket && seat::is_an_ancestors() {
            return Ok(Self::None);
        }
        Self::among(&|name| env::var(name).ok(), has_socket)
    }

    /// Ranks inherit the variables of any launcher that started theirs, but not its socket.
    fn among(variables: Variables, has_socket: bool) -> Result<Self> {
        let value = |name| variables(name).filter(|value| !value.trim().is_empty());
        let has = |name| value(name).is_some();
        let offers = [
            (Self::PmiSocket, has_socket),
            (Self::PmiPort, has("PMI_PORT") && has("PMI_ID")),
            (Self::Pmix, has("PMIX_NAMESPACE") && has("PMIX_RANK")),
            (Self::Cray, has("PALS_APID")),
            (Self::PmiSocket, has("PMI_FD")),
            (Self::Mute, size_among(variables).is_some_and(|(_, size)| size > 1)),
        ];
        let mut offers = offers.into_iter().filter_map(|(it, is_there)| is_there.then_some(it));
        let Some(name) = value("FARSIDE_PMI") else {
            return Ok(offers.next().unwrap_or(Self::None));
        };
        let wrong = |why| Error::new(ErrorKind::Invalid, format_args!("FARSIDE_PMI: {why}"));
        let found = match choose("protocol", &name, PROTOCOLS) {
            Ok(Self::PmiSocket) => offers.find(|it| matches!(it, Self::PmiSocket | Self::PmiPort)),
            Ok(Self::Pmix) => offers.find(|it| *it == Self::Pmix),
            // Only a libpmi2 itself knows which launchers it works with.
            Ok(named) => Some(named),
            Err(why) => return Err(wrong(why.to_string())),
        };
        found.ok_or_else(|| {
            wrong(format!("no launcher offers '{name}' here; unset it, or use one that does"))
        })
    }

    /// Does what can be done without joining a job: loads the library that this launcher needs, if
    /// it needs one, and returns its path. Fails if no job could start.
    pub fn examine(self) -> Result<Option<PathBuf>> {
        match self {
            Self::None | Self::PmiSocket | Self::PmiPort => Ok(None),
            Self::Pmix => Ok(Some(pmix::load()?.1)),
            Self::Cray => Ok(Some(pmi2::load()?.1)),
            Self::Mute => Err(no_exchange()),
        }
    }
}

/// Running as N jobs of one rank would give wrong answers quietly.
fn no_exchange() -> Error {
    let (variable, size) = announced_size().unwrap_or_default();
    let why = format_args!(
        "{variable} says that this is one of {size} ranks, but the launcher gives them no way to \
         meet; use `srun --mpi=pmi2`, `--mpi=pmix` or `--mpi=cray_shasta`, or the mpiexec of MPICH \
         or Open MPI. For separate jobs of one rank, set FARSIDE_PMI=none"
    );
    Error::new(ErrorKind::Unavailable, why)
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "no launcher, so a program would be a job of one rank",
            Self::PmiSocket => "PMI-1 on PMI_FD",
            Self::PmiPort => "PMI-1 on PMI_PORT",
            Self::Pmix => "PMIx",
            Self::Cray => "PMI-2 through libpmi2",
            Self::Mute => "a launcher that offers no exchange",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_is_found() {
        for (environment, expected) in [
            ("", Launcher::None),
            ("FARSIDE_PMI=None PMI_FD=open", Launcher::None),
            ("FARSIDE_PMI=pmi2 PMI_FD=open", Launcher::Cray),
            ("FARSIDE_PMI=pmi1 PMI_PORT=localhost:1 PMI_ID=0", Launcher::PmiPort),
            ("FARSIDE_PMI=pmix PMI_FD=open PMIX_NAMESPACE=n PMIX_RANK=0", Launcher::Pmix),
            ("SLURM_NTASKS=8 SLURM_PROCID=0", Launcher::None),
            ("SLURM_STEP_NUM_TASKS=8 SLURM_STEP_ID=4294967290", Launcher::None),
            ("SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=0", Launcher::None),
            ("SLURM_STEP_NUM_TASKS=8 SLURM_STEP_ID=0", Launcher::Mute),
            ("MV2_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=1", Launcher::Mute),
            ("PALS_APID=7 PMI_RANK=0 PMI_SIZE=2", Launcher::Cray),
            ("PALS_APID=7 PMI_FD=open", Launcher::PmiSocket),
            ("PALS_APID=7 PMIX_NAMESPACE=n PMIX_RANK=0", Launcher::Pmix),
            ("PMI_FD=open PMIX_NAMESPACE=n PMIX_RANK=0", Launcher::PmiSocket),
            ("PMI_FD=closed PMIX_NAMESPACE=n PMIX_RANK=0", Launcher::Pmix),
            ("PMI_FD=closed", Launcher::PmiSocket),
            ("PMI_PORT=localhost:1 PMI_ID=0", Launcher::PmiPort),
        ] {
            assert_eq!(detect(environment), Ok(expected), "{environment}");
        }
    }

    #[test]
    fn a_protocol_that_was_asked_for_is_not_replaced() {
        for (environment, wanted) in [
            ("FARSIDE_PMI=pmix PMI_FD=open", "no launcher offers 'pmix'"),
            ("FARSIDE_PMI=pmi1", "no launcher offers 'pmi1'"),
            ("FARSIDE_PMI=pimx", "the nearest is 'pmix'"),
        ] {
            let message = detect(environment).unwrap_err().to_string();
            assert!(message.contains(wanted), "{message}");
        }
    }

    fn detect(environment: &str) -> Result<Launcher> {
        let variables = |name: &str| {
            let mut pairs = environment.split(' ').flat_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        Launcher::among(&variables, variables("PMI_FD").is_some_and(|it| it == "open"))
    }
}
