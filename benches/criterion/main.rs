//! What can be measured in one process: `cargo bench -p farside-benches`.

mod kernels;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    kernels::copies(&mut criterion);
    kernels::reductions(&mut criterion);
    kernels::layouts(&mut criterion);
    criterion.final_summary();
}
