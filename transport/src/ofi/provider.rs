//! Asks libfabric what it offers.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::{fs, iter, ptr};

use farside_libfabric_sys as sys;

use super::library::{Library, Version, text};
use super::slots;
use super::traits::Traits;
use crate::{Error, ErrorKind, Result};

const CAPS: u64 = sys::FI_MSG | sys::FI_RMA;

/// A list of `fi_info`, which we own, and the entry of it that is to be opened.
pub(super) struct Info {
    pub(super) library: Library,
    first: *mut sys::fi_info,
    chosen: *mut sys::fi_info,
}

impl Info {
    /// The entries that Farside can work on, best first.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        // SAFETY: each link is null or an entry that lives as long as the list.
        let all = unsafe { iter::successors(self.first.as_ref(), |entry| entry.next.as_ref()) };
        all.map(Entry).filter(|entry| entry.is_usable())
    }

    /// Chooses the first usable entry for `device`, if there is one.
    pub(super) fn on_device(mut self, device: &str) -> Option<Self> {
        let entry = self.entries().find(|entry| entry.device().eq_ignore_ascii_case(device))?;
        self.chosen = ptr::from_ref(entry.0).cast_mut();
        Some(self)
    }

    pub(super) fn chosen(&self) -> Entry<'_> {
        // SAFETY: it is an entry of the list, which is never empty.
        Entry(unsafe { &*self.chosen })
    }

    pub(super) fn traits(&self) -> Traits {
        Traits::of(self.chosen().full_name(), self.library.version())
    }

    pub(super) fn as_ptr(&self) -> *mut sys::fi_info {
        self.chosen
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

    /// For people, who asked for `tcp` if they got `net`.
    pub(super) fn label(self) -> &'a str {
        if self.full_name() == "net" { "tcp as net" } else { self.full_name() }
    }

    pub(super) fn has_atomics(self) -> bool {
        self.0.caps & sys::FI_ATOMIC != 0
    }

    pub(super) fn provider(self) -> &'a str {
        self.full_name().split(';').next().unwrap_or_default()
    }

    pub(super) fn device(self) -> &'a str {
        // SAFETY: as for `attributes`.
        unsafe { text(self.attributes().0.name) }
    }

    /// The network that the device is on: for `tcp`, its subnet.
    pub(super) fn network(self) -> &'a str {
        // SAFETY: as for `attributes`.
        unsafe { text((*self.0.fabric_attr).name) }
    }

    /// The address of the manager of its InfiniBand subnet. It tells apart most subnets that have
    /// the default prefix, and so the same [`Self::network`].
    pub(super) fn subnet_manager(self) -> Option<String> {
        fs::read_to_string(format!("/sys/class/infiniband/{}/ports/1/sm_lid", self.device())).ok()
    }

    fn link(self) -> Option<&'a sys::fi_link_attr> {
        // SAFETY: each is null or lives as long as the entry.
        unsafe { self.0.nic.as_ref()?.link_attr.as_ref() }
    }

    pub(super) fn is_up(self) -> bool {
        self.link().is_none_or(|link| link.state != sys::FI_LINK_DOWN)
    }

    /// In bits per second, or zero if the provider does not say.
    pub(super) fn speed(self) -> usize {
        self.link().map_or(0, |link| link.speed)
    }

    /// The folder in sysfs of the hardware behind the device.
    pub(super) fn hardware(self) -> Option<PathBuf> {
        // `efa` appends the kind of endpoint to its device's name.
        let name = self.device().trim_end_matches("-rdm");
        let folder = |class| Path::new("/sys/class").join(class).join(name).join("device");
        ["cxi", "infiniband", "net"].map(folder).into_iter().find(|folder| folder.exists())
    }

    pub(super) fn listens_on_ip(self) -> bool {
        [sys::FI_SOCKADDR, sys::FI_SOCKADDR_IN, sys::FI_SOCKADDR_IN6].contains(&self.0.addr_format)
    }

    /// Atomics can hang on `ofi_rxd`, the layer over datagrams. XRC needs a shared receive queue
    /// to be asked for. What `cxi` offers without injection is its protocol for servers. A
    /// slot's buffer must fit one message.
    fn is_usable(self) -> bool {
        !(self.full_name().ends_with("ofi_rxd")
            || self.provider() == "verbs" && self.device().ends_with("-xrc")
            || self.provider() == "cxi" && self.attributes().2.inject_size == 0
            || self.attributes().1.max_msg_size < slots::BUFFER)
    }
}

