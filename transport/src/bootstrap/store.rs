//! An all-gather on a launcher's key-value store.

use super::failure;
use crate::{Rank, Result};

/// Up to this many ranks, reading each one's value is quicker than a second fence.
const FEW: usize = 32;
/// Ends every piece of a text but the last.
const CONTINUED: char = '+';
/// Starts every piece, since launchers drop empty values.
const OPENING: char = 'x';

/// Values that ranks publish. Each key is written once.
pub(super) trait Store {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;

    /// Collective: what was put before it can be got after it.
    fn fence(&mut self) -> Result<()>;

    fn get(&mut self, owner: Rank, key: &str) -> Result<Vec<u8>>;
}

/// A rank's place in a job, and in the job's series of exchanges.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub(super) rank: Rank,
    pub(super) size: usize,
    number: usize,
}

impl Exchange {
    pub(super) fn new(rank: Rank, size: usize) -> Result<Self> {
        if rank >= size {
            return Err(failure(format_args!("it calls this rank {rank} of {size}")));
        }
        Ok(Self { rank, size, number: 0 })
    }

    /// Starts the next exchange.
    pub(super) fn next(&mut self) -> Self {
        self.number += 1;
        *self
    }

    pub(super) fn key(self, kind: &str, owner: Rank) -> String {
        format!("farside-{}-{kind}{owner}", self.number)
    }

    /// Each get is a round trip to a daemon that serves a whole node. So in a job of p ranks, one
    /// in every √p bundles the values of its group, and the others read only the bundles.
    pub(super) fn all_gather(self, store: &mut impl Store, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Self { rank, size, .. } = self;
        store.put(&self.key("r", rank), mine)?;
        store.fence()?;
        let read = |ranks: std::ops::Range<Rank>, store: &mut dyn Store| -> Result<Vec<_>> {
            ranks.map(|owner| store.get(owner, &self.key("r", owner))).collect()
        };
        if size <= FEW {
            return read(0..size, store);
        }
        let group = size.isqrt();
        if rank.is_multiple_of(group) {
            let values = read(rank..size.min(rank + group), store)?;
            store.put(&self.key("g", rank), &bundle(&values))?;
        }
        store.fence()?;
        let mut all = Vec::new();
        for leader in (0..size).step_by(group) {
            let values = unbundle(&store.get(leader, &self.key("g", leader))?);
            let values = values.filter(|values| values.len() == group.min(size - leader));
            all.extend(values.ok_or_else(|| failure(format_args!("rank {leader}'s data is cut")))?);
        }
        Ok(all)
    }
}

/// Neighbours' values differ in a few bytes, so they compress well.
pub(super) fn bundle(values: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        bytes.extend((value.len() as u32).to_le_bytes());
        bytes.extend(value);
    }
    lz4_flex::compress_prepend_size(&bytes)
}

fn unbundle(bundle: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (len, compressed) = lz4_flex::block::uncompressed_size(bundle).ok()?;
    // The length is allocated first, and LZ4 makes no more than this of a byte.
    let len = Some(len).filter(|&len| len <= 255 * compressed.len())?;
    let bytes = lz4_flex::decompress(compressed, len).ok()?;
    let (mut rest, mut values) = (&bytes[..], Vec::new());
    while let Some((len, tail)) = rest.split_first_chunk() {
        let value;
        (value, rest) = tail.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        values.push(value.to_vec());
    }
    rest.is_empty().then_some(values)
}

/// A store of short texts, in which `=`, `;` and spaces are not safe.
pub(super) trait TextStore {
    /// The most characters in a text.
    fn room(&self) -> usize;

    fn put_text(&mut self, key: &str, text: &str) -> Result<()>;

    fn fence_texts(&mut self) -> Result<()>;

    fn get_text(&mut self, owner: Rank, key: &str) -> Result<String>;
}

impl<T: TextStore> Store for T {
    fn put(&mut self, key: &str, mut rest: &[u8]) -> Result<()> {
        for part in 0.. {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(self.room() / 2 - 1));
            let mut text = format!("{OPENING}{}", hex::encode(piece));
            text.extend((!rest.is_empty()).then_some(CONTINUED));
            self.put_text(&format!("{key}-{part}"), &text)?;
            if rest.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        self.fence_texts()
    }

    fn get(&mut self, owner: Rank, key: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in 0.. {
            let text = self.get_text(owner, &format!("{key}-{part}"))?;
            bytes.extend(hex::decode(text.trim_matches([OPENING, CONTINUED])).map_err(failure)?);
            if !text.ends_with(CONTINUED) {
                break;
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::{Barrier, Mutex};

    use super::*;

    #[test]
    fn a_bundle_is_believed_only_as_far_as_lz4_can_expand() {
        let zeros = vec![vec![0; 1 << 20]];
        assert_eq!(unbundle(&bundle(&zeros)), Some(zeros));
        let mut boastful = bundle(&[vec![1]]);
        boastful[..4].copy_from_slice(&u32::MAX.to_le_bytes());
        assert_eq!(unbundle(&boastful), None);
    }

    /// One rank's view of a store that shows nothing before the fence.
    struct Client<'a> {
        published: &'a Mutex<HashMap<String, String>>,
        fence: &'a Barrier,
        pending: Vec<(String, String)>,
        gets: usize,
    }

    impl TextStore for Client<'_> {
        fn room(&self) -> usize {
            900
        }

        fn put_text(&mut self, key: &str, text: &str) -> Result<()> {
            assert!(key.len() < 64 && text.len() <= self.room());
            self.pending.push((key.into(), text.into()));
            Ok(())
        }

        fn fence_texts(&mut self) -> Result<()> {
            self.published.lock().unwrap().extend(self.pending.drain(..));
            self.fence.wait();
            Ok(())
        }

        fn get_text(&mut self, _: Rank, key: &str) -> Result<String> {
            self.gets += 1;
            Ok(self.published.lock().unwrap()[key].clone())
        }
    }

    /// Checks an all-gather of `values`, and returns the most gets that a rank made.
    fn most_gets(values: &[Vec<u8>]) -> usize {
        let (published, fence) = (&Mutex::default(), &Barrier::new(values.len()));
        let run = |rank| {
            let mut client = Client { published, fence, pending: Vec::new(), gets: 0 };
            let exchange = Exchange::new(rank, values.len()).unwrap();
            assert_eq!(exchange.all_gather(&mut client, &values[rank]).unwrap(), values);
            client.gets
        };
        std::thread::scope(|scope| {
            let ranks = Vec::from_iter((0..values.len()).map(|it| scope.spawn(move || run(it))));
            ranks.into_iter().map(|rank| rank.join().unwrap()).max().unwrap()
        })
    }

    #[test]
    fn values_of_any_length_reach_every_rank() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, FEW, FEW + 1, 36, 50] {
            let lengths = [0, 1, 449, 450, 2000].into_iter().cycle().take(size);
            let values = lengths.map(|len| (0..len).map(|_| random.u8(..)).collect());
            most_gets(&values.collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_rank_of_a_large_job_makes_few_gets() {
        let address = |rank| format!("fi_sockaddr_in://10.0.0.{}:{}", rank / 64, 40000 + rank);
        let gets = most_gets(&Vec::from_iter((0..400).map(|rank| address(rank).into_bytes())));
        assert_eq!(gets, 2 * 20);
    }
}
