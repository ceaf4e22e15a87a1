//! Making and freeing windows. Whatever fails on one rank fails on all.
#![allow(unsafe_code)]

use std::sync::Arc;

use bytemuck::Zeroable;
use farside_transport::{Key, LocalSpan};

use super::card::{Card, MAPS_ALL, WORDS, Ways, exchange, share_failure};
use super::exposure::Memory;
use super::flush::Completion;
use super::nasty::Nasty;
use super::route::Target;
use super::{Flavor, Options, Window};
use crate::engine::Engine;
use crate::error::bail;
use crate::observe::trace::Step;
use crate::{Comm, Result};

impl Window {
    /// Collective: a window on `len` new, zeroed bytes, addressed in units of `unit` bytes
    /// (`MPI_Win_allocate`).
    pub fn allocate(comm: &Comm, len: usize, unit: usize, options: &Options) -> Result<Self> {
        let memory = LocalSpan::new(std::ptr::null(), len);
        // SAFETY: no memory is lent.
        unsafe { Self::make(comm, Flavor::Allocated, memory, unit, options) }
    }

    /// Collective: as [`allocate`](Self::allocate), with all ranks' memory in one block, in rank
    /// order (`MPI_Win_allocate_shared`).
    pub fn allocate_shared(
        comm: &Comm,
        len: usize,
        unit: usize,
        options: &Options,
    ) -> Result<Self> {
        let memory = LocalSpan::new(std::ptr::null(), len);
        // SAFETY: no memory is lent.
        unsafe { Self::make(comm, Flavor::Shared, memory, unit, options) }
    }

    /// Collective: a window on the caller's memory (`MPI_Win_create`).
    ///
    /// # Safety
    /// `memory` stays valid until [`free`](Self::free) has freed the window, and peers may read and
    /// write it at any time until then.
    pub unsafe fn create(
        comm: &Comm,
        memory: LocalSpan,
        unit: usize,
        options: &Options,
    ) -> Result<Self> {
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { Self::make(comm, Flavor::Created, memory, unit, options) }
    }

    /// Collective: a window with no memory until some is [attached](Self::attach)
    /// (`MPI_Win_create_dynamic`).
    pub fn dynamic(comm: &Comm, options: &Options) -> Result<Self> {
        // SAFETY: no memory is lent.
        unsafe {
            Self::make(comm, Flavor::Dynamic, LocalSpan::new(std::ptr::null(), 0), 1, options)
        }
    }

    /// Checks that this rank has closed all its epochs, as it must before [`free`](Self::free).
    pub fn check_idle(&self) -> Result<()> {
        self.check_no_epoch().and_then(|()| self.check_not_posted())
    }

    /// Collective: waits until no rank uses the window, and frees it (`MPI_Win_free`). After an
    /// error its memory may still be exposed; [`check_idle`](Self::check_idle) finds, beforehand,
    /// the errors that a program can mend.
    pub fn free(self) -> Result<()> {
        self.check_idle().map_err(|error| error.during("free"))?;
        self.nasty.iter().for_each(|nasty| nasty.stop_timer());
        let settled = self.settle_all(Completion::Everything);
        self.last_barrier()?;
        self.trace(|window| Step::Freed { window })?;
        let window = self.cards[self.rank].window;
        self.runtime.with(|engine| engine.exposures.close(&mut *engine.link.transport, window))?;
        settled
    }

