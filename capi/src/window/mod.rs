//! Windows.

use crate::abi::*;
use crate::attribute::{Attributed, Attributes, Keys};
use crate::error::handler::{Handled, HandlerSlot};
use crate::handle::object;

/// What an `MPI_Win` stands for.
pub struct Window {
    errhandler: HandlerSlot,
    attributes: Attributes<Self>,
}

object!(Window, Window, MPI_Win, MPI_WIN_NULL);

impl Handled for Window {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl Attributed for Window {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn keys() -> &'static Keys<Self> {
        static KEYS: Keys<Window> = Keys::new();
        &KEYS
    }
}
