//! The queues that all of a rank's queue pairs share.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;
use std::{io, ptr};

use farside_transport::{Error, Rank, Result};
use ibverbs_sys as sys;

use crate::adapter::Adapter;
use crate::handle::{Handle, pinning_error, status, text};
use crate::messages::RECEIVES;

/// An overrun ruins the queue. Beyond [`MOST_EXPECTED`] and all receives, this leaves room for the
/// entry that each request of a failing queue pair gets, signalled or not.
const COMPLETIONS: c_int = 8192;
/// The most signalled requests in flight.
const MOST_EXPECTED: u32 = 2048;

type PostSend = unsafe extern "C" fn(
    *mut sys::ibv_qp,
    *mut sys::ibv_send_wr,
    *mut *mut sys::ibv_send_wr,
) -> c_int;
type PollCq = unsafe extern "C" fn(*mut sys::ibv_cq, c_int, *mut sys::ibv_wc) -> c_int;

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    OneSided,
    Message,
    Receive,
    Greeting,
    GreetingReceive,
}

/// What a completion says about its request: a kind, a peer or a buffer, and a serial number.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tag(pub(crate) u64);

impl Tag {
    /// Ranks and buffers have numbers below this.
    pub(crate) const INDICES: Rank = 1 << 29;

    pub(crate) fn new(kind: Kind, index: usize) -> Self {
        Self((index as u64) << 3 | kind as u64)
    }

    #[inline]
    pub(crate) fn with_serial(self, serial: u32) -> Self {
        Self(u64::from(serial) << 32 | self.0)
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind {
        match self.0 & 7 {
            0 => Kind::OneSided,
            1 => Kind::Message,
            2 => Kind::Receive,
            3 => Kind::Greeting,
            _ => Kind::GreetingReceive,
        }
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        (self.0 as u32 >> 3) as usize
    }

    #[inline]
    pub(crate) fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Fields close in order.
pub(crate) struct Queues {
    receives: Handle<sys::ibv_srq>,
    completions: Handle<sys::ibv_cq>,
    channel: Handle<sys::ibv_comp_channel>,
    pub(crate) adapter: Rc<Adapter>,
    /// The driver's calls, which the header reaches through inline functions.
    calls: sys::ibv_context_ops,
    post_send: PostSend,
    poll_cq: PollCq,
    /// The signalled requests of all lanes that have not completed.
    pub(crate) expected: u32,
}

/// Whether an adapter with these `limits` can have the queues.
pub(crate) fn fit(limits: &sys::ibv_device_attr) -> bool {
    limits.max_srq > 0 && limits.max_srq_wr >= RECEIVES as c_int && limits.max_cqe >= COMPLETIONS
}

/// Every driver has the calls of the data path.
fn provided<F>(call: Option<F>) -> io::Result<F> {
    call.ok_or_else(|| io::ErrorKind::Unsupported.into())
}

impl Queues {
    pub(crate) fn new(adapter: &Rc<Adapter>) -> Result<Self> {
        Self::create(adapter).map_err(|cause| {
            pinning_error(format_args!("make queues on {}", adapter.port.name()), cause)
        })
    }

    fn create(adapter: &Rc<Adapter>) -> io::Result<Self> {
        let context = adapter.port.device.context.get();
        let attr = sys::ibv_srq_attr { max_wr: RECEIVES as u32, max_sge: 1, srq_limit: 0 };
        let mut shared = sys::ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: each object is new, and made from ones that outlive it here and in `Self`.
        unsafe {
            let channel =
                Handle::new(sys::ibv_create_comp_channel(context), sys::ibv_destroy_comp_channel)?;
            for descriptor in [(*channel.get()).fd, (*context).async_fd] {
                rustix::io::ioctl_fionbio(BorrowedFd::borrow_raw(descriptor), true)?;
            }
            let queue = sys::ibv_create_cq(context, COMPLETIONS, ptr::null_mut(), channel.get(), 0);
            let completions = Handle::new(queue, sys::ibv_destroy_cq)?;
            let receives = sys::ibv_create_srq(adapter.domain.get(), &mut shared);
            let receives = Handle::new(receives, sys::ibv_destroy_srq)?;
            let calls = (*context).ops;
            let (post_send, poll_cq) = (provided(calls.post_send)?, provided(calls.poll_cq)?);
            let adapter = adapter.clone();
            Ok(Self {
                receives,
                completions,
                channel,
                adapter,
                calls,
                post_send,
                poll_cq,
                expected: 0,
            })
        }
    }

    /// Whether another signalled request may be posted.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.expected < MOST_EXPECTED
    }

    /// A queue pair that its owner drops before these queues. One of `kind` [`Kind::Message`]
    /// receives into the shared queue.
    pub(crate) fn queue_pair(
        &self,
        kind: Kind,
        cap: sys::ibv_qp_cap,
    ) -> io::Result<Handle<sys::ibv_qp>> {
        let mut wanted = sys::ibv_qp_init_attr {
            send_cq: self.completions.get(),
            recv_cq: self.completions.get(),
            srq: if kind == Kind::Message { self.receives.get() } else { ptr::null_mut() },
            cap,
            qp_type: match kind {
                Kind::Greeting => sys::ibv_qp_type::IBV_QPT_UD,
                _ => sys::ibv_qp_type::IBV_QPT_RC,
            },
            ..Default::default()
        };
        let domain = self.adapter.domain.get();
        // SAFETY: the domain and the queues are open, and the queue pair is new.
        unsafe { Handle::new(sys::ibv_create_qp(domain, &mut wanted), sys::ibv_destroy_qp) }
    }

    /// Posts the list of requests that starts at `first`.
    ///
    /// # Safety
    /// The list is valid now, and memory that it names but does not carry inline until completion.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &self,
        queue_pair: &Handle<sys::ibv_qp>,
        first: *mut sys::ibv_send_wr,
    ) -> c_int {
        let mut refused = std::mem::MaybeUninit::uninit();
        // SAFETY: the caller's promise.
        unsafe { (self.post_send)(queue_pair.get(), first, refused.as_mut_ptr()) }
    }

