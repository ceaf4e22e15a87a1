//! Addresses and keys from anywhere, and a peer that says anything.

use std::fmt::{Debug, Display};
use std::io::ErrorKind::WouldBlock;
use std::str::FromStr;
use std::time::Duration;

use super::bytes::{check_atomic, footprint};
use super::driver::Driver;
use super::engine::Message;
use super::{Address, Doorbell, Endpoint, Memory, MemoryKey, Pending, RemoteMemory, Stream};
use crate::fuzz::{Input, Strings};
use crate::{Atomic, AtomicOp, Error, ErrorKind, LinkEvent, LocalSpan, Region, Result, Scalar};

/// What was written is read back, and what is read is written back the same.
pub(crate) fn addresses(input: &mut Input) -> bool {
    let (secret, listener) = (input.number(256), input.number(256));
    if input.one_in(2) {
        let key = MemoryKey { region: secret, len: listener };
        return round_trips(input, key, MemoryKey::to_bytes, MemoryKey::from_bytes);
    }
    let address =
        Address { secret, listener, backend: "ofi".into(), place: input.bytes(60).into() };
    round_trips(input, address, Address::to_bytes, Address::from_bytes)
}

fn round_trips<T: Debug + Display + PartialEq + FromStr<Err = Error>>(
    input: &mut Input,
    name: T,
    write: fn(&T) -> Vec<u8>,
    read: fn(&[u8]) -> Result<T>,
) -> bool {
    let mut text = name.to_string().into_bytes();
    let is_damaged = input.damage(&mut text);
    let parsed = String::from_utf8_lossy(&text).parse::<T>();
    assert!(is_damaged || parsed.as_ref() == Ok(&name));

    let mut bytes = write(&name);
    bytes.truncate(bytes.len() - 4);
    input.damage(&mut bytes);
    bytes.extend(super::names::checksum(&bytes));
    read(&bytes).map(|name| assert_eq!(write(&name), bytes)).is_ok()
}

const LEN: usize = 100;
const PEER: usize = 1;

/// An endpoint with one link, and what its peer's messages should have done so far.
struct Victim {
    strings: Strings,
    bell: Doorbell,
    memory: Memory,
    opening: Option<Pending<Stream>>,
    stream: Option<Stream>,
    importing: Vec<Pending<RemoteMemory>>,
    imports: Vec<RemoteMemory>,
    operations: Vec<Pending<()>>,
    expected_memory: [u8; LEN],
    expected_stream: Vec<u8>,
    endpoint: Endpoint,
}

/// Exposed memory and the stream hold what the messages say, and no operation outlives the link.
pub(crate) fn messages(input: &mut Input) -> bool {
    let strings = Strings::default();
    let endpoint = Endpoint(Driver::new(strings.puppet(), 0).unwrap());
    endpoint.set_patience(Duration::ZERO);
    let listener = endpoint.listen().unwrap();
    let (opening, greeting) = if input.one_in(2) {
        (endpoint.connect(&listener.address()), Message::Answer { value: 0 })
    } else {
        strings.report(LinkEvent::Joined(PEER));
        (listener.accept(), Message::Open { listener: listener.address().listener })
    };
    let mut victim = Victim {
        strings,
        bell: Doorbell::new().unwrap(),
        memory: endpoint.allocate(LEN).unwrap(),
        opening: Some(opening),
        stream: None,
        importing: Vec::new(),
        imports: Vec::new(),
        operations: Vec::new(),
        expected_memory: [0; LEN],
        expected_stream: Vec::new(),
        endpoint,
    };
    if !input.one_in(16) {
        victim.hear(&greeting.head());
    }
    while input.has_more() && !victim.strings.has_hung_up() {
        if input.one_in(4) {
            victim.act(input);
        } else {
            let mut message = victim.make_up(input);
            input.damage(&mut message);
            victim.hear(&message);
        }
    }
    let has_lasted = !victim.strings.has_hung_up();
    victim.lose_peer();
    has_lasted
}

