//! Jobs that lose a link or a rank, and programs that fork, take signals or close their streams.
//! `scripts/fault-campaign` kills ranks and launchers.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use farside_tests::{Config, Run, built, c_program, is_long};
use rustix::process::{Signal, kill_process_group};

use crate::launch::within;
use crate::launchers::{has_veth, script};

const LOST: i32 = 68;
const TIMEOUT: u64 = 2;

/// `cut-off.c` on two nodes, which are parted as `cut` says.
fn on_two_nodes(ranks: usize, doing: &str, cut: &str) -> Command {
    let mut job = script("two-nodes");
    let command = format!("'{}' --cut {cut}", job.get_program().display());
    job.arg(built("farside")).arg(ranks.to_string()).arg(c_program("cut-off"));
    job.args([doing, &command]).env("FARSIDE_PEER_TIMEOUT", TIMEOUT.to_string());
    job
}

/// Runs `test` for all `cases` at once, as most of their time is waiting.
fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

#[test]
fn a_cut_link_ends_the_job_whatever_the_ranks_are_doing() {
    if !has_veth() {
        return;
    }
    let activities = ["receive", "barrier", "lock", "flush", "finalize", "nothing"];
    let cuts = [(2, "down"), (3, "drop")];
    for turn in 0..if is_long() { 2 } else { 1 } {
        let cases = activities.into_iter().zip(cuts.into_iter().cycle().skip(turn));
        side_by_side(cases, |(doing, (ranks, cut))| {
            let mut job = on_two_nodes(ranks, doing, cut).start();
            job.wait_for(1, "cut");
            let start = Instant::now();
            let outcome = job.finish();
            outcome.failure(LOST, "with status 68");
            let losses = ["rank 1 has heard nothing from rank", "heard nothing from rank 1"];
            assert!(losses.iter().any(|loss| outcome.stderr.contains(loss)), "{outcome}");
            // It is far from TCP's own quarter of an hour, and from what a busy machine adds.
            assert!(start.elapsed() < Duration::from_secs(TIMEOUT + 15), "{outcome}");
        });
    }
}

#[test]
fn a_link_that_is_full_for_twice_the_limit_is_not_lost() {
    if has_veth() {
        on_two_nodes(2, "flood", "slow").run().success();
    }
}

#[test]
#[ignore = "it takes more than a minute"]
fn only_a_job_on_several_machines_has_a_limit_unasked() {
    if !has_veth() {
        return;
    }
    let stop = "(sleep 70; kill -CONT $PPID) & kill -STOP $PPID";
    let alone = Config::OFI_TCP.job(2, c_program("cut-off")).args(["0", stop]).start();
    let mut unlimited = script("two-nodes");
    unlimited.arg(built("farside")).arg("2").arg(c_program("cut-off")).args(["0", stop]);
    let unlimited = unlimited.env("FARSIDE_PEER_TIMEOUT", "off").start();
    let outcome = on_two_nodes(2, "receive", "drop").env("FARSIDE_PEER_TIMEOUT", "").run();
    outcome.failure(LOST, " for 60 s");
    alone.finish().success();
    unlimited.finish().success();
}

/// `cut-off.c` on one machine, with a limit. Rank 0 runs `command`.
fn watched(config: &Config, doing: &str, command: &str) -> Command {
    let mut job = config.job(3, c_program("cut-off"));
    job.args([doing, command]).env("FARSIDE_PEER_TIMEOUT", TIMEOUT.to_string());
    job
}

#[test]
fn a_rank_that_computes_is_not_lost() {
    side_by_side(Config::all(), |config| {
        watched(&config, &(TIMEOUT + 1).to_string(), "true").run().success();
    });
}

#[test]
fn a_stopped_rank_is_lost() {
    side_by_side(Config::all(), |config| {
        let job = watched(&config, "nothing", "sleep 1; kill -STOP $PPID");
        let outcome = within(r#"trap '' TERM; exec "$@""#, &job).run();
        outcome.failure(LOST, "that of a lost rank");
        // One rank notices, and the other has the news before the launcher kills it.
        assert!(outcome.stderr.matches("heard nothing from rank 0 on ").count() >= 2, "{outcome}");
    });
}

#[test]
fn a_job_that_is_suspended_as_a_whole_goes_on() {
    let mut job = watched(&Config::MIXED, "1", "true").start();
    job.wait_for(1, "cut");
    kill_process_group(job.pid(), Signal::STOP).unwrap();
    thread::sleep(Duration::from_secs(TIMEOUT + 1));
    kill_process_group(job.pid(), Signal::CONT).unwrap();
    job.finish().success();
}

#[test]
fn beats_hide_no_deadlock() {
    let mut job = watched(&Config::MIXED, "receive", "true");
    job.env("FARSIDE_DEADLOCK_TIMEOUT", "1").run().failure(67, "that of a deadlock");
}

fn survives(habit: &str) {
    side_by_side(Config::all(), |config| {
        let mut job = config.job(3, c_program("unruly"));
        let mut shell = within(r#""$@" && cat result"#, job.arg(habit));
        assert_eq!(shell.run().success(), "done\n", "{config:?}");
    });
}

#[test]
fn a_program_may_have_children() {
    survives("children");
}

#[test]
fn a_program_may_take_signals_all_the_time() {
    survives("signals");
}

#[test]
fn a_program_may_close_its_standard_streams() {
    survives("closed-before");
    survives("closed-after");
}

#[test]
fn a_program_that_a_rank_starts_is_alone_unless_it_is_launched() {
    let hello = format!("'{}'", c_program("hello").display());
    let launched = format!("'{}' run -n 2 {hello}", built("farside").display());
    let outcome = Config::SHM.job(2, c_program("parent")).args([hello, launched]).run();
    let expected = ["rank 0 of 1, sum 0", "rank 0 of 2, sum 1", "rank 1 of 2, sum 1"];
    assert_eq!(outcome.sorted_lines(), expected);
}
