//! `--check`: the flags that make gcc or clang report loads and stores to our own runtime.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use farside_check::sources::{COPIES, RUNTIME};

use super::Language;
use super::prefix::{self, Prefix};
use crate::refusal::Refusal;

/// Given to the driver, the flag would also link ThreadSanitizer's runtime.
const GCC_SPECS: &str = "*cc1_options:\n+ -fsanitize=thread\n";
/// The first that can trace loads and stores.
const OLDEST_CLANG: u32 = 14;
/// The first that can leave out the calls at a function's start and end. Others refuse the flag.
const THRIFTY_GCC: u32 = 11;

/// Calls of these must stay calls, for `check/src/program/copies.rs` to see them.
const COPYING: &str = "bcmp bcopy bzero memchr memcmp memcpy memmove mempcpy memset stpcpy strcat \
                       stpncpy strchr strcmp strcpy strdup strlen strncat strncmp strncpy strndup \
                       strnlen strrchr";
const FOR_BOTH: &[&str] = &[
    // Instrumentation would move to the link, and a tail call would hide its line.
    "-fno-lto",
    "-fno-optimize-sibling-calls",
    "-fplt",
    // Fortified copies are expanded unseen.
    "-U_FORTIFY_SOURCE",
    // The comments tell `assembler` which stack slots are spills.
    "-fverbose-asm",
];
const FOR_GCC: &[&str] = &[
    "-U__SANITIZE_THREAD__",
    "-Wno-tsan",
    // These would load what the source does not, which is a false alarm if a get is writing it.
    "-fno-hoist-adjacent-loads",
    "-fno-tree-loop-im",
    // These would give two accesses one line.
    "-fno-crossjumping",
    "-fno-ipa-icf",
    "-fno-tree-tail-merge",
];
/// Its ThreadSanitizer pass overlooks arrays on the stack, so that serves only for atomics and
/// copies. Neither pass sees wide vectors, and gapped ones would be false alarms.
const FOR_CLANG: &[&str] = &[
    "-fsanitize=thread",
    "-fno-sanitize-thread-func-entry-exit",
    "-mllvm=-tsan-instrument-memory-accesses=0",
    "-mllvm=-tsan-instrument-memintrinsics=1",
    "-mllvm=-enable-tail-merge=0",
    "-fsanitize-coverage=func,trace-loads,trace-stores",
    "-fno-sanitize-link-runtime",
    "-fno-integrated-as",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-mllvm=-hoist-common-insts=0",
    "-mllvm=-sink-common-insts=0",
];

/// A compiler that is to instrument what it compiles.
pub struct Instrumenter<'a> {
    pub prefix: &'a Prefix,
    pub language: Language,
    pub compiler: &'a [String],
}

impl Instrumenter<'_> {
    /// They follow the user's `arguments`, so that they win.
    pub fn compile_flags(&self, arguments: &[&OsString]) -> Result<Vec<String>> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            Refusal::usage(format!(
                "--check can instrument only for x86-64, and this is {}; build without it, and \
                 `farside run --check` still checks the program's MPI calls",
                std::env::consts::ARCH
            ))
        );
        refuse_sanitizers(arguments)?;
        let folder = self.prefix.check_folder()?;
        let mut flags = vec![format!("-B{}/", folder.display())];
        flags.extend(FOR_BOTH.iter().map(|&flag| flag.into()));
        flags.extend(COPYING.split(' ').map(|name| format!("-fno-builtin-{name}")));
        let (gcc, is_clang) = self.identify()?;
        if is_clang {
            let words = FOR_CLANG.iter().flat_map(|flag| match flag.strip_prefix("-mllvm=") {
                Some(option) => vec!["-mllvm", option],
                None => vec![*flag],
            });
            flags.insert(0, "--start-no-unused-arguments".into());
            flags.extend(words.chain(["--end-no-unused-arguments"]).map(String::from));
        } else {
            let (specs, copies) = (folder.join("gcc.specs"), folder.join("copies.h"));
            prefix::write(&specs, GCC_SPECS)
                .and_then(|()| prefix::write(&copies, COPIES))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            flags.push(format!("-specs={}", specs.display()));
            flags.push(format!("-include{}", copies.display()));
            flags.extend(FOR_GCC.iter().map(|&flag| flag.into()));
            flags.extend(
                (gcc >= THRIFTY_GCC).then(|| "--param=tsan-instrument-func-entry-exit=0".into()),
            );
            // Only -O3 unrolls a loop over a stencil's few neighbours before it is instrumented,
            // and a report for each such loop would cost fifty times the work.
            let level = arguments.iter().rfind(|it| it.as_encoded_bytes().starts_with(b"-O"));
            flags.extend(level.filter(|level| **level == "-O2").map(|_| "-O3".into()));
        }
        Ok(flags)
    }

    /// Compiles the runtime if this is its first use.
    pub fn link_flag(&self) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        (RUNTIME, self.compiler).hash(&mut hasher);
        let folder = self.prefix.check_folder()?;
        let object = folder.join(format!("farside-check-{:016x}.o", hasher.finish()));
        if !object.is_file() {
            let source = folder.join("runtime.c");
            prefix::write(&source, RUNTIME)
                .and_then(|()| prefix::replace(&object, |draft| self.build(&source, draft)))
                .with_context(|| format!("cannot make --check's runtime {}", object.display()))?;
        }
        Ok(format!("-Wl,{}", object.display()))
    }

    fn build(&self, source: &Path, object: &Path) -> io::Result<()> {
        let mut command = self.command();
        command.args(["-x", "c", "-std=gnu11", "-O2", "-fPIC", "-w", "-c", "-o"]);
        command.args([object, source]).arg("-mcx16");
        if command.status()?.success() && fs::exists(object)? {
            return Ok(());
        }
        Err(io::Error::other("the compiler failed"))
    }

    /// The version of gcc that the compiler claims to be, and whether it is clang.
    fn identify(&self) -> Result<(u32, bool)> {
        let name = self.compiler.join(" ");
        let output = self.command().args(["-x", "c", "-dM", "-E", "-"]).output();
        let output = output.map_err(|error| self.language.cannot_run(&name, &error))?;
        let macros = String::from_utf8_lossy(&output.stdout);
        let number = |name: &str| -> Option<u32> {
            let prefix = format!("#define {name} ");
            macros.lines().find_map(|line| line.strip_prefix(&prefix))?.trim().parse().ok()
        };
        let (gcc, clang) = (number("__GNUC__"), number("__clang_major__"));
        ensure!(
            gcc.is_some() && clang.is_none_or(|major| major >= OLDEST_CLANG),
            Refusal::usage(format!(
                "--check needs gcc, or clang {OLDEST_CLANG} or later, and `{name}` is neither; \
                 set {}, or leave the program as it is and use `farside run --check=trap`",
                self.language.variable()
            ))
        );
        Ok((gcc.unwrap_or_default(), clang.is_some()))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.compiler[0]);
        command.args(&self.compiler[1..]).env_remove(self.language.variable()).stdin(Stdio::null());
        command
    }
}

fn refuse_sanitizers(arguments: &[&OsString]) -> Result<()> {
    let lists = arguments.iter().filter_map(|it| it.to_str()?.strip_prefix("-fsanitize="));
    let mut names = lists.flat_map(|list| list.split(','));
    if let Some(name) = names.find(|name| matches!(*name, "address" | "leak" | "memory" | "thread"))
    {
        bail!(Refusal::usage(format!(
            "--check cannot be combined with -fsanitize={name}; build the program once for each"
        )));
    }
    Ok(())
}
