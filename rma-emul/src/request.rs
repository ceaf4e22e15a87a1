//! Operations that have been started and are waited for later.

use slab::Slab;

use crate::{Result, Runtime};

/// What a finished operation reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {}

/// A request as the engine knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RequestId(usize);

/// The outcomes of requests, kept until they are collected.
#[derive(Default)]
pub(crate) struct Requests(Slab<Option<Result<Status>>>);

impl Requests {
    pub(crate) fn start(&mut self) -> RequestId {
        RequestId(self.0.insert(None))
    }

    pub(crate) fn finish(&mut self, id: RequestId, outcome: Result<Status>) {
        self.0[id.0] = Some(outcome);
    }

    /// The outcome, if there is one yet. That ends the request.
    pub(crate) fn collect(&mut self, id: RequestId) -> Option<Result<Status>> {
        self.0[id.0].as_ref()?;
        self.0.remove(id.0)
    }
}

/// An operation under way (`MPI_Request`).
#[must_use = "the operation uses its buffers until the request completes"]
pub struct Request(Option<(Runtime, RequestId)>);

impl Request {
    pub(crate) fn new(runtime: &Runtime, id: RequestId) -> Self {
        Self(Some((runtime.clone(), id)))
    }

    /// A request for something that was finished at once.
    pub fn done() -> Self {
        Self(None)
    }

    /// Waits for the operation to complete (`MPI_Wait`).
    pub fn wait(self) -> Result<Status> {
        match &self.0 {
            Some((runtime, id)) => runtime.wait(|engine| engine.requests.collect(*id))?,
            None => Ok(Status::default()),
        }
    }
}
