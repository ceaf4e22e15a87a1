//! Real measurements: every kernel and axis, in both languages, and what their checks catch.

use std::collections::BTreeSet;
use std::fs;

use farside_tests::{Run, built, conda_prefix, is_long, repository, scratch};
use serde_json::Value;

use super::{bench, cells, results, row};

/// Every value of every axis, a few at a time.
const AXES: &str = r#"
    milliseconds = 1
    rounds = 1
    with = "c, rust, raw"
    measure = [
        { kernel = "latency", op = "put, get, get_accumulate, compare_and_swap", size = 24, burst = 3, sync = "flush_local, lock, lock_shared, lock_all, fence, pscw", window = "dynamic" },
        { kernel = "bandwidth", size = "3, 16k", burst = 2, layout = "contiguous, strided, blocks", window = "create" },
        { kernel = "rate", op = "put, get, accumulate", size = 16, threads = 1, burst = 2, cache = "cold", pool = "64k", layout = "contiguous, strided" },
        { kernel = "rate", op = "put, fetch_and_op", threads = 2, target = "busy", window = "words" },
        { kernel = "rate", op = "get", threads = 1, pairs = 2, direction = "both", sync = "flush, pscw" },
        { kernel = "atomics", op = "accumulate", window = "create", ranks = 3 },
        { kernel = "locks, hash_table, random_access, stencil, collective, snapshot", size = "1k", ranks = 3 },
    ]"#;

/// The reasons for those of the contender's cells that have no figure, all of which must be excused.
#[track_caller]
fn excuses<'a>(results: &'a Value, contender: &str) -> Vec<&'a str> {
    let cells = cells(results, contender);
    assert!(cells.iter().any(|it| it["median"].as_f64() > Some(0.0)), "{contender}: {results:#}");
    let excuse = |it: &'a Value| {
        assert_eq!(it["fault"], "unsupported", "{it:#} {:#}", results["incidents"]);
        it["reason"].as_str().unwrap()
    };
    let blank = cells.into_iter().filter(|it| it["median"].is_null());
    Vec::from_iter(blank.map(excuse).collect::<BTreeSet<_>>())
}

#[test]
fn the_plain_sweep_needs_no_compiler_and_runs_every_kernel() {
    let out = scratch();
    let outcome = bench("--quick --milliseconds 1 --out").arg(out.path()).env("PATH", "").run();
    assert_eq!(outcome.success().matches("\n## ").count(), 12, "{outcome}");
    let results = results(out.path());
    assert_eq!(excuses(&results, "farside-rust"), [""; 0]);
    assert_eq!(excuses(&results, "raw").len(), 1);
    let placement = results["contenders"][0]["placement"][0].as_str().unwrap();
    assert_eq!(placement.matches(':').count(), 2, "{placement}");
}

#[test]
fn every_axis_works_in_c_and_in_rust() {
    let out = scratch();
    fs::write(out.path().join("axes.toml"), AXES).unwrap();
    let mut command = bench("--backend shm,ofi --provider tcp --out");
    let outcome = command.arg(out.path()).arg("--sweep").arg(out.path().join("axes.toml")).run();
    assert!(outcome.success().contains("raw/tcp: libfabric"), "{outcome}");
    let results = results(out.path());
    for network in ["shm", "tcp"] {
        assert_eq!(excuses(&results, &format!("farside-c/{network}")), [""; 0]);
        let excused = excuses(&results, &format!("farside-rust/{network}"));
        assert_eq!(excused, ["the Rust API has no strided accumulate"]);
    }
    assert_eq!(excuses(&results, "raw/shm").len(), 1);
    assert_eq!(excuses(&results, "raw/tcp").len(), 2);
}

