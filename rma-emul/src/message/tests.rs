#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;

use super::wire::Packet;
use super::*;
use crate::datatype::{Buffer, Datatype, Element};
use crate::testing::{backends, networks, on_backend, on_shm, on_sim};
use crate::{Comm, ErrorClass, Request, Runtime};

const LONG: usize = 3 * EAGER_LIMIT;

fn contents(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// A request with the memory that it uses.
struct Owned(Request, Vec<u8>);

impl Owned {
    fn finish(self) -> Result<(Status, Vec<u8>)> {
        Ok((self.0.wait()?, self.1))
    }
}

fn start_send(comm: &Comm, bytes: Vec<u8>, to: usize, tag: Tag, mode: SendMode) -> Owned {
    let buffer = Buffer::bytes(bytes.as_ptr(), bytes.len());
    // SAFETY: every test finishes the request, which keeps the bytes until then.
    Owned(unsafe { comm.start_send(buffer, Peer::Rank(to), tag, mode) }.unwrap(), bytes)
}

fn send(comm: &Comm, bytes: Vec<u8>, to: usize, tag: Tag) {
    start_send(comm, bytes, to, tag, SendMode::Standard).finish().unwrap();
}

fn start_receive(comm: &Comm, room: usize, from: Peer, tag: Option<Tag>) -> Owned {
    let mut bytes = vec![0; room];
    let buffer = Buffer::bytes(bytes.as_mut_ptr(), room);
    // SAFETY: as for a send.
    Owned(unsafe { comm.start_receive(buffer, from, tag) }.unwrap(), bytes)
}

fn receive(comm: &Comm, room: usize, tag: Tag) -> Vec<u8> {
    start_receive(comm, room, Peer::Any, Some(tag)).finish().unwrap().1
}

fn pair(body: impl Fn(&Comm) + Clone + Send + 'static) {
    on_shm(2, move |runtime| body(&Comm::world(runtime)));
}

/// Leaves room for only a few eager messages. Every rank does this before any sends.
fn restrict_credit(runtime: &Runtime, credit: usize) {
    let restrict = |engine: &mut Engine| {
        engine.messages.full_credit = credit;
        engine.messages.accounts.iter_mut().for_each(|account| account.credit = credit);
    };
    runtime.with(restrict).unwrap();
}

/// One message of a random program, which all ranks draw alike.
struct Letter {
    from: usize,
    to: usize,
    tag: Tag,
    len: usize,
    room: usize,
    mode: SendMode,
    any_tag: bool,
    /// Whether the sender's and the receiver's bytes are every other one of their memory.
    sparse: [bool; 2],
}

fn draw_letter(random: &mut Rng, ranks: usize) -> Letter {
    let longest = [0, 40, 1100, 40_000, LONG][random.usize(..13) / 3];
    let len = random.usize(longest / 2..=longest);
    Letter {
        from: random.usize(..ranks),
        to: random.usize(..ranks),
        tag: random.i32(0..3),
        len,
        room: [len, len, len + 9, len / 2, 0][random.usize(..9) / 2],
        mode: [SendMode::Standard, SendMode::Synchronous, SendMode::Buffered]
            [random.usize(..5) % 3],
        any_tag: random.bool(),
        sparse: [random.u8(..4) == 0, random.u8(..4) == 0],
    }
}

/// Each rank sends and receives its letters in their order, at its own pace. So each receive must
/// get its own letter, whichever protocols the letters take.
fn post_office(runtime: &Runtime, seed: u64) {
    restrict_credit(runtime, [4096, LONG, MOST_CREDIT][seed as usize % 3]);
    runtime.attach_send_buffer(usize::MAX).unwrap();
    let (comm, mut random) = (Comm::world(runtime), Rng::with_seed(seed));
    let letters: Vec<_> = (0..40).map(|_| draw_letter(&mut random, comm.size())).collect();
    let byte = Datatype::of(Element::Byte);
    let types = [byte, &Datatype::resized(byte, 0, 2).unwrap()];
    let spread = |bytes: &[u8], sparse: bool| -> Vec<u8> {
        bytes.iter().flat_map(|&byte| [byte, 0].into_iter().take(1 + usize::from(sparse))).collect()
    };
    let mut pace = Rng::with_seed(seed + 1000 * comm.rank() as u64);
    let (mut next, mut started) = ([0, 0], Vec::new());
    while next != [letters.len(); 2] {
        let side = pace.usize(..2);
        let (serial, Some(letter)) = (next[side], letters.get(next[side])) else { continue };
        next[side] += 1;
        if [letter.from, letter.to][side] != comm.rank() {
            continue;
        }
        let items = if side == 0 { contents(serial, letter.len) } else { vec![0; letter.room] };
        let mut memory = spread(&items, letter.sparse[side]);
        let datatype = types[usize::from(letter.sparse[side])];
        let buffer = Buffer { base: memory.as_mut_ptr(), count: items.len(), datatype };
        let tag = (!letter.any_tag).then_some(letter.tag);
        // SAFETY: the memory is kept with the request.
        let request = unsafe {
            match side {
                0 => comm.start_send(buffer, Peer::Rank(letter.to), letter.tag, letter.mode),
                _ => comm.start_receive(buffer, Peer::Rank(letter.from), tag),
            }
        };
        started.push((side, serial, Some(request.unwrap()), memory));
        (0..pace.usize(..3)).for_each(|_| runtime.progress().unwrap());
    }
    while let Some(at) = Request::wait_any(started.iter().map(|it| it.2.as_ref())).unwrap() {
        let (side, serial, request, memory) = &mut started[at];
        let (letter, outcome) = (&letters[*serial], request.take().unwrap().wait());
        if *side == 0 {
            outcome.unwrap();
            // A sender that still read its buffer would now send these.
            memory.fill(0xee);
            continue;
        }
        let (source, tag) = (Peer::Rank(letter.from), Some(letter.tag));
        let status = Status { source, tag, bytes: letter.len, cancelled: false };
        let cut = (ErrorClass::Truncate, Some(Status { bytes: letter.room, ..status }));
        let expected = if letter.len <= letter.room { Ok(status) } else { Err(cut) };
        assert_eq!(
            outcome.map_err(|error| (error.class(), error.status())),
            expected,
            "seed {seed}"
        );
        let mut items = contents(*serial, letter.len);
        items.resize(letter.room, 0);
        assert!(*memory == spread(&items, letter.sparse[1]), "seed {seed}, letter {serial}");
    }
    runtime.detach_send_buffer().unwrap();
    comm.barrier().unwrap();
    let left = runtime.with(|it| it.messages.inflows.len() + it.messages.outflows.len());
    assert_eq!(left, Ok(0));
}

#[test]
fn random_messages_arrive_whole_and_in_order_on_simulated_networks() {
    for seed in 0..27 {
        let network = networks()[seed as usize / 3 % 3];
        on_sim(1 + seed as usize % 4, seed, network, move |runtime| post_office(runtime, seed));
    }
}

#[test]
#[should_panic(expected = "seed 2")]
fn those_checks_catch_a_network_that_reorders_messages() {
    let mut network = networks()[0];
    network.fault = Some(farside_transport::sim::Fault::UnorderedMessages);
    // No message is in pieces, whose disorder the protocol itself would notice.
    network.caps.max_message = farside_transport::Caps::MAX_MESSAGE;
    on_sim(2, 2, network, |runtime| post_office(runtime, 2));
}

#[test]
fn random_messages_arrive_whole_and_in_order_on_every_backend() {
    for (settings, seed) in backends().iter().cycle().zip([0, 1, 2, 4, 5, 3, 8]) {
        on_backend(settings, 3, move |runtime| post_office(runtime, seed));
    }
}

#[test]
fn both_sides_can_send_before_either_receives() {
    pair(|comm| {
        let lens = || {
            let counts = [(8, 100_000), (500, 5000), (NEARBY_EAGER_LIMIT, 9)];
            counts.into_iter().flat_map(|(len, count)| std::iter::repeat_n(len, count)).enumerate()
        };
        lens().for_each(|(serial, len)| send(comm, contents(serial, len), 1 - comm.rank(), 0));
        lens().for_each(|(serial, len)| assert_eq!(receive(comm, len, 0), contents(serial, len)));
    });
}

#[test]
fn a_flood_waits_at_the_sender_and_a_later_send_still_matches() {
    const FLOOD: usize = 300;
    pair(|comm| {
        restrict_credit(comm.runtime(), 100 * (1000 + EAGER_OVERHEAD));
        if comm.rank() == 0 {
            let start = |serial| start_send(comm, contents(serial, 1000), 1, 0, SendMode::Standard);
            let flood: Vec<_> = (0..FLOOD).map(start).collect();
            assert_eq!(flood.iter().filter(|it| it.0.test().is_some()).count(), 100);
            send(comm, vec![7], 1, 1);
            flood.into_iter().for_each(|it| drop(it.finish().unwrap()));
            comm.barrier().unwrap();
            assert!(start(FLOOD).0.is_done(), "credit has come back");
        } else {
            assert_eq!(receive(comm, 1, 1), [7]);
            (0..FLOOD).for_each(|at| assert_eq!(receive(comm, 1000, 0), contents(at, 1000)));
            comm.barrier().unwrap();
            receive(comm, 1000, 0);
        }
    });
}

#[test]
fn a_long_message_completes_while_the_other_side_computes() {
    for (settings, idle) in backends()[..2].iter().flat_map(|it| [(it, 0), (it, 1)]) {
        let done = Arc::new(AtomicBool::new(false));
        on_backend(settings, 2, move |runtime| {
            let comm = Comm::world(runtime);
            let request = match comm.rank() {
                0 => start_send(&comm, contents(0, LONG), 1, 0, SendMode::Standard),
                _ => start_receive(&comm, LONG, Peer::Any, None),
            };
            while comm.rank() == idle && !done.load(SeqCst) {
                std::thread::yield_now();
            }
            assert_eq!(request.finish().unwrap().1, contents(0, LONG));
            done.store(true, SeqCst);
        });
    }
}

#[test]
fn only_what_is_unmatched_can_be_cancelled() {
    pair(|comm| {
        let other = 1 - comm.rank();
        for len in [1, LONG] {
            let unsent = start_send(comm, vec![1; len], other, 1, SendMode::Synchronous);
            let unreceived = start_receive(comm, len, Peer::Any, Some(2));
            for request in [unsent, unreceived] {
                assert!(request.0.test().is_none());
                request.0.cancel().unwrap();
                assert!(request.finish().unwrap().0.cancelled);
            }
            let matched = start_receive(comm, len, Peer::Any, Some(3));
            comm.barrier().unwrap();
            assert_eq!(comm.try_probe(Peer::Any, Some(1)), Ok(None));
            let sent = start_send(comm, vec![3; len], other, 3, SendMode::Synchronous);
            sent.0.cancel().unwrap();
            assert!(!sent.finish().unwrap().0.cancelled);
            assert_eq!(matched.finish().unwrap().1, vec![3; len]);
            comm.barrier().unwrap();
        }
    });
}

#[test]
fn threads_that_claim_messages_get_each_once() {
    const THREADS: usize = 4;
    pair(|comm| {
        let serve = |thread: usize| -> usize {
            let lens = (0..20).map(|turn| 1 + thread + turn * 5000);
            let start =
                |len| start_send(comm, contents(len, len), 1 - comm.rank(), 0, SendMode::Standard);
            let sends: Vec<_> = lens.clone().map(start).collect();
            let claim = |_| {
                let message = comm.claim(Peer::Any, None).unwrap();
                let len = message.status().bytes;
                let mut bytes = vec![0; len];
                // SAFETY: the request is finished at once.
                let request = unsafe { message.receive(Buffer::bytes(bytes.as_mut_ptr(), len)) };
                assert_eq!(Owned(request.unwrap(), bytes).finish().unwrap().1, contents(len, len));
                len
            };
            let received: usize = lens.clone().map(claim).sum();
            sends.into_iter().for_each(|it| drop(it.finish().unwrap()));
            received.wrapping_sub(lens.sum())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|it| scope.spawn(move || serve(it))).collect();
            let surplus = threads.into_iter().map(|thread| thread.join().unwrap());
            assert_eq!(surplus.fold(0, usize::wrapping_add), 0);
        });
    });
}

