//! Addresses and memory keys, and their forms as bytes and text.
//!
//! Either is two letters that say which it is, a version, two little-endian words, whatever else it
//! has, and a 32-bit FNV-1a checksum of all that. The text is those bytes in hexadecimal.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result, Transport};

const VERSION: u8 = 1;
/// No backend's address comes near this.
const LONGEST: usize = 4096;

#[derive(Clone, Copy)]
struct Form {
    letters: &'static [u8; 2],
    name: &'static str,
}

const ADDRESS: Form = Form { letters: b"FA", name: "address" };
const KEY: Form = Form { letters: b"FK", name: "memory key" };

pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mix = |sum: u32, &byte: &u8| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, mix).to_le_bytes()
}

impl Form {
    fn refuse(self, fault: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Invalid, format_args!("not a Farside {}: {fault}", self.name))
    }

    fn damaged(self) -> Error {
        self.refuse("it is cut short or changed")
    }

    fn write(self, words: [u64; 2], rest: &[u8]) -> Vec<u8> {
        let words = words.map(u64::to_le_bytes);
        let mut bytes = [self.letters, &[VERSION][..], words.as_flattened(), rest].concat();
        bytes.extend(checksum(&bytes));
        bytes
    }

    fn read(self, bytes: &[u8]) -> Result<([u64; 2], &[u8])> {
        let (body, sum) = bytes.split_last_chunk().ok_or_else(|| self.damaged())?;
        match [ADDRESS, KEY].iter().find(|form| bytes.starts_with(form.letters)) {
            None => return Err(self.refuse("it is something else")),
            Some(form) if form.name != self.name => {
                return Err(self.refuse(format_args!("it is a Farside {}", form.name)));
            }
            Some(_) if bytes[2] != VERSION => {
                let version = bytes[2];
                return Err(self.refuse(format_args!(
                    "its format is version {version}, and this program reads version {VERSION}"
                )));
            }
            Some(_) => {}
        }
        let is_whole = bytes.len() <= LONGEST && checksum(body) == *sum;
        let fields = body.get(3..).filter(|_| is_whole).and_then(<[u8]>::split_first_chunk::<16>);
        let (words, rest) = fields.ok_or_else(|| self.damaged())?;
        Ok((bytemuck::cast::<_, [u64; 2]>(*words).map(u64::from_le), rest))
    }

    fn decode(self, text: &str) -> Result<Vec<u8>> {
        hex::decode(text.trim_start_matches('\u{feff}').trim()).map_err(|why| match why {
            hex::FromHexError::OddLength => self.damaged(),
            why => self.refuse(format_args!("it is not hexadecimal ({why})")),
        })
    }
}

/// Where an endpoint or a listener is, with the secret that lets a peer in. Treat it as a password.
///
/// It prints as hexadecimal text, and parses from that.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub(super) secret: u64,
    /// Zero in an endpoint's own.
    pub(super) listener: u64,
    pub(super) backend: String,
    /// The backend's own address.
    pub(super) place: Vec<u8>,
}

impl Address {
    pub(super) fn of(transport: &dyn Transport, secret: u64) -> Self {
        // The rest of the name may be that of a device, which peers need not share.
        let backend = transport.name().split(' ').next().unwrap_or_default().into();
        Self { secret, listener: 0, backend, place: transport.address() }
    }

    /// Versioned bytes with a checksum, for any channel.
    pub fn to_bytes(&self) -> Vec<u8> {
        let rest = [self.backend.as_bytes(), b" ", &self.place].concat();
        ADDRESS.write([self.secret, self.listener], &rest)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, and refuses anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let ([secret, listener], rest) = ADDRESS.read(bytes)?;
        let space = rest.iter().position(|&byte| byte == b' ').ok_or_else(|| ADDRESS.damaged())?;
        let backend = str::from_utf8(&rest[..space]).map_err(|_| ADDRESS.damaged())?.into();
        Ok(Self { secret, listener, backend, place: rest[space + 1..].into() })
    }
}

/// Leaves the secret out, so that logs let nobody in.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Address").field("backend", &self.backend).finish_non_exhaustive()
    }
}

/// Names one [`Memory`](super::Memory) to the peers of its endpoint.
///
/// It prints as hexadecimal text, and parses from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryKey {
    /// Random, so that no other memory of any endpoint has it.
    pub(super) region: u64,
    pub(super) len: u64,
}

impl MemoryKey {
    /// Versioned bytes with a checksum, for any channel.
    pub fn to_bytes(&self) -> Vec<u8> {
        KEY.write([self.region, self.len], &[])
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, and refuses anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match KEY.read(bytes)? {
            ([region, len], []) => Ok(Self { region, len }),
            _ => Err(KEY.damaged()),
        }
    }
}

macro_rules! as_text {
    ($type:ty, $form:expr) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.to_bytes()))
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Self::from_bytes(&$form.decode(text)?)
            }
        }
    };
}

as_text!(Address, ADDRESS);
as_text!(MemoryKey, KEY);
