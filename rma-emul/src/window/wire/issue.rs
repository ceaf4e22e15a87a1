//! Turning an origin's operations into orders.
#![allow(unsafe_code)]

use farside_transport::{Atomic, LocalSpan};

use super::super::apply::{Value, whole};
use super::super::route::Route;
use super::super::transfer::Checked;
use super::super::walk::{Stream, Walk};
use super::super::{Flavor, Window};
use super::{Action, Attached, NEVER_SPLIT, Order, Parcel, ShortOrder};
use crate::Result;
use crate::datatype::Run;
use crate::observe::Mode;
use crate::op::Kernel;

/// One operation, which may take many orders.
pub(in super::super) struct Orders<'a> {
    pub(in super::super) action: Action,
    pub(in super::super) kernel: Option<Kernel>,
    pub(in super::super) operand: Option<&'a mut Stream>,
    pub(in super::super) result: Option<&'a mut Stream>,
    /// The bytes still to be ordered.
    pub(in super::super) len: usize,
}

impl Orders<'_> {
    #[inline]
    pub(in super::super) fn new(action: Action, len: usize) -> Self {
        Self { action, kernel: None, operand: None, result: None, len }
    }
}

impl Checked<'_> {
    #[inline]
    fn order(&self, action: Action, run: Run) -> Order {
        Order::new(
            action,
            self.route.window,
            Run { offset: self.offset.wrapping_add(run.offset), ..run },
        )
    }
}

impl Window {
    /// Orders an operation on the next bytes of `walk`, which goes through `target`.
    ///
    /// # Safety
    /// The walk and the streams have `orders.len` bytes left. The operand is readable during the
    /// call, and the result is writable until local completion, and is there if the action fetches.
    #[inline]
    pub(in super::super) unsafe fn order(
        &self,
        target: Checked<'_>,
        walk: &mut Walk,
        orders: Orders<'_>,
    ) -> Result<()> {
        let Orders { action, kernel, mut operand, mut result, mut len } = orders;
        // The target refuses one order whole, which spares asking beforehand what is attached.
        let is_one = self.flavor == Flavor::Dynamic && target.fits_one_order(len);
        let unsplit = if is_one { len } else { NEVER_SPLIT };
        while len > 0 {
            self.when_room(target.route, |channel, link| {
                while len > 0 && channel.has_room(link) {
                    let room = channel.room(link, len.min(unsplit));
                    let most = kernel.map_or(room, |kernel| whole(room, kernel.element()));
                    let run = walk.next(most.min(len)).expect("the target has `len` bytes left");
                    len -= run.bytes();
                    let order = target.order(action, run).carrying(kernel, operand.is_some());
                    let payload = channel.push(action, order);
                    if let Some(operand) = &mut operand {
                        // SAFETY: the operand and the payload both have room for the run's bytes.
                        unsafe { operand.pack(payload, run.bytes()) };
                    }
                    if let Some(Stream { base, walk }) = result.as_deref_mut() {
                        let mut first = true;
                        walk.for_next(run.bytes(), |sink| {
                            // SAFETY: it is part of the result, which the caller lends.
                            unsafe { channel.push_sink(*base, sink, std::mem::take(&mut first)) };
                        });
                    }
                }
            })?;
        }
        Ok(())
    }

