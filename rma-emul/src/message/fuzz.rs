//! Packets that no rank would send, to one with receives posted and sends on offer.
#![allow(unsafe_code)]

use bytemuck::Zeroable;
use farside_transport::Key;
use farside_transport::fuzz::{Guarded, Input};

use super::wire::{Offer, Packet};
use super::{Data, Envelope, Waiter};
use crate::datatype::Buffer;
use crate::engine::kind;
use crate::fuzz::{PEER, Victim};

/// Longer than a packet.
const LONG: usize = 1500;

fn envelope(input: &mut Input) -> Envelope {
    Envelope { context: 0, source: PEER as u32, tag: input.number(2) as u32 }
}

fn make_up<'a>(input: &mut Input<'a>) -> Packet<'a> {
    let (envelope, ticket, inflow) =
        (envelope(input), input.number(2) as u32, input.number(2) as u32);
    let (len, payload) = (input.number(40) as usize, input.bytes(20));
    match input.below(10) {
        0 | 1 => Packet::Eager { envelope, ticket: input.one_in(2).then_some(ticket), payload },
        2 => Packet::Head { envelope, len },
        3 => Packet::Tail { payload },
        4 => {
            let key: Key = bytemuck::cast([input.number(40), 0, 0, 0, 0]);
            let key = input.pick(&[None, Some(key), Some(Key::zeroed())]);
            Packet::Offer { envelope, offer: Offer { ticket, len, key } }
        }
        5 => Packet::Clear { ticket, inflow, len: len.wrapping_mul(input.pick(&[1, 40])) },
        6 => Packet::Chunk { inflow, payload },
        7 => Packet::Done { ticket, cancelled: input.one_in(2) },
        8 => Packet::Cancel { envelope, ticket },
        _ => Packet::Credit { amount: len },
    }
}

/// The bytes that `packet` travels as.
fn encode(scribe: &mut Victim, packet: Packet) -> Vec<u8> {
    packet.send(&mut scribe.engine.link, &mut scribe.engine.watch, PEER);
    scribe.strings.heard().concat()
}

/// Packets read back as they were written. A receive is written no further than its status says,
/// and a send's buffer not at all.
pub(crate) fn packets(input: &mut Input) -> bool {
    let (mut transfers, mut victim) = (Vec::new(), Victim::new());
    let mut is_accepted = true;
    while input.has_more() && is_accepted {
        if input.one_in(3) {
            let (is_send, len) = (input.one_in(3), input.pick(&[0, 10, 30, LONG]));
            let (mut memory, engine) = (Guarded::new(len), &mut victim.engine);
            // SAFETY: the memory outlives the engine.
            let data = unsafe { Data::new(Buffer::bytes(memory.span().base, len)) }.unwrap();
            let (envelope, request) = (envelope(input), engine.requests.start());
            let envelope = Envelope { tag: envelope.tag % 2, ..envelope };
            transfers.push((memory.bytes().to_vec(), memory, request, is_send));
            match is_send {
                true => engine.offer(PEER, envelope, data, Waiter::Request(request)),
                false => engine.receive(envelope, data, Waiter::Request(request)),
            }
            victim.strings.heard();
            continue;
        }
        let mut bytes = encode(&mut victim, make_up(input));
        if let Some(read) = Packet::decode(&bytes) {
            assert_eq!(encode(&mut victim, read), bytes);
        }
        if input.one_in(16) {
            let kind = input.pick(&[kind::COMMONS, kind::COMMONS, kind::BEAT, kind::LOSS]);
            bytes = [&[kind, input.below(8) as u8], input.bytes(70)].concat();
            bytes.resize(72, 0);
        }
        input.damage(&mut bytes);
        is_accepted = victim.hear(&bytes).is_ok();
    }
    for (before, memory, request, is_send) in &transfers {
        let written = match victim.engine.requests.collect(*request) {
            _ if *is_send => 0,
            Some(Ok(status)) => status.bytes,
            _ => before.len(),
        };
        assert_eq!(memory.bytes()[written..], before[written..]);
    }
    is_accepted
}

#[test]
fn bad_packets_write_only_what_is_received() {
    farside_transport::fuzz::seeded(5000, packets);
}
