//! This endpoint's memory: who has borrowed it, what they ask of it, and when it can be freed.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memmap2::{MmapRaw, UncheckedAdvice};

use super::Engine;
use super::wire::{MOST_NOTIFICATIONS, Message, Reason};
use crate::endpoint::Notification;
use crate::endpoint::bytes::{Bytes, check_range, footprint};
use crate::endpoint::pending::Queue;
use crate::system::{check_room, map_zeros};
use crate::{Atomic, AtomicOp, Key, LocalSpan, Rank, Region, Result, Scalar, random_word};

pub(super) struct Exposure {
    pub(super) bytes: Arc<Bytes>,
    region: Region,
    /// Its pages, unless the transport has allocated them.
    pages: Option<MmapRaw>,
    /// A stream's ring has none, and cannot be borrowed by key.
    notifications: Option<Arc<Queue<Notification>>>,
    borrowers: BTreeSet<Rank>,
    /// Nothing in this process uses it.
    pub(super) is_released: bool,
    /// A borrower was given up on, and a put of its may be under way for ever.
    is_haunted: bool,
}

/// A transport that serves peers in software checks a key as a transfer begins, and so may touch
/// memory after its release. Such addresses are therefore never unmapped, though their pages are freed.
#[derive(Default)]
pub(super) struct Exposed {
    pub(super) regions: BTreeMap<u64, Exposure>,
    /// Zeroed, by length, to be exposed again.
    spare: BTreeMap<usize, Vec<MmapRaw>>,
    retired: Vec<MmapRaw>,
}

impl Exposed {
    pub(super) fn notifications(&self) -> Vec<Arc<Queue<Notification>>> {
        self.regions.values().filter_map(|it| it.notifications.clone()).collect()
    }

    fn pages(&mut self, len: usize) -> Result<MmapRaw> {
        // Eight lengths for each power of two.
        let len =
            len.next_multiple_of((len.next_power_of_two() / 16).max(rustix::param::page_size()));
        self.spare.get_mut(&len).and_then(Vec::pop).map_or_else(|| map_zeros(len), Ok)
    }

    fn recycle(&mut self, pages: MmapRaw, is_haunted: bool) {
        // SAFETY: nothing in this process uses the pages, and no reference to them ever existed.
        let is_zeroed = unsafe { pages.unchecked_advise(UncheckedAdvice::DontNeed) }.is_ok();
        if is_zeroed && !is_haunted {
            self.spare.entry(pages.len()).or_default().push(pages);
        } else {
            self.retired.push(pages);
        }
    }
}

impl Engine {
    /// Returns the name of a new region, and its bytes, which are valid until it is released.
    pub(in crate::endpoint) fn expose(
        &mut self,
        len: usize,
        notifications: Option<Arc<Queue<Notification>>>,
    ) -> Result<(u64, Arc<Bytes>)> {
        self.failure.clone().map_or(Ok(()), Err)?;
        check_room(len)?;
        let (name, whole) = (random_word()?, footprint(len).expect("the machine has that much"));
        let (region, pages) = if self.caps.offloaded || !self.caps.reaches_registered {
            (self.transport.with(|it| it.allocate(whole))?, None)
        } else {
            let pages = self.exposed.pages(whole)?;
            let span = LocalSpan::new(pages.as_ptr(), whole);
            // SAFETY: the pages stay mapped until the transport has been dropped.
            (self.transport.with(|it| unsafe { it.register(span) })?, Some(pages))
        };
        // SAFETY: the region has the footprint, and is freed only once its user has released it.
        let bytes = Arc::new(unsafe { Bytes::new(region.memory().base, len) }?);
        bytes.set_live(true);
        let (borrowers, is_released, is_haunted) = Default::default();
        let exposure = Exposure {
            bytes: bytes.clone(),
            region,
            pages,
            notifications,
            borrowers,
            is_released,
            is_haunted,
        };
        self.exposed.regions.insert(name, exposure);
        Ok((name, bytes))
    }

