//! libfabric, called directly: one endpoint that writes to and reads from one partner.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::hash::{BuildHasher, RandomState};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use std::{fmt, iter};

use farside::{Comm, Error, ErrorClass, Result};
use farside_libfabric_sys as sys;
use farside_transport::Settings;

use crate::sweep::shape::Shape;

/// How often a target looks up from polling, to see whether the origin has finished.
const GLANCE: Duration = Duration::from_millis(5);

/// Calls an operation from one of an object's tables, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident.$operation:ident($($argument:expr),*)) => {
        ((*(*$object).$table).$operation)($object.cast(), $($argument),*)
    };
}

/// It stays open until the process ends.
pub struct Fabric {
    pub description: String,
    library: sys::Functions,
    domain: *mut sys::fid_domain,
    endpoint: *mut sys::fid_ep,
    completions: *mut sys::fid_cq,
    partner: u64,
    mr_mode: c_int,
    key_bytes: usize,
}

fn failure(what: impl fmt::Display) -> Error {
    Error::new(ErrorClass::Other, what)
}

fn check(library: &sys::Functions, call: &str, status: c_int) -> Result<()> {
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: `fi_strerror` gives a C string for any number.
    let cause = unsafe { CStr::from_ptr((library.fi_strerror)(-status)) };
    Err(failure(format_args!("{call}: {}", cause.to_string_lossy())))
}

/// The first of the provider's entries for reliable RMA, on `device` if one is named.
fn find(
    library: &sys::Functions,
    provider: &str,
    device: Option<&str>,
    is_local: bool,
) -> Result<*mut sys::fi_info> {
    let is_ip = !["cxi", "efa", "shm", "verbs"].iter().any(|name| provider.starts_with(name));
    let is_loopback = is_local && is_ip && device.is_none();
    let (node, flags) =
        if is_loopback { (c"127.0.0.1".as_ptr(), sys::FI_SOURCE) } else { (null(), 0) };
    let mut found = null_mut();
    // SAFETY: a blank `fi_info` has all its attributes. Neither list is freed, so the provider's
    // name is not either, and entries stay valid.
    unsafe {
        let hints = (library.fi_dupinfo)(null()).as_mut().ok_or_else(|| failure("no memory"))?;
        (hints.caps, hints.mode) = (sys::FI_RMA, sys::FI_CONTEXT | sys::FI_CONTEXT2);
        (*hints.ep_attr).type_ = sys::FI_EP_RDM;
        (*hints.fabric_attr).prov_name = CString::new(provider).map_err(failure)?.into_raw();
        (*hints.domain_attr).threading = sys::FI_THREAD_DOMAIN;
        (*hints.domain_attr).mr_mode = sys::FI_MR_LOCAL
            | sys::FI_MR_VIRT_ADDR
            | sys::FI_MR_ALLOCATED
            | sys::FI_MR_PROV_KEY
            | sys::FI_MR_ENDPOINT;
        let status = (library.fi_getinfo)(sys::API_VERSION, node, null(), flags, hints, &mut found);
        check(library, "fi_getinfo", status)?;
        let mut entries =
            iter::successors(Some(found), |&it| Some((*it).next).filter(|it| !it.is_null()));
        let is_wanted = |&entry: &*mut sys::fi_info| {
            let name = CStr::from_ptr((*(*entry).domain_attr).name).to_bytes();
            // `tcp` also finds `tcp;ofi_rxm`.
            CStr::from_ptr((*(*entry).fabric_attr).prov_name).to_bytes() == provider.as_bytes()
                && device.is_none_or(|device| name.eq_ignore_ascii_case(device.as_bytes()))
        };
        entries
            .find(is_wanted)
            .ok_or_else(|| failure("libfabric does not offer that provider on that device"))
    }
}

