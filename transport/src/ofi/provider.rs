//! Asks libfabric what it offers, and chooses.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::{iter, ptr};

use farside_libfabric_sys as sys;

use super::library::Library;
use crate::system::random_word;
use crate::{Error, ErrorKind, Identity, Result};

/// The providers to try when none is named, best first.
const PREFERRED: [&str; 4] = ["cxi", "verbs", "efa", "tcp"];

const CAPS: u64 = sys::FI_MSG | sys::FI_RMA | sys::FI_ATOMIC;

/// What libfabric's attributes do not say about a provider.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// Its NIC serves put, get and atomics unaided.
    pub(super) offloaded: bool,
    /// See [`crate::Caps::pack_below`].
    pub(super) pack_below: usize,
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
}

impl Traits {
    fn of(provider: &str) -> Self {
        let plain = Self::default();
        match provider {
            "cxi" => Self { offloaded: true, ..plain },
            "verbs" => Self { confirms_by_reading: true, ..plain },
            "tcp" => Self { pack_below: 12 * 1024, refuses_only_unconnected: true, ..plain },
            "shm" => {
                Self { pack_below: 1024, counts_remote_access: true, always_fetches: true, ..plain }
            }
            _ => plain,
        }
    }
}

/// A list of `fi_info`, which we own.
pub(super) struct Info {
    pub(super) library: Library,
    first: *mut sys::fi_info,
}

impl Info {
    /// A copy of `entry` alone, or a blank one for null.
    ///
    /// # Safety
    /// `entry` is null or comes from `library`.
    unsafe fn copy(library: Library, entry: *const sys::fi_info) -> Result<Self> {
        // SAFETY: the caller's promise.
        let first = unsafe { (library.0.fi_dupinfo)(entry) };
        if first.is_null() {
            return Err(library.error("describe a provider", sys::FI_ENOMEM));
        }
        Ok(Self { library, first })
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        // SAFETY: each link is null or an entry that lives as long as the list.
        unsafe { iter::successors(self.first.as_ref(), |entry| entry.next.as_ref()).map(Entry) }
    }

    pub(super) fn first(&self) -> Entry<'_> {
        // SAFETY: a list is never empty.
        Entry(unsafe { &*self.first })
    }

    pub(super) fn as_ptr(&self) -> *mut sys::fi_info {
        self.first
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated the list, and it is ours.
        unsafe { (self.library.0.fi_freeinfo)(self.first) }
    }
}

/// One provider on one device, as libfabric describes it.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a>(pub(super) &'a sys::fi_info);

impl<'a> Entry<'a> {
    pub(super) fn attributes(
        self,
    ) -> (&'a sys::fi_domain_attr, &'a sys::fi_ep_attr, &'a sys::fi_tx_attr) {
        // SAFETY: libfabric fills in every attribute, and frees them with the entry.
        unsafe { (&*self.0.domain_attr, &*self.0.ep_attr, &*self.0.tx_attr) }
    }

    /// With its layers: `tcp;ofi_rxm`.
    pub(super) fn full_name(self) -> &'a str {
        // SAFETY: as for `attributes`.
        unsafe { text((*self.0.fabric_attr).prov_name) }
    }

    fn provider(self) -> &'a str {
        self.full_name().split(';').next().unwrap_or_default()
    }

    fn device(self) -> &'a str {
        // SAFETY: as for `attributes`.
        unsafe { text(self.attributes().0.name) }
    }

    pub(super) fn traits(self) -> Traits {
        Traits::of(self.provider())
    }

    fn listens_on_ip(self) -> bool {
        [sys::FI_SOCKADDR, sys::FI_SOCKADDR_IN, sys::FI_SOCKADDR_IN6].contains(&self.0.addr_format)
    }
}

/// # Safety
/// `string` is null or a C string that lives for `'a`.
unsafe fn text<'a>(string: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { string.as_ref().and_then(|start| CStr::from_ptr(start).to_str().ok()).unwrap_or("") }
}

/// What to ask `fi_getinfo` for, beyond what Farside always needs.
#[derive(Default)]
struct Query<'a> {
    provider: Option<&'a str>,
    /// The host and the service of our own address.
    node: Option<&'a str>,
    service: Option<&'a str>,
    caps: u64,
}

