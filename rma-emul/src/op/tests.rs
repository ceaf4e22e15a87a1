#![allow(unsafe_code)]

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::ErrorClass;
use crate::datatype::Datatype;
use crate::datatype::model::{Arena, Model, overlaps};

/// What an element is made of, as far as arithmetic goes.
#[derive(Clone, Copy)]
enum Kind {
    Integer { signed: bool },
    Real,
    Complex(Element),
    Pair([Element; 2]),
    Opaque,
}

fn kind(element: Element) -> Kind {
    use Element as E;
    match element {
        E::I8 | E::I16 | E::I32 | E::I64 | E::I128 => Kind::Integer { signed: true },
        E::Byte | E::Bool | E::U8 | E::U16 | E::U32 | E::U64 => Kind::Integer { signed: false },
        E::Char => Kind::Integer { signed: std::ffi::c_char::MIN != 0 },
        E::F32 | E::F64 | E::F128 | E::LongDouble => Kind::Real,
        E::ComplexF32 => Kind::Complex(E::F32),
        E::ComplexF64 => Kind::Complex(E::F64),
        E::ComplexF128 => Kind::Complex(E::F128),
        E::ComplexLongDouble => Kind::Complex(E::LongDouble),
        _ => element.members().map_or(Kind::Opaque, Kind::Pair),
    }
}

/// Writes an integer as a scalar. Floats must hold it exactly.
fn write(element: Element, value: i128, bytes: &mut [u8]) {
    match element {
        Element::F32 => bytes[..4].copy_from_slice(&(value as f32).to_ne_bytes()),
        Element::F64 => bytes[..8].copy_from_slice(&(value as f64).to_ne_bytes()),
        Element::LongDouble if cfg!(target_arch = "x86_64") => {
            let magnitude = value.unsigned_abs() as u64;
            let exponent = magnitude.checked_ilog2().map_or(0, |log| 16383 + log as u16);
            let significand = magnitude.wrapping_shl(magnitude.leading_zeros());
            bytes[..8].copy_from_slice(&significand.to_le_bytes());
            bytes[8..10].copy_from_slice(&(exponent | u16::from(value < 0) << 15).to_le_bytes());
        }
        Element::LongDouble | Element::F128 => {
            let magnitude = value.unsigned_abs();
            // The leading one carries into the exponent.
            let bits = magnitude
                .checked_ilog2()
                .map_or(0, |log| (u128::from(16382 + log) << 112) + (magnitude << (112 - log)));
            bytes[..16].copy_from_slice(&(bits | u128::from(value < 0) << 127).to_le_bytes());
        }
        _ => {
            let digits = value.to_le_bytes().into_iter().cycle().take(element.size());
            bytes.iter_mut().zip(digits).for_each(|(byte, digit)| *byte = digit);
        }
    }
}

/// Writes an element's one or two numbers, and leaves its padding.
fn encode(element: Element, value: [i128; 2], bytes: &mut [u8]) {
    let [first, second] = match kind(element) {
        Kind::Complex(part) => [part; 2],
        Kind::Pair(members) => members,
        _ => return write(element, value[0], bytes),
    };
    write(first, value[0], bytes);
    write(second, value[1], &mut bytes[element.width() - second.size()..]);
}

fn random_value(element: Element, rng: &mut Rng) -> [i128; 2] {
    let unused = 128 - 8 * element.size().min(16);
    // Never zero, whose sign would have to be modelled.
    let mut small = |most: i128| rng.i128(1..=most) * if rng.bool() { 1 } else { -1 };
    match kind(element) {
        Kind::Real | Kind::Complex(_) => [small(1000), small(1000)],
        Kind::Pair(_) => [small(2), small(9)],
        _ if rng.u8(..4) == 0 => [0, 0],
        Kind::Integer { signed: true } => [rng.i128(..) >> unused, 0],
        _ => [(rng.u128(..) >> unused) as i128, 0],
    }
}

fn reference(op: Op, element: Element, old: [i128; 2], new: [i128; 2]) -> Option<[i128; 2]> {
    let ([a, b], [c, d]) = (old, new);
    let logical = matches!(op, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor);
    let scalar = match (op, kind(element)) {
        (Op::Replace, _) => return Some(new),
        (Op::NoOp, _) => return Some(old),
        _ if element == Element::Bool && !logical => return None,
        (Op::Sum, Kind::Complex(_)) => return Some([a + c, b + d]),
        (Op::Prod, Kind::Complex(_)) => return Some([a * c - b * d, a * d + b * c]),
        (Op::MinLoc, Kind::Pair(_)) => return Some(old.min(new)),
        (Op::MaxLoc, Kind::Pair(_)) => return Some(if (a, -b) > (c, -d) { old } else { new }),
        (Op::Max, Kind::Integer { .. } | Kind::Real) => a.max(c),
        (Op::Min, Kind::Integer { .. } | Kind::Real) => a.min(c),
        (Op::Sum, Kind::Integer { .. } | Kind::Real) => a.wrapping_add(c),
        (Op::Prod, Kind::Integer { .. } | Kind::Real) => a.wrapping_mul(c),
        (Op::LogicalAnd, Kind::Integer { .. }) => (a != 0 && c != 0).into(),
        (Op::LogicalOr, Kind::Integer { .. }) => (a != 0 || c != 0).into(),
        (Op::LogicalXor, Kind::Integer { .. }) => ((a == 0) != (c == 0)).into(),
        (Op::BitAnd, Kind::Integer { .. }) => a & c,
        (Op::BitOr, Kind::Integer { .. }) => a | c,
        (Op::BitXor, Kind::Integer { .. }) => a ^ c,
        _ => return None,
    };
    Some([scalar, 0])
}

