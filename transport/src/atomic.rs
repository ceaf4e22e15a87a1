//! Atomic operations on one element of remote memory.

use crate::{Error, ErrorKind, Remote, RemoteSpan, Result};

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Scalar {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Scalar {
    /// Every scalar.
    pub const ALL: &[Self] = &[Self::I32, Self::U32, Self::I64, Self::U64, Self::F32, Self::F64];

    /// Its size, and its alignment, in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

/// What an atomic does to its element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AtomicOp {
    /// Leaves it as it is. Must fetch.
    Read,
    /// Replaces it.
    Write,
    /// Adds to it. Integers wrap.
    Sum,
    /// Keeps the lesser.
    Min,
    /// Keeps the greater.
    Max,
    /// Bitwise, for integers.
    And,
    /// Bitwise, for integers.
    Or,
    /// Bitwise, for integers.
    Xor,
    /// Replaces an integer if it equals [`Atomic::compare`]. Must fetch.
    CompareSwap,
}

impl AtomicOp {
    /// Every operation.
    pub const ALL: &[Self] = &[
        Self::Read,
        Self::Write,
        Self::Sum,
        Self::Min,
        Self::Max,
        Self::And,
        Self::Or,
        Self::Xor,
        Self::CompareSwap,
    ];

    /// Whether the operation means anything for `scalar`.
    pub fn is_defined_for(self, scalar: Scalar) -> bool {
        !(scalar.is_float() && matches!(self, Self::And | Self::Or | Self::Xor | Self::CompareSwap))
    }
}

/// One atomic operation. Values are bit patterns; a 4-byte one is in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Atomic {
    /// Of the element, in bytes from the start of the region.
    pub offset: usize,
    /// The element's type.
    pub scalar: Scalar,
    /// What to do.
    pub op: AtomicOp,
    /// The value to do it with.
    pub operand: u64,
    /// What [`AtomicOp::CompareSwap`] expects.
    pub compare: u64,
}

impl Atomic {
    /// Applies `op` with `operand` to the element at `offset`.
    #[inline]
    pub fn new(offset: usize, scalar: Scalar, op: AtomicOp, operand: u64) -> Self {
        Self { offset, scalar, op, operand, compare: 0 }
    }

    /// Replaces the element at `offset` with `operand` if it equals `compare`.
    #[inline]
    pub fn compare_swap(offset: usize, scalar: Scalar, compare: u64, operand: u64) -> Self {
        Self { offset, scalar, op: AtomicOp::CompareSwap, operand, compare }
    }

    /// The value that the operation leaves in an element that held `old`.
    #[inline]
    pub fn applied_to(&self, old: u64) -> u64 {
        let mask = u64::MAX >> (64 - 8 * self.scalar.size());
        let (old, operand) = (old & mask, self.operand & mask);
        let single = |bits: u64| f32::from_bits(bits as u32);
        let less = |a: u64, b: u64| match self.scalar {
            Scalar::I32 => (a as i32) < b as i32,
            Scalar::I64 => (a as i64) < b as i64,
            Scalar::U32 | Scalar::U64 => a < b,
            Scalar::F32 => single(a) < single(b),
            Scalar::F64 => f64::from_bits(a) < f64::from_bits(b),
        };
        match self.op {
            AtomicOp::Write => operand,
            AtomicOp::Sum => match self.scalar {
                Scalar::F32 => (single(old) + single(operand)).to_bits().into(),
                Scalar::F64 => (f64::from_bits(old) + f64::from_bits(operand)).to_bits(),
                _ => old.wrapping_add(operand) & mask,
            },
            AtomicOp::Min if less(operand, old) => operand,
            AtomicOp::Max if less(old, operand) => operand,
            AtomicOp::And => old & operand,
            AtomicOp::Or => old | operand,
            AtomicOp::Xor => old ^ operand,
            AtomicOp::CompareSwap if old == self.compare & mask => operand,
            AtomicOp::Read | AtomicOp::Min | AtomicOp::Max | AtomicOp::CompareSwap => old,
        }
    }

    /// For backends: checks the operation against `remote`, whose first byte has the address
    /// `base` at its owner.
    pub fn check(&self, remote: &Remote, base: u64, fetches: bool) -> Result<()> {
        let Self { offset, scalar, op, .. } = *self;
        remote.check(RemoteSpan { offset, len: scalar.size() })?;
        let fault = if !base.wrapping_add(offset as u64).is_multiple_of(scalar.size() as u64) {
            "the element is not aligned"
        } else if !op.is_defined_for(scalar) {
            "the operation needs an integer"
        } else if !fetches && matches!(op, AtomicOp::Read | AtomicOp::CompareSwap) {
            "the operation needs somewhere to fetch to"
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Invalid,
            format_args!(
                "{op:?} of {scalar:?} at byte {offset} of rank {}: {fault}",
                remote.peer()
            ),
        ))
    }
}
