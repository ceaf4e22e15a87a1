//! Reductions as collectives see them: any operation, on packed items of any datatype.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Kernel, Op};
use crate::Result;
use crate::datatype::{Buffer, Cursor, Datatype, Element, copy};
use crate::error::bail;

/// Items that must be laid out for a user's function are passed about this many bytes at a time.
const BATCH_BYTES: usize = 16 << 10;

/// Takes `input`, `inout` and a count of items, and sets each `inout` to `input op inout`. The
/// pointers are the bases of buffers laid out as the reduction's datatype says.
pub type UserFunction = dyn Fn(*const u8, *mut u8, usize) + Send + Sync;

/// The operation of a collective.
#[derive(Clone)]
#[non_exhaustive]
pub enum Reduction {
    /// One of MPI's.
    Predefined(Op),
    /// An associative one of the user's (`MPI_Op_create`).
    User {
        /// What computes it.
        function: Arc<UserFunction>,
        /// Whether its operands may be swapped.
        commutative: bool,
    },
}

impl Reduction {
    /// Whether its operands may be swapped (`MPI_Op_commutative`).
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Predefined(op) => !matches!(op, Op::Replace | Op::NoOp),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// Sets each item of `inout` to `input op inout`, where `input` is the base of a buffer with the
    /// same count and datatype (`MPI_Reduce_local`).
    ///
    /// # Errors
    /// If a predefined operation is not defined for the datatype, or the length overflows.
    ///
    /// # Safety
    /// The input is readable and `inout` writable, and the two do not overlap.
    pub unsafe fn apply(&self, input: *const u8, inout: Buffer<'_>) -> Result<()> {
        let len = inout.len()?;
        match self {
            Self::User { .. } if len == 0 => {}
            Self::User { function, .. } => function(input, inout.base, inout.count),
            Self::Predefined(op) => {
                let kernel = kernel_for(*op, inout.datatype)?;
                let mut cursor = Cursor::new(inout.datatype.whole_elements(), inout.count);
                while let Some(run) = cursor.next(usize::MAX) {
                    let elements = run.len / kernel.element().width();
                    for at in (0..run.count).map(|block| run.offset_of(block)) {
                        // SAFETY: both buffers have this block, which consists of whole elements.
                        unsafe {
                            kernel.apply(
                                inout.base.wrapping_offset(at),
                                input.wrapping_offset(at),
                                elements,
                            )
                        };
                    }
                }
            }
        }
        Ok(())
    }
}

impl From<Op> for Reduction {
    fn from(op: Op) -> Self {
        Self::Predefined(op)
    }
}

impl fmt::Debug for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Predefined(op) => write!(f, "{op}"),
            Self::User { .. } => f.write_str("a user's operation"),
        }
    }
}

/// A reduction of one datatype, checked and ready to apply.
pub struct Reducer {
    datatype: Datatype,
    commutative: bool,
    method: Method,
}

enum Method {
    /// With the number of elements in an item.
    Kernel(Kernel, usize),
    User(Arc<UserFunction>, Scratch),
}

impl Reducer {
    /// `reduction` for items of `datatype`.
    ///
    /// # Errors
    /// If a predefined operation is not defined for the datatype, or if there is no memory to lay
    /// an item out for a user's function.
    pub fn new(reduction: &Reduction, datatype: &Datatype) -> Result<Self> {
        let (datatype, method) = match reduction {
            Reduction::Predefined(op @ (Op::Replace | Op::NoOp)) => {
                bail!(Op, "{op} is for accumulates, and cannot reduce")
            }
            Reduction::Predefined(op) => {
                let kernel = kernel_for(*op, datatype)?;
                let whole = datatype.whole_elements();
                (whole, Method::Kernel(kernel, whole.size() / kernel.element().width()))
            }
            Reduction::User { function, .. } => {
                (datatype, Method::User(function.clone(), Scratch::new(datatype)?))
            }
        };
        Ok(Self { datatype: datatype.clone(), commutative: reduction.is_commutative(), method })
    }

    /// Whether operands may be swapped.
    pub fn is_commutative(&self) -> bool {
        self.commutative
    }

