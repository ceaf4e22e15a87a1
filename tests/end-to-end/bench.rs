//! `farside bench`. No test here depends on how fast anything is.

use std::fs;
use std::path::Path;
use std::process::Command;

use farside_tests::{Outcome, Run, conda_prefix, farside, scratch};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A vendor whose launcher makes up figures. Its options are `--CASE=BEHAVIOUR`.
const LAUNCHER: &str = r#"#!/bin/bash
    declare -A behaviour
    while [ "$1" != -n ]; do option=${1#--}; behaviour[${option%=*}]=${option#*=}; shift; done
    [ "$4" = none ] && { echo "rmabench: no case 'none'" >&2; exit 1; }
    shift 4
    for case; do
        echo "some chatter"
        case ${behaviour[$case]} in
            crash) echo "the vendor's last words" >&2; exit 139 ;;
            hang) trap '' TERM; touch "$0.hangs"; setsid sleep 1000 & wait ;;
            wrong) echo "$case WRONG us"; status=1 ;;
            *) echo "$case ${FIGURE:-500} us" ;;
        esac
    done
    exit ${status:-0}"#;

fn mock_vendor() -> TempDir {
    let directory = scratch();
    let script =
        r#"cd "$0"; ln -s /bin/true mpicc.mock; echo "$1" >mpiexec.mock; chmod +x mpiexec.mock"#;
    Command::new("sh").args(["-c", script]).arg(directory.path()).arg(LAUNCHER).run().success();
    directory
}

fn bench(arguments: &str) -> Command {
    let mut command = farside();
    command.arg("bench").args(arguments.split_whitespace());
    command
}

/// The cells of the first row that starts with `name`.
#[track_caller]
fn row<'a>(outcome: &'a Outcome, name: &str) -> Vec<&'a str> {
    let cells =
        |line: &'a str| line.split_terminator('|').skip(1).map(str::trim).collect::<Vec<_>>();
    let row = outcome.stdout.lines().map(cells).find(|row| row.first() == Some(&name));
    row.unwrap_or_else(|| panic!("no row {name} in {outcome}"))
}

fn results(directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("results.json")).unwrap()).unwrap()
}

#[test]
fn the_sweep_needs_no_compiler_and_fills_every_cell() {
    for network in ["", "--provider tcp"] {
        let out = scratch();
        let outcome =
            bench(&format!("--quick {network} --out")).arg(out.path()).env("PATH", "").run();
        outcome.success();
        assert_eq!(row(&outcome, "4194304").len(), 6, "{outcome}");
        let results = results(out.path());
        let measurements = results["measurements"].as_array().unwrap();
        assert_eq!(measurements.len(), 54);
        assert!(measurements.iter().all(|m| m["median"].as_f64() > Some(0.0)), "{results:#}");
    }
}

#[test]
fn a_sweep_that_cannot_start_says_why() {
    let outcome = bench("--provider absent").run();
    outcome.failure(1, "Farside gave wrong data, crashed or hung");
    assert!(outcome.stdout.contains("absent"), "{outcome}");
}

#[test]
fn real_vendors_need_no_other_argument() {
    let outcome = bench("--quick --against mpicc.mpich").run();
    assert!(
        outcome.success().contains("8-byte operations (6 of 6 cases): geometric mean"),
        "{outcome}"
    );
    assert!(outcome.stdout.contains("snap_* (18 of 18 cases): geometric mean"), "{outcome}");
    assert!(row(&outcome, "snap_updates")[3].parse::<f64>().is_ok(), "{outcome}");

    let Some(prefix) = conda_prefix() else { return };
    let outcome = bench("--quick --case fop --window create,dynamic --against")
        .arg(prefix.join("bin/mpicc"))
        .run();
    assert_eq!(outcome.success().matches("operations (1 of 6 cases)").count(), 2, "{outcome}");
}

