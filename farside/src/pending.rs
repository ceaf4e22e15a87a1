use farside_rma::Request;

use crate::Result;
use crate::epoch::report;

/// An operation under way, which owns its buffer (`MPI_Request`).
///
/// Dropping it waits. Forgetting it leaks the buffer, so the operation never writes to freed memory.
#[must_use = "dropping it waits for the operation at once"]
pub struct Pending<T> {
    request: Option<Request>,
    buffer: Vec<T>,
}

impl<T> Pending<T> {
    pub(crate) fn new(request: Request, buffer: Vec<T>) -> Self {
        Self { request: Some(request), buffer }
    }

    /// Waits for local completion and returns the buffer, filled if the operation reads
    /// (`MPI_Wait`).
    pub fn wait(mut self) -> Result<Vec<T>> {
        self.finish().map(|()| std::mem::take(&mut self.buffer))
    }

    fn finish(&mut self) -> Result<()> {
        self.request.take().map_or(Ok(()), |request| request.wait().map(drop))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        report("wait", self.finish());
    }
}
