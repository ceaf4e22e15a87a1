//! Cartesian topologies.

use super::{Comm, Topology};
use crate::error::bail;
use crate::{Peer, Result};

/// Among this many factors of a 32-bit number, one is 1.
const MOST_FACTORS: usize = 32;

/// One dimension of a [`Grid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of ranks along it.
    pub len: usize,
    /// Whether its ends are neighbors.
    pub periodic: bool,
}

/// Ranks on a grid, in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    axes: Vec<Axis>,
    size: usize,
}

impl Grid {
    /// A grid with `axes`. Without any it is one point.
    pub fn new(axes: Vec<Axis>) -> Result<Self> {
        let lens = axes.iter().map(|axis| axis.len);
        match lens.clone().try_fold(1, usize::checked_mul) {
            Some(size) => Ok(Self { axes, size }),
            None => bail!(Dims, "a grid of {:?} has too many points", Vec::from_iter(lens)),
        }
    }

    /// Its dimensions.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of its points.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where `rank` lies (`MPI_Cart_coords`).
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        if rank >= self.size {
            bail!(Rank, "there is no rank {rank} on a grid of {}", self.size);
        }
        let mut stride = self.size;
        let along = |axis: &Axis| {
            stride /= axis.len;
            rank / stride % axis.len
        };
        Ok(self.axes.iter().map(along).collect())
    }

    /// The rank at `coordinates`, which wrap round periodic axes (`MPI_Cart_rank`).
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<usize> {
        self.check_one_per_axis(coordinates.len())?;
        let mut rank = 0;
        for (index, (axis, &coordinate)) in self.axes.iter().zip(coordinates).enumerate() {
            let Some(place) = axis.place(coordinate as i128) else {
                bail!(Arg, "coordinate {coordinate} is off the {} ranks of axis {index}", axis.len);
            };
            rank = rank * axis.len + place;
        }
        Ok(rank)
    }

    /// The ranks `distance` before and after `rank` along an axis (`MPI_Cart_shift`).
    pub fn shift(&self, rank: usize, axis: usize, distance: isize) -> Result<[Peer; 2]> {
        let Some(&here) = self.coordinates(rank)?.get(axis) else {
            bail!(Dims, "there is no axis {axis} among {}", self.axes.len());
        };
        let stride: usize = self.axes[axis + 1..].iter().map(|axis| axis.len).product();
        Ok([-(distance as i128), distance as i128].map(|distance| {
            let place = self.axes[axis].place(here as i128 + distance);
            place.map_or(Peer::Null, |there| Peer::Rank(rank - here * stride + there * stride))
        }))
    }

    fn check_one_per_axis(&self, count: usize) -> Result<()> {
        if count != self.axes.len() {
            bail!(Dims, "{count} values were given for {} axes", self.axes.len());
        }
        Ok(())
    }

    /// Sets the zeros among `lens` so that the grid has `size` points (`MPI_Dims_create`). They
    /// descend, and the first and the last differ by as little as they can.
    pub fn balance(size: u32, lens: &mut [usize]) -> Result<()> {
        let size = size as usize;
        let fixed = lens.iter().try_fold(1usize, |all, &len| all.checked_mul(len.max(1)));
        let free = lens.iter().filter(|&&len| len == 0).count();
        let rest =
            fixed.filter(|&fixed| size > 0 && size.is_multiple_of(fixed)).map(|it| size / it);
        let Some(mut factors) = rest.and_then(|rest| closest_factors(rest, free)) else {
            bail!(Dims, "no grid of {size} ranks has the lengths {lens:?}, where 0 is any");
        };
        for len in lens.iter_mut().filter(|len| **len == 0) {
            *len = factors.pop().unwrap_or(1);
        }
        Ok(())
    }
}

impl Axis {
    fn place(self, coordinate: i128) -> Option<usize> {
        let wrapped = coordinate.checked_rem_euclid(self.len as i128)?;
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }
}

/// `count` factors of `number`, ascending, as close as can be. Ones beyond `MOST_FACTORS` are left
/// out.
fn closest_factors(number: usize, count: usize) -> Option<Vec<usize>> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.clone().chain(small.rev().map(|it| number / it)).collect();
    divisors.dedup();
    let count = count.min(MOST_FACTORS) as u32;
    let from = |least| factorize(number, count, &divisors[least..]);
    let spread = |factors: &Vec<usize>| factors.last().map(|greatest| greatest - factors[0]);
    (0..divisors.len()).rev().filter_map(from).min_by_key(spread)
}

/// `count` of the ascending `allowed` whose product is `number`, with the greatest as small as can
/// be, and so on downwards.
fn factorize(number: usize, count: u32, allowed: &[usize]) -> Option<Vec<usize>> {
    if count == 0 || allowed[0].saturating_pow(count) > number {
        return (count == 0 && number == 1).then(Vec::new);
    }
    allowed.iter().enumerate().find_map(|(index, &greatest)| {
        if greatest.saturating_pow(count) < number || !number.is_multiple_of(greatest) {
            return None;
        }
        let mut factors = factorize(number / greatest, count - 1, &allowed[..=index])?;
        factors.push(greatest);
        Some(factors)
    })
}

impl Comm {
    /// Collective: a communicator whose first ranks lie on `grid` (`MPI_Cart_create`).
    pub fn with_grid(&self, grid: Grid) -> Result<Option<Self>> {
        self.with_topology(grid.size, Topology::Grid(grid))
    }

    /// Its grid, or an error if it has none.
    pub fn grid(&self) -> Result<&Grid> {
        match self.topology() {
            Some(Topology::Grid(grid)) => Ok(grid),
            _ => bail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    /// Collective: the slice of its grid through this rank, along the axes that are `kept`
    /// (`MPI_Cart_sub`).
    pub fn slice_grid(&self, kept: &[bool]) -> Result<Self> {
        let grid = self.grid()?;
        grid.check_one_per_axis(kept.len())?;
        let (mut ranks, mut axes) = (vec![0], Vec::new());
        for ((axis, here), &kept) in grid.axes.iter().zip(grid.coordinates(self.rank())?).zip(kept)
        {
            let places = if kept { 0..axis.len } else { here..here + 1 };
            let along = |outer: usize| places.clone().map(move |place| outer * axis.len + place);
            ranks = ranks.into_iter().flat_map(along).collect();
            axes.extend(kept.then_some(*axis));
        }
        let (group, slice) = (self.group().include(&ranks)?, Grid::new(axes)?);
        Ok(self.arranged(group, self.agree_on_id()?, Topology::Grid(slice)))
    }
}
