//! Connecting to a peer when there is first something for it.
//!
//! Ranks exchange *greetings*, which are datagrams that name their queue pairs. A rank joins its own
//! to them at the first, and uses them once the peer says that it has done the same. That takes three
//! greetings, or four when both start at once. Datagrams can be lost, so whoever is waiting asks again.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, mem};

use bytemuck::{Pod, Zeroable};
use farside_transport::{Error, ErrorKind, Rank, Result, console, memory, memory_of_machine};
use ibverbs_sys::{self as sys, ibv_qp_attr_mask as Mask, ibv_qp_state as State};

use crate::adapter::{Adapter, LOCAL_WRITE, Registration};
use crate::connection::{Card, Connection};
use crate::endpoint::Verbs;
use crate::handle::{Handle, pinning_error, status};
use crate::lane::{BLANK, SIGNALLED};
use crate::queues::{self, Kind, Queues, Tag};

/// The number of buffers for each direction.
const DEPTH: usize = 256;
/// The adapter keeps so many bytes for a routing header before each datagram.
const HEADER: usize = 40;
const BUFFER: usize = HEADER + size_of::<Greeting>();

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// After this, a rank says whom it is waiting for.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// Every rank may be calling the same one.
const PATIENCE_PER_RANK: Duration = Duration::from_millis(10);
/// A peer answers nothing while it pins or frees a window, which may be as large as its machine.
const PATIENCE_PER_GIB: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    secret: u64,
    numbers: [u32; 2],
    from: u32,
    /// The sender's queue pairs are ready for the receiver's packets.
    is_joined: u16,
    wants_answer: u16,
}

/// The datagram queue pair. Fields close in order.
pub(crate) struct Greeter {
    queue_pair: Handle<sys::ibv_qp>,
    /// Those to receive in, then those to send from.
    buffers: Registration,
    /// The adapter drops datagrams with any other.
    key: u32,
    sent: usize,
    pub(crate) in_flight: usize,
}

impl Greeter {
    pub(crate) fn new(queues: &Queues, secret: u64) -> Result<Self> {
        let adapter: &Rc<Adapter> = &queues.adapter;
        // Keys with the top bit set are reserved.
        let key = (secret >> 33) as u32;
        let buffers = adapter.allocate(2 * DEPTH * BUFFER, LOCAL_WRITE)?;
        let queue_pair = Self::queue_pair(queues, key).map_err(|cause| {
            pinning_error(format_args!("make a queue pair on {}", adapter.port.name()), cause)
        })?;
        let greeter = Self { queue_pair, buffers, key, sent: 0, in_flight: 0 };
        (0..DEPTH).try_for_each(|buffer| greeter.listen(queues, buffer))?;
        Ok(greeter)
    }

    fn queue_pair(queues: &Queues, qkey: u32) -> io::Result<Handle<sys::ibv_qp>> {
        let size = sys::ibv_qp_cap {
            max_send_wr: DEPTH as u32,
            max_recv_wr: DEPTH as u32,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let queue_pair = queues.queue_pair(Kind::Greeting, size)?;
        let (port_num, pkey_index) = (queues.adapter.port.number, queues.adapter.port.partition);
        let attributes = sys::ibv_qp_attr { port_num, pkey_index, qkey, ..Default::default() };
        let to_start = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_QKEY;
        queues::advance(&queue_pair, State::IBV_QPS_INIT, attributes, to_start)?;
        queues::advance(&queue_pair, State::IBV_QPS_RTR, attributes, Mask(0))?;
        queues::advance(&queue_pair, State::IBV_QPS_RTS, attributes, Mask::IBV_QP_SQ_PSN)?;
        Ok(queue_pair)
    }

    pub(crate) fn number(&self) -> u32 {
        queues::number(&self.queue_pair)
    }

    fn listen(&self, queues: &Queues, buffer: usize) -> Result<()> {
        let piece = self.buffers.piece(self.buffers.span(buffer * BUFFER, BUFFER));
        let tag = Tag::new(Kind::GreetingReceive, buffer);
        // SAFETY: the buffer is not read until this completes, and outlives the queue pair.
        unsafe { queues.receive(Some(&self.queue_pair), piece, tag) }
    }

    /// With no buffer free, the greeting is as good as lost.
    fn send(
        &mut self,
        queues: &Queues,
        to: &Card,
        over: &Connection,
        greeting: Greeting,
    ) -> io::Result<()> {
        if self.in_flight == DEPTH {
            return Ok(());
        }
        let buffer = self.buffers.span((DEPTH + self.sent % DEPTH) * BUFFER, size_of::<Greeting>());
        let mut piece = self.buffers.piece(buffer);
        let mut request = sys::ibv_send_wr {
            wr_id: Tag::new(Kind::Greeting, 0).0,
            sg_list: &mut piece,
            num_sge: 1,
            opcode: sys::ibv_wr_opcode::IBV_WR_SEND,
            send_flags: SIGNALLED,
            ..BLANK
        };
        request.wr.ud.ah = over.address.get();
        request.wr.ud.remote_qpn = to.greeter;
        request.wr.ud.remote_qkey = self.key;
        // SAFETY: sends complete in order, so the buffer is free. It and the address handle are kept
        // until the queue pair has closed.
        unsafe {
            memory::store(buffer.base, greeting);
            status(queues.send(&self.queue_pair, &mut request))?;
        }
        (self.sent, self.in_flight) = (self.sent + 1, self.in_flight + 1);
        Ok(())
    }
}

/// A connection that cannot be used yet.
pub(crate) struct Call {
    pub(crate) connection: Box<Connection>,
    /// When the peer was last asked, if this rank is waiting for it.
    asked: Option<Instant>,
    pause: Duration,
    /// The sum of the pauses, which leaves out any time that this rank itself was stopped.
    pub(crate) waited: Duration,
    has_warned: bool,
}

impl Verbs {
    /// Does what is due towards a connection to `peer`, which has none that can be used.
    #[cold]
    pub(crate) fn dial(&mut self, peer: Rank) -> Result<()> {
        let card = self.card_of(peer)?;
        let call = self.call(peer, &card)?;
        if let Some(asked) = call.asked {
            if asked.elapsed() < call.pause {
                return Ok(());
            }
            call.waited += call.pause;
            call.pause = LONGEST_PAUSE.min(2 * call.pause);
        }
        call.asked = Some(Instant::now());
        if call.waited >= PATIENCE {
            let (waited, has_warned) = (call.waited, mem::replace(&mut call.has_warned, true));
            let patience = PATIENCE
                + PATIENCE_PER_RANK * self.cards.len() as u32
                + PATIENCE_PER_GIB * memory_of_machine().div_ceil(1 << 30) as u32;
            let why = format_args!(
                "rank {peer} at {} has not answered {} for {} s. It has ended, is stopped or is \
                 pinning much memory, or the two ports do not reach each other: choose them with \
                 FARSIDE_DEVICE",
                card.location(),
                self.queues.adapter.port.name(),
                waited.as_secs()
            );
            if waited >= patience {
                let error = Error::new(ErrorKind::Failed, why);
                return Err(self.fail(peer, error));
            }
            if !has_warned {
                let (rank, most) = (self.rank, patience.as_secs());
                console::tell(&format!(
                    "farside: warning: rank {rank} waits up to {most} s: {why}\n"
                ));
            }
        }
        self.greet(peer, &card)
    }

