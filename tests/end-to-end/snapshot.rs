//! Atomic snapshots: the C calls, stopped and killed ranks, and the examples.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use farside_tests::{Config, Run, c_program, example, is_long, scratch};
use rustix::process::{Signal, kill_process};

const CONFIGS: [Config; 3] = [Config::SHM, Config::OFI_TCP, Config::MIXED];

fn effort(usual: u64) -> u64 {
    if is_long() { 20 * usual } else { usual }
}

#[test]
fn the_c_calls_work_and_refuse_what_is_wrong() {
    let alone = Command::new("sh").args(["-c", r#""$0" && ls"#]).arg(c_program("snapshots")).run();
    assert_eq!(alone.success(), "", "it leaves files behind");
    for config in CONFIGS {
        config.job(3, c_program("snapshots")).run().success();
    }
}

#[test]
fn a_stopped_rank_delays_nobody() {
    Config::SHM.job(4, c_program("snapshot-stopped")).arg(effort(10).to_string()).run().success();
}

#[test]
fn the_examples_check_out() {
    for (config, ranks) in [(Config::SHM, 1), (Config::SHM, 5), (Config::MIXED, 4)] {
        let prints = |name, line: &str| {
            let outcome = config.job(ranks, example("snapshots")).arg(name).run();
            assert!(outcome.success().contains(line), "{outcome}");
        };
        prints("monitor", "500 of 500 items are through");
        prints("radar", &format!("{ranks} sensors track 6 aircraft"));
        prints("shared", "0 jobs are in flight, and the highest is -0.01\n");
    }
}

fn checkpointing(ranks: usize, file: &Path, steps: u32) -> Command {
    let mut job = Config::SHM.job(ranks, example("snapshots"));
    job.arg("checkpoint").arg(file).arg(steps.to_string());
    job
}

/// The step that a job starts from, which checks that the ranks' states are whole and fit together.
fn resume(file: &Path) -> u64 {
    let outcome = checkpointing(4, file, 10).run();
    let start = outcome.success().lines().find_map(|it| it.strip_prefix("starting from step "));
    start.unwrap().parse().unwrap()
}

#[test]
fn a_job_that_is_killed_at_any_moment_resumes() {
    let directory = scratch();
    let file = directory.path().join("state");
    assert_eq!(resume(&file), 0);
    let (mut saved, mut kills, mut advances) = (10, 0, 0);
    while kills < effort(5) || advances == 0 {
        let mut job = checkpointing(4, &file, u32::MAX).start();
        job.wait_for(1, &format!("starting from step {saved}\n"));
        thread::sleep(Duration::from_micros(kills * 13_700 % 100_000));
        // The launcher may have ended some of them by now.
        job.processes().into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
        assert!(!job.finish().status.success());

        let copy = directory.path().join("copy");
        fs::copy(file.with_extension("backup"), &copy).unwrap();
        let (step, backed_up) = (resume(&file), resume(&copy));
        assert!(step >= saved && backed_up >= saved, "{step} and {backed_up} after {saved}");
        (advances, kills, saved) = (advances + u32::from(step > saved), kills + 1, step + 10);
    }

    let whole = fs::read(&file).unwrap();
    checkpointing(3, &file, 1).run().failure(1, "it is from 4 ranks, and this snapshot has 3");
    assert!(fs::read(&file).unwrap() == whole);
}
