//! Every collective against what one process would compute from all ranks' inputs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;

use super::*;
use crate::ErrorClass;
use crate::datatype::{Datatype, Element};
use crate::op::Op;
use crate::testing::{networks, on_shm, on_sim};

/// What memory holds where nothing should be written.
const UNTOUCHED: u64 = 0xdead;

/// Maps `x` to `high * x + low`, so that composing two is associative and does not commute.
fn compose(left: u64, right: u64) -> u64 {
    let [(a, b), (c, d)] = [left, right].map(|it| ((it >> 32) as u32 | 1, it as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

/// One collective's random choices. All ranks draw the same, but for the layout.
struct Case<'a> {
    comm: &'a Comm,
    form: u8,
    count: usize,
    in_place: bool,
    commutes: bool,
    /// The words from one item to the next.
    pitch: usize,
    datatype: Datatype,
    /// A world rank.
    root: usize,
}

impl<'a> Case<'a> {
    fn draw(comm: &'a Comm, random: &mut Rng, longest: usize) -> Self {
        let pitch = 1 + (random.u64(..) >> comm.runtime().rank() & 3 == 0) as usize;
        Self {
            comm,
            form: random.u8(..3),
            count: [0, 1, 5, 300, longest][random.usize(..5)],
            in_place: random.bool() && !comm.is_inter(),
            commutes: random.bool(),
            pitch,
            datatype: Datatype::resized(Datatype::of(Element::U64), 0, 8 * pitch as isize).unwrap(),
            root: comm.everyone().world_rank(random.usize(..comm.everyone().size())),
        }
    }

    fn me(&self) -> usize {
        self.comm.runtime().rank()
    }

    fn root(&self) -> Root {
        match self.comm.peers().rank_of(self.root) {
            Some(rank) => Root::Rank(rank),
            None if self.root == self.me() => Root::Here,
            None => Root::Beside,
        }
    }

    /// `count` items that the world rank `from` has for `to`.
    fn items(from: usize, to: usize, count: usize) -> Vec<u64> {
        let mut random = Rng::with_seed((from * 100 + to) as u64);
        std::iter::repeat_with(|| random.u64(..)).take(count).collect()
    }

    fn laid_out(&self, items: &[u64]) -> Vec<u64> {
        items.iter().flat_map(|&item| [item, UNTOUCHED].into_iter().take(self.pitch)).collect()
    }

    fn blank(&self, count: usize) -> Vec<u64> {
        vec![UNTOUCHED; count * self.pitch]
    }

    fn buffer(&self, memory: &mut [u64]) -> Buffer<'_> {
        let count = memory.len() / self.pitch;
        Buffer { base: memory.as_mut_ptr().cast(), count, datatype: &self.datatype }
    }

    fn perform(&self, collective: Collective<'_>) {
        // SAFETY: every caller's buffers outlive this call.
        unsafe {
            match self.form {
                0 => self.comm.run(&collective),
                1 => self.comm.start(&collective).unwrap().wait().map(drop),
                _ => self.comm.prepare(&collective).unwrap().start().unwrap().wait().map(drop),
            }
        }
        .unwrap();
    }

    fn broadcast(&self) {
        let sent = self.laid_out(&Self::items(self.root, 0, self.count * 8));
        let mut memory =
            if self.root == self.me() { sent.clone() } else { self.blank(self.count * 8) };
        self.perform(Collective::Broadcast { buffer: self.buffer(&mut memory), root: self.root() });
        assert!(memory == sent || self.root() == Root::Beside);
    }

    /// Gathers, scatters, all-gathers and all-to-alls, with blocks of one length or of several.
    fn move_blocks(&self, kind: u8, even: bool) {
        let (me, root, peers) = (self.me(), self.root(), self.comm.peers());
        let block = |from: usize, to: usize| {
            let to = if kind == 2 { 0 } else { to };
            let count = if even { self.count } else { self.count * ((from + to) % 3) };
            self.laid_out(&Self::items(from, to, count))
        };
        let senders: Vec<_> =
            if kind == 1 { vec![self.root] } else { peers.world_ranks().collect() };
        let receivers: Vec<_> = match kind {
            0 | 2 => vec![self.root],
            _ => peers.world_ranks().collect(),
        };
        let outgoing: Vec<_> = receivers.iter().map(|&to| block(me, to)).collect();
        let expected: Vec<_> = senders.iter().map(|&from| block(from, me)).collect();
        let in_place = self.in_place && (kind > 1 || me == self.root);
        let initial = |(&from, expected): (&usize, &Vec<u64>)| match kind {
            3 if in_place => block(me, from),
            _ if in_place && from == me => expected.clone(),
            _ => vec![UNTOUCHED; expected.len()],
        };
        let incoming: Vec<_> = senders.iter().zip(&expected).map(initial).collect();
        let mut memories = [outgoing.concat(), incoming.concat()];
        let lists = [(&outgoing, 0), (&incoming, 1)].map(|(blocks, side)| -> Vec<_> {
            let mut rest = &mut memories[side][..];
            blocks.iter().map(|it| self.buffer(rest.split_off_mut(..it.len()).unwrap())).collect()
        });
        let [sends, receive] = [&lists[0], &lists[1]]
            .map(|list| if even { Blocks::Even(list[0]) } else { Blocks::Each(list) });
        let [send, single] = [0, 1].map(|side| (!in_place).then_some(lists[side][0]));
        self.perform(match kind {
            0 => Collective::Gather { send, receive, root },
            1 => Collective::Scatter { send: sends, receive: single, root },
            2 => Collective::AllGather { send, receive },
            _ => Collective::AllToAll { send: (!in_place).then_some(sends), receive },
        });
        let receives = [me == self.root, matches!(root, Root::Rank(_)), true, true][kind as usize];
        assert!(memories[1] == if receives { expected } else { incoming }.concat(), "kind {kind}");
    }

    fn reduction(&self) -> Reduction {
        let pitch = self.pitch;
        let function = move |input: *const u8, inout: *mut u8, count: usize| {
            assert_ne!(std::thread::current().name(), Some("farside"));
            for at in (0..count).map(|item| item * pitch) {
                // SAFETY: both buffers hold `count` items of the datatype.
                unsafe {
                    let inout = inout.cast::<u64>().add(at);
                    *inout = compose(*input.cast::<u64>().add(at), *inout);
                }
            }
        };
        match self.commutes {
            true => Op::Sum.into(),
            false => Reduction::User { function: Arc::new(function), commutative: false },
        }
    }

    /// Reductions to a root and to all, scattered ones, and the two scans.
    fn reduce(&self, kind: u8) {
        let (me, rank, size) = (self.me(), self.comm.rank(), self.comm.size());
        let total = if kind == 2 { self.count * 2 } else { self.count };
        let bound = |rank: usize| total * rank * rank / (size * size);
        let counts: Vec<_> = (0..size).map(|rank| bound(rank + 1) - bound(rank)).collect();
        let share = if kind == 2 { bound(rank)..bound(rank + 1) } else { 0..total };
        let contributors = match kind {
            0 if me != self.root => 0,
            3 => rank + 1,
            4 => rank,
            _ => self.comm.peers().size(),
        };
        let combine = if self.commutes { u64::wrapping_add } else { compose };
        let inputs = self.comm.peers().world_ranks().map(|from| Self::items(from, 0, total));
        let result = (inputs.take(contributors))
            .reduce(|all, next| all.into_iter().zip(next).map(|(a, b)| combine(a, b)).collect());

        let input = self.laid_out(&Self::items(me, 0, total));
        let in_place = self.in_place && (kind > 0 || me == self.root);
        let mut output = if in_place { input.clone() } else { self.blank(total) };
        let mut expected = output.clone();
        if let Some(result) = result {
            let result = self.laid_out(&result[share.clone()]);
            expected[..result.len()].copy_from_slice(&result);
        }
        let operands = Operands {
            send: (!in_place).then_some(input.as_ptr().cast()),
            receive: Buffer { count: share.len(), ..self.buffer(&mut output) },
            reduction: &self.reduction(),
        };
        self.perform(match kind {
            0 => Collective::Reduce { operands, root: self.root() },
            1 => Collective::AllReduce(operands),
            2 => Collective::ReduceScatter { operands, counts: Some(&counts) },
            3 => Collective::Scan(operands),
            _ => Collective::ExclusiveScan(operands),
        });
        assert!(output == expected, "kind {kind} of {total} on rank {rank} of {size}");
        assert!(input == self.laid_out(&Self::items(me, 0, total)));
    }
}

fn random_collectives(comm: &Comm, seed: u64, rounds: usize, longest: usize) {
    let random = &mut Rng::with_seed(seed);
    for round in 0..rounds {
        Case::draw(comm, random, longest).broadcast();
        for kind in 0..4 {
            Case::draw(comm, random, longest).move_blocks(kind, round % 2 == 0);
        }
        for kind in 0..if comm.is_inter() { 3 } else { 5 } {
            Case::draw(comm, random, longest).reduce(kind);
        }
    }
}

#[test]
fn collectives_match_the_model() {
    for ranks in 1..=7 {
        on_shm(ranks, move |runtime| {
            let reversed = Comm::world(runtime).split(Some(0), -(runtime.rank() as i64));
            random_collectives(&reversed.unwrap().unwrap(), ranks as u64, 24, 9001);
        });
    }
}

#[test]
fn collectives_between_two_groups_match_the_model() {
    for ranks in [2, 3, 7] {
        on_shm(ranks, move |runtime| {
            let (world, side) = (Comm::world(runtime), usize::from(runtime.rank() % 3 > 0));
            let local = world.split(Some(side as u64), 0).unwrap().unwrap();
            let both = local.connect(0, Some((&world, 1 - side, 0))).unwrap();
            random_collectives(&both, ranks as u64, 16, 9001);
        });
    }
}

#[test]
fn collectives_match_the_model_on_simulated_networks() {
    for seed in 0..9 {
        on_sim(2 + seed as usize % 5, seed, networks()[seed as usize % 3], move |runtime| {
            random_collectives(&Comm::world(runtime), seed, 2, 2100);
        });
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    for ranks in 1..=7 {
        let arrivals = Arc::new(AtomicUsize::new(0));
        on_sim(ranks, ranks as u64, networks()[0], move |runtime| {
            for round in 1..=20 {
                arrivals.fetch_add(1, SeqCst);
                Comm::world(runtime).barrier().unwrap();
                assert!(arrivals.load(SeqCst) >= round * ranks);
            }
        });
    }
}

/// An all-reduce in place on `values`.
fn summing<'a>(values: &mut [f64], reduction: &'a Reduction) -> Collective<'a> {
    let (base, datatype) = (values.as_mut_ptr().cast(), Datatype::of(Element::F64));
    let receive = Buffer { base, count: values.len(), datatype };
    Collective::AllReduce(Operands { send: None, receive, reduction })
}