    /// The longest that a sleep may last if greetings are to be repeated in time.
    pub(crate) fn redial_in(&self) -> Option<Duration> {
        self.calls.values().filter(|call| call.asked.is_some()).map(|call| call.pause).min()
    }

    fn call(&mut self, peer: Rank, card: &Card) -> Result<&mut Call> {
        if !self.calls.contains_key(&peer) {
            let connection = Connection::new(&self.queues, self.capacity, peer, card);
            let connection = connection.map_err(|cause| self.cannot_connect(peer, card, cause))?;
            let (pause, waited) = (FIRST_PAUSE, Duration::ZERO);
            let call = Call { connection, asked: None, pause, waited, has_warned: false };
            self.calls.insert(peer, call);
        }
        Ok(self.calls.get_mut(&peer).expect("the call is there"))
    }

    fn cannot_connect(&mut self, peer: Rank, card: &Card, cause: io::Error) -> Error {
        let (port, location) = (self.queues.adapter.port.name(), card.location());
        let hint = match cause.raw_os_error() {
            Some(libc::ETIMEDOUT | libc::ENETUNREACH | libc::EHOSTUNREACH) => {
                "; the two ports do not reach each other: choose them with FARSIDE_DEVICE"
            }
            _ => "",
        };
        let error =
            pinning_error(format_args!("connect {port} to rank {peer} at {location}"), cause);
        self.fail(peer, Error::new(error.kind(), format_args!("{error}{hint}")))
    }

    /// Tells `peer` how far this side is, and asks for an answer if that is needed.
    fn greet(&mut self, peer: Rank, card: &Card) -> Result<()> {
        let usable = self.connections[peer].as_deref();
        let connection = usable.unwrap_or_else(|| &self.calls[&peer].connection);
        let greeting = Greeting {
            secret: self.secret,
            numbers: connection.numbers(),
            from: self.rank as u32,
            is_joined: connection.is_joined.into(),
            wants_answer: usable.is_none().into(),
        };
        let sent = self.greeter.send(&self.queues, card, connection, greeting);
        sent.map_err(|cause| self.cannot_connect(peer, card, cause))
    }

    /// A datagram of `len` bytes has arrived in `buffer`.
    #[cold]
    pub(crate) fn greeted(&mut self, buffer: usize, len: usize) -> Result<()> {
        let span = self.greeter.buffers.span(buffer * BUFFER + HEADER, size_of::<Greeting>());
        // SAFETY: the span is as long as a greeting.
        let greeting: Greeting = unsafe { memory::load(span.base) };
        self.greeter.listen(&self.queues, buffer)?;
        let peer = greeting.from as Rank;
        // A peer whose address is not known yet will ask again.
        let is_ours = len == BUFFER && greeting.secret == self.secret;
        let Some(card) = self.card_of(peer).ok().filter(|_| is_ours) else { return Ok(()) };
        if self.connections[peer].is_none() {
            let (adapter, secret) = (self.queues.adapter.clone(), self.secret);
            let connection = &mut self.call(peer, &card)?.connection;
            if !connection.is_joined {
                let joined = connection.join(&adapter, &card, greeting.numbers, secret);
                joined.map_err(|cause| self.cannot_connect(peer, &card, cause))?;
            }
            if greeting.is_joined != 0 {
                self.connections[peer] = self.calls.remove(&peer).map(|call| call.connection);
            }
        }
        if greeting.wants_answer != 0 { self.greet(peer, &card) } else { Ok(()) }
    }
}
