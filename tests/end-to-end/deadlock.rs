//! The deadlock detector, on the cases of `examples/deadlocks.rs` and `programs/deadlocks.c`.

use std::fs;
use std::process::Command;
use std::thread;

use farside_tests::{
    Config, Outcome, Run, c_program, example, farside, is_long, repository, scratch,
};
use serde_json::{Value, json};

/// Each Rust case with the calls of its culprits, from rank 0 on, and the ranks that wait behind.
const CASES: &[(&str, &[&str], &[usize])] = &[
    ("receive", &["Comm::receive"; 2], &[2, 3]),
    ("send", &["Comm::send"; 4], &[]),
    ("wildcard", &["Comm::receive"; 4], &[]),
    ("wait-all", &["wait_all", "Comm::receive"], &[3]),
    ("wait-any", &["wait_any", "Comm::receive", "Comm::receive"], &[3]),
    ("barrier", &["Comm::barrier", "Comm::receive"], &[]),
    (
        "mismatch",
        &["Comm::barrier", "Comm::all_reduce", "Comm::all_reduce", "Comm::all_reduce"],
        &[],
    ),
    ("lock", &["Window::lock"; 2], &[2, 3]),
    ("queued-writer", &["Comm::receive", "Window::lock", "Window::lock_shared"], &[3]),
    ("lock-all", &["Comm::receive", "Window::lock"], &[2, 3]),
    ("fence", &["Window::fence", "Comm::receive"], &[2, 3]),
    ("start", &["Window::start"; 2], &[2, 3]),
    ("wait", &["Posted::wait", "Comm::receive"], &[2, 3]),
    ("free", &["Window::free", "Comm::receive"], &[2, 3]),
    ("semaphore", &["Semaphore::enter"; 2], &[2, 3]),
    ("threads", &["Comm::receive"; 2], &[2, 3]),
    ("finalize", &["Job::leave", "Comm::receive"], &[2, 3]),
];

struct Checked {
    outcome: Outcome,
    report: String,
    graph: String,
}

/// The timeout lets every rank get to its call, even on a busy machine.
fn checked(job: &mut Command, timeout: &str) -> Checked {
    let folder = scratch();
    let [report, graph] = ["report.json", "graph.dot"].map(|name| folder.path().join(name));
    fs::write(&report, "from an earlier run").unwrap();
    job.env("FARSIDE_DEADLOCK_TIMEOUT", timeout);
    let outcome = job.envs([("FARSIDE_REPORT", &report), ("FARSIDE_GRAPH", &graph)]).run();
    let read = |path| fs::read_to_string(path).unwrap_or_else(|why| panic!("{why}: {outcome}"));
    Checked { report: read(report), graph: read(graph), outcome }
}

/// Asserts that the first ranks are blamed for `calls`, at marked lines, and gives the report.
fn deadlocks(job: &mut Command, calls: &[&str], waiting: &[usize]) -> (Value, Checked) {
    let checked = checked(job, "0.5");
    let outcome = &checked.outcome;
    // On a busy machine Hydra answers its own library's `MPI_Abort` with how some rank died instead.
    let is_hydras =
        outcome.stderr.contains("Abort(67)") && outcome.stdout.contains("BAD TERMINATION");
    let status = outcome.status.code().filter(|&code| is_hydras && code != 0).unwrap_or(67);
    outcome.failure(status, "farside: deadlock of rank");
    assert_eq!(checked.report.lines().count(), 1, "{outcome}");
    let report: Value = serde_json::from_str(&checked.report).unwrap();
    assert_eq!((&report["kind"], &report["version"]), (&json!("deadlock"), &json!(1)));
    assert_eq!(report["culprits"], Value::from_iter(0..calls.len()), "{outcome}");
    assert_eq!(report["waiting"], json!(waiting), "{outcome}");
    for (rank, name) in calls.iter().enumerate() {
        let call = &report["ranks"][rank]["calls"][0];
        assert_eq!(call["op"], *name, "{outcome}");
        let (file, line) = (call["file"].as_str().unwrap(), call["line"].as_u64().unwrap());
        let source = fs::read_to_string(repository().join(file)).unwrap();
        assert!(source.lines().nth(line as usize - 1).unwrap().contains(" stuck"), "{outcome}");
        assert!(outcome.stderr.contains(&format!("in {name} at {file}:{line} for ")), "{outcome}");
    }
    (report, checked)
}

