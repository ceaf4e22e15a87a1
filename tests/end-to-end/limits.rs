//! Jobs that meet the system's limits: they work, or end with the limit's name.

use std::fs::{self, Permissions};
use std::ops::RangeInclusive;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use farside_tests::{
    Config, Outcome, Run, built, c_program, farside, is_long, repository, scratch, skip,
};

const EPERM: u32 = 1;
const ENOSYS: u32 = 38;

/// Debian's libfabric takes ten times as long to start, so only the long form has it.
fn on(configs: &[Config]) -> Vec<Config> {
    let newer = configs.iter().cloned().filter_map(Config::newer);
    let system = configs.iter().filter(|_| is_long()).cloned();
    newer.chain(system).collect()
}

fn everywhere() -> Vec<Config> {
    [vec![Config::SHM], on(&[Config::OFI_TCP, Config::OFI_SHM, Config::MIXED])].concat()
}

/// `hardship` is the arguments of `limits.c`.
fn run(config: &Config, hardship: &str) -> Outcome {
    config.job(3, c_program("limits")).args(hardship.split(' ')).run()
}

#[track_caller]
fn assert_names(outcome: &Outcome, limit: &str) {
    assert!(!outcome.status.success() && outcome.stderr.contains(limit), "no {limit} in {outcome}");
}

/// Tries numbers from too small to enough, each an eighth more than the last in the long form.
fn sweep(numbers: RangeInclusive<u64>, limit: &str, run: impl Fn(u64) -> Outcome) {
    let (least, most) = numbers.into_inner();
    assert_names(&run(least), limit);
    let mut number = least;
    while number < most {
        let step = if is_long() { number / 8 } else { number };
        number = most.min(number + step.max(1));
        let outcome = run(number);
        if number == most {
            outcome.success();
        } else if !outcome.status.success() {
            assert_names(&outcome, limit);
        }
    }
}

#[test]
fn too_few_descriptors_are_named() {
    for config in everywhere() {
        sweep(3..=48, "`ulimit -n`", |it| run(&config, &format!("1 before descriptors {it}")));
    }
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    for config in everywhere() {
        run(&config, "all before soft-descriptors 5").success();
    }
}

#[test]
fn a_program_may_use_up_its_descriptors() {
    for config in [vec![Config::SHM], on(&[Config::OFI_TCP])].concat() {
        run(&config, "all after no-descriptors 1024").success();
    }
    run(&Config::SHM, "all after no-descriptors 200").success();
    // Rank 0 cannot dial, and rank 1 cannot accept.
    let layered = is_long().then_some(Config::OFI_RXM);
    for config in on(&[Config::OFI_TCP]).into_iter().chain(layered) {
        for rank in 0..2 {
            assert_names(&run(&config, &format!("{rank} after no-descriptors 200")), "`ulimit -n`");
        }
    }
}

#[test]
fn a_rank_that_cannot_open_its_peers_files_says_so() {
    if let Some(config) = Config::OFI_SHM.newer() {
        assert_names(&run(&config, "1 after no-descriptors 200"), "`ulimit -n`");
    }
}

#[test]
fn too_little_address_space_is_named() {
    // Beyond what the program has, from 625 KiB to 625 MiB, and from 16 KiB to 4 MiB.
    let with_room = |config: &Config, when, it: u64| {
        run(config, &format!("1 {when} addresses {}", it * it / 4))
    };
    for config in everywhere() {
        sweep(50..=1600, "`ulimit -v`", |it| with_room(&config, "before", it));
    }
    sweep(8..=128, "`ulimit -v`", |it| with_room(&Config::SHM, "after", it));
    sweep(1024..=16384, "`ulimit -d`", |it| run(&Config::SHM, &format!("1 before data {it}")));
}

#[test]
fn a_rank_that_uses_up_its_heap_ends_the_job_with_the_limit() {
    for config in everywhere() {
        let job = config.job(3, c_program("limits"));
        let mut limited = Command::new("prlimit");
        limited.args(["--as=600000000", "--core=0"]).arg(job.get_program()).args(job.get_args());
        limited.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert_names(&limited.args(["1", "after", "no-heap"]).run(), "`ulimit -v`");
    }
}

#[test]
fn too_small_a_file_size_is_named() {
    let run = |config: &Config, kib: u64| run(config, &format!("1 before file-size {kib}"));
    // The last holds one of the program's windows, but not all that it makes and frees.
    sweep(1..=1200, "`ulimit -f`", |it| run(&Config::SHM, it));
    for config in &on(&[Config::OFI_SHM, Config::MIXED]) {
        assert_names(&run(config, 64), "`ulimit -f`");
    }
    on(&[Config::OFI_TCP]).iter().for_each(|config| _ = run(config, 0).success());
}

