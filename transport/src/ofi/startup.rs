//! Tunes libfabric while it starts, and keeps it from changing the rest of the process.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, mem, ptr};

use crate::system::edit_environment;

/// Better defaults for settings that libfabric takes from the environment alone.
fn tuning(ranks: usize) -> Vec<(&'static str, String)> {
    let mut settings = vec![
        // Over TCP it would touch 4096 receive buffers of 16 KiB.
        ("FI_OFI_RXM_MSG_RX_SIZE", "128".into()),
        // In microseconds. It would look for new connections every 10 ms.
        ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000".into()),
        // It would size queues for 256 peers: too many for some devices, and too few for some jobs.
        ("FI_UNIVERSE_SIZE", ranks.max(16).to_string()),
        // Many ranks that send to one can use up the NIC's room for unexpected messages.
        ("FI_CXI_RX_MATCH_MODE", "hybrid".into()),
        // The PSM libraries would catch signals as they load, and turn a crash into a plain exit or
        // a deadlock.
        ("IPATH_NO_BACKTRACE", "1".into()),
        ("HFI_NO_BACKTRACE", "1".into()),
    ];
    // In 1.17, the provider that stands in for `tcp` has settings of its own.
    for (name, tcp_name) in [
        ("FI_NET_IFACE", "FI_TCP_IFACE"),
        ("FI_NET_PORT_LOW_RANGE", "FI_TCP_PORT_LOW_RANGE"),
        ("FI_NET_PORT_HIGH_RANGE", "FI_TCP_PORT_HIGH_RANGE"),
    ] {
        settings.extend(env::var(tcp_name).ok().map(|value| (name, value)));
    }
    // Providers cache pinned pages by address. The usual monitor patches the C library, so it
    // misses memory that is unmapped by a direct system call. This one hears from the kernel.
    if has_userfaultfd() {
        settings.push(("FI_MR_CACHE_MONITOR", "userfaultfd".into()));
    }
    // While it has a cache, `verbs` pins everything for writing, even what bypasses the cache.
    // Read-only memory refuses that.
    if has_only_verbs_devices() {
        settings.push(("FI_MR_CACHE_MAX_COUNT", "0".into()));
    }
    let kernel = rustix::system::uname();
    let for_forks = fork_safety(&kernel.release().to_string_lossy(), efa_has_huge_pages());
    settings.extend(for_forks.iter().map(|&name| (name, "1".into())));
    settings
}

/// The variables that keep pinned pages from a forked child, on a `kernel` that would share them.
/// There the parent's next write moves it to a copy that the NIC does not see, and `efa` aborts.
fn fork_safety(kernel: &str, efa_has_huge_pages: bool) -> &'static [&'static str] {
    let numbers = kernel.split(|letter: char| !letter.is_ascii_digit());
    if numbers.map_while(|number| number.parse::<u32>().ok()).ge([5, 13]) {
        &[]
    } else if efa_has_huge_pages {
        // `efa` refuses to have both.
        &["CXI_FORK_SAFE", "CXI_FORK_SAFE_HP"]
    } else {
        &["CXI_FORK_SAFE", "CXI_FORK_SAFE_HP", "RDMAV_FORK_SAFE"]
    }
}

fn has_efa() -> bool {
    Path::new("/sys/module/efa").exists()
}

fn efa_has_huge_pages() -> bool {
    let wish = env::var("FI_EFA_USE_HUGE_PAGE").unwrap_or_default().to_ascii_lowercase();
    let is_wanted = matches!(&*wish, "1" | "on" | "true" | "yes");
    has_efa() && (is_wanted || env::var_os("RDMAV_HUGEPAGES_SAFE").is_some())
}

/// The cache's settings hold for all providers, and `cxi` and `efa` need theirs.
fn has_only_verbs_devices() -> bool {
    let exists = |path| Path::new(path).exists();
    exists("/sys/class/infiniband") && !exists("/sys/class/cxi") && !has_efa()
}

fn has_userfaultfd() -> bool {
    // SAFETY: the call only makes a descriptor, which is closed again.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC);
        descriptor >= 0 && libc::close(descriptor as c_int) == 0
    }
}

/// The signals that the `shm` provider and the PSM libraries take over.
const SIGNALS: [c_int; 6] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGINT, libc::SIGSEGV, libc::SIGTERM];

/// Held while libfabric starts. It tunes the environment, and afterwards restores that and the
/// program's signal handlers.
pub(super) struct Startup {
    handlers: [libc::sigaction; SIGNALS.len()],
    /// The `NAME=value` strings that were added.
    tuned: Vec<*mut c_char>,
    _alone: MutexGuard<'static, ()>,
}

impl Startup {
    pub(super) fn begin(ranks: usize) -> Self {
        static STARTING: Mutex<()> = Mutex::new(());
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let handlers = SIGNALS.map(|signal| {
            // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
            unsafe {
                let mut handler = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut handler);
                handler
            }
        });
        let unset = tuning(ranks).into_iter().filter(|(name, _)| env::var_os(name).is_none());
        let strings = unset.flat_map(|(name, value)| CString::new(format!("{name}={value}")));
        // They are never freed, as libfabric keeps pointers into them.
        let tuned: Vec<_> = strings.map(CString::into_raw).collect();
        edit_environment(|variables| variables.extend(&tuned));
        Self { handlers, tuned, _alone }
    }
}

impl Drop for Startup {
    fn drop(&mut self) {
        for (signal, handler) in SIGNALS.into_iter().zip(&self.handlers) {
            // SAFETY: the program had installed this handler itself.
            unsafe { libc::sigaction(signal, handler, ptr::null_mut()) };
        }
        edit_environment(|variables| variables.retain(|variable| !self.tuned.contains(variable)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pinned_pages_are_kept_from_a_child_only_on_old_kernels() {
        let kernels =
            ["4.18.0-553.el8_10.x86_64", "5.3.18-150300.59", "5.13", "5.14.21", "6.1.0-9"];
        assert_eq!(kernels.map(|kernel| fork_safety(kernel, false).len()), [3, 3, 0, 0, 0]);
        let with_huge_pages = fork_safety("5.4.0", true);
        assert!(!with_huge_pages.contains(&"RDMAV_FORK_SAFE"));
    }

    #[test]
    fn other_threads_see_the_tuning_only_while_libfabric_starts() {
        let read = || std::thread::spawn(|| env::vars_os().collect::<Vec<_>>()).join().unwrap();
        let before = read();
        let startup = Startup::begin(300);
        let during = read();
        drop(startup);
        assert!(during.starts_with(&before));
        assert!(during.contains(&("FI_UNIVERSE_SIZE".into(), "300".into())));
        assert_eq!(read(), before);
    }
}
