//! Algorithms that combine packed items.
//!
//! Operands meet in rank order unless the operation commutes. Every rank that gets a result gets
//! the same bits: either one rank computes it, or all compute it from the same operands in the
//! same order.

use std::ops::Range;

use farside_transport::LocalSpan;

use super::plan::{Partition, Plan, doublings, place, wrap};
use super::schedule::Step;
use crate::{Group, Result};

/// From this many bytes, each rank reduces only a share of the items.
const SHARED_REDUCTION_BYTES: usize = 16 << 10;

/// What the algorithms need to know of a reduction.
#[derive(Clone, Copy)]
pub(super) struct Items {
    /// The bytes in one, which is not zero.
    pub(super) size: usize,
    pub(super) commute: bool,
}

/// A result so far. It starts as the input, which may be read-only, and then moves between two
/// homes, since an operation overwrites its right operand.
struct Partial {
    value: LocalSpan,
    homes: [LocalSpan; 2],
}

impl Partial {
    #[inline]
    fn vacant(&self) -> LocalSpan {
        self.homes[usize::from(self.value.base == self.homes[0].base)]
    }
}

impl Plan<'_> {
    #[inline]
    fn apply(&mut self, items: Items, input: LocalSpan, inout: LocalSpan) {
        self.push(Step::Reduce { input, inout, count: inout.len / items.size });
    }

    #[inline]
    fn partial(&mut self, input: LocalSpan, output: LocalSpan) -> Result<Partial> {
        Ok(Partial { value: input, homes: [output, self.scratch(input.len)?] })
    }

    /// Receives an operand from `peer` and combines it, on the left if it `precedes`.
    #[inline]
    fn absorb(
        &mut self,
        (team, items): (&Group, Items),
        partial: &mut Partial,
        peer: usize,
        precedes: bool,
    ) -> Result<()> {
        if precedes && partial.homes.iter().all(|home| home.base != partial.value.base) {
            self.copy(partial.homes[0], partial.value)?;
            partial.value = partial.homes[0];
        }
        let theirs = partial.vacant();
        self.receive(team, peer, theirs);
        self.wait();
        if precedes {
            self.apply(items, theirs, partial.value);
        } else {
            self.apply(items, partial.value, theirs);
            partial.value = theirs;
        }
        Ok(())
    }

    /// How to share `input` out, if it is worth it.
    #[inline]
    fn shares(items: Items, input: LocalSpan, ranks: usize) -> Option<Partition> {
        (input.len >= SHARED_REDUCTION_BYTES && items.commute && input.len / items.size >= ranks)
            .then(|| Partition::even(input.len / items.size, items.size, ranks))
    }

    /// Leaves the result in `output`, which the root alone has.
    pub(super) fn reduce(
        &mut self,
        team: &Group,
        items: Items,
        input: LocalSpan,
        output: Option<LocalSpan>,
        root: usize,
    ) -> Result<()> {
        let (me, size) = place(team);
        let work = output.map_or_else(|| self.scratch(input.len), Ok)?;
        if let Some(shares) = Self::shares(items, input, size).filter(|_| size > 2) {
            self.reduce_shares(team, items, input, work, &shares)?;
            if me != root {
                self.send(team, root, shares.block(work, me));
            }
            for peer in (0..size).filter(|&peer| me == root && peer != root) {
                self.receive(team, peer, shares.block(work, peer));
            }
            self.wait();
            return Ok(());
        }
        // A binomial tree keeps rank order only if it is rooted at the first.
        let top = if items.commute { root } else { 0 };
        let from_top = wrap(me + size - top, size);
        let reach = if me == top { size } else { 1 << from_top.trailing_zeros() };
        let mut partial = self.partial(input, work)?;
        for distance in doublings(reach.min(size - from_top)) {
            self.absorb((team, items), &mut partial, wrap(me + distance, size), false)?;
        }
        match (me == top, me == root) {
            (true, true) => self.copy(work, partial.value)?,
            (true, false) => self.send(team, root, partial.value),
            (false, _) => self.send(team, wrap(me + size - reach, size), partial.value),
        }
        self.wait();
        if me == root && me != top {
            self.receive(team, top, work);
            self.wait();
        }
        Ok(())
    }

    #[inline]
    pub(super) fn all_reduce(
        &mut self,
        team: &Group,
        items: Items,
        input: LocalSpan,
        output: LocalSpan,
    ) -> Result<()> {
        let (me, size) = place(team);
        if let Some(shares) = Self::shares(items, input, size) {
            self.reduce_shares(team, items, input, output, &shares)?;
            self.circulate(team, output, &shares, None);
            return Ok(());
        }
        // Recursive doubling needs a power of two, so the first ranks pair up and the odd one of
        // each pair acts for both.
        let actors = 1 << size.ilog2();
        let pairs = size - actors;
        let is_paired = me < 2 * pairs;
        if is_paired && me % 2 == 0 {
            self.send(team, me + 1, input);
            self.wait();
            self.receive(team, me + 1, output);
            self.wait();
            return Ok(());
        }
        let mut partial = self.partial(input, output)?;
        if is_paired {
            self.absorb((team, items), &mut partial, me - 1, true)?;
        }
        let role = if is_paired { me / 2 } else { me - pairs };
        for bit in doublings(actors) {
            let other = role ^ bit;
            let peer = if other < pairs { 2 * other + 1 } else { other + pairs };
            self.send(team, peer, partial.value);
            self.absorb((team, items), &mut partial, peer, peer < me)?;
        }
        if is_paired {
            self.send(team, me - 1, partial.value);
        }
        self.copy(output, partial.value)
    }

    /// Leaves each rank's block of the result in its block of `work`, which may be `input`.
    pub(super) fn reduce_shares(
        &mut self,
        team: &Group,
        items: Items,
        input: LocalSpan,
        work: LocalSpan,
        shares: &Partition,
    ) -> Result<()> {
        let (me, size) = place(team);
        if !items.commute {
            return self.all_reduce(team, items, input, work);
        }
        // A rank answers for the `held` blocks from its own on, round the ring. In each round it
        // passes the far half to the rank where that half starts.
        let (mut held, mut source) = (size, input);
        let spare =
            if size > 2 || input.base == work.base { self.scratch(input.len)? } else { work };
        while held > 1 {
            let (kept, passed) = (held.div_ceil(2), held / 2);
            let (to, from) = (wrap(me + kept, size), wrap(me + size - kept, size));
            // While the input is apart from the work, it is the operand and need not be copied.
            let (landing, operand) =
                if source.base == work.base { (spare, spare) } else { (work, source) };
            let part = |whole, arc: &Range<usize>| shares.blocks(whole, arc.clone());
            for arc in shares.arcs(to, passed) {
                self.send(team, to, part(source, &arc));
            }
            for arc in shares.arcs(me, passed) {
                self.receive(team, from, part(landing, &arc));
            }
            for arc in shares.arcs(wrap(me + passed, size), kept - passed) {
                self.copy(part(work, &arc), part(source, &arc))?;
            }
            self.wait();
            for arc in shares.arcs(me, passed) {
                self.apply(items, part(operand, &arc), part(work, &arc));
            }
            (held, source) = (kept, work);
        }
        self.copy(shares.block(work, me), shares.block(source, me))
    }

    /// Leaves in `output` the result over this rank and all before it, or if `exclusive` over only
    /// those before it, and then the first rank's is not touched.
    pub(super) fn scan(
        &mut self,
        team: &Group,
        items: Items,
        input: LocalSpan,
        output: LocalSpan,
        exclusive: bool,
    ) -> Result<()> {
        let (me, size) = place(team);
        let mut partial = self.partial(input, output)?;
        let first = usize::from(exclusive);
        if exclusive {
            // What follows is then an inclusive scan among all ranks but the first.
            if me + 1 < size {
                self.send(team, me + 1, input);
            }
            if me == 0 {
                return Ok(());
            }
            partial.value = partial.vacant();
            self.receive(team, me - 1, partial.value);
            self.wait();
        }
        for distance in doublings(size - first) {
            if me + distance < size {
                self.send(team, me + distance, partial.value);
            }
            if me >= first + distance {
                self.absorb((team, items), &mut partial, me - distance, true)?;
            }
        }
        self.wait();
        self.copy(output, partial.value)
    }
}