#[test]
fn an_exchange_in_place_sends_what_was_there() {
    on_shm(3, |runtime| {
        let comm = Comm::world(runtime);
        let (next, previous) = ((comm.rank() + 1) % 3, (comm.rank() + 2) % 3);
        for len in [8, LONG] {
            let mut bytes = contents(comm.rank(), len);
            let receive = (Buffer::bytes(bytes.as_mut_ptr(), len), Peer::Any, None);
            // SAFETY: the bytes outlive the call.
            let status = unsafe { comm.exchange((None, Peer::Rank(next), 5), receive) }.unwrap();
            assert_eq!((status.source, status.bytes), (Peer::Rank(previous), len));
            assert_eq!(bytes, contents(previous, len));
        }
    });
}

#[test]
fn buffered_sends_stay_within_their_room() {
    on_shm(1, |runtime| {
        let (comm, bytes) = (Comm::world(runtime), contents(0, LONG));
        let buffer = Buffer::bytes(bytes.as_ptr(), LONG);
        // SAFETY: the bytes outlive the calls.
        let send = || unsafe { comm.send(buffer, Peer::Rank(0), 0, SendMode::Buffered) };
        assert_eq!(send().unwrap_err().class(), ErrorClass::Buffer);
        runtime.attach_send_buffer(LONG).unwrap();
        for _ in 0..2 {
            send().unwrap();
            assert_eq!(send().unwrap_err().class(), ErrorClass::Buffer);
            assert_eq!(receive(&comm, LONG, 0), bytes);
        }
        assert_eq!(runtime.detach_send_buffer(), Ok(Some(LONG)));
    });
}

