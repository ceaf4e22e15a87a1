//! Type maps written out element by element, and random datatypes to hold against them.

use fastrand::Rng;

use super::{Datatype, Dimension, Distribution, Element, Order};

/// A datatype and what it should mean.
#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) datatype: Datatype,
    pub(crate) elements: Vec<(isize, Element)>,
    pub(crate) lower: isize,
    pub(crate) upper: isize,
    resized: bool,
}

impl Model {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let only = rng.bool().then(|| random_element(rng));
        loop {
            let depth = rng.usize(..4);
            let model = Self::nested(rng, depth, only);
            if model.datatype.size() < 10_000 && model.extent().abs() < 50_000 {
                return model;
            }
        }
    }

    pub(crate) fn extent(&self) -> isize {
        self.upper - self.lower
    }

    /// The offset of every byte of `count` items, with or without the holes inside elements.
    pub(crate) fn bytes(&self, count: usize, holes: bool) -> Vec<isize> {
        let mut bytes = Vec::new();
        for item in 0..count as isize {
            for &(offset, element) in &self.elements {
                let in_hole = |byte: &isize| element == Element::ShortInt && (2..4).contains(byte);
                let own = (0..element.width() as isize).filter(|byte| holes || !in_hole(byte));
                bytes.extend(own.map(|byte| item * self.extent() + offset + byte));
            }
        }
        bytes
    }

    fn of(element: Element) -> Self {
        let (datatype, upper) = (Datatype::of(element).clone(), element.extent() as isize);
        Self { datatype, elements: vec![(0, element)], lower: 0, upper, resized: false }
    }

    /// One member at each offset.
    fn placed<'a>(datatype: Datatype, members: impl Iterator<Item = (isize, &'a Self)>) -> Self {
        let mut members: Vec<_> = members.collect();
        let elements: Vec<_> = members
            .iter()
            .flat_map(|(at, member)| {
                member.elements.iter().map(move |(offset, e)| (at + offset, *e))
            })
            .collect();
        let resized = members.iter().any(|(_, member)| member.resized);
        members.retain(
            |(_, member)| if resized { member.resized } else { !member.elements.is_empty() },
        );
        let lower = members.iter().map(|(at, member)| at + member.lower).min().unwrap_or(0);
        let mut upper = members.iter().map(|(at, member)| at + member.upper).max().unwrap_or(0);
        let align = elements.iter().map(|(_, element)| element.align()).max().unwrap_or(1);
        while !resized && (upper - lower) % align as isize != 0 {
            upper += 1;
        }
        Self { datatype, elements, lower, upper, resized }
    }

    /// Blocks of these, each with a length and an offset in bytes.
    fn blocks(&self, datatype: Datatype, blocks: impl Iterator<Item = (usize, isize)>) -> Self {
        Self::placed(datatype, blocks.flat_map(|(len, at)| self.block(len, at)))
    }

    fn block(&self, len: usize, at: isize) -> impl Iterator<Item = (isize, &Self)> {
        (0..len as isize).map(move |item| (at + item * self.extent(), self))
    }

    /// The items of an array of these for whose every dimension and index `keep` holds.
    fn selection(
        &self,
        datatype: Datatype,
        sizes: &[usize],
        order: Order,
        keep: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let total: usize = sizes.iter().product();
        let kept = (0..total).filter(|item| {
            (0..sizes.len()).all(|d| {
                let faster = if order == Order::RowMajor { &sizes[d + 1..] } else { &sizes[..d] };
                keep(d, item / faster.iter().product::<usize>() % sizes[d])
            })
        });
        let model = self.blocks(datatype, kept.map(|item| (1, item as isize * self.extent())));
        Self { lower: 0, upper: total as isize * self.extent(), resized: true, ..model }
    }

    fn nested(rng: &mut Rng, depth: usize, only: Option<Element>) -> Self {
        if depth == 0 {
            return Self::of(only.unwrap_or_else(|| random_element(rng)));
        }
        let old = Self::nested(rng, depth - 1, only);
        let (inner, extent) = (&old.datatype, old.extent());
        let most = if old.elements.len() < 8 && rng.bool() { 24 } else { 4 };
        let (count, len, stride) = (rng.usize(..=most), rng.usize(..4), rng.isize(-5..=5));
        // Mostly regular, so that there is something to merge and to fold.
        let jitter = rng.isize(0..4);
        let places: Vec<_> =
            (0..count as isize).map(|i| i * stride + rng.isize(0..=jitter)).collect();
        let mut offsets: Vec<_> = places.iter().map(|place| place * extent).collect();
        let lens: Vec<_> =
            (0..count).map(|_| if rng.bool() { len } else { rng.usize(..3) }).collect();
        let even = |stride: isize| (0..count as isize).map(move |i| (len, i * stride));
        let order = if rng.bool() { Order::RowMajor } else { Order::ColumnMajor };
        let sizes: Vec<_> = (0..rng.usize(1..=most / 12 + 1)).map(|_| rng.usize(1..7)).collect();
        match rng.u8(..9) {
            0 => old.blocks(Datatype::contiguous(count, inner).unwrap(), [(count, 0)].into_iter()),
            1 => old.blocks(
                Datatype::vector(count, len, stride, inner).unwrap(),
                even(stride * extent),
            ),
            2 => old.blocks(
                Datatype::hvector(count, len, stride * 7, inner).unwrap(),
                even(stride * 7),
            ),
            3 => {
                let datatype = Datatype::indexed(&lens, &places, inner).unwrap();
                old.blocks(datatype, lens.into_iter().zip(offsets))
            }
            4 => {
                let datatype = Datatype::indexed_block(len, &places, inner).unwrap();
                old.blocks(datatype, offsets.into_iter().map(|at| (len, at)))
            }
            5 => {
                offsets.truncate(5);
                offsets.iter_mut().for_each(|offset| *offset += rng.isize(0..=jitter));
                let members: Vec<_> =
                    offsets.iter().map(|_| Self::nested(rng, depth - 1, only)).collect();
                let types: Vec<_> = members.iter().map(|member| &member.datatype).collect();
                let datatype = Datatype::structure(&lens[..types.len()], &offsets, &types).unwrap();
                let blocks = (0..types.len()).flat_map(|i| members[i].block(lens[i], offsets[i]));
                Self::placed(datatype, blocks)
            }
            6 => {
                let extent = if rng.bool() { inner.size() as isize } else { rng.isize(-20..60) };
                let datatype = Datatype::resized(inner, stride, extent).unwrap();
                Self { datatype, lower: stride, upper: stride + extent, resized: true, ..old }
            }
            7 => {
                let starts: Vec<_> = sizes.iter().map(|&size| rng.usize(..size)).collect();
                let lens: Vec<_> =
                    sizes.iter().zip(&starts).map(|(n, at)| rng.usize(1..=n - at)).collect();
                let datatype = Datatype::subarray(&sizes, &lens, &starts, order, inner).unwrap();
                old.selection(datatype, &sizes, order, |d, i| {
                    (starts[d]..starts[d] + lens[d]).contains(&i)
                })
            }
            _ => old.distributed(rng, &sizes, order),
        }
    }

    fn distributed(&self, rng: &mut Rng, sizes: &[usize], order: Order) -> Self {
        let (mut dimensions, mut turns, mut grid, mut rank) = (Vec::new(), Vec::new(), 1, 0);
        for &size in sizes {
            let (processes, len) = (rng.usize(1..4), rng.usize(1..4));
            let (shortest, coordinate) = (size.div_ceil(processes), rng.usize(..processes));
            let (distribution, len) = match rng.u8(..4) {
                0 if processes == 1 => (Distribution::None, size),
                1 => (Distribution::Block(None), shortest),
                2 => (Distribution::Block(Some(shortest + len)), shortest + len),
                _ => (Distribution::Cyclic(len), len),
            };
            dimensions.push(Dimension { size, distribution, processes });
            turns.push(move |index: usize| index / len % processes == coordinate);
            (grid, rank) = (grid * processes, rank * processes + coordinate);
        }
        let datatype = Datatype::darray(grid, rank, &dimensions, order, &self.datatype).unwrap();
        self.selection(datatype, sizes, order, |d, index| turns[d](index))
    }
}

