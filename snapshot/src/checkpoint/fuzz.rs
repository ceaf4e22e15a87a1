//! Files that claim to be checkpoints. See `farside_transport::fuzz`.

use bytemuck::bytes_of;
use farside_transport::fuzz::Input;

use super::{HEADER, Header, read_segments};

/// The targets of this crate.
#[cfg(fuzzing)]
pub const TARGETS: &[(&str, farside_transport::fuzz::Target)] = &[("checkpoints", files)];

/// A file is accepted only if it is, to the byte, what saving its segments would write.
fn files(input: &mut Input) -> bool {
    let (ranks, each) = (1 + input.below(4), 1 + input.below(30));
    let saved =
        |segments: &[u8]| [bytes_of(&Header::describing(ranks, segments)), segments].concat();
    let whole = saved(&input.pattern(ranks * each));
    let mut file = whole.clone();
    if input.one_in(4) {
        // A claim that the header's checksum vouches for.
        let mut header: Header = bytemuck::pod_read_unaligned(&file[..HEADER]);
        *[&mut header.ranks, &mut header.segment_bytes][input.below(2)] = input.number(8).to_le();
        header.header_checksum = header.own_checksum();
        file[..HEADER].copy_from_slice(bytes_of(&header));
    }
    input.damage(&mut file);
    match read_segments(&file[..], file.len() as u64, ranks, each) {
        Ok(segments) => assert_eq!(saved(&segments), file),
        Err(_) => assert_ne!(file, whole),
    }
    file == whole
}

#[test]
fn only_a_whole_file_is_restored() {
    farside_transport::fuzz::seeded(5000, files);
}
