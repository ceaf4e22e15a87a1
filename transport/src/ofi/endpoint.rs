//! libfabric's objects: opened, bound together and closed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::RawFd;
use std::process;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use farside_libfabric_sys as sys;

use super::library::Library;
use super::provider::{Entry, Info};
use super::traits::Traits;
use super::{messages, slingshot, slots};
use crate::{Error, ErrorKind, Result, most_to_pin};

/// Calls an operation from one of an [`Object`]'s tables, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident.$operation:ident($($argument:expr),*)) => {{
        let object = $object.as_ptr();
        ((*(*object).$table).$operation)(object.cast(), $($argument),*)
    }};
}
pub(super) use call;

/// The error code in a call's `status`, if any.
fn outcome(status: c_int) -> Result<(), c_int> {
    if status == 0 { Ok(()) } else { Err(status.abs()) }
}

/// An open object. `T` starts with a `fid`.
pub(super) struct Object<T> {
    object: NonNull<T>,
    creator: u32,
}

impl<T> Object<T> {
    /// # Safety
    /// If `open` succeeds, it has stored a new object at its argument.
    pub(super) unsafe fn open(open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Self, c_int> {
        let mut object = ptr::null_mut();
        outcome(open(&mut object))?;
        Ok(Self { object: NonNull::new(object).ok_or(sys::FI_ENOMEM)?, creator: process::id() })
    }

    pub(super) fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }

    pub(super) fn fid(&self) -> sys::fid_t {
        self.as_ptr().cast()
    }

    pub(super) fn bind<U>(&self, to: &Object<U>, flags: u64) -> Result<(), c_int> {
        // SAFETY: both are open, and `bind` refuses objects of the wrong class.
        outcome(unsafe { ((*(*self.fid()).ops).bind)(self.fid(), to.fid(), flags) })
    }

    /// # Safety
    /// `argument` is what `command` takes.
    unsafe fn control(&self, command: c_int, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the caller vouches for the argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    pub(super) fn enable(&self) -> Result<(), c_int> {
        // SAFETY: the command takes no argument.
        outcome(unsafe { self.control(sys::FI_ENABLE, ptr::null_mut()) })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // A forked child shares sockets and queues with its parent, and must leave them alone.
        if process::id() == self.creator {
            // SAFETY: the object is open, and is not used again.
            unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
        }
    }
}

/// What must outlive an endpoint and all registrations. Fields close in order.
pub(super) struct Domain {
    pub(super) domain: Object<sys::fid_domain>,
    pub(super) fabric: Object<sys::fid_fabric>,
    pub(super) info: Info,
    /// Those that no region has.
    pub(super) optimized_keys: RefCell<VecDeque<u64>>,
}

/// An enabled endpoint with what is bound to it. Fields close in order.
pub(super) struct Endpoint {
    pub(super) ep: Object<sys::fid_ep>,
    pub(super) completions: Object<sys::fid_cq>,
    /// Counts peers' puts, gets and atomics.
    pub(super) remote_accesses: Option<Object<sys::fid_cntr>>,
    wait_set: Option<Object<sys::fid_wait>>,
    addresses: Object<sys::fid_av>,
    pub(super) domain: Rc<Domain>,
    /// Readable when `completions` needs reading.
    pub(super) descriptor: Option<RawFd>,
    pub(super) library: Library,
    pub(super) traits: Traits,
    mr_mode: c_int,
}

const DOMAIN: &str = "a domain";

/// Room for every slot's completion twice over, as `cxi` refuses posts once its queue is half full,
/// and where it matters for all the messages that peers may send unasked.
fn queue_size(traits: Traits, ranks: usize) -> usize {
    const MOST_ARRIVALS: usize = 128 * 1024;
    let senders = if traits.queues_arrivals { ranks } else { 0 };
    4 * slots::COUNT + (2 * usize::from(messages::WINDOW) * senders).min(MOST_ARRIVALS)
}

/// What a refusal to open something is about.
struct Subject {
    library: Library,
    provider: String,
    device: String,
}

impl Subject {
    fn new(library: Library, entry: Entry) -> Self {
        Self { library, provider: entry.provider().into(), device: entry.device().into() }
    }

