//! Orders and answers that no origin or target would send.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{Zeroable, bytes_of};
use farside_transport::LocalSpan;
use farside_transport::fuzz::{Guarded, Input};

use super::super::exposure::{Attachments, Memory};
use super::super::flush::Completion;
use super::{ANSWER_WANTED, Action, FAULT, GRANTED, Order, PREAMBLE, REFUSED, preamble};
use crate::datatype::{Element, Run};
use crate::engine::kind;
use crate::fuzz::{PEER, Victim};
use crate::op::Op;

const LEN: usize = 256;
/// By window, the bytes that it exposes. The second has words, and the third is dynamic.
const EXPOSED: [&[Range<usize>]; 4] = [
    &[Range { start: 0, end: LEN }],
    &[Range { start: 0, end: 200 }],
    &[8..64, 64..128, 160..250],
    &[],
];
const DYNAMIC: u32 = 2;

fn open_windows(victim: &mut Victim, base: *mut u8) {
    let (exposures, transport) = (&mut victim.engine.exposures, &mut *victim.engine.link.transport);
    for (index, parts) in EXPOSED.into_iter().enumerate() {
        let window = exposures.open(transport, index == 1).unwrap();
        let mut regions = parts.iter().map(|part| {
            let memory = LocalSpan::new(base.wrapping_add(part.start), part.len());
            // SAFETY: the part lies in the target's memory, which outlives its use.
            (memory.base.expose_provenance(), unsafe { transport.register(memory) }.unwrap())
        });
        exposures.own(window).memory = match window {
            DYNAMIC => {
                Memory::Attached(Attachments { regions: regions.collect(), ..<_>::default() })
            }
            _ => Memory::Fixed(regions.next().map(|(_, region)| region)),
        };
    }
}

/// An order, with its offset counted from the memory's start, and its payload.
fn make_up(input: &mut Input) -> (Order, Vec<u8>) {
    let action = input.pick(&Action::ALL);
    let step = input.pick(&[1, 8, 8]);
    let order = Order {
        action: action as u8,
        op: input.number(Op::ALL.len()) as u8,
        element: input.pick(&[Element::U64.code(), input.0.first().map_or(0, |it| it % 40)]),
        has_payload: u8::from(!input.one_in(8)),
        window: input.number(EXPOSED.len()) as u32,
        offset: input.number(LEN / step).wrapping_mul(step as u64) as i64,
        stride: input.number(8).wrapping_sub(2).wrapping_mul(step as u64) as i64,
        len: input.number(5).wrapping_mul(step as u64) as u32,
        count: input.number(3).wrapping_add(1) as u32,
    };
    let len = if order.run().bytes() < 1000 { order.sizes(action).0 } else { 0 };
    (order, input.pattern(len))
}

/// The offset of each byte of `order`, if they are few and all exposed.
fn offsets(order: Order) -> Option<Vec<usize>> {
    let (run, parts) = (order.run(), EXPOSED.get(order.window as usize)?);
    let offset = |byte: usize| {
        let block = run.offset as i128 + (byte / run.len) as i128 * run.stride as i128;
        let offset = usize::try_from(block + (byte % run.len) as i128).ok()?;
        parts.iter().any(|part| part.contains(&offset)).then_some(offset)
    };
    (run.bytes() < 1 << 16).then(|| (0..run.bytes()).map(offset).collect())?
}

/// Puts and gets move what they name, if it is exposed. No order writes a byte that it does not name.
pub(crate) fn orders(input: &mut Input) -> bool {
    let (mut memory, mut victim) = (Guarded::new(LEN), Victim::new());
    let base = memory.span().base;
    open_windows(&mut victim, base);
    while input.has_more() {
        let mut message = preamble(kind::WINDOW_ORDERS, ANSWER_WANTED).to_vec();
        let orders = Vec::from_iter((0..input.pick(&[1, 1, 3])).map(|_| make_up(input)));
        for (order, payload) in &orders {
            let start = if order.window == DYNAMIC { base.addr() as i64 } else { 0 };
            message.extend(bytes_of(&Order { offset: order.offset.wrapping_add(start), ..*order }));
            message.extend(payload);
        }
        let is_damaged = input.damage(&mut message);
        let before = memory.bytes().to_vec();
        let (replies, after) = (victim.hear(&message), memory.bytes());
        let Ok(replies) = replies else { return false };
        if let ([(order, payload)], false) = (&orders[..], is_damaged) {
            judge(*order, payload, [&before, after], &replies.last().unwrap()[PREAMBLE..]);
        }
    }
    true
}

