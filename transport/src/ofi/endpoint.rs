//! libfabric's objects: opened, bound together and closed.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use farside_libfabric_sys as sys;

use super::library::Library;
use super::provider::Info;
use super::slots;
use crate::system::random_word;
use crate::{LocalSpan, Result};

/// Calls an operation from one of an [`Object`]'s tables, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident.$operation:ident($($argument:expr),*)) => {{
        let object = $object.as_ptr();
        ((*(*object).$table).$operation)(object.cast(), $($argument),*)
    }};
}
pub(super) use call;

/// An open object. `T` starts with a `fid`.
pub(super) struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    /// # Safety
    /// If `open` succeeds, it has stored a new object at its argument.
    unsafe fn open(open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Self, c_int> {
        let mut object = ptr::null_mut();
        match open(&mut object) {
            0 => NonNull::new(object).map(Self).ok_or(sys::FI_ENOMEM),
            status => Err(-status),
        }
    }

    pub(super) fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub(super) fn fid(&self) -> sys::fid_t {
        self.as_ptr().cast()
    }

    fn bind<U>(&self, to: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both are open, and `bind` refuses objects of the wrong class.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), to.fid(), flags) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    unsafe fn control(&self, command: c_int, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the caller vouches for the argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    fn enable(&self) -> c_int {
        // SAFETY: the command takes no argument.
        unsafe { self.control(sys::FI_ENABLE, ptr::null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// What must outlive an endpoint and all registrations. Fields close in order.
pub(super) struct Domain {
    domain: Object<sys::fid_domain>,
    pub(super) fabric: Object<sys::fid_fabric>,
    pub(super) info: Info,
}

/// An enabled endpoint with what is bound to it. Fields close in order.
pub(super) struct Endpoint {
    pub(super) ep: Object<sys::fid_ep>,
    pub(super) completions: Object<sys::fid_cq>,
    /// Counts peers' puts, gets and atomics.
    pub(super) remote_accesses: Option<Object<sys::fid_cntr>>,
    addresses: Object<sys::fid_av>,
    pub(super) domain: Rc<Domain>,
    /// Readable when `completions` needs reading.
    pub(super) descriptor: Option<RawFd>,
    pub(super) library: Library,
    mr_mode: c_int,
}

/// Memory that libfabric may touch.
pub(super) struct Registration {
    region: Object<sys::fid_mr>,
    _domain: Rc<Domain>,
}

impl Registration {
    pub(super) fn key(&self) -> u64 {
        // SAFETY: the region is open.
        unsafe { (*self.region.as_ptr()).key }
    }

    pub(super) fn descriptor(&self) -> sys::Descriptor {
        // SAFETY: the region is open.
        unsafe { (*self.region.as_ptr()).mem_desc }
    }
}

impl Endpoint {
    /// Opens the first entry of `info`, for a job of `ranks`.
    pub(super) fn open(info: Info, ranks: usize) -> Result<Self> {
        let (library, entry, none) = (info.library, info.first(), ptr::null_mut());
        let (mr_mode, traits) = (entry.attributes().0.mr_mode, entry.traits());
        let provider = entry.full_name().to_owned();
        let failed = |what: &'static str| {
            let provider = &provider;
            move |code| library.error(format_args!("open {what} of provider {provider}"), code)
        };
        // SAFETY: each call opens an object from an open parent, with attributes that outlive the
        // call. Locals drop in reverse order, so children close first.
        let mut endpoint = unsafe {
            let attributes = entry.0.fabric_attr;
            let fabric = Object::open(|out| (library.0.fi_fabric)(attributes, out, none))
                .map_err(failed("the fabric"))?;
            let domain = Object::open(|out| call!(fabric, ops.domain(info.as_ptr(), out, none)))
                .map_err(failed("the device"))?;
            let parent = Rc::new(Domain { domain, fabric, info });
            let Domain { domain, info, .. } = &*parent;

            let mut table = sys::fi_av_attr { count: ranks, ..Default::default() };
            let addresses = Object::open(|out| call!(domain, ops.av_open(&mut table, out, none)))
                .map_err(failed("an address table"))?;
            let queue = |wait_obj: c_uint| {
                // `cxi` refuses posts once its queue is half full.
                let (size, format) = (4 * slots::COUNT, sys::FI_CQ_FORMAT_MSG);
                let mut queue = sys::fi_cq_attr { size, format, wait_obj, ..Default::default() };
                Object::open(|out| call!(domain, ops.cq_open(&mut queue, out, none)))
            };
            let completions = queue(sys::FI_WAIT_FD)
                .or_else(|_| queue(sys::FI_WAIT_NONE))
                .map_err(failed("a completion queue"))?;
            let mut counter = sys::fi_cntr_attr::default();
            let counter =
                || Object::open(|out| call!(domain, ops.cntr_open(&mut counter, out, none)));
            let remote_accesses = traits
                .counts_remote_access
                .then(counter)
                .transpose()
                .map_err(failed("a counter"))?;
            let ep = Object::open(|out| call!(domain, ops.endpoint(info.as_ptr(), out, none)))
                .map_err(failed("an endpoint"))?;
            let (domain, descriptor) = (parent.clone(), None);
            Self {
                ep,
                completions,
                remote_accesses,
                addresses,
                domain,
                descriptor,
                library,
                mr_mode,
            }
        };
        endpoint.start(&provider)?;
        Ok(endpoint)
    }

    fn start(&mut self, provider: &str) -> Result<()> {
        let check = |status| {
            self.library.check(format_args!("start an endpoint of provider {provider}"), status)
        };
        check(self.ep.bind(&self.addresses, 0))?;
        check(self.ep.bind(&self.completions, sys::FI_SEND | sys::FI_RECV))?;
        if let Some(counter) = &self.remote_accesses {
            check(self.ep.bind(counter, sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE))?;
        }
        check(self.ep.enable())?;
        let mut descriptor: RawFd = -1;
        // SAFETY: the wait object of a queue with `FI_WAIT_FD` is an int; others have none.
        let status =
            unsafe { self.completions.control(sys::FI_GETWAIT, (&raw mut descriptor).cast()) };
        self.descriptor = (status == 0 && descriptor >= 0).then_some(descriptor);
        Ok(())
    }

    /// Whether the provider demands the `mr_mode` bit `rule`.
    pub(super) fn demands(&self, rule: c_int) -> bool {
        self.mr_mode & rule != 0
    }

    /// The provider's name for this endpoint.
    pub(super) fn name(&self) -> Result<Vec<u8>> {
        let mut name = vec![0; 512];
        let mut len = name.len();
        // SAFETY: `name` has room for `len` bytes.
        let status = unsafe { call!(self.ep, cm.getname(name.as_mut_ptr().cast(), &mut len)) };
        self.library.check("name its endpoint", status)?;
        name.truncate(len);
        Ok(name)
    }

    /// The number by which operations address the endpoint called `name`, if that is a name like
    /// `ours`.
    pub(super) fn insert(&self, name: &[u8], ours: &[u8]) -> Option<u64> {
        let is_whole = match self.domain.info.first().0.addr_format {
            sys::FI_ADDR_STR => name.last() == Some(&0),
            _ => name.len() == ours.len(),
        };
        // A copy is aligned for whatever struct it holds.
        let (name, mut address) = (name.to_vec(), sys::FI_ADDR_NOTAVAIL);
        let (name, none) = (name.as_ptr().cast(), ptr::null_mut());
        // SAFETY: `name` holds one whole address.
        (is_whole
            && unsafe { call!(self.addresses, ops.insert(name, 1, &mut address, 0, none)) } == 1)
            .then_some(address)
    }

    /// # Safety
    /// `memory` is not empty, and outlives the registration.
    pub(super) unsafe fn register(&self, memory: LocalSpan, access: u64) -> Result<Registration> {
        let action = format_args!("register {} bytes at {:p}", memory.len, memory.base);
        let region = loop {
            let (base, key, none) = (memory.base.cast(), self.new_key()?, ptr::null_mut());
            // SAFETY: the domain is open, and the caller vouches for the memory.
            let opened = unsafe {
                Object::open(|out| {
                    call!(
                        self.domain.domain,
                        mr.reg(base, memory.len, access, 0, key, 0, out, none)
                    )
                })
            };
            match opened {
                // The key is taken.
                Err(sys::FI_ENOKEY) if !self.demands(sys::FI_MR_PROV_KEY) => {}
                Err(sys::FI_ENOMEM) => {
                    let action = format_args!("{action} (is `ulimit -l` too low?)");
                    return Err(self.library.error(action, sys::FI_ENOMEM));
                }
                opened => break opened.map_err(|code| self.library.error(action, code))?,
            }
        };
        if self.demands(sys::FI_MR_ENDPOINT) {
            self.library.check(action, region.bind(&self.ep, 0))?;
            self.library.check(action, region.enable())?;
        }
        Ok(Registration { region, _domain: self.domain.clone() })
    }

    /// A key to ask for. Over TCP, nothing else keeps strangers out of a region.
    fn new_key(&self) -> Result<u64> {
        if self.demands(sys::FI_MR_PROV_KEY) {
            return Ok(0);
        }
        let bytes = self.domain.info.first().attributes().0.mr_key_size.clamp(1, 8);
        Ok((random_word()? >> (64 - 8 * bytes)).min(sys::FI_KEY_NOTAVAIL - 1))
    }
}
