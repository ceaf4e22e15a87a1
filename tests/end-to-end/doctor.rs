//! `farside doctor`, alone and as a job. `launchers` runs it under other launchers.

use std::process::Command;

use farside_tests::{Outcome, Run, built, conda_prefix, cxi_environment, farside};

use crate::launchers::{has_veth, script};

fn doctor(arguments: &[&str]) -> Command {
    let mut command = farside();
    command.arg("doctor").args(arguments);
    command
}

/// Asserts the exit status, and that the report has each of `parts`, however it is aligned.
#[track_caller]
fn says(outcome: Outcome, status: i32, parts: &[&str]) {
    let report = Vec::from_iter(outcome.stdout.split(' ').filter(|it| !it.is_empty())).join(" ");
    assert_eq!(outcome.status.code(), Some(status), "{outcome}");
    for part in parts {
        assert!(report.contains(part), "no {part:?} from {outcome}");
    }
}

#[test]
fn it_gives_the_choice_and_the_reason() {
    let usual =
        ["in use no launcher", "compiler cc", "within a machine shm\n", "No problem found."];
    says(doctor(&[]).run(), 0, &usual);
    let tcp = " on lo: the provider was asked for";
    let asked =
        ["FARSIDE_PROVIDER=tcp", "within a machine ofi, as it was asked for", "ofi, with tcp", tcp];
    says(doctor(&["--provider", "tcp"]).run(), 0, &asked);
    says(doctor(&["--backend", "shm"]).run(), 0, &["between machines nothing, as shm was"]);
    if let Some(prefix) = conda_prefix() {
        let library = prefix.join("lib/libfabric.so.1");
        let outcome = doctor(&[]).env("FARSIDE_LIBFABRIC", &library).run();
        says(outcome, 0, &["library 2.", &format!(", {}", library.display())]);
    }
}

#[test]
fn what_is_missing_is_a_problem_only_for_a_job_that_needs_it() {
    let without = |arguments| doctor(arguments).env("FARSIDE_LIBFABRIC", "/nowhere").run();
    says(without(&[]), 0, &["Warning: jobs can use only one machine", "install libfabric1"]);
    says(
        without(&["--backend", "ofi"]),
        1,
        &["Problem: the ofi backend needs", "1 problem to fix"],
    );
    let outcome = doctor(&[]).env("FARSIDE_CC", "no-such-compiler").run();
    says(outcome, 0, &["Warning: `farside cc` does not work", "no-such-compiler"]);
}

#[test]
fn each_problem_comes_with_its_fix() {
    for (arguments, fix) in [
        (&["--provider", "cxy"][..], "no usable provider `cxy`; it offers: "),
        (&["--provider", "tcp", "--device", "eth9"], "no device `eth9` for `tcp`; name one of lo"),
        (&["--backend", "verbs", "--device", "eth9"], "the backend 'verbs'"),
        (&["--provider", "tcp", "--accumulate", "origin"], "set FARSIDE_ACCUMULATE to 'target'"),
        (&["--bind", "1023"], "Problem: FARSIDE_BIND puts a rank on CPU 1023"),
    ] {
        says(doctor(arguments).run(), 1, &[fix]);
    }
    let mute = doctor(&[]).env("SLURM_STEP_NUM_TASKS", "4").run();
    says(mute, 1, &["Problem: SLURM_STEP_NUM_TASKS says", "use `srun --mpi=pmi2`"]);
    doctor(&[]).env("FARSIDE_BAKEND", "shm").run().failure(2, "the nearest is FARSIDE_BACKEND");
}

#[test]
fn on_the_cxi_stand_in_it_finds_the_nics_and_their_faults() {
    let on_cxi = |arguments, variables: &[(&str, &str)]| {
        doctor(arguments).envs(cxi_environment()).envs(variables.iter().copied()).run()
    };
    says(on_cxi(&[], &[]), 0, &["cxi cxi0, cxi1\n", "between machines ofi, with cxi on cxi0"]);
    says(on_cxi(&["--provider", "cxi", "--accumulate", "origin"], &[]), 0, &["No problem found."]);
    let down = on_cxi(&["--device", "cxi0"], &[("CXI_STAND_IN_NICS", "du")]);
    says(down, 1, &["cxi0 (down), cxi1", "Problem: the link of cxi0 is down"]);
    let no_vni = on_cxi(&["--provider", "cxi"], &[("SLINGSHOT_VNIS", "")]);
    says(no_vni, 1, &["the job has no Slingshot VNI", "--network=single_node_vni"]);
}

#[test]
fn low_limits_are_warned_of() {
    let mut limited = Command::new("bash");
    limited.args(["-c", r#"ulimit -n 50 -f 1048576 && exec "$0" doctor"#]).arg(built("farside"));
    let parts = ["open files 50", "file size 1 GiB", "raise `ulimit -n`", "raise `ulimit -f`"];
    says(limited.run(), 0, &parts);
}

#[test]
fn as_a_job_it_names_the_rank_that_has_a_problem() {
    let job = |setting: &str| {
        let line = format!(r#"test $PMI_RANK = 1 && export {setting}; exec "$0" doctor"#);
        farside().args(["run", "-n", "3", "sh", "-c", &line]).arg(built("farside")).run()
    };
    says(job("FARSIDE_PROVIDER=cxy"), 1, &["Problem: rank 1 on ", "`cxy`", "1 problem to fix"]);
    says(job("FARSIDE_PROVIDER=tcp"), 1, &["give every rank the same settings"]);
}

#[test]
fn as_a_job_it_tries_the_network() {
    if has_veth() {
        let mut job = script("two-nodes");
        job.arg(built("farside")).arg("2").arg(built("farside")).arg("doctor");
        says(job.run(), 0, &[" on wire: ", "shm and ofi", "all 2 ranks did a put"]);
    }
}