impl Victim {
    fn make_up(&self, input: &mut Input) -> Vec<u8> {
        let region = if input.one_in(8) { input.number(2) } else { self.memory.key().region };
        let (offset, value, bytes) = (input.number(LEN), input.number(40), input.bytes(40));
        let key =
            Region::new(LocalSpan::new(std::ptr::null(), footprint(LEN).unwrap()), [0; 2], 0).key();
        let (message, bytes) = match input.below(12) {
            0 => (Message::Data {}, bytes),
            1 => (Message::Answer { value }, bytemuck::bytes_of(&key)),
            2 => (Message::Borrow { region, len: input.pick(&[LEN as u64, value]) }, &[][..]),
            3 | 4 => {
                let (scalar, op, compare) = (input.number(6), input.number(9), input.number(2));
                let offset = offset & input.pick(&[!7, !7, !0]);
                (Message::Atomic { region, offset, scalar, op, operand: value, compare }, &[][..])
            }
            5 | 6 => {
                let len = input.pick(&[bytes.len() as u64, bytes.len() as u64, value]);
                (Message::Notify { region, offset, len, tag: value }, bytes)
            }
            7 => (Message::Refusal { reason: input.number(8) }, &[][..]),
            8 => (Message::Recall { region: input.number(2) }, &[][..]),
            9 => (Message::GiveBack { region }, &[][..]),
            10 => (Message::Credit { taken: value, is_closed: input.number(2) }, &[][..]),
            _ => return [&[input.below(18) as u8], bytes].concat(),
        };
        [&message.head(), bytes].concat()
    }

    fn hear(&mut self, message: &[u8]) {
        self.strings.say(PEER, message);
        self.step();
        if let Some((read, bytes)) = Message::read(message) {
            assert_eq!([&read.head(), bytes].concat(), message);
            self.expect(read, bytes);
        }
        let mut actual = [0; LEN];
        self.memory.read(0, &mut actual).unwrap();
        assert_eq!(actual, self.expected_memory);
    }

    fn expect(&mut self, message: Message, bytes: &[u8]) -> Option<()> {
        let (own, memory) = (self.memory.key().region, &mut self.expected_memory);
        match message {
            Message::Data {} if self.stream.is_some() => self.expected_stream.extend(bytes),
            Message::Notify { region, offset, len, .. }
                if region == own && len == bytes.len() as u64 =>
            {
                memory.get_mut(offset as usize..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
            }
            Message::Atomic { region, offset, scalar, op, operand, compare } if region == own => {
                let (scalar, op) =
                    (Scalar::ALL.get(scalar as usize)?, AtomicOp::ALL.get(op as usize)?);
                let atomic =
                    Atomic { offset: offset as usize, scalar: *scalar, op: *op, operand, compare };
                check_atomic(atomic, LEN).ok()?;
                let (element, mut old) = (&mut memory[atomic.offset..][..scalar.size()], [0; 8]);
                old[..element.len()].copy_from_slice(element);
                let new = atomic.applied_to(u64::from_le_bytes(old)).to_le_bytes();
                element.copy_from_slice(&new[..scalar.size()]);
            }
            _ => {}
        }
        Some(())
    }

    /// Does something that a program might.
    fn act(&mut self, input: &mut Input) {
        let Some(stream) = &self.stream else { return };
        match (input.below(7), self.imports.last()) {
            (0, _) => _ = stream.try_write(input.bytes(40), &self.bell),
            (1, _) => {
                let buffer = &mut [0; 24];
                let len = stream.try_read(buffer, &self.bell).unwrap_or_default();
                assert!(self.expected_stream.drain(..len).eq(buffer[..len].iter().copied()));
            }
            (2, Some(remote)) => self.operations.push(remote.put(input.below(LEN), &[1; 8])),
            (3, Some(remote)) => self.operations.push(remote.put_notify(0, &[1; 8], 0)),
            (4, Some(remote)) => self.operations.push(remote.flush()),
            (5, Some(_)) => drop(self.imports.pop()),
            _ => {
                let key = MemoryKey { region: input.number(2), len: LEN as u64 };
                self.importing.push(stream.peer().import(&key));
            }
        }
        self.step();
    }

    fn step(&mut self) {
        while self.endpoint.0.lock().step(true) {}
        if let Some(opened) = self.opening.as_mut().and_then(|it| it.try_wait(&self.bell)) {
            (self.opening, self.stream) = (None, opened.ok());
        }
        self.importing.retain_mut(|it| {
            it.try_wait(&self.bell).map(|import| self.imports.extend(import)).is_none()
        });
        self.operations.retain_mut(|it| it.try_wait(&self.bell).is_none());
    }

    fn lose_peer(&mut self) {
        self.strings.report(LinkEvent::Left(PEER, Error::new(ErrorKind::Failed, "it has gone")));
        self.step();
        assert!(self.importing.is_empty() && self.operations.is_empty());
        if let Some(stream) = &self.stream {
            assert!(
                !stream.try_read(&mut [0], &self.bell).is_err_and(|it| it.kind() == WouldBlock)
            );
        }
    }
}

#[test]
fn bad_input_changes_only_what_it_names() {
    crate::fuzz::seeded(5000, addresses);
    crate::fuzz::seeded(2000, messages);
}
