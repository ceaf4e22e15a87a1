//! A rank whose peer says anything. See `farside_transport::fuzz`.

use farside_transport::fuzz::Strings;

use crate::Result;
use crate::engine::Engine;
use crate::link::Link;

/// The targets of this crate.
#[cfg(fuzzing)]
pub const TARGETS: &[(&str, farside_transport::fuzz::Target)] = &[
    ("datatypes", crate::datatype::fuzz::descriptions),
    ("messages", crate::message::fuzz::packets),
    ("orders", crate::window::fuzz::orders),
    ("answers", crate::window::fuzz::answers),
];

pub(crate) const PEER: usize = 1;

/// Rank 0 of two.
pub(crate) struct Victim {
    pub(crate) engine: Engine,
    pub(crate) strings: Strings,
}

impl Victim {
    pub(crate) fn new() -> Self {
        let strings = Strings::default();
        Self { engine: Engine::new(Link::new(strings.puppet(), 0, 2), 0), strings }
    }

    /// Does all that follows from `message`, and returns what was sent in reply.
    pub(crate) fn hear(&mut self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.strings.heard();
        self.strings.say(PEER, message);
        while self.engine.step()? {}
        Ok(self.strings.heard())
    }
}
