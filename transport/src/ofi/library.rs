//! Loads libfabric, and words its errors.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fmt::{self, Display};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use farside_libfabric_sys as sys;

use crate::{Error, ErrorKind, Result, limits};

/// A release of libfabric: major, then minor.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Version(pub(super) u32, pub(super) u32);

impl Version {
    /// As `FI_VERSION` packs it.
    pub(super) fn code(self) -> u32 {
        self.0 << 16 | self.1
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A loaded libfabric.
#[derive(Clone, Copy)]
pub(super) struct Library(pub(super) sys::Functions);

impl Library {
    pub(super) fn load(path: Option<&Path>) -> Result<Self> {
        let path = path.unwrap_or(sys::SONAME.as_ref());
        // SAFETY: the file is the system's libfabric, or the one that the user says is.
        unsafe { sys::Functions::load(path) }.map(Self).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format_args!(
                    "the ofi backend needs libfabric 1.15 or later, and cannot load it ({cause}); \
                     install libfabric1 (Debian, Ubuntu) or libfabric (Fedora, conda-forge), or \
                     load your site's libfabric module"
                ),
            )
        })
    }

    pub(super) fn version(&self) -> Version {
        // SAFETY: it has no preconditions.
        let version = unsafe { (self.0.fi_version)() };
        Version(version >> 16, version & 0xffff)
    }

    /// The file that the dynamic loader found.
    pub(super) fn path(&self) -> PathBuf {
        // SAFETY: zeros are a valid `Dl_info`, and the call fills in a name that lasts as long as
        // the library.
        let name = unsafe {
            let mut found: libc::Dl_info = mem::zeroed();
            libc::dladdr(self.0.fi_version as *const c_void, &mut found);
            c_string(found.dli_fname)
        };
        OsStr::from_bytes(name.to_bytes()).into()
    }

    /// Turns the `status` of a call that was to do `action` into a result.
    pub(super) fn check(&self, action: impl Display, status: c_int) -> Result<()> {
        if status < 0 { Err(self.error(action, -status)) } else { Ok(()) }
    }

    #[cold]
    pub(super) fn error(&self, action: impl Display, code: c_int) -> Error {
        // SAFETY: `fi_strerror` gives a C string for any number.
        let cause = unsafe { text((self.0.fi_strerror)(code)) };
        let kind = if code == sys::FI_ENOMEM { ErrorKind::NoMemory } else { ErrorKind::Failed };
        // libfabric's codes are the system's, where that has one.
        let hint = limits::behind_pinning(code);
        Error::new(kind, format_args!("libfabric cannot {action}: {cause}{hint}"))
    }
}

/// # Safety
/// `string` is null or a C string that lives for `'a`.
unsafe fn c_string<'a>(string: *const c_char) -> &'a CStr {
    // SAFETY: the caller's promise.
    if string.is_null() { c"" } else { unsafe { CStr::from_ptr(string) } }
}

/// # Safety
/// `string` is null or a C string that lives for `'a`.
pub(super) unsafe fn text<'a>(string: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { c_string(string) }.to_str().unwrap_or_default()
}
