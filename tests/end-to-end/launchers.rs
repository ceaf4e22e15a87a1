//! The same binaries under the launchers of MPICH, Open MPI and Slurm, and under none.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use farside_tests::{
    Run, built, c_program, conda_prefix, example, is_long, repository, scratch, skip,
};

/// What `timeout` exits with.
const TIMED_OUT: i32 = 124;
const HELLO: [&str; 3] = ["rank 0 of 3, sum 3", "rank 1 of 3, sum 3", "rank 2 of 3, sum 3"];
const RUST: &str = "500 keys each have the counts of 3 ranks";
const DOCTOR: [&str; 2] =
    [" trial all 3 ranks did a put, a get and an atomic", "No problem found."];
/// Sets the variable `$1` on rank 1 alone, and runs the rest.
const ON_RANK_1: &str = r#"sh -c 'test ${PMI_RANK:-${PMI_ID:-$PMIX_RANK}} = 1 && export $1
    shift; exec "$@"' -"#;

/// Programs for a rank to start: a child, an orphan, and one with the rank's first environment.
const CHILDREN: &str = r#"./hello '( (sleep 0.2; exec ./hello) & ) | cat' \
    'env -i sh -c "$EARLIER ./hello"'"#;

/// A line of shell, and what it must do.
struct Case {
    line: String,
    /// The lines of its standard output if it is to succeed, in sorted order.
    prints: Option<Vec<&'static str>>,
    /// Part of its standard error.
    says: &'static str,
    /// Its exit status, if the launcher promises one.
    status: Option<i32>,
}

