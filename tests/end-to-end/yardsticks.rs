//! Two self-checking programs in standard MPI, on every configuration.

use farside_tests::{Config, Run, c_program, compile};

/// `rmabench` prints a line for each case, and three for the snapshot.
const FIGURES: usize = 23;

fn rmabench(window: &str) {
    for config in Config::all() {
        let outcome = config.job(2, compile("benches/rmabench.c")).arg(window).run();
        assert_eq!(outcome.success().lines().count(), FIGURES, "{outcome}");
    }
}

#[test]
fn rmabench_passes_on_allocated_windows() {
    rmabench("allocate");
}

#[test]
fn rmabench_passes_on_created_windows() {
    rmabench("create");
}

#[test]
fn rmabench_passes_on_dynamic_windows() {
    rmabench("dynamic");
}

#[test]
fn a_flush_makes_puts_visible_to_a_third_rank() {
    for config in Config::all() {
        assert_eq!(config.job(3, c_program("flush-visibility")).run().success(), "stale 0/30\n");
    }
}