    /// Orders an operation on one block of at most [`NEVER_SPLIT`] bytes.
    ///
    /// # Safety
    /// `operand` is readable for the block's bytes during the call, and `result` is writable for
    /// as many until local completion, and is there if the action fetches.
    #[inline(always)]
    pub(in super::super) unsafe fn order_block(
        &self,
        route: &Route,
        (action, kernel): (Action, Option<Kernel>),
        run: Run,
        operand: Option<*const u8>,
        result: Option<*mut u8>,
    ) -> Result<()> {
        let order = Order::new(action, route.window, run).carrying(kernel, operand.is_some());
        let payload = LocalSpan::new(operand.unwrap_or_default(), operand.map_or(0, |_| run.len));
        let result = result.map(|result| LocalSpan::new(result, run.len));
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.order_short(route, ShortOrder { action, order, payload, result }) }
    }

    /// # Safety
    /// The payload is readable during the call, and the result writable until local completion.
    #[inline(always)]
    unsafe fn order_short(&self, route: &Route, order: ShortOrder) -> Result<()> {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            if self.runtime.is_deferring() && self.hold_for_lock(route, &order) {
                return Ok(());
            }
            self.when_room(route, |channel, link| order.push_to(channel, link))
        }
    }

    /// Sends one message that tries a lock, and if that works carries out `parcel` and `releases`.
    ///
    /// # Safety
    /// `taken` is writable until local completion.
    pub(in super::super) unsafe fn order_try_lock(
        &self,
        route: &Route,
        (mode, with_gate): (Mode, bool),
        parcel: &Parcel,
        releases: &[Atomic],
        taken: *mut u8,
    ) -> Result<()> {
        let order = Order {
            op: (mode == Mode::Exclusive).into(),
            element: with_gate.into(),
            ..Order::new(Action::TryLock, route.window, Run::block(0, 0))
        };
        self.when_room(route, |channel, link| {
            // The rest must not start a new message, which the target would not skip.
            channel.room(link, parcel.bytes() + (releases.len() + 1) * (size_of::<Order>() + 8));
            channel.push(Action::TryLock, order);
            // SAFETY: the caller lends `taken`, and a release fetches nothing.
            unsafe {
                channel.push_sink(taken, Run::block(0, 1), true);
                parcel.push_to(channel, link);
                for &release in releases {
                    channel.order_control(link, route.window, release, None);
                }
            }
            channel.send_now(link, false);
        })
    }

    /// Orders a compare-and-swap of `size` bytes with `values`: the one to compare with, and the
    /// new one.
    ///
    /// # Safety
    /// `result` is writable for `size` bytes, at most 16, until local completion.
    pub(in super::super) unsafe fn order_swap(
        &self,
        target: Checked<'_>,
        values: &[Value; 2],
        result: *mut u8,
        size: usize,
    ) -> Result<()> {
        let (run, each) = (Run::block(0, size), size.next_multiple_of(8));
        let order = target.order(Action::CompareSwap, run).carrying(None, true);
        let mut both = [0; 2 * size_of::<Value>()];
        both[..each].copy_from_slice(&values[0][..each]);
        both[each..2 * each].copy_from_slice(&values[1][..each]);
        let (action, payload) = (Action::CompareSwap, LocalSpan::new(both.as_ptr(), 2 * each));
        let result = Some(LocalSpan::new(result, size));
        // SAFETY: the payload is ours, and the caller lends `result`.
        unsafe { self.order_short(target.route, ShortOrder { action, order, payload, result }) }
    }

    /// Orders checks of all of `target`. One that fails is a fault.
    pub(in super::super) fn order_checks(&self, target: Checked<'_>) -> Result<()> {
        let mut walk = target.walk();
        while let Some(run) = walk.next(1 << 30) {
            // SAFETY: a check fetches no bytes.
            unsafe {
                self.ask(
                    target.route,
                    Action::Check,
                    target.order(Action::Check, run),
                    std::ptr::null_mut(),
                )?
            };
        }
        Ok(())
    }

    /// Asks for the attached region that holds `len` bytes at `address`.
    ///
    /// # Safety
    /// `found` is writable until local completion.
    pub(in super::super) unsafe fn order_look_up(
        &self,
        route: &Route,
        address: isize,
        len: usize,
        found: *mut Attached,
    ) -> Result<()> {
        let run = Run { stride: len as isize, ..Run::block(address, 0) };
        // SAFETY: the caller lends `found`, which is what a look-up fetches.
        unsafe {
            self.ask(
                route,
                Action::LookUp,
                Order::new(Action::LookUp, route.window, run),
                found.cast(),
            )
        }
    }

    /// # Safety
    /// `to` is writable for what `order` fetches, until local completion.
    unsafe fn ask(&self, route: &Route, action: Action, order: Order, to: *mut u8) -> Result<()> {
        let (_, fetched) = order.sizes(action);
        self.when_room(route, |channel, link| {
            channel.room(link, fetched);
            channel.push(action, order);
            // SAFETY: the caller's promise is the callee's contract.
            unsafe { channel.push_sink(to, Run::block(0, fetched), true) };
        })
    }

    /// Sends `signal` for a control word of `rank` now, behind all earlier orders.
    pub(in super::super) fn order_signal(
        &self,
        rank: usize,
        signal: Atomic,
        flush_follows: bool,
    ) -> Result<()> {
        let route = self.route(rank)?;
        self.when_room(route, |channel, link| {
            // SAFETY: nothing is fetched.
            unsafe { channel.order_control(link, route.window, signal, None) };
            channel.send_now(link, flush_follows);
        })
    }
}