fn is_live(job: &mut Command) -> Outcome {
    let checked = checked(job, "0.01");
    checked.outcome.success();
    assert_eq!(checked.report, "");
    checked.outcome
}

/// Runs every Rust case and its twin. `job` makes a command for four ranks of the example.
pub fn check_cases(job: impl Fn() -> Command + Sync) {
    thread::scope(|scope| {
        scope.spawn(|| is_live(job().args(["all", "live"])));
        for some in CASES.chunks(6) {
            scope.spawn(|| {
                for (name, calls, waiting) in some.iter() {
                    deadlocks(job().arg(name), calls, waiting);
                }
            });
        }
    });
}

#[test]
fn each_kind_of_deadlock_is_told_from_its_twin() {
    let mut configs = vec![Config::SHM, Config::OFI_TCP];
    if is_long() {
        configs = Config::all();
    }
    thread::scope(|scope| {
        for config in configs {
            scope.spawn(move || check_cases(|| config.job(4, example("deadlocks"))));
        }
    });
}

fn c_case(name: &str) -> Command {
    let mut job = Config::SHM.job(2, c_program("deadlocks"));
    job.arg(name);
    job
}

#[test]
fn c_calls_are_named_with_their_lines() {
    thread::scope(|scope| {
        for (name, calls) in [
            ("wait-all", ["MPI_Waitall"; 2]),
            ("probe", ["MPI_Probe"; 2]),
            ("started-barrier", ["MPI_Wait", "MPI_Recv"]),
            ("detach", ["MPI_Buffer_detach"; 2]),
            ("inbox", ["farside_inbox_wait"; 2]),
            ("parting", ["MPI_Recv"; 2]),
            ("callback", ["MPI_Recv"; 2]),
        ] {
            scope.spawn(move || deadlocks(&mut c_case(name), &calls, &[]));
            scope.spawn(move || is_live(c_case(name).arg("live")));
        }
    });
}

#[test]
fn the_report_has_the_peer_the_tag_and_what_was_sent_instead() {
    let (report, checked) = deadlocks(&mut c_case("wait-all"), &["MPI_Waitall"; 2], &[]);
    let (rank, text) = (&report["ranks"][0], "a message from rank 1 with tag 7");
    let awaited = json!({"kind": "message", "peer": 1, "tag": 7, "communicator": 0, "text": text});
    assert_eq!(rank["calls"][0]["awaits"], json!([awaited]));
    assert_eq!(rank["waits_for"], json!([1]));
    assert_eq!(rank["unmatched"][0], json!({"peer": 1, "tag": 9, "communicator": 0, "bytes": 4}));
    let last = json!({"event": "sent", "peer": 1, "tag": 8, "communicator": 0, "bytes": 4});
    assert_eq!(rank["recent"].as_array().unwrap().last(), Some(&last));
    checked.outcome.failure(67, "has not received a message from rank 1 with tag 9");
    assert!(checked.graph.contains("0 -> 1;") && checked.graph.contains("1 -> 0;"));
}

#[test]
fn a_name_stays_text_in_json_and_in_the_graph() {
    let mut job = Config::SHM.job(4, example("deadlocks"));
    let (report, checked) = deadlocks(job.arg("semaphore"), &["Semaphore::enter"; 2], &[2, 3]);
    let name = r#"the "right" one\ &amp; more"#;
    assert_eq!(report["ranks"][0]["calls"][0]["awaits"][0]["name"], name);
    assert_eq!(report["ranks"][1]["holds"], json!([{"kind": "semaphore", "name": name}]));
    let label = r#"the semaphore \"the \\\"right\\\" one\\\\ &amp;amp; more\"""#;
    assert!(checked.graph.contains(label), "{}", checked.graph);
}

