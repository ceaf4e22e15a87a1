//! `farside run`: how jobs end. The harness checks that no process survives any of them.

use std::path::Path;
use std::time::{Duration, Instant};

use farside_tests::{Outcome, Run, Running};
use rustix::process::{Signal, kill_process, kill_process_group};

use crate::launch::{ranks, within};

/// Each rank leaves a file, and descendants that are hard to end: in another session, deaf to
/// polite signals, and stopped.
const LITTER: &str = r#"
    init; pmi get_my_kvsname; file=/dev/shm/${reply#*kvsname=}-$PMI_RANK
    touch "$file"; echo "$file"
    (trap '' TERM INT HUP; setsid sleep 1000 &)
    setsid bash -c 'kill -STOP $$' &
    barrier; echo ready
"#;

fn littering_job(then: &str) -> Running {
    let mut job = ranks(3, &format!("{LITTER}{then}")).start();
    job.wait_for(3, "ready");
    job
}

#[track_caller]
fn finish_cleanly(job: Running) -> Outcome {
    let start = Instant::now();
    let outcome = job.finish();
    assert!(start.elapsed() < Duration::from_secs(2), "{:?} for {outcome}", start.elapsed());
    let files: Vec<_> =
        outcome.stdout.lines().filter(|line| line.starts_with("/dev/shm/farside-")).collect();
    assert_eq!(files.len(), 3, "{outcome}");
    assert!(!files.iter().any(|file| Path::new(file).exists()), "{outcome}");
    outcome
}

#[test]
fn a_failing_rank_ends_the_job_and_is_named() {
    for (action, status, why) in [
        ("kill -SEGV $$", 139, "was killed by signal 11 (SIGSEGV)"),
        ("kill -KILL $$", 137, "was killed by signal 9 (SIGKILL)"),
        ("exit 3", 3, "exited with status 3"),
        ("exit 0", 1, "exited without finalizing (MPI_Finalize)"),
        ("pmi abort exitcode=42", 42, "aborted the job with code 42"),
    ] {
        let job = littering_job(&format!("rank 1 && {action}; trap '' TERM; barrier"));
        let outcome = finish_cleanly(job);
        outcome.failure(status, "");
        assert_eq!(outcome.stderr, format!("farside: rank 1 {why}\n"));
    }
}

#[test]
fn a_job_that_succeeds_leaves_nothing_either() {
    finish_cleanly(littering_job("pmi finalize")).success();
}

#[test]
fn rarer_failures_are_named_too() {
    for (action, status, why) in [
        ("exit 0", 1, "exited while other ranks wait for it"),
        ("sleep 0.2; exit 0", 1, "exited while other ranks wait for it"),
        ("kill -40 $$", 168, "was killed by signal 40"),
        ("pmi abort exitcode=-1", 255, "aborted the job with code -1"),
        ("pmi abort exitcode=256", 1, "aborted the job with code 256"),
        ("pmi abort exitcode=0", 0, "aborted the job with code 0"),
        ("echo cmd=abort exitcode=7 >&$PMI_FD; exit 1", 7, "aborted the job with code 7"),
        ("pmi spawn", 1, "broke the PMI-1 protocol: \"cmd=spawn\": the command is not supported"),
        ("cat /dev/zero >&$PMI_FD", 1, "broke the PMI-1 protocol: a request exceeds 2048 bytes"),
        (
            "yes cmd=get_maxes >&$PMI_FD",
            1,
            "broke the PMI-1 protocol: it does not read its replies",
        ),
    ] {
        let script = format!("if rank 1; then {action}; fi; init; barrier");
        ranks(2, &script).run().failure(status, &format!("farside: rank 1 {why}"));
    }
}

#[test]
fn the_first_cause_is_blamed() {
    // Rank 1 acts when rank 0 has gone, which closes the pipe between them.
    for (first, second, status, why) in [
        ("exit 3", "exit 4", 3, "rank 0 exited with status 3"),
        ("exit 3", "kill -ABRT $$", 3, "rank 0 exited with status 3"),
        ("kill -SEGV $$", "pmi abort exitcode=1", 139, "rank 0 was killed"),
        // A rank that has said that it fails, and is slow to go.
        (
            "pmi farside_failing; exec 9>&-; sleep 0.02; exit 3",
            "exit 4",
            3,
            "rank 0 exited with status 3",
        ),
        // A killed rank whose end is reported after its peer's reaction to it.
        (
            "echo cmd=abort exitcode=1 >&$PMI_FD; exec sleep 100 9>&-",
            "kill -KILL $$",
            137,
            "rank 1 was killed",
        ),
    ] {
        let script = format!(
            "init; rank 0 && mkfifo pipe; barrier
             if rank 0; then exec 9>pipe; {first}; else read -r <pipe; {second}; fi"
        );
        ranks(2, &script).run().failure(status, why);
    }
}

#[test]
fn a_rank_that_fails_after_finalizing_lets_the_others_finish() {
    let outcome =
        ranks(2, "init; barrier; pmi finalize; rank 0 && exit 5; sleep 1.5; echo last").run();
    outcome.failure(5, "rank 0 exited with status 5");
    assert_eq!(outcome.stdout, "last\n");
}

#[test]
fn nothing_outlives_a_killed_launcher() {
    for kill in [kill_process, kill_process_group] {
        let job = littering_job("sleep 1000");
        kill(job.pid(), Signal::KILL).unwrap();
        finish_cleanly(job);
    }
}

#[test]
fn nothing_outlives_a_killed_supervisor() {
    let mut job = littering_job("rank 0 && read -r && kill -KILL $PPID; sleep 1000");
    std::io::Write::write_all(job.stdin(), b"\n").unwrap();
    finish_cleanly(job).failure(137, "supervisor was killed by signal 9");
}

#[test]
fn signals_reach_every_rank() {
    let script =
        "trap 'echo USR1' USR1; trap 'echo TERM' TERM; echo trapped; while :; do sleep 0.05; done";
    let mut job = littering_job(script);
    job.wait_for(3, "trapped");
    kill_process(job.pid(), Signal::USR1).unwrap();
    job.wait_for(3, "USR1");
    kill_process(job.pid(), Signal::TERM).unwrap();
    let outcome = finish_cleanly(job);
    outcome.failure(143, "ended the job on SIGTERM");
    assert_eq!(outcome.stdout.matches("TERM").count(), 3, "{outcome}");
}

#[test]
fn a_signal_that_the_user_ignores_is_ignored() {
    let mut job =
        within(r#"trap '' HUP; exec "$@""#, &ranks(1, "echo ready; cat; sleep 0.2")).start();
    job.wait_for(1, "ready");
    kill_process(job.pid(), Signal::HUP).unwrap();
    job.finish().success();
}
