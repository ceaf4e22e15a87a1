//! The prefix that C builds use: headers, the library, the wrappers and pkg-config's file.
//!
//! A command that `farside install` has copied is in one already. Any other lays one out on first
//! use. Each file is replaced by a rename and only if it differs, so any number of compilers can do
//! this at once and `make` sees no new times.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use anyhow::{Context, Result, ensure};

macro_rules! headers {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../include/", $name)))),*]
    };
}

const HEADERS: &[(&str, &str)] =
    headers!("mpi.h", "farside.h", "farside/check.h", "farside/services.h", "farside/snapshot.h");
const LIBRARY: &str = "libmpi_abi.so";
const SONAME: &str = "lib/libmpi_abi.so.1";
const COMMAND: &str = "bin/farside";
const DESCRIPTION: &str = "lib/pkgconfig/farside.pc";
const WRAPPERS: [&str; 4] = ["mpicc", "mpicxx", "mpiexec", "mpirun"];

/// A debug build's library is ten times the size, and lies beside the command.
#[cfg(debug_assertions)]
static EMBEDDED: &[u8] = &[];
#[cfg(not(debug_assertions))]
static EMBEDDED: &[u8] = farside_embed::c_library!();

/// A prefix that is complete and current.
pub struct Prefix {
    root: String,
    command: PathBuf,
}

/// Where the library of a command is.
enum Library<'a> {
    /// In the installation with this root.
    Installed(&'a Path),
    /// Beside it, as `cargo build` leaves it.
    Beside,
    Embedded,
}

impl<'a> Library<'a> {
    fn of(command: &'a Path) -> Result<Self> {
        let root = command.ancestors().nth(2).filter(|root| root.join(COMMAND) == command);
        // A command that was copied over an older one must not use its library.
        let version = concat!("\nVersion: ", env!("CARGO_PKG_VERSION"), "\n");
        let is_own = |root: &Path| {
            fs::read_to_string(root.join(DESCRIPTION)).is_ok_and(|it| it.contains(version))
        };
        if let Some(root) = root.filter(|root| is_installation(root) && is_own(root)) {
            return Ok(Self::Installed(root));
        }
        let beside = command.with_file_name(LIBRARY);
        if beside.is_file() {
            return Ok(Self::Beside);
        }
        ensure!(
            !EMBEDDED.is_empty(),
            "the C library {} is missing; `cargo build` at the root of Farside's sources builds it \
             beside the command, and a release build of the command has it inside",
            beside.display()
        );
        Ok(Self::Embedded)
    }
}

/// Whether `farside install` has written to `root`. A prefix of links is none.
pub fn is_installation(root: &Path) -> bool {
    root.join(DESCRIPTION).is_file() && !root.join(COMMAND).is_symlink()
}

fn own_file() -> Result<PathBuf> {
    env::current_exe().context("cannot find the farside command's own file")
}

/// This user's folder for `command`. Programs load the library from there, so it is no cache.
fn personal_folder(command: &Path) -> Result<PathBuf> {
    let data = dirs::data_dir().context("there is no home directory; set XDG_DATA_HOME")?;
    let mut hasher = DefaultHasher::new();
    command.hash(&mut hasher);
    let name = format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), hasher.finish() as u32);
    let folder = data.join("farside").join(name);
    // Their owner could replace the library, as where XDG_DATA_HOME is in /tmp.
    for part in [&data.join("farside"), &folder] {
        let advice = "set XDG_DATA_HOME to a folder of your own";
        let made = fs::create_dir_all(part).and_then(|()| part.symlink_metadata());
        let owner =
            made.with_context(|| format!("{advice}: cannot make {}", part.display()))?.uid();
        let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&owner);
        ensure!(is_trusted, "{advice}: {} is another user's", part.display());
    }
    Ok(folder)
}

impl Prefix {
    fn at(root: &Path, command: &Path) -> Result<Self> {
        let usable = root.to_str().filter(|root| !root.contains([',', ':', '$', '"', '\n']));
        let root = usable.with_context(|| {
            format!(
                "a linker cannot record {root:?}; move Farside to a UTF-8 path without , : $ \""
            )
        })?;
        Ok(Self { root: root.to_owned(), command: command.to_owned() })
    }

