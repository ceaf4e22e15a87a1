//! Messages, and sleeping until they come.

use std::time::{Duration, Instant};

use super::buffer::{Buffer, noise};
use super::member::{Member, PATIENCE};
use super::window::Kind;
use crate::{Interest, Posted, Rank, RemoteSpan, Urgency};

/// The message that has `number` earlier ones from `sender`. Long and short ones alternate, so that
/// the short can overtake.
fn numbered(sender: Rank, number: usize, longest: usize) -> Vec<u8> {
    let lengths = [longest, 0, longest / 2 + number % 64, 1, 8 + number % 200];
    noise(number << 8 | sender, lengths[number % lengths.len()])
}

fn send_numbered(me: &mut Member, peer: Rank, number: usize) {
    let message = numbered(me.rank, number, me.caps(peer).max_message);
    let (head, tail) = message.split_at(number % (message.len() + 1));
    me.send(peer, &[head, &[], tail], Urgency::Quiet);
}

/// Takes a message, which must be the next by the `counts` of each rank's so far.
fn receive_numbered(me: &mut Member, counts: &mut [usize]) {
    let (from, message) = me.receive();
    let expected = numbered(from, counts[from], me.caps(from).max_message);
    assert!(message == expected, "message {} from rank {from} is not the one sent", counts[from]);
    counts[from] += 1;
}

/// Every rank floods every rank, itself included.
pub(super) fn order(me: &mut Member) {
    const COUNT: usize = 300;
    for number in 0..COUNT {
        (0..me.size).for_each(|peer| send_numbered(me, peer, number));
    }
    let mut counts = vec![0; me.size];
    (0..COUNT * me.size).for_each(|_| receive_numbered(me, &mut counts));
}

/// A receiver that does not poll stops its sender, and then misses nothing.
pub(super) fn back_pressure(me: &mut Member) {
    const TOO_MANY: usize = 20_000;
    me.barrier_with(Member::idle);
    let (mut sent, mut refusals) = (0, 0);
    while me.rank == 0 && refusals < 50 {
        let message = numbered(0, sent, me.caps(1).max_message);
        match me.transport().send(1, &[&message], Urgency::Quiet).unwrap() {
            Posted::Done => (sent, refusals) = (sent + 1, 0),
            _ => refusals += 1,
        }
        me.poll();
        assert!(sent < TOO_MANY, "{sent} messages are buffered, and more are accepted");
    }
    me.barrier_with(Member::idle);
    let (sent, mut counts) = (me.share(sent)[0], [0]);
    if me.rank == 1 {
        (0..sent).for_each(|_| receive_numbered(me, &mut counts));
    }
}

/// The other ranks send for as long as it takes rank 0 to hear enough from each.
pub(super) fn fairness(me: &mut Member) {
    let (mut sent, mut counts) = (0, vec![0; me.size]);
    me.repeat(|me| {
        if me.rank == 0 {
            receive_numbered(me, &mut counts);
            return counts[1..].iter().all(|&count| count >= 100).then_some(());
        }
        send_numbered(me, 0, sent);
        sent += 1;
        me.poll();
        me.messages.pop_front().map(|message| assert_eq!(message, (0, b"enough".into())))
    });
    if me.rank == 0 {
        (1..me.size).for_each(|peer| me.send(peer, &[b"enough"], Urgency::Urgent));
    }
    let sent = me.share(sent);
    while me.rank == 0 && counts != sent {
        receive_numbered(me, &mut counts);
    }
}

/// Rank 1 sleeps whenever it has nothing to do, while rank 0 needs it for one thing after another.
pub(super) fn waking(me: &mut Member) {
    let len = me.caps(1).max_transfer.min(4 << 20);
    let len = me.share(len)[0];
    let window = me.window(Kind::Allocated, &vec![0; len]);
    for (interest, urgency) in
        [(Interest::Urgent, Urgency::Urgent), (Interest::Everything, Urgency::Quiet)]
    {
        if me.rank == 0 {
            let (data, all) = (noise(0, len), RemoteSpan { offset: 0, len });
            let buffer = Buffer::new(&data);
            (0..20).for_each(|_| me.idle());
            me.put(&[buffer.all()], &window.remotes[1], &[all]);
            me.flush(1);
            assert!(me.fetch(&window.remotes[1], all) == data);
            (0..20).for_each(|_| me.idle());
            me.send(1, &[b"wake up"], urgency);
        } else if me.rank == 1 {
            let message = me.repeat(|me| {
                assert!(me.poll() || me.sleep(interest, PATIENCE / 3), "a sleep was not ended");
                me.messages.pop_front()
            });
            assert_eq!(message, (0, b"wake up".into()));
        }
        me.barrier();
    }
    // What came before a sleep ends it too.
    me.barrier_with(Member::idle);
    if me.rank == 0 {
        me.send(1, &[b"early"], Urgency::Quiet);
        (0..20).for_each(|_| me.idle());
    }
    me.barrier_with(Member::idle);
    if me.rank == 1 {
        assert!(
            me.sleep(Interest::Everything, PATIENCE / 3),
            "a sleep began with a message waiting"
        );
        assert_eq!(me.receive(), (0, b"early".into()));
    }
    me.free(window);
}

/// Rank 0 sends and leaves as soon as it may.
pub(super) fn departure(me: &mut Member) {
    const COUNT: usize = 250;
    me.has_left = true;
    if me.rank == 0 {
        (0..COUNT).for_each(|number| send_numbered(me, 1, number));
        return me.wait(|me| me.transport().is_drained().then_some(()));
    }
    let mut counts = [0];
    for _ in 0..COUNT {
        me.idle();
        receive_numbered(me, &mut counts);
    }
    assert!(me.messages.is_empty(), "a message came that nobody sent");
}

/// A stranger is posing as rank 1 meanwhile.
pub(super) fn only_from_the_job(me: &mut Member) {
    let start = Instant::now();
    me.wait(|_| (start.elapsed() > Duration::from_millis(300)).then_some(()));
    match me.rank {
        0 => assert_eq!(me.receive(), (1, b"genuine".into())),
        _ => me.send(0, &[b"genuine"], Urgency::Urgent),
    }
}
