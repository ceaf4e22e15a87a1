//! Running tests on a machine of their own.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use crate::skip;

/// Set on such a machine.
pub const ISOLATED: &str = "TEST_ISOLATED";

/// Runs the `count` ignored tests that match `filter` there, after the shell's command `setup`.
pub fn run_isolated(setup: &str, filter: &str, count: usize, variables: &[(&str, &OsStr)]) {
    let isolated = || {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/isolated"));
        command.args(["sh", "-c", &format!("{setup} && exec \"$@\""), "sh", "timeout", "100"]);
        command
    };
    if !isolated().arg("true").status().is_ok_and(|it| it.success()) {
        return skip(&format!("{filter} needs scripts/isolated, and there `{setup}`"));
    }
    let mut tests = isolated();
    tests.arg(env::current_exe().unwrap()).args(["--ignored", "--test-threads=1", filter]);
    tests.envs([(ISOLATED, "1"), ("FARSIDE_PROVIDER", "tcp")]).envs(variables.iter().copied());
    crate::assert_passes(&mut tests, &format!(" {count} passed"));
}
