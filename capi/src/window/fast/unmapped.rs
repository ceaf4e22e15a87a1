//! A contiguous put or get, or a flush, whose target is not mapped.
//!
//! Each function finishes the C call and returns its code. So the symbol jumps here, and its path
//! for mapped memory saves no registers.
//!
//! # Safety
//! For each transfer: the bytes are lent until local completion.

use farside_rma::datatype::{Buffer, Datatype, Element};
use farside_rma::window::{Place, Port};
use farside_transport::LocalSpan;

use super::Count;
use crate::abi::*;
use crate::argument::FromC;
use crate::window::{Target, Window, epoch};
use crate::{export, handle};

/// For the parameter `PUTS`.
pub const PUT: bool = true;
pub const GET: bool = false;

/// Moves `len` bytes at `origin` to or from `offset` of `port`.
#[inline(never)]
pub unsafe extern "C" fn through_port<N: Count, const PUTS: bool>(
    origin: *mut u8,
    len: usize,
    port: &Port,
    offset: usize,
    win: MPI_Win,
) -> c_int {
    let local = LocalSpan::new(origin, len);
    // SAFETY: the caller lends the bytes.
    unsafe {
        if if PUTS { port.try_put(local, offset) } else { port.try_get(local, offset) } {
            return MPI_SUCCESS;
        }
        std::hint::cold_path();
        any::<N, PUTS>(origin, len, port.rank() as c_int, port.disp(offset), win)
    }
}

/// Moves `len` bytes at `origin` to or from `disp` of `rank`, or explains why not.
#[inline(never)]
pub unsafe extern "C" fn any<N: Count, const PUTS: bool>(
    origin: *mut u8,
    len: usize,
    rank: c_int,
    disp: MPI_Aint,
    win: MPI_Win,
) -> c_int {
    export::call(if PUTS { N::PUT } else { N::GET }, false, win.into(), || {
        // SAFETY: it is the argument of the C call, which is still running.
        let Target(rank) = unsafe { FromC::from_c(rank, "target_rank") }?;
        let window = &handle::get::<Window>(win, "win")?;
        let Some(rank) = rank else { return Ok(()) };
        let datatype = Datatype::of(Element::Byte);
        let origin = Buffer { base: origin, count: len, datatype };
        let place = Place { rank, disp, count: len, datatype };
        // SAFETY: the caller lends the bytes.
        Ok(unsafe {
            if PUTS { window.inner.put(origin, place) } else { window.inner.get(origin, place) }
        }?)
    })
}

#[inline(never)]
pub extern "C" fn flush_port(port: &Port, win: MPI_Win) -> c_int {
    if port.try_flush() { MPI_SUCCESS } else { flush_slowly(port, win) }
}

#[cold]
#[inline(never)]
extern "C" fn flush_slowly(port: &Port, win: MPI_Win) -> c_int {
    export::call("MPI_Win_flush", false, win.into(), || {
        epoch::flush(Target(Some(port.rank())), handle::get(win, "win")?)
    })
}
