//! Accumulates and atomics.
#![allow(unsafe_code)]

use farside_transport::memory;

use super::apply::{self, Exclusion, PIECE, Scratch, Value, is_word, whole};
use super::route::Mapped;
use super::transfer::Checked;
use super::walk::{Stream, Walk};
use super::wire::{Action, Orders};
use super::{Atomicity, Flavor, Place, Window};
use crate::Result;
use crate::datatype::{Buffer, Datatype, Element, Run};
use crate::error::bail;
use crate::observe::trace::Effect;
use crate::op::{Kernel, Op};

/// An accumulate that has been checked: the streams it has hold `len` bytes or more.
pub(super) struct Update<'a> {
    pub(super) kernel: Kernel,
    pub(super) operand: Option<&'a mut Stream>,
    pub(super) result: Option<&'a mut Stream>,
    pub(super) len: usize,
}

impl Window {
    /// Combines `origin` into `target`, atomically for each element (`MPI_Accumulate`).
    ///
    /// # Safety
    /// `origin` is readable during the call, or as [`Options::lends_operands`](super::Options) says.
    /// That goes for the operands of the calls below too.
    pub unsafe fn accumulate(&self, origin: Buffer<'_>, target: Place<'_>, op: Op) -> Result<()> {
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.update(origin, None, target, op) }
            .map_err(|error| error.during(format_args!("accumulate to rank {}", target.rank)))
    }

    /// As [`accumulate`](Self::accumulate), and `result` gets what the elements held
    /// (`MPI_Get_accumulate`, `MPI_Fetch_and_op`). [`Op::NoOp`] ignores `origin`.
    ///
    /// # Safety
    /// `origin` is readable during the call, and `result` is writable and not otherwise used until
    /// local completion.
    pub unsafe fn get_accumulate(
        &self,
        origin: Buffer<'_>,
        result: Buffer<'_>,
        target: Place<'_>,
        op: Op,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the callee's contract.
        unsafe { self.update(origin, Some(result), target, op) }
            .map_err(|error| error.during(format_args!("get-accumulate on rank {}", target.rank)))
    }

    /// Replaces one integer with `new` if it equals `compare`, and `result` gets what it held
    /// (`MPI_Compare_and_swap`).
    ///
    /// # Safety
    /// `new` and `compare` are readable for one element during the call, and `result` is writable
    /// for one, and not otherwise used, until local completion.
    pub unsafe fn compare_and_swap(
        &self,
        new: *const u8,
        compare: *const u8,
        result: *mut u8,
        element: Element,
        rank: usize,
        disp: isize,
    ) -> Result<()> {
        let swap = || {
            use Element::*;
            self.check_access(rank)?;
            if !matches!(
                element,
                Byte | Char | Bool | I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64 | I128
            ) {
                bail!(Type, "{element} is not an integer, a logical or a byte");
            }
            let target =
                self.check_place(Place { rank, disp, count: 1, datatype: Datatype::of(element) })?;
            self.check_words(element, target)?;
            self.note_operation();
            if self.is_intercepted {
                let one = |base| Some(Buffer::bytes(base, element.size()));
                let buffers = ([one(new), one(compare)], one(result));
                let effect = Effect::CompareAndSwap(element);
                // SAFETY: the caller's promise is the callee's contract.
                if unsafe { self.intercept(effect, target, buffers, element.size())? } {
                    return Ok(());
                }
            }
            let mut values = [Value::default(); 2];
            // SAFETY: the caller lends one element at each, and none is longer than a `Value`.
            unsafe {
                memory::copy(values[0].as_mut_ptr(), compare, element.size());
                memory::copy(values[1].as_mut_ptr(), new, element.size());
                self.swap_checked(target, &values, result, element.size())
            }
        };
        swap().map_err(|error| error.during(format_args!("compare-and-swap on rank {rank}")))
    }

    /// # Safety
    /// `target` is one element of `size` bytes, and `result` is writable for as many until local
    /// completion.
    pub(super) unsafe fn swap_checked(
        &self,
        target: Checked<'_>,
        values @ [compare, new]: &[Value; 2],
        result: *mut u8,
        size: usize,
    ) -> Result<()> {
        // SAFETY: `target` was checked to lie in the window, and the caller lends `result`.
        unsafe {
            if self.atomicity == Atomicity::TransportWords {
                let (compare, new) = (apply::word_of(compare), apply::word_of(new));
                self.swap_by_transport((target.route, target.offset), compare, new, result)
            } else if target.route.updates_here {
                self.swap_at_origin(target, values, result, size)
            } else if let Some(mapped) = target.route.mapped {
                let at = mapped.base.wrapping_offset(target.offset);
                let old = apply::compare_and_swap(self.exclusion(mapped), (at, size), compare, new);
                memory::copy(result, old.as_ptr(), size);
                Ok(())
            } else {
                self.order_swap(target, values, result, size)
            }
        }
    }

    /// # Safety
    /// As for [`get_accumulate`](Self::get_accumulate).
    #[inline]
    unsafe fn update(
        &self,
        origin: Buffer<'_>,
        result: Option<Buffer<'_>>,
        place: Place<'_>,
        op: Op,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            match self.update_plain(origin, result, place, op) {
                Some(outcome) => outcome,
                None => self.update_any(origin, result, place, op),
            }
        }
    }

    /// # Safety
    /// As for [`get_accumulate`](Self::get_accumulate).
    #[inline(never)]
    unsafe fn update_any(
        &self,
        origin: Buffer<'_>,
        result: Option<Buffer<'_>>,
        place: Place<'_>,
        op: Op,
    ) -> Result<()> {
        self.check_access(place.rank)?;
        if op == Op::NoOp && result.is_none() {
            bail!(Op, "{op} is only for operations that fetch");
        }
        let place = Place { datatype: place.datatype.whole_elements(), ..place };
        let (origin, result) =
            ((op != Op::NoOp).then(|| in_whole_elements(origin)), result.map(in_whole_elements));
        let there = place.in_memory(std::ptr::null_mut()).len()?;
        let len = origin.map_or(Ok(there), |origin| origin.len())?;
        let room = result.map_or(Ok(there), |result| result.len())?;
        if len > there || there > room {
            let (len, room) = if len > there { (len, there) } else { (there, room) };
            bail!(Truncate, "{len} bytes do not fit the {room} that are to receive them");
        }
        if there == 0 || len == 0 && result.is_none() {
            return Ok(());
        }
        let element = common_element(place.datatype, [origin.filter(|_| len > 0), result])?;
        let kernel = Kernel::new(op, element)?;
        let target = self.check_place(place)?;
        self.check_words(element, target)?;
        self.note_operation();
        if self.is_intercepted {
            let (effect, len) = match result {
                Some(_) if len == 0 => (Effect::Accumulate(element, Op::NoOp), there),
                Some(_) => (Effect::Accumulate(element, op), there),
                None => (Effect::Accumulate(element, op), len),
            };
            // SAFETY: the caller's promise is the callee's contract.
            if unsafe { self.intercept(effect, target, ([origin, None], result), len)? } {
                return Ok(());
            }
        }

        let (mut operand, mut result) = (origin.map(Stream::new), result.map(Stream::new));
        let mut walk = target.walk();
        if self.flavor == Flavor::Dynamic && (len < there || !target.fits_one_order(len)) {
            self.check_attached(target)?;
        }
        let update = Update { kernel, operand: operand.as_mut(), result: result.as_mut(), len };
        // SAFETY: all is checked, and the caller lends the buffers.
        unsafe { self.update_checked(target, &mut walk, update)? };
        // What a short operand leaves out is still fetched.
        if len < there && result.is_some() {
            let kernel = Kernel::new(Op::NoOp, element)?;
            let rest = Update { kernel, operand: None, result: result.as_mut(), len: there - len };
            // SAFETY: as above.
            unsafe { self.update_checked(target, &mut walk, rest)? };
        }
        Ok(())
    }

    /// Applies `update` to the next bytes of `walk`, which goes through `target`.
    ///
    /// # Safety
    /// The operand is readable during the call, and the result writable until local completion.
    #[inline]
    pub(super) unsafe fn update_checked(
        &self,
        target: Checked<'_>,
        walk: &mut Walk,
        update: Update<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the callees' contract.
        unsafe {
            if self.atomicity == Atomicity::TransportWords {
                self.update_by_transport((target.route, target.offset), walk, update)
            } else if target.route.updates_here {
                self.update_at_origin(target, walk, update)
            } else if let Some(mapped) = target.route.mapped {
                update_mapped(
                    self.exclusion(mapped),
                    mapped.base.wrapping_offset(target.offset),
                    walk,
                    update,
                );
                Ok(())
            } else {
                let Update { kernel, operand, result, len } = update;
                let action =
                    if result.is_some() { Action::GetAccumulate } else { Action::Accumulate };
                self.order(
                    target,
                    walk,
                    Orders { action, kernel: Some(kernel), operand, result, len },
                )
            }
        }
    }

    #[inline]
    pub(super) fn exclusion(&self, mapped: Mapped) -> Exclusion {
        if self.options.words { Exclusion::Words } else { Exclusion::Lock(mapped.control) }
    }

    /// Checks that an atomic access keeps the promise of a word window.
    #[inline]
    fn check_words(&self, element: Element, target: Checked<'_>) -> Result<()> {
        if !self.options.words {
            return Ok(());
        }
        if !is_word(element) {
            bail!(Type, "a word window takes 64-bit integers only, not {element}");
        }
        let mut walk = target.walk();
        while let Some(Run { offset, count, stride, .. }) = walk.next(usize::MAX) {
            let first = target.offset.wrapping_add(offset);
            let second = if count > 1 { first + stride } else { first };
            if let Some(odd) = [first, second].into_iter().find(|offset| offset % 8 != 0) {
                bail!(Disp, "a word window takes aligned words only, and one starts at byte {odd}");
            }
        }
        Ok(())
    }
}

