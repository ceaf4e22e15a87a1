//! MPI's rules for the bounds of a datatype. Every `None` is an overflow.

use super::Element;

/// Two offsets whose difference fits an `isize`. Resizing can put `high` below `low`.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub(super) low: isize,
    pub(super) high: isize,
}

impl Interval {
    const ZERO: Self = Self { low: 0, high: 0 };

    #[inline]
    fn new(low: isize, high: isize) -> Option<Self> {
        high.checked_sub(low).map(|_| Self { low, high })
    }

    #[inline]
    pub(super) fn len(self) -> isize {
        self.high - self.low
    }

    /// The hull of `count` copies, which is not zero: the first moved by `offset`, and `stride`
    /// bytes apart.
    #[inline]
    pub(super) fn swept(self, offset: isize, count: usize, stride: isize) -> Option<Self> {
        let reach = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
        Self::new(
            self.low.checked_add(offset)?.checked_add(reach.min(0))?,
            self.high.checked_add(offset)?.checked_add(reach.max(0))?,
        )
    }

    fn hull(self, other: Self) -> Option<Self> {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }
}

/// What sets the nominal bounds. Among a datatype's members, only those of the last kind count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Nothing,
    Data,
    /// The markers that resizing leaves, which stick to every datatype built on it.
    Markers,
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// MPI's lower and upper bound.
    pub(super) nominal: Interval,
    /// The true bounds: zeros if there is no data.
    pub(super) data: Interval,
    pub(super) align: u8,
    source: Source,
}

impl Bounds {
    pub(super) const EMPTY: Self =
        Self { nominal: Interval::ZERO, data: Interval::ZERO, align: 1, source: Source::Nothing };

    pub(super) const fn of(element: Element) -> Self {
        Self {
            nominal: Interval { low: 0, high: element.extent() as isize },
            data: Interval { low: 0, high: element.width() as isize },
            align: element.align() as u8,
            source: Source::Data,
        }
    }

    /// Takes in `count` members, placed as for [`Interval::swept`].
    pub(super) fn include(
        &mut self,
        member: &Self,
        offset: isize,
        count: usize,
        stride: isize,
    ) -> Option<()> {
        if member.data.len() > 0 {
            let data = member.data.swept(offset, count, stride)?;
            self.data = if self.data.len() > 0 { self.data.hull(data)? } else { data };
            self.align = self.align.max(member.align);
        }
        if member.source >= self.source.max(Source::Data) {
            let nominal = member.nominal.swept(offset, count, stride)?;
            let joins = member.source == self.source;
            self.nominal = if joins { self.nominal.hull(nominal)? } else { nominal };
            self.source = member.source;
        }
        Some(())
    }

    /// With the extent rounded up to the alignment, as C pads a struct, unless markers fix it.
    pub(super) fn padded(self) -> Option<Self> {
        if self.source == Source::Markers {
            return Some(self);
        }
        let Interval { low, high } = self.nominal;
        let padding = (low - high).rem_euclid(self.align.into());
        Some(Self { nominal: Interval::new(low, high.checked_add(padding)?)?, ..self })
    }

    pub(super) fn resized(self, lower_bound: isize, extent: isize) -> Option<Self> {
        let nominal = Interval { low: lower_bound, high: lower_bound.checked_add(extent)? };
        Some(Self { nominal, source: Source::Markers, ..self })
    }
}
