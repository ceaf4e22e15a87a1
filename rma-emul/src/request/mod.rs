//! Operations that have been started and are waited for later.

mod many;
mod table;

use std::cell::Cell;
use std::iter::once;

pub(crate) use table::{Cancellable, RequestId, Requests};

use crate::engine::Engine;
use crate::message::{Peer, Tag};
use crate::observe::trace::Step;
use crate::observe::{Cause, Subject};
use crate::window::Urge;
use crate::{Result, Runtime};

/// What a finished operation reports (`MPI_Status`). The default is MPI's empty status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Who sent the message.
    pub source: Peer,
    /// The message's tag, or none (`MPI_ANY_TAG`) if there was no message.
    pub tag: Option<Tag>,
    /// The length of the message.
    pub bytes: usize,
    /// Whether the operation was [cancelled](Request::cancel) instead of done.
    pub cancelled: bool,
}

impl Runtime {
    /// Waits for the request `id`, and tells the tracer while its number is still its own.
    #[cold]
    fn trace_completion(&self, id: RequestId) -> Result<()> {
        let cause = || Cause::AllRequests(vec![id]);
        self.wait_on(cause, |engine| engine.requests.outcome(id).map(drop))?;
        self.trace(Step::Collected { request: id.number() })
    }

    /// Starts an operation and waits for it, under one hold of the lock if it need not wait.
    #[inline(always)]
    pub(crate) fn complete(
        &self,
        start: impl FnOnce(&mut Engine) -> Result<RequestId>,
    ) -> Result<Status> {
        let (mut start, started) = (Some(start), Cell::new(None));
        let cause = || Cause::AllRequests(Vec::from_iter(started.get()));
        self.wait_on(cause, |engine| {
            if let Some(start) = start.take() {
                match start(engine) {
                    Ok(id) => started.set(Some(id)),
                    Err(error) => return Some(Err(error)),
                }
            }
            let id = started.get()?;
            let outcome = engine.requests.collect(id)?;
            if engine.is_traced() {
                engine.trace(Step::Collected { request: id.number() });
            }
            Some(outcome)
        })?
    }
}

/// An operation under way (`MPI_Request`). Dropping it lets the operation run on unobserved
/// (`MPI_Request_free`).
#[must_use = "the operation uses its buffers until the request completes"]
pub struct Request(State);

enum State {
    Done(Status),
    Started(Runtime, RequestId),
}

impl Request {
    pub(crate) fn new(runtime: &Runtime, id: RequestId) -> Self {
        Self(State::Started(runtime.clone(), id))
    }

    /// A request for something that was finished at once.
    #[inline]
    pub fn done() -> Self {
        Self::done_with(Status::default())
    }

    #[inline]
    pub(crate) fn done_with(status: Status) -> Self {
        Self(State::Done(status))
    }

    /// Whether it was finished when it was made, and has an empty status. This takes no lock.
    #[inline]
    pub fn is_done(&self) -> bool {
        matches!(self.0, State::Done(status) if status == Status::default())
    }

    /// A request that completes when its [`Completer`] says so (`MPI_Grequest_start`).
    pub fn generalized(runtime: &Runtime) -> Result<(Self, Completer)> {
        let id = runtime.with(|engine| engine.requests.start())?;
        Ok((Self::new(runtime, id), Completer(runtime.clone(), id)))
    }

    /// Waits for the operation to complete (`MPI_Wait`).
    #[inline]
    pub fn wait(mut self) -> Result<Status> {
        match std::mem::replace(&mut self.0, State::Done(Status::default())) {
            State::Done(status) => Ok(status),
            State::Started(runtime, id) => {
                runtime.urge(once(id), Urge::WaitForAll);
                if runtime.is_traced() {
                    runtime.trace_completion(id)?;
                }
                let cause = || Cause::AllRequests(vec![id]);
                runtime.wait_on(cause, |engine| engine.requests.collect(id))?
            }
        }
    }

    /// Makes progress, and gives the outcome if the operation has completed
    /// (`MPI_Request_get_status`, and with a drop `MPI_Test`).
    pub fn test(&self) -> Option<Result<Status>> {
        match &self.0 {
            State::Done(status) => Some(Ok(*status)),
            State::Started(runtime, id) => {
                runtime.urge(once(*id), Urge::Test);
                let outcome = runtime.test(|engine| engine.requests.outcome(*id).cloned());
                let outcome = outcome.unwrap_or_else(|error| Some(Err(error)))?;
                if runtime.is_traced() {
                    return Some(
                        runtime.trace(Step::Collected { request: id.number() }).and(outcome),
                    );
                }
                Some(outcome)
            }
        }
    }

    /// What it still waits for from other ranks.
    pub fn subjects(&self) -> Vec<Subject> {
        let subjects =
            |(runtime, id): (&Runtime, _)| runtime.with(|engine| engine.subjects(id)).ok();
        self.started().and_then(subjects).unwrap_or_default()
    }

    /// As dropping it, but `buffer` is kept until the operation has ended. Dropping that must not
    /// call the library.
    pub fn abandon_with(mut self, buffer: Box<dyn Send>) {
        if let State::Started(runtime, id) =
            std::mem::replace(&mut self.0, State::Done(Status::default()))
        {
            // Without an engine nothing uses the buffer.
            let _ = runtime.with(|engine| engine.abandon(id, Some(buffer)));
        }
    }

    /// Withdraws a send or a receive that nothing has matched yet (`MPI_Cancel`). Either way the
    /// request completes, and its status says which happened. Other operations just go on.
    pub fn cancel(&self) -> Result<()> {
        let State::Started(runtime, id) = &self.0 else { return Ok(()) };
        runtime.with(|engine| match engine.requests.take_cancellable(*id) {
            Some(Cancellable::Receive(pattern)) => engine.cancel_receive(pattern, *id),
            Some(Cancellable::Send(ticket)) => engine.cancel_send(ticket),
            None => {}
        })
    }

    fn started(&self) -> Option<(&Runtime, RequestId)> {
        match &self.0 {
            State::Done(_) => None,
            State::Started(runtime, id) => Some((runtime, *id)),
        }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if let State::Started(runtime, id) = &self.0 {
            // Without an engine there is nothing left to free.
            let _ = runtime.with(|engine| engine.abandon(*id, None));
        }
    }
}

/// The means to complete a [generalized](Request::generalized) request.
#[must_use = "the request never completes without it"]
pub struct Completer(Runtime, RequestId);

impl Completer {
    /// Completes the request, with an empty status (`MPI_Grequest_complete`).
    pub fn complete(self) -> Result<()> {
        self.finish(Ok(()))
    }

    /// Completes the request with `outcome`, which its wait returns.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        self.0.with(|engine| engine.requests.finish(self.1, outcome.map(|()| Status::default())))
    }
}