#[test]
fn real_vendors_need_no_other_argument() {
    let out = scratch();
    let kernels = if is_long() { "" } else { "--kernel rmabench,stencil,snapshot" };
    let mut command = bench(&format!("--quick {kernels} --against mpicc.mpich --out"));
    let outcome = command.arg(out.path()).run();
    assert!(outcome.success().contains("operations (6 of 6 cases): geometric mean"), "{outcome}");
    assert!(outcome.stdout.contains("snap_* (18 of 18 cases): geometric mean"), "{outcome}");
    assert!(outcome.stdout.contains("mpicc.mpich: MPICH Version: 4"), "{outcome}");
    assert!(row(&outcome, "snap_updates")[3].parse::<f64>().is_ok(), "{outcome}");
    let results = results(out.path());
    let excused = excuses(&results, "mpicc.mpich");
    assert_eq!(excused, ["only the lock-free snapshot is written in standard MPI"]);

    let Some(prefix) = conda_prefix() else { return };
    let outcome = bench("--quick --case fop --window create,dynamic --against")
        .arg(prefix.join("bin/mpicc"))
        .run();
    assert_eq!(outcome.success().matches("operations (1 of 6 cases)").count(), 2, "{outcome}");
}

#[test]
fn a_faulty_library_gets_marked_cells() {
    let out = scratch();
    let (farside, faults) =
        (built("farside"), repository().join("tests/programs/faulty-library.c"));
    let (farside, faults) = (farside.display(), faults.display());
    let compiler = format!(r#""'{farside}' cc '{faults}'""#);
    let sweep = |faults: &str, cases: &str| {
        let launcher = format!(r#""env FAULTS={faults} '{farside}' run -n {{ranks}} {{program}}""#);
        let text = format!(
            "with = 'raw'\nmeasure = [{cases}]\n\
             [[against]]\nname = 'faulty'\ncompiler = {compiler}\nlauncher = {launcher}"
        );
        fs::write(out.path().join("sweep.toml"), text).unwrap();
        let mut command = bench("--quick --milliseconds 1 --timeout 6 --sweep");
        command.arg(out.path().join("sweep.toml")).arg("--out").arg(out.path());
        command
    };

    let cases = "{ kernel = 'latency, atomics, random_access, hash_table, stencil', size = '1k' }, \
                 { kernel = 'locks' }, { op = 'broadcast, allreduce', size = 8 }";
    sweep("lossy", cases).run().success();
    for cell in cells(&results(out.path()), "faulty") {
        assert_eq!(cell["fault"], "wrong", "{cell:#}");
    }

    let cases = "{ kernel = 'latency', op = 'get, accumulate, put', size = 8 }, \
                 { kernel = 'tail', op = 'put', window = 'dynamic' }";
    let outcome = sweep("brittle", cases).run();
    assert!(outcome.success().contains("    the library's last words"), "{outcome}");
    assert!(!outcome.stdout.contains("HANG in"), "{outcome}");
    assert!(outcome.stdout.contains("faulty: and 1 more, which the HTML report"), "{outcome}");
    assert_eq!(
        [row(&outcome, "get")[3], row(&outcome, "accumulate")[3]],
        ["CRASH [2]", "HANG [3]"]
    );
    assert!(outcome.stdout.contains("[3] there was no result in 6s."), "{outcome}");
    assert!(row(&outcome, "put")[3].parse::<f64>().is_ok(), "{outcome}");
    assert!(outcome.stdout.contains("faulty is n/a: the library cannot make this"), "{outcome}");
}

#[test]
fn a_fault_of_farside_fails_the_run() {
    let faults = repository().join("tests/programs/faulty-library.c");
    let outcome = bench("--quick --case put8,barrier")
        .envs([("FARSIDE_CC", &*format!("cc {}", faults.display())), ("FAULTS", "lossy")])
        .run();
    outcome.failure(1, "Farside gave wrong data, crashed or hung");
    assert_eq!(row(&outcome, "put8")[2], "WRONG [1]", "{outcome}");
    assert!(row(&outcome, "barrier")[2].parse::<f64>().is_ok(), "{outcome}");

    let outcome = bench("--quick --kernel locks --provider absent").run();
    outcome.failure(1, "Farside gave wrong data, crashed or hung");
    assert!(outcome.stdout.contains("absent"), "{outcome}");
}
