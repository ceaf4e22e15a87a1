//! Graph topologies, whole and distributed.

use farside_rma::{Adjacency, Neighbor, Topology};

use super::Communicator;
use super::grid::store;
use crate::abi::*;
use crate::argument::{self, Array, ArrayMut, FromC, Out};
use crate::error::{Result, bail};
use crate::group::{length, rank_or_undefined, ranks};
use crate::handle::Ref;
use crate::info::Info;

fn whole(comm: &Communicator) -> Result<&[Vec<usize>]> {
    match comm.comm.topology() {
        Some(Topology::Graph(neighbors)) => Ok(neighbors),
        _ => bail!(MPI_ERR_TOPOLOGY, "the communicator has no graph topology"),
    }
}

fn neighbors_of(comm: &Communicator, rank: c_int) -> Result<&[usize]> {
    let all = whole(comm)?;
    match all.get(argument::rank(rank, "rank")?) {
        Some(neighbors) => Ok(neighbors),
        None => bail!(MPI_ERR_RANK, "there is no rank {rank} in a graph of {}", all.len()),
    }
}

pub fn create(
    comm: Ref<Communicator>,
    size: c_int,
    ends: Array<c_int>,
    edges: Array<c_int>,
    _may_reorder: bool,
    out: Out<MPI_Comm>,
) -> Result<()> {
    let size = length(size, "nnodes")?;
    comm.comm.rank_among_first(size)?;
    // SAFETY: MPI asks for an index for each node.
    let ends = unsafe { ends.items(size) }?;
    let bounds: Vec<c_int> = std::iter::once(0).chain(ends.iter().copied()).collect();
    if let Some(node) = bounds.windows(2).position(|pair| pair[1] < pair[0]) {
        bail!(MPI_ERR_ARG, "index[{node}] is {}, which is below {}", ends[node], bounds[node]);
    }
    // SAFETY: MPI asks for as many edges as the last index says.
    let edges = unsafe { ranks(bounds[size], &edges) }?;
    let neighbors = bounds.windows(2).map(|pair| edges[pair[0] as usize..pair[1] as usize].into());
    comm.hand_out(comm.comm.with_graph(neighbors.collect())?, &out)
}

pub fn map(
    comm: Ref<Communicator>,
    size: c_int,
    _ends: *const c_int,
    _edges: *const c_int,
    rank: Out<c_int>,
) -> Result<()> {
    rank.set(rank_or_undefined(comm.comm.rank_among_first(length(size, "nnodes")?)?));
    Ok(())
}

pub fn dimensions(comm: Ref<Communicator>, nodes: Out<c_int>, edges: Out<c_int>) -> Result<()> {
    let all = whole(&comm)?;
    nodes.set(all.len() as c_int);
    edges.set(all.iter().map(Vec::len).sum::<usize>() as c_int);
    Ok(())
}

pub fn get(
    comm: Ref<Communicator>,
    node_room: c_int,
    edge_room: c_int,
    ends: ArrayMut<c_int>,
    edges: ArrayMut<c_int>,
) -> Result<()> {
    let (all, mut end) = (whole(&comm)?, 0);
    let running_total = all.iter().map(|neighbors| {
        end += neighbors.len();
        end
    });
    // SAFETY: MPI asks for room for `maxindex` and `maxedges`.
    unsafe {
        store(ends, node_room, running_total)?;
        store(edges, edge_room, all.concat().into_iter())
    }
}

pub fn degree(comm: Ref<Communicator>, rank: c_int, count: Out<c_int>) -> Result<()> {
    count.set(neighbors_of(&comm, rank)?.len() as c_int);
    Ok(())
}

pub fn neighbors(
    comm: Ref<Communicator>,
    rank: c_int,
    room: c_int,
    out: ArrayMut<c_int>,
) -> Result<()> {
    // SAFETY: MPI asks for room for `maxneighbors`.
    unsafe { store(out, room, neighbors_of(&comm, rank)?.iter().copied()) }
}