impl Fabric {
    /// Collective. A job on one machine, which `is_local`, listens on loopback only.
    pub fn open(world: &Comm, provider: &str, settings: &Settings, is_local: bool) -> Result<Self> {
        let path = settings.libfabric.as_deref().unwrap_or(sys::SONAME.as_ref());
        // SAFETY: Farside has loaded the same file as libfabric.
        let library = unsafe { sys::Functions::load(path) }.map_err(failure)?;
        let info = find(&library, provider, settings.device.as_deref(), is_local)?;
        let check = |call, status| check(&library, call, status);
        let (mut fabric, mut domain, mut table) = (null_mut(), null_mut(), null_mut());
        let (mut completions, mut endpoint, none) = (null_mut(), null_mut(), null_mut());
        let mut addresses = sys::fi_av_attr { count: 1, ..Default::default() };
        let mut queue = sys::fi_cq_attr { format: sys::FI_CQ_FORMAT_MSG, ..Default::default() };
        let mut name = [0_u64; 64];
        let (mut name_bytes, mut partner) = (size_of_val(&name), sys::FI_ADDR_NOTAVAIL);
        // SAFETY: each object is used only once the call that opens it has succeeded, and all
        // arguments outlive their calls. The partner's name comes from the same provider.
        unsafe {
            check("fi_fabric", (library.fi_fabric)((*info).fabric_attr, &mut fabric, none))?;
            check("fi_domain", call!(fabric, ops.domain(info, &mut domain, none)))?;
            check("fi_av_open", call!(domain, ops.av_open(&mut addresses, &mut table, none)))?;
            check("fi_cq_open", call!(domain, ops.cq_open(&mut queue, &mut completions, none)))?;
            check("fi_endpoint", call!(domain, ops.endpoint(info, &mut endpoint, none)))?;
            let id: sys::fid_t = endpoint.cast();
            check("fi_ep_bind", call!(id, ops.bind(table.cast(), 0)))?;
            check(
                "fi_ep_bind",
                call!(id, ops.bind(completions.cast(), sys::FI_SEND | sys::FI_RECV)),
            )?;
            check("fi_enable", call!(id, ops.control(sys::FI_ENABLE, none)))?;
            check(
                "fi_getname",
                call!(endpoint, cm.getname(name.as_mut_ptr().cast(), &mut name_bytes)),
            )?;
            let name = of_partner(world, name)?;
            check(
                "fi_av_insert",
                call!(table, ops.insert(name.as_ptr().cast(), 1, &mut partner, 0, none)),
            )?;

            let (attributes, version) = (&*(*info).domain_attr, (library.fi_version)());
            let [provider, device] = [(*(*info).fabric_attr).prov_name, attributes.name]
                .map(|name| CStr::from_ptr(name).to_string_lossy());
            let (major, minor) = (version >> 16, version & 0xffff);
            Ok(Self {
                description: format!("libfabric {major}.{minor}, {provider} on {device}"),
                library,
                domain,
                endpoint,
                completions,
                partner,
                mr_mode: attributes.mr_mode,
                key_bytes: attributes.mr_key_size.clamp(1, 8),
            })
        }
    }

    /// Collective: registers a lane, from which an origin works or which a target exposes.
    ///
    /// # Safety
    /// `lane` has that `shape`, outlives the link, and is not touched while operations are under way.
    pub unsafe fn link(&self, world: &Comm, lane: *mut u8, shape: Shape) -> Result<Link<'_>> {
        let access = sys::FI_READ | sys::FI_WRITE | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;
        // Over TCP, nothing but a key's randomness keeps strangers out of a region.
        let key = RandomState::new().hash_one(0) >> (65 - 8 * self.key_bytes);
        let (mut region, bytes, none) = (null_mut(), shape.length * shape.width, null_mut());
        let check = |call, status| check(&self.library, call, status);
        // SAFETY: the domain and the endpoint are open, and the caller vouches for the memory.
        let key = unsafe {
            let status = call!(
                self.domain,
                mr.reg(lane.cast(), bytes, access, 0, key, 0, &mut region, none)
            );
            check("fi_mr_reg", status)?;
            if self.mr_mode & sys::FI_MR_ENDPOINT != 0 {
                let id: sys::fid_t = region.cast();
                check("fi_mr_bind", call!(id, ops.bind(self.endpoint.cast(), 0)))?;
                check("fi_mr_enable", call!(id, ops.control(sys::FI_ENABLE, none)))?;
            }
            (*region).key
        };
        let base = if self.mr_mode & sys::FI_MR_VIRT_ADDR == 0 { 0 } else { lane.addr() as u64 };
        let [addr, key] = of_partner(world, [base, key])?;
        let remote = sys::fi_rma_iov { addr, len: shape.count * shape.width, key };
        let contexts = vec![sys::fi_context2::default(); shape.slots];
        Ok(Link { fabric: self, region, lane, remote, contexts, under_way: 0 })
    }
}

