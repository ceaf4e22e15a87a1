//! Waiting for several requests, and testing them.

use crate::engine::Engine;
use crate::observe::Cause;
use crate::window::Urge;
use crate::{Request, Result};

/// These take `None` for a null or inactive request, and give positions. They end no request:
/// [`wait`](Self::wait) then returns at once. All the requests belong to one runtime.
impl Request {
    /// Waits for one request to complete, unless there are none (`MPI_Waitany`).
    pub fn wait_any<'a>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
    ) -> Result<Option<usize>> {
        Self::search(requests, true, |complete| complete.next())
    }

    /// Makes progress, and finds a request that has completed (`MPI_Testany`).
    pub fn test_any<'a>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
    ) -> Result<Option<usize>> {
        Self::search(requests, false, |complete| complete.next())
    }

    /// Waits for one request to complete, unless there are none, and lists all that have
    /// (`MPI_Waitsome`).
    pub fn wait_some<'a>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
    ) -> Result<Vec<usize>> {
        Ok(Self::search(requests, true, all_if_any)?.unwrap_or_default())
    }

    /// Makes progress, and lists the requests that have completed (`MPI_Testsome`).
    pub fn test_some<'a>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
    ) -> Result<Vec<usize>> {
        Ok(Self::search(requests, false, all_if_any)?.unwrap_or_default())
    }

    /// Waits for every request to complete (`MPI_Waitall`). Unlike a wait for each in turn, it
    /// shows an observer all of them.
    pub fn wait_all<'a>(requests: impl Iterator<Item = Option<&'a Self>> + Clone) -> Result<()> {
        Self::all(requests, true).map(drop)
    }

    /// Makes progress, and says whether every request has completed (`MPI_Testall`).
    pub fn test_all<'a>(requests: impl Iterator<Item = Option<&'a Self>> + Clone) -> Result<bool> {
        Self::all(requests, false)
    }

    fn all<'a>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
        block: bool,
    ) -> Result<bool> {
        let started = requests.filter_map(|request| request?.started());
        let mut pending = started.clone().peekable();
        let Some(&(runtime, _)) = pending.peek() else { return Ok(true) };
        let ids = || started.clone().map(|(_, id)| id);
        runtime.urge(ids(), if block { Urge::WaitForAll } else { Urge::Test });
        let look = |engine: &mut Engine| {
            while pending.next_if(|(_, id)| engine.requests.outcome(*id).is_some()).is_some() {}
            pending.peek().is_none().then_some(())
        };
        let cause = || Cause::AllRequests(ids().collect());
        Ok(if block { runtime.wait_on(cause, look).map(Some) } else { runtime.test(look) }?
            .is_some())
    }

    /// Shows `pick` the positions of the complete requests whenever there may be more of them.
    fn search<'a, T>(
        requests: impl Iterator<Item = Option<&'a Self>> + Clone,
        block: bool,
        pick: impl Fn(&mut dyn Iterator<Item = usize>) -> Option<T>,
    ) -> Result<Option<T>> {
        let present = requests.enumerate().filter_map(|(at, request)| Some((at, request?)));
        let Some((runtime, _)) = present.clone().find_map(|(_, request)| request.started()) else {
            return Ok(pick(&mut present.map(|(at, _)| at)));
        };
        let mut seen = None;
        let look = |engine: &mut Engine| {
            let table = &engine.requests;
            if seen.replace(table.finished()) == Some(table.finished()) {
                return None;
            }
            let complete = present.clone().filter(|(_, request)| {
                request.started().is_none_or(|(_, id)| table.outcome(id).is_some())
            });
            pick(&mut complete.map(|(at, _)| at))
        };
        let ids = || present.clone().filter_map(|(_, request)| Some(request.started()?.1));
        runtime.urge(ids(), if block { Urge::WaitForOne } else { Urge::Test });
        let cause = || Cause::AnyRequest(ids().collect());
        if block { runtime.wait_on(cause, look).map(Some) } else { runtime.test(look) }
    }
}

fn all_if_any(complete: &mut dyn Iterator<Item = usize>) -> Option<Vec<usize>> {
    Some(complete.collect::<Vec<_>>()).filter(|all| !all.is_empty())
}
