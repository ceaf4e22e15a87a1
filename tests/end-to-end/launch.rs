//! `farside run`: starting ranks and serving PMI. Shell scripts play the ranks.

use std::fs;
use std::io::Write;
use std::process::Command;

use farside_tests::{Run, built, conda_prefix, farside, repository, scratch};

const PRELUDE: &str = r#"
    ulimit -c 0
    pmi() { echo "cmd=$*" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
    init() { pmi init pmi_version=1 pmi_subversion=1; }
    barrier() { pmi barrier_in; }
    rank() { [ "$PMI_RANK" = "$1" ]; }
"#;

/// A job whose ranks run `script`, with the functions of [`PRELUDE`].
pub fn ranks(count: usize, script: &str) -> Command {
    let mut command = farside();
    command.args(["run", "-n", &count.to_string(), "bash", "-c", &format!("{PRELUDE}{script}")]);
    command
}

/// Runs `job` where `"$@"` stands in a shell's command `line`.
pub fn within(line: &str, job: &Command) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", line, "bash"]).arg(job.get_program()).args(job.get_args());
    command.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[test]
fn every_pmi_request_is_answered() {
    let script = r#"
        ask() { pmi "$@"; rank 1 && echo "${reply/farside-*/NAME}"; }
        ask init pmi_version=2 pmi_subversion=0
        ask init pmi_version=1 pmi_subversion=1
        for request in get_maxes get_appnum get_universe_size get_my_kvsname; do ask $request; done
        name=${reply#*kvsname=}
        rank 2 && sleep 0.1
        ask put kvsname=$name key=k$PMI_RANK value=v=$PMI_RANK
        ask put kvsname=$name key=long value=$(printf %01025d 0)
        ask barrier_in
        for key in k2 long PMI_process_mapping; do ask get kvsname=$name key=$key; done
        ask finalize; true"#;
    let expected = "\
        cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1\n\
        cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n\
        cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024\n\
        cmd=appnum appnum=0\n\
        cmd=universe_size size=3\n\
        cmd=my_kvsname kvsname=NAME\n\
        cmd=put_result rc=0 msg=success\n\
        cmd=put_result rc=-1 msg=key_or_value_too_long\n\
        cmd=barrier_out\n\
        cmd=get_result rc=0 msg=success value=v=2\n\
        cmd=get_result rc=-1 msg=key_not_found value=unknown\n\
        cmd=get_result rc=0 msg=success value=(vector,(0,1,3))\n\
        cmd=finalize_ack\n";
    assert_eq!(ranks(3, script).run().success(), expected);
}

#[test]
fn mpich_programs_run_under_it() {
    let Some(prefix) = conda_prefix() else { return };
    let directory = scratch();
    let program = directory.path().join("hello");
    let rpath = format!("-Wl,-rpath,{}/lib", prefix.display());
    for (wrapper, flags) in [("mpicc.mpich".into(), None), (prefix.join("bin/mpicc"), Some(rpath))]
    {
        let source = repository().join("tests/programs/hello.c");
        Command::new(wrapper)
            .env("MPICH_CC", "cc")
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(&program)
            .run()
            .success();
        let outcome = farside().args(["run", "-n", "2"]).arg(&program).run();
        assert_eq!(outcome.sorted_lines(), ["rank 0 of 2, sum 1", "rank 1 of 2, sum 1"]);
    }
}

#[test]
fn a_rank_may_run_one_program_after_another() {
    ranks(2, "for _ in 1 2; do init; barrier; pmi finalize; done").run().success();
}

#[test]
fn options_reach_the_ranks_and_arguments_are_left_alone() {
    let script = r#"echo "$FARSIDE_BACKEND $FARSIDE_PROVIDER $FARSIDE_RANKS_PER_NODE $0 $*""#;
    for count in ["-n", "-np"] {
        let outcome = farside()
            .env("FARSIDE_BACKEND", "shm")
            .args([
                "run",
                "--backend",
                "ofi",
                count,
                "1",
                "--provider=tcp",
                "--ranks-per-node",
                "2",
            ])
            .args(["sh", "-c", script, "-np", "--backend", "--", "--help", "a  b"])
            .run();
        assert_eq!(outcome.success(), "ofi tcp 2 -np --backend -- --help a  b\n");
    }
}

#[test]
fn ranks_inherit_the_users_limits_signals_processors_and_files() {
    let report =
        r"ulimit -Sn; grep -E '^(SigBlk|SigIgn|Cpus_allowed):' /proc/self/status; ls /dev/fd/3";
    let setup = r#"ulimit -Sn 64; trap '' HUP; exec 3</dev/null; exec "$@""#;
    let direct = within(setup, Command::new("bash").args(["-c", report])).run();
    let launched = within(setup, &ranks(40, &format!("rank 39 || exit 0; {report}"))).run();
    assert_eq!(launched.success(), direct.success());
}

#[test]
fn only_rank_zero_reads_standard_input() {
    let mut job = ranks(2, r#"rank 0 && sleep 0.1; echo "$PMI_RANK:$(cat)""#).start();
    job.stdin().write_all(b"input").unwrap();
    assert_eq!(job.finish().sorted_lines(), ["0:input", "1:"]);
}

#[test]
fn a_terminal_gives_rank_zero_input_and_interrupts_the_job_once() {
    let script = r#"
        trap "echo interrupted" INT
        if [ $PMI_RANK = 0 ] && [ -t 0 ]; then printf "name? "; read -r name; echo "hello $name"; fi
        echo waiting; while :; do sleep 0.05; done"#;
    let mut terminal = Command::new("script")
        .args([
            "-qec",
            r#"stty tostop; exec env --default-signal "$LAUNCHER" run -n 2 bash -c "$RANK""#,
            "/dev/null",
        ])
        .envs([("SHELL", "/bin/sh"), ("RANK", script)])
        .env("LAUNCHER", built("farside"))
        .start();
    terminal.wait_for(1, "name? ");
    terminal.stdin().write_all(b"you\n").unwrap();
    terminal.wait_for(1, "hello you");
    terminal.wait_for(2, "waiting");
    terminal.stdin().write_all(b"\x03").unwrap();
    let outcome = terminal.finish();
    outcome.failure(130, "");
    assert_eq!(outcome.stdout.matches("interrupted").count(), 2, "{outcome}");
}

#[test]
fn the_launcher_sleeps_while_ranks_run() {
    let mut job = ranks(2, "init; barrier; printf .; exec sleep 100").start();
    job.wait_for(2, ".");
    let activity = || -> Vec<String> {
        let threads = job.processes().into_iter().flat_map(|process| {
            fs::read_dir(format!("/proc/{}/task", process.as_raw_pid())).unwrap().flatten()
        });
        // `stat` has a thread's processor time, and `status` its context switches.
        let files =
            threads.flat_map(|thread| ["stat", "status"].map(|name| thread.path().join(name)));
        let text: String = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
        let is_counter = |line: &&str| line.contains(") ") || line.contains("ctxt_switches");
        text.lines().filter(is_counter).map(str::to_owned).collect()
    };
    let is_quiet = |_| {
        let before = activity();
        std::thread::sleep(std::time::Duration::from_millis(500));
        !before.is_empty() && activity() == before
    };
    assert!((0..10).any(is_quiet));
}

#[test]
fn a_bare_name_is_also_sought_in_the_current_directory() {
    let line = r#"echo 'echo found' >only-here; chmod +x only-here; "$@""#;
    assert_eq!(
        within(line, farside().args(["run", "-n", "1", "only-here"])).run().success(),
        "found\n"
    );
}

#[test]
fn bad_input_gets_one_message_and_starts_nothing() {
    let setup = r#"touch plain; echo '#!/no/shell' >script; chmod +x script; ulimit -n 100; "$@""#;
    for (arguments, status, message) in [
        ("-n 4 ./absent", 127, "cannot run `./absent`: no such program"),
        ("-n 4 ./plain", 126, "cannot run `./plain`: it is not an executable file"),
        ("-n 4 /", 126, "cannot run `/`: it is not an executable file"),
        ("-n 4 ./script", 126, "its interpreter or loader is missing"),
        ("-n 0 echo", 2, "from 1 to 4096 ranks"),
        ("-n -1 echo", 2, "from 1 to 4096 ranks"),
        ("-np 99999999999999999999 echo", 2, "from 1 to 4096 ranks"),
        ("-n 50 echo", 1, "50 ranks need 182 open files, but `ulimit -Hn` is 100"),
        ("-n 4 --backend smh echo", 2, "the nearest is 'shm'"),
        ("-n 4 --ranks-per-node 0 echo", 2, "'0' is not a whole number above zero"),
        ("-n 4 --backend shm --provider tcp echo", 2, "needs the backend 'ofi'"),
        ("-n 4 --bakend shm echo", 2, "unexpected argument '--bakend'"),
        ("-n 1 echo : -n 1 echo", 2, "runs one program"),
    ] {
        let outcome = within(setup, farside().arg("run").args(arguments.split(' '))).run();
        outcome.failure(status, message);
        assert_eq!(
            (outcome.stderr.matches(message).count(), &*outcome.stdout),
            (1, ""),
            "{outcome}"
        );
    }
    ranks(2, "").env("FARSIDE_BAKEND", "shm").run().failure(2, "the nearest is FARSIDE_BACKEND");
}
