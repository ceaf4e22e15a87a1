//! Put, get and flush.

use fastrand::Rng;

use super::buffer::{Buffer, assert_holds, noise, part, read, write};
use super::member::Member;
use super::window::Kind;
use crate::{Atomic, AtomicOp, Post, RemoteSpan, Scalar};

/// Around the lengths at which backends change protocol.
const SIZES: [usize; 17] =
    [0, 1, 3, 8, 63, 64, 65, 193, 4095, 4096, 4097, 16384, 16385, 40_000, 65_537, 300_001, 3 << 20];
/// The bytes on both sides of a transfer that must stay as they are.
const MARGIN: usize = 24;

/// A put lands where its owner finds it, which a get with the same mistake could not show.
pub(super) fn placement(me: &mut Member) {
    const LEN: usize = 5000;
    let (peer, previous) = (me.next(), (me.rank + me.size - 1) % me.size);
    let longest = me.caps(peer).max_transfer.min(LEN - 100);
    let pieces = |longest| [(5, 8), (77, longest)].map(|(offset, len)| RemoteSpan { offset, len });
    let theirs = pieces(me.share(longest)[previous]);
    for &kind in me.kinds() {
        let (window, buffer) = (me.window(kind, &[0; LEN]), Buffer::new(&noise(me.rank, LEN)));
        for there in pieces(longest) {
            me.put(&[part(buffer.all(), there.offset, there.len)], &window.remotes[peer], &[there]);
        }
        me.flush(peer);
        me.barrier();
        let mut expected = [0; LEN];
        model_transfer(&noise(previous, LEN), &theirs, &mut expected, &theirs);
        assert_holds(window.memory(), &expected, format_args!("the owner's {kind:?} memory"));
        me.free(window);
    }
}

/// Each rank writes to its neighbour, then to itself, and reads back.
pub(super) fn sizes_and_alignments(me: &mut Member) {
    for (&kind, peer) in
        me.kinds().iter().flat_map(|kind| [(kind, me.next()), (kind, me.rank)]).collect::<Vec<_>>()
    {
        let limit = me.caps(peer).max_transfer.min(SIZES[SIZES.len() - 1]);
        let mut model = vec![0x55; limit + 2 * MARGIN];
        let window = me.window(kind, &model);
        let remote = &window.remotes[peer];
        let sizes = SIZES.into_iter().filter(|&len| len < limit).chain([limit]);
        for (case, len) in sizes.enumerate() {
            let (here, offset) = (case * 3 % 8, case * 5 % 16);
            let what = format!("{len} bytes at {offset} of rank {peer}'s {kind:?} memory");
            let (data, there) = (noise(case + me.rank, len + MARGIN), RemoteSpan { offset, len });
            let buffer = Buffer::new(&data);
            me.put(&[part(buffer.all(), here, len)], remote, &[there]);
            assert_holds(buffer.all(), &data, format_args!("the source of {what}"));
            // It is locally complete, so the buffer is ours again.
            let mut expected = vec![0xaa; data.len()];
            write(buffer.all(), &expected);
            me.flush(peer);
            model[offset..][..len].copy_from_slice(&data[here..][..len]);
            let touched = &model[..len + 2 * MARGIN];
            me.assert_at(&window, peer, touched, format_args!("put of {what}"));

            me.get(&[part(buffer.all(), here, len)], remote, &[there]);
            expected[here..][..len].copy_from_slice(&data[here..][..len]);
            assert_holds(buffer.all(), &expected, format_args!("get of {what}"));
        }
        me.free(window);
    }
}

/// Cuts `len` bytes into up to `most` pieces, some empty, with gaps and out of order.
fn scatter(random: &mut Rng, len: usize, most: usize) -> Vec<RemoteSpan> {
    let mut cuts: Vec<_> =
        (1..random.usize(1..=most)).map(|_| random.usize(..=4) * len / 4).collect();
    cuts.extend([0, len]);
    cuts.sort();
    let piece = |(gaps, cut): (usize, &[usize])| RemoteSpan {
        offset: cut[0] + 3 * gaps,
        len: cut[1] - cut[0],
    };
    let mut pieces: Vec<_> = cuts.windows(2).enumerate().map(piece).collect();
    random.shuffle(&mut pieces);
    pieces
}

/// What a transfer from the pieces `from` of `source` to the pieces `to` of `target` should do.
fn model_transfer(source: &[u8], from: &[RemoteSpan], target: &mut [u8], to: &[RemoteSpan]) {
    let places = |pieces: &[RemoteSpan]| -> Vec<usize> {
        pieces.iter().flat_map(|piece| piece.offset..piece.offset + piece.len).collect()
    };
    places(from).into_iter().zip(places(to)).for_each(|(from, to)| target[to] = source[from]);
}

