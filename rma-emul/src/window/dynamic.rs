//! Dynamic windows. Only the target knows what it has attached, so it checks every order. An
//! origin that needs more than one order, or a key, asks first; nothing is cached that could go
//! stale.
#![allow(unsafe_code)]

use std::collections::btree_map::Entry;
use std::sync::PoisonError;

use bytemuck::Zeroable;
use farside_transport::{LocalSpan, Remote, Transport};

use super::exposure::{Attachments, Memory};
use super::flush::Completion;
use super::transfer::Checked;
use super::wire::{Attached, Orders};
use super::{Flavor, Window};
use crate::Result;
use crate::error::bail;
use crate::observe::trace::Step;

impl Window {
    /// Exposes `memory`, which peers then reach by its address (`MPI_Win_attach`).
    ///
    /// # Safety
    /// `memory` stays valid, and peers may read and write it at any time, until the window is
    /// freed, or until it is detached with no operation on it under way.
    pub unsafe fn attach(&self, memory: LocalSpan) -> Result<()> {
        let LocalSpan { base, len } = memory;
        let start = base.expose_provenance();
        self.with_attached(|Attachments { regions, empty }, transport| {
            let Some(end) = start.checked_add(len).filter(|&end| end <= isize::MAX as usize) else {
                bail!(Size, "{len} bytes from {base:p} pass the end of the address space");
            };
            if len == 0 {
                *empty.entry(start).or_default() += 1;
                return Ok(());
            }
            if base.is_null() {
                bail!(Base, "{len} bytes cannot be attached at a null address");
            }
            if let Some((&other, region)) = regions.range(..end).next_back()
                && other + region.memory().len > start
            {
                let other = other..other + region.memory().len;
                bail!(
                    RmaAttach,
                    "bytes {start:#x}..{end:#x} overlap {other:#x?}, which are attached"
                );
            }
            // SAFETY: the caller lends it until it is detached or the window freed, and either
            // releases it.
            regions.insert(start, unsafe { transport.register(memory)? });
            Ok(())
        })?;
        self.trace_mapped(self.rank, memory)
    }

    /// Withdraws the memory that was attached at `base` (`MPI_Win_detach`).
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.with_attached(|Attachments { regions, empty }, transport| {
            match empty.entry(base.addr()) {
                Entry::Occupied(count) if *count.get() == 1 => drop(count.remove()),
                Entry::Occupied(mut count) => *count.get_mut() -= 1,
                Entry::Vacant(_) => match regions.remove(&base.addr()) {
                    Some(region) => transport.release(region),
                    None => bail!(Base, "no memory is attached at {base:p}"),
                },
            }
            Ok(())
        })?;
        self.trace(|window| Step::Detached { window, start: base.addr() })
    }

    fn with_attached(
        &self,
        change: impl FnOnce(&mut Attachments, &mut dyn Transport) -> Result<()>,
    ) -> Result<()> {
        self.runtime.with(|engine| {
            match &mut engine.exposures.own(self.cards[self.rank].window).memory {
                Memory::Attached(attached) => change(attached, &mut *engine.link.transport),
                _ => {
                    bail!(RmaFlavor, "memory is attached to and detached from dynamic windows only")
                }
            }
        })?
    }

    /// Sends `orders` for the start of `target`, so that all of them are carried out or none.
    ///
    /// # Safety
    /// As for [`order`](Self::order).
    #[inline]
    pub(super) unsafe fn order_checked(
        &self,
        target: Checked<'_>,
        orders: Orders<'_>,
    ) -> Result<()> {
        if self.flavor == Flavor::Dynamic && !target.fits_one_order(orders.len) {
            self.check_attached(target)?;
        }
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.order(target, &mut target.walk(), orders) }
    }

    /// Asks the target of a dynamic window whether all of `target` is attached.
    pub(super) fn check_attached(&self, target: Checked<'_>) -> Result<()> {
        self.order_checks(target)?;
        self.settle(target.route, Completion::Local)
    }

    /// On a dynamic window: the region that holds all of `target`, if one does and the transport
    /// reaches it, and what the datatype's offsets count from in it.
    pub(super) fn find_attached(&self, target: Checked<'_>) -> Result<Option<(Remote, isize)>> {
        let (route, place) = (target.route, target.place);
        let (Flavor::Dynamic, Some(span)) = (self.flavor, place.datatype.span(place.count)) else {
            return Ok(None);
        };
        let mut found = Attached::zeroed();
        // SAFETY: `found` outlives the wait for local completion, and if that wait fails nothing
        // writes it any more.
        unsafe {
            self.order_look_up(route, target.offset + span.start, span.len(), &raw mut found)?
        };
        self.settle(route, Completion::Local)?;
        if found.key.region_len() == 0 {
            return Ok(None);
        }
        let mut last = route.last_attached.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|remote| remote.key() != found.key) {
            *last = self.runtime.with(|engine| {
                let remote = engine.link.transport.import(route.peer, found.key)?;
                let reached =
                    remote.base().is_some() || engine.link.caps(route.peer).reaches_registered;
                Ok::<_, crate::Error>(reached.then_some(remote))
            })??;
        }
        Ok(last.clone().map(|remote| (remote, target.offset - found.start as isize)))
    }
}

impl Checked<'_> {
    /// Whether its first `len` bytes can travel as one order, which the target refuses whole.
    #[inline]
    pub(super) fn fits_one_order(&self, len: usize) -> bool {
        len <= self.route.longest_order && self.place.datatype.run(self.place.count).is_some()
    }
}
