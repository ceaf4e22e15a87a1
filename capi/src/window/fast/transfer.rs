//! Put and get.

use farside_rma::window::Spot;
use farside_transport::memory::copy;

use super::unmapped::{self, GET, PUT};
use super::{Count, memory, window};
use crate::abi::*;
use crate::datatype::predefined::dense;

/// The bytes on each side, if the two are alike and gapless.
#[inline(always)]
fn bytes<N: Count>(origin: (N, MPI_Datatype), target: (N, MPI_Datatype)) -> Option<usize> {
    let (count, datatype) = (origin == target).then_some(origin)?;
    let count: u32 = count.try_into().ok()?;
    Some(count as usize * usize::from(dense(datatype)?.size))
}

/// Once the bytes are known, the other arguments need not be kept for the general form.
#[inline(always)]
unsafe fn move_bytes<N: Count, const PUTS: bool>(
    (origin, len): (*mut u8, usize),
    (rank, disp): (c_int, MPI_Aint),
    win: MPI_Win,
) -> c_int {
    // SAFETY: the caller lends the bytes, and a spot has as many.
    unsafe {
        if let Some(window) = window(win)
            && let Some(spot) = window.spot(rank as usize, disp, len)
        {
            return match spot {
                Spot::Mapped(there) => {
                    if PUTS {
                        copy(there, origin, len)
                    } else {
                        copy(origin, there, len)
                    }
                    MPI_SUCCESS
                }
                Spot::Posted(port, offset) => {
                    unmapped::through_port::<N, PUTS>(origin, len, port, offset, win)
                }
            };
        }
        std::hint::cold_path();
        unmapped::any::<N, PUTS>(origin, len, rank, disp, win)
    }
}

/// Defines a transfer, and its form for mapped memory alone, where it is complete on return.
macro_rules! transfers {
    ($($name:ident, $mapped:ident($origin:ty) = $puts:ident, $copy:ident;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name<N: Count>(
            origin: $origin, origin_count: N, origin_type: MPI_Datatype, rank: c_int,
            disp: MPI_Aint, target_count: N, target_type: MPI_Datatype, win: MPI_Win,
        ) -> Option<c_int> {
            let len = bytes((origin_count, origin_type), (target_count, target_type))?;
            // SAFETY: the caller lends that many bytes.
            Some(unsafe { move_bytes::<N, $puts>((memory(origin)?, len), (rank, disp), win) })
        }

        #[inline(always)]
        pub unsafe fn $mapped<N: Count>(
            origin: $origin, origin_count: N, origin_type: MPI_Datatype, rank: c_int,
            disp: MPI_Aint, target_count: N, target_type: MPI_Datatype, win: MPI_Win,
        ) -> Option<()> {
            let len = bytes((origin_count, origin_type), (target_count, target_type))?;
            // SAFETY: the caller lends that many bytes.
            unsafe { window(win)?.$copy(memory(origin)?, len, rank as usize, disp) }.then_some(())
        }
    )*};
}

transfers! {
    put, put_mapped(*const c_void) = PUT, try_put;
    get, get_mapped(*mut c_void) = GET, try_get;
}
