//! `farside install`: a prefix that stands by itself, for a module system.

use std::fs;
use std::path::{self, Component, PathBuf};

use anyhow::{Context, Result, ensure};
use clap_complete::Shell;
use rustix::fs::Mode;

use crate::cc::escaped;
use crate::cc::prefix::{self, Prefix};
use crate::refusal::Refusal;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/farside"),
    (Shell::Fish, "share/fish/vendor_completions.d/farside.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_farside"),
];
/// What the module adds to each search path.
const SEARCH_PATHS: [(&str, &str); 4] = [
    ("PATH", "bin"),
    ("PKG_CONFIG_PATH", "lib/pkgconfig"),
    ("CMAKE_PREFIX_PATH", ""),
    ("XDG_DATA_DIRS", "share"),
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  farside install /opt/farside && module use /opt/farside/share/modulefiles && module load farside")]
pub struct Options {
    /// A new or empty directory, or an earlier installation to replace
    directory: PathBuf,
}

pub fn run(Options { directory }: &Options) -> Result<u8> {
    // Everyone on the machine is to use it.
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    let mut root = path::absolute(directory)?.components().collect::<PathBuf>();
    // The recorded path must not lead through a folder that may go. Links are otherwise kept, as
    // they can be the only name that all nodes share.
    if root.components().any(|part| part == Component::ParentDir) {
        let resolved = fs::create_dir_all(&root).and_then(|()| root.canonicalize());
        root = resolved.with_context(|| format!("cannot make {}", root.display()))?;
    }
    let is_used = fs::read_dir(&root).is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !is_used || prefix::is_installation(&root),
        Refusal::usage(format!(
            "{} has other files, whose mpicc or mpi.h this could replace; name a new directory",
            root.display()
        ))
    );
    let install = || {
        let prefix = Prefix::install(&root)?;
        for (shell, file) in COMPLETIONS {
            prefix::write(&prefix.path(file), crate::completions(shell))?;
        }
        let (modules, version) =
            (prefix.path("share/modulefiles/farside"), env!("CARGO_PKG_VERSION"));
        prefix::write(&modules.join(version), module_file(&prefix))?;
        // Their names would promise the versions that this one has replaced.
        let mut others =
            fs::read_dir(modules)?.flatten().filter(|module| module.file_name() != version);
        anyhow::Ok(others.try_for_each(|module| fs::remove_file(module.path()))?)
    };
    install().with_context(|| format!("cannot install into {}", root.display()))?;
    crate::print(&format!("Installed into {}", root.display()))
}

/// In Tcl, which both Environment Modules and Lmod read.
fn module_file(prefix: &Prefix) -> String {
    let root = escaped(prefix.root(), r"\[");
    let paths =
        SEARCH_PATHS.map(|(name, folder)| format!("prepend-path {name} \"$root/{folder}\"\n"));
    format!(
        "#%Module\n\
         module-whatis \"Farside: one-sided communication on the MPI standard ABI\"\n\
         set root \"{root}\"\n\
         setenv MPI_HOME $root\n\
         {}",
        paths.concat()
    )
}
