//! The ways in which ranks can be connected.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

use crate::{cxi_environment, farside};

/// A backend, a provider and a libfabric.
#[derive(Clone, Debug)]
pub struct Config {
    options: &'static [&'static str],
    libfabric: Option<PathBuf>,
}

impl Config {
    /// The `shm` backend.
    pub const SHM: Self = Self::new(&["--backend", "shm"]);
    /// The system's libfabric with its `tcp` provider.
    pub const OFI_TCP: Self = Self::new(&["--backend", "ofi", "--provider", "tcp"]);
    /// The same with the layer that gives it atomics.
    pub const OFI_RXM: Self = Self::new(&["--provider", "tcp;ofi_rxm"]);
    /// The system's libfabric with its `shm` provider.
    pub const OFI_SHM: Self = Self::new(&["--backend", "ofi", "--provider", "shm"]);
    /// Nodes of two ranks, with `shm` inside each and TCP between them.
    pub const MIXED: Self =
        Self::new(&["--backend", "ofi", "--provider", "tcp", "--ranks-per-node", "2"]);
    /// The stand-in for Slingshot, under the system's libfabric.
    pub const CXI: Self = Self::new(&["--provider", "cxi"]);
    /// Nodes of two ranks, with `shm` inside each and that stand-in between them.
    pub const CXI_MIXED: Self = Self::new(&["--provider", "cxi", "--ranks-per-node", "2"]);

    const fn new(options: &'static [&'static str]) -> Self {
        Self { options, libfabric: None }
    }

    /// The same under libfabric 2, if there is a [`conda_prefix`].
    pub fn newer(self) -> Option<Self> {
        Some(Self { libfabric: Some(conda_prefix()?.join("lib/libfabric.so.1")), ..self })
    }

    /// `shm`, both providers and mixed, and both providers under libfabric 2. `TEST_LONG=1` adds the
    /// stand-in.
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::SHM, Self::OFI_TCP, Self::OFI_SHM, Self::MIXED];
        all.extend([Self::OFI_TCP, Self::OFI_SHM].into_iter().filter_map(Self::newer));
        if is_long() {
            all.extend([Self::CXI, Self::CXI_MIXED]);
        }
        all
    }

    /// `farside run` for `ranks` ranks of `program`. Add the program's arguments to it.
    pub fn job(&self, ranks: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = farside();
        command.args(["run", "-n", &ranks.to_string()]).args(self.options).arg(program);
        command.envs(self.libfabric.iter().map(|library| ("FARSIDE_LIBFABRIC", library)));
        if self.options.contains(&"cxi") {
            command.envs(cxi_environment());
        }
        command
    }
}

/// Whether `TEST_LONG` asks for the long forms of the tests.
pub fn is_long() -> bool {
    env::var_os("TEST_LONG").is_some()
}

/// The conda prefix with MPICH 5 and libfabric 2 that `TEST_CONDA_PREFIX` names. Without one, this
/// calls [`skip`].
pub fn conda_prefix() -> Option<PathBuf> {
    let prefix = env::var_os("TEST_CONDA_PREFIX").filter(|prefix| !prefix.is_empty());
    if prefix.is_none() {
        skip(
            "TEST_CONDA_PREFIX names no prefix with MPICH 5 and libfabric 2; scripts/test makes one",
        );
    }
    prefix.map(PathBuf::from)
}

/// Says why the calling test leaves something out, or fails it if `CI=true`.
pub fn skip(reason: &str) {
    assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "CI may skip nothing: {reason}");
    // Not `eprintln!`, which a passing test would swallow.
    let test = thread::current();
    let _ = writeln!(io::stderr(), "{} skips: {reason}", test.name().unwrap_or("a test"));
}