    pub fn lay_out() -> Result<Self> {
        let command = own_file()?;
        let (prefix, linked) = match Library::of(&command)? {
            Library::Installed(root) => return Self::at(root, &command),
            // Links need no refresh after a rebuild.
            Library::Beside => {
                let prefix = Self::at(&command.with_file_name("farside-prefix"), &command)?;
                let beside = Path::new("../..");
                let own = beside.join(command.file_name().unwrap_or_default());
                let linked = link(&prefix.path(SONAME), &beside.join(LIBRARY))
                    .and_then(|()| link(&prefix.path(COMMAND), &own));
                (prefix, linked)
            }
            Library::Embedded => {
                let prefix = Self::at(&personal_folder(&command)?, &command)?;
                let linked = write(&prefix.path(SONAME), EMBEDDED)
                    .and_then(|()| link(&prefix.path(COMMAND), &command));
                (prefix, linked)
            }
        };
        let done = linked.and_then(|()| prefix.populate());
        done.with_context(|| format!("cannot lay out the prefix {}", prefix.root))?;
        Ok(prefix)
    }

    /// Makes a prefix at `root` with copies of the command and the library.
    pub fn install(root: &Path) -> Result<Self> {
        let command = own_file()?;
        let library = match Library::of(&command)? {
            Library::Installed(from) => fs::read(from.join(SONAME))?.into(),
            Library::Beside => fs::read(command.with_file_name(LIBRARY))?.into(),
            Library::Embedded => Cow::Borrowed(EMBEDDED),
        };
        let prefix = Self::at(root, &command)?;
        // First, so that an installation that was cut short is known for one, and can be repeated.
        prefix.populate()?;
        write(&prefix.path(SONAME), library)?;
        replace(&prefix.path(COMMAND), |draft| fs::copy(&command, draft).map(drop))?;
        Ok(prefix)
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        Path::new(&self.root).join(relative)
    }

    /// Holds this command under the name `as`, and the other files of `cc --check`. They depend on
    /// the compiler, and an installation is often read-only.
    pub fn check_folder(&self) -> Result<PathBuf> {
        let folder = match Library::of(&self.command)? {
            Library::Installed(_) => personal_folder(&self.command)?.join("check"),
            _ => self.path("check"),
        };
        let linked = link(&folder.join("as"), &self.command);
        linked.with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(folder)
    }

    pub fn compile_flags(&self) -> Vec<String> {
        compile_flags(&self.root)
    }

    pub fn link_flags(&self) -> Vec<String> {
        link_flags(&self.root)
    }

    /// Writes all but the command and the library.
    fn populate(&self) -> io::Result<()> {
        write(&self.path(DESCRIPTION), self.package_description())?;
        for (name, text) in HEADERS {
            write(&self.path("include").join(name), text)?;
        }
        for name in WRAPPERS {
            link(&self.path("bin").join(name), "farside".as_ref())?;
        }
        link(&self.path("lib").join(LIBRARY), SONAME.trim_start_matches("lib/").as_ref())
    }

    fn package_description(&self) -> String {
        format!(
            "prefix={}\n\
             includedir=${{prefix}}/include\n\
             libdir=${{prefix}}/lib\n\n\
             Name: Farside\n\
             Description: One-sided communication on the MPI standard ABI\n\
             Version: {}\n\
             Cflags: {}\n\
             Libs: {}\n",
            super::escaped(&self.root, "\\ \t#'"),
            env!("CARGO_PKG_VERSION"),
            compile_flags("${prefix}").join(" "),
            link_flags("${prefix}").join(" "),
        )
    }
}

fn compile_flags(root: &str) -> Vec<String> {
    // The jump through the PLT is a measurable part of a put that takes nanoseconds.
    vec![format!("-I{root}/include"), "-fno-plt".into()]
}

fn link_flags(root: &str) -> Vec<String> {
    vec![
        // Apart from the other -Wl flag, or pkgconf merges the two and forgets to quote spaces.
        format!("-Wl,-rpath,{root}/lib"),
        format!("-L{root}/lib"),
        // RUNPATH, not RPATH, so that LD_LIBRARY_PATH can swap in another library of the same ABI.
        "-Wl,--enable-new-dtags".into(),
        "-lmpi_abi".into(),
    ]
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents.as_ref()) {
        return Ok(());
    }
    replace(path, |draft| fs::write(draft, contents))
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    replace(path, |draft| symlink(target, draft))
}

pub fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}-{}", process::id(), fastrand::u32(..)));
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    make(&draft).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })
}
