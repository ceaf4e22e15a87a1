//! Steps, launchers, resuming and bad input, with vendors that make up their figures.

use std::fs;
use std::path::Path;
use std::process::Command;

use farside_tests::{Run, built, scratch};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{MOCKED, bench, cells, mock_vendor, results, row};

fn await_hang(vendor: &Path) {
    let wait = r#"until [ -e "$0/mpiexec.mock.hangs" ]; do sleep 0.05; done"#;
    Command::new("sh").args(["-c", wait]).arg(vendor).run().success();
}

/// The sizes that the mock has been asked for, in order.
fn log(vendor: &Path) -> String {
    fs::read_to_string(vendor.join("mpiexec.mock.log")).unwrap().replace('\n', " ")
}

#[test]
fn a_vendors_fault_marks_its_own_cells() {
    let (vendor, wrapper) = mock_vendor();
    let outcome = bench(&format!("{MOCKED} --rounds 2 --out"))
        .arg(vendor.path().join("out"))
        .arg(format!("--against='a \"b\":' FIGURE=20 {wrapper} --8=wrong --16=crash"))
        .args(["--against", &wrapper, "--against", &format!("{wrapper} --start=crash")])
        .arg(format!("--against=alone: {wrapper} --start=alone"))
        .run();
    assert!(
        outcome.success().contains("CRASH in latency, put, 16 B\n    <i>last words"),
        "{outcome}"
    );
    assert_eq!(row(&outcome, "size")[3..6], ["a \"b\"", &wrapper, &format!("{wrapper} #2")]);
    for (size, ours, theirs, best) in [
        ("8 B", "WRONG [1]", "4000 ±0%", &*wrapper),
        ("16 B", "CRASH [2]", "8000 ±0%", &wrapper),
        ("32 B", "640 ±0%", "16000 ±0%", "a \"b\""),
    ] {
        let row = row(&outcome, size);
        assert_eq!(row[3..7], [ours, theirs, "CRASH [3]", "CRASH [4]"], "{outcome}");
        assert_eq!(row[8], best, "{outcome}");
    }
    assert!(outcome.stdout.contains("[4] its launcher made a job of 1, and not of 2"), "{outcome}");

    let results = results(&vendor.path().join("out"));
    assert_eq!(results["version"], 2);
    let cell = cells(&results, "a \"b\"")[2];
    assert_eq!([&cell["samples"], &cell["median"]], [&json!([640.0, 640.0]), &json!(640.0)]);
    assert_eq!([&cell["case"]["size"], &cell["unit"]], [&json!(32), &json!("us")]);
    assert_eq!(results["incidents"].as_array().unwrap().len(), 3, "{results:#}");
}

#[test]
fn the_steps_can_be_taken_apart() {
    let ((vendor, wrapper), home) = (mock_vendor(), scratch());
    let (built_in, moved) = (home.path().join("login node"), home.path().join("compute node"));
    let launcher = format!(
        "env 'SEEN={{ranks}} {{threads}}' sh -c 'echo $SEEN >\"$0\"; exec \"$@\"' '{}' '{}' run -n {{ranks}}",
        home.path().join("seen").display(),
        built("farside").display()
    );
    bench(&format!("build {MOCKED} --rounds 1 --launcher"))
        .arg(launcher)
        .arg(format!(
            "--against=mock: {wrapper} {}/mpiexec.mock --16=crash",
            vendor.path().display()
        ))
        .arg("--out")
        .arg(&built_in)
        .run()
        .success();
    assert!(!built_in.join("results.json").exists());
    fs::remove_file(&wrapper).unwrap();
    fs::rename(built_in, &moved).unwrap();

    bench("measure").arg(&moved).run().success();
    assert_eq!(fs::read_to_string(home.path().join("seen")).unwrap(), "2 1\n");
    assert!(!moved.join("report.html").exists());
    fs::write(vendor.path().join("mpiexec.mock.mended"), "").unwrap();
    bench("measure --rounds 2").arg(&moved).run().success();
    bench("measure --rounds 2 --retry").arg(&moved).run().success();
    assert_eq!(log(vendor.path()), "8 16 32 8 32 16 16 ");

    let outcome = bench("report").arg(&moved).env("PATH", "").run();
    assert_eq!(row(&outcome, "16 B")[3], "8000 ±0%", "{outcome}");
    assert!(moved.join("report.html").exists() && moved.join("results.csv").exists());

    fs::remove_dir_all(moved.join("programs")).unwrap();
    bench("measure").arg(&moved).run().failure(1, "the program of mock is missing");
}

#[test]
fn a_killed_sweep_loses_nothing_and_resumes() {
    let (vendor, wrapper) = mock_vendor();
    let out = vendor.path().join("out");
    let sweep = || {
        let mut command = bench(&format!("{MOCKED} --rounds 1 --out"));
        command.arg(&out).arg(format!("--against={wrapper} --32=hang"));
        command
    };
    let run = sweep().start();
    await_hang(vendor.path());
    let wait = r#"until "$0" bench report "$1" | grep -q 8000; do sleep 0.05; done"#;
    Command::new("sh").args(["-c", wait]).arg(built("farside")).arg(&out).run().success();
    let plan = fs::read(out.join("plan.toml")).unwrap();
    sweep().args(["--size", "64"]).run().failure(1, "another sweep is writing");
    assert!(fs::read(out.join("plan.toml")).unwrap() == plan);
    kill_process(run.pid(), Signal::KILL).unwrap();
    run.finish();

    fs::write(vendor.path().join("mpiexec.mock.mended"), "").unwrap();
    let outcome = sweep().run();
    assert!(outcome.stderr.contains("Resuming"), "{outcome}");
    assert_eq!(log(vendor.path()), "8 16 32 32 ");
    assert_eq!(["8 B", "32 B"].map(|size| row(&outcome, size)[3]), ["4000", "16000"]);

    // A finished sweep is measured again, and kept.
    let finished = fs::read(out.join("results.json")).unwrap();
    sweep().run().success();
    assert_eq!(log(vendor.path()), "8 16 32 32 8 16 32 ");
    assert!(fs::read(out.join("results.1.json")).unwrap() == finished);
}

