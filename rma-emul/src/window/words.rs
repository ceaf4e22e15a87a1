//! Word windows on a network, where every atomic access is one of the transport's own atomics.
#![allow(unsafe_code)]

use farside_transport::{Atomic, Remote, Scalar, memory};

use super::Window;
use super::accumulate::Update;
use super::apply::{as_atomic, combined};
use super::flush::Completion;
use super::route::Route;
use super::transfer::Checked;
use super::walk::{Walk, blocks};
use crate::Result;
use crate::error::bail;
use crate::op::Kernel;

impl Window {
    /// Applies `update` to the next bytes of `walk`, word by word.
    ///
    /// # Safety
    /// The operand is readable during the call, and the result writable until local completion.
    pub(super) unsafe fn update_by_transport(
        &self,
        target: Checked<'_>,
        walk: &mut Walk,
        update: Update<'_>,
    ) -> Result<()> {
        let Update { kernel, mut operand, mut result, mut len } = update;
        let (route, remote) = (target.route, remote_of(target.route)?);
        let native = match as_atomic(kernel, 0, 0) {
            Some(Atomic { scalar, op, .. }) => self
                .runtime
                .with(|engine| engine.link.transport.supports_atomic(route.peer, scalar, op))?,
            None => false,
        };
        while len > 0
            && let Some(run) = walk.next(len)
        {
            len -= run.bytes();
            for word in blocks(run).flat_map(|block| (block..block + run.len as isize).step_by(8)) {
                let offset = target.offset.wrapping_add(word) as usize;
                let fetched = result.as_mut().and_then(|result| {
                    result.walk.next(8).map(|word| result.base.wrapping_offset(word.offset))
                });
                let mut value = 0u64;
                // SAFETY: each stream has a word for each of the target's; the caller lends them.
                unsafe {
                    if let Some(operand) = &mut operand {
                        operand.pack((&raw mut value).cast(), 8);
                    }
                    match as_atomic(kernel, offset, value).filter(|_| native) {
                        Some(atomic) => self.post_in_order(route, remote, atomic, fetched)?,
                        None => {
                            let old =
                                self.update_by_swapping(route, remote, kernel, offset, value)?;
                            fetched.inspect(|&at| memory::store(at, old));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `result` is writable for a word until local completion.
    pub(super) unsafe fn swap_by_transport(
        &self,
        target: Checked<'_>,
        compare: u64,
        new: u64,
        result: *mut u8,
    ) -> Result<()> {
        let atomic = Atomic::compare_swap(target.offset as usize, Scalar::U64, compare, new);
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.post_in_order(target.route, remote_of(target.route)?, atomic, Some(result)) }
    }

    /// For what the transport lacks. It returns what the word held.
    fn update_by_swapping(
        &self,
        route: &Route,
        remote: &Remote,
        kernel: Kernel,
        offset: usize,
        operand: u64,
    ) -> Result<u64> {
        let (mut guess, mut old) = (0, 0u64);
        loop {
            let atomic =
                Atomic::compare_swap(offset, Scalar::U64, guess, combined(kernel, guess, operand));
            // SAFETY: `old` outlives the wait for local completion, and if that wait fails the
            // transport holds no buffer.
            unsafe { self.post_in_order(route, remote, atomic, Some((&raw mut old).cast()))? };
            self.settle(route, Completion::Local)?;
            if old == guess {
                return Ok(old);
            }
            guess = old;
        }
    }

    /// Transports do not order atomics, so one that must follow another waits for it.
    ///
    /// # Safety
    /// `fetched` is writable for a word until local completion.
    unsafe fn post_in_order(
        &self,
        route: &Route,
        remote: &Remote,
        atomic: Atomic,
        fetched: Option<*mut u8>,
    ) -> Result<()> {
        // Nobody can tell in which order equal updates that fetch nothing took effect.
        let class = fetched.is_none().then_some(atomic);
        loop {
            let posted = self.when_room(route, |channel, link| {
                let clear =
                    !self.options.ordered || channel.claim_word(route.window, atomic.offset, class);
                if clear {
                    let owner = channel.start_posted(route.window, fetched.is_none());
                    // SAFETY: the caller lends `fetched` until local completion, which waits for
                    // `owner` to be told.
                    unsafe { link.atomic(remote, atomic, fetched, owner) };
                }
                clear
            })?;
            if posted {
                return Ok(());
            }
            self.settle(route, Completion::Remote)?;
        }
    }
}

fn remote_of(route: &Route) -> Result<&Remote> {
    match &route.remote {
        Some(remote) => Ok(remote),
        None => {
            bail!(Unsupported, "the backend's atomics do not reach memory that it did not allocate")
        }
    }
}
