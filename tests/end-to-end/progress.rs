//! Operations on a rank that makes no call, and faults that users have met in other libraries.

use farside_tests::{Config, Run, c_program};

#[test]
fn a_computing_rank_is_served_on_every_kind_of_window() {
    for config in Config::all() {
        config.job(2, c_program("passive-target")).run().success();
    }
}

#[test]
fn shared_memory_works_where_the_kernel_refuses_to_copy() {
    Config::SHM.job(2, c_program("passive-target")).arg("forbid").run().success();
}

#[test]
fn faults_reported_against_other_libraries_are_absent() {
    for config in Config::all() {
        config.job(3, c_program("reported-faults")).run().success();
    }
}
