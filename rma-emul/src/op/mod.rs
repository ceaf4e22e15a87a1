//! MPI's reduction operations.

mod kernel;
#[cfg(target_arch = "x86_64")]
mod long_double;
mod quad;
mod reducer;
#[cfg(test)]
mod tests;

use std::fmt;

pub use kernel::Kernel;
pub use reducer::{Reducer, Reduction, UserFunction};

use crate::datatype::Element;

/// A predefined operation. Integers wrap, and the logical operations yield 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Op {
    /// The greater value.
    Max,
    /// The lesser value.
    Min,
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// Whether neither is zero.
    LogicalAnd,
    /// The bits set in both.
    BitAnd,
    /// Whether either is not zero.
    LogicalOr,
    /// The bits set in either.
    BitOr,
    /// Whether just one is zero.
    LogicalXor,
    /// The bits set in just one.
    BitXor,
    /// The pair with the lesser value, or on a tie the lesser index.
    MinLoc,
    /// The pair with the greater value, or on a tie the lesser index.
    MaxLoc,
    /// The operand. For accumulates only.
    Replace,
    /// The value that was there. For accumulates only.
    NoOp,
}

impl Op {
    /// Every operation, in the order of their codes.
    pub(crate) const ALL: &[Self] = &[
        Self::Max,
        Self::Min,
        Self::Sum,
        Self::Prod,
        Self::LogicalAnd,
        Self::BitAnd,
        Self::LogicalOr,
        Self::BitOr,
        Self::LogicalXor,
        Self::BitXor,
        Self::MinLoc,
        Self::MaxLoc,
        Self::Replace,
        Self::NoOp,
    ];

    /// Its name on the wire.
    #[inline]
    pub(crate) const fn code(self) -> u8 {
        self as u8
    }

    /// The operation that has `code`.
    #[inline]
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// What it leaves in an integer or a float of 4 or 8 bytes that held `old`, for the operations
    /// that counters and flags use. `None` leaves the case to a [`Kernel`].
    ///
    /// A 4-byte value is in the low half. The high half is ignored, and unspecified in the result.
    #[inline(always)]
    pub(crate) fn on_word(self, element: Element, old: u64, operand: u64) -> Option<u64> {
        use Element::{F32, F64, I32, I64, U32, U64};
        let integer = matches!(element, I32 | U32 | I64 | U64);
        let single = |bits: u64| f32::from_bits(bits as u32);
        // Comparisons come first, as a match on all of them would be an indirect jump.
        if self == Self::Sum {
            return match element {
                _ if integer => Some(old.wrapping_add(operand)),
                F64 => Some((f64::from_bits(old) + f64::from_bits(operand)).to_bits()),
                F32 => Some((single(old) + single(operand)).to_bits().into()),
                _ => None,
            };
        }
        if matches!(self, Self::Replace | Self::NoOp) {
            let value = if self == Self::Replace { operand } else { old };
            return (integer || matches!(element, F32 | F64)).then_some(value);
        }
        match self {
            Self::BitAnd if integer => Some(old & operand),
            Self::BitOr if integer => Some(old | operand),
            Self::BitXor if integer => Some(old ^ operand),
            _ => None,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Prod => "MPI_PROD",
            Self::LogicalAnd => "MPI_LAND",
            Self::BitAnd => "MPI_BAND",
            Self::LogicalOr => "MPI_LOR",
            Self::BitOr => "MPI_BOR",
            Self::LogicalXor => "MPI_LXOR",
            Self::BitXor => "MPI_BXOR",
            Self::MinLoc => "MPI_MINLOC",
            Self::MaxLoc => "MPI_MAXLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        })
    }
}
