//! IEEE's 128-bit float, in software: Fortran's `REAL*16`, and C's `long double` on 64-bit Arm.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use rustc_apfloat::{Float, ieee};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Quad(u128);

impl Quad {
    fn value(self) -> ieee::Quad {
        ieee::Quad::from_bits(self.0)
    }
}

macro_rules! arithmetic {
    ($trait:ident, $method:ident) => {
        impl $trait for Quad {
            type Output = Self;

            #[inline(never)]
            fn $method(self, other: Self) -> Self {
                Self(self.value().$method(other.value()).value.to_bits())
            }
        }
    };
}

arithmetic!(Add, add);
arithmetic!(Sub, sub);
arithmetic!(Mul, mul);

impl PartialOrd for Quad {
    #[inline(never)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value().partial_cmp(&other.value())
    }
}

impl PartialEq for Quad {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}
