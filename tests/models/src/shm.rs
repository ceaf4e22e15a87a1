//! The `shm` backend's ring, its sleep and wake, and its shared copies.

#[path = "../../../transport/src/shm/mailbox.rs"]
mod mailbox;
#[path = "../../../transport/src/shm/ring.rs"]
mod ring;
#[path = "../../../transport/src/shm/teamwork.rs"]
mod teamwork;

use std::cell::Cell;
use std::model::{Shared, together};
use std::ops::Range;
use std::thread::yield_now;

use mailbox::Mailbox;
use ring::{MAX_MESSAGE, Reader, Writer};
use teamwork::{Board, Task};

use crate::{Direction, Interest, Urgency};

/// Fills two lines. Each of its words would pass for the header of a message on the second lap.
const FORGED: &[u8] = [(3u64 << 62 | 5).to_ne_bytes(); 8].as_flattened();

fn new_ring() -> (Writer, Reader) {
    let memory = Shared::new(ring::BYTES);
    (Writer::new(memory.clone()), Reader::new(memory))
}

/// Sends `FORGED`, and then all that leaves one line of the first lap.
fn fill_first_lap(writer: &mut Writer) {
    let filler = vec![0; MAX_MESSAGE];
    for message in [FORGED, &filler, &filler, &filler, &filler[3 * 64..]] {
        assert!(writer.push(&[message], message.len()));
    }
}

fn send(writer: &mut Writer, message: &[u8]) {
    while !writer.push(&[message], message.len()) {
        yield_now();
    }
}

fn expect(reader: &mut Reader, message: &[u8]) {
    let mut inbox = [0; 128];
    loop {
        match reader.pop(&mut inbox).unwrap() {
            Some(len) => return assert_eq!(&inbox[..len], message),
            None => yield_now(),
        }
    }
}

/// Messages cross the end of the ring, onto old headers and old payload, and arrive as sent.
pub fn ring_wraps() {
    let (mut writer, mut reader) = new_ring();
    fill_first_lap(&mut writer);
    while reader.pop(&mut vec![0; MAX_MESSAGE]).unwrap().is_some() {}
    let messages: [&[u8]; 3] = [&[1; 70], &[2; 8], &[3; 16]];
    together(&mut [&mut || messages.iter().for_each(|it| send(&mut writer, it)), &mut || {
        messages.iter().for_each(|it| expect(&mut reader, it));
    }]);
    assert_eq!(reader.peek(), None);
}

/// The writer of a full ring overwrites nothing that the reader is still copying.
pub fn ring_is_full() {
    let (mut writer, mut reader) = new_ring();
    fill_first_lap(&mut writer);
    together(&mut [&mut || (0..2).for_each(|_| send(&mut writer, &[1; 8])), &mut || {
        expect(&mut reader, FORGED);
    }]);
}

/// An owner falls asleep while two peers send, one of them for the first time. If it does sleep,
/// exactly one of them wakes it.
pub fn mailbox_wakes(interest: Interest) {
    let mailbox = Mailbox::new(Shared::new(Mailbox::bytes(2)));
    let ((mut old, reader), (mut new, _)) = (new_ring(), new_ring());
    let (wakes, mut sleeps) = (Cell::new(0), false);
    let alert = |writer: &mut Writer| {
        send(writer, &[]);
        if mailbox.needs_waking(Urgency::Urgent) {
            wakes.update(|count| count + 1);
        }
    };
    let mut owner = || {
        mailbox.fall_asleep(interest);
        sleeps = mailbox.arrivals() == 0 && reader.peek().is_none();
    };
    together(&mut [&mut owner, &mut || alert(&mut old), &mut || {
        mailbox.announce(1);
        alert(&mut new);
    }]);
    assert!((u32::from(sleeps)..=1).contains(&wakes.get()), "{} wakes", wakes.get());
}

/// An owner that has counted an arrival finds out whose it is, as it will not look again.
pub fn mailbox_names_arrivals() {
    let mailbox = Mailbox::new(Shared::new(Mailbox::bytes(2)));
    together(&mut [&mut || mailbox.announce(0), &mut || mailbox.announce(1), &mut || {
        let arrivals = mailbox.arrivals() as usize;
        assert!((0..2).filter(|&rank| mailbox.has_announced(rank)).count() >= arrivals);
    }]);
}

/// `origins` lead a copy each while the target helps, or tries and fails to. When one returns,
/// every piece has been copied once.
pub fn copies_are_shared(origins: usize, target_fails: bool) {
    const PIECE: usize = 256 * 1024;
    const PIECES: usize = 3;
    let (board, copies) = (Board::default(), Shared::new(8 * PIECES * origins));
    let words = |origin: usize, bytes: Range<usize>| {
        (bytes.start / PIECE..bytes.end / PIECE).map(move |piece| origin * PIECES + piece)
    };
    let copy =
        |origin, bytes| words(origin, bytes).for_each(|it| copies.set(it, copies.get(it) + 1));
    let lead = |origin: usize| {
        let (address, len) = (100 + origin as u64, PIECES * PIECE);
        let direction = Direction::Put;
        let task =
            Task { origin, direction, origin_address: address, target_address: address, len };
        words(origin, 0..len).for_each(|it| copies.set(it, 0));
        let own = |bytes| {
            copy(origin, bytes);
            Ok(())
        };
        board.lead(task, || {}, own, || Ok(())).unwrap();
        words(origin, 0..len).for_each(|it| assert_eq!(copies.get(it), 1));
    };
    let help = |task: Task, bytes| {
        let address = 100 + task.origin as u64;
        assert_eq!((task.origin_address, task.target_address), (address, address));
        (!target_fails).then(|| copy(task.origin, bytes)).is_some()
    };
    let mut target = || (0..2).for_each(|_| _ = board.assist(help));
    let threads: &mut [&mut dyn FnMut()] = &mut [&mut target, &mut || lead(0), &mut || lead(1)];
    together(&mut threads[..=origins]);
}
