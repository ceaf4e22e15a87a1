#![allow(unsafe_code)]

use std::slice;

use bytemuck::Pod;
use farside_rma::datatype::{Buffer, Datatype, Element};
use farside_rma::observe::Calling;
use farside_rma::window::{Place, Port, Spot};
use farside_transport::{LocalSpan, memory};

use crate::element::{bytes, element_of, numbers};
use crate::{Address, Error, ErrorClass, Integer, Number, Op, Pending, Result, Window};

mod sealed {
    pub trait Sealed {
        /// As a displacement. One that is too large stays too large.
        fn disp(self) -> isize;
    }
}

/// What names an element of a window: a `usize`, or in a dynamic window an [`Address`].
pub trait Index<T>: Copy + sealed::Sealed {}

impl<T> Index<T> for usize {}
impl<T> Index<T> for Address<T> {}

impl sealed::Sealed for usize {
    #[inline]
    fn disp(self) -> isize {
        self.try_into().unwrap_or(isize::MAX)
    }
}

impl<T> sealed::Sealed for Address<T> {
    #[inline]
    fn disp(self) -> isize {
        self.0.try_into().unwrap_or(isize::MAX)
    }
}

/// Evenly spaced blocks of a window's elements, such as a column of a matrix (`MPI_Type_vector`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    block: usize,
    stride: usize,
}

impl Strided {
    /// Blocks of `block` elements, whose starts are `stride` elements apart.
    pub const fn new(block: usize, stride: usize) -> Self {
        Self { block, stride }
    }

    fn datatype<T>(self, len: usize) -> Result<Datatype> {
        let Self { block, stride } = self;
        if block == 0 || stride < block || !len.is_multiple_of(block) {
            let why = format_args!(
                "{len} elements do not make separate blocks of {block}, {stride} apart"
            );
            return Err(Error::new(ErrorClass::Type, why));
        }
        let stride = stride.saturating_mul(size_of::<T>()).try_into().unwrap_or(isize::MAX);
        Datatype::hvector(
            len / block,
            block.saturating_mul(size_of::<T>()),
            stride,
            Datatype::of(Element::Byte),
        )
    }
}

/// Not inlined, so that a caller's loop over mapped memory stays small.
///
/// # Safety
/// `origin` is bytes that are readable during the call.
#[inline(never)]
unsafe fn put_through(port: &Port, origin: Buffer<'_>, offset: usize) -> bool {
    // SAFETY: the caller's promise is the callee's contract.
    unsafe { port.try_put(LocalSpan::new(origin.base, origin.count), offset) }
}

/// One rank's part of a window, during an epoch.
///
/// No operation is collective. When one returns, its buffers are the caller's again, and hold what
/// it read. What it wrote is visible to others after a flush or the end of the epoch.
///
/// # Errors
/// An operation outside the rank's elements, or on a rank that the epoch does not cover, changes
/// nothing and says so with the numbers.
pub struct Target<'e, T, I = usize> {
    window: &'e Window<T, I>,
    rank: usize,
}

impl<'e, T: Pod, I: Index<T>> Target<'e, T, I> {
    #[inline]
    pub(crate) fn new(window: &'e Window<T, I>, rank: usize) -> Self {
        Self { window, rank }
    }

