//! Generalized requests: those that the program completes itself.

use std::sync::Mutex;

use farside_rma::{Completer, Request};

use super::{Origin, Pending, Work, release};
use crate::abi::*;
use crate::argument::Out;
use crate::error::{Result, bail, from_callback};
use crate::handle::{self, Ref};
use crate::{environment, lock};

/// The program's part of a generalized request.
pub struct Callbacks {
    query: Option<MPI_Grequest_query_function>,
    free: Option<MPI_Grequest_free_function>,
    cancel: Option<MPI_Grequest_cancel_function>,
    extra_state: usize,
    /// Until the program has completed it.
    unfinished: Mutex<Option<Unfinished>>,
}

struct Unfinished {
    completer: Completer,
    /// The program has freed the request, so completing it is the last that happens to it.
    abandoned: bool,
}

impl Callbacks {
    /// Has the program fill in `status`.
    pub(super) fn query(&self, status: &mut MPI_Status) -> Result<()> {
        // SAFETY: the program gave this function for this use.
        let code = self.query.map(|query| unsafe { query(self.extra_state as _, status) });
        from_callback(code.unwrap_or(MPI_SUCCESS), "query")
    }

    pub(super) fn cancel(&self) -> Result<()> {
        let complete = lock(&self.unfinished).is_none().into();
        // SAFETY: the program gave this function for this use.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.extra_state as _, complete) });
        from_callback(code.unwrap_or(MPI_SUCCESS), "cancel")
    }

    /// Ends the complete request in `slot`.
    pub(super) fn end(&self, slot: &mut MPI_Request) -> Result<()> {
        release(slot)?;
        // SAFETY: the program gave this function for this use.
        let code = self.free.map(|free| unsafe { free(self.extra_state as _) });
        from_callback(code.unwrap_or(MPI_SUCCESS), "free")
    }

    /// Ends the request in `slot` now, or else when the program completes it by a copy of its handle.
    pub(super) fn abandon(&self, slot: &mut MPI_Request) -> Result<()> {
        if let Some(unfinished) = &mut *lock(&self.unfinished) {
            unfinished.abandoned = true;
            *slot = MPI_REQUEST_NULL;
            return Ok(());
        }
        self.end(slot)
    }
}

pub fn start(
    query: Option<MPI_Grequest_query_function>,
    free: Option<MPI_Grequest_free_function>,
    cancel: Option<MPI_Grequest_cancel_function>,
    extra_state: *mut c_void,
    out: Out<MPI_Request>,
) -> Result<()> {
    let (request, completer) = Request::generalized(environment::runtime()?)?;
    let unfinished = Mutex::new(Some(Unfinished { completer, abandoned: false }));
    let callbacks =
        Callbacks { query, free, cancel, extra_state: extra_state as usize, unfinished };
    let work = Work::Generalized(request, Box::new(callbacks));
    out.set(handle::insert(Pending { work, origin: Origin::Library })?);
    Ok(())
}

pub fn complete(request: Ref<Pending>) -> Result<()> {
    let request = request.retained();
    let Work::Generalized(_, callbacks) = &request.work else {
        bail!(MPI_ERR_REQUEST, "the request is not a generalized one")
    };
    let Some(Unfinished { completer, abandoned }) = lock(&callbacks.unfinished).take() else {
        bail!(MPI_ERR_REQUEST, "the request is complete already")
    };
    completer.complete()?;
    if abandoned { callbacks.end(&mut request.handle()) } else { Ok(()) }
}
