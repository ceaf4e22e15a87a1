//! Put and get.
#![allow(unsafe_code)]

use farside_transport::{LocalSpan, Remote};

use super::route::Route;
use super::walk::{Stream, Walk, blocks};
use super::wire::{Action, Orders};
use super::{Flavor, Place, Window};
use crate::Result;
use crate::datatype::{self, Buffer};
use crate::error::bail;
use crate::link::Direction;

/// However cheap a post is, shorter blocks than this are better packed than posted one by one.
const LEAST_POSTED_BLOCK: usize = 256;

/// The target's side of an operation, checked as far as the origin can.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a> {
    pub(super) route: &'a Route,
    /// What the datatype's offsets count from, in bytes from the start of the target's memory.
    pub(super) offset: isize,
    pub(super) place: Place<'a>,
}

impl Checked<'_> {
    pub(super) fn walk(&self) -> Walk {
        Walk::new(self.place.datatype, self.place.count)
    }
}

impl Window {
    /// Writes `origin` to `target` (`MPI_Put`). The buffer can be reused after local completion.
    ///
    /// # Safety
    /// `origin` is readable until local completion.
    #[inline]
    pub unsafe fn put(&self, origin: Buffer<'_>, target: Place<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.transfer(Direction::Put, origin, target) }
            .map_err(|error| error.during(format_args!("put to rank {}", target.rank)))
    }

    /// Reads `target` into `origin` (`MPI_Get`). The data is there after local completion.
    ///
    /// # Safety
    /// `origin` is writable, and not otherwise used, until local completion.
    #[inline]
    pub unsafe fn get(&self, origin: Buffer<'_>, target: Place<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.transfer(Direction::Get, origin, target) }
            .map_err(|error| error.during(format_args!("get from rank {}", target.rank)))
    }

    /// Checks that `place`, which has data, lies in its rank's window.
    #[inline]
    pub(super) fn check_place<'a>(&'a self, place: Place<'a>) -> Result<Checked<'a>> {
        let Place { rank, disp, count, datatype } = place;
        let Some(span) = datatype.span(count) else {
            bail!(RmaRange, "{count} items of extent {} overflow any window", datatype.extent());
        };
        let offset = disp as i128 * self.targets[rank].unit as i128;
        let (start, end) = (offset + span.start as i128, offset + span.end as i128);
        if self.flavor == Flavor::Dynamic {
            if start < 0 || end > isize::MAX as i128 {
                bail!(RmaRange, "bytes {start}..{end} are not addresses");
            }
        } else if disp < 0 {
            bail!(Disp, "the displacement {disp} is negative");
        } else if start < 0 || end > self.cards[rank].len() as i128 {
            bail!(
                RmaRange,
                "bytes {start}..{end} exceed its {}-byte window",
                self.cards[rank].len()
            );
        }
        Ok(Checked { route: self.route(rank)?, offset: offset as isize, place })
    }

    /// # Safety
    /// As for [`put`](Self::put) or [`get`](Self::get).
    #[inline(always)]
    unsafe fn transfer(
        &self,
        direction: Direction,
        origin: Buffer<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            match self.transfer_plain(direction, origin, place) {
                Some(outcome) => outcome,
                None => self.transfer_any(direction, origin, place),
            }
        }
    }

    /// # Safety
    /// As for [`put`](Self::put) or [`get`](Self::get).
    #[inline(never)]
    unsafe fn transfer_any(
        &self,
        direction: Direction,
        origin: Buffer<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        self.check_access(place.rank)?;
        let (here, there) = (origin.len()?, place.in_memory(std::ptr::null_mut()).len()?);
        let (len, room) = if direction == Direction::Put { (here, there) } else { (there, here) };
        if len > room {
            bail!(Truncate, "{len} bytes do not fit the {room} that are to receive them");
        }
        if len == 0 {
            return Ok(());
        }
        let target = self.check_place(place)?;
        self.note_operation();
        if let Some(mapped) = target.route.mapped {
            let there = place.in_memory(mapped.base.wrapping_offset(target.offset));
            let (to, from) =
                if direction == Direction::Put { (there, origin) } else { (origin, there) };
            // SAFETY: `there` was checked to lie in the mapped window, the caller lends `origin`,
            // and the data fits. Overlap gives unspecified bytes, as all goes through `memory`.
            unsafe { datatype::copy(to, from) };
            return Ok(());
        }
        if len >= target.route.pack_below && is_worth_posting(origin, target, len) {
            let attached = self.find_attached(target)?;
            let fixed = target.route.remote.as_ref().map(|remote| (remote, target.offset));
            if let Some((remote, offset)) =
                attached.as_ref().map(|found| (&found.0, found.1)).or(fixed)
            {
                // SAFETY: the caller lends `origin` until local completion.
                return unsafe {
                    self.post_blocks(direction, origin, Checked { offset, ..target }, remote, len)
                };
            }
        }
        let mut stream = Stream::new(origin);
        let orders = match direction {
            Direction::Put => {
                Orders { operand: Some(&mut stream), ..Orders::new(Action::Put, len) }
            }
            Direction::Get => Orders { result: Some(&mut stream), ..Orders::new(Action::Get, len) },
        };
        // SAFETY: the caller lends `origin`, which has `len` bytes or more, until local completion.
        unsafe { self.order_checked(target, orders) }
    }

    /// Has the transport move the first `len` bytes, one contiguous piece at a time.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), and both sides have `len` bytes or more.
    unsafe fn post_blocks(
        &self,
        direction: Direction,
        origin: Buffer<'_>,
        target: Checked<'_>,
        remote: &Remote,
        mut len: usize,
    ) -> Result<()> {
        let (mut here, mut there, route) = (Stream::new(origin), target.walk(), target.route);
        while len > 0
            && let Some(run) = there.next(len)
        {
            len -= run.bytes();
            for block in blocks(run) {
                let mut offset = target.offset.wrapping_add(block) as usize;
                self.when_room(route, |channel, link| {
                    here.walk.for_next(run.len, |pieces| {
                        for piece in blocks(pieces) {
                            let local =
                                LocalSpan::new(origin.base.wrapping_offset(piece), pieces.len);
                            let owner =
                                channel.start_posted(route.window, direction == Direction::Put);
                            // SAFETY: the piece is part of `origin`, which the caller lends until
                            // local completion, and that waits for `owner` to be told.
                            unsafe { link.transfer(direction, local, remote, offset, owner) };
                            offset += pieces.len;
                        }
                    });
                })?;
            }
        }
        Ok(())
    }
}

/// Whether both sides start with blocks that are long enough for a post each.
fn is_worth_posting(origin: Buffer<'_>, target: Checked<'_>, len: usize) -> bool {
    let least = target.route.pack_below.max(LEAST_POSTED_BLOCK).min(len);
    [Walk::new(origin.datatype, origin.count), target.walk()]
        .iter_mut()
        .all(|walk| walk.next(len).is_some_and(|run| run.len >= least))
}

impl<'a> Place<'a> {
    #[inline]
    pub(super) fn in_memory(self, base: *mut u8) -> Buffer<'a> {
        Buffer { base, count: self.count, datatype: self.datatype }
    }
}
