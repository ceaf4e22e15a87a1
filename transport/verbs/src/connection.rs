//! The two queue pairs towards one peer, and what is needed to join them to the peer's.
#![allow(unsafe_code)]

use std::io;

use bytemuck::{Pod, Zeroable};
use farside_transport::Rank;
use ibverbs_sys::{self as sys, ibv_qp_attr_mask as Mask, ibv_qp_state as State};

use crate::adapter::{Adapter, Registration};
use crate::handle::Handle;
use crate::lane::{Capacity, Lane};
use crate::one_sided::Target;
use crate::queues::{self, Kind, Queues};

const ONE_SIDED_DEPTH: u32 = 128;
const SIGNAL_EVERY: u32 = 32;
const MESSAGE_DEPTH: u32 = 16;
/// The most gets and atomics that one queue pair has on the wire.
const MOST_READS: i32 = 16;

/// A packet is sent again after 4.096 µs × 2^17 = 0.54 s.
const ACK_TIMEOUT: u8 = 17;
/// So a peer is given up after about 4 s. Soft-RoCE takes 7 to mean for ever.
const RETRIES: u8 = 6;
/// A peer that has no receive posted is alive, and is waited for without end.
const FOR_EVER: u8 = 7;
/// The code for 0.64 ms between those attempts.
const NOT_READY_PAUSE: u8 = 12;
const HOP_LIMIT: u8 = 64;
const RESOLVE_ATTEMPTS: usize = 5;

/// A rank's address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Card {
    gid: [u8; 16],
    /// The key of a byte that flushes read.
    flushed_byte: [u64; 2],
    /// The queue pair that takes greetings.
    pub(crate) greeter: u32,
    lid: u16,
    mtu: u8,
    /// How many gets and atomics of one peer it serves at once.
    reads: u8,
    features: u64,
}

impl Card {
    pub(crate) const ETHERNET: u64 = 1;
    pub(crate) const ATOMICS: u64 = 2;
    /// Its CPU stores what arrives before acknowledging it. An adapter may acknowledge a write that
    /// is still on its way across the bus.
    pub(crate) const STORES_FIRST: u64 = 4;
    const GLOBAL_ROUTE: u64 = 8;

    pub(crate) fn new(adapter: &Adapter, greeter: u32, flushed: &Registration) -> Self {
        let port = &adapter.port;
        let mut card = Self {
            gid: port.gid.address.octets(),
            flushed_byte: Target::words(flushed),
            greeter,
            lid: port.attributes.lid,
            mtu: port.attributes.active_mtu as u8,
            reads: adapter.limits().max_qp_rd_atom.min(MOST_READS) as u8,
            features: 0,
        };
        card.set(Self::ETHERNET, port.is_ethernet());
        card.set(Self::ATOMICS, adapter.has_atomics());
        card.set(Self::STORES_FIRST, port.device.is_software());
        card.set(Self::GLOBAL_ROUTE, port.needs_global_route());
        card
    }

    #[inline]
    pub(crate) fn has(&self, feature: u64) -> bool {
        self.features & feature != 0
    }

    pub(crate) fn set(&mut self, feature: u64, is_present: bool) {
        self.features = self.features & !feature | if is_present { feature } else { 0 };
    }

    /// For people.
    pub(crate) fn location(&self) -> String {
        match self.has(Self::ETHERNET) {
            true => std::net::Ipv6Addr::from(self.gid).to_canonical().to_string(),
            false => format!("LID {}", self.lid),
        }
    }

    /// The way there from `adapter`.
    fn route(&self, adapter: &Adapter) -> sys::ibv_ah_attr {
        let port = &adapter.port;
        let is_same_subnet = self.gid[..8] == port.gid.address.octets()[..8];
        let is_global =
            port.needs_global_route() || self.has(Self::GLOBAL_ROUTE) || !is_same_subnet;
        sys::ibv_ah_attr {
            grh: sys::ibv_global_route {
                dgid: sys::ibv_gid { raw: self.gid },
                sgid_index: port.gid.index,
                hop_limit: HOP_LIMIT,
                ..Default::default()
            },
            dlid: self.lid,
            is_global: is_global.into(),
            port_num: port.number,
            ..Default::default()
        }
    }
}

/// Makes a `call` that has the kernel find a RoCE peer's Ethernet address. That gives up after a
/// second, which a network may miss when a whole job connects at once.
fn resolving<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..RESOLVE_ATTEMPTS {
        match call() {
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {}
            outcome => return outcome,
        }
    }
    call()
}

/// The strongest kind of change that has been posted since the last flush.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Unflushed(u8);

impl Unflushed {
    pub(crate) const NOTHING: Self = Self(0);
    pub(crate) const WRITES: Self = Self(1);
    pub(crate) const ATOMICS: Self = Self(3);
}

pub(crate) struct Connection {
    pub(crate) one_sided: Lane,
    pub(crate) messages: Lane,
    /// For greetings.
    pub(crate) address: Handle<sys::ibv_ah>,
    /// What a flush has to confirm by reading.
    pub(crate) unflushed: Unflushed,
    /// The changes that need that: all, or none if the peer [stores first](Card::STORES_FIRST).
    needs_reading: Unflushed,
    pub(crate) flushed_byte: Target,
    pub(crate) is_joined: bool,
}

