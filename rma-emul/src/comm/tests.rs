#![allow(unsafe_code)]

use std::collections::HashSet;

use fastrand::Rng;

use super::*;
use crate::datatype::Buffer;
use crate::testing::{backends, on_backend, on_shm};
use crate::{Blocks, Collective, ErrorClass, Peer, Rank, Result};

fn members(group: &Group) -> Vec<Rank> {
    group.world_ranks().collect()
}

fn class<T>(outcome: Result<T>) -> Option<ErrorClass> {
    outcome.err().map(|error| error.class())
}

/// Checks, by communicating, that all ranks of `comm` agree on its members and its id.
fn assert_members(comm: &Comm, expected: &[Rank]) {
    let seen = comm.all_gather_values([comm.runtime().rank() as u64, comm.id()]).unwrap();
    assert_eq!(members(comm.group()), expected);
    assert!(seen.into_iter().eq(expected.iter().map(|&rank| [rank as u64, comm.id()])));
}

#[test]
fn groups_behave_as_ordered_sets() {
    let (mut random, world) = (Rng::with_seed(1), Group::consecutive(0, 9, 4));
    for _ in 0..2000 {
        let [a, b] = [(); 2].map(|()| {
            let mut ranks: Vec<Rank> = (0..9).collect();
            random.shuffle(&mut ranks);
            ranks[..random.usize(..7)].to_vec()
        });
        let (left, right) = (world.include(&a).unwrap(), world.include(&b).unwrap());
        let (both, only_a): (Vec<_>, Vec<_>) = a.iter().partition(|rank| b.contains(rank));
        let either = a.iter().chain(b.iter().filter(|rank| !a.contains(rank))).copied().collect();
        for (group, model) in [
            (left.union(&right), either),
            (left.intersection(&right), both),
            (left.difference(&right), only_a),
            (world.exclude(&a).unwrap(), (0..9).filter(|rank| !a.contains(rank)).collect()),
        ] {
            assert_eq!((members(&group), group.rank()), (model.clone(), group.rank_of(4)));
            for rank in 0..10 {
                assert_eq!(group.rank_of(rank), model.iter().position(|&it| it == rank));
            }
        }
    }
}

#[test]
fn ranges_of_ranks_are_checked() {
    let world = Group::consecutive(0, 9, 0);
    let range = |first, last, stride| world.include_ranges(&[RankRange { first, last, stride }]);
    assert_eq!(members(&range(7, 0, -3).unwrap()), [7, 4, 1]);
    assert_eq!(class(range(1, 5, 0)), Some(ErrorClass::Arg));
    assert_eq!(class(range(5, 1, 1)), Some(ErrorClass::Arg));
    assert_eq!(class(range(1, isize::MAX, 1)), Some(ErrorClass::Rank));
    assert_eq!(class(range(1, -1, -1)), Some(ErrorClass::Rank));
    assert_eq!(class(world.include(&[2, 2])), Some(ErrorClass::Rank));
    assert_eq!(world.compare(&range(8, 0, -1).unwrap()), Likeness::Similar);
}

#[test]
fn constructors_give_the_members_that_mpi_defines() {
    on_shm(5, |runtime| {
        let (world, me) = (Comm::world(runtime), runtime.rank());
        let halves = world.split((me != 2).then_some(me as u64 % 2), -(me as i64)).unwrap();
        assert_eq!(halves.is_none(), me == 2);
        halves.inspect(|half| assert_members(half, &[[4, 0], [3, 1]][me % 2]));

        let some = world.group().include(&[3, 0, 2]).unwrap();
        for made in [world.create(&some), world.create_among(&some, 7)].map(Result::unwrap) {
            assert_eq!(made.is_some(), some.rank().is_some());
            made.inspect(|comm| assert_members(comm, &[3, 0, 2]));
        }
        assert_eq!(class(Comm::alone(runtime).create(&some)), Some(ErrorClass::Group));

        let (twin, started) = world.start_duplicate().unwrap();
        started.wait().unwrap();
        assert_members(&twin, &[0, 1, 2, 3, 4]);
        assert_eq!(twin.compare(&world), Likeness::Congruent);
        assert_eq!(Comm::world(runtime).compare(&world), Likeness::Identical);
    });
}

#[test]
fn ranks_of_one_node_share_a_communicator() {
    on_backend(&backends()[2], 3, |runtime| {
        let node = Comm::world(runtime).split_shared(Some(0)).unwrap().unwrap();
        assert_members(&node, if runtime.rank() < 2 { &[0, 1] } else { &[2] });
    });
}

#[test]
fn threads_never_make_the_same_id() {
    on_shm(3, |runtime| {
        let parents = [(); 4].map(|()| Comm::world(runtime).duplicate().unwrap());
        let make_many = |parent: &Comm| -> Vec<u64> {
            let make = |turn| parent.split(Some(0), (parent.rank() as i64 + turn) % 3).unwrap();
            (0..50).filter_map(make).map(|comm| comm.duplicate().unwrap().id()).collect()
        };
        std::thread::scope(|scope| {
            let threads = parents.each_ref().map(|parent| scope.spawn(move || make_many(parent)));
            let ids: HashSet<_> = threads.into_iter().flat_map(|it| it.join().unwrap()).collect();
            assert_eq!(ids.len(), 200);
        });
    });
}

