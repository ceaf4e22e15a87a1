//! Refusals that backends share.

use crate::{Atomic, Caps, Error, ErrorKind, Result};

impl Caps {
    /// For backends: checks the length of the message made of `parts`.
    #[inline]
    pub fn check_message(&self, parts: &[&[u8]]) -> Result<()> {
        let (len, limit) = (parts.iter().map(|part| part.len()).sum::<usize>(), self.max_message);
        if len <= limit {
            return Ok(());
        }
        let why = format_args!("a message of {len} bytes exceeds the limit of {limit}");
        Err(Error::new(ErrorKind::Invalid, why))
    }

    /// For backends: checks a put or get of `len` bytes that has `spans` on its more scattered side.
    #[inline]
    pub fn check_transfer(&self, len: usize, spans: usize) -> Result<()> {
        let Self { max_transfer, max_spans, .. } = *self;
        if len <= max_transfer && spans <= max_spans {
            return Ok(());
        }
        let why = format_args!(
            "a transfer of {len} bytes in {spans} spans exceeds the limit of {max_transfer} bytes \
             in {max_spans}"
        );
        Err(Error::new(ErrorKind::Invalid, why))
    }
}

impl Atomic {
    /// For backends: the refusal of this operation.
    pub fn unsupported_by(&self, backend: &str) -> Error {
        let Self { op, scalar, .. } = self;
        Error::new(ErrorKind::Unsupported, format_args!("{backend} cannot do {op:?} of {scalar:?}"))
    }
}

impl Error {
    pub(crate) fn no_links(backend: &str) -> Self {
        Self::new(ErrorKind::Unsupported, format_args!("{backend} links no stand-alone endpoints"))
    }

    /// For backends: the refusal of an inbox that cannot hold a message of `len` bytes.
    pub fn inbox_too_short(len: usize) -> Self {
        Self::new(ErrorKind::Invalid, format_args!("the inbox has no room for {len} bytes"))
    }
}
