//! C's `long double` on x86-64, which only the x87 unit can compute with.
#![allow(unsafe_code)]

use std::arch::asm;
use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};

/// Ten bytes of value and six of padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct LongDouble([u64; 2]);

/// Runs instructions that may use the x87 stack, and must leave it empty.
macro_rules! x87 {
    ($($instructions_and_operands:tt)*) => {
        asm!(
            $($instructions_and_operands)*
            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
            options(nostack),
        )
    };
}

macro_rules! arithmetic {
    ($trait:ident, $method:ident, $instruction:literal) => {
        impl $trait for LongDouble {
            type Output = Self;

            fn $method(mut self, other: Self) -> Self {
                // SAFETY: it touches ten bytes of each local, and pops both values that it pushes.
                unsafe {
                    x87!(
                        "fld tbyte ptr [{left}]",
                        "fld tbyte ptr [{right}]",
                        $instruction,
                        "fstp tbyte ptr [{left}]",
                        left = in(reg) &raw mut self,
                        right = in(reg) &raw const other,
                    );
                }
                self
            }
        }
    };
}

arithmetic!(Add, add, "faddp st(1), st");
arithmetic!(Sub, sub, "fsubp st(1), st");
arithmetic!(Mul, mul, "fmulp st(1), st");

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (above, below, unordered): (u8, u8, u8);
        // SAFETY: it reads ten bytes of each value, and pops both values that it pushes.
        unsafe {
            x87!(
                "fld tbyte ptr [{right}]",
                "fld tbyte ptr [{left}]",
                "fucomip st, st(1)",
                "fstp st(0)",
                "seta {above}",
                "setb {below}",
                "setp {unordered}",
                left = in(reg) self,
                right = in(reg) other,
                above = out(reg_byte) above,
                below = out(reg_byte) below,
                unordered = out(reg_byte) unordered,
            );
        }
        (unordered == 0).then(|| above.cmp(&below))
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
