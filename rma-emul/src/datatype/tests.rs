#![allow(unsafe_code)]

use fastrand::Rng;

use super::model::{Arena, Model, overlaps};
use super::*;
use crate::ErrorClass;

/// Runs `check` on seeded random types, each with a count.
fn for_random_types(check: impl Fn(&mut Rng, &Model, usize, u64)) {
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let small = model.datatype.size() < 200 && model.extent().abs() < 1000;
        let count = if small && rng.bool() { rng.usize(..100) } else { rng.usize(..4) };
        check(&mut rng, &model, count, seed);
    }
}

fn random_limit(rng: &mut Rng) -> usize {
    let bits = rng.u32(1..14);
    rng.usize(1..1 << bits)
}

fn runs(datatype: &Datatype, count: usize) -> Vec<Run> {
    let mut cursor = Cursor::new(datatype, count);
    std::iter::from_fn(|| cursor.next(usize::MAX)).collect()
}

fn int() -> &'static Datatype {
    Datatype::of(Element::I32)
}

#[test]
fn sizes_and_bounds_match_the_type_map() {
    for_random_types(|_, model, count, seed| {
        let (datatype, bytes) = (&model.datatype, model.bytes(count, false));
        let hull = |bytes: &[isize]| {
            bytes.iter().min().map_or(0..0, |&low| low..bytes.iter().max().unwrap() + 1)
        };
        assert_eq!(datatype.size() * count, bytes.len(), "seed {seed}");
        assert_eq!(datatype.lower_bound(), model.lower, "seed {seed}");
        assert_eq!(datatype.extent(), model.extent(), "seed {seed}");
        let first = datatype.true_lower_bound();
        assert_eq!(
            first..first + datatype.true_extent(),
            hull(&model.bytes(1, false)),
            "seed {seed}"
        );
        assert_eq!(datatype.span(count), Some(hull(&bytes)), "seed {seed}");
        if let Some(&offset) = bytes.first() {
            let gapless = bytes.windows(2).all(|pair| pair[1] == pair[0] + 1);
            assert_eq!(
                datatype.dense(count),
                gapless.then_some((offset, bytes.len())),
                "seed {seed}"
            );
            let element = model.elements[0].1;
            let uniform = model.elements.iter().all(|(_, other)| *other == element);
            assert_eq!(datatype.element(), uniform.then_some(element), "seed {seed}");
        } else {
            assert_eq!(datatype.dense(count).map(|(_, len)| len), Some(0), "seed {seed}");
        }
    });
}

#[test]
fn cursors_yield_the_type_map_whatever_the_limits() {
    for_random_types(|rng, model, count, seed| {
        let element = model.datatype.element().filter(|_| rng.bool());
        let datatype = element.map_or(&model.datatype, |_| model.datatype.whole_elements());
        let width = element.map_or(1, Element::width);
        let expected = model.bytes(count, element.is_some());
        let (mut cursor, mut walked) = (Cursor::new(datatype, count), Vec::new());
        loop {
            assert_eq!(cursor.remaining(), expected.len() - walked.len(), "seed {seed}");
            let limit = random_limit(rng) * width;
            let Some(run) = cursor.next(limit) else { break };
            assert!((1..=limit).contains(&run.bytes()) && run.len % width == 0, "seed {seed}");
            for block in (0..run.count).map(|index| run.offset_of(index)) {
                walked.extend(block..block + run.len as isize);
            }
        }
        assert!(walked == expected, "seed {seed}");
    });
}

#[test]
fn packing_and_unpacking_in_pieces_move_the_mapped_bytes_only() {
    for_random_types(|rng, model, count, seed| {
        let offsets = model.bytes(count, false);
        let mut source = Arena::covering(&offsets, rng);
        let mut target = Arena::covering(&offsets, rng);
        let mut expected = target.clone();
        let mut packed = vec![0; offsets.len()];
        let mut reader = Cursor::new(&model.datatype, count);
        let mut writer = reader.clone();
        while reader.remaining() > 0 {
            let len = random_limit(rng).min(reader.remaining());
            let piece = packed[offsets.len() - reader.remaining()..].as_mut_ptr();
            // SAFETY: both arenas cover the type map, and the piece has room for all that remains.
            unsafe {
                reader.pack(source.base(), piece, len);
                writer.unpack(target.base(), piece, len);
            }
        }
        assert!(packed == source.gather(&offsets), "seed {seed}");
        expected.scatter(&offsets, &packed);
        assert!(target == expected, "seed {seed}");
    });
}

#[test]
fn copies_between_layouts_keep_the_order_of_bytes() {
    for_random_types(|rng, from, count, seed| {
        let read = from.bytes(count, false);
        let (to, room, written) = loop {
            let to = if rng.u8(..4) == 0 { from.clone() } else { Model::random(rng) };
            let room = read.len().div_ceil(to.datatype.size().max(1)) + rng.usize(..2);
            if room * to.extent().unsigned_abs() < 1 << 20 {
                let written = to.bytes(room, false);
                if written.len() >= read.len() && !overlaps(&written) {
                    break (to, room, written);
                }
            }
        };
        let (mut source, mut target) =
            (Arena::covering(&read, rng), Arena::covering(&written, rng));
        let mut expected = target.clone();
        expected.scatter(&written, &source.gather(&read));
        let to = Buffer { base: target.base(), count: room, datatype: &to.datatype };
        // SAFETY: each arena covers its type map, and the target is long enough.
        unsafe { copy(to, Buffer { base: source.base(), count, datatype: &from.datatype }) };
        assert!(target == expected, "seed {seed}");
    });
}

