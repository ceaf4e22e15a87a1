//! What the ranks of a new window tell one another, and the ways of working that follow from it.

use bytemuck::{Pod, Zeroable};
use farside_transport::{AtomicOp, Key, LocalSpan, Scalar, memory_of_machine};

use super::{Accumulate, Atomicity, Flavor, Options};
use crate::engine::Engine;
use crate::error::bail;
use crate::{Comm, Error, ErrorClass, Result};

/// What a rank tells the others about its side of a window.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Card {
    /// [`STAMP`] plus its rank, which tells it from the data of some other collective.
    stamp: u64,
    pub(super) key: Key,
    pub(super) control_key: Key,
    pub(super) control_offset: u64,
    /// Where its memory starts in a shared window's block.
    pub(super) shared_offset: u64,
    /// Where its memory starts in its process.
    pub(super) address: u64,
    pub(super) len: u64,
    pub(super) unit: u64,
    /// All the memory of its machine.
    pub(super) machine: u64,
    /// How many windows it had made before.
    pub(super) serial: u64,
    /// What it calls the window.
    pub(super) window: u32,
    flags: u32,
}

const STAMP: u64 = 0x5749_4e44 << 32;

const FAILED: u32 = 1;
pub(super) const WORDS: u32 = 1 << 2;
/// Ranks that map memory can map this rank's.
const MAPPABLE: u32 = 1 << 3;
/// It maps the memory of all the window's ranks.
pub(super) const MAPS_ALL: u32 = 1 << 4;
/// The transport's atomics reach all ranks from here, and neither a CPU's nor orders are cheaper.
const HAS_ATOMICS: u32 = 1 << 5;
/// Its puts, gets and atomics need nothing of the target's CPU.
const OFFLOADED: u32 = 1 << 6;
/// Its puts and gets reach the other ranks' memory of this flavor.
const REACHES_ALL: u32 = 1 << 7;
/// It asks for [`Accumulate::Origin`].
const WANTS_ORIGIN: u32 = 1 << 8;
/// It wants no window at all without that.
const NEEDS_ORIGIN: u32 = 1 << 9;
const FLAVOR_SHIFT: u32 = 16;

