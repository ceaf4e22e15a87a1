//! Threads, as native code describes them.

use std::sync::Mutex;

use super::checked;
use super::program::{Bed, Event, Kind, Mode, Operation};
use crate::race::clock::Slot;
use crate::race::strands::{RUNNING, Strands};

#[derive(Clone, Copy, PartialEq)]
enum Order {
    None,
    Mutex,
    /// It finds nothing left to complete.
    SecondFlush,
}

/// One strand of rank 0 puts and flushes, another sends, and rank 1 loads once it has received.
fn races(order: Order) -> usize {
    let heard = checked(2, 0, move |runtime, checker| {
        let bed = Bed::new(runtime, 1).unwrap();
        let take = |event| bed.take(0, &("event", event), &Mutex::default()).unwrap();
        let flush = || take(Event::Flush { rank: 0, target: Some(1), remotely: true });
        let [first, second] = [(); 2].map(|()| checker.with(|it| it.strands.fork().0));
        RUNNING.set(first);
        let (mode, kind, there) = (Mode::Open, Kind::Put, [0, 2, 2, 1]);
        take(Event::Operation(Operation {
            rank: 0,
            target: 1,
            mode,
            kind,
            there,
            buffer: 30,
            waits: false,
        }));
        flush();
        checker.with(|it| it.strands.release(7));
        RUNNING.set(second);
        match order {
            Order::None => {}
            Order::Mutex => checker.with(|it| it.strands.acquire(7)),
            Order::SecondFlush => flush(),
        }
        take(Event::Message { from: 0, to: 1, synchronous: false });
        take(Event::Touch { rank: 1, words: 0..2, writes: false });
        bed.free().unwrap();
    });
    heard.races.len()
}

#[test]
fn a_message_carries_only_its_own_strand_s_history() {
    assert_eq!([Order::None, Order::Mutex, Order::SecondFlush].map(races), [1, 0, 0]);
}

#[test]
fn slots_are_reused_once_their_strands_are_joined() {
    let mut strands = Strands::new(0);
    let mut run_task = |is_joined| {
        let (task, is_exact) = strands.fork();
        RUNNING.set(task);
        strands.current().now.tick();
        strands.release(1);
        strands.end(task);
        RUNNING.set(0);
        if is_joined {
            strands.acquire(1);
        }
        (task as usize, is_exact)
    };
    assert!((0..10).all(|_| run_task(true) == (1, true)));
    assert!((1..Slot::PER_RANK).all(|slot| run_task(false) == (slot, true)));
    assert!(!run_task(false).1);
}
