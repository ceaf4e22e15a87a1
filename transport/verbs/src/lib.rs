//! Farside's backend for InfiniBand and RoCE, over ibverbs.
//!
//! Two ranks that talk have two reliable queue pairs: one for put, get and atomics, and one for
//! messages, so that a rank that does not take its messages holds up nothing else.

mod adapter;
mod batch;
mod choice;
mod connection;
mod dial;
mod endpoint;
mod handle;
mod lane;
mod messages;
mod one_sided;
mod port;
mod progress;
mod queues;
mod self_test;
mod staging;
#[cfg(test)]
mod tests;

use farside_transport::{Identity, Result, Settings, Transport};

use crate::endpoint::Verbs;

/// Opens the port that [`Settings::device`] names, or else the best one near this rank.
pub fn open(identity: &Identity, settings: &Settings) -> Result<Box<dyn Transport>> {
    Ok(Box::new(Verbs::open(identity, settings)?))
}

/// For people: a line for each port of this machine, with its address or why it cannot be used.
pub fn survey() -> Vec<String> {
    choice::survey()
}
