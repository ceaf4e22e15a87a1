//! One-sided calls on mapped memory with one predefined datatype, in a few instructions. Put, get
//! and flush go on to `unmapped` for other memory.
//!
//! Each function takes the arguments of its C call. It returns `None`, having done nothing, for any
//! other case and for any mistake; the general form then does the work or explains. There are no
//! closures here, as the compiler would not inline them.
//!
//! # Safety
//! For each function: the arguments keep MPI's rules for its call, or break them in a way that the
//! general form would report.

mod atomic;
mod transfer;
mod unmapped;

pub use atomic::*;
use farside_rma::window::Window;
pub use transfer::{get, put};
use transfer::{get_mapped, put_mapped};

use crate::abi::*;
use crate::datatype::LOWEST_ADDRESS;
use crate::{handle, request};

/// The count of either form of a call.
pub trait Count: Copy + Eq + From<u8> + TryInto<u32> {
    const PUT: &str;
    const GET: &str;
}

impl Count for c_int {
    const PUT: &str = "MPI_Put";
    const GET: &str = "MPI_Get";
}

impl Count for MPI_Count {
    const PUT: &str = "MPI_Put_c";
    const GET: &str = "MPI_Get_c";
}

/// What a function here gives once it has done its call.
pub trait Ended {
    fn code(self) -> c_int;
}

impl Ended for () {
    #[inline(always)]
    fn code(self) -> c_int {
        MPI_SUCCESS
    }
}

impl Ended for c_int {
    #[inline(always)]
    fn code(self) -> c_int {
        self
    }
}

#[inline(always)]
unsafe fn window<'a>(win: MPI_Win) -> Option<&'a Window> {
    // SAFETY: MPI forbids freeing a window during a call on it.
    Some(&unsafe { handle::peek::<super::Window>(win) }?.inner)
}

#[inline(always)]
fn memory(base: *const c_void) -> Option<*mut u8> {
    (base.addr() >= LOWEST_ADDRESS).then_some(base.cast_mut().cast())
}

/// Defines each request-based form as its operation, which is then complete.
macro_rules! requested {
    ($($name:ident = $operation:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline(always)]
        pub unsafe fn $name<N: Count>($($argument: $type,)* request: *mut MPI_Request) -> Option<()> {
            // SAFETY: the contracts are the same, and the caller vouches for `request`.
            unsafe {
                let request = request.as_mut()?;
                $operation($($argument),*)?;
                farside_transport::memory::finish_loads();
                *request = request::COMPLETE;
            }
            Some(())
        }
    )*};
}

requested! {
    start_put = put_mapped(
        origin: *const c_void, origin_count: N, origin_type: MPI_Datatype, rank: c_int,
        disp: MPI_Aint, target_count: N, target_type: MPI_Datatype, win: MPI_Win
    );
    start_get = get_mapped(
        origin: *mut c_void, origin_count: N, origin_type: MPI_Datatype, rank: c_int,
        disp: MPI_Aint, target_count: N, target_type: MPI_Datatype, win: MPI_Win
    );
    start_accumulate = accumulate(
        origin: *const c_void, origin_count: N, origin_type: MPI_Datatype, rank: c_int,
        disp: MPI_Aint, target_count: N, target_type: MPI_Datatype, op: MPI_Op, win: MPI_Win
    );
    start_get_accumulate = get_accumulate(
        origin: *const c_void, origin_count: N, origin_type: MPI_Datatype, result: *mut c_void,
        result_count: N, result_type: MPI_Datatype, rank: c_int, disp: MPI_Aint, target_count: N,
        target_type: MPI_Datatype, op: MPI_Op, win: MPI_Win
    );
}

#[inline(always)]
pub unsafe fn lock(kind: c_int, rank: c_int, assert: c_int, win: MPI_Win) -> Option<()> {
    (kind == MPI_LOCK_EXCLUSIVE && assert == 0).then_some(())?;
    // SAFETY: the contracts are the same.
    unsafe { window(win) }?.try_lock_exclusive(rank as usize).then_some(())
}

#[inline(always)]
pub unsafe fn unlock(rank: c_int, win: MPI_Win) -> Option<()> {
    // SAFETY: the contracts are the same.
    unsafe { window(win) }?.try_unlock(rank as usize).then_some(())
}

#[inline(always)]
pub unsafe fn flush(rank: c_int, win: MPI_Win) -> Option<c_int> {
    // SAFETY: the contracts are the same.
    let (window, rank) = (unsafe { window(win) }?, rank as usize);
    match window.flush_or_port(rank) {
        Ok(()) => Some(MPI_SUCCESS),
        Err(port) => Some(unmapped::flush_port(port?, win)),
    }
}

#[inline(always)]
pub unsafe fn flush_local(rank: c_int, win: MPI_Win) -> Option<()> {
    // SAFETY: the contracts are the same.
    unsafe { window(win) }?.try_flush(rank as usize).then_some(())
}

#[inline(always)]
pub unsafe fn flush_all(win: MPI_Win) -> Option<()> {
    // SAFETY: the contracts are the same.
    unsafe { window(win) }?.try_flush_all().then_some(())
}