    /// The datatype to pack and unpack items with.
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Sets each of `count` packed items at `inout` to `input op inout`.
    ///
    /// # Safety
    /// That many items are readable at `input` and writable at `inout`, and the two do not overlap.
    pub unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        let datatype = &self.datatype;
        match &self.method {
            _ if count == 0 || datatype.size() == 0 => {}
            // SAFETY: the items consist of that many whole elements.
            Method::Kernel(kernel, elements) => unsafe {
                kernel.apply(inout, input, count * elements)
            },
            Method::User(function, scratch) => {
                if let Some((offset, _)) = datatype.dense(count)
                    && datatype.extent() == datatype.size() as isize
                    && (input.addr() | inout.addr() | offset as usize)
                        .is_multiple_of(datatype.align())
                {
                    let back = offset.wrapping_neg();
                    return function(
                        input.wrapping_offset(back),
                        inout.wrapping_offset(back),
                        count,
                    );
                }
                // SAFETY: the contracts are the same, and the scratch was made for this datatype.
                unsafe { scratch.apply(&**function, datatype, input, inout, count) }
            }
        }
    }
}

fn kernel_for(op: Op, datatype: &Datatype) -> Result<Kernel> {
    match datatype.element() {
        Some(element) => Kernel::new(op, element),
        None if datatype.size() == 0 => Kernel::new(Op::NoOp, Element::Byte),
        None => bail!(Op, "{op} needs a datatype built from one predefined type"),
    }
}

/// Room for two buffers of a datatype, aligned for any element.
struct Scratch {
    /// Only its capacity is used, so that the gaps of a sparse type are never touched.
    memory: Mutex<Vec<u128>>,
    /// The items that each buffer holds.
    batch: usize,
    /// The offset, from a buffer's base, of the start of its half of the memory.
    start: isize,
    half_bytes: usize,
}

impl Scratch {
    fn new(datatype: &Datatype) -> Result<Self> {
        const ALIGN: i128 = size_of::<u128>() as i128;
        let pitch = datatype.extent().unsigned_abs();
        // Items that interleave might overlap, and then only one at a time keeps its data.
        let apart = pitch >= datatype.true_extent().unsigned_abs();
        let batch = if apart { (BATCH_BYTES / pitch.max(1)).max(1) } else { 1 };
        // A function may assign whole structs, so the padding within the bounds must be there too.
        let [lower, extent, first, true_extent] = [
            datatype.lower_bound(),
            datatype.extent(),
            datatype.true_lower_bound(),
            datatype.true_extent(),
        ]
        .map(|offset| offset as i128);
        let reach = (batch as i128 - 1) * extent;
        let start = (lower.min(first) + reach.min(0)) & -ALIGN;
        let end = (lower + extent).max(first + true_extent) + reach.max(0);
        let words = ((end - start) / ALIGN + 1) as usize;
        let mut memory = Vec::new();
        if memory.try_reserve_exact(2 * words).is_err() {
            bail!(
                NoMem,
                "no memory to lay out two items of {} bytes for a user's operation",
                end - start
            );
        }
        let half_bytes = words * size_of::<u128>();
        Ok(Self { memory: Mutex::new(memory), batch, start: start as isize, half_bytes })
    }

    /// # Safety
    /// As for [`Reducer::apply`], with the datatype that this was made for.
    unsafe fn apply(
        &self,
        function: &UserFunction,
        datatype: &Datatype,
        input: *const u8,
        inout: *mut u8,
        count: usize,
    ) {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let left = memory.as_mut_ptr().cast::<u8>().wrapping_offset(self.start.wrapping_neg());
        let right = left.wrapping_add(self.half_bytes);
        for first in (0..count).step_by(self.batch) {
            let count = self.batch.min(count - first);
            let laid_out = |base| Buffer { base, count, datatype };
            let packed = |all: *const u8| {
                Buffer::bytes(all.wrapping_add(first * datatype.size()), count * datatype.size())
            };
            // SAFETY: each half holds a batch, and the caller vouches for the packed items.
            unsafe {
                copy(laid_out(left), packed(input));
                copy(laid_out(right), packed(inout));
                function(left, right, count);
                copy(packed(inout), laid_out(right));
            }
        }
    }
}