/// What to ask `fi_getinfo` for, beyond what Farside always needs.
#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    pub(super) provider: Option<&'a str>,
    /// The host and the service of our own address.
    pub(super) node: Option<&'a str>,
    pub(super) service: Option<&'a str>,
    pub(super) caps: u64,
    pub(super) without_atomics: bool,
}

impl Query<'_> {
    pub(super) fn ask(&self, library: Library) -> Result<Option<Info>> {
        let [provider, node, service] = [self.provider, self.node, self.service].map(|name| {
            let bad = |_| Error::new(ErrorKind::Invalid, format_args!("{name:?} has a zero byte"));
            name.map(CString::new).transpose().map_err(bad)
        });
        let (provider, node, service) = (provider?, node?, service?);
        let pointer = |name: &Option<CString>| name.as_deref().map_or(ptr::null(), CStr::as_ptr);
        let flags = if node.is_some() || service.is_some() { sys::FI_SOURCE } else { 0 };
        let own = |first: *mut sys::fi_info| {
            (!first.is_null()).then(|| Info { library, first, chosen: first })
        };
        let traits = Traits::of(self.provider.unwrap_or_default(), library.version());
        let interface = traits.interface.map_or(sys::API_VERSION, Version::code);
        let mut first = ptr::null_mut();
        // SAFETY: a blank `fi_info` has all its attributes, and `fi_freeinfo` frees the name that
        // `strdup` allocates. The other strings outlive the call.
        let status = unsafe {
            let blank = own((library.0.fi_dupinfo)(ptr::null()))
                .ok_or_else(|| library.error("describe a provider", sys::FI_ENOMEM))?;
            let hints = &mut *blank.first;
            self.describe_needs(hints, traits);
            if let Some(provider) = &provider {
                (*hints.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            }
            let (node, service) = (pointer(&node), pointer(&service));
            (library.0.fi_getinfo)(interface, node, service, flags, hints, &mut first)
        };
        match -status {
            0 => Ok(own(first)),
            sys::FI_ENODATA => Ok(None),
            sys::FI_ENOSYS => Err(Error::new(
                ErrorKind::Unavailable,
                format_args!("libfabric {} is too old: install 1.15 or later", library.version()),
            )),
            code => Err(library.error("list its providers", code)),
        }
    }

    /// Asks for no order among writes, no fences and no events at the target: each would cost
    /// `cxi` its fastest packets.
    ///
    /// # Safety
    /// `hints` has all its attributes.
    unsafe fn describe_needs(&self, hints: &mut sys::fi_info, traits: Traits) {
        hints.caps = CAPS | self.caps | if self.without_atomics { 0 } else { sys::FI_ATOMIC };
        hints.mode = sys::FI_CONTEXT | sys::FI_CONTEXT2;
        // SAFETY: the caller's promise.
        let domain = unsafe {
            (*hints.ep_attr).type_ = sys::FI_EP_RDM;
            (*hints.tx_attr).msg_order = sys::FI_ORDER_SAS;
            (*hints.rx_attr).msg_order = sys::FI_ORDER_SAS;
            &mut *hints.domain_attr
        };
        domain.threading = sys::FI_THREAD_DOMAIN;
        domain.resource_mgmt = sys::FI_RM_ENABLED;
        // A provider that needs any other bit, such as `FI_MR_RAW`, is not offered.
        domain.mr_mode =
            sys::FI_MR_LOCAL | sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_ENDPOINT;
        // Given the choice, `cxi` picks keys that have no bounds and outlive their region.
        if traits.optimized_keys == 0 {
            domain.mr_mode |= sys::FI_MR_PROV_KEY;
        }
    }
}