#[test]
fn too_many_mappings_are_named() {
    let most = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    // Some systems allow billions.
    if most.trim().parse::<u64>().unwrap() > 1 << 20 {
        return skip("vm.max_map_count is too high to reach");
    }
    for when in ["before", "after"] {
        assert_names(&run(&Config::SHM, &format!("1 {when} no-mappings")), "vm.max_map_count");
    }
    for config in on(&[Config::OFI_TCP]) {
        assert_names(&run(&config, "1 before no-mappings"), "vm.max_map_count");
    }
}

#[test]
fn a_window_beyond_the_machines_memory_is_named() {
    for config in everywhere() {
        assert_names(&run(&config, "1 after window 100000"), "this machine has");
    }
}

#[test]
fn copies_between_processes_may_be_forbidden() {
    for errno in [EPERM, ENOSYS] {
        for config in everywhere() {
            run(&config, &format!("all before forbid {errno}")).success();
        }
        run(&Config::SHM, &format!("1 before forbid {errno}")).success();
        assert_names(&run(&Config::SHM, &format!("1 after forbid {errno}")), "seccomp");
    }
    for config in on(&[Config::OFI_SHM]) {
        assert_names(&run(&config, "1 after forbid 1"), "FI_SHM_DISABLE_CMA=1");
        let mut job = config.job(3, c_program("limits"));
        job.args(["1", "after", "forbid", "1"]).env("FI_SHM_DISABLE_CMA", "1").run().success();
    }
}

#[test]
fn ranks_may_have_process_numbers_of_their_own() {
    let mut job = Config::SHM.job(3, "unshare");
    job.args(["--map-root-user", "--pid", "--fork"]).arg(c_program("limits"));
    job.args(["all", "after", "nothing"]).run().success();
}

#[test]
fn the_launcher_names_its_own_limits() {
    let run = |option: &str, number: u64| {
        let mut limited = Command::new("prlimit");
        limited.arg(format!("{option}={number}")).arg(built("farside"));
        limited.args(["run", "-n", "2"]).arg(c_program("hello")).run()
    };
    sweep(4..=40, "`ulimit -", |it| run("--nofile", it));
}

/// Root is exempt from some limits, and may copy from any process.
#[test]
fn a_user_with_no_privilege_and_no_home_can_compile_and_run() {
    if !rustix::process::geteuid().is_root() {
        return skip("only root can be another user");
    }
    let folder = scratch();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let (prefix, program) = (folder.path().join("prefix"), folder.path().join("limits"));
    farside().arg("install").arg(&prefix).run().success();
    for file in ["limits.c", "check.h", "forbid.h"] {
        let copy = folder.path().join(file);
        fs::copy(repository().join("tests/programs").join(file), &copy).unwrap();
        fs::set_permissions(copy, Permissions::from_mode(0o644)).unwrap();
    }
    // No other test has this number, so none of theirs counts among its processes.
    let as_user = |limits: &[&str]| {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=54320", "--regid=54320", "--clear-groups", "prlimit"]).args(limits);
        command.arg(prefix.join("bin/farside")).env("HOME", "/nonexistent");
        command.env_remove("XDG_DATA_HOME").env("TMPDIR", folder.path());
        command
    };
    as_user(&[]).args(["cc", "-o"]).args([&program, &program.with_extension("c")]).run().success();
    // A checked build needs a folder, which nobody else may own.
    let data = folder.path().join("farside");
    fs::create_dir(&data).and_then(|()| chown(&data, Some(54321), None)).unwrap();
    let mut checked = as_user(&[]);
    checked.args(["cc", "--check", "-c"]).arg(program.with_extension("c"));
    checked.run().failure(1, "set XDG_DATA_HOME to a folder of your own: cannot make /nonexistent");
    checked.env("XDG_DATA_HOME", folder.path()).run().failure(1, "farside is another user's");

    let run = |limits: &[&str], options: &str, hardship: &str| {
        let mut job = as_user(limits);
        job.args(["run", "-n", "3"]).args(options.split(' '));
        job.arg(&program).args(hardship.split(' ')).run()
    };
    for options in ["--backend shm", "--provider shm", "--provider tcp --ranks-per-node 2"] {
        run(&["--memlock=0"], options, "all after nothing").success();
    }
    let on_shm = |hardship: &str| run(&[], "--backend shm", hardship);
    on_shm("all before undumpable").success();
    on_shm("1 before undumpable").success();
    assert_names(&on_shm("1 after undumpable"), "PR_SET_DUMPABLE");
    assert_names(&on_shm("1 before threads 1"), "`ulimit -u`");
    on_shm("all after threads 1").success();
    for when in ["before", "after"] {
        assert_names(&on_shm(&format!("1 {when} lock-all 256")), "`ulimit -l`");
    }
    sweep(1..=20, "`ulimit -u`", |it| {
        run(&[&format!("--nproc={it}")], "--backend shm", "all after nothing")
    });
}
