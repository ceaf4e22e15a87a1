//! One binary, built by MPICH 5 for the standard ABI, on either library and under either launcher.

use std::process::Command;

use farside_tests::{Config, Run, conda_prefix, farside, repository, scratch};

#[test]
fn a_binary_built_for_mpich_runs_on_both_libraries() {
    let Some(mpich) = conda_prefix() else { return };
    let directory = scratch();
    let program = directory.path().join("portable");
    Command::new(mpich.join("bin/mpicc_abi"))
        .env("MPICH_CC", "cc")
        .arg(repository().join("tests/programs/portable.c"))
        .arg("-o")
        .arg(&program)
        .run()
        .success();

    let hydra = || {
        let mut command = Command::new(mpich.join("bin/mpiexec"));
        command.args(["-launcher", "fork", "-hosts", "127.0.0.1", "-n", "2"]).arg(&program);
        command
    };
    let outcome = hydra().env("LD_LIBRARY_PATH", mpich.join("lib")).run();
    // MPICH does not buffer output, so one rank's word can come before the other's newline.
    assert_eq!(outcome.success().replace('\n', ""), "MPICHMPICH");

    let prefix = farside().args(["cc", "--print-prefix"]).run();
    let ours = format!("{}/lib", prefix.success().trim_end());
    let mut hydra_on_tcp = hydra();
    hydra_on_tcp.envs([("FARSIDE_BACKEND", "ofi"), ("FARSIDE_PROVIDER", "tcp")]);
    for mut job in [Config::SHM.job(2, &program), hydra(), hydra_on_tcp] {
        assert_eq!(job.env("LD_LIBRARY_PATH", &ours).run().sorted_lines(), ["Farside"; 2]);
    }
}
