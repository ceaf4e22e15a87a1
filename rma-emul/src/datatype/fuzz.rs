//! Descriptions with any numbers, held against arithmetic that cannot overflow.

use farside_transport::fuzz::Input;

use super::{Cursor, Datatype, Dimension, Distribution, Element, Order};
use crate::Result;

/// Longer types are checked by their size and bounds alone.
const MOST_LISTED: usize = 2000;

/// So many items of a type, the first at an offset and a stride apart.
type Members<'a> = (&'a Described, usize, i128, i128);

/// A datatype, and the offset of each of its bytes if they are few.
#[derive(Clone)]
struct Described {
    datatype: Datatype,
    bytes: Option<Vec<i128>>,
}

impl Described {
    fn of(element: Element) -> Self {
        let is_hole = |byte: &i128| element == Element::ShortInt && (2..4).contains(byte);
        let bytes = (0..element.width() as i128).filter(|byte| !is_hole(byte));
        Self { datatype: Datatype::of(element).clone(), bytes: Some(bytes.collect()) }
    }

    fn row(&self, count: usize, offset: i128) -> Members<'_> {
        (self, count, offset, self.datatype.extent() as i128)
    }

    /// Checks that `datatype` has the size and the true bounds of `members`.
    fn from(datatype: Result<Datatype>, members: &[Members]) -> Result<Self> {
        let datatype = datatype?;
        let members =
            members.iter().filter(|(old, count, ..)| old.datatype.size() > 0 && *count > 0);
        let (mut size, mut ends, mut bytes) = (0, Vec::new(), Some(Vec::new()));
        for &(Self { datatype: old, bytes: listed }, count, offset, stride) in members {
            size += count as u128 * old.size() as u128;
            for first in [offset, offset + (count as i128 - 1) * stride] {
                let low = first + old.true_lower_bound() as i128;
                ends.extend([low, low + old.true_extent() as i128]);
            }
            let few = bytes.zip(listed.as_ref()).filter(|_| size <= MOST_LISTED as u128);
            bytes = few.map(|(mut bytes, listed)| {
                let items = (0..count as i128).map(|item| offset + item * stride);
                bytes.extend(items.flat_map(|at| listed.iter().map(move |byte| at + byte)));
                bytes
            });
        }
        assert_eq!(datatype.size() as u128, size);
        let low = datatype.true_lower_bound() as i128;
        let hull = ends.iter().min().zip(ends.iter().max()).unwrap_or((&0, &0));
        assert_eq!((&low, &(low + datatype.true_extent() as i128)), hull);
        Ok(Self { datatype, bytes })
    }

    /// A cursor gives the listed bytes, and none outside the span that bounds are checked by.
    fn walk(&self, count: usize, limit: usize) {
        let datatype = &self.datatype;
        let len = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize);
        let Some((span, len)) = datatype.span(count).zip(len) else { return };
        let mut cursor = Cursor::new(datatype, count);
        let mut walked = Vec::new();
        assert_eq!(cursor.remaining(), len);
        for run in std::iter::from_fn(|| cursor.next(limit)).take(MOST_LISTED / limit + 20) {
            for block in (0..run.count).map(|index| run.offset_of(index) as i128) {
                assert!(span.start as i128 <= block && block + run.len as i128 <= span.end as i128);
                walked.extend(block..block + run.len as i128);
            }
        }
        let Some(bytes) = self.bytes.as_ref().filter(|_| len > 0) else { return };
        let items = (0..count as i128).map(|item| item * datatype.extent() as i128);
        let expected = items.flat_map(|at| bytes.iter().map(move |byte| at + byte));
        assert!(expected.take(walked.len()).eq(walked));
    }
}

fn derive(input: &mut Input, known: &[Described]) -> Result<Described> {
    let pick = |input: &mut Input| &known[known.len() - 1 - input.below(known.len())];
    let old = pick(input);
    let (inner, extent) = (&old.datatype, old.datatype.extent() as i128);
    let (count, len, stride) =
        (input.number(6) as usize, input.number(4) as usize, input.number(9) as isize);
    let blocks = 0..input.below(7);
    let lens = Vec::from_iter(blocks.clone().map(|_| input.number(3) as usize));
    let places = Vec::from_iter(blocks.clone().map(|_| input.number(40) as isize));
    let order = input.pick(&[Order::RowMajor, Order::ColumnMajor]);
    // Nothing here lists the items of an array, so its cursor is held to its own bounds.
    let unlisted = |datatype| Described { datatype, bytes: None };
    match input.below(8) {
        0 => Described::from(Datatype::contiguous(count, inner), &[old.row(count, 0)]),
        kind @ (1 | 2) => {
            let (datatype, unit) = match kind {
                1 => (Datatype::vector(count, len, stride, inner)?, extent),
                _ => (Datatype::hvector(count, len, stride, inner)?, 1),
            };
            let block = Described::from(Datatype::contiguous(len, inner), &[old.row(len, 0)])?;
            Described::from(Ok(datatype), &[(&block, count, 0, stride as i128 * unit)])
        }
        3 => {
            let members =
                Vec::from_iter(blocks.map(|i| old.row(lens[i], places[i] as i128 * extent)));
            Described::from(Datatype::indexed(&lens, &places, inner), &members)
        }
        4 => {
            let members =
                Vec::from_iter(blocks.map(|i| pick(input).row(lens[i], places[i] as i128)));
            let types = Vec::from_iter(members.iter().map(|(old, ..)| &old.datatype));
            Described::from(Datatype::structure(&lens, &places, &types), &members)
        }
        5 => Described::from(Datatype::resized(inner, count as isize, stride), &[old.row(1, 0)]),
        6 => {
            let sizes = Vec::from_iter(places.iter().map(|&size| size as usize));
            let datatype = Datatype::subarray(&sizes, &lens, &vec![len; lens.len()], order, inner)?;
            let size = lens.iter().fold(inner.size(), |size, &len| size.saturating_mul(len));
            assert_eq!(datatype.size(), size);
            Ok(unlisted(datatype))
        }
        _ => {
            let ways = [
                Distribution::Block(None),
                Distribution::Block(Some(count)),
                Distribution::Cyclic(count),
            ];
            let dimensions = Vec::from_iter(blocks.take(3).map(|i| Dimension {
                size: places[i] as usize,
                distribution: input.pick(&ways),
                processes: lens[i].wrapping_add(1),
            }));
            let grid = dimensions.iter().fold(1, |grid, it| it.processes.wrapping_mul(grid));
            Datatype::darray(grid, len, &dimensions, order, inner).map(unlisted)
        }
    }
}

/// A description is refused, or gives a type whose size, bounds and bytes are what it says.
pub(crate) fn descriptions(input: &mut Input) -> bool {
    let mut known = vec![Described::of(Element::ShortInt), Described::of(input.pick(Element::ALL))];
    let mut is_accepted = true;
    while input.has_more() {
        let Ok(new) = derive(input, &known) else {
            is_accepted = false;
            continue;
        };
        new.walk(input.number(4) as usize, 16 + input.below(200));
        let (datatype, bytes) = (&new.datatype, input.number(100) as usize);
        if let Some(elements) = datatype.elements_in(bytes).filter(|_| datatype.size() > 0) {
            assert_eq!(datatype.bytes_in(elements), Some(bytes));
        }
        known.push(new);
    }
    is_accepted
}

#[test]
fn descriptions_with_any_numbers_are_right_or_refused() {
    farside_transport::fuzz::seeded(3000, descriptions);
}
