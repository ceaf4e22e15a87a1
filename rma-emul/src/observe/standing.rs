//! What a rank waits for, at one instant. All ranks here are the job's.

use farside_transport::Rank;
use serde::{Deserialize, Serialize};

use super::Subject;

/// How often each signal has gone to each peer.
type SignalCounts = Vec<(Signal, Rank, u64)>;

/// The waits of a rank, with all that its peers need to judge their own waits for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// One for each blocked thread, and more if a service waits inside a wait.
    pub waits: Vec<Wait>,
    /// What the rank does by itself, for collectives that it has begun, earliest first.
    pub stages: Vec<Stage>,
    /// For each peer that it has exchanged messages with, in their order.
    pub traffic: Vec<Traffic>,
    /// The next barrier of each kind, on each communicator and window. It has begun none of them.
    pub upcoming: Vec<Act>,
    /// Its open windows, each with the signals that it has given there.
    pub windows: Vec<(u64, SignalCounts)>,
    /// The first few messages that have arrived and that no receive has matched.
    pub unmatched: Vec<Letter>,
    /// A service receives messages that no thread has asked for.
    pub drains: bool,
    /// A service could do anything at any time.
    pub may_send: bool,
}

/// One thread's wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    /// As in [`Event::Blocked`](super::Event::Blocked).
    pub id: usize,
    /// It cannot end before this holds.
    pub condition: Condition,
    /// The same, for people.
    pub subjects: Vec<Subject>,
}

/// What has to happen first. It may ask for less than the wait does, and never for more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Condition {
    /// Each of these, so nothing if there are none.
    All(#[serde(deserialize_with = "nested")] Vec<Condition>),
    /// One of these.
    Any(#[serde(deserialize_with = "nested")] Vec<Condition>),
    /// The peer does this towards this rank.
    Peer(Deed),
    /// The peer begins the barrier that it knows by this act.
    Joins(Deed),
    /// This rank reaches one of its [stages](Standing::stages).
    Stage(usize),
    /// The claims that [stand in the way](Claim::keeps_back) of this one are given up.
    Lock(Claim),
}

/// Reads the parts of a condition, which from a peer could nest until the stack ends.
fn nested<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Condition>, D::Error> {
    /// A rank's own have a few levels.
    const DEEPEST: u32 = 64;
    thread_local!(static DEPTH: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let too_deep = || serde::de::Error::custom("conditions nest too deeply");
    let parts = if depth < DEEPEST { Vec::deserialize(from) } else { Err(too_deep()) };
    DEPTH.set(depth);
    parts
}

/// A point in a collective, which the rank gets to with no further call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// When it does.
    pub condition: Condition,
    /// What it then does towards its peers.
    pub deeds: Vec<Deed>,
}

/// Something that is done between this rank and `peer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type says it")]
pub struct Deed {
    pub peer: Rank,
    pub act: Act,
}

/// What one rank can do for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Act {
    /// Send one more message: the program's, or one of the collective with this context and tag.
    Send(Option<(u64, u32)>),
    /// Match one more such message.
    Receive(Option<(u64, u32)>),
    /// Give `signal` for the `count`th time, on the window that the giver calls `window`.
    Signal { window: u64, signal: Signal, count: u64 },
}

/// How the ranks of a window tell one another how far they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "they are the calls that give them")]
pub enum Signal {
    Fence,
    Post,
    Complete,
    Free,
}

/// The two-sided packets between this rank and a peer. None is in flight if the peer counts alike.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// The other end.
    pub peer: Rank,
    /// To the peer.
    pub sent: u64,
    /// From the peer.
    pub handled: u64,
    /// The data of a message from the peer is on its way.
    pub is_flowing: bool,
}

/// A message, without its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    /// The other end.
    pub peer: Rank,
    /// The communicator: 0 for the world's.
    pub communicator: u64,
    /// None if it is part of a collective.
    pub tag: Option<u32>,
    /// Its length.
    pub bytes: usize,
}

/// What can be locked. A window has the number that its `home` rank knows it by.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type explains the fields")]
pub enum Lockable {
    /// One rank's part of a window.
    Target { home: Rank, window: u64 },
    /// What keeps `lock_all`, which is shared, apart from all exclusive locks of a window.
    Gate { home: Rank, window: u64 },
    /// A named semaphore.
    Semaphore(String),
}

/// How something is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Mode {
    Shared,
    Exclusive,
}

/// A lock that is held or asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    /// On what.
    pub lock: Lockable,
    /// In which way.
    pub mode: Mode,
    /// While it is asked for: a count of the exclusive claims that came before it.
    pub place: Option<u32>,
}

impl Claim {
    pub(super) fn on_semaphore(name: &str, place: Option<u32>) -> Self {
        Self { lock: Lockable::Semaphore(name.into()), mode: Mode::Exclusive, place }
    }

    /// Whether `wanted` cannot be granted before this claim is given up. Of those that are queued,
    /// only an exclusive one ahead of a shared one counts: the rest wait for the same holders.
    pub fn keeps_back(&self, wanted: &Self) -> bool {
        let Some(place) = wanted.place.filter(|_| self.lock == wanted.lock) else { return false };
        match (&self.lock, self.place) {
            (Lockable::Gate { .. }, own) => own.is_none() && self.mode != wanted.mode,
            (_, None) => self.mode == Mode::Exclusive || wanted.mode == Mode::Exclusive,
            (_, Some(own)) => self.mode > wanted.mode && place.wrapping_sub(own) as i32 > 0,
        }
    }
}
