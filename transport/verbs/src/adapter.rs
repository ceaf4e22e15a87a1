//! The port in use, and memory that its adapter may touch.
#![allow(unsafe_code)]

use std::io;
use std::rc::Rc;

use farside_transport::{Error, LocalSpan, Result, map_zeros};
use ibverbs_sys::{self as sys, ibv_access_flags as Access};
use memmap2::MmapRaw;

use crate::handle::{Handle, pinning_error};
use crate::port::Port;

/// The adapter may only read.
pub(crate) const LOCAL_READ: Access = Access(0);
pub(crate) const LOCAL_WRITE: Access = Access::IBV_ACCESS_LOCAL_WRITE;
pub(crate) const REMOTE_READ: Access = Access::IBV_ACCESS_REMOTE_READ;

/// Fields close in order.
pub(crate) struct Adapter {
    pub(crate) domain: Handle<sys::ibv_pd>,
    pub(crate) port: Port,
}

impl Adapter {
    pub(crate) fn new(port: Port) -> Result<Rc<Self>> {
        // Before Linux 5.12, a write after `fork` moves the parent to a copy of a pinned page, unless
        // the child is denied the page. It is too late for that if another library has pinned any.
        // SAFETY: neither takes an argument.
        unsafe {
            if sys::ibv_is_fork_initialized() == sys::IBV_FORK_DISABLED {
                sys::ibv_fork_init();
            }
        }
        // SAFETY: the device is open, and the domain is new.
        let domain = unsafe {
            Handle::new(sys::ibv_alloc_pd(port.device.context.get()), sys::ibv_dealloc_pd)
        };
        let domain =
            domain.map_err(|cause| Error::os(format_args!("use {}", port.name()), cause))?;
        Ok(Rc::new(Self { domain, port }))
    }

    pub(crate) fn limits(&self) -> &sys::ibv_device_attr {
        &self.port.device.limits
    }

    pub(crate) fn has_atomics(&self) -> bool {
        self.limits().atomic_cap != sys::IBV_ATOMIC_NONE
    }

    /// All that a peer can do to memory.
    pub(crate) fn full_access(&self) -> Access {
        let atomic = if self.has_atomics() { Access::IBV_ACCESS_REMOTE_ATOMIC } else { Access(0) };
        LOCAL_WRITE | REMOTE_READ | Access::IBV_ACCESS_REMOTE_WRITE | atomic
    }

    /// Pins `memory`, which is not empty.
    ///
    /// # Safety
    /// It stays valid, and open to `access`, until the registration is dropped.
    pub(crate) unsafe fn register(
        self: &Rc<Self>,
        memory: LocalSpan,
        access: Access,
    ) -> io::Result<Registration> {
        let (domain, base) = (self.domain.get(), memory.base.cast());
        // SAFETY: the caller's promise. The handle is new, and its keys never change.
        unsafe {
            let region = sys::ibv_reg_mr(domain, base, memory.len, access.0 as i32);
            let handle = Handle::new(region, sys::ibv_dereg_mr)?;
            Ok(Registration {
                _handle: handle,
                allocation: None,
                _adapter: self.clone(),
                memory,
                local_key: (*region).lkey,
                remote_key: (*region).rkey,
                is_writable: access & LOCAL_WRITE == LOCAL_WRITE,
            })
        }
    }

    /// Pins `len` new zeros, or one for none.
    pub(crate) fn allocate(self: &Rc<Self>, len: usize, access: Access) -> Result<Registration> {
        let pages = map_zeros(len)?;
        // SAFETY: the registration keeps the pages.
        let registration =
            unsafe { self.register(LocalSpan::new(pages.as_ptr(), pages.len()), access) };
        let mut registration = registration.map_err(|cause| self.cannot_register(len, cause))?;
        registration.allocation = Some(pages);
        Ok(registration)
    }

    #[cold]
    pub(crate) fn cannot_register(&self, len: usize, cause: io::Error) -> Error {
        pinning_error(format_args!("register {len} bytes with {}", self.port.name()), cause)
    }
}

/// Whether a registration failed because the kernel does not pin such pages for such access.
pub(crate) fn is_unpinnable(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EFAULT | libc::EOPNOTSUPP))
}

/// Pinned memory. Fields close in order.
pub(crate) struct Registration {
    _handle: Handle<sys::ibv_mr>,
    allocation: Option<MmapRaw>,
    _adapter: Rc<Adapter>,
    pub(crate) memory: LocalSpan,
    local_key: u32,
    pub(crate) remote_key: u32,
    pub(crate) is_writable: bool,
}

impl Registration {
    /// The `len` bytes from `offset`.
    #[inline]
    pub(crate) fn span(&self, offset: usize, len: usize) -> LocalSpan {
        debug_assert!(offset + len <= self.memory.len);
        LocalSpan::new(self.memory.base.wrapping_add(offset), len)
    }

    /// `span`, which lies inside, as the adapter is told of it.
    #[inline]
    pub(crate) fn piece(&self, span: LocalSpan) -> sys::ibv_sge {
        sys::ibv_sge { lkey: self.local_key, ..unregistered(span) }
    }

    pub(crate) fn covers(&self, span: LocalSpan) -> bool {
        let offset = span.base.addr().checked_sub(self.memory.base.addr());
        offset.is_some_and(|offset| offset + span.len <= self.memory.len)
    }
}

/// `span` for a request that carries its data inline.
#[inline]
pub(crate) fn unregistered(span: LocalSpan) -> sys::ibv_sge {
    sys::ibv_sge { addr: span.base.expose_provenance() as u64, length: span.len as u32, lkey: 0 }
}
