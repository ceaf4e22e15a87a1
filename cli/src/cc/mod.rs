//! `farside cc`, `mpicc` and `mpicxx`: the system's compiler, with Farside's flags added.

pub mod assembler;
mod instrument;
pub mod prefix;

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};

use crate::print;
use crate::refusal::Refusal;
use instrument::Instrumenter;
use prefix::Prefix;

const CHECK: &str = "--check";
/// With one of these, the compiler stops before linking.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  farside cc -O2 hello.c -o hello
  farside cc --check -g -O2 stencil.c -o stencil
  cmake -B build -DMPI_HOME=\"$(farside cc --print-prefix)\"")]
pub struct Options {
    /// Print the prefix that holds mpi.h, the library, mpicc, mpicxx and mpiexec
    #[arg(long, exclusive = true)]
    print_prefix: bool,

    /// Instrument loads and stores for `farside run --check`; give it when linking too
    #[arg(long)]
    check: bool,

    /// Arguments for the compiler, which is $FARSIDE_CC or cc; -show prints its command instead
    #[arg(value_name = "COMPILER-ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    fn variable(self) -> &'static str {
        match self {
            Self::C => "FARSIDE_CC",
            Self::Cxx => "FARSIDE_CXX",
        }
    }

    fn cannot_run(self, compiler: impl AsRef<Path>, error: &io::Error) -> anyhow::Error {
        anyhow::Error::new(Refusal::cannot_run(compiler.as_ref(), error))
            .context(format!("install a compiler or set {}", self.variable()))
    }

    /// The compiler's command, which may be several words, as in `ccache gcc`.
    fn compiler(self) -> Result<Vec<String>, Refusal> {
        let text = env::var_os(self.variable()).unwrap_or_default();
        let Some(words) = text.to_str().and_then(|text| shell_words::split(text).ok()) else {
            return Err(Refusal::usage(format!("{}: {text:?} is not a command", self.variable())));
        };
        Ok(match self {
            _ if !words.is_empty() => words,
            Self::C => vec!["cc".into()],
            Self::Cxx => vec!["c++".into()],
        })
    }
}

pub fn run(options: &Options) -> Result<u8> {
    if options.print_prefix {
        return print(Prefix::lay_out()?.root());
    }
    let check = options.check.then(|| OsString::from(CHECK));
    compile(Language::C, &Vec::from_iter(check.into_iter().chain(options.arguments.clone())))
}

/// Becomes the compiler, or answers one of the questions that build systems ask a wrapper.
pub fn compile(language: Language, arguments: &[OsString]) -> Result<u8> {
    let prefix = Prefix::lay_out()?;
    let (questions, arguments): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|argument| question(argument).is_some());
    let (checks, arguments): (Vec<_>, Vec<_>) = arguments.into_iter().partition(|it| *it == CHECK);
    let compiler = language.compiler()?;
    let has = |flag: &str| arguments.iter().any(|argument| *argument == flag);
    let may_link = !NO_LINK.into_iter().any(has);
    let (mut instrumenting, mut link_flags) = (Vec::new(), prefix.link_flags());
    if !checks.is_empty() {
        let instrumenter = Instrumenter { prefix: &prefix, language, compiler: &compiler };
        instrumenting = instrumenter.compile_flags(&arguments)?;
        link_flags.insert(0, instrumenter.link_flag()?);
    }
    let command = |links: bool| {
        let before = compiler.iter().cloned().chain(prefix.compile_flags()).map(OsString::from);
        let after = instrumenting.iter().chain(link_flags.iter().filter(|_| links));
        let after = after.map(OsString::from);
        before.chain(arguments.iter().copied().cloned()).chain(after).collect::<Vec<_>>()
    };

    let Some(question) = questions.first().and_then(|argument| question(argument)) else {
        // A library counts as input, so `cc -v` with one would try to link.
        let command = command(may_link && arguments.iter().any(|argument| may_be_input(argument)));
        // Without the variable, a compiler that is itself this wrapper does not loop.
        let error =
            Command::new(&command[0]).args(&command[1..]).env_remove(language.variable()).exec();
        return Err(language.cannot_run(&command[0], &error));
    };
    print(&match question {
        "show" | "showme" => shell_line(command(may_link)),
        "compile-info" | "compile_info" => shell_line(command(false)),
        "link-info" | "link_info" => shell_line(command(true)),
        "showme:compile" => shell_line(prefix.compile_flags().iter().chain(&instrumenting)),
        "showme:link" => shell_line(&link_flags),
        "showme:incdirs" => shell_line([prefix.path("include")]),
        "showme:libdirs" => shell_line([prefix.path("lib")]),
        "showme:libs" => "mpi_abi".to_owned(),
        "showme:version" => concat!("Farside ", env!("CARGO_PKG_VERSION")).to_owned(),
        unknown => bail!(Refusal::usage(format!("there is no option -{unknown}; try -show"))),
    })
}

/// The name of an option that MPICH's or Open MPI's wrappers answer themselves.
fn question(argument: &OsString) -> Option<&str> {
    let name = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    let is_mpichs =
        matches!(name, "show" | "compile-info" | "compile_info" | "link-info" | "link_info");
    (is_mpichs || name.starts_with("showme")).then_some(name)
}

fn may_be_input(argument: &OsString) -> bool {
    matches!(argument.as_encoded_bytes(), [b'-'] | [b'-', b'l', ..] | [b'-', b'W', b'l', b',', ..])
        || !argument.as_encoded_bytes().starts_with(b"-")
}

/// Quotes only where it must, as `$(mpicc -show)` keeps quotes. They are double and follow a
/// flag's name, the one form that both shells and CMake's FindMPI read.
fn shell_line(words: impl IntoIterator<Item = impl Into<OsString>>) -> String {
    let quote = |word: OsString| {
        let word = word.to_string_lossy();
        let is_plain = |c: char| c.is_alphanumeric() || "-_+=/.,:@%".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.into_owned();
        }
        let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag));
        let (flag, value) = word.split_at(flag.map_or(0, str::len));
        format!("{flag}\"{}\"", escaped(value, "\\\"$`"))
    };
    words.into_iter().map(|word| quote(word.into())).collect::<Vec<_>>().join(" ")
}

/// `text`, with a backslash before each of its characters that is among `special`.
pub fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
