//! Owning the library's objects, and reading its answers.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::ptr::NonNull;
use std::{io, process};

use farside_transport::{Error, ErrorKind};
use rustix::process::{Resource, getrlimit};

type Destroy<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// An object of libibverbs. Its owner drops it before the objects that it was made from.
pub(crate) struct Handle<T> {
    object: NonNull<T>,
    destroy: Destroy<T>,
    creator: u32,
}

impl<T> Handle<T> {
    /// Takes what a call has just returned: an object, or null with `errno` set.
    ///
    /// # Safety
    /// Nothing else owns the object, and `destroy` is the call that ends it.
    pub(crate) unsafe fn new(object: *mut T, destroy: Destroy<T>) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, destroy, creator: process::id() })
    }

    #[inline]
    pub(crate) fn get(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // A forked child shares the kernel's objects, and must leave them to its parent.
        if process::id() == self.creator {
            // SAFETY: the object is ours, and this is its last use.
            unsafe { (self.destroy)(self.get()) };
        }
    }
}

/// The outcome of a call that returns zero, an error number, or -1 with `errno` set.
#[inline]
pub(crate) fn status(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(code.abs())),
    }
}

/// # Safety
/// `text` ends with a zero byte.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Why something that pins memory could not be done.
#[cold]
pub(crate) fn pinning_error(doing: impl Display, cause: io::Error) -> Error {
    match (cause.raw_os_error(), getrlimit(Resource::Memlock).current) {
        (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => Error::new(
            ErrorKind::NoMemory,
            format_args!(
                "cannot {doing}: this process may lock only {} KiB of memory in all. Set `ulimit -l \
                 unlimited` where the ranks start (memlock in /etc/security/limits.conf; for Slurm, \
                 LimitMEMLOCK=infinity in slurmd's unit and `srun --propagate=NONE`)",
                limit / 1024
            ),
        ),
        _ => Error::os(doing, cause),
    }
}
