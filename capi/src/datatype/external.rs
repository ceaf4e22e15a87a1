//! `external32`, MPI's portable representation: big-endian, with the same sizes everywhere.

use farside_rma::datatype::{Datatype, Element};
use smallvec::{SmallVec, smallvec};

use super::Type;
use crate::abi::*;
use crate::error::{Result, bail};

/// One number of a predefined type. A pair and a complex number have two.
#[derive(Clone, Copy)]
enum Scalar {
    /// Of this size on both sides.
    Plain(usize),
    /// An integer that is shorter outside.
    Narrowed { native: usize, portable: usize, signed: bool },
    /// An x87 `long double`, which outside is a 128-bit IEEE float.
    Extended,
}

/// The fraction's bits that a 128-bit float has and an x87 float lacks.
const EXTRA_FRACTION_BITS: u32 = 112 - 63;

impl Scalar {
    fn all_of(name: MPI_Datatype, layout: &Datatype) -> SmallVec<[Self; 2]> {
        let element = layout.element().expect("a predefined type is one element");
        let long = |signed| Self::Narrowed { native: 8, portable: 4, signed };
        let of = |element: Element| match element {
            Element::LongDouble if cfg!(target_arch = "x86_64") => Self::Extended,
            _ => Self::Plain(element.size()),
        };
        match (name, element, element.members()) {
            (MPI_LONG, ..) => smallvec![long(true)],
            (MPI_UNSIGNED_LONG, ..) => smallvec![long(false)],
            (MPI_LONG_INT, ..) => smallvec![long(true), of(Element::I32)],
            (MPI_WCHAR, ..) => smallvec![Self::Narrowed { native: 4, portable: 2, signed: false }],
            (.., Some(members)) => members.map(of).into(),
            (_, Element::ComplexLongDouble, _) => smallvec![of(Element::LongDouble); 2],
            (
                _,
                Element::ComplexF16
                | Element::ComplexF32
                | Element::ComplexF64
                | Element::ComplexF128,
                _,
            ) => {
                smallvec![Self::Plain(element.size() / 2); 2]
            }
            _ => smallvec![of(element)],
        }
    }

    /// Its bytes here, and outside.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::Plain(size) => (size, size),
            Self::Narrowed { native, portable, .. } => (native, portable),
            Self::Extended => (16, 16),
        }
    }

    fn encode(self, bits: u128) -> Result<u128> {
        match self {
            Self::Plain(_) => Ok(bits),
            Self::Narrowed { native, portable, signed } => {
                let value = widened(bits, native, signed);
                if value != widened(bits, portable, signed) {
                    let value = value as i128;
                    bail!(
                        MPI_ERR_CONVERSION,
                        "{value} does not fit its {portable} bytes in external32"
                    );
                }
                Ok(bits)
            }
            Self::Extended => {
                let (sign_and_exponent, fraction) =
                    ((bits >> 64) as u16, bits as u64 & u64::MAX >> 1);
                Ok(u128::from(sign_and_exponent) << 112
                    | u128::from(fraction) << EXTRA_FRACTION_BITS)
            }
        }
    }

    fn decode(self, bits: u128) -> u128 {
        match self {
            Self::Plain(_) => bits,
            Self::Narrowed { portable, signed, .. } => widened(bits, portable, signed),
            Self::Extended => {
                let (sign_and_exponent, fraction) = (bits >> 112, bits & u128::MAX >> 16);
                let exponent = sign_and_exponent & 0x7FFF;
                // Dropping bits must not turn a NaN into infinity.
                let quiet = u128::from(exponent == 0x7FFF && fraction != 0) << 62;
                let integer = u128::from(exponent != 0) << 63;
                sign_and_exponent << 64 | integer | quiet | fraction >> EXTRA_FRACTION_BITS
            }
        }
    }
}

/// The integer in the low `size` bytes of `bits`.
fn widened(bits: u128, size: usize, signed: bool) -> u128 {
    let unused = 128 - 8 * size;
    if signed { ((bits << unused) as i128 >> unused) as u128 } else { bits << unused >> unused }
}

/// The bytes that the predefined type `name` takes outside, which are never more than here.
pub fn size_of_basic(name: MPI_Datatype, layout: &Datatype) -> usize {
    Scalar::all_of(name, layout).iter().map(|scalar| scalar.sizes().1).sum()
}

/// Converts `count` packed items from `native` to `portable`.
pub fn encode(datatype: &Type, count: usize, native: &[u8], portable: &mut [u8]) -> Result<()> {
    walk(datatype, count, |scalar, here, outside| {
        let mut bytes = [0; 16];
        bytes[..here.len()].copy_from_slice(&native[here]);
        let bytes = scalar.encode(u128::from_le_bytes(bytes))?.to_be_bytes();
        portable[outside.clone()].copy_from_slice(&bytes[16 - outside.len()..]);
        Ok(())
    })
}

/// Converts `count` packed items from `portable` to `native`.
pub fn decode(datatype: &Type, count: usize, portable: &[u8], native: &mut [u8]) -> Result<()> {
    walk(datatype, count, |scalar, here, outside| {
        let bits = portable[outside].iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        native[here.clone()].copy_from_slice(&scalar.decode(bits).to_le_bytes()[..here.len()]);
        Ok(())
    })
}

type Bytes = std::ops::Range<usize>;

/// Visits each scalar of `count` packed items, with its bytes here and outside.
fn walk(
    datatype: &Type,
    count: usize,
    mut visit: impl FnMut(Scalar, Bytes, Bytes) -> Result<()>,
) -> Result<()> {
    let (mut here, mut outside) = (0, 0);
    let mut pending = vec![(datatype, count)];
    while let Some((datatype, count)) = pending.pop() {
        if count == 0 || datatype.layout.size() == 0 {
            continue;
        }
        if let Some(name) = datatype.basic {
            let scalars = Scalar::all_of(name, &datatype.layout);
            for &scalar in scalars.iter().cycle().take(count * scalars.len()) {
                let (native, portable) = scalar.sizes();
                visit(scalar, here..here + native, outside..outside + portable)?;
                (here, outside) = (here + native, outside + portable);
            }
        } else if let Some(recipe) = &datatype.recipe {
            pending.push((datatype, count - 1));
            pending.extend(
                recipe.members.iter().rev().map(|member| (&*member.datatype, member.items)),
            );
        }
    }
    Ok(())
}