impl Query<'_> {
    fn ask(&self, library: Library) -> Result<Option<Info>> {
        let [provider, node, service] = [self.provider, self.node, self.service].map(|name| {
            let bad = |_| Error::new(ErrorKind::Invalid, format_args!("{name:?} has a zero byte"));
            name.map(CString::new).transpose().map_err(bad)
        });
        let (provider, node, service) = (provider?, node?, service?);
        let pointer = |name: &Option<CString>| name.as_deref().map_or(ptr::null(), CStr::as_ptr);
        let flags = if node.is_some() || service.is_some() { sys::FI_SOURCE } else { 0 };
        let mut first = ptr::null_mut();
        // SAFETY: a blank `fi_info` has all its attributes, and `fi_freeinfo` frees the name that
        // `strdup` allocates. The other strings outlive the call.
        let status = unsafe {
            let owner = Info::copy(library, ptr::null())?;
            let hints = &mut *owner.first;
            hints.caps = CAPS | self.caps;
            hints.mode = sys::FI_CONTEXT | sys::FI_CONTEXT2;
            (*hints.ep_attr).type_ = sys::FI_EP_RDM;
            (*hints.tx_attr).msg_order = sys::FI_ORDER_SAS;
            (*hints.rx_attr).msg_order = sys::FI_ORDER_SAS;
            let domain = &mut *hints.domain_attr;
            domain.threading = sys::FI_THREAD_DOMAIN;
            domain.resource_mgmt = sys::FI_RM_ENABLED;
            // A provider that needs any other bit, such as `FI_MR_RAW`, is not offered.
            domain.mr_mode = sys::FI_MR_LOCAL
                | sys::FI_MR_VIRT_ADDR
                | sys::FI_MR_ALLOCATED
                | sys::FI_MR_PROV_KEY
                | sys::FI_MR_ENDPOINT;
            if let Some(provider) = &provider {
                (*hints.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            }
            let (node, service) = (pointer(&node), pointer(&service));
            (library.0.fi_getinfo)(sys::API_VERSION, node, service, flags, hints, &mut first)
        };
        match -status {
            0 => Ok(Some(Info { library, first })),
            sys::FI_ENODATA => Ok(None),
            sys::FI_ENOSYS => Err(Error::new(
                ErrorKind::Unavailable,
                format_args!("libfabric {} is too old: install 1.15 or later", library.version()),
            )),
            code => Err(library.error("list its providers", code)),
        }
    }
}

/// Calls `open` on the provider called `wanted`, or else on the best one.
pub(super) fn open_best<T>(
    library: Library,
    identity: &Identity,
    wanted: Option<&str>,
    open: impl Fn(Info) -> Result<T>,
) -> Result<T> {
    let wanted = wanted.map(str::trim).filter(|name| !name.is_empty());
    let stays_on_host = wanted.is_none() && identity.one_host;
    let mut refusal = None;
    for name in if wanted.is_some() { wanted.as_slice() } else { &PREFERRED } {
        // `verbs` listens on its adapter's address, never on loopback.
        if stays_on_host && *name == "verbs" {
            continue;
        }
        match find(library, identity, name)?.map(&open) {
            // Slurm gives a job on one node no access to Slingshot, though the NIC is listed.
            Some(Err(error)) if stays_on_host => refusal = Some(error),
            Some(opened) => return opened,
            None => {}
        }
    }
    Err(refusal.unwrap_or_else(|| missing(library, wanted)))
}

/// The entry of the provider `name` that this rank should open.
fn find(library: Library, identity: &Identity, name: &str) -> Result<Option<Info>> {
    let query = Query { provider: Some(name), ..Query::default() };
    let Some(offers) = query.ask(library)? else { return Ok(None) };
    let first = offers.first();
    match first.provider() {
        "shm" => {
            // This becomes the name of its file in /dev/shm.
            let file = format!("{}-{}-{:x}", identity.job, identity.rank, random_word()? as u32);
            Query { service: Some(&file), caps: sys::FI_RMA_EVENT, ..query }.ask(library)
        }
        "cxi" => {
            // Each NIC is listed several times. Ranks take them in turn.
            let mut seen = BTreeSet::new();
            let usable = offers.entries().filter(|entry| entry.attributes().2.inject_size > 0);
            let nics: Vec<_> = usable.filter(|entry| seen.insert(entry.device())).collect();
            let nic = identity.rank.checked_rem(nics.len()).map_or(first, |turn| nics[turn]);
            // SAFETY: the entry comes from `library`.
            unsafe { Info::copy(library, nic.0) }.map(Some)
        }
        provider if identity.one_host && first.listens_on_ip() && provider != "verbs" => {
            Query { node: Some("127.0.0.1"), ..query }.ask(library)
        }
        _ => Ok(Some(offers)),
    }
}

fn missing(library: Library, wanted: Option<&str>) -> Error {
    let offers = Query::default().ask(library).ok().flatten();
    let names: BTreeSet<_> = offers.iter().flat_map(Info::entries).map(Entry::provider).collect();
    let names = if names.is_empty() { vec!["none"] } else { Vec::from_iter(names) }.join(", ");
    let wanted = wanted.map_or_else(|| PREFERRED.join(", "), |name| format!("`{name}`"));
    let advice = match std::env::var("FI_PROVIDER") {
        Ok(filter) => format!("FI_PROVIDER={filter} hides the others"),
        Err(_) => "others need their device, its driver and a libfabric built for them".into(),
    };
    Error::new(
        ErrorKind::Unavailable,
        format_args!(
            "libfabric {} has no usable provider {wanted}; it offers: {names} ({advice})",
            library.version()
        ),
    )
}
