//! What two endpoints say to each other: a byte for the kind, little-endian words, and then any bytes.

use smallvec::SmallVec;

use crate::{Error, ErrorKind};

/// No message has a longer head.
pub(super) const LONGEST_HEAD: usize = 1 + 6 * 8;

macro_rules! messages {
    ($($(#[$doc:meta])* $kind:literal $name:ident { $($field:ident),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(in crate::endpoint) enum Message {
            $($(#[$doc])* $name { $($field: u64),* }),*
        }

        impl Message {
            pub(in crate::endpoint) fn head(self) -> SmallVec<[u8; LONGEST_HEAD]> {
                let mut head = SmallVec::new();
                match self {
                    $(Self::$name { $($field),* } => {
                        head.push($kind);
                        $(head.extend_from_slice(&$field.to_le_bytes());)*
                    })*
                }
                head
            }

            /// A message, and the bytes after its head.
            pub(in crate::endpoint) fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
                let (kind, mut rest) = bytes.split_first()?;
                let mut word = || {
                    let (word, after) = rest.split_first_chunk()?;
                    rest = after;
                    Some(u64::from_le_bytes(*word))
                };
                let message = match kind {
                    $($kind => Self::$name { $($field: word()?),* },)*
                    _ => return None,
                };
                Some((message, rest))
            }
        }
    };
}

// The first six are questions. Each gets an answer or a refusal, in order.
messages! {
    /// The first on a link. If it names a listener and memory is mapped, the key of the sender's
    /// ring follows, and the answer has the other side's.
    1 Open { listener }
    /// The answer has the transport's key. The owner then keeps the memory until `GiveBack`.
    2 Borrow { region, len }
    3 Atomic { region, offset, scalar, op, operand, compare }
    /// The bytes follow, unless they are in place already.
    4 Notify { region, offset, len, tag }
    /// The sender's endpoint closes once this is answered.
    5 Bye {}
    /// Its answer tells that all earlier messages have arrived.
    16 Ping {}
    6 Answer { value }
    7 Refusal { reason }
    /// The memory was released, and is to be given back.
    8 Recall { region }
    9 GiveBack { region }
    /// Bytes of the stream, where memory is not mapped.
    10 Data {}
    11 EndOfData {}
    /// How many of those the reader has taken, and whether it has stopped for good.
    12 Credit { taken, is_closed }
    /// A mapped ring has changed while a task slept on it.
    13 Nudge {}
    /// The sender is alive.
    14 Beat {}
    /// The sender has no more use for the link, but serves it until the other side says so too.
    15 Done {}
}

/// Why a question is refused.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    NoListener,
    Backlog,
    NoMemory,
    Closing,
    UnknownKey,
    Released,
    Unheeded,
}

/// The most streams that wait to be accepted at one listener.
pub(super) const BACKLOG: usize = 4096;
/// The most notifications that wait to be taken from one memory.
pub(super) const MOST_NOTIFICATIONS: usize = 65536;

impl Reason {
    const ALL: [Self; 7] = [
        Self::NoListener,
        Self::Backlog,
        Self::NoMemory,
        Self::Closing,
        Self::UnknownKey,
        Self::Released,
        Self::Unheeded,
    ];

    pub(super) fn numbered(number: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|&reason| reason as u64 == number)
    }

    #[cold]
    pub(super) fn error(self) -> Error {
        use ErrorKind::{Failed, Invalid, NoMemory};
        match self {
            Self::NoListener => Error::new(Failed, "the listener at this address has closed"),
            Self::Backlog => {
                Error::new(Failed, format_args!("the listener has {BACKLOG} streams to accept"))
            }
            Self::NoMemory => Error::new(
                NoMemory,
                "the peer has no memory for another stream: is it at its `ulimit -v` or `-f`?",
            ),
            Self::Closing => Error::new(Failed, "the peer has closed its endpoint"),
            Self::UnknownKey => Error::new(
                Invalid,
                "the peer has no memory with this key: it was released, or is another endpoint's",
            ),
            Self::Released => Error::new(Invalid, "the peer has released this memory"),
            Self::Unheeded => Error::new(
                Failed,
                format_args!(
                    "the peer has yet to take {MOST_NOTIFICATIONS} notifications, so it gets no more"
                ),
            ),
        }
    }
}