pub(super) fn scatter_and_gather(me: &mut Member) {
    const ROOM: usize = 70_100;
    let (peer, mut random) = (me.next(), Rng::with_seed(me.rank as u64));
    let caps = me.caps(peer);
    for &kind in me.kinds() {
        let mut there = vec![0; ROOM];
        let window = me.window(kind, &there);
        for (case, len) in [5, 100, 5000, 70_000].repeat(4).into_iter().enumerate() {
            let mut here = noise(case, ROOM);
            let buffer = Buffer::new(&here);
            let mut pieces =
                || scatter(&mut random, len.min(caps.max_transfer), caps.max_spans.min(9));
            let spans = |pieces: &[RemoteSpan]| -> Vec<_> {
                pieces.iter().map(|piece| part(buffer.all(), piece.offset, piece.len)).collect()
            };
            let (from, to) = (pieces(), pieces());
            me.put(&spans(&from), &window.remotes[peer], &to);
            me.flush(peer);
            model_transfer(&here, &from, &mut there, &to);
            me.assert_at(&window, peer, &there, format_args!("put from {from:?} to {to:?}"));

            let (from, to) = (pieces(), pieces());
            me.get(&spans(&to), &window.remotes[peer], &from);
            model_transfer(&there, &from, &mut here, &to);
            assert_holds(buffer.all(), &here, format_args!("get from {from:?} to {to:?}"));
        }
        me.free(window);
    }
}

/// More operations than a queue holds, with `more` set on all but the last.
pub(super) fn many_in_flight(me: &mut Member) {
    const COUNT: usize = 600;
    let (peer, data) = (me.next(), noise(me.rank, 8 * COUNT));
    let window = me.window(Kind::Allocated, &[0; 8 * COUNT]);
    for is_put in [true, false] {
        let buffer = Buffer::new(if is_put { &data } else { &[0; 8 * COUNT] });
        let start = |index: usize| {
            let (here, there) =
                ([part(buffer.all(), 8 * index, 8)], [RemoteSpan { offset: 8 * index, len: 8 }]);
            me.start(|transport, post| {
                let (post, remote) =
                    (Post { more: index + 1 < COUNT, ..post }, &window.remotes[peer]);
                // SAFETY: the buffer outlives the operations, which are waited for below.
                unsafe {
                    match is_put {
                        true => transport.put(&here, remote, &there, post),
                        false => transport.get(&here, remote, &there, post),
                    }
                }
            })
        };
        let tickets: Vec<_> = (0..COUNT).map(start).collect();
        me.flush(peer);
        me.assert_at(&window, peer, &data, "many puts");
        tickets.into_iter().for_each(|ticket| me.finish(ticket));
        assert_holds(buffer.all(), &data, "many gets");
    }
    me.free(window);
}

/// Rank 0 writes to a sluggish rank 1 and flushes. Then the writes are in memory, and rank 2 gets
/// them.
pub(super) fn flush(me: &mut Member) {
    const WORDS: usize = 16;
    let has_atomics = me.transport().supports_atomic(1, Scalar::U64, AtomicOp::Write);
    let window = me.window(Kind::Allocated, &[0; 8 * WORDS]);
    let remote = &window.remotes[1];
    let sluggishly = |me: &mut Member| {
        (0..3).for_each(|_| me.idle());
        while me.poll() {}
    };
    for round in 1..=8u64 {
        let expected = round.to_ne_bytes().repeat(WORDS);
        if me.rank == 0 {
            let word = Buffer::new(&expected[..8]);
            for offset in (0..WORDS).map(|word| 8 * word) {
                if has_atomics && round % 2 == 0 {
                    me.atomic(
                        remote,
                        Atomic::new(offset, Scalar::U64, AtomicOp::Write, round),
                        None,
                    );
                } else {
                    me.put(&[word.all()], remote, &[RemoteSpan { offset, len: 8 }]);
                }
            }
            if round <= 4 || !me.transport().try_flush(1, 1000) {
                me.flush(1);
            }
            me.assert_at(&window, 1, &expected, "the target's memory after a flush");
        }
        if me.rank == 1 {
            me.barrier_with(sluggishly);
            assert_holds(window.memory(), &expected, "the target's own view after a flush");
        } else {
            me.barrier();
        }
        if me.rank == 2 {
            let seen = me.fetch(remote, RemoteSpan { offset: 0, len: 8 * WORDS });
            assert_eq!(seen, expected, "a third rank's get after a flush");
        }
        me.barrier();
    }
    me.free(window);
}

/// Where the backend says so, a target that never polls is served all the same.
pub(super) fn offload(me: &mut Member) {
    let window = me.window(Kind::Allocated, &[0; 16]);
    let (remote, first) = (&window.remotes[1], RemoteSpan { offset: 0, len: 8 });
    let has_atomics = me.transport().supports_atomic(1, Scalar::U64, AtomicOp::Sum);
    // Connecting may need the target, and atomics may take another way than all before them.
    if me.rank == 0 && has_atomics {
        me.atomic(remote, Atomic::new(8, Scalar::U64, AtomicOp::Sum, 0), None);
        me.flush(1);
    }
    me.barrier();
    me.barrier_with(Member::idle);
    if me.rank == 0 && me.caps(1).offloaded {
        let word = Buffer::new(b"offload!");
        me.put(&[word.all()], remote, &[first]);
        me.flush(1);
        assert_eq!(me.fetch(remote, first), b"offload!");
        if has_atomics {
            me.atomic(remote, Atomic::new(8, Scalar::U64, AtomicOp::Sum, 1), Some(word.all()));
            assert_eq!(read(word.all()), [0; 8]);
            me.flush(1);
        }
    }
    me.barrier_with(Member::idle);
    me.free(window);
}
