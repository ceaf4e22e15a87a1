//! What libfabric's attributes do not say about its providers.

use std::env;

use super::library::Version;
use crate::{Error, ErrorKind, Result};

/// Keeps a registration out of the provider's cache. It is `OFI_MR_NOCACHE`, one of the bits that
/// libfabric leaves to providers, and has had this value from 1.15 to 2.6.
const UNCACHED: u64 = 1 << 60;

/// The default is right for a provider that keeps to the manual and is served by its CPU.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// Its NIC serves put, get and atomics unaided.
    pub(super) offloaded: bool,
    /// See [`crate::Caps::pack_below`].
    pub(super) pack_below: usize,
    /// It pins each local buffer itself, at the price of a system call unless that is cached.
    pub(super) pins_buffers: bool,
    /// Regions whose keys are below this take writes faster, and callers may choose keys.
    pub(super) optimized_keys: u64,
    /// For `fi_mr_reg`. The cache of `verbs` leaves a closed region open to peers, and gives two
    /// regions one key, which `ofi_rxm` then refuses.
    pub(super) registration_flags: u64,
    /// How many posts in a row may carry `FI_MORE`. They count against the transmit queue, so it
    /// must keep room for the post that releases them.
    pub(super) batch: u8,
    /// Unexpected messages take room in its completion queue, which cannot grow.
    pub(super) queues_arrivals: bool,
    /// Its descriptor cannot be relied on to end a sleep.
    pub(super) misses_wakeups: bool,
    /// Only a wait set makes its descriptor unreadable again; `fi_trywait` does not.
    pub(super) needs_wait_set: bool,
    /// A write completes when the target's NIC has it, whatever was asked for. A read behind it on
    /// the same connection completes once it is in memory.
    pub(super) confirms_by_reading: bool,
    /// With nothing in flight, it refuses a post only for want of a connection.
    pub(super) refuses_only_unconnected: bool,
    /// It has no descriptor to sleep on, but counts what peers do to our memory.
    pub(super) counts_remote_access: bool,
    /// Every atomic is posted as a fetching one. In 1.17, `shm` frees the buffer of any other
    /// twice if it is to complete on delivery, which corrupts later ones.
    pub(super) always_fetches: bool,
    /// It takes a descriptor for each connection.
    pub(super) has_sockets: bool,
    /// The size of the file that each rank makes, and that its peers map.
    pub(super) file_bytes: usize,
    /// The version of the interface to ask for, if the oldest will not do.
    pub(super) interface: Option<Version>,
}

impl Traits {
    /// `provider` is as libfabric takes it: in either case, and perhaps with layers (`tcp;ofi_rxm`).
    pub(super) fn of(provider: &str, version: Version) -> Self {
        let plain = Self::default();
        let provider = provider.to_ascii_lowercase();
        let (provider, layers) = provider.split_once(';').unwrap_or((&provider, ""));
        match provider {
            "cxi" => Self {
                offloaded: true,
                pins_buffers: true,
                optimized_keys: 100,
                batch: 15,
                queues_arrivals: true,
                // Until then `fi_trywait` does not enable the NIC's interrupts.
                misses_wakeups: version < Version(2, 1),
                ..plain
            },
            "verbs" => Self { confirms_by_reading: true, registration_flags: UNCACHED, ..plain },
            // For callers of an older interface, it leaves the RDMA of early devices unused.
            "efa" if version >= Version(1, 18) => Self { interface: Some(Version(1, 18)), ..plain },
            "tcp" | "net" => Self {
                pack_below: 12 * 1024,
                refuses_only_unconnected: true,
                has_sockets: true,
                needs_wait_set: layers.is_empty() && version < Version(1, 19),
                ..plain
            },
            "shm" => Self {
                pack_below: 1024,
                counts_remote_access: true,
                always_fetches: true,
                file_bytes: 17 << 20,
                ..plain
            },
            _ => plain,
        }
    }

    /// Refuses a setting of libfabric's under which a flush would prove nothing.
    pub(super) fn check_settings(self) -> Result<()> {
        const CONNECTIONS: &str = "FI_OFI_RXM_NUM_MSG_EPS";
        let is_single = |count: &String| matches!(count.trim(), "" | "0" | "1");
        match env::var(CONNECTIONS) {
            Ok(count) if self.confirms_by_reading && !is_single(&count) => Err(Error::new(
                ErrorKind::Invalid,
                format_args!(
                    "{CONNECTIONS}={count} spreads writes over connections that no flush can \
                     follow; unset it"
                ),
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_known_in_either_case() {
        assert_eq!(Traits::of("CXI", Version(1, 22)).optimized_keys, 100);
    }

    #[test]
    fn efa_alone_is_asked_for_a_later_interface_and_only_if_the_library_has_it() {
        let asked = [("efa", Version(1, 17)), ("efa", Version(2, 1)), ("cxi", Version(2, 1))]
            .map(|(provider, version)| Traits::of(provider, version).interface.map(Version::code));
        assert_eq!(asked, [None, Some(0x1_0012), None]);
    }
}