#[test]
fn a_budget_ends_a_sweep_with_what_it_has() {
    let (_vendor, wrapper) = mock_vendor();
    let outcome = bench(&format!("{MOCKED} --budget 5s --timeout 1h"))
        .arg(format!("--against={wrapper} --16=hang"))
        .run();
    assert!(outcome.success().contains("The sweep is unfinished"), "{outcome}");
    assert!(outcome.stderr.contains("the time budget is spent"), "{outcome}");
    assert_eq!(["8 B", "16 B"].map(|size| row(&outcome, size)[3]), ["4000", "-"]);
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    let ((vendor, wrapper), temporary) = (mock_vendor(), scratch());
    let mut command = bench(MOCKED);
    let run = command
        .arg(format!("--against={wrapper} --8=hang"))
        .env("TMPDIR", temporary.path())
        .start();
    await_hang(vendor.path());
    kill_process(run.pid(), Signal::TERM).unwrap();
    run.finish().failure(1, "interrupted");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn a_compiler_that_hangs_is_ended_and_leaves_nothing() {
    let ((vendor, wrapper), temporary) = (mock_vendor(), scratch());
    let build = |timeout: &str| {
        let mut command = bench(&format!("build {MOCKED} --timeout {timeout} --out"));
        command.arg(vendor.path()).arg(format!("--against=HANG=1 {wrapper}"));
        command.env("TMPDIR", temporary.path());
        command
    };
    let run = build("1h").start();
    await_hang(vendor.path());
    kill_process(run.pid(), Signal::INT).unwrap();
    run.finish().failure(1, "interrupted");
    build("20ms").run().failure(1, "its compiler did not finish in 200ms");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    assert_eq!(fs::read_dir(vendor.path().join("programs")).unwrap().count(), 0);
}

#[test]
fn another_library_or_an_absurd_figure_is_kept_out() {
    let (vendor, wrapper) = mock_vendor();
    let out = vendor.path().join("out");
    bench(&format!("{MOCKED} --rounds 1 --out"))
        .arg(&out)
        .arg(format!("--against=mock: {wrapper}"))
        .arg(format!("--against=absurd: {wrapper} sh -c 'printf \"@library x\\n@ranks a b\\n@result 1e31\\n\"'"))
        .run()
        .success();
    let outcome = bench("measure --rounds 2").arg(&out).env("VERSION", "2.0").run();
    outcome.failure(1, "mock was '<u>Mock 1.0' and is now '<u>Mock 2.0'");
    assert_eq!(row(&bench("report").arg(&out).run(), "8 B")[3..5], ["4000", "WRONG [1]"]);
}

#[test]
fn bad_input_is_refused_before_measuring() {
    for (arguments, status, message) in [
        (&["--against", "mpicc.absent"][..], 1, "there is no program `mpicc.absent`"),
        (&["--against", "label: A=1"], 2, "names no compiler wrapper"),
        (&["--with=raw", "--against", "false true"], 1, "cannot compile the benchmark for false"),
        (&["--launcher", "srun -n {rank}"], 2, "the nearest is 'ranks'"),
        (&["--launcher", "absent-launcher"], 1, "there is no program `absent-launcher`"),
        (&["--case", "putt8"], 2, "the nearest is 'put8'"),
        (&["--kernel", "latncy"], 2, "the nearest is 'latency'"),
        (&["--thread", "2"], 2, "a similar argument exists: '--threads'"),
        (&["--kernel", "locks", "--size", "8"], 2, "there is no axis size in locks"),
        (&["--kernel", "snapshot", "--size", "12"], 2, "multiple of 8"),
        (&["--size", "8:1T"], 2, "too large for memory"),
        (&["--size", "1024T", "--burst", "1M", "--threads", "1k"], 2, "too large for memory"),
        (&["--with", "raw", "--kernel", "locks"], 2, "there is nothing for raw to measure"),
        (&["--kernel", "locks", "--ranks", "1M"], 2, "too large for memory"),
        (&["--out", "/dev/null/x"], 1, "cannot write to /dev/null/x"),
        (&["--backend", "shm,smh"], 2, "the nearest is 'shm'"),
        (&["--rounds", "0"], 2, "not a whole number from 1 to 1000"),
        (&["--budget", "soon"], 2, "not a time such as"),
        (&["--sweep", "absent.toml"], 2, "cannot read the sweep absent.toml"),
        (&["build"], 2, "needs --out"),
        (&["report", "/dev/null"], 2, "cannot read the results"),
    ] {
        let outcome = bench("").args(arguments).run();
        outcome.failure(status, message);
        assert!(!outcome.stderr.contains("round 1"), "{outcome}");
    }
}
