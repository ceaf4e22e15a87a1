//! Error codes, their classes and their strings.
//!
//! A code of Farside's has its class in the low bits, and above them a serial number under which
//! its message is kept. The numbers of a class go round, which bounds the memory. The program's own
//! classes and codes lie above `MPI_ERR_LASTCODE`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use super::{Result, bail};
use crate::abi::*;
use crate::argument::{Out, OutText};
use crate::lock;

const CLASS_BITS: u32 = 6;
/// These keep a code clear of the tools interface's, and below `MPI_ERR_LASTCODE`.
const SERIALS: Range<c_int> = 16..255;

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

static CODES: Mutex<Codes> =
    Mutex::new(Codes { entries: BTreeMap::new(), serials: [0; 1 << CLASS_BITS] });

struct Codes {
    /// All but the predefined classes.
    entries: BTreeMap<c_int, Entry>,
    /// For each class, how far into [`SERIALS`] its next code is.
    serials: [c_int; 1 << CLASS_BITS],
}

struct Entry {
    class: c_int,
    text: Vec<u8>,
}

impl Codes {
    /// The class and the string of `code`.
    fn describe(&self, code: c_int) -> Result<(c_int, Vec<u8>)> {
        if let Some(entry) = self.entries.get(&code) {
            return Ok((entry.class, entry.text.clone()));
        }
        match predefined(code) {
            Some((name, meaning)) => Ok((code, format!("{name}: {meaning}").into())),
            None if (MPI_T_ERR_CANNOT_INIT..=MPI_T_ERR_PVAR_NO_ATOMIC).contains(&code) => {
                Ok((code, b"an error of the tools interface".into()))
            }
            None if code == MPI_ERR_LASTCODE => Ok((code, b"MPI_ERR_LASTCODE".into())),
            None => bail!(MPI_ERR_ARG, "{code} is not an error code"),
        }
    }

    /// The entry of a class or a code that the program added.
    fn added(&mut self, code: c_int) -> Result<&mut Entry> {
        match self.entries.get_mut(&code) {
            Some(entry) if code > MPI_ERR_LASTCODE => Ok(entry),
            _ => bail!(MPI_ERR_ARG, "{code} is not a class or a code that the program added"),
        }
    }

    /// Adds a code of `class`, or else a class.
    fn add(&mut self, class: Option<c_int>) -> c_int {
        let last = self.entries.last_key_value().map_or(0, |(&code, _)| code);
        let code = last.max(MPI_ERR_LASTCODE) + 1;
        self.entries.insert(code, Entry { class: class.unwrap_or(code), text: Vec::new() });
        self.publish_last_class();
        code
    }

    fn remove(&mut self, code: c_int) -> Result<()> {
        if !self.added(code)?.text.is_empty() {
            bail!(MPI_ERR_ARG, "{code} still has a string, which MPI_Remove_error_string removes");
        }
        self.entries.remove(&code);
        self.publish_last_class();
        Ok(())
    }

    fn publish_last_class(&self) {
        let classes = self.entries.values().map(|entry| entry.class);
        LAST_USED.store(classes.fold(MPI_ERR_LASTCODE, c_int::max), Ordering::Relaxed);
    }
}

fn predefined(class: c_int) -> Option<(&'static str, &'static str)> {
    ERROR_CLASSES.get(usize::try_from(class).ok()?).copied()
}

/// A new code of the predefined `class`, whose string is `message`.
pub fn record(class: c_int, mut message: String) -> c_int {
    message.truncate(message.floor_char_boundary(MPI_MAX_ERROR_STRING as usize - 1));
    let mut codes = lock(&CODES);
    let serial = &mut codes.serials[class as usize];
    let code = (SERIALS.start + *serial) << CLASS_BITS | class;
    *serial = (*serial + 1) % SERIALS.len() as c_int;
    codes.entries.insert(code, Entry { class, text: message.into() });
    code
}

/// The class of `code`, and what to call that.
pub fn classify(code: c_int) -> (c_int, String) {
    let class = lock(&CODES).describe(code).map_or(MPI_ERR_UNKNOWN, |(class, _)| class);
    (
        class,
        predefined(class).map_or_else(|| format!("error class {class}"), |(name, _)| name.into()),
    )
}

/// The string of `code`, or nothing if there is no such code.
pub fn text(code: c_int) -> String {
    let (_, text) = lock(&CODES).describe(code).unwrap_or_default();
    String::from_utf8_lossy(&text).into()
}

pub fn class(code: c_int, class: Out<c_int>) -> Result<()> {
    class.set(lock(&CODES).describe(code)?.0);
    Ok(())
}

pub fn string(code: c_int, string: OutText, len: Out<c_int>) -> Result<()> {
    let (_, text) = lock(&CODES).describe(code)?;
    // SAFETY: MPI asks for room for this many bytes.
    len.set(unsafe { string.set(&text, MPI_MAX_ERROR_STRING) });
    Ok(())
}

pub fn add_class(class: Out<c_int>) -> Result<()> {
    class.set(lock(&CODES).add(None));
    Ok(())
}

pub fn add_code(class: c_int, code: Out<c_int>) -> Result<()> {
    let mut codes = lock(&CODES);
    if !codes.describe(class).is_ok_and(|(its_class, _)| its_class == class) {
        bail!(MPI_ERR_ARG, "{class} is not an error class");
    }
    code.set(codes.add(Some(class)));
    Ok(())
}

pub fn add_string(code: c_int, string: &CStr) -> Result<()> {
    let (len, limit) = (string.count_bytes(), MPI_MAX_ERROR_STRING as usize - 1);
    if len > limit {
        bail!(MPI_ERR_ARG, "the string has {len} bytes, and the limit is {limit}");
    }
    lock(&CODES).added(code)?.text = string.to_bytes().into();
    Ok(())
}

pub fn remove_string(code: c_int) -> Result<()> {
    lock(&CODES).added(code)?.text.clear();
    Ok(())
}

pub fn remove_code(code: c_int) -> Result<()> {
    let mut codes = lock(&CODES);
    if codes.added(code)?.class == code {
        bail!(MPI_ERR_ARG, "{code} is a class, which MPI_Remove_error_class removes");
    }
    codes.remove(code)
}

pub fn remove_class(class: c_int) -> Result<()> {
    let mut codes = lock(&CODES);
    if codes.added(class)?.class != class {
        bail!(MPI_ERR_ARG, "{class} is a code, which MPI_Remove_error_code removes");
    }
    let mut members = codes.entries.iter().filter(|(_, entry)| entry.class == class);
    if let Some((code, _)) = members.find(|&(&code, _)| code != class) {
        bail!(MPI_ERR_ARG, "class {class} still has the code {code}");
    }
    codes.remove(class)
}
