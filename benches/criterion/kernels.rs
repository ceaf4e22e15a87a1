//! The loops that touch window memory.
#![allow(unsafe_code)]

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use farside_rma::datatype::{self, Buffer, Datatype, Element, Order};
use farside_rma::op::{Kernel, Op};
use farside_transport::memory;

const PAGE: usize = 4096;

pub fn copies(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("copy");
    for len in [8, 64, 512, 4 << 10, 64 << 10, 1 << 20] {
        // A destination just ahead of the source, modulo the page size, is the hard case: loads
        // falsely depend on earlier stores.
        for lead in [0, 16] {
            let from = vec![1u8; len];
            let mut space = vec![0u8; len + PAGE];
            let start = (from.as_ptr().addr() + lead).wrapping_sub(space.as_ptr().addr()) % PAGE;
            let to = &mut space[start..start + len];
            group.throughput(Throughput::Bytes(len as u64));
            group.bench_function(format!("{len}/ahead by {lead}"), |bencher| {
                // SAFETY: both slices have `len` bytes.
                bencher.iter(|| unsafe {
                    memory::copy(to.as_mut_ptr(), from.as_ptr(), black_box(len))
                });
                assert!(*to == *from);
            });
        }
    }
}

pub fn reductions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("reduce");
    for (op, element) in [
        (Op::Sum, Element::F64),
        (Op::Sum, Element::I32),
        (Op::Max, Element::F32),
        (Op::Min, Element::I64),
    ] {
        let kernel = Kernel::new(op, element).unwrap();
        for len in [8, 64 << 10] {
            let (mut target, operand) = (vec![0u8; len], vec![0x3f_u8; len]);
            let count = len / element.width();
            group.throughput(Throughput::Bytes(len as u64));
            group.bench_function(format!("{op:?} of {element:?}/{len}"), |bencher| {
                // SAFETY: the two vectors each hold `count` elements.
                bencher.iter(|| unsafe {
                    kernel.apply(target.as_mut_ptr(), operand.as_ptr(), black_box(count))
                });
            });
        }
    }
}

pub fn layouts(criterion: &mut Criterion) {
    let double = Datatype::of(Element::F64);
    let scattered: Vec<isize> = (0..1024).map(|index| 3 * index + index * index % 3).collect();
    let mut group = criterion.benchmark_group("layout");
    for (name, layout) in [
        ("every other element", Datatype::vector(1024, 1, 2, double)),
        ("blocks of 16", Datatype::vector(64, 16, 32, double)),
        (
            "face of a cube",
            Datatype::subarray(&[34; 3], &[32, 32, 1], &[1; 3], Order::RowMajor, double),
        ),
        ("indexed", Datatype::indexed_block(1, &scattered, double)),
    ] {
        let layout = layout.unwrap();
        let mut packed = vec![1u8; layout.size()];
        let mut spread = vec![0u8; layout.extent() as usize + layout.lower_bound() as usize];
        let dense = Buffer::bytes(packed.as_mut_ptr(), packed.len());
        let sparse = Buffer { base: spread.as_mut_ptr(), count: 1, datatype: &layout };
        group.throughput(Throughput::Bytes(layout.size() as u64));
        for (direction, to, from) in [("scatter", sparse, dense), ("gather", dense, sparse)] {
            group.bench_function(format!("{direction}/{name}"), |bencher| {
                // SAFETY: `packed` has the layout's size, and `spread` reaches its upper bound.
                bencher.iter(|| unsafe { datatype::copy(black_box(to), black_box(from)) });
            });
        }
    }
}
