//! Small questions to the operating system.

use memmap2::{MmapOptions, MmapRaw};

use crate::{Error, Result};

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
    let info = rustix::system::sysinfo();
    (info.totalram + info.totalswap) * u64::from(info.mem_unit)
}

/// Maps `len` private bytes, or one page for none.
pub fn map_zeros(len: usize) -> Result<MmapRaw> {
    let memory = MmapOptions::new().len(len.max(1)).map_anon();
    memory.map(MmapRaw::from).map_err(|cause| Error::os(format_args!("map {len} bytes"), cause))
}
