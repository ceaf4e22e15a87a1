//! The loops that apply a predefined operation to an array of elements.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use farside_transport::memory;

use super::Op;
#[cfg(target_arch = "x86_64")]
use super::long_double::LongDouble;
use super::quad::Quad;
#[cfg(target_arch = "aarch64")]
use super::quad::Quad as LongDouble;
use crate::Result;
use crate::datatype::Element;
use crate::error::bail;

/// Takes a target, an operand and a count, under the contract of [`Kernel::apply`].
type Loop = unsafe fn(*mut u8, *const u8, usize);

/// An operation on an element that it is defined for.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    op: Op,
    element: Element,
    function: Loop,
}

static LOOPS: [[Option<Loop>; Element::ALL.len()]; Op::ALL.len()] = {
    let mut table = [[None; Element::ALL.len()]; Op::ALL.len()];
    let mut index = 0;
    while index < Op::ALL.len() * Element::ALL.len() {
        let (op, element) = (index / Element::ALL.len(), index % Element::ALL.len());
        table[op][element] = select(Op::ALL[op], Element::ALL[element]);
        index += 1;
    }
    table
};

impl Kernel {
    /// The kernel for `op` on `element`. Beyond what MPI defines, bytes and characters count as
    /// integers.
    ///
    /// # Errors
    /// If the operation is not defined for the element.
    #[inline]
    pub fn new(op: Op, element: Element) -> Result<Self> {
        match LOOPS[op as usize][element as usize] {
            Some(function) => Ok(Self { op, element, function }),
            None => refuse(op, element),
        }
    }

    /// Its operation.
    #[inline]
    pub fn op(self) -> Op {
        self.op
    }

    /// Its element.
    #[inline]
    pub fn element(self) -> Element {
        self.element
    }

    /// Combines each of `count` elements at `operand` into the one at `target`. Elements lie
    /// [`width`](Element::width) bytes apart, at any alignment, and no hole is written.
    ///
    /// # Safety
    /// The target's elements are writable, the operand's are readable unless the operation is
    /// [`Op::NoOp`], and the two do not overlap.
    #[inline]
    pub unsafe fn apply(self, target: *mut u8, operand: *const u8, count: usize) {
        // SAFETY: the contracts are the same.
        unsafe { (self.function)(target, operand, count) }
    }
}

#[cold]
fn refuse(op: Op, element: Element) -> Result<Kernel> {
    // Where an element lacks only its arithmetic, a kindred one has the operation.
    let kindred = match element {
        Element::F16 | Element::LongDouble => Element::F64,
        Element::ComplexF16 | Element::ComplexLongDouble => Element::ComplexF64,
        Element::LongDoubleInt => Element::DoubleInt,
        _ => element,
    };
    if LOOPS[op as usize][kindred as usize].is_some() {
        bail!(Op, "{op} of {element} is not supported on {}", std::env::consts::ARCH);
    }
    bail!(Op, "{op} is not defined for {element}")
}

/// The loop that combines values of a type with a function.
macro_rules! each {
    ($type:ty, $function:expr) => {
        Some(|target, operand, count| {
            // SAFETY: the type is as wide as the element, so a loop's contract covers this.
            unsafe { memory::combine::<$type>(target, operand, count, $function) }
        })
    };
}

/// The loops that compare values of a type.
macro_rules! ordered {
    ($op:expr, $type:ty) => {
        match $op {
            Op::Max => each!($type, |old, new| if new > old { new } else { old }),
            _ => each!($type, |old, new| if new < old { new } else { old }),
        }
    };
}

/// The loops for integers of one width, which but for comparisons serve both signs.
macro_rules! integer {
    ($op:expr, $is_signed:expr, $signed:ty, $bits:ty) => {
        match $op {
            Op::Max | Op::Min if $is_signed => ordered!($op, $signed),
            Op::Max | Op::Min => ordered!($op, $bits),
            Op::Sum => each!($bits, <$bits>::wrapping_add),
            Op::Prod => each!($bits, <$bits>::wrapping_mul),
            Op::LogicalAnd => each!($bits, |a, b| ((a != 0) & (b != 0)).into()),
            Op::LogicalOr => each!($bits, |a, b| (a | b != 0).into()),
            Op::LogicalXor => each!($bits, |a, b| ((a != 0) ^ (b != 0)).into()),
            Op::BitAnd => each!($bits, |a, b| a & b),
            Op::BitOr => each!($bits, |a, b| a | b),
            Op::BitXor => each!($bits, |a, b| a ^ b),
            _ => None,
        }
    };
}

macro_rules! real {
    ($op:expr, $type:ty) => {
        match $op {
            Op::Max | Op::Min => ordered!($op, $type),
            Op::Sum => each!($type, <$type>::add),
            Op::Prod => each!($type, <$type>::mul),
            _ => None,
        }
    };
}