#[test]
fn every_rank_gets_the_same_rounding() {
    for ranks in [3, 6, 7] {
        on_shm(ranks, |runtime| {
            let (comm, mut random) = (Comm::world(runtime), Rng::with_seed(runtime.rank() as u64));
            for count in [50, 5000] {
                let mut values: Vec<_> = (0..count).map(|_| random.f64().powi(9) - 0.1).collect();
                // SAFETY: the values outlive the call.
                unsafe { comm.run(&summing(&mut values, &Op::Sum.into())) }.unwrap();
                let digest = values.iter().map(|it| it.to_bits()).fold(0, u64::wrapping_add);
                assert!(comm.all_gather_values(digest).unwrap().iter().all(|&it| it == digest));
            }
        });
    }
}

#[test]
fn a_repeated_call_follows_every_argument_that_changed() {
    on_shm(3, |runtime| {
        let (world, mut random) = (Comm::world(runtime), Rng::with_seed(1));
        let (comms, mut values) =
            ([world.split(Some(runtime.rank() as u64 / 2), 0).unwrap().unwrap(), world], [0.0; 4]);
        for round in 0..400 {
            let (comm, op) = (&comms[random.usize(..2)], [Op::Sum, Op::Max][random.usize(..2)]);
            let (first, mine) = (random.usize(..2), f64::from(round));
            let part = first..first + random.usize(1..3);
            values.fill(mine);
            // SAFETY: the values outlive the call.
            unsafe { comm.run(&summing(&mut values[part.clone()], &op.into())) }.unwrap();
            let mut expected = [mine; 4];
            expected[part].fill(if op == Op::Sum { mine * comm.size() as f64 } else { mine });
            assert_eq!(values, expected);
        }
    });
}