fn random_element(rng: &mut Rng) -> Element {
    let common = [Element::Byte, Element::I32, Element::F64, Element::ShortInt];
    let choices = if rng.bool() { &common } else { Element::ALL };
    choices[rng.usize(..choices.len())]
}

/// Random bytes that cover some offsets.
#[derive(Clone, PartialEq)]
pub(crate) struct Arena {
    bytes: Vec<u8>,
    lowest: isize,
}

impl Arena {
    pub(crate) fn covering(offsets: &[isize], rng: &mut Rng) -> Self {
        let lowest = offsets.iter().min().unwrap_or(&0) - 40;
        let mut bytes = vec![0; (offsets.iter().max().unwrap_or(&0) + 40 - lowest) as usize];
        rng.fill(&mut bytes);
        Self { bytes, lowest }
    }

    pub(crate) fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.lowest)
    }

    pub(crate) fn gather(&self, offsets: &[isize]) -> Vec<u8> {
        offsets.iter().map(|offset| self.bytes[(offset - self.lowest) as usize]).collect()
    }

    pub(crate) fn scatter(&mut self, offsets: &[isize], values: &[u8]) {
        for (offset, &value) in offsets.iter().zip(values) {
            self.bytes[(offset - self.lowest) as usize] = value;
        }
    }
}

/// Whether a byte occurs twice, which makes a type unfit to be written to.
pub(crate) fn overlaps(offsets: &[isize]) -> bool {
    let mut sorted = offsets.to_vec();
    sorted.sort_unstable();
    sorted.windows(2).any(|pair| pair[0] == pair[1])
}
