//! A rank's connection to itself, which shows what the adapter does not tell.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use farside_transport::{
    Atomic, AtomicOp, Error, ErrorKind, Event, Post, Posted, Result, Scalar, Ticket, Transport,
    memory,
};

use crate::batch::MOST_INLINE;
use crate::connection::{Card, Connection};
use crate::endpoint::Verbs;
use crate::handle::pinning_error;
use crate::lane::Capacity;

/// Adapters do not say how much they take inline, so these are tried in turn.
const INLINE_LENGTHS: [usize; 4] = [MOST_INLINE, 96, 32, 0];
/// Longer than an adapter takes to give up.
const PATIENCE: Duration = Duration::from_secs(20);

impl Verbs {
    /// Makes the first connection, and learns the inline length and the atomics' byte order.
    pub(crate) fn connect_to_self(&mut self) -> Result<()> {
        let (rank, card, adapter) = (self.rank, self.card, self.queues.adapter.clone());
        let mut made = Err(std::io::ErrorKind::Unsupported.into());
        for inline in INLINE_LENGTHS.into_iter().filter(|&inline| inline <= self.capacity.inline) {
            let capacity = Capacity { inline, ..self.capacity };
            made = Connection::new(&self.queues, capacity, rank, &card).map(|own| (own, capacity));
            if made.is_ok() {
                break;
            }
        }
        let failed = |cause| pinning_error(format_args!("connect {} to itself", self.name), cause);
        let (mut connection, capacity) = made.map_err(failed)?;
        connection.join(&adapter, &card, connection.numbers(), self.secret).map_err(failed)?;
        (self.connections[rank], self.capacity) = (Some(connection), capacity);
        self.cards[rank] = Some(card);
        if card.has(Card::ATOMICS) {
            self.test_byte_order()?;
            self.cards[rank] = Some(self.card);
        }
        Ok(())
    }

    /// Some adapters reverse the bytes that an atomic fetches, which is put right. Some also add as if
    /// memory were in that order, and so have no atomics that a program could use.
    fn test_byte_order(&mut self) -> Result<()> {
        const BEFORE: u64 = 0x0102_0304_0506_07ff;
        let region = self.allocate(16)?;
        let (word, remote) = (region.memory().base, self.import(self.rank, region.key())?);
        let (fetched, sum) = (word.wrapping_add(8), Atomic::new(0, Scalar::U64, AtomicOp::Sum, 1));
        // SAFETY: both words lie in the region, which is released only after the operation.
        let (after, fetched) = unsafe {
            memory::store(word, BEFORE);
            let _pending = self.atomic(&remote, sum, Some(fetched), Post::new(Ticket(0)))?;
            self.await_completion()?;
            if self.flush(self.rank, Ticket(0))? == Posted::Pending {
                self.await_completion()?;
            }
            (memory::load::<u64>(word), memory::load::<u64>(fetched))
        };
        self.release(region);
        self.reverses_results = fetched == BEFORE.swap_bytes();
        let is_usable = after == BEFORE + 1 && (fetched == BEFORE || self.reverses_results);
        self.card.set(Card::ATOMICS, is_usable);
        Ok(())
    }

    fn await_completion(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.poll(&mut [])? {
                Some(Event::Completed { outcome, .. }) => return outcome,
                _ => std::thread::yield_now(),
            }
        }
        let why = format_args!("{} does not answer itself: see the kernel's log", self.name);
        Err(Error::new(ErrorKind::Failed, why))
    }
}