const fn select(op: Op, element: Element) -> Option<Loop> {
    use Element as E;
    match (op, element) {
        (Op::NoOp, _) => Some(|_, _, _| {}),
        (Op::Replace, E::ShortInt) => Some(replace_short_int),
        (Op::Replace, _) => Some(match element.width() {
            1 => replace::<1>,
            2 => replace::<2>,
            4 => replace::<4>,
            8 => replace::<8>,
            12 => replace::<12>,
            16 => replace::<16>,
            20 => replace::<20>,
            32 => replace::<32>,
            _ => panic!("every width needs a loop"),
        }),
        (Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor, E::Bool) | (_, E::Byte) => {
            select(op, E::U8)
        }
        (_, E::Char) => select(op, if c_char::MIN == 0 { E::U8 } else { E::I8 }),
        (_, E::I8 | E::U8) => integer!(op, matches!(element, E::I8), i8, u8),
        (_, E::I16 | E::U16) => integer!(op, matches!(element, E::I16), i16, u16),
        (_, E::I32 | E::U32) => integer!(op, matches!(element, E::I32), i32, u32),
        (_, E::I64 | E::U64) => integer!(op, matches!(element, E::I64), i64, u64),
        (_, E::I128) => integer!(op, true, i128, u128),
        (_, E::F32) => real!(op, f32),
        (_, E::F64) => real!(op, f64),
        (_, E::F128) => real!(op, Quad),
        (_, E::ComplexF32) => complex::<f32>(op),
        (_, E::ComplexF64) => complex::<f64>(op),
        (_, E::ComplexF128) => complex::<Quad>(op),
        (_, E::FloatInt) => located::<f32, i32>(op),
        (_, E::DoubleInt) => located::<f64, i32>(op),
        (_, E::LongInt) => located::<i64, i32>(op),
        (_, E::TwoInt) => located::<i32, i32>(op),
        (_, E::ShortInt) => located::<i16, i32>(op),
        (_, E::TwoF32) => located::<f32, f32>(op),
        (_, E::TwoF64) => located::<f64, f64>(op),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        (_, E::LongDouble) => real!(op, LongDouble),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        (_, E::ComplexLongDouble) => complex::<LongDouble>(op),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        (_, E::LongDoubleInt) => located::<LongDouble, i32>(op),
        _ => None,
    }
}

const fn complex<T: Pod + Add<Output = T> + Sub<Output = T> + Mul<Output = T>>(
    op: Op,
) -> Option<Loop> {
    match op {
        Op::Sum => each!([T; 2], |[a, b], [c, d]| [a + c, b + d]),
        Op::Prod => each!([T; 2], |[a, b], [c, d]| [a * c - b * d, a * d + b * c]),
        _ => None,
    }
}

const fn located<V: Pod + PartialOrd, I: Pod + PartialOrd>(op: Op) -> Option<Loop> {
    match op {
        Op::MaxLoc => Some(locate::<V, I, true>),
        Op::MinLoc => Some(locate::<V, I, false>),
        _ => None,
    }
}

/// # Safety
/// As for [`Kernel::apply`], with elements that are a C struct of a `V` and an `I`.
unsafe fn locate<V: Pod + PartialOrd, I: Pod + PartialOrd, const MAX: bool>(
    target: *mut u8,
    operand: *const u8,
    count: usize,
) {
    let index_at = size_of::<V>().next_multiple_of(align_of::<I>());
    for at in (0..count).map(|i| i * (index_at + size_of::<I>())) {
        // SAFETY: both members of the element at `at` lie in both arrays.
        unsafe {
            let pair = |at: *const u8| (memory::load::<V>(at), memory::load::<I>(at.add(index_at)));
            let (old, new) = (pair(target.add(at)), pair(operand.add(at)));
            let beats = if MAX { new.0 > old.0 } else { new.0 < old.0 };
            if beats || new.0 == old.0 && new.1 < old.1 {
                memory::store(target.add(at), new.0);
                memory::store(target.add(at + index_at), new.1);
            }
        }
    }
}

/// # Safety
/// As for [`Kernel::apply`], with elements of `WIDTH` bytes.
unsafe fn replace<const WIDTH: usize>(target: *mut u8, operand: *const u8, count: usize) {
    // SAFETY: both arrays are that long.
    unsafe { memory::copy(target, operand, count * WIDTH) }
}

/// # Safety
/// As for [`Kernel::apply`], with [`Element::ShortInt`].
unsafe fn replace_short_int(target: *mut u8, operand: *const u8, count: usize) {
    // SAFETY: each element is 8 bytes, with 2 of data at offset 0 and 4 at offset 4.
    unsafe {
        memory::copy_strided(target, 8, operand, 8, 2, count);
        memory::copy_strided(target.wrapping_add(4), 8, operand.wrapping_add(4), 8, 4, count);
    }
}
