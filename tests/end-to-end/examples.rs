//! The Rust examples, which check their own results.

use std::process::Command;

use farside_tests::{Config, Run, example};

fn prints(name: &str, line: impl Fn(usize) -> String) {
    assert_eq!(Command::new(example(name)).run().success(), line(1), "with no launcher");
    for config in Config::all() {
        for ranks in [1, 2, 7] {
            assert_eq!(config.job(ranks, example(name)).run().success(), line(ranks));
        }
    }
}

#[test]
fn the_counter_hands_out_every_chunk_once() {
    prints("counter", |_| "78498 primes below 1000000\n".into());
}

#[test]
fn the_halo_exchange_agrees_with_a_serial_run() {
    prints("halo", |ranks| {
        format!("{} rows agree with a serial run after 100 steps\n", 16 * ranks)
    });
}

#[test]
fn the_hash_table_counts_every_key() {
    prints("hash_table", |ranks| format!("500 keys each have the counts of {ranks} ranks\n"));
}
