//! Small questions and requests to the operating system.

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use memmap2::{MmapOptions, MmapRaw};

use crate::{Error, ErrorKind, Result};

/// 64 bits that no other process can guess.
pub(crate) fn random_word() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(|why| Error::os("get random bytes", why))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// The most bytes to pin for one operation. Under a memlock limit, that leaves room for buffers,
/// windows and other operations.
pub fn most_to_pin() -> usize {
    const LEAST: usize = 128 << 10;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Memlock).current;
    limit.map_or(usize::MAX, |limit| (limit as usize / 16).max(LEAST))
}

/// The bytes of memory and swap that this machine has. Shared memory is handed out untouched, so
/// whoever allocates must refuse more than this.
pub fn memory_of_machine() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let info = rustix::system::sysinfo();
        (info.totalram + info.totalswap) * u64::from(info.mem_unit)
    });
    *BYTES
}

/// Refuses an allocation of `len` bytes that this machine could never hold.
pub(crate) fn check_room(len: usize) -> Result<()> {
    let machine = memory_of_machine();
    if len as u64 <= machine {
        return Ok(());
    }
    let why = format_args!("cannot allocate {len} bytes: this machine has {machine}");
    Err(Error::new(ErrorKind::NoMemory, why))
}

/// Maps `len` private bytes, or one page for none.
pub fn map_zeros(len: usize) -> Result<MmapRaw> {
    check_room(len)?;
    let memory = MmapOptions::new().len(len.max(1)).map_anon();
    memory.map(MmapRaw::from).map_err(|cause| Error::os(format_args!("map {len} bytes"), cause))
}

/// The same for equal values in all processes that run one build.
pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Opens `/dev/null` as each standard stream that the program has closed. Otherwise a socket or
/// shared memory would get that number, and with it whatever is printed.
pub(crate) fn fill_standard_streams() {
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = null.into_raw_fd();
    }
}

/// Sets a variable, for good, while other threads may be reading the environment.
#[allow(unsafe_code)]
pub(crate) fn set_variable(name: &str, value: &str) {
    let start = format!("{name}=");
    let Ok(entry) = CString::new(format!("{start}{value}")) else { return };
    edit_environment(|variables| {
        // SAFETY: each entry of the environment is a C string.
        variables
            .retain(|&it| !unsafe { CStr::from_ptr(it) }.to_bytes().starts_with(start.as_ref()));
        variables.push(entry.into_raw());
    });
}

/// Gives the process an edited copy of its environment.
///
/// `setenv` may free the list that another thread is reading, and PMIx has a thread by now. Here
/// both lists stay whole for ever, so a reader may see either.
#[allow(unsafe_code)]
pub(crate) fn edit_environment(edit: impl FnOnce(&mut Vec<*mut c_char>)) {
    unsafe extern "C" {
        static environ: AtomicPtr<*mut c_char>;
    }
    /// So that a leak checker does not blame the program for the lists and their strings.
    static KEPT: Mutex<Vec<AtomicPtr<*mut c_char>>> = Mutex::new(Vec::new());
    // SAFETY: `environ` is null or a list that ends with null, and POSIX lets a program replace it.
    // Whoever changes it otherwise has promised that no other thread reads it, as this one does.
    unsafe {
        let (mut next, mut variables) = (environ.load(Ordering::Acquire), Vec::new());
        while !next.is_null() && !(*next).is_null() {
            variables.push(*next);
            next = next.add(1);
        }
        edit(&mut variables);
        variables.push(ptr::null_mut());
        let list = variables.leak().as_mut_ptr();
        KEPT.lock().unwrap_or_else(PoisonError::into_inner).push(list.into());
        environ.store(list, Ordering::Release);
    }
}
