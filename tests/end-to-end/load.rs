//! Long, crowded and large jobs. The ignored tests are the full forms, which `scripts/soak` runs: one
//! at a time, and with `TEST_LONG=1` for its longer time limit.

use farside_tests::{Config, Run, c_program};

const NETWORKS: [Config; 3] = [Config::SHM, Config::OFI_TCP, Config::OFI_SHM];

fn run(config: &Config, ranks: usize, program: &str, arguments: &[&str]) {
    let outcome = config.job(ranks, c_program(program)).args(arguments).run();
    println!("{program} {arguments:?}, {ranks} ranks, {config:?}\n{}", outcome.success());
}

#[test]
fn threads_mix_all_operations_without_a_wrong_value() {
    for config in [Config::SHM, Config::OFI_TCP, Config::MIXED] {
        run(&config, 3, "soak", &["0.5", "2", "1"]);
    }
}

#[test]
fn windows_and_other_objects_leave_nothing_behind() {
    run(&Config::SHM, 2, "churn", &["3000"]);
    run(&Config::OFI_TCP, 2, "churn", &["1000"]);
    for (leak, turns) in [("heap", 2000), ("descriptors", 10), ("mappings", 10), ("shared", 1000)] {
        let leaky = Config::SHM.job(1, c_program("churn")).args([&turns.to_string(), leak]).run();
        leaky.failure(1, &format!("{leak}: more than before"));
    }
}

#[test]
fn long_operations_move_every_word() {
    NETWORKS.iter().for_each(|config| run(config, 2, "huge", &["5"]));
}

#[test]
#[ignore = "it takes half an hour"]
fn ten_minutes_of_mixed_operations_hold() {
    run(&Config::SHM, 4, "soak", &["600", "3", "2"]);
    run(&Config::OFI_TCP, 3, "soak", &["600", "2", "3"]);
    run(&Config::MIXED, 4, "soak", &["600", "2", "4"]);
}

#[test]
#[ignore = "it takes minutes"]
fn sixty_four_ranks_hold() {
    for config in [Config::SHM, Config::OFI_TCP] {
        run(&config, 64, "soak", &["20", "2", "5"]);
    }
}

#[test]
#[ignore = "it takes a minute"]
fn ten_thousand_windows_leave_nothing_behind() {
    Config::all().iter().for_each(|config| run(config, 3, "churn", &["10000"]));
}

#[test]
#[ignore = "it takes minutes and 9 GiB"]
fn operations_above_four_gibibytes_move_every_word() {
    NETWORKS.iter().for_each(|config| run(config, 2, "huge", &["4100"]));
}
