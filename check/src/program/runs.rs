//! Evenly spaced accesses, as one entry.

use crate::native::{Access, Kind};

/// `count` accesses of `len` bytes each, `stride` apart.
#[inline]
pub(super) fn walk(
    first: usize,
    stride: isize,
    count: usize,
    len: usize,
    kind: Kind,
    pc: usize,
) -> Access {
    let reach = stride.unsigned_abs().saturating_mul(count.saturating_sub(1));
    let address = if stride < 0 { first.saturating_sub(reach) } else { first };
    match count {
        0 => Access { address, len: 0, stride: 0, count: 1, pc, kind },
        _ if count == 1 || stride.unsigned_abs() <= len => {
            Access { address, len: len.saturating_add(reach), stride: 0, count: 1, pc, kind }
        }
        _ => Access { address, len, stride: stride.unsigned_abs(), count, pc, kind },
    }
}

/// One entry for exactly the bytes of both, if there is a simple one.
pub(super) fn joined(old: &Access, new: &Access) -> Option<Access> {
    if old.pc != new.pc || old.kind != new.kind {
        return None;
    }
    let (low, high) = if old.address <= new.address { (old, new) } else { (new, old) };
    let gap = high.address - low.address;
    let blocks = |len, stride: usize, count| {
        Some(walk(low.address, stride.try_into().ok()?, count, len, low.kind, low.pc))
    };
    if low.count == high.count && low.stride == high.stride && gap <= low.len {
        return blocks(low.len.max(gap.checked_add(high.len)?), low.stride, low.count);
    }
    let stride = match (low.count, high.count) {
        (1, 1) => gap,
        (1, _) => high.stride,
        (_, 1) => low.stride,
        _ => Some(low.stride).filter(|stride| *stride == high.stride)?,
    };
    let skipped = gap / stride;
    if low.len != high.len || !gap.is_multiple_of(stride) || skipped > low.count {
        return None;
    }
    blocks(low.len, stride, low.count.max(skipped + high.count))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn bytes(access: &Access) -> BTreeSet<usize> {
        let starts = (0..access.count).map(|at| access.address + at * access.stride);
        starts.flat_map(|start| start..start + access.len).collect()
    }

    #[test]
    fn runs_are_joined_only_into_exactly_their_bytes() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut joins = 0;
        for _ in 0..50_000 {
            let [old, new] = [(); 2].map(|()| {
                let (first, stride) = (random.usize(100..120), random.isize(-8..=8));
                let (count, len) = (random.usize(1..5), random.usize(1..4));
                let access = walk(first, stride, count, len, Kind::Load, 1);
                let starts = (0..count).map(|at| first.wrapping_add_signed(at as isize * stride));
                assert_eq!(bytes(&access), starts.flat_map(|start| start..start + len).collect());
                access
            });
            if let Some(both) = joined(&old, &new) {
                assert_eq!(bytes(&both), &bytes(&old) | &bytes(&new));
                joins += 1;
            }
        }
        assert!(joins > 5_000, "{joins}");
    }
}