impl Card {
    /// This rank's card for `window`, whose `memory` peers reach with `key`.
    pub(super) fn new(
        (engine, comm): (&mut Engine, &Comm),
        window: u32,
        (flavor, memory, key): (Flavor, LocalSpan, Key),
        unit: usize,
        options: &Options,
    ) -> Self {
        let (link, alone) = (&engine.link, comm.size() == 1);
        let peers = || (0..comm.size()).map(|rank| comm.group().world_rank(rank));
        let has_atomics = |peer| {
            let has = |op| link.transport.supports_atomic(peer, Scalar::U64, op);
            let caps = link.caps(peer);
            let beats_orders = caps.offloaded || caps.pack_below <= 8;
            // Beside shared memory, it is the network that does the atomics.
            let reach = flavor != Flavor::Created || caps.reaches_registered || caps.maps_memory;
            beats_orders && reach && has(AtomicOp::Sum) && has(AtomicOp::CompareSwap)
        };
        let reaches = |peer| peer == comm.runtime().rank() || link.caps(peer).reaches_registered;
        let (mappable, reaches_all) = match flavor {
            Flavor::Allocated | Flavor::Shared => (true, true),
            Flavor::Created => {
                (alone || memory.len == 0 || engine.heap.holds(memory), peers().all(reaches))
            }
            Flavor::Dynamic => (false, false),
        };
        let maps_all = alone || peers().all(|peer| link.caps(peer).maps_memory);
        let settings = comm.runtime().settings();
        // That way needs the transport's own puts, which fail on pages that trap.
        let wants_origin = options.accumulate.or(settings.accumulate) == Some(Accumulate::Origin)
            && settings.check != Some(farside_transport::Check::Trap);
        // The job's setting is about ordinary windows, and must not break a library's others.
        let is_ordinary = !options.words && flavor != Flavor::Dynamic;
        let flags = [
            (WORDS, options.words),
            (MAPPABLE, mappable),
            (MAPS_ALL, maps_all),
            (HAS_ATOMICS, !maps_all && peers().all(has_atomics)),
            (OFFLOADED, peers().all(|peer| link.caps(peer).offloaded)),
            (REACHES_ALL, reaches_all),
            (WANTS_ORIGIN, wants_origin),
            (NEEDS_ORIGIN, wants_origin && (is_ordinary || options.accumulate.is_some())),
        ];
        let control = engine.exposures.own(window).control;
        Self {
            key,
            control_key: control.key,
            control_offset: control.offset as u64,
            address: memory.base.addr() as u64,
            len: memory.len as u64,
            unit: unit as u64,
            machine: if flavor == Flavor::Allocated { memory_of_machine() } else { 0 },
            serial: engine.watch.number_window(),
            window,
            flags: flags
                .iter()
                .filter(|flag| flag.1)
                .fold((flavor as u32) << FLAVOR_SHIFT, |all, flag| all | flag.0),
            ..Self::zeroed()
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn has(&self, flags: u32) -> bool {
        self.flags & flags == flags
    }
}

/// Collective: all ranks' cards, or an error on every rank if one has an error instead of a card.
/// A second exchange for one window is checked against the `earlier` cards.
pub(super) fn exchange(comm: &Comm, mine: Result<Card>, earlier: &[Card]) -> Result<Vec<Card>> {
    let card = *mine.as_ref().unwrap_or(&Card { flags: FAILED, ..Card::zeroed() });
    let cards = comm.all_gather_values(Card { stamp: STAMP + comm.rank() as u64, ..card })?;
    // Trusting other bytes would let this rank write memory that was never exposed.
    let is_foreign = |(rank, card): (usize, &Card)| {
        let other_window = earlier.get(rank).is_some_and(|it| it.window != card.window);
        card.stamp != STAMP + rank as u64 || other_window && !card.has(FAILED)
    };
    if let Some(rank) = cards.iter().enumerate().position(is_foreign) {
        mine?;
        bail!(Other, "rank {rank} is in another collective call than the making of this window");
    }
    if cards.iter().any(|card| card.has(FAILED)) {
        share_failure(comm, mine.map(drop))?;
    }
    Ok(cards)
}

/// Collective: this rank's error, or else that of the first rank that has one. Whichever rank then
/// ends the job can say why.
pub(super) fn share_failure(comm: &Comm, mine: Result<()>) -> Result<()> {
    // One for an error or two for want of memory, then the text, then zeros.
    let mut note = [0u8; 256];
    if let Err(error) = &mine {
        note[0] = 1 + u8::from(error.class() == ErrorClass::NoMem);
        note[1..].iter_mut().zip(error.to_string().bytes()).for_each(|(to, from)| *to = from);
    }
    let notes = comm.all_gather_values(note)?;
    mine?;
    let Some(rank) = notes.iter().position(|note| note[0] != 0) else { return Ok(()) };
    let class = if notes[rank][0] == 2 { ErrorClass::NoMem } else { ErrorClass::Other };
    let why = String::from_utf8_lossy(&notes[rank][1..]);
    let why = why.trim_end_matches('\0');
    Err(Error::new(class, format_args!("rank {rank} could not make its part of the window: {why}")))
}

/// How a window works. Every rank draws the same from the cards.
#[derive(Clone, Copy)]
pub(super) struct Ways {
    pub(super) atomicity: Atomicity,
    pub(super) accumulate: Accumulate,
    pub(super) all_direct: bool,
    pub(super) transport_locks: bool,
    pub(super) has_nic: bool,
}

impl Ways {
    pub(super) fn agree(cards: &[Card], flavor: Flavor, backend: &str) -> Result<Self> {
        check_agreement(cards)?;
        let all = |flags| cards.iter().all(|card| card.has(flags));
        let (all_direct, has_nic) = (all(MAPS_ALL | MAPPABLE), all(HAS_ATOMICS | OFFLOADED));
        let obstacle = if all_direct {
            None
        } else if flavor == Flavor::Dynamic {
            Some("only the target of a dynamic window knows what is attached".into())
        } else if !all(REACHES_ALL) || all(MAPS_ALL | WORDS) {
            Some(format!(
                "the backend {backend} needs the target's CPU for memory that Farside did not allocate"
            ))
        } else if !all(MAPS_ALL) && !has_nic {
            Some(format!("the backend {backend} has no atomics that work without the target's CPU"))
        } else {
            None
        };
        let accumulate = match obstacle {
            None if all(WANTS_ORIGIN) => Accumulate::Origin,
            Some(why) if cards.iter().any(|card| card.has(NEEDS_ORIGIN)) => bail!(
                Unsupported,
                "the window cannot accumulate at the origin, since {why}; set FARSIDE_ACCUMULATE, \
                 or the window's farside_accumulate, to 'target'"
            ),
            _ => Accumulate::Target,
        };
        let atomicity = match all(WORDS) {
            false if has_nic && accumulate == Accumulate::Origin => Atomicity::TransportLocked,
            false => Atomicity::Locked,
            true if all(HAS_ATOMICS) && flavor != Flavor::Dynamic => Atomicity::TransportWords,
            true => Atomicity::CpuWords,
        };
        let transport_locks = has_nic || atomicity == Atomicity::TransportWords;
        Ok(Self { atomicity, accumulate, all_direct, transport_locks, has_nic })
    }
}

fn check_agreement(cards: &[Card]) -> Result<()> {
    let differs =
        |mask: u32| cards.iter().position(|card| (card.flags ^ cards[0].flags) & mask != 0);
    if let Some(rank) = differs(u32::MAX << FLAVOR_SHIFT) {
        bail!(RmaFlavor, "ranks 0 and {rank} are making different kinds of window");
    }
    if let Some(rank) = differs(WORDS) {
        bail!(Arg, "only one of ranks 0 and {rank} asks for a word window");
    }
    if let Some(rank) = differs(WANTS_ORIGIN) {
        bail!(Arg, "only one of ranks 0 and {rank} asks to accumulate at the origin");
    }
    Ok(())
}
