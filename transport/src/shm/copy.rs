//! Put and get: by the CPU where the memory is mapped, and otherwise by the kernel.
#![allow(unsafe_code)]

use std::io;

use crate::{LocalSpan, RemoteSpan, memory};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Put,
    Get,
}

/// Calls `each(local, remote offset)` for the pieces that are contiguous on both sides. The two
/// lists are equally long in bytes.
pub(super) fn for_each_piece<E>(
    local: &[LocalSpan],
    remote: &[RemoteSpan],
    mut each: impl FnMut(LocalSpan, usize) -> Result<(), E>,
) -> Result<(), E> {
    let (mut remote, mut there) = (remote.iter().copied(), RemoteSpan { offset: 0, len: 0 });
    for mut here in local.iter().copied() {
        while here.len > 0 {
            if there.len == 0 {
                let Some(next) = remote.next() else { return Ok(()) };
                there = next;
                continue;
            }
            let len = here.len.min(there.len);
            each(LocalSpan::new(here.base, len), there.offset)?;
            here = LocalSpan::new(here.base.wrapping_add(len), here.len - len);
            there = RemoteSpan { offset: there.offset + len, len: there.len - len };
        }
    }
    Ok(())
}

/// # Safety
/// `here` and `there` are valid for `here.len` bytes, and the one that is written is writable.
pub(super) unsafe fn by_cpu(direction: Direction, here: LocalSpan, there: *mut u8) {
    let (to, from) =
        if direction == Direction::Put { (there, here.base) } else { (here.base, there) };
    // SAFETY: the caller's promise is the callee's contract.
    unsafe { memory::copy(to, from, here.len) }
}

/// Copies between `here` and the address `there` of `process`.
///
/// # Safety
/// For a get, `here` is writable. For a put into this very process, so is `there`.
pub(super) unsafe fn by_kernel(
    direction: Direction,
    here: LocalSpan,
    process: i32,
    there: u64,
) -> io::Result<()> {
    let call =
        if direction == Direction::Put { libc::process_vm_writev } else { libc::process_vm_readv };
    let mut done = 0;
    // One call moves at most 2 GiB.
    while done < here.len {
        let span = |base: *mut u8| libc::iovec {
            iov_base: base.wrapping_add(done).cast(),
            iov_len: here.len - done,
        };
        let there = std::ptr::with_exposed_provenance_mut(there as usize);
        // SAFETY: the kernel checks both spans, and writes only the one that the caller lends.
        match unsafe { call(process, &span(here.base), 1, &span(there), 1, 0) } {
            moved @ 1.. => done += moved as usize,
            _ => return Err(io::Error::last_os_error()),
        }
    }
    Ok(())
}
