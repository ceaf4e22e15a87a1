//! What the ranks' checkers say to one another, as one stream of packets for each pair.

use std::ops::Range;
use std::sync::Arc;

use farside_rma::observe::Signal;
use farside_rma::observe::trace::Courier;
use farside_rma::{Error, ErrorClass, Rank, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::access::Actor;
use super::clock::{Clock, Moment, Stamp};
use super::finding::{Coverage, Finding};
use super::locks::Lock;
use super::shape::Shape;

const HEADER: usize = size_of::<u32>();
/// A buffer that has grown beyond this is given back when it is empty.
const KEPT_BYTES: usize = 64 << 10;

/// A stamp for when something began stands for a moment, along with the latest `Seen`. Windows
/// have the receiver's numbers.
#[derive(Serialize, Deserialize)]
pub(super) enum Packet {
    Seen(Clock),
    Accesses {
        actor: Actor,
        start: Stamp,
        end: End,
        shapes: Vec<Shape>,
    },
    /// It precedes each message. A synchronous send gives its request.
    Letter {
        label: (u64, u32),
        sent: Stamp,
        request: Option<usize>,
    },
    /// That send has met a receive.
    Matched {
        request: usize,
        posted: Stamp,
    },
    Signal {
        window: u64,
        signal: Signal,
        given: Stamp,
    },
    /// With no ticket, it needs no answer.
    Ask {
        ticket: Option<usize>,
        question: Question,
    },
    Answer {
        ticket: usize,
        clock: Clock,
    },
    /// The sender is about to take an exclusive lock on the window that it calls `theirs`.
    Contending {
        ticket: usize,
        window: u64,
        theirs: u64,
    },
    /// In answer: the shared locks that were given up while nobody contended, by target.
    Uncontended {
        ticket: usize,
        window: u64,
        released: Vec<(Option<Rank>, Clock)>,
    },
    Survey,
    /// In answer: all accesses that are still to come from the sender start after this.
    Floor(Clock),
    Finding(Box<Finding>),
    /// Something that went unchecked.
    Note(String),
    Coverage(Coverage),
}

impl Packet {
    /// Whether the ranks that it names are in a job of `ranks`, and its ranges run upwards.
    pub(super) fn is_possible(&self, ranks: usize) -> bool {
        match self {
            Self::Accesses { actor, .. } => actor.rank < ranks,
            Self::Finding(finding) => {
                let Range { start, end } = finding.bytes;
                finding.parties.iter().all(|party| party.actor.rank < ranks)
                    && (finding.window.map_or(0, |(_, base)| base)..=end).contains(&start)
            }
            _ => true,
        }
    }
}

/// When accesses are complete.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum End {
    At(Stamp),
    /// When the target has waited on this window.
    AfterWait(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// The answer says that all earlier packets have been handled.
    Ping,
    Acquire {
        lock: Lock,
        is_exclusive: bool,
    },
    Release {
        lock: Lock,
        is_exclusive: bool,
        clock: Clock,
    },
    Raise {
        bytes: Range<usize>,
        writer: Stamp,
        seen: Clock,
    },
    Read {
        flags: Vec<Range<usize>>,
        reader: Stamp,
    },
}

#[derive(Default)]
pub(super) struct Post {
    peers: FxHashMap<Rank, Peer>,
    /// Those with bytes to send.
    due: Vec<Rank>,
}

#[derive(Default)]
struct Peer {
    outbox: Vec<u8>,
    is_urgent: bool,
    /// It has been sent something since [`Post::take_addressed`].
    is_addressed: bool,
    told: Arc<Clock>,
    inbox: Vec<u8>,
    heard: Arc<Clock>,
}

impl Post {
    pub(super) fn send(&mut self, to: Rank, packet: &Packet) {
        let peer = self.peers.entry(to).or_default();
        if peer.outbox.is_empty() {
            self.due.push(to);
        }
        // The rest can wait until the peer next communicates, and must not slow its computing.
        peer.is_urgent |= !matches!(
            packet,
            Packet::Seen(_)
                | Packet::Accesses { .. }
                | Packet::Letter { .. }
                | Packet::Signal { .. }
        );
        peer.is_addressed = true;
        let start = peer.outbox.len();
        peer.outbox.extend([0; HEADER]);
        peer.outbox = postcard::to_extend(packet, std::mem::take(&mut peer.outbox))
            .expect("a packet is plain data, and a vector grows");
        let len = (peer.outbox.len() - start - HEADER) as u32;
        peer.outbox[start..][..HEADER].copy_from_slice(&len.to_ne_bytes());
    }

    /// Sends the packet that `make` builds around the stamp for `moment`.
    pub(super) fn send_at(
        &mut self,
        to: Rank,
        moment: &Moment,
        make: impl FnOnce(Stamp) -> Packet,
    ) {
        let told = &mut self.peers.entry(to).or_default().told;
        if !Arc::ptr_eq(told, &moment.seen) {
            *told = moment.seen.clone();
            self.send(to, &Packet::Seen(Clock::clone(&moment.seen)));
        }
        self.send(to, &make(moment.own));
    }

    /// The moment that `own` stands for, in the packet from `peer` that is being handled.
    pub(super) fn moment(&mut self, peer: Rank, own: Stamp) -> Moment {
        Moment { seen: self.peers.entry(peer).or_default().heard.clone(), own }
    }

    pub(super) fn hear(&mut self, peer: Rank, seen: Clock) {
        self.peers.entry(peer).or_default().heard = seen.into();
    }

    /// Whether packets should leave before the rank's next step.
    pub(super) fn is_pressing(&self) -> bool {
        let presses = |peer: &Peer| peer.is_urgent || peer.outbox.len() > KEPT_BYTES / 2;
        self.due.iter().any(|peer| presses(&self.peers[peer]))
    }

    pub(super) fn flush(&mut self, courier: &mut Courier<'_>) {
        for rank in self.due.drain(..) {
            let peer = self.peers.entry(rank).or_default();
            courier.send(rank, &peer.outbox, std::mem::take(&mut peer.is_urgent));
            peer.outbox.clear();
            peer.outbox.shrink_to(KEPT_BYTES);
        }
    }

    /// The packets that `bytes` complete.
    pub(super) fn receive(&mut self, from: Rank, bytes: &[u8]) -> Result<Vec<Packet>> {
        let inbox = &mut self.peers.entry(from).or_default().inbox;
        inbox.extend_from_slice(bytes);
        let (mut rest, mut packets) = (&inbox[..], Vec::new());
        while let Some((header, body)) = rest.split_first_chunk()
            && let Some((packet, after)) =
                body.split_at_checked(u32::from_ne_bytes(*header) as usize)
        {
            packets.push(postcard::from_bytes(packet).map_err(|why| {
                let why = format_args!("rank {from}'s race checker sent a bad packet: {why}");
                Error::new(ErrorClass::Other, why)
            })?);
            rest = after;
        }
        inbox.drain(..inbox.len() - rest.len());
        if inbox.is_empty() {
            inbox.shrink_to(KEPT_BYTES);
        }
        Ok(packets)
    }

    /// The peers that have been sent something since the last call.
    pub(super) fn take_addressed(&mut self) -> Vec<Rank> {
        let peers = self.peers.iter_mut();
        peers
            .filter_map(|(&rank, it)| std::mem::take(&mut it.is_addressed).then_some(rank))
            .collect()
    }
}