    /// # Safety
    /// For a created window, as for [`create`](Self::create).
    unsafe fn make(
        comm: &Comm,
        flavor: Flavor,
        mut memory: LocalSpan,
        unit: usize,
        options: &Options,
    ) -> Result<Self> {
        if comm.is_inter() {
            bail!(Comm, "a window cannot be made on an intercommunicator");
        }
        let runtime = comm.runtime();
        let mut opened = None;
        let mut make = || {
            let mine = runtime.with(|engine| {
                check_arguments(flavor, memory, unit, options)?;
                let window = engine.exposures.open(&mut *engine.link.transport, options.words)?;
                opened = Some(window);
                // SAFETY: the caller lends a created window's memory until it is freed, or until
                // it is closed below.
                let key = unsafe { expose(engine, window, flavor, &mut memory)? };
                Ok(Card::new((engine, comm), window, (flavor, memory, key), unit, options))
            })?;
            let mut cards = exchange(comm, mine, &[])?;
            let ways = Ways::agree(&cards, flavor, runtime.backend())?;
            match flavor {
                Flavor::Allocated => check_room(comm, &cards)?,
                Flavor::Shared => memory.base = share_block(comm, &mut cards)?,
                Flavor::Created | Flavor::Dynamic => {}
            }
            Ok((cards, ways))
        };
        match make() {
            Ok((cards, ways)) => {
                let assemble = |cards, nasty| {
                    Self::assemble(comm, (flavor, memory), cards, ways, options, nasty)
                };
                let seed = runtime.settings().nasty.filter(|_| options.checked);
                let nasty = seed.map(|seed| Nasty::new(assemble(cards.clone(), None), seed));
                let window = assemble(cards, nasty);
                window.note_opened();
                window.trace_opened()?;
                window.dawdle();
                Ok(window)
            }
            Err(error) => {
                if let Some(window) = opened {
                    runtime.with(|engine| {
                        engine.exposures.close(&mut *engine.link.transport, window)
                    })?;
                }
                Err(error)
            }
        }
    }

    fn assemble(
        comm: &Comm,
        (flavor, memory): (Flavor, LocalSpan),
        cards: Vec<Card>,
        Ways { atomicity, accumulate, all_direct, transport_locks, has_nic }: Ways,
        options: &Options,
        nasty: Option<Arc<Nasty>>,
    ) -> Self {
        let target = |card: &Card| {
            let unit = card.unit as usize;
            Target {
                unit,
                last_disp: card.len().checked_div(unit).unwrap_or(0),
                ..Target::default()
            }
        };
        let is_traced = comm.runtime().is_traced();
        let is_intercepted = is_traced || nasty.is_some();
        Self {
            targets: cards.iter().map(target).collect(),
            access: Default::default(),
            atomicity,
            all_direct,
            quick_locks: all_direct && !comm.runtime().is_observed() && !is_intercepted,
            flush_is_fence: all_direct && !comm.runtime().is_crowded() && !is_intercepted,
            transport_locks,
            has_nic,
            is_traced,
            is_intercepted,
            nasty,
            locks_held: Default::default(),
            flushes: Default::default(),
            fences: Default::default(),
            active: Default::default(),
            layout: super::control::Layout::new(comm.runtime().size()),
            runtime: comm.runtime().clone(),
            group: comm.group().clone(),
            rank: comm.rank(),
            deferred: Default::default(),
            cards: cards.into(),
            memory,
            flavor,
            options: Options { accumulate: Some(accumulate), ..*options },
        }
    }
}

fn check_arguments(
    flavor: Flavor,
    memory: LocalSpan,
    unit: usize,
    options: &Options,
) -> Result<()> {
    let LocalSpan { base, len } = memory;
    if unit == 0 {
        bail!(Disp, "a window's displacement unit cannot be 0");
    }
    if flavor != Flavor::Created || len == 0 {
        return Ok(());
    }
    if base.is_null() {
        bail!(Base, "a window of {len} bytes cannot start at a null address");
    }
    if base.addr().checked_add(len).is_none_or(|end| end > isize::MAX as usize) {
        bail!(Size, "{len} bytes from {base:p} pass the end of the address space");
    }
    if options.words && !base.addr().is_multiple_of(8) {
        bail!(Base, "a word window cannot start at {base:p}, which is not a multiple of 8");
    }
    Ok(())
}