#[test]
fn prepared_collectives_restart_in_any_order() {
    on_shm(3, |runtime| {
        let (comm, mut values) = (Comm::world(runtime), [[1.0], [2.0]]);
        let prepared = values.each_mut().map(|value| {
            // SAFETY: the values are not touched until the last run has completed.
            unsafe { comm.prepare(&summing(value, &Op::Sum.into())) }.unwrap()
        });
        for _ in 0..2 {
            let order = [comm.rank() % 2, 1 - comm.rank() % 2];
            for request in order.map(|at| prepared[at].start().unwrap()) {
                request.wait().unwrap();
            }
        }
        assert_eq!(values, [[9.0], [18.0]]);
    });
}

#[test]
fn a_users_operation_runs_on_its_callers_thread_while_others_use_the_library() {
    on_shm(2, |runtime| {
        let (comm, caller, shared) =
            (Comm::world(runtime), std::thread::current().id(), runtime.clone());
        let function = move |_: *const u8, inout: *mut u8, _: usize| {
            assert_eq!(std::thread::current().id(), caller);
            std::thread::scope(|scope| scope.spawn(|| shared.progress()).join()).unwrap().unwrap();
            // SAFETY: there is one item.
            unsafe { *inout.cast() = 5.0f64 };
        };
        let reduction = Reduction::User { function: Arc::new(function), commutative: true };
        let (bystander, completer) = Request::generalized(runtime).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| bystander.wait().unwrap());
            for _ in 0..50 {
                let mut value = [1.0];
                // SAFETY: the value outlives the call.
                unsafe { comm.run(&summing(&mut value, &reduction)) }.unwrap();
                assert_eq!(value, [5.0]);
            }
            completer.complete().unwrap();
        });
    });
}