impl Connection {
    /// Queue pairs that are not yet joined to those of `peer`.
    pub(crate) fn new(
        queues: &Queues,
        capacity: Capacity,
        peer: Rank,
        card: &Card,
    ) -> io::Result<Box<Self>> {
        // Where a completion proves that a write is visible, every write asks for one.
        let (needs_reading, signal_every) = match card.has(Card::STORES_FIRST) {
            true => (Unflushed::NOTHING, 1),
            false => (Unflushed::ATOMICS, SIGNAL_EVERY),
        };
        let (adapter, whole) = (&queues.adapter, Capacity { pieces: 1, ..capacity });
        // SAFETY: the domain outlives every connection, and the handle is new.
        let address = resolving(|| unsafe {
            let address = sys::ibv_create_ah(adapter.domain.get(), &mut card.route(adapter));
            Handle::new(address, sys::ibv_destroy_ah)
        })?;
        Ok(Box::new(Self {
            one_sided: Lane::new(
                queues,
                (Kind::OneSided, peer),
                capacity,
                ONE_SIDED_DEPTH,
                signal_every,
            )?,
            messages: Lane::new(queues, (Kind::Message, peer), whole, MESSAGE_DEPTH, 1)?,
            address,
            unflushed: Unflushed::NOTHING,
            needs_reading,
            flushed_byte: Target::new(card.flushed_byte),
            is_joined: false,
        }))
    }

    /// What the peer passes to [`Self::join`].
    pub(crate) fn numbers(&self) -> [u32; 2] {
        [&self.one_sided, &self.messages].map(|lane| queues::number(&lane.queue_pair))
    }

    /// Makes the queue pairs ready for those `numbers` at `card`. Packets are numbered from a part of
    /// `secret`, so that stray ones from an earlier job are dropped.
    pub(crate) fn join(
        &mut self,
        adapter: &Adapter,
        card: &Card,
        numbers: [u32; 2],
        secret: u64,
    ) -> io::Result<()> {
        let (port, limits, first_packet) = (&adapter.port, adapter.limits(), secret as u32 >> 8);
        for (lane, number) in [&self.one_sided, &self.messages].into_iter().zip(numbers) {
            let attributes = sys::ibv_qp_attr {
                port_num: port.number,
                pkey_index: port.partition,
                qp_access_flags: adapter.full_access().0,
                ah_attr: card.route(adapter),
                path_mtu: port.attributes.active_mtu.min(card.mtu.into()),
                dest_qp_num: number,
                rq_psn: first_packet,
                sq_psn: first_packet,
                max_dest_rd_atomic: limits.max_qp_rd_atom.min(MOST_READS) as u8,
                max_rd_atomic: limits.max_qp_init_rd_atom.min(card.reads.into()) as u8,
                min_rnr_timer: NOT_READY_PAUSE,
                timeout: ACK_TIMEOUT,
                retry_cnt: RETRIES,
                rnr_retry: FOR_EVER,
                ..Default::default()
            };
            let to_start = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
            let to_receive = Mask::IBV_QP_AV
                | Mask::IBV_QP_PATH_MTU
                | Mask::IBV_QP_DEST_QPN
                | Mask::IBV_QP_RQ_PSN
                | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
                | Mask::IBV_QP_MIN_RNR_TIMER;
            let to_send = Mask::IBV_QP_SQ_PSN
                | Mask::IBV_QP_MAX_QP_RD_ATOMIC
                | Mask::IBV_QP_TIMEOUT
                | Mask::IBV_QP_RETRY_CNT
                | Mask::IBV_QP_RNR_RETRY;
            queues::advance(&lane.queue_pair, State::IBV_QPS_INIT, attributes, to_start)?;
            resolving(|| {
                queues::advance(&lane.queue_pair, State::IBV_QPS_RTR, attributes, to_receive)
            })?;
            queues::advance(&lane.queue_pair, State::IBV_QPS_RTS, attributes, to_send)?;
        }
        self.is_joined = true;
        Ok(())
    }

    /// A request that makes such a `change` is being posted.
    #[inline]
    pub(crate) fn note(&mut self, change: Unflushed) {
        self.unflushed.0 |= change.0 & self.needs_reading.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_late_answer_is_asked_for_again_and_not_for_ever() {
        let outcome = |errors: &[i32]| {
            let mut errors = errors.iter().map(|&code| io::Error::from_raw_os_error(code));
            resolving(|| errors.next().map_or(Ok(()), Err)).err()?.raw_os_error()
        };
        assert_eq!(outcome(&[libc::ETIMEDOUT; RESOLVE_ATTEMPTS - 1]), None);
        assert_eq!(outcome(&[libc::ETIMEDOUT; RESOLVE_ATTEMPTS]), Some(libc::ETIMEDOUT));
        assert_eq!(outcome(&[libc::EINVAL]), Some(libc::EINVAL));
    }
}
