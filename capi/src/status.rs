//! Statuses.

use farside_rma::{Peer, Status};

use crate::abi::*;
use crate::argument::{Array, Out, OutCount};
use crate::datatype::Type;
use crate::error::{Result, bail};
use crate::handle::Ref;

/// The places in `MPI_internal` of the halves of the length in bytes, and of a flag.
const LOW: usize = 0;
const HIGH: usize = 1;
const CANCELLED: usize = 2;

/// Where a call reports, unless that is `MPI_STATUS_IGNORE`.
pub type OutStatus = Option<Out<MPI_Status>>;

impl MPI_Status {
    /// What a null request reports.
    pub const EMPTY: Self = Self {
        MPI_SOURCE: MPI_ANY_SOURCE,
        MPI_TAG: MPI_ANY_TAG,
        MPI_ERROR: MPI_SUCCESS,
        MPI_internal: [0; 5],
    };

    /// Takes all from `status`, and leaves `MPI_ERROR` as MPI wants it left.
    #[inline]
    fn fill(&mut self, status: Status) {
        self.MPI_SOURCE = match status.source {
            Peer::Rank(rank) => rank as c_int,
            Peer::Null => MPI_PROC_NULL,
            Peer::Any => MPI_ANY_SOURCE,
        };
        self.MPI_TAG = status.tag.unwrap_or(MPI_ANY_TAG);
        self.MPI_internal[CANCELLED] = status.cancelled.into();
        self.set_bytes(status.bytes);
    }

    /// Takes what there is to report of an operation that has ended, and passes on its error.
    #[inline]
    pub fn conclude(&mut self, outcome: farside_rma::Result<Status>) -> farside_rma::Result<()> {
        if let Some(status) = outcome.as_ref().map_or_else(|error| error.status(), |it| Some(*it)) {
            self.fill(status);
        }
        outcome.map(drop)
    }

    #[inline]
    fn set_bytes(&mut self, bytes: usize) {
        (self.MPI_internal[LOW], self.MPI_internal[HIGH]) =
            (bytes as c_int, (bytes >> 32) as c_int);
    }

    fn bytes(&self) -> usize {
        (self.MPI_internal[HIGH] as usize) << 32 | self.MPI_internal[LOW] as u32 as usize
    }
}

/// Reports `status` to the program, if it wants to know.
#[inline]
pub fn report(out: &mut OutStatus, status: Status) {
    if let Some(out) = out {
        out.as_mut().fill(status);
    }
}

/// As [`report`], for an operation that may have failed.
#[inline]
pub fn conclude(
    out: &mut OutStatus,
    outcome: farside_rma::Result<Status>,
) -> farside_rma::Result<()> {
    match out {
        Some(out) => out.as_mut().conclude(outcome),
        None => outcome.map(drop),
    }
}

pub fn count(status: &MPI_Status, datatype: Ref<Type>, count: OutCount) -> Result<()> {
    let (bytes, size) = (status.bytes(), datatype.layout().size());
    count
        .set_or_undefined(bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0)));
    Ok(())
}

pub fn elements(status: &MPI_Status, datatype: Ref<Type>, count: OutCount) -> Result<()> {
    count.set_or_undefined(datatype.layout().elements_in(status.bytes()));
    Ok(())
}

pub fn set_elements(mut status: Out<MPI_Status>, datatype: Ref<Type>, count: usize) -> Result<()> {
    let Some(bytes) = datatype.layout().bytes_in(count) else {
        bail!(MPI_ERR_COUNT, "no message of the datatype has {count} elements")
    };
    status.as_mut().set_bytes(bytes);
    Ok(())
}

/// Defines the calls that get and set a member.
macro_rules! members {
    ($($get:ident, $set:ident = $member:ident $([$index:ident])?;)*) => {$(
        pub fn $get(status: &MPI_Status, value: Out<c_int>) -> Result<()> {
            value.set(status.$member $([$index])?);
            Ok(())
        }

        pub fn $set(mut status: Out<MPI_Status>, value: c_int) -> Result<()> {
            status.as_mut().$member $([$index])? = value;
            Ok(())
        }
    )*};
}

members! {
    source, set_source = MPI_SOURCE;
    tag, set_tag = MPI_TAG;
    error, set_error = MPI_ERROR;
    cancelled, set_cancelled = MPI_internal[CANCELLED];
}

/// Fortran's array of integers has the layout of C's struct.
pub fn to_fortran(status: &MPI_Status, integers: Out<MPI_Fint>) -> Result<()> {
    // SAFETY: MPI asks for room for `MPI_F_STATUS_SIZE` integers, which is a status's size.
    unsafe { integers.as_ptr().cast::<MPI_Status>().write(*status) };
    Ok(())
}

pub fn from_fortran(integers: Array<MPI_Fint>, status: Out<MPI_Status>) -> Result<()> {
    // SAFETY: MPI asks for `MPI_F_STATUS_SIZE` integers, which is a status's size.
    status.set(unsafe { *integers.items(MPI_F_STATUS_SIZE as usize)?.as_ptr().cast() });
    Ok(())
}
