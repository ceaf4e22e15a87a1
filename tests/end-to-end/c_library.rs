//! The C library's environment, errors, windows and messages.

use farside_tests::{Config, Run, c_program};

#[test]
fn handles_infos_and_attributes_behave() {
    Config::SHM.job(2, c_program("environment")).run().success();
}

#[test]
fn errors_reach_the_right_handler() {
    Config::SHM.job(2, c_program("error-handlers")).run().success();
}

#[test]
fn a_fatal_error_names_the_rank_the_call_and_the_numbers() {
    let negative = "farside: rank 1: MPI_Send: count is negative: -3 (MPI_ERR_COUNT)";
    for (mistake, status, message) in [
        ("count", 2, negative),
        ("handler", 2, negative),
        ("abort", 42, "rank 1: the program called MPI_Abort with code 42"),
        ("early", 16, "MPI_Barrier: called before MPI_Init"),
    ] {
        let outcome = Config::SHM.job(2, c_program("error-handlers")).arg(mistake).run();
        outcome.failure(status, message);
        assert_eq!(outcome.stdout.contains("last words"), mistake != "early", "{outcome}");
    }
}

#[test]
fn a_program_can_replace_functions() {
    Config::SHM.job(2, c_program("profiling")).run().success();
}

fn passes_everywhere(name: &str) {
    let program = c_program(name);
    Config::SHM.job(1, &program).run().success();
    for config in Config::all() {
        config.job(3, &program).run().success();
    }
}

#[test]
fn one_sided_calls_work_on_every_kind_of_window() {
    passes_everywhere("one-sided");
}

#[test]
fn a_message_does_not_overtake_a_short_accumulate() {
    passes_everywhere("habit");
}

#[test]
fn wrong_one_sided_calls_change_nothing() {
    passes_everywhere("one-sided-errors");
}

#[test]
fn messages_and_requests_work_in_every_mode() {
    passes_everywhere("point-to-point");
    Config::SHM.job(3, c_program("point-to-point")).arg("threads").run().success();
}

#[test]
fn collectives_work_on_every_kind_of_communicator() {
    passes_everywhere("collectives");
}
