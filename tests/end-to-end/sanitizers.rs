//! The C tests under AddressSanitizer, which sees the program's accesses and all allocations, and
//! under valgrind, which sees the library's accesses too.

use std::process::Command;

use farside_tests::{Config, Outcome, Run, built, c_program, farside, is_long, repository};

/// Programs, with their ranks and arguments. The first few are the short form.
const PROGRAMS: &[(&str, usize, &[&str])] = &[
    ("one-sided", 3, &[]),
    ("point-to-point", 3, &[]),
    ("collectives", 3, &[]),
    ("environment", 2, &[]),
    ("datatypes", 2, &[]),
    ("error-handlers", 2, &[]),
    ("one-sided-errors", 3, &[]),
    ("services", 3, &[]),
    ("snapshots", 3, &[]),
    ("reported-faults", 3, &[]),
    ("point-to-point", 3, &["threads"]),
    ("passive-target", 2, &[]),
    ("habit", 3, &[]),
    ("profiling", 2, &[]),
    ("races", 3, &["sound"]),
];
const SHORT: usize = 3;
/// The status of a rank in which either tool has found something.
const FAULTY: i32 = 23;

fn with_sanitizer(name: &str) -> impl Fn(&Config, usize) -> Command {
    let program = built("test-programs").join(format!("{name}-sanitized"));
    let mut compiler = farside();
    compiler.args(["cc", "-O1", "-g", "-fsanitize=address", "-pthread", "-o"]).arg(&program);
    compiler.arg(repository().join(format!("tests/programs/{name}.c"))).arg("-lm").run().success();
    let suppressions = repository().join("tests/programs/leaks.supp");
    move |config, ranks| {
        let mut job = config.job(ranks, &program);
        job.env("LSAN_OPTIONS", format!("suppressions={}", suppressions.display()));
        // Tests ask for more memory than there is, and expect an error.
        job.env("ASAN_OPTIONS", format!("exitcode={FAULTY}:allocator_may_return_null=1"));
        job
    }
}

fn under_valgrind(name: &str) -> impl Fn(&Config, usize) -> Command {
    let program = c_program(name);
    let suppressions = repository().join("tests/programs/valgrind.supp");
    move |config, ranks| {
        let mut job = config.job(ranks, "valgrind");
        job.args(["--quiet", "--fair-sched=yes", "--leak-check=full"]);
        job.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
        // It does not see what peers write, and would take that for uninitialised.
        job.arg("--undef-value-errors=no").arg(format!("--error-exitcode={FAULTY}"));
        job.arg(format!("--suppressions={}", suppressions.display())).arg(&program);
        job
    }
}

fn are_clean<J: Fn(&Config, usize) -> Command>(count: usize, tool: impl Fn(&'static str) -> J) {
    let mut faulty = Vec::new();
    for &(name, ranks, arguments) in &PROGRAMS[..count] {
        let job = tool(name);
        let outcomes = [Config::SHM, Config::OFI_TCP]
            .map(|it| job(&it, ranks).args(arguments).env("TEST_SANITIZED", "1").run());
        faulty.extend(outcomes.iter().filter(|it| !it.status.success()).map(Outcome::to_string));
    }
    assert!(faulty.is_empty(), "{}", faulty.join("\n"));
}

#[test]
fn the_c_tests_are_clean_under_address_sanitizer() {
    let job = with_sanitizer("memory-errors");
    job(&Config::SHM, 1).arg("leak").run().failure(FAULTY, "detected memory leaks");
    are_clean(if is_long() { PROGRAMS.len() } else { SHORT }, with_sanitizer);
}

#[test]
#[ignore = "it takes minutes"]
fn the_c_tests_are_clean_under_valgrind() {
    let job = under_valgrind("memory-errors");
    job(&Config::SHM, 1).arg("leak").run().failure(FAULTY, "definitely lost");
    job(&Config::SHM, 1).arg("overrun").run().failure(FAULTY, "Invalid write");
    are_clean(PROGRAMS.len(), under_valgrind);
}