#[test]
fn prefixes_are_counted_in_basic_elements() {
    for_random_types(|rng, model, count, seed| {
        let mut ends = vec![0];
        for (_, element) in model.elements.iter().cycle().take(count * model.elements.len()) {
            for basic in element.members().map_or(vec![*element], Vec::from) {
                ends.push(ends[ends.len() - 1] + basic.size());
            }
        }
        for _ in 0..20 {
            let (bytes, elements) = (rng.usize(..=ends[ends.len() - 1]), rng.usize(..ends.len()));
            assert_eq!(
                model.datatype.elements_in(bytes),
                ends.binary_search(&bytes).ok(),
                "seed {seed}"
            );
            assert_eq!(model.datatype.bytes_in(elements), Some(ends[elements]), "seed {seed}");
        }
    });
}

#[test]
fn regular_descriptions_become_single_runs() {
    let every_third = [Run { offset: 8, len: 4, count: 1000, stride: 12 }];
    let places: Vec<isize> = (0..1000).map(|i| 2 + 3 * i).collect();
    assert_eq!(runs(&Datatype::indexed_block(1, &places, int()).unwrap(), 1), every_third);
    let column = Datatype::subarray(&[10, 10, 3], &[10, 10, 1], &[0, 0, 2], Order::RowMajor, int());
    assert_eq!(runs(&column.unwrap(), 10), every_third);
    let touching = Datatype::indexed(&[2, 0, 3], &[1, 90, 3], int()).unwrap();
    assert_eq!(runs(&touching, 2), [Run::block(4, 40)]);
}

#[test]
fn huge_types_cost_only_their_description() {
    let row = Datatype::vector(1_000_000_000, 1, 2, Datatype::of(Element::Byte)).unwrap();
    let plane = Datatype::vector(1_000_000_000, 1, 3, &row).unwrap();
    assert_eq!(plane.size(), 1_000_000_000_000_000_000);
    let mut cursor = Cursor::new(&plane, 1);
    cursor.next(usize::MAX);
    let second = Run { offset: 3 * row.extent(), len: 1, count: 1_000_000_000, stride: 2 };
    assert_eq!(cursor.next(usize::MAX), Some(second));
}

#[test]
fn deep_nesting_needs_no_stack() {
    const DEPTH: usize = 100_000;
    let work = || {
        let byte = Datatype::of(Element::Byte);
        let deep = (0..DEPTH).fold(int().clone(), |inner, _| {
            Datatype::structure(&[1, 1], &[0, inner.true_extent() + 1], &[&inner, byte]).unwrap()
        });
        assert_eq!(deep.elements_in(4), Some(1));
        assert_eq!(runs(&deep, 1).iter().map(Run::bytes).sum::<usize>(), 4 + DEPTH);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn structs_are_padded_unless_a_member_was_resized() {
    let (double, byte) = (Datatype::of(Element::F64), Datatype::of(Element::Byte));
    let bounds = |first: &Datatype| {
        let both = Datatype::structure(&[1, 1], &[0, 8], &[first, byte]).unwrap();
        (both.lower_bound(), both.extent())
    };
    assert_eq!(bounds(double), (0, 16));
    assert_eq!(bounds(&Datatype::resized(double, -3, 9).unwrap()), (-3, 9));
}

#[test]
fn bad_descriptions_are_refused_with_their_numbers() {
    let block =
        |size, len| [Dimension { size, distribution: Distribution::Block(len), processes: 2 }];
    let darray =
        |size, rank, len| Datatype::darray(size, rank, &block(9, len), Order::RowMajor, int());
    for (outcome, class, text) in [
        (Datatype::contiguous(1 << 61, int()), ErrorClass::Count, "9223372036854775808 bytes"),
        (Datatype::vector(2, 1, 1 << 62, int()), ErrorClass::Arg, "4611686018427387904 items"),
        (Datatype::hvector(3, 1, 1 << 62, int()), ErrorClass::Arg, "3 items"),
        (Datatype::hindexed(&[1, 1], &[isize::MIN, 8], int()), ErrorClass::Arg, "offset 8"),
        (Datatype::indexed(&[1, 1], &[0], int()), ErrorClass::Arg, "2 block lengths but 1"),
        (Datatype::resized(int(), 5, isize::MAX), ErrorClass::Arg, "lower bound of 5"),
        (
            Datatype::subarray(&[4], &[3], &[2], Order::RowMajor, int()),
            ErrorClass::Arg,
            "size of 4",
        ),
        (darray(3, 0, None), ErrorClass::Arg, "2 processes"),
        (darray(2, 2, None), ErrorClass::Rank, "rank 2"),
        (darray(2, 0, Some(4)), ErrorClass::Arg, "2 blocks of 4"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.class() == class && error.to_string().contains(text), "{error:?}");
    }
    assert_eq!((int().span(1 << 61), int().dense(1 << 62)), (None, None));
    let endless = Buffer { base: std::ptr::null_mut(), count: 1 << 61, datatype: int() };
    assert_eq!(endless.len().unwrap_err().class(), ErrorClass::Count);
}
