//! Memory that this rank exposes to its peers.

use farside_libfabric_sys as sys;
use memmap2::MmapRaw;

use super::Ofi;
use super::registration::Registration;
use crate::{Error, ErrorKind, LocalSpan, Region, Result};

/// A region of ours. Fields close in order.
pub(super) struct Exposed {
    /// An empty region has none.
    pub(super) registration: Option<Registration>,
    _allocation: Option<MmapRaw>,
}

impl Ofi {
    /// # Safety
    /// `memory` is `allocation`, or valid until the region is released.
    pub(super) unsafe fn expose(
        &mut self,
        memory: LocalSpan,
        allocation: Option<MmapRaw>,
    ) -> Result<Region> {
        // SAFETY: the registration closes on release, before the allocation is unmapped.
        let register = |access| unsafe { self.endpoint.register(memory, access) };
        let registration = if memory.len == 0 {
            None
        } else {
            // A NIC pins pages for the access that is asked for, which read-only memory refuses.
            let read_only = |error: Error| match (&allocation, error.kind()) {
                (Some(_), _) | (_, ErrorKind::NoMemory) => Err(error),
                _ => register(sys::FI_REMOTE_READ).map_err(|_| error),
            };
            Some(register(sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE).or_else(read_only)?)
        };
        let words = [registration.as_ref().map_or(0, Registration::key), memory.base.addr() as u64];
        let id = self.regions.insert(Exposed { registration, _allocation: allocation });
        Ok(Region::new(memory, words, id as u64))
    }
}