/// # Safety
/// The next `update.len` bytes of `walk`, counted from `base`, are writable elements that suit
/// `exclusion`. The operand is readable and the result writable.
#[inline]
unsafe fn update_mapped(exclusion: Exclusion, base: *mut u8, walk: &mut Walk, update: Update<'_>) {
    let Update { kernel, mut operand, mut result, mut len } = update;
    let piece = whole(PIECE, kernel.element());
    let (mut operands, mut results) = (Scratch::uninit(), Scratch::uninit());
    let (operands, results) =
        (operands.as_mut_ptr().cast::<u8>(), results.as_mut_ptr().cast::<u8>());
    while len > 0
        && let Some(run) = walk.next(piece.min(len))
    {
        let bytes = run.bytes();
        len -= bytes;
        // SAFETY: the run is whole elements of the target and at most a piece, which fits a
        // `Scratch`, and each stream has as many bytes left.
        unsafe {
            let from = operand.as_mut().map_or(std::ptr::null_mut(), |operand| {
                operand.in_place(bytes).unwrap_or_else(|| {
                    operand.pack(operands, bytes);
                    operands
                })
            });
            let to = result.as_mut().map(|result| result.in_place(bytes).unwrap_or(results));
            apply::accumulate(exclusion, kernel, (base, run), from, to);
            if let Some(Stream { base, walk: Walk::Typed(cursor) }) = result.as_deref_mut() {
                cursor.unpack(*base, results, bytes);
            }
        }
    }
}

fn in_whole_elements(buffer: Buffer<'_>) -> Buffer<'_> {
    Buffer { datatype: buffer.datatype.whole_elements(), ..buffer }
}

/// The one predefined type that all sides are built from.
#[inline]
fn common_element(target: &Datatype, others: [Option<Buffer<'_>>; 2]) -> Result<Element> {
    let of = |datatype: &Datatype| match datatype.element() {
        Some(element) => Ok(element),
        None => {
            bail!(Type, "an accumulate needs datatypes that are built from one predefined type")
        }
    };
    let element = of(target)?;
    for buffer in others.into_iter().flatten() {
        let other = of(buffer.datatype)?;
        if other != element {
            bail!(Type, "the origin's elements are {other}, but the target's are {element}");
        }
    }
    Ok(element)
}
