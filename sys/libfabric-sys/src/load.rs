//! Finds the exported functions.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem};

use crate::Functions;

impl Functions {
    /// Loads the library at `path`, or by that name, for the rest of the process's life.
    ///
    /// # Safety
    /// If the file is a shared library, it is libfabric, whose initialisers this runs.
    pub unsafe fn load(path: &Path) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `path` is a C string, and the caller vouches for the initialisers.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if library.is_null() {
            return Err(loader_error());
        }
        // An unversioned lookup would give the newest layout of `fi_info`, whatever that becomes.
        // SAFETY: `library` is open, and each field has the type of its symbol at that version.
        unsafe {
            Ok(Self {
                fi_getinfo: symbol(library, c"fi_getinfo", c"FABRIC_1.3")?,
                fi_freeinfo: symbol(library, c"fi_freeinfo", c"FABRIC_1.3")?,
                fi_dupinfo: symbol(library, c"fi_dupinfo", c"FABRIC_1.3")?,
                fi_fabric: symbol(library, c"fi_fabric", c"FABRIC_1.1")?,
                fi_version: symbol(library, c"fi_version", c"FABRIC_1.0")?,
                fi_strerror: symbol(library, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }
}

/// # Safety
/// `library` is an open handle, and `F` is the symbol's function pointer type.
unsafe fn symbol<F>(library: *mut c_void, name: &CStr, version: &CStr) -> io::Result<F> {
    // SAFETY: the handle is open and both names are C strings.
    let address = unsafe { libc::dlvsym(library, name.as_ptr(), version.as_ptr()) };
    if address.is_null() {
        return Err(loader_error());
    }
    // SAFETY: the caller says that `F` points to this function.
    Ok(unsafe { mem::transmute_copy(&address) })
}

fn loader_error() -> io::Error {
    // SAFETY: `dlerror` gives null or a C string that lasts until this thread's next loader call.
    let message = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
    io::Error::other(message.unwrap_or(c"a symbol is null").to_string_lossy())
}