fn prints(line: String, lines: &[&'static str]) -> Case {
    Case { line, prints: Some(lines.into()), says: "", status: Some(0) }
}

fn fails(line: String, says: &'static str) -> Case {
    Case { line, prints: None, says, status: None }
}

/// What holds under every launcher. `launch` starts three ranks, and gives `aborted` as the status
/// of `MPI_Abort` with 7.
fn usual_cases(launch: &str, aborted: Option<i32>) -> Vec<Case> {
    let abort = fails(format!("{launch} ./fails abort"), "MPI_Abort with code 7");
    vec![
        prints(format!("{launch} ./hello"), &HELLO),
        prints(format!("FARSIDE_PROVIDER=tcp {launch} ./rust"), &[RUST]),
        prints(format!("{launch} ./farside doctor | grep -E 'trial|roblem' | tr -s ' '"), &DOCTOR),
        Case { status: aborted, ..abort },
        fails(format!("{launch} ./fails kill"), ""),
        fails(format!("{launch} ./fails exit"), ""),
        fails(
            format!("FARSIDE_PEER_TIMEOUT=3 {launch} ./cut-off receive 'kill -STOP $PPID'"),
            "rank 1 has heard nothing from rank 0",
        ),
        prints(format!("{launch} ./parent {CHILDREN}"), &["rank 0 of 1, sum 0"; 3]),
        fails(
            format!("{launch} {ON_RANK_1} FARSIDE_BACKEND=ofi ./hello"),
            "; give every rank the same settings",
        ),
        fails(format!("{launch} {ON_RANK_1} FARSIDE_BACKEND=smh ./rust"), "the nearest is 'shm'"),
    ]
}

pub fn script(name: &str) -> Command {
    Command::new(repository().join("scripts").join(name))
}

/// Whether this user can make namespaces, and the shell `condition` holds in them.
pub fn has(what: &str, condition: &str) -> bool {
    let outcome = script("isolated").args(["sh", "-c", condition]).run();
    if !outcome.status.success() {
        skip(&format!("it needs {what}, and scripts/isolated to work: {}", outcome.stderr));
    }
    outcome.status.success()
}

pub fn has_veth() -> bool {
    has("veth", "ip link add one type veth peer name other")
}

/// Runs `cases` side by side under the script `bed`, which keeps launchers off the real network.
fn check(bed: &str, cases: &[Case]) {
    let directory = scratch();
    let file = |name: &str| directory.path().join(name);
    for (name, program) in [
        ("hello", c_program("hello")),
        ("fails", c_program("last-rank-fails")),
        ("parent", c_program("parent")),
        ("cut-off", c_program("cut-off")),
        ("rust", example("hash_table")),
        ("farside", built("farside")),
    ] {
        std::os::unix::fs::symlink(program, file(name)).unwrap();
    }
    // Process numbers repeat across namespaces, and Open MPI names its folders after them.
    let mut all = String::from("cd \"$1\" || exit; export TMPDIR=$(mktemp -d)\n");
    for (n, case) in cases.iter().enumerate() {
        fs::write(file(&format!("{n}.sh")), &case.line).unwrap();
        let run = format!("TMPDIR=$TMPDIR/{n} timeout -k 5 60 sh {n}.sh >{n}.out 2>{n}.err");
        writeln!(all, "mkdir $TMPDIR/{n}; {{ {run}; echo $? >{n}.status; }} &").unwrap();
    }
    all += "wait; rm -rf $TMPDIR";
    script(bed).args(["sh", "-c", &all, "-"]).arg(directory.path()).run().success();

    for (n, case) in cases.iter().enumerate() {
        let read = |kind| fs::read_to_string(file(&format!("{n}.{kind}"))).unwrap();
        let (out, err, status) = (read("out"), read("err"), read("status").trim().parse().unwrap());
        let mut lines = Vec::from_iter(out.lines());
        lines.sort_unstable();
        let is_right = match &case.prints {
            Some(expected) => lines == *expected,
            None => ![0, TIMED_OUT].contains(&status) && !out.contains("passed a barrier"),
        };
        assert!(
            is_right && err.contains(case.says) && case.status.is_none_or(|it| it == status),
            "{}\nstatus {status}\n--- stdout\n{out}--- stderr\n{err}",
            case.line
        );
    }
}

fn hydra(mpiexec: &Path) {
    let launch = format!("'{}' -launcher fork -hosts 127.0.0.1 -n 3", mpiexec.display());
    let rounds = if is_long() { 40 } else { 5 };
    let mut cases = usual_cases(&launch, Some(7));
    cases.extend(usual_cases(&format!("{launch} -pmi-port"), None));
    // Whether Hydra shows a rank's last words is a race, unless the rank sees to it.
    for (job, words) in [
        ("./fails abort", "MPI_Abort"),
        ("./fails exit", "rank 2 exits without finalizing"),
        ("env FARSIDE_BIND=odd ./hello", "no binding"),
    ] {
        let once = format!("{launch} {job} 2>&1 | grep -q '{words}' || echo lost");
        cases.push(prints(format!("for _ in $(seq {rounds}); do {once}; done"), &[]));
    }
    cases.push(prints(format!("{launch} ./fails late"), &[]));
    // Past 32 ranks, values are read in bundles.
    let many = "| grep -c 'of 40, sum 780'";
    cases.push(prints(format!("{} ./hello {many}", launch.replace("-n 3", "-n 40")), &["40"]));
    check("isolated", &cases);
}

#[test]
fn under_the_systems_hydra() {
    if has("MPICH", "command -v mpiexec.hydra") {
        hydra("mpiexec.hydra".as_ref());
    }
}

#[test]
fn under_hydra_5() {
    if let Some(prefix) = conda_prefix().filter(|_| has("namespaces", "true")) {
        hydra(&prefix.join("bin/mpiexec.hydra"));
    }
}

fn open_mpi(mpirun: &Path) {
    // Open MPI 4 does not use loopback unasked.
    let options = "--allow-run-as-root --oversubscribe -n 3";
    let launch = format!("OMPI_MCA_oob_tcp_if_include=lo '{}' {options}", mpirun.display());
    let mut cases = usual_cases(&launch, Some(7));
    cases.push(fails(
        format!("FARSIDE_LIBPMIX=/nowhere {launch} ./hello"),
        "set FARSIDE_LIBPMIX to its path",
    ));
    check("isolated", &cases);
}

#[test]
fn under_the_systems_open_mpi() {
    if has("Open MPI", "command -v mpirun.openmpi") {
        open_mpi("mpirun.openmpi".as_ref());
    }
}

#[test]
fn under_open_mpi_5() {
    match env::var_os("TEST_OPEN_MPI_PREFIX").map(PathBuf::from) {
        Some(prefix) if has("namespaces", "true") => open_mpi(&prefix.join("bin/mpirun")),
        Some(_) => {}
        None => {
            skip("TEST_OPEN_MPI_PREFIX names no prefix with Open MPI 5; scripts/test makes one")
        }
    }
}

#[test]
fn under_slurm() {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root && !Command::new("sh").args(["-c", "sudo -n true"]).run().status.success() {
        return skip("Slurm needs root, or sudo without a password");
    }
    if !has("Slurm and its libpmi2", "command -v slurmd && test -f /usr/include/slurm/pmi2.h") {
        return;
    }
    let cray = built("test-programs").join("libcray-pmi.so");
    let source = repository().join("tests/programs/cray-pmi.c");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).args([&cray, &source]).arg("-lpmi2").run().success();

    let mut cases = usual_cases("srun --mpi=pmi2 -n 3", None);
    cases.extend(usual_cases("srun --mpi=pmix -n 3", None));
    let libpmi2 = "FARSIDE_PMI=pmi2 srun --mpi=pmi2 -n 3";
    let cray = format!("FARSIDE_LIBPMI2='{}' {libpmi2}", cray.display());
    cases.extend([
        fails("srun --mpi=pmi2 -n 3 ./fails orphan".into(), ""),
        prints(format!("{libpmi2} ./hello"), &HELLO),
        fails(format!("{libpmi2} ./fails abort"), "MPI_Abort with code 7"),
        Case { says: "PMI_Barrier", ..prints(format!("{cray} ./rust"), &[RUST]) },
        fails(format!("{cray} ./fails abort"), "PMI_Abort 7"),
        fails("srun --mpi=none -n 3 ./hello".into(), "no way to meet; use `srun --mpi=pmi2`"),
        fails("srun --mpi=none -n 3 ./rust".into(), "no way to meet; use `srun --mpi=pmi2`"),
        // This offers the variables of Cray's launcher, but the library here is Slurm's.
        fails("srun --mpi=cray_shasta -n 3 ./hello".into(), "set FARSIDE_LIBPMI2"),
        prints("FARSIDE_PMI=none srun -n 2 ./hello".into(), &["rank 0 of 1, sum 0"; 2]),
        prints("srun --mpi=pmix -n 1 ./farside run -n 3 ./hello".into(), &HELLO),
        // A rank that has left is not mourned, however long the others take.
        prints("srun --mpi=pmi2 -n 3 sh -c './hello && sleep $PMI_RANK'".into(), &HELLO),
    ]);
    check("with-slurm", &cases);
}