    pub(crate) fn window(&self) -> &'e Window<T, I> {
        self.window
    }

    /// Which rank it is.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Writes `values` to the elements from `at` on (`MPI_Put`).
    #[inline]
    #[track_caller]
    pub fn put(&self, at: I, values: &[T]) -> Result<()> {
        let (raw, origin) = (&self.window.raw, bytes(values));
        // SAFETY: `values` is borrowed until the operation is locally complete.
        unsafe {
            match raw.spot(self.rank, at.disp(), origin.count) {
                Some(Spot::Mapped(there)) => memory::copy(there, origin.base, origin.count),
                Some(Spot::Posted(port, offset)) if put_through(port, origin, offset) => {}
                _ => {
                    let _call = self.calling("Target::put");
                    return self.finish(raw.put(origin, self.place(at, origin)));
                }
            }
            Ok(())
        }
    }

    /// Fills `into` with the elements from `at` on (`MPI_Get`).
    #[inline]
    #[track_caller]
    pub fn get(&self, at: I, into: &mut [T]) -> Result<()> {
        let (raw, origin) = (&self.window.raw, bytes(&raw mut *into));
        // SAFETY: `into` is borrowed until the operation is locally complete, and any bytes are a `T`.
        unsafe {
            if raw.try_get(origin.base, origin.count, self.rank, at.disp()) {
                memory::finish_loads();
                return Ok(());
            }
            let _call = self.calling("Target::get");
            self.finish(raw.get(origin, self.place(at, origin)))
        }
    }

    /// [`get`](Self::get) of one element.
    #[inline]
    #[track_caller]
    pub fn get_one(&self, at: I) -> Result<T> {
        let mut value = T::zeroed();
        self.get(at, slice::from_mut(&mut value)).map(|()| value)
    }

    /// Writes `values` to blocks of elements, the first of which starts `at`.
    #[track_caller]
    pub fn put_strided(&self, at: I, layout: Strided, values: &[T]) -> Result<()> {
        let _call = self.calling("Target::put_strided");
        let datatype = &layout.datatype::<T>(values.len())?;
        let place = Place { rank: self.rank, disp: at.disp(), count: 1, datatype };
        // SAFETY: `values` is borrowed until the operation is locally complete.
        self.finish(unsafe { self.window.raw.put(bytes(values), place) })
    }

    /// Fills `into` from blocks of elements, the first of which starts `at`.
    #[track_caller]
    pub fn get_strided(&self, at: I, layout: Strided, into: &mut [T]) -> Result<()> {
        let _call = self.calling("Target::get_strided");
        let datatype = &layout.datatype::<T>(into.len())?;
        let place = Place { rank: self.rank, disp: at.disp(), count: 1, datatype };
        // SAFETY: `into` is borrowed until the operation is locally complete, and any bytes are a `T`.
        self.finish(unsafe { self.window.raw.get(bytes(&raw mut *into), place) })
    }

    /// Starts a [`put`](Self::put) and returns at once, so that the caller can go on
    /// (`MPI_Rput`).
    #[track_caller]
    pub fn start_put(&self, at: I, values: Vec<T>) -> Result<Pending<T>> {
        let _call = self.calling("Target::start_put");
        // SAFETY: a `Pending` keeps the vector, untouched, until the operation is locally complete.
        self.start(values, |origin| unsafe { self.window.raw.put(origin, self.place(at, origin)) })
    }

    /// Starts a [`get`](Self::get) that fills `into`, and returns at once (`MPI_Rget`).
    #[track_caller]
    pub fn start_get(&self, at: I, into: Vec<T>) -> Result<Pending<T>> {
        let _call = self.calling("Target::start_get");
        // SAFETY: a `Pending` keeps the vector, untouched, until the operation is locally complete,
        // and any bytes are a `T`.
        self.start(into, |origin| unsafe { self.window.raw.get(origin, self.place(at, origin)) })
    }

    fn start(
        &self,
        mut values: Vec<T>,
        issue: impl FnOnce(Buffer<'_>) -> Result<()>,
    ) -> Result<Pending<T>> {
        let origin = bytes(std::ptr::slice_from_raw_parts(values.as_mut_ptr(), values.len()));
        let raw = &self.window.raw;
        let issued = raw.expect_request().and_then(|()| issue(origin));
        match issued.and_then(|()| raw.request(self.rank)) {
            Ok(request) => Ok(Pending::new(request, values)),
            Err(error) => self.finish(Err(error)),
        }
    }

    #[inline(always)]
    #[track_caller]
    fn calling(&self, name: &'static str) -> Calling {
        self.window.raw.runtime().calling(name)
    }

    /// As many items at the target as `like` has.
    fn place<'a>(&self, at: I, like: Buffer<'a>) -> Place<'a> {
        Place { rank: self.rank, disp: at.disp(), count: like.count, datatype: like.datatype }
    }

    /// Waits until an operation has let go of its buffers, whatever became of issuing it.
    fn finish<V>(&self, issued: Result<V>) -> Result<V> {
        let finished = self.window.raw.finish_local(self.rank);
        issued.and_then(|value| finished.map(|()| value))
    }
}

