//! What can be measured in one process: `cargo bench -p farside-benches`.

mod kernels;
mod window;

use std::time::Duration;

use criterion::Criterion;

fn main() -> farside::Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    kernels::copies(&mut criterion);
    kernels::reductions(&mut criterion);
    kernels::layouts(&mut criterion);
    farside::run(|world| window::operations(&mut criterion, world))?;
    criterion.final_summary();
    Ok(())
}