    /// Offers `buffer` to `queue_pair`, or to all that share a queue.
    ///
    /// # Safety
    /// The buffer is the adapter's until the receive completes or its queue closes.
    #[inline]
    pub(crate) unsafe fn receive(
        &self,
        queue_pair: Option<&Handle<sys::ibv_qp>>,
        mut buffer: sys::ibv_sge,
        tag: Tag,
    ) -> Result<()> {
        let mut request = sys::ibv_recv_wr {
            wr_id: tag.0,
            next: ptr::null_mut(),
            sg_list: &mut buffer,
            num_sge: 1,
        };
        let (request, refused) = (&mut request, &mut ptr::null_mut());
        // SAFETY: the queues are open, and the caller vouches for the buffer.
        let code = unsafe {
            match queue_pair {
                Some(own) => self.calls.post_recv.map(|post| post(own.get(), request, refused)),
                None => {
                    self.calls.post_srq_recv.map(|post| post(self.receives.get(), request, refused))
                }
            }
        };
        provided(code).and_then(status).map_err(|cause| Error::os("post a receive", cause))
    }

    /// Fills the start of `entries`. Returns how many, or a negative number if the queue is ruined.
    #[inline(always)]
    pub(crate) fn poll(&self, entries: &mut [std::mem::MaybeUninit<sys::ibv_wc>]) -> c_int {
        let (queue, room) = (self.completions.get(), entries.len() as c_int);
        // SAFETY: the queue is open, and there is room for that many entries.
        unsafe { (self.poll_cq)(queue, room, entries.as_mut_ptr().cast()) }
    }

    /// Returns a descriptor that the next completion makes readable.
    pub(crate) fn arm(&self) -> Result<RawFd> {
        let (channel, mut queue) = (self.channel.get(), self.completions.get());
        // SAFETY: both are open, and the channel has no other queue and does not block.
        unsafe {
            while sys::ibv_get_cq_event(channel, &mut queue, &mut ptr::null_mut()) == 0 {
                sys::ibv_ack_cq_events(queue, 1);
            }
            provided(self.calls.req_notify_cq)
                .and_then(|notify| status(notify(queue, 0)))
                .map_err(|cause| Error::os("ask to be told of completions", cause))?;
            Ok((*channel).fd)
        }
    }

    /// Takes the adapter's events, and returns a descriptor that the next one makes readable. Fails
    /// with the name of one that has ruined these queues, which no completion need tell of.
    pub(crate) fn take_events(&self) -> Result<RawFd, String> {
        const RUINOUS: [sys::ibv_event_type; 3] =
            [sys::IBV_EVENT_CQ_ERR, sys::IBV_EVENT_SRQ_ERR, sys::IBV_EVENT_DEVICE_FATAL];
        let context = self.adapter.port.device.context.get();
        // SAFETY: the device is open, and its descriptor does not block. Zeros are a valid event,
        // and the library has a constant text for any kind.
        unsafe {
            let mut event = std::mem::zeroed();
            while sys::ibv_get_async_event(context, &mut event) == 0 {
                sys::ibv_ack_async_event(&mut event);
                if RUINOUS.contains(&event.event_type) {
                    return Err(text(sys::ibv_event_type_str(event.event_type)));
                }
            }
            match io::Error::last_os_error() {
                cause if cause.kind() == io::ErrorKind::WouldBlock => Ok((*context).async_fd),
                // The device has been removed.
                cause => Err(cause.to_string()),
            }
        }
    }

    /// Leaves room for so few completions that a test can overrun the queue.
    #[cfg(test)]
    pub(crate) fn shrink(&self) {
        // SAFETY: the queue is open.
        status(unsafe { sys::ibv_resize_cq(self.completions.get(), 1) }).unwrap();
    }
}

/// Sets the attributes that `mask` selects, and moves the queue pair to `state`.
pub(crate) fn advance(
    queue_pair: &Handle<sys::ibv_qp>,
    state: sys::ibv_qp_state::Type,
    attributes: sys::ibv_qp_attr,
    mask: sys::ibv_qp_attr_mask,
) -> io::Result<()> {
    let mut attributes = sys::ibv_qp_attr { qp_state: state, ..attributes };
    let mask = mask | sys::ibv_qp_attr_mask::IBV_QP_STATE;
    // SAFETY: the queue pair is open, and the attributes hold no pointer.
    status(unsafe { sys::ibv_modify_qp(queue_pair.get(), &mut attributes, mask.0 as c_int) })
}

/// What peers call `queue_pair`.
pub(crate) fn number(queue_pair: &Handle<sys::ibv_qp>) -> u32 {
    // SAFETY: it is open, and its number never changes.
    unsafe { (*queue_pair.get()).qp_num }
}