#[test]
fn intercommunicators_split_and_merge() {
    on_shm(5, |runtime| {
        let (world, me) = (Comm::world(runtime), runtime.rank());
        let local = world.split(Some(me as u64 % 2), 0).unwrap().unwrap();
        assert!(local.connect(1, Some((&world, 9, 0))).is_err(), "a bad leader fails its group");
        // SAFETY: there is no byte to write.
        let bystander =
            unsafe { world.start_receive(Buffer::bytes([].as_ptr(), 0), Peer::Any, None) };
        let both = local.connect(1, Some((&world, 3 - me % 2, 0))).unwrap().duplicate().unwrap();
        assert!(bystander.unwrap().test().is_none(), "the leaders' messages are not a user's");
        assert_eq!(members(both.peers()), [&[1, 3][..], &[0, 2, 4]][me % 2]);
        assert_members(&both.merge(me % 2 == 0).unwrap(), &[1, 3, 0, 2, 4]);
        let facing = both.split(Some(me as u64 / 2), 0).unwrap();
        assert_eq!(facing.map(|it| members(it.peers())), (me < 4).then(|| vec![me ^ 1]));
    });
}

#[test]
fn grids_are_as_square_as_they_can_be() {
    let balanced = |size, mut lens: Vec<usize>| Grid::balance(size, &mut lens).map(|()| lens);
    assert_eq!(balanced(72, vec![0, 0]), Ok(vec![9, 8]));
    assert_eq!(balanced(5040, vec![0, 0, 0]), Ok(vec![21, 16, 15]));
    assert_eq!(balanced(60, vec![0, 0, 0]), Ok(vec![5, 4, 3]));
    assert_eq!(balanced(42, vec![0, 3, 0, 0]), Ok(vec![7, 3, 2, 1]));
    assert_eq!(balanced(i32::MAX as u32, vec![0, 0]), Ok(vec![i32::MAX as usize, 1]));
    assert_eq!(class(balanced(7, vec![0, 3])), Some(ErrorClass::Dims));
    assert_eq!(class(balanced(6, vec![3])), Some(ErrorClass::Dims));
}

/// Sends block `i` as `10 * rank + i`, and returns what came.
fn greet_neighbors(comm: &Comm) -> Vec<u8> {
    let [outgoing, incoming] = comm.degrees().unwrap();
    let sent: Vec<_> = (0..outgoing).map(|index| (10 * comm.rank() + index) as u8).collect();
    let mut received = vec![u8::MAX; incoming];
    let [send, receive] =
        [sent.as_ptr(), received.as_mut_ptr()].map(|base| Blocks::Even(Buffer::bytes(base, 1)));
    // SAFETY: both vectors have a byte for each neighbor, and outlive the call.
    unsafe { comm.run(&Collective::NeighborAllToAll { send, receive }) }.unwrap();
    received
}

#[test]
fn neighbors_on_a_grid_are_told_apart_by_direction() {
    on_shm(7, |runtime| {
        let axes = [(3, false), (2, true), (1, true)].map(|(len, periodic)| Axis { len, periodic });
        let Some(comm) = Comm::world(runtime).with_grid(Grid::new(axes.into()).unwrap()).unwrap()
        else {
            return assert_eq!(runtime.rank(), 6);
        };
        let (me, grid) = (comm.rank(), comm.grid().unwrap());
        assert_eq!(grid.rank_at(&[2, -1, 5]), Ok(5));
        assert_eq!(class(grid.rank_at(&[3, 0, 0])), Some(ErrorClass::Arg));
        assert_eq!(grid.shift(1, 0, 2), Ok([Peer::Null, Peer::Rank(5)]));
        let from = |rank: usize, block| if rank < 6 { 10 * rank as u8 + block } else { u8::MAX };
        let (above, beside) = (me.wrapping_sub(2), me ^ 1);
        let expected = [(above, 1), (me + 2, 0), (beside, 3), (beside, 2), (me, 5), (me, 4)];
        assert_eq!(greet_neighbors(&comm), expected.map(|(rank, block)| from(rank, block)));
        let column = comm.slice_grid(&[true, false, false]).unwrap();
        assert_members(&column, &[0, 2, 4].map(|rank| rank + me % 2));
    });
}

#[test]
fn edges_reach_both_their_ends_whoever_gives_them() {
    on_shm(4, |runtime| {
        let (world, me) = (Comm::world(runtime), runtime.rank());
        let edge = |from: usize| (from % 4, Neighbor { rank: (from + 1) % 4, weight: from % 4 });
        let ring = world.with_edges(&[edge(me + 2)], true).unwrap().duplicate().unwrap();
        let previous = (me + 3) % 4;
        let sources = vec![Neighbor { rank: previous, weight: previous }];
        let adjacency = Adjacency { sources, destinations: vec![edge(me).1], weighted: true };
        assert_eq!(ring.topology(), Some(&Topology::Adjacency(adjacency)));
        assert_eq!(greet_neighbors(&ring), [10 * previous as u8]);
        assert_eq!(class(world.degrees()), Some(ErrorClass::Topology));
    });
}