/// Gives `window` its memory, and returns the key to it.
///
/// # Safety
/// For a created window, `memory` stays valid until the window is closed.
unsafe fn expose(
    engine: &mut Engine,
    window: u32,
    flavor: Flavor,
    memory: &mut LocalSpan,
) -> Result<Key> {
    let transport = &mut engine.link.transport;
    let region = match flavor {
        Flavor::Dynamic => {
            engine.exposures.own(window).memory = Memory::Attached(Default::default());
            return Ok(Key::zeroed());
        }
        Flavor::Allocated if memory.len > 0 => transport.allocate(memory.len)?,
        // SAFETY: the caller lends it until the window is closed, which releases it.
        Flavor::Created if memory.len > 0 => unsafe { transport.register(*memory)? },
        _ => return Ok(Key::zeroed()),
    };
    *memory = region.memory();
    let key = region.key();
    engine.exposures.own(window).memory = Memory::Fixed(Some(region));
    Ok(key)
}

/// Collective: checks that the parts of the ranks on each machine fit it together.
fn check_room(comm: &Comm, cards: &[Card]) -> Result<()> {
    let total: u128 = cards.iter().map(|card| u128::from(card.len)).sum();
    if cards.iter().all(|card| total <= card.machine.into()) {
        return Ok(());
    }
    let mine = cards[comm.rank()];
    let verdict = comm.runtime().with(|engine| {
        let near = |&(rank, _): &(usize, &Card)| {
            engine.link.caps(comm.group().world_rank(rank)).maps_memory
        };
        let here: u128 =
            cards.iter().enumerate().filter(near).map(|(_, card)| u128::from(card.len)).sum();
        if here > mine.machine.into() {
            bail!(
                NoMem,
                "the window needs {here} bytes on this machine, which has {}",
                mine.machine
            );
        }
        Ok(())
    })?;
    let lacks = comm.all_gather_values(u8::from(verdict.is_err()))?;
    if lacks.contains(&1) { share_failure(comm, verdict) } else { Ok(()) }
}

/// Collective: has rank 0 allocate one block for all, and returns where this rank's part starts.
fn share_block(comm: &Comm, cards: &mut [Card]) -> Result<*mut u8> {
    if let Some(rank) = cards.iter().position(|card| !card.has(MAPS_ALL)) {
        bail!(
            RmaShared,
            "rank {rank} shares memory with only some of the {} ranks; split by node first",
            cards.len()
        );
    }
    let mut total = 0u64;
    for card in cards.iter_mut() {
        card.shared_offset = total;
        total = total.saturating_add(card.len);
    }
    if let Some(rank) = cards.iter().position(|card| card.has(WORDS) && card.shared_offset % 8 != 0)
    {
        bail!(Size, "the sizes of a shared word window leave rank {rank}'s part unaligned");
    }
    let (runtime, mine) = (comm.runtime(), cards[comm.rank()]);
    let mut block = LocalSpan::new(std::ptr::null(), total.max(1) as usize);
    let allocated = runtime.with(|engine| {
        let mut card = mine;
        if comm.rank() == 0 {
            // SAFETY: no memory is lent.
            card.key = unsafe { expose(engine, mine.window, Flavor::Allocated, &mut block)? };
        }
        Ok(card)
    })?;
    let key = exchange(comm, allocated, cards)?[0].key;
    let mapped = runtime.with(|engine| {
        if comm.rank() != 0 {
            let mapping = engine.link.transport.import(comm.group().world_rank(0), key)?;
            let Some(base) = mapping.base().filter(|_| key.region_len() >= block.len) else {
                bail!(RmaShared, "rank 0's memory cannot be mapped")
            };
            block.base = base;
            engine.exposures.own(mine.window).memory = Memory::Borrowed { _mapping: mapping };
        }
        let mut card = mine;
        card.address = block.base.addr() as u64 + mine.shared_offset;
        Ok(card)
    })?;
    let placed = exchange(comm, mapped, cards)?;
    cards.iter_mut().zip(placed).for_each(|(card, placed)| card.address = placed.address);
    Ok(block.base.wrapping_add(mine.shared_offset as usize))
}
