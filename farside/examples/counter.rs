//! A distributed counter that hands out work: ranks count the primes below a limit, and each takes
//! its next chunk with one remote fetch-and-add. Fast ranks take more, and nobody plays the master.
//!
//! ```text
//! cargo build --release --examples && target/release/farside run -n 4 target/release/examples/counter
//! ```

use farside::{Op, Window};

const LIMIT: u64 = 1_000_000;
const CHUNK: u64 = 5_000;
const PRIMES_BELOW_LIMIT: u64 = 78_498;

/// Rank 0 holds both words.
const HOME: usize = 0;
const NEXT: usize = 0;
const FOUND: usize = 1;

fn is_prime(n: u64) -> bool {
    n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor))
}

fn main() -> farside::Result<()> {
    farside::run(|world| {
        let counters = Window::<u64>::words(world, if world.rank() == HOME { 2 } else { 0 })?;

        // Rank 0 is as busy as the others. It need not call anything for them to be served.
        let home = counters.lock_shared(HOME)?;
        loop {
            let start = home.fetch_and_op(NEXT, CHUNK, Op::Sum)?;
            if start >= LIMIT {
                break;
            }
            let primes = (start..LIMIT.min(start + CHUNK)).filter(|&n| is_prime(n)).count();
            home.accumulate(FOUND, &[primes as u64], Op::Sum)?;
        }
        // Unlocking completes this rank's sums, and the barrier says that all have unlocked.
        home.unlock()?;
        world.barrier()?;

        if world.rank() == HOME {
            let found = counters.local().get(FOUND)?;
            assert_eq!(found, PRIMES_BELOW_LIMIT, "a chunk was lost or counted twice");
            println!("{found} primes below {LIMIT}");
        }
        counters.free()
    })
}
