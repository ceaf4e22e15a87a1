//! Atomics.

use super::buffer::{Buffer, assert_holds, part, read, write};
use super::member::Member;
use super::window::Kind;
use crate::{Atomic, AtomicOp, ErrorKind, Post, Scalar, Ticket};

/// What an element holds and what is applied to it: signs, wrapping, and both orders.
fn pairs(scalar: Scalar) -> [(u64, u64); 4] {
    let floats = [(1.5, -2.25), (-7.0, 0.125), (1e30, 1e30), (-1.0, -3.0)];
    match scalar {
        Scalar::F32 => {
            floats.map(|(a, b)| ((a as f32).to_bits().into(), (b as f32).to_bits().into()))
        }
        Scalar::F64 => floats.map(|(a, b)| (f64::to_bits(a), f64::to_bits(b))),
        _ => [(5, !2), (u64::MAX, 3), (0x1_0000_0006, 0x2_0000_0003), (0x7fff_ffff, 0x7fff_ffff)],
    }
}

fn bytes_of(scalar: Scalar, value: u64) -> Vec<u8> {
    match scalar.size() {
        4 => (value as u32).to_ne_bytes().into(),
        _ => value.to_ne_bytes().into(),
    }
}

/// Each one that is supported does what [`Atomic::applied_to`] says, and each other is refused.
pub(super) fn every_operation(me: &mut Member) {
    let peer = me.next();
    for &kind in me.kinds() {
        let window = me.window(kind, &[0; 24]);
        let remote = &window.remotes[peer];
        let is_promised = kind == Kind::Allocated || !me.caps(peer).maps_memory;
        let cases = Scalar::ALL
            .iter()
            .flat_map(|&scalar| AtomicOp::ALL.iter().map(move |&op| (scalar, op)));
        for (scalar, op) in cases.filter(|_| is_promised) {
            let (size, fetched) = (scalar.size(), Buffer::new(&[0; 24]));
            if !me.transport().supports_atomic(peer, scalar, op) {
                let (atomic, to) = (Atomic::new(0, scalar, op, 0), Some(fetched.all().base));
                // SAFETY: the buffer is leaked if the operation is accepted.
                let posted =
                    unsafe { me.transport().atomic(remote, atomic, to, Post::new(Ticket(0))) };
                let kind = posted.expect_err("an unsupported atomic was accepted").kind();
                assert!(matches!(kind, ErrorKind::Unsupported | ErrorKind::Invalid));
                continue;
            }
            assert!(op.is_defined_for(scalar), "{op:?} of {scalar:?} means nothing");
            let surrounded = |offset: usize, value| {
                [vec![0x55; offset], bytes_of(scalar, value), vec![0x55; 24 - offset - size]]
                    .concat()
            };
            for (case, (old, operand)) in pairs(scalar).into_iter().enumerate() {
                // Half of the comparisons fail, in the top bit.
                let compare = old ^ (case as u64 % 2) << (8 * size - 1);
                let atomic = Atomic { compare, ..Atomic::new(size, scalar, op, operand) };
                let fetches = case % 3 != 1 || matches!(op, AtomicOp::Read | AtomicOp::CompareSwap);
                me.set_at(&window, peer, &surrounded(size, old));
                write(fetched.all(), &[0x55; 24]);
                me.atomic(remote, atomic, fetches.then(|| part(fetched.all(), case, size)));
                if fetches {
                    assert_holds(
                        fetched.all(),
                        &surrounded(case, old),
                        format_args!("what {atomic:?} fetched"),
                    );
                }
                me.flush(peer);
                let expected = surrounded(size, atomic.applied_to(old));
                me.assert_at(&window, peer, &expected, format_args!("{atomic:?} on {old:#x}"));
            }
        }
        me.free(window);
    }
}

/// All ranks, the owner too, count in the same words.
pub(super) fn contention(me: &mut Member) {
    const ROUNDS: u64 = 100;
    let window = me.window(Kind::Allocated, &[0; 24]);
    let (remote, fetched) = (&window.remotes[0], Buffer::new(&[0; 8]));
    let word = |span| u64::from_ne_bytes(read(span).try_into().unwrap());
    let total = ROUNDS * me.size as u64;
    let [adds, swaps] = [AtomicOp::Sum, AtomicOp::CompareSwap].map(|op| {
        let is_supported = me.transport().supports_atomic(0, Scalar::U64, op);
        me.everywhere(is_supported)
    });
    if adds {
        let draw = |_| {
            me.atomic(remote, Atomic::new(8, Scalar::U64, AtomicOp::Sum, 1), None);
            me.atomic(remote, Atomic::new(0, Scalar::U64, AtomicOp::Sum, 1), Some(fetched.all()));
            word(fetched.all())
        };
        let drawn: Vec<_> = (0..ROUNDS).map(draw).collect();
        me.flush(0);
        let mut drawn = me.share_all(&drawn).concat();
        drawn.sort();
        assert!(drawn.into_iter().eq(0..total), "two ranks drew the same number");
        assert!(me.rank != 0 || word(part(window.memory(), 8, 8)) == total, "a sum was lost");
    }
    if swaps {
        let (mut guess, mut wins, step) = (0, 0, 1 + u64::from(adds));
        me.repeat(|me| {
            me.atomic(
                remote,
                Atomic::compare_swap(16, Scalar::U64, guess, guess + 1),
                Some(fetched.all()),
            );
            let found = word(fetched.all());
            // Locks mix the two on one word, and MPI does not promise that they exclude each other.
            if found == guess && adds {
                me.atomic(remote, Atomic::new(16, Scalar::U64, AtomicOp::Sum, 1), None);
            }
            (guess, wins) = if found == guess { (guess + step, wins + 1) } else { (found, wins) };
            (wins == ROUNDS).then_some(())
        });
        me.flush(0);
        me.barrier();
        let is_right = me.rank != 0 || word(part(window.memory(), 16, 8)) == total * step;
        assert!(is_right, "two swaps won at once, or a swap and a sum");
    }
    me.free(window);
}
