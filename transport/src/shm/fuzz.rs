//! Shared memory that a peer has scribbled on.
#![allow(unsafe_code)]

use memmap2::{MmapMut, MmapRaw};

use super::mailbox::Mailbox;
use super::ring::{BYTES, MAX_MESSAGE, Reader, Writer};
use crate::fuzz::{Guarded, Input};

/// `len` bytes, with `write` done to them, and their address.
fn mapping(len: usize, write: impl FnOnce(&mut [u64])) -> (MmapRaw, *mut u8) {
    let mut memory = MmapMut::map_anon(len).unwrap();
    write(bytemuck::cast_slice_mut(&mut memory));
    let base = memory.as_mut_ptr();
    (memory.into(), base)
}

/// A reader delivers the bytes behind each header or fails, and neither end leaves the ring.
pub(crate) fn ring(input: &mut Input) -> bool {
    const BEYOND: usize = 4096;
    let mut contents = vec![0u64; (BYTES + BEYOND) / 8];
    let (mut line, mut expected) = (0, Vec::new());
    contents[0] = input.number(1 << 16);
    while input.has_more() && line < 1024 && expected.last() != Some(&None) {
        let (usual, at) = (input.pick(&[100, MAX_MESSAGE + 2]), 16 + 8 * line);
        let len = input.number(usual) & (u64::MAX >> 2);
        (contents[at], contents[at + 1]) = (1 << 63 | len, input.number(256));
        let payload = bytemuck::cast_slice::<_, u8>(&contents[at + 1..]);
        expected.push((len <= MAX_MESSAGE as u64).then(|| payload[..len as usize].to_vec()));
        line += (len as usize + 8).div_ceil(64);
    }
    let scribbled = || mapping(BYTES + BEYOND, |words| words.copy_from_slice(&contents));

    let (mut reader, mut inbox) = (Reader::new(scribbled().0), Guarded::new(MAX_MESSAGE));
    for message in &expected {
        // SAFETY: the span is the inbox, which nothing else uses meanwhile.
        let room = unsafe { std::slice::from_raw_parts_mut(inbox.span().base, MAX_MESSAGE) };
        let popped = reader.pop(room).ok().map(|len| inbox.bytes()[..len.unwrap()].to_vec());
        assert_eq!(&popped, message);
    }

    let (memory, base) = scribbled();
    let mut writer = Writer::new(memory);
    for len in expected.iter().flatten().map(Vec::len).cycle().take(12) {
        writer.push(&[&vec![0xFF; len]], len);
    }
    // SAFETY: the writer keeps the mapping.
    let beyond = unsafe { std::slice::from_raw_parts(base.add(BYTES), BEYOND) };
    assert_eq!(beyond, [0; BEYOND]);
    expected.iter().all(Option::is_some)
}

/// Whatever is on a mailbox's board, the piece that its owner takes lies inside the task.
pub(crate) fn board(input: &mut Input) -> bool {
    let (memory, _) = mapping(Mailbox::bytes(2), |words| {
        words[32] = input.number(4) << 32 | input.number(4);
        words[33..39].fill_with(|| input.number(1 << 16));
    });
    Mailbox::new(memory).board().assist(|task, bytes| {
        assert!(bytes.start <= bytes.end && bytes.end <= task.len);
        true
    })
}

#[test]
fn scribbles_stay_inside() {
    crate::fuzz::seeded(1000, ring);
    crate::fuzz::seeded(1000, board);
}