    /// Nothing in this process will touch the region again, but for the links that have borrowed it.
    pub(in crate::endpoint) fn release(&mut self, region: u64) {
        let Some(exposure) = self.exposed.regions.get_mut(&region) else { return };
        exposure.bytes.set_live(false);
        exposure.is_released = true;
        if exposure.notifications.is_some() {
            for rank in exposure.borrowers.clone() {
                self.send(rank, Message::Recall { region }, &[]);
            }
        }
        self.free_if_unwanted(region);
    }

    fn free_if_unwanted(&mut self, region: u64) {
        let is_unwanted = |it: &Exposure| it.is_released && it.borrowers.is_empty();
        if self.exposed.regions.get(&region).is_some_and(is_unwanted)
            && let Some(Exposure { region, pages, is_haunted, .. }) =
                self.exposed.regions.remove(&region)
        {
            self.transport.tell(|it| it.release(region));
            pages.into_iter().for_each(|pages| self.exposed.recycle(pages, is_haunted));
        }
    }

    /// Keeps a region for a link, and returns the transport's key.
    pub(super) fn start_loan(&mut self, rank: Rank, region: u64) -> Key {
        *self.link(rank).loans.entry(region).or_default() += 1;
        let exposure = self.exposed.regions.get_mut(&region).expect("the region is exposed");
        exposure.borrowers.insert(rank);
        exposure.region.key()
    }

    pub(super) fn end_loan(&mut self, rank: Rank, region: u64, is_abandoned: bool) {
        if let Some(exposure) = self.exposed.regions.get_mut(&region) {
            exposure.borrowers.remove(&rank);
            exposure.is_haunted |= is_abandoned;
            self.free_if_unwanted(region);
        }
    }

    /// The region called `name`, if peers may use it.
    fn live(&self, name: u64) -> Option<(&Bytes, &Arc<Queue<Notification>>)> {
        let exposure = self.exposed.regions.get(&name).filter(|it| !it.is_released)?;
        Some((&exposure.bytes, exposure.notifications.as_ref()?))
    }

    pub(super) fn lend(&mut self, rank: Rank, region: u64, len: u64) {
        if self.live(region).is_none_or(|(bytes, _)| bytes.len() as u64 != len) {
            return self.reply(rank, Err(Reason::UnknownKey), &[]);
        }
        let key = self.start_loan(rank, region);
        self.reply(rank, Ok(0), bytemuck::bytes_of(&key));
    }

    pub(super) fn given_back(&mut self, rank: Rank, region: u64) -> Option<()> {
        // The link's pipe uses its ring until the link ends.
        let link = Some(self.link(rank)).filter(|link| link.ring != Some(region))?;
        let count = link.loans.get_mut(&region)?;
        *count -= 1;
        if *count == 0 {
            link.loans.remove(&region);
            self.end_loan(rank, region, false);
        }
        Some(())
    }

    /// Carries out an atomic or a notification. Returns nothing if the peer should have refused it.
    pub(super) fn serve(&mut self, rank: Rank, question: Message, data: &[u8]) -> Option<()> {
        let (Message::Atomic { region, .. } | Message::Notify { region, .. }) = question else {
            return None;
        };
        let outcome = match (self.live(region), question) {
            (Some((bytes, _)), Message::Atomic { offset, scalar, op, operand, compare, .. }) => {
                let scalar = *Scalar::ALL.iter().find(|&&it| it as u64 == scalar)?;
                let op = *AtomicOp::ALL.iter().find(|&&it| it as u64 == op)?;
                Ok(bytes
                    .atomic(Atomic { offset: offset as usize, scalar, op, operand, compare })
                    .ok()?)
            }
            (Some((bytes, queue)), Message::Notify { offset, len, tag, .. }) => {
                let (offset, len, queue) = (offset as usize, len as usize, queue.clone());
                check_range("put", offset, len, bytes.len()).ok()?;
                let data = Some(data).filter(|data| data.is_empty() || data.len() == len)?;
                bytes.write("put", offset, data).ok()?;
                if queue.len() < MOST_NOTIFICATIONS {
                    queue.push(Ok(Notification { tag, offset, len }));
                    self.later(move || queue.wake());
                    Ok(0)
                } else {
                    Err(Reason::Unheeded)
                }
            }
            _ => Err(Reason::Released),
        };
        self.reply(rank, outcome, &[]);
        Some(())
    }
}
