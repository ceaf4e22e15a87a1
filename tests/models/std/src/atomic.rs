//! The part of `std::sync::atomic` that the product's files use.

use std::sync::atomic::{self, Ordering};

use crate::execution::{Execution, Word};
use crate::flaw::{is_omitted, weakened};

#[derive(Default)]
#[repr(transparent)]
pub struct AtomicU64(atomic::AtomicU64);

impl AtomicU64 {
    pub unsafe fn from_ptr<'a>(at: *mut u64) -> &'a Self {
        // SAFETY: the contract is that of the real type, whose layout this has.
        unsafe { &*at.cast() }
    }

    pub fn as_ptr(&self) -> *mut u64 {
        self.0.as_ptr()
    }

    fn modelled<T>(&self, access: impl FnOnce(&Word) -> T) -> Option<T> {
        Execution::current().map(|execution| access(execution.word(self.as_ptr())))
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> u64 {
        let order = weakened(order);
        self.modelled(|word| word.load(order)).unwrap_or_else(|| self.0.load(order))
    }

    /// Loom leaves a true store unordered against another thread's swap, which no processor does,
    /// and then finds that a spin lock is never released.
    #[track_caller]
    pub fn store(&self, new: u64, order: Ordering) {
        if !is_omitted() {
            self.swap(new, order);
        }
    }

    #[track_caller]
    pub fn swap(&self, new: u64, order: Ordering) -> u64 {
        let order = weakened(order);
        self.modelled(|word| word.swap(new, order)).unwrap_or_else(|| self.0.swap(new, order))
    }

    #[track_caller]
    pub fn fetch_add(&self, amount: u64, order: Ordering) -> u64 {
        let order = weakened(order);
        self.modelled(|word| word.fetch_add(amount, order))
            .unwrap_or_else(|| self.0.fetch_add(amount, order))
    }

    #[track_caller]
    pub fn fetch_sub(&self, amount: u64, order: Ordering) -> u64 {
        self.fetch_add(if is_omitted() { 0 } else { amount.wrapping_neg() }, order)
    }

    #[track_caller]
    pub fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
        let (bits, order) = (if is_omitted() { 0 } else { bits }, weakened(order));
        self.modelled(|word| word.fetch_or(bits, order))
            .unwrap_or_else(|| self.0.fetch_or(bits, order))
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        let (success, failure) = (weakened(success), weakened(failure));
        self.modelled(|word| word.compare_exchange([old, new], [success, failure]))
            .unwrap_or_else(|| self.0.compare_exchange(old, new, success, failure))
    }

    #[track_caller]
    pub fn fetch_update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut update: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        let mut old = self.load(failure);
        loop {
            match self.compare_exchange(old, update(old).ok_or(old)?, success, failure) {
                Err(newer) => old = newer,
                done => return done,
            }
        }
    }
}

#[track_caller]
pub fn fence(order: Ordering) {
    if !is_omitted() && Execution::current().is_some() {
        loom::sync::atomic::fence(order);
    }
}