/// Each element is updated atomically with respect to these operations, but not to put, get or a
/// [`View`](crate::View). One thread's updates of an element take effect in order.
impl<T: Number, I: Index<T>> Target<'_, T, I> {
    /// Combines `values` into the elements from `at` on (`MPI_Accumulate`).
    #[inline]
    #[track_caller]
    pub fn accumulate(&self, at: I, values: &[T], op: Op) -> Result<()> {
        let (raw, origin) = (&self.window.raw, numbers(values));
        // SAFETY: an accumulate reads its origin during the call alone.
        unsafe {
            if values.len() == 1
                && raw.try_fetch_and_op(
                    origin.base,
                    None,
                    element_of::<T>(),
                    op,
                    self.rank,
                    at.disp(),
                )
            {
                return Ok(());
            }
            let _call = self.calling("Target::accumulate");
            raw.accumulate(origin, self.place(at, origin), op)
        }
    }

    /// As [`accumulate`](Self::accumulate), and fills `old`, which is as long as `values`, with
    /// what the elements held (`MPI_Get_accumulate`). With [`Op::NoOp`], `values` is ignored.
    #[track_caller]
    pub fn get_accumulate(&self, at: I, values: &[T], op: Op, old: &mut [T]) -> Result<()> {
        if op != Op::NoOp && values.len() != old.len() {
            let why = format_args!(
                "get_accumulate has {} values, but room for {}",
                values.len(),
                old.len()
            );
            return Err(Error::new(ErrorClass::Count, why));
        }
        let _call = self.calling("Target::get_accumulate");
        let result = numbers(&raw mut *old);
        // SAFETY: both slices are borrowed until the operation is locally complete.
        self.finish(unsafe {
            self.window.raw.get_accumulate(numbers(values), result, self.place(at, result), op)
        })
    }

    /// Combines `value` into the element `at`, and returns what it held (`MPI_Fetch_and_op`).
    #[inline]
    #[track_caller]
    pub fn fetch_and_op(&self, at: I, value: T, op: Op) -> Result<T> {
        let mut old = T::zeroed();
        let (operand, result) = ((&raw const value).cast(), Some((&raw mut old).cast()));
        // SAFETY: both are one element, and the call is done with them when it returns.
        if !unsafe {
            self.window.raw.try_fetch_and_op(
                operand,
                result,
                element_of::<T>(),
                op,
                self.rank,
                at.disp(),
            )
        } {
            let _call = self.calling("Target::fetch_and_op");
            self.get_accumulate(at, &[value], op, slice::from_mut(&mut old))?;
        }
        Ok(old)
    }

    /// Reads the element `at` atomically.
    #[inline]
    #[track_caller]
    pub fn load(&self, at: I) -> Result<T> {
        self.fetch_and_op(at, T::zeroed(), Op::NoOp)
    }

    /// Replaces the element `at` atomically.
    #[inline]
    #[track_caller]
    pub fn store(&self, at: I, value: T) -> Result<()> {
        self.accumulate(at, &[value], Op::Replace)
    }
}

impl<T: Integer, I: Index<T>> Target<'_, T, I> {
    /// Replaces the element `at` with `new` if it equals `expected`, and returns what it held
    /// (`MPI_Compare_and_swap`).
    #[inline]
    #[track_caller]
    pub fn compare_and_swap(&self, at: I, expected: T, new: T) -> Result<T> {
        let (raw, element, mut old) = (&self.window.raw, element_of::<T>(), T::zeroed());
        let (new, expected, result) =
            ((&raw const new).cast(), (&raw const expected).cast(), (&raw mut old).cast());
        // SAFETY: all three are one element, and live until the operation is locally complete.
        unsafe {
            if !raw.try_compare_and_swap(new, expected, result, element, self.rank, at.disp()) {
                let _call = self.calling("Target::compare_and_swap");
                self.finish(raw.compare_and_swap(
                    new,
                    expected,
                    result,
                    element,
                    self.rank,
                    at.disp(),
                ))?;
            }
        }
        Ok(old)
    }
}
