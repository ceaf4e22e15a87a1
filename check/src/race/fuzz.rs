//! Packets that no checker would send.

use farside_transport::fuzz::Input;

use super::Checker;
use super::finding::{Audience, Coverage, Finding};
use super::post::Packet;
use crate::fuzz::{RANKS, lone_rank, reencoded, serialized};

struct Proofreader;

impl Audience for Proofreader {
    fn race(&mut self, finding: &Finding) {
        assert!(finding.to_string().starts_with("farside: "));
    }

    fn note(&mut self, _: &str) {}

    fn count(&mut self, _: Coverage) {}

    fn conclude(&mut self) {}
}

/// A packet reads back as it was written, however it is cut into pieces, and the checker acts on
/// it or refuses it. It addresses no rank outside the job.
pub(crate) fn packets(input: &mut Input) -> bool {
    let mut checker = Checker::new(&lone_rank(0), Some(Box::new(Proofreader)));
    while input.has_more() {
        let (from, bytes) = (input.below(RANKS), serialized(input, 14));
        let Some(bytes) = reencoded::<Packet>(&bytes) else { continue };
        let mut framed = [&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat();
        input.damage(&mut framed);
        if framed.chunks(1 + input.below(40)).any(|piece| checker.on_bytes(from, piece).is_err()) {
            return false;
        }
        checker.tidy();
        assert!(checker.post.take_addressed().iter().all(|&rank| rank < RANKS));
    }
    true
}

#[test]
fn bad_packets_are_errors() {
    farside_transport::fuzz::seeded(2000, packets);
}
