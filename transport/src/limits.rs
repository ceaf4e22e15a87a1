//! The limits that the system puts on this process: which a failure has met, and how to raise it.

use std::fs::{self, File};
use std::io::Read;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Error, memory_of_machine};

/// A library that fails gives back what it had taken, so a limit is suspect from this far off.
const FEW_DESCRIPTORS: u64 = 32;
const FEW_MAPPINGS: u64 = 512;
const FEW_KIB: u64 = 1 << 20;

/// The limits that can make a system call fail with `errno`, as the end of a message.
pub(crate) fn behind(errno: i32) -> String {
    as_ending(match errno {
        libc::EMFILE | libc::ETOOMANYREFS => vec![descriptors()],
        libc::ENFILE => vec![Some("the machine has too many open files: raise fs.file-max".into())],
        libc::EFBIG => vec![file_size()],
        libc::ENOMEM => vec![mappings().or_else(address_space).or_else(machine), data()],
        // Of a new thread, which needs a stack too, and of a mapping after `mlockall`.
        libc::EAGAIN => vec![mappings().or_else(address_space), data(), locked(), threads()],
        _ => Vec::new(),
    })
}

/// As [`behind`], for a call that may pin memory.
pub(crate) fn behind_pinning(errno: i32) -> String {
    let lockable = lockable().filter(|_| errno == libc::ENOMEM);
    behind(errno) + &lockable.map_or(String::new(), |it| format!("; or {it}"))
}

/// Adds the limits that may be behind `error`, which comes from a library that hides its reasons.
pub(crate) fn suspect(error: Error) -> Error {
    let is_near = |resource, used: u64| soft(resource).is_some_and(|it| it / 1024 < used + FEW_KIB);
    let mut limits = vec![
        descriptors().filter(|_| free_descriptors() < FEW_DESCRIPTORS),
        mappings(),
        address_space().filter(|_| is_near(Resource::As, kib_in_use("VmSize:"))),
        data().filter(|_| is_near(Resource::Data, kib_in_use("VmData:"))),
        file_size().filter(|_| is_near(Resource::Fsize, 0)),
        locked(),
    ];
    limits.retain(|limit| limit.as_ref().is_some_and(|it| !error.to_string().contains(it)));
    Error::new(error.kind(), format_args!("{error}{}", as_ending(limits)))
}

/// Raises the soft limit on descriptors by `needed`, if it may and if they would take more than
/// half of those that are free. Most systems keep it at 1,024, far below the hard one.
pub(crate) fn allow_descriptors(needed: u64) {
    if free_descriptors() < 2 * needed {
        raise_descriptors(needed);
    }
}

/// Returns whether the hard limit has allowed any more.
pub(crate) fn raise_descriptors(more: u64) -> bool {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current.map(|soft| (soft + more).min(maximum.unwrap_or(u64::MAX)));
    raised != current && setrlimit(Resource::Nofile, Rlimit { current: raised, maximum }).is_ok()
}

fn free_descriptors() -> u64 {
    let limit = soft(Resource::Nofile).unwrap_or(u64::MAX);
    match fs::read_dir("/proc/self/fd") {
        Ok(open) => limit.saturating_sub(open.count() as u64),
        Err(why) if why.raw_os_error() == Some(libc::EMFILE) => 0,
        Err(_) => limit,
    }
}

fn kib_in_use(label: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let number = status.split_ascii_whitespace().skip_while(|&word| word != label).nth(1);
    number.and_then(|number| number.parse().ok()).unwrap_or_default()
}

fn as_ending(limits: Vec<Option<String>>) -> String {
    let limits = Vec::from_iter(limits.into_iter().flatten());
    if limits.is_empty() { String::new() } else { format!("; {}", limits.join("; or ")) }
}

fn soft(resource: Resource) -> Option<u64> {
    getrlimit(resource).current
}

/// In the unit and with the `option` that `ulimit` has for it.
fn bytes(resource: Resource, of_what: &str, option: char) -> Option<String> {
    let limit = soft(resource)? / 1024;
    Some(format!("this process may have only {limit} KiB of {of_what}: raise `ulimit -{option}`"))
}

fn address_space() -> Option<String> {
    bytes(Resource::As, "address space", 'v')
}

fn data() -> Option<String> {
    bytes(Resource::Data, "private memory", 'd')
}

fn file_size() -> Option<String> {
    bytes(Resource::Fsize, "shared memory, which counts as a file", 'f')
}

fn lockable() -> Option<String> {
    bytes(Resource::Memlock, "locked memory", 'l')
}

/// Only if something is locked, as the limit is nearly always low.
fn locked() -> Option<String> {
    lockable().filter(|_| kib_in_use("VmLck:") > 0)
}

fn machine() -> Option<String> {
    Some(format!("this machine has {} bytes of memory and swap", memory_of_machine()))
}

fn descriptors() -> Option<String> {
    let limit = soft(Resource::Nofile)?;
    Some(format!("this process may have only {limit} open files: raise `ulimit -n`"))
}

fn threads() -> Option<String> {
    let limit = soft(Resource::Nproc).map_or("so many".into(), |limit| limit.to_string());
    Some(format!(
        "this user may have only {limit} processes and threads: raise `ulimit -u`, or the \
         cgroup's pids.max"
    ))
}

/// Only if they are nearly used up.
fn mappings() -> Option<String> {
    let limit: u64 = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    // A buffer for the whole list would need a mapping.
    let (mut list, mut piece, mut count) = (File::open("/proc/self/maps").ok()?, [0; 4096], 0);
    while let Ok(len @ 1..) = list.read(&mut piece) {
        count += piece[..len].iter().filter(|&&byte| byte == b'\n').count() as u64;
    }
    (count + FEW_MAPPINGS > limit)
        .then(|| format!("this process may have only {limit} mappings: raise vm.max_map_count"))
}