#[test]
fn a_rank_that_cannot_join_tells_the_others_why() {
    for (setting, why) in [("smh", "FARSIDE_BACKEND: there is no"), ("mpi", "the backend 'mpi' is")]
    {
        let line = format!(r#""$0" run -n 3 {ON_RANK_1} FARSIDE_BACKEND={setting} "$1""#);
        let mut job = Command::new("sh");
        let outcome = job.args(["-c", &line]).args([built("farside"), c_program("hello")]).run();
        assert!(!outcome.status.success(), "{outcome}");
        assert!(outcome.stderr.contains(&format!("rank 1 failed: {why}")), "{outcome}");
    }
}

#[test]
fn with_the_callers_own_all_gather() {
    for provider in ["", "tcp"] {
        let directory = scratch();
        let ranks = ["0", "1", "2"].map(|rank| {
            let mut command = Command::new(example("own_launcher"));
            command
                .env("FARSIDE_PROVIDER", provider)
                .arg(directory.path())
                .args([rank, "3"])
                .start()
        });
        assert_eq!(ranks.map(|rank| rank.finish().success().to_owned()), ["3 ranks met\n", "", ""]);
    }
}

#[test]
fn across_two_network_namespaces() {
    if !has_veth() {
        return;
    }
    let job = |ranks, program| {
        let mut job = script("two-nodes");
        job.arg(built("farside")).arg(ranks).arg(program);
        job
    };
    for (ranks, program, expected) in
        [("2", c_program("portable"), "Farside\nFarside"), ("3", example("hash_table"), RUST)]
    {
        let outcome = job(ranks, program).run();
        let (printed, packets) = outcome.success().split_once("\npackets: ").unwrap();
        assert_eq!(printed, expected);
        assert!(packets.trim().parse::<u32>().unwrap() > 20, "{outcome}");
    }
    let outcome = job("2", c_program("hello")).env("FARSIDE_BACKEND", "shm").run();
    assert!(outcome.stderr.contains("which are on different machines"), "{outcome}");
}

#[test]
fn ranks_are_bound_by_option_or_variable() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..1024).filter(|&cpu| allowed.is_set(cpu)));
    let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
    let list = format!("{last},{first}");
    let run = |options: &[&str], variable: &str| {
        let mut job = farside_tests::farside();
        job.env("FARSIDE_BIND", variable).args(["run", "-n", "3"]).args(options);
        job.arg(c_program("affinity")).run()
    };
    let expected = [format!("0: {last}"), format!("1: {first}"), format!("2: {last}")];
    assert_eq!(run(&[], &list).sorted_lines(), expected);
    assert_eq!(run(&["--bind", &list], "numa").sorted_lines(), expected);
    let all = String::from_iter(cpus.iter().map(|cpu| format!(" {cpu}")));
    assert_eq!(run(&[], "").sorted_lines(), [0, 1, 2].map(|rank| format!("{rank}:{all}")));
    let outcome = run(&["--bind", "1023"], "");
    assert!(!outcome.status.success() && outcome.stderr.contains("on CPU 1023"), "{outcome}");
}

#[test]
fn a_device_is_chosen_by_option_or_variable() {
    if !has_veth() {
        return;
    }
    let run = |device| {
        let mut job = script("two-nodes");
        job.env("FARSIDE_DEVICE", device).arg(built("farside")).arg("2").arg(c_program("hello"));
        job.run()
    };
    assert!(run("wire").success().contains("rank 1 of 2"));
    let outcome = run("eth9");
    assert!(!outcome.status.success(), "{outcome}");
    assert!(outcome.stderr.contains("no device `eth9`") && outcome.stderr.contains("wire"));
    let mut job = farside_tests::farside();
    job.env("FARSIDE_DEVICE", "lo").args([
        "run",
        "-n",
        "2",
        "--provider",
        "tcp",
        "--device",
        "eth9",
    ]);
    assert!(job.arg(c_program("hello")).run().stderr.contains("no device `eth9`"));
}
