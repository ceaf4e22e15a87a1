//! A rank's operations on its own window: the library's overhead, with no peer's cache involved.

use std::hint::black_box;

use criterion::Criterion;
use farside::{Comm, Op, Result, Strided, Window};

const LEN: usize = 8192;

pub fn operations(criterion: &mut Criterion, world: &Comm) -> Result<()> {
    let mut group = criterion.benchmark_group("window");
    macro_rules! time {
        ($name:expr, $operation:expr) => {
            group.bench_function($name, |bencher| bencher.iter(|| $operation.unwrap()))
        };
    }
    let values = vec![1u64; LEN];
    for (kind, window) in
        [("default", Window::allocate(world, LEN)?), ("words", Window::words(world, LEN)?)]
    {
        let name = |operation| format!("{kind}/{operation}");
        let at = || black_box(0);
        let own = window.lock_shared(0)?;
        time!(name("put and flush"), own.put(at(), &[1]).and_then(|()| own.flush()));
        time!(name("get"), own.get_one(at()));
        time!(name("fetch-and-op"), own.fetch_and_op(at(), 1, Op::Sum));
        time!(name("compare-and-swap"), own.compare_and_swap(at(), 0, 0));
        time!(name("accumulate 64 KiB"), own.accumulate(at(), &values, Op::Sum));
        time!(name("strided put"), own.put_strided(at(), Strided::new(1, 2), &values[..1024]));
        own.unlock()?;
        time!(name("lock and unlock"), window.lock(0).and_then(|own| own.unlock()));
        window.free()?;
    }
    Ok(())
}