fn of_partner<T: farside::Pod>(world: &Comm, mine: T) -> Result<T> {
    Ok(world.all_gather(mine)?[super::partner(world)])
}

pub struct Link<'a> {
    fabric: &'a Fabric,
    region: *mut sys::fid_mr,
    lane: *mut u8,
    /// The first slot of the partner's lane.
    remote: sys::fi_rma_iov,
    contexts: Vec<sys::fi_context2>,
    under_way: usize,
}

impl Link<'_> {
    /// Starts the operation `number` of a step, on the slot at `offset` bytes in both lanes. A write
    /// is complete only when it is visible at the target, as after a flush.
    pub fn post(&mut self, writes: bool, number: usize, offset: usize) -> Result<()> {
        let (endpoint, iov_base) = (self.fabric.endpoint, self.lane.wrapping_add(offset).cast());
        let message = sys::fi_msg_rma {
            msg_iov: &sys::iovec { iov_base, iov_len: self.remote.len },
            // SAFETY: the region is open.
            desc: unsafe { &raw mut (*self.region).mem_desc },
            iov_count: 1,
            addr: self.fabric.partner,
            rma_iov: &sys::fi_rma_iov { addr: self.remote.addr + offset as u64, ..self.remote },
            rma_iov_count: 1,
            context: (&raw mut self.contexts[number]).cast(),
            data: 0,
        };
        let (write, read) = (sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE, sys::FI_COMPLETION);
        loop {
            // SAFETY: the slot lies in the registered lane, and it and the context are left alone
            // until `complete` has returned.
            let status = unsafe {
                match writes {
                    true => call!(endpoint, rma.writemsg(&message, write)),
                    false => call!(endpoint, rma.readmsg(&message, read)),
                }
            } as c_int;
            if status != -sys::FI_EAGAIN {
                self.under_way += 1;
                return check(&self.fabric.library, "fi_writemsg or fi_readmsg", status);
            }
            self.poll()?;
        }
    }

    pub fn complete(&mut self) -> Result<()> {
        while self.under_way > 0 {
            self.poll()?;
        }
        Ok(())
    }

    fn poll(&mut self) -> Result<()> {
        let (queue, mut entries) = (self.fabric.completions, [sys::fi_cq_msg_entry::default(); 16]);
        let mut error = sys::fi_cq_err_entry::default();
        // SAFETY: the queue is open, and its entries have this format.
        let status = unsafe {
            match call!(queue, ops.read(entries.as_mut_ptr().cast(), entries.len())) as c_int {
                status if status == -sys::FI_EAGAIN => 0,
                status
                    if status == -sys::FI_EAVAIL
                        && call!(queue, ops.readerr(&mut error, 0)) > 0 =>
                {
                    -error.err
                }
                status => status,
            }
        };
        check(&self.fabric.library, "fi_cq_read", status)?;
        self.under_way -= status as usize;
        Ok(())
    }

    /// Collective: polls, as a provider without a NIC needs its targets to, and then unregisters.
    pub fn serve_until_all_are_done(mut self, world: &Comm) -> Result<()> {
        let mut barrier = farside::services::start_barrier(world)?;
        while barrier.test()?.is_none() {
            let start = Instant::now();
            while start.elapsed() < GLANCE {
                (0..16).try_for_each(|_| self.poll())?;
            }
        }
        let id: sys::fid_t = self.region.cast();
        // SAFETY: the region is open, nothing is under way, and the link ends here.
        check(&self.fabric.library, "fi_close", unsafe { call!(id, ops.close()) })
    }
}
