//! A caller's buffer, as the engine holds it while an operation is under way.
#![allow(unsafe_code)]

use farside_transport::{LocalSpan, memory};

use crate::Result;
use crate::datatype::{Buffer, Cursor};

/// How much is packed at once between two layouts with gaps.
const RELAY_BYTES: usize = 4096;

/// The bytes of a buffer that have not been read or written yet.
///
/// Whoever makes one vouches for the memory, so using it is safe.
pub(crate) enum Data {
    Dense(LocalSpan),
    /// The span only holds the base.
    Scattered(Box<(LocalSpan, Cursor)>),
}

/// Written out so that the dense case is inlined.
impl Clone for Data {
    #[inline(always)]
    fn clone(&self) -> Self {
        match self {
            Self::Dense(span) => Self::Dense(*span),
            Self::Scattered(scattered) => Self::Scattered(scattered.clone()),
        }
    }
}

impl Data {
    /// # Safety
    /// For as long as it or a clone is used, the buffer is readable and unchanged if it is read,
    /// and writable and not otherwise used if it is written.
    #[inline(always)]
    pub(crate) unsafe fn new(buffer: Buffer<'_>) -> Result<Self> {
        buffer.len()?;
        Ok(match buffer.dense() {
            Some(span) => Self::Dense(span),
            None => Self::Scattered(scattered(buffer)),
        })
    }

    pub(crate) fn empty() -> Self {
        Self::Dense(LocalSpan::new(std::ptr::dangling(), 0))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Dense(span) => span.len,
            Self::Scattered(scattered) => scattered.1.remaining(),
        }
    }

    #[inline]
    pub(crate) fn dense(&self) -> Option<LocalSpan> {
        match self {
            Self::Dense(span) => Some(*span),
            Self::Scattered(_) => None,
        }
    }

    /// The next `len` bytes, or as many as are left. `staging` holds them if they have gaps.
    #[inline]
    pub(super) fn read<'a>(&'a mut self, len: usize, staging: &'a mut Vec<u8>) -> &'a [u8] {
        let len = len.min(self.len());
        match self {
            _ if len == 0 => &[],
            // SAFETY: they are the buffer's, which is readable and unchanged.
            Self::Dense(span) => unsafe { std::slice::from_raw_parts(advance(span, len), len) },
            Self::Scattered(scattered) => {
                let (base, cursor) = &mut **scattered;
                staging.resize(len.max(staging.len()), 0);
                // SAFETY: the buffer is readable, and both sides have `len` more bytes.
                unsafe { cursor.pack(base.base, staging.as_mut_ptr(), len) };
                &staging[..len]
            }
        }
    }

    /// Fills the next bytes, and drops what does not fit.
    #[inline(always)]
    pub(super) fn write(&mut self, bytes: &[u8]) {
        let len = bytes.len().min(self.len());
        // SAFETY: the buffer is writable and apart from `bytes`, and both have `len` more bytes.
        unsafe {
            match self {
                Self::Dense(span) => memory::copy(advance(span, len), bytes.as_ptr(), len),
                Self::Scattered(scattered) => {
                    let (base, cursor) = &mut **scattered;
                    cursor.unpack(base.base, bytes.as_ptr(), len);
                }
            }
        }
    }

    /// Fills the next bytes from `from`, and drops what does not fit.
    #[inline]
    pub(crate) fn fill(mut self, mut from: Self) {
        let len = self.len().min(from.len());
        match (self.dense(), &mut from) {
            (_, Self::Dense(_)) => self.write(from.read(len, &mut Vec::new())),
            // SAFETY: one is readable, the other writable, and both have `len` more bytes.
            (Some(to), Self::Scattered(from)) => unsafe { from.1.pack(from.0.base, to.base, len) },
            (None, _) => {
                let mut relay = Vec::new();
                while self.len().min(from.len()) > 0 {
                    self.write(from.read(RELAY_BYTES, &mut relay));
                }
            }
        }
    }

    /// A copy of all that is left.
    pub(super) fn into_vec(self) -> Result<Vec<u8>> {
        let mut copy = crate::collective::zeroed(self.len())?;
        Self::Dense(LocalSpan::new(copy.as_mut_ptr(), copy.len())).fill(self);
        Ok(copy)
    }
}

#[inline(never)]
fn scattered(buffer: Buffer<'_>) -> Box<(LocalSpan, Cursor)> {
    Box::new((LocalSpan::new(buffer.base, 0), buffer.cursor()))
}

/// Drops the first `len` bytes of `span`, and returns where they are.
#[inline]
fn advance(span: &mut LocalSpan, len: usize) -> *mut u8 {
    let first = span.base;
    *span = LocalSpan::new(first.wrapping_add(len), span.len - len);
    first
}

/// For memory that the crate itself vouches for, as [`Data::new`] asks.
impl From<LocalSpan> for Data {
    #[inline]
    fn from(span: LocalSpan) -> Self {
        Self::Dense(span)
    }
}