#[test]
fn a_short_buffer_fails_on_its_rank_alone() {
    on_shm(2, |runtime| {
        let (comm, mut bytes) = (Comm::world(runtime), [runtime.rank() as u8; 8]);
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), 8 - 4 * comm.rank());
        // SAFETY: the bytes outlive the calls.
        let from = |root| unsafe { comm.run(&Collective::Broadcast { buffer, root }) };
        assert_eq!(from(Root::Rank(2)).unwrap_err().class(), ErrorClass::Root);
        let class = from(Root::Rank(0)).err().map(|error| error.class());
        assert_eq!(class, [None, Some(ErrorClass::Truncate)][comm.rank()]);
        assert_eq!(bytes[3..5], [0, comm.rank() as u8]);
        let class = from(Root::Rank(1)).err().map(|error| error.class());
        assert_eq!(class, [Some(ErrorClass::Count), None][comm.rank()]);
        comm.barrier().unwrap();
    });
}

#[test]
fn a_rank_whose_call_is_refused_can_repeat_it_or_go_on() {
    on_shm(2, |runtime| {
        let (comm, mut bytes) = (Comm::world(runtime), [7 * runtime.rank() as u8]);
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), 1);
        // SAFETY: the byte outlives the calls.
        let from =
            |root| unsafe { comm.run(&Collective::Broadcast { buffer, root: Root::Rank(root) }) };
        if comm.rank() == 0 {
            from(2).unwrap_err();
        }
        from(1).unwrap();
        assert_eq!(bytes, [7]);
        assert_eq!(from(2 - comm.rank()).is_ok(), comm.rank() == 1);
        comm.barrier().unwrap();
        assert_eq!(comm.all_gather_values(comm.rank()), Ok(vec![0, 1]));
    });
}