#[test]
fn a_vendors_fault_marks_one_cell() {
    let vendor = mock_vendor();
    let wrapper = vendor.path().join("mpicc.mock").display().to_string();
    let outcome = bench("--rounds 2 --timeout 5 --case put8,get8,fop,cas --out")
        .arg(vendor.path().join("new"))
        .arg(format!(
            "--against='a \"b\":' FIGURE=20 {wrapper} --put8=wrong --get8=crash --fop=hang"
        ))
        .args(["--against", &wrapper, "--against", &wrapper])
        .run();
    assert!(
        outcome.success().contains("CRASH in get8 (allocate)\n    the vendor's last words"),
        "{outcome}"
    );
    assert_eq!(
        row(&outcome, "case")[2..6],
        ["farside", "a \"b\"", &wrapper, &format!("{wrapper} #2")]
    );
    for (case, cell, best) in [
        ("put8", "WRONG", &*wrapper),
        ("get8", "CRASH", &wrapper),
        ("fop", "HANG", &wrapper),
        ("cas", "20.0", "a \"b\""),
    ] {
        let row = row(&outcome, case);
        assert_eq!([row[3], row[4], row[7]], [cell, "500", best], "{outcome}");
    }

    let results = results(&vendor.path().join("new"));
    assert_eq!(results["version"], 1);
    let cas = json!({"contender": "a \"b\"", "window": "allocate", "case": "cas", "unit": "us",
        "samples": [20.0, 20.0], "median": 20.0, "fault": null});
    assert!(results["measurements"].as_array().unwrap().contains(&cas), "{results:#}");
    assert_eq!(results["incidents"].as_array().unwrap().len(), 2, "{results:#}");
}

#[test]
fn a_fault_of_farside_fails_the_run() {
    let vendor = mock_vendor();
    let sabotage = vendor.path().join("sabotage.h");
    for (definition, cell) in [("MPI_Put(...) 0", "WRONG"), ("MPI_Put(...) abort()", "CRASH")] {
        fs::write(&sabotage, format!("#include <mpi.h>\n#define {definition}\n")).unwrap();
        let outcome = bench("--quick --case put8,fop --against")
            .arg(vendor.path().join("mpicc.mock"))
            .env("FARSIDE_CC", format!("cc -include {}", sabotage.display()))
            .run();
        outcome.failure(1, "Farside gave wrong data, crashed or hung");
        assert_eq!(row(&outcome, "put8")[2..5], [cell, "500", "-"], "{outcome}");
        assert!(row(&outcome, "fop")[4].parse::<f64>().is_ok(), "{outcome}");
    }
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    let (vendor, temporary) = (mock_vendor(), scratch());
    let run = bench("--case put8 --against")
        .arg(format!("{}/mpicc.mock --put8=hang", vendor.path().display()))
        .env("TMPDIR", temporary.path())
        .start();
    let wait = r#"until [ -e "$0/mpiexec.mock.hangs" ]; do sleep 0.05; done"#;
    Command::new("sh").args(["-c", wait]).arg(vendor.path()).run().success();
    kill_process(run.pid(), Signal::TERM).unwrap();
    run.finish().failure(1, "interrupted");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn bad_input_is_refused_before_measuring() {
    for (arguments, status, message) in [
        (&["--against", "mpicc.absent"][..], 1, "there is no program `mpicc.absent`"),
        (&["--against", "label: A=1"], 1, "names no compiler wrapper"),
        (&["--against", "false true"], 1, "cannot compile the benchmark for false"),
        (&["--against", "true false"], 1, "true did not start two ranks"),
        (&["--against", "true", "--case", "put9"], 2, "a similar value exists: 'put8'"),
        (&["--out", "/dev/null/x"], 1, "cannot write to /dev/null/x"),
        (&["--backend", "smh"], 2, "the nearest is 'shm'"),
        (&["--rounds", "0"], 2, "0 is not in 1..=1000"),
    ] {
        let outcome = bench("").args(arguments).run();
        outcome.failure(status, message);
        assert!(!outcome.stderr.contains("round 1"), "{outcome}");
    }
}