    /// The error for failing to open `what` with `code`, with the likely fix.
    fn refusal(&self, what: &str, code: c_int) -> Error {
        let Self { library, provider, device } = self;
        let error = library.error(format_args!("open {what} of `{provider}` on {device}"), code);
        let fix = match (provider.as_str(), code) {
            ("cxi", sys::FI_ENOSYS) if what == DOMAIN => slingshot::how_to_get_access(device),
            ("cxi", sys::FI_ENOSPC) => {
                "the job's share of the NIC is used up: run fewer ranks on each node".into()
            }
            ("verbs", sys::FI_EINVAL) => "its queues may be too long for the device: lower \
                 FI_UNIVERSE_SIZE, FI_OFI_RXM_MSG_TX_SIZE or FI_OFI_RXM_MSG_RX_SIZE"
                .into(),
            (_, sys::FI_ENOMEM) => return error,
            _ => "FI_LOG_LEVEL=warn shows the provider's reason".into(),
        };
        Error::new(ErrorKind::Unavailable, format_args!("{error}; {fix}"))
    }
}

impl Endpoint {
    /// Opens the chosen entry of `info`, for a job of `ranks`.
    pub(super) fn open(info: Info, ranks: usize) -> Result<Self> {
        let (library, entry, none) = (info.library, info.chosen(), ptr::null_mut());
        let (mr_mode, traits) = (entry.attributes().0.mr_mode, info.traits());
        traits.check_settings()?;
        let subject = &Subject::new(library, entry);
        let failed = |what| move |code| subject.refusal(what, code);
        // SAFETY: each call opens an object from an open parent, with attributes that outlive the
        // call. Locals drop in reverse order, so children close first.
        let mut endpoint = unsafe {
            let attributes = entry.0.fabric_attr;
            let fabric = Object::open(|out| (library.0.fi_fabric)(attributes, out, none))
                .map_err(failed("the fabric"))?;
            let domain = Object::open(|out| call!(fabric, ops.domain(info.as_ptr(), out, none)))
                .map_err(failed(DOMAIN))?;
            let optimized_keys = RefCell::new((0..traits.optimized_keys).collect());
            let parent = Rc::new(Domain { domain, fabric, info, optimized_keys });
            let Domain { domain, fabric, info, .. } = &*parent;

            let mut table = sys::fi_av_attr { count: ranks, ..Default::default() };
            let addresses = Object::open(|out| call!(domain, ops.av_open(&mut table, out, none)))
                .map_err(failed("an address table"))?;
            let mut waiting = sys::fi_wait_attr { wait_obj: sys::FI_WAIT_FD, flags: 0 };
            let open_set = || Object::open(|out| call!(fabric, ops.wait_open(&mut waiting, out)));
            let set =
                traits.needs_wait_set.then(open_set).transpose().map_err(failed("a wait set"))?;
            let queue = |wait_obj: c_uint| {
                let (size, format) = (queue_size(traits, ranks), sys::FI_CQ_FORMAT_MSG);
                let mut queue = sys::fi_cq_attr { size, format, wait_obj, ..Default::default() };
                if let Some(set) = &set {
                    (queue.wait_obj, queue.wait_set) = (sys::FI_WAIT_SET, set.as_ptr());
                }
                Object::open(|out| call!(domain, ops.cq_open(&mut queue, out, none)))
            };
            let completions =
                queue(if traits.misses_wakeups { sys::FI_WAIT_NONE } else { sys::FI_WAIT_FD })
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
                wait_set: set,
                addresses,
                domain,
                descriptor,
                library,
                traits,
                mr_mode,
            }
        };
        endpoint.start().map_err(failed("an endpoint"))?;
        Ok(endpoint)
    }

    fn start(&mut self) -> Result<(), c_int> {
        self.ep.bind(&self.addresses, 0)?;
        self.ep.bind(&self.completions, sys::FI_SEND | sys::FI_RECV)?;
        if let Some(counter) = &self.remote_accesses {
            self.ep.bind(counter, sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE)?;
        }
        self.ep.enable()?;
        if self.traits.misses_wakeups {
            return Ok(());
        }
        let mut descriptor: RawFd = -1;
        // SAFETY: the wait object of a queue with `FI_WAIT_FD` is an int; others have none.
        let status =
            unsafe { self.completions.control(sys::FI_GETWAIT, (&raw mut descriptor).cast()) };
        self.descriptor = (status == 0 && descriptor >= 0).then_some(descriptor);
        Ok(())
    }

    /// Zero if it is safe to sleep on [`Self::descriptor`], and `FI_EAGAIN` if there is work.
    pub(super) fn prepare_to_sleep(&self) -> c_int {
        // SAFETY: the objects are open, and the queue has a wait object.
        unsafe {
            match self.wait_set.as_ref().map(|set| -call!(set, ops.wait(0))) {
                None => -call!(self.domain.fabric, ops.trywait(&mut self.completions.fid(), 1)),
                Some(0) => sys::FI_EAGAIN,
                Some(libc::ETIMEDOUT) => 0,
                Some(code) => code,
            }
        }
    }

    /// Whether the provider demands the `mr_mode` bit `rule`.
    pub(super) fn demands(&self, rule: c_int) -> bool {
        self.mr_mode & rule != 0
    }

    /// Whether local buffers must be pinned, by us or by the provider.
    pub(super) fn pins(&self) -> bool {
        self.demands(sys::FI_MR_LOCAL) || self.traits.pins_buffers
    }

    /// The most bytes in one put or get.
    pub(super) fn longest_transfer(&self) -> usize {
        // `shm` claims any length, but one system call moves less than 2 GiB.
        let longest = self.domain.info.chosen().attributes().1.max_msg_size.min(1 << 30);
        if self.demands(sys::FI_MR_LOCAL) { longest.min(most_to_pin()) } else { longest }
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
        let is_whole = match self.domain.info.chosen().0.addr_format {
            sys::FI_ADDR_STR => name.last() == Some(&0),
            _ => name.len() == ours.len(),
        };
        // A copy is aligned for whatever struct it holds, and has room for any that it claims to.
        let (name, mut address) = ([name, &[0; 128]].concat(), sys::FI_ADDR_NOTAVAIL);
        let (name, none) = (name.as_ptr().cast(), ptr::null_mut());
        // SAFETY: `name` holds one whole address.
        (is_whole
            && unsafe { call!(self.addresses, ops.insert(name, 1, &mut address, 0, none)) } == 1)
            .then_some(address)
    }

    /// Undoes [`Self::insert`], once the provider holds no post for `address`.
    pub(super) fn remove(&self, mut address: u64) {
        // SAFETY: it is given one address. If that cannot be removed, it only stays in the table.
        unsafe { call!(self.addresses, ops.remove(&mut address, 1, 0)) };
    }
}