#[test]
fn packets_that_break_the_protocol_are_refused() {
    let envelope = Envelope { context: 0, source: 0, tag: 0 };
    let wildcard = Envelope { source: Envelope::ANY, ..envelope };
    on_shm(1, move |runtime| {
        let comm = Comm::world(runtime);
        let offered = start_send(&comm, vec![0; LONG], 0, 0, SendMode::Standard);
        comm.probe(Peer::Any, None).unwrap();
        for packet in [
            Packet::Eager { envelope: wildcard, ticket: None, payload: &[] },
            Packet::Head { envelope, len: EAGER_LIMIT + 1 },
            Packet::Tail { payload: &[1] },
            Packet::Clear { ticket: 0, inflow: 0, len: LONG + 1 },
            Packet::Clear { ticket: 1, inflow: 0, len: 1 },
            Packet::Chunk { inflow: 0, payload: &[1] },
            Packet::Done { ticket: 1, cancelled: false },
            Packet::Credit { amount: usize::MAX },
        ] {
            let refused = runtime.with(|engine| {
                packet.send(&mut engine.link, &mut engine.watch, 0);
                engine.step().unwrap_err()
            });
            assert!(refused.unwrap().to_string().contains("breaks the protocol"));
        }
        receive(&comm, LONG, 0);
        offered.finish().unwrap();
    });
}
