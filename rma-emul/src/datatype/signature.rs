//! The sequence of elements in a datatype, without their places.

use std::sync::Arc;

use super::Element;
use super::children::{Children, Nested};

/// What data is measured in.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Bytes,
    /// MPI's basic elements, of which a pair has two.
    Basics,
}

/// An amount of data in each [`Unit`].
type Measure = [usize; 2];

/// One period of a sequence of elements. A datatype holds a whole number of periods.
#[derive(Clone)]
pub(super) enum Signature {
    Empty,
    Uniform(Element),
    Mixed(Measure, Arc<Children<Group>>),
}

/// Some periods of a signature.
pub(super) struct Group {
    periods: usize,
    signature: Signature,
}

impl Nested for Group {
    fn take_children(&mut self) -> Option<Arc<Children<Self>>> {
        match std::mem::replace(&mut self.signature, Signature::Empty) {
            Signature::Mixed(_, groups) => Some(groups),
            _ => None,
        }
    }
}

impl Group {
    fn measure(&self) -> Measure {
        self.signature.period().map(|amount| amount * self.periods)
    }
}

impl Signature {
    /// The signatures one after the other, each with its number of bytes. Those without bytes
    /// count only if there are no others.
    pub(super) fn concatenate<'a>(pieces: impl Iterator<Item = (&'a Self, usize)>) -> Self {
        let mut stretches: Vec<(&Self, usize)> = Vec::new();
        let mut unused = &Self::Empty;
        for (signature, bytes) in pieces {
            match stretches.last_mut() {
                _ if bytes == 0 => unused = signature,
                Some(last) if last.0.is(signature) => last.1 += bytes,
                _ => stretches.push((signature, bytes)),
            }
        }
        if stretches.len() < 2 {
            return stretches.first().map_or(unused, |only| only.0).clone();
        }
        let group = |(signature, bytes): (&Self, usize)| Group {
            periods: bytes / signature.period()[Unit::Bytes as usize],
            signature: signature.clone(),
        };
        let groups: Vec<Group> = stretches.into_iter().map(group).collect();
        let period = [0, 1].map(|unit| groups.iter().map(|group| group.measure()[unit]).sum());
        Self::Mixed(period, Children::new(groups))
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uniform(a), Self::Uniform(b)) => a == b,
            (Self::Mixed(_, a), Self::Mixed(_, b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    fn period(&self) -> Measure {
        match self {
            Self::Empty => [0, 0],
            Self::Uniform(element) => {
                [element.size(), 1 + usize::from(element.members().is_some())]
            }
            Self::Mixed(period, _) => *period,
        }
    }

    /// Measures in `to` the prefix of the repeated sequence that is `amount` long in `from`.
    /// `None` if it ends inside a basic element.
    pub(super) fn convert(&self, mut amount: usize, from: Unit, to: Unit) -> Option<usize> {
        let (from, to) = (from as usize, to as usize);
        let (mut signature, mut total) = (self, 0usize);
        while amount > 0 {
            let period = signature.period();
            total =
                total.checked_add(amount.checked_div(period[from])?.checked_mul(period[to])?)?;
            amount %= period[from];
            match signature {
                Self::Mixed(_, groups) => {
                    for group in groups.iter() {
                        let measure = group.measure();
                        if amount < measure[from] {
                            signature = &group.signature;
                            break;
                        }
                        amount -= measure[from];
                        total = total.checked_add(measure[to])?;
                    }
                }
                Self::Uniform(element) if amount > 0 => {
                    let value = [element.members()?[0].size(), 1];
                    return total.checked_add(value[to]).filter(|_| amount == value[from]);
                }
                _ => {}
            }
        }
        Some(total)
    }
}