fn every_combination() -> impl Iterator<Item = (Op, Element)> {
    Op::ALL.iter().flat_map(|&op| Element::ALL.iter().map(move |&element| (op, element)))
}

#[test]
fn kernels_agree_with_scalar_arithmetic_at_any_alignment_and_length() {
    let mut rng = Rng::with_seed(1);
    for (op, element) in every_combination() {
        let kernel = Kernel::new(op, element);
        if reference(op, element, [1; 2], [1; 2]).is_none() {
            let error = kernel.unwrap_err();
            assert_eq!(error.class(), ErrorClass::Op);
            assert!(
                [op.to_string(), element.to_string()]
                    .iter()
                    .all(|name| error.to_string().contains(name))
            );
            continue;
        }
        let (kernel, width) = (kernel.unwrap(), element.width());
        for count in [0, 1, 2, 3, 7, 31, 32, 33, 130, 301] {
            let (to, from) = (rng.usize(..32), rng.usize(..32));
            let mut target = vec![0xAA; count * width + 64];
            // Only a hole's bytes differ: the padding of a long double may come from either side.
            let filler = if element == Element::ShortInt { 0x55 } else { 0xAA };
            let (mut expected, mut operand) = (target.clone(), vec![filler; target.len()]);
            for at in (0..count).map(|index| index * width) {
                let (old, new) = (random_value(element, &mut rng), random_value(element, &mut rng));
                encode(element, old, &mut target[to + at..]);
                encode(element, new, &mut operand[from + at..]);
                encode(
                    element,
                    reference(op, element, old, new).unwrap(),
                    &mut expected[to + at..],
                );
            }
            // SAFETY: both vectors hold `count` elements past these offsets.
            unsafe { kernel.apply(target[to..].as_mut_ptr(), operand[from..].as_ptr(), count) };
            assert!(target == expected, "{op} of {count} {element}");
        }
    }
}

#[test]
fn words_agree_with_kernels() {
    let (mut rng, mut served) = (Rng::with_seed(2), 0);
    for (op, element) in every_combination().filter(|(op, e)| op.on_word(*e, 0, 0).is_some()) {
        served += 1;
        for _ in 0..50 {
            let [mut old, operand] = [(); 2].map(|()| {
                let mut bytes = rng.u64(..).to_le_bytes();
                encode(element, random_value(element, &mut rng), &mut bytes);
                bytes
            });
            let word = op.on_word(element, u64::from_le_bytes(old), u64::from_le_bytes(operand));
            // SAFETY: both arrays hold one element.
            unsafe {
                Kernel::new(op, element).unwrap().apply(old.as_mut_ptr(), operand.as_ptr(), 1)
            };
            let size = element.size();
            assert_eq!(word.unwrap().to_le_bytes()[..size], old[..size], "{op} of {element}");
        }
    }
    assert_eq!(served, 3 * 6 + 3 * 4);
}

#[test]
fn codes_round_trip() {
    for code in 0..=u8::MAX {
        let known = |all: usize| (usize::from(code) < all).then_some(code);
        assert_eq!(Op::from_code(code).map(Op::code), known(Op::ALL.len()));
        assert_eq!(Element::from_code(code).map(Element::code), known(Element::ALL.len()));
    }
}

#[test]
fn predefined_reductions_take_derived_types_of_one_element() {
    let pairs = Datatype::vector(2, 1, 3, Datatype::of(Element::ShortInt)).unwrap();
    let reducer = Reducer::new(&Op::MaxLoc.into(), &pairs).unwrap();
    let (input, mut inout) = ([5, 1, 2, 1], [3, 0, 4, 0]);
    assert_eq!(reducer.datatype().size(), size_of_val::<[i32]>(&input));
    // SAFETY: each array is one packed item.
    unsafe { reducer.apply(input.as_ptr().cast(), inout.as_mut_ptr().cast(), 1) };
    assert_eq!(inout, [5, 1, 4, 0]);

    let mixed =
        Datatype::structure(&[1, 1], &[0, 64], &[&pairs, Datatype::of(Element::F32)]).unwrap();
    for (op, datatype) in [(Op::MaxLoc, &mixed), (Op::Sum, &pairs), (Op::Replace, &pairs)] {
        assert_eq!(Reducer::new(&op.into(), datatype).err().unwrap().class(), ErrorClass::Op);
    }
}

#[test]
fn user_functions_see_aligned_items_laid_out_by_their_type() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (model, count) = (Model::random(&mut rng), rng.usize(..20));
        if overlaps(&model.bytes(1, false)) {
            continue;
        }
        let seen = model.clone();
        let subtract = move |input: *const u8, inout: *mut u8, count: usize| {
            assert!((input.addr() | inout.addr()).is_multiple_of(seen.datatype.align()));
            for offset in seen.bytes(count, false) {
                let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
                // SAFETY: a user function is lent `count` items.
                unsafe { *inout = (*input).wrapping_sub(*inout) };
            }
        };
        let reduction = Reduction::User { function: Arc::new(subtract), commutative: false };
        let reducer = Reducer::new(&reduction, &model.datatype).unwrap();
        let skew = rng.isize(0..2);
        let packed: Vec<_> = (skew..).take(count * model.datatype.size()).collect();
        let [mut input, mut inout] = [(); 2].map(|()| Arena::covering(&packed, &mut rng));
        let pairs = input.gather(&packed).into_iter().zip(inout.gather(&packed));
        let mut expected = inout.clone();
        expected.scatter(&packed, &pairs.map(|(a, b)| a.wrapping_sub(b)).collect::<Vec<_>>());
        // SAFETY: both arenas cover the packed items.
        unsafe { reducer.apply(input.base().offset(skew), inout.base().offset(skew), count) };
        assert!(inout == expected && !reducer.is_commutative(), "seed {seed}");
    }
}