/// # Safety
/// MPI says that there are `count` ranks, and as many weights unless those are a constant.
unsafe fn weighed(
    count: c_int,
    list: &Array<c_int>,
    weights: *const c_int,
) -> Result<Vec<Neighbor>> {
    // SAFETY: the caller vouches for the length.
    let ranks = unsafe { ranks(count, list) }?;
    let weights = match weights.cast_mut() {
        MPI_UNWEIGHTED => vec![1; ranks.len()],
        MPI_WEIGHTS_EMPTY if count > 0 => {
            bail!(MPI_ERR_ARG, "the weights of {count} edges are MPI_WEIGHTS_EMPTY")
        }
        // SAFETY: as above.
        _ => unsafe { Array::from_c(weights, "weights")?.items(ranks.len())?.to_vec() },
    };
    let neighbor = |(rank, weight)| Ok(Neighbor { rank, weight: length(weight, "a weight")? });
    ranks.into_iter().zip(weights).map(neighbor).collect()
}

pub fn create_adjacent(
    comm: Ref<Communicator>,
    in_degree: c_int,
    sources: Array<c_int>,
    source_weights: *const c_int,
    out_degree: c_int,
    destinations: Array<c_int>,
    destination_weights: *const c_int,
    _hints: Option<Ref<Info>>,
    _may_reorder: bool,
    out: Out<MPI_Comm>,
) -> Result<()> {
    // SAFETY: MPI asks for as many ranks and weights as each degree.
    let adjacency = unsafe {
        Adjacency {
            sources: weighed(in_degree, &sources, source_weights)?,
            destinations: weighed(out_degree, &destinations, destination_weights)?,
            weighted: source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED,
        }
    };
    comm.hand_out(Some(comm.comm.with_adjacency(adjacency)?), &out)
}

pub fn create_distributed(
    comm: Ref<Communicator>,
    n: c_int,
    sources: Array<c_int>,
    degrees: Array<c_int>,
    destinations: Array<c_int>,
    weights: *const c_int,
    _hints: Option<Ref<Info>>,
    _may_reorder: bool,
    out: Out<MPI_Comm>,
) -> Result<()> {
    // SAFETY: MPI asks for `n` sources and degrees.
    let (sources, degrees) = unsafe { (ranks(n, &sources)?, degrees.items(n as usize)?) };
    let total = degrees.iter().map(|&degree| length(degree, "a degree")).sum::<Result<usize>>()?;
    let Ok(total) = c_int::try_from(total) else {
        bail!(MPI_ERR_ARG, "{total} edges exceed the limit of {}", c_int::MAX)
    };
    // SAFETY: MPI asks for as many destinations and weights as the degrees add up to.
    let destinations = unsafe { weighed(total, &destinations, weights) }?;
    let repeated = |(source, &degree)| std::iter::repeat_n(source, degree as usize);
    let edges: Vec<_> =
        sources.into_iter().zip(degrees).flat_map(repeated).zip(destinations).collect();
    comm.hand_out(Some(comm.comm.with_edges(&edges, weights != MPI_UNWEIGHTED)?), &out)
}

fn adjacency(comm: &Communicator) -> Result<&Adjacency> {
    match comm.comm.topology() {
        Some(Topology::Adjacency(adjacency)) => Ok(adjacency),
        _ => bail!(MPI_ERR_TOPOLOGY, "the communicator has no distributed graph topology"),
    }
}

pub fn degrees(
    comm: Ref<Communicator>,
    incoming: Out<c_int>,
    outgoing: Out<c_int>,
    weighted: Out<c_int>,
) -> Result<()> {
    let adjacency = adjacency(&comm)?;
    incoming.set(adjacency.sources.len() as c_int);
    outgoing.set(adjacency.destinations.len() as c_int);
    weighted.set(adjacency.weighted.into());
    Ok(())
}

pub fn adjacent(
    comm: Ref<Communicator>,
    source_room: c_int,
    sources: ArrayMut<c_int>,
    source_weights: *mut c_int,
    destination_room: c_int,
    destinations: ArrayMut<c_int>,
    destination_weights: *mut c_int,
) -> Result<()> {
    let adjacency = adjacency(&comm)?;
    for (neighbors, room, ranks, weights) in [
        (&adjacency.sources, source_room, sources, source_weights),
        (&adjacency.destinations, destination_room, destinations, destination_weights),
    ] {
        // SAFETY: MPI asks for that much room for ranks, and for weights unless they are a constant.
        unsafe {
            store(ranks, room, neighbors.iter().map(|neighbor| neighbor.rank))?;
            if adjacency.weighted && ![MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].contains(&weights) {
                let out = ArrayMut::from_c(weights, "weights")?;
                store(out, room, neighbors.iter().map(|neighbor| neighbor.weight))?;
            }
        }
    }
    Ok(())
}
