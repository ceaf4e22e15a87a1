//! A halo exchange: heat spreads on a torus that is cut into bands of rows, one for each rank. In
//! every step a rank puts its edge rows into its neighbours' windows, and synchronises with those
//! two alone.
//!
//! ```text
//! cargo build --release --examples && target/release/farside run -n 4 target/release/examples/halo
//! ```

use farside::{Op, Window};

const WIDTH: usize = 64;
const ROWS_PER_RANK: usize = 16;
const STEPS: usize = 100;

type Row = [f64; WIDTH];

/// A rank's window holds the row above its band and the row below.
const ABOVE: usize = 0;
const BELOW: usize = 1;

fn initial(rows: std::ops::Range<usize>) -> Vec<Row> {
    rows.map(|y| std::array::from_fn(|x| ((7 * x + 13 * y) % 100) as f64)).collect()
}

/// Each cell becomes the mean of its four neighbours.
fn step(above: &Row, band: &[Row], below: &Row) -> Vec<Row> {
    let rows: Vec<&Row> = [above].into_iter().chain(band).chain([below]).collect();
    let mean = |rows: &[&Row], x: usize| {
        (rows[0][x] + rows[2][x] + rows[1][(x + WIDTH - 1) % WIDTH] + rows[1][(x + 1) % WIDTH])
            / 4.0
    };
    rows.windows(3).map(|rows| std::array::from_fn(|x| mean(rows, x))).collect()
}

fn main() -> farside::Result<()> {
    farside::run(|world| {
        let (rank, ranks) = (world.rank(), world.size());
        let (up, down) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
        let my_rows = rank * ROWS_PER_RANK..(rank + 1) * ROWS_PER_RANK;

        let halos = Window::<Row>::allocate(world, 2)?;
        let mut band = initial(my_rows.clone());
        for _ in 0..STEPS {
            // Posting says that this rank has read the last halos, so they may be overwritten.
            let exposure = halos.post(&[up, down])?;
            let access = halos.start(&[up, down])?;
            access.at(up).put(BELOW, &band[..1])?;
            access.at(down).put(ABOVE, &band[ROWS_PER_RANK - 1..])?;
            access.complete()?;
            exposure.wait()?;

            band = step(&halos.local().get(ABOVE)?, &band, &halos.local().get(BELOW)?);
        }
        halos.free()?;

        // The same steps on the whole torus, with no communication, must give the same bits.
        let mut torus = initial(0..ranks * ROWS_PER_RANK);
        for _ in 0..STEPS {
            torus = step(&torus[torus.len() - 1], &torus, &torus[0]);
        }
        let mut wrong_rows = [band.iter().zip(&torus[my_rows]).filter(|(a, b)| a != b).count()];
        world.all_reduce(&mut wrong_rows, Op::Sum)?;
        assert_eq!(wrong_rows, [0], "a halo was stale");
        if rank == 0 {
            println!("{} rows agree with a serial run after {STEPS} steps", torus.len());
        }
        Ok(())
    })
}
