//! Messages that no detector would send, to one whose rank is blocked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use farside_rma::observe::{Event, Observer, Port};
use farside_rma::{Comm, Error, ErrorClass, Rank, Result};
use farside_transport::fuzz::Input;

use super::report::Report;
use super::wire::Message;
use super::{Detector, Host};
use crate::fuzz::{RANKS, lone_rank, reencoded, serialized};

struct Hasty(Duration);

impl Host for Hasty {
    fn now(&mut self) -> Duration {
        self.0 += Duration::from_millis(100);
        self.0
    }

    fn accounts_for_all(&self, _: usize, _: bool) -> bool {
        true
    }

    fn warn(&mut self, _: &str) {}

    fn conclude(&mut self, report: Report) -> Result<()> {
        assert!(report.json().is_object() && !report.graph().is_empty());
        assert!(report.to_string().contains("deadlock"));
        Ok(())
    }
}

/// Gives its detector one packet in each round of a wait, and then ends the wait.
struct Feeder {
    detector: Detector<Hasty>,
    packets: VecDeque<(Rank, Vec<u8>)>,
    has_fed_all: Arc<AtomicBool>,
}

impl Observer for Feeder {
    fn on_event(&mut self, event: Event<'_>) {
        self.detector.on_event(event);
    }

    fn on_waiting(&mut self, port: &mut Port<'_>) -> Result<()> {
        (0..8).try_for_each(|_| self.detector.on_waiting(port))?;
        let Some((from, packet)) = self.packets.pop_front() else {
            self.has_fed_all.store(true, Relaxed);
            return Err(Error::new(ErrorClass::Other, "that was all"));
        };
        self.detector.on_packet(port, from, &packet)
    }

    fn on_packet(&mut self, port: &mut Port<'_>, from: Rank, packet: &[u8]) -> Result<()> {
        self.detector.on_packet(port, from, packet)
    }
}

/// A message reads back as it was written, and the detector acts on it or fails the wait.
pub(crate) fn messages(input: &mut Input) -> bool {
    let rank = input.below(2);
    let mut packets = VecDeque::new();
    while input.has_more() {
        let (from, mut bytes) = (input.below(RANKS), serialized(input, 8));
        bytes = [vec![0], reencoded::<Message>(&bytes).unwrap_or(bytes)].concat();
        input.damage(&mut bytes);
        packets.push_back((from, bytes));
    }
    let (runtime, has_fed_all) = (lone_rank(rank), Arc::new(AtomicBool::new(false)));
    let detector = Detector::new(rank, RANKS, Duration::ZERO, Hasty(Duration::ZERO));
    let feeder = Feeder { detector, packets, has_fed_all: has_fed_all.clone() };
    runtime.observe(Box::new(feeder)).unwrap();
    Comm::world(&runtime).barrier().unwrap_err();
    has_fed_all.load(Relaxed)
}

#[test]
fn bad_messages_are_errors() {
    farside_transport::fuzz::seeded(2000, messages);
}

#[test]
fn nesting_past_the_limit_is_refused() {
    use farside_rma::observe::Condition;
    let nested = |depth| [[0, 1].repeat(depth), vec![0, 0]].concat();
    assert!(postcard::from_bytes::<Condition>(&nested(20)).is_ok());
    assert!(postcard::from_bytes::<Condition>(&nested(1_000_000)).is_err());
}