fn judge(order: Order, payload: &[u8], [before, after]: [&[u8]; 2], answer: &[u8]) {
    let (offsets, mut expected) = (offsets(order), before.to_vec());
    let named = offsets.iter().flatten().copied();
    match Action::ALL[usize::from(order.action)] {
        // Blocks that overlap may be written in any order, and one block is written whole.
        Action::Put if order.stride.unsigned_abs() >= order.len.into() || order.count == 1 => {
            named.zip(payload).for_each(|(offset, &byte)| expected[offset] = byte);
        }
        Action::Get if order.run().bytes() > 0 => match offsets {
            Some(_) => {
                assert_eq!(answer[0], GRANTED);
                assert!(named.map(|offset| before[offset]).eq(answer[1..].iter().copied()));
            }
            None => assert_eq!(answer[0], REFUSED),
        },
        Action::Put | Action::Accumulate | Action::GetAccumulate | Action::CompareSwap => {
            named.for_each(|offset| expected[offset] = after[offset]);
        }
        _ => {}
    }
    assert_eq!(after, expected, "{order:?}");
}

/// A get that succeeds has the answer's bytes, and nothing else is written.
pub(crate) fn answers(input: &mut Input) -> bool {
    let (mut memory, mut victim) = (Guarded::new(LEN), Victim::new());
    let run = Run { offset: 3, len: 1 + input.below(20), count: 1 + input.below(4), stride: 50 };
    let (channel, link) = (victim.engine.channels.for_work(PEER), &mut victim.engine.link);
    channel.push(Action::Get, Order::new(Action::Get, 0, run));
    // SAFETY: the run lies in the memory, which outlives its use.
    unsafe { channel.push_sink(memory.span().base, run, true) };
    let mark = channel.mark(link, Completion::Remote);
    let mut expected = memory.bytes().to_vec();
    while input.has_more() {
        let mut message = if input.one_in(4) {
            let refused = if input.one_in(4) { Order::zeroed() } else { make_up(input).0 };
            [&preamble(kind::WINDOW_ANSWERS, FAULT), bytes_of(&refused)].concat()
        } else {
            let verdict = input.pick(&[GRANTED, GRANTED, REFUSED, 3]);
            [&preamble(kind::WINDOW_ANSWERS, 0), &[verdict][..], &input.pattern(run.bytes())]
                .concat()
        };
        input.damage(&mut message);
        let (heard, actual) = (victim.hear(&message), memory.bytes());
        let channel = victim.engine.channels.to(PEER);
        let named = (0..run.bytes()).map(|at| run.offset_of(at / run.len) as usize + at % run.len);
        if heard.is_ok() && !channel.has_reached(mark) {
            continue;
        }
        let is_granted = heard.is_ok() && message[PREAMBLE] == GRANTED;
        assert!(heard.is_err() || message[PREAMBLE] <= super::SKIPPED, "no verdict was given");
        for (index, offset) in named.enumerate() {
            expected[offset] =
                if is_granted { message[PREAMBLE + 1 + index] } else { actual[offset] };
        }
        assert_eq!(actual, expected);
        return is_granted;
    }
    false
}

#[test]
fn bad_orders_and_answers_write_only_what_they_name() {
    farside_transport::fuzz::seeded(5000, orders);
    farside_transport::fuzz::seeded(2000, answers);
}

#[test]
fn orders_that_would_keep_a_target_busy_are_refused() {
    let no_bytes = Order::new(Action::Get, 0, Run { count: 2, ..Run::block(0, 0) });
    let unread = Order {
        op: Op::NoOp.code(),
        element: Element::U64.code(),
        ..Order::new(Action::Accumulate, 0, Run { count: 2, stride: 0, ..Run::block(0, 8) })
    };
    for order in [no_bytes, unread] {
        let (mut memory, mut victim) = (Guarded::new(LEN), Victim::new());
        open_windows(&mut victim, memory.span().base);
        let message = [&preamble(kind::WINDOW_ORDERS, 0), bytes_of(&order)].concat();
        assert!(victim.hear(&message).is_err(), "{order:?}");
    }
}