#[test]
fn a_thread_counts_if_it_may_call_in() {
    thread::scope(|scope| {
        for name in ["funneled", "declared"] {
            scope.spawn(move || deadlocks(&mut c_case(name), &["MPI_Recv"; 2], &[]));
        }
        scope.spawn(|| is_live(&mut c_case("slow-holder")));
        is_live(c_case("multiple").arg("live"));
    });
}

#[test]
fn a_thread_that_holds_a_stream_does_not_keep_the_job_alive() {
    let (_, Checked { outcome, .. }) = deadlocks(&mut c_case("reader"), &["MPI_Recv"; 2], &[]);
    assert!(outcome.stdout.contains("half a line"), "{outcome}");
    assert!(!outcome.stderr.contains("rank 0 aborted"), "{outcome}");
}

#[test]
fn a_wait_with_a_timeout_gets_a_warning_with_its_line() {
    let outcome = is_live(&mut c_case("impatient"));
    let is_warning = |line: &&str| {
        line.starts_with("farside: rank 0 has waited")
            && line.contains("in farside_receive at ")
            && line.contains("deadlocks.c:")
            && line.contains("for a message from rank 1 with tag 7. No deadlock is proved")
    };
    assert_eq!(outcome.stderr.lines().filter(is_warning).count(), 1, "{outcome}");
}

#[test]
fn a_rank_whose_service_may_send_is_not_blocked() {
    is_live(&mut c_case("served"));
}

#[test]
fn right_programs_are_not_accused() {
    for name in ["one-sided", "point-to-point", "services"] {
        is_live(&mut Config::SHM.job(3, c_program(name)));
    }
    is_live(Config::SHM.job(3, c_program("point-to-point")).arg("threads"));
}

#[test]
fn a_long_wait_gets_one_warning() {
    let outcome = is_live(&mut c_case("slow"));
    let warning = "for a message from rank 0 with tag 7. No deadlock is proved.";
    assert_eq!(outcome.stderr.matches(warning).count(), 1, "{outcome}");
}

#[test]
fn synchronous_sends_expose_a_program_that_needs_buffers() {
    is_live(&mut c_case("head-to-head"));
    let mut job = c_case("head-to-head");
    deadlocks(job.env("FARSIDE_SYNCHRONOUS_SENDS", "on"), &["MPI_Send"; 2], &[]);
    let mut right = Config::SHM.job(3, c_program("collectives"));
    is_live(right.env("FARSIDE_SYNCHRONOUS_SENDS", "on"));
}

#[test]
fn without_debug_information_there_is_an_address_and_a_hint() {
    let folder = scratch();
    let (program, source) = (folder.path().join("plain"), "tests/programs/deadlocks.c");
    farside()
        .args(["cc", "-pthread", "-o"])
        .arg(&program)
        .arg(repository().join(source))
        .run()
        .success();
    let checked = checked(Config::SHM.job(2, &program).arg("probe"), "0.1");
    checked.outcome.failure(67, "Compile with -g");
    assert!(checked.report.contains(&format!("\"address\":\"{}+0x", program.display())));
}

#[test]
fn a_report_that_cannot_be_written_is_refused_at_the_start() {
    let mut job = c_case("head-to-head");
    job.envs([("FARSIDE_DEADLOCK_TIMEOUT", "1"), ("FARSIDE_REPORT", "/no/such/folder/report")]);
    let outcome = job.run();
    assert!(
        !outcome.status.success() && outcome.stderr.contains("/no/such/folder/report"),
        "{outcome}"
    );
}
